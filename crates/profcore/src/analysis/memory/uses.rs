//! Each instance's first and last use, and the order in which each node began its operations.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::analysis::{TableInputs, TableKind};
use crate::legate::arrays::{self, Owner};
use crate::link::{
    Access, ByOperation, Instance, LaunchIndex, LinkedNode, NodeContext, Operation, Shuffled, Use,
};
use crate::model::{Error, InstanceIndex, ItemId, List, Nanos, NodeId, OpId, Span};
use crate::table::{Built, Table};

/// The uses of one instance.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Lifespan {
    /// The use that starts first, with its operation.
    pub first: (Span, Option<OpId>),
    /// The use that stops last.
    pub last: (Span, Option<OpId>),
    /// The last that writes or, before format 1011, may write.
    pub last_write: Option<(Span, Option<OpId>)>,
    /// The last that only reads.
    pub last_read: Option<(Span, Option<OpId>)>,
    /// Whether a task is among them.
    pub by_task: bool,
}

impl Lifespan {
    #[inline]
    fn merge(&mut self, other: Self) {
        self.first = self.first.min(other.first);
        if (other.last.0.stop, other.last) > (self.last.0.stop, self.last) {
            self.last = other.last;
        }
        self.last_write = self.last_write.max(other.last_write);
        self.last_read = self.last_read.max(other.last_read);
        self.by_task |= other.by_task;
    }
}

/// A node's work as a clock that ticks once for each launch, and so stands still while the
/// application starts up, sleeps or shuts down.
#[derive(Debug, Default)]
pub struct WorkClock {
    /// When each launch began, in order.
    pub ticks: Vec<Nanos>,
    began: ByOperation<Nanos>,
}

/// The launch that an operation is part of. The top-level task is none: it spans them all.
fn launch(run: &LinkedNode, op: Option<OpId>) -> Option<OpId> {
    let operation = run.operations.get(op)?;
    operation.launch.or(operation.parent.and(op))
}

impl WorkClock {
    /// How many launches had begun by `time`.
    pub fn at(&self, time: Nanos) -> LaunchIndex {
        LaunchIndex(self.ticks.partition_point(|&tick| tick <= time) as u32)
    }

    /// The tick of a use. All the points of one launch share it.
    pub fn of_use(&self, run: &LinkedNode, (span, op): (Span, Option<OpId>)) -> LaunchIndex {
        self.at(launch(run, op).and_then(|launch| self.began.get(launch)).unwrap_or(span.start))
    }
}

/// The uses that one node logged.
#[derive(Debug)]
struct Logged {
    each: List<InstanceIndex, Option<Lifespan>>,
    clock: WorkClock,
}

fn logged(run: &LinkedNode) -> &Logged {
    run.cache.get(|| scan(run))
}

fn scan(run: &LinkedNode) -> Logged {
    let (node, mut began, mut lone) = (&run.local, run.by_operation(), FxHashMap::default());
    let legions = run.instances.all.partition_point(|instance| instance.legion().is_some());
    let mut each = List::from(vec![None::<Lifespan>; legions]);
    let mut begin = |op, time: Nanos| {
        let first = match launch(run, op) {
            Some(launch) => began.entry(launch, || time),
            None => lone.entry(op).or_insert(time),
        };
        *first = time.min(*first);
    };
    let mut previous = None;
    run.each_use(
        #[inline(always)]
        |used| {
            let (key, this) =
                ((used.item, used.instance, used.span, used.access), (used.span, used.op));
            if previous.replace(key) != Some(key) {
                let reads = used.access == Access::Read;
                let only = Lifespan {
                    first: this,
                    last: this,
                    last_write: (!reads).then_some(this),
                    last_read: reads.then_some(this),
                    by_task: used.by_task,
                };
                each[used.instance].get_or_insert(only).merge(only);
                if !used.by_task {
                    begin(used.op, used.span.start);
                }
            }
        },
    );
    node.tasks()
        .filter_map(|task| Some((task.op, task.times.start()?)))
        .for_each(|(op, time)| begin(op, time));
    let mut ticks: Vec<_> = began.values().chain(lone.into_values()).collect();
    ticks.sort_unstable();
    Logged { each, clock: WorkClock { ticks, began } }
}

/// A write of an instance: when it began, and its operation.
pub type Write = (Nanos, Option<OpId>);

/// What one node's log says of an instance that another's holds.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Remote {
    lifespan: Option<Lifespan>,
    /// Only from a node whose arrays are unknown.
    pub writes: Vec<Write>,
    /// Each change of its owner, if it is of one of that node's arrays, with that node.
    pub owners: Option<(NodeId, Vec<(Nanos, Owner)>)>,
}

/// The same for all of one node's instances, with the operations that it names.
#[derive(Default, Serialize, Deserialize)]
pub struct RemoteUses {
    instances: BTreeMap<ItemId, Remote>,
    operations: Vec<Operation>,
}

impl Remote {
    fn operations(&self) -> impl Iterator<Item = OpId> + '_ {
        let uses = self
            .lifespan
            .iter()
            .flat_map(|uses| [Some(uses.first), Some(uses.last), uses.last_write, uses.last_read]);
        let owners = self.owners.iter().flat_map(|owners| &owners.1);
        let writers = owners.filter_map(|change| change.1.writer());
        let ops = uses.flatten().map(|used| used.1).chain(self.writes.iter().map(|write| write.1));
        ops.flatten().chain(writers)
    }
}

