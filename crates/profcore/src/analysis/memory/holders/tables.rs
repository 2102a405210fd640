//! The tables of holders.

use super::{Holding, holdings, holdings_over_time};
use crate::Profile;
use crate::analysis::TableKind;
use crate::analysis::memory::By;
use crate::analysis::memory::needs::needs;
use crate::link::Run;
use crate::model::{Bins, Bytes, Error, MemoryIndex, Nanos, Span, words};
use crate::table::{Built, Table};

/// The position of the memory with this id or name.
fn find_memory(run: &Run, wanted: &str) -> Result<MemoryIndex, Error> {
    let memories = &run.machine.memories;
    let found = memories.entries().find(|(_, memory)| {
        [memory.id, memory.name].iter().any(|&text| run.strings[text].eq_ignore_ascii_case(wanted))
    });
    found.map(|(at, _)| at).ok_or_else(|| {
        let names = memories.iter().map(|memory| format!("{:?}", &run.strings[memory.name]));
        Error::BadSelection(format!(
            "there is no memory {wanted:?}; give an id, or a name: {}",
            words::some_of(names, 4, ", ")
        ))
    })
}

/// Who holds `memory`, or each memory, at `time` or at its own peak.
pub fn holders(profile: &Profile, by: By, memory: Option<&str>, time: Option<Nanos>) -> Built {
    if time.is_some_and(|time| {
        !(profile.run.window.span.start..=profile.run.window.span.stop).contains(&time)
    }) {
        let Span { start, stop } = profile.run.window.span;
        return Err(Error::BadSelection(format!(
            "that moment is outside the run, which goes from {start} to {stop}"
        )));
    }
    let only = memory.map(|memory| find_memory(&profile.run, memory)).transpose()?;
    let moment = |at: MemoryIndex| {
        only.is_none_or(|only| only == at)
            .then(|| time.or(profile.occupancy[at].live.peak_time()))?
    };
    Table::<Holding>::new()
        .memory(&profile.run, |row| row.memory)
        .column("time_ns", "The moment", |row| row.time)
        .column("holder", "The source line (or else the task), or whatever you grouped by", |row| {
            row.holder.clone()
        })
        .column("instances", "How many instances it has", |row| row.instances)
        .column("bytes", "Their bytes", |row| row.bytes)
        .column("share", "Those over the memory's live bytes", |row| {
            row.bytes.share_of(profile.occupancy[row.memory].live.at(row.time))
        })
        .column("idle_bytes", "The part that nothing uses again; null if no use is known", |row| {
            row.idle
        })
        .build(holdings(profile, by, moment)?)
}

pub const PEAK_HOLDERS: TableKind = TableKind::whole(
    "peak_holders",
    "A source line that holds part of a memory at its peak.",
    peak_holders,
);

fn peak_holders(profile: &Profile) -> Built {
    holders(profile, By::Source, None, None)
}

/// The `most` largest holders of `memory` and the rest, at the fullest moment of each of `bins` bins.
pub fn holders_over_time(
    profile: &Profile,
    by: By,
    memory: &str,
    bins: usize,
    most: usize,
) -> Built {
    let (memory, bins) =
        (find_memory(&profile.run, memory)?, Bins::new(profile.run.window.span, bins));
    let held = holdings_over_time(profile, memory, by, bins, most)?;
    let needs = needs(profile, Some(memory))?.remove(&memory);
    let needed: Vec<_> = bins.iter().map(|bin| Some(needs.as_ref()?.needed.bin(bin).max)).collect();
    let rows = held.iter().flat_map(|(holder, bytes)| {
        bins.iter()
            .zip(bytes)
            .zip(&needed)
            .map(move |((bin, &bytes), &needed)| (holder.as_str(), bin, bytes, needed))
    });
    Table::<(&str, Span, Bytes, Option<Bytes>)>::new()
        .column("holder", "The holder, or all the smaller ones together", |row| row.0)
        .column("start_ns", "The start of the bin", |row| row.1.start)
        .column("stop_ns", "Its end", |row| row.1.stop)
        .column("bytes", "What it holds at the bin's fullest moment", |row| row.2)
        .column(
            "needed_bytes",
            "The most bytes, of all holders, that are still to be used",
            |row| row.3,
        )
        .column(
            "held_bytes",
            "The most bytes, of all holders, that are not Legate's cache",
            |row| {
                profile
                    .cached
                    .is_known(&profile.run, memory)
                    .then(|| profile.cached.held(memory, &profile.occupancy).bin(row.1).max)
            },
        )
        .build(rows)
}
