//! Lists who used each instance, and when: tasks, copies, fills and partitioning operations.
//!
//! A task has a usage record for each field that it mapped, and a transfer names a source and a
//! destination for each field. Both become a [`Use`].

use crate::link::LinkedNode;
use crate::model::{EventId, InstanceIndex, ItemId, MemId, Nanos, OpId, Span, named};
use crate::storage::records::{SpaceId, TransferKind, Usage};

named! {
    /// What a use does to the instance.
    Access {
        /// A task had it mapped. Before format 1011 the log says no more.
        Mapped = "mapped",
        Read = "read",
        Write = "write",
        Reduce = "reduce",
        /// It is written, and may be read.
        ReadWrite = "read_write",
    }
}

/// One use of one field of an instance.
#[derive(Clone, Copy, Debug)]
pub struct Use {
    /// The instance's position in the node's list.
    pub instance: InstanceIndex,
    /// The task or transfer.
    pub item: ItemId,
    pub op: Option<OpId>,
    /// From its start to the stop of its task or transfer.
    pub span: Span,
    pub access: Access,
    pub field: u32,
    /// For a task, the index of its requirement.
    pub requirement: Option<u32>,
    /// The points that it asked for, from format 1011 on.
    pub points: Option<SpaceId>,
    /// Whether the item is a task.
    pub by_task: bool,
}

impl LinkedNode {
    /// Visits the uses that it logged, whatever the window. An inline mapping or an attachment
    /// has no time before format 1011, and is left out.
    #[inline(always)]
    pub fn each_use(&self, mut visit: impl FnMut(Use)) {
        self.each_task_use(&mut visit);
        self.each_transfer_use(visit);
    }

    /// A function that finds an instance by its uid, memory and time. It remembers the last one,
    /// since neighbouring rows are mostly fields of one instance.
    #[inline(always)]
    fn instance_finder(
        &self,
    ) -> impl FnMut(Option<EventId>, Option<MemId>, Nanos) -> Option<InstanceIndex> {
        let (mut last_uid, mut found) = (None, None);
        #[inline(always)]
        move |uid, memory, time| {
            if last_uid != uid || self.instances.has_shared_uids() {
                let memory = || self.machine.memory_position(memory);
                found = uid.and_then(|uid| self.instances.locate(uid, memory, time));
                last_uid = uid;
            }
            found
        }
    }

    /// Visits the uses by tasks alone.
    #[inline(always)]
    pub fn each_task_use(&self, mut visit: impl FnMut(Use)) {
        let node = &self.local;
        let (mut op, mut task, mut find) = (None, None, self.instance_finder());
        for row in 0..node.log.row_count::<Usage>() {
            let row: Usage = node.log.row(row);
            if op != row.op_id {
                (op, task) = (row.op_id, self.execution(row.op_id));
            }
            let Some((item, ran)) = task else { continue };
            let span = Span::new(row.start.unwrap_or(ran.start), row.stop.unwrap_or(ran.stop));
            let access = match row.mode {
                None | Some(0) => Access::Mapped,
                Some(1) => Access::Read,
                Some(2) => Access::Write,
                Some(4) => Access::Reduce,
                Some(_) => Access::ReadWrite,
            };
            if let Some(instance) = find(row.inst_uid, None, span.start) {
                visit(Use {
                    instance,
                    item,
                    op: row.op_id,
                    span,
                    access,
                    field: row.field,
                    requirement: row.index,
                    points: row.index_expr,
                    by_task: true,
                });
            }
        }
    }

    #[inline(always)]
    fn each_transfer_use(&self, mut visit: impl FnMut(Use)) {
        let node = &self.local;
        let (mut find_source, mut find_target) = (self.instance_finder(), self.instance_finder());
        for row in 0..node.transfer_count() {
            let transfer = node.transfer_at(row);
            let Some(span) = transfer.times.span else { continue };
            let (item, op) = (transfer.id, transfer.row.op_id);
            let reduces = transfer.kind == TransferKind::Copy && transfer.row.reduction > Some(0);
            let write = if reduces { Access::Reduce } else { Access::Write };
            let new = |instance, access, field, points| {
                let (requirement, by_task) = (None, false);
                Use { instance, item, op, span, access, field, requirement, points, by_task }
            };
            for row in transfer.field_rows() {
                if let Some(source) = find_source(row.src_inst, row.src, span.start) {
                    visit(new(source, Access::Read, row.src_fid, row.src_expr));
                }
                if let Some(target) = find_target(row.dst_inst, row.dst, span.start) {
                    // An indirect row is a field of pointers, which is only read.
                    let access = if row.indirect { Access::Read } else { write };
                    visit(new(target, access, row.dst_fid, row.dst_expr.or(transfer.row.expr)));
                }
            }
        }
    }
}
