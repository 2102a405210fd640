//! An instance is one allocation in a memory. This lists a node's instances, and finds the one that
//! a copy, fill or task names.
//!
//! Records name an instance by its uid, and Legion logs its size and lifetime in a timeline record
//! once it is destroyed. In releases of 2023 several instances can share a uid, and then the memory
//! and the time decide. RMM's allocations are listed as instances too, so that one analysis serves
//! both.

use std::num::NonZeroU64;
use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::link::remote::LogView;
use crate::link::run::extent;
use crate::link::text::text_logs::TextLogs;
use crate::link::{LinkedNode, RunMetadata};
use crate::model::{
    Bytes, EventId, InstanceIndex, ItemId, List, MemId, MemoryIndex, Nanos, NodeId, OpId, Span,
    Times,
};
use crate::storage::records::{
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
pub enum Allocator {
    Legion(LegionInstance),
    Rmm(RmmAllocation),
}

/// One allocation in a memory, Legion's or RMM's.
#[derive(Clone, Copy, Debug)]
pub struct Instance {
    pub id: ItemId,
    /// Realm's id for it, or RMM's address. Both are recycled.
    pub slot: u64,
    pub memory: Option<MemoryIndex>,
    pub size: Bytes,
    /// When it was asked for, and the `span` over which it held its bytes.
    pub times: Times,
    pub allocator: Allocator,
}

impl Instance {
    #[inline]
    pub fn legion(&self) -> Option<&LegionInstance> {
        if let Allocator::Legion(own) = &self.allocator { Some(own) } else { None }
    }

    #[inline]
    pub fn rmm(&self) -> Option<&RmmAllocation> {
        if let Allocator::Rmm(own) = &self.allocator { Some(own) } else { None }
    }

    pub fn node(&self) -> Option<NodeId> {
        Some(self.legion()?.node)
    }

    pub fn uid(&self) -> Option<EventId> {
        self.legion()?.uid
    }

    pub fn op(&self) -> Option<OpId> {
        self.legion()?.op
    }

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
    Matched(&'a Instance),
    /// Its node's log is loaded, and has no timeline for it.
    NotLogged,
    /// Its node's log is not loaded.
    NodeNotLoaded,
}

impl<'a> End<'a> {
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Matched(_) => "matched",
            Self::NotLogged => "not_logged",
            Self::NodeNotLoaded => "node_not_loaded",
        }
    }

    pub fn instance(self) -> Option<&'a Instance> {
        if let Self::Matched(instance) = self { Some(instance) } else { None }
    }
}

/// The instances that one node holds or refers to.
#[derive(Debug, Default)]
pub struct Instances {
    /// In the order of their ids.
    pub all: List<InstanceIndex, Instance>,
    /// The positions of those that its own log holds.
    own: Range<usize>,
    /// The position of the first instance with each uid.
    positions: FxHashMap<EventId, InstanceIndex>,
    /// For a uid that several share, all their positions, by memory and then by time.
    shared: FxHashMap<EventId, Vec<InstanceIndex>>,
}

impl Instances {
    pub(crate) fn new(logs: &[LogView], metadata: &RunMetadata) -> Self {
        let count = logs.iter().map(|log| log.count::<Timeline>()).sum();
        let mut all = List::<InstanceIndex, Instance>::from(Vec::with_capacity(count));
        let mut in_regions = FxHashSet::default();
        for log in logs {
            log.each(|_, row: InstRegion| in_regions.extend(row.inst_uid));
            log.each(|_, row: InstSpaces| in_regions.extend(row.inst_uid));
        }
        let mut positions = FxHashMap::with_capacity_and_hasher(count, Default::default());
        let (mut shared, mut own) = (FxHashMap::<_, Vec<InstanceIndex>>::default(), 0..0);
        for log in logs {
            let (range, start) = (metadata.node_ranges[log.position], all.len());
            log.each(|at, row: Timeline| {
                let position = all.next_index();
                // Only the first instance with a uid is taken to hold the regions logged for it.
                let first =
                    row.inst_uid.map(|uid| (uid, *positions.entry(uid).or_insert(position)));
                if let Some((uid, first)) = first.filter(|&(_, first)| first != position) {
                    shared.entry(uid).or_insert_with(|| vec![first]).push(position);
                }
                all.push(Instance {
                    id: range.first_instance.plus(at),
                    slot: row.inst_id,
                    memory: metadata.machine.memory_position(row.mem_id),
                    size: row.size,
                    times: Times::new(row.create, row.ready, row.ready, row.destroy),
                    allocator: Allocator::Legion(LegionInstance {
                        node: range.id,
                        uid: row.inst_uid,
                        op: row.op_id,
                        creator: row.creator,
                        has_region: first.is_some_and(|(uid, first)| {
                            first == position && in_regions.contains(&uid)
                        }),
                    }),
                });
            });
            own = if log.is_own() { start..all.len() } else { own };
        }
        for positions in shared.values_mut() {
            positions.sort_by_key(|&at| (all[at].memory, all[at].times.start()));
        }
        Self { all, own, positions, shared }
    }

