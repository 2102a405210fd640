//! Finds when each instance was used, and by which operations.
//!
//! An instance often outlives its last use by far, so its life alone says neither whether it was
//! needed nor whose it is. One scan of a node's uses gives each instance a [`Lifespan`], and the
//! node a [`WorkClock`]. [`Uses`] adds what other nodes' logs say of the same instances.

mod remote;

pub use remote::RemoteUses;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use self::remote::Remote;
use crate::analysis::{TableInputs, TableKind};
use crate::legate::arrays::{self, Owner};
use crate::link::{
    Access, ByOperation, Instance, LaunchIndex, LinkedNode, NodeContext, Shuffled, Use,
};
use crate::model::{Error, InstanceIndex, ItemId, List, Nanos, OpId, Span};
use crate::table::{Built, Table};

/// When a use ran, and its operation.
pub type TimedUse = (Span, Option<OpId>);

/// When a write began, and its operation.
pub type Write = (Nanos, Option<OpId>);

/// The first and last uses of one instance.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Lifespan {
    /// The use that starts first.
    pub first: TimedUse,
    /// The use that stops last.
    pub last: TimedUse,
    /// The last that writes or, before format 1011, may write.
    pub last_write: Option<TimedUse>,
    /// The last that only reads.
    pub last_read: Option<TimedUse>,
    /// Whether a task is among the uses.
    pub by_task: bool,
}

impl Lifespan {
    /// The stop of the last use.
    pub fn stop(&self) -> Nanos {
        self.last.0.stop
    }

    #[inline]
    fn merge(&mut self, other: Self) {
        self.first = self.first.min(other.first);
        if (other.stop(), other.last) > (self.stop(), self.last) {
            self.last = other.last;
        }
        self.last_write = self.last_write.max(other.last_write);
        self.last_read = self.last_read.max(other.last_read);
        self.by_task |= other.by_task;
    }
}

fn merged(mut uses: Option<Lifespan>, more: Option<Lifespan>) -> Option<Lifespan> {
    more.into_iter().for_each(|more| uses.get_or_insert(more).merge(more));
    uses
}

/// A clock that counts a node's launches, and so stands still while the application starts up,
/// sleeps or shuts down.
pub struct WorkClock {
    /// When each launch began, in order.
    starts: Vec<Nanos>,
    began: ByOperation<Nanos>,
}

/// The launch that an operation is part of. The top-level task is none: it spans them all.
fn launch(node: &LinkedNode, op: Option<OpId>) -> Option<OpId> {
    let operation = node.operations.get(op)?;
    operation.launch.or(operation.parent.and(op))
}

impl WorkClock {
    /// How many launches had begun by `time`.
    pub fn at(&self, time: Nanos) -> LaunchIndex {
        LaunchIndex(self.starts.partition_point(|&start| start <= time) as u32)
    }

    /// The clock's reading at a use. All the points of one launch share it.
    pub fn of_use(&self, node: &LinkedNode, (span, op): TimedUse) -> LaunchIndex {
        self.at(launch(node, op).and_then(|launch| self.began.get(launch)).unwrap_or(span.start))
    }
}

/// The uses that one node logged.
struct LocalUses {
    lifespans: List<InstanceIndex, Option<Lifespan>>,
    clock: WorkClock,
}

fn local_uses(node: &LinkedNode) -> &LocalUses {
    node.cache.get(|| scan(node))
}

fn scan(node: &LinkedNode) -> LocalUses {
    let (mut began, mut outside_launches) = (node.by_operation(), FxHashMap::default());
    let legions = node.instances.all.partition_point(|instance| instance.legion().is_some());
    let mut lifespans = List::from(vec![None::<Lifespan>; legions]);
    let mut begin = |op, time: Nanos| {
        let first = match launch(node, op) {
            Some(launch) => began.entry(launch, || time),
            None => outside_launches.entry(op).or_insert(time),
        };
        *first = time.min(*first);
    };
    let mut previous = None;
    node.each_use(
        #[inline(always)]
        |used| {
            let key = (used.item, used.instance, used.span, used.access);
            if previous.replace(key) != Some(key) {
                let (this, reads) = ((used.span, used.op), used.access == Access::Read);
                let only = Lifespan {
                    first: this,
                    last: this,
                    last_write: (!reads).then_some(this),
                    last_read: reads.then_some(this),
                    by_task: used.by_task,
                };
                lifespans[used.instance].get_or_insert(only).merge(only);
                if !used.by_task {
                    begin(used.op, used.span.start);
                }
            }
        },
    );
    let tasks = node.local.tasks().filter_map(|task| Some((task.op, task.times.start()?)));
    tasks.for_each(|(op, time)| begin(op, time));
    let mut starts: Vec<_> = began.values().chain(outside_launches.into_values()).collect();
    starts.sort_unstable();
    LocalUses { lifespans, clock: WorkClock { starts, began } }
}

