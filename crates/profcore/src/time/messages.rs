//! How long messages took from one node to another, on the common clock; and how their clocks compare.

use arrow_array::RecordBatch;
use rayon::prelude::*;

use crate::Profile;
use crate::model::{Error, Nanos, NodeId, Span};
use crate::node::{Message, Node};
use crate::run::{Clocks, NodeClock, Run, Skew};
use crate::table::{Built, Table, TableKind};

/// The latency from which a message is slow, unless the user says otherwise.
pub const SLOW_MESSAGE: Nanos = Nanos::millis(1);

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
    pub fn together(pairs: &[Self]) -> Self {
        let early = pairs.iter().map(|pair| pair.early).sum();
        let mut sorted: Vec<_> = pairs.iter().flat_map(|pair| &pair.sorted).copied().collect();
        sorted.par_sort_unstable();
        Self { ends: None, early, sorted }
    }
}

/// For each pair of loaded nodes, the messages that were received in the window.
pub fn latencies(run: &Run) -> Vec<Latencies> {
    let clocks = run.clocks();
    let of_receiver = |node: &Node| {
        let kept = node.log.messages().filter(|message| {
            clocks.knows(message.sender) && run.window.keeps(Some(Span::at(message.received)))
        });
        let measure = |message: Message| {
            let on = |clock: fn(&Clocks, NodeId, Nanos) -> Nanos| Message {
                sent: clock(clocks, message.sender, message.sent),
                received: clock(clocks, node.id, message.received),
                ..message
            };
            (message.sender, on(Clocks::aligned).latency(), on(Clocks::logged).is_early())
        };
        let mut all: Vec<_> = kept.map(measure).collect();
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

fn latency<'a>(table: Table<'a, &'a Latencies>, slow: Nanos) -> Table<'a, &'a Latencies> {
    table
        .column("count", "Messages between loaded nodes (from format 1007)", |row| row.sorted.len())
        .column(
            "received_before_sent",
            "How many seem to arrive before they were sent, as logged",
            |row| row.early,
        )
        .column("received_before_sent_aligned", "How many still do on aligned clocks", |row| {
            row.below(Nanos::ZERO)
        })
        .column("min_ns", "The shortest latency, on aligned clocks", |row| row.quantile(0.0))
        .column("median_ns", "The median", |row| row.quantile(0.5))
        .column("p99_ns", "The 99th percentile", |row| row.quantile(0.99))
        .column("max_ns", "The longest", |row| row.quantile(1.0))
        .column("slow", "How many took at least `slow_ns`", move |row| {
            row.sorted.len() - row.below(slow)
        })
        .column("slow_ns", "The threshold", move |_| slow)
}

fn in_all(pairs: &[Latencies], slow: Nanos) -> Built {
    latency(Table::new(), slow).build([&Latencies::together(pairs)])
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
    let pairs = profile.latencies();
    Ok([in_all(pairs, slow)?, by_pair(pairs, slow)?])
}

impl Profile {
    fn latencies(&self) -> &[Latencies] {
        self.figure::<Vec<_>>(|profile| latencies(&profile.run))
    }
}

pub const MESSAGES: TableKind =
    TableKind::whole("messages", "The messages between nodes, in one row.", |profile| {
        in_all(profile.latencies(), SLOW_MESSAGE)
    });

pub const MESSAGE_LATENCY: TableKind =
    TableKind::whole("message_latency", "The messages from one node to another.", |profile| {
        by_pair(profile.latencies(), SLOW_MESSAGE)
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
            |pair| pair.least_latency,
        )
        .build(&profile.run.checks().skew)
}

pub const CLOCKS: TableKind =
    TableKind::whole("clocks", "A node's clock, against the common one.", clocks);

fn clocks(Profile { run, .. }: &Profile) -> Built {
    Table::<&NodeClock>::new()
        .column("node", "The node", |clock| clock.node)
        .column("offset_ns", "Its time 0 on the common clock", |clock| clock.offset)
        .column("drift_ppm", "How fast its clock runs: a logged `t` is `t + offset_ns - t * drift_ppm / 1e6` on the common one", |clock| 0.0 - clock.drift * 1e6)
        .column("method", "Where the offset comes from: `zero_time` within a host, `messages`, or `none`", |clock| clock.method.name())
        .build(&run.clocks().each)
}
