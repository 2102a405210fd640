//! Finds one node's fields, each with its instances and with the launches that read or wrote it.
//!
//! A profile records the uses of instances, but an array lives in a field, which can have an
//! instance for each slice and in each memory. So instances are grouped by the field that they
//! name. An output of unknown size names none, and gets a field of its own. A copy that the runtime
//! makes between the instances of one field is neither a read nor a write.

use rustc_hash::{FxHashMap, FxHashSet};

use super::writes;
use crate::link::{Access, FieldId, LaunchIndex, LinkedNode, Program, Role};
use crate::model::{Bytes, InstanceIndex, Span};
use crate::storage::records::{
    InstField, InstRegion, InstSpaces, SpaceId, SpaceSize, TransferField, TransferKind,
};

/// What a launch does to a field. Those after `Fresh` use its values.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// A fill that the program issued earlier is carried out, because the launch needs it.
    Filled,
    /// It makes an instance of the field, and the runtime moves data into that.
    Allocated,
    /// It makes one into which nothing is moved, so it can only mean to write.
    Fresh,
    Read,
    /// It reads or writes, as the requirement with this index. Older logs say no more.
    Mapped(u32),
    /// It writes, and may read. The log does not say whether it keeps the old values.
    Write,
}

/// One thing that a launch does to a field, as the log records it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RawAccess {
    pub launch: LaunchIndex,
    /// The field's position in the node's list.
    pub field: usize,
    pub effect: Effect,
    pub span: Span,
    pub bytes: Bytes,
}

/// All that one launch does to one field.
#[derive(Clone, Copy)]
pub struct FieldAccess {
    pub launch: LaunchIndex,
    pub span: Span,
    pub writes: bool,
    /// How much it writes.
    pub bytes: Bytes,
    /// How much it writes, or else reads.
    pub touched: Bytes,
    /// False if `writes` is a guess.
    pub is_sure: bool,
}

/// A field, which serves array after array.
#[derive(Default)]
pub struct Field {
    /// None for an output of unknown size, whose instances name no region.
    pub id: Option<FieldId>,
    pub element_size: Option<u64>,
    pub instances: Vec<InstanceIndex>,
    /// In the program's order. The first is a write.
    pub accesses: Vec<FieldAccess>,
}

/// What an instance holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Named(FieldId),
    /// The output of this launch.
    Output(LaunchIndex),
}

#[derive(Default)]
struct FieldsBuilder {
    fields: Vec<Field>,
    /// The number of points in each index space.
    volumes: FxHashMap<Option<SpaceId>, u64>,
    by_key: FxHashMap<Key, usize>,
    by_instance: FxHashMap<InstanceIndex, usize>,
    /// These name instances, since a later copy can still show that two fields are one.
    accesses: Vec<(LaunchIndex, InstanceIndex, Effect, Span, Bytes)>,
    /// The launches that gather or scatter.
    indirect: FxHashSet<LaunchIndex>,
}

impl FieldsBuilder {
    /// Puts an instance in the field of `key` unless it has one, and returns its field.
    fn add(&mut self, key: Key, instance: InstanceIndex) -> usize {
        *self.by_instance.entry(instance).or_insert_with(|| {
            let at = *self.by_key.entry(key).or_insert(self.fields.len());
            if at == self.fields.len() {
                let id = if let Key::Named(id) = key { Some(id) } else { None };
                self.fields.push(Field { id, ..Field::default() });
            }
            self.fields[at].instances.push(instance);
            at
        })
    }

    /// Adds the instances that name their region. Legate gives each of them one field.
    fn add_named(&mut self, node: &LinkedNode) {
        let log = &node.local.log;
        self.volumes = log.rows::<SpaceSize>().map(|row| (row.unique_id, row.dense_size)).collect();
        let made_for: FxHashMap<_, _> =
            log.rows::<InstSpaces>().map(|row| (row.inst_uid, row.union_space)).collect();
        let field_ids: FxHashMap<_, _> =
            log.rows::<InstField>().map(|row| (row.inst_uid, row.field_id)).collect();
        for region in log.rows::<InstRegion>() {
            let instance = region.inst_uid.and_then(|uid| node.instances.find(uid, None, None));
            let Some((instance, &field)) = instance.zip(field_ids.get(&region.inst_uid)) else {
                continue;
            };
            let id = FieldId { tree: region.tree_id, field };
            let at = self.add(Key::Named(id), node.instances.position(instance));
            let space = made_for.get(&region.inst_uid).copied().unwrap_or(region.ispace_id);
            let volume = self.volumes.get(&space);
            let size = volume.and_then(|&volume| (instance.size.0 as u64).checked_div(volume));
            // An instance can be larger than the region that it names, but never smaller.
            self.fields[at].element_size =
                self.fields[at].element_size.into_iter().chain(size).min();
        }
    }

    /// The field of an instance that holds data. One with no region holds its maker's output.
    fn field(&mut self, node: &LinkedNode, program: &Program, at: InstanceIndex) -> Option<usize> {
        self.by_instance.get(&at).copied().or_else(|| {
            let maker = program.index_of(node, node.instances.all[at].op())?;
            Some(self.add(Key::Output(maker), at))
        })
    }

