//! One node at hand. A [`Shard`] says where its records and its mail are, and a [`NodeContext`] fetches
//! them for as long as a question needs them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{LegionLog, LinkedNode, RunMetadata};
use crate::model::NodeId;
use crate::storage::{BlobRef, BlobStore, Group, NodeLog, Spill};

/// Where a node's records are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Records {
    /// In letters: the event graph, which few questions need, and all else.
    Parked { events: BlobRef, rest: BlobRef },
    #[serde(skip)]
    Kept(Arc<NodeLog>),
}

impl Records {
    pub fn park(mut log: NodeLog, blobs: &BlobStore) -> Self {
        Self::Parked { events: blobs.send(&log.take_tables(Group::Events)), rest: blobs.send(&log) }
    }

    /// The records, which are empty if `post` has lost them.
    pub fn fetch(&self, blobs: &BlobStore, with_events: bool) -> Arc<NodeLog> {
        let (events, rest) = match self {
            Self::Kept(log) => return log.clone(),
            Self::Parked { events, rest } => (events, rest),
        };
        let mut log = blobs.open(rest).unwrap_or_else(|| NodeLog::new(""));
        if with_events {
            log.put_tables(Group::Events, blobs.open(events).unwrap_or_default());
        }
        Arc::new(log)
    }
}

/// What one node can tell another.
pub trait ShuffleMessage: Serialize + DeserializeOwned + Send + 'static {}

/// A node's letters by their type.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Inbox(Mutex<BTreeMap<String, Vec<BlobRef>>>);

impl Inbox {
    /// Takes `letters` in place of any earlier ones of their type.
    pub(crate) fn fill<M: ShuffleMessage>(&self, letters: Vec<BlobRef>) {
        if !letters.is_empty() {
            let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            all.insert(std::any::type_name::<M>().into(), letters);
        }
    }

    /// The mail of one type, in the order of the senders.
    pub(crate) fn open<'a, M: ShuffleMessage>(
        &self,
        blobs: &'a BlobStore,
    ) -> impl Iterator<Item = M> + use<'a, M> {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let letters = all.get(std::any::type_name::<M>()).cloned().unwrap_or_default();
        letters.into_iter().filter_map(|letter| blobs.open(&letter))
    }
}

/// All that it takes to work on a node, here or on a cluster.
#[derive(Debug, Serialize, Deserialize)]
pub struct Shard {
    pub node: NodeId,
    pub records: Records,
    pub inbox: Arc<Inbox>,
    /// Where its joins stay between questions, if there is room for them.
    #[serde(skip)]
    pub kept: Option<OnceLock<LinkedNode>>,
}

/// A node, for one question.
pub struct NodeContext<'a> {
    slot: &'a Shard,
    /// What all nodes have in common.
    pub common: &'a Arc<RunMetadata>,
    /// Where letters are kept.
    pub blobs: &'a Arc<BlobStore>,
    pub(crate) with_events: bool,
    /// Where to put its records, if many desks are to be open at once.
    pub(crate) spill: Option<Arc<Spill>>,
    log: OnceLock<LegionLog>,
    linked: OnceLock<LinkedNode>,
}

/// The value of `cell`. No lock is held while it is made, since a rayon worker that waits for one
/// can deadlock its pool.
pub(crate) fn filled<T>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        let value = make();
        cell.get_or_init(|| value)
    })
}

impl<'a> NodeContext<'a> {
    pub(crate) fn new(
        slot: &'a Shard,
        common: &'a Arc<RunMetadata>,
        blobs: &'a Arc<BlobStore>,
    ) -> Self {
        let (with_events, spill, log, linked) = Default::default();
        Self { slot, common, blobs, with_events, spill, log, linked }
    }

    /// Its position among the loaded nodes.
    pub fn position(&self) -> usize {
        self.common.owner(self.slot.node)
    }

    /// Its records.
    pub fn log(&self) -> &LegionLog {
        filled(&self.log, || {
            let mut records = self.slot.records.fetch(self.blobs, self.with_events);
            if let Some((log, spill)) = Arc::get_mut(&mut records).zip(self.spill.as_ref()) {
                log.spill(spill);
            }
            LegionLog { node: self.slot.node, records }
        })
    }

    /// Its records, joined.
    #[inline]
    pub fn run(&self) -> &LinkedNode {
        filled(self.slot.kept.as_ref().unwrap_or(&self.linked), || {
            let (common, blobs) = (self.common.clone(), self.blobs.clone());
            LinkedNode::new(self.log().clone(), common, self.slot.inbox.clone(), blobs)
        })
    }

    /// Whether its records are in memory already.
    pub(crate) fn is_at_hand(&self) -> bool {
        self.slot.kept.is_some() || self.is_fetched()
    }

    /// Whether it has fetched records that are otherwise parked.
    pub(crate) fn is_fetched(&self) -> bool {
        self.slot.kept.is_none() && self.log.get().is_some()
    }

    /// The mail that it got of one type, in the order of the senders.
    pub fn mail<M: ShuffleMessage>(&self) -> impl Iterator<Item = M> + use<'a, M> {
        self.slot.inbox.open(self.blobs)
    }
}
