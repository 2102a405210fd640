//! The critical path's tables.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::critical_path;
use crate::Profile;
use crate::model::Nanos;
use crate::run::{Item, Run};
use crate::table::{Built, Table, TableKind};
use crate::time::{Causes, Stretch};

pub const CRITICAL_PATH: TableKind =
    TableKind::whole("critical_path", "A stretch of the critical path.", |profile| {
        path_stretches(&profile.run, &rows(profile))
    })
    .needing_events();

pub const CRITICAL_PATH_TOTALS: TableKind =
    TableKind::whole("critical_path_totals", "A source line on the critical path.", |profile| {
        path_totals(&profile.run, &rows(profile))
    })
    .needing_events();

fn rows(profile: &Profile) -> Vec<(Stretch, Item<'_>)> {
    let path = profile.figure(|Profile { run, .. }| critical_path(run, &Causes::new(run)));
    path.iter().filter_map(|&stretch| Some((stretch, profile.run.item(stretch.item)?))).collect()
}

fn blamed<'a>(run: &'a Run, stretch: &Stretch, item: &Item) -> Option<Cow<'a, str>> {
    run.op_label(item.op()).filter(|_| !stretch.is_start_up())
}

fn path_totals(run: &Run, rows: &[(Stretch, Item)]) -> Built {
    let mut totals = BTreeMap::<_, [Nanos; 6]>::new();
    for (stretch, item) in rows {
        totals.entry(blamed(run, stretch, item)).or_default()[stretch.activity as usize] +=
            stretch.span.len();
    }
    let length = totals.values().flatten().copied().sum();
    let mut totals: Vec<_> = totals
        .into_iter()
        .map(|(source, parts)| (source, parts.into_iter().sum(), parts))
        .collect();
    totals.sort_by_key(|total| std::cmp::Reverse(total.1));
    let table = Table::<(Option<Cow<str>>, Nanos, [Nanos; 6])>::new()
        .column("source", "As in `critical_path`; null for work that serves no operation", |row| {
            row.0.clone()
        })
        .column("duration_ns", "Its stretches, added up", |row| row.1)
        .column("share", "That over the path's length", |row| row.1.share_of(length));
    let kinds =
        ["task_ns", "copy_ns", "runtime_ns", "processor_wait_ns", "memory_wait_ns", "unknown_ns"];
    (0..)
        .zip(kinds)
        .fold(table, |table, (at, name)| {
            table.column(name, "The part of that kind", move |row| row.2[at])
        })
        .build(totals)
}

fn path_stretches(run: &Run, rows: &[(Stretch, Item)]) -> Built {
    Table::<&(Stretch, Item)>::new()
        .column(
            "kind",
            "`task`, `copy` (or fill), `runtime`, `processor_wait`, `memory_wait` or `unknown`",
            |row| row.0.activity.name(),
        )
        .column("start_ns", "Where the stretch before it stops, on aligned clocks", |row| {
            row.0.span.start
        })
        .column("stop_ns", "Its end", |row| row.0.span.stop)
        .column("duration_ns", "Its length", |row| row.0.span.len())
        .column("item", "The `id` of the item that ran, or was waiting to", |row| row.0.item)
        .column("name", "That item's name, or `start-up`", |row| {
            if row.0.is_start_up() { "start-up".into() } else { run.item_name(&row.1) }
        })
        .column("node", "Its node", |row| row.1.node())
        .column("source", "Its operation's source line, or else that operation's name", |row| {
            blamed(run, &row.0, &row.1)
        })
        .column(
            "guess",
            "Whether the log does not say what came before, so that the path goes on by a guess",
            |row| row.0.guess,
        )
        .build(rows)
}
