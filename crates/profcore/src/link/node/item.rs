//! An item is anything that has an id and a bar on the timeline. This gives all kinds one
//! interface.

use std::borrow::Cow;

use crate::link::{Allocator, Call, Instance, LinkedNode, Transfer, Work};
use crate::model::{EventId, ItemId, NodeId, OpId, PartitionOp, Span, Times};
use crate::storage::records::TransferKind;

/// A task, meta task, call, transfer or instance.
#[derive(Clone, Copy, Debug)]
pub enum Item<'a> {
    Work(Work<'a>),
    Call(Call),
    Transfer(Transfer<'a>),
    Instance(&'a Instance),
}

impl Item<'_> {
    /// The node whose clock timed it.
    pub fn node(&self) -> Option<NodeId> {
        match self {
            Self::Work(work) => Some(work.node),
            Self::Call(call) => Some(call.node),
            Self::Transfer(transfer) => Some(transfer.node.id),
            Self::Instance(instance) => instance.node(),
        }
    }

    pub fn times(&self) -> Times {
        match self {
            Self::Work(work) => work.times,
            Self::Call(call) => Times { span: call.span, ..Times::default() },
            Self::Transfer(transfer) => transfer.times,
            Self::Instance(instance) => instance.times,
        }
    }

    /// From its start to its end, on host or device.
    pub fn extent(&self) -> Option<Span> {
        if let Self::Work(work) = self { work.extent() } else { self.times().span }
    }

    /// The operation that it is, or serves.
    pub fn op(&self) -> Option<OpId> {
        match self {
            Self::Work(work) => work.op,
            Self::Call(call) => call.op,
            Self::Transfer(transfer) => transfer.row.op_id,
            Self::Instance(instance) => instance.op(),
        }
    }

    /// The finish event of the task that issued it, and the event that it had to wait for.
    pub fn causes(&self) -> (Option<EventId>, Option<EventId>) {
        match self {
            Self::Work(work) => (work.creator, work.critical),
            Self::Call(_) => (None, None),
            Self::Transfer(transfer) => (transfer.row.creator, transfer.row.critical),
            Self::Instance(instance) => (instance.creator(), None),
        }
    }

    /// What sort of thing it is, in a word or two.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Work(work) => work.kind.name(),
            Self::Call(call) => call.kind.name(),
            Self::Transfer(transfer) => match transfer.kind {
                TransferKind::Copy if transfer.row.reduction > Some(0) => "reduction",
                TransferKind::Copy => "copy",
                TransferKind::Fill => "fill",
                TransferKind::Partition => "partition",
            },
            Self::Instance(instance) => match instance.allocator {
                Allocator::Legion(_) => "instance",
                Allocator::Rmm(_) => "allocation",
            },
        }
    }
}

impl LinkedNode {
    /// Its own item with this id.
    #[inline]
    pub fn item(&self, id: ItemId) -> Option<Item<'_>> {
        let node = &self.local;
        Some(match (id.after(node.first_transfer_id()), id.after(node.first_call_id())) {
            (Some(row), _) if row >= node.transfer_count() => {
                Item::Instance(self.instances.with_id(id)?)
            }
            (Some(row), _) => Item::Transfer(node.transfer_at(row)),
            (_, Some(row)) => Item::Call(node.call_at(row)),
            _ => Item::Work(node.work_at(id.after(node.first_id)?)),
        })
    }

    /// The ids of its own items, instances last.
    pub fn item_ids(&self) -> impl Iterator<Item = ItemId> + '_ {
        self.local.item_ids().chain(self.instances.own().iter().map(|instance| instance.id))
    }

    /// The name of a task or call. A transfer or an instance goes by its operation's.
    pub fn item_name(&self, item: &Item) -> Cow<'_, str> {
        match item {
            Item::Work(work) => self.work_name(work),
            Item::Call(call) => self.call_name(call),
            Item::Transfer(transfer) if transfer.kind == TransferKind::Partition => {
                transfer.row.part_op.map_or(item.kind().into(), |kind| PartitionOp(kind).name())
            }
            _ => self.op_name(item.op()).unwrap_or(item.kind().into()),
        }
    }
}