    /// RMM's allocations. One that was never freed lasts to the end of all logs, Legion's included.
    pub(crate) fn of_texts(texts: &TextLogs, metadata: &RunMetadata, legion_end: Nanos) -> Self {
        let (machine, mut all) = (&metadata.machine, Vec::new());
        let end = extent::span(machine, legion_end).stop;
        for log in &texts.0 {
            let first_id = metadata.first_allocation.plus(all.len());
            let count = log.records.row_count::<Allocation>();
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
        Self { own: 0..all.len(), all: all.into(), ..Self::default() }
    }

    /// Those that its own log holds.
    #[inline]
    pub fn own(&self) -> &[Instance] {
        &(*self.all)[self.own.clone()]
    }

    /// Whether its own log holds the instance at a position.
    #[inline]
    pub fn is_own(&self, position: InstanceIndex) -> bool {
        self.own.contains(&position.into())
    }

    /// Its own instance with this id.
    #[inline]
    pub fn with_id(&self, id: ItemId) -> Option<&Instance> {
        self.own().get(id.after(self.own().first()?.id)?)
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
    #[inline]
    pub fn position(&self, instance: &Instance) -> InstanceIndex {
        let own = self.own().first().and_then(|first| instance.id.after(first.id));
        let own = own.filter(|&row| row < self.own.len()).map(|row| self.own.start + row);
        own.unwrap_or_else(|| self.all.partition_point(|other| other.id < instance.id)).into()
    }

    pub(crate) fn has_shared_uids(&self) -> bool {
        !self.shared.is_empty()
    }

    /// The position of the instance that [`Self::find`] gives.
    #[inline]
    pub(crate) fn locate(
        &self,
        uid: EventId,
        memory: impl FnOnce() -> Option<MemoryIndex>,
        time: Nanos,
    ) -> Option<InstanceIndex> {
        match self.has_shared_uids() {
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
        /// Only this many on each side of `time` are compared, which bounds the search.
        const MAX_NEIGHBOURS: usize = 64;
        let get = |&position: &InstanceIndex| &self.all[position];
        let Some(candidates) = self.shared.get(&uid) else {
            return self.positions.get(&uid).map(get);
        };
        let after = candidates
            .partition_point(|at| (get(at).memory, get(at).times.start()) <= (memory, time));
        let near = &candidates
            [after.saturating_sub(MAX_NEIGHBOURS)..candidates.len().min(after + MAX_NEIGHBOURS)];
        near.iter().map(get).min_by_key(|instance| {
            let distance = instance.times.span.zip(time).map(|(life, time)| {
                (life.start - time).max(time - life.stop + Nanos::TICK).max(Nanos::ZERO)
            });
            (memory.is_some() && instance.memory != memory, distance)
        })
    }
}

impl LinkedNode {
    /// The instances that it describes, and that were never destroyed. Their sizes and memories
    /// are unknown.
    ///
    /// A layout is logged by the node that logs the timeline, so it always counts. A usage may
    /// name another node's instance, so it counts only if the run crashed and that node is here.
    pub fn unfinished(&self) -> Vec<EventId> {
        let (log, mut seen) = (&self.local.log, FxHashSet::default());
        let used = log.rows::<Usage>().take_while(|_| self.crashed).filter_map(|row| row.inst_uid);
        let uids = (log.rows::<InstRegion>().map(|row| row.inst_uid))
            .chain(log.rows::<InstField>().map(|row| row.inst_uid))
            .chain(log.rows::<InstDimension>().map(|row| row.inst_uid))
            .chain(log.rows::<InstSpaces>().map(|row| row.inst_uid))
            .flatten()
            .chain(used.filter(|uid| self.position(uid.node()).is_some()));
        uids.filter(|&uid| !self.instances.is_logged(uid) && seen.insert(uid)).collect()
    }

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
            None if self.position(memory.map_or(uid.node(), MemId::node)).is_some() => {
                End::NotLogged
            }
            None => End::NodeNotLoaded,
        }
    }
}
