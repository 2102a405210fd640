//! Random access to every node, for what follows ids from one node to the next: the critical path,
//! an item's details and a trace's arrows. A map task cannot do that, since it sees only one log.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::remote::LogView;
use super::{
    Clocks, Item, Layouts, LegionLog, LinkedNode, NodeContext, Operation, Run, RunMetadata,
};
use crate::model::{Cache, Error, ItemId, OpId};
use crate::storage::Spill;

/// A linked node with its index of events takes about this many times the bytes of its records.
const LINKED_SIZE_FACTOR: u64 = 3;
/// Fewer bytes of records than Python itself takes are not worth freeing.
const MIN_FULL_BYTES: u64 = 16 << 20;

/// A run with random access. It frees the nodes that it has fetched when it is dropped.
pub struct AllNodes<'a> {
    /// The run.
    pub run: &'a Run,
    /// The nodes' clocks.
    pub clocks: &'a Clocks,
    contexts: Vec<NodeContext<'a>>,
    /// Holds the records if they do not fit in memory.
    spill: Option<Arc<Spill>>,
    layouts: Cache,
    /// Why a node could not be fetched on demand.
    error: OnceLock<Error>,
}

impl Deref for AllNodes<'_> {
    type Target = RunMetadata;

    #[inline]
    fn deref(&self) -> &RunMetadata {
        self.run
    }
}

impl<'a> AllNodes<'a> {
    /// Fetches every node, and then calls `work`.
    pub fn with_all<T>(
        run: &'a Run,
        work: impl FnOnce(&Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        Self::on_demand(run, |nodes| {
            nodes.contexts.par_iter().try_for_each(|context| context.linked().map(drop))?;
            work(nodes)
        })
    }

    /// Calls `work`, and fetches each node when it is first looked up. A lookup in a node that
    /// cannot be fetched finds nothing, and that error is returned in place of `work`'s result.
    pub fn on_demand<T>(
        run: &'a Run,
        work: impl FnOnce(&Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let is_too_large = LINKED_SIZE_FACTOR * run.record_bytes() > run.budget;
        let spill = is_too_large.then(|| Spill::new(run.nodes.blobs.folder()).ok()).flatten();
        let context = |at| run.nodes.context(at).with_events(true).with_spill(spill.clone());
        let contexts = (0..run.log_metadata.len()).map(context).collect();
        let (layouts, error) = Default::default();
        let nodes = Self { run, clocks: run.clocks()?, contexts, spill, layouts, error };
        let result = work(&nodes);
        nodes.spill.iter().try_for_each(|spill| spill.check())?;
        run.nodes.check_spill()?;
        nodes.error.into_inner().map_or(result, Err)
    }

    /// The value of something that was fetched on demand. An error is kept for [`Self::on_demand`].
    #[inline]
    pub(super) fn fetched<T>(&self, result: Result<T, Error>) -> Option<T> {
        result.map_err(|error| self.error.set(error)).ok()
    }

    /// The bytes of the records that it has fetched from disk.
    pub fn fetched_bytes(&self) -> u64 {
        let nodes = self.contexts.iter().zip(&self.run.log_metadata);
        nodes.filter(|(context, _)| context.has_fetched()).map(|(_, log)| log.bytes).sum()
    }

    /// Whether it has fetched as many nodes as there is room for. The budget is half of the
    /// available memory. Records on disk leave both halves to their joins, which are no larger.
    pub fn is_full(&self) -> bool {
        let room = match self.spill {
            Some(_) => self.run.budget.saturating_mul(2),
            None => self.run.budget / LINKED_SIZE_FACTOR,
        };
        self.fetched_bytes() > room.max(MIN_FULL_BYTES)
    }

    /// Each loaded node, in order.
    pub fn contexts(&self) -> &[NodeContext<'a>] {
        &self.contexts
    }

    /// Each loaded node, linked, in order.
    pub fn nodes(&self) -> Vec<&LinkedNode> {
        self.contexts.iter().filter_map(|context| self.fetched(context.linked())).collect()
    }

    /// The records of the node at `position`.
    #[inline]
    pub fn log(&self, position: usize) -> Option<&LegionLog> {
        self.fetched(self.contexts[position].log())
    }

    /// The node whose log holds an item.
    #[inline]
    pub fn of(&self, id: ItemId) -> &LinkedNode {
        let node = self.node_of(id).and_then(|at| self.fetched(self.contexts[at].linked()));
        node.unwrap_or(&self.run.texts)
    }

    /// The item with this id.
    #[inline]
    pub fn item(&self, id: ItemId) -> Option<Item<'_>> {
        self.of(id).item(id)
    }

    /// The operation with this id, as its owner knows it.
    pub fn operation(&self, id: Option<OpId>) -> Option<Operation> {
        let context = self.contexts.get(self.owner_of_operation(id?))?;
        self.fetched(context.linked())?.operations.get(id)
    }

    /// The regions and fields of every instance.
    pub fn layouts(&self) -> &Layouts {
        self.layouts.get(|| {
            let view = |at| Some(LogView::own(at, self.log(at)?));
            Layouts::new(&(0..self.contexts.len()).filter_map(view).collect::<Vec<_>>())
        })
    }
}
