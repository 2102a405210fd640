//! Each instance's first and last use, and the order in which each node began its operations.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::arrays::Owner;
use crate::link::{
    Access, ByOperation, ChannelKey, Instance, LaunchIndex, LinkedNode, NodeContext, Operation,
    ShuffleMessage, ShuffleWriter, Use,
};
use crate::model::{InstanceIndex, ItemId, List, Nanos, NodeId, OpId, Span};
use crate::table::{Built, Table, TableKind};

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

fn logged(run: &LinkedNode) -> Logged {
    let (node, mut began, mut lone) = (&run.node, run.by_operation(), FxHashMap::default());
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

impl ShuffleMessage for RemoteUses {}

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

impl ShuffleWriter for RemoteUses {
    fn write(context: &NodeContext) -> impl IntoIterator<Item = (usize, Self)> {
        let (run, mut mail) = (context.run(), BTreeMap::<_, Self>::new());
        let is_foreign = |at| !run.instances.is_own(at);
        let mut found = FxHashMap::<_, Remote>::default();
        for at in run.instances.all.indexes().filter(|&at| is_foreign(at)) {
            let lifespan = run.figure(logged).each[at];
            // Only a task's use makes another node's instance part of an array.
            let may_be_own = lifespan.is_some_and(|uses| uses.by_task);
            let owners = may_be_own.then(|| run.arrays()?.owners(at)).flatten();
            let owners = owners.map(|owners| (run.node.id, owners.to_vec()));
            found.extend(
                (lifespan.is_some() || owners.is_some())
                    .then_some((at, Remote { lifespan, writes: Vec::new(), owners })),
            );
        }
        if !found.is_empty() {
            run.each_write(is_foreign, |at, write| found.entry(at).or_default().writes.push(write));
        }
        for (id, remote) in found.into_iter().map(|(at, remote)| (run.instances.all[at].id, remote))
        {
            mail.entry(run.node_of(id).unwrap_or_default())
                .or_default()
                .instances
                .insert(id, remote);
        }
        for letter in mail.values_mut() {
            let ids: FxHashSet<_> =
                letter.instances.values().flat_map(Remote::operations).collect();
            letter.operations.extend(ids.into_iter().filter_map(|id| run.operations.get(Some(id))));
        }
        mail
    }
}

impl LinkedNode {
    /// Visits the writes of the `wanted` instances, unless its arrays tell who owns those.
    pub(super) fn each_write(
        &self,
        wanted: impl Fn(InstanceIndex) -> bool,
        mut visit: impl FnMut(InstanceIndex, Write),
    ) {
        let mut last = None;
        if !self.has_arrays() {
            self.each_use(|used| {
                let row = (used.instance, (used.span.start, used.op));
                if wanted(used.instance)
                    && used.access != Access::Read
                    && last.replace(row) != Some(row)
                {
                    visit(row.0, row.1);
                }
            });
        }
    }

    /// What other nodes' logs say of one of its instances.
    pub(super) fn remote_uses(&self, instance: &Instance) -> Option<&Remote> {
        let gather = |run: &Self| {
            let (mut all, mut operations) = (FxHashMap::<ItemId, Remote>::default(), Vec::new());
            for mail in run.mail::<RemoteUses>() {
                operations.extend(mail.operations);
                for (id, remote) in mail.instances {
                    let known = all.entry(id).or_default();
                    known.lifespan = joined(known.lifespan, remote.lifespan);
                    known.writes.extend(remote.writes);
                    known.owners = remote.owners.or(known.owners.take());
                }
            }
            run.operations.learn(operations);
            all
        };
        self.figure(gather).get(&instance.id)
    }

    /// The uses of one of its instances by any node, if any has a time.
    pub fn lifespan(&self, instance: &Instance) -> Option<Lifespan> {
        let own = *self.figure(logged).each.get(self.instances.position(instance))?;
        joined(own, self.remote_uses(instance).and_then(|remote| remote.lifespan))
    }

    /// Its work as a clock.
    pub(super) fn work_clock(&self) -> &WorkClock {
        &self.figure(logged).clock
    }
}

fn joined(mut uses: Option<Lifespan>, more: Option<Lifespan>) -> Option<Lifespan> {
    more.into_iter().for_each(|more| uses.get_or_insert(more).merge(more));
    uses
}

pub const USES: TableKind = TableKind::by_node("uses", "A use of an instance.", uses);

fn uses(run: &LinkedNode, _: &[ChannelKey]) -> Built {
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
