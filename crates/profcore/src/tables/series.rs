//! Tables of figures over time, exact or in bins.

use rayon::prelude::*;

use super::Built;
use super::builder::Table;
use crate::analysis::{self, Grouping, HeatRow, MemoryGroup, ProcessorGroup, Profile, Route};
use crate::model::{Bin, Bins, Span};

const NODE: &str = "The node; null across the machine";

fn interval<'a, R: 'a>(table: Table<'a, R>, span: fn(&R) -> Span) -> Table<'a, R> {
    table.column("start_ns", "The start of the step or bin", move |row| span(row).start).column(
        "stop_ns",
        "Its end",
        move |row| span(row).stop,
    )
}

fn flatten<G, T>(groups: &[G], values: Vec<Vec<T>>) -> impl Iterator<Item = (&G, T)> {
    groups
        .iter()
        .zip(values)
        .flat_map(|(group, values)| values.into_iter().map(move |value| (group, value)))
}

/// Live bytes over time: one row for each step, or for each of `bins` bins.
///
/// With `only`, it covers just the memories with those ids.
pub fn memory_utilization(
    profile: &Profile,
    by: Grouping,
    bins: Option<usize>,
    only: Option<&[String]>,
) -> Built {
    let run = &profile.run;
    let memory = |group: &MemoryGroup| {
        group.members.first().filter(|_| by == Grouping::Each).map(|&at| &run.machine.memories[at])
    };
    let mut groups = analysis::memory_groups(profile, by);
    if let Some(ids) = only {
        groups.retain(|group| {
            memory(group).is_some_and(|memory| ids.iter().any(|id| *id == run.strings[memory.id]))
        });
    }
    let values = groups.par_iter().map(|group| group.live.sampled(run.window.span, bins)).collect();
    Table::<(&MemoryGroup, Bin)>::new()
        .column("memory", "The memory; null for a group", |(group, _)| {
            memory(group).map(|memory| &run.strings[memory.id])
        })
        .column("name", "Its name", |(group, _)| {
            memory(group).map(|memory| &run.strings[memory.name])
        })
        .column("node", NODE, |(group, _)| group.node)
        .column("kind", "The kind of memory", |(group, _)| group.kind)
        .column(
            "capacity_model",
            "`static`, `dynamic`, `unknown`, or for a group `combined`",
            |(group, _)| group.series.name(),
        )
        .column("capacity_bytes", "The capacity, or the sum of the group's", |(group, _)| {
            group.capacity
        })
        .with(|table| interval(table, |row| row.1.span))
        .column(
            "bytes",
            "Live bytes: exact for a step, the time-weighted mean for a bin",
            |(_, bin)| bin.mean,
        )
        .column("max_bytes", "The most live bytes at any moment in it", |(_, bin)| bin.max)
        .column("utilization", "`bytes` over the capacity", |(group, bin)| {
            group.utilization(bin.mean)
        })
        .column("max_utilization", "`max_bytes` over the capacity", |(group, bin)| {
            group.utilization(bin.max as f64)
        })
        .build(flatten(&groups, values))
}

/// Busy processors over time: one row for each step, or for each of `bins` bins.
///
/// Without `peaks`, bins have no maximum, which spares a sort of every interval.
pub fn processor_utilization(
    profile: &Profile,
    by: Grouping,
    bins: Option<usize>,
    peaks: bool,
) -> Built {
    let run = &profile.run;
    let groups = analysis::processor_groups(profile, by);
    let sample = |group: &ProcessorGroup| match bins.filter(|_| !peaks) {
        None => group.steps().sampled(run.window.span, bins),
        Some(count) => {
            let bins = Bins::new(run.window.span, count);
            let shares = bins.iter().zip(group.bin_utilizations(bins));
            shares
                .map(|(span, share)| Bin { span, mean: share * group.members.len() as f64, max: 0 })
                .collect()
        }
    };
    let values = groups.par_iter().map(sample).collect();
    let processor = |group: &ProcessorGroup| {
        (by == Grouping::Each).then(|| &run.machine.processors[group.members[0]])
    };
    Table::<(&ProcessorGroup, Bin)>::new()
        .column("processor", "The processor; null for a group", |(group, _)| {
            processor(group).map(|one| &run.strings[one.id])
        })
        .column("name", "Its name", |(group, _)| processor(group).map(|one| &run.strings[one.name]))
        .column("node", NODE, |(group, _)| group.node)
        .column("kind", "The kind of processor", |(group, _)| group.kind)
        .column("side", "`host`, or `device` for a GPU's kernels", |(group, _)| group.side.name())
        .column("processors", "How many processors it covers, idle ones included", |(group, _)| {
            group.members.len()
        })
        .with(|table| interval(table, |row| row.1.span))
        .column(
            "utilization",
            "The share of them that is busy: exact for a step, the mean for a bin",
            |(group, bin)| bin.mean / group.members.len() as f64,
        )
        .column("max_utilization", "The highest share at any moment in it", |(group, bin)| {
            peaks.then(|| bin.max as f64 / group.members.len() as f64)
        })
        .build(flatten(&groups, values))
}

/// The bytes that each class of traffic moved in each of `bins` bins.
pub fn channel_throughput(profile: &Profile, bins: usize) -> Built {
    let bins = Bins::new(profile.run.window.span, bins);
    let moved = Route::ALL.into_iter().zip(profile.traffic.throughput(bins));
    let (routes, values): (Vec<_>, Vec<Vec<_>>) = moved
        .filter(|(_, bytes)| bytes.iter().any(|&bytes| bytes > 0.0))
        .map(|(route, bytes)| (route, bins.iter().zip(bytes).collect()))
        .unzip();
    Table::<(&Route, (Span, f64))>::new()
        .column("route", "The class of traffic, as in `channel_overview`", |(route, _)| {
            route.name()
        })
        .with(|table| interval(table, |row| row.1.0))
        .column(
            "bytes",
            "The bytes moved, with each transfer's spread evenly over its time",
            |(_, (_, bytes))| *bytes,
        )
        .column("bytes_per_second", "Those bytes over the bin", |(_, (bin, bytes))| {
            bytes * 1e9 / bin.len() as f64
        })
        .build(flatten(&routes, values))
}

/// Utilization by node and time, for processors and static memories, in at most `rows` bands of
/// nodes and `bins` bins.
pub fn heat(profile: &Profile, rows: usize, bins: usize) -> Built {
    let bins = Bins::new(profile.run.window.span, bins);
    let mut bands = analysis::processor_heat(profile, rows, bins);
    bands.extend(analysis::memory_heat(profile, rows, bins));
    let cells = bands
        .iter()
        .flat_map(|band| bins.iter().zip(&band.cells).map(move |(bin, cell)| (band, bin, cell)));
    Table::<(&HeatRow, Span, &[f64; 3])>::new()
        .column("kind", "The kind of processor or memory", |row| row.0.kind)
        .column("side", "The processors' side; null for memories", |row| {
            row.0.side.map(|side| side.name())
        })
        .column("first_node", "The band's first node", |row| row.0.nodes.0)
        .column("last_node", "Its last node", |row| row.0.nodes.1)
        .with(|table| interval(table, |row| row.1))
        .column("min_utilization", "That of the band's lowest node", |row| row.2[0])
        .column("utilization", "The mean over its nodes", |row| row.2[1])
        .column("max_utilization", "That of its highest node", |row| row.2[2])
        .build(cells)
}
