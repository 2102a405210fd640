//! A run, and the figures that have been asked of it.

use std::any::Any;

use crate::link::{Check, Checks, InTurn, MapTask, Run, ShuffleStage, ShuffleWriter};
use crate::model::Cache;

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

/// A figure that is measured on each node, and then merged. Both steps are the same on this
/// machine and on a cluster.
pub trait MapReduce: MapTask {
    /// The figure.
    type Merged: Send + Sync + 'static;

    /// The question, with whatever other figures a node needs for it.
    fn new(profile: &Profile) -> Self;

    /// Merges the nodes' answers, which are in their order.
    fn merge(&self, profile: &Profile, answers: Vec<Self::Partial>) -> Self::Merged;
}

struct Folded<F: MapReduce>(F::Merged);

/// Two figures from one visit to each node. The second is merged after the first.
impl<A: MapReduce, B: MapReduce> MapReduce for (A, B) {
    type Merged = ();

    fn new(profile: &Profile) -> Self {
        (A::new(profile), B::new(profile))
    }

    fn merge(&self, profile: &Profile, answers: Vec<Self::Partial>) {
        let (first, second) = answers.into_iter().unzip();
        profile.figure(|profile| Folded::<A>(self.0.merge(profile, first)));
        profile.figure(|profile| Folded::<B>(self.1.merge(profile, second)));
    }
}

impl<A: MapReduce, B: MapReduce> MapReduce for InTurn<A, B> {
    type Merged = ();

    fn new(profile: &Profile) -> Self {
        Self(MapReduce::new(profile))
    }

    fn merge(&self, profile: &Profile, answers: Vec<Self::Partial>) {
        self.0.merge(profile, answers);
    }
}

/// Merging mail delivers it.
impl<M: ShuffleWriter> MapReduce for ShuffleStage<M> {
    type Merged = ();

    fn new(_: &Profile) -> Self {
        Self::default()
    }

    fn merge(&self, profile: &Profile, answers: Vec<Self::Partial>) {
        profile.run.nodes.deliver::<M>(answers);
    }
}

impl MapReduce for Check {
    type Merged = Checks;

    fn new(_: &Profile) -> Self {
        Self
    }

    fn merge(&self, profile: &Profile, answers: Vec<Self::Partial>) -> Checks {
        Checks::new(&profile.run, answers)
    }
}

/// A run with its figures. Each question adds the methods that give its own.
#[derive(Debug)]
pub struct Profile {
    /// The run.
    pub run: Run,
    figures: Cache,
}

impl Profile {
    /// A profile whose nodes have not yet sent each other their mail.
    pub(crate) fn unmeasured(run: Run) -> Self {
        Self { run, figures: Cache::default() }
    }

    /// The figure of type `T`, which `measure` computes the first time.
    #[inline]
    pub(crate) fn figure<T: Any + Send + Sync>(&self, measure: impl FnOnce(&Self) -> T) -> &T {
        self.figures.get(|| measure(self))
    }

    /// The figure of `F`, for which the nodes are asked the first time.
    #[inline]
    pub(crate) fn fold<F: MapReduce>(&self) -> &F::Merged {
        let measure = |profile: &Self| {
            let question = F::new(profile);
            Folded::<F>(question.merge(profile, profile.run.nodes.map(&question)))
        };
        &self.figure(measure).0
    }

    /// The checks of its records.
    pub fn checks(&self) -> &Checks {
        self.fold::<Check>()
    }

    /// False on evidence that records are missing.
    pub fn is_complete(&self) -> bool {
        self.checks().complete
    }
}
