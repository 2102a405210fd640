//! Positions in a run's lists. Each list has its own type of index, so no other fits it.

use serde::{Deserialize, Serialize};
use std::marker::PhantomData;
use std::ops::{Deref, Index, IndexMut};

macro_rules! indexes {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(u32);

        impl From<usize> for $name {
            #[inline]
            fn from(number: usize) -> Self { Self(number as u32) }
        }

        impl From<$name> for usize {
            #[inline]
            fn from(index: $name) -> Self { index.0 as usize }
        }
    )*};
}

indexes! {
    /// A memory of the machine.
    MemoryIndex
    /// A processor of the machine.
    ProcessorIndex
    /// An instance of the run.
    InstanceIndex
    /// A failed allocation.
    FailureIndex
    /// A call stack of the program.
    StackIndex
    /// What a recording says of a call of cuPyNumeric.
    CallIndex
    /// A loop or a call on the way to a launch.
    LevelIndex
}

/// A list that is indexed by `I`. In all else it is a slice.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct List<I, T>(Vec<T>, PhantomData<fn(I)>);

impl<I: From<usize> + Into<usize>, T> List<I, T> {
    /// The position that the next entry will have.
    pub fn next_index(&self) -> I {
        I::from(self.0.len())
    }

    /// Adds an entry, and returns its position.
    pub fn push(&mut self, entry: T) -> I {
        self.0.push(entry);
        I::from(self.0.len() - 1)
    }

    /// The entry at a position, if the list reaches that far.
    pub fn get(&self, index: I) -> Option<&T> {
        self.0.get(index.into())
    }

    /// Every position.
    pub fn indexes(&self) -> impl Iterator<Item = I> + Clone + use<I, T> {
        (0..self.0.len()).map(I::from)
    }

    /// Every entry, with its position.
    pub fn entries(&self) -> impl Iterator<Item = (I, &T)> + Clone {
        self.indexes().zip(&self.0)
    }

    /// A list with a value for each of this one's entries.
    pub fn map<'a, U>(&'a self, value: impl FnMut(&'a T) -> U) -> List<I, U> {
        self.0.iter().map(value).collect()
    }

    /// The entries, without their positions.
    pub fn into_vec(self) -> Vec<T> {
        self.0
    }
}

impl<I, T> Default for List<I, T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<I, T> From<Vec<T>> for List<I, T> {
    fn from(entries: Vec<T>) -> Self {
        Self(entries, PhantomData)
    }
}

impl<I, T> FromIterator<T> for List<I, T> {
    fn from_iter<E: IntoIterator<Item = T>>(entries: E) -> Self {
        Vec::from_iter(entries).into()
    }
}

impl<I, T> Deref for List<I, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<I: From<usize> + Into<usize>, T> Index<I> for List<I, T> {
    type Output = T;

    #[inline]
    fn index(&self, index: I) -> &T {
        &self.0[index.into()]
    }
}

impl<I: From<usize> + Into<usize>, T> IndexMut<I> for List<I, T> {
    #[inline]
    fn index_mut(&mut self, index: I) -> &mut T {
        &mut self.0[index.into()]
    }
}
