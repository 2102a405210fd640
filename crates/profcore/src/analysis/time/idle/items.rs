//! What ran on one node in and around a sample, and what each item waited for last.
//!
//! Realm marks an item ready as soon as its last precondition fires. So without the event graph, that
//! precondition is what finished just before. Where several things did, it is the one that used the
//! same data. Say a task is ready at 50, and tasks ended at 30, 49.8 and 49.9: it waited for the one
//! at 49.8 if only that wrote a field that it reads.

use std::cell::Cell;

use rustc_hash::FxHashMap;

use super::by_event::{ByEvent, Entry};
use super::privileges::Privileges;
use super::sample::{Sample, touches};
use super::{Place, RuntimeWork};
use crate::analysis::time::work_span::is_launched;
use crate::link::{LinkedNode, Transfer, Wait, Work, WorkKind};
use crate::model::{
    EventId, LastKeyMap, Nanos, OpId, ProcId, Span, Times, parameters, partition_near,
    sort_nearly_sorted,
};
use crate::storage::records::{self, KindTable, TransferKind};

parameters! {
    /// An item is ready within this time of the one that it waited for, even on a busy host.
    max_trigger_delay: Nanos = Nanos::millis(1),
    /// Even a busy host wakes a thread sooner. If nothing ran for longer, the log does not say why.
    max_start_delay: Nanos = Nanos::millis(5),
}

/// No more of the items that finished last are compared with the one that became ready.
const MAX_CANDIDATES: usize = 32;

/// An item's row of work or, after those, of transfers.
pub type ItemAt = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// One of the application's tasks, with its id.
    Task(u32),
    /// A copy or a fill.
    Copy,
    /// The top-level task.
    Program,
    Runtime(RuntimeWork),
}

impl Role {
    pub fn task(self) -> Option<u32> {
        if let Self::Task(task) = self { Some(task) } else { None }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Item<'a> {
    pub role: Role,
    pub op: Option<OpId>,
    pub processor: Option<ProcId>,
    pub created: Nanos,
    pub ready: Nanos,
    /// On host or device.
    pub span: Span,
    pub waits: &'a [Wait],
    pub creator: Option<EventId>,
    pub fevent: Option<EventId>,
}

impl Item<'_> {
    #[inline(always)]
    fn new(role: Role, op: Option<OpId>, times: Times, span: Span) -> Self {
        let ready = times.ready.unwrap_or(span.start).min(span.start);
        let (processor, creator, fevent) = Default::default();
        let created = times.create.unwrap_or(ready).min(ready);
        Self { role, op, processor, created, ready, span, waits: &[], creator, fevent }
    }
}

/// The spans in which work kept its processor busy. A GPU is busy until its kernels end.
pub fn busy_spans<'a>(work: &'a Work) -> impl Iterator<Item = Span> + 'a {
    let with_device = work.extent().filter(|_| work.device.is_some());
    with_device.into_iter().chain(work.running().filter(move |_| with_device.is_none()))
}

#[inline(always)]
fn finish_event(node: &LinkedNode, at: ItemAt) -> Option<EventId> {
    match (at as usize).checked_sub(node.local.work_count()) {
        Some(row) => node.local.log.row::<records::Transfer>(row).fevent,
        None => node.local.work_event(at as usize),
    }
}

/// Adds an item to its part of [`Items::by_event`].
#[inline(always)]
fn add_event(parts: &mut [Vec<Entry>; 2], node: &LinkedNode, event: Option<EventId>, at: ItemAt) {
    if let Some(event) = event {
        parts[usize::from(event.node() == node.local.id)].push(ByEvent::entry(event, at));
    }
}

/// A span in which an item held its processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub span: Span,
    pub item: ItemAt,
}

/// A [`Turn`] without its padding. A sample can have millions.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct PackedTurn(Span, ItemAt);

impl PackedTurn {
    #[inline(always)]
    fn get(&self) -> Turn {
        Turn { span: self.0, item: self.1 }
    }
}

/// What ran on one processor.
#[derive(Default)]
struct Turns {
    /// In order.
    all: Vec<PackedTurn>,
    has_tasks: bool,
    /// Whether it ran anything but the application's tasks, and whether it ran the program.
    has_others: bool,
    has_program: bool,
    /// The result of the last search. A walk moves in small steps, so the next is near it.
    found: Cell<usize>,
}

