//! Instances, and how a copy, fill or task finds the one that it names.

use std::num::NonZeroU64;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::text_logs::TextLogs;
use super::{Machine, Run};
use crate::model::{
    Bytes, EventId, InstanceIndex, ItemId, List, MemId, MemoryIndex, Nanos, NodeId, OpId, Span,
    Times,
};
use crate::node::{self, Node};
use crate::store::records::{
    Allocation, InstDimension, InstField, InstRegion, InstSpaces, Timeline, Usage,
};

/// What Legion logs of an instance beyond its bytes.
#[derive(Clone, Copy, Debug)]
pub struct LegionInstance {
    /// The node whose log holds it.
    pub node: NodeId,
    /// What other records call it. In 2023, several instances could share one.
    pub uid: Option<EventId>,
    /// The operation that asked for it.
    pub op: Option<OpId>,
    /// The finish event of the task that asked for it.
    pub creator: Option<EventId>,
    /// False for a future, a pool or a scratch buffer.
    pub has_region: bool,
}

/// What RMM logs of an allocation beyond its bytes.
#[derive(Clone, Copy, Debug)]
pub struct RmmAllocation {
    /// The CUDA stream.
    pub stream: u64,
    /// The thread that asked for it, if the log says.
    pub thread: Option<NonZeroU64>,
    /// False if the log ends before it does.
    pub freed: bool,
}

/// Who made an instance.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each variant is its type")]
pub enum Allocator {
    Legion(LegionInstance),
    Rmm(RmmAllocation),
}

/// One allocation in a memory, Legion's or RMM's.
#[derive(Clone, Copy, Debug)]
pub struct Instance {
    /// The item's id.
    pub id: ItemId,
    /// Realm's id for it, or RMM's address. Both are recycled.
    pub slot: u64,
    /// Its memory.
    pub memory: Option<MemoryIndex>,
    /// Its bytes.
    pub size: Bytes,
    /// When it was asked for, and the `span` over which it held its bytes.
    pub times: Times,
    /// Who made it.
    pub allocator: Allocator,
}

impl Instance {
    /// What Legion logs of it, if it is Legion's.
    #[inline]
    pub fn legion(&self) -> Option<&LegionInstance> {
        if let Allocator::Legion(own) = &self.allocator { Some(own) } else { None }
    }

    /// What RMM logs of it, if it is RMM's.
    #[inline]
    pub fn rmm(&self) -> Option<&RmmAllocation> {
        if let Allocator::Rmm(own) = &self.allocator { Some(own) } else { None }
    }

    /// The node whose log holds it.
    pub fn node(&self) -> Option<NodeId> {
        Some(self.legion()?.node)
    }

    /// What Legion's other records call it.
    pub fn uid(&self) -> Option<EventId> {
        self.legion()?.uid
    }

    /// The operation that asked for it.
    pub fn op(&self) -> Option<OpId> {
        self.legion()?.op
    }

    /// The finish event of the task that asked for it.
    pub fn creator(&self) -> Option<EventId> {
        self.legion()?.creator
    }

    /// Whether its end is logged. Legion logs no instance before that.
    #[inline]
    pub fn is_freed(&self) -> bool {
        self.rmm().is_none_or(|own| own.freed)
    }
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
    /// Those with a timeline and then RMM's, in the order of their ids.
    pub all: List<InstanceIndex, Instance>,
    /// The id of the first.
    pub first_id: ItemId,
    /// Those that were still alive when their log ended, each with the node that mentions it.
    /// Their sizes and memories are unknown.
    pub unfinished: Vec<(NodeId, EventId)>,
    /// The position of the first instance with each uid.
    positions: FxHashMap<EventId, InstanceIndex>,
    /// For a uid that several share, all their positions, by memory and then by time.
    shared: FxHashMap<EventId, Vec<InstanceIndex>>,
}

impl Instances {
    /// The instances of `nodes`, in a run that `crashed` or did not.
    pub(super) fn new(nodes: &[Node], machine: &Machine, first_id: ItemId, crashed: bool) -> Self {
        let count = nodes.iter().map(|node| node.log.row_count::<Timeline>()).sum();
        let mut all = List::<InstanceIndex, Instance>::from(Vec::with_capacity(count));
        let in_regions: FxHashSet<_> = nodes
            .iter()
            .flat_map(|Node { log, .. }| {
                let regions = log.rows::<InstRegion>().map(|row| row.inst_uid);
                regions.chain(log.rows::<InstSpaces>().map(|row| row.inst_uid)).flatten()
            })
            .collect();
        let mut positions = FxHashMap::with_capacity_and_hasher(count, Default::default());
        let mut shared = FxHashMap::<_, Vec<InstanceIndex>>::default();
        for (node, row) in
            nodes.iter().flat_map(|node| node.log.rows::<Timeline>().map(|row| (node.id, row)))
        {
            let position = all.next_index();
            let first = row.inst_uid.map(|uid| (uid, *positions.entry(uid).or_insert(position)));
            if let Some((uid, first)) = first.filter(|&(_, first)| first != position) {
                shared.entry(uid).or_insert_with(|| vec![first]).push(position);
            }
            all.push(Instance {
                id: first_id.plus(usize::from(position)),
                slot: row.inst_id,
                memory: machine.memory_position(row.mem_id),
                size: row.size,
                times: Times::new(row.create, row.ready, row.ready, row.destroy),
                allocator: Allocator::Legion(LegionInstance {
                    node,
                    uid: row.inst_uid,
                    op: row.op_id,
                    creator: row.creator,
                    has_region: first
                        .is_some_and(|(uid, first)| first == position && in_regions.contains(&uid)),
                }),
            });
        }
        for positions in shared.values_mut() {
            positions.sort_by_key(|&at| (all[at].memory, all[at].times.start()));
        }
        let unfinished = unfinished(nodes, crashed, |uid| positions.contains_key(&uid));
        Self { all, first_id, unfinished, positions, shared }
    }

