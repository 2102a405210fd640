//! Words that set a few items apart from their namesakes, for search and for findings.

use rustc_hash::FxHashSet;

use crate::Profile;
use crate::model::{Code, ItemId};
use crate::run::{Item, Run};
use crate::store::records::TransferKind;

pub struct Tags {
    warm_ups: FxHashSet<ItemId>,
    /// Most runs have none, and need not look at each transfer's fields.
    has_unresolved: bool,
}

impl Tags {
    pub fn of(profile: &Profile) -> &Self {
        profile.figure(|profile| {
            let warm_ups = profile.costs().iter().flat_map(|costs| &costs.warm_ups);
            let mut codes = profile.run.checks().diagnostics.iter().map(|found| found.code);
            Self {
                warm_ups: warm_ups.map(|cold| cold.0).collect(),
                has_unresolved: codes
                    .any(|code| matches!(code, Code::UnresolvedCopy | Code::UnresolvedFill)),
            }
        })
    }

    /// `warm-up` for a task that has some. A copy or fill is `unresolved` if it names an instance
    /// with no timeline.
    #[inline]
    pub fn tag(&self, run: &Run, item: &Item) -> Option<&'static str> {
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
                transfer.instances().any(|(uid, _)| !run.instances.is_logged(uid)).then_some(tag)
            }
            _ => None,
        }
    }
}
