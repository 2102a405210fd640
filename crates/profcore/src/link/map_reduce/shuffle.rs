//! Moves messages between nodes.
//!
//! A record is not always in the log of the node that it is about: a task is logged where it was
//! launched, and may have run elsewhere. A map task calls [`NodeContext::send`] and returns the
//! [`Outbox`]. [`Nodes::shuffle`] delivers those, and returns a [`Shuffled`] token. A later task
//! needs that token to call [`NodeContext::receive`], so it cannot read before the delivery.

use std::any::type_name;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::{Mutex, PoisonError};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Nodes;
use crate::link::NodeContext;
use crate::model::Error;
use crate::storage::BlobRef;

/// The messages of type `M` that one node has sent, each with its receiver's position.
#[derive(Serialize, Deserialize)]
pub struct Outbox<M>(Vec<(usize, BlobRef)>, PhantomData<fn() -> M>);

/// Proof that the messages of type `M` have been delivered.
#[derive(Serialize, Deserialize)]
pub struct Shuffled<M>(PhantomData<fn() -> M>);

impl<M> Clone for Shuffled<M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M> Copy for Shuffled<M> {}

/// The messages that one node has been sent, by the name of their type.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Inbox(Mutex<BTreeMap<String, Vec<BlobRef>>>);

impl Nodes {
    /// Puts the messages into their receivers' inboxes, in place of earlier ones of the same type.
    pub fn shuffle<'a, M: 'a>(
        &self,
        outboxes: impl IntoIterator<Item = &'a Outbox<M>>,
    ) -> Shuffled<M> {
        let mut received = vec![Vec::new(); self.shards.len()];
        for (receiver, message) in outboxes.into_iter().flat_map(|outbox| &outbox.0) {
            received[*receiver].push(message.clone());
        }
        for (shard, messages) in self.shards.iter().zip(received).filter(|to| !to.1.is_empty()) {
            let mut inbox = shard.inbox.0.lock().unwrap_or_else(PoisonError::into_inner);
            inbox.insert(type_name::<M>().into(), messages);
        }
        Shuffled(PhantomData)
    }
}

impl NodeContext<'_> {
    /// Stores messages for other nodes, each given with its receiver's position.
    pub fn send<M: Serialize>(
        &self,
        messages: impl IntoIterator<Item = (usize, M)>,
    ) -> Result<Outbox<M>, Error> {
        let store = |(receiver, message)| Ok((receiver, self.blobs.put(&message)?));
        Ok(Outbox(messages.into_iter().map(store).collect::<Result<_, Error>>()?, PhantomData))
    }

    /// The messages of one type that this node was sent, in the order of their senders.
    pub fn receive<M: DeserializeOwned>(
        &self,
        _: Shuffled<M>,
    ) -> impl Iterator<Item = Result<M, Error>> {
        self.inbox()
    }

    pub(super) fn inbox<M: DeserializeOwned>(&self) -> impl Iterator<Item = Result<M, Error>> {
        let inbox = self.shard.inbox.0.lock().unwrap_or_else(PoisonError::into_inner);
        let messages = inbox.get(type_name::<M>()).cloned().unwrap_or_default();
        messages.into_iter().map(|message| self.blobs.get(&message))
    }
}
