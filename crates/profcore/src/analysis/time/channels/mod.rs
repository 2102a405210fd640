//! What each channel carried. A channel is a kind of transfer between two memories.
//!
//! Legion logs only a copy's total size. A copy that spans several channels shares that equally
//! among its fields, so its bytes count once. Several nodes can issue copies on one channel, so
//! each sends what it logged to the channel's owner, which merges the busy intervals.

mod tables;

pub use tables::{CHANNEL_OVERVIEW, CHANNELS, NODE_TRAFFIC, channel_throughput};

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::link::{ChannelKey, ChannelKind, LinkedNode, MapTask, NodeContext, Run, Shuffled};
use crate::model::{Bins, Bytes, Error, Nanos, Span, merge_spans, named, partition_near};
use crate::storage::Pages;

/// What one channel carried during the window.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Channel {
    pub key: ChannelKey,
    pub transfers: u64,
    /// Its share of their bytes.
    pub bytes: Bytes,
    /// The part of those bytes that moved inside the window, if each transfer's moved evenly.
    pub moved: f64,
    /// How long at least one ran.
    pub busy: Nanos,
}

impl Channel {
    fn new(key: ChannelKey) -> Self {
        Self { key, transfers: 0, bytes: Bytes::ZERO, moved: 0.0, busy: Nanos::ZERO }
    }
}

/// Every transfer of the window, by channel.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    /// The channels that carried something, in order.
    pub channels: Vec<Channel>,
    /// How many transfers there are of each [`TransferKind`](crate::storage::records::TransferKind).
    pub counts: [u64; 3],
}

named! {
    /// The broad classes of traffic.
    Route {
        BetweenNodes = "between_nodes",
        WithinNode = "within_node",
        /// Gathers and scatters, whose other end is not logged.
        Indirect = "indirect",
        Fill = "fill",
        /// Partitioning, which moves no bytes.
        Partition = "partition",
    }
}

impl Route {
    pub fn of(key: &ChannelKey) -> Self {
        match key.kind {
            ChannelKind::Copy if key.is_remote() => Self::BetweenNodes,
            ChannelKind::Copy => Self::WithinNode,
            ChannelKind::Fill => Self::Fill,
            ChannelKind::Partition => Self::Partition,
            _ => Self::Indirect,
        }
    }
}

/// What one node's transfers put on the channels of one owner, each with its busy intervals.
#[derive(Default, Serialize, Deserialize)]
pub struct Carried {
    channels: Vec<(Channel, Pages)>,
    /// The node's transfers of each kind, which it sends only to itself.
    counts: [u64; 3],
}

impl Carried {
    /// The traffic in a node's log, by the position of the node that owns each channel.
    pub fn logged_by(node: &LinkedNode) -> BTreeMap<usize, Self> {
        let mut counts = [0; 3];
        let mut parts = FxHashMap::<ChannelKey, (Channel, Vec<Span>)>::default();
        for row in 0..node.local.transfer_count() {
            let transfer = node.local.transfer_at(row);
            if !node.window.keeps(transfer.times.span) {
                continue;
            }
            counts[transfer.kind as usize] += 1;
            let span = transfer.times.span.unwrap_or_default();
            let inside = span.clip(node.window.span);
            let share = if inside == span { 1.0 } else { inside.len().share_of(span.len()) };
            for (key, bytes) in transfer.channels() {
                let (channel, spans) = parts.entry(key).or_insert((Channel::new(key), Vec::new()));
                channel.transfers += 1;
                channel.bytes += bytes;
                channel.moved += bytes.as_f64() * share;
                spans.push(inside);
            }
        }
        let mut messages =
            BTreeMap::from([(node.owner(node.local.id), Self { channels: Vec::new(), counts })]);
        for (key, (channel, mut spans)) in parts {
            merge_spans(&mut spans);
            let message = messages.entry(node.owner(key.node)).or_default();
            message.channels.push((channel, Pages::of_spans(&spans)));
        }
        messages
    }
}

impl Traffic {
    /// The traffic on a node's own channels, merged from all logs.
    pub fn owned_by(context: &NodeContext, sent: Shuffled<Carried>) -> Result<Self, Error> {
        let (mut parts, mut counts) = (Vec::new(), [0; 3]);
        for message in context.receive(sent) {
            let message = message?;
            parts.extend(message.channels);
            counts = add(counts, message.counts);
        }
        parts.sort_by_key(|(channel, _)| channel.key);
        let channel = |parts: &[(Channel, Pages)]| {
            let mut spans = parts.iter().flat_map(|part| part.1.rows()).collect();
            merge_spans(&mut spans);
            Channel {
                key: parts[0].0.key,
                transfers: parts.iter().map(|part| part.0.transfers).sum(),
                bytes: parts.iter().map(|part| part.0.bytes).sum(),
                moved: parts.iter().map(|part| part.0.moved).sum(),
                busy: spans.iter().map(|span| span.len()).sum(),
            }
        };
        let channels = parts.chunk_by(|a, b| a.0.key == b.0.key).map(channel).collect();
        Ok(Self { channels, counts })
    }

    /// The traffic of all nodes.
    pub fn new(nodes: Vec<Self>) -> Self {
        let counts = nodes.iter().map(|node| node.counts).fold([0; 3], add);
        let mut channels: Vec<_> = nodes.into_iter().flat_map(|node| node.channels).collect();
        channels.sort_by_key(|channel| channel.key);
        Self { channels, counts }
    }
}

fn add(a: [u64; 3], b: [u64; 3]) -> [u64; 3] {
    std::array::from_fn(|kind| a[kind] + b[kind])
}

/// Measures how many bytes a node's transfers moved on each [`Route`] in each bin.
#[derive(Serialize, Deserialize)]
pub struct Throughput(Bins);

impl MapTask for Throughput {
    /// A route that it does not use has no bins.
    type Partial = [Vec<f64>; 5];

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let (bins, mut moved) = (Vec::from_iter(self.0.iter()), Self::Partial::default());
        let mut first = 0;
        context.linked()?.transfers().filter(|one| one.size > Bytes::ZERO).for_each(|transfer| {
            let Span { start, stop } = transfer.times.span.unwrap_or_default();
            let span = Span::new(start, stop.max(start + Nanos::TICK));
            first = partition_near(&bins, first, |bin| bin.stop <= span.start);
            for (key, bytes) in transfer.channels() {
                let moved = &mut moved[Route::of(&key) as usize];
                moved.resize(bins.len(), 0.0);
                let touched = bins[first..].iter().take_while(|bin| bin.start < span.stop);
                for (bin, moved) in touched.zip(&mut moved[first..]) {
                    *moved += bytes.as_f64() * span.clip(*bin).len().as_f64() / span.len().as_f64();
                }
            }
        });
        Ok(moved)
    }
}

/// For each [`Route`], the bytes moved in each bin. A transfer's bytes are spread evenly over its time.
pub fn throughput(run: &Run, bins: Bins) -> Result<[Vec<f64>; 5], Error> {
    let mut moved = Route::ALL.map(|_| vec![0.0; bins.count()]);
    run.nodes.map_reduce(&Throughput(bins), |_, routes| {
        for (sums, bytes) in moved.iter_mut().zip(routes) {
            sums.iter_mut().zip(bytes).for_each(|(sum, bytes)| *sum += bytes);
        }
    })?;
    Ok(moved)
}