impl Turns {
    /// The last to begin before `time`.
    #[inline]
    fn before(&self, time: Nanos) -> Option<Turn> {
        self.found
            .set(partition_near(&self.all, self.found.get(), |turn| turn.get().span.start < time));
        self.all[..self.found.get()].last().map(PackedTurn::get)
    }
}

/// A few long steps make a sample of millions of items, so each is read from the log when it is needed.
pub struct Items<'a> {
    pub node: &'a LinkedNode,
    pub privileges: Privileges<'a>,
    /// What each kind of meta task does.
    pub meta_kinds: FxHashMap<u32, RuntimeWork>,
    /// The role of each row of tasks that is an item.
    task_roles: Vec<Option<Role>>,
    turns: FxHashMap<ProcId, Turns>,
    /// The processors on which the runtime or the program ran.
    runtime_processors: Vec<ProcId>,
    /// The tasks and copies, in the order of their ends.
    finishes: Vec<(Nanos, ItemAt)>,
    found_finish: Cell<usize>,
    /// The items whose finish event another node made, and the others. The first are few, so the
    /// search for a message's creator soon ends.
    by_event: [ByEvent; 2],
}

impl<'a> Items<'a> {
    pub fn new(node: &'a LinkedNode, sample: &Sample) -> Self {
        let (local, program) = (&node.local, node.program());
        let (mut events, mut meta_kinds, mut finishes) =
            ([vec![], vec![]], FxHashMap::default(), vec![]);
        let mut task_roles = vec![None; local.task_count()];
        let mut turns = LastKeyMap::<_, Turns>::default();
        let in_reach = |span: &Span| touches(&sample.reach, *span);
        local.each_work(
            #[inline(always)]
            |work| {
                let Some(span) = work.extent().filter(in_reach) else { return };
                let item = (work.id.0 - local.first_id.0) as ItemAt;
                let is_task = work.kind.is_task() && is_launched(node, program, &work);
                match work.kind {
                    WorkKind::ExternalThread => return,
                    WorkKind::Profiler | WorkKind::Message => {}
                    WorkKind::Meta => drop(meta_kinds.entry(work.code).or_insert_with(|| {
                        RuntimeWork::of_meta_task(&node.kind_name(KindTable::Meta, work.code))
                    })),
                    _ => {
                        task_roles[item as usize] =
                            Some(if is_task { Role::Task(work.code) } else { Role::Program })
                    }
                }
                add_event(&mut events, node, work.fevent, item);
                if is_task || work.processor.is_none() {
                    finishes.push((span.stop, item));
                }
                let Some(processor) = work.processor else { return };
                let own = turns.entry(processor, Turns::default);
                own.has_tasks |= is_task;
                own.has_others |= !is_task;
                own.has_program |= work.kind.is_task() && !is_task;
                match work.waits {
                    [] if !span.is_empty() => own.all.push(PackedTurn(span, item)),
                    _ => own
                        .all
                        .extend(busy_spans(&work).filter(in_reach).map(|it| PackedTurn(it, item))),
                }
            },
        );
        for (transfer, item) in local.transfers().zip(local.work_count() as ItemAt..) {
            if let Some(span) = transfer.times.span.filter(in_reach) {
                add_event(&mut events, node, transfer.row.fevent, item);
                finishes.push((span.stop, item));
            }
        }
        let mut turns = FxHashMap::from_iter(turns.into_entries());
        turns.values_mut().for_each(|own| sort_nearly_sorted(&mut own.all, |turn| turn.0));
        sort_nearly_sorted(&mut finishes, |finish| finish.0);
        let is_task = |row: usize| matches!(task_roles.get(row), Some(Some(Role::Task(_))));
        let (privileges, found_finish) = (Privileges::new(node, is_task), Cell::new(0));
        let of_runtime = turns.iter().filter(|(_, own)| own.has_others);
        let mut runtime_processors = Vec::from_iter(of_runtime.map(|(&id, _)| id));
        runtime_processors.sort_unstable();
        Self {
            node,
            privileges,
            meta_kinds,
            task_roles,
            turns,
            runtime_processors,
            finishes,
            found_finish,
            by_event: events.map(ByEvent::new),
        }
    }

