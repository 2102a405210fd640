//! Which fields two items both use, and whether a privilege alone makes one wait for the other.
//!
//! The log has the privilege that a task asked for, and not what it did. So a needless dependence
//! cannot be proved. It can be told from one that surely carries data, though: that is a field which
//! one task overwrites or reduces, and the other uses.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::items::ItemAt;
use crate::link::{Access, Children, LinkedNode, Transfer};
use crate::model::{EventId, ItemId};
use crate::storage::records::{self, InstRegion};

/// Comparing two items takes the square of their uses, so one with more than this gets no verdict.
const MAX_USES: usize = 128;

/// What names a field: its field space, if the log says, and its id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FieldName {
    space: Option<u64>,
    pub id: u32,
}

impl FieldName {
    /// The name that the program attached to it.
    pub fn text(self, node: &LinkedNode) -> Option<String> {
        let log = &node.local.log;
        let mut rows = log.rows::<records::FieldName>();
        let row = rows.find(|row| Some(row.unique_id) == self.space && row.field_id == self.id)?;
        log.strings.get(row.name).map(String::from)
    }
}

/// A task's use of a field, or a transfer's use of an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Use {
    instance: Option<EventId>,
    /// A number for the field in its region tree, which is the position of its name.
    field: Option<u32>,
    access: Access,
}

impl Use {
    fn conflicts(&self, other: &Self) -> bool {
        let is_same = match self.field.zip(other.field) {
            Some((one, other)) => one == other,
            None => self.instance == other.instance,
        };
        let can_share = matches!(self.access, Access::Read | Access::Reduce);
        is_same && !(can_share && self.access == other.access)
    }

    fn writes(&self) -> bool {
        matches!(self.access, Access::Write | Access::ReadWrite | Access::Reduce)
    }
}

/// Collects the uses of a node's items.
#[derive(Default)]
pub struct Uses {
    all: Vec<(ItemAt, Use)>,
    fields: Vec<FieldName>,
}

impl Uses {
    pub fn of_tasks(node: &LinkedNode, tasks: &FxHashMap<ItemId, ItemAt>) -> Self {
        let regions = node.local.log.rows::<InstRegion>();
        let regions: FxHashMap<_, _> =
            regions.map(|row| (row.inst_uid, (row.tree_id, row.fspace_id))).collect();
        let (mut uses, mut numbers) = (Self::default(), FxHashMap::default());
        node.each_task_use(|one| {
            if let Some(&at) = tasks.get(&one.item) {
                let instance = node.instances.all[one.instance].uid();
                let (tree, space) = regions.get(&instance).copied().unzip();
                let name = FieldName { space, id: one.field };
                let field = *numbers.entry((tree, name)).or_insert_with(|| {
                    uses.fields.push(name);
                    uses.fields.len() as u32 - 1
                });
                uses.all.push((at, Use { instance, field: Some(field), access: one.access }));
            }
        });
        uses.all.sort_by_key(|&(at, _)| at);
        uses.all.dedup();
        uses
    }

    /// Adds the uses of a transfer, which comes after all items so far.
    pub fn add_transfer(&mut self, at: ItemAt, transfer: &Transfer) {
        // The fields of two instances come in a row, and are one use of each.
        let mut last = None;
        for row in transfer.field_rows() {
            let ends = [(row.src_inst, Access::Read), (row.dst_inst, Access::Write)];
            if last.replace(ends) != Some(ends) {
                let uses = ends.map(|(instance, access)| Use { instance, field: None, access });
                self.all.extend(uses.iter().filter(|it| it.instance.is_some()).map(|&it| (at, it)));
            }
        }
    }

    pub fn finish(self, items: usize) -> Privileges {
        let uses = self.all.into_iter().map(|(at, it)| (Some(at), it)).collect();
        Privileges { uses: Children::new(items, uses), fields: self.fields }
    }
}

/// The uses of each task and transfer.
pub struct Privileges {
    uses: Children<Use>,
    fields: Vec<FieldName>,
}

impl Privileges {
    fn of(&self, at: ItemAt) -> &[Use] {
        Some(self.uses.of(at as usize)).filter(|uses| uses.len() <= MAX_USES).unwrap_or_default()
    }

    /// The instances that an item used.
    pub fn instances(&self, at: ItemAt) -> impl Iterator<Item = EventId> + '_ {
        self.uses.of(at as usize).iter().filter_map(|one| one.instance)
    }

    /// Whether the log has a task's privileges, as it does from format 1011 on.
    pub fn are_known(&self, at: ItemAt) -> bool {
        self.of(at).iter().any(|one| one.access != Access::Mapped)
    }

    fn conflicts(&self, a: ItemAt, b: ItemAt) -> impl Iterator<Item = (&Use, &Use)> + Clone {
        let (a, b) = (self.of(a), self.of(b));
        let pairs = a.iter().flat_map(move |a| b.iter().map(move |b| (a, b)));
        pairs.filter(|(a, b)| a.conflicts(b))
    }

    /// Whether two items use some data in ways that cannot overlap in time.
    pub fn conflict(&self, a: ItemAt, b: ItemAt) -> bool {
        self.conflicts(a, b).next().is_some()
    }

    pub fn reduce_to_one_instance(&self, a: ItemAt, b: ItemAt) -> bool {
        let mut reductions = self.of(a).iter().filter(|one| one.access == Access::Reduce);
        !self.conflict(a, b) && reductions.any(|one| self.of(b).contains(one))
    }

    /// A field that two tasks both write, unless one of them asks to read what the other writes.
    pub fn written_by_both(&self, a: ItemAt, b: ItemAt) -> Option<FieldName> {
        let conflicts = self.conflicts(a, b);
        let only_writes = conflicts.clone().all(|(a, b)| a.writes() && b.writes());
        // A field that is overwritten is the task's own output, in a piece of its own.
        let likeliest = conflicts.min_by_key(|(a, _)| a.access != Access::ReadWrite);
        Some(self.fields[likeliest.filter(|_| only_writes)?.0.field? as usize])
    }

    /// A field that `writer` may only be reading, if that would free it from `reader`. It asks to read
    /// and write the field, it has another output, and the two share nothing else.
    pub fn maybe_only_read(&self, writer: ItemAt, reader: ItemAt) -> Option<FieldName> {
        let mut conflicts = self.conflicts(writer, reader);
        let is_output =
            |one: &&Use| one.writes() && conflicts.clone().all(|it| it.0.field != one.field);
        self.of(writer).iter().find(is_output)?;
        let (first, _) = conflicts.clone().next()?;
        let is_wide =
            conflicts.all(|(a, b)| (a.access, b.access) == (Access::ReadWrite, Access::Read));
        Some(self.fields[first.field.filter(|_| is_wide)? as usize])
    }
}
