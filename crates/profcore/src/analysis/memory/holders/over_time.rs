//! The table of who holds one memory over time.
//!
//! Holders reach their own peaks at different moments, so a stack of those would overstate a bin.
//! Every holder is measured at the bin's fullest moment, and so they add up to its peak.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{By, Name, Query, each_holding, find_memory};
use crate::Profile;
use crate::analysis::memory::needs::needs;
use crate::link::{Instance, MapTask, NodeContext};
use crate::model::{Bins, Bytes, Error, MemoryIndex, Nanos, Span, Steps};
use crate::table::{Built, Table};

/// Finds who holds a node's instances in one memory, at each of some moments in order.
#[derive(Clone, Serialize, Deserialize)]
pub struct HoldersOf {
    query: Query,
    memory: MemoryIndex,
    moments: Vec<Nanos>,
}

impl MapTask for HoldersOf {
    type Partial = Vec<(Name<'static>, Steps)>;

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let Self { query, memory, moments } = self;
        let (uses, layouts) = query.inputs(context)?;
        let before = |time| moments.partition_point(|&moment| moment < time);
        let next = |instance: &Instance, from| {
            (instance.memory == Some(*memory)).then(|| moments.get(before(from)).copied())?
        };
        let mut changes = FxHashMap::<_, Vec<_>>::default();
        each_holding(uses, layouts, query.by, next, |_, span, name, bytes| {
            let bins = before(span.start)..before(span.stop);
            if !bins.is_empty() {
                let until = moments.get(bins.end).copied().unwrap_or(Nanos::MAX);
                let both = [(moments[bins.start], bytes), (until, -bytes)];
                changes.entry(name).or_default().extend(both);
            }
        });
        let steps = |(name, changes): (Name, _)| (name.into_owned(), Steps::from_changes(changes));
        Ok(changes.into_iter().map(steps).collect())
    }
}

/// Runs `task`, and returns the `max` largest holders and then the sum of the others.
fn largest(profile: &Profile, task: &HoldersOf, max: usize) -> Result<Vec<(String, Steps)>, Error> {
    let mut parts = FxHashMap::<_, Vec<_>>::default();
    let mut reduce = |partial: Vec<_>| {
        partial.into_iter().for_each(|(name, steps)| parts.entry(name).or_default().push(steps))
    };
    let tasks = profile.occupancy[task.memory].logged_by.iter().map(|&node| (node, task.clone()));
    profile.run.nodes.map_reduce_each(tasks, |_, partial| reduce(partial))?;
    reduce(task.map(&profile.run.text_context())?);
    let totals = parts.into_iter().map(|(name, parts)| (name, Steps::total(parts)));
    let mut all: Vec<(Name, Steps)> =
        totals.filter(|(_, held)| held.peak() > Bytes::ZERO).collect();
    all.sort_by_cached_key(|(name, held)| (-held.peak(), name.clone()));
    let others = all.split_off(if all.len() > max + 1 { max } else { all.len() });
    let rest = (!others.is_empty()).then(|| {
        (format!("({} others)", others.len()), Steps::sum(others.iter().map(|(_, held)| held)))
    });
    Ok(all.into_iter().map(|(name, held)| (name.text(), held)).chain(rest).collect())
}

/// The `max_holders` largest holders of `memory` and the rest, in each of `bins` bins.
pub fn holders_over_time(
    profile: &Profile,
    by: By,
    memory: &str,
    bins: usize,
    max_holders: usize,
) -> Built {
    let memory = find_memory(&profile.run, memory)?;
    let bins: Vec<Span> = Bins::new(profile.run.window.span, bins).iter().collect();
    let live = profile.occupancy[memory].live.whole(&profile.run.nodes.blobs)?;
    let moments = bins.iter().map(|&bin| live.peak_time_in(bin)).collect();
    let task = HoldersOf { query: Query::new(profile, by)?, memory, moments };
    let holders = largest(profile, &task, max_holders)?;
    let needs = needs(profile, Some(memory))?.remove(&memory);
    let in_bins = |steps: Option<&Steps>| -> Vec<_> {
        bins.iter().map(|&bin| Some(steps?.bin(bin).max)).collect()
    };
    let needed = in_bins(needs.as_ref().map(|needs| &needs.needed));
    let held =
        profile.cached.known_held(profile, memory).map(|it| it.whole(&profile.run.nodes.blobs));
    let held = in_bins(held.transpose()?.as_deref());
    let rows = holders.iter().flat_map(|(name, held)| {
        task.moments.iter().enumerate().map(move |(bin, &time)| (&**name, bin, held.at(time)))
    });
    Table::<(&str, usize, Bytes)>::new()
        .column("holder", "The holder, or all the smaller ones together", |&(name, ..)| name)
        .column("start_ns", "The start of the bin", |&(_, bin, _)| bins[bin].start)
        .column("stop_ns", "Its end", |&(_, bin, _)| bins[bin].stop)
        .column("bytes", "What it holds at the bin's fullest moment", |&(.., bytes)| bytes)
        .column(
            "needed_bytes",
            "The most bytes, of all holders, that are still to be used",
            |&(_, bin, _)| needed[bin],
        )
        .column(
            "held_bytes",
            "The most bytes, of all holders, that are not Legate's cache",
            |&(_, bin, _)| held[bin],
        )
        .build(rows)
}
