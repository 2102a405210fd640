//! Folds the repeats of a runtime's warning, over ranks and steps, into one group.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::link::{Run, RuntimeWarning};
use crate::model::{NodeId, WarningKind, words};

/// Some warnings of one kind. There is at least one.
pub struct Warnings<'a>(Vec<&'a RuntimeWarning>);

impl<'a> Warnings<'a> {
    /// The run's warnings of `kind` that are `wanted`, if there are any.
    pub fn of(
        run: &'a Run,
        kind: WarningKind,
        wanted: impl Fn(&RuntimeWarning) -> bool,
    ) -> Option<Self> {
        let found = run.runtime_warnings.iter().filter(|one| one.kind == kind && wanted(one));
        Some(Self(found.collect())).filter(|found| !found.0.is_empty())
    }

    /// How often they were printed, on all nodes.
    pub fn count(&self) -> u64 {
        self.0.iter().map(|warning| warning.count).sum()
    }

    /// The nodes that printed them, in order.
    pub fn nodes(&self) -> Vec<NodeId> {
        let mut nodes: Vec<_> = self.0.iter().filter_map(|warning| warning.node).collect();
        nodes.dedup();
        nodes
    }

    /// The same in a sentence: "node 0" or "nodes 0-3".
    fn node_names(&self) -> String {
        let nodes = self.nodes();
        let noun = if nodes.len() == 1 { "node" } else { "nodes" };
        format!("{noun} {}", words::node_ranges(&nodes))
    }

    /// How often and where, in a sentence: "12 times on nodes 0-3".
    pub fn how_often(&self) -> String {
        let times = match self.count() {
            1 => "once".into(),
            count => format!("{} times", words::number(count)),
        };
        if self.nodes().is_empty() { times } else { format!("{times} on {}", self.node_names()) }
    }

    /// The distinct values of a `field`, the most often printed first.
    pub fn distinct(&self, field: fn(&RuntimeWarning) -> &Option<String>) -> Vec<String> {
        let mut counts = BTreeMap::<&String, u64>::new();
        for warning in &self.0 {
            if let Some(value) = field(warning) {
                *counts.entry(value).or_default() += warning.count;
            }
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|&(_, count)| Reverse(count));
        counts.into_iter().map(|(value, _)| value.clone()).collect()
    }

    /// The first few of those in a sentence, if there are any.
    pub fn list(&self, field: fn(&RuntimeWarning) -> &Option<String>) -> Option<String> {
        Some(words::some_of(self.distinct(field).into_iter(), 3, ", ")).filter(|it| !it.is_empty())
    }
}
