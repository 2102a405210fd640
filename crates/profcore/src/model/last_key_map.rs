//! A map for keys that come in long runs, as the processors in a log's rows do.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// A map that needs no hashing to find the key of its last use again.
pub struct LastKeyMap<K, V> {
    entries: Vec<(K, V)>,
    positions: FxHashMap<K, usize>,
    last: usize,
}

impl<K: Copy + Eq + Hash, V> LastKeyMap<K, V> {
    /// The value of `key`, which is set to `first()` if it has none.
    #[inline(always)]
    pub fn entry(&mut self, key: K, first: impl FnOnce() -> V) -> &mut V {
        if self.entries.get(self.last).is_none_or(|last| last.0 != key) {
            self.last = *self.positions.entry(key).or_insert_with(|| {
                self.entries.push((key, first()));
                self.entries.len() - 1
            });
        }
        &mut self.entries[self.last].1
    }

    /// Its keys and values, in the order of their first uses.
    pub fn into_entries(self) -> Vec<(K, V)> {
        self.entries
    }
}

impl<K, V> Default for LastKeyMap<K, V> {
    fn default() -> Self {
        Self { entries: Vec::new(), positions: FxHashMap::default(), last: 0 }
    }
}
