//! Why each event fired when it did: the last of its preconditions, followed back to an item that
//! finished or to a task that triggered it.

use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashSet;

use crate::link::{AllNodes, Clocks, Definition, Events, Item};
use crate::model::{Error, EventId, ItemId, Nanos};
use crate::storage::records::{EventMerge, EventTrigger, InstanceEvent, MergeRecord, TimedEvent};

const SETTLED: u64 = 1 << 63;
const DOUBTFUL: u64 = 1 << 62;
/// Real chains are seldom deeper, so only beyond this is it worth looking for a cycle.
const SHALLOW: usize = 256;

/// What made an event fire.
#[derive(Clone, Copy, Debug)]
pub enum Reason {
    /// This item finished.
    Finished(ItemId),
    /// This task, if it was logged, triggered it.
    Triggered(Option<ItemId>),
    /// This instance got its bytes, after an event if it had to wait for one.
    Allocated(ItemId, Option<EventId>),
    /// Something that is no item took from this time until then; this task asked for it.
    Outside(Nanos, Option<ItemId>),
}

/// When and why an event fired.
#[derive(Clone, Copy, Debug)]
pub struct Firing {
    /// The moment, on the common clock.
    pub time: Nanos,
    /// The reason.
    pub reason: Reason,
    /// Whether an event that no record defines may have come later.
    pub doubtful: bool,
}

/// Resolves events on demand, from any thread, and remembers the answers.
pub struct Causes<'a> {
    run: &'a AllNodes<'a>,
    /// The nodes' clocks.
    pub clocks: &'a Clocks,
    /// The index of events. The note of an event's first record is the definition that decided it.
    pub events: Events<'a>,
}

impl<'a> Causes<'a> {
    /// The causes in `run`.
    pub fn new(run: &'a AllNodes<'a>) -> Result<Self, Error> {
        Ok(Self { run, clocks: run.clocks, events: Events::new(run)? })
    }

    /// Whether the event graph was logged and read.
    pub fn has_graph(&self) -> bool {
        self.events.has_graph
    }

    /// Why `event` fired; none if no record defines it.
    pub fn firing(&self, event: EventId) -> Option<Firing> {
        let bits = self.known(event).unwrap_or_else(|| self.settle(event));
        let decider = Definition::unpack(bits)?;
        let log = |at| self.run.log(at);
        let reason = match decider {
            Definition::Item(id) => Reason::Finished(id),
            Definition::Merge(at, row) => {
                Reason::Triggered(self.events.item(log(at)?.row::<EventMerge>(row).fevent))
            }
            Definition::Trigger(at, row) => {
                Reason::Triggered(self.events.item(log(at)?.row::<EventTrigger>(row).fevent))
            }
            Definition::Instance(at, row) => {
                let ready: InstanceEvent = log(at)?.row(row);
                self.events
                    .item(ready.inst_uid)
                    .map_or(Reason::Triggered(None), |id| Reason::Allocated(id, ready.precondition))
            }
            Definition::Timed(at, row) => {
                let timed: TimedEvent = log(at)?.row(row);
                let since = self.clocks.aligned(log(at)?.node, timed.created.or(timed.triggered)?);
                Reason::Outside(since, self.events.item(timed.fevent))
            }
        };
        Some(Firing { time: self.time(decider)?, reason, doubtful: bits & DOUBTFUL != 0 })
    }

    /// The answer for `event`, unless its preconditions must be looked at first.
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
            let item = self.run.item(id)?;
            Some(self.clocks.aligned(item.node()?, time(&item)?))
        };
        let (at, time) = match definition {
            Definition::Item(id) => return of_item(id, |item| Some(item.extent()?.stop)),
            Definition::Merge(at, row) => (at, self.run.log(at)?.row::<EventMerge>(row).performed),
            Definition::Trigger(at, row) => {
                (at, self.run.log(at)?.row::<EventTrigger>(row).performed)
            }
            Definition::Timed(at, row) => (at, self.run.log(at)?.row::<TimedEvent>(row).triggered),
            Definition::Instance(at, row) => {
                let ready: InstanceEvent = self.run.log(at)?.row(row);
                match self.events.item(ready.inst_uid) {
                    Some(id) => return of_item(id, |item| item.times().start()),
                    None => (at, ready.performed),
                }
            }
        };
        Some(self.clocks.aligned(self.run.log(at)?.node, time?))
    }

    /// Visits the preconditions of `event`, and says whether the first of them is enough.
    fn preconditions(&self, event: EventId, mut visit: impl FnMut(EventId)) -> bool {
        let mut any_will_do = false;
        for (_, definition) in self.events.of(event) {
            match definition {
                Definition::Merge(at, row) => {
                    let Some(log) = self.run.log(at) else { continue };
                    let merge: EventMerge = log.row(row);
                    any_will_do |= merge.record == MergeRecord::First;
                    [merge.pre0, merge.pre1, merge.pre2, merge.pre3]
                        .into_iter()
                        .flatten()
                        .for_each(&mut visit);
                }
                Definition::Trigger(at, row) => {
                    let Some(log) = self.run.log(at) else { continue };
                    log.row::<EventTrigger>(row).precondition.into_iter().for_each(&mut visit);
                }
                _ => {}
            }
        }
        // A barrier's generations fire in order.
        let previous = EventId::new(event.bits() - 1).filter(|_| event.is_barrier());
        previous
            .filter(|&previous| self.events.of(previous).next().is_some())
            .into_iter()
            .for_each(visit);
        any_will_do
    }

    /// Decides `root` and all that it needs, depth first. Chains are too long for recursion.
    fn settle(&self, root: EventId) -> u64 {
        let (mut stack, mut open, mut bits) = (vec![root], FxHashSet::default(), 0);
        let mut answers = Vec::new();
        while let Some(&event) = stack.last() {
            let depth = stack.len();
            if let Some(known) = self.known(event) {
                bits = known;
                stack.pop();
                continue;
            }
            let is_cycle = depth > SHALLOW && !open.insert(event);
            answers.clear();
            let any_will_do = self.preconditions(event, |before| match self.known(before) {
                Some(answer) => answers.push(answer),
                None if is_cycle => answers.push(DOUBTFUL),
                None => stack.push(before),
            });
            if stack.len() == depth {
                self.decide(event, &answers, any_will_do);
            }
        }
        bits
    }

    fn decide(&self, event: EventId, answers: &[u64], any_will_do: bool) {
        let timed = |definition| Some((self.time(definition)?, Definition::pack(definition)));
        let before = answers.iter().filter_map(|&bits| timed(Definition::unpack(bits)?));
        let before = if any_will_do { before.min() } else { before.max() };
        // A trigger from another node is logged again when it arrives. A barrier needs every arrival.
        let calls = self.events.of(event).filter_map(|(_, own)| timed(own));
        let called = if event.is_barrier() { calls.max() } else { calls.min() };
        let doubt = answers.iter().fold(0, |doubt, bits| doubt | bits & DOUBTFUL);
        if let Some((Some(note), _)) = self.events.of(event).next() {
            note.store(
                SETTLED | doubt | before.max(called).map_or(0, |decider| decider.1),
                Relaxed,
            );
        }
    }
}
