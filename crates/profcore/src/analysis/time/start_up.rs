//! The `start_up` table: what the program itself did before its first launch.
//!
//! The wall time calls all of that start-up, which is mostly the runtime's and varies from run to
//! run. A program may also build a mesh or read its input there. A recording's samples tell the two
//! apart, line by line. In plain Legion, the program's part begins with its top-level task.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::costs::NodeCosts;
use crate::Profile;
use crate::analysis::TableKind;
use crate::link::{LinkedNode, Origin};
use crate::model::{Nanos, Span};
use crate::table::{Built, Table};

pub const START_UP: TableKind = TableKind::whole(
    "start_up",
    "A line that ran before the first launch; the costliest first. For Legate it needs a recording.",
    table,
);

/// The time at one place before the first launch.
#[derive(Debug, Serialize, Deserialize)]
pub struct EarlyTime {
    /// None for the top-level task of a plain Legion program.
    origin: Option<Origin>,
    /// Whether it went on starting the runtime, or on a call of the array library.
    is_library: bool,
    time: Nanos,
}

/// One node's start-up by place. It is empty if the logs cannot tell the program's part.
pub fn of_node(node: &LinkedNode, costs: &NodeCosts) -> Vec<EarlyTime> {
    let (id, span) = (node.local.id, Span::new(node.profiled.start, costs.span.start));
    if !node.is_legate {
        let top = node.local.tasks().find(|task| Some(task.id) == costs.thread.item);
        let own = top.and_then(|top| top.times.span).zip(costs.thread.issued.first());
        let time = own.map(|(top, &issued)| Span::new(top.start, issued).clip(span).len());
        return Vec::from_iter(time.map(|time| EarlyTime {
            origin: None,
            is_library: false,
            time,
        }));
    }
    // The runtime starts inside an import, or inside the first call of the array library.
    let starter = node.line_samples.of(id).touching(span).first();
    let starter = starter.map(|visit| visit.origin.source).filter(|_| !node.window.trimmed);
    let early = |(origin, time): (Origin, Nanos)| EarlyTime {
        origin: Some(origin),
        is_library: Some(origin.source) == starter || node.places().call(origin).function.is_some(),
        time,
    };
    node.line_samples.places_during(id, [span].into_iter()).into_iter().map(early).collect()
}

fn table(profile: &Profile) -> Built {
    /// A place, its own time and the library's, over all nodes.
    type Row = (Option<Origin>, Nanos, Nanos);
    let (strings, nodes) = (&profile.run.strings, profile.node_times.len().max(1) as i64);
    let mut rows = BTreeMap::<_, Row>::new();
    for early in profile.node_times.iter().flat_map(|node| &node.start_up) {
        let name = early.origin.map(|origin| &strings[origin.source]);
        let row = rows.entry(name).or_insert((early.origin, Nanos::ZERO, Nanos::ZERO));
        *(if early.is_library { &mut row.2 } else { &mut row.1 }) += early.time;
    }
    let mut rows: Vec<_> = rows.into_values().collect();
    rows.sort_by_key(|row| -row.1);
    Table::<Row>::new()
        .column(
            "source",
            "The line; null for the top-level task of a plain Legion program",
            |row| Some(&strings[row.0?.source]),
        )
        .column("provenance", "The line with its whole path", |row| {
            Some(&strings[row.0?.provenance])
        })
        .column(
            "own_ns",
            "How long the average node ran the program's own code there, or an import",
            |row| row.1 / nodes,
        )
        .column("library_ns", "How long it started Legate or called cuPyNumeric there", |row| {
            row.2 / nodes
        })
        .build(rows)
}
