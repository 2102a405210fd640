//! Adds up the memories of one kind, on a node or across the machine.
//!
//! Legion has two sorts of memory under one kind. A static memory is a pool of fixed size, and a
//! dynamic one declares no size and holds whatever buffers the application attaches. Measuring the
//! second's bytes against the first's capacity gives utilizations above 100%. So each kind has a
//! static, a dynamic and a combined series, and a dynamic memory's capacity is its own peak.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::occupancy::is_listed;
use crate::analysis::TableKind;
use crate::link::CapacityModel;
use crate::model::{Bin, Bytes, Error, MemoryIndex, NodeId, ratio, saturate};
use crate::storage::Curve;
use crate::table::columns::{GROUP_NODE, LOWER_BOUND, flatten};
use crate::table::{Built, Table};
use crate::{Grouping, Profile};

/// Which memories of a group count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Members {
    /// Those with one capacity model.
    Model(CapacityModel),
    /// The static and the dynamic ones.
    Combined,
}

impl Members {
    pub fn name(self) -> &'static str {
        match self {
            Self::Model(model) => model.name(),
            Self::Combined => "combined",
        }
    }
}

/// Some memories of one kind, with the sums of their capacities and of their live bytes.
pub struct MemoryGroup<'a> {
    /// The node, unless the group spans the machine.
    pub node: Option<NodeId>,
    pub kind: &'a str,
    pub covers: Members,
    pub members: Vec<MemoryIndex>,
    pub capacity: Option<Bytes>,
    pub live: Cow<'a, Curve>,
    /// The static member that came nearest to its capacity, which a sum hides.
    pub fullest: Option<MemoryIndex>,
}

impl MemoryGroup<'_> {
    /// `bytes` as a share of the capacity.
    pub fn utilization(&self, bytes: f64) -> Option<f64> {
        self.capacity.map(|capacity| ratio(bytes, capacity))
    }
}

/// The sum of some memories' live bytes. A stored sum is made only once, since it stays on disk.
fn live_bytes(profile: &Profile, memories: Vec<MemoryIndex>) -> Result<Cow<'_, Curve>, Error> {
    let curves = Vec::from_iter(memories.iter().map(|&at| &profile.occupancy[at].live));
    if let [only] = curves[..] {
        return Ok(Cow::Borrowed(only));
    }
    let stored = profile.cache.get(Mutex::<BTreeMap<Vec<MemoryIndex>, Curve>>::default);
    let stored = || stored.lock().unwrap_or_else(PoisonError::into_inner);
    let known = stored().get(&memories).cloned();
    let sum = known.map_or_else(|| Curve::sum(&curves, &profile.run.nodes.blobs), Ok)?;
    stored().extend(sum.is_stored().then(|| (memories, sum.clone())));
    Ok(Cow::Owned(sum))
}

/// The memories one by one, or each kind's static, dynamic and combined series.
pub fn memory_groups(profile: &Profile, grouping: Grouping) -> Result<Vec<MemoryGroup<'_>>, Error> {
    let (run, occupancy) = (&profile.run, &profile.occupancy);
    let memories = &run.machine.memories;
    let (mut groups, mut kinds) = (Vec::new(), BTreeMap::<_, Vec<MemoryIndex>>::new());
    for (position, memory) in memories.entries() {
        let kind = &run.strings[memory.kind];
        if grouping == Grouping::Each && is_listed(profile, position) {
            groups.push((memory.node(), kind, Members::Model(memory.model), vec![position]));
        } else if grouping != Grouping::Each && memory.is_loaded() {
            let node = memory.node().filter(|_| grouping == Grouping::Node);
            kinds.entry((node, kind)).or_default().push(position);
        }
    }
    for ((node, kind), members) in kinds {
        let with = |model| {
            members.iter().copied().filter(|&at| memories[at].model == model).collect::<Vec<_>>()
        };
        let [fixed, dynamic, unknown] =
            [CapacityModel::Static, CapacityModel::Dynamic, CapacityModel::Unknown].map(with);
        if unknown.len() < members.len() {
            let both = [&fixed[..], &dynamic].concat();
            groups.push((node, kind, Members::Model(CapacityModel::Static), fixed));
            groups.push((node, kind, Members::Model(CapacityModel::Dynamic), dynamic));
            groups.push((node, kind, Members::Combined, both));
        }
        if !unknown.is_empty() {
            groups.push((node, kind, Members::Model(CapacityModel::Unknown), unknown));
        }
    }
    let add_up = |(node, kind, covers, members): (_, _, _, Vec<MemoryIndex>)| {
        let capacities = members.iter().map(|&at| occupancy[at].capacity.map(i128::from));
        let used = members.iter().copied().filter(|&at| occupancy[at].live.peak > Bytes::ZERO);
        let fullness = |at: &MemoryIndex| occupancy[*at].peak_utilization().unwrap_or(0.0);
        let fixed =
            members.iter().rev().copied().filter(|&at| memories[at].model == CapacityModel::Static);
        Ok(MemoryGroup {
            node,
            kind,
            covers,
            capacity: capacities.sum::<Option<i128>>().map(|sum| Bytes(saturate(sum))),
            live: live_bytes(profile, used.collect())?,
            fullest: fixed.max_by(|a, b| fullness(a).total_cmp(&fullness(b))),
            members,
        })
    };
    groups.into_par_iter().map(add_up).collect()
}

