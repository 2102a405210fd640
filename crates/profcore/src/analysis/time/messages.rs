//! The tables of messages between nodes and of the nodes' clocks.
//!
//! A run can have too many messages to sort in one place, yet its quantiles should be exact. So
//! they take two passes. The first counts the latencies in narrow buckets, which shows the bucket
//! that holds each quantile and its rank in there. The second counts each latency in only those
//! buckets. If three buckets hold 40, 30 and 30 latencies, the median is the 10th smallest of the
//! second.

use std::collections::BTreeMap;

use arrow_array::RecordBatch;
use serde::{Deserialize, Serialize};

use crate::Profile;
use crate::analysis::TableKind;
use crate::link::{Clocks, LegionLog, MapTask, Message, NodeClock, NodeContext, Run, Skew};
use crate::model::{Error, Nanos, NodeId, Span, Window};
use crate::table::{Built, Table};

/// The latency from which a message is slow, unless the user says otherwise.
pub const SLOW_MESSAGE: Nanos = Nanos::millis(1);

/// The minimum, the median, the 99th percentile and the maximum.
const QUANTILES: [f64; 4] = [0.0, 0.5, 0.99, 1.0];

/// The latencies of some messages.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Latencies {
    /// The sender and the receiver, unless these are all the run's messages.
    ends: Option<(NodeId, NodeId)>,
    count: usize,
    /// How many were logged as received before being sent, and how many are on aligned clocks.
    early: usize,
    still_early: usize,
    slow: usize,
    quantiles: [Option<Nanos>; QUANTILES.len()],
}

/// How many of `count` sorted values come before each of the [`QUANTILES`].
fn ranks(count: usize) -> [usize; QUANTILES.len()] {
    QUANTILES.map(|share| ((count as f64 * share).ceil() as usize).saturating_sub(1))
}

/// The bucket of a latency: the top 16 bits of its `f32`, so that each is under 1% wide.
fn bucket(latency: Nanos) -> i32 {
    ((latency.0.unsigned_abs() as f32).to_bits() >> 16) as i32 * latency.0.signum() as i32
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Arrival {
    sender: NodeId,
    /// This is measured on the aligned clocks.
    latency: Nanos,
    /// Whether it was logged as received before it was sent.
    is_early: bool,
}

/// The messages that a node received in the window from loaded nodes.
fn arrivals(log: &LegionLog, window: Window, clocks: &Clocks) -> impl Iterator<Item = Arrival> {
    let kept = log.messages().filter(move |message| {
        clocks.knows(message.sender) && window.keeps(Some(Span::at(message.received)))
    });
    kept.map(|message| {
        let on = |clock: fn(&Clocks, NodeId, Nanos) -> Nanos| Message {
            sent: clock(clocks, message.sender, message.sent),
            received: clock(clocks, log.node, message.received),
            ..message
        };
        let (latency, is_early) = (on(Clocks::aligned).latency(), on(Clocks::logged).is_early());
        Arrival { sender: message.sender, latency, is_early }
    })
}

/// The first pass, given the latency from which a message is slow. It gives a node's latencies
/// from each sender, and how many are in each bucket.
#[derive(Serialize, Deserialize)]
pub struct Received(Clocks, Nanos);

impl MapTask for Received {
    type Partial = (Vec<Latencies>, BTreeMap<i32, usize>);

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let (Self(clocks, slow), log) = (self, context.log()?);
        let mut all = Vec::from_iter(arrivals(log, context.metadata.window, clocks));
        all.sort_unstable();
        let alike = all.chunk_by(|a, b| bucket(a.latency) == bucket(b.latency));
        let mut buckets = BTreeMap::new();
        add_counts(&mut buckets, alike.map(|rows| (bucket(rows[0].latency), rows.len())));
        let pair = |rows: &[Arrival]| Latencies {
            ends: Some((rows[0].sender, log.node)),
            count: rows.len(),
            early: rows.iter().filter(|row| row.is_early).count(),
            still_early: rows.partition_point(|row| row.latency < Nanos::ZERO),
            slow: rows.len() - rows.partition_point(|row| row.latency < *slow),
            quantiles: ranks(rows.len()).map(|rank| Some(rows[rank].latency)),
        };
        Ok((all.chunk_by(|a, b| a.sender == b.sender).map(pair).collect(), buckets))
    }
}

/// The second pass, which counts how often a node saw each latency in some buckets.
#[derive(Serialize, Deserialize)]
pub struct ReceivedIn(Clocks, Vec<i32>);

impl MapTask for ReceivedIn {
    type Partial = BTreeMap<Nanos, usize>;

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let (Self(clocks, buckets), mut counts) = (self, BTreeMap::new());
        let all = arrivals(context.log()?, context.metadata.window, clocks);
        let wanted = all.filter(|arrival| buckets.contains(&bucket(arrival.latency)));
        add_counts(&mut counts, wanted.map(|arrival| (arrival.latency, 1)));
        Ok(counts)
    }
}

fn add_counts<T: Ord>(all: &mut BTreeMap<T, usize>, counts: impl IntoIterator<Item = (T, usize)>) {
    counts.into_iter().for_each(|(value, count)| *all.entry(value).or_default() += count);
}

/// The value that has `rank` others before it, and how many of those are equal to it.
fn at_rank<'a, T>(
    all: impl Iterator<Item = (T, &'a usize)>,
    mut rank: usize,
) -> Option<(T, usize)> {
    for (value, &count) in all {
        match rank.checked_sub(count) {
            Some(rest) => rank = rest,
            None => return Some((value, rank)),
        }
    }
    None
}

