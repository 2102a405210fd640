//! Every node at hand at once, for what follows ids from one node to the next: the critical path,
//! an item's details and a trace's arrows. A node is fetched when it is first reached.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::desk::filled;
use super::lending::Excerpt;
use super::{Common, Desk, Item, Layouts, NodeRun, Operation, Run};
use crate::model::{ItemId, NodeId, OpId};
use crate::store::Spill;

/// Joins and an index of events take about this many times the bytes of a node's records.
const GROWTH: u64 = 3;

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
    /// With no node fetched yet.
    pub fn lazy(run: &'a Run) -> Self {
        Self::spilling(run, None)
    }

    /// With every node fetched. Records that do not fit in memory are read from disk as needed.
    pub fn new(run: &'a Run) -> Self {
        let bytes: u64 = run.heads.iter().map(|head| head.bytes).sum();
        let spill = (GROWTH * bytes > run.budget).then(|| Spill::new(run.nodes.post.folder()).ok());
        let whole = Self::spilling(run, spill.flatten());
        whole.desks.par_iter().for_each(|desk| {
            desk.run();
        });
        whole
    }

    fn spilling(run: &'a Run, spill: Option<Arc<Spill>>) -> Self {
        let desk = |position| {
            let mut desk = run.nodes.desk(position);
            (desk.with_events, desk.spill) = (true, spill.clone());
            desk
        };
        Self { run, desks: (0..run.heads.len()).map(desk).collect(), layouts: OnceLock::new() }
    }

    /// Whether it has fetched as many nodes as there is room for.
    pub fn is_full(&self) -> bool {
        let fetched = self.desks.iter().zip(&self.run.heads).filter(|node| node.0.is_fetched());
        GROWTH * fetched.map(|node| node.1.bytes).sum::<u64>() > self.run.budget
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
        let spill = self.desks.first().and_then(|desk| desk.spill.as_ref());
        spill.and_then(|spill| self.run.nodes.post.or_lose(spill.check()));
    }
}
