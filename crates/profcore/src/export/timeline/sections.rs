//! The rows of each node, and the items on them. A node mails any item that belongs on another's
//! rows, ready to be drawn, so each section needs only one log.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::lanes::Entry;
use super::rows::{RowId, each_row};
use super::styles::BarStyle;
use super::tags::Tags;
use crate::Profile;
use crate::analysis::time::{BusyIntervals, Segment, Side};
use crate::analysis::{Exchanged, NodeView};
use crate::export::all_views::AllViews;
use crate::link::{Item, MapTask, NodeContext, Run, RunMetadata};
use crate::model::{Bytes, Error, ItemId, MemoryIndex, NodeId, Steps};
use crate::storage::{BlobRef, BlobStore};

/// An item on a row of another node than its own. It has no entry if it is outside the window.
type Stray<'a> = (ItemId, RowId, Option<Entry>, BarStyle<'a>);

#[inline]
fn entry(run: &RunMetadata, id: ItemId, item: &Item, place: RowId) -> Option<Entry> {
    let (span, caller) = match (item, place) {
        (Item::Work(work), RowId::Processor(_, Side::Device)) => (work.device, None),
        (Item::Call(call), _) => (call.span, call.caller),
        _ => (item.times().span, None),
    };
    Some(Entry { span: span.filter(|_| run.window.keeps(span))?, id, caller })
}

/// Has a node mail its strays, given its items that are on the critical path.
#[derive(Serialize, Deserialize)]
pub struct SendRemoteItems {
    /// The node whose section its own items are in; none for the text logs.
    own: Option<NodeId>,
    on_path: FxHashSet<ItemId>,
    exchanged: Exchanged,
}

impl MapTask for SendRemoteItems {
    /// For each section, how many it gets, and those.
    type Partial = Vec<(Option<NodeId>, usize, BlobRef)>;

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let view = NodeView::new(context, self.exchanged)?;
        let (run, own) = (view.node, self.own);
        let (tags, mut found) = (Tags::of(run), BTreeMap::<_, Vec<Stray>>::new());
        for (id, item) in run.item_ids().filter_map(|id| Some((id, run.item(id)?))) {
            each_row(run, &item, |place| {
                if place.node(run) != own {
                    let look = BarStyle::new(view, tags, &item, place, self.on_path.contains(&id));
                    let stray = (id, place, entry(run, id, &item, place), look);
                    found.entry(place.node(run)).or_default().push(stray);
                }
            });
        }
        let store =
            |(node, strays): (_, Vec<_>)| Ok((node, strays.len(), context.blobs.put(&strays)?));
        found.into_iter().map(store).collect()
    }
}

/// The rows of one node, or of the text logs.
#[derive(Default, Serialize, Deserialize)]
pub struct Section {
    pub id: Option<NodeId>,
    is_loaded: bool,
    /// How many items may be on its rows.
    pub item_count: usize,
    /// The rows that it has even if nothing is on them.
    pub fixed: Vec<RowId>,
    /// The live bytes and the capacity of each of its memories.
    pub memories: BTreeMap<MemoryIndex, (Steps, Option<Bytes>)>,
    /// Its own items that are on the critical path.
    on_path: FxHashSet<ItemId>,
    strays: Vec<BlobRef>,
}

/// A section with all that is on it at hand.
pub struct SectionRows<'a> {
    pub section: &'a Section,
    pub common: &'a RunMetadata,
    /// When its processors worked.
    pub shifts: BusyIntervals,
    own: Option<(NodeView<'a>, &'a Tags)>,
    strays: FxHashMap<(ItemId, RowId), (Entry, BarStyle<'static>)>,
}

impl Section {
    pub fn name(&self) -> String {
        let note = if self.is_loaded { "" } else { " (not loaded)" };
        self.id.map_or("Watched memories".into(), |id| format!("Node {id}{note}"))
    }

    /// The position of the node that draws it; none for the text logs', or if no node is loaded.
    pub fn owner(&self, run: &RunMetadata) -> Option<usize> {
        self.id.filter(|_| !run.node_ranges.is_empty()).map(|id| run.owner(id))
    }

    fn sheet<'a>(
        &'a self,
        common: &'a RunMetadata,
        blobs: &BlobStore,
        own: Option<NodeView<'a>>,
        shifts: BusyIntervals,
    ) -> Result<SectionRows<'a>, Error> {
        let mut strays = FxHashMap::default();
        for blob in &self.strays {
            for (id, place, entry, look) in blobs.get::<Vec<Stray>>(blob)? {
                strays.extend(entry.map(|entry| ((id, place), (entry, look))));
            }
        }
        let own = own.map(|view| (view, Tags::of(view.node)));
        Ok(SectionRows { section: self, common, shifts, own, strays })
    }

    /// Its sheet, given the node that draws it.
    pub fn at<'a>(
        &'a self,
        context: &'a NodeContext,
        exchanged: Exchanged,
    ) -> Result<SectionRows<'a>, Error> {
        let own = self.is_loaded.then(|| NodeView::new(context, exchanged)).transpose()?;
        let shifts = BusyIntervals::owned_by(context, exchanged.busy_intervals)?;
        self.sheet(context.metadata, context.blobs, own, shifts)
    }

    /// Its sheet if no node draws it, given the view of the text logs.
    pub fn alone<'a>(
        &'a self,
        run: &'a Run,
        texts: NodeView<'a>,
    ) -> Result<SectionRows<'a>, Error> {
        let own = self.id.is_none().then_some(texts);
        self.sheet(run, &run.nodes.blobs, own, BusyIntervals::default())
    }

    /// Its sheet, given every node.
    pub fn among<'a>(&'a self, views: &AllViews<'a>) -> Result<SectionRows<'a>, Error> {
        match self.owner(views.nodes) {
            Some(owner) => self.at(&views.nodes.contexts()[owner], views.exchanged),
            None => self.alone(views.nodes.run, views.texts),
        }
    }
}

