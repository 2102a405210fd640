//! Every node at hand at once, for what follows ids from one node to the next: the critical path,
//! an item's details and a trace's arrows. A node is fetched when it is first reached.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::node_context::filled;
use super::remote::LogView;
use super::{Item, Layouts, LinkedNode, NodeContext, Operation, Run, RunMetadata};
use crate::model::{ItemId, NodeId, OpId};
use crate::storage::Spill;

/// Joins and an index of events take about this many times the bytes of a node's records.
const GROWTH: u64 = 3;
/// Fewer bytes of records than Python itself takes are not worth letting go.
const LEAST_FULL: u64 = 16 << 20;

/// A run with random access. What it has fetched is let go with it.
pub struct AllNodes<'a> {
    /// The run.
    pub run: &'a Run,
    contexts: Vec<NodeContext<'a>>,
    layouts: OnceLock<Layouts>,
}

impl Deref for AllNodes<'_> {
    type Target = RunMetadata;

    #[inline]
    fn deref(&self) -> &RunMetadata {
        self.run
    }
}

impl<'a> AllNodes<'a> {
    /// With no node fetched yet. Records that do not fit in memory are read from disk as needed.
    pub fn lazy(run: &'a Run) -> Self {
        let spill = (GROWTH * run.record_bytes() > run.budget)
            .then(|| Spill::new(run.nodes.blobs.folder()).ok())
            .flatten();
        let context = |position| {
            let mut context = run.nodes.context(position);
            (context.with_events, context.spill) = (true, spill.clone());
            context
        };
        Self {
            run,
            contexts: (0..run.log_metadata.len()).map(context).collect(),
            layouts: OnceLock::new(),
        }
    }

    /// With every node fetched.
    pub fn new(run: &'a Run) -> Self {
        let whole = Self::lazy(run);
        whole.contexts.par_iter().for_each(|context| {
            context.run();
        });
        whole
    }

    fn spill(&self) -> Option<&Arc<Spill>> {
        self.contexts.first()?.spill.as_ref()
    }

    /// The bytes of the parked records that it has fetched.
    pub fn fetched_bytes(&self) -> u64 {
        let fetched =
            self.contexts.iter().zip(&self.run.log_metadata).filter(|node| node.0.is_fetched());
        fetched.map(|node| node.1.bytes).sum()
    }

    /// Whether it has fetched as many nodes as there is room for. The budget is half of the
    /// available memory. Records on disk leave both halves to their joins, which are no larger.
    pub fn is_full(&self) -> bool {
        let room = match self.spill() {
            Some(_) => self.run.budget.saturating_mul(2),
            None => self.run.budget / GROWTH,
        };
        self.fetched_bytes() > room.max(LEAST_FULL)
    }

    /// Each loaded node, in order.
    pub fn contexts(&self) -> &[NodeContext<'a>] {
        &self.contexts
    }

    /// The part of the run that holds an item.
    #[inline]
    pub fn of(&self, id: ItemId) -> &LinkedNode {
        self.node_of(id).map_or(&self.run.texts, |at| self.contexts[at].run())
    }

    /// The item with this id.
    #[inline]
    pub fn item(&self, id: ItemId) -> Option<Item<'_>> {
        self.of(id).item(id)
    }

    /// The operation with this id, as its host knows it.
    pub fn operation(&self, id: Option<OpId>) -> Option<&Operation> {
        let owner = id?.bits() % u64::from(self.nodes_expected.max(1));
        self.contexts.get(self.owner(NodeId(owner as u32)))?.run().operations.get(id)
    }

    /// What any instance holds.
    pub fn layouts(&self) -> &Layouts {
        filled(&self.layouts, || {
            let logs = self.contexts.iter().enumerate();
            Layouts::new(
                &logs.map(|(at, context)| LogView::whole(at, context.log())).collect::<Vec<_>>(),
            )
        })
    }
}

impl Drop for AllNodes<'_> {
    fn drop(&mut self) {
        self.spill().and_then(|spill| self.run.nodes.blobs.or_lose(spill.check()));
    }
}
