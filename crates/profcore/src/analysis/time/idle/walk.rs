//! Explains one gap between a processor's tasks.
//!
//! The walk starts at the task that ended the gap, and goes back along what held each item up last:
//! whatever had its processor, its precondition, or else its creator. Each moment goes to what that
//! chain was doing, until as much time is explained as the gap has.
//!
//! A processor that waits for its neighbour may be waiting for something much further back, which has
//! made the neighbour late. So a task of a launch in which this processor had a share counts only
//! with the time beyond that share. Say it ran a point of 20 and then waited 50 for a neighbour's
//! point of 20, which had waited for a point of 70: the first adds nothing, and the second adds 50.
//!
//! Where the chain leaves the node, the time goes to the task that other nodes were running, as far
//! as they have more of it to do, and otherwise to the network.

use rustc_hash::FxHashMap;

use super::groups::{Groups, Order};
use super::items::{self, Item, ItemAt, Items, Role};
use super::loads::Loads;
use super::mapper_calls::{MapperCall, MapperCalls};
use super::node::IdleTime;
use super::sample::Sample;
use super::{Blame, Cause, Detail, Place, Reason, RuntimeWork};
use crate::analysis::time::thread::Thread;
use crate::model::{EventId, Nanos, ProcId, Span};

/// More items in a row than this in which no time passes are a cycle in a damaged log.
const MAX_INSTANT_ITEMS: usize = 64;
/// A blame that is not among this many of the latest starts a new part.
const MAX_SEARCHED_PARTS: usize = 16;

/// What the walks on one node look things up in.
pub struct Evidence<'a> {
    pub items: Items<'a>,
    pub groups: Groups,
    pub mapper_calls: MapperCalls,
    pub thread: &'a Thread,
    /// The instances that were made in the loop, each with what it was made for.
    pub new_instances: FxHashMap<EventId, Place>,
    pub loads: &'a Loads,
    pub sample: &'a Sample,
}

/// For each task that a processor shares with others, how much longer the busiest one runs it.
pub type Deficits = FxHashMap<u32, Nanos>;

pub struct Walk<'a> {
    evidence: &'a Evidence<'a>,
    processor: ProcId,
    deficits: &'a mut Deficits,
    /// That of the task that ended the gap.
    place: Place,
    /// The blame on the last copy that the chain entered.
    copy: Blame,
    /// How far back the chain has come.
    now: Nanos,
    /// How much of the gap is still to be explained.
    left: Nanos,
    /// The last task that the chain passed, unless something other than copies came after it.
    waiter: Option<ItemAt>,
    /// For each group that the chain passed, what is left of the processor's own time in it.
    own_times: FxHashMap<usize, Nanos>,
    /// The gap's start, unless all of it lies in the sample's usual steps.
    partly_sampled_from: Option<Nanos>,
    parts: Vec<(Blame, IdleTime)>,
    /// The parts that go to each kind of the runtime's work at `place`, as most items do.
    of_runtime: [IdleTime; RuntimeWork::ALL.len()],
}

impl<'a> Walk<'a> {
    /// The sample's part of `gap` by blame. The start or the end of the task `next` ended that gap.
    pub fn explain(
        evidence: &'a Evidence<'a>,
        processor: ProcId,
        deficits: &'a mut Deficits,
        (gap, next): (Span, ItemAt),
    ) -> impl Iterator<Item = (Blame, IdleTime)> + use<> {
        let (place, now, left) = (evidence.items.place(next), gap.stop, gap.len());
        let partly_sampled_from = (evidence.sample.usual_overlap(gap) < left).then_some(gap.start);
        let (waiter, own_times, parts, of_runtime) = Default::default();
        let mut walk = Self {
            evidence,
            processor,
            deficits,
            place,
            copy: Blame::new(Cause::Copy, place),
            now,
            left,
            waiter,
            own_times,
            partly_sampled_from,
            parts,
            of_runtime,
        };
        let (mut item, mut instant_items) = (Some(next), 0);
        while let Some(at) =
            item.filter(|_| walk.left > Nanos::ZERO && instant_items < MAX_INSTANT_ITEMS)
        {
            let before = walk.now;
            item = walk.back_through(at);
            instant_items = if walk.now < before { 0 } else { instant_items + 1 };
        }
        walk.give(Blame::new(Cause::Unknown, place), walk.left);
        let blames = RuntimeWork::ALL.into_iter().map(move |work| Blame::runtime(work, place));
        blames.zip(walk.of_runtime).chain(walk.parts)
    }

    #[inline(always)]
    fn give(&mut self, blame: Blame, time: Nanos) {
        let time = time.min(self.left);
        if time == Nanos::ZERO {
            return;
        }
        self.left -= time;
        let time = match self.partly_sampled_from.map(|start| start + self.left) {
            Some(start) => IdleTime::of(Span::new(start, start + time), self.evidence.sample),
            None => IdleTime { all: time, usual: time },
        };
        match blame.detail {
            Detail::Runtime(work) if blame.place == self.place => {
                self.of_runtime[work as usize].add(time)
            }
            _ => self.add_part(blame, time),
        }
    }

