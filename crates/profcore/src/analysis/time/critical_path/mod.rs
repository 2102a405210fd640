//! The critical path: from the last item to finish, back through whatever each one waited for.

mod causes;
mod parts;
mod tables;

use rustc_hash::FxHashMap;

pub use causes::{Causes, Reason};
use serde::{Deserialize, Serialize};
pub use tables::{CRITICAL_PATH, CRITICAL_PATH_TOTALS, Describe, Meanwhile};

use self::causes::Firing;
use crate::model::Error;

use crate::link::{AllNodes, Clocks, Item, LocalNode, MapTask, NodeContext, Run, Work, WorkKind};
use crate::model::{EventId, ItemId, Nanos, NodeId, OpId, Span};
use crate::storage::records::TransferKind;

/// More links than this at one instant are a cycle.
const MOST_IDLE_LINKS: usize = 200;
/// How many times over a walk may fetch the run's records.
const MOST_FETCHES: u64 = 4;
/// What it may fetch of any run, since that takes only a second or two.
const LEAST_FETCHED_BYTES: u64 = 256 << 20;

/// What the path was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the `critical_path` table documents each")]
pub enum Activity {
    Task,
    Copy,
    WarmUp,
    OwnCode,
    Runtime,
    ProcessorWait,
    MemoryWait,
    StartUp,
    Shutdown,
    Unknown,
}

impl Activity {
    /// The name used in tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::Task => "task",
            Self::Copy => "copy",
            Self::WarmUp => "warm_up",
            Self::OwnCode => "own_code",
            Self::Runtime => "runtime",
            Self::ProcessorWait => "processor_wait",
            Self::MemoryWait => "memory_wait",
            Self::StartUp => "start_up",
            Self::Shutdown => "shutdown",
            Self::Unknown => "unknown",
        }
    }
}

/// A part of the path. Each starts where the one before it stops.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Segment {
    /// What it was doing.
    pub activity: Activity,
    /// When, on the common clock.
    pub span: Span,
    /// The item that ran, or was waiting to.
    pub item: ItemId,
    /// Whether the log does not say what came before it.
    pub guess: bool,
    /// For the top-level task, the launch whose line it was on.
    pub launch: Option<OpId>,
}

impl Segment {
    /// What it is called, if it is a part of the run that is no item's doing.
    pub fn phase(&self) -> Option<&'static str> {
        match self.activity {
            Activity::StartUp => Some("start-up"),
            Activity::Shutdown => Some("shutdown"),
            _ => None,
        }
    }
}

/// The walk back. `item` is where it is, and `now` how far back it has come.
struct Walk<'a> {
    run: &'a AllNodes<'a>,
    causes: &'a Causes<'a>,
    item: ItemId,
    now: Nanos,
    stretches: Vec<Segment>,
    /// For each node that needed a guess, its work in the order of finishing.
    finishes: FxHashMap<NodeId, Vec<(Nanos, ItemId)>>,
}

/// Neither the profiler nor an outside thread, which lasts until shutdown, explains anything.
fn counts(work: &Work) -> bool {
    !matches!(work.kind, WorkKind::Profiler | WorkKind::ExternalThread)
}

