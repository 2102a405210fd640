//! The table behind the heat maps, which show utilization by node and time.
//!
//! A run can have more nodes than a picture has rows, so neighbouring nodes share a row, called a
//! band. A band keeps its lowest and highest node beside the mean, so that an unusual one shows.

use std::collections::BTreeMap;

use crate::analysis::time::{Side, bin_utilizations, processor_groups};
use crate::link::CapacityModel;
use crate::model::{Bins, Bytes, Error, NodeId, Span};
use crate::table::{Built, Table};
use crate::{Grouping, Profile};

/// For each kind, and each side of a kind of processor, each node's value in each bin.
type HeatMaps<'a> = BTreeMap<(&'a str, Option<Side>), BTreeMap<NodeId, Vec<f64>>>;

/// A node's value is the mean utilization of its processors.
fn of_processors(profile: &Profile, bins: Bins) -> Result<HeatMaps<'_>, Error> {
    let (groups, mut maps) = (processor_groups(profile, Grouping::Node), HeatMaps::new());
    for (group, values) in groups.iter().zip(bin_utilizations(profile, &groups, bins)?) {
        let map = maps.entry((group.kind_name, Some(group.side))).or_default();
        map.extend(group.node.zip(Some(values)));
    }
    Ok(maps)
}

/// A node's value is the highest utilization of its fullest static memory.
fn of_memories(profile: &Profile, bins: Bins) -> Result<HeatMaps<'_>, Error> {
    let mut maps = HeatMaps::new();
    for (memory, held) in profile.run.machine.memories.iter().zip(profile.occupancy.iter()) {
        let is_shown = memory.model == CapacityModel::Static && memory.is_loaded();
        let Some(node) = memory.node().filter(|_| is_shown) else { continue };
        let map = maps.entry((&profile.run.strings[memory.kind], None)).or_default();
        let values = map.entry(node).or_insert_with(|| vec![0.0; bins.count()]);
        if held.live.peak > Bytes::ZERO {
            let live = held.live.bins(bins.iter(), &profile.run.nodes.blobs)?;
            for (value, bin) in values.iter_mut().zip(live) {
                *value = value.max(bin.max.share_of(held.capacity.unwrap_or_default()));
            }
        }
    }
    Ok(maps)
}

/// One band of a heat map in one bin.
struct Cell<'a> {
    kind: &'a str,
    side: Option<Side>,
    first_node: NodeId,
    last_node: NodeId,
    span: Span,
    min: f64,
    mean: f64,
    max: f64,
}

/// Utilization by node and time, for processors and static memories, in at most `rows` bands of
/// nodes and `bins` bins.
pub fn heat(profile: &Profile, rows: usize, bins: usize) -> Built {
    let (bins, mut cells) = (Bins::new(profile.run.window.span, bins), Vec::new());
    let maps = of_processors(profile, bins)?.into_iter().chain(of_memories(profile, bins)?);
    for ((kind, side), nodes) in maps {
        let nodes = Vec::from_iter(nodes);
        for band in nodes.chunks(nodes.len().div_ceil(rows.max(1))) {
            let (first_node, last_node) = (band[0].0, band[band.len() - 1].0);
            for (at, span) in bins.iter().enumerate() {
                let values = || band.iter().map(|(_, values)| values[at]);
                let (min, max) = (values().fold(f64::MAX, f64::min), values().fold(0.0, f64::max));
                let mean = values().sum::<f64>() / band.len() as f64;
                cells.push(Cell { kind, side, first_node, last_node, span, min, mean, max });
            }
        }
    }
    Table::<Cell>::new()
        .column("kind", "The kind of processor or memory", |cell| cell.kind)
        .column("side", "The processors' side; null for memories", |cell| cell.side.map(Side::name))
        .column("first_node", "The band's first node", |cell| cell.first_node)
        .column("last_node", "Its last node", |cell| cell.last_node)
        .interval(|cell| cell.span)
        .column("min_utilization", "That of the band's lowest node", |cell| cell.min)
        .column("utilization", "The mean over its nodes", |cell| cell.mean)
        .column("max_utilization", "That of its highest node", |cell| cell.max)
        .build(cells)
}