    fn add_part(&mut self, blame: Blame, time: IdleTime) {
        match self.parts.iter_mut().rev().take(MAX_SEARCHED_PARTS).find(|part| part.0 == blame) {
            Some((_, sum)) => sum.add(time),
            None => self.parts.push((blame, time)),
        }
    }

    /// Moves back to `time`, if that is earlier, and returns how far that was.
    fn pass(&mut self, time: Nanos) -> Nanos {
        let span = Span::new(time.min(self.now), self.now);
        self.now = span.start;
        span.len()
    }

    #[inline(always)]
    fn back_to(&mut self, time: Nanos, blame: Blame) {
        let passed = self.pass(time);
        self.give(blame, passed);
    }

    /// Walks back through one item, and returns the next.
    fn back_through(&mut self, at: ItemAt) -> Option<ItemAt> {
        let items = &self.evidence.items;
        let item = &items.get(at);
        let calls = self.evidence.mapper_calls.of(item);
        if item.role == Role::Copy {
            self.copy = self.blame_of_copy(at);
            if !self.is_remote(item.span.stop) {
                self.back_to(item.span.stop, self.copy);
            }
        }
        self.nothing_ran(item.span.stop);
        let begun = &item.waits[..item.waits.partition_point(|wait| wait.span.start < self.now)];
        for wait in begun.iter().rev() {
            if self.left == Nanos::ZERO {
                return None;
            }
            self.ran(at, item, calls, wait.span.stop);
            if let Some(holder) = self.queued(at, item, wait.ready) {
                return Some(holder);
            }
            if self.begun(calls).last().is_some_and(|call| call.span.encloses(wait.span)) {
                continue;
            }
            if let Some(waker) = items.last_active(at, Span::new(wait.span.start, self.now)) {
                self.waiter = None;
                return Some(waker);
            }
            self.nothing_ran(wait.span.start);
        }
        self.ran(at, item, calls, item.span.start);
        if let Some(holder) = self.queued(at, item, item.ready) {
            return Some(holder);
        }
        if matches!(item.role, Role::Task(_) | Role::Copy)
            && let Some(before) = items.precondition(at)
        {
            self.waiter = item.role.task().map(|_| at).or(self.waiter);
            return Some(before);
        }
        self.waiter = None;
        let blocked = Span::new(item.created, self.now);
        // An item that waits for nothing is ready a few microseconds after it is created.
        let has_waited = item.processor.is_some() && item.role.task().is_none()
            || blocked.len() > items::PARAMETERS.max_trigger_delay;
        let waker = has_waited.then(|| items.last_active(at, blocked)).flatten();
        waker.filter(|&waker| !items.is_created_by(item, waker)).or_else(|| {
            self.nothing_ran(item.created);
            items.creator(item).or_else(|| items.last_active(at, Span::new(Nanos::ZERO, self.now)))
        })
    }

    /// Accounts for an item that was ready from `since`, or returns what had its processor.
    fn queued(&mut self, at: ItemAt, item: &Item, since: Nanos) -> Option<ItemAt> {
        let items = &self.evidence.items;
        let turn = items.turn_before(item.processor, self.now);
        let holder = turn.filter(|turn| since < turn.span.stop.min(self.now) && turn.item != at);
        let blame = match item.role {
            Role::Copy => self.copy,
            _ => Blame::runtime(RuntimeWork::Starting, self.place),
        };
        self.back_to(holder.map_or(since, |turn| turn.span.stop), blame);
        self.waiter = self.waiter.filter(|_| holder.is_none());
        holder.map(|turn| turn.item)
    }