impl Walk<'_> {
    /// Accounts for the time from `time` until now, if there is any.
    fn back_to(&mut self, time: Option<Nanos>, activity: Activity) {
        self.push(time, activity, false);
    }

    fn guess_back_to(&mut self, time: Option<Nanos>) {
        self.push(time, Activity::Unknown, true);
    }

    fn push(&mut self, time: Option<Nanos>, activity: Activity, guess: bool) {
        let start = time.map(|time| time.max(self.run.window.span.start));
        let Some(start) = start.filter(|&start| start < self.now) else { return };
        let span = Span::new(start, std::mem::replace(&mut self.now, start));
        match self.stretches.last_mut() {
            Some(last)
                if (last.activity, last.item, last.guess) == (activity, self.item, guess) =>
            {
                last.span.start = start
            }
            _ => self.stretches.push(Segment {
                activity,
                span,
                item: self.item,
                guess,
                launch: None,
            }),
        }
    }

    /// Goes back to what fired an event, and returns the item to go on from.
    fn follow(&mut self, mut firing: Firing) -> Option<ItemId> {
        for _ in 0..MOST_IDLE_LINKS {
            if firing.doubtful {
                self.guess_back_to(Some(firing.time))
            } else {
                self.back_to(Some(firing.time), Activity::Runtime)
            }
            let (id, precondition) = match firing.reason {
                Reason::Finished(id) => return Some(id),
                Reason::Triggered(task) => return task,
                Reason::Outside(since, task) => {
                    self.back_to(Some(since), Activity::Runtime);
                    return task;
                }
                Reason::Allocated(id, precondition) => (id, precondition),
            };
            let instance = self.run.item(id)?;
            let asked =
                Some(self.causes.clocks.aligned(instance.node()?, instance.times().create?));
            let before = precondition
                .and_then(|event| self.causes.firing(event))
                .filter(|before| Some(before.time) > asked);
            self.item = id;
            self.back_to(before.map(|before| before.time).or(asked), Activity::MemoryWait);
            match before {
                Some(before) => firing = before,
                None => return self.causes.events.item(instance.causes().0),
            }
        }
        None
    }

    /// Accounts for a wait for `event` that began at `since`. It returns the firing instead if
    /// the path leaves the item there.
    fn wait(&mut self, event: Option<EventId>, since: Option<Nanos>) -> Option<Firing> {
        match event.map(|event| self.causes.firing(event)) {
            Some(Some(firing)) if Some(firing.time) > since => return Some(firing),
            Some(None | Some(Firing { doubtful: true, .. })) => self.guess_back_to(since),
            _ => self.back_to(since, Activity::Runtime),
        }
        None
    }

    /// Walks back through one item, and returns the next.
    fn step(&mut self) -> Option<ItemId> {
        let item = self.run.item(self.item)?;
        let (node, times, clocks) = (item.node()?, item.times(), self.causes.clocks);
        let at = |time: Nanos| Some(clocks.aligned(node, time));
        let (running, queued, waits) = match item {
            Item::Work(work) if counts(&work) => (
                if work.kind.is_task() { Activity::Task } else { Activity::Runtime },
                Activity::ProcessorWait,
                work.waits,
            ),
            Item::Transfer(transfer) if transfer.kind == TransferKind::Partition => {
                (Activity::Runtime, Activity::Runtime, &[][..])
            }
            Item::Transfer(_) => (Activity::Copy, Activity::Copy, &[][..]),
            Item::Work(work) if work.kind == WorkKind::Profiler => {
                (Activity::Runtime, Activity::Runtime, &[][..])
            }
            _ => return None,
        };
        self.back_to(at(item.extent()?.stop), Activity::Runtime);
        let begun = waits.partition_point(|wait| at(wait.span.start) < Some(self.now));
        for wait in waits[..begun].iter().rev() {
            self.back_to(at(wait.span.stop), running);
            self.back_to(at(wait.ready), Activity::ProcessorWait);
            if let Some(firing) = self.wait(wait.event, at(wait.span.start)) {
                return self.follow(firing);
            }
        }
        self.back_to(at(times.start()?), running);
        self.back_to(times.ready.and_then(at), queued);
        let (creator, critical) = item.causes();
        let sent = if let Item::Work(work) = item { work.sender().zip(work.spawn) } else { None };
        let issued =
            sent.map(|(sender, spawn)| clocks.aligned(sender, spawn)).or(times.create.and_then(at));
        match self.wait(critical, issued) {
            Some(firing) => self.follow(firing),
            None => self.causes.events.item(creator),
        }
    }

    /// Where the log names no cause, goes on from the node's last work to finish before now.
    fn guess(&mut self) -> Option<ItemId> {
        let node = &self.run.of(self.item).local;
        let finishes = self.finishes.entry(node.id).or_insert_with(|| {
            let mut all: Vec<_> =
                spans(node, self.causes.clocks).map(|(span, id)| (span.stop, id)).collect();
            all.sort_unstable();
            all
        });
        let &(stop, id) =
            finishes[..finishes.partition_point(|&(stop, _)| stop < self.now)].last()?;
        self.guess_back_to(Some(stop));
        Some(id)
    }
}

