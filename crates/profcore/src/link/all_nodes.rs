//! Every node at hand at once, for what follows ids from one node to the next: the critical path,
//! an item's details and a trace's arrows. A node is fetched when it is first reached.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::node_context::filled;
use super::remote::Excerpt;
use super::{Common, Desk, Item, Layouts, NodeRun, Operation, Run};
use crate::model::{ItemId, NodeId, OpId};
use crate::storage::Spill;

/// Joins and an index of events take about this many times the bytes of a node's records.
const GROWTH: u64 = 3;
/// Fewer bytes of records than Python itself takes are not worth letting go.
const LEAST_FULL: u64 = 16 << 20;

/// A run with random access. What it has fetched is let go with it.
pub struct Whole<'a> {
    /// The run.
    pub run: &'a Run,
    desks: Vec<Desk<'a>>,
    layouts: OnceLock<Layouts>,
}

impl Deref for Whole<'_> {
    type Target = Common;

    #[inline]
    fn deref(&self) -> &Common {
        self.run
    }
}

impl<'a> Whole<'a> {
    /// With no node fetched yet. Records that do not fit in memory are read from disk as needed.
    pub fn lazy(run: &'a Run) -> Self {
        let spill = (GROWTH * run.record_bytes() > run.budget)
            .then(|| Spill::new(run.nodes.post.folder()).ok())
            .flatten();
        let desk = |position| {
            let mut desk = run.nodes.desk(position);
            (desk.with_events, desk.spill) = (true, spill.clone());
            desk
        };
        Self { run, desks: (0..run.heads.len()).map(desk).collect(), layouts: OnceLock::new() }
    }

    /// With every node fetched.
    pub fn new(run: &'a Run) -> Self {
        let whole = Self::lazy(run);
        whole.desks.par_iter().for_each(|desk| {
            desk.run();
        });
        whole
    }

    fn spill(&self) -> Option<&Arc<Spill>> {
        self.desks.first()?.spill.as_ref()
    }

    /// The bytes of the parked records that it has fetched.
    pub fn fetched_bytes(&self) -> u64 {
        let fetched = self.desks.iter().zip(&self.run.heads).filter(|node| node.0.is_fetched());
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
    pub fn desks(&self) -> &[Desk<'a>] {
        &self.desks
    }

    /// The part of the run that holds an item.
    #[inline]
    pub fn of(&self, id: ItemId) -> &NodeRun {
        self.holder(id).map_or(&self.run.texts, |at| self.desks[at].run())
    }

    /// The item with this id.
    #[inline]
    pub fn item(&self, id: ItemId) -> Option<Item<'_>> {
        self.of(id).item(id)
    }

    /// The operation with this id, as its host knows it.
    pub fn operation(&self, id: Option<OpId>) -> Option<&Operation> {
        let owner = id?.bits() % u64::from(self.nodes_expected.max(1));
        self.desks.get(self.host(NodeId(owner as u32)))?.run().operations.get(id)
    }

    /// What any instance holds.
    pub fn layouts(&self) -> &Layouts {
        filled(&self.layouts, || {
            let logs = self.desks.iter().enumerate();
            Layouts::new(&logs.map(|(at, desk)| Excerpt::whole(at, desk.log())).collect::<Vec<_>>())
        })
    }
}

impl Drop for Whole<'_> {
    fn drop(&mut self) {
        self.spill().and_then(|spill| self.run.nodes.post.or_lose(spill.check()));
    }
}
