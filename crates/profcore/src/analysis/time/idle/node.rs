//! Explains the gaps of each processor of one node, and sums the result.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::groups::{Group, Groups};
use super::items::{ItemAt, Items};
use super::loads::Loads;
use super::mapper_calls::{CallKey, CallTotal, MapperCalls};
use super::privileges::FieldName;
use super::sample::Sample;
use super::walk::{Deficits, Evidence, Walk};
use super::{Blame, Cause, Detail, Place, Reason, Tracing};
use crate::analysis::time::{costs, steps};
use crate::link::{self, LinkedNode, MapTask, NodeContext};
use crate::model::statistics::{Middle, median};
use crate::model::{Bytes, Error, EventId, Nanos, OpId, ProcId, ProcKind, Span};
use crate::storage::records::{CallKind, EventWait, TransferKind};

/// The idle time of one [`Blame`], summed over processors.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct IdleTime {
    pub all: Nanos,
    /// The part outside slow steps.
    pub usual: Nanos,
}

impl IdleTime {
    pub fn of(span: Span, sample: &Sample) -> Self {
        Self { all: sample.overlap(span), usual: sample.usual_overlap(span) }
    }

    pub fn add(&mut self, other: Self) {
        (self.all, self.usual) = (self.all + other.all, self.usual + other.usual);
    }
}

/// The busiest processor of a kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Busiest {
    pub busy: Nanos,
    /// How long it waited for the runtime, the mapper, copies and the network.
    pub transfer: Nanos,
}

/// The processors of one kind, without those that only run the program's top-level task.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct KindIdle {
    pub processors: u64,
    /// How many of them ran tasks.
    pub used: u64,
    /// How long they ran tasks. With `idle` that adds up to the sample's time for each.
    pub busy: Nanos,
    pub idle: BTreeMap<Blame, IdleTime>,
    pub busiest: Busiest,
}

impl KindIdle {
    pub fn add(&mut self, other: Self) {
        self.processors += other.processors;
        self.used += other.used;
        self.busy += other.busy;
        self.busiest = self.busiest.max(other.busiest);
        other
            .idle
            .into_iter()
            .for_each(|(blame, time)| self.idle.entry(blame).or_default().add(time));
    }

    fn add_idle(&mut self, blame: Blame, time: IdleTime) {
        if time.all > Nanos::ZERO {
            self.idle.entry(blame).or_default().add(time);
            self.busiest.transfer += if blame.cause.is_transfer() { time.all } else { Nanos::ZERO };
        }
    }
}

/// What a typical launch of a task looks like on one node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Launch {
    /// How much longer the busiest of its processors ran it than the average one.
    pub excess: Nanos,
    /// How long the average one ran it.
    pub mean: Nanos,
    pub points: usize,
    /// Whether its points are single launches.
    pub is_single: bool,
}

impl Launch {
    fn new(group: &Group) -> Self {
        let times = group.times.values().copied();
        let mean = times.clone().sum::<Nanos>() / group.times.len().max(1) as i64;
        let excess = times.max().unwrap_or_default() - mean;
        Self { excess, mean, points: group.members.len(), is_single: !group.is_index_launch }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Waits {
    /// How many in the sample left a processor idle.
    pub costly: usize,
    /// How many there are in the work.
    pub count: usize,
}

/// What the findings say besides idle time.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Facts {
    pub tracing: Tracing,
    /// For each task, its median launch by excess, on the node where that is largest.
    pub launches: BTreeMap<u32, Launch>,
    pub mapper_calls: BTreeMap<CallKey, CallTotal>,
    /// For each task, how many instances were made for it in the loop and filled by a copy, and their bytes.
    pub new_instances: BTreeMap<Option<u32>, (u64, Bytes)>,
    /// For each task, the bytes that were copied for it in the sample.
    pub copied: BTreeMap<Option<u32>, Bytes>,
    /// The program's waits at each place, on one node.
    pub waits: BTreeMap<Place, Waits>,
    pub field_names: BTreeMap<FieldName, String>,
    pub top_level_task: Option<u32>,
    /// How long a node stood idle for the own code of the loop's steps before the judged steps began,
    /// and in how many steps. A program that never waits holds its processor until it has issued all.
    pub early_own_code: (Nanos, usize),
    /// How many nodes were looked at.
    pub nodes: usize,
}

impl Facts {
    pub fn add(&mut self, other: Self) {
        fn merge<K: Ord, V: Default>(
            all: &mut BTreeMap<K, V>,
            new: BTreeMap<K, V>,
            add: fn(&mut V, V),
        ) {
            new.into_iter().for_each(|(key, value)| add(all.entry(key).or_default(), value));
        }
        self.tracing = self.tracing.max(other.tracing);
        self.nodes += other.nodes;
        self.early_own_code = self.early_own_code.max(other.early_own_code);
        self.top_level_task = self.top_level_task.or(other.top_level_task);
        self.field_names.extend(other.field_names);
        merge(&mut self.launches, other.launches, |all, new| *all = new.max(*all));
        merge(&mut self.waits, other.waits, |all, new| *all = new.max(*all));
        merge(&mut self.mapper_calls, other.mapper_calls, CallTotal::add);
        merge(&mut self.copied, other.copied, |all, new| *all += new);
        merge(&mut self.new_instances, other.new_instances, |all, new| {
            *all = (all.0 + new.0, all.1 + new.1)
        });
    }

