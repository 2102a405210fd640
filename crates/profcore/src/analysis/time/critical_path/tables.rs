//! The critical path's tables. The walk yields only items and times, so each node then names its
//! own segments, and reports what ran on a processor while a task on the path waited for it.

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
        path_segments(&profile.run, rows(profile)?)
    })
    .needing_events();

pub const CRITICAL_PATH_TOTALS: TableKind =
    TableKind::whole("critical_path_totals", "A source line on the critical path.", |profile| {
        path_totals(rows(profile)?)
    })
    .needing_events();

/// Each activity, with its column among the totals.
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

/// A segment, with what its item's node knows of it.
#[derive(Serialize, Deserialize)]
pub struct Row {
    segment: Segment,
    name: String,
    node: NodeId,
    /// The line or operation to blame.
    source: Option<String>,
    /// The processor that its task waits for.
    awaited: Option<Option<ProcId>>,
}

/// Splits and describes the segments of a node's own items.
#[derive(Serialize, Deserialize)]
pub struct Describe(Clocks, Vec<Segment>);

impl MapTask for Describe {
    type Partial = Vec<Row>;

    fn map(&self, context: &NodeContext) -> Result<Vec<Row>, Error> {
        let (Self(clocks, segments), node) = (self, context.linked()?);
        let row = |segment: Segment| {
            let item = node.item(segment.item)?;
            let is_blamed = segment.phase().is_none() && segment.activity != Activity::WarmUp;
            let source = node.op_label(segment.launch.or(item.op())).filter(|_| is_blamed);
            let name = segment.phase().map_or_else(|| node.item_name(&item), Into::into).into();
            let awaited = match (item, segment.activity) {
                (Item::Work(work), Activity::ProcessorWait) => Some(work.processor),
                _ => None,
            };
            Some(Row {
                segment,
                name,
                node: node.local.id,
                source: source.map(Into::into),
                awaited,
            })
        };
        let parts = segments.iter().flat_map(|&segment| parts::split(node, clocks, segment));
        Ok(parts.filter_map(row).collect())
    }
}

fn rows(profile: &Profile) -> Result<&[Row], Error> {
    let (run, clocks) = (&profile.run, profile.run.clocks()?);
    let rows = profile.cache.try_get(|| {
        let (mut nodes, mut rows) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for segment in unsplit_path(run)? {
            let Some(owner) = run.node_of(segment.item) else { continue };
            nodes.entry(owner).or_default().push(segment);
        }
        let task = |(at, segments): (usize, _)| {
            (at, Describe(clocks.of(run.node_ranges[at].id), segments))
        };
        run.nodes.map_reduce_each(nodes.into_iter().map(task), |_, own| rows.extend(own))?;
        rows.sort_by_key(|row| row.segment.span.start);
        Ok(rows)
    });
    rows.map(Vec::as_slice)
}

fn path_totals(rows: &[Row]) -> Built {
    let mut totals = BTreeMap::<_, [Nanos; KINDS.len()]>::new();
    for Row { segment, source, .. } in rows {
        let parts = totals.entry(source.as_deref()).or_default();
        parts[segment.activity as usize] += segment.span.len();
    }
    let sum = |parts: [Nanos; KINDS.len()]| parts.into_iter().sum::<Nanos>();
    let length = totals.values().copied().map(sum).sum();
    let mut totals = Vec::from_iter(totals);
    totals.sort_by_key(|&(_, parts)| -sum(parts));
    let mut table = Table::<(Option<&str>, [Nanos; KINDS.len()])>::new()
        .column("source", "As in `critical_path`; null for start-up, warm-up, shutdown and work that serves no operation", |row| row.0)
        .column("duration_ns", "Its stretches, added up", |row| sum(row.1))
        .column("share", "That over the path's length", |row| sum(row.1).share_of(length));
    for (activity, name) in KINDS {
        table = table.column(name, "The part of that kind", move |row| row.1[activity as usize]);
    }
    table.build(totals)
}

