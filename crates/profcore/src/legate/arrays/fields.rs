//! One node's fields, each with its instances and with the launches that touched it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::writes;
use crate::link::{Access, FieldId, LaunchIndex, LinkedNode, LocalNode, Program, Role};
use crate::model::{Bytes, InstanceIndex, Span};
use crate::storage::records::{
    InstField, InstRegion, InstSpaces, SpaceId, SpaceSize, TransferField, TransferKind,
};

/// What a launch does to a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// A fill that the program asked for earlier is carried out, because the launch needs it.
    Filled,
    /// It makes an instance of the field, and the runtime moves data into that.
    Allocated,
    /// It makes one into which nothing is moved, so it can only mean to write.
    Fresh,
    /// It reads.
    Read,
    /// It reads or writes, as the requirement with this index. Older logs say no more.
    Mapped(u32),
    /// It writes, and may read. The log does not say whether it keeps the old values.
    Write,
}

/// One thing that a launch does to one of the node's fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Contact {
    pub tick: LaunchIndex,
    /// The field's position in the node's list.
    pub field: usize,
    pub effect: Effect,
    pub span: Span,
    /// How much of the field it reads or writes.
    pub bytes: Bytes,
}

/// All that one launch does to one field.
#[derive(Clone, Copy, Debug)]
pub struct Touch {
    pub tick: LaunchIndex,
    pub span: Span,
    pub writes: bool,
    /// How much it writes.
    pub bytes: Bytes,
    /// False if `writes` is a guess.
    pub sure: bool,
}

/// A field, which serves array after array.
#[derive(Debug, Default)]
pub struct Field {
    /// None for an output of unknown size, whose instances name no region.
    pub id: Option<FieldId>,
    /// The bytes of one element, where an instance tells.
    pub element: Option<u64>,
    pub instances: Vec<InstanceIndex>,
    /// In the program's order. The first writes.
    pub touches: Vec<Touch>,
}

/// What an instance holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Named(FieldId),
    /// The output of this launch.
    Output(LaunchIndex),
}

#[derive(Default)]
struct Fields {
    all: Vec<Field>,
    /// The points in each index space.
    volumes: FxHashMap<Option<SpaceId>, u64>,
    by_key: FxHashMap<Key, usize>,
    by_instance: FxHashMap<InstanceIndex, usize>,
}

impl Fields {
    fn add(&mut self, key: Key, instance: InstanceIndex) -> usize {
        *self.by_instance.entry(instance).or_insert_with(|| {
            let at = *self.by_key.entry(key).or_insert(self.all.len());
            if at == self.all.len() {
                let id = if let Key::Named(id) = key { Some(id) } else { None };
                self.all.push(Field { id, ..Field::default() });
            }
            self.all[at].instances.push(instance);
            at
        })
    }

    /// Adds the instances that name their region. Legate gives each one field.
    fn add_named(&mut self, run: &LinkedNode, LocalNode { log, .. }: &LocalNode) {
        self.volumes = log.rows::<SpaceSize>().map(|row| (row.unique_id, row.dense_size)).collect();
        let made_for: FxHashMap<_, _> =
            log.rows::<InstSpaces>().map(|row| (row.inst_uid, row.union_space)).collect();
        let field_ids: FxHashMap<_, _> =
            log.rows::<InstField>().map(|row| (row.inst_uid, row.field_id)).collect();
        for region in log.rows::<InstRegion>() {
            let instance = region.inst_uid.and_then(|uid| run.instances.find(uid, None, None));
            let Some((instance, &field)) = instance.zip(field_ids.get(&region.inst_uid)) else {
                continue;
            };
            let id = FieldId { tree: region.tree_id, field };
            let at = self.add(Key::Named(id), run.instances.position(instance));
            let space = made_for.get(&region.inst_uid).copied().unwrap_or(region.ispace_id);
            // An instance can be larger than the region that it names, but never smaller.
            let element = self
                .volumes
                .get(&space)
                .and_then(|&volume| (instance.size.0 as u64).checked_div(volume));
            self.all[at].element = self.all[at].element.into_iter().chain(element).min();
        }
    }