    fn new(evidence: &Evidence) -> Self {
        let Evidence { items, groups, mapper_calls, sample, new_instances, .. } = evidence;
        let (node, tracing) = (items.node, Tracing::new(items, sample));
        let mapper_calls = mapper_calls.totals.clone();
        let top_level_task = Place::of(node, node.program().main).task;
        let mut facts = Self { tracing, mapper_calls, top_level_task, nodes: 1, ..Self::default() };
        facts.early_own_code = early_own_code(evidence).unwrap_or_default();
        let mut launches = BTreeMap::<_, Vec<_>>::new();
        for group in groups.all.iter().filter(|it| sample.usual_overlap(it.span) > Nanos::ZERO) {
            launches.entry(group.task).or_default().push(Launch::new(group));
        }
        for (task, mut all) in launches {
            facts.launches.extend(median(&mut all, Middle::Lower).map(|launch| (task, launch)));
        }
        for instance in node.instances.own() {
            if let Some(place) = instance.uid().and_then(|uid| new_instances.get(&uid)) {
                let (count, bytes) = facts.new_instances.entry(place.task).or_default();
                (*count, *bytes) = (*count + 1, *bytes + instance.size);
            }
        }
        for copy in node.local.transfers().filter(|it| it.kind == TransferKind::Copy) {
            let span = copy.times.span.unwrap_or_default();
            if copy.size > Bytes::ZERO && sample.overlap(span) > span.len() / 2 {
                *facts.copied.entry(Place::of(node, copy.row.op_id).task).or_default() += copy.size;
            }
        }
        facts
    }
}

/// See [`Facts::early_own_code`].
fn early_own_code(evidence: &Evidence) -> Option<(Nanos, usize)> {
    let Evidence { items, thread, sample, .. } = evidence;
    let (node, steps) = (items.node, steps::of(items.node)?);
    let processor = node.work_with_id(thread.item?)?.processor;
    let is_held = items.tasks().any(|(_, task)| task.processor == processor);
    // Without the program's calls to the runtime, a slow launch would pass for its own code.
    let has_calls = || {
        thread.item.into_iter().flat_map(|top| node.local.calls_of(top)).any(|call| {
            call.kind == CallKind::Runtime && node.call_name(&call).starts_with("Runtime::")
        })
    };
    let early = thread.own_code.iter().filter(|code| {
        code.span.stop <= sample.work.span.start && code.idle >= costs::PARAMETERS.min_large_task
    });
    let early = Vec::from_iter(early.filter_map(|it| Some((steps.step_of(it.launch)?, it.idle))));
    let time = early.iter().map(|&(_, idle)| idle).sum();
    let count = early.chunk_by(|a, b| a.0 == b.0).count();
    (count > 0 && is_held && has_calls() && !node.window.trimmed).then_some((time, count))
}

/// The instances that were made after the first step and then filled by a copy, which shows that
/// their data had an instance already.
fn new_instances(node: &LinkedNode, sample: &Sample) -> FxHashMap<EventId, Place> {
    // The mapper runs ahead of the tasks, so a time may not tell.
    let step = |op: Option<OpId>| steps::of(node)?.step_of(node.program().index_of(node, op)?);
    let is_late = |instance: &&link::Instance| {
        let is_in_work = || instance.times.create >= Some(sample.work.span.start);
        instance.legion().is_some_and(|it| it.has_region)
            && step(instance.op()).map_or_else(is_in_work, |step| step > 0)
    };
    let late = node.instances.own().iter().filter(is_late);
    let mut late: FxHashMap<_, _> =
        late.filter_map(|it| Some((it.uid()?, Place::of(node, it.op())))).collect();
    if !late.is_empty() {
        let mut filled = FxHashSet::default();
        for copy in node.local.transfers().filter(|one| one.kind == TransferKind::Copy) {
            filled.extend(copy.field_rows().filter_map(|row| row.dst_inst));
        }
        late.retain(|uid, _| filled.contains(uid));
    }
    late
}

/// A wait of the program's top-level task.
struct ProgramWait {
    stop: Nanos,
    /// The last launch before it.
    launch: link::LaunchIndex,
    place: Place,
    is_mapping: bool,
}

/// The program's waits in order. The line of one is that of its backtrace, if the program was built
/// with `-g`, and else that of the launch before it.
fn program_waits(evidence: &Evidence) -> Vec<ProgramWait> {
    let (node, thread) = (evidence.items.node, evidence.thread);
    let top = thread.item.and_then(|id| node.work_with_id(id));
    let rows = node.local.log.rows::<EventWait>();
    let rows = rows.filter(|row| top.is_some_and(|top| top.fevent == row.fevent));
    let line = |row: EventWait| {
        node.names.wait_origin(row.backtrace_id).or(node.names.origin(row.provenance))
    };
    let lines: FxHashMap<_, _> =
        rows.filter_map(|row| Some((row.wait_event?, line(row)?))).collect();
    let logged = top.map_or(&[][..], |top| top.waits);
    let describe = |&(span, launch): &(Span, link::LaunchIndex)| {
        let issued = node.program().launches.get(launch.0 as usize)?;
        let wait = logged.binary_search_by_key(&span, |wait| wait.span).ok();
        let line = wait.and_then(|at| lines.get(&logged[at].event?)).map(|origin| origin.stack);
        let place = Place::of(node, Some(issued.op));
        let (place, is_mapping) = (
            Place { line: line.or(place.line), ..place },
            issued.role == link::Role::InlineMapping,
        );
        Some(ProgramWait { stop: span.stop, launch, place, is_mapping })
    };
    thread.waits.iter().filter_map(describe).collect()
}

struct Explainer<'a> {
    evidence: &'a Evidence<'a>,
    waits: Vec<ProgramWait>,
    /// The positions of the waits that left a processor idle in the sample.
    costly_waits: FxHashSet<usize>,
}

