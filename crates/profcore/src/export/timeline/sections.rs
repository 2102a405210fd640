//! Collects the rows of each node's section, and the items on them.
//!
//! A section should be drawn from one log, since a run's logs may not fit in memory together. But
//! some of its items are remote: node 1 may have logged a copy that is on a channel of node 0. So
//! each node first sends such items, with their styles, to the sections that show them.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::rows::{Entry, Internals, RowId, each_row};
use super::styles::BarStyle;
use super::tags::Tags;
use crate::Profile;
use crate::analysis::time::{BusyIntervals, Segment, Side};
use crate::analysis::{Exchanged, NodeView};
use crate::export::all_views::AllViews;
use crate::link::{LinkedNode, MapTask, NodeContext, Run, RunMetadata};
use crate::model::{Bytes, Error, ItemId, MemoryIndex, NodeId, Steps};
use crate::storage::{BlobRef, BlobStore};

/// The rows of one node, or of the text logs, without their items.
#[derive(Default, Serialize, Deserialize)]
pub struct Section {
    /// None for the section of the text logs.
    pub node: Option<NodeId>,
    is_loaded: bool,
    pub internals: Internals,
    /// How many items may be on its rows.
    pub item_count: usize,
    /// The rows that it has even if nothing is on them.
    fixed_rows: Vec<RowId>,
    /// The live bytes and the capacity of each of its memories.
    pub memories: BTreeMap<MemoryIndex, (Steps, Option<Bytes>)>,
    /// The node's own items that are on the critical path.
    on_path: FxHashSet<ItemId>,
    /// The lists of [`RemoteItem`]s that it was sent.
    remote_items: Vec<BlobRef>,
}

/// The run's sections: the text logs', each loaded node's, then any other node's that a copy
/// reached. The items of `path` are marked.
pub fn sections(profile: &Profile, path: Vec<Segment>) -> Result<Vec<Section>, Error> {
    let (run, mut sections) = (&profile.run, Sections::new());
    for log in &run.log_metadata {
        let section = sections.entry(Some(log.node)).or_default();
        (section.is_loaded, section.item_count) = (true, log.items + log.instances);
    }
    for Segment { item, .. } in path {
        if let Some(at) = run.node_of(item) {
            sections.entry(Some(run.log_metadata[at].node)).or_default().on_path.insert(item);
        }
    }
    add_remote_items(profile, &mut sections)?;
    add_fixed_rows(profile, &mut sections)?;
    let mut sections: Vec<_> =
        sections.into_iter().map(|(node, section)| Section { node, ..section }).collect();
    sections.sort_by_key(|section| section.node.is_some() && !section.is_loaded);
    Ok(sections)
}

type Sections = BTreeMap<Option<NodeId>, Section>;

fn add_remote_items(profile: &Profile, sections: &mut Sections) -> Result<(), Error> {
    let (run, exchanged) = (&profile.run, profile.exchanged()?);
    let task = |node, on_path| SendRemoteItems { node, on_path, exchanged };
    let tasks = Vec::from_iter(sections.iter().map(|(&node, own)| task(node, own.on_path.clone())));
    let mut receive = |sent: Vec<_>| {
        for (node, count, blob) in sent {
            let section = sections.entry(node).or_default();
            section.item_count += count;
            section.remote_items.push(blob);
        }
    };
    run.nodes.map_reduce_each(tasks.into_iter().enumerate(), |_, sent| receive(sent))?;
    task(None, FxHashSet::default()).map(&run.text_context()).map(receive)
}

/// Adds a row for each processor of a loaded node, and for each memory that ever held something.
fn add_fixed_rows(profile: &Profile, sections: &mut Sections) -> Result<(), Error> {
    let run = &profile.run;
    if run.texts.instances.all.iter().any(|allocation| allocation.memory.is_some()) {
        sections.entry(None).or_default();
    }
    for (at, processor) in run.machine.processors.entries().filter(|(_, each)| each.loaded) {
        let rows = &mut sections.entry(Some(processor.node)).or_default().fixed_rows;
        rows.push(RowId::Processor(at, Side::Host));
        rows.extend(profile.busy.has_device(run, at).then_some(RowId::Processor(at, Side::Device)));
    }
    let memories = || run.machine.memories.entries().zip(profile.occupancy.iter());
    for ((at, memory), _) in memories().filter(|(_, held)| held.live.peak > Bytes::ZERO) {
        sections.entry(memory.node()).or_default().fixed_rows.push(RowId::Memory(at));
    }
    for ((at, memory), held) in memories() {
        if let Some(section) = sections.get_mut(&memory.node()) {
            section
                .memories
                .insert(at, (held.live.whole(&run.nodes.blobs)?.into_owned(), held.capacity));
        }
    }
    Ok(())
}

/// An item on another node's row. It has no entry if it is outside the window.
type RemoteItem<'a> = (RowId, Option<Entry>, BarStyle<'a>);

/// Sends each of a node's items that is on another node's row to that node's section.
#[derive(Serialize, Deserialize)]
pub struct SendRemoteItems {
    node: Option<NodeId>,
    on_path: FxHashSet<ItemId>,
    exchanged: Exchanged,
}

