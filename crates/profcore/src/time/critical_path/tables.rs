//! The critical path's tables.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::critical_path;
use crate::Profile;
use crate::model::{ItemId, Nanos, ProcId, Span};
use crate::node::{Node, Work, WorkKind};
use crate::run::{Item, Run};
use crate::table::{Built, Table, TableKind};
use crate::time::{Activity, Causes, Stretch};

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

/// Each kind of stretch, with its column among the totals.
const KINDS: [(Activity, &str); 10] = [
    (Activity::Task, "task_ns"),
    (Activity::Copy, "copy_ns"),
    (Activity::Runtime, "runtime_ns"),
    (Activity::ProcessorWait, "processor_wait_ns"),
    (Activity::MemoryWait, "memory_wait_ns"),
    (Activity::Unknown, "unknown_ns"),
    (Activity::StartUp, "start_up_ns"),
    (Activity::WarmUp, "warm_up_ns"),
    (Activity::OwnCode, "own_code_ns"),
    (Activity::Shutdown, "shutdown_ns"),
];

fn rows(profile: &Profile) -> Vec<(Stretch, Item<'_>)> {
    let path = profile.figure(|profile| critical_path(profile, &Causes::new(&profile.run)));
    path.iter().filter_map(|&stretch| Some((stretch, profile.run.item(stretch.item)?))).collect()
}

fn blamed<'a>(run: &'a Run, stretch: &Stretch, item: &Item) -> Option<Cow<'a, str>> {
    run.op_label(stretch.launch.or(item.op()))
        .filter(|_| stretch.phase().is_none() && stretch.activity != Activity::WarmUp)
}

fn path_totals(run: &Run, rows: &[(Stretch, Item)]) -> Built {
    let mut totals = BTreeMap::<_, [Nanos; KINDS.len()]>::new();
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
    let table = Table::<(Option<Cow<str>>, Nanos, [Nanos; KINDS.len()])>::new()
        .column("source", "As in `critical_path`; null for start-up, warm-up, shutdown and work that serves no operation", |row| {
            row.0.clone()
        })
        .column("duration_ns", "Its stretches, added up", |row| row.1)
        .column("share", "That over the path's length", |row| row.1.share_of(length));

    KINDS
        .into_iter()
        .fold(table, |table, (activity, name)| {
            table.column(name, "The part of that kind", move |row| row.2[activity as usize])
        })
        .build(totals)
}

fn path_stretches(run: &Run, rows: &[(Stretch, Item)]) -> Built {
    let running = Running::new(run, rows);
    Table::<&(Stretch, Item)>::new()
        .column(
            "kind",
            "`task`, `copy` (or fill), `runtime`, `processor_wait`, `memory_wait`, `start_up`, `warm_up`, `own_code`, `shutdown` or `unknown`",
            |row| row.0.activity.name(),
        )
        .column("start_ns", "Where the stretch before it stops, on aligned clocks", |row| {
            row.0.span.start
        })
        .column("stop_ns", "Its end", |row| row.0.span.stop)
        .column("duration_ns", "Its length", |row| row.0.span.len())
        .column("item", "The `id` of the item that ran, or was waiting to", |row| row.0.item)
        .column("name", "That item's name, or `start-up` or `shutdown`", |row| {
            row.0.phase().map_or_else(|| run.item_name(&row.1), Cow::Borrowed)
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
        .column("waited_for", "For a `processor_wait`, the kind of that processor", |row| Some(&run.strings[run.machine.processor(awaited(row)?.processor)?.kind_name]))
.column("meanwhile", "What ran on it for longest meanwhile; null if it stood idle, as when its thread had no core", |row| running.longest(run, row))
.build(rows)
}

/// The task that waits for its processor during a stretch.
fn awaited<'a>((stretch, item): &'a (Stretch, Item)) -> Option<&'a Work<'a>> {
    match item {
        Item::Work(work) if stretch.activity == Activity::ProcessorWait => Some(work),
        _ => None,
    }
}

/// What ran on each processor that the path waits for, in order of time.
struct Running(FxHashMap<Option<ProcId>, Vec<(Span, ItemId)>>);

impl Running {
    fn new(run: &Run, rows: &[(Stretch, Item)]) -> Self {
        let mut each: FxHashMap<_, Vec<_>> =
            rows.iter().filter_map(awaited).map(|work| (work.processor, Vec::new())).collect();
        for work in run
            .nodes
            .iter()
            .flat_map(Node::work)
            .filter(|work| work.kind != WorkKind::ExternalThread)
        {
            if let Some(spans) = each.get_mut(&work.processor) {
                spans.extend(work.running().map(|span| (span, work.id)));
            }
        }
        each.values_mut().for_each(|spans| spans.sort());
        Self(each)
    }

    fn longest<'a>(&self, run: &'a Run, row: &(Stretch, Item)) -> Option<Cow<'a, str>> {
        let work = awaited(row)?;
        let (spans, local) =
            (self.0.get(&work.processor)?, |time| run.clocks().local(work.node, time));
        let wait = Span::new(local(row.0.span.start), local(row.0.span.stop));
        let first = spans.partition_point(|ran| ran.0.start <= wait.start).saturating_sub(1);
        let mut totals = BTreeMap::<_, Nanos>::new();
        for &(span, id) in spans[first..].iter().take_while(|ran| ran.0.start < wait.stop) {
            *totals.entry(run.work_name(&run.work_with_id(id)?)).or_default() +=
                span.clip(wait).len();
        }
        // A processor that was idle for most of the wait was not the obstacle.
        let is_busy = totals.values().copied().sum::<Nanos>() >= wait.len() / 4;
        totals
            .into_iter()
            .filter(|total| is_busy && total.1 > Nanos::ZERO)
            .max_by_key(|total| total.1)
            .map(|total| total.0)
    }
}
