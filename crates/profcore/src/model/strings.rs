//! Interned strings: each distinct text is stored once and passed around as a 32-bit handle.

use std::hash::BuildHasher;
use std::num::NonZeroU32;
use std::ops::Index;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

/// A handle to a text in one [`Strings`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sym(NonZeroU32);

impl Sym {
    pub(crate) fn from_bits(bits: u64) -> Option<Self> {
        NonZeroU32::new(bits as u32).map(Self)
    }

    pub(crate) fn bits(self) -> u64 {
        self.0.get().into()
    }
}

/// A set of texts. Every log names about a thousand kinds of thing, so they share one allocation.
#[derive(Clone, Debug, Default)]
pub struct Strings {
    joined: String,
    ends: Vec<usize>,
    handles: HashTable<Sym>,
}

fn text_of<'a>(joined: &'a str, ends: &[usize], sym: Sym) -> &'a str {
    let at = sym.0.get() as usize - 1;
    ends.get(at).map_or("", |&end| &joined[at.checked_sub(1).map_or(0, |before| ends[before])..end])
}

impl Strings {
    /// The handle of `text`, which is added if it is new.
    pub fn intern(&mut self, text: &str) -> Sym {
        let Self { joined, ends, handles } = self;
        let hash = FxBuildHasher.hash_one(text);
        if let Some(&sym) = handles.find(hash, |&sym| text_of(joined, ends, sym) == text) {
            return sym;
        }
        let sym = Sym(NonZeroU32::MIN.saturating_add(ends.len() as u32));
        joined.push_str(text);
        ends.push(joined.len());
        handles.insert_unique(hash, sym, |&sym| FxBuildHasher.hash_one(text_of(joined, ends, sym)));
        sym
    }

    /// Frees what only `intern` needs. Texts added later are not merged with earlier ones.
    pub(crate) fn seal(&mut self) {
        self.handles = HashTable::new();
        self.joined.shrink_to_fit();
        self.ends.shrink_to_fit();
    }

    /// The text of a handle, if there is one.
    pub fn get(&self, sym: Option<Sym>) -> Option<&str> {
        sym.map(|sym| &self[sym])
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.joined.capacity() + 24 * self.ends.len()
    }
}

impl PartialEq for Strings {
    fn eq(&self, other: &Self) -> bool {
        (&self.ends, &self.joined) == (&other.ends, &other.joined)
    }
}

impl Index<Sym> for Strings {
    type Output = str;

    #[inline]
    fn index(&self, sym: Sym) -> &str {
        text_of(&self.joined, &self.ends, sym)
    }
}
