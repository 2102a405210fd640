//! Holds every node's [`NodeView`] at once, for exports that follow an item to other nodes.

use rayon::prelude::*;

use crate::Profile;
use crate::analysis::{Exchanged, NodeView};
use crate::link::AllNodes;
use crate::model::{Error, ItemId};

pub struct AllViews<'a> {
    pub profile: &'a Profile,
    pub nodes: &'a AllNodes<'a>,
    pub exchanged: Exchanged,
    /// The view of each loaded node, in order.
    pub each: Vec<NodeView<'a>>,
    /// The view of the text logs.
    pub texts: NodeView<'a>,
}

impl<'a> AllViews<'a> {
    /// Fetches every node, and then calls `work`.
    pub fn with<T>(
        profile: &Profile,
        work: impl FnOnce(&AllViews) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (exchanged, texts) = (profile.exchanged()?, profile.run.text_context());
        AllNodes::with_all(&profile.run, |nodes| {
            let view = |context| NodeView::new(context, exchanged);
            let each = nodes.contexts().par_iter().map(view).collect::<Result<_, _>>()?;
            let texts = NodeView::new(&texts, exchanged)?;
            work(&AllViews { profile, nodes, exchanged, each, texts })
        })
    }

    /// The view of the node whose log holds an item.
    #[inline]
    pub fn of(&self, id: ItemId) -> NodeView<'a> {
        self.nodes.node_of(id).map_or(self.texts, |at| self.each[at])
    }
}
