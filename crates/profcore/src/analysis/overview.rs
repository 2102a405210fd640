//! Adds up memories of one kind, without ever measuring dynamic bytes against static capacity.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rayon::prelude::*;

use super::{Grouping, Profile};
use crate::link::CapacityModel;
use crate::model::{Bytes, NodeId, Steps, ratio, saturate};

/// Which memories of a group a series covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Series {
    /// Those with one capacity model.
    Model(CapacityModel),
    /// The static and the dynamic ones.
    Combined,
}

impl Series {
    /// The name used in tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::Model(model) => model.name(),
            Self::Combined => "combined",
        }
    }
}

/// Live bytes of some memories together.
#[derive(Debug)]
pub struct MemoryGroup<'a> {
    /// The node, unless the group spans the machine.
    pub node: Option<NodeId>,
    /// The memories' kind.
    pub kind: &'a str,
    /// Which of them it covers.
    pub series: Series,
    /// Their positions in the machine.
    pub members: Vec<usize>,
    /// The sum of their capacities.
    pub capacity: Option<Bytes>,
    /// The sum of their live bytes.
    pub live: Cow<'a, Steps>,
    /// The static member that came nearest to its capacity, which a sum hides.
    pub fullest: Option<usize>,
}

impl MemoryGroup<'_> {
    /// `bytes` as a share of the capacity.
    pub fn utilization(&self, bytes: f64) -> Option<f64> {
        self.capacity.map(|capacity| ratio(bytes, capacity))
    }
}

/// The memories one by one, or each kind's static, dynamic and combined series.
pub fn memory_groups(profile: &Profile, grouping: Grouping) -> Vec<MemoryGroup<'_>> {
    let Profile { run, occupancy, .. } = profile;
    let memories = &run.machine.memories;
    let mut plans = Vec::new();
    let mut kinds = BTreeMap::<_, Vec<usize>>::new();
    for (position, memory) in memories.iter().enumerate() {
        let kind = &run.strings[memory.kind];
        if grouping == Grouping::Each && profile.lists_memory(position) {
            plans.push((memory.node, kind, Series::Model(memory.model), vec![position]));
        } else if grouping != Grouping::Each && memory.loaded {
            let node = memory.node.filter(|_| grouping == Grouping::Node);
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
            plans.push((node, kind, Series::Model(CapacityModel::Static), fixed));
            plans.push((node, kind, Series::Model(CapacityModel::Dynamic), dynamic));
            plans.push((node, kind, Series::Combined, both));
        }
        if !unknown.is_empty() {
            plans.push((node, kind, Series::Model(CapacityModel::Unknown), unknown));
        }
    }
    let add_up = |(node, kind, series, members): (_, _, _, Vec<usize>)| {
        let capacities = members.iter().map(|&at| occupancy[at].capacity.map(i128::from));
        let used: Vec<_> =
            members.iter().map(|&at| &occupancy[at]).filter(|held| held.peak > 0).collect();
        let fullness = |at: &usize| occupancy[*at].peak_utilization().unwrap_or(0.0);
        let fixed =
            members.iter().rev().copied().filter(|&at| memories[at].model == CapacityModel::Static);
        MemoryGroup {
            node,
            kind,
            series,
            capacity: capacities.sum::<Option<i128>>().map(saturate),
            live: match used[..] {
                [only] => Cow::Borrowed(&only.live),
                _ => Cow::Owned(Steps::sum(used.iter().map(|held| &held.live))),
            },
            fullest: fixed.max_by(|a, b| fullness(a).total_cmp(&fullness(b))),
            members,
        }
    };
    plans.into_par_iter().map(add_up).collect()
}

impl Profile {
    /// Whether the tables list a memory: its node is loaded, or it held an instance all the same.
    pub fn lists_memory(&self, position: usize) -> bool {
        self.run.machine.memories[position].loaded || self.occupancy[position].instances > 0
    }
}
