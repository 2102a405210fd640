//! The table of arrays, from the best evidence that each node has.
//!
//! A finished Legate profile gives the arrays that [`arrays`] works out. Legate's own log alone
//! gives shapes and exact drops, but no lines. Any other profile logs no drops, so each field is
//! one array.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::uses::{Lifespan, TimedUse};
use crate::Profile;
use crate::analysis::{Exchanged, NodeView, TableKind};
use crate::legate::arrays::{self, AccessRef, Array, Basis, State};
use crate::link::{FieldId, Instance, LegateLog, LinkedNode, MapTask, NodeContext, Release};
use crate::model::{Bytes, Error, MemoryIndex, Nanos, NodeId, Span, Steps, Sym};
use crate::table::{Built, Table};

pub const ARRAYS: TableKind = TableKind::whole(
    "arrays",
    "An array, as one node saw it: a field of a region tree, from its first write to its release.",
    table,
);

/// The end of a read or write, with the line or else the task that did it.
type Moment = (Nanos, Option<String>);

/// An array on one node.
#[derive(Serialize, Deserialize)]
pub struct Row {
    node: NodeId,
    field: Option<FieldId>,
    generation: u32,
    shape: Option<Sym>,
    memory: Option<MemoryIndex>,
    instances: Option<u64>,
    bytes: Bytes,
    start: Option<Nanos>,
    written: Option<Moment>,
    read: Option<Moment>,
    dropped: Option<Nanos>,
    state: State,
    basis: Option<Basis>,
}

fn of_profile(node: &LinkedNode, array: &Array) -> Row {
    let moment = |it: AccessRef| (it.span.stop, node.op_label(Some(it.op)).map(Into::into));
    Row {
        node: node.local.id,
        field: array.field,
        generation: array.generation,
        shape: None,
        memory: array.parts.iter().max_by_key(|part| part.bytes).map(|part| part.memory),
        instances: Some(array.parts.iter().map(|part| part.instances).sum()),
        bytes: array.parts.iter().map(|part| part.bytes).sum(),
        start: Some(array.first_write.span.start),
        written: Some(moment(array.last_write)),
        read: array.last_read.map(moment),
        dropped: array.dropped,
        state: array.state,
        basis: Some(array.basis).filter(|_| array.state != State::Unknown),
    }
}

fn of_log(log: &LegateLog) -> impl Iterator<Item = Row> + '_ {
    let mut served = BTreeMap::<FieldId, u32>::new();
    // A drop after the last array was made belongs to the program's exit.
    let is_early = |drop: Release| (drop.arrays_before as usize) < log.arrays.len();
    log.arrays.iter().map(move |array| Row {
        node: log.node,
        field: Some(array.id),
        generation: *served.entry(array.id).and_modify(|count| *count += 1).or_default(),
        shape: array.shape,
        memory: None,
        instances: None,
        bytes: array.size,
        start: array.made,
        written: None,
        read: None,
        dropped: array.dropped.and_then(|release| release.time),
        state: if array.dropped.is_some_and(is_early) { State::Cached } else { State::Held },
        basis: Some(Basis::Logged),
    })
}

