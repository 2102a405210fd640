//! Which fields two items both use, and whether a privilege alone makes one wait for the other.
//!
//! The log has the privilege that a task asked for, and not what it did. So a needless dependence
//! cannot be proved. It can be told from one that surely carries data, though: that is a field which
//! one task overwrites or reduces, and the other uses.

use std::borrow::Cow;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::items::ItemAt;
use crate::link::{Access, Children, LinkedNode};
use crate::model::{EventId, sort_nearly_sorted};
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

fn conflicts<'a>(a: &'a [Use], b: &'a [Use]) -> impl Iterator<Item = (&'a Use, &'a Use)> + Clone {
    a.iter().flat_map(move |a| b.iter().map(move |b| (a, b))).filter(|(a, b)| a.conflicts(b))
}

/// The uses of each task and transfer. Those of a transfer are read from the log when they are needed.
pub struct Privileges<'a> {
    node: &'a LinkedNode,
    /// By row of work.
    of_tasks: Children<Use>,
    fields: Vec<FieldName>,
}

impl<'a> Privileges<'a> {
    /// Collects the uses of the tasks whose rows are `wanted`.
    pub fn new(node: &'a LinkedNode, wanted: impl Fn(usize) -> bool) -> Self {
        let regions = node.local.log.rows::<InstRegion>();
        let regions: FxHashMap<_, _> =
            regions.map(|row| (row.inst_uid, (row.tree_id, row.fspace_id))).collect();
        let (mut uses, mut fields, mut numbers) = (Vec::new(), Vec::new(), FxHashMap::default());
        node.each_task_use(|one| {
            if let Some(row) = one.item.after(node.local.first_id).filter(|&row| wanted(row)) {
                let instance = node.instances.all[one.instance].uid();
                let (tree, space) = regions.get(&instance).copied().unzip();
                let name = FieldName { space, id: one.field };
                let field = *numbers.entry((tree, name)).or_insert_with(|| {
                    fields.push(name);
                    fields.len() as u32 - 1
                });
                uses.push((
                    Some(row as u32),
                    Use { instance, field: Some(field), access: one.access },
                ));
            }
        });
        sort_nearly_sorted(&mut uses, |&(row, _)| row);
        uses.dedup();
        Self { node, of_tasks: Children::new(node.local.work_count(), uses), fields }
    }

    /// Visits an item's uses, until `visit` returns something.
    #[inline(always)]
    fn find<T>(&self, at: ItemAt, mut visit: impl FnMut(&Use) -> Option<T>) -> Option<T> {
        let Some(row) = (at as usize).checked_sub(self.node.local.work_count()) else {
            return self.of_tasks.of(at as usize).iter().find_map(visit);
        };
        // The fields of two instances come in a row, and are one use of each.
        let mut last = None;
        self.node.local.transfer_at(row).field_rows().find_map(|row| {
            let ends = [(row.src_inst, Access::Read), (row.dst_inst, Access::Write)];
            let is_new = last.replace(ends) != Some(ends);
            let uses = ends.map(|(instance, access)| Use { instance, field: None, access });
            uses.iter().filter(|it| is_new && it.instance.is_some()).find_map(&mut visit)
        })
    }

    /// An item's uses, unless they are too many.
    fn of(&self, at: ItemAt) -> Cow<'_, [Use]> {
        let mut uses = Cow::default();
        if (at as usize) < self.node.local.work_count() {
            uses = self.of_tasks.of(at as usize).into();
        } else {
            self.find(at, |&one| {
                uses.to_mut().push(one);
                None::<()>
            });
        }
        Some(uses).filter(|uses| uses.len() <= MAX_USES).unwrap_or_default()
    }

    /// The value in `values` of the first instance that an item used and that has one.
    pub fn of_instances<T: Copy>(&self, at: ItemAt, values: &FxHashMap<EventId, T>) -> Option<T> {
        (!values.is_empty()).then(|| self.find(at, |one| values.get(&one.instance?).copied()))?
    }

    /// Whether the log has a task's privileges, as it does from format 1011 on.
    pub fn are_known(&self, at: ItemAt) -> bool {
        self.of(at).iter().any(|one| one.access != Access::Mapped)
    }

    /// Whether two items use some data in ways that cannot overlap in time.
    pub fn conflict(&self, a: ItemAt, b: ItemAt) -> bool {
        self.conflict_with(b)(a)
    }

    /// The same for one item and any number of others.
    pub fn conflict_with(&self, item: ItemAt) -> impl Fn(ItemAt) -> bool {
        let uses = self.of(item);
        move |other| conflicts(&self.of(other), &uses).next().is_some()
    }

    pub fn reduce_to_one_instance(&self, a: ItemAt, b: ItemAt) -> bool {
        let is_shared = |one: &Use| one.access == Access::Reduce && self.of(b).contains(one);
        !self.conflict(a, b) && self.of(a).iter().any(is_shared)
    }

    /// A field that two tasks both write, unless one of them asks to read what the other writes.
    pub fn written_by_both(&self, a: ItemAt, b: ItemAt) -> Option<FieldName> {
        let (a, b) = (self.of(a), self.of(b));
        let conflicts = conflicts(&a, &b);
        let only_writes = conflicts.clone().all(|(a, b)| a.writes() && b.writes());
        // A field that is overwritten is the task's own output, in a piece of its own.
        let likeliest = conflicts.min_by_key(|(a, _)| a.access != Access::ReadWrite);
        Some(self.fields[likeliest.filter(|_| only_writes)?.0.field? as usize])
    }

    /// A field that `writer` may only be reading, if that would free it from `reader`. It asks to read
    /// and write the field, it has another output, and the two share nothing else.
    pub fn maybe_only_read(&self, writer: ItemAt, reader: ItemAt) -> Option<FieldName> {
        let (writer, reader) = (self.of(writer), self.of(reader));
        let mut conflicts = conflicts(&writer, &reader);
        let is_output =
            |one: &&Use| one.writes() && conflicts.clone().all(|it| it.0.field != one.field);
        writer.iter().find(is_output)?;
        let (first, _) = conflicts.clone().next()?;
        let is_wide =
            conflicts.all(|(a, b)| (a.access, b.access) == (Access::ReadWrite, Access::Read));
        Some(self.fields[first.field.filter(|_| is_wide)? as usize])
    }
}