    /// Those of an item's `calls` that have begun by now.
    fn begun<'c>(&self, calls: &'c [MapperCall]) -> &'c [MapperCall] {
        &calls[..calls.partition_point(|call| call.span.start < self.now)]
    }

    /// Accounts for the running of an item from `since`.
    fn ran(&mut self, at: ItemAt, item: &Item, calls: &[MapperCall], since: Nanos) {
        let mapper_calls = &self.evidence.mapper_calls;
        let ran_until = |walk: &mut Self, time: Nanos| match item.role {
            Role::Task(_) => walk.task_ran(at, time),
            Role::Copy => walk.back_to(time, walk.copy),
            Role::Program => walk.program_ran(time),
            Role::Runtime(work) => walk.back_to(time, Blame::runtime(work, walk.place)),
        };
        for call in self.begun(calls).iter().rev() {
            if call.span.stop <= since || self.left == Nanos::ZERO {
                break;
            }
            ran_until(self, call.span.stop);
            self.back_to(call.span.start.max(since), mapper_calls.blame(call));
        }
        ran_until(self, since);
    }

    fn blame_of_copy(&self, at: ItemAt) -> Blame {
        let Evidence { items, new_instances, .. } = self.evidence;
        match items.privileges.of_instances(at, new_instances) {
            Some(place) => Blame { cause: Cause::Copy, place, detail: Detail::NewInstance },
            None => Blame::new(Cause::Copy, items.place(at)),
        }
    }

    fn program_ran(&mut self, since: Nanos) {
        let Evidence { items: Items { node, .. }, thread, .. } = self.evidence;
        let launching = Blame::runtime(RuntimeWork::Launching, self.place);
        let begun = thread.own_code.partition_point(|code| code.span.start < self.now);
        for code in thread.own_code[..begun].iter().rev() {
            if code.span.stop <= since || self.left == Nanos::ZERO {
                break;
            }
            let launch = node.program().launches.get(code.launch.0 as usize);
            let own = Blame::new(Cause::OwnCode, Place::of(node, launch.map(|launch| launch.op)));
            self.back_to(code.span.stop, launching);
            self.back_to(code.span.start.max(since), if code.is_library { launching } else { own });
        }
        self.back_to(since, launching);
    }

    fn task_ran(&mut self, at: ItemAt, since: Nanos) {
        let Evidence { items, groups, .. } = self.evidence;
        let (time, place) = (self.pass(since), items.place(at));
        let Some((position, group)) = groups.of(at).filter(|_| time > Nanos::ZERO) else { return };
        let own = group.times.get(&Some(self.processor));
        match (group.order, own) {
            (Order::Turns(reason), _) => {
                let detail = Detail::Turns { other: group.task, waiter: group.task, reason };
                self.give(Blame { cause: Cause::Serialized, place, detail }, time);
            }
            (Order::SideBySide, Some(&own)) => {
                let own = self.own_times.entry(position).or_insert(own);
                let excess = (time - *own).max(Nanos::ZERO);
                *own -= time - excess;
                self.imbalance(place, excess);
            }
            _ => self.give(self.privilege(at).unwrap_or(Blame::new(Cause::Task, place)), time),
        }
    }

    fn imbalance(&mut self, place: Place, time: Nanos) {
        if let Some(deficit) = place.task.and_then(|task| self.deficits.get_mut(&task)) {
            *deficit -= time.min(self.left).min(*deficit);
        }
        self.give(Blame::new(Cause::Imbalance, place), time);
    }

    /// The blame on a privilege, if that alone made the chain's last task wait for this one.
    fn privilege(&self, at: ItemAt) -> Option<Blame> {
        let (Evidence { items, groups, .. }, waiter) = (self.evidence, self.waiter?);
        if groups.of(at)?.1.shares_a_processor(groups.of(waiter)?.1) {
            return None;
        }
        [(waiter, at), (at, waiter)].into_iter().find_map(|(writer, reader)| {
            let reason = Reason::Write(items.privileges.maybe_only_read(writer, reader)?);
            let (other, waiter) = (items.task(reader)?, items.task(waiter)?);
            let detail = Detail::Turns { other, waiter, reason };
            Some(Blame { cause: Cause::Serialized, place: items.place(writer), detail })
        })
    }

    /// Whether the time from `since` is too long for a trigger, so that another node may have taken it.
    fn is_remote(&self, since: Nanos) -> bool {
        self.evidence.items.node.nodes_per_runtime > 1
            && self.now - since > items::PARAMETERS.max_trigger_delay
    }

    /// Accounts for the time from `since` in which the chain has nothing on this node.
    fn nothing_ran(&mut self, since: Nanos) {
        let Evidence { items: Items { node, .. }, loads, sample, .. } = self.evidence;
        if !self.is_remote(since) {
            let blame = match self.now - since > items::PARAMETERS.max_start_delay {
                true => Blame::new(Cause::Unknown, self.place),
                false => Blame::runtime(RuntimeWork::Starting, self.place),
            };
            return self.back_to(since, blame);
        }
        self.waiter = None;
        let network = Blame::new(Cause::Network, self.place);
        let local = |time| sample.clocks.local(node.local.id, time).max(since);
        let mut aligned = sample.clocks.aligned(node.local.id, self.now);
        while self.now > since && self.left > Nanos::ZERO {
            let Some((task, span)) = loads.last_before(aligned) else { break };
            self.back_to(local(span.stop), network);
            let (time, place) = (self.pass(local(span.start)), loads.tasks[&task].place);
            match self.deficits.get(&task) {
                Some(&deficit) => {
                    self.imbalance(place, time.min(deficit));
                    self.give(network, time - time.min(deficit));
                }
                None => self.give(Blame::new(Cause::Task, place), time),
            }
            aligned = span.start;
        }
        self.back_to(since, network);
    }
}
