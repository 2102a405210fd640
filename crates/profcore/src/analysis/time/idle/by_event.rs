//! Finds a node's items by their finish events.
//!
//! A sample can have millions of items, and a general hash table would wait for memory at each one
//! that it adds. Here the items of a bucket are a linked list, so adding one looks at no other. Realm
//! counts an event's generations in the low bits of its id, and those get neighbouring buckets.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::items::ItemAt;
use crate::model::EventId;

/// As many generations share a hash as there are buckets in a line of the processor's cache.
const NEIGHBOURS: u64 = 16;

/// An item with the hash of its event. Once it is in a list, that gives way to the next entry's number.
pub struct Entry(ItemAt, u32);

pub struct ByEvent {
    /// The number of each bucket's last entry. Entries count from 1, and 0 ends a list.
    buckets: Vec<u32>,
    entries: Vec<Entry>,
}

#[inline]
fn hash(event: EventId) -> u32 {
    let bits = event.bits();
    FxBuildHasher.hash_one(bits / NEIGHBOURS).wrapping_add(bits % NEIGHBOURS) as u32
}

impl ByEvent {
    #[inline]
    pub fn entry(event: EventId, item: ItemAt) -> Entry {
        Entry(item, hash(event))
    }

    pub fn new(mut entries: Vec<Entry>) -> Self {
        let mut buckets = vec![0; entries.len().next_power_of_two()];
        let mask = buckets.len() - 1;
        for (Entry(_, link), number) in entries.iter_mut().zip(1..) {
            *link = std::mem::replace(&mut buckets[*link as usize & mask], number);
        }
        Self { buckets, entries }
    }

    /// The items that `event` may be of, the last one first.
    #[inline]
    pub fn candidates(&self, event: EventId) -> impl Iterator<Item = ItemAt> {
        let entry = |number: u32| self.entries.get(number.checked_sub(1)? as usize);
        let last = self.buckets[hash(event) as usize & (self.buckets.len() - 1)];
        std::iter::successors(entry(last), move |next| entry(next.1)).map(|found| found.0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn an_event_leads_to_each_of_its_items_from_the_last_on(
            bits in prop::collection::vec(prop_oneof![1..60u64, 1..u64::MAX], 0..200),
        ) {
            let events = Vec::from_iter(bits.into_iter().filter_map(EventId::new));
            let entries = events.iter().zip(0..).map(|(&event, at)| ByEvent::entry(event, at));
            let index = ByEvent::new(entries.collect());
            for event in events.iter().copied().chain(EventId::new(77)) {
                let is_its = |&at: &ItemAt| events[at as usize] == event;
                let expected = (0..events.len() as ItemAt).rev().filter(is_its);
                prop_assert!(index.candidates(event).filter(is_its).eq(expected));
            }
        }
    }
}
