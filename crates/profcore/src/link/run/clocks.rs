//! Fits each node's clock to a common one, so that times on two nodes can be compared.
//!
//! A node's clock drifts by up to about 300 parts in a million, even beside another on the same
//! host, so a message can seem to arrive before it was sent. The fit has three parts:
//!
//! - The drift is the error that a node logs at shutdown (from Legion 24.03), divided by the time
//!   until then. A crashed node logs none, and is taken not to drift.
//! - Nodes on one host share a system clock, so their logged zero times give their offsets.
//! - Between hosts, the fastest message in each direction (from 24.09) is taken to be equally fast.
//!   If A to B seems to take 110 µs and B to A -90 µs, each took 10 µs and B is 100 µs ahead.
//!   Such an offset can be wrong by half of the fastest round trip.

use std::collections::{BTreeMap, BinaryHeap};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::input_set::SAME_START;
use crate::link::{LogMetadata, MapTask, Message, NodeContext, Nodes};
use crate::model::{Error, Nanos, NodeId, named};

/// No real clock is off by this much, so a larger drift is garbage.
const MAX_DRIFT: f64 = 0.01;
/// Offsets from damaged logs are clamped to this, so that their sums cannot overflow.
const MAX_OFFSET: Nanos = Nanos(1 << 56);

named! {
    /// Where a clock's offset comes from.
    Method {
        /// The system clock that the ranks of one host share.
        ZeroTime = "zero_time",
        /// The fastest messages in each direction.
        Messages = "messages",
        Unknown = "none",
    }
}

/// What turns one node's logged time `t` into the common `t + offset + drift * t`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct NodeClock {
    pub node: NodeId,
    /// Its time 0 on the common clock, on which the earliest runtime's start does not move.
    pub offset: Nanos,
    /// The correction of its rate.
    pub drift: f64,
    pub method: Method,
}

impl NodeClock {
    #[inline]
    fn apply(&self, time: Nanos) -> Nanos {
        time + self.offset + Nanos((self.drift * time.as_f64()) as i64)
    }

    fn undo(&self, time: Nanos) -> Nanos {
        let time = time - self.offset;
        time - Nanos((time.as_f64() * self.drift / (1.0 + self.drift)) as i64)
    }
}

/// The clocks of a run's loaded nodes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Clocks {
    /// One for each node, in order.
    pub each: Vec<NodeClock>,
    /// Whether the run's times are already on the common clock.
    applied: bool,
}

/// The minimum latency from a sender to a receiver, each given by its position.
type Latencies = BTreeMap<(usize, usize), Nanos>;

/// Finds the minimum latency from each other node, given by its position, to this one.
#[derive(Serialize, Deserialize)]
pub struct MinLatencies(Clocks);

impl MapTask for MinLatencies {
    type Partial = Vec<(usize, Nanos)>;

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let (Self(clocks), log, mut senders) = (self, context.log()?, FxHashMap::default());
        for Message { sender, sent, received } in log.messages() {
            let latency = clocks.aligned(log.node, received) - clocks.aligned(sender, sent);
            let fastest = senders.entry(sender).or_insert(MAX_OFFSET);
            *fastest = latency.clamp(-MAX_OFFSET, *fastest);
        }
        let known = |(sender, fastest)| Some((clocks.position(sender)?, fastest));
        Ok(senders.into_iter().filter_map(known).collect())
    }
}

/// What a node's clock loses against the system's, for each unit of its own time.
pub(crate) fn drift(log: &LogMetadata) -> Option<f64> {
    let error = log.calibration_error?;
    // It is measured when the runtime stops, which an outside thread can outlast by seconds.
    let shutdown = log.shutdown.or(log.latest)?;
    Some(-error.as_f64() / (shutdown - log.start).as_f64()).filter(|drift| drift.abs() < MAX_DRIFT)
}

impl Clocks {
    pub(crate) fn fit(logs: &[LogMetadata], nodes: &Nodes) -> Result<Self, Error> {
        let (mut clocks, mut hosts) = Self::within_hosts(logs);
        let mut latencies = Latencies::new();
        nodes.map_reduce(&MinLatencies(clocks.clone()), |to, senders| {
            latencies.extend(senders.into_iter().map(|(from, latency)| ((from, to), latency)))
        })?;
        // A message that is early within a host shows that zero times cannot be trusted.
        let mut early = latencies.iter().filter(|&(_, &latency)| latency < Nanos::ZERO);
        if early.any(|(&(from, to), _)| hosts[from] == hosts[to]) {
            hosts = (0..logs.len()).collect();
        }
        let offsets = offsets(logs.len(), &between_hosts(latencies, &hosts));
        for (clock, host) in clocks.each.iter_mut().zip(hosts) {
            if let Some(offset) = offsets[host] {
                clock.offset += offset.clamp(-MAX_OFFSET, MAX_OFFSET);
                clock.method = Method::Messages;
            }
        }
        let lateness =
            |(clock, log): (&NodeClock, &LogMetadata)| clock.apply(log.start) - log.start;
        let earliest = clocks.each.iter().zip(logs).map(lateness).min().unwrap_or_default();
        clocks.each.iter_mut().for_each(|clock| clock.offset -= earliest);
        Ok(clocks)
    }

    /// A rougher fit, which needs no pass over the logs. It takes all hosts to start together.
    pub(crate) fn without_messages(logs: &[LogMetadata]) -> Self {
        Self::within_hosts(logs).0
    }

