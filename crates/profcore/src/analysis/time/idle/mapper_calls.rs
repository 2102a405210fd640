//! The mapper calls that a node's items made, and which kinds of them are slow for which task.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::items::Item;
use super::sample::{Sample, touches};
use super::{Blame, Cause, Detail, Place, RuntimeWork};
use crate::link::LinkedNode;
use crate::model::{EventId, Nanos, Percent, ProcId, Span, parameters};
use crate::storage::records::{Call, CallKind};

parameters! {
    /// A mapper call is slow from this length on. A usual one takes 10 to 100 µs.
    min_slow_call: Nanos = Nanos(500_000),
    /// This many of a task's calls of one kind must be slow. A busy host holds up fewer.
    min_slow_calls: Percent = Percent(10),
}

/// The calls of one kind for one task.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct CallTotal {
    pub calls: u64,
    pub slow_calls: u64,
    /// How long the slow ones took.
    pub slow_time: Nanos,
}

impl CallTotal {
    pub fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.slow_calls += other.slow_calls;
        self.slow_time += other.slow_time;
    }

    fn is_slow(&self) -> bool {
        self.slow_calls as f64 >= PARAMETERS.min_slow_calls.fraction() * self.calls as f64
    }
}

/// The kind of a call, and the task that it is for.
pub type CallKey = (u32, Option<u32>);

/// The finish event of the item that made a call or, before Legion 24.03, its processor.
type Caller = Result<EventId, Option<ProcId>>;

#[derive(Clone, Copy)]
pub struct MapperCall {
    caller: Caller,
    pub span: Span,
    kind: u32,
    place: Place,
}

#[derive(Default)]
pub struct MapperCalls {
    /// By caller, and then in order.
    calls: Vec<MapperCall>,
    by_caller: FxHashMap<Caller, Range<u32>>,
    /// Whether any caller is a processor.
    has_unnamed: bool,
    pub totals: BTreeMap<CallKey, CallTotal>,
}

impl MapperCalls {
    pub fn new(node: &LinkedNode, sample: &Sample) -> Self {
        let mut all = Self::default();
        for row in node.local.log.rows::<Call>().filter(|row| row.record == CallKind::Mapper) {
            let span = Span::between(row.start, row.stop);
            let Some(span) = span.filter(|&span| touches(&sample.reach, span)) else { continue };
            let (caller, place) = (row.fevent.ok_or(row.proc_id), Place::of(node, row.op_id));
            all.calls.push(MapperCall { caller, span, kind: row.kind, place });
            all.has_unnamed |= caller.is_err();
            let is_slow = span.len() >= PARAMETERS.min_slow_call;
            let slow_time = if is_slow { span.len() } else { Nanos::ZERO };
            let total = CallTotal { calls: 1, slow_calls: is_slow.into(), slow_time };
            all.totals.entry((row.kind, place.task)).or_default().add(total);
        }
        all.calls.sort_by_key(|call| (call.caller, call.span));
        for (at, call) in (0..).zip(&all.calls) {
            all.by_caller.entry(call.caller).or_insert(at..at).end = at + 1;
        }
        all
    }

    /// The calls that an item's caller began from its start on, in order.
    #[inline]
    pub fn of(&self, item: &Item) -> &[MapperCall] {
        let named = item.fevent.and_then(|event| self.by_caller.get(&Ok(event)));
        let unnamed = || self.has_unnamed.then(|| self.by_caller.get(&Err(item.processor)))?;
        let Some(own) = named.or_else(unnamed) else { return &[] };
        let calls = &self.calls[own.start as usize..own.end as usize];
        &calls[calls.partition_point(|call| call.span.start < item.span.start)..]
    }

    pub fn blame(&self, call: &MapperCall) -> Blame {
        let total = self.totals.get(&(call.kind, call.place.task));
        match call.span.len() >= PARAMETERS.min_slow_call && total.is_some_and(CallTotal::is_slow) {
            true => Blame {
                cause: Cause::Mapper,
                place: call.place,
                detail: Detail::SlowCall(call.kind),
            },
            false => Blame::runtime(RuntimeWork::MapperCalls, call.place),
        }
    }
}
