//! Whether the arrays that one source line writes are a leak.
//!
//! Many healthy lines hold many arrays at once: a queue, a batch, a cache of bounded size. What sets
//! them apart is that they drop arrays as they go. So an array is *retained* only once it has
//! outlived every array that its line dropped, and the retained arrays are the line's floor.
//!
//! Take a line that writes one array in each of 40 steps. If it feeds a queue of 8, the dropped
//! arrays lived for 8 steps, and of the 8 that are left only the oldest is as old. If it
//! keeps every fifth array and drops the others at once, it retains 8 arrays in 8 steps, and leaks.
//!
//! Lives are counted in the program's steps, and all that one step keeps is one rise. A line outside
//! those steps, or in a run that has none, is judged in the order of the launches.

use std::collections::BTreeMap;

use super::trend::{self, Climb, Rise, Trend, total};
use super::{Doubt, Evidence, Growth, PARAMETERS as SHARED, Peaks, Verdict};
use crate::legate::arrays::State;
use crate::link::LinkedNode;
use crate::model::{Bytes, MemoryIndex, Nanos, OpId, Percent, Span, Steps, parameters};

parameters! {
    /// A smaller share of the work is only its start or its end. Growth that lasts no longer loads
    /// inputs or makes results, and a drop that comes so late is the end of a `main` function.
    brief: Percent = Percent(10),
    /// The last third of a line's launches must gain this share of the best one. It is lower than for
    /// samples, since no warm-up is left out, and steps may launch more as the arrays pile up.
    min_late_arrays: Percent = Percent(25),
}

/// The bytes that one array or instance takes in one memory. Its moments count launches.
#[derive(Clone, Copy)]
pub struct Allocation {
    pub place: (MemoryIndex, Evidence),
    pub bytes: Bytes,
    pub made: i64,
    pub time: Nanos,
    /// The operation that wrote it last.
    pub writer: Option<OpId>,
    pub last_read: Option<(i64, Option<OpId>)>,
    /// The last launch that reads more than a small view of it.
    pub needed_until: Option<i64>,
    /// It was held at least up to here.
    pub held_until: i64,
    pub state: State,
    /// Whether no later array takes its place in Legate's cache.
    pub is_last_of_field: bool,
    /// False if the logs do not show that it can hold a copy of its line's last allocation.
    pub may_be_copy: bool,
    /// What a verdict that rests on it must allow for.
    pub doubt: Option<Doubt>,
}

/// The launches that all lines are judged against.
pub struct Work {
    /// The first of each of the program's steps, and then the one after the last, or empty.
    pub steps: Vec<i64>,
    pub end: i64,
    /// Up to here, every drop is known.
    pub settled: i64,
    /// Where the program brought some array to its own thread, as a read through NumPy does.
    pub numpy_reads: Vec<i64>,
}

/// The verdict on each line in each memory, and on Legate's cache there.
pub fn judge_all(node: &LinkedNode, found: (Work, Vec<Allocation>), peaks: &Peaks) -> Vec<Growth> {
    let ((work, mut all), mut rows) = (found, Vec::new());
    all.sort_by_key(|it| (it.place, it.made, it.time));
    for own in all.chunk_by(|a, b| a.place == b.place) {
        let life = |it: &Allocation| {
            let until = if it.state == State::Cached { it.held_until } else { work.end + 1 };
            (Span::new(Nanos(it.made), Nanos(until)), it.bytes)
        };
        let (place, held) = (own[0].place, Steps::from_spans(own.iter().map(life)));
        let min_growth = super::min_growth(peaks[place.0], place.1);
        let memory = Memory { node, work: &work, place, held, min_growth };
        let mut lines = BTreeMap::<_, Vec<_>>::new();
        own.iter().for_each(|it| lines.entry(node.op_label(it.writer)).or_default().push(it));
        for (source, allocations) in lines {
            rows.push(memory.judge_line(source.map(String::from), &allocations));
        }
        rows.extend(memory.judge_cache(own));
    }
    rows
}

/// The allocations of one memory that rest on one kind of evidence.
struct Memory<'a> {
    node: &'a LinkedNode,
    work: &'a Work,
    place: (MemoryIndex, Evidence),
    /// What all lines hold, by launch.
    held: Steps,
    min_growth: Bytes,
}

