//! Tables of memories and instances.

use super::Built;
use super::builder::{Bits, Table};
use super::common::{ITEM_ID, LOWER_BOUND, NODE, REPAIRED};
use crate::analysis::{Grouping, MemoryGroup, Occupancy, Profile, memory_groups};
use crate::link::{Instance, Memory, Run};
use crate::model::{EventId, NodeId};
use crate::read::records::InstField;

pub fn memories(profile: &Profile) -> Built {
    let run = &profile.run;
    let all = run.machine.memories.iter().zip(&profile.occupancy).enumerate();
    Table::<(&Memory, &Occupancy)>::new()
        .column("id", "Its id", |(memory, _)| &run.strings[memory.id])
        .column("name", "Its node, kind and number within those", |(memory, _)| {
            &run.strings[memory.name]
        })
        .column("node", "The node that owns it", |(memory, _)| memory.node)
        .column(
            "kind",
            "`system`, `framebuffer`, `zero_copy`, `gpu_dynamic` and so on, or `unknown`; from text logs `rmm`, `gpu`, `gpu_process`, `resident` or `virtual`",
            |(memory, _)| &run.strings[memory.kind],
        )
        .column("capacity_model", "`static`, `dynamic` or `unknown`", |(memory, _)| {
            memory.model.name()
        })
        .column(
            "capacity_bytes",
            "The declared capacity if static, its own peak if dynamic",
            |(_, held)| held.capacity,
        )
        .column(
            "declared_capacity_bytes",
            "The capacity or limit that the log declares",
            |(memory, _)| memory.declared,
        )
        .column("instances", "How many instances it held", |(_, held)| held.instances)
        .column("samples", "How often it was sampled", |(memory, _)| memory.watch.as_ref().map_or(0, |watch| watch.samples.len()))
.column("peak_bytes", "The most live bytes at one moment", |(memory, held)| memory.is_measured().then_some(held.peak))
        .column("peak_ns", "When that was first reached", |(_, held)| held.live.peak_time())
        .column("peak_utilization", "The peak over the capacity; never clamped", |(memory, held)| held.peak_utilization().filter(|_| memory.is_measured()))
        .column("mean_bytes", "Live bytes, averaged over the time that its log covers", |(memory, held)| {
let covered = memory.watch.as_ref().map_or(run.profiled, |watch| watch.span.clip(run.window.span));
memory.is_measured().then(|| held.live.bin(covered).mean) })
        .column("peak_is_lower_bound", LOWER_BOUND, |_| !run.complete)
        .build(all.filter(|&(position, _)| profile.lists_memory(position)).map(|(_, row)| row))
}

pub fn overview(profile: &Profile) -> Built {
    let run = &profile.run;
    let fullest =
        |group: &MemoryGroup| group.fullest.map(|position| &run.machine.memories[position]);
    Table::<MemoryGroup>::new()
        .column("kind", "The kind of memory", |group| group.kind)
        .column("capacity_model", "`static`, `dynamic`, `combined` (both) or `unknown`", |group| {
            group.series.name()
        })
        .column(
            "memories",
            "How many memories on loaded nodes it covers, unused ones included",
            |group| group.members.len(),
        )
        .column("instances", "How many instances they held", |group| {
            group.members.iter().map(|&position| profile.occupancy[position].instances).sum::<u64>()
        })
        .column("capacity_bytes", "The sum of their capacities", |group| group.capacity)
        .column("peak_bytes", "The most live bytes in them at one moment", |group| {
            group.live.peak()
        })
        .column("peak_ns", "When that was first reached", |group| group.live.peak_time())
        .column("peak_utilization", "The peak over the capacity", |group| {
            group.utilization(group.live.peak() as f64)
        })
        .column("fullest_memory", "The static memory that came nearest to its capacity", |group| {
            fullest(group).map(|memory| &run.strings[memory.id])
        })
        .column("fullest_name", "Its name", |group| {
            fullest(group).map(|memory| &run.strings[memory.name])
        })
        .column("fullest_utilization", "Its own peak utilization", |group| {
            profile.occupancy[group.fullest?].peak_utilization()
        })
        .column("peak_is_lower_bound", LOWER_BOUND, |_| !run.complete)
        .build(memory_groups(profile, Grouping::Kind))
}

