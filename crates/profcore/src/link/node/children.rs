//! Joins records to their parents: waits to tasks, and fields to copies.
//!
//! A child names its parent by a key that need not be unique, but Legion writes it soon after the
//! parent. So each child is stored with how many parents came before it in the file.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::storage::records::ParentRows;

/// Finds each child's parent: the latest one before it with the same key, or else the first.
///
/// That is nearly always the very last parent read, so the index is built only when it is not.
pub fn find_parents<K: Hash + Eq>(
    parents: usize,
    key_of: impl Fn(usize) -> K,
    children: impl Iterator<Item = (ParentRows, K)>,
) -> Vec<Option<u32>> {
    let mut index: Option<FxHashMap<K, Vec<u32>>> = None;
    let find = |(ParentRows(before), key): (ParentRows, K)| {
        if (1..=parents).contains(&before) && key_of(before - 1) == key {
            return Some(before as u32 - 1);
        }
        let index = index.get_or_insert_with(|| {
            let mut index = FxHashMap::<K, Vec<u32>>::default();
            (0..parents).for_each(|row| index.entry(key_of(row)).or_default().push(row as u32));
            index
        });
        let rows = index.get(&key)?;
        rows.get(rows.partition_point(|&row| (row as usize) < before).saturating_sub(1)).copied()
    };
    children.map(find).collect()
}

/// Children in the order of their parents, with those that have none at the end.
#[derive(Debug, Default)]
pub struct Children<T> {
    items: Vec<T>,
    /// The children of parent `p` are `items[starts[p]..starts[p + 1]]`.
    starts: Vec<u32>,
}

impl<T> Children<T> {
    /// Groups `children`, keeping the order of those with one parent.
    pub fn new(parents: usize, mut children: Vec<(Option<u32>, T)>) -> Self {
        children.sort_by_key(|(parent, _)| parent.unwrap_or(u32::MAX));
        let (mut starts, mut count) = (Vec::with_capacity(parents + 1), 0);
        let place = |(parent, child): (Option<u32>, T)| {
            starts.resize(parent.map_or(parents, |parent| parent as usize) + 1, count);
            count += 1;
            child
        };
        // Collecting reuses the larger allocation of the pairs.
        let mut items: Vec<_> = children.into_iter().map(place).collect();
        items.shrink_to_fit();
        starts.resize(parents + 1, items.len() as u32);
        Self { items, starts }
    }

    #[inline]
    pub fn of(&self, parent: usize) -> &[T] {
        &self.items[self.starts[parent] as usize..self.starts[parent + 1] as usize]
    }

    /// The parents that have children.
    pub fn parents(&self) -> impl Iterator<Item = usize> {
        self.starts.windows(2).enumerate().filter(|(_, ends)| ends[0] < ends[1]).map(|it| it.0)
    }

    pub fn orphans(&self) -> &[T] {
        &self.items[self.starts.last().map_or(0, |&start| start as usize)..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_joins_the_latest_earlier_parent_with_its_key_or_else_the_first() {
        let keys = ['a', 'b', 'a', 'c'];
        let children =
            [(3, 'a'), (2, 'a'), (1, 'c'), (4, 'z')].map(|(before, key)| (ParentRows(before), key));
        assert_eq!(
            find_parents(4, |row| keys[row], children.into_iter()),
            [Some(2), Some(0), Some(3), None]
        );
    }
}