impl Memory<'_> {
    /// In `frames.append(snapshot(u))` the line inside `snapshot` writes the array, and is fine: its
    /// other callers drop their results. So a caller that has nearly all is judged in its place.
    fn judge_line(&self, source: Option<String>, allocations: &[&Allocation]) -> Growth {
        let (line, places) = (Line::new(allocations, self), self.node.places());
        let mut row = line.judge();
        let origin = |it: &Allocation| self.node.origin(it.writer);
        let weight = |it: &Allocation| if line.retains(it) { it.bytes.as_f64() } else { 1.0 };
        let weighted = allocations.iter().filter_map(|it| Some((origin(it)?, weight(it))));
        let found = row.grows().then(|| places.line_to_change(weighted)).flatten();
        if let Some(caller) = found.filter(|it| it.line.source != it.launched_at.source) {
            let is_caller = |stack| places.stacks[stack].source == caller.line.source;
            let mut own = allocations.to_vec();
            own.retain(|it| origin(it).is_some_and(|it| places.outwards(it.stack).any(is_caller)));
            row = Line::new(&own, self).judge();
        }
        row.holder.source = source;
        row.holder.blame(self.node, found);
        row
    }

    /// The growth of Legate's cache, if fields are left for good through most of the work.
    fn judge_cache(&self, all: &[Allocation]) -> Option<Growth> {
        let left = all.iter().filter(|it| it.is_last_of_field && it.state == State::Cached);
        let mut left: Vec<_> = left.map(|&it| Allocation { made: it.held_until, ..it }).collect();
        left.sort_by_key(|it| it.made);
        let left: Vec<_> = left.iter().collect();
        let line = Line { steps: steps_of(&left, &self.work.steps), ..Line::new(&[], self) };
        let rises = line.rises(&left);
        let is_long = rises.last()?.at - rises[0].at >= self.work.end / 2;
        (is_long && line.is_sustained(&rises)).then(|| line.row(Verdict::Cache, &rises))
    }
}

/// What one line kept.
struct Line<'a> {
    memory: &'a Memory<'a>,
    /// In the order of their making.
    allocations: &'a [&'a Allocation],
    /// The edges of the program's steps, or empty if the line is not judged by them.
    steps: &'a [i64],
    /// The allocations that were not dropped while the line was active.
    kept: Vec<&'a Allocation>,
    /// The longest life of those that were.
    longest_life: i64,
    last_made: i64,
    /// The end of the work, or of the part of it in which the line's drops are known.
    end: i64,
}

