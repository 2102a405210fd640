//! Finds the records that define an event, so that the critical path can be followed.
//!
//! Records name their preconditions by event id. The record that says what triggers an event may be
//! in any node's log. So each node sends its definitions to the event's owner, the node that made
//! the id, and the owner builds an [`EventIndex`] of them when one is first looked up.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::event_index::{EventIndex, Slot};
use super::{AllNodes, LocalNode, MapTask, NodeContext, Outbox, Shuffled};
use crate::model::{Error, EventId, ItemId, try_init};
use crate::storage::records::{EventMerge, EventTrigger, InstanceEvent, TimedEvent, Transfer};

/// A record that defines an event: an item, or a row of the event graph's table of that name, given
/// as its node's position and its row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Definition {
    /// The event fires when this item finishes or, for an instance, is destroyed.
    Item(ItemId),
    Merge(usize, usize),
    Trigger(usize, usize),
    Instance(usize, usize),
    Timed(usize, usize),
}

impl Definition {
    /// A packed definition has the row in its lowest bits, then the node, and then the variant.
    const NODE_SHIFT: u32 = 36;
    const TAG_SHIFT: u32 = 56;

    /// The same in the low 59 bits of a number that is never 0.
    pub fn pack(self) -> u64 {
        let place = |tag: u64, node: usize, row: usize| {
            tag << Self::TAG_SHIFT | (node as u64) << Self::NODE_SHIFT | row as u64
        };
        match self {
            Self::Item(id) => 1 << Self::TAG_SHIFT | id.0,
            Self::Merge(node, row) => place(2, node, row),
            Self::Trigger(node, row) => place(3, node, row),
            Self::Instance(node, row) => place(4, node, row),
            Self::Timed(node, row) => place(5, node, row),
        }
    }

    pub fn unpack(bits: u64) -> Option<Self> {
        let rest = bits & ((1 << Self::TAG_SHIFT) - 1);
        let node = (rest >> Self::NODE_SHIFT) as usize;
        let row = (rest & ((1 << Self::NODE_SHIFT) - 1)) as usize;
        Some(match bits >> Self::TAG_SHIFT & 7 {
            1 => Self::Item(ItemId(rest)),
            2 => Self::Merge(node, row),
            3 => Self::Trigger(node, row),
            4 => Self::Instance(node, row),
            5 => Self::Timed(node, row),
            _ => return None,
        })
    }
}

/// An event's bits and its packed definition.
type Entry = (u64, u64);

/// Indexes the events that a node owns. An event's definitions are in the order of its own log, then
/// of the other logs, and last of instances.
fn index(context: &NodeContext, from_others: Shuffled<Definitions>) -> Result<EventIndex, Error> {
    let node = &context.linked()?.local;
    let messages = context.receive(from_others).collect::<Result<Vec<_>, _>>()?;
    let events = messages.iter().flat_map(|message| &message.events);
    let remote = events.chain(messages.iter().flat_map(|message| &message.instances));
    Ok(EventIndex::new(|visit| {
        definitions(node, context.position(), |event, definition| {
            if let Some(event) = event.filter(|event| event.node() == node.id) {
                visit(event.bits(), definition.pack());
            }
        });
        remote.clone().for_each(|&(event, definition)| visit(event, definition));
    }))
}

/// What a node's log defines of the events that another node owns, and of any instance.
#[derive(Default, Serialize, Deserialize)]
pub struct Definitions {
    events: Vec<Entry>,
    instances: Vec<Entry>,
}

/// Has a node send its definitions to the events' owners.
#[derive(Serialize, Deserialize)]
pub struct SendDefinitions;

impl MapTask for SendDefinitions {
    type Partial = Outbox<Definitions>;
    const NEEDS_EVENTS: bool = true;

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let (node, mut messages) = (context.linked()?, BTreeMap::<_, Definitions>::new());
        definitions(&node.local, context.position(), |event, definition| {
            if let Some(event) = event.filter(|event| event.node() != node.local.id) {
                let events = &mut messages.entry(node.owner(event.node())).or_default().events;
                events.push((event.bits(), definition.pack()));
            }
        });
        for (uid, id) in node.instances.own().iter().filter_map(|own| Some((own.uid()?, own.id))) {
            let instances = &mut messages.entry(node.owner(uid.node())).or_default().instances;
            instances.push((uid.bits(), Definition::Item(id).pack()));
        }
        context.send(messages)
    }
}

