//! Where one node's data is between tasks: in memory, or in blobs on disk.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::shuffle::Inbox;
use crate::link::LinkedNode;
use crate::model::{Error, NodeId};
use crate::storage::{BlobRef, BlobStore, Group, NodeLog};

/// A node's records.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Records {
    /// In two blobs, since few tasks need the event graph.
    Spilled { events: BlobRef, rest: BlobRef },
    #[serde(skip)]
    InMemory(Arc<NodeLog>),
}

impl Records {
    pub fn spill(mut log: NodeLog, blobs: &BlobStore) -> Result<Self, Error> {
        let events = blobs.put(&log.take_tables(Group::Events))?;
        Ok(Self::Spilled { events, rest: blobs.put(&log)? })
    }

    pub fn fetch(&self, blobs: &BlobStore, with_events: bool) -> Result<Arc<NodeLog>, Error> {
        let (events, rest) = match self {
            Self::InMemory(log) => return Ok(log.clone()),
            Self::Spilled { events, rest } => (events, rest),
        };
        let mut log: NodeLog = blobs.get(rest)?;
        if with_events {
            log.put_tables(Group::Events, blobs.get(events)?);
        }
        Ok(Arc::new(log))
    }
}

/// All that a task needs to work on one node, here or on a worker.
#[derive(Debug, Serialize, Deserialize)]
pub struct Shard {
    pub node: NodeId,
    pub records: Records,
    pub inbox: Inbox,
    /// Where the linked node stays between tasks, if there is room for it.
    #[serde(skip)]
    pub linked: Option<OnceLock<Arc<LinkedNode>>>,
}

impl Shard {
    pub fn already_linked(node: Arc<LinkedNode>) -> Self {
        let records = Records::InMemory(node.local.log.records.clone());
        Self { node: node.local.id, records, inbox: Inbox::default(), linked: Some(node.into()) }
    }
}
