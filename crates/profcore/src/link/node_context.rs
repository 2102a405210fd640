//! One node at hand. A [`Slot`] says where its records and its mail are, and a [`Desk`] fetches
//! them for as long as a question needs them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Common, LegionLog, NodeRun};
use crate::model::NodeId;
use crate::storage::{Group, Letter, NodeLog, Post, Spill};

/// Where a node's records are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Records {
    /// In letters: the event graph, which few questions need, and all else.
    Parked { events: Letter, rest: Letter },
    #[serde(skip)]
    Kept(Arc<NodeLog>),
}

impl Records {
    pub fn park(mut log: NodeLog, post: &Post) -> Self {
        Self::Parked { events: post.send(&log.take_tables(Group::Events)), rest: post.send(&log) }
    }

    /// The records, which are empty if `post` has lost them.
    pub fn fetch(&self, post: &Post, with_events: bool) -> Arc<NodeLog> {
        let (events, rest) = match self {
            Self::Kept(log) => return log.clone(),
            Self::Parked { events, rest } => (events, rest),
        };
        let mut log = post.open(rest).unwrap_or_else(|| NodeLog::new(""));
        if with_events {
            log.put_tables(Group::Events, post.open(events).unwrap_or_default());
        }
        Arc::new(log)
    }
}

/// What one node can tell another.
pub trait Mail: Serialize + DeserializeOwned + Send + 'static {}

/// A node's letters by their type.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Mailbox(Mutex<BTreeMap<String, Vec<Letter>>>);

impl Mailbox {
    /// Takes `letters` in place of any earlier ones of their type.
    pub(crate) fn fill<M: Mail>(&self, letters: Vec<Letter>) {
        if !letters.is_empty() {
            let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            all.insert(std::any::type_name::<M>().into(), letters);
        }
    }

    /// The mail of one type, in the order of the senders.
    pub(crate) fn open<'a, M: Mail>(&self, post: &'a Post) -> impl Iterator<Item = M> + use<'a, M> {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let letters = all.get(std::any::type_name::<M>()).cloned().unwrap_or_default();
        letters.into_iter().filter_map(|letter| post.open(&letter))
    }
}

/// All that it takes to work on a node, here or on a cluster.
#[derive(Debug, Serialize, Deserialize)]
pub struct Slot {
    pub node: NodeId,
    pub records: Records,
    pub mailbox: Arc<Mailbox>,
    /// Where its joins stay between questions, if there is room for them.
    #[serde(skip)]
    pub kept: Option<OnceLock<NodeRun>>,
}

/// A node, for one question.
pub struct Desk<'a> {
    slot: &'a Slot,
    /// What all nodes have in common.
    pub common: &'a Arc<Common>,
    /// Where letters are kept.
    pub post: &'a Arc<Post>,
    pub(crate) with_events: bool,
    /// Where to put its records, if many desks are to be open at once.
    pub(crate) spill: Option<Arc<Spill>>,
    log: OnceLock<LegionLog>,
    linked: OnceLock<NodeRun>,
}

/// The value of `cell`. No lock is held while it is made, since a rayon worker that waits for one
/// can deadlock its pool.
pub(crate) fn filled<T>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        let value = make();
        cell.get_or_init(|| value)
    })
}

impl<'a> Desk<'a> {
    pub(crate) fn new(slot: &'a Slot, common: &'a Arc<Common>, post: &'a Arc<Post>) -> Self {
        let (with_events, spill, log, linked) = Default::default();
        Self { slot, common, post, with_events, spill, log, linked }
    }

    /// Its position among the loaded nodes.
    pub fn position(&self) -> usize {
        self.common.host(self.slot.node)
    }

    /// Its records.
    pub fn log(&self) -> &LegionLog {
        filled(&self.log, || {
            let mut records = self.slot.records.fetch(self.post, self.with_events);
            if let Some((log, spill)) = Arc::get_mut(&mut records).zip(self.spill.as_ref()) {
                log.spill(spill);
            }
            LegionLog { node: self.slot.node, records }
        })
    }

    /// Its records, joined.
    #[inline]
    pub fn run(&self) -> &NodeRun {
        filled(self.slot.kept.as_ref().unwrap_or(&self.linked), || {
            let (common, post) = (self.common.clone(), self.post.clone());
            NodeRun::new(self.log().clone(), common, self.slot.mailbox.clone(), post)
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
    pub fn mail<M: Mail>(&self) -> impl Iterator<Item = M> + use<'a, M> {
        self.slot.mailbox.open(self.post)
    }
}