fn path_segments(run: &Run, rows: &[Row]) -> Built {
    Table::<(&Row, Option<String>)>::new()
        .column("kind", "`task`, `copy` (or fill), `runtime`, `processor_wait`, `memory_wait`, `start_up`, `warm_up`, `own_code`, `shutdown` or `unknown`", |(row, _)| row.segment.activity.name())
        .column("start_ns", "Where the stretch before it stops, on aligned clocks", |(row, _)| row.segment.span.start)
        .column("stop_ns", "Its end", |(row, _)| row.segment.span.stop)
        .column("duration_ns", "Its length", |(row, _)| row.segment.span.len())
        .column("item", "The `id` of the item that ran, or was waiting to", |(row, _)| row.segment.item)
        .column("name", "That item's name, or `start-up` or `shutdown`", |(row, _)| &*row.name)
        .column("node", "Its node", |(row, _)| row.node)
        .column("source", "Its operation's source line, or else that operation's name", |(row, _)| row.source.as_deref())
        .column("guess", "Whether the log does not say what came before, so that the path goes on by a guess", |(row, _)| row.segment.guess)
        .column("waited_for", "For a `processor_wait`, the kind of that processor", |(row, _)| Some(&run.strings[run.machine.processor(row.awaited?)?.kind_name]))
        .column("meanwhile", "What ran on it for longest meanwhile; null if it stood idle, as when its thread had no core", |(_, ran)| ran.clone())
        .build(rows.iter().zip(meanwhile(run, rows)?))
}

/// Finds what ran during some waits. Each is a row's number, a processor and a span.
#[derive(Serialize, Deserialize)]
pub struct Meanwhile(Vec<(usize, Option<ProcId>, Span)>);

impl MapTask for Meanwhile {
    /// The number of a wait, a name, and how long that ran during it.
    type Partial = Vec<(usize, String, Nanos)>;

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let (node, mut found) = (context.linked()?, Vec::new());
        let mut running: FxHashMap<_, _> = self.0.iter().map(|wait| (wait.1, Vec::new())).collect();
        for work in node.local.work().filter(|work| work.kind != WorkKind::ExternalThread) {
            if let Some(spans) = running.get_mut(&work.processor) {
                spans.extend(work.running().map(|span| (span, work.id)));
            }
        }
        running.values_mut().for_each(|spans| spans.sort());
        for &(number, processor, wait) in &self.0 {
            let (spans, mut totals) = (&running[&processor], BTreeMap::<_, Nanos>::new());
            let first = spans.partition_point(|ran| ran.0.start <= wait.start).saturating_sub(1);
            for &(span, id) in spans[first..].iter().take_while(|ran| ran.0.start < wait.stop) {
                let name = node.work_with_id(id).map(|work| node.work_name(&work));
                *totals.entry(name.unwrap_or_default()).or_default() += span.clip(wait).len();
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
        Span::new(at(row.segment.span.start), at(row.segment.span.stop))
    };
    // A task is logged by the node that launched it, so several logs can name one processor.
    let mut loggers = FxHashMap::<_, Vec<usize>>::default();
    for (at, log) in run.log_metadata.iter().enumerate() {
        log.used_processors.iter().for_each(|&id| loggers.entry(Some(id)).or_default().push(at));
    }
    let mut waits = BTreeMap::<_, Vec<_>>::new();
    for (number, row) in rows.iter().enumerate() {
        let Some(processor) = row.awaited else { continue };
        for &at in loggers.get(&processor).unwrap_or(&vec![run.owner(row.node)]) {
            waits.entry(at).or_default().push((number, processor, local(row)));
        }
    }
    let mut totals = vec![BTreeMap::<_, Nanos>::new(); rows.len()];
    let tasks = waits.into_iter().map(|(at, waits)| (at, Meanwhile(waits)));
    run.nodes.map_reduce_each(tasks, |_, found| {
        for (number, name, time) in found {
            *totals[number].entry(name).or_default() += time;
        }
    })?;
    let longest = |(row, totals): (&Row, BTreeMap<String, Nanos>)| {
        // A processor that was busy for under 25% of the wait was not the obstacle.
        let is_busy = totals.values().copied().sum::<Nanos>() >= local(row).len() / 4;
        let ran = totals.into_iter().filter(|total| is_busy && total.1 > Nanos::ZERO);
        ran.max_by_key(|total| total.1).map(|total| total.0)
    };
    Ok(rows.iter().zip(totals).map(longest).collect())
}
