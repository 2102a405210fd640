//! Bytes that are needed against bytes that are only held.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::occupancy::loggers;
use crate::Profile;
use crate::analysis::{Exchanged, NodeView, TableKind};
use crate::link::{Instance, MapTask, NodeContext};
use crate::model::{Error, MemoryIndex, Nanos, Span, Steps};
use crate::table::{Built, Table};

/// How much of one memory's contents was of use.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Needs {
    /// The live bytes that some later work uses, or may use.
    pub needed: Steps,
    /// Each instance's size times the time from its last use to its destruction.
    pub idle_byte_seconds: f64,
    /// The bytes of padding that are live at each moment.
    pub padding: Steps,
    /// Whether any instance says how much of it is padding.
    pub knows_padding: bool,
    /// How long its instances waited for space, added up.
    pub wait: Nanos,
    /// The longest such wait.
    pub longest_wait: Nanos,
}

/// Asks a node for the needs of its instances in one memory, or in each.
#[derive(Serialize, Deserialize)]
pub struct NeedsIn(Option<MemoryIndex>, Exchanged);

impl MapTask for NeedsIn {
    type Partial = Vec<(MemoryIndex, Needs)>;

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let NodeView { node: run, uses, layouts } = NodeView::new(context, self.1)?;
        let mut members = BTreeMap::<_, Vec<_>>::new();
        for instance in
            run.instances().filter(|instance| self.0.is_none() || instance.memory == self.0)
        {
            instance
                .memory
                .into_iter()
                .for_each(|memory| members.entry(memory).or_default().push(instance));
        }
        let measure = |members: Vec<&Instance>| {
            let (mut needs, mut needed, mut padded) = (Needs::default(), Vec::new(), Vec::new());
            for instance in members {
                let (life, idle) = (run.life(instance), uses.idle(instance));
                needed.push((
                    Span::new(life.start, idle.map_or(life.stop, |idle| idle.start)),
                    instance.size,
                ));
                padded.extend(layouts.padding(instance).map(|bytes| (life, bytes)));
                needs.idle_byte_seconds +=
                    instance.size.as_f64() * idle.unwrap_or_default().len().as_f64() / 1e9;
                let wait = Span::between(instance.times.create, instance.times.start())
                    .map_or(Nanos::ZERO, |wait| run.window.overlap(wait));
                (needs.wait, needs.longest_wait) =
                    (needs.wait + wait, needs.longest_wait.max(wait));
            }
            Needs {
                knows_padding: !padded.is_empty(),
                needed: Steps::from_spans(needed),
                padding: Steps::from_spans(padded),
                ..needs
            }
        };
        Ok(members.into_iter().map(|(at, members)| (at, measure(members))).collect())
    }
}

impl Needs {
    fn with(self, other: Self) -> Self {
        Self {
            needed: Steps::sum([&self.needed, &other.needed]),
            idle_byte_seconds: self.idle_byte_seconds + other.idle_byte_seconds,
            padding: Steps::sum([&self.padding, &other.padding]),
            knows_padding: self.knows_padding || other.knows_padding,
            wait: self.wait + other.wait,
            longest_wait: self.longest_wait.max(other.longest_wait),
        }
    }
}

/// The needs of `only` one of Legion's memories, or of each.
pub fn needs(
    profile: &Profile,
    only: Option<MemoryIndex>,
) -> Result<BTreeMap<MemoryIndex, Needs>, Error> {
    let (run, mut all) = (&profile.run, BTreeMap::<_, Needs>::new());
    let exchanged = profile.exchanged()?;
    let loggers = loggers(&profile.occupancy, |memory| only.is_none_or(|only| only == memory));
    run.nodes.map_reduce_each(
        loggers.into_iter().map(|at| (at, NeedsIn(only, exchanged))),
        |_, parts| {
            for (memory, part) in parts {
                let needs =
                    if let Some(known) = all.remove(&memory) { known.with(part) } else { part };
                all.insert(memory, needs);
            }
        },
    )?;
    Ok(all)
}

pub const MEMORY_NEEDS: TableKind = TableKind::whole(
    "memory_needs",
    "A memory of Legion's, with how much of it was needed.",
    table,
);

fn table(profile: &Profile) -> Built {
    let held = |row: &(MemoryIndex, Needs)| &profile.occupancy[row.0];
    let held_peak = |row: &(MemoryIndex, Needs)| {
        profile
            .cached
            .is_known(&profile.run, row.0)
            .then(|| profile.cached.held(row.0, &profile.occupancy).peak())
    };
    let capacity =
        |row: &(MemoryIndex, Needs)| profile.run.machine.memories[row.0].static_capacity();
    Table::<(MemoryIndex, Needs)>::new()
        .memory(&profile.run, |row| row.0)
        .column("peak_bytes", "The most bytes allocated at one moment", |row| held(row).peak)
        .column("needed_peak_bytes", "The most bytes still to be used at one moment: an estimate of the smallest capacity that would have done", |row| row.1.needed.peak())
        .column("idle_at_peak_bytes", "The bytes at the peak that nothing uses again", |row| Some(held(row).peak - row.1.needed.at(held(row).live.peak_time()?)))
        .column("idle_byte_seconds", "Bytes times the time that they were held after their last use", |row| row.1.idle_byte_seconds)
        .column("allocation_wait_ns", "How long its instances waited for space, added up", |row| row.1.wait)
        .column("longest_wait_ns", "The longest such wait", |row| row.1.longest_wait)
        .column("padding_bytes", "The most padding at one moment (from format 1011)", |row| row.1.knows_padding.then(|| row.1.padding.peak()))
        .column("held_peak_bytes", "The most bytes that were not Legate's cache at one moment; null where the log tells of no drops", held_peak)
        .column("cached_peak_bytes", "The most bytes of dropped arrays that Legate kept at one moment", |row| profile.cached.is_known(&profile.run, row.0).then(|| profile.cached.bytes[row.0].peak()))
        .column("capacity_bytes", "Its capacity, if it is static", capacity)
        .column("headroom_bytes", "The capacity less `held_peak_bytes`, or else less `peak_bytes`; null if the log is incomplete", |row| Some(capacity(row).filter(|_| profile.checks.complete)? - held_peak(row).unwrap_or(held(row).peak)))
        .build(needs(profile, None)?)
}
