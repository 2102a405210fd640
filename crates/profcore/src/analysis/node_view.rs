//! One node together with what other nodes' logs say of its instances.

use serde::{Deserialize, Serialize};

use super::memory::uses::{RemoteUses, Uses};
use super::time::BusyIntervals;
use crate::link::{Layouts, LinkedNode, NodeContext, SharedLayouts, Shuffled};
use crate::model::Error;

/// Proof of each shuffle that detailed tables and exports need.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Exchanged {
    pub remote_uses: Shuffled<RemoteUses>,
    pub busy_intervals: Shuffled<BusyIntervals>,
    pub layouts: SharedLayouts,
}

/// All that is known of one node's items.
#[derive(Clone, Copy)]
pub struct NodeView<'a> {
    pub node: &'a LinkedNode,
    pub uses: Uses<'a>,
    pub layouts: &'a Layouts,
}

impl<'a> NodeView<'a> {
    pub fn new(context: &'a NodeContext, exchanged: Exchanged) -> Result<Self, Error> {
        let uses = Uses::new(context, exchanged.remote_uses)?;
        Ok(Self { node: uses.node, uses, layouts: context.layouts(exchanged.layouts)? })
    }
}
