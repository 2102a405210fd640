//! A map from operation ids to values that is faster than a hash table.
//!
//! Legion gives out ids to the nodes in turn: node 1 of 4 has 1, 5, 9 and so on. Its log refers to
//! them nearly in order, so they are kept in a list, at index `id / 4`. Other nodes' ids, and ids
//! too large for the list, go into a hash table. Where a log refers to much of the whole run, the list
//! has all nodes' ids.

use rustc_hash::FxHashMap;

use crate::link::RunMetadata;
use crate::model::{NodeId, OpId};

#[derive(Clone, Debug)]
pub struct ByOperation<T> {
    node_count: u32,
    node: u32,
    own: Vec<Option<T>>,
    /// The length beyond which `own` would be mostly empty.
    max_len: usize,
    others: FxHashMap<OpId, T>,
}

impl<T: Copy> ByOperation<T> {
    pub(crate) fn new(metadata: &RunMetadata, node: NodeId, operations: usize) -> Self {
        let (own, others) = Default::default();
        let node_count = metadata.nodes_expected;
        Self { node_count, node: node.0, own, max_len: 8 * operations, others }
    }

    /// A table that lists the ids of every node.
    pub(crate) fn of_all_nodes(operations: usize) -> Self {
        Self { max_len: 8 * operations, ..Self::default() }
    }

    #[inline]
    fn index(&self, id: OpId) -> Option<usize> {
        let id = u32::try_from(id.bits()).ok()?;
        let at = id.checked_div(self.node_count)?;
        (id - at * self.node_count == self.node && (at as usize) < self.max_len)
            .then_some(at as usize)
    }

    #[inline]
    pub fn get(&self, id: OpId) -> Option<T> {
        match self.index(id) {
            Some(at) => *self.own.get(at)?,
            None => self.others.get(&id).copied(),
        }
    }

    /// The value of an id, which is set to `first()` if it has none.
    #[inline]
    pub fn entry(&mut self, id: OpId, first: impl FnOnce() -> T) -> &mut T {
        let Some(at) = self.index(id) else { return self.others.entry(id).or_insert_with(first) };
        if at >= self.own.len() {
            self.own.resize(at + 1, None);
        }
        self.own[at].get_or_insert_with(first)
    }

    pub fn values(&self) -> impl Iterator<Item = T> + '_ {
        self.own.iter().flatten().chain(self.others.values()).copied()
    }
}

impl<T> Default for ByOperation<T> {
    fn default() -> Self {
        Self { node_count: 1, node: 0, own: Vec::new(), max_len: 0, others: FxHashMap::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn own_foreign_and_huge_ids_each_keep_their_value() {
        let metadata = RunMetadata { nodes_expected: 4, ..RunMetadata::default() };
        let mut table = ByOperation::new(&metadata, NodeId(1), 2);
        let ids = [5, 9, 6, 4001, 1 << 40].map(|bits| OpId::new(bits).unwrap());
        for id in ids {
            *table.entry(id, || 1) += id.bits();
        }
        assert_eq!(ids.map(|id| table.get(id)), ids.map(|id| Some(id.bits() + 1)));
        assert_eq!((table.get(OpId::new(13).unwrap()), table.values().count()), (None, 5));
    }
}
