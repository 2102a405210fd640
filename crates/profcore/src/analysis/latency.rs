//! How long messages took from one node to another, on the common clock.

use rayon::prelude::*;

use crate::link::{Node, Run, messages};
use crate::model::{Nanos, NodeId, Span};

/// The latencies of some messages.
#[derive(Clone, Debug, Default)]
pub struct Latencies {
    /// The sender and the receiver, unless these are all the run's messages.
    pub ends: Option<(NodeId, NodeId)>,
    /// How many were logged as received before being sent.
    pub early: u64,
    /// Each latency, in order.
    pub sorted: Vec<Nanos>,
}

impl Latencies {
    /// The latency that `share` of them do not exceed.
    pub fn quantile(&self, share: f64) -> Option<Nanos> {
        self.sorted
            .get(((self.sorted.len() as f64 * share).ceil() as usize).saturating_sub(1))
            .copied()
    }

    /// How many took less than `limit`.
    pub fn below(&self, limit: Nanos) -> usize {
        self.sorted.partition_point(|&latency| latency < limit)
    }

    /// Those of all `pairs` together.
    pub fn together(pairs: Vec<Self>) -> Self {
        let early = pairs.iter().map(|pair| pair.early).sum();
        let mut sorted: Vec<_> = pairs.into_iter().flat_map(|pair| pair.sorted).collect();
        sorted.par_sort_unstable();
        Self { ends: None, early, sorted }
    }
}

/// For each pair of loaded nodes, the messages that were received in the window.
pub fn latencies(run: &Run) -> Vec<Latencies> {
    let clocks = run.clocks();
    let of_receiver = |node: &Node| {
        let kept = messages(&node.log).filter(|&(sender, _, received)| {
            clocks.knows(sender) && run.window.keeps(Some(Span::new(received, received)))
        });
        let mut all: Vec<_> = kept
            .map(|(sender, sent, received)| {
                let logged = |node, time| clocks.logged(node, time);
                (
                    sender,
                    clocks.aligned(node.id, received) - clocks.aligned(sender, sent),
                    logged(node.id, received) < logged(sender, sent),
                )
            })
            .collect();
        all.sort_unstable();
        let pair = |rows: &[(NodeId, Nanos, bool)]| Latencies {
            ends: Some((rows[0].0, node.id)),
            early: rows.iter().filter(|row| row.2).count() as u64,
            sorted: rows.iter().map(|row| row.1).collect(),
        };
        all.chunk_by(|a, b| a.0 == b.0).map(pair).collect::<Vec<_>>()
    };
    let mut pairs: Vec<_> = run.nodes.par_iter().flat_map_iter(of_receiver).collect();
    pairs.sort_by_key(|pair| pair.ends);
    pairs
}
