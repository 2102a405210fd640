//! Turns each kind of log into allocations, sorted by memory and by the line that wrote them.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::{Evidence, Peaks, min_growth};
use crate::analysis::memory::uses::Uses;
use crate::analysis::time::steps;
use crate::finding::Confidence;
use crate::legate::arrays::{self, Basis, NodeArrays, State};
use crate::link::{LaunchIndex, LinkedNode, Role};
use crate::model::{Bytes, MemoryIndex, Nanos, OpId, Span, StackIndex, Steps};

/// The bytes that one array or instance takes in one memory.
#[derive(Clone, Copy)]
pub struct Allocation {
    pub bytes: Bytes,
    pub made: LaunchIndex,
    /// When it was made.
    pub time: Nanos,
    pub last_read: Option<(LaunchIndex, Option<OpId>)>,
    /// The last launch that reads more than a small view of it.
    pub needed_until: Option<LaunchIndex>,
    /// The stack that wrote it last.
    pub writer: Option<StackIndex>,
    /// It was held at least up to here.
    pub held_until: LaunchIndex,
    pub state: State,
    /// False if the logs do not show that it can hold a copy of its line's last allocation.
    pub may_be_copy: bool,
    /// The highest confidence that a verdict which rests on it can have.
    pub confidence: Confidence,
}

/// What all lines of one memory are judged against.
pub struct LeakContext {
    pub memory: MemoryIndex,
    pub evidence: Evidence,
    /// The first launch of each of the program's steps, and then the one after the last, or empty.
    pub steps: Vec<LaunchIndex>,
    /// The end of the work.
    pub end: LaunchIndex,
    /// The launch up to which every drop is known.
    pub settled: LaunchIndex,
    pub min_growth: Bytes,
    /// Where the program brought some array to its own thread, as a read through NumPy does.
    pub numpy_reads: Vec<LaunchIndex>,
    /// The bytes that all lines hold. Its axis counts launches, and not time.
    held: Steps,
}

impl LeakContext {
    /// The least that all lines hold between two launches, which leaves the temporaries out.
    pub fn least_held(&self, from: LaunchIndex, to: LaunchIndex) -> Bytes {
        self.held.segments(on_axis(from, to)).map(|(_, bytes)| bytes).min().unwrap_or_default()
    }
}

fn on_axis(from: LaunchIndex, to: LaunchIndex) -> Span {
    Span::new(Nanos(from.0.into()), Nanos(to.0.into()))
}

/// The allocations of each line, or else task, in the order of their making.
pub type Lines<'a> = FxHashMap<Option<Cow<'a, str>>, Vec<Allocation>>;
pub type Sorted<'a> = FxHashMap<(MemoryIndex, Evidence), Lines<'a>>;

/// The allocations of one memory that rest on one kind of evidence.
pub struct Contents<'a> {
    pub context: LeakContext,
    pub lines: Lines<'a>,
    /// The fields of dropped arrays that no later array took, each from its drop.
    pub abandoned: Vec<Allocation>,
}

pub fn contents<'a>(
    peaks: &Peaks,
    sorted: Sorted<'a>,
    steps: Vec<LaunchIndex>,
    end: LaunchIndex,
) -> Vec<Contents<'a>> {
    let life = |it: &Allocation| {
        let until = if it.state == State::Cached { it.held_until } else { end.next() };
        (on_axis(it.made, until), it.bytes)
    };
    let mut all = Vec::new();
    for ((memory, evidence), mut lines) in sorted {
        lines.values_mut().for_each(|line| line.sort_by_key(|it| (it.made, it.time)));
        let context = LeakContext {
            memory,
            evidence,
            steps: steps.clone(),
            end,
            settled: end,
            min_growth: min_growth(peaks[memory], evidence),
            numpy_reads: Vec::new(),
            held: Steps::from_spans(lines.values().flatten().map(life)),
        };
        all.push(Contents { context, lines, abandoned: Vec::new() });
    }
    all
}