    #[inline(always)]
    pub fn get(&self, at: ItemAt) -> Item<'a> {
        let (local, other) = (&self.node.local, Role::Runtime(RuntimeWork::Other));
        let Some(row) = (at as usize).checked_sub(local.work_count()) else {
            let work @ Work { processor, waits, creator, fevent, .. } = local.work_at(at as usize);
            let role = match work.kind {
                WorkKind::Message => Role::Runtime(RuntimeWork::Messages),
                WorkKind::Meta => Role::Runtime(self.meta_kinds[&work.code]),
                _ => self.task_role(at).unwrap_or(other),
            };
            let item = Item::new(role, work.op, work.times, work.extent().unwrap_or_default());
            return Item { processor, waits, creator, fevent, ..item };
        };
        let Transfer { kind, times, row, .. } = local.transfer_at(row);
        let role = if kind == TransferKind::Partition { other } else { Role::Copy };
        let item = Item::new(role, row.op_id, times, times.span.unwrap_or_default());
        Item { creator: row.creator, fevent: row.fevent, ..item }
    }

    fn task_role(&self, at: ItemAt) -> Option<Role> {
        *self.task_roles.get(at as usize)?
    }

    /// The id of the task that an item is.
    pub fn task(&self, at: ItemAt) -> Option<u32> {
        self.task_role(at)?.task()
    }

    /// The application's tasks.
    pub fn tasks(&self) -> impl Iterator<Item = (ItemAt, Item<'a>)> + Clone {
        let rows = 0..self.task_roles.len() as ItemAt;
        rows.filter(|&at| self.task(at).is_some()).map(|at| (at, self.get(at)))
    }

    /// Whether the program itself runs on `processor`.
    pub fn runs_program(&self, processor: ProcId) -> bool {
        self.turns.get(&processor).is_some_and(|turns| turns.has_program)
    }

    pub fn place(&self, at: ItemAt) -> Place {
        let place = Place::of(self.node, self.get(at).op);
        Place { task: self.task(at).or(place.task), ..place }
    }

    /// The turns of the application's tasks on `processor`, in order.
    pub fn task_turns(&self, processor: ProcId) -> impl Iterator<Item = Turn> {
        let turns = self.turns.get(&processor).filter(|turns| turns.has_tasks);
        let turns = turns.into_iter().flat_map(|turns| &turns.all).map(PackedTurn::get);
        turns.filter(|turn| self.task(turn.item).is_some())
    }

    /// The last turn on `processor` to begin before `time`.
    #[inline]
    pub fn turn_before(&self, processor: Option<ProcId>, time: Nanos) -> Option<Turn> {
        self.turns.get(&processor?)?.before(time)
    }

    /// The tasks and copies that finished in `span`, the latest first, each with when.
    fn finished_in(&self, span: Span) -> impl Iterator<Item = (Nanos, ItemAt)> + Clone + '_ {
        let found = &self.found_finish;
        found.set(partition_near(&self.finishes, found.get(), |it| it.0 <= span.stop));
        let ended = &self.finishes[..found.get()];
        ended.iter().rev().copied().take_while(move |&(stop, _)| stop > span.start)
    }

    /// The task or copy that a task or copy waited for last, if it was not ready when it was created.
    pub fn precondition(&self, at: ItemAt) -> Option<ItemAt> {
        let item = &self.get(at);
        let finished = self.finished_in(Span::new(item.created, item.ready));
        let finished = finished.filter(|&(_, other)| other != at).take(MAX_CANDIDATES);
        let (latest, last) = finished.clone().next()?;
        let mut recent = finished.take_while(|it| latest - it.0 <= PARAMETERS.max_trigger_delay);
        if recent.clone().nth(1).is_none() {
            return Some(last);
        }
        let conflicts = self.privileges.conflict_with(at);
        let conflicting = recent.find(|&(_, other)| conflicts(other));
        Some(conflicting.map_or(last, |(_, other)| other))
    }

    /// The last item of any kind to run in `span`, other than `waiter`. The runtime's events fire in
    /// the middle of its tasks, so it need not have finished.
    pub fn last_active(&self, waiter: ItemAt, span: Span) -> Option<ItemAt> {
        let of_runtime = self.runtime_processors.iter().filter_map(|processor| {
            let turn = self.turns[processor].before(span.stop)?;
            let is_task = self.task(turn.item).is_some();
            (!is_task).then_some((turn.span.stop.min(span.stop), turn.item))
        });
        let candidates = of_runtime.chain(self.finished_in(span).take(2));
        // The program runs for long without firing anything, so a meta task beside it goes first.
        let rank =
            |&(time, at): &(Nanos, ItemAt)| (time, self.task_role(at) != Some(Role::Program));
        let others = candidates.filter(|&(time, at)| at != waiter && time > span.start);
        others.max_by_key(rank).map(|(_, at)| at)
    }

    /// The last task to finish in `span`.
    pub fn last_task(&self, span: Span) -> Option<ItemAt> {
        self.finished_in(span).map(|(_, at)| at).find(|&at| self.task(at).is_some())
    }

    /// The item that created one, if the log names it and it ran on this node.
    pub fn creator(&self, item: &Item) -> Option<ItemAt> {
        let is_own = item.creator?.node() == self.node.local.id;
        let mut candidates = self.by_event[usize::from(is_own)].candidates(item.creator?);
        candidates.find(|&at| finish_event(self.node, at) == item.creator)
    }

    /// Whether [`Self::creator`] is `other`. That seldom needs a search.
    pub fn is_created_by(&self, item: &Item, other: ItemAt) -> bool {
        finish_event(self.node, other) == item.creator && self.creator(item) == Some(other)
    }

    /// The task that a task waited for last, directly or through copies.
    pub fn task_before(&self, at: ItemAt) -> Option<ItemAt> {
        let chain = std::iter::successors(self.precondition(at), |&at| self.precondition(at));
        chain.take(MAX_CANDIDATES).find(|&at| self.task(at).is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::time::work_span::WorkSpan;
    use crate::analysis::time::{Causes, Reason};
    use crate::link::{AllNodes, Inputs, Options, ReadOptions};
    use crate::storage::{Group, LoadContext, RecordFilter};

    /// Of the tasks and copies that waited for another on their node, by the event graph: for how many
    /// [`Items::precondition`] finds one of the same launch, and how many there are.
    fn agreement(folder: &str) -> (usize, usize) {
        let folder = format!("{}/../../{folder}", env!("CARGO_MANIFEST_DIR"));
        let paths = Vec::from_iter(std::fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()));
        let filter = RecordFilter { groups: vec![Group::Detail, Group::Events], nodes: None };
        let (load, options) =
            (LoadContext::default(), ReadOptions { filter, ..Default::default() });
        let inputs = Inputs::read(&paths, &options, &load, std::env::temp_dir()).unwrap();
        let run = crate::link::link(inputs, &Options::default(), &load).unwrap();
        let work = WorkSpan { span: run.profiled, whole: run.profiled, steps: None };
        let sample = Sample::whole(&run, work);
        let compare = |nodes: &AllNodes| {
            let (causes, mut same, mut all) = (Causes::new(nodes)?, 0, 0);
            for node in nodes.nodes() {
                let items = Items::new(node, &sample);
                let launch = |op| node.operations.get(op).map(|it| it.launch.unwrap_or(it.id));
                for &(_, at) in &items.finishes {
                    let item =
                        causes.events.item(items.get(at).fevent).and_then(|id| node.item(id));
                    let firing = item.and_then(|item| causes.firing(item.causes().1?));
                    let Some(Reason::Finished(id)) = firing.map(|it| it.reason) else { continue };
                    let Some(before) =
                        node.item(id).filter(|_| nodes.node_of(id) == node.position(node.local.id))
                    else {
                        continue;
                    };
                    let is_application =
                        !matches!(before, crate::link::Item::Work(work) if !work.kind.is_task());
                    if is_application && before.extent().unwrap().stop > items.get(at).created {
                        let found = items.precondition(at).map(|found| launch(items.get(found).op));
                        same += usize::from(found == Some(launch(before.op())));
                        all += 1;
                    }
                }
            }
            Ok((same, all))
        };
        AllNodes::with_all(&run, compare).unwrap()
    }

    #[test]
    fn what_an_item_waited_for_agrees_with_the_event_graph() {
        for folder in [
            "sample_logs/legion2603-circuit-gpu-4n",
            "sample_logs/legion2603-ring-4n",
            "tests/rules/serial_task/fixed",
        ] {
            let (same, all) = agreement(folder);
            println!("{folder}: {same} of {all}");
            assert!(all >= 20 && 10 * same >= 8 * all, "{folder}: {same} of {all}");
        }
    }
}
