//! Every node's view at once, for exports that follow an item to other nodes.

use rayon::prelude::*;

use crate::Profile;
use crate::analysis::{Exchanged, NodeView};
use crate::link::{AllNodes, NodeContext};
use crate::model::{Error, ItemId};

/// A run with every node fetched.
pub struct AllViews<'a> {
    pub nodes: &'a AllNodes<'a>,
    pub exchanged: Exchanged,
    /// Each loaded node's, in order.
    pub each: Vec<NodeView<'a>>,
    /// That of the text logs.
    pub texts: NodeView<'a>,
}

impl AllViews<'_> {
    /// Fetches every node, and then calls `work`.
    pub fn with<T>(
        profile: &Profile,
        work: impl FnOnce(&AllViews) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (exchanged, texts) = (profile.exchanged()?, profile.run.text_context());
        AllNodes::with_all(&profile.run, |nodes| {
            let view = |context| NodeView::new(context, exchanged);
            let contexts: &[NodeContext] = nodes.contexts();
            let each = contexts.par_iter().map(view).collect::<Result<_, _>>()?;
            work(&AllViews { nodes, exchanged, each, texts: NodeView::new(&texts, exchanged)? })
        })
    }
}

impl<'a> AllViews<'a> {
    /// The view of the node whose log holds an item.
    #[inline]
    pub fn of(&self, id: ItemId) -> NodeView<'a> {
        self.nodes.node_of(id).map_or(self.texts, |at| self.each[at])
    }
}
