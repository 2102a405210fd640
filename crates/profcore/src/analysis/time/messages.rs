//! How long messages took from one node to another, on the common clock; and how their clocks compare.

use std::collections::BTreeMap;

use arrow_array::RecordBatch;
use serde::{Deserialize, Serialize};

use crate::Profile;
use crate::analysis::TableKind;
use crate::link::{Clocks, LegionLog, MapTask, Message, NodeClock, NodeContext, Skew};
use crate::model::{Error, Nanos, NodeId, Span, Window};
use crate::table::{Built, Table};

/// The latency from which a message is slow, unless the user says otherwise.
pub const SLOW_MESSAGE: Nanos = Nanos::millis(1);

/// The shares of the messages that the least, the median, the 99th percentile and the most cover.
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

/// A number that rises with the latency, by one for every half of a hundredth or so.
fn class(latency: Nanos) -> i32 {
    ((latency.0.unsigned_abs() as f32).to_bits() >> 16) as i32 * latency.0.signum() as i32
}

/// The sender and the latency of each message that a node received in the window from a loaded
/// one, and whether it was logged as early.
fn received<'a>(
    log: &'a LegionLog,
    window: Window,
    clocks: &'a Clocks,
) -> impl Iterator<Item = (NodeId, Nanos, bool)> {
    let kept = log.messages().filter(move |message| {
        clocks.knows(message.sender) && window.keeps(Some(Span::at(message.received)))
    });
    kept.map(|message| {
        let on = |clock: fn(&Clocks, NodeId, Nanos) -> Nanos| Message {
            sent: clock(clocks, message.sender, message.sent),
            received: clock(clocks, log.node, message.received),
            ..message
        };
        (message.sender, on(Clocks::aligned).latency(), on(Clocks::logged).is_early())
    })
}

/// Asks a node for the latencies from each sender, given the least that is slow, and for how
/// many there are in each class.
#[derive(Serialize, Deserialize)]
pub struct Received(Clocks, Nanos);

impl MapTask for Received {
    type Partial = (Vec<Latencies>, BTreeMap<i32, usize>);

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let (log, window) = (context.log()?, context.metadata.window);
        let (mut all, mut classes) =
            (Vec::from_iter(received(log, window, &self.0)), BTreeMap::new());
        all.sort_unstable();
        for alike in all.chunk_by(|a, b| class(a.1) == class(b.1)) {
            *classes.entry(class(alike[0].1)).or_default() += alike.len();
        }
        let pair = |rows: &[(NodeId, Nanos, bool)]| Latencies {
            ends: Some((rows[0].0, log.node)),
            count: rows.len(),
            early: rows.iter().filter(|row| row.2).count(),
            still_early: rows.partition_point(|row| row.1 < Nanos::ZERO),
            slow: rows.len() - rows.partition_point(|row| row.1 < self.1),
            quantiles: ranks(rows.len()).map(|rank| Some(rows[rank].1)),
        };
        Ok((all.chunk_by(|a, b| a.0 == b.0).map(pair).collect(), classes))
    }
}

/// Asks a node how often it saw each latency of some classes. Those hold the quantiles of all the
/// run's messages, which so come out exact without being in one place.
#[derive(Serialize, Deserialize)]
pub struct ReceivedIn(Clocks, Vec<i32>);

impl MapTask for ReceivedIn {
    type Partial = BTreeMap<Nanos, usize>;

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let (log, window) = (context.log()?, context.metadata.window);
        let mut counts = BTreeMap::new();
        for (_, latency, _) in
            received(log, window, &self.0).filter(|row| self.1.contains(&class(row.1)))
        {
            *counts.entry(latency).or_default() += 1;
        }
        Ok(counts)
    }
}

/// The value that has `rank` others before it, and how many of those are equal to it.
fn at_rank<T>(counts: impl Iterator<Item = (T, usize)>, mut rank: usize) -> Option<(T, usize)> {
    for (value, count) in counts {
        match rank.checked_sub(count) {
            Some(rest) => rank = rest,
            None => return Some((value, rank)),
        }
    }
    None
}

/// The latencies of all messages, and of each pair of nodes.
fn latencies(
    Profile { run, .. }: &Profile,
    slow: Nanos,
) -> Result<(Latencies, Vec<Latencies>), Error> {
    let (mut pairs, mut classes) = (Vec::new(), BTreeMap::<_, usize>::new());
    run.nodes.map_reduce(&Received(run.clocks()?.clone(), slow), |_, (own, counts)| {
        pairs.extend(own);
        counts.into_iter().for_each(|(class, count)| *classes.entry(class).or_default() += count);
    })?;
    pairs.sort_by_key(|pair: &Latencies| pair.ends);
    let sum = |part: fn(&Latencies) -> usize| pairs.iter().map(part).sum();
    let count = sum(|pair| pair.count);
    let places = ranks(count).map(|rank| at_rank(classes.iter().map(|(&a, &b)| (a, b)), rank));
    let (wanted, mut exact) =
        (places.iter().flatten().map(|place| place.0), BTreeMap::<_, usize>::new());
    if count > 0 {
        run.nodes.map_reduce(
            &ReceivedIn(run.clocks()?.clone(), wanted.collect()),
            |_, counts| {
                counts
                    .into_iter()
                    .for_each(|(time, count)| *exact.entry(time).or_default() += count)
            },
        )?;
    }
    let quantile = |(wanted, rank)| {
        let alike = exact.iter().filter(|(time, _)| class(**time) == wanted);
        Some(at_rank(alike.map(|(&time, &count)| (time, count)), rank)?.0)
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

fn latency<'a>(table: Table<'a, &'a Latencies>, slow: Nanos) -> Table<'a, &'a Latencies> {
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
    latency(Table::new(), slow).build([all])
}

fn by_pair(pairs: &[Latencies], slow: Nanos) -> Built {
    Table::<&Latencies>::new()
        .column("sender", "The sending node", |row| Some(row.ends?.0))
        .column("receiver", "The receiving node", |row| Some(row.ends?.1))
        .with(|table| latency(table, slow))
        .build(pairs)
}

/// The latencies of all messages in one row, and then of each pair of nodes.
pub fn messages(profile: &Profile, slow: Nanos) -> Result<[RecordBatch; 2], Error> {
    let (all, pairs) = latencies(profile, slow)?;
    Ok([in_all(&all, slow)?, by_pair(&pairs, slow)?])
}

fn default_latencies(profile: &Profile) -> Result<&(Latencies, Vec<Latencies>), Error> {
    profile.cache.try_get(|| latencies(profile, SLOW_MESSAGE))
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
