//! Measures how much of each memory was needed, which says how small it could have been.
//!
//! Legion collects instances lazily, so a memory's peak overstates that. An instance is needed
//! until the stop of its last use, and idle from then on. One with no timed use counts as needed
//! for its whole life: before format 1011, an inline mapping or an attachment has no time.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::Profile;
use crate::analysis::{Exchanged, NodeView, TableKind};
use crate::link::{Instance, MapTask, NodeContext};
use crate::model::{Error, MemoryIndex, Nanos, Span, Steps};
use crate::table::{Built, Table};

/// How much of one memory's contents was of use.
#[derive(Default, Serialize, Deserialize)]
pub struct Needs {
    /// The live bytes that some later work uses, or may use.
    pub needed: Steps,
    /// Each instance's size times the time from its last use to its destruction.
    idle_byte_seconds: f64,
    padding: Steps,
    /// Whether any instance says how much of it is padding.
    knows_padding: bool,
    /// How long its instances waited for space, added up.
    wait: Nanos,
    longest_wait: Nanos,
}

impl Needs {
    fn new(NodeView { node, uses, layouts }: NodeView, instances: Vec<&Instance>) -> Self {
        let (mut needs, mut needed, mut padded) = (Self::default(), Vec::new(), Vec::new());
        for instance in instances {
            let (life, idle) = (node.life(instance), uses.idle(instance));
            let needed_until = idle.map_or(life.stop, |idle| idle.start);
            needed.push((Span::new(life.start, needed_until), instance.size));
            padded.extend(layouts.padding(instance).map(|bytes| (life, bytes)));
            needs.idle_byte_seconds +=
                instance.size.as_f64() * idle.unwrap_or_default().len().as_f64() / 1e9;
            let wait = Span::between(instance.times.create, instance.times.start())
                .map_or(Nanos::ZERO, |wait| node.window.overlap(wait));
            needs.wait += wait;
            needs.longest_wait = needs.longest_wait.max(wait);
        }
        needs.knows_padding = !padded.is_empty();
        Self { needed: Steps::from_spans(needed), padding: Steps::from_spans(padded), ..needs }
    }

    fn add(&mut self, other: &Self) {
        self.needed = Steps::sum([&self.needed, &other.needed]);
        self.idle_byte_seconds += other.idle_byte_seconds;
        self.padding = Steps::sum([&self.padding, &other.padding]);
        self.knows_padding |= other.knows_padding;
        self.wait += other.wait;
        self.longest_wait = self.longest_wait.max(other.longest_wait);
    }
}

/// Measures the needs of a node's instances in `only` one memory, or in each.
#[derive(Serialize, Deserialize)]
pub struct NeedsIn {
    only: Option<MemoryIndex>,
    exchanged: Exchanged,
}

impl MapTask for NeedsIn {
    type Partial = Vec<(MemoryIndex, Needs)>;

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let view = NodeView::new(context, self.exchanged)?;
        let mut by_memory = BTreeMap::<_, Vec<_>>::new();
        for instance in view.node.instances() {
            if let Some(at) = instance.memory.filter(|&at| self.only.is_none_or(|only| only == at))
            {
                by_memory.entry(at).or_default().push(instance);
            }
        }
        Ok(by_memory.into_iter().map(|(at, all)| (at, Needs::new(view, all))).collect())
    }
}

/// The needs of `only` one of Legion's memories, or of each.
pub fn needs(
    profile: &Profile,
    only: Option<MemoryIndex>,
) -> Result<BTreeMap<MemoryIndex, Needs>, Error> {
    let (exchanged, mut all) = (profile.exchanged()?, BTreeMap::<_, Needs>::new());
    let wanted = profile.occupancy.entries().filter(|&(at, _)| only.is_none_or(|only| only == at));
    let nodes: BTreeSet<_> = wanted.flat_map(|(_, memory)| &memory.logged_by).collect();
    let tasks = nodes.into_iter().map(|&node| (node, NeedsIn { only, exchanged }));
    profile.run.nodes.map_reduce_each(tasks, |_, partial| {
        for (memory, part) in partial {
            all.entry(memory).and_modify(|needs| needs.add(&part)).or_insert(part);
        }
    })?;
    Ok(all)
}

pub const MEMORY_NEEDS: TableKind = TableKind::whole(
    "memory_needs",
    "A memory of Legion's, with how much of it was needed.",
    table,
);

fn table(profile: &Profile) -> Built {
    let Profile { run, occupancy, cached, .. } = profile;
    let held_peak = |at| cached.known_held(profile, at).map(|held| held.peak);
    let capacity = |at: MemoryIndex| run.machine.memories[at].static_capacity();
    let headroom = |at| {
        let capacity = capacity(at).filter(|_| profile.checks.complete)?;
        Some(capacity - held_peak(at).unwrap_or(occupancy[at].live.peak))
    };
    Table::<(MemoryIndex, Needs)>::new()
        .memory(run, |&(at, _)| at)
        .column("peak_bytes", "The most bytes allocated at one moment", |row| {
            occupancy[row.0].live.peak
        })
        .column(
            "needed_peak_bytes",
            "The most bytes still to be used at one moment: an estimate of the smallest capacity \
             that would have done",
            |(_, needs)| needs.needed.peak(),
        )
        .column("idle_at_peak_bytes", "The bytes at the peak that nothing uses again", |row| {
            Some(occupancy[row.0].live.peak - row.1.needed.at(occupancy[row.0].live.peak_time?))
        })
        .column(
            "idle_byte_seconds",
            "Bytes times the time that they were held after their last use",
            |(_, needs)| needs.idle_byte_seconds,
        )
        .column("allocation_wait_ns", "How long its instances waited for space, added up", |row| {
            row.1.wait
        })
        .column("longest_wait_ns", "The longest such wait", |(_, needs)| needs.longest_wait)
        .column("padding_bytes", "The most padding at one moment (from format 1011)", |row| {
            row.1.knows_padding.then(|| row.1.padding.peak())
        })
        .column(
            "held_peak_bytes",
            "The most bytes that were not Legate's cache at one moment; null where the log tells \
             of no drops",
            |&(at, _)| held_peak(at),
        )
        .column(
            "cached_peak_bytes",
            "The most bytes of dropped arrays that Legate kept at one moment",
            |&(at, _)| cached.known_held(profile, at).map(|_| cached.peaks[at]),
        )
        .column("capacity_bytes", "Its capacity, if it is static", |&(at, _)| capacity(at))
        .column(
            "headroom_bytes",
            "The capacity less `held_peak_bytes`, or else less `peak_bytes`; null if the log is \
             incomplete",
            |&(at, _)| headroom(at),
        )
        .column(
            "drops",
            "`logged` if Legate's own log names the dropped arrays, or `inferred` if the profile \
             only counts them; null where the log tells of no drops",
            |&(at, _)| Some(if cached.are_drops_logged(run, at)? { "logged" } else { "inferred" }),
        )
        .build(needs(profile, None)?)
}