    /// The field of an instance that holds data. One with no region holds its maker's output.
    fn of(&mut self, run: &LinkedNode, program: &Program, at: InstanceIndex) -> Option<usize> {
        self.by_instance.get(&at).copied().or_else(|| {
            let maker = program.index_of(run, run.instances.all[at].op())?;
            Some(self.add(Key::Output(maker), at))
        })
    }

    /// Notes that two entries are one field, as a copy of an output into a whole instance shows.
    fn merge(&mut self, output: usize, named: usize) {
        let instances = std::mem::take(&mut self.all[output].instances);
        self.by_instance.extend(instances.iter().map(|&instance| (instance, named)));
        self.all[named].instances.extend(instances);
    }
}

/// What the launches did to instances.
fn uses(
    run: &LinkedNode,
    node: &LocalNode,
    program: &Program,
    fields: &mut Fields,
) -> Vec<(LaunchIndex, InstanceIndex, Effect, Span, Bytes)> {
    let mut uses = Vec::new();
    run.each_task_use(|used| {
        let effect = match used.access {
            Access::Read => Effect::Read,
            Access::Mapped => Effect::Mapped(used.requirement.unwrap_or(0)),
            Access::Write | Access::ReadWrite | Access::Reduce => Effect::Write,
        };
        if let Some(tick) = program.index_of(run, used.op) {
            let field = fields.of(run, program, used.instance);
            let points = fields.volumes.get(&used.points).filter(|_| used.points.is_some());
            let asked = field
                .and_then(|at| points?.checked_mul(fields.all[at].element?))
                .map(Bytes::logged);
            let size = run.instances.all[used.instance].size;
            uses.push((
                tick,
                used.instance,
                effect,
                used.span,
                asked.map_or(size, |asked| asked.min(size)),
            ));
        }
    });
    for instance in run
        .instances
        .own()
        .iter()
        .filter(|instance| instance.legion().is_some_and(|own| own.has_region))
    {
        fields.of(run, program, run.instances.position(instance));
    }
    for transfer in node.transfers() {
        let Some((tick, span)) = program.index_of(run, transfer.row.op_id).zip(transfer.times.span)
        else {
            continue;
        };
        let is_asked_for = program.launch(tick).role == Role::Copy;
        for row in transfer.field_rows() {
            let [src, dst] = [row.src_inst, row.dst_inst]
                .map(|uid| Some(run.instances.position(run.instances.find(uid?, None, None)?)));
            let [from, to] = [src, dst].map(|at| fields.by_instance.get(&at?).copied());
            let mut note = |at: Option<InstanceIndex>, effect| {
                uses.extend(at.map(|at| (tick, at, effect, span, transfer.size)))
            };
            if transfer.kind == TransferKind::Fill {
                note(dst, Effect::Filled);
            } else if is_asked_for && from != to {
                note(src, Effect::Read);
                note(dst, if row.indirect { Effect::Read } else { Effect::Write });
            } else if let Some((from, to)) = from
                .zip(to)
                .filter(|&(from, to)| fields.all[from].id.is_none() && fields.all[to].id.is_some())
            {
                fields.merge(from, to);
            }
        }
    }
    uses
}

/// The fields of `node`.
pub fn of_node(run: &LinkedNode, node: &LocalNode, program: &Program) -> Vec<Field> {
    let mut fields = Fields::default();
    fields.add_named(run, node);
    let uses = uses(run, node, program, &mut fields);
    let Fields { mut all, by_instance, .. } = fields;
    let targets = node.log.rows::<TransferField>().filter_map(|row| row.dst_inst);
    let receivers: FxHashSet<_> = targets.collect();
    let allocations = by_instance.keys().filter_map(|&at| {
        let instance = &run.instances.all[at];
        let receives = instance.uid().is_some_and(|uid| receivers.contains(&uid));
        Some((
            program.index_of(run, instance.op())?,
            at,
            if receives { Effect::Allocated } else { Effect::Fresh },
            Span::at(instance.times.start()?),
            instance.size,
        ))
    });
    let mut contacts: Vec<_> = (uses.into_iter().chain(allocations))
        .filter_map(|(tick, at, effect, span, bytes)| {
            Some(Contact { tick, field: *by_instance.get(&at)?, effect, span, bytes })
        })
        .collect();
    contacts.sort_unstable();
    writes::settle(run, program, &contacts, &mut all);
    all.retain(|field| !field.touches.is_empty());
    all
}
