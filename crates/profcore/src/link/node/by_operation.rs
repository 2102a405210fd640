//! A table that is keyed by operations' ids.

use rustc_hash::FxHashMap;

use crate::link::RunMetadata;
use crate::model::{NodeId, OpId};

/// A value for some operations' ids. A node numbers its own in steps, and its log refers to them
/// nearly in order, so a list finds those much faster than a hash table does.
#[derive(Clone, Debug)]
pub struct ByOperation<T> {
    /// The node's own ids leave `rest` when they are divided by `step`.
    step: u32,
    rest: u32,
    own: Vec<Option<T>>,
    /// The length beyond which `own` would be mostly empty.
    longest: usize,
    others: FxHashMap<OpId, T>,
}

impl<T: Copy> ByOperation<T> {
    pub(crate) fn new(common: &RunMetadata, node: NodeId, operations: usize) -> Self {
        let (own, others) = Default::default();
        Self { step: common.nodes_expected, rest: node.0, own, longest: 8 * operations, others }
    }

    #[inline]
    fn place(&self, id: OpId) -> Option<usize> {
        let id = u32::try_from(id.bits()).ok()?;
        let at = id.checked_div(self.step)?;
        (id - at * self.step == self.rest && (at as usize) < self.longest).then_some(at as usize)
    }

    /// The value of an id.
    #[inline]
    pub fn get(&self, id: OpId) -> Option<T> {
        match self.place(id) {
            Some(at) => *self.own.get(at)?,
            None => self.others.get(&id).copied(),
        }
    }

    /// The same, which is `first` if it had none.
    #[inline]
    pub fn entry(&mut self, id: OpId, first: impl FnOnce() -> T) -> &mut T {
        let Some(at) = self.place(id) else { return self.others.entry(id).or_insert_with(first) };
        if at >= self.own.len() {
            self.own.resize(at + 1, None);
        }
        self.own[at].get_or_insert_with(first)
    }

    /// Every value.
    pub fn values(&self) -> impl Iterator<Item = T> + '_ {
        self.own.iter().flatten().chain(self.others.values()).copied()
    }
}

impl<T> Default for ByOperation<T> {
    fn default() -> Self {
        Self { step: 1, rest: 0, own: Vec::new(), longest: 0, others: FxHashMap::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn own_foreign_and_huge_ids_each_keep_their_value() {
        let mut table = ByOperation::new(
            &RunMetadata { nodes_expected: 4, ..RunMetadata::default() },
            NodeId(1),
            2,
        );
        let ids = [5, 9, 6, 4001, 1 << 40].map(|bits| OpId::new(bits).unwrap());
        for id in ids {
            *table.entry(id, || 1) += id.bits();
        }
        assert_eq!(ids.map(|id| table.get(id)), ids.map(|id| Some(id.bits() + 1)));
        assert_eq!((table.get(OpId::new(13).unwrap()), table.values().count()), (None, 5));
    }
}
