//! Which row of which node each item belongs on. That is not always the node that logged it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::analysis::time::Side;
use crate::link::{ChannelKey, Item, RunMetadata};
use crate::model::{MemoryIndex, NodeId, ProcessorIndex};

/// A row of the timeline. Processors and memories are given by their positions in the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum RowId {
    Processor(ProcessorIndex, Side),
    Memory(MemoryIndex),
    Channel(ChannelKey),
    /// A node's items that name no processor or memory.
    Unplaced(NodeId),
}

impl RowId {
    /// Its node; none for a text log's memory.
    pub fn node(self, run: &RunMetadata) -> Option<NodeId> {
        match self {
            Self::Processor(at, _) => Some(run.machine.processors[at].node),
            Self::Memory(at) => run.machine.memories[at].node(),
            Self::Channel(ChannelKey { node, .. }) | Self::Unplaced(node) => Some(node),
        }
    }

    /// Its name, which no other row has.
    pub fn name(self, run: &RunMetadata) -> Cow<'_, str> {
        match self {
            Self::Processor(at, side) => {
                let name = &run.strings[run.machine.processors[at].name];
                if side == Side::Host { name.into() } else { format!("{name} device").into() }
            }
            Self::Memory(at) => run.strings[run.machine.memories[at].name].into(),
            Self::Channel(key) => run.channel_name(&key).into(),
            Self::Unplaced(node) => format!("node {node} unplaced").into(),
        }
    }
}

/// Visits the rows that `item` is drawn on, the main one first.
#[inline]
pub fn each_row(run: &RunMetadata, item: &Item, mut visit: impl FnMut(RowId)) {
    let nowhere = RowId::Unplaced(item.node().unwrap_or(NodeId(0)));
    let on = |id, side| {
        run.machine.processor_position(id).map_or(nowhere, |at| RowId::Processor(at, side))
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
            transfer.channels().for_each(|(key, _)| visit(RowId::Channel(key)))
        }
        Item::Instance(instance) => visit(instance.memory.map_or(nowhere, RowId::Memory)),
    }
}
