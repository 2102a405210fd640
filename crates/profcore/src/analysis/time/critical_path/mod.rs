//! The critical path: the chain of work and waits that decided how long the run took.
//!
//! The walk starts at the last item to finish and goes back in time. From each item it goes to
//! whatever held that item up last: the item that fired its precondition or, if it was issued later
//! than that, its creator. Say task B is issued at 10, waits for a copy that ends at 40, is ready
//! at 42 and runs from 45 to 60. Backwards, the path has 45..60 of `task`, 42..45 of
//! `processor_wait` and 40..42 of `runtime`, and then it enters the copy. A task that paused is
//! left in the same way, at the event that ended the pause.
//!
//! At an event that no record defines, the walk goes on in the same task or through its creator.
//! Where no creator is logged either, it goes on from the node's last work to finish. The segments
//! that bridge those gaps are marked as guesses.

mod causes;
mod parts;
mod tables;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use self::causes::Firing;
pub use self::causes::{Causes, Reason};
pub use self::tables::{CRITICAL_PATH, CRITICAL_PATH_TOTALS, Describe, Meanwhile};
use crate::link::{AllNodes, Clocks, Item, LocalNode, MapTask, NodeContext, Run, WorkKind};
use crate::model::{Error, EventId, ItemId, Nanos, NodeId, OpId, Span, named, sort_nearly_sorted};
use crate::storage::records::TransferKind;

/// More steps than this in which no time passes are a cycle in a damaged log.
const MAX_INSTANT_STEPS: usize = 200;
/// A walk may fetch this many times the size of the run's records.
const MAX_FETCH_RATIO: u64 = 4;
/// A walk may always fetch this much, since that takes only a second or two.
const MIN_FETCH_BYTES: u64 = 256 << 20;

named! {
    /// What the path was doing. The `critical_path` table calls this its `kind`.
    Activity {
        Task = "task",
        Copy = "copy",
        WarmUp = "warm_up",
        OwnCode = "own_code",
        Runtime = "runtime",
        ProcessorWait = "processor_wait",
        MemoryWait = "memory_wait",
        StartUp = "start_up",
        Shutdown = "shutdown",
        Unknown = "unknown",
    }
}

/// A part of the path. Each starts where the one before it stops.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Segment {
    pub activity: Activity,
    /// Its times are on the aligned clocks.
    pub span: Span,
    /// The item that ran, or was waiting to.
    pub item: ItemId,
    /// Whether the log does not say what came before it.
    pub guess: bool,
    /// For the top-level task, the launch whose line it was on.
    pub launch: Option<OpId>,
}

impl Segment {
    /// The name of the phase of the run, if this is start-up or shutdown, which no item causes.
    pub fn phase(&self) -> Option<&'static str> {
        match self.activity {
            Activity::StartUp => Some("start-up"),
            Activity::Shutdown => Some("shutdown"),
            _ => None,
        }
    }
}

/// How far back a walk has come. Unlike a [`Walk`], it borrows no node.
struct Progress {
    item: ItemId,
    now: Nanos,
    instant_steps: usize,
    /// The segments so far, the latest first.
    segments: Vec<Segment>,
}

impl Progress {
    /// The end of the path, if the run has any work.
    fn new(run: &Run) -> Result<Option<Self>, Error> {
        let last = run.nodes.map(&LastWork(run.clocks()?.clone()))?.into_iter().flatten().max();
        Ok(last.map(|(now, _, item)| Self { item, now, instant_steps: 0, segments: Vec::new() }))
    }
}

struct Walk<'a> {
    nodes: &'a AllNodes<'a>,
    causes: &'a Causes<'a>,
    at: Progress,
    /// For each node that needed a guess, its work in the order of finishing.
    finishes: FxHashMap<NodeId, Vec<(Nanos, ItemId)>>,
}

impl<'a> Walk<'a> {
    fn new(nodes: &'a AllNodes<'a>, causes: &'a Causes<'a>, at: Progress) -> Self {
        Self { nodes, causes, at, finishes: FxHashMap::default() }
    }

    /// Walks back to the start of the window, or until `should_pause` as it enters another node.
    fn until(mut self, should_pause: impl Fn() -> bool) -> Progress {
        let (nodes, start) = (self.nodes, self.nodes.window.span.start);
        let kind = |id| Some(nodes.of(id).work_with_id(id)?.kind);
        while self.at.now > start {
            let (before, owner) = (self.at.now, nodes.node_of(self.at.item));
            let next = self.step().filter(|&id| kind(id) != Some(WorkKind::ExternalThread));
            self.at.instant_steps =
                if self.at.now < before { 0 } else { self.at.instant_steps + 1 };
            let next = next.filter(|_| self.at.instant_steps < MAX_INSTANT_STEPS);
            match next.or_else(|| self.guess()) {
                Some(item) => self.at.item = item,
                None => self.back_to(Some(start), Activity::StartUp),
            }
            if nodes.node_of(self.at.item) != owner && should_pause() {
                break;
            }
        }
        self.at
    }

    /// Accounts for the time from `time` until now, if there is any.
    fn back_to(&mut self, time: Option<Nanos>, activity: Activity) {
        let Progress { item, ref mut now, ref mut segments, .. } = self.at;
        let start = time.map(|time| time.max(self.nodes.window.span.start));
        let Some(start) = start.filter(|start| start < now) else { return };
        let span = Span::new(start, std::mem::replace(now, start));
        let guess = activity == Activity::Unknown;
        match segments.last_mut() {
            Some(last) if (last.activity, last.item) == (activity, item) => last.span.start = start,
            _ => segments.push(Segment { activity, span, item, guess, launch: None }),
        }
    }

