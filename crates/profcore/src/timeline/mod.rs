//! Writes the data that the timeline viewer reads. docs/timeline.md describes the files.

mod activity;
mod details;
pub(crate) mod groups;
mod lanes;
mod pack;
mod relations;
pub(crate) mod sections;
mod tags;
mod tiles;

use std::collections::BTreeMap;
use std::io;

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde_json::{Value, json};

use self::activity::Activity;
use self::details::{CHUNK_ITEMS, Finds, Index, KEYS, SORTS, Sources};
use self::groups::{Group, MACHINE_BINS};
use self::pack::{Out, Packer, blob, write_script};
use self::relations::Relations;
use self::sections::{Section, sections};
use self::tags::Tags;
use self::tiles::{COLUMNS, Tile};
use crate::Profile;
use crate::memory::changes_of_holder;
use crate::model::{Nanos, NodeId, Span};
use crate::time::{Causes, critical_path};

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

fn batches(sections: Vec<Section<'_>>) -> Vec<Vec<Section<'_>>> {
    let (mut batches, mut items) = (Vec::<Vec<_>>::new(), BATCH_ITEMS);
    for section in sections {
        if items >= BATCH_ITEMS {
            batches.push(Vec::new());
            items = 0;
        }
        items += section.item_count();
        let last = batches.len() - 1;
        batches[last].push(section);
    }
    batches
}

/// Writes every item's details, and two indexes: from each term to the chunks that have it, and
/// from each chunk to those with an item that waited for one of its own.
fn write_details(sources: &Sources, out: Out) -> io::Result<()> {
    let chunks = sources.profile.run.item_count().div_ceil(CHUNK_ITEMS);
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
    let mut index = BTreeMap::<_, (Finds, Vec<usize>)>::new();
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

/// Gives `out` each of the timeline's scripts. The critical path is among them if the run was
/// read with its event graph.
pub fn timeline_scripts(profile: &Profile, out: Out) -> io::Result<()> {
    let run = &profile.run;
    let tags = Tags::of(profile);
    let path = {
        let causes = Causes::new(run);
        let (path, (holders, relations)) = rayon::join(
            || if causes.has_graph() { critical_path(profile, &causes) } else { Vec::new() },
            || (changes_of_holder(profile), Relations::new(run)),
        );
        write_details(
            &Sources { profile, causes: &causes, relations: &relations, holders: &holders, tags },
            out,
        )?;
        path
    };
    let on_path: FxHashSet<_> = path.iter().map(|stretch| stretch.item).collect();
    let span = Span::new(
        run.window.span.start,
        run.window.span.stop.max(run.window.span.start + Nanos::TICK),
    );

    let mut whole = Vec::from_iter((!path.is_empty()).then(|| groups::of_path(profile, &path)));
    whole.extend(if run.nodes.len() > 1 { groups::of_machine(profile) } else { Vec::new() });
    let (mut first, mut entries) = (Batch::new(out, 0, span), Vec::new());
    if !whole.is_empty() {
        entries.push(first.section("Machine".into(), None, whole.into_iter())?);
    }
    first.finish()?;

    let write_batch = |(number, sections): (usize, Vec<Section>)| {
        let mut batch = Batch::new(out, number + 1, span);
        let write = |section: &Section| {
            batch.section(
                section.name(),
                section.id,
                groups::of_section(profile, section, &on_path),
            )
        };
        let entries = sections.iter().map(write).collect::<io::Result<Vec<_>>>()?;
        batch.finish().map(|()| entries)
    };
    // A thread that waited for its tiles could start another batch, and so hold many in memory.
    let mut batches = batches(sections(profile)).into_iter().enumerate().peekable();
    while batches.peek().is_some() {
        let wave: Vec<_> = batches.by_ref().take(rayon::current_num_threads()).collect();
        entries.extend(
            wave.into_par_iter()
                .map(write_batch)
                .collect::<io::Result<Vec<_>>>()?
                .into_iter()
                .flatten(),
        );
    }

    let index = json!({
        "start": span.start,
        "stop": span.stop,
        "columns": COLUMNS,
        "items": run.item_count(),
        "chunkItems": CHUNK_ITEMS,
        "fileChunks": CHUNKS_IN_A_FILE,
        "keys": KEYS,
        "sorts": SORTS,
        "machineBins": MACHINE_BINS,
        "hasGraph": !path.is_empty(),
        "largestPeak": profile.occupancy().iter().map(|held| held.peak).max(),
        "sections": entries,
    });
    write_script(out, "index", &[blob(&index, &[])?])
}
