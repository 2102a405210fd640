//! Finds why each event fired when it did, which the critical path and the timeline's arrows follow.
//!
//! Most events merge or pass on other events, so the cause can lie many events back. An event is
//! decided by the last of its preconditions, or by the call that made it if that came later. Say E
//! merges the ends of tasks A (at 10) and B (at 30): B decides it, unless the merge was made after
//! 30.
//!
//! A verdict is a packed [`Definition`] with two flags. It is stored in an atomic beside the
//! event's first record, so each event is decided once, and threads need no lock.

use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashSet;

use crate::link::{AllNodes, Clocks, Definition, Events, Item};
use crate::model::{Error, EventId, ItemId, Nanos};
use crate::storage::records::{EventMerge, EventTrigger, InstanceEvent, MergeRecord, TimedEvent};

/// This flag tells a verdict from 0, which means that the event is not yet decided.
const SETTLED: u64 = 1 << 63;
/// This flag means that some precondition is defined by no record.
const DOUBTFUL: u64 = 1 << 62;
/// Real chains are seldom deeper than this, so the search for a cycle starts only here.
const MAX_UNCHECKED_DEPTH: usize = 256;

#[derive(Clone, Copy, Debug)]
pub enum Reason {
    /// This item finished.
    Finished(ItemId),
    /// This task, if it was logged, triggered it.
    Triggered(Option<ItemId>),
    /// This instance got its bytes, after an event if it had to wait for one.
    Allocated(ItemId, Option<EventId>),
    /// Something that is no item took from this time until then; this task requested it.
    Outside(Nanos, Option<ItemId>),
}

/// When and why an event fired.
#[derive(Clone, Copy, Debug)]
pub struct Firing {
    /// The moment, on the aligned clocks.
    pub time: Nanos,
    pub reason: Reason,
    /// Whether an event that no record defines may have come later.
    pub doubtful: bool,
}

pub struct Causes<'a> {
    nodes: &'a AllNodes<'a>,
    pub clocks: &'a Clocks,
    pub events: Events<'a>,
}

impl<'a> Causes<'a> {
    pub fn new(nodes: &'a AllNodes<'a>) -> Result<Self, Error> {
        Ok(Self { nodes, clocks: nodes.clocks, events: Events::new(nodes)? })
    }

    /// Whether the event graph was logged and read.
    pub fn has_graph(&self) -> bool {
        self.events.has_graph
    }

    /// Why `event` fired; none if no record defines it.
    pub fn firing(&self, event: EventId) -> Option<Firing> {
        let bits = self.known(event).unwrap_or_else(|| self.settle(event));
        let decider = Definition::unpack(bits)?;
        let (log, item) = (|at| self.nodes.log(at), |event| self.events.item(event));
        let reason = match decider {
            Definition::Item(id) => Reason::Finished(id),
            Definition::Merge(at, row) => {
                Reason::Triggered(item(log(at)?.row::<EventMerge>(row).fevent))
            }
            Definition::Trigger(at, row) => {
                Reason::Triggered(item(log(at)?.row::<EventTrigger>(row).fevent))
            }
            Definition::Instance(at, row) => {
                let ready: InstanceEvent = log(at)?.row(row);
                item(ready.inst_uid)
                    .map_or(Reason::Triggered(None), |id| Reason::Allocated(id, ready.precondition))
            }
            Definition::Timed(at, row) => {
                let timed: TimedEvent = log(at)?.row(row);
                let since = self.clocks.aligned(log(at)?.node, timed.created.or(timed.triggered)?);
                Reason::Outside(since, item(timed.fevent))
            }
        };
        Some(Firing { time: self.time(decider)?, reason, doubtful: bits & DOUBTFUL != 0 })
    }

    /// The verdict on `event`, unless its preconditions must be decided first.
    #[inline]
    fn known(&self, event: EventId) -> Option<u64> {
        match self.events.of(event).next() {
            None => Some(SETTLED | DOUBTFUL),
            Some((note, Definition::Merge(..) | Definition::Trigger(..))) => {
                note.map(|note| note.load(Relaxed)).filter(|&bits| bits != 0)
            }
            Some((_, other)) => Some(SETTLED | other.pack()),
        }
    }