impl<'a> Line<'a> {
    fn new(allocations: &'a [&'a Allocation], memory: &'a Memory) -> Self {
        let Work { end, settled, ref steps, .. } = *memory.work;
        // On several ranks Legate logs drops late, so the last arrays may or may not be held.
        let mut kept = allocations.to_vec();
        kept.retain(|it| it.state != State::Unknown || it.held_until >= end);
        let end = if kept.len() < allocations.len() { settled } else { end };
        let last_made = kept.last().map_or(end, |it| it.made);
        let is_dropped = |it: &&Allocation| it.state == State::Cached && it.held_until <= last_made;
        let (dropped, mut kept): (Vec<_>, Vec<_>) = kept.into_iter().partition(is_dropped);
        let steps = steps_of(&kept, steps);
        let life = |it: &Allocation| position(steps, it.held_until) - position(steps, it.made);
        let longest_life = dropped.into_iter().map(life).max().unwrap_or(0);
        // The line's last temporaries are dropped after it has stopped.
        kept.retain(|it| it.state != State::Cached || life(it) > longest_life);
        Self { memory, allocations, steps, kept, longest_life, last_made, end }
    }

    fn at(&self, launch: i64) -> i64 {
        position(self.steps, launch)
    }

    fn retains(&self, it: &Allocation) -> bool {
        let until = if it.state == State::Cached { it.held_until } else { self.end };
        until > self.last_made && self.at(self.last_made) - self.at(it.made) >= self.longest_life
    }

    /// The last launch of the steps, or else of the line.
    fn end_of_loop(&self) -> i64 {
        self.steps.last().map_or(self.last_made, |&stop| stop.min(self.end) - 1)
    }

    /// Whether no more than this share of the work lies between two launches.
    fn is_within(&self, share: Percent, from: i64, to: i64) -> bool {
        to - from <= share.of(self.memory.work.end)
    }

    fn rises(&self, allocations: &[&Allocation]) -> Vec<Rise> {
        let start = self.steps.first().copied().unwrap_or(0);
        let rise =
            |it: &&Allocation| Rise { at: it.made.max(start), time: it.time, bytes: it.bytes };
        let each: Vec<_> = allocations.iter().map(rise).collect();
        match self.steps {
            [] => trend::bursts(&each),
            _ => trend::joined(&each, |a, b| self.at(a.at) == self.at(b.at)),
        }
    }

    fn is_sustained(&self, rises: &[Rise]) -> bool {
        rises.len() >= SHARED.min_rises && total(rises) >= self.memory.min_growth
    }

    fn judge(&self) -> Growth {
        let newest = self.at(self.last_made) - self.longest_life;
        let old = self.kept.partition_point(|it| self.at(it.made) <= newest);
        let (retained, rises) = (&self.kept[..old], self.rises(&self.kept[..old]));
        let stop = self.kept.get(old).map_or(self.end_of_loop(), |too_young| too_young.made);
        if let Some(climb) = self.climb(&rises, stop) {
            return self.judge_growth(&rises, climb.is_regular(rises.len()));
        }
        let enlargements = enlargements(self.allocations);
        let enlargements = self.rises(&Vec::from_iter(&enlargements));
        let is_one_array = self.is_sustained(&enlargements);
        let grows_late = rises.len() > 1
            && total(&rises[1..]) >= self.memory.min_growth
            && self.is_within(SHARED.late_part, rises[rises.len() - 1].at, self.end)
            && is_most(retained, |it| it.state == State::Held);
        if !is_one_array && !grows_late {
            let held = self.kept.iter().copied().filter(|it| it.state != State::Cached);
            let held = self.rises(&Vec::from_iter(held));
            let has_grown = total(&held) >= self.memory.min_growth;
            return self.row(if has_grown { Verdict::Plateau } else { Verdict::Level }, &held);
        }
        let mut row = self.row(Verdict::Growth, if is_one_array { &enlargements } else { &rises });
        row.doubt(if is_one_array { Doubt::OneArray } else { Doubt::TooShort }, true);
        row
    }

    /// The climb of `rises` up to the launch `stop`, if they also raise what the memory holds. A line
    /// that only replaces the arrays of another adds nothing.
    fn climb(&self, rises: &[Rise], stop: i64) -> Option<Climb> {
        let [first, second, .., before_last, last] = rises else { return None };
        let least = |from: &Rise, to: &Rise| {
            let held = self.memory.held.segments(Span::new(Nanos(from.at), Nanos(to.at)));
            held.map(|(_, bytes)| bytes).min().unwrap_or_default()
        };
        let net_growth = least(before_last, last) - least(first, second);
        let (mut floor, mut level) = (Vec::new(), Bytes::ZERO);
        for rise in rises {
            floor.extend([(Nanos(rise.at - 1), level), (Nanos(rise.at), level + rise.bytes)]);
            level += rise.bytes;
        }
        let adds = self.is_sustained(rises) && net_growth * 2 >= total(&rises[1..rises.len() - 1]);
        let span = Span::new(Nanos(first.at), Nanos(stop.max(last.at)));
        Climb::find(&floor, span, self.memory.min_growth, PARAMETERS.min_late_arrays)
            .filter(|_| adds)
    }

    /// The verdict on a floor that keeps rising, by what the program later does with its arrays.
    fn judge_growth(&self, rises: &[Rise], is_regular: bool) -> Growth {
        let (work, first, last) = (self.memory.work, rises[0].at, rises[rises.len() - 1].at);
        let growing = &self.kept[self.kept.partition_point(|it| it.made < first)..];
        // A loop may read its last few results. Only a history is read back to the oldest ones.
        let (oldest, halfway) = (&growing[..growing.len().div_ceil(4)], rises[rises.len() / 2].at);
        let is_read = |it: &Allocation| it.last_read.is_some_and(|read| read.0 > halfway);
        let late_read = oldest.iter().find(|it| is_read(it)).filter(|_| is_most(oldest, is_read));
        let numpy_reads = work.numpy_reads.iter().filter(|&&at| at > self.last_made).count();
        let is_dropped_later = |it: &Allocation| {
            it.state == State::Cached && !self.is_within(PARAMETERS.brief, it.held_until, self.end)
        };
        let has_steps = !self.steps.is_empty();
        let ends_early = !has_steps && !self.is_within(SHARED.late_part, self.last_made, self.end);
        // Where neither reads nor steps are known, only their length tells results from a leak.
        let is_blind = self.memory.place.1 == Evidence::LegateLog && !has_steps;
        let brief = if is_blind { SHARED.late_part } else { PARAMETERS.brief };
        let is_brief = self.is_within(brief, first, last)
            || !has_steps && !work.steps.is_empty() && rises.len() < SHARED.many_rises;
        // Those are inputs, which were loaded at the start.
        let verdict = if is_brief && ends_early { Verdict::Plateau } else { Verdict::Leak };

        // The youngest arrays count too, so that the size is what the line holds. Without lines,
        // they would be the rest of the program's.
        let mut row = self.row(verdict, rises);
        if !is_blind {
            row.trend = Trend::of(&self.rises(growing));
        }
        row.doubt(Doubt::ReadLater, is_most(oldest, |it| it.needed_until > Some(halfway)));
        row.doubt(Doubt::ReadThroughNumpy, numpy_reads >= SHARED.min_rises.max(rises.len() / 2));
        row.doubt(Doubt::DroppedLater, is_most(oldest, is_dropped_later));
        row.doubt(Doubt::MaybeCached, is_most(oldest, |it| it.state == State::Unknown));
        row.doubt(Doubt::LoopEnds, ends_early && late_read.is_none());
        row.doubt(Doubt::TooShort, is_brief);
        row.doubt(Doubt::Irregular, !is_regular);
        let is_long = has_steps && last - first >= (self.end_of_loop() - self.steps[0]) / 2;
        row.doubt(Doubt::Inferred, !is_long || oldest.iter().filter(|it| is_read(it)).count() > 1);
        let older = &growing[..growing.len().div_ceil(2)];
        older.iter().filter_map(|it| it.doubt).min().inspect(|&doubt| row.doubt(doubt, true));
        let reader = late_read.or(older.get(older.len() / 2)).and_then(|it| it.last_read?.1);
        row.holder.reader = self.memory.node.op_label(reader).map(String::from);
        row.holder.is_view = row.is_leak() && late_read.is_some();
        row
    }

    fn row(&self, verdict: Verdict, rises: &[Rise]) -> Growth {
        let (memory, evidence) = self.memory.place;
        let mut row = Growth::new(memory, evidence, verdict, Trend::of(rises));
        if let [first, .., last] = rises
            && verdict <= Verdict::Cache
        {
            let in_steps = (!self.steps.is_empty()).then(|| self.at(last.at) - self.at(first.at));
            let steps = in_steps.unwrap_or(rises.len() as i64 - 1).max(1);
            row.pace.per_step = Some(total(&rises[1..]).as_f64() / steps as f64);
            row.pace.last_step = in_steps.map(|_| self.at(self.end_of_loop()) as usize);
        }
        row
    }
}

