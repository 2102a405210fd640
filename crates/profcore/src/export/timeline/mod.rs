//! Writes the data that the timeline viewer reads. docs/reference/formats.md describes the files.

mod activity;
mod details;
pub(crate) mod groups;
mod lanes;
mod pack;
mod relations;
pub(crate) mod rows;
pub(crate) mod sections;
mod styles;
mod tags;
mod tiles;

use std::collections::BTreeMap;
use std::io;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::sections::SendRemoteItems;

use self::activity::Activity;
use self::details::{CATEGORIES, CHUNK_ITEMS, Index, KEYS, Sources, TermCounts};
use self::groups::{Group, MACHINE_BINS};
use self::pack::{Out, Packer, blob, write_script};
use self::relations::Relations;
use self::sections::{Section, sections};
use super::all_views::AllViews;
use crate::analysis::{Exchanged, NodeView};
use crate::link::Run;
use crate::model::Error;

use self::tiles::{COLUMNS, Tile};
use crate::Profile;
use crate::analysis::memory::changes_of_holder;
use crate::analysis::time::{Causes, Segment, critical_path};
use crate::link::{Job, NodeContext};
use crate::model::{Nanos, NodeId, Span};
use crate::storage::{BlobRef, BlobStore};

const CHUNKS_IN_A_FILE: u64 = 4;
/// Small nodes share their files, until they have this many items together.
const BATCH_ITEMS: usize = 60_000;

/// Writes some sections' tiles into files of their own.
struct Batch<'a> {
    span: Span,
    /// What a first view needs: each section's outline, and its groups' coarsest tiles.
    top: Packer<'a>,
    deep: Packer<'a>,
}

impl<'a> Batch<'a> {
    fn new(out: Out<'a>, number: usize, span: Span) -> Self {
        Self {
            span,
            top: Packer::new(out, format!("top{number}")),
            deep: Packer::new(out, format!("deep{number}")),
        }
    }

    fn group(&mut self, mut group: Group) -> io::Result<Value> {
        group.bars.sort_unstable_by_key(|bar| (bar.lane, bar.span));
        let tiles = Tile::new(self.span, group.bars, &group.strips)?
            .store(Some(&mut self.top), &mut self.deep)?;
        let rows = group
            .rows
            .iter()
            .map(|row| json!({"name": row.name, "lanes": row.lanes, "strip": row.strip}));
        let strips = group.strips.iter().map(|strip| {
            json!({
                "unit": strip.unit,
                "top": strip.top,
                "topTime": strip.model.and_then(|_| strip.steps.peak_time()),
                "capacity": strip.capacity,
                "model": strip.model.map(|model| model.name()),
            })
        });
        let labels = group.labels.iter().zip(&group.classes);
        let labels = labels.map(|((name, note), (kind, tag))| json!([name, note, kind, tag]));
        Ok(json!({
            "name": group.name,
            "family": group.family.name(),
            "rows": Value::from_iter(rows),
            "strips": Value::from_iter(strips),
            "labels": Value::from_iter(labels),
            "isApplication": group.is_application,
            "tiles": tiles,
        }))
    }

    /// Writes a section, and returns its entry in the index.
    fn section<'g>(
        &mut self,
        name: String,
        node: Option<NodeId>,
        groups: impl Iterator<Item = Group<'g>>,
    ) -> io::Result<Value> {
        let mut activity = Activity::new(self.span);
        let groups = groups.inspect(|group| {
            if node.is_some() {
                activity.add(group)
            }
        });
        let groups = groups.map(|group| self.group(group)).collect::<io::Result<Vec<_>>>()?;
        let kinds = Value::from_iter(groups.iter().map(|group| group["name"].clone()));
        Ok(json!({
            "name": name,
            "node": node,
            "kinds": kinds,
            "activity": activity.finish(),
            "address": self.top.add(blob(&groups.into(), &[])?)?,
        }))
    }

    fn finish(mut self) -> io::Result<()> {
        self.top.flush().and(self.deep.flush())
    }
}

/// Has nodes draw a batch of their sections. There is a desk for each.
#[derive(Serialize, Deserialize)]
pub struct Tiles {
    number: usize,
    span: Span,
    sections: Vec<Section>,
    exchanged: Exchanged,
}

impl Job for Tiles {
    /// The sections' entries in the index as JSON, and each script with its name.
    type Output = (String, Vec<(String, BlobRef)>);
    const HAS_LARGE_OUTPUT: bool = true;

    fn run(&self, contexts: &[NodeContext], blobs: &BlobStore) -> Result<Self::Output, Error> {
        let scripts = Mutex::new(Vec::new());
        let out = |name: &str, text: String| {
            let script =
                (name.to_owned(), blobs.put_bytes(text.into_bytes()).map_err(io::Error::other)?);
            scripts.lock().unwrap_or_else(PoisonError::into_inner).push(script);
            Ok(())
        };
        let mut batch = Batch::new(&out, self.number, self.span);
        let mut entries = Vec::new();
        for (section, context) in self.sections.iter().zip(contexts) {
            let sheet = section.at(context, self.exchanged)?;
            entries.push(batch.section(section.name(), section.id, groups::of_section(&sheet))?);
        }
        batch.finish()?;
        let scripts = scripts.into_inner().unwrap_or_else(PoisonError::into_inner);
        Ok((Value::from(entries).to_string(), scripts))
    }
}

fn batches(sections: Vec<Section>) -> Vec<Vec<Section>> {
    let (mut batches, mut items) = (Vec::<Vec<_>>::new(), BATCH_ITEMS);
    for section in sections {
        if items >= BATCH_ITEMS {
            batches.push(Vec::new());
            items = 0;
        }
        items += section.item_count;
        let last = batches.len() - 1;
        batches[last].push(section);
    }
    batches
}

