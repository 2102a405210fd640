//! An index from each event to the records that define it.

use rayon::prelude::*;

use super::Run;
use crate::model::{EventId, ItemId};
use crate::node::Node;
use crate::store::records::{EventMerge, EventTrigger, InstanceEvent, TimedEvent, Transfer};

/// A record that defines an event. One of the event graph's is given by its node's position and
/// its row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant is the table of that name")]
pub enum Definition {
    /// The event fires when this item finishes or, for an instance, is destroyed.
    Item(ItemId),
    Merge(usize, usize),
    Trigger(usize, usize),
    Instance(usize, usize),
    Timed(usize, usize),
}

impl Definition {
    const TAG: u32 = 56;

    /// The same in the low 59 bits of a number that is never 0.
    pub fn pack(self) -> u64 {
        let place =
            |tag: u64, node: usize, row: usize| tag << Self::TAG | (node as u64) << 36 | row as u64;
        match self {
            Self::Item(id) => 1 << Self::TAG | id.0,
            Self::Merge(node, row) => place(2, node, row),
            Self::Trigger(node, row) => place(3, node, row),
            Self::Instance(node, row) => place(4, node, row),
            Self::Timed(node, row) => place(5, node, row),
        }
    }

    /// The reverse of [`Self::pack`].
    pub fn unpack(bits: u64) -> Option<Self> {
        let rest = bits & ((1 << Self::TAG) - 1);
        let (node, row) = ((rest >> 36) as usize, (rest & ((1 << 36) - 1)) as usize);
        Some(match bits >> Self::TAG & 7 {
            1 => Self::Item(ItemId(rest)),
            2 => Self::Merge(node, row),
            3 => Self::Trigger(node, row),
            4 => Self::Instance(node, row),
            5 => Self::Timed(node, row),
            _ => return None,
        })
    }
}

type Entry = (u64, u64);

/// The events that one node made, sorted into buckets by their hash. An event can have many records.
#[derive(Debug)]
struct Shard {
    entries: Vec<Entry>,
    starts: Vec<u32>,
    first_slot: usize,
}

#[inline]
fn bucket(event: u64, buckets: usize) -> usize {
    let hash = (event ^ event >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((u128::from(hash) * buckets as u128) >> 64) as usize
}

impl Shard {
    fn new([own, foreign]: [Vec<Entry>; 2]) -> Self {
        let (unsorted, count) = (own.iter().chain(&foreign), own.len() + foreign.len());
        let buckets = count / 2 + 1;
        let mut starts = vec![0u32; buckets + 1];
        unsorted.clone().for_each(|entry| starts[bucket(entry.0, buckets)] += 1);
        (1..=buckets).for_each(|at| starts[at] += starts[at - 1]);
        let mut entries = vec![(0, 0); count];
        for &entry in unsorted.rev() {
            let start = &mut starts[bucket(entry.0, buckets)];
            *start -= 1;
            entries[*start as usize] = entry;
        }
        Self { entries, starts, first_slot: 0 }
    }
}

/// Every event that a loaded record defines.
#[derive(Debug)]
pub struct Events {
    /// One for each node up to the last loaded one, and one for all others.
    shards: Vec<Shard>,
}

fn definitions(node: &Node, at: usize, mut add: impl FnMut(Option<EventId>, Definition)) {
    let log = &node.log;
    node.work_events()
        .zip(node.first_id.onwards())
        .for_each(|(event, id)| add(event, Definition::Item(id)));
    log.rows::<Transfer>()
        .zip(node.first_transfer_id().onwards())
        .for_each(|(row, id)| add(row.fevent, Definition::Item(id)));
    log.rows::<EventMerge>()
        .zip(0..)
        .for_each(|(merge, row)| add(merge.result, Definition::Merge(at, row)));
    log.rows::<EventTrigger>()
        .zip(0..)
        .for_each(|(trigger, row)| add(trigger.result, Definition::Trigger(at, row)));
    log.rows::<InstanceEvent>()
        .zip(0..)
        .for_each(|(ready, row)| add(ready.result, Definition::Instance(at, row)));
    log.rows::<TimedEvent>()
        .zip(0..)
        .for_each(|(timed, row)| add(timed.result, Definition::Timed(at, row)));
}

impl Events {
    /// Indexes the run's items and, if it was read, its event graph.
    pub fn new(run: &Run) -> Self {
        let others = run.nodes.last().map_or(0, |node| node.id.0 as usize + 1);
        let of_node = |(at, node): (usize, &Node)| {
            let (mut own, mut foreign) =
                (Vec::with_capacity(node.work_count() + node.transfer_count()), Vec::new());
            definitions(node, at, |event, definition| match event {
                Some(event) if event.node() == node.id => {
                    own.push((event.bits(), definition.pack()))
                }
                Some(event) => foreign.push((event, definition.pack())),
                None => {}
            });
            own.shrink_to_fit();
            (own, foreign)
        };
        let (own, foreign): (Vec<_>, Vec<_>) =
            run.nodes.par_iter().enumerate().map(of_node).unzip();
        let mut unsorted: Vec<[Vec<Entry>; 2]> = vec![Default::default(); others + 1];
        run.nodes.iter().zip(own).for_each(|(node, own)| unsorted[node.id.0 as usize][0] = own);
        let instances =
            run.instances.of_legion().iter().filter_map(|instance| {
                Some((instance.uid()?, Definition::Item(instance.id).pack()))
            });
        for (event, packed) in foreign.into_iter().flatten().chain(instances) {
            unsorted[others.min(event.node().0 as usize)][1].push((event.bits(), packed));
        }
        let mut shards: Vec<_> = unsorted.into_par_iter().map(Shard::new).collect();
        for at in 1..shards.len() {
            shards[at].first_slot = shards[at - 1].first_slot + shards[at - 1].entries.len();
        }
        Self { shards }
    }

    /// How many definitions there are. Each has a slot below this number.
    pub fn slots(&self) -> usize {
        self.shards.iter().map(|shard| shard.entries.len()).sum()
    }

    /// The records that define `event`, each with its slot.
    #[inline]
    pub fn of(&self, event: EventId) -> impl Iterator<Item = (usize, Definition)> + '_ {
        let shard = &self.shards[(self.shards.len() - 1).min(event.node().0 as usize)];
        let at = bucket(event.bits(), shard.starts.len() - 1);
        let slots = shard.starts[at] as usize..shard.starts[at + 1] as usize;
        slots.filter(move |&slot| shard.entries[slot].0 == event.bits()).filter_map(|slot| {
            Some((shard.first_slot + slot, Definition::unpack(shard.entries[slot].1)?))
        })
    }

    /// The item whose finish event this is.
    pub fn item(&self, event: Option<EventId>) -> Option<ItemId> {
        self.of(event?)
            .find_map(|(_, found)| if let Definition::Item(id) = found { Some(id) } else { None })
    }
}
