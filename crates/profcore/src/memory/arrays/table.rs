//! The table of arrays: Legate's, those that only its own log tells of, and any other program's fields.

use std::collections::BTreeMap;

use super::{Array, Basis, State};
use crate::Profile;
use crate::model::{Bytes, MemoryIndex, Nanos, NodeId, OpId, Span, Steps, Sym};
use crate::run::{FieldId, Instance, LegateLog};
use crate::table::{Built, Table, TableKind};

pub const ARRAYS: TableKind = TableKind::whole(
    "arrays",
    "An array, as one node saw it: a field of a region tree, from its first write to its release.",
    table,
);

/// A moment, with the operation that it belongs to.
type Moment = (Nanos, Option<OpId>);

struct Row {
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

fn of_profile(node: NodeId, array: &Array) -> Row {
    Row {
        node,
        field: array.field,
        generation: array.generation,
        shape: None,
        memory: array.parts.iter().max_by_key(|part| part.bytes).map(|part| part.memory),
        instances: Some(array.parts.iter().map(|part| part.instances).sum()),
        bytes: array.parts.iter().map(|part| part.bytes).sum(),
        start: Some(array.first_write.span.start),
        written: Some((array.last_write.span.stop, Some(array.last_write.op))),
        read: array.last_read.map(|read| (read.span.stop, Some(read.op))),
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
fn of_regions(profile: &Profile, node: NodeId) -> Vec<Row> {
    let (run, mut fields) = (&profile.run, BTreeMap::<FieldId, Vec<(&Instance, Bytes)>>::new());
    for instance in run.instances.of_node(node) {
        let Some(layout) = run.layouts().get(instance.uid()) else { continue };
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
        let uses = shares.iter().filter_map(|share| profile.lifespans().of(run, share.0));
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
            written: uses.clone().filter_map(|uses| latest(uses.last_write)).max(),
            read: uses.filter_map(|uses| latest(uses.last_read)).max(),
            dropped: None,
            state: State::Unknown,
            basis: None,
        }
    };
    fields.into_iter().map(row).collect()
}

fn table(profile: &Profile) -> Built {
    let (run, arrays) = (&profile.run, profile.arrays());
    let mut rows: Vec<_> =
        run.legate_logs.iter().filter(|log| log.stands_alone).flat_map(of_log).collect();
    for node in &run.nodes {
        match arrays.of_node(node.id) {
            Some(own) => rows.extend(own.all.iter().map(|array| of_profile(node.id, array))),
            None if run.legate_logs.iter().any(|log| log.node == node.id && log.stands_alone) => {}
            None => rows.extend(of_regions(profile, node.id)),
        }
    }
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
            run.op_label(row.written?.1)
        })
        .column("last_read_source", "The line that read it last", |row| run.op_label(row.read?.1))
        .column("start_ns", "Its first write", |row| row.start)
        .column("last_write_ns", "The end of its last write", |row| Some(row.written?.0))
        .column("last_read_ns", "The end of its last read by a task or a copy", |row| {
            Some(row.read?.0)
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
