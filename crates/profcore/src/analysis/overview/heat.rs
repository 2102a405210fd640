//! Utilization by node and time, at a size that does not grow with the run.

use std::collections::BTreeMap;

use crate::analysis::time::{Side, bin_utilizations, processor_groups};
use crate::link::CapacityModel;
use crate::model::{Bins, Bytes, Error, NodeId, Span};
use crate::table::{Built, Table};
use crate::{Grouping, Profile};

/// One row of a heat map: a node, or a band of neighbouring nodes.
#[derive(Debug)]
struct HeatRow<'a> {
    /// The kind of processor or memory.
    pub kind: &'a str,
    /// The processors' side; none for memories.
    pub side: Option<Side>,
    /// The band's first and last node.
    pub nodes: (NodeId, NodeId),
    /// For each bin, the lowest, mean and highest value among the band's nodes.
    pub cells: Vec<[f64; 3]>,
}

type Maps<'a> = BTreeMap<(&'a str, Option<Side>), BTreeMap<NodeId, Vec<f64>>>;

fn banded(maps: Maps<'_>, rows: usize) -> Vec<HeatRow<'_>> {
    let mut result = Vec::new();
    for ((kind, side), nodes) in maps {
        let nodes: Vec<_> = nodes.into_iter().collect();
        for band in nodes.chunks(nodes.len().div_ceil(rows.max(1))) {
            let cell = |bin: usize| {
                let values = band.iter().map(|(_, values)| values[bin]);
                let mean = values.clone().sum::<f64>() / band.len() as f64;
                [values.clone().fold(f64::MAX, f64::min), mean, values.fold(0.0, f64::max)]
            };
            let (first, last) = (&band[0], &band[band.len() - 1]);
            let cells = (0..first.1.len()).map(cell).collect();
            result.push(HeatRow { kind, side, nodes: (first.0, last.0), cells });
        }
    }
    result
}

/// For each kind and side, each node's mean utilization, in at most `rows` bands.
fn processor_heat(profile: &Profile, rows: usize, bins: Bins) -> Result<Vec<HeatRow<'_>>, Error> {
    let groups = processor_groups(profile, Grouping::Node);
    let values = bin_utilizations(profile, &groups, bins)?;
    let mut maps = Maps::new();
    for (group, values) in groups.iter().zip(values) {
        maps.entry((group.kind_name, Some(group.side)))
            .or_default()
            .extend(group.node.zip(Some(values)));
    }
    Ok(banded(maps, rows))
}

/// For each kind, the highest utilization of each node's fullest static memory, in at most `rows`
/// bands.
fn memory_heat(profile: &Profile, rows: usize, bins: Bins) -> Vec<HeatRow<'_>> {
    let mut maps = Maps::new();
    for (memory, held) in profile.run.machine.memories.iter().zip(profile.occupancy.iter()) {
        let (Some(node), CapacityModel::Static, true) =
            (memory.node(), memory.model, memory.is_loaded())
        else {
            continue;
        };
        let map = maps.entry((&profile.run.strings[memory.kind], None)).or_default();
        let values = map.entry(node).or_insert_with(|| vec![0.0; bins.count()]);
        for (value, bin) in values.iter_mut().zip(bins.iter()).filter(|_| held.peak > Bytes::ZERO) {
            *value = value.max(held.live.bin(bin).max.share_of(held.capacity.unwrap_or_default()));
        }
    }
    banded(maps, rows)
}

/// Utilization by node and time, for processors and static memories, in at most `rows` bands of
/// nodes and `bins` bins.
pub fn heat(profile: &Profile, rows: usize, bins: usize) -> Built {
    let bins = Bins::new(profile.run.window.span, bins);
    let mut bands = processor_heat(profile, rows, bins)?;
    bands.extend(memory_heat(profile, rows, bins));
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
        .interval(|row| row.1)
        .column("min_utilization", "That of the band's lowest node", |row| row.2[0])
        .column("utilization", "The mean over its nodes", |row| row.2[1])
        .column("max_utilization", "That of its highest node", |row| row.2[2])
        .build(cells)
}
