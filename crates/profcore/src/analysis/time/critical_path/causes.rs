//! Finds why each event fired when it did, which the critical path and the timeline's arrows follow.
//!
//! Most events merge or pass on other events, so the cause can lie many events back. An event is
//! decided by the last of its preconditions, or by the call that made it if that came later. Say E
//! merges the ends of tasks A (at 10) and B (at 30): B decides it, unless the merge was made after
//! 30.
//!
//! A verdict is a packed [`Definition`] with a flag. It is kept in an atomic of the event's index,
//! so each event is decided once, and threads need no lock.

use rustc_hash::FxHashSet;

use crate::link::{AllNodes, Clocks, Definition, Item, LegionLog, NotedEvents, Slot};
use crate::model::{Error, EventId, ItemId, Nanos};
use crate::storage::records::{EventMerge, EventTrigger, InstanceEvent, MergeRecord, TimedEvent};

/// This flag means that some precondition is defined by no record.
const DOUBTFUL: u64 = 1 << 61;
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

/// A packed [`Definition`], after the earliest time at which it lets its event fire.
type Decider = Option<(Nanos, u64)>;

/// The earlier or else the later of two deciders.
fn pick(a: Decider, b: Decider, earlier: bool) -> Decider {
    if earlier && a.is_some() && b.is_some() { a.min(b) } else { a.max(b) }
}

#[derive(Clone, Copy, Default)]
struct Verdict {
    decider: Decider,
    doubtful: bool,
}

impl Verdict {
    const UNKNOWN: Self = Self { decider: None, doubtful: true };
}

/// An event whose preconditions are being decided.
struct Open<'a> {
    slot: Slot<'a>,
    /// Where its preconditions start in the list of those that are still to be decided.
    first_pending: usize,
    any_will_do: bool,
    /// The call that made it.
    called: Decider,
    /// What its preconditions so far come to.
    before: Verdict,
}

impl Open<'_> {
    fn add(&mut self, precondition: &Verdict) {
        self.before.decider = pick(self.before.decider, precondition.decider, self.any_will_do);
        self.before.doubtful |= precondition.doubtful;
    }

    fn close(self) -> Verdict {
        let decider = self.before.decider.max(self.called);
        let doubt = if self.before.doubtful { DOUBTFUL } else { 0 };
        self.slot.set(doubt | decider.map_or(0, |(_, packed)| packed));
        Verdict { decider, ..self.before }
    }
}

pub struct Causes<'a> {
    nodes: &'a AllNodes<'a>,
    pub clocks: &'a Clocks,
    pub events: NotedEvents<'a>,
}

impl<'a> Causes<'a> {
    pub fn new(nodes: &'a AllNodes<'a>) -> Result<Self, Error> {
        Ok(Self { nodes, clocks: nodes.clocks, events: NotedEvents::new(nodes)? })
    }

    /// Whether the event graph was logged and read.
    pub fn has_graph(&self) -> bool {
        self.events.has_graph()
    }

    /// Why `event` fired; none if no record defines it.
    pub fn firing(&self, event: EventId) -> Option<Firing> {
        let Verdict { decider, doubtful } = self.verdict(event);
        let (time, decider) = (decider?.0, Definition::unpack(decider?.1)?);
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
        Some(Firing { time, reason, doubtful })
    }

    /// The earliest that a definition lets its event fire.
    fn time(&self, definition: Definition) -> Option<Nanos> {
        let of_item = |id, time: fn(&Item) -> Option<Nanos>| {
            let item = self.nodes.item(id)?;
            Some(self.clocks.aligned(item.node()?, time(&item)?))
        };
        let (at, time) = match definition {
            Definition::Item(id) => {
                return match self.nodes.of(id).work_with_id(id) {
                    Some(work) => Some(self.clocks.aligned(work.node, work.extent()?.stop)),
                    None => of_item(id, |item| Some(item.extent()?.stop)),
                };
            }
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

    fn verdict_of(&self, bits: u64) -> Verdict {
        let decider = Definition::unpack(bits);
        let time = decider.and_then(|decider| self.time(decider));
        Verdict { decider: time.zip(decider.map(Definition::pack)), doubtful: bits & DOUBTFUL != 0 }
    }

    /// The verdict on `event`. If its preconditions must be decided first, they go to `pending`.
    #[inline(always)]
    fn open(&self, event: EventId, pending: &mut Vec<EventId>) -> Result<Verdict, Open<'_>> {
        let (slot, mut others) = match self.events.get(event) {
            None => return Ok(Verdict::UNKNOWN),
            Some((_, Some(verdict), _)) => return Ok(self.verdict_of(verdict)),
            Some((slot, None, definitions)) => (slot, definitions),
        };
        let first = match others.next() {
            Some(first @ (Definition::Merge(..) | Definition::Trigger(..))) => first,
            first => return Ok(self.verdict_of(first.map_or(DOUBTFUL, Definition::pack))),
        };
        let (before, first_pending) = (Verdict::default(), pending.len());
        let mut open = Open { slot, first_pending, any_will_do: false, called: None, before };
        for definition in std::iter::once(first).chain(others) {
            let aligned = |log: &LegionLog, time| self.clocks.aligned(log.node, time);
            let time = match definition {
                Definition::Merge(at, row) => self.nodes.log(at).and_then(|log| {
                    let merge: EventMerge = log.row(row);
                    open.any_will_do |= merge.record == MergeRecord::First;
                    let merged = [merge.pre0, merge.pre1, merge.pre2, merge.pre3];
                    merged.into_iter().flatten().for_each(|before| pending.push(before));
                    Some(aligned(log, merge.performed?))
                }),
                Definition::Trigger(at, row) => self.nodes.log(at).and_then(|log| {
                    let trigger: EventTrigger = log.row(row);
                    pending.extend(trigger.precondition);
                    Some(aligned(log, trigger.performed?))
                }),
                _ => self.time(definition),
            };
            // A trigger from another node is logged again when it arrives. A barrier needs every arrival.
            open.called = pick(open.called, time.zip(Some(definition.pack())), !event.is_barrier());
        }
        // A barrier's generations fire in order.
        let previous = EventId::new(event.bits() - 1).filter(|_| event.is_barrier());
        pending.extend(previous.filter(|&event| self.events.get(event).is_some()));
        Err(open)
    }

    /// Decides `event` and all that it needs, depth first. Chains are too long for recursion.
    fn verdict(&self, mut event: EventId) -> Verdict {
        let (mut stack, mut pending, mut deep) = (Vec::new(), Vec::new(), FxHashSet::default());
        loop {
            let first_pending = pending.len();
            let mut decided = match self.open(event, &mut pending) {
                Ok(verdict) => Some(verdict),
                Err(_) if stack.len() > MAX_UNCHECKED_DEPTH && !deep.insert(event) => {
                    pending.truncate(first_pending);
                    Some(Verdict::UNKNOWN)
                }
                Err(open) => {
                    stack.push(open);
                    None
                }
            };
            event = loop {
                let Some(open) = stack.last_mut() else { return decided.unwrap_or_default() };
                decided.inspect(|verdict| open.add(verdict));
                if pending.len() > open.first_pending
                    && let Some(next) = pending.pop()
                {
                    break next;
                }
                decided = stack.pop().map(Open::close);
            };
        }
    }
}
