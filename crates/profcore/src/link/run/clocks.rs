//! Each node's clock, measured against a common one.
//!
//! A node's counter runs up to a few hundred parts in a million off, and its log says by how much.
//! Ranks of one host also share the system clock that their zero times are read from. Between
//! hosts that clock cannot be trusted, and the fastest messages in each direction give the offset.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::input_set::SAME_START;
use crate::link::{LogMetadata, MapTask, Message, NodeContext, Nodes};
use crate::model::{Error, Nanos, NodeId};

/// No real clock is off by this much, so a larger drift is garbage.
const MOST_DRIFT: f64 = 0.01;
const MOST_OFFSET: Nanos = Nanos(1 << 56);

/// Where a clock's offset comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Method {
    /// The system clock that the ranks of one host share.
    ZeroTime,
    /// The fastest messages in each direction.
    Messages,
    /// Nothing tells.
    Unknown,
}

impl Method {
    /// The name used in tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::ZeroTime => "zero_time",
            Self::Messages => "messages",
            Self::Unknown => "none",
        }
    }
}

/// What turns one node's logged time `t` into the common `t + offset + drift * t`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct NodeClock {
    /// The node.
    pub node: NodeId,
    /// Its time 0 on the common clock. The earliest node has 0.
    pub offset: Nanos,
    /// The correction of its rate.
    pub drift: f64,
    /// Where the offset comes from.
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

/// The least latency from one clock to another, each given by its position.
type Latencies = BTreeMap<(usize, usize), Nanos>;

/// Asks for the least latency from each other node, given by its position.
#[derive(Serialize, Deserialize)]
pub struct MinLatencies(Clocks);

impl MapTask for MinLatencies {
    type Partial = Vec<(usize, Nanos)>;

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let (Self(clocks), log, mut senders) = (self, context.log()?, FxHashMap::default());
        for Message { sender, sent, received } in log.messages() {
            let latency = clocks.aligned(log.node, received) - clocks.aligned(sender, sent);
            let least = senders.entry(sender).or_insert(MOST_OFFSET);
            *least = latency.clamp(-MOST_OFFSET, *least);
        }
        let known = |(sender, least)| Some((clocks.position(sender)?, least));
        Ok(senders.into_iter().filter_map(known).collect())
    }
}

/// What a node's clock loses against the system's, for each unit of its own time.
pub(crate) fn drift(head: &LogMetadata) -> Option<f64> {
    let error = head.calibration_error?;
    // It is measured when the runtime stops, which an outside thread can outlast by seconds.
    let shutdown = head.shutdown.or(head.latest)?;
    Some(-error.as_f64() / shutdown.as_f64()).filter(|drift| drift.abs() < MOST_DRIFT)
}

