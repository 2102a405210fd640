//! Writes the sections' tiles in batches, each with scripts of its own, so that batches can run in
//! parallel or on a cluster. Small nodes share a batch, or a run would need thousands of files.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::activity::NodeActivity;
use super::groups::{self, Group};
use super::pack::{Out, Packer, blob};
use super::python;
use super::sections::{Section, SectionRows};
use super::tiles::Tile;
use crate::analysis::Exchanged;
use crate::link::{Job, NodeContext, Run};
use crate::model::{Error, NodeId, Span};
use crate::storage::{BlobRef, BlobStore};

/// A batch takes more sections until it has this many items.
const BATCH_ITEMS: usize = 60_000;

pub struct Batch<'a> {
    span: Span,
    /// Takes what a first view needs: each section's groups, and their coarsest tiles.
    top: Packer<'a>,
    /// Takes the finer tiles.
    deep: Packer<'a>,
    /// Each section's entry in the index.
    entries: Vec<Value>,
}

impl<'a> Batch<'a> {
    pub fn new(out: Out<'a>, number: usize, span: Span) -> Self {
        let [top, deep] = ["top", "deep"].map(|name| Packer::new(out, format!("{name}{number}")));
        Self { span, top, deep, entries: Vec::new() }
    }

    pub fn section_count(&self) -> usize {
        self.entries.len()
    }

    pub fn add_section(&mut self, rows: &SectionRows) -> io::Result<()> {
        let python = rows.node().and_then(python::group);
        let groups = python.into_iter().chain(groups::of_section(rows));
        self.add_groups(rows.section.name(), rows.section.node, groups)
    }

    /// Adds a section that is made of `groups`.
    pub fn add_groups<'g>(
        &mut self,
        name: String,
        node: Option<NodeId>,
        groups: impl Iterator<Item = Group<'g>>,
    ) -> io::Result<()> {
        let (mut activity, mut stored) = (NodeActivity::default(), Vec::new());
        for group in groups {
            if node.is_some() {
                activity.add(&group, self.span);
            }
            stored.push(self.store(group)?);
        }
        self.entries.push(json!({
            "name": name,
            "node": node,
            "kinds": Value::from_iter(stored.iter().map(|group| group["name"].clone())),
            "activity": activity.finish(),
            "address": self.top.add(blob(&stored.into(), &[])?)?,
        }));
        Ok(())
    }

    /// Stores a group's tiles, and returns the rest of the group as JSON.
    fn store(&mut self, mut group: Group) -> io::Result<Value> {
        group.bars.sort_unstable_by_key(|bar| (bar.lane, bar.span));
        let root = Tile::new(self.span, group.bars, &group.counters)?;
        let counters = group.counters.iter().map(|counter| {
            json!({
                "unit": counter.unit,
                "top": counter.max,
                "topTime": counter.model.and_then(|_| counter.steps.peak_time()),
                "capacity": counter.capacity,
                "model": counter.model.map(|model| model.name()),
            })
        });
        let labels = group.labels.iter();
        let labels = labels
            .map(|label| json!([label.name, label.note, label.kind, label.tag, label.caller]));
        Ok(json!({
            "name": group.name,
            "family": group.family,
            "rows": group.rows,
            "strips": Value::from_iter(counters),
            "labels": Value::from_iter(labels),
            "isApplication": group.is_application,
            "tiles": root.store(Some(&mut self.top), &mut self.deep)?,
        }))
    }

    /// Writes the last scripts, and returns the sections' entries in the index.
    pub fn finish(mut self) -> io::Result<Vec<Value>> {
        self.top.flush().and(self.deep.flush()).map(|()| self.entries)
    }
}

/// Makes one batch. It runs with the owner of each section as that section's context.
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

    fn run(&self, contexts: &[NodeContext], blobs: &BlobStore) -> Result<Self::Output, Error> {
        let scripts = Mutex::new(Vec::new());
        let out = |name: &str, text: Vec<u8>| {
            let script = blobs.put_bytes(text).map_err(io::Error::other)?;
            scripts.lock().unwrap_or_else(PoisonError::into_inner).push((name.to_owned(), script));
            Ok(())
        };
        let mut batch = Batch::new(&out, self.number, self.span);
        for (section, context) in self.sections.iter().zip(contexts) {
            batch.add_section(&section.rows_at_owner(context, self.exchanged)?)?;
        }
        let entries = Value::from(batch.finish()?).to_string();
        Ok((entries, scripts.into_inner().unwrap_or_else(PoisonError::into_inner)))
    }
}

/// Has the owners of `sections` make their tiles, and returns the sections' entries in the index.
pub fn write_on_nodes(
    run: &Run,
    exchanged: Exchanged,
    out: Out,
    span: Span,
    sections: Vec<Section>,
) -> Result<Vec<Value>, Error> {
    let (mut sections, mut jobs) = (sections.into_iter().peekable(), Vec::new());
    while sections.peek().is_some() {
        let mut job = Tiles { number: jobs.len() + 1, span, sections: Vec::new(), exchanged };
        let (mut owners, mut items) = (Vec::new(), 0);
        while let Some(section) = sections.next_if(|_| items < BATCH_ITEMS) {
            items += section.item_count;
            owners.extend(section.owner(run));
            job.sections.push(section);
        }
        jobs.push((owners, job));
    }
    let jobs: Vec<_> = jobs.iter().map(|(owners, job)| (&owners[..], job)).collect();
    let mut entries = Vec::new();
    run.nodes.run_jobs(&jobs, |_, (json, scripts)| {
        entries.extend(serde_json::from_str::<Vec<Value>>(&json).map_err(io::Error::from)?);
        for (name, script) in scripts {
            out(&name, Arc::unwrap_or_clone(run.nodes.blobs.get_bytes(&script)?).into_vec())?;
        }
        Ok(())
    })?;
    Ok(entries)
}
