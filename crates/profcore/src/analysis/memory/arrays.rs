//! The table of arrays: Legate's, those that only its own log tells of, and any other program's fields.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Profile;
use crate::analysis::{Exchanged, NodeView, TableKind};
use crate::legate::arrays::{self, Array, Basis, State};
use crate::link::{FieldId, Instance, LegateLog, LinkedNode, MapTask, NodeContext};
use crate::model::{Bytes, Error, MemoryIndex, Nanos, NodeId, OpId, Span, Steps, Sym};
use crate::table::{Built, Table};

pub const ARRAYS: TableKind = TableKind::whole(
    "arrays",
    "An array, as one node saw it: a field of a region tree, from its first write to its release.",
    table,
);

/// A moment, with the line or else the task that it belongs to.
type Moment = (Nanos, Option<String>);

fn moment(run: &LinkedNode, (time, op): (Nanos, Option<OpId>)) -> Moment {
    (time, run.op_label(op).map(Into::into))
}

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

fn of_profile(run: &LinkedNode, array: &Array) -> Row {
    Row {
        node: run.local.id,
        field: array.field,
        generation: array.generation,
        shape: None,
        memory: array.parts.iter().max_by_key(|part| part.bytes).map(|part| part.memory),
        instances: Some(array.parts.iter().map(|part| part.instances).sum()),
        bytes: array.parts.iter().map(|part| part.bytes).sum(),
        start: Some(array.first_write.span.start),
        written: Some(moment(run, (array.last_write.span.stop, Some(array.last_write.op)))),
        read: array.last_read.map(|read| moment(run, (read.span.stop, Some(read.op)))),
        dropped: array.dropped,
        state: array.state,
        basis: Some(array.basis).filter(|_| array.state != State::Unknown),
    }
}

fn of_log(log: &LegateLog) -> impl Iterator<Item = Row> + '_ {
    let mut served = BTreeMap::<FieldId, u32>::new();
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
        state: if array
            .dropped
            .is_some_and(|release| (release.arrays_before as usize) < log.arrays.len())
        {
            State::Cached
        } else {
            State::Held
        },
        basis: Some(Basis::Logged),
    })
}

/// Where no drop is logged, each field is one array. The fields of an instance share it equally.
fn of_regions(NodeView { node: run, uses, layouts }: NodeView) -> Vec<Row> {
    let (node, mut fields) = (run.local.id, BTreeMap::<FieldId, Vec<(&Instance, Bytes)>>::new());
    for instance in run.instances.own() {
        let Some(layout) = layouts.get(instance.uid()) else { continue };
        for (region, field) in layout
            .regions
            .iter()
            .take(1)
            .flat_map(|region| layout.fields.iter().map(move |field| (region, field)))
        {
            let id = FieldId { tree: region.tree_id, field: field.field_id };
            fields
                .entry(id)
                .or_default()
                .push((instance, instance.size / layout.fields.len() as i64));
        }
    }
    let row = |(id, shares): (FieldId, Vec<(&Instance, Bytes)>)| {
        let uses = shares.iter().filter_map(|share| uses.lifespan(share.0));
        let latest = |used: Option<(Span, Option<OpId>)>| used.map(|(span, op)| (span.stop, op));
        Row {
            node,
            field: Some(id),
            generation: 0,
            shape: None,
            memory: shares.iter().max_by_key(|share| share.1).and_then(|share| share.0.memory),
            instances: Some(shares.len() as u64),
            bytes: Steps::from_spans(
                shares.iter().filter_map(|share| Some((share.0.times.span?, share.1))),
            )
            .peak(),
            start: shares.iter().filter_map(|share| share.0.times.start()).min(),
            written: uses
                .clone()
                .filter_map(|uses| latest(uses.last_write))
                .max()
                .map(|last| moment(run, last)),
            read: uses
                .filter_map(|uses| latest(uses.last_read))
                .max()
                .map(|last| moment(run, last)),
            dropped: None,
            state: State::Unknown,
            basis: None,
        }
    };
    fields.into_iter().map(row).collect()
}

/// Asks a node for its rows.
#[derive(Serialize, Deserialize)]
pub struct ArrayRows(Exchanged);

impl MapTask for ArrayRows {
    type Partial = Vec<Row>;

    fn map(&self, context: &NodeContext) -> Result<Vec<Row>, Error> {
        let run = context.linked()?;
        Ok(match arrays::of(run) {
            Some(arrays) => arrays.all.iter().map(|array| of_profile(run, array)).collect(),
            None if run.lone_legate_logs().any(|(log, _)| log.node == run.local.id) => Vec::new(),
            None => of_regions(NodeView::new(context, self.0)?),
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
            |row| match row.state {
                State::Held => "held",
                State::Cached => "cached",
                State::Unknown => "unknown",
            },
        )
        .column("basis", "How that is known: `logged`, `proven`, `inferred` or `guessed`", |row| {
            row.basis.map(|basis| match basis {
                Basis::Logged => "logged",
                Basis::Proven => "proven",
                Basis::Inferred => "inferred",
                Basis::Guessed => "guessed",
            })
        })
        .build(rows)
}
