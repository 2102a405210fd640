//! The tables of transfers (copies, fills and partitioning operations), and of their fields.

use crate::analysis::{TableInputs, TableKind};
use crate::link::{ChannelKey, End, Field, Layouts, LinkedNode, NodeContext, Transfer};
use crate::model::{Bytes, Collective, ItemId, PartitionOp};
use crate::storage::records::{TransferField, TransferKind};
use crate::table::columns::{ITEM_ID, NODE};
use crate::table::{Built, Table};

/// A transfer, with its channel if it has only one.
type Row<'a> = (Transfer<'a>, Option<ChannelKey>);

fn rows<'a>(node: &'a LinkedNode, kind: TransferKind) -> impl Iterator<Item = Row<'a>> {
    node.transfers()
        .filter(move |transfer| transfer.kind == kind)
        .map(|transfer| (transfer, transfer.channel()))
}

/// The columns of every kind of transfer.
fn shared_columns<'a>(node: &'a LinkedNode, channels: &'a [ChannelKey]) -> Table<'a, Row<'a>> {
    Table::<Row>::new()
        .column("id", ITEM_ID, |(transfer, _)| transfer.id)
        .column("node", "The node that issued it", |(transfer, _)| transfer.node.id)
        .column("channel", "Its channel's `id`; null if it spans several", |row| {
            channels.binary_search(&row.1?).ok()
        })
        .column("operation", "The task or kind of operation that it serves", |(transfer, _)| {
            node.op_name(transfer.row.op_id)
        })
        .operation(node, |(transfer, _)| transfer.row.op_id)
        .times(node, |(transfer, _)| transfer.times)
        .events(|(Transfer { row, .. }, _)| [row.fevent, row.creator, row.critical])
}

/// The columns of both copies and fills.
fn data_columns<'a>(node: &'a LinkedNode, channels: &'a [ChannelKey]) -> Table<'a, Row<'a>> {
    shared_columns(node, channels)
        .column("size_bytes", "The bytes of the whole operation", |(transfer, _)| transfer.size)
        .column("dst_memory", "Where the data goes, if that is one known memory", |row| {
            node.memory_id(row.1?.dst)
        })
        .column("collective", "The collective that it is part of", |(transfer, _)| {
            transfer.row.collective.filter(|&kind| kind != 0).map(|kind| Collective(kind).name())
        })
        .column(
            "unresolved",
            "Whether it names an instance whose life was not logged",
            |(transfer, _)| transfer.instances().any(|(uid, _)| !node.instances.is_logged(uid)),
        )
}

pub const COPIES: TableKind = TableKind::by_node("copies", "A copy.", copies);

fn copies(context: &NodeContext, inputs: &TableInputs) -> Built {
    let node = context.linked()?;
    data_columns(node, &inputs.channels)
        .column("src_memory", "Where the data comes from, if that is one known memory", |row| {
            node.memory_id(row.1?.src)
        })
        .column("hops", "The most transfer stages of any field; 1 is direct", |(copy, _)| {
            copy.field_rows().filter_map(|row| row.num_hops).max().or(copy.row.num_hops)
        })
        .column(
            "reduction",
            "The reduction operator, or 0 for a plain copy (from format 1011)",
            |(copy, _)| copy.row.reduction,
        )
        .build(rows(node, TransferKind::Copy))
}

pub const FILLS: TableKind = TableKind::by_node("fills", "A fill.", fills);

fn fills(context: &NodeContext, inputs: &TableInputs) -> Built {
    let node = context.linked()?;
    data_columns(node, &inputs.channels).build(rows(node, TransferKind::Fill))
}

pub const PARTITIONS: TableKind =
    TableKind::by_node("partitions", "A dependent partitioning operation.", partitions);

fn partitions(context: &NodeContext, inputs: &TableInputs) -> Built {
    let node = context.linked()?;
    shared_columns(node, &inputs.channels)
        .column(
            "kind",
            "What it computes: `by_field`, `image`, `union` and so on",
            |(partition, _)| partition.row.part_op.map(|kind| PartitionOp(kind).name()),
        )
        .build(rows(node, TransferKind::Partition))
}