    /// The same with RMM's allocations. One that was never freed holds its bytes through `end`.
    pub(super) fn with_allocations(self, texts: &TextLogs, machine: &Machine, end: Nanos) -> Self {
        let mut all = self.all.into_vec();
        for log in &texts.0 {
            let (first_id, count) =
                (self.first_id.plus(all.len()), log.records.row_count::<Allocation>());
            all.reserve_exact(count);
            all.par_extend((0..count).into_par_iter().map(|at| {
                let row: Allocation = log.records.row(at);
                let memory = log.memory(row.memory, machine);
                let [start, stop] = [row.start, row.stop].map(|time| memory?.1.time(time));
                Instance {
                    id: first_id.plus(at),
                    slot: row.address,
                    memory: memory.map(|(memory, _)| memory),
                    size: row.size.unwrap_or_default().max(Bytes::ZERO),
                    times: Times::new(None, start, start, stop.or(Some(end + Nanos::TICK))),
                    allocator: Allocator::Rmm(RmmAllocation {
                        stream: row.stream,
                        thread: NonZeroU64::new(row.thread),
                        freed: stop.is_some(),
                    }),
                }
            }));
        }
        Self { all: all.into(), ..self }
    }

    /// Legion's own, which come first.
    pub fn of_legion(&self) -> &[Instance] {
        self.all.split_at(self.all.partition_point(|instance| instance.legion().is_some())).0
    }

    /// Those that a node's log holds.
    pub fn of_node(&self, node: NodeId) -> &[Instance] {
        let own = self.of_legion();
        let own = &own[own.partition_point(|instance| instance.node() < Some(node))..];
        &own[..own.partition_point(|instance| instance.node() == Some(node))]
    }

    /// The instance with this id.
    pub fn with_id(&self, id: ItemId) -> Option<&Instance> {
        (*self.all).get(id.after(self.first_id)?)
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
    pub fn position(&self, instance: &Instance) -> InstanceIndex {
        InstanceIndex::from((instance.id.0 - self.first_id.0) as usize)
    }

    pub(super) fn has_namesakes(&self) -> bool {
        !self.shared.is_empty()
    }

    /// The position of the instance that [`Self::find`] gives.
    #[inline]
    pub(super) fn locate(
        &self,
        uid: EventId,
        memory: impl FnOnce() -> Option<MemoryIndex>,
        time: Nanos,
    ) -> Option<InstanceIndex> {
        match self.has_namesakes() {
            false => self.positions.get(&uid).copied(),
            true => self.find(uid, memory(), Some(time)).map(|instance| self.position(instance)),
        }
    }

    /// The instance with this uid. Of several, it is the one in `memory` that was alive at `time`,
    /// or else the nearest to that.
    pub fn find(
        &self,
        uid: EventId,
        memory: Option<MemoryIndex>,
        time: Option<Nanos>,
    ) -> Option<&Instance> {
        /// How many earlier namesakes may overlap in time before we settle for a dead one.
        const REACH: usize = 64;
        let get = |&position: &InstanceIndex| &self.all[position];
        let Some(namesakes) = self.shared.get(&uid) else {
            return self.positions.get(&uid).map(get);
        };
        let after = namesakes
            .partition_point(|at| (get(at).memory, get(at).times.start()) <= (memory, time));
        let near = &namesakes[after.saturating_sub(REACH)..namesakes.len().min(after + REACH)];
        near.iter().map(get).min_by_key(|instance| {
            let distance = instance.times.span.zip(time).map(|(life, time)| {
                (life.start - time).max(time - life.stop + Nanos::TICK).max(Nanos::ZERO)
            });
            (memory.is_some() && instance.memory != memory, distance)
        })
    }
}

/// The instances that were described but never destroyed, each with the node that mentions it.
///
/// A layout is logged by the node that logs the timeline, so it always counts. A usage may
/// name another node's instance, so it counts only if the run `crashed` and that node is here.
fn unfinished(
    nodes: &[Node],
    crashed: bool,
    is_logged: impl Fn(EventId) -> bool,
) -> Vec<(NodeId, EventId)> {
    let (mut found, mut seen) = (Vec::new(), FxHashSet::default());
    for node in nodes {
        let log = &node.log;
        let used = log.rows::<Usage>().take_while(|_| crashed).filter_map(|row| row.inst_uid);
        let uids = (log.rows::<InstRegion>().map(|row| row.inst_uid))
            .chain(log.rows::<InstField>().map(|row| row.inst_uid))
            .chain(log.rows::<InstDimension>().map(|row| row.inst_uid))
            .chain(log.rows::<InstSpaces>().map(|row| row.inst_uid))
            .flatten()
            .chain(used.filter(|uid| node::find(nodes, uid.node()).is_some()));
        let new = uids.filter(|&uid| !is_logged(uid) && seen.insert(uid));
        found.extend(new.map(|uid| (node.id, uid)));
    }
    found
}

impl Run {
    /// The part of an instance's life that the window covers. One that is never freed is still
    /// alive at the window's last moment.
    #[inline]
    pub fn life(&self, instance: &Instance) -> Span {
        let Span { start, stop } = self.window.span;
        let stop = if instance.is_freed() { stop } else { stop + Nanos::TICK };
        instance.times.span.unwrap_or_default().clip(Span::new(start, stop))
    }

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