impl MapTask for SendRemoteItems {
    /// For each section that gets some: its node, the number of items, and the items.
    type Partial = Vec<(Option<NodeId>, usize, BlobRef)>;

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let view @ NodeView { node, .. } = NodeView::new(context, self.exchanged)?;
        let (tags, mut sent) = (Tags::of(node), BTreeMap::<_, Vec<RemoteItem>>::new());
        for (id, item) in node.item_ids().filter_map(|id| Some((id, node.item(id)?))) {
            each_row(node, &item, |row| {
                if row.node(node) != self.node {
                    let style = BarStyle::of(view, tags, &item, row, self.on_path.contains(&id));
                    let entry = Entry::new(node, id, &item, row);
                    sent.entry(row.node(node)).or_default().push((row, entry, style));
                }
            });
        }
        let store = |(to, items): (_, Vec<_>)| Ok((to, items.len(), context.blobs.put(&items)?));
        sent.into_iter().map(store).collect()
    }
}

/// A section with its items at hand.
pub struct SectionRows<'a> {
    pub section: &'a Section,
    pub run: &'a RunMetadata,
    pub busy: BusyIntervals,
    /// The section's own log, if that is loaded.
    own: Option<(NodeView<'a>, &'a Tags)>,
    remote: FxHashMap<(ItemId, RowId), (Entry, BarStyle<'static>)>,
}

impl Section {
    pub fn name(&self) -> String {
        let note = if self.is_loaded { "" } else { " (not loaded)" };
        self.node.map_or("Watched memories".into(), |node| format!("Node {node}{note}"))
    }

    /// The position of the node that draws it; none for the text logs, or if no node is loaded.
    pub fn owner(&self, run: &RunMetadata) -> Option<usize> {
        self.node.filter(|_| !run.node_ranges.is_empty()).map(|node| run.owner(node))
    }

    /// Loads its items, when every node is at hand.
    pub fn rows<'a>(&'a self, views: &AllViews<'a>) -> Result<SectionRows<'a>, Error> {
        match self.owner(views.nodes) {
            Some(owner) => self.rows_at_owner(&views.nodes.contexts()[owner], views.exchanged),
            None => self.rows_without_owner(views.nodes.run, views.texts),
        }
    }

    pub fn rows_at_owner<'a>(
        &'a self,
        context: &'a NodeContext,
        exchanged: Exchanged,
    ) -> Result<SectionRows<'a>, Error> {
        let own = self.is_loaded.then(|| NodeView::new(context, exchanged)).transpose()?;
        let busy = BusyIntervals::owned_by(context, exchanged.busy_intervals)?;
        Ok(SectionRows { busy, ..self.load(context.metadata, context.blobs, own)? })
    }

    pub fn rows_without_owner<'a>(
        &'a self,
        run: &'a Run,
        texts: NodeView<'a>,
    ) -> Result<SectionRows<'a>, Error> {
        self.load(run, &run.nodes.blobs, self.node.is_none().then_some(texts))
    }

    fn load<'a>(
        &'a self,
        run: &'a RunMetadata,
        blobs: &BlobStore,
        own: Option<NodeView<'a>>,
    ) -> Result<SectionRows<'a>, Error> {
        let mut remote = FxHashMap::default();
        for blob in &self.remote_items {
            for (row, entry, style) in blobs.get::<Vec<RemoteItem>>(blob)? {
                remote.extend(entry.map(|entry| ((entry.id, row), (entry, style))));
            }
        }
        let own = own.map(|view| (view, Tags::of(view.node)));
        Ok(SectionRows { section: self, run, busy: BusyIntervals::default(), own, remote })
    }
}

impl SectionRows<'_> {
    /// The section's node, if its log is loaded.
    pub fn node(&self) -> Option<&LinkedNode> {
        self.own.filter(|_| self.section.node.is_some()).map(|(view, _)| view.node)
    }

    /// The items on each row, in no order.
    pub fn entries(&self) -> FxHashMap<RowId, Vec<Entry>> {
        let mut rows: FxHashMap<_, Vec<_>> =
            self.section.fixed_rows.iter().map(|&row| (row, Vec::new())).collect();
        if let Some((NodeView { node, .. }, _)) = self.own {
            let items = node.item_ids().filter_map(|id| Some((id, node.item(id)?)));
            for (id, item) in items.filter(|(_, item)| self.section.internals.keep(item)) {
                each_row(node, &item, |row| {
                    if let Some(entry) = Entry::new(node, id, &item, row)
                        && row.node(node) == self.section.node
                    {
                        rows.entry(row).or_default().push(entry);
                    }
                });
            }
        }
        for (&(_, row), &(entry, _)) in &self.remote {
            rows.entry(row).or_default().push(entry);
        }
        rows
    }

    #[inline]
    pub fn style(&self, id: ItemId, row: RowId) -> Option<BarStyle<'_>> {
        let own = self.own.and_then(|(view, tags)| {
            let item = view.node.item(id)?;
            Some(BarStyle::of(view, tags, &item, row, self.section.on_path.contains(&id)))
        });
        own.or_else(|| self.remote.get(&(id, row)).map(|(_, style)| style.borrowed()))
    }

    /// How often one of the section's own items waited.
    pub fn wait_count(&self, id: ItemId) -> usize {
        self.node().and_then(|node| Some(node.work_with_id(id)?.waits.len())).unwrap_or(0)
    }

    /// The bytes of an instance. This is much faster than making its style.
    pub fn size(&self, id: ItemId, row: RowId) -> Bytes {
        let own = self.own.and_then(|(view, _)| Some(view.node.instances.with_id(id)?.size));
        own.or_else(|| self.remote.get(&(id, row)).map(|(_, style)| style.size)).unwrap_or_default()
    }
}
