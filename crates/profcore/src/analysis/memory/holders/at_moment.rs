//! The table of who holds each memory at one moment, which is its peak unless another is given.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{By, Name, Query, each_holding, find_memory};
use crate::Profile;
use crate::analysis::TableKind;
use crate::link::{Instance, MapTask, NodeContext};
use crate::model::{Bytes, Error, MemoryIndex, Nanos, Span};
use crate::table::{Built, Table};

/// What one holder has of one memory.
#[derive(Default, Serialize, Deserialize)]
pub struct Held {
    instances: u64,
    bytes: Bytes,
    /// The bytes that nothing uses again, or none if no instance has a known use.
    idle: Option<Bytes>,
}

impl Held {
    fn add(&mut self, other: Self) {
        self.instances += other.instances;
        self.bytes += other.bytes;
        self.idle = self.idle.into_iter().chain(other.idle).reduce(|a, b| a + b);
    }
}

/// Finds who holds a node's instances, in some memories at one moment each.
#[derive(Serialize, Deserialize)]
pub struct HoldersAt {
    query: Query,
    moments: FxHashMap<MemoryIndex, Nanos>,
}

impl MapTask for HoldersAt {
    type Partial = Vec<(MemoryIndex, Name<'static>, Held)>;

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let (uses, layouts) = self.query.inputs(context)?;
        let moment = |instance: &Instance| self.moments.get(&instance.memory?).copied();
        let next = |instance: &Instance, from| moment(instance).filter(|&time| time >= from);
        let mut found = FxHashMap::<_, Held>::default();
        each_holding(uses, layouts, self.query.by, next, |instance, span, name, bytes| {
            if let Some((memory, time)) = instance.memory.zip(moment(instance))
                && span.contains(time)
            {
                let idle_bytes = |idle: Span| if idle.contains(time) { bytes } else { Bytes::ZERO };
                let idle = uses.idle(instance).map(idle_bytes);
                found.entry((memory, name)).or_default().add(Held { instances: 1, bytes, idle });
            }
        });
        Ok(found.into_iter().map(|((at, name), held)| (at, name.into_owned(), held)).collect())
    }
}

/// Runs `task` on the text logs and on each node whose log has instances in one of its memories.
/// Within a memory, the largest holder comes first.
fn rows(profile: &Profile, task: &HoldersAt) -> Result<Vec<(MemoryIndex, String, Held)>, Error> {
    let mut by_node = BTreeMap::<_, FxHashMap<_, _>>::new();
    for (&memory, &time) in &task.moments {
        for &node in &profile.occupancy[memory].logged_by {
            by_node.entry(node).or_default().insert(memory, time);
        }
    }
    let mut found = FxHashMap::<_, Held>::default();
    let mut reduce = |partial: Vec<_>| {
        partial
            .into_iter()
            .for_each(|(at, name, held)| found.entry((at, name)).or_default().add(held))
    };
    let tasks = by_node.into_iter().map(|(node, moments)| (node, HoldersAt { moments, ..*task }));
    profile.run.nodes.map_reduce_each(tasks, |_, partial| reduce(partial))?;
    reduce(task.map(&profile.run.text_context())?);
    let mut rows: Vec<_> =
        found.into_iter().map(|((at, name), held)| (at, Name::text(name), held)).collect();
    rows.sort_by(|(a, a_name, a_held), (b, b_name, b_held)| {
        (a, b_held.bytes, a_name).cmp(&(b, a_held.bytes, b_name))
    });
    Ok(rows)
}

/// Who holds `memory`, or each memory, at `time` or at its own peak.
pub fn holders(profile: &Profile, by: By, memory: Option<&str>, time: Option<Nanos>) -> Built {
    let Span { start, stop } = profile.run.window.span;
    if time.is_some_and(|time| !(start..=stop).contains(&time)) {
        let message = format!("that moment is outside the run, which goes from {start} to {stop}");
        return Err(Error::BadSelection(message));
    }
    let only = memory.map(|memory| find_memory(&profile.run, memory)).transpose()?;
    let live = |memory: MemoryIndex| &profile.occupancy[memory].live;
    let memories = profile.occupancy.indexes().filter(|&at| only.is_none_or(|only| only == at));
    let moments = memories.filter_map(|at| Some((at, time.or(live(at).peak_time)?))).collect();
    let task = HoldersAt { query: Query::new(profile, by)?, moments };
    let mut totals = FxHashMap::default();
    for (&at, &time) in &task.moments {
        totals.insert(at, live(at).during(Span::at(time), &profile.run.nodes.blobs)?.at(time));
    }
    Table::<(MemoryIndex, String, Held)>::new()
        .memory(&profile.run, |&(memory, ..)| memory)
        .column("time_ns", "The moment", |(memory, ..)| task.moments[memory])
        .column("holder", "The source line (or else the task), or whatever you grouped by", |row| {
            row.1.clone()
        })
        .column("instances", "How many instances it has", |(.., held)| held.instances)
        .column("bytes", "Their bytes", |(.., held)| held.bytes)
        .column("share", "Those over the memory's live bytes", |(memory, _, held)| {
            held.bytes.share_of(totals[memory])
        })
        .column("idle_bytes", "The part that nothing uses again; null if no use is known", |row| {
            row.2.idle
        })
        .build(rows(profile, &task)?)
}

pub const PEAK_HOLDERS: TableKind = TableKind::whole(
    "peak_holders",
    "A source line that holds part of a memory at its peak.",
    |profile| holders(profile, By::Source, None, None),
);
