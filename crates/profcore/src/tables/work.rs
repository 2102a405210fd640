//! Tables of processors and what ran on them.

use super::Built;
use super::builder::Table;
use super::common::{ITEM_ID, NODE, REPAIRED};
use crate::analysis::{
    Grouping, ProcessorGroup, Profile, Side, TaskTotal, processor_groups, task_totals,
};
use crate::link::{Call, KindTable, Node, Operation, Run, Wait, Work};
use crate::model::{ItemId, Nanos, NodeId, Span, ratio};

pub fn processors(profile: &Profile) -> Built {
    let Profile { run, busy, .. } = profile;
    let all = &run.machine.processors;
    let device = |at: usize| {
        (profile.has_device(at) && !all[at].silent).then(|| busy[at].total(Side::Device))
    };
    let share = |time: Nanos| ratio(time as f64, run.profiled.len());
    Table::<usize>::new()
        .column("id", "Its id", |&at| &run.strings[all[at].id])
        .column("name", "Its node, kind and number within those", |&at| &run.strings[all[at].name])
        .column("node", "The node that owns it", |&at| all[at].node)
        .column(
            "kind",
            "`cpu`, `gpu`, `utility`, `io`, `openmp`, `python`, `external` and so on, or `unknown`",
            |&at| &run.strings[all[at].kind],
        )
        .column("tasks", "Application tasks that it ran", |&at| busy[at].tasks)
        .column("meta_tasks", "Tasks of the runtime and the profiler that it ran", |&at| {
            busy[at].meta_tasks
        })
        .column("busy_ns", "How long something was running on it, waits excluded", |&at| {
            busy[at].total(Side::Host)
        })
        .column(
            "utilization",
            "That time over the window; null if its node logged only its start-up",
            |&at| (!all[at].silent).then(|| share(busy[at].total(Side::Host))),
        )
        .column("device_busy_ns", "For a GPU, how long some task had kernels under way", |&at| {
            device(at)
        })
        .column("device_utilization", "That time over the window", |&at| device(at).map(share))
        .build((0..all.len()).filter(|&at| profile.lists_processor(at)))
}

pub fn overview(profile: &Profile) -> Built {
    Table::<ProcessorGroup>::new()
        .column("kind", "The kind of processor", |group| group.kind)
        .column("side", "`host`, or `device` for a GPU's kernels", |group| group.side.name())
        .column("processors", "How many are on loaded nodes, idle ones included", |group| {
            group.members.len()
        })
        .column("busy_ns", "Their busy times, added up", |group| group.total())
        .column("utilization", "Their mean utilization", |group| {
            group.utilizations().sum::<f64>() / group.members.len() as f64
        })
        .column("min_utilization", "That of the idlest", |group| {
            group.utilizations().reduce(f64::min)
        })
        .column("max_utilization", "That of the busiest", |group| {
            group.utilizations().reduce(f64::max)
        })
        .build(processor_groups(profile, Grouping::Kind))
}

fn work<'a>(run: &'a Run, kinds: &'static str) -> Table<'a, Work<'a>> {
    Table::<Work>::new()
        .column("id", ITEM_ID, |work| work.id)
        .column("node", NODE, |work| work.node)
        .column("kind", kinds, |work| work.kind.name())
        .column("name", "Its name", |work| run.work_name(work))
        .column("processor", "Where it ran", |work| run.processor_id(work.processor))
        .operation(run, |work| work.op)
        .times(run, |work| work.times)
        .column("running_ns", "`duration_ns` without its waits", |work| {
            work.times.span.map(|_| work.running_time(run.window))
        })
        .events(|work| [work.fevent, work.creator, work.critical])
}

pub fn tasks(Profile { run, .. }: &Profile, nodes: &[Node]) -> Built {
    work(run, "`task`, `gpu_task`, `implicit_task`, or `external_thread`, which is not work")
        .column("task_id", "The number of the task", |task| task.code)
        .column("variant_id", "The number of the implementation that ran", |task| task.variant)
        .column("variant", "That implementation's name", |task| {
            run.variant_name(task.code, task.variant)
        })
        .column("gpu_start_ns", "When its first kernel started", |task| {
            task.device.map(|span| span.start)
        })
        .column("gpu_stop_ns", "When its last kernel finished", |task| {
            task.device.map(|span| span.stop)
        })
        .column("gpu_duration_ns", "The part of that interval inside the window", |task| {
            task.device.map(|span| run.window.overlap(span))
        })
        .build(run.tasks(nodes))
}