impl RemoteUses {
    /// What a node's log says of other nodes' instances, by the positions of those nodes.
    pub fn of(run: &LinkedNode) -> BTreeMap<usize, Self> {
        let mut messages = BTreeMap::<_, Self>::new();
        let is_foreign = |at| !run.instances.is_own(at);
        let mut found = FxHashMap::<_, Remote>::default();
        for at in run.instances.all.indexes().filter(|&at| is_foreign(at)) {
            let lifespan = logged(run).each[at];
            // Only a task's use makes another node's instance part of an array.
            let may_be_own = lifespan.is_some_and(|uses| uses.by_task);
            let owners = may_be_own.then(|| arrays::of(run)?.owners(at)).flatten();
            let owners = owners.map(|owners| (run.local.id, owners.to_vec()));
            found.extend(
                (lifespan.is_some() || owners.is_some())
                    .then_some((at, Remote { lifespan, writes: Vec::new(), owners })),
            );
        }
        if !found.is_empty() {
            each_write(run, is_foreign, |at, write| {
                found.entry(at).or_default().writes.push(write)
            });
        }
        for (id, remote) in found.into_iter().map(|(at, remote)| (run.instances.all[at].id, remote))
        {
            messages
                .entry(run.node_of(id).unwrap_or_default())
                .or_default()
                .instances
                .insert(id, remote);
        }
        for message in messages.values_mut() {
            let ids: FxHashSet<_> =
                message.instances.values().flat_map(Remote::operations).collect();
            message
                .operations
                .extend(ids.into_iter().filter_map(|id| run.operations.get(Some(id))));
        }
        messages
    }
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
    /// The node.
    pub node: &'a LinkedNode,
    remote: &'a FxHashMap<ItemId, Remote>,
}

impl<'a> Uses<'a> {
    /// Joins a node's own uses to those that other nodes sent it.
    pub fn new(context: &'a NodeContext, sent: Shuffled<RemoteUses>) -> Result<Self, Error> {
        let node = context.linked()?;
        let receive = || {
            let (mut all, mut operations) = (FxHashMap::<ItemId, Remote>::default(), Vec::new());
            for message in context.receive(sent) {
                let message = message?;
                operations.extend(message.operations);
                for (id, remote) in message.instances {
                    let known = all.entry(id).or_default();
                    known.lifespan = joined(known.lifespan, remote.lifespan);
                    known.writes.extend(remote.writes);
                    known.owners = remote.owners.or(known.owners.take());
                }
            }
            node.operations.add_remote(operations);
            Ok::<_, Error>(all)
        };
        Ok(Self { node, remote: node.cache.try_get(receive)? })
    }

    /// What other nodes' logs say of an instance.
    pub(super) fn remote(self, instance: &Instance) -> Option<&'a Remote> {
        self.remote.get(&instance.id)
    }

    /// The first and last uses of an instance, if any has a time.
    pub fn lifespan(self, instance: &Instance) -> Option<Lifespan> {
        let own = *logged(self.node).each.get(self.node.instances.position(instance))?;
        joined(own, self.remote(instance).and_then(|remote| remote.lifespan))
    }

    /// The part of an instance's life, inside the window, that follows its last use.
    pub fn idle(self, instance: &Instance) -> Option<Span> {
        let life = self.node.life(instance);
        Some(Span::new(self.lifespan(instance)?.last.0.stop, life.stop).clip(life))
    }

    /// The node's work as a clock.
    pub(super) fn work_clock(self) -> &'a WorkClock {
        &logged(self.node).clock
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
        let begun = owners.partition_point(|change| Some(change.0) < instance.times.stop());
        owners[..begun.max(1).min(owners.len())].iter().rev().find_map(|change| change.1.writer())
    }
}

fn joined(mut uses: Option<Lifespan>, more: Option<Lifespan>) -> Option<Lifespan> {
    more.into_iter().for_each(|more| uses.get_or_insert(more).merge(more));
    uses
}

pub const USES: TableKind = TableKind::by_node("uses", "A use of an instance.", uses);

fn uses(context: &NodeContext, _: &TableInputs) -> Built {
    let run = context.linked()?;
    let mut uses = Vec::new();
    run.each_use(|used| uses.extend(run.window.keeps(Some(used.span)).then_some(used)));
    let key = |used: &Use| (used.item, used.instance, used.access, used.span);
    uses.dedup_by_key(|used| key(used));
    uses.sort_by_key(key);
    uses.dedup_by_key(|used| key(used));
    Table::<Use>::new()
        .column("instance", "The instance's `id`", |used| run.instances.all[used.instance].id)
        .column("item", "The `id` of the task, copy, fill or partitioning operation", |used| {
            used.item
        })
        .column(
            "access",
            "`read`, `write`, `read_write` or `reduce`; for a task before format 1011, `mapped`",
            |used| used.access.name(),
        )
        .operation(run, |used| used.op)
        .span(run, |used| Some(used.span))
        .build(uses)
}
