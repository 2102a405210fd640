//! Stacks the items of one row in lanes, so that none hides another.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::model::{ItemId, Nanos, Span};

/// An item to stack.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Entry {
    pub span: Span,
    pub id: ItemId,
    /// For a call, the task that it goes under.
    pub caller: Option<ItemId>,
}

/// Puts `entries` in order of time, and gives each the first lane that is free. Returns the
/// number of lanes.
pub fn stack(entries: &mut [Entry], mut place: impl FnMut(&Entry, u32)) -> u32 {
    entries.sort_unstable_by_key(|entry| (entry.span.start, Reverse(entry.span.stop), entry.id));
    let mut callers: FxHashMap<_, u32> =
        entries.iter().filter_map(|entry| Some((entry.caller?, 0))).collect();
    let (mut free, mut taken, mut lanes) = (BTreeSet::new(), BinaryHeap::new(), 0);
    for entry in entries.iter() {
        while let Some(&Reverse((stop, lane))) = taken.peek()
            && stop <= entry.span.start
        {
            taken.pop();
            free.insert(lane);
        }
        let first = entry.caller.map_or(0, |caller| callers[&caller]);
        let lane = free.range(first..).next().copied().unwrap_or(lanes);
        free.remove(&lane);
        lanes = lanes.max(lane + 1);
        taken.push(Reverse((entry.span.stop.max(entry.span.start + Nanos::TICK), lane)));
        if let Some(below) = callers.get_mut(&entry.id) {
            *below = lane + 1;
        }
        place(entry, lane);
    }
    lanes
}
