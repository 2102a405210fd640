//! Which row of which node each item belongs on. That is not always the node that logged it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rayon::prelude::*;

use crate::Profile;
use crate::model::{Bytes, ItemId, MemoryIndex, NodeId, ProcessorIndex};
use crate::node::{ChannelKey, Node};
use crate::run::{Item, Run};
use crate::time::Side;

/// A row of the timeline. Processors and memories are given by their positions in the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    Processor(ProcessorIndex, Side),
    Memory(MemoryIndex),
    Channel(ChannelKey),
    /// A node's items that name no processor or memory.
    Nowhere(NodeId),
}

impl Place {
    /// Its node; none for a text log's memory.
    pub fn node(self, run: &Run) -> Option<NodeId> {
        match self {
            Self::Processor(at, _) => Some(run.machine.processors[at].node),
            Self::Memory(at) => run.machine.memories[at].node(),
            Self::Channel(ChannelKey { node, .. }) | Self::Nowhere(node) => Some(node),
        }
    }

    /// Its name, which no other row has.
    pub fn name(self, run: &Run) -> Cow<'_, str> {
        match self {
            Self::Processor(at, side) => {
                let name = &run.strings[run.machine.processors[at].name];
                if side == Side::Host { name.into() } else { format!("{name} device").into() }
            }
            Self::Memory(at) => run.strings[run.machine.memories[at].name].into(),
            Self::Channel(key) => run.channel_name(&key).into(),
            Self::Nowhere(node) => format!("node {node} unplaced").into(),
        }
    }
}

/// Visits the rows that `item` is drawn on, the main one first.
#[inline]
pub fn each_place(run: &Run, item: &Item, mut visit: impl FnMut(Place)) {
    let nowhere = Place::Nowhere(item.node().unwrap_or(NodeId(0)));
    let on = |id, side| {
        run.machine.processor_position(id).map_or(nowhere, |at| Place::Processor(at, side))
    };
    match item {
        Item::Work(work) => {
            visit(on(work.processor, Side::Host));
            if work.device.is_some() && work.processor.is_some() {
                visit(on(work.processor, Side::Device));
            }
        }
        Item::Call(call) => visit(on(call.processor, Side::Host)),
        Item::Transfer(transfer) => {
            transfer.channels().for_each(|(key, _)| visit(Place::Channel(key)))
        }
        Item::Instance(instance) => visit(instance.memory.map_or(nowhere, Place::Memory)),
    }
}

/// The rows of one node, or of the text logs.
#[derive(Default)]
pub struct Section<'a> {
    pub id: Option<NodeId>,
    log: Option<&'a Node>,
    /// Its instances, and the items that other nodes logged.
    others: Vec<ItemId>,
    /// The rows that it has even if nothing is on them.
    pub fixed: Vec<Place>,
}

impl Section<'_> {
    pub fn name(&self) -> String {
        let note = if self.log.is_none() { " (not loaded)" } else { "" };
        self.id.map_or("Watched memories".into(), |id| format!("Node {id}{note}"))
    }

    /// How many items may be on its rows.
    pub fn item_count(&self) -> usize {
        self.log.map_or(0, |node| node.item_ids().size_hint().0) + self.others.len()
    }

    /// The items that may be on its rows.
    pub fn items(&self) -> impl Iterator<Item = ItemId> + '_ {
        self.log.into_iter().flat_map(Node::item_ids).chain(self.others.iter().copied())
    }
}

/// The run's sections: the text logs', each loaded node's, then any other node's that a copy reached.
pub fn sections(profile: &Profile) -> Vec<Section<'_>> {
    let run = &profile.run;
    let strays = |own: Option<NodeId>, ids: &mut dyn Iterator<Item = ItemId>| {
        let mut found = Vec::new();
        for (id, item) in ids.filter_map(|id| Some((id, run.item(id)?))) {
            each_place(run, &item, |place| {
                let stray = (place.node(run), id);
                if (own.is_none() || stray.0 != own)
                    && !found
                        .iter()
                        .rev()
                        .take_while(|last: &&(_, _)| last.1 == id)
                        .any(|last| *last == stray)
                {
                    found.push(stray);
                }
            });
        }
        found
    };
    let mut parts: Vec<_> =
        run.nodes.par_iter().map(|node| strays(Some(node.id), &mut node.item_ids())).collect();
    parts.push(strays(None, &mut run.instances.all.iter().map(|instance| instance.id)));

    let mut sections = BTreeMap::<_, Section>::new();
    parts
        .into_iter()
        .flatten()
        .for_each(|(node, id)| sections.entry(node).or_default().others.push(id));
    run.nodes.iter().for_each(|node| sections.entry(Some(node.id)).or_default().log = Some(node));
    for (at, processor) in
        run.machine.processors.entries().filter(|(_, processor)| processor.loaded)
    {
        let sides =
            [Side::Host, Side::Device].into_iter().take(1 + usize::from(profile.has_device(at)));
        sections
            .entry(Some(processor.node))
            .or_default()
            .fixed
            .extend(sides.map(|side| Place::Processor(at, side)));
    }
    for (at, memory) in
        run.machine.memories.entries().filter(|&(at, _)| profile.occupancy()[at].peak > Bytes::ZERO)
    {
        sections.entry(memory.node()).or_default().fixed.push(Place::Memory(at));
    }
    let mut sections: Vec<_> =
        sections.into_iter().map(|(id, section)| Section { id, ..section }).collect();
    sections.sort_by_key(|section| section.id.is_some() && section.log.is_none());
    sections
}
