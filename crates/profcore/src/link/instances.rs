//! Instances, and how a copy, fill or task finds the one that it names.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Machine, Node, Run, node};
use crate::model::{Bytes, EventId, ItemId, MemId, Nanos, NodeId, OpId, Times, saturate};
use crate::read::records::{InstDimension, InstField, InstRegion, InstSpaces, Timeline, Usage};

/// One allocation in a memory, Legion's or RMM's.
#[derive(Clone, Copy, Debug)]
pub struct Instance {
    /// The item's id.
    pub id: ItemId,
    /// What other records call it. In 2023, several instances could share one.
    pub uid: Option<EventId>,
    /// Realm's id for it, or RMM's address. Both are recycled.
    pub slot: u64,
    /// The node whose log holds it.
    pub node: Option<NodeId>,
    /// The position of its memory in the machine.
    pub memory: Option<u32>,
    /// Its bytes.
    pub size: Bytes,
    /// The operation that asked for it.
    pub op: Option<OpId>,
    /// When it was asked for, and the `span` over which it held its bytes.
    pub times: Times,
    /// The finish event of the task that asked for it.
    pub creator: Option<EventId>,
    /// For RMM, the position of its stream and thread in [`Texts::tags`](super::Texts::tags).
    pub tag: u32,
    /// False if its log ends before it does.
    pub freed: bool,
    /// False for a future, a pool or a scratch buffer.
    pub has_region: bool,
}

/// What one end of a copy or fill turned out to be.
#[derive(Clone, Copy, Debug)]
pub enum End<'a> {
    /// The row names no instance.
    None,
    /// It is this instance.
    Matched(&'a Instance),
    /// Its node's log is loaded, and has no timeline for it.
    NotLogged,
    /// Its node's log is not loaded.
    NodeNotLoaded,
}

impl<'a> End<'a> {
    /// The name used in tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Matched(_) => "matched",
            Self::NotLogged => "not_logged",
            Self::NodeNotLoaded => "node_not_loaded",
        }
    }

    /// The instance, if one was found.
    pub fn instance(self) -> Option<&'a Instance> {
        if let Self::Matched(instance) = self { Some(instance) } else { None }
    }
}

/// The instances of a run.
#[derive(Debug, Default)]
pub struct Instances {
    /// Those with a timeline, in the order of their ids.
    pub all: Vec<Instance>,
    /// The id of the first.
    pub first_id: ItemId,
    /// Those that were still alive when their log ended, each with the node that mentions it.
    /// Their sizes and memories are unknown.
    pub unfinished: Vec<(NodeId, EventId)>,
    /// The position of the first instance with each uid.
    positions: FxHashMap<EventId, u32>,
    /// For a uid that several share, all their positions, by memory and then by time.
    shared: FxHashMap<EventId, Vec<u32>>,
}

impl Instances {
    pub(super) fn new(nodes: &[Node], machine: &Machine, first_id: ItemId) -> Self {
        let count = nodes.iter().map(|node| node.log.row_count::<Timeline>()).sum();
        let mut all = Vec::with_capacity(count);
        let mut positions = FxHashMap::with_capacity_and_hasher(count, Default::default());
        let mut shared = FxHashMap::<_, Vec<u32>>::default();
        for (node, row) in
            nodes.iter().flat_map(|node| node.log.rows::<Timeline>().map(|row| (node.id, row)))
        {
            let position = all.len() as u32;
            if let Some(uid) = row.inst_uid {
                let first = *positions.entry(uid).or_insert(position);
                if first != position {
                    shared.entry(uid).or_insert_with(|| vec![first]).push(position);
                }
            }
            all.push(Instance {
                id: first_id + u64::from(position),
                uid: row.inst_uid,
                slot: row.inst_id,
                node: Some(node),
                memory: machine.memory_position(row.mem_id),
                size: saturate(row.size),
                op: row.op_id,
                times: Times::new(row.create, row.ready, row.ready, row.destroy),
                creator: row.creator,
                tag: 0,
                freed: true,
                has_region: false,
            });
        }
        for positions in shared.values_mut() {
            positions.sort_by_key(|&at| (all[at as usize].memory, all[at as usize].times.start()));
        }
        for Node { log, .. } in nodes {
            let described = log
                .rows::<InstRegion>()
                .map(|row| row.inst_uid)
                .chain(log.rows::<InstSpaces>().map(|row| row.inst_uid));
            described
                .filter_map(|uid| positions.get(&uid?))
                .for_each(|&at| all[at as usize].has_region = true);
        }
        Self { all, first_id, unfinished: Vec::new(), positions, shared }
    }

