//! What a task sees of one node. Its data is fetched when the task first needs it, and freed
//! when the task ends, unless the run is small enough to keep it.

use std::sync::{Arc, OnceLock};

use super::shard::Shard;
use crate::link::node::linked::Links;
use crate::link::remote::{LogView, RemoteRows, Rows};
use crate::link::{Layouts, LegionLog, LinkedNode, RunMetadata, SharedLayouts};
use crate::model::{Error, try_init};
use crate::storage::{BlobStore, Spill};

/// One node, for as long as one task runs.
pub struct NodeContext<'a> {
    pub(super) shard: &'a Shard,
    /// What is known of the whole run.
    pub metadata: &'a Arc<RunMetadata>,
    /// Where to put a result that is too large to return.
    pub blobs: &'a BlobStore,
    with_events: bool,
    spill: Option<Arc<Spill>>,
    log: OnceLock<LegionLog>,
    linked: OnceLock<Arc<LinkedNode>>,
}

impl<'a> NodeContext<'a> {
    pub(crate) fn new(
        shard: &'a Shard,
        metadata: &'a Arc<RunMetadata>,
        blobs: &'a BlobStore,
    ) -> Self {
        let (with_events, spill, log, linked) = Default::default();
        Self { shard, metadata, blobs, with_events, spill, log, linked }
    }

    /// The same, with or without the node's event graph.
    pub(crate) fn with_events(self, with_events: bool) -> Self {
        Self { with_events, ..self }
    }

    /// The same, with its records paged in from `spill`, for when many nodes are open at once.
    pub(crate) fn with_spill(self, spill: Option<Arc<Spill>>) -> Self {
        Self { spill, ..self }
    }

    /// The node's position among the loaded nodes.
    pub fn position(&self) -> usize {
        self.metadata.owner(self.shard.node)
    }

    /// The node's records.
    #[inline]
    pub fn log(&self) -> Result<&LegionLog, Error> {
        try_init(&self.log, || {
            let mut records = self.shard.records.fetch(self.blobs, self.with_events)?;
            if let Some((log, spill)) = Arc::get_mut(&mut records).zip(self.spill.as_ref()) {
                log.spill(spill);
            }
            Ok(LegionLog { node: self.shard.node, records })
        })
    }

    /// The node's records, joined to each other and to the rows of other logs that they refer to.
    #[inline]
    pub fn linked(&self) -> Result<&LinkedNode, Error> {
        let link = || {
            let remote = RemoteRows::new(self.inbox::<Rows<Links>>())?;
            Ok(Arc::new(LinkedNode::new(self.log()?, self.metadata.clone(), remote)))
        };
        try_init(self.shard.linked.as_ref().unwrap_or(&self.linked), link).map(|node| &**node)
    }

    /// The regions and fields of the node's instances, which other logs may have named.
    pub fn layouts(&self, shared: SharedLayouts) -> Result<&Layouts, Error> {
        self.linked()?.cache.try_get(|| {
            let remote = RemoteRows::new(self.receive(shared))?;
            let own = LogView::own(self.position(), &self.linked()?.local.log);
            Ok(Layouts::new(&remote.with_own(own)))
        })
    }

    /// Where results that grow with its records go, unless those stay in memory too.
    pub fn overflow(&self) -> Option<&BlobStore> {
        self.shard.linked.is_none().then_some(self.blobs)
    }

    /// Whether its records are in memory already.
    pub(crate) fn is_in_memory(&self) -> bool {
        self.shard.linked.is_some() || self.has_fetched()
    }

    /// Whether it has fetched records that are otherwise on disk.
    pub(crate) fn has_fetched(&self) -> bool {
        self.shard.linked.is_none() && self.log.get().is_some()
    }
}
