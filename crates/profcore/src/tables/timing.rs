//! Tables of where the time went: statistics, balance, messages, clocks and the critical path.

use std::borrow::Cow;
use std::collections::BTreeMap;

use arrow_array::RecordBatch;

use super::Built;
use super::builder::Table;
use crate::Error;
use crate::analysis::{self, Causes, Durations, Latencies, Load, Profile, Split, Stretch, Subject};
use crate::link::{Item, NodeClock, Run};
use crate::model::{Bytes, Nanos, NodeId, ratio, saturate};

/// The latency from which a message is slow, unless the user says otherwise.
const SLOW: Nanos = 1_000_000;

/// The durations of tasks and calls, with their rows told apart by `split`.
pub fn statistics_by(Profile { run, .. }: &Profile, split: Split) -> Built {
    Table::<(Subject, Durations)>::new()
        .column("category", "`task` (on its host), `gpu` (a task's kernels), `runtime`, `mapper` or `application` (a range)", |row| row.0.category)
        .column("name", "The task or call; null by source", |row| row.0.name.clone())
        .column("variant", "A task's implementation", |row| row.0.variant)
        .column("mapper", "The mapper that was called", |row| row.0.mapper.clone())
        .with(|table| match split {
            Split::Name => table,
            Split::Source => table.column("source", "The source line", |row| row.0.source),
            Split::Node => table.column("node", "The node", |row| row.0.node),
            Split::Mapper => table.column("mapper_processor", "The mapper's processor", |row| row.0.mapper_processor.map(|id| id.to_string())),
        })
        .column("count", "How often it ran", |row| row.1.count)
        .column("total_ns", "Its durations, added up", |row| saturate(row.1.total))
        .column("running_ns", "The same without waits and nested calls", |row| saturate(row.1.running))
        .column("mean_ns", "The mean duration", |row| row.1.mean())
        .column("deviation_ns", "Their sample standard deviation", |row| row.1.deviation())
        .column("min_ns", "The shortest", |row| row.1.least)
        .column("max_ns", "The longest", |row| row.1.most)
        .build(analysis::statistics(run, split))
}

pub fn statistics(profile: &Profile) -> Built {
    statistics_by(profile, Split::Name)
}

pub fn node_loads(Profile { run, .. }: &Profile) -> Built {
    let loads = analysis::loads(run);
    let mean = loads.iter().map(|load| load.time as f64).sum::<f64>() / loads.len().max(1) as f64;
    Table::<Load>::new()
        .column("node", "The node", |load| load.node)
        .column("tasks", "Its application tasks, without the top-level one", |load| load.tasks)
        .column(
            "task_ns",
            "Their running times, each on host or device, whichever is longer",
            |load| load.time,
        )
        .column("imbalance", "That over the mean of all nodes", |load| {
            (mean > 0.0).then(|| load.time as f64 / mean)
        })
        .column("start_ns", "When the first started", |load| Some(load.span?.start))
        .column("stop_ns", "When the last finished", |load| Some(load.span?.stop))
        .build(loads)
}

pub fn node_traffic(profile: &Profile) -> Built {
    Table::<((NodeId, NodeId), (u64, Bytes))>::new()
        .column("src_node", "Where the data comes from", |row| row.0.0)
        .column("dst_node", "Where it goes", |row| row.0.1)
        .column("copies", "The direct copies between their memories", |row| row.1.0)
        .column("bytes", "Their bytes", |row| row.1.1)
        .build(analysis::node_traffic(profile))
}

fn latency(table: Table<'_, Latencies>, slow: Nanos) -> Table<'_, Latencies> {
    table
        .column("count", "Messages between loaded nodes (from format 1007)", |row| row.sorted.len())
        .column(
            "received_before_sent",
            "How many seem to arrive before they were sent, as logged",
            |row| row.early,
        )
        .column("received_before_sent_aligned", "How many still do on aligned clocks", |row| {
            row.below(0)
        })
        .column("min_ns", "The shortest latency, on aligned clocks", |row| row.quantile(0.0))
        .column("median_ns", "The median", |row| row.quantile(0.5))
        .column("p99_ns", "The 99th percentile", |row| row.quantile(0.99))
        .column("max_ns", "The longest", |row| row.quantile(1.0))
        .column("slow", "How many took at least `slow_ns`", move |row| {
            row.sorted.len() - row.below(slow)
        })
        .column("slow_ns", "The threshold", move |_| slow)
}

/// The latencies of all messages in one row, and then of each pair of nodes.
pub fn messages_with(profile: &Profile, slow: Nanos) -> Result<[RecordBatch; 2], Error> {
    let pairs = analysis::latencies(&profile.run);
    let each = Table::<Latencies>::new()
        .column("sender", "The sending node", |row| Some(row.ends?.0))
        .column("receiver", "The receiving node", |row| Some(row.ends?.1))
        .with(|table| latency(table, slow))
        .build(pairs.iter().cloned())?;
    Ok([latency(Table::new(), slow).build([Latencies::together(pairs)])?, each])
}

pub fn messages(profile: &Profile) -> Built {
    messages_with(profile, SLOW).map(|[all, _]| all)
}

pub fn message_latency(profile: &Profile) -> Built {
    messages_with(profile, SLOW).map(|[_, each]| each)
}

pub fn clocks(Profile { run, .. }: &Profile) -> Built {
    Table::<&NodeClock>::new()
        .column("node", "The node", |clock| clock.node)
        .column("offset_ns", "Its time 0 on the common clock", |clock| clock.offset)
        .column("drift_ppm", "How fast its clock runs: a logged `t` is `t + offset_ns - t * drift_ppm / 1e6` on the common one", |clock| 0.0 - clock.drift * 1e6)
        .column("method", "Where the offset comes from: `zero_time` within a host, `messages`, or `none`", |clock| clock.method)
        .build(&run.clocks().each)
}

/// The critical path, and its totals by source line. The run must have been read with its event graph.
pub fn critical_path(Profile { run, .. }: &Profile) -> Result<[RecordBatch; 2], Error> {
    let stretches = analysis::critical_path(run, &Causes::new(run));
    let rows: Vec<_> = stretches
        .into_iter()
        .filter_map(|stretch| Some((stretch, run.item(stretch.item)?)))
        .collect();
    Ok([path_stretches(run, &rows)?, path_totals(run, &rows)?])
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
    let length = totals.values().flatten().sum();
    let mut totals: Vec<_> =
        totals.into_iter().map(|(source, parts)| (source, parts.iter().sum(), parts)).collect();
    totals.sort_by_key(|total| std::cmp::Reverse(total.1));
    let table = Table::<(Option<Cow<str>>, Nanos, [Nanos; 6])>::new()
        .column("source", "As in `critical_path`; null for work that serves no operation", |row| {
            row.0.clone()
        })
        .column("duration_ns", "Its stretches, added up", |row| row.1)
        .column("share", "That over the path's length", |row| ratio(row.1 as f64, length));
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