/// The latencies of all messages, and of each pair of nodes.
fn latencies(run: &Run, slow: Nanos) -> Result<(Latencies, Vec<Latencies>), Error> {
    let (clocks, mut pairs, mut buckets) = (run.clocks()?, Vec::new(), BTreeMap::new());
    run.nodes.map_reduce(&Received(clocks.clone(), slow), |_, (own, counts)| {
        pairs.extend(own);
        add_counts(&mut buckets, counts);
    })?;
    pairs.sort_by_key(|pair: &Latencies| pair.ends);
    let sum = |part: fn(&Latencies) -> usize| pairs.iter().map(part).sum();
    let count = sum(|pair| pair.count);

    let places = ranks(count).map(|rank| at_rank(buckets.iter(), rank));
    let wanted = places.iter().flatten().map(|&(&bucket, _)| bucket).collect();
    let mut exact = BTreeMap::new();
    if count > 0 {
        let second = ReceivedIn(clocks.clone(), wanted);
        run.nodes.map_reduce(&second, |_, counts| add_counts(&mut exact, counts))?;
    }
    let quantile = |(&wanted, rank): (&i32, usize)| {
        let in_bucket = exact.iter().filter(|&(&latency, _)| bucket(latency) == wanted);
        at_rank(in_bucket, rank).map(|(&latency, _)| latency)
    };
    let all = Latencies {
        ends: None,
        count,
        early: sum(|pair| pair.early),
        still_early: sum(|pair| pair.still_early),
        slow: sum(|pair| pair.slow),
        quantiles: places.map(|place| place.and_then(quantile)),
    };
    Ok((all, pairs))
}

fn latency_columns<'a>(table: Table<'a, &'a Latencies>, slow: Nanos) -> Table<'a, &'a Latencies> {
    table
        .column("count", "Messages between loaded nodes (from format 1007)", |row| row.count)
        .column(
            "received_before_sent",
            "How many seem to arrive before they were sent, as logged",
            |row| row.early,
        )
        .column("received_before_sent_aligned", "How many still do on aligned clocks", |row| {
            row.still_early
        })
        .column("min_ns", "The shortest latency, on aligned clocks", |row| row.quantiles[0])
        .column("median_ns", "The median", |row| row.quantiles[1])
        .column("p99_ns", "The 99th percentile", |row| row.quantiles[2])
        .column("max_ns", "The longest", |row| row.quantiles[3])
        .column("slow", "How many took at least `slow_ns`", |row| row.slow)
        .column("slow_ns", "The threshold", move |_| slow)
}

fn in_all(all: &Latencies, slow: Nanos) -> Built {
    latency_columns(Table::new(), slow).build([all])
}

fn by_pair(pairs: &[Latencies], slow: Nanos) -> Built {
    Table::<&Latencies>::new()
        .column("sender", "The sending node", |row| Some(row.ends?.0))
        .column("receiver", "The receiving node", |row| Some(row.ends?.1))
        .with(|table| latency_columns(table, slow))
        .build(pairs)
}

/// The latencies of all messages in one row, and then of each pair of nodes.
pub fn messages(profile: &Profile, slow: Nanos) -> Result<[RecordBatch; 2], Error> {
    let (all, pairs) = latencies(&profile.run, slow)?;
    Ok([in_all(&all, slow)?, by_pair(&pairs, slow)?])
}

fn default_latencies(profile: &Profile) -> Result<&(Latencies, Vec<Latencies>), Error> {
    profile.cache.try_get(|| latencies(&profile.run, SLOW_MESSAGE))
}

pub const MESSAGES: TableKind =
    TableKind::whole("messages", "The messages between nodes, in one row.", |profile| {
        in_all(&default_latencies(profile)?.0, SLOW_MESSAGE)
    });

pub const MESSAGE_LATENCY: TableKind =
    TableKind::whole("message_latency", "The messages from one node to another.", |profile| {
        by_pair(&default_latencies(profile)?.1, SLOW_MESSAGE)
    });

pub const SKEW: TableKind = TableKind::whole("skew", "A node that sent messages to another.", skew);

fn skew(profile: &Profile) -> Built {
    Table::<&Skew>::new()
        .column("sender", "The sending node", |pair| pair.sender)
        .column("receiver", "The receiving node", |pair| pair.receiver)
        .column("messages", "How many messages it sent", |pair| pair.messages)
        .column("received_before_sent", "How many seem to arrive before they were sent", |pair| {
            pair.early
        })
        .column(
            "least_latency_ns",
            "The shortest time from sending to receipt, across the two clocks",
            |pair| pair.min_latency,
        )
        .build(&profile.checks.skew)
}

pub const CLOCKS: TableKind =
    TableKind::whole("clocks", "A node's clock, against the common one.", clocks);

fn clocks(Profile { run, .. }: &Profile) -> Built {
    Table::<&NodeClock>::new()
        .column("node", "The node", |clock| clock.node)
        .column("offset_ns", "Its time 0 on the common clock", |clock| clock.offset)
        .column("drift_ppm", "How fast its clock runs: a logged `t` is `t + offset_ns - t * drift_ppm / 1e6` on the common one", |clock| 0.0 - clock.drift * 1e6)
        .column("method", "Where the offset comes from: `zero_time` within a host, `messages`, or `none`", |clock| clock.method.name())
        .build(&run.clocks()?.each)
}
