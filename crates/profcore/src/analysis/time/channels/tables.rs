//! The tables of traffic: by channel, by route, by pair of nodes and over time.

use std::collections::BTreeMap;

use super::{Channel, Route, throughput};
use crate::Profile;
use crate::analysis::TableKind;
use crate::model::{Bins, Bytes, MemId, Nanos, NodeId, Span};
use crate::table::columns::flatten;
use crate::table::{Built, Table};

fn rate(bytes: f64, time: Nanos) -> Option<f64> {
    (time > Nanos::ZERO).then(|| bytes * 1e9 / time.as_f64())
}

pub const CHANNELS: TableKind =
    TableKind::whole("channels", "A channel that carried something.", channels);

fn channels(profile: &Profile) -> Built {
    let run = &profile.run;
    Table::<(usize, &Channel)>::new()
        .column("id", "Its number", |row| row.0)
        .column("name", "Its ends, by name", |(_, channel)| run.channel_name(&channel.key))
        .column(
            "kind",
            "`copy`, `fill`, `gather`, `scatter`, `gather_scatter` or `partition`",
            |(_, channel)| channel.key.kind.name(),
        )
        .column("route", "Its class in `channel_overview`", |(_, channel)| {
            Route::of(&channel.key).name()
        })
        .column(
            "node",
            "The node of its destination, else of its source, else the issuing one",
            |(_, channel)| channel.key.node,
        )
        .column("src_memory", "Where the data comes from", |(_, channel)| {
            run.memory_id(channel.key.src)
        })
        .column("dst_memory", "Where the data goes", |(_, channel)| run.memory_id(channel.key.dst))
        .column("src_node", "The source's node", |(_, channel)| channel.key.src.map(MemId::node))
        .column("dst_node", "The destination's node", |(_, channel)| {
            channel.key.dst.map(MemId::node)
        })
        .column("transfers", "How many transfers ran on it", |(_, channel)| channel.transfers)
        .column("bytes", "Its share of their bytes", |(_, channel)| channel.bytes)
        .column("busy_ns", "How long at least one was running", |(_, channel)| channel.busy)
        .column("utilization", "That time over the window", |(_, channel)| {
            channel.busy.share_of(run.wall.len())
        })
        .column(
            "bytes_per_second",
            "The bytes that it moved inside the window, over its busy time",
            |(_, channel)| rate(channel.moved, channel.busy),
        )
        .build(profile.traffic.channels.iter().enumerate())
}

pub const CHANNEL_OVERVIEW: TableKind =
    TableKind::whole("channel_overview", "A class of traffic across the machine.", overview);

fn overview(profile: &Profile) -> Built {
    let mut routes = BTreeMap::<_, Vec<_>>::new();
    for channel in &profile.traffic.channels {
        routes.entry(Route::of(&channel.key)).or_default().push(channel);
    }
    Table::<(Route, Vec<&Channel>)>::new()
        .column("route", "`between_nodes`, `within_node`, `indirect` (gathers and scatters), `fill` or `partition`", |row| row.0.name())
        .column("channels", "How many channels it has", |row| row.1.len())
        .column("transfers", "Their transfers, added up", |row| row.1.iter().map(|channel| channel.transfers).sum::<u64>())
        .column("bytes", "Their bytes", |row| row.1.iter().map(|channel| channel.bytes).sum::<Bytes>())
        .column("bytes_per_second", "Their bytes over the sum of their busy times", |row| {
            rate(row.1.iter().map(|channel| channel.moved).sum(), row.1.iter().map(|channel| channel.busy).sum())
        })
        .column("busiest", "The name of the channel with the most bytes", |row| {
            let busiest = row.1.iter().rev().max_by_key(|channel| channel.bytes);
            busiest.map(|channel| profile.run.channel_name(&channel.key))
        })
        .build(routes)
}

pub const NODE_TRAFFIC: TableKind =
    TableKind::whole("node_traffic", "A node that copied to another, or to itself.", node_traffic);

fn node_traffic(profile: &Profile) -> Built {
    let mut pairs = BTreeMap::<_, (u64, Bytes)>::new();
    for channel in &profile.traffic.channels {
        if let Some((src, dst)) = channel.key.src.zip(channel.key.dst) {
            let (copies, bytes) = pairs.entry((src.node(), dst.node())).or_default();
            *copies += channel.transfers;
            *bytes += channel.bytes;
        }
    }
    Table::<((NodeId, NodeId), (u64, Bytes))>::new()
        .column("src_node", "Where the data comes from", |&((src, _), _)| src)
        .column("dst_node", "Where it goes", |&((_, dst), _)| dst)
        .column("copies", "The direct copies between their memories", |&(_, (copies, _))| copies)
        .column("bytes", "Their bytes", |&(_, (_, bytes))| bytes)
        .build(pairs)
}

/// The bytes that each class of traffic moved in each of `bins` bins.
pub fn channel_throughput(profile: &Profile, bins: usize) -> Built {
    let bins = Bins::new(profile.run.window.span, bins);
    let moved = Route::ALL.into_iter().zip(throughput(&profile.run, bins)?);
    let (routes, values): (Vec<_>, Vec<Vec<_>>) = moved
        .filter(|(_, bytes)| bytes.iter().any(|&bytes| bytes > 0.0))
        .map(|(route, bytes)| (route, bins.iter().zip(bytes).collect()))
        .unzip();
    Table::<(&Route, (Span, f64))>::new()
        .column("route", "The class of traffic, as in `channel_overview`", |(route, _)| {
            route.name()
        })
        .interval(|&(_, (bin, _))| bin)
        .column(
            "bytes",
            "The bytes moved, with each transfer's spread evenly over its time",
            |(_, (_, bytes))| *bytes,
        )
        .column("bytes_per_second", "Those bytes over the bin", |(_, (bin, bytes))| {
            bytes * 1e9 / bin.len().as_f64()
        })
        .build(flatten(&routes, values))
}
