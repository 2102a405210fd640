//! The tables of instances, of their fields, and of those that a log never saw destroyed.
//!
//! An instance is Legion's block of memory for some fields of a region. Legion logs its size only
//! when it is destroyed, so the instances that are alive when a job crashes have a table of their
//! own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Profile;
use crate::analysis::{NodeView, TableInputs, TableKind};
use crate::link::{Instance, Layouts, MapTask, NodeContext, SharedLayouts};
use crate::model::{Error, EventId, NodeId};
use crate::storage::records::InstField;
use crate::table::columns::{ITEM_ID, NODE, REPAIRED};
use crate::table::{Bits, Built, Table};

/// What one of the columns on an instance's contents says.
type Content = fn(&Layouts, Option<EventId>) -> Option<String>;

const CONTENTS: [(&str, &str, Content); 3] = [
    ("region", "Its regions; null for futures, pools and scratch buffers", Layouts::region_names),
    ("fields", "Its fields", Layouts::field_names),
    ("layout", "The order of its dimensions, fastest first", |all, uid| all.get(uid)?.order()),
];

pub const INSTANCES: TableKind = TableKind::by_node(
    "instances",
    "An instance that was destroyed, and so has a size; or an allocation of RMM's.",
    instances,
);

fn instances(context: &NodeContext, inputs: &TableInputs) -> Built {
    let NodeView { node, uses, layouts } = NodeView::new(context, inputs.exchanged)?;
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
            Some(&node.strings[node.machine.memories[instance.memory?].id])
        })
        .column("size_bytes", "Its size", |instance| instance.size)
        .column("operation", "The task or kind of operation that it was created for", |instance| {
            node.op_name(instance.op())
        })
        .operation(node, |instance| instance.op())
        .with(|table| {
            CONTENTS.into_iter().fold(table, |table, (name, doc, content)| {
                table.column(name, doc, move |instance| content(layouts, instance.uid()))
            })
        })
        .column("create_ns", "When it was asked for", |instance| instance.times.create)
        .column("ready_ns", "When it got its bytes", |instance| instance.times.start())
        .column("destroy_ns", "When it gave them back; null if the log ends first", |instance| {
            instance.times.stop().filter(|_| instance.is_freed())
        })
        .column("duration_ns", "How long it held them inside the window", |instance| {
            instance.times.span.map(|span| node.window.overlap(span))
        })
        .column("allocation_wait_ns", "The time from `create_ns` to `ready_ns`", |instance| {
            Some(instance.times.start()? - instance.times.create?)
        })
        .column(
            "first_use_ns",
            "The start of its first use; null if no use has a time",
            |instance| Some(uses.lifespan(instance)?.first.0.start),
        )
        .column("last_use_ns", "The stop of its last use", |instance| {
            Some(uses.lifespan(instance)?.stop())
        })
        .column(
            "last_use_source",
            "That use's source line, or else its task or kind of operation",
            |instance| node.op_label(uses.lifespan(instance)?.last.1),
        )
        .column("idle_ns", "How long it was held after that, inside the window", |instance| {
            Some(uses.idle(instance)?.len())
        })
        .column(
            "padding_bytes",
            "Its bytes that hold no point of its region (from format 1011)",
            |instance| layouts.padding(instance),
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
            |instance| node.op_label(uses.last_writer(instance)),
        )
        .build(node.instances())
}

pub const INSTANCE_FIELDS: TableKind =
    TableKind::by_node("instance_fields", "A field of an instance.", instance_fields);

fn instance_fields(context: &NodeContext, inputs: &TableInputs) -> Built {
    let (node, layouts) = (context.linked()?, context.layouts(inputs.exchanged.layouts)?);
    let rows = node.instances().flat_map(|instance| {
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

/// Looks up the [`CONTENTS`] of some of a node's instances.
#[derive(Serialize, Deserialize)]
pub struct ContentsOf {
    uids: Vec<EventId>,
    layouts: SharedLayouts,
}

impl MapTask for ContentsOf {
    type Partial = Vec<[Option<String>; CONTENTS.len()]>;

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let layouts = context.layouts(self.layouts)?;
        let of = |&uid| CONTENTS.map(|(.., content)| content(layouts, Some(uid)));
        Ok(self.uids.iter().map(of).collect())
    }
}

fn unfinished(profile: &Profile) -> Built {
    let (run, all) = (&profile.run, &profile.checks.unfinished);
    let (mut nodes, mut contents) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    all.iter().for_each(|&(node, uid)| nodes.entry(run.owner(node)).or_default().push(uid));
    let layouts = run.share_layouts()?;
    let tasks = nodes.into_iter().map(|(at, uids)| (at, ContentsOf { uids, layouts }));
    run.nodes.map_reduce_each(tasks, |_, own| contents.extend(own))?;
    let table = Table::<(&(NodeId, EventId), [Option<String>; CONTENTS.len()])>::new()
        .column("uid", "What Legion's other records call it", |((_, uid), _)| *uid)
        .column("node", "The node whose log mentions it", |((node, _), _)| *node);
    (CONTENTS.into_iter().enumerate())
        .fold(table, |table, (at, (name, doc, _))| {
            table.column(name, doc, move |(_, contents)| contents[at].clone())
        })
        .build(all.iter().zip(contents))
}