impl Explainer<'_> {
    /// The position of the wait that ended in `gap`, if the program issued `next` only after it.
    fn wait_in(&self, gap: Span, next: ItemAt) -> Option<usize> {
        let (node, next) = (self.evidence.items.node, self.evidence.items.get(next));
        let launch = node.program().index_of(node, next.op);
        let is_before = |wait: &ProgramWait| {
            wait.stop <= next.created && launch.is_none_or(|launch| wait.launch < launch)
        };
        let last = self.waits.partition_point(is_before).checked_sub(1)?;
        (self.waits[last].stop >= gap.start).then_some(last)
    }

    /// Had the program not waited, its own code and the runtime would have run beside earlier tasks.
    fn after_wait(&self, blame: Blame, wait: usize) -> Blame {
        let ProgramWait { place, is_mapping, .. } = self.waits[wait];
        let is_own_code = blame.cause == Cause::OwnCode;
        match is_own_code || matches!(blame.detail, Detail::Runtime(_)) {
            true => Blame {
                cause: Cause::Wait,
                place,
                detail: Detail::AfterWait { is_mapping, is_own_code },
            },
            false => blame,
        }
    }

    fn deficits(&self, processor: ProcId) -> Deficits {
        let Evidence { items, loads, sample, .. } = self.evidence;
        let shared = loads.tasks.iter().filter(|(_, load)| load.is_shared(sample));
        let busiest: Deficits = shared.map(|(&task, load)| (task, load.busiest.time)).collect();
        let mut deficits = Deficits::default();
        for turn in items.task_turns(processor) {
            if let Some((&task, &most)) =
                items.task(turn.item).and_then(|it| busiest.get_key_value(&it))
            {
                let deficit = deficits.entry(task).or_insert(most);
                *deficit -= sample.overlap(turn.span).min(*deficit);
            }
        }
        deficits
    }

    /// The time of one processor, unless all that it does is run the program.
    fn processor(&mut self, processor: ProcId) -> Option<KindIdle> {
        let evidence @ Evidence { items, sample, .. } = self.evidence;
        let mut deficits = self.deficits(processor);
        let mut idle = KindIdle { processors: 1, ..KindIdle::default() };
        let (mut free_from, mut gaps) = (sample.work.span.start, Vec::new());
        for turn in items.task_turns(processor) {
            let gap = Span::new(free_from, turn.span.start);
            idle.busy += sample.overlap(Span::new(gap.stop, turn.span.stop));
            free_from = free_from.max(turn.span.stop);
            gaps.push((gap, Some(turn.item)));
        }
        // After its last task, a processor waits for the others to finish the work.
        let rest = Span::new(free_from, sample.work.span.stop);
        let last = items.last_task(Span::new(Nanos::ZERO, rest.stop));
        gaps.push((rest, last.filter(|_| idle.busy > Nanos::ZERO)));
        for (gap, next) in gaps.into_iter().filter(|&(gap, _)| sample.overlap(gap) > Nanos::ZERO) {
            // Nothing is known of what ran beyond the sample's reach.
            let Some(next) = next.filter(|_| sample.reach.iter().any(|it| it.encloses(gap))) else {
                idle.add_idle(
                    Blame::new(Cause::NoWork, Place::default()),
                    IdleTime::of(gap, sample),
                );
                continue;
            };
            let wait = self.wait_in(gap, next);
            self.costly_waits.extend(wait.filter(|_| sample.overlap(gap) > gap.len() / 2));
            for (blame, time) in Walk::explain(evidence, processor, &mut deficits, (gap, next)) {
                idle.add_idle(wait.map_or(blame, |wait| self.after_wait(blame, wait)), time);
            }
        }
        (idle.used, idle.busiest.busy) = (u64::from(idle.busy > Nanos::ZERO), idle.busy);
        (idle.used > 0 || !items.runs_program(processor)).then_some(idle)
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct NodeIdle {
    pub kinds: BTreeMap<ProcKind, KindIdle>,
    pub facts: Facts,
}

/// Explains a node's idle time in a sample, given the loads of all nodes.
#[derive(Serialize, Deserialize)]
pub struct ExplainIdle {
    pub sample: Sample,
    pub loads: Loads,
}

impl MapTask for ExplainIdle {
    type Partial = NodeIdle;

    fn map(&self, context: &NodeContext) -> Result<NodeIdle, Error> {
        let (node, Self { sample, loads }) = (context.linked()?, self);
        let Some(costs) = costs::of(node) else { return Ok(NodeIdle::default()) };
        let items = Items::new(node, sample);
        let evidence = &Evidence {
            groups: Groups::new(&items),
            mapper_calls: MapperCalls::new(node, sample),
            new_instances: new_instances(node, sample),
            thread: &costs.thread,
            items,
            loads,
            sample,
        };
        let waits = program_waits(evidence);
        let mut explainer = Explainer { evidence, waits, costly_waits: FxHashSet::default() };
        let mut result = NodeIdle { facts: Facts::new(evidence), ..NodeIdle::default() };
        for processor in node.machine.processors_of(node.local.id) {
            let kind = processor.kind.filter(|kind| loads.busiest.contains_key(kind));
            if let Some((kind, idle)) =
                kind.and_then(|kind| Some((kind, explainer.processor(processor.realm_id)?)))
            {
                result.kinds.entry(kind).or_default().add(idle);
            }
        }
        let waits = explainer.waits.iter().enumerate();
        for (at, wait) in waits.filter(|(_, wait)| sample.work.span.contains(wait.stop)) {
            let waits = result.facts.waits.entry(wait.place).or_default();
            waits.costly += usize::from(explainer.costly_waits.contains(&at));
            waits.count += 1;
        }
        for blame in result.kinds.values().flat_map(|kind| kind.idle.keys()) {
            if let Detail::Turns { reason: Reason::Write(field), .. } = blame.detail {
                result.facts.field_names.extend(field.text(node).map(|name| (field, name)));
            }
        }
        Ok(result)
    }
}