/// One array for each field. The fields of an instance share its bytes equally.
fn of_fields(NodeView { node, uses, layouts }: NodeView) -> Vec<Row> {
    let mut fields = BTreeMap::<FieldId, Vec<(&Instance, Bytes)>>::new();
    for instance in node.instances.own() {
        let Some(layout) = layouts.get(instance.uid()) else { continue };
        let Some(region) = layout.regions.first() else { continue };
        for field in &layout.fields {
            let id = FieldId { tree: region.tree_id, field: field.field_id };
            let share = instance.size / layout.fields.len() as i64;
            fields.entry(id).or_default().push((instance, share));
        }
    }
    let row = |(id, shares): (FieldId, Vec<(&Instance, Bytes)>)| {
        let latest = |pick: fn(Lifespan) -> Option<TimedUse>| {
            let picked = shares.iter().filter_map(|(instance, _)| pick(uses.lifespan(instance)?));
            let (time, op) = picked.map(|(span, op)| (span.stop, op)).max()?;
            Some((time, node.op_label(op).map(Into::into)))
        };
        let lives = shares.iter().filter_map(|(it, bytes)| Some((it.times.span?, *bytes)));
        Row {
            node: node.local.id,
            field: Some(id),
            generation: 0,
            shape: None,
            memory: shares.iter().max_by_key(|(_, bytes)| bytes).and_then(|(it, _)| it.memory),
            instances: Some(shares.len() as u64),
            bytes: Steps::from_spans(lives).peak(),
            start: shares.iter().filter_map(|(instance, _)| instance.times.start()).min(),
            written: latest(|uses| uses.last_write),
            read: latest(|uses| uses.last_read),
            dropped: None,
            state: State::Unknown,
            basis: None,
        }
    };
    fields.into_iter().map(row).collect()
}

/// Lists a node's rows.
#[derive(Serialize, Deserialize)]
pub struct ArrayRows(Exchanged);

impl MapTask for ArrayRows {
    type Partial = Vec<Row>;

    fn map(&self, context: &NodeContext) -> Result<Vec<Row>, Error> {
        let node = context.linked()?;
        Ok(match arrays::of(node) {
            Some(arrays) => arrays.all.iter().map(|array| of_profile(node, array)).collect(),
            None if node.lone_legate_logs().any(|(log, _)| log.node == node.local.id) => Vec::new(),
            None => of_fields(NodeView::new(context, self.0)?),
        })
    }
}

fn table(profile: &Profile) -> Built {
    let run = &profile.run;
    let mut rows: Vec<_> = run.lone_legate_logs().flat_map(|(log, _)| of_log(log)).collect();
    run.nodes.map_reduce(&ArrayRows(profile.exchanged()?), |_, own| rows.extend(own))?;
    rows.retain(|row| {
        run.window.keeps(Span::between(row.start, row.dropped.or(Some(run.window.span.stop))))
    });
    rows.sort_by_key(|row| (row.node, row.start));
    Table::<Row>::new()
        .column("node", "The node", |row| row.node)
        .column("tree_id", "Its region tree; null for an output of unknown size", |row| {
            Some(row.field?.tree)
        })
        .column("field_id", "Its field", |row| Some(row.field?.field))
        .column("generation", "How many arrays that field served before", |row| row.generation)
        .column("shape", "Its extents, where Legate's own log stands alone", |row| {
            run.strings.get(row.shape)
        })
        .column("memory", "The memory that has most of it", |row| {
            Some(&run.strings[run.machine.memories[row.memory?].id])
        })
        .column(
            "instances",
            "How many instances it has on this node; each slice can have its own",
            |row| row.instances,
        )
        .column("bytes", "Their bytes; from Legate's log alone, those of all its elements", |row| {
            row.bytes
        })
        .column("source", "The line that wrote it last, or else the task", |row| {
            row.written.as_ref()?.1.clone()
        })
        .column("last_read_source", "The line that read it last", |row| {
            row.read.as_ref()?.1.clone()
        })
        .column("start_ns", "Its first write", |row| row.start)
        .column("last_write_ns", "The end of its last write", |row| Some(row.written.as_ref()?.0))
        .column("last_read_ns", "The end of its last read by a task or a copy", |row| {
            Some(row.read.as_ref()?.0)
        })
        .column("dropped_ns", "When it was neither held nor in use any more", |row| row.dropped)
        .column(
            "state",
            "At the end of the work: `held` by the program, `cached` (dropped) or `unknown`",
            |row| row.state.name(),
        )
        .column("basis", "How that is known: `logged`, `proven`, `inferred` or `guessed`", |row| {
            row.basis.map(Basis::name)
        })
        .build(rows)
}