pub const MEMORY_OVERVIEW: TableKind = TableKind::whole(
    "memory_overview",
    "A kind of memory across the machine, under one capacity model.",
    overview,
);

fn overview(profile: &Profile) -> Built {
    let run = &profile.run;
    let fullest = |group: &MemoryGroup| group.fullest.map(|at| &run.machine.memories[at]);
    Table::<MemoryGroup>::new()
        .column("kind", "The kind of memory", |group| group.kind)
        .column("capacity_model", "`static`, `dynamic`, `combined` (both) or `unknown`", |group| {
            group.covers.name()
        })
        .column(
            "memories",
            "How many memories on loaded nodes it covers, unused ones included",
            |group| group.members.len(),
        )
        .column("instances", "How many instances they held", |group| {
            group.members.iter().map(|&at| profile.occupancy[at].instances).sum::<u64>()
        })
        .column("capacity_bytes", "The sum of their capacities", |group| group.capacity)
        .column("peak_bytes", "The most live bytes in them at one moment", |group| group.live.peak)
        .column("peak_ns", "When that was first reached", |group| group.live.peak_time)
        .column("peak_utilization", "The peak over the capacity", |group| {
            group.utilization(group.live.peak.as_f64())
        })
        .column("fullest_memory", "The static memory that came nearest to its capacity", |group| {
            fullest(group).map(|memory| &run.strings[memory.id])
        })
        .column("fullest_name", "Its name", |group| {
            fullest(group).map(|memory| &run.strings[memory.name])
        })
        .column("fullest_utilization", "Its own peak utilization", |group| {
            profile.occupancy[group.fullest?].peak_utilization()
        })
        .column("peak_is_lower_bound", LOWER_BOUND, |_| !profile.checks.complete)
        .build(memory_groups(profile, Grouping::Kind)?)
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
    let mut groups = memory_groups(profile, by)?;
    if let Some(ids) = only {
        groups.retain(|group| {
            memory(group).is_some_and(|memory| ids.iter().any(|id| *id == run.strings[memory.id]))
        });
    }
    let sampled = |group: &MemoryGroup| group.live.sampled(run.window.span, bins, &run.nodes.blobs);
    let values = groups.par_iter().map(sampled).collect::<Result<_, _>>()?;
    Table::<(&MemoryGroup, Bin)>::new()
        .column("memory", "The memory; null for a group", |(group, _)| {
            memory(group).map(|memory| &run.strings[memory.id])
        })
        .column("name", "Its name", |(group, _)| {
            memory(group).map(|memory| &run.strings[memory.name])
        })
        .column("node", GROUP_NODE, |(group, _)| group.node)
        .column("kind", "The kind of memory", |(group, _)| group.kind)
        .column(
            "capacity_model",
            "`static`, `dynamic`, `unknown`, or for a group `combined`",
            |(group, _)| group.covers.name(),
        )
        .column("capacity_bytes", "The capacity, or the sum of the group's", |(group, _)| {
            group.capacity
        })
        .interval(|row| row.1.span)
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
            group.utilization(bin.max.as_f64())
        })
        .build(flatten(&groups, values))
}