/// Visits the writes of the `wanted` instances, unless the node's arrays tell who owns those.
pub(super) fn each_write(
    node: &LinkedNode,
    wanted: impl Fn(InstanceIndex) -> bool,
    mut visit: impl FnMut(InstanceIndex, Write),
) {
    let mut last = None;
    if !arrays::are_known(node) {
        node.each_use(|used| {
            let row = (used.instance, (used.span.start, used.op));
            let is_write = used.access != Access::Read;
            if wanted(used.instance) && is_write && last.replace(row) != Some(row) {
                visit(row.0, row.1);
            }
        });
    }
}

/// The uses of one node's instances, by any node.
#[derive(Clone, Copy)]
pub struct Uses<'a> {
    pub node: &'a LinkedNode,
    remote: &'a FxHashMap<ItemId, Remote>,
}

impl<'a> Uses<'a> {
    /// Joins a node's own uses to those that other nodes sent it.
    pub fn new(context: &'a NodeContext, sent: Shuffled<RemoteUses>) -> Result<Self, Error> {
        let node = context.linked()?;
        Ok(Self { node, remote: node.cache.try_get(|| remote::receive(context, sent))? })
    }

    /// What other nodes' logs say of an instance.
    pub(super) fn remote(self, instance: &Instance) -> Option<&'a Remote> {
        self.remote.get(&instance.id)
    }

    /// The first and last uses of an instance, if any has a time.
    pub fn lifespan(self, instance: &Instance) -> Option<Lifespan> {
        let own = *local_uses(self.node).lifespans.get(self.node.instances.position(instance))?;
        merged(own, self.remote(instance).and_then(|remote| remote.lifespan))
    }

    /// The part of an instance's life, inside the window, that follows its last use.
    pub fn idle(self, instance: &Instance) -> Option<Span> {
        let life = self.node.life(instance);
        Some(Span::new(self.lifespan(instance)?.stop(), life.stop).clip(life))
    }

    pub(super) fn work_clock(self) -> &'a WorkClock {
        &local_uses(self.node).clock
    }

    /// Each change in who owns an instance, by the last node that has it in an array.
    pub(super) fn owners(self, instance: &Instance) -> Option<&'a [(Nanos, Owner)]> {
        let position = self.node.instances.position(instance);
        let own = arrays::of(self.node).and_then(|arrays| arrays.owners(position));
        let remote = self.remote(instance).and_then(|remote| remote.owners.as_ref());
        let remote = remote.filter(|(node, _)| own.is_none() || *node > self.node.local.id);
        remote.map(|(_, owners)| &owners[..]).or(own)
    }

    /// The operation that wrote an instance last. Data that the runtime only moved into it was
    /// written where it came from.
    pub fn last_writer(self, instance: &Instance) -> Option<OpId> {
        let Some(owners) = self.owners(instance) else {
            return self.lifespan(instance)?.last_write?.1;
        };
        let begun = owners.partition_point(|&(time, _)| Some(time) < instance.times.stop());
        owners[..begun.max(1).min(owners.len())].iter().rev().find_map(|(_, owner)| owner.writer())
    }
}

pub const USES: TableKind = TableKind::by_node("uses", "A use of an instance.", uses);

fn uses(context: &NodeContext, _: &TableInputs) -> Built {
    let node = context.linked()?;
    let mut uses = Vec::new();
    node.each_use(|used| uses.extend(node.window.keeps(Some(used.span)).then_some(used)));
    let key = |used: &Use| (used.item, used.instance, used.access, used.span);
    // Most repeats are neighbours, and without them the sort is faster.
    uses.dedup_by_key(|used| key(used));
    uses.sort_by_key(key);
    uses.dedup_by_key(|used| key(used));
    Table::<Use>::new()
        .column("instance", "The instance's `id`", |used| node.instances.all[used.instance].id)
        .column("item", "The `id` of the task, copy, fill or partitioning operation", |used| {
            used.item
        })
        .column(
            "access",
            "`read`, `write`, `read_write` or `reduce`; for a task before format 1011, `mapped`",
            |used| used.access.name(),
        )
        .operation(node, |used| used.op)
        .span(node, |used| Some(used.span))
        .build(uses)
}
