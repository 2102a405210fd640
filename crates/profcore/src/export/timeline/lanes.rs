//! Stacks the items of one row in lanes, so that none hides another.
//!
//! The items are taken in order of time, and each gets the first free lane. For example, 0..5, 2..9
//! and 6..8 get the lanes 0, 1 and 0. A call gets the first free lane below that of its task.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use rustc_hash::FxHashMap;

use super::rows::Entry;
use crate::model::{Nanos, sort_nearly_sorted};

/// Sorts `entries`, and yields each with its lane.
pub fn stack(entries: &mut [Entry]) -> impl Iterator<Item = (Entry, u32)> {
    sort_nearly_sorted(entries, Entry::order);
    let mut lane_below: FxHashMap<_, u32> =
        entries.iter().filter_map(|entry| Some((entry.caller?, 0))).collect();
    let (mut free, mut taken, mut lanes) = (BTreeSet::new(), BinaryHeap::new(), 0);
    entries.iter().map(move |&entry| {
        while let Some(&Reverse((stop, lane))) = taken.peek()
            && stop <= entry.span.start
        {
            taken.pop();
            free.insert(lane);
        }
        let first = entry.caller.map_or(0, |caller| lane_below[&caller]);
        let lane = free.range(first..).next().copied().unwrap_or(lanes);
        free.remove(&lane);
        lanes = lanes.max(lane + 1);
        taken.push(Reverse((entry.span.stop.max(entry.span.start + Nanos::TICK), lane)));
        if let Some(below) = lane_below.get_mut(&entry.id) {
            *below = lane + 1;
        }
        (entry, lane)
    })
}
