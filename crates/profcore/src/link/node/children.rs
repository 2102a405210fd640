//! Joins records to their parents: waits to tasks, and fields to copies.
//!
//! A child names its parent by a key that need not be unique, but Legion writes it soon after the
//! parent. So each child is stored with how many parents came before it in the file.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::link::event_index::Group;
use crate::model::sort_nearly_sorted;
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
///
/// Few meta tasks wait, so a parent takes only one bit unless it has children.
#[derive(Debug, Default)]
pub struct Children<T> {
    items: Vec<T>,
    /// The parents that have children.
    groups: Vec<Group>,
    /// Where the children of each such parent start, and then the orphans.
    starts: Vec<u32>,
}

impl<T> Children<T> {
    /// Groups `children`, keeping the order of those with one parent.
    pub fn new(parents: usize, mut children: Vec<(Option<u32>, T)>) -> Self {
        sort_nearly_sorted(&mut children, |(parent, _)| parent.unwrap_or(u32::MAX));
        let (mut groups, mut starts) = (vec![Group::default(); parents.div_ceil(64)], vec![0]);
        for family in children.chunk_by(|a, b| a.0 == b.0) {
            let Some(parent) = family[0].0 else { break };
            groups[parent as usize / 64].add(parent.into());
            starts.push(starts[starts.len() - 1] + family.len() as u32);
        }
        Group::number(groups.iter_mut());
        // Collecting reuses the larger allocation of the pairs.
        let mut items: Vec<_> = children.into_iter().map(|(_, child)| child).collect();
        items.shrink_to_fit();
        starts.shrink_to_fit();
        Self { items, groups, starts }
    }

    #[inline(always)]
    fn position(&self, parent: usize) -> Option<usize> {
        self.groups[parent / 64].position(parent as u64)
    }

    #[inline(always)]
    pub fn of(&self, parent: usize) -> &[T] {
        let Some(at) = self.position(parent) else { return &[] };
        &self.items[self.starts[at] as usize..self.starts[at + 1] as usize]
    }

    /// The parents that have children.
    pub fn parents(&self) -> impl Iterator<Item = usize> {
        (0..64 * self.groups.len()).filter(|&at| self.position(at).is_some())
    }

    pub fn orphans(&self) -> &[T] {
        &self.items[self.starts.last().map_or(0, |&start| start as usize)..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_parent_has_its_own_children_in_order() {
        let parents = [Some(130), None, Some(0), Some(130), Some(64), Some(63), Some(129)];
        let children = Children::new(200, parents.into_iter().zip(0..).collect());
        let found = Vec::from_iter(children.parents().map(|at| (at, children.of(at).to_vec())));
        assert_eq!(
            found,
            [(0, vec![2]), (63, vec![5]), (64, vec![4]), (129, vec![6]), (130, vec![0, 3])]
        );
        assert_eq!((children.of(1), children.orphans()), (&[][..], &[1][..]));
    }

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