/// Writes every item's details, and two indexes: from each term to the chunks that have it, and
/// from each chunk to those with an item that waited for one of its own.
fn write_details(sources: &Sources, out: Out) -> io::Result<()> {
    let chunks = sources.whole.run.item_count().div_ceil(CHUNK_ITEMS);
    let write_file = |file: u64| {
        let numbers = file * CHUNKS_IN_A_FILE..chunks.min((file + 1) * CHUNKS_IN_A_FILE);
        let (blobs, indexes): (Vec<_>, Vec<_>) =
            numbers.map(|number| details::chunk(sources, number)).collect::<io::Result<_>>()?;
        write_script(out, &format!("items{file}"), &blobs).map(|()| indexes)
    };
    let files = (0..chunks.div_ceil(CHUNKS_IN_A_FILE))
        .into_par_iter()
        .map(write_file)
        .collect::<io::Result<Vec<_>>>()?;
    let mut index = BTreeMap::<_, (TermCounts, Vec<usize>)>::new();
    let mut waiters = vec![Vec::new(); chunks as usize];
    for (chunk, Index { terms, awaited }) in files.into_iter().flatten().enumerate() {
        for (term, finds) in terms {
            let (counts, chunks) = index.entry(term).or_default();
            counts.iter_mut().zip(finds).for_each(|(count, more)| *count += more);
            chunks.push(chunk);
        }
        awaited.into_iter().for_each(|cause| waiters[cause as usize].push(chunk));
    }
    let terms = index.into_iter().map(|(term, (counts, chunks))| json!([term, counts, chunks]));
    write_script(out, "terms", &[blob(&terms.collect(), &[])?])?;
    write_script(out, "waiters", &[blob(&json!(waiters), &[])?])
}

/// Writes what needs every node at hand: the details, and the section of the whole machine.
/// Returns the critical path.
fn write_whole(
    profile: &Profile,
    views: &AllViews,
    out: Out,
    batch: &mut Batch,
    entries: &mut Vec<Value>,
) -> Result<Vec<Segment>, Error> {
    let whole = views.nodes;
    let causes = &Causes::new(whole)?;
    let holders = || views.each.par_iter().flat_map_iter(|view| changes_of_holder(view.uses));
    let (path, (holders, relations)) = rayon::join(
        || critical_path(whole, causes),
        || (holders().collect::<Vec<_>>(), Relations::new(whole)),
    );
    let path = path?;
    write_details(
        &Sources { whole, views, causes, relations: &relations, holders: &holders },
        out,
    )?;
    let mut groups = Vec::from_iter((!path.is_empty()).then(|| groups::of_path(views, &path)));
    groups.extend(if whole.node_ranges.len() > 1 {
        groups::of_machine(profile)?
    } else {
        Vec::new()
    });
    if !groups.is_empty() {
        entries.push(batch.section("Machine".into(), None, groups.into_iter())?);
    }
    Ok(path)
}

/// Has the nodes draw their `sections`, and returns the entries of those in the index.
fn write_tiles(
    run: &Run,
    exchanged: Exchanged,
    out: Out,
    span: Span,
    sections: Vec<Section>,
) -> Result<Vec<Value>, Error> {
    let job = |(sections, number): (Vec<Section>, _)| {
        let hosts: Vec<_> = sections.iter().filter_map(|section| section.owner(run)).collect();
        (hosts, Tiles { number, span, sections, exchanged })
    };
    let jobs: Vec<_> = batches(sections).into_iter().zip(1..).map(job).collect();
    let jobs: Vec<_> = jobs.iter().map(|(hosts, job)| (&hosts[..], job)).collect();
    let mut entries = Vec::new();
    run.nodes.run_jobs(&jobs, |_, (json, scripts)| {
        entries.extend(serde_json::from_str::<Vec<Value>>(&json).map_err(io::Error::from)?);
        for (name, script) in scripts {
            out(&name, String::from_utf8_lossy(&run.nodes.blobs.get_bytes(&script)?).into_owned())?;
        }
        Ok(())
    })?;
    Ok(entries)
}

/// Gives `out` each of the timeline's scripts. The critical path is among them if the run was
/// read with its event graph.
pub fn timeline_scripts(profile: &Profile, out: Out) -> Result<(), Error> {
    let run = &profile.run;
    let Span { start, stop } = run.window.span;
    let span = Span::new(start, stop.max(start + Nanos::TICK));
    let (mut first, mut entries) = (Batch::new(out, 0, span), Vec::new());
    let path = AllViews::with(profile, |views| {
        write_whole(profile, views, out, &mut first, &mut entries)
    })?;
    let (exchanged, texts) = (profile.exchanged()?, run.text_context());
    let (of_nodes, others): (Vec<_>, _) =
        sections(profile, &path)?.into_iter().partition(|section| section.owner(run).is_some());
    for section in others {
        let sheet = section.alone(run, NodeView::new(&texts, exchanged)?)?;
        entries.push(first.section(section.name(), section.id, groups::of_section(&sheet))?);
    }
    first.finish()?;
    entries.extend(write_tiles(run, exchanged, out, span, of_nodes)?);

    let index = json!({
        "start": span.start,
        "stop": span.stop,
        "columns": COLUMNS,
        "items": run.item_count(),
        "chunkItems": CHUNK_ITEMS,
        "fileChunks": CHUNKS_IN_A_FILE,
        "keys": KEYS,
        "sorts": CATEGORIES,
        "machineBins": MACHINE_BINS,
        "hasGraph": !path.is_empty(),
        "largestPeak": profile.occupancy.iter().map(|held| held.peak).max(),
        "sections": entries,
    });
    Ok(write_script(out, "index", &[blob(&index, &[])?])?)
}