    /// Finds the instances that were described but never destroyed.
    ///
    /// A layout is logged by the node that logs the timeline, so it always counts. A usage may
    /// name another node's instance, so it counts only if the run `crashed` and that node is here.
    pub(super) fn find_unfinished(&mut self, nodes: &[Node], crashed: bool) {
        let mut seen = FxHashSet::default();
        for node in nodes {
            let log = &node.log;
            let used = log.rows::<Usage>().take(if crashed { usize::MAX } else { 0 });
            let used = used.filter_map(|row| row.inst_uid);
            let uids = (log.rows::<InstRegion>().map(|row| row.inst_uid))
                .chain(log.rows::<InstField>().map(|row| row.inst_uid))
                .chain(log.rows::<InstDimension>().map(|row| row.inst_uid))
                .chain(log.rows::<InstSpaces>().map(|row| row.inst_uid))
                .flatten()
                .chain(used.filter(|uid| node::find(nodes, uid.node()).is_some()));
            let new = uids.filter(|uid| !self.positions.contains_key(uid) && seen.insert(*uid));
            self.unfinished.extend(new.map(|uid| (node.id, uid)));
        }
    }

    /// Whether any timeline has this uid.
    pub fn is_logged(&self, uid: EventId) -> bool {
        self.positions.contains_key(&uid)
    }

    /// Whether several timelines have this uid.
    pub fn is_shared(&self, uid: EventId) -> bool {
        self.shared.contains_key(&uid)
    }

    /// The position of an instance in `all`.
    pub fn position(&self, instance: &Instance) -> usize {
        (instance.id - self.first_id) as usize
    }

    pub(super) fn has_namesakes(&self) -> bool {
        !self.shared.is_empty()
    }

    /// The position of the instance that [`Self::find`] gives.
    #[inline]
    pub(super) fn locate(
        &self,
        uid: EventId,
        memory: impl FnOnce() -> Option<u32>,
        time: Nanos,
    ) -> Option<usize> {
        match self.has_namesakes() {
            false => self.positions.get(&uid).map(|&at| at as usize),
            true => self.find(uid, memory(), Some(time)).map(|instance| self.position(instance)),
        }
    }

    /// The instance with this uid. Of several, it is the one in `memory` that was alive at `time`,
    /// or else the nearest to that.
    pub fn find(
        &self,
        uid: EventId,
        memory: Option<u32>,
        time: Option<Nanos>,
    ) -> Option<&Instance> {
        /// How many earlier namesakes may overlap in time before we settle for a dead one.
        const REACH: usize = 64;
        let get = |&position: &u32| &self.all[position as usize];
        let Some(namesakes) = self.shared.get(&uid) else {
            return self.positions.get(&uid).map(get);
        };
        let after = namesakes
            .partition_point(|at| (get(at).memory, get(at).times.start()) <= (memory, time));
        let near = &namesakes[after.saturating_sub(REACH)..namesakes.len().min(after + REACH)];
        near.iter().map(get).min_by_key(|instance| {
            let distance = instance
                .times
                .span
                .zip(time)
                .map(|(life, time)| (life.start - time).max(time - life.stop + 1).max(0));
            (memory.is_some() && instance.memory != memory, distance)
        })
    }
}

impl Run {
    /// Resolves the instance that a record names, in `memory` at `time` where those are known.
    pub fn end(&self, uid: Option<EventId>, memory: Option<MemId>, time: Option<Nanos>) -> End<'_> {
        let Some(uid) = uid else { return End::None };
        match self.instances.find(uid, self.machine.memory_position(memory), time) {
            Some(instance) => End::Matched(instance),
            None if self.node(memory.map_or(uid.node(), MemId::node)).is_some() => End::NotLogged,
            None => End::NodeNotLoaded,
        }
    }
}
