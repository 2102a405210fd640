//! The critical path's tables.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{parts, unsplit_path};
use crate::Profile;
use crate::analysis::TableKind;
use crate::analysis::time::{Activity, Segment};
use crate::link::{Clocks, Item, MapTask, NodeContext, Run, WorkKind};
use crate::model::{Error, Nanos, NodeId, ProcId, Span};
use crate::table::{Built, Table};

pub const CRITICAL_PATH: TableKind =
    TableKind::whole("critical_path", "A stretch of the critical path.", |profile| {
        path_stretches(&profile.run, rows(profile)?)
    })
    .needing_events();

pub const CRITICAL_PATH_TOTALS: TableKind =
    TableKind::whole("critical_path_totals", "A source line on the critical path.", |profile| {
        path_totals(rows(profile)?)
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

/// A stretch, with what its item's node says of it.
#[derive(Serialize, Deserialize)]
pub struct Row {
    stretch: Segment,
    name: String,
    node: NodeId,
    /// The line or operation to blame.
    source: Option<String>,
    /// The processor that its task waits for.
    awaited: Option<Option<ProcId>>,
}

/// Has a node split and describe the stretches of its own items.
#[derive(Serialize, Deserialize)]
pub struct Describe(Clocks, Vec<Segment>);

impl MapTask for Describe {
    type Partial = Vec<Row>;

    fn map(&self, context: &NodeContext) -> Result<Vec<Row>, Error> {
        let run = context.linked()?;
        let row = |stretch: Segment| {
            let item = run.item(stretch.item)?;
            let is_blamed = stretch.phase().is_none() && stretch.activity != Activity::WarmUp;
            let source = run.op_label(stretch.launch.or(item.op())).filter(|_| is_blamed);
            let name = stretch.phase().map_or_else(|| run.item_name(&item), Into::into);
            let awaited = match item {
                Item::Work(work) if stretch.activity == Activity::ProcessorWait => {
                    Some(work.processor)
                }
                _ => None,
            };
            Some(Row {
                stretch,
                name: name.into(),
                node: run.local.id,
                source: source.map(Into::into),
                awaited,
            })
        };
        Ok(self
            .1
            .iter()
            .flat_map(|&stretch| parts::split(run, &self.0, stretch))
            .filter_map(row)
            .collect())
    }
}

fn rows(profile: &Profile) -> Result<&[Row], Error> {
    let (run, clocks) = (&profile.run, profile.run.clocks()?);
    let rows = profile.cache.try_get(|| {
        let (mut nodes, mut rows) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for stretch in unsplit_path(run)? {
            run.node_of(stretch.item)
                .into_iter()
                .for_each(|at| nodes.entry(at).or_default().push(stretch));
        }
        let task = |(at, stretches): (usize, _)| {
            (at, Describe(clocks.of(run.node_ranges[at].id), stretches))
        };
        run.nodes.map_reduce_each(nodes.into_iter().map(task), |_, own| rows.extend(own))?;
        rows.sort_by_key(|row| row.stretch.span.start);
        Ok(rows)
    });
    rows.map(Vec::as_slice)
}

fn path_totals(rows: &[Row]) -> Built {
    let mut totals = BTreeMap::<_, [Nanos; KINDS.len()]>::new();
    for Row { stretch, source, .. } in rows {
        totals.entry(source.as_deref()).or_default()[stretch.activity as usize] +=
            stretch.span.len();
    }
    let length = totals.values().flatten().copied().sum();
    let mut totals: Vec<_> = totals
        .into_iter()
        .map(|(source, parts)| (source, parts.into_iter().sum(), parts))
        .collect();
    totals.sort_by_key(|total| std::cmp::Reverse(total.1));
    let table = Table::<(Option<&str>, Nanos, [Nanos; KINDS.len()])>::new()
        .column("source", "As in `critical_path`; null for start-up, warm-up, shutdown and work that serves no operation", |row| {
            row.0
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

fn path_stretches(run: &Run, rows: &[Row]) -> Built {
    Table::<(&Row, Option<String>)>::new()
        .column(
            "kind",
            "`task`, `copy` (or fill), `runtime`, `processor_wait`, `memory_wait`, `start_up`, `warm_up`, `own_code`, `shutdown` or `unknown`",
            |row| row.0.stretch.activity.name(),
        )
        .column("start_ns", "Where the stretch before it stops, on aligned clocks", |row| {
            row.0.stretch.span.start
        })
        .column("stop_ns", "Its end", |row| row.0.stretch.span.stop)
        .column("duration_ns", "Its length", |row| row.0.stretch.span.len())
        .column("item", "The `id` of the item that ran, or was waiting to", |row| row.0.stretch.item)
        .column("name", "That item's name, or `start-up` or `shutdown`", |row| {
            &*row.0.name
        })
        .column("node", "Its node", |row| row.0.node)
        .column("source", "Its operation's source line, or else that operation's name", |row| {
            row.0.source.as_deref()
        })
        .column(
            "guess",
            "Whether the log does not say what came before, so that the path goes on by a guess",
            |row| row.0.stretch.guess,
        )
        .column("waited_for", "For a `processor_wait`, the kind of that processor", |row| Some(&run.strings[run.machine.processor(row.0.awaited?)?.kind_name]))
.column("meanwhile", "What ran on it for longest meanwhile; null if it stood idle, as when its thread had no core", |row| row.1.clone())
        .build(rows.iter().zip(meanwhile(run, rows)?))
}

/// Asks what a node's log says ran on some processors during some waits, each with its number.
#[derive(Serialize, Deserialize)]
pub struct Meanwhile(Vec<(usize, Option<ProcId>, Span)>);

impl MapTask for Meanwhile {
    /// The number of a wait, a name, and how long that ran during it.
    type Partial = Vec<(usize, String, Nanos)>;

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let (run, mut found) = (context.linked()?, Vec::new());
        let mut running: FxHashMap<_, _> = self.0.iter().map(|wait| (wait.1, Vec::new())).collect();
        for work in run.local.work().filter(|work| work.kind != WorkKind::ExternalThread) {
            if let Some(spans) = running.get_mut(&work.processor) {
                spans.extend(work.running().map(|span| (span, work.id)));
            }
        }
        running.values_mut().for_each(|spans| spans.sort());
        for &(number, processor, wait) in &self.0 {
            let (spans, mut totals) = (&running[&processor], BTreeMap::<_, Nanos>::new());
            let first = spans.partition_point(|ran| ran.0.start <= wait.start).saturating_sub(1);
            for &(span, id) in spans[first..].iter().take_while(|ran| ran.0.start < wait.stop) {
                let name =
                    run.work_with_id(id).map(|work| run.work_name(&work)).unwrap_or_default();
                *totals.entry(name).or_default() += span.clip(wait).len();
            }
            found.extend(totals.into_iter().map(|(name, time)| (number, name.into(), time)));
        }
        Ok(found)
    }
}

/// For each row, what ran for longest on the processor that it waits for.
fn meanwhile(run: &Run, rows: &[Row]) -> Result<Vec<Option<String>>, Error> {
    let clocks = run.clocks()?;
    let local = |row: &Row| {
        let at = |time| clocks.local(row.node, time);
        Span::new(at(row.stretch.span.start), at(row.stretch.span.stop))
    };
    let mut loggers = FxHashMap::<_, Vec<usize>>::default();
    for (at, head) in run.log_metadata.iter().enumerate() {
        head.used_processors.iter().for_each(|&id| loggers.entry(Some(id)).or_default().push(at));
    }
    let mut waits = BTreeMap::<_, Vec<_>>::new();
    for (number, row) in rows.iter().enumerate() {
        let Some(processor) = row.awaited else { continue };
        for &at in loggers.get(&processor).unwrap_or(&vec![run.owner(row.node)]) {
            waits.entry(at).or_default().push((number, processor, local(row)));
        }
    }
    let mut totals = vec![BTreeMap::<_, Nanos>::new(); rows.len()];
    run.nodes.map_reduce_each(
        waits.into_iter().map(|(at, waits)| (at, Meanwhile(waits))),
        |_, found| {
            found
                .into_iter()
                .for_each(|(at, name, time)| *totals[at].entry(name).or_default() += time)
        },
    )?;
    let longest = |(row, totals): (&Row, BTreeMap<String, Nanos>)| {
        // A processor that was idle for most of the wait was not the obstacle.
        let is_busy = totals.values().copied().sum::<Nanos>() >= local(row).len() / 4;
        let ran = totals.into_iter().filter(|total| is_busy && total.1 > Nanos::ZERO);
        ran.max_by_key(|total| total.1).map(|total| total.0)
    };
    Ok(rows.iter().zip(totals).map(longest).collect())
}