    /// Each node's clock against the first node of its host, and the position of that first node.
    fn within_hosts(logs: &[LogMetadata]) -> (Self, Vec<usize>) {
        let mut first_of_host = FxHashMap::default();
        let (mut each, mut hosts) = (Vec::new(), Vec::new());
        for (at, log) in logs.iter().enumerate() {
            let (mut host, mut offset, mut method) = (at, Nanos::ZERO, Method::Unknown);
            if let Some(((id, _), zero)) = log.process.zip(log.zero_time) {
                let (first, start) = *first_of_host.entry((id, &log.host)).or_insert((at, zero));
                if zero.distance(start) <= SAME_START {
                    (host, offset, method) = (first, zero - start, Method::ZeroTime);
                }
            }
            hosts.push(host);
            // A clock drifts only from its runtime's start on.
            let drift = drift(log).unwrap_or(0.0);
            offset -= Nanos((drift * log.start.as_f64()) as i64);
            each.push(NodeClock { node: log.node, offset, drift, method });
        }
        (Self { each, applied: false }, hosts)
    }

    /// The same clocks, for a run whose times have been moved to the common one.
    pub(crate) fn applied(self) -> Self {
        Self { applied: true, ..self }
    }

    #[inline]
    fn position(&self, node: NodeId) -> Option<usize> {
        match self.each.get(node.0 as usize) {
            Some(clock) if clock.node == node => Some(node.0 as usize),
            _ => self.each.binary_search_by_key(&node, |clock| clock.node).ok(),
        }
    }

    /// Only the clock of `node`, to send with a task that needs no other.
    pub fn of(&self, node: NodeId) -> Self {
        Self { each: Vec::from_iter(self.position(node).map(|at| self.each[at])), ..*self }
    }

    /// Whether `node` is loaded, so that its clock is known.
    pub fn knows(&self, node: NodeId) -> bool {
        self.position(node).is_some()
    }

    /// Converts a time on `node` to the common clock.
    #[inline]
    pub fn aligned(&self, node: NodeId, time: Nanos) -> Nanos {
        self.position(node).filter(|_| !self.applied).map_or(time, |at| self.each[at].apply(time))
    }

    /// The reverse of [`Self::aligned`].
    pub fn local(&self, node: NodeId, time: Nanos) -> Nanos {
        self.position(node).filter(|_| !self.applied).map_or(time, |at| self.each[at].undo(time))
    }

    /// A time on `node` as its log had it, even if the run's times have been aligned.
    pub fn logged(&self, node: NodeId, time: Nanos) -> Nanos {
        self.position(node).filter(|_| self.applied).map_or(time, |at| self.each[at].undo(time))
    }
}

/// The minimum latencies between different hosts, where node `n` is on host `hosts[n]`.
fn between_hosts(latencies: Latencies, hosts: &[usize]) -> Latencies {
    let mut between = Latencies::new();
    for ((from, to), latency) in latencies {
        if hosts[from] != hosts[to] {
            let known = between.entry((hosts[from], hosts[to])).or_insert(latency);
            *known = latency.min(*known);
        }
    }
    between
}

/// What to add to each of `count` clocks; none for a clock that exchanged no message.
///
/// The fastest round trips give the best offsets, so this follows a minimum spanning tree of them
/// (Prim's algorithm). A clock whose messages went only one way starts with its sender's offset.
fn offsets(count: usize, latencies: &Latencies) -> Vec<Option<Nanos>> {
    let mut offsets = vec![None::<Nanos>; count];
    for &(root, _) in latencies.keys() {
        let mut frontier = BinaryHeap::from([(Nanos::ZERO, root, Nanos::ZERO)]);
        while let Some((_, from, offset)) = frontier.pop() {
            if offsets[from].is_some() {
                continue;
            }
            offsets[from] = Some(offset);
            let sent = latencies.range((from, 0)..(from + 1, 0));
            for (&(_, to), &there) in sent.filter(|((_, to), _)| offsets[*to].is_none()) {
                frontier.push(match latencies.get(&(to, from)) {
                    Some(&back) => (-(there + back), to, offset + (back - there) / 2),
                    None => (Nanos::MIN, to, offset),
                });
            }
        }
    }
    without_early_messages(offsets.clone(), latencies).unwrap_or(offsets)
}

/// Raises receivers' offsets until no message arrives before it was sent. It gives up where the
/// latencies contradict each other, since the offsets would then rise for ever.
fn without_early_messages(
    mut offsets: Vec<Option<Nanos>>,
    latencies: &Latencies,
) -> Option<Vec<Option<Nanos>>> {
    const MAX_ROUNDS: usize = 64;
    for _ in 0..MAX_ROUNDS {
        let mut moved = false;
        for (&(from, to), &latency) in latencies {
            let earliest = offsets[from].map(|offset| offset - latency);
            moved |= offsets[to] < earliest;
            offsets[to] = offsets[to].max(earliest);
        }
        if !moved {
            return Some(offsets);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fitted(latencies: &[((usize, usize), i64)]) -> Vec<Option<i64>> {
        let fastest = latencies.iter().map(|&(ends, latency)| (ends, Nanos(latency))).collect();
        offsets(3, &fastest).into_iter().map(|offset| Some(offset?.0)).collect()
    }

    #[test]
    fn both_directions_of_a_round_trip_are_taken_to_be_equally_fast() {
        assert_eq!(fitted(&[((0, 1), 110), ((1, 0), -90)]), [Some(0), Some(-100), None]);
    }

    #[test]
    fn a_receiver_that_sends_nothing_is_moved_until_nothing_arrives_early() {
        assert_eq!(fitted(&[((0, 2), -40)]), [Some(0), None, Some(40)]);
    }
}
