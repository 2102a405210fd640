//! How busy the processors were: one by one or by kind, in all and over time.
//!
//! The report has the totals. For a series over time, each node reads its [`BusyIntervals`] again.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{BusyIntervals, Side};
use crate::analysis::TableKind;
use crate::link::{MapTask, NodeContext, Shuffled};
use crate::model::{Bin, Bins, Error, Nanos, NodeId, ProcKind, ProcessorIndex, Span, Steps, ratio};
use crate::table::columns::{GROUP_NODE, flatten};
use crate::table::{Built, Table};
use crate::{Grouping, Profile};

/// One side of some processors of one kind.
pub struct ProcessorGroup<'a> {
    /// The node, unless the group spans the machine.
    pub node: Option<NodeId>,
    pub kind: Option<ProcKind>,
    pub kind_name: &'a str,
    pub side: Side,
    /// Their positions in the machine, idle ones included.
    pub members: Vec<ProcessorIndex>,
    profile: &'a Profile,
}

impl ProcessorGroup<'_> {
    fn busy_times(&self) -> impl Iterator<Item = Nanos> {
        self.members.iter().map(|&at| self.profile.busy.each[at].total(self.side))
    }

    pub fn total(&self) -> Nanos {
        self.busy_times().sum()
    }

    /// Each member's share of the window spent working.
    pub fn utilizations(&self) -> impl Iterator<Item = f64> {
        self.busy_times().map(|time| time.share_of(self.profile.run.wall.len()))
    }

    /// The same in the steps after warm-up. It is empty unless those are judged.
    fn utilizations_in_steps(&self) -> impl Iterator<Item = f64> {
        let work = self.profile.work_span.filter(|work_span| work_span.steps.is_some());
        let times = self.members.iter().map(|&at| self.profile.busy.each[at].in_work(self.side));
        times.filter_map(move |time| Some(time.share_of(work?.span.len())))
    }
}

/// A node's own members of some groups, by the number of the group.
type Members = BTreeMap<usize, (Side, Vec<ProcessorIndex>)>;

/// The members of `groups` that did any work, by the positions of their owners.
fn by_owner(
    profile: &Profile,
    groups: &[ProcessorGroup],
) -> impl Iterator<Item = (usize, Members)> {
    let mut owners = BTreeMap::<_, Members>::new();
    for (number, group) in groups.iter().enumerate() {
        let worked = |at: &&ProcessorIndex| profile.busy.each[**at].total(group.side) > Nanos::ZERO;
        for &at in group.members.iter().filter(worked) {
            let owner = profile.run.owner(profile.run.machine.processors[at].node);
            let members = owners.entry(owner).or_default();
            members.entry(number).or_insert((group.side, Vec::new())).1.push(at);
        }
    }
    owners.into_iter()
}

/// Counts how many of each group's members on a node work at each moment.
#[derive(Serialize, Deserialize)]
pub struct BusySteps(Members, Shuffled<BusyIntervals>);

impl MapTask for BusySteps {
    type Partial = Vec<(usize, Steps<i64>)>;

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let intervals = BusyIntervals::owned_by(context, self.1)?;
        let steps = |(&number, (side, members)): (&usize, &(Side, Vec<_>))| {
            let spans = members.iter().flat_map(|&at| intervals.spans(at, *side));
            (number, Steps::from_spans(spans.map(|span| (span, 1))))
        };
        Ok(self.0.iter().map(steps).collect())
    }
}

/// For each group, how many of its members work at each moment.
fn busy_steps(profile: &Profile, groups: &[ProcessorGroup]) -> Result<Vec<Steps<i64>>, Error> {
    let mut parts = vec![Vec::new(); groups.len()];
    let sent = profile.busy_intervals;
    let tasks = by_owner(profile, groups).map(|(at, own)| (at, BusySteps(own, sent)));
    profile.run.nodes.map_reduce_each(tasks, |_, partial| {
        partial.into_iter().for_each(|(number, steps)| parts[number].push(steps))
    })?;
    Ok(parts.into_par_iter().map(Steps::total).collect())
}

