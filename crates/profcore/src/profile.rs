//! A run, and the figures that have been asked of it.

use std::any::Any;

use crate::model::Memo;
use crate::run::Run;

/// How far to add up processors or memories.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    /// Not at all.
    Each,
    /// By kind within each node.
    Node,
    /// By kind across the machine.
    Kind,
}

/// A run with its figures. Each question adds the methods that give its own.
#[derive(Debug)]
pub struct Profile {
    /// The run.
    pub run: Run,
    figures: Memo,
}

impl Profile {
    /// A profile of which nothing is measured yet.
    pub fn new(run: Run) -> Self {
        Self { run, figures: Memo::default() }
    }

    /// The figure of type `T`, which `measure` computes the first time.
    #[inline]
    pub(crate) fn figure<T: Any + Send + Sync>(&self, measure: impl FnOnce(&Self) -> T) -> &T {
        self.figures.get(|| measure(self))
    }
}
