//! Adds up, by source line, the blocks that were alive when an allocation failed.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::PARAMETERS;
use crate::link::{Block, Run};
use crate::model::{Bytes, Sym};

/// A source line, or one of RMM's streams, with what it held.
#[derive(Clone, Copy, Default)]
pub struct Holder {
    pub name: Option<Sym>,
    pub instances: u64,
    /// Its stores, or else its instances.
    pub arrays: u64,
    pub bytes: Bytes,
}

impl Holder {
    pub fn has_many_arrays(&self) -> bool {
        self.arrays >= PARAMETERS.many_arrays
    }
}

/// Who holds `blocks`, the largest first. Of those that are about as large, the one with the most
/// arrays is moved to the front.
pub fn holders(run: &Run, blocks: &[&Block]) -> Vec<Holder> {
    let (mut found, mut stores) = (FxHashMap::default(), FxHashSet::default());
    for block in blocks {
        let name = block.holder.or(block.created);
        let holder = found.entry(name).or_insert(Holder { name, ..Holder::default() });
        holder.instances += 1;
        holder.arrays += u64::from(block.store.is_none_or(|store| stores.insert(store)));
        holder.bytes += block.size;
    }
    let mut found: Vec<_> = found.into_values().collect();
    found.sort_by_key(|holder| (-holder.bytes, run.strings.get(holder.name)));
    let largest = found.first().map_or(Bytes::ZERO, |holder| holder.bytes);
    let min_bytes = largest - PARAMETERS.holder_tolerance.of(largest);
    let equals = found.iter().take_while(|holder| holder.bytes >= min_bytes);
    if let Some((first, _)) = equals.enumerate().min_by_key(|(_, holder)| Reverse(holder.arrays)) {
        found[..=first].rotate_right(1);
    }
    found
}
