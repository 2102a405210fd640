//! Every instance, with what it holds and when it was used.

use crate::Profile;
use crate::model::{EventId, NodeId};
use crate::run::{Instance, Run};
use crate::store::records::InstField;
use crate::table::columns::{ITEM_ID, NODE, REPAIRED};
use crate::table::{Bits, Built, Table, TableKind};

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

pub const INSTANCES: TableKind = TableKind::whole(
    "instances",
    "An instance that was destroyed, and so has a size; or an allocation of RMM's.",
    instances,
);

fn instances(profile: &Profile) -> Built {
    let (run, lifespans) = (&profile.run, profile.lifespans());
    let uses = |instance: &Instance| lifespans.of(run, instance);

    Table::<&Instance>::new()
        .column("id", ITEM_ID, |instance| instance.id)
        .column("uid", "What Legion's other records call it", |instance| instance.uid())
        .column(
            "realm_id",
            "Realm's id, as in error messages, or RMM's address; both are recycled",
            |instance| Bits(instance.slot),
        )
        .column("node", NODE, |instance| instance.node())
        .column("memory", "Its memory", |instance| {
            Some(&run.strings[run.machine.memories[instance.memory?].id])
        })
        .column("size_bytes", "Its size", |instance| instance.size)
        .column("operation", "The task or kind of operation that it was created for", |instance| {
            run.op_name(instance.op())
        })
        .operation(run, |instance| instance.op())
        .with(|table| contents(table, run, |instance| instance.uid()))
        .column("create_ns", "When it was asked for", |instance| instance.times.create)
        .column("ready_ns", "When it got its bytes", |instance| instance.times.start())
        .column("destroy_ns", "When it gave them back; null if the log ends first", |instance| {
            instance.times.stop().filter(|_| instance.is_freed())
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
        .column("stream", "RMM's CUDA stream", |instance| Some(Bits(instance.rmm()?.stream)))
        .column("thread", "The thread that asked RMM for it", |instance| {
            Some(instance.rmm()?.thread?.get())
        })
        .column("repaired", REPAIRED, |instance| instance.times.repaired)
        .column("creator", "The `fevent` of the task that asked for it (from 24.03)", |instance| {
            instance.creator()
        })
        .column(
            "last_write_source",
            "The line that wrote its data last, or else the task",
            |instance| run.op_label(profile.last_writer(instance)),
        )
        .build(run.instances())
}

pub const INSTANCE_FIELDS: TableKind =
    TableKind::whole("instance_fields", "A field of an instance.", instance_fields);

fn instance_fields(Profile { run, .. }: &Profile) -> Built {
    let layouts = run.layouts();
    let rows = run.instances().flat_map(|instance| {
        let fields = layouts.get(instance.uid()).into_iter().flat_map(|layout| &layout.fields);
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

pub const UNFINISHED_INSTANCES: TableKind = TableKind::whole(
    "unfinished_instances",
    "An instance that was alive when its log ended.",
    unfinished,
);

fn unfinished(Profile { run, .. }: &Profile) -> Built {
    Table::<&(NodeId, EventId)>::new()
        .column("uid", "What Legion's other records call it", |row| row.1)
        .column("node", "The node whose log mentions it", |row| row.0)
        .with(|table| contents(table, run, |row| Some(row.1)))
        .build(&run.instances.unfinished)
}
