//! Runs a logged span of time again on paper, so that it can be run with something changed.
//!
//! Adding up times cannot say what a faster task would save, since work runs side by side and
//! something else then becomes the longest chain. So every task, meta task and copy is simulated:
//!
//! 1. [`pieces`] cuts each into pieces that run without a pause and have one [`Account`].
//! 2. [`logged_edges`] ties each piece to its creator and to the events that it waited for.
//! 3. [`inferred_edges`] adds the dependences that Legion does not log.
//! 4. [`queues`] finds the processors that share their tasks.
//! 5. [`simulate`] starts each piece once its inputs are there and its processor is free.
//!
//! Say task A runs from 0 to 30, and B waits for it, is ready at 32 and runs from 33 to 43. B keeps
//! its 2 of delay and its 1 of waking up. With A twice as fast, B runs from 18 to 28.

mod accounts;
mod graph;
mod inferred_edges;
mod logged_edges;
mod pieces;
mod queues;
mod simulate;

pub use self::accounts::{Account, Doing};
pub use self::graph::{Graph, Stretch};
pub use self::simulate::{Conditions, Replayed, simulate};
use crate::link::{AllNodes, Events};
use crate::model::Error;

/// The graph of a stretch of the run. The nodes must have been read with their event graph.
pub fn graph(nodes: &AllNodes, stretch: Stretch) -> Result<Graph, Error> {
    let mut builder = graph::Builder::new(stretch.aligned(nodes));
    let pieces = pieces::cut(nodes, &mut builder);
    let preconditions = logged_edges::add(nodes, &Events::new(nodes)?, &pieces, &mut builder);
    inferred_edges::add(nodes, &pieces, &preconditions, &mut builder);
    Ok(builder.finish(&nodes.machine, &pieces.results, pieces.task_time / pieces.tasks.max(1)))
}