fn spans<'a>(node: &'a LocalNode, clocks: &'a Clocks) -> impl Iterator<Item = (Span, ItemId)> + 'a {
    let at = |time| clocks.aligned(node.id, time);
    node.work().filter(counts).filter_map(move |work| {
        Some((work.extent().map(|span| Span::new(at(span.start), at(span.stop)))?, work.id))
    })
}

/// Asks a node for its last work to finish: when that stops and starts, and its id.
#[derive(Serialize, Deserialize)]
pub struct LastWork(Clocks);

impl MapTask for LastWork {
    type Partial = Option<(Nanos, Nanos, ItemId)>;

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let window = context.metadata.window;
        let end = if window.trimmed { window.span.stop } else { Nanos::MAX };
        let all = spans(&context.linked()?.local, &self.0).filter(|(span, _)| span.start < end);
        Ok(all.map(|(span, id)| (span.stop.min(end), span.start, id)).max())
    }
}

/// How far back a walk has come.
struct Progress {
    item: ItemId,
    now: Nanos,
    idle_links: usize,
    /// The last first.
    stretches: Vec<Segment>,
}

impl Progress {
    fn new(run: &Run) -> Result<Option<Self>, Error> {
        let last = run.nodes.map(&LastWork(run.clocks()?.clone()))?.into_iter().flatten().max();
        Ok(last.map(|(now, _, item)| Self { item, now, idle_links: 0, stretches: Vec::new() }))
    }

    /// Walks on to the start of the window, or until `is_enough` as it goes to another node.
    fn walk(self, run: &AllNodes, causes: &Causes, is_enough: impl Fn() -> bool) -> Self {
        let Self { item, now, mut idle_links, stretches } = self;
        let mut walk = Walk { run, causes, item, now, stretches, finishes: FxHashMap::default() };
        let start = run.window.span.start;
        while walk.now > start {
            let (before, holder) = (walk.now, run.node_of(walk.item));
            let is_outside = |id| {
                run.of(id)
                    .work_with_id(id)
                    .is_some_and(|work| work.kind == WorkKind::ExternalThread)
            };
            let next = walk.step().filter(|&id| !is_outside(id));
            idle_links = if walk.now < before { 0 } else { idle_links + 1 };
            match next.filter(|_| idle_links < MOST_IDLE_LINKS).or_else(|| walk.guess()) {
                Some(item) => walk.item = item,
                None => walk.back_to(Some(start), Activity::StartUp),
            }
            if run.node_of(walk.item) != holder && is_enough() {
                break;
            }
        }
        Self { item: walk.item, now: walk.now, idle_links, stretches: walk.stretches }
    }
}

/// The path through the window, in order of time, of a run whose nodes are all fetched. It is
/// empty if the run has no event graph.
pub fn critical_path(run: &AllNodes, causes: &Causes) -> Result<Vec<Segment>, Error> {
    if !causes.has_graph() {
        return Ok(Vec::new());
    }
    let walked = Progress::new(run.run)?.map(|start| start.walk(run, causes, || false).stretches);
    let split = |stretch: Segment| parts::split(run.of(stretch.item), causes.clocks, stretch);
    Ok(walked.unwrap_or_default().into_iter().rev().flat_map(split).collect())
}

/// The same before its stretches are split. It fails if there is too little memory for it.
///
/// It fetches a node only when it gets there, and lets all go whenever they fill the memory. That
/// suits a path that stays on a few nodes at a time. One that goes back and forth between more
/// nodes than fit would fetch them again at each of its thousands of crossings, so it is given up.
fn unsplit_path(run: &Run) -> Result<Vec<Segment>, Error> {
    let Some(mut progress) = Progress::new(run)? else { return Ok(Vec::new()) };
    let mut allowance = (MOST_FETCHES * run.record_bytes()).max(LEAST_FETCHED_BYTES);
    let mut fetched = 0;
    while progress.now > run.window.span.start {
        allowance = allowance.checked_sub(fetched).ok_or(Error::PathTooLarge)?;
        (progress, fetched) = AllNodes::on_demand(run, |nodes| {
            let progress = progress.walk(nodes, &Causes::new(nodes)?, || nodes.is_full());
            Ok((progress, nodes.fetched_bytes()))
        })?;
    }
    Ok(progress.stretches.into_iter().rev().collect())
}
