//! What each channel carried. A copy's bytes count once, however many channels it spans.

mod tables;

pub use tables::{CHANNEL_OVERVIEW, CHANNELS, NODE_TRAFFIC, channel_throughput};

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::Profile;
use crate::model::{Bins, Bytes, MemId, Nanos, Span, merge_spans};
use crate::node::{ChannelKey, ChannelKind, Node};
use crate::run::Run;
use crate::store::{PageWriter, Pages};

/// What one channel carried during the window.
#[derive(Clone, Debug)]
pub struct Channel {
    /// Which channel it is.
    pub key: ChannelKey,
    /// How many transfers ran on it.
    pub transfers: u64,
    /// Its share of their bytes.
    pub bytes: Bytes,
    /// The part of those bytes that moved inside the window, if each transfer's moved evenly.
    pub moved: f64,
    /// How long at least one ran.
    pub busy: Nanos,
}

/// Every transfer of the window, by channel.
#[derive(Debug, Default)]
pub struct Traffic {
    /// The channels that carried something, in order.
    pub channels: Vec<Channel>,
    /// How many transfers there are of each [`TransferKind`](crate::store::records::TransferKind).
    pub counts: [u64; 3],
    /// For each node, a row for each part of a transfer: its route, start, stop and bytes.
    shares: Vec<Pages>,
}

/// The broad classes of traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Route {
    /// Direct copies from one node to another.
    BetweenNodes,
    /// Direct copies inside a node.
    WithinNode,
    /// Gathers and scatters, whose other end is not logged.
    Indirect,
    /// Fills.
    Fill,
    /// Partitioning, which moves no bytes.
    Partition,
}

impl Route {
    /// Every class.
    pub const ALL: [Self; 5] =
        [Self::BetweenNodes, Self::WithinNode, Self::Indirect, Self::Fill, Self::Partition];

    /// The class of a channel.
    pub fn of(key: &ChannelKey) -> Self {
        match key.kind {
            ChannelKind::Copy if key.is_remote() => Self::BetweenNodes,
            ChannelKind::Copy => Self::WithinNode,
            ChannelKind::Fill => Self::Fill,
            ChannelKind::Partition => Self::Partition,
            _ => Self::Indirect,
        }
    }

    /// The name used in tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::BetweenNodes => "between_nodes",
            Self::WithinNode => "within_node",
            Self::Indirect => "indirect",
            Self::Fill => "fill",
            Self::Partition => "partition",
        }
    }
}

/// What one node's transfers put on one channel. Its busy intervals are merged with other nodes'.
type Part = (Channel, Vec<Span>);

fn of_node(run: &Run, node: &Node) -> (Vec<Part>, ([u64; 3], Pages)) {
    let (mut parts, mut counts) = (FxHashMap::<ChannelKey, Part>::default(), [0; 3]);
    let mut shares = PageWriter::new(4, run.spill.as_ref());
    for row in 0..node.transfer_count() {
        let transfer = node.transfer_at(row);
        if !run.window.keeps(transfer.times.span) {
            continue;
        }
        counts[transfer.kind as usize] += 1;
        let span = transfer.times.span.unwrap_or_default();
        for (key, bytes) in transfer.channels() {
            let unused = || {
                (
                    Channel {
                        key,
                        transfers: 0,
                        bytes: Bytes::ZERO,
                        moved: 0.0,
                        busy: Nanos::ZERO,
                    },
                    Vec::new(),
                )
            };
            let (channel, spans) = parts.entry(key).or_insert_with(unused);
            channel.transfers += 1;
            channel.bytes += bytes;
            let inside = span.clip(run.window.span);
            channel.moved += bytes.as_f64()
                * if inside == span { 1.0 } else { inside.len().share_of(span.len()) };
            spans.push(inside);
            if bytes > Bytes::ZERO {
                shares.push_values(
                    [Route::of(&key) as i64, span.start.0, span.stop.0, bytes.0]
                        .map(|value| value as u64),
                );
            }
        }
    }
    for (_, spans) in parts.values_mut() {
        merge_spans(spans);
        spans.shrink_to_fit();
    }
    (parts.into_values().collect(), (counts, shares.finish()))
}

impl Profile {
    /// What the channels carried.
    pub fn traffic(&self) -> &Traffic {
        self.figure(|profile| measure(&profile.run))
    }
}

fn measure(run: &Run) -> Traffic {
    let (parts, (counts, shares)): (Vec<_>, (Vec<_>, _)) =
        run.nodes.par_iter().map(|node| of_node(run, node)).unzip();
    let mut parts: Vec<_> = parts.into_iter().flatten().collect();
    parts.par_sort_by_key(|(channel, _)| channel.key);
    let channel = |parts: &mut [Part]| {
        let mut spans = parts.iter_mut().flat_map(|part| std::mem::take(&mut part.1)).collect();
        merge_spans(&mut spans);
        Channel {
            key: parts[0].0.key,
            transfers: parts.iter().map(|part| part.0.transfers).sum(),
            bytes: parts.iter().map(|part| part.0.bytes).sum(),
            moved: parts.iter().map(|part| part.0.moved).sum(),
            busy: spans.iter().map(|span| span.len()).sum(),
        }
    };
    Traffic {
        channels: parts.par_chunk_by_mut(|a, b| a.0.key == b.0.key).map(channel).collect(),
        counts: std::array::from_fn(|kind| counts.iter().map(|node| node[kind]).sum()),
        shares,
    }
}

impl Traffic {
    /// The number of a channel in `channels`.
    pub fn channel_id(&self, key: &ChannelKey) -> Option<usize> {
        self.channels.binary_search_by_key(key, |channel| channel.key).ok()
    }

    /// For each [`Route`], the bytes moved in each bin. A transfer's bytes are spread evenly over
    /// its time.
    pub fn throughput(&self, bins: Bins) -> [Vec<f64>; 5] {
        let bins: Vec<_> = bins.iter().collect();
        let mut moved = Route::ALL.map(|_| vec![0.0; bins.len()]);
        for [route, start, stop, bytes] in self.shares.iter().flat_map(Pages::rows::<[u64; 4]>) {
            let span = Span::new(Nanos(start as i64), Nanos((stop as i64).max(start as i64 + 1)));
            let first = bins.partition_point(|bin| bin.stop <= span.start);
            let touched = bins[first..].iter().take_while(|bin| bin.start < span.stop);
            for (bin, moved) in touched.zip(&mut moved[route as usize][first..]) {
                *moved += bytes as f64 * span.clip(*bin).len().as_f64() / span.len().as_f64();
            }
        }
        moved
    }
}

impl Run {
    /// What people call a channel: "node 0 system 0 → node 1 system 0".
    pub fn channel_name(&self, key: &ChannelKey) -> String {
        let name = |id: Option<MemId>| {
            self.machine.memory(id).map_or("?", |memory| &self.strings[memory.name])
        };
        let (src, dst, node) = (name(key.src), name(key.dst), key.node);
        match key.kind {
            ChannelKind::Copy if key.src.or(key.dst).is_none() => {
                format!("node {node} unplaced copies")
            }
            ChannelKind::Copy => format!("{src} → {dst}"),
            ChannelKind::Fill if key.dst.is_none() => format!("node {node} unplaced fills"),
            ChannelKind::Fill => format!("fill → {dst}"),
            ChannelKind::Gather => format!("gather → {dst}"),
            ChannelKind::Scatter => format!("{src} → scatter"),
            ChannelKind::GatherScatter => format!("node {node} gather-scatter"),
            ChannelKind::Partition => format!("node {node} partitioning"),
        }
    }
}
