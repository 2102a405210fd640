//! What each channel carried. A copy's bytes count once, however many channels it spans.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::link::{ChannelKey, ChannelKind, Node, Run};
use crate::model::{Bins, Bytes, MemId, Nanos, Span, merge_spans};

/// What one channel carried during the window.
#[derive(Clone, Debug)]
pub struct Channel {
    /// Which channel it is.
    pub key: ChannelKey,
    /// How many transfers ran on it.
    pub transfers: u64,
    /// Its share of their bytes.
    pub bytes: Bytes,
    /// The sorted and disjoint intervals in which at least one ran.
    pub busy: Vec<Span>,
    /// The part of each transfer that fell to it, in no order.
    shares: Vec<(Span, Bytes)>,
}

impl Channel {
    /// How long at least one transfer ran.
    pub fn busy_time(&self) -> Nanos {
        self.busy.iter().map(|span| span.len()).sum()
    }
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

type Shares = FxHashMap<ChannelKey, Vec<(Span, Bytes)>>;

fn of_node(run: &Run, node: &Node) -> Shares {
    let mut shares = Shares::default();
    for transfer in node.transfers().filter(|transfer| run.window.keeps(transfer.times.span)) {
        for (key, bytes) in transfer.channels() {
            shares.entry(key).or_default().push((transfer.times.span.unwrap_or_default(), bytes));
        }
    }
    shares
}

pub(super) fn measure(run: &Run) -> Vec<Channel> {
    let mut parts: Vec<_> = run.nodes.par_iter().flat_map_iter(|node| of_node(run, node)).collect();
    parts.par_sort_by_key(|&(key, _)| key);
    parts.dedup_by(|next, kept| {
        if next.0 == kept.0 {
            kept.1.append(&mut next.1);
        }
        next.0 == kept.0
    });
    let channel = |(key, shares): (ChannelKey, Vec<(Span, Bytes)>)| {
        let mut busy = shares.iter().map(|(span, _)| span.clip(run.window.span)).collect();
        merge_spans(&mut busy);
        let bytes = shares.iter().fold(0, |sum: Bytes, share| sum.saturating_add(share.1));
        Channel { key, transfers: shares.len() as u64, bytes, busy, shares }
    };
    parts.into_par_iter().map(channel).collect()
}

/// The bytes that some channels moved in each bin. A transfer's bytes are spread evenly over its
/// time.
pub fn throughput<'a>(channels: impl Iterator<Item = &'a Channel>, bins: Bins) -> Vec<f64> {
    let bins: Vec<_> = bins.iter().collect();
    let mut moved = vec![0.0; bins.len()];
    for &(span, bytes) in channels.flat_map(|channel| &channel.shares) {
        let span = Span::new(span.start, span.stop.max(span.start + 1));
        let first = bins.partition_point(|bin| bin.stop <= span.start);
        let touched = bins[first..].iter().take_while(|bin| bin.start < span.stop);
        for (bin, moved) in touched.zip(&mut moved[first..]) {
            *moved += bytes as f64 * span.clip(*bin).len() as f64 / span.len() as f64;
        }
    }
    moved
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