/// The step of a launch, where set-up counts as the first. With no `edges`, the launch itself.
fn position(edges: &[i64], launch: i64) -> i64 {
    edges.get(1..).map_or(launch, |ends| ends.partition_point(|&end| end <= launch) as i64)
}

/// The `edges` of the program's steps, if a line keeps its arrays in those. With only a few steps,
/// such as 3 epochs, one that keeps them all through each is in an inner loop that tells more.
fn steps_of<'a>(kept: &[&Allocation], edges: &'a [i64]) -> &'a [i64] {
    let &[start, .., stop] = edges else { return &[] };
    let inside = kept.iter().map(|it| it.made).filter(|made| (start..stop).contains(made));
    let inside: Vec<_> = inside.collect();
    let by_step = inside.chunk_by(|&a, &b| position(edges, a) == position(edges, b));
    let covered: i64 = by_step.clone().map(|made| made[made.len() - 1] - made[0]).sum();
    let is_in_inner_loop = by_step.count() < SHARED.min_rises && covered > (stop - start) / 2;
    if 2 * inside.len() > kept.len() && !is_in_inner_loop { edges } else { &[] }
}

/// What is added to one array that is copied into a larger one again and again, as by `concatenate`.
/// Each is an allocation that is the largest so far, and is made while the last such is still read.
fn enlargements(allocations: &[&Allocation]) -> Vec<Allocation> {
    let (Some(mut largest), mut added) = (allocations.first(), Vec::new()) else {
        return Vec::new();
    };
    for next in allocations {
        if next.bytes > largest.bytes {
            if next.may_be_copy && largest.needed_until.unwrap_or(largest.held_until) >= next.made {
                added.push(Allocation { bytes: next.bytes - largest.bytes, ..**next });
            }
            largest = next;
        }
    }
    added
}

/// Whether most of the bytes of `allocations` pass `test`.
fn is_most(allocations: &[&Allocation], test: impl Fn(&Allocation) -> bool) -> bool {
    let votes = allocations.iter().map(|it| if test(it) { it.bytes } else { -it.bytes });
    votes.sum::<Bytes>() > Bytes::ZERO
}