/// Every event that a loaded record defines. A node's are indexed when one is first looked up.
pub struct Events<'a> {
    nodes: &'a AllNodes<'a>,
    from_others: Shuffled<Definitions>,
    indexes: Vec<OnceLock<EventIndex>>,
    /// Whether the event graph was logged and read.
    pub has_graph: bool,
}

/// Visits each event that the node at position `at` defines.
fn definitions(node: &LocalNode, at: usize, mut add: impl FnMut(Option<EventId>, Definition)) {
    let log = &node.log;
    let work = node.work_events().enumerate();
    work.for_each(|(row, event)| add(event, Definition::Item(node.first_id.plus(row))));
    let (transfers, first) = (log.rows::<Transfer>().enumerate(), node.first_transfer_id());
    transfers.for_each(|(row, transfer)| add(transfer.fevent, Definition::Item(first.plus(row))));
    let merges = log.rows::<EventMerge>().enumerate();
    merges.for_each(|(row, merge)| add(merge.result, Definition::Merge(at, row)));
    let triggers = log.rows::<EventTrigger>().enumerate();
    triggers.for_each(|(row, trigger)| add(trigger.result, Definition::Trigger(at, row)));
    let instances = log.rows::<InstanceEvent>().enumerate();
    instances.for_each(|(row, ready)| add(ready.result, Definition::Instance(at, row)));
    let timed = log.rows::<TimedEvent>().enumerate();
    timed.for_each(|(row, timed)| add(timed.result, Definition::Timed(at, row)));
}

impl<'a> Events<'a> {
    /// The events of the run's items and, if it was read, of its event graph.
    pub fn new(nodes: &'a AllNodes<'a>) -> Result<Self, Error> {
        let run = nodes.run;
        let send = || run.nodes.map(&SendDefinitions).map(|sent| run.nodes.shuffle(&sent));
        let events = Self {
            nodes,
            from_others: *run.cache.try_get(send)?,
            indexes: run.log_metadata.iter().map(|_| OnceLock::new()).collect(),
            has_graph: run.log_metadata.iter().any(|log| log.has_graph),
        };
        let contexts = nodes.contexts().par_iter().enumerate();
        contexts.filter(|(_, node)| node.is_in_memory()).for_each(|(at, _)| _ = events.index(at));
        Ok(events)
    }

    #[inline]
    fn index(&self, at: usize) -> Option<&EventIndex> {
        let new = || index(&self.nodes.contexts()[at], self.from_others);
        self.nodes.fetched(try_init(self.indexes.get(at)?, new))
    }

    #[inline(always)]
    fn get(
        &self,
        event: EventId,
    ) -> Option<(Slot<'_>, Option<u64>, impl Iterator<Item = Definition>)> {
        let (slot, note, packed) = self.index(self.nodes.owner(event.node()))?.get(event.bits())?;
        Some((slot, note, packed.filter_map(Definition::unpack)))
    }

    /// The records that define `event`.
    #[inline]
    pub fn of(&self, event: EventId) -> impl Iterator<Item = Definition> {
        self.get(event).into_iter().flat_map(|(.., definitions)| definitions)
    }

    /// The item whose finish event this is.
    pub fn item(&self, event: Option<EventId>) -> Option<ItemId> {
        let mut found = self.get(event?)?.2;
        found.find_map(|found| if let Definition::Item(id) = found { Some(id) } else { None })
    }
}

/// [`Events`] on which the caller keeps notes. A note may replace a merge or a trigger, so an event's
/// definitions come only with its note.
pub struct NotedEvents<'a>(Events<'a>);

impl<'a> NotedEvents<'a> {
    pub fn new(nodes: &'a AllNodes<'a>) -> Result<Self, Error> {
        Events::new(nodes).map(Self)
    }

    /// Whether the event graph was logged and read.
    pub fn has_graph(&self) -> bool {
        self.0.has_graph
    }

    /// As [`EventIndex::get`], with the records that define `event`.
    #[inline(always)]
    pub fn get(
        &self,
        event: EventId,
    ) -> Option<(Slot<'_>, Option<u64>, impl Iterator<Item = Definition>)> {
        self.0.get(event)
    }

    /// As [`Events::item`].
    pub fn item(&self, event: Option<EventId>) -> Option<ItemId> {
        self.0.item(event)
    }
}
