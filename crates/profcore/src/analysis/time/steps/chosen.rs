//! Turns the steps that the user chose into a window of time.

use serde::{Deserialize, Serialize};

use super::{RunSteps, StepTimes};
use crate::link::{MapTask, NodeContext, Run};
use crate::model::{Error, Span, Window, words};

/// Finds each node's steps, and measures nothing else.
#[derive(Serialize, Deserialize)]
pub struct FindSteps;

impl MapTask for FindSteps {
    type Partial = Option<StepTimes>;

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        Ok(StepTimes::new(context.linked()?))
    }
}

/// The part of the run's window in which the steps from `first` to `last` ran.
pub fn span_of_chosen(run: &Run, first: usize, last: usize) -> Result<Span, Error> {
    let refuse = |reason: String| Err(Error::BadSelection(reason));
    let nodes = Vec::from_iter(run.nodes.map(&FindSteps)?.into_iter().flatten());
    let Some(steps) = RunSteps::new(&nodes, Window::default()) else {
        return refuse("no loop was found in this run, so it has no steps to choose from".into());
    };
    let count = steps.count();
    if first >= count {
        let (all, last) = (words::number(count as u64), count - 1);
        return refuse(format!("there is no step {first}: the run has {all}, from 0 to {last}"));
    }
    match steps.span_of(first..last.min(count - 1) + 1).clip(run.window.span) {
        span if span.is_empty() => refuse("the chosen steps take no time in the window".into()),
        span => Ok(span),
    }
}
