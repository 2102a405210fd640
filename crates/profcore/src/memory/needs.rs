//! Bytes that are needed against bytes that are only held.

use rayon::prelude::*;

use super::Occupancy;
use crate::Profile;
use crate::model::{Bytes, List, MemoryIndex, Nanos, Span, Steps};
use crate::run::Instance;
use crate::table::{Built, Table, TableKind};

/// How much of one memory's contents was of use.
#[derive(Debug, Default)]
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

impl Profile {
    /// A memory's live bytes without Legate's cache, which is freed when the room is needed.
    pub(super) fn held(&self, memory: MemoryIndex) -> &Steps {
        struct Held(List<MemoryIndex, Option<Steps>>);
        let measure = |profile: &Self| {
            let each = profile.occupancy().iter().zip(profile.arrays().cached.iter());
            let less = |(all, cached): (&Occupancy, &Steps)| {
                let dropped = cached.changes().map(|(time, bytes)| (time, -bytes));
                (!cached.points().is_empty())
                    .then(|| Steps::from_changes(all.live.changes().chain(dropped).collect()))
            };
            Held(each.map(less).collect())
        };
        self.figure(measure).0[memory].as_ref().unwrap_or(&self.occupancy()[memory].live)
    }

    /// Whether the logs tell what of a memory is held from what is cached.
    pub(super) fn knows_cache(&self, memory: MemoryIndex) -> bool {
        self.run.machine.memories[memory]
            .node()
            .is_some_and(|node| self.arrays().of_node(node).is_some())
    }

    /// The part of an instance's life, inside the window, that follows its last use.
    pub fn idle(&self, instance: &Instance) -> Option<Span> {
        let life = self.run.life(instance);
        Some(Span::new(self.lifespans().of(&self.run, instance)?.last.0.stop, life.stop).clip(life))
    }

    /// The bytes of an instance that hold no point of its region. Format 1011 first tells.
    pub fn padding(&self, instance: &Instance) -> Option<Bytes> {
        let layouts = self.run.layouts();
        let spaces = layouts.get(instance.uid())?.spaces?;
        let wanted = layouts.size(spaces.union_space)?;
        let allocated =
            layouts.size(spaces.piece_space).map_or(wanted.dense_size, |pieces| pieces.sparse_size);
        let unused = u128::from(allocated.saturating_sub(wanted.sparse_size));
        Some(Bytes((instance.size.0 as u128 * unused / u128::from(allocated.max(1))) as i64))
    }
}

/// The needs of each of the machine's memories that `wanted` accepts.
pub fn needs(profile: &Profile, wanted: impl Fn(MemoryIndex) -> bool) -> Vec<(MemoryIndex, Needs)> {
    let run = &profile.run;
    let mut members = run.machine.memories.map(|_| Vec::new());
    for instance in run.instances().filter(|instance| instance.legion().is_some()) {
        instance.memory.into_iter().for_each(|memory| members[memory].push(instance));
    }
    let members: Vec<_> = members
        .indexes()
        .zip(members.into_vec())
        .filter(|(at, members)| !members.is_empty() && wanted(*at))
        .collect();
    let measure = |members: Vec<&Instance>| {
        let (mut needs, mut needed, mut padded) = (Needs::default(), Vec::new(), Vec::new());
        for instance in members {
            let (life, idle) = (run.life(instance), profile.idle(instance));
            needed.push((
                Span::new(life.start, idle.map_or(life.stop, |idle| idle.start)),
                instance.size,
            ));
            padded.extend(profile.padding(instance).map(|bytes| (life, bytes)));
            needs.idle_byte_seconds +=
                instance.size.as_f64() * idle.unwrap_or_default().len().as_f64() / 1e9;
            let wait = Span::between(instance.times.create, instance.times.start())
                .map_or(Nanos::ZERO, |wait| run.window.overlap(wait));
            (needs.wait, needs.longest_wait) = (needs.wait + wait, needs.longest_wait.max(wait));
        }
        Needs {
            knows_padding: !padded.is_empty(),
            needed: Steps::from_spans(needed),
            padding: Steps::from_spans(padded),
            ..needs
        }
    };
    members.into_par_iter().map(|(at, members)| (at, measure(members))).collect()
}

pub const MEMORY_NEEDS: TableKind = TableKind::whole(
    "memory_needs",
    "A memory of Legion's, with how much of it was needed.",
    table,
);

fn table(profile: &Profile) -> Built {
    let held = |row: &(MemoryIndex, Needs)| &profile.occupancy()[row.0];
    let held_peak =
        |row: &(MemoryIndex, Needs)| profile.knows_cache(row.0).then(|| profile.held(row.0).peak());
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
        .column("cached_peak_bytes", "The most bytes of dropped arrays that Legate kept at one moment", |row| profile.knows_cache(row.0).then(|| profile.arrays().cached[row.0].peak()))
        .column("capacity_bytes", "Its capacity, if it is static", capacity)
        .column("headroom_bytes", "The capacity less `held_peak_bytes`, or else less `peak_bytes`; null if the log is incomplete", |row| Some(capacity(row).filter(|_| profile.run.complete)? - held_peak(row).unwrap_or(held(row).peak)))
        .build(needs(profile, |_| true))
}