/// A node's arrays. With a window, those that are made in it are judged up to its end.
pub fn of_arrays<'a>(run: &'a LinkedNode, arrays: &NodeArrays, peaks: &Peaks) -> Vec<Contents<'a>> {
    let program = run.program();
    let inside = arrays
        .all
        .iter()
        .filter(|array| run.window.keeps(Some(Span::at(array.first_write.span.start))));
    let launches = || inside.clone().map(|array| array.first_write.launch);
    let (start, end) = match launches().min().zip(launches().max()) {
        Some((first, last)) if run.window.trimmed => (first, last.next()),
        _ => (LaunchIndex::default(), program.end_of_work()),
    };
    let within = |launch: LaunchIndex| LaunchIndex(launch.min(end).since(start));
    let (mut sorted, mut abandoned) =
        (Sorted::default(), FxHashMap::<_, Vec<Allocation>>::default());
    for array in inside.clone() {
        // What follows a window may read or drop the array.
        let is_sure = array.sure_of_writer && !run.window.trimmed;
        let confidence = match array.basis {
            Basis::Logged | Basis::Proven if is_sure => Confidence::High,
            Basis::Guessed => Confidence::Low,
            _ => Confidence::Medium,
        };
        let outlasts_window = array.state == State::Cached && array.held_until >= end;
        let needed_until = array.needed_until().map(within);
        for part in &array.parts {
            let allocation = Allocation {
                bytes: part.bytes,
                made: within(array.first_write.launch),
                time: array.last_write.span.stop,
                last_read: array.last_read.map(|read| (within(read.launch), Some(read.op))),
                needed_until,
                held_until: within(array.held_until),
                writer: run.origin(Some(array.last_write.op)).map(|origin| origin.stack),
                state: if outlasts_window { State::Held } else { array.state },
                may_be_copy: true,
                confidence,
            };
            let lines = sorted.entry((part.memory, Evidence::Arrays)).or_default();
            lines.entry(run.op_label(Some(array.last_write.op))).or_default().push(allocation);
            if array.is_last_of_field && allocation.state == State::Cached {
                let allocation = Allocation { made: allocation.held_until, ..allocation };
                abandoned.entry(part.memory).or_default().push(allocation);
            }
        }
    }
    let edges = steps::of(run).into_iter().flat_map(|steps| &steps.starts);
    let mut all = contents(peaks, sorted, edges.copied().map(within).collect(), within(end));
    for contents in &mut all {
        contents.context.settled = within(arrays.settled);
        contents.context.numpy_reads =
            program.indexes_of(Role::InlineMapping).map(within).collect();
        contents.abandoned = abandoned.remove(&contents.context.memory).unwrap_or_default();
        contents.abandoned.sort_by_key(|allocation| allocation.made);
    }
    all
}

/// A node's instances that are of no known array. Each counts as held until Legion destroys it.
/// A Legate that logs no drops keeps the instances of its cache too, so their state is unknown.
pub fn of_instances<'a>(uses: Uses<'a>, peaks: &Peaks, complete: bool) -> Vec<Contents<'a>> {
    let (run, clock) = (uses.node, uses.work_clock());
    let start = clock.at(run.window.span.start - Nanos::TICK);
    let within = |launch: LaunchIndex| LaunchIndex(launch.since(start));
    let end = within(clock.at(run.window.span.stop));
    let may_be_cached = run.is_legate && !arrays::are_known(run);
    let mut sorted = Sorted::default();
    for instance in run.instances.own() {
        let is_judged = uses.owners(instance).is_none()
            && instance.size > Bytes::ZERO
            && run.window.keeps(instance.times.span);
        let Some(memory) = instance.memory.filter(|_| is_judged) else { continue };
        let (life, uses) = (run.life(instance), uses.lifespan(instance));
        let first = uses.map_or((life, instance.op()), |uses| uses.first);
        let held_until = within(clock.at(life.stop));
        let is_sure = uses.is_some() && complete && !may_be_cached;
        let writer = uses.and_then(|uses| uses.last_write).map_or(instance.op(), |write| write.1);
        let last_use = uses.filter(|uses| uses.last != uses.first).map(|uses| uses.last);
        let last_read = last_use.map(|last| (within(clock.of_use(run, last)), last.1));
        let allocation = Allocation {
            bytes: instance.size,
            writer: run.origin(writer).map(|origin| origin.stack),
            made: within(clock.of_use(run, first)),
            time: first.0.start,
            last_read,
            needed_until: last_read.map(|read| read.0),
            held_until,
            state: match (held_until < end, may_be_cached) {
                (true, _) => State::Cached,
                (false, true) => State::Unknown,
                (false, false) => State::Held,
            },
            may_be_copy: true,
            confidence: if is_sure { Confidence::Medium } else { Confidence::Low },
        };
        let evidence = if uses.is_some() { Evidence::Uses } else { Evidence::Allocations };
        let lines = sorted.entry((memory, evidence)).or_default();
        lines.entry(run.op_label(writer)).or_default().push(allocation);
    }
    // This clock counts a launch from its start, so a step begins one launch after the last ended.
    let edges = steps::of(run).into_iter().flat_map(|steps| &steps.edges);
    let edges = edges.map(|&time| within(clock.at(time - Nanos::TICK).next()));
    contents(peaks, sorted, edges.collect(), end)
}