/// Measures how long each group's members on a node work in each bin.
#[derive(Serialize, Deserialize)]
pub struct BusyBins(Members, Bins, Shuffled<BusyIntervals>);

impl MapTask for BusyBins {
    type Partial = Vec<(usize, Vec<i128>)>;

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let (intervals, bins) =
            (BusyIntervals::owned_by(context, self.2)?, Vec::from_iter(self.1.iter()));
        let worked = |(&number, (side, members)): (&usize, &(Side, Vec<_>))| {
            let mut worked = vec![0; bins.len()];
            for &at in members {
                // The spans are in order, and most lie inside the bin of the one before.
                let (mut first, mut bin) = (0, Span::default());
                intervals.spans(at, *side).for_each(|span| {
                    if bin.encloses(span) {
                        return worked[first] += i128::from(span.len());
                    }
                    first += bins[first..].iter().take_while(|bin| bin.stop <= span.start).count();
                    bin = bins.get(first).copied().unwrap_or_default();
                    let touched = bins[first..].iter().take_while(|bin| bin.start < span.stop);
                    for (bin, worked) in touched.zip(&mut worked[first..]) {
                        *worked += i128::from(span.clip(*bin).len());
                    }
                });
            }
            (number, worked)
        };
        Ok(self.0.iter().map(worked).collect())
    }
}

/// For each group, the mean share of it that works in each bin. Unlike steps, this needs no sort.
pub fn bin_utilizations(
    profile: &Profile,
    groups: &[ProcessorGroup],
    bins: Bins,
) -> Result<Vec<Vec<f64>>, Error> {
    let mut worked = vec![vec![0i128; bins.count()]; groups.len()];
    let sent = profile.busy_intervals;
    let tasks = by_owner(profile, groups).map(|(at, own)| (at, BusyBins(own, bins, sent)));
    profile.run.nodes.map_reduce_each(tasks, |_, partial| {
        for (number, times) in partial {
            worked[number].iter_mut().zip(times).for_each(|(sum, time)| *sum += time);
        }
    })?;
    let bins = Vec::from_iter(bins.iter());
    let shares = |(worked, group): (Vec<i128>, &ProcessorGroup)| {
        let share = |(worked, bin): (i128, &Span)| {
            ratio(worked as f64, bin.len()) / group.members.len() as f64
        };
        worked.into_iter().zip(&bins).map(share).collect()
    };
    Ok(worked.into_iter().zip(groups).map(shares).collect())
}

/// The processors one by one, or by kind.
pub fn processor_groups(profile: &Profile, grouping: Grouping) -> Vec<ProcessorGroup<'_>> {
    let run = &profile.run;
    let mut groups = BTreeMap::<_, Vec<ProcessorIndex>>::new();
    for (position, processor) in run.machine.processors.entries() {
        let each = (grouping == Grouping::Each).then_some(position);
        let is_listed = each.is_some() && profile.busy.is_listed(run, position);
        if processor.silent || !(processor.loaded || is_listed) {
            continue;
        }
        let node = (grouping != Grouping::Kind).then_some(processor.node);
        let has_device = profile.busy.has_device(run, position);
        for side in [Side::Host, Side::Device].into_iter().take(1 + usize::from(has_device)) {
            let key = (each, node, &run.strings[processor.kind_name], side, processor.kind);
            groups.entry(key).or_default().push(position);
        }
    }
    let group = |((_, node, kind_name, side, kind), members)| ProcessorGroup {
        node,
        kind,
        kind_name,
        side,
        members,
        profile,
    };
    groups.into_iter().map(group).collect()
}

pub const PROCESSORS: TableKind = TableKind::whole("processors", "A processor.", processors);

