//! One node's rows as tracks. The slices of a track must nest, so a row takes as many tracks as
//! it has items at once, and Perfetto draws those as one row again.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::io;

use rustc_hash::FxHashMap;

use super::flows::Anchor;
use super::sequence::{Sequence, Track};
use super::slices::{Entry, Sources};
use crate::analysis::time::Side;
use crate::export::timeline::rows::{RowId, each_row};
use crate::export::timeline::sections::{Section, SectionRows};
use crate::link::{AllNodes, Item};
use crate::model::{Error, ItemId, MemoryIndex, Nanos, ProcKind, Span};

/// Each row's items. The application's processors come first, and the runtime's after them.
fn rows(run: &AllNodes, sheet: &SectionRows) -> Vec<(RowId, Vec<Entry>)> {
    let section = sheet.section;
    let mut rows: BTreeMap<_, _> = section.fixed.iter().map(|&place| (place, Vec::new())).collect();
    for (id, item) in sheet.items().filter_map(|id| Some((id, run.item(id)?))) {
        let mut main = Some(Anchor::Whole);
        each_row(run, &item, |place| {
            let (span, anchor) = match (item, place) {
                (Item::Work(work), RowId::Processor(_, Side::Device)) => {
                    (work.device, Some(Anchor::Device))
                }
                _ => (item.times().span, main.take()),
            };
            if let Some(span) =
                span.filter(|_| run.window.keeps(span) && place.node(run) == section.id)
            {
                let entry = Entry { span: span.clip(run.window.span), id, anchor };
                rows.entry(place).or_default().push(entry);
            }
        });
    }
    let first = [ProcKind::GPU, ProcKind::OPENMP, ProcKind::CPU, ProcKind::PYTHON].map(Some);
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|row| match row.0 {
        RowId::Processor(at, _) => {
            let kind = run.machine.processors[at].kind;
            first.iter().position(|&known| known == kind).unwrap_or(first.len())
        }
        RowId::Unplaced(_) => first.len(),
        _ => usize::MAX,
    });
    rows
}

/// Takes out of `entries`, which are in order, each task's calls that nest in it and each other.
fn take_calls(run: &AllNodes, entries: &mut Vec<Entry>) -> FxHashMap<ItemId, Vec<Entry>> {
    let caller = |entry: &Entry| match run.item(entry.id)? {
        Item::Call(call) => call.caller,
        _ => None,
    };
    let callers: Vec<_> = entries.iter().map(caller).collect();
    // For each caller, its own span and those of its calls that are under way.
    let mut open: FxHashMap<_, Vec<Span>> =
        callers.iter().flatten().map(|&id| (id, Vec::new())).collect();
    for entry in entries.iter() {
        open.entry(entry.id).and_modify(|spans| spans.push(entry.span));
    }
    let (mut calls, mut callers) = (FxHashMap::<_, Vec<_>>::default(), callers.into_iter());
    entries.retain(|entry| {
        let Some(caller) = callers.next().flatten() else { return true };
        let spans = open.entry(caller).or_default();
        while spans.len() > 1 && spans.pop_if(|last| last.stop <= entry.span.start).is_some() {}
        let nests = spans.last().is_some_and(|last| last.encloses(entry.span));
        if nests {
            spans.push(entry.span);
            calls.entry(caller).or_default().push(*entry);
        }
        !nests
    });
    calls
}

fn write_row<'a>(
    sources: &Sources<'a>,
    out: &mut Sequence<'a>,
    parent: Track,
    name: &str,
    mut entries: Vec<Entry>,
) -> io::Result<()> {
    entries.sort_unstable_by_key(|entry| (entry.span.start, Reverse(entry.span.stop), entry.id));
    let calls = take_calls(sources.run, &mut entries);
    let mut tracks = vec![out.track(parent, name)?];
    let mut free = BinaryHeap::from([Reverse(0)]);
    let mut taken = BinaryHeap::<Reverse<(Nanos, usize)>>::new();
    for entry in &entries {
        while let Some(&Reverse((stop, lane))) = taken.peek()
            && stop <= entry.span.start
        {
            taken.pop();
            free.push(Reverse(lane));
        }
        let lane = free.pop().map_or(tracks.len(), |lane| lane.0);
        if lane == tracks.len() {
            tracks.push(out.track(parent, name)?);
        }
        taken.push(Reverse((entry.span.stop.max(entry.span.start + Nanos::TICK), lane)));
        let own = calls.get(&entry.id).map_or(&[][..], Vec::as_slice);
        out.nest(tracks[lane], sources.family(entry, own))?;
    }
    Ok(())
}

fn write_counter(
    sources: &Sources,
    out: &mut Sequence,
    parent: Track,
    at: MemoryIndex,
) -> io::Result<()> {
    let run = &sources.profile.run;
    let memory = &run.machine.memories[at];
    let description = match memory.static_capacity() {
        Some(capacity) => format!("The bytes in use, of {capacity}."),
        None => "The bytes in use. This memory has no fixed capacity.".into(),
    };
    let levels = sources.profile.occupancy[at].live.bare();
    out.counter(parent, &run.strings[memory.name], description, levels.points())
}

/// Writes a section as a group: its processors, a counter for each memory, and in groups of their
/// own the instances and the channels.
pub fn write_section<'a>(
    sources: &Sources<'a>,
    section: &Section,
    out: &mut Sequence<'a>,
) -> Result<(), Error> {
    let run = &sources.profile.run;
    let top = out.group(Track::RUN, &section.name())?;
    let (mut instances, mut channels) = (Vec::new(), Vec::new());
    for (place, entries) in rows(sources.run, &section.among(sources.views)?) {
        match place {
            RowId::Memory(at) => {
                write_counter(sources, out, top, at)?;
                instances.extend((!entries.is_empty()).then_some((place, entries)));
            }
            RowId::Channel(_) => channels.push((place, entries)),
            _ => write_row(sources, out, top, &place.name(run), entries)?,
        }
    }
    for (name, rows) in [("Instances", instances), ("Channels", channels)] {
        if !rows.is_empty() {
            let group = out.group(top, name)?;
            for (place, entries) in rows {
                write_row(sources, out, group, &place.name(run), entries)?;
            }
        }
    }
    Ok(())
}
