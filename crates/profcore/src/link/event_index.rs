//! A map from millions of events to their definitions, in which a lookup misses the cache at most once.
//!
//! Realm uses an event again and again, and counts the generations in the low bits of its id. So
//! ids come in dense groups, and generations that follow each other are looked up together. A small
//! hash table has, for each 64 ids, a bit for each one that is known and the position of the first.
//! An id's own position is that plus the number of bits before its own, so no id is stored.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustc_hash::FxHashMap;

/// In a slot, this flag says that the rest is a position in [`EventIndex::lists`]. In a list, it
/// says that another value follows.
const MORE: u64 = 1 << 63;
/// This flag says that the rest is a note.
const NOTED: u64 = 1 << 62;

/// Which of 64 ids in a row are known, and how many ids of earlier groups are.
#[derive(Clone, Copy, Debug, Default)]
pub struct Group {
    known: u64,
    earlier: usize,
}

impl Group {
    /// Makes `id` known, and says whether it was already.
    #[inline(always)]
    pub fn add(&mut self, id: u64) -> bool {
        let known = self.known | 1 << (id % 64);
        std::mem::replace(&mut self.known, known) == known
    }

    /// Gives the known ids of all `groups` their positions, and returns how many there are.
    pub fn number<'a>(groups: impl Iterator<Item = &'a mut Self>) -> usize {
        groups.fold(0, |earlier, group| {
            group.earlier = earlier;
            earlier + group.known.count_ones() as usize
        })
    }

    /// The position of `id` among the known ones.
    #[inline(always)]
    pub fn position(&self, id: u64) -> Option<usize> {
        let (known, bit) = (self.known, 1 << (id % 64));
        (known & bit != 0).then(|| self.earlier + (known & (bit - 1)).count_ones() as usize)
    }
}

/// Each event has one or more values, of at most 62 bits.
#[derive(Debug, Default)]
pub struct EventIndex {
    groups: FxHashMap<u64, Group>,
    slots: Vec<AtomicU64>,
    /// For each event that has several values, its note and then those.
    lists: Vec<AtomicU64>,
}

/// Where the caller may keep a note on an event. That replaces the event's value if it has only one.
#[derive(Clone, Copy)]
pub struct Slot<'a>(&'a AtomicU64);

impl Slot<'_> {
    /// Keeps a `note` of at most 62 bits.
    pub fn set(self, note: u64) {
        self.0.store(NOTED | note, Relaxed);
    }
}

impl EventIndex {
    /// `each` visits every event with a value. It is called twice.
    pub fn new(each: impl Fn(&mut dyn FnMut(u64, u64))) -> Self {
        // Knowing which events come again spares the second visit a read of each slot.
        let mut groups = FxHashMap::<_, (Group, u64)>::default();
        each(&mut |event, _| {
            let (group, repeated) = groups.entry(event / 64).or_default();
            *repeated |= u64::from(group.add(event)) << (event % 64);
        });
        let mut slots = vec![0; Group::number(groups.values_mut().map(|(group, _)| group))];
        let (mut several, mut lists) = (Vec::new(), Vec::new());
        each(&mut |event, value| {
            let Some((group, repeated)) = groups.get(&(event / 64)) else { return };
            match group.position(event) {
                Some(at) if repeated >> (event % 64) & 1 == 0 => slots[at] = value,
                at => several.extend(at.zip(Some(value))),
            }
        });
        // Such an event's slot first counts its values. Then its list's head counts those that are in.
        several.iter().for_each(|&(at, _)| slots[at] += 1);
        lists.reserve_exact(
            several.len() + groups.values().map(|it| it.1.count_ones() as usize).sum::<usize>(),
        );
        for (at, value) in several {
            if slots[at] & MORE == 0 {
                let count = std::mem::replace(&mut slots[at], MORE | lists.len() as u64);
                lists.extend(std::iter::repeat_n(MORE, count as usize).chain([0]));
            }
            let head = (slots[at] & !MORE) as usize;
            lists[head] += 1;
            let next = head + (lists[head] & !MORE) as usize;
            lists[next] |= value;
        }
        let atomic = |values: Vec<u64>| values.into_iter().map(AtomicU64::new).collect();
        let groups = groups.into_iter().map(|(key, (group, _))| (key, group)).collect();
        Self { groups, slots: atomic(slots), lists: atomic(lists) }
    }

    /// The slot for a note on `event`, the note if it has one, and its values in order.
    #[inline(always)]
    pub fn get(&self, event: u64) -> Option<(Slot<'_>, Option<u64>, impl Iterator<Item = u64>)> {
        let mut slot = &self.slots[self.groups.get(&(event / 64))?.position(event)?];
        let (mut bits, mut rest) = (slot.load(Relaxed), &[][..]);
        if bits & MORE != 0 {
            (slot, rest) = self.lists[(bits & !MORE) as usize..].split_first()?;
            rest = &rest[..=rest.iter().position(|value| value.load(Relaxed) & MORE == 0)?];
            bits = slot.load(Relaxed);
        }
        let only = (bits & (MORE | NOTED) == 0).then_some(bits);
        let values = only.into_iter().chain(rest.iter().map(|value| value.load(Relaxed) & !MORE));
        Some((Slot(slot), (bits & NOTED != 0).then_some(bits & !NOTED), values))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn each_event_has_its_own_values_in_order(
            entries in prop::collection::vec((prop_oneof![0..200u64, any::<u64>()], 0..NOTED), 0..300),
        ) {
            let index = EventIndex::new(|visit| entries.iter().for_each(|it| visit(it.0, it.1)));
            for event in (0..200).chain(entries.iter().map(|it| it.0)) {
                let expected = entries.iter().filter(|it| it.0 == event).map(|it| it.1);
                prop_assert!(index.get(event).into_iter().flat_map(|it| it.2).eq(expected));
            }
            for &(event, note) in &entries {
                index.get(event).unwrap().0.set(note);
                prop_assert_eq!(index.get(event).unwrap().1, Some(note));
            }
        }
    }
}