fn processors(profile: &Profile) -> Built {
    let (run, busy) = (&profile.run, &profile.busy.each);
    let all = &run.machine.processors;
    let device = |at: ProcessorIndex| {
        (profile.busy.has_device(run, at) && !all[at].silent).then(|| busy[at].total(Side::Device))
    };
    let share = |time: Nanos| time.share_of(run.wall.len());
    Table::<ProcessorIndex>::new()
        .column("id", "Its id", |&at| &run.strings[all[at].id])
        .column("name", "Its node, kind and number within those", |&at| &run.strings[all[at].name])
        .column("node", "The node that owns it", |&at| all[at].node)
        .column(
            "kind",
            "`cpu`, `gpu`, `utility`, `io`, `openmp`, `python`, `external` and so on, or `unknown`",
            |&at| &run.strings[all[at].kind_name],
        )
        .column("tasks", "Application tasks that it ran", |&at| busy[at].tasks)
        .column("meta_tasks", "Tasks of the runtime and the profiler that it ran", |&at| {
            busy[at].meta_tasks
        })
        .column("busy_ns", "How long something was running on it, waits excluded", |&at| {
            busy[at].total(Side::Host)
        })
        .column(
            "utilization",
            "That time over the window; null if its node logged only its start-up",
            |&at| (!all[at].silent).then(|| share(busy[at].total(Side::Host))),
        )
        .column("device_busy_ns", "For a GPU, how long some task had kernels under way", |&at| {
            device(at)
        })
        .column("device_utilization", "That time over the window", |&at| device(at).map(share))
        .build(all.indexes().filter(|&at| profile.busy.is_listed(run, at)))
}

pub const PROCESSOR_OVERVIEW: TableKind =
    TableKind::whole("processor_overview", "A kind of processor across the machine.", overview);

fn overview(profile: &Profile) -> Built {
    Table::<ProcessorGroup>::new()
        .column("kind", "The kind of processor", |group| group.kind_name)
        .column("side", "`host`, or `device` for a GPU's kernels", |group| group.side.name())
        .column("processors", "How many are on loaded nodes, idle ones included", |group| {
            group.members.len()
        })
        .column("busy_ns", "Their busy times, added up", |group| group.total())
        .column("utilization", "Their mean utilization", |group| {
            group.utilizations().sum::<f64>() / group.members.len() as f64
        })
        .column("min_utilization", "That of the idlest", |group| {
            group.utilizations().reduce(f64::min)
        })
        .column("max_utilization", "That of the busiest", |group| {
            group.utilizations().reduce(f64::max)
        })
        .column(
            "steps_utilization",
            "Their mean utilization in the steps after warm-up; null if those are not judged",
            |group| {
                Some(
                    group.utilizations_in_steps().reduce(|a, b| a + b)?
                        / group.members.len() as f64,
                )
            },
        )
        .column("min_steps_utilization", "That of the idlest", |group| {
            group.utilizations_in_steps().reduce(f64::min)
        })
        .column("max_steps_utilization", "That of the busiest", |group| {
            group.utilizations_in_steps().reduce(f64::max)
        })
        .build(processor_groups(profile, Grouping::Kind))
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
    let groups = processor_groups(profile, by);
    let values = match bins.filter(|_| !peaks).map(|count| Bins::new(run.window.span, count)) {
        None => (busy_steps(profile, &groups)?.into_par_iter())
            .map(|steps| steps.sampled(run.window.span, bins))
            .collect(),
        Some(bins) => {
            let means = |(shares, group): (Vec<f64>, &ProcessorGroup)| {
                let size = group.members.len() as f64;
                let bin = |(span, share): (Span, f64)| Bin { span, mean: share * size, max: 0 };
                bins.iter().zip(shares).map(bin).collect()
            };
            bin_utilizations(profile, &groups, bins)?.into_iter().zip(&groups).map(means).collect()
        }
    };
    let processor = |group: &ProcessorGroup| {
        (by == Grouping::Each).then(|| &run.machine.processors[group.members[0]])
    };
    Table::<(&ProcessorGroup, Bin<i64>)>::new()
        .column("processor", "The processor; null for a group", |(group, _)| {
            processor(group).map(|one| &run.strings[one.id])
        })
        .column("name", "Its name", |(group, _)| processor(group).map(|one| &run.strings[one.name]))
        .column("node", GROUP_NODE, |(group, _)| group.node)
        .column("kind", "The kind of processor", |(group, _)| group.kind_name)
        .column("side", "`host`, or `device` for a GPU's kernels", |(group, _)| group.side.name())
        .column("processors", "How many processors it covers, idle ones included", |(group, _)| {
            group.members.len()
        })
        .interval(|row| row.1.span)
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
