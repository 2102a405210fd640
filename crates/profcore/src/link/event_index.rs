//! A map from millions of events to their definitions, in which a lookup misses the cache at most once.
//!
//! Realm uses an event again and again, and counts the generations in the low bits of its id. So
//! ids come in dense groups, and generations that follow each other are looked up together. A small
//! hash table has, for each 64 ids, a bit for each one that is known and the position of the first.
//! An id's own position is that plus the number of bits before its own, so no id is stored.

use std::sync::atomic::AtomicU64;

use rustc_hash::FxHashMap;

/// In a slot, this flag says that the rest is a position in [`EventIndex::lists`]. In a list, it
/// says that another value follows.
const MORE: u64 = 1 << 63;

#[derive(Clone, Copy, Debug, Default)]
struct Group {
    known: u64,
    first_slot: usize,
}

#[derive(Debug, Default)]
struct Slot {
    value: u64,
    note: AtomicU64,
}

/// Each event has one or more values, which are neither 0 nor have their highest bit set.
#[derive(Debug, Default)]
pub struct EventIndex {
    groups: FxHashMap<u64, Group>,
    slots: Vec<Slot>,
    /// The values of the events that have several.
    lists: Vec<u64>,
}

impl EventIndex {
    /// `each` visits every event with a value. It is called twice.
    pub fn new(each: impl Fn(&mut dyn FnMut(u64, u64))) -> Self {
        let (mut index, mut count, mut later) = (Self::default(), 0, Vec::new());
        each(&mut |event, _| {
            index.groups.entry(event / 64).or_default().known |= 1 << (event % 64)
        });
        for group in index.groups.values_mut() {
            group.first_slot = count;
            count += group.known.count_ones() as usize;
        }
        index.slots.resize_with(count, Slot::default);
        each(&mut |event, value| match index.position(event) {
            Some(at) if index.slots[at].value == 0 => index.slots[at].value = value,
            at => later.extend(at.zip(Some(value))),
        });
        later.sort_by_key(|&(at, _)| at);
        for others in later.chunk_by(|a, b| a.0 == b.0) {
            let list = MORE | index.lists.len() as u64;
            let mut last = std::mem::replace(&mut index.slots[others[0].0].value, list);
            for &(_, next) in others {
                index.lists.push(MORE | std::mem::replace(&mut last, next));
            }
            index.lists.push(last);
        }
        index
    }

    #[inline(always)]
    fn position(&self, event: u64) -> Option<usize> {
        let (Group { known, first_slot }, bit) =
            (self.groups.get(&(event / 64))?, 1 << (event % 64));
        (known & bit != 0).then(|| first_slot + (known & (bit - 1)).count_ones() as usize)
    }

    /// A number that the caller may keep with `event`, which is 0 at first, and its values in order.
    #[inline(always)]
    pub fn get(&self, event: u64) -> Option<(&AtomicU64, impl Iterator<Item = u64>)> {
        let Slot { value, note } = &self.slots[self.position(event)?];
        let values = match value & MORE {
            0 => std::slice::from_ref(value),
            _ => {
                let rest = &self.lists[(value & !MORE) as usize..];
                &rest[..=rest.iter().position(|value| value & MORE == 0)?]
            }
        };
        Some((note, values.iter().map(|value| value & !MORE)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn each_event_has_its_own_values_in_order(
            entries in prop::collection::vec((prop_oneof![0..200u64, any::<u64>()], 1..MORE), 0..300),
        ) {
            let index = EventIndex::new(|visit| entries.iter().for_each(|it| visit(it.0, it.1)));
            for event in (0..200).chain(entries.iter().map(|it| it.0)) {
                let expected = entries.iter().filter(|it| it.0 == event).map(|it| it.1);
                prop_assert!(index.get(event).into_iter().flat_map(|it| it.1).eq(expected));
            }
        }
    }
}