    /// The earliest that a definition lets its event fire.
    fn time(&self, definition: Definition) -> Option<Nanos> {
        let of_item = |id, time: fn(&Item) -> Option<Nanos>| {
            let item = self.nodes.item(id)?;
            Some(self.clocks.aligned(item.node()?, time(&item)?))
        };
        let (at, time) = match definition {
            Definition::Item(id) => return of_item(id, |item| Some(item.extent()?.stop)),
            Definition::Merge(at, row) => {
                (at, self.nodes.log(at)?.row::<EventMerge>(row).performed)
            }
            Definition::Trigger(at, row) => {
                (at, self.nodes.log(at)?.row::<EventTrigger>(row).performed)
            }
            Definition::Timed(at, row) => {
                (at, self.nodes.log(at)?.row::<TimedEvent>(row).triggered)
            }
            Definition::Instance(at, row) => {
                let ready: InstanceEvent = self.nodes.log(at)?.row(row);
                match self.events.item(ready.inst_uid) {
                    Some(id) => return of_item(id, |item| item.times().start()),
                    None => (at, ready.performed),
                }
            }
        };
        Some(self.clocks.aligned(self.nodes.log(at)?.node, time?))
    }

    /// Visits the preconditions of `event`, and says whether the first of them is enough.
    fn preconditions(&self, event: EventId, mut visit: impl FnMut(EventId)) -> bool {
        let mut any_will_do = false;
        for (_, definition) in self.events.of(event) {
            match definition {
                Definition::Merge(at, row) => {
                    let Some(log) = self.nodes.log(at) else { continue };
                    let merge: EventMerge = log.row(row);
                    any_will_do |= merge.record == MergeRecord::First;
                    let merged = [merge.pre0, merge.pre1, merge.pre2, merge.pre3];
                    merged.into_iter().flatten().for_each(&mut visit);
                }
                Definition::Trigger(at, row) => {
                    let Some(log) = self.nodes.log(at) else { continue };
                    log.row::<EventTrigger>(row).precondition.into_iter().for_each(&mut visit);
                }
                _ => {}
            }
        }
        // A barrier's generations fire in order.
        let previous = EventId::new(event.bits() - 1).filter(|_| event.is_barrier());
        if let Some(previous) = previous.filter(|&event| self.events.of(event).next().is_some()) {
            visit(previous);
        }
        any_will_do
    }

    /// Decides `root` and all that it needs, depth first. Chains are too long for recursion.
    fn settle(&self, root: EventId) -> u64 {
        let (mut stack, mut open, mut bits) = (vec![root], FxHashSet::default(), 0);
        let mut verdicts = Vec::new();
        while let Some(&event) = stack.last() {
            let depth = stack.len();
            if let Some(known) = self.known(event) {
                bits = known;
                stack.pop();
                continue;
            }
            let is_cycle = depth > MAX_UNCHECKED_DEPTH && !open.insert(event);
            verdicts.clear();
            let any_will_do = self.preconditions(event, |before| match self.known(before) {
                Some(verdict) => verdicts.push(verdict),
                None if is_cycle => verdicts.push(DOUBTFUL),
                None => stack.push(before),
            });
            if stack.len() == depth {
                self.decide(event, &verdicts, any_will_do);
            }
        }
        bits
    }

    /// Stores the verdict on `event`, given those on its preconditions.
    fn decide(&self, event: EventId, verdicts: &[u64], any_will_do: bool) {
        let timed = |definition| Some((self.time(definition)?, Definition::pack(definition)));
        let before = verdicts.iter().filter_map(|&bits| timed(Definition::unpack(bits)?));
        let before = if any_will_do { before.min() } else { before.max() };
        // A trigger from another node is logged again when it arrives. A barrier needs every arrival.
        let calls = self.events.of(event).filter_map(|(_, own)| timed(own));
        let called = if event.is_barrier() { calls.max() } else { calls.min() };
        let doubt = verdicts.iter().fold(0, |doubt, bits| doubt | bits & DOUBTFUL);
        if let Some((Some(note), _)) = self.events.of(event).next() {
            let decider = before.max(called).map_or(0, |(_, packed)| packed);
            note.store(SETTLED | doubt | decider, Relaxed);
        }
    }
}
