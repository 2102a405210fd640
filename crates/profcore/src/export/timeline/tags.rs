//! Tags the few items that differ from others of the same name, so that search can find them and a
//! finding can highlight them.

use rustc_hash::FxHashSet;

use crate::analysis::time::costs;
use crate::link::{Item, LinkedNode};
use crate::model::ItemId;
use crate::storage::records::{TransferField, TransferKind};

pub struct Tags {
    warm_ups: FxHashSet<ItemId>,
    /// Most nodes have no unresolved transfer, and need not look at each transfer's fields.
    has_unresolved: bool,
}

impl Tags {
    pub fn of(node: &LinkedNode) -> &Self {
        node.cache.get(|| {
            let warm_ups = costs::of(node).into_iter().flat_map(|costs| &costs.warm_ups);
            let ends =
                node.local.log.rows().flat_map(|row: TransferField| [row.src_inst, row.dst_inst]);
            Self {
                warm_ups: warm_ups.map(|warm_up| warm_up.item).collect(),
                has_unresolved: ends.flatten().any(|uid| !node.instances.is_logged(uid)),
            }
        })
    }

    /// A task is tagged `warm-up` if it lost time to a first call. A copy or fill is `unresolved`
    /// if it names an instance with no timeline.
    #[inline]
    pub fn tag(&self, node: &LinkedNode, item: &Item) -> Option<&'static str> {
        match item {
            Item::Work(work) => {
                (work.kind.is_task() && self.warm_ups.contains(&work.id)).then_some("warm-up")
            }
            Item::Transfer(transfer) if self.has_unresolved => {
                let tag = match transfer.kind {
                    TransferKind::Copy => "unresolved copy",
                    TransferKind::Fill => "unresolved fill",
                    TransferKind::Partition => return None,
                };
                transfer.instances().any(|(uid, _)| !node.instances.is_logged(uid)).then_some(tag)
            }
            _ => None,
        }
    }
}