    fn add_task_uses(&mut self, node: &LinkedNode, program: &Program) {
        node.each_task_use(|used| {
            let Some(launch) = program.index_of(node, used.op) else { return };
            let effect = match used.access {
                Access::Read => Effect::Read,
                Access::Mapped => Effect::Mapped(used.requirement.unwrap_or(0)),
                Access::Write | Access::ReadWrite | Access::Reduce => Effect::Write,
            };
            let field = self.field(node, program, used.instance);
            let points = self.volumes.get(&used.points).filter(|_| used.points.is_some());
            let bytes = field.and_then(|at| points?.checked_mul(self.fields[at].element_size?));
            let size = node.instances.all[used.instance].size;
            let bytes = bytes.map_or(size, |bytes| Bytes::logged(bytes).min(size));
            self.accesses.push((launch, used.instance, effect, used.span, bytes));
        });
    }

    fn add_transfers(&mut self, node: &LinkedNode, program: &Program) {
        let gathers = node.local.transfers().filter(|it| it.field_rows().any(|row| row.indirect));
        self.indirect = gathers.filter_map(|it| program.index_of(node, it.row.op_id)).collect();
        for transfer in node.local.transfers() {
            let launch = program.index_of(node, transfer.row.op_id);
            let Some((launch, span)) = launch.zip(transfer.times.span) else { continue };
            // The plain copies of a gather or a scatter are the runtime's, which fetch its inputs.
            let is_by_program = program.launch(launch).role == Role::Copy
                && (!self.indirect.contains(&launch)
                    || transfer.field_rows().any(|row| row.indirect));
            for row in transfer.field_rows() {
                let [src, dst] = [row.src_inst, row.dst_inst].map(|uid| {
                    Some(node.instances.position(node.instances.find(uid?, None, None)?))
                });
                let [from, to] = [src, dst].map(|at| self.by_instance.get(&at?).copied());
                let mut add = |at: Option<InstanceIndex>, effect| {
                    self.accesses.extend(at.map(|at| (launch, at, effect, span, transfer.size)))
                };
                if transfer.kind == TransferKind::Fill {
                    add(dst, Effect::Filled);
                } else if is_by_program && from != to {
                    add(src, Effect::Read);
                    add(dst, if row.indirect { Effect::Read } else { Effect::Write });
                } else if let Some((output, named)) = from.zip(to)
                    && self.fields[output].id.is_none()
                    && self.fields[named].id.is_some()
                {
                    // The runtime copies an output into a named field, so the two are one.
                    let instances = std::mem::take(&mut self.fields[output].instances);
                    self.by_instance.extend(instances.iter().map(|&instance| (instance, named)));
                    self.fields[named].instances.extend(instances);
                }
            }
        }
    }
}

/// Moves the accesses of each point of a gather or a scatter to where the program issued it.
///
/// Legion numbers those points only when it gets to them, and links them to nothing. They look like
/// launches of their own, which come after the discards of their inputs if the program runs ahead.
/// The launch that they are part of has no accesses. It is the first such copy on their line after
/// their inputs were written, since cuPyNumeric makes a new array of indexes for each.
fn move_points_to_launches(
    program: &Program,
    indirect: &FxHashSet<LaunchIndex>,
    raw: &mut [RawAccess],
) {
    let mut by_line = FxHashMap::<_, Vec<_>>::default();
    for copy in program.indexes_of(Role::Copy) {
        if raw.binary_search_by_key(&copy, |access| access.launch).is_err() {
            by_line.entry(program.launch(copy).source).or_default().push(copy);
        }
    }
    if by_line.is_empty() || indirect.is_empty() {
        return;
    }
    let mut written = FxHashMap::default();
    for accesses in raw.chunk_by_mut(|a, b| a.launch == b.launch) {
        let point = accesses[0].launch;
        if !indirect.contains(&point) {
            let writes = accesses.iter().filter(|access| access.effect != Effect::Read);
            written.extend(writes.map(|access| (access.field, point)));
        } else if let Some(copies) = by_line.get(&program.launch(point).source) {
            let ready = accesses.iter().filter_map(|access| written.get(&access.field)).max();
            let first = copies.get(copies.partition_point(|copy| Some(copy) < ready));
            let launch = first.map_or(point, |&copy| copy.min(point));
            accesses.iter_mut().for_each(|access| access.launch = launch);
        }
    }
    raw.sort_unstable();
}

/// The fields of a node that some launch accessed.
pub fn of_node(node: &LinkedNode) -> Vec<Field> {
    let (mut builder, program) = (FieldsBuilder::default(), node.program());
    builder.add_named(node);
    builder.add_task_uses(node, program);
    for instance in node.instances.own() {
        if instance.legion().is_some_and(|legion| legion.has_region) {
            builder.field(node, program, node.instances.position(instance));
        }
    }
    builder.add_transfers(node, program);
    let FieldsBuilder { mut fields, by_instance, accesses, indirect, .. } = builder;
    let copied_into: FxHashSet<_> =
        node.local.log.rows::<TransferField>().filter_map(|row| row.dst_inst).collect();
    let allocations = by_instance.keys().filter_map(|&at| {
        let instance = &node.instances.all[at];
        let gets_data = instance.uid().is_some_and(|uid| copied_into.contains(&uid));
        let effect = if gets_data { Effect::Allocated } else { Effect::Fresh };
        let launch = program.index_of(node, instance.op())?;
        Some((launch, at, effect, Span::at(instance.times.start()?), instance.size))
    });
    let of_field = |(launch, at, effect, span, bytes)| {
        Some(RawAccess { launch, field: *by_instance.get(&at)?, effect, span, bytes })
    };
    let mut raw: Vec<_> = accesses.into_iter().chain(allocations).filter_map(of_field).collect();
    raw.sort_unstable();
    move_points_to_launches(program, &indirect, &mut raw);
    writes::add_accesses(node, &raw, &mut fields);
    fields.retain(|field| !field.accesses.is_empty());
    fields
}
