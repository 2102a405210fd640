//! Writes a section's rows as tracks. The slices of one track must nest, so a row takes a track for
//! each of its lanes. Those have one name, and so Perfetto draws them as one row again.

use std::io;

use rustc_hash::FxHashMap;

use super::sequence::{Sequence, Track};
use super::slices::Sources;
use crate::export::timeline::lanes::stack;
use crate::export::timeline::rows::{Entry, RowId, processor_rank};
use crate::export::timeline::sections::Section;
use crate::model::{Error, ItemId, ProcKind, Span};

/// Writes a section as a group: its processors, a counter for each memory, and in groups of their
/// own the instances and the channels.
pub fn write_section<'a>(
    sources: &Sources<'a>,
    section: &Section,
    out: &mut Sequence<'a>,
) -> Result<(), Error> {
    let (profile, run) = (sources.views.profile, sources.views.nodes);
    let mut rows = Vec::from_iter(section.rows(sources.views)?.entries());
    // The application's processors come first, and the runtime's follow in order of their ids.
    let runtime = processor_rank(Some(ProcKind::PYTHON)) + 1;
    rows.sort_by_key(|&(row, _)| match row {
        RowId::Processor(at, _) => {
            (processor_rank(run.machine.processors[at].kind).min(runtime), row)
        }
        RowId::Unplaced(_) => (runtime, row),
        RowId::Memory(_) | RowId::Channel(_) => (runtime + 1, row),
    });

    let top = out.group(Track::RUN, &section.name())?;
    let (mut instances, mut channels) = (Vec::new(), Vec::new());
    for (row, entries) in rows {
        match row {
            RowId::Memory(at) => {
                let description = match run.machine.memories[at].static_capacity() {
                    Some(capacity) => format!("The bytes in use, of {capacity}."),
                    None => "The bytes in use. This memory has no fixed capacity.".into(),
                };
                let live = profile.occupancy[at].live.whole(&profile.run.nodes.blobs)?;
                out.counter(top, &row.name(run), description, &live)?;
                instances.extend((!entries.is_empty()).then_some((row, entries)));
            }
            RowId::Channel(_) => channels.push((row, entries)),
            _ => write_row(sources, out, top, row, entries)?,
        }
    }
    for (name, rows) in [("Instances", instances), ("Channels", channels)] {
        if !rows.is_empty() {
            let group = out.group(top, name)?;
            for (row, entries) in rows {
                write_row(sources, out, group, row, entries)?;
            }
        }
    }
    Ok(())
}

fn write_row<'a>(
    sources: &Sources<'a>,
    out: &mut Sequence<'a>,
    parent: Track,
    row: RowId,
    mut entries: Vec<Entry>,
) -> io::Result<()> {
    let run = sources.views.nodes;
    entries.iter_mut().for_each(|entry| entry.span = entry.span.clip(run.window.span));
    let (name, calls) = (row.name(run), take_nested_calls(&mut entries));
    let mut tracks = vec![out.track(parent, &name)?];
    for (entry, lane) in stack(&mut entries) {
        if lane as usize == tracks.len() {
            tracks.push(out.track(parent, &name)?);
        }
        let calls = calls.get(&entry.id).map_or(&[][..], Vec::as_slice);
        out.nest(tracks[lane as usize], sources.nested_slices(row, &entry, calls))?;
    }
    Ok(())
}

/// Takes out of `entries` the calls that nest in their task and in each other, and returns them by
/// task. Any other call stays, and from then on has no caller.
fn take_nested_calls(entries: &mut Vec<Entry>) -> FxHashMap<ItemId, Vec<Entry>> {
    entries.sort_unstable_by_key(Entry::order);
    // For each caller, this holds its own span and those of its calls that are under way.
    let mut open: FxHashMap<_, Vec<Span>> =
        entries.iter().filter_map(|entry| Some((entry.caller?, Vec::new()))).collect();
    for entry in entries.iter() {
        open.entry(entry.id).and_modify(|spans| spans.push(entry.span));
    }
    let mut calls = FxHashMap::<_, Vec<_>>::default();
    entries.retain_mut(|entry| {
        let Some(caller) = entry.caller.take() else { return true };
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
