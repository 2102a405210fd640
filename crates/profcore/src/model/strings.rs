//! Interned strings: each distinct text is stored once and passed around as a 32-bit handle.

use serde::{Deserialize, Serialize};
use std::cell::Cell;
use std::hash::{BuildHasher, Hash, Hasher};
use std::num::NonZeroU32;
use std::ops::Index;
use std::sync::{Arc, Weak};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

/// A handle to a text in one [`Strings`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Sym(NonZeroU32);

impl Sym {
    pub(crate) fn from_bits(bits: u64) -> Option<Self> {
        NonZeroU32::new(bits as u32).map(Self)
    }

    pub(crate) fn bits(self) -> u64 {
        self.0.get().into()
    }
}

/// Marks the handles of [`CommonTexts`].
const COMMON: u32 = 1 << 31;

/// Texts in one allocation.
#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
struct Texts {
    joined: String,
    ends: Vec<usize>,
}

impl Texts {
    fn push(&mut self, text: &str) -> NonZeroU32 {
        let number = NonZeroU32::MIN.saturating_add(self.ends.len() as u32);
        self.joined.push_str(text);
        self.ends.push(self.joined.len());
        number
    }

    fn get(&self, sym: Sym) -> &str {
        let at = ((sym.0.get() & !COMMON) as usize).wrapping_sub(1);
        let start = || at.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.ends.get(at).map_or("", |&end| &self.joined[start()..end])
    }

    fn heap_bytes(&self) -> usize {
        self.joined.capacity() + 24 * self.ends.len()
    }
}

/// The texts that every log of a run repeats: the names of about a thousand kinds of operation and
/// call. They are most of a small log, so the logs that one thread reads share one copy.
#[derive(Debug, Default)]
pub(crate) struct CommonTexts(Texts);

thread_local! {
    /// The common texts of the last log that this thread read, while any log has them.
    static LAST_COMMON: Cell<Weak<Texts>> = const { Cell::new(Weak::new()) };
}

impl CommonTexts {
    /// A handle for the [`Strings`] that will [`share`](Strings::share) these.
    pub(crate) fn add(&mut self, text: &str) -> Sym {
        Sym(self.0.push(text) | COMMON)
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.0.heap_bytes()
    }
}

/// A set of texts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Strings {
    own: Texts,
    #[serde(skip)]
    handles: HashTable<Sym>,
    common: Option<Arc<Texts>>,
}

impl Strings {
    /// The handle of `text`, which is added if it is new.
    pub fn intern(&mut self, text: &str) -> Sym {
        let Self { own, handles, .. } = self;
        let hash = FxBuildHasher.hash_one(text);
        if let Some(&sym) = handles.find(hash, |&sym| own.get(sym) == text) {
            return sym;
        }
        let sym = Sym(own.push(text));
        handles.insert_unique(hash, sym, |&sym| FxBuildHasher.hash_one(own.get(sym)));
        sym
    }

    /// Adds `texts`, or the previous log's copy of them if that is the same.
    pub(crate) fn share(&mut self, CommonTexts(texts): CommonTexts) {
        let same = LAST_COMMON.take().upgrade().filter(|last| **last == texts);
        let common = same.unwrap_or_else(|| Arc::new(texts));
        LAST_COMMON.set(Arc::downgrade(&common));
        self.common = Some(common);
    }

    /// Frees the [`CommonTexts`], once nothing has their handles.
    pub(crate) fn forget_common(&mut self) {
        self.common = None;
    }

    /// Frees what only `intern` needs. Texts added later are not merged with earlier ones.
    pub(crate) fn seal(&mut self) {
        self.handles = HashTable::new();
        self.own.joined.shrink_to_fit();
        self.own.ends.shrink_to_fit();
    }

    /// The text of a handle, if there is one.
    pub fn get(&self, sym: Option<Sym>) -> Option<&str> {
        sym.map(|sym| &self[sym])
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.own.heap_bytes()
    }
}

impl PartialEq for Strings {
    fn eq(&self, other: &Self) -> bool {
        (&self.own, &self.common) == (&other.own, &other.common)
    }
}

impl Hash for Strings {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.own, &self.common).hash(state);
    }
}

impl Index<Sym> for Strings {
    type Output = str;

    #[inline]
    fn index(&self, sym: Sym) -> &str {
        match &self.common {
            Some(common) if sym.0.get() & COMMON != 0 => common.get(sym),
            _ => self.own.get(sym),
        }
    }
}
