//! Interned strings: each distinct text is stored once and passed around as a 32-bit handle.

use std::num::NonZeroU32;
use std::ops::Index;
use std::sync::Arc;

use rustc_hash::FxHashMap;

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

/// A set of texts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Strings {
    texts: Vec<Arc<str>>,
    handles: FxHashMap<Arc<str>, Sym>,
    bytes: usize,
}

impl Strings {
    /// The handle of `text`, which is added if it is new.
    pub fn intern(&mut self, text: &str) -> Sym {
        if let Some(&sym) = self.handles.get(text) {
            return sym;
        }
        let sym = Sym(NonZeroU32::MIN.saturating_add(self.texts.len() as u32));
        let text: Arc<str> = text.into();
        self.bytes += text.len() + 64;
        self.texts.push(text.clone());
        self.handles.insert(text, sym);
        sym
    }

    /// Frees what only `intern` needs. Texts added later are not merged with earlier ones.
    pub(crate) fn seal(&mut self) {
        self.handles = FxHashMap::default();
        self.texts.shrink_to_fit();
    }

    /// Every text, in the order of the handles, which count from 1.
    pub fn texts(&self) -> impl ExactSizeIterator<Item = &str> {
        self.texts.iter().map(|text| &**text)
    }

    /// The text of a handle, if there is one.
    pub fn get(&self, sym: Option<Sym>) -> Option<&str> {
        sym.map(|sym| &self[sym])
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.bytes
    }
}

impl Index<Sym> for Strings {
    type Output = str;

    fn index(&self, sym: Sym) -> &str {
        self.texts.get(sym.0.get() as usize - 1).map_or("", |text| text)
    }
}
