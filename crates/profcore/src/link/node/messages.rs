//! Messages that a node received from others.

use crate::link::LegionLog;
use crate::model::{Nanos, NodeId};
use crate::storage::records::{Meta, MetaRecord};

/// One message, as its handler's record tells of it.
#[derive(Clone, Copy, Debug)]
pub struct Message {
    /// The node that sent it.
    pub sender: NodeId,
    /// When, on that node's clock.
    pub sent: Nanos,
    /// When it arrived, on the receiver's.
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
            Some(Message {
                sender: meta.creator?.node(),
                sent: meta.spawn?,
                received: meta.create?,
            })
        };
        handlers.filter_map(message).filter(|message| message.sender != self.node)
    }
}