    /// Goes back to what fired an event, and returns the item to go on from.
    fn follow(&mut self, mut firing: Firing) -> Option<ItemId> {
        for _ in 0..MAX_INSTANT_STEPS {
            let activity = if firing.doubtful { Activity::Unknown } else { Activity::Runtime };
            self.back_to(Some(firing.time), activity);
            let (id, precondition) = match firing.reason {
                Reason::Finished(id) => return Some(id),
                Reason::Triggered(task) => return task,
                Reason::Outside(since, task) => {
                    self.back_to(Some(since), Activity::Runtime);
                    return task;
                }
                Reason::Allocated(id, precondition) => (id, precondition),
            };
            // An allocation waited from its request, or from its precondition if that came later.
            let instance = self.nodes.item(id)?;
            let requested =
                Some(self.causes.clocks.aligned(instance.node()?, instance.times().create?));
            let before = precondition
                .and_then(|event| self.causes.firing(event))
                .filter(|before| Some(before.time) > requested);
            self.at.item = id;
            self.back_to(before.map(|before| before.time).or(requested), Activity::MemoryWait);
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
            Some(None | Some(Firing { doubtful: true, .. })) => {
                self.back_to(since, Activity::Unknown)
            }
            _ => self.back_to(since, Activity::Runtime),
        }
        None
    }

    /// Walks back through one item, and returns the next.
    fn step(&mut self) -> Option<ItemId> {
        let item = self.nodes.item(self.at.item)?;
        let (node, times, clocks) = (item.node()?, item.times(), self.causes.clocks);
        let at = |time: Nanos| Some(clocks.aligned(node, time));
        let (runtime, no_waits) = (Activity::Runtime, &[][..]);
        let (running, queued, waits) = match item {
            Item::Work(work) => match work.kind {
                WorkKind::ExternalThread => return None,
                WorkKind::Profiler => (runtime, runtime, no_waits),
                kind if kind.is_task() => (Activity::Task, Activity::ProcessorWait, work.waits),
                _ => (runtime, Activity::ProcessorWait, work.waits),
            },
            Item::Transfer(transfer) => match transfer.kind {
                TransferKind::Partition => (runtime, runtime, no_waits),
                _ => (Activity::Copy, Activity::Copy, no_waits),
            },
            _ => return None,
        };
        self.back_to(at(item.extent()?.stop), Activity::Runtime);
        let begun = waits.partition_point(|wait| at(wait.span.start) < Some(self.at.now));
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
        let node = &self.nodes.of(self.at.item).local;
        let finishes = self.finishes.entry(node.id).or_insert_with(|| {
            let mut all = Vec::with_capacity(node.work_count());
            all.extend(spans(node, self.causes.clocks).map(|(span, id)| (span.stop, id)));
            sort_nearly_sorted(&mut all, |finish| finish.0);
            all
        });
        let &(stop, id) =
            finishes[..finishes.partition_point(|&(stop, _)| stop < self.at.now)].last()?;
        self.back_to(Some(stop), Activity::Unknown);
        Some(id)
    }
}

/// The aligned spans of a node's work. The profiler and external threads are left out, since they
/// last until shutdown and hold nothing up.
fn spans<'a>(node: &'a LocalNode, clocks: &'a Clocks) -> impl Iterator<Item = (Span, ItemId)> + 'a {
    let at = |time| clocks.aligned(node.id, time);
    let counts = |kind| !matches!(kind, WorkKind::Profiler | WorkKind::ExternalThread);
    node.work().filter(move |work| counts(work.kind)).filter_map(move |work| {
        Some((work.extent().map(|span| Span::new(at(span.start), at(span.stop)))?, work.id))
    })
}

/// Finds a node's last work to finish: its stop, its start and its id.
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

/// The path through the window in order of time, for a run whose nodes are all in memory. It is
/// empty if the run has no event graph.
pub fn critical_path(nodes: &AllNodes, causes: &Causes) -> Result<Vec<Segment>, Error> {
    if !causes.has_graph() {
        return Ok(Vec::new());
    }
    let Some(end) = Progress::new(nodes.run)? else { return Ok(Vec::new()) };
    let segments = Walk::new(nodes, causes, end).until(|| false).segments;
    let split = |segment: Segment| parts::split(nodes.of(segment.item), causes.clocks, segment);
    Ok(segments.into_iter().rev().flat_map(split).collect())
}

/// The path of a run that may not fit in memory, before [`parts::split`] has been applied.
///
/// It fetches a node only when it gets there, and drops all nodes whenever they fill the memory.
/// That suits a path that stays on a few nodes at a time. One that goes back and forth between more
/// nodes than fit would fetch them again at each of its thousands of crossings, so it fails
/// instead.
fn unsplit_path(run: &Run) -> Result<Vec<Segment>, Error> {
    let Some(mut progress) = Progress::new(run)? else { return Ok(Vec::new()) };
    let mut allowance = (MAX_FETCH_RATIO * run.record_bytes()).max(MIN_FETCH_BYTES);
    let mut fetched = 0;
    while progress.now > run.window.span.start {
        allowance = allowance.checked_sub(fetched).ok_or(Error::PathTooLarge)?;
        (progress, fetched) = AllNodes::on_demand(run, |nodes| {
            let progress =
                Walk::new(nodes, &Causes::new(nodes)?, progress).until(|| nodes.is_full());
            Ok((progress, nodes.fetched_bytes()))
        })?;
    }
    Ok(progress.segments.into_iter().rev().collect())
}