pub fn meta_tasks(Profile { run, .. }: &Profile, nodes: &[Node]) -> Built {
    work(run, "`meta`, `message` (from 24.09) or `profiler`")
        .column("sender", "The node that sent the message", |meta| meta.sender())
        .column("spawn_ns", "When it was sent, on the sender's clock", |meta| meta.spawn)
        .build(run.work(nodes).filter(|work| !work.kind.is_task()))
}

pub fn totals(Profile { run, .. }: &Profile) -> Built {
    Table::<TaskTotal>::new()
        .column("name", "The task's name", |total| total.name.clone())
        .column("count", "How often it ran", |total| total.count)
        .column("running_ns", "How long it held its processors, nested calls included", |total| {
            total.running
        })
        .column("gpu_duration_ns", "How long its kernels took", |total| total.device)
        .build(task_totals(run))
}

pub fn calls(Profile { run, .. }: &Profile, nodes: &[Node]) -> Built {
    Table::<Call>::new()
        .column("id", ITEM_ID, |call| call.id)
        .column("node", NODE, |call| call.node)
        .column("kind", "`mapper`, `runtime`, `application` or `async_effect`", |call| {
            call.kind.name()
        })
        .column("name", "Its name", |call| run.call_name(call))
        .column("processor", "Where it ran", |call| run.processor_id(call.processor))
        .column("caller", "The `id` of the task or meta task that it is part of", |call| {
            call.caller
        })
        .column("mapper", "The mapper that was called (from 24.06)", |call| run.mapper_name(call))
        .operation(run, |call| call.op)
        .span(run, |call| call.span)
        .column("repaired", REPAIRED, |call| call.disordered || call.across_wait)
        .build(nodes.iter().flat_map(Node::calls).filter(|call| run.window.keeps(call.span)))
}

pub fn waits(Profile { run, .. }: &Profile, nodes: &[Node]) -> Built {
    let owned = run
        .work(nodes)
        .flat_map(|work| work.waits.iter().map(move |wait| (work.node, Some(work.id), wait)));
    let orphans =
        nodes.iter().flat_map(|node| node.orphan_waits().iter().map(|wait| (node.id, None, wait)));
    let overlap = |start, stop| run.window.overlap(Span::new(start, stop));
    Table::<(NodeId, Option<ItemId>, &Wait)>::new()
        .column("task", "The `id` of the task or meta task that waited", |row| row.1)
        .column("node", NODE, |row| row.0)
        .span(run, |row| Some(row.2.span))
        .column("ready_ns", "When the awaited event fired", |row| row.2.ready)
        .column("blocked_ns", "The part of `duration_ns` before that", |row| {
            overlap(row.2.span.start, row.2.ready)
        })
        .column("event", "The awaited event (from 24.09)", |row| row.2.event)
        .column("repaired", REPAIRED, |row| row.2.repaired)
        .build(owned.chain(orphans).filter(|row| run.window.keeps(Some(row.2.span))))
}

pub fn operations(Profile { run, .. }: &Profile) -> Built {
    Table::<&Operation>::new()
        .column("op_id", "Its id", |operation| operation.id)
        .column("node", "The first node whose log mentions it", |operation| operation.node)
        .column("kind", "Legion's name for its kind", |operation| {
            Some(run.kind_name(KindTable::Operation, operation.kind?))
        })
        .column("name", "Its task's name, or else its kind", |operation| {
            run.operation_name(operation)
        })
        .column("parent_op_id", "The task that issued it", |operation| operation.parent)
        .column("launch_op_id", "For a point task or slice, its index launch", |operation| {
            operation.launch
        })
        .column(
            "source",
            "Its source line, with as little of the path as is unambiguous",
            |operation| Some(&run.strings[operation.origin?.source]),
        )
        .column("provenance", "The same with the whole path", |operation| {
            Some(&run.strings[operation.origin?.provenance])
        })
        .build(run.operations.all())
}