struct FieldRow<'a> {
    /// Its transfer, unless that was not logged.
    transfer: Option<ItemId>,
    row: TransferField,
    /// Its channel, and its share of the transfer's bytes.
    share: Option<(ChannelKey, Bytes)>,
    src: End<'a>,
    dst: End<'a>,
}

fn field_rows<'a>(node: &'a LinkedNode, kind: TransferKind) -> impl Iterator<Item = FieldRow<'a>> {
    let resolve = |transfer, row: TransferField, share, time| {
        let src = node.end(row.src_inst, row.src, time);
        FieldRow { transfer, row, share, src, dst: node.end(row.dst_inst, row.dst, time) }
    };
    let transfers = node.transfers().filter(move |transfer| transfer.kind == kind);
    let owned = transfers.flat_map(move |transfer| {
        transfer.fields().into_iter().map(move |Field { row, channel, bytes }| {
            resolve(Some(transfer.id), row, Some((channel, bytes)), transfer.times.start())
        })
    });
    let orphans = node.local.orphan_fields().filter(move |orphan| orphan.0 == kind);
    owned.chain(orphans.map(move |(_, row)| resolve(None, row, None, None)))
}

const MATCH: &str = "`matched`, `not_logged`, `node_not_loaded`, or `none` if no instance is named";

fn field_columns<'a>(
    node: &'a LinkedNode,
    layouts: &'a Layouts,
    channels: &'a [ChannelKey],
    id_name: &'static str,
) -> Table<'a, FieldRow<'a>> {
    Table::<FieldRow>::new()
        .column(id_name, "The `id` of its transfer; null if that was not logged", |field| {
            field.transfer
        })
        .column("node", NODE, |_| node.local.id)
        .column("channel", "Its channel's `id`", |field| {
            channels.binary_search(&field.share?.0).ok()
        })
        .column(
            "bytes",
            "An equal share of the transfer's size; Legion logs only the total",
            |field| Some(field.share?.1),
        )
        .column("dst_memory", "The destination memory", |field| node.memory_id(field.row.dst))
        .column("dst_uid", "The destination instance as logged", |field| field.row.dst_inst)
        .column("dst_instance", "That instance's `id`", |field| {
            field.dst.instance().map(|instance| instance.id)
        })
        .column("dst_match", MATCH, |field| field.dst.name())
        .column("dst_field", "The field written", |FieldRow { row, .. }| {
            row.dst.map(|_| layouts.instance_field_name(row.dst_inst, row.dst_fid))
        })
}

pub const COPY_FIELDS: TableKind =
    TableKind::by_node("copy_fields", "A field of a copy.", copy_fields);

fn copy_fields(context: &NodeContext, inputs: &TableInputs) -> Built {
    let node = context.linked()?;
    let layouts = context.layouts(inputs.exchanged.layouts)?;
    field_columns(node, layouts, &inputs.channels, "copy")
        .column("src_memory", "The source memory", |field| node.memory_id(field.row.src))
        .column("src_uid", "The source instance as logged", |field| field.row.src_inst)
        .column("src_instance", "That instance's `id`", |field| {
            field.src.instance().map(|instance| instance.id)
        })
        .column("src_match", MATCH, |field| field.src.name())
        .column("src_field", "The field read", |FieldRow { row, .. }| {
            row.src.map(|_| layouts.instance_field_name(row.src_inst, row.src_fid))
        })
        .column("hops", "Its transfer stages; 1 is direct (from 23.06)", |field| field.row.num_hops)
        .column("indirect", "Whether it is the pointer field of a gather or scatter", |field| {
            field.row.indirect
        })
        .build(field_rows(node, TransferKind::Copy))
}

pub const FILL_FIELDS: TableKind =
    TableKind::by_node("fill_fields", "A field of a fill.", fill_fields);

fn fill_fields(context: &NodeContext, inputs: &TableInputs) -> Built {
    let node = context.linked()?;
    let layouts = context.layouts(inputs.exchanged.layouts)?;
    field_columns(node, layouts, &inputs.channels, "fill")
        .build(field_rows(node, TransferKind::Fill))
}
