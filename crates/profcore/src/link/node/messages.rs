//! The messages that a node received from others. The receiver's log has a meta task for each, with
//! the times at which it was sent and received.

use crate::link::LegionLog;
use crate::model::{Nanos, NodeId};
use crate::storage::records::{Meta, MetaRecord};

#[derive(Clone, Copy, Debug)]
pub struct Message {
    pub sender: NodeId,
    /// When it was sent, on the sender's clock.
    pub sent: Nanos,
    /// When it arrived, on the receiver's clock.
    pub received: Nanos,
}

impl Message {
    /// From sending to receipt, across the two clocks.
    pub fn latency(&self) -> Nanos {
        self.received - self.sent
    }

    /// Whether it seems to arrive before it was sent.
    pub fn is_early(&self) -> bool {
        self.received < self.sent
    }
}

impl LegionLog {
    /// The messages from other nodes.
    pub fn messages(&self) -> impl Iterator<Item = Message> + '_ {
        let handlers = self.rows::<Meta>().filter(|meta| meta.record == MetaRecord::Message);
        let message = |meta: Meta| {
            let (sender, sent, received) = (meta.creator?.node(), meta.spawn?, meta.create?);
            Some(Message { sender, sent, received })
        };
        handlers.filter_map(message).filter(|message| message.sender != self.node)
    }
}
