//! Chooses the part of a large run whose idle time a report explains.
//!
//! The steps of a loop are alike, and so are most nodes. So a few stretches of steps on a few nodes
//! tell as much as millions of items would. A small run is explained whole.

use serde::{Deserialize, Serialize};

use crate::analysis::time::steps::RunSteps;
use crate::analysis::time::steps::slow::SlowStep;
use crate::analysis::time::work_span::WorkSpan;
use crate::link::{Clocks, Run};
use crate::model::{Bins, Nanos, Span, merge_spans, parameters};

parameters! {
    /// A report explains idle time in a sample of the steps that has about this many items a node.
    max_items: usize = 10_000,
    /// The sample is in this many evenly spaced stretches, in case the work changes.
    stretches: usize = 4,
    /// It is taken on this many evenly spaced nodes, and on that of the busiest processor.
    max_nodes: usize = 16,
}

/// Every node tells when its tasks ran in the sample, so with many nodes the sample is shorter.
const MAX_ITEMS_OF_ALL_NODES: usize = 4_000_000;
/// Clocks drift apart by up to 1 part in this many.
const DRIFT: i64 = 3000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sample {
    pub work: WorkSpan,
    /// The time to explain, in order.
    pub spans: Vec<Span>,
    /// Those spans and the time around them, into which a chain of causes may lead.
    pub reach: Vec<Span>,
    /// The parts of `spans` that are slow steps, which have a finding of their own.
    pub slow: Vec<Span>,
    /// How many steps `spans` are, if they are steps.
    pub steps: Option<usize>,
    /// How many of those are slow.
    pub slow_steps: usize,
    pub clocks: Clocks,
}

/// Whether `span` shares a moment with some of `spans`, which are in order and disjoint.
pub fn touches(spans: &[Span], span: Span) -> bool {
    let at = spans.partition_point(|one| one.stop < span.start);
    spans.get(at).is_some_and(|one| one.start <= span.stop)
}

/// How much of `span` lies in `spans`, which are in order and disjoint.
pub fn overlap(spans: &[Span], span: Span) -> Nanos {
    let from = &spans[spans.partition_point(|one| one.stop <= span.start)..];
    from.iter().take_while(|one| one.start < span.stop).map(|one| one.clip(span).len()).sum()
}

/// The positions of the nodes to look at, of `count`, with the `wanted` ones among them.
pub fn nodes(count: usize, wanted: impl Iterator<Item = usize>) -> Vec<usize> {
    let spacing = count.div_ceil(PARAMETERS.max_nodes).max(1);
    let mut nodes: Vec<_> = (0..count).step_by(spacing).chain(wanted).collect();
    nodes.sort_unstable();
    nodes.dedup();
    nodes
}

impl Sample {
    pub fn whole(run: &Run, work: WorkSpan) -> Self {
        Self {
            work,
            spans: vec![work.span],
            reach: vec![Span::new(Nanos::ZERO, Nanos::MAX)],
            slow: Vec::new(),
            steps: work.steps.map(|steps| steps.count),
            slow_steps: 0,
            clocks: run.rough_clocks(),
        }
    }

    pub fn typical(run: &Run, work: WorkSpan, steps: Option<&RunSteps>) -> Self {
        let (whole, logs) = (Self::whole(run, work), &run.log_metadata);
        let items = logs.iter().map(|log| log.items).max().unwrap_or(0);
        let most = PARAMETERS.max_items.min(MAX_ITEMS_OF_ALL_NODES / logs.len().max(1));
        if items <= most {
            return whole;
        }
        let share = most as f64 / items as f64;
        let (mut spans, count, margin): (Vec<_>, _, _) = match work.steps.zip(steps) {
            Some((judged, steps)) => {
                let stretches = PARAMETERS.stretches.min(judged.count).max(1);
                let spacing = judged.count / stretches;
                let length = (share * spacing as f64).ceil() as usize;
                let first = |at| judged.first + at * spacing + (spacing - length) / 2;
                let span = |at| steps.span_of(first(at)..first(at) + length).clip(work.span);
                ((0..stretches).map(span).collect(), Some(stretches * length), 2 * steps.median)
            }
            None => {
                let parts = Bins::new(work.span, PARAMETERS.stretches);
                let half = Nanos((share * work.span.len().as_f64()) as i64)
                    / (2 * PARAMETERS.stretches as i64);
                let middles = parts.iter().map(|part| part.start + part.len() / 2);
                (middles.map(|at| Span::new(at - half, at + half)).collect(), None, half)
            }
        };
        merge_spans(&mut spans);
        let drift = if logs.len() > 1 { work.span.stop / DRIFT } else { Nanos::ZERO };
        let widen =
            |span: &Span| Span::new(span.start - margin - drift, span.stop + margin / 2 + drift);
        let mut reach = spans.iter().map(widen).collect();
        merge_spans(&mut reach);
        Self { spans, reach, steps: count, ..whole }
    }

    /// The same with the `slow` steps marked.
    pub fn with_slow(self, steps: Option<&RunSteps>, slow: &[SlowStep]) -> Self {
        let spans = steps.into_iter().flat_map(|all| slow.iter().map(|slow| all.span(slow.step)));
        let is_sampled =
            |span: &Span| self.steps.is_some() && overlap(&self.spans, *span) > span.len() / 2;
        let slow: Vec<_> = spans.filter(is_sampled).collect();
        Self { slow_steps: slow.len(), slow, ..self }
    }

    pub fn time(&self) -> Nanos {
        self.spans.iter().map(|span| span.len()).sum()
    }

    /// How much of `span` lies in the sample.
    pub fn overlap(&self, span: Span) -> Nanos {
        overlap(&self.spans, span)
    }

    /// How much of `span` lies in the sample, and in no slow step.
    pub fn usual_overlap(&self, span: Span) -> Nanos {
        (self.overlap(span) - overlap(&self.slow, span)).max(Nanos::ZERO)
    }
}