impl SectionRows<'_> {
    /// The items that may be on its rows.
    pub fn items(&self) -> impl Iterator<Item = ItemId> + '_ {
        let mut strays: Vec<_> = self.strays.keys().map(|key| key.0).collect();
        strays.sort_unstable();
        strays.dedup();
        self.own.iter().flat_map(|(view, _)| view.node.item_ids()).chain(strays)
    }

    /// What is on each of its rows.
    pub fn rows(&self) -> FxHashMap<RowId, Vec<Entry>> {
        let mut rows: FxHashMap<_, Vec<_>> =
            self.section.fixed.iter().map(|&place| (place, Vec::new())).collect();
        if let Some((NodeView { node: run, .. }, _)) = self.own {
            for (id, item) in run.item_ids().filter_map(|id| Some((id, run.item(id)?))) {
                each_row(run, &item, |place| {
                    if let Some(entry) =
                        entry(run, id, &item, place).filter(|_| place.node(run) == self.section.id)
                    {
                        rows.entry(place).or_default().push(entry);
                    }
                });
            }
        }
        self.strays.iter().for_each(|(key, stray)| rows.entry(key.1).or_default().push(stray.0));
        rows
    }

    /// What an item looks like on one of its rows.
    #[inline]
    pub fn look(&self, id: ItemId, place: RowId) -> Option<BarStyle<'_>> {
        let own = self.own.and_then(|(view, tags)| {
            Some(BarStyle::new(
                view,
                tags,
                &view.node.item(id)?,
                place,
                self.section.on_path.contains(&id),
            ))
        });
        own.or_else(|| Some(self.strays.get(&(id, place))?.1.borrowed()))
    }

    /// The bytes of an instance on one of its rows.
    pub fn size(&self, id: ItemId, place: RowId) -> Bytes {
        let own =
            self.own.and_then(|(view, _)| view.node.instances.with_id(id)).map(|own| own.size);
        own.or_else(|| Some(self.strays.get(&(id, place))?.1.size)).unwrap_or_default()
    }
}

/// The run's sections: the text logs', each loaded node's, then any other node's that a copy
/// reached. The items of `path` are marked.
pub fn sections(profile: &Profile, path: &[Segment]) -> Result<Vec<Section>, Error> {
    let (run, mut sections) = (&profile.run, BTreeMap::<_, Section>::new());
    for head in &run.log_metadata {
        let item_count = head.items + head.instances;
        sections
            .insert(Some(head.node), Section { is_loaded: true, item_count, ..Section::default() });
    }
    for (at, id) in
        path.iter().filter_map(|stretch| Some((run.node_of(stretch.item)?, stretch.item)))
    {
        sections.entry(Some(run.log_metadata[at].node)).or_default().on_path.insert(id);
    }
    let exchanged = profile.exchanged()?;
    let tasks: Vec<_> = sections
        .iter()
        .map(|(id, own)| SendRemoteItems { own: *id, on_path: own.on_path.clone(), exchanged })
        .collect();
    let mut take = |blobs: Vec<_>| {
        for (node, count, blob) in blobs {
            let section = sections.entry(node).or_default();
            section.item_count += count;
            section.strays.push(blob);
        }
    };
    run.nodes.map_reduce_each(tasks.into_iter().enumerate(), |_, blobs| take(blobs))?;
    take(
        SendRemoteItems { own: None, on_path: FxHashSet::default(), exchanged }
            .map(&run.text_context())?,
    );

    if run.texts.instances.all.iter().any(|allocation| allocation.memory.is_some()) {
        sections.entry(None).or_default();
    }
    for (at, processor) in
        run.machine.processors.entries().filter(|(_, processor)| processor.loaded)
    {
        let sides = [Side::Host, Side::Device]
            .into_iter()
            .take(1 + usize::from(profile.busy.has_device(&profile.run, at)));
        let fixed = &mut sections.entry(Some(processor.node)).or_default().fixed;
        fixed.extend(sides.map(|side| RowId::Processor(at, side)));
    }
    let memories = || run.machine.memories.entries().zip(profile.occupancy.iter());
    for ((at, memory), _) in memories().filter(|(_, held)| held.peak > Bytes::ZERO) {
        sections.entry(memory.node()).or_default().fixed.push(RowId::Memory(at));
    }
    for ((at, memory), held) in memories() {
        if let Some(section) = sections.get_mut(&memory.node()) {
            section.memories.insert(at, (held.live.clone(), held.capacity));
        }
    }
    let mut sections: Vec<_> =
        sections.into_iter().map(|(id, section)| Section { id, ..section }).collect();
    sections.sort_by_key(|section| section.id.is_some() && !section.is_loaded);
    Ok(sections)
}
