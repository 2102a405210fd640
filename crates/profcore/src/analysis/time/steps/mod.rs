//! The program's steps: the turns of its outermost loop that holds most of the work.
//!
//! [`recorded`] reads that loop from a recording. In any other log [`loops`] and [`nesting`] infer it
//! from the order of one node's launches. [`node`] times its turns.
//! [`ranges`] takes the program's own marks instead, where it has them.
//! [`RunSteps`] puts the nodes together: a step ends when its last node has finished it.

mod chosen;
pub mod loops;
mod names;
pub mod nesting;
mod node;
mod ranges;
mod recorded;
pub mod slow;
mod tables;
mod work;

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use self::chosen::{FindSteps, span_of_chosen};
pub use self::node::{NodeSteps, of};
pub use self::tables::{STEP_TOTALS, STEPS};
use crate::link::LinkedNode;
use crate::model::statistics::{Middle, median};
use crate::model::{Nanos, Percent, Span, Window, parameters};

parameters! {
    /// The first steps are warm-up while they take this much longer than the median step.
    min_excess_of_warm_up: Percent = Percent(50),
    /// No more steps than this are warm-up. If more are slow, the work itself changes.
    max_warm_up_steps: usize = 3,
    /// If the nodes have more steps than this in all, evenly spaced nodes time the steps.
    max_timed_steps: usize = 4_000_000,
}

/// What the run needs of one node's steps.
#[derive(Debug, Serialize, Deserialize)]
pub struct StepTimes {
    count: usize,
    span: Span,
    /// As in [`NodeSteps`], or empty if there are enough other nodes to time the steps.
    edges: Vec<Nanos>,
    /// How many launches each step has. Only a node with `edges` tells.
    launches: Vec<u32>,
}

/// Whether a node is one of those that report on each of their `count` steps.
fn is_timed(node: &LinkedNode, count: usize) -> bool {
    let spacing = (count * node.node_ranges.len()).div_ceil(PARAMETERS.max_timed_steps);
    node.owner(node.local.id).is_multiple_of(spacing.max(1))
}

impl StepTimes {
    pub fn new(node: &LinkedNode) -> Option<Self> {
        let steps = of(node)?;
        let count = steps.count();
        let timed = if is_timed(node, count) { count } else { 0 };
        Some(Self {
            count,
            span: steps.span(0).hull(steps.span(count - 1)),
            edges: if timed > 0 { steps.edges.clone() } else { Vec::new() },
            launches: (0..timed).map(|step| steps.launches(step..step + 1).len() as u32).collect(),
        })
    }
}

/// The steps of a run. They are numbered from 0 in the whole log, whatever the window.
#[derive(Debug)]
pub struct RunSteps {
    /// When each step began, and then when the last one ended.
    edges: Vec<Nanos>,
    /// How many launches each step has on one node.
    launches: Vec<u32>,
    /// How many of the first steps are warm-up.
    pub warm_up: usize,
    /// The steps whose middle lies in the window. There is at least one.
    pub in_window: Range<usize>,
    /// The median time of those, without warm-up.
    pub median: Nanos,
}

impl RunSteps {
    /// The steps of the nodes that agree on the commonest count.
    pub fn new(nodes: &[StepTimes], window: Window) -> Option<Self> {
        let mut votes = BTreeMap::<usize, usize>::new();
        let timed = nodes.iter().filter(|node| !node.edges.is_empty());
        timed.for_each(|node| *votes.entry(node.count).or_default() += 1);
        let (count, _) = votes.into_iter().max_by_key(|&(_, votes)| votes)?;
        let agreeing = nodes.iter().filter(|node| node.count == count);
        let span = agreeing.clone().map(|node| node.span).reduce(Span::hull)?;
        let launches = agreeing.clone().find(|node| !node.edges.is_empty())?.launches.clone();
        let mut edges = vec![span.start; count + 1];
        for node in agreeing {
            edges.iter_mut().zip(&node.edges).skip(1).for_each(|(all, &one)| *all = one.max(*all));
        }
        edges[count] = span.stop;

        let mut steps =
            Self { edges, launches, warm_up: 0, in_window: 0..count, median: Nanos::ZERO };
        let typical = steps.median_of(1..count)?;
        let limit = typical + PARAMETERS.min_excess_of_warm_up.of(typical);
        let first = 0..PARAMETERS.max_warm_up_steps.min(count / 2);
        steps.warm_up = first.take_while(|&step| steps.span(step).len() > limit).count();
        if window.trimmed {
            let middle = |step| steps.span(step).start + steps.span(step).len() / 2;
            let before = |time| (0..count).take_while(|&step| middle(step) < time).count();
            steps.in_window = before(window.span.start)..before(window.span.stop + Nanos(1));
        }
        steps.median =
            steps.median_of(steps.steady()).or(steps.median_of(steps.in_window.clone()))?;
        Some(steps)
    }

    /// How many steps the whole log has.
    pub fn count(&self) -> usize {
        self.edges.len() - 1
    }

    /// The steps in the window that are not warm-up.
    pub fn steady(&self) -> Range<usize> {
        self.warm_up.clamp(self.in_window.start, self.in_window.end)..self.in_window.end
    }

    /// The mean time of the steps in the window, without warm-up if any others remain.
    pub fn mean(&self) -> Nanos {
        let steps = if self.steady().is_empty() { self.in_window.clone() } else { self.steady() };
        self.span_of(steps.clone()).len() / steps.len().max(1) as i64
    }

    /// When a step ran.
    pub fn span(&self, step: usize) -> Span {
        self.span_of(step..step + 1)
    }

    /// When some steps ran.
    pub fn span_of(&self, steps: Range<usize>) -> Span {
        Span::new(self.edges[steps.start], self.edges[steps.end])
    }

    fn median_of(&self, steps: Range<usize>) -> Option<Nanos> {
        median(&mut Vec::from_iter(steps.map(|step| self.span(step).len())), Middle::Lower)
    }
}