impl Clocks {
    pub(crate) fn fit(logs: &[LogMetadata], nodes: &Nodes) -> Result<Self, Error> {
        let (mut first_of_host, mut hosts) = (FxHashMap::default(), Vec::new());
        let mut clocks = Self::default();
        for (at, log) in logs.iter().enumerate() {
            let host = log.process.map(|(host_id, _)| (host_id, &log.host));
            let (first, offset) = host
                .zip(log.zero_time)
                .and_then(|(host, zero)| {
                    let (first, first_zero) = *first_of_host.entry(host).or_insert((at, zero));
                    (zero.distance(first_zero) <= SAME_START)
                        .then(|| (first, Some(zero - first_zero)))
                })
                .unwrap_or((at, None));
            hosts.push(first);
            clocks.each.push(NodeClock {
                node: log.node,
                offset: offset.unwrap_or_default(),
                drift: drift(log).unwrap_or(0.0),
                method: if offset.is_some() { Method::ZeroTime } else { Method::Unknown },
            });
        }

        let mut least = Latencies::new();
        nodes.map_reduce(&MinLatencies(clocks.clone()), |to, senders| {
            least.extend(senders.into_iter().map(|(from, latency)| ((from, to), latency)))
        })?;
        if least
            .iter()
            .any(|(&(from, to), &latency)| hosts[from] == hosts[to] && latency < Nanos::ZERO)
        {
            hosts = (0..logs.len()).collect();
        }
        let mut between = Latencies::new();
        for ((from, to), latency) in
            least.into_iter().filter(|((from, to), _)| hosts[*from] != hosts[*to])
        {
            let known = between.entry((hosts[from], hosts[to])).or_insert(latency);
            *known = latency.min(*known);
        }
        let shifts = shifts(logs.len(), &between);
        for (clock, shift) in clocks.each.iter_mut().zip(hosts.iter().map(|&host| shifts[host])) {
            clock.offset += shift.unwrap_or_default().clamp(-MOST_OFFSET, MOST_OFFSET);
            clock.method = if shift.is_some() { Method::Messages } else { clock.method };
        }
        let earliest = clocks.each.iter().map(|clock| clock.offset).min().unwrap_or_default();
        clocks.each.iter_mut().for_each(|clock| clock.offset -= earliest);
        Ok(clocks)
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

    /// Those that a node needs for its own times.
    pub fn of(&self, node: NodeId) -> Self {
        Self { each: Vec::from_iter(self.position(node).map(|at| self.each[at])), ..*self }
    }

    /// Whether `node` is loaded, so that its clock is known.
    pub fn knows(&self, node: NodeId) -> bool {
        self.position(node).is_some()
    }

    /// One of the run's times on `node`, on the common clock.
    #[inline]
    pub fn aligned(&self, node: NodeId, time: Nanos) -> Nanos {
        self.position(node).filter(|_| !self.applied).map_or(time, |at| self.each[at].apply(time))
    }

    /// The reverse of [`Self::aligned`].
    pub fn local(&self, node: NodeId, time: Nanos) -> Nanos {
        self.position(node).filter(|_| !self.applied).map_or(time, |at| self.each[at].undo(time))
    }

    /// One of the run's times on `node`, as it was logged.
    pub fn logged(&self, node: NodeId, time: Nanos) -> Nanos {
        self.position(node).filter(|_| self.applied).map_or(time, |at| self.each[at].undo(time))
    }
}

/// What to add to each of `count` clocks that exchanged messages.
///
/// Along a tree of the fastest round trips, both directions are taken to be equally fast. Then
/// any receiver that is still ahead of a sender is moved on, for as long as that can succeed.
fn shifts(count: usize, least: &Latencies) -> Vec<Option<Nanos>> {
    const MOST_ROUNDS: usize = 64;
    let mut shifts = vec![None::<Nanos>; count];
    for &(root, _) in least.keys() {
        let mut frontier = std::collections::BinaryHeap::from([(Nanos::ZERO, root, Nanos::ZERO)]);
        while let Some((_, from, shift)) = frontier.pop() {
            if shifts[from].is_some() {
                continue;
            }
            shifts[from] = Some(shift);
            for (&(_, to), &there) in
                least.range((from, 0)..(from + 1, 0)).filter(|((_, to), _)| shifts[*to].is_none())
            {
                frontier.push(match least.get(&(to, from)) {
                    Some(&back) => (-(there + back), to, shift + (back - there) / 2),
                    None => (Nanos::MIN, to, shift),
                });
            }
        }
    }
    let mut mended = shifts.clone();
    for _ in 0..MOST_ROUNDS {
        let mut moved = false;
        for (&(from, to), latency) in least {
            let earliest = mended[from].map(|shift| shift - *latency);
            moved |= mended[to] < earliest;
            mended[to] = mended[to].max(earliest);
        }
        if !moved {
            return mended;
        }
    }
    shifts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shifted(latencies: &[((usize, usize), i64)]) -> Vec<Option<i64>> {
        let least = latencies.iter().map(|&(ends, latency)| (ends, Nanos(latency))).collect();
        shifts(3, &least).into_iter().map(|shift| Some(shift?.0)).collect()
    }

    #[test]
    fn both_directions_of_a_round_trip_are_taken_to_be_equally_fast() {
        assert_eq!(shifted(&[((0, 1), 110), ((1, 0), -90)]), [Some(0), Some(-100), None]);
    }

    #[test]
    fn a_receiver_that_never_answers_is_moved_until_nothing_arrives_early() {
        assert_eq!(shifted(&[((0, 2), -40)]), [Some(0), None, Some(40)]);
    }
}
