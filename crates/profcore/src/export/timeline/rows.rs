//! Says which rows each item is drawn on. A GPU task is on its processor's host row and device row,
//! and a copy is on the row of each of its channels, which may be another node's.

use std::borrow::Cow;
use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use crate::analysis::time::Side;
use crate::link::{ChannelKey, Item, RunMetadata};
use crate::model::{ItemId, MemoryIndex, Nanos, NodeId, ProcKind, ProcessorIndex, Span};
use crate::storage::records::CallKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum RowId {
    Processor(ProcessorIndex, Side),
    Memory(MemoryIndex),
    Channel(ChannelKey),
    /// The row for a node's items that name no processor or memory.
    Unplaced(NodeId),
}

impl RowId {
    /// The row's node. A text log's memory has none.
    pub fn node(self, run: &RunMetadata) -> Option<NodeId> {
        match self {
            Self::Processor(at, _) => Some(run.machine.processors[at].node),
            Self::Memory(at) => run.machine.memories[at].node(),
            Self::Channel(ChannelKey { node, .. }) | Self::Unplaced(node) => Some(node),
        }
    }

    /// A name that no other row has.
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

    #[inline]
    pub fn is_device(self) -> bool {
        matches!(self, Self::Processor(_, Side::Device))
    }
}

/// Whether to draw how Legion works inside: its own tasks, and the calls of its mapper and runtime.
/// They are about 95% of the items, so a timeline without them can be far longer in the same bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Internals {
    /// Every item is drawn.
    #[default]
    Shown,
    /// Only the curves of busy processors tell of them, and there is no critical path.
    LeftOut,
}

impl Internals {
    #[inline]
    pub(crate) fn keep(self, item: &Item) -> bool {
        match item {
            _ if self == Self::Shown => true,
            Item::Work(work) => work.kind.is_task(),
            Item::Call(call) => !matches!(call.kind, CallKind::Mapper | CallKind::Runtime),
            Item::Transfer(_) | Item::Instance(_) => true,
        }
    }
}

/// The position of a kind of processor among the rows. The application's come first.
pub fn processor_rank(kind: Option<ProcKind>) -> usize {
    let order = [
        ProcKind::GPU,
        ProcKind::OPENMP,
        ProcKind::CPU,
        ProcKind::PYTHON,
        ProcKind::EXTERNAL,
        ProcKind::UTILITY,
    ];
    order.iter().position(|&known| Some(known) == kind).unwrap_or(order.len())
}

/// Visits the rows that `item` is drawn on, the main one first.
#[inline]
pub fn each_row(run: &RunMetadata, item: &Item, mut visit: impl FnMut(RowId)) {
    let unplaced = RowId::Unplaced(item.node().unwrap_or(NodeId(0)));
    let on = |id, side| {
        run.machine.processor_position(id).map_or(unplaced, |at| RowId::Processor(at, side))
    };
    match item {
        Item::Work(work) => {
            visit(on(work.processor, Side::Host));
            if work.device.is_some() && work.processor.is_some() {
                visit(on(work.processor, Side::Device));
            }
        }
        Item::Call(call) => visit(on(call.processor, Side::Host)),
        Item::Transfer(copy) => copy.channels().for_each(|(key, _)| visit(RowId::Channel(key))),
        Item::Instance(instance) => visit(instance.memory.map_or(unplaced, RowId::Memory)),
    }
}

#[inline]
pub fn main_row(run: &RunMetadata, item: &Item) -> Option<RowId> {
    let mut main = None;
    each_row(run, item, |row| main = main.or(Some(row)));
    main
}

/// An item on one of its rows.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Entry {
    pub span: Span,
    pub id: ItemId,
    /// For a call, the task that made it.
    pub caller: Option<ItemId>,
}

impl Entry {
    /// Returns none if the item has no times on this row, or lies outside the window.
    #[inline]
    pub fn new(run: &RunMetadata, id: ItemId, item: &Item, row: RowId) -> Option<Self> {
        let (span, caller) = match item {
            Item::Work(work) if row.is_device() => (work.device, None),
            Item::Call(call) => (call.span, call.caller),
            _ => (item.times().span, None),
        };
        Some(Self { span: span.filter(|_| run.window.keeps(span))?, id, caller })
    }

    /// Sorts entries by their starts, and an entry before those that it encloses.
    #[inline]
    pub fn order(&self) -> (Nanos, Reverse<Nanos>, ItemId) {
        (self.span.start, Reverse(self.span.stop), self.id)
    }
}