fn contents<'a, R: 'a>(
    table: Table<'a, R>,
    run: &'a Run,
    uid: fn(&R) -> Option<EventId>,
) -> Table<'a, R> {
    let layouts = run.layouts();
    table
        .column("region", "Its regions; null for futures, pools and scratch buffers", move |row| {
            layouts.region_names(uid(row))
        })
        .column("fields", "Its fields", move |row| layouts.field_names(uid(row)))
        .column("layout", "The order of its dimensions, fastest first", move |row| {
            layouts.get(uid(row))?.order()
        })
}

pub fn instances(profile: &Profile) -> Built {
    let run = &profile.run;
    let uses = |instance: &Instance| profile.lifespans.of(run, instance);
    let tag = |instance: &Instance| {
        run.texts.tags.get(instance.tag as usize).filter(|_| instance.node.is_none())
    };
    Table::<&Instance>::new()
        .column("id", ITEM_ID, |instance| instance.id)
        .column("uid", "What Legion's other records call it", |instance| instance.uid)
        .column(
            "realm_id",
            "Realm's id, as in error messages, or RMM's address; both are recycled",
            |instance| Bits(instance.slot),
        )
        .column("node", NODE, |instance| instance.node)
        .column("memory", "Its memory", |instance| {
            Some(&run.strings[run.machine.memories[instance.memory? as usize].id])
        })
        .column("size_bytes", "Its size", |instance| instance.size)
        .column("operation", "The task or kind of operation that it was created for", |instance| {
            run.op_name(instance.op)
        })
        .operation(run, |instance| instance.op)
        .with(|table| contents(table, run, |instance| instance.uid))
        .column("create_ns", "When it was asked for", |instance| instance.times.create)
        .column("ready_ns", "When it got its bytes", |instance| instance.times.start())
        .column("destroy_ns", "When it gave them back; null if the log ends first", |instance| {
            instance.times.stop().filter(|_| instance.freed)
        })
        .column("duration_ns", "How long it held them inside the window", |instance| {
            instance.times.span.map(|span| run.window.overlap(span))
        })
        .column("allocation_wait_ns", "The time from `create_ns` to `ready_ns`", |instance| {
            Some(instance.times.start()? - instance.times.create?)
        })
        .column(
            "first_use_ns",
            "The start of its first use; null if no use has a time",
            |instance| Some(uses(instance)?.first.0.start),
        )
        .column("last_use_ns", "The stop of its last use", |instance| {
            Some(uses(instance)?.last.0.stop)
        })
        .column(
            "last_use_source",
            "That use's source line, or else its task or kind of operation",
            |instance| run.op_label(uses(instance)?.last.1),
        )
        .column("idle_ns", "How long it was held after that, inside the window", |instance| {
            Some(profile.idle(instance)?.len())
        })
        .column(
            "padding_bytes",
            "Its bytes that hold no point of its region (from format 1011)",
            |instance| profile.padding(instance),
        )
        .column("stream", "RMM's CUDA stream", |instance| Some(Bits(tag(instance)?.0)))
        .column("thread", "The thread that asked RMM for it", |instance| {
            Some(tag(instance)?.1).filter(|&thread| thread != 0)
        })
        .column("repaired", REPAIRED, |instance| instance.times.repaired)
        .column("creator", "The `fevent` of the task that asked for it (from 24.03)", |instance| {
            instance.creator
        })
        .build(run.instances())
}

pub fn instance_fields(Profile { run, .. }: &Profile) -> Built {
    let layouts = run.layouts();
    let rows = run.instances().flat_map(|instance| {
        let fields = layouts.get(instance.uid).into_iter().flat_map(|layout| &layout.fields);
        fields.map(move |field| (instance, field))
    });
    Table::<(&Instance, &InstField)>::new()
        .column("instance", "The instance's `id`", |(instance, _)| instance.id)
        .column("field_id", "The field's number", |(_, field)| field.field_id)
        .column("field", "Its name", |(_, field)| {
            layouts.field_name(Some(field.fspace_id), field.field_id)
        })
        .column("field_space_id", "Its field space", |(_, field)| Bits(field.fspace_id))
        .column("field_space", "That space's name", |(_, field)| {
            layouts.field_space_name(field.fspace_id)
        })
        .column("alignment_bytes", "The alignment asked for", |(_, field)| {
            field.has_align.then_some(field.align_desc)
        })
        .build(rows)
}

pub fn unfinished(Profile { run, .. }: &Profile) -> Built {
    Table::<&(NodeId, EventId)>::new()
        .column("uid", "What Legion's other records call it", |row| row.1)
        .column("node", "The node whose log mentions it", |row| row.0)
        .with(|table| contents(table, run, |row| Some(row.1)))
        .build(&run.instances.unfinished)
}
