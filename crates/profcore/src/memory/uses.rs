//! Each instance's first and last use, and the order in which each node began its operations.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::Profile;
use crate::model::{InstanceIndex, List, Nanos, OpId, Span};
use crate::node::Node;
use crate::run::{Access, Instance, Run, Tick, Use};
use crate::table::{Built, Table, TableKind};

/// The uses of one instance.
#[derive(Clone, Copy, Debug)]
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
    began: FxHashMap<OpId, Nanos>,
}

/// The launch that an operation is part of. The top-level task is none: it spans them all.
fn launch(run: &Run, op: Option<OpId>) -> Option<OpId> {
    let operation = run.operations.get(op)?;
    operation.launch.or(operation.parent.and(op))
}

impl WorkClock {
    /// How many launches had begun by `time`.
    pub fn at(&self, time: Nanos) -> Tick {
        Tick(self.ticks.partition_point(|&tick| tick <= time) as u32)
    }

    /// The tick of a use. All the points of one launch share it.
    pub fn of_use(&self, run: &Run, (span, op): (Span, Option<OpId>)) -> Tick {
        self.at(launch(run, op)
            .and_then(|launch| self.began.get(&launch).copied())
            .unwrap_or(span.start))
    }
}

/// The uses of a run's instances.
#[derive(Debug, Default)]
pub struct Lifespans {
    each: List<InstanceIndex, Option<Lifespan>>,
    /// One for each loaded node.
    pub clocks: Vec<WorkClock>,
}

fn of_node(run: &Run, node: &Node) -> (FxHashMap<InstanceIndex, Lifespan>, WorkClock) {
    let (mut found, mut began) =
        (FxHashMap::<_, Lifespan>::default(), FxHashMap::<_, Nanos>::default());
    let mut begin = |op, time: Nanos| {
        began.entry(op).and_modify(|first| *first = time.min(*first)).or_insert(time);
    };
    let mut previous = None;
    run.each_use(
        node,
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
                found.entry(used.instance).and_modify(|known| known.merge(only)).or_insert(only);
                if !used.by_task {
                    begin(used.op, used.span.start);
                }
            }
        },
    );
    node.tasks()
        .filter_map(|task| Some((task.op, task.times.start()?)))
        .for_each(|(op, time)| begin(op, time));
    let mut clock = WorkClock::default();
    for (op, time) in began {
        match launch(run, op) {
            Some(launch) => {
                let first = clock.began.entry(launch).or_insert(time);
                *first = time.min(*first);
            }
            None => clock.ticks.push(time),
        }
    }
    clock.ticks.extend(clock.began.values());
    clock.ticks.sort_unstable();
    (found, clock)
}

impl Profile {
    /// When each instance was used.
    pub fn lifespans(&self) -> &Lifespans {
        self.figure(|profile| Lifespans::measure(&profile.run))
    }
}

impl Lifespans {
    fn measure(run: &Run) -> Self {
        let (parts, clocks): (Vec<_>, _) =
            run.nodes.par_iter().map(|node| of_node(run, node)).unzip();
        let mut each = List::from(vec![None::<Lifespan>; run.instances.of_legion().len()]);
        for (position, part) in parts.into_iter().flatten() {
            each[position].get_or_insert(part).merge(part);
        }
        Self { each, clocks }
    }

    /// The uses of `instance`, if any has a time.
    pub fn of(&self, run: &Run, instance: &Instance) -> Option<&Lifespan> {
        self.each.get(run.instances.position(instance))?.as_ref()
    }
}

pub const USES: TableKind = TableKind::by_node("uses", "A use of an instance.", uses);

fn uses(Profile { run, .. }: &Profile, nodes: &[Node]) -> Built {
    let of_node = |node| {
        let mut uses = Vec::new();
        run.each_use(node, |used| uses.extend(run.window.keeps(Some(used.span)).then_some(used)));
        let key = |used: &Use| (used.item, used.instance, used.access, used.span);
        uses.dedup_by_key(|used| key(used));
        uses.sort_by_key(key);
        uses.dedup_by_key(|used| key(used));
        uses
    };
    let uses: Vec<_> = nodes.par_iter().map(of_node).collect();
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
        .build(uses.into_iter().flatten())
}
