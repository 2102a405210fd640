//! Writes the data that the timeline viewer reads. docs/reference/formats.md describes the files.
//!
//! The timeline has a section for each node. A section has [`groups`], such as its GPUs, and a
//! group has [`rows`] and counters. A row stacks its items in [`lanes`], where they are drawn as
//! bars. A run can have more bars than a browser can hold, so each group is cut into [`tiles`],
//! and the viewer loads only those that it shows. It loads the items' [`details`] in [`chunks`].

mod activity;
mod batches;
mod chunks;
mod details;
pub(super) mod groups;
pub(super) mod lanes;
mod pack;
mod python;
mod relations;
pub(super) mod rows;
pub(super) mod sections;
pub(super) mod styles;
mod tags;
mod tiles;

use serde_json::{Value, json};

pub(crate) use self::batches::Tiles;
pub use self::rows::Internals;
pub(crate) use self::sections::SendRemoteItems;

use self::batches::Batch;
use self::details::Sources;
use self::pack::{Out, blob, write_script};
use self::relations::Relations;
use super::all_views::AllViews;
use crate::Profile;
use crate::analysis::NodeView;
use crate::analysis::time::{Causes, Segment, critical_path};
use crate::link::{Frame, RunMetadata};
use crate::model::{Error, Nanos, Span};

/// Gives `out` each of the timeline's scripts. The critical path is among them if the run was
/// read with its event graph, and the `internals` are shown.
pub fn timeline_scripts(profile: &Profile, internals: Internals, out: Out) -> Result<(), Error> {
    let run = &profile.run;
    let Span { start, stop } = run.window.span;
    let span = Span::new(start, stop.max(start + Nanos::TICK));
    let mut batch = Batch::new(out, 0, span);
    let path =
        AllViews::with(profile, |views| write_across_nodes(views, internals, out, &mut batch))?;
    let machine_sections = batch.section_count();

    let (exchanged, texts) = (profile.exchanged()?, run.text_context());
    let mut sections = sections::sections(profile, path)?;
    sections.iter_mut().for_each(|section| section.internals = internals);
    let (owned, unowned): (Vec<_>, _) =
        sections.into_iter().partition(|section| section.owner(run).is_some());
    for section in unowned {
        batch.add_section(&section.rows_without_owner(run, NodeView::new(&texts, exchanged)?)?)?;
    }
    let mut entries = batch.finish()?;
    // The text logs' memories are context, so they come after the nodes.
    let of_texts = entries.split_off(machine_sections);
    entries.extend(batches::write_on_nodes(run, exchanged, out, span, owned)?);
    entries.extend(of_texts);
    Ok(write_script(out, "index", &[blob(&index(profile, span, internals, entries), &[])?])?)
}

/// Writes what needs every node at once: the items' details, and the section of the whole machine.
/// Returns the critical path.
fn write_across_nodes(
    views: &AllViews,
    internals: Internals,
    out: Out,
    batch: &mut Batch,
) -> Result<Vec<Segment>, Error> {
    let causes = &Causes::new(views.nodes)?;
    let path = || match internals {
        Internals::Shown => critical_path(views.nodes, causes),
        Internals::LeftOut => Ok(Vec::new()),
    };
    let write_details = || {
        let sources = Sources { views, causes, relations: &Relations::new(views), internals };
        chunks::write(views.nodes.run.item_count(), out, |ids| sources.chunk(ids))
    };
    let (path, written) = rayon::join(path, write_details);
    let (path, ()) = (path?, written?);

    let mut groups = Vec::from_iter((!path.is_empty()).then(|| groups::of_path(views, &path)));
    if views.nodes.node_ranges.len() > 1 {
        groups.extend(groups::of_machine(views.profile)?);
    }
    if !groups.is_empty() {
        batch.add_groups("Machine".into(), None, groups.into_iter())?;
    }
    Ok(path)
}

/// The line, the function and the caller of each recorded call stack, and null for any other.
fn stacks(run: &RunMetadata) -> Vec<Value> {
    let frames = run.places().stacks.iter();
    let frame = |frame: &Frame| {
        let function = run.strings.get(frame.function);
        json!(function.map(|function| (&run.strings[frame.source], function, frame.caller)))
    };
    if run.places().has_recorded_stacks() { frames.map(frame).collect() } else { Vec::new() }
}

/// What the viewer loads first.
fn index(profile: &Profile, span: Span, internals: Internals, sections: Vec<Value>) -> Value {
    json!({
        "start": span.start,
        "stop": span.stop,
        "columns": tiles::COLUMNS,
        "items": profile.run.item_count(),
        "chunkItems": chunks::CHUNK_ITEMS,
        "fileChunks": chunks::FILE_CHUNKS,
        "keys": chunks::KEYS,
        "sorts": chunks::CATEGORIES,
        "machineBins": groups::MACHINE_BINS,
        "isLegate": profile.run.is_legate,
        "hasGraph": profile.run.log_metadata.iter().any(|log| log.has_graph),
        "lacksInternals": internals == Internals::LeftOut,
        "largestPeak": profile.occupancy.iter().map(|memory| memory.live.peak).max(),
        "sections": sections,
        "stacks": stacks(&profile.run),
    })
}
