//! Who held a memory when it refused a request.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::link::{Block, Run};
use crate::model::{Bytes, Sym};

/// From this many arrays on, a line's are a pile rather than a working set.
const MANY: u64 = 5;

/// A source line, or one of RMM's streams, with what it held.
#[derive(Clone, Copy, Debug)]
pub struct Holder {
    pub name: Option<Sym>,
    pub instances: u64,
    /// Its stores, or else its instances.
    pub arrays: u64,
    pub bytes: Bytes,
}

impl Holder {
    pub fn has_many(&self) -> bool {
        self.arrays >= MANY
    }
}

/// Who holds `blocks`, the largest first. Of those within a tenth of the largest, the one with the
/// most arrays leads.
pub fn holders<'a>(run: &Run, blocks: impl IntoIterator<Item = &'a Block>) -> Vec<Holder> {
    let (mut found, mut stores) = (FxHashMap::default(), FxHashSet::default());
    for block in blocks {
        let name = block.holder.or(block.created);
        let holder = found.entry(name).or_insert(Holder {
            name,
            instances: 0,
            arrays: 0,
            bytes: Bytes::ZERO,
        });
        holder.instances += 1;
        holder.arrays += u64::from(block.store.is_none_or(|store| stores.insert(store)));
        holder.bytes += block.size;
    }
    let mut found: Vec<_> = found.into_values().collect();
    found.sort_by_key(|holder| (-holder.bytes, run.strings.get(holder.name)));
    let most = found.first().map_or(Bytes::ZERO, |holder| holder.bytes);
    let equals = found.iter().take_while(|holder| holder.bytes >= most - most / 10);
    if let Some((lead, _)) =
        equals.enumerate().min_by_key(|(_, holder)| std::cmp::Reverse(holder.arrays))
    {
        found[..=lead].rotate_right(1);
    }
    found
}
