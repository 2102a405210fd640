//! Whether the arrays that one source line writes are a leak.
//!
//! Many healthy lines hold many arrays at once: a queue, a batch, a cache of bounded size. What sets
//! them apart is that they drop arrays as they go. So an array is *retained* only once it has
//! outlived every array that its line dropped, and a line leaks if its retained set keeps growing.
//!
//! Take a line that writes one array in each of 40 steps. If it feeds a queue of 8, the dropped
//! arrays lived for 8 steps, and of the 8 that are left only the oldest is as old. If it
//! keeps every fifth array and drops the others at once, it retains 8 arrays in 8 steps, and leaks.
//!
//! Lives and pauses are counted in the program's steps, so all that one step keeps is one *rise*.
//! A line outside those steps, or in a run that has none, is judged in the order of the launches.

use super::allocations::{Allocation, LeakContext};
use super::{Evidence, Growth, NotLeakReason, PARAMETERS as SHARED, Trend, Verdict};
use crate::finding::Confidence;
use crate::legate::arrays::State;
use crate::link::LaunchIndex;
use crate::model::statistics::weighted_median;
use crate::model::{Bytes, Nanos, Percent, Span, parameters};

parameters! {
    /// A line may keep arrays at random. It has stopped once it has kept none for this many times
    /// its longest pause.
    max_pauses_after: i64 = 3,
    /// This share of the rises must lie in the second half of the growth. A cache of results that
    /// fills ever more slowly has fewer there.
    min_late_rises: Percent = Percent(25),
    /// A smaller share of the work is only its start or its end. Growth that lasts no longer loads
    /// inputs or makes results, and a drop that comes so late is the end of a `main` function.
    brief: Percent = Percent(10),
}

/// The allocations that a line kept in one step.
#[derive(Clone, Copy)]
struct Rise {
    /// The step, or else the launch.
    at: i64,
    launch: LaunchIndex,
    time: Nanos,
    bytes: Bytes,
}

/// What one line kept.
pub struct Line<'a> {
    context: &'a LeakContext,
    allocations: &'a [Allocation],
    /// The edges of the program's steps, or empty if the line is not judged by them.
    steps: &'a [LaunchIndex],
    /// The allocations that were not dropped while the line was active.
    kept: Vec<&'a Allocation>,
    /// The longest life of those that were.
    longest_life: i64,
    /// Where the line made its last allocation.
    last_made: LaunchIndex,
    /// The end of the work, or of the part of it in which the line's drops are known.
    end: LaunchIndex,
}

impl<'a> Line<'a> {
    /// `allocations` are in the order of their making.
    pub fn new(allocations: &'a [Allocation], context: &'a LeakContext) -> Self {
        // On several ranks Legate logs drops late, so the last arrays may or may not be held.
        let is_known =
            |it: &&Allocation| it.state != State::Unknown || it.held_until >= context.end;
        let known = || allocations.iter().filter(is_known);
        let end = if known().count() < allocations.len() { context.settled } else { context.end };
        let last_made = known().next_back().map_or(end, |it| it.made);
        let (dropped, mut kept): (Vec<_>, Vec<_>) =
            known().partition(|it| it.state == State::Cached && it.held_until <= last_made);
        let steps = steps_of(&kept, &context.steps);
        let life = |it: &Allocation| position(steps, it.held_until) - position(steps, it.made);
        let longest_life = dropped.into_iter().map(life).max().unwrap_or(0);
        // The line's last temporaries are dropped after it has stopped.
        kept.retain(|it| it.state != State::Cached || life(it) > longest_life);
        Self { context, allocations, steps, kept, longest_life, last_made, end }
    }

    fn at(&self, launch: LaunchIndex) -> i64 {
        position(self.steps, launch)
    }

    /// The last launch of the steps, or else of the line.
    fn end_of_loop(&self) -> LaunchIndex {
        let last = |&stop: &LaunchIndex| LaunchIndex(stop.min(self.end).0.saturating_sub(1));
        self.steps.last().map_or(self.last_made, last)
    }

    pub fn retained(&self) -> &[&'a Allocation] {
        let newest = self.at(self.last_made) - self.longest_life;
        &self.kept[..self.kept.partition_point(|it| self.at(it.made) <= newest)]
    }

    /// Its verdict, with no names or rates yet.
    pub fn judge(&self) -> Growth {
        let rises = without_set_up(self.rises(self.retained().iter().copied()));
        if self.keeps_growing(&rises) {
            return self.judge_growth(&rises);
        }
        let enlargements = self.rises(enlargements(self.allocations).iter());
        if self.is_sustained(&enlargements) {
            let row = self.row(Verdict::History, Some(NotLeakReason::OneArray), &enlargements);
            return Growth { confidence: Confidence::Medium, ..row };
        }
        if let [_, later @ ..] = &rises[..]
            && rises.len() < SHARED.min_steps
            && bytes(later) >= self.context.min_growth
            && self.is_within(SHARED.late_part, rises[later.len()].launch, self.end)
            && is_most(self.retained(), |it| it.state == State::Held)
        {
            return self.row(Verdict::Growth, Some(NotLeakReason::FewSteps), &rises);
        }
        let held = self.rises(self.kept.iter().copied().filter(|it| it.state != State::Cached));
        let has_grown = bytes(&held) >= self.context.min_growth;
        self.row(if has_grown { Verdict::Plateau } else { Verdict::Level }, None, &held)
    }

    /// The growth of Legate's cache, if `abandoned` fields are left through most of the work.
    pub fn cache(abandoned: &'a [Allocation], context: &'a LeakContext) -> Option<Growth> {
        let steps = steps_of(&Vec::from_iter(abandoned), &context.steps);
        let line = Self { steps, ..Self::new(&[], context) };
        let rises = line.rises(abandoned.iter());
        let is_long = rises.last()?.launch.since(rises[0].launch) >= context.end.0 / 2;
        (is_long && line.is_sustained(&rises)).then(|| line.row(Verdict::Cache, None, &rises))
    }

    /// Groups allocations by step. Without steps, those that are made close together are one rise,
    /// as the 6 fields of a checkpoint are.
    fn rises<'b>(&self, allocations: impl Iterator<Item = &'b Allocation>) -> Vec<Rise> {
        let rise = |&Allocation { made, time, bytes, .. }: &Allocation| Rise {
            at: self.at(made),
            launch: made,
            time,
            bytes,
        };
        let each: Vec<_> = allocations.map(rise).collect();
        let mut pauses: Vec<_> = each.windows(2).map(length).collect();
        // The longest pause is left out, since it may lie between the set-up and the loop.
        pauses.sort_unstable();
        pauses.truncate(pauses.len().saturating_sub(1).max(1));
        let typical = weighted_median(&mut pauses).filter(|_| self.steps.is_empty());
        let max_pause = SHARED.same_step.of(typical.unwrap_or(0));
        let bursts = each.chunk_by(|a, b| b.at - a.at <= max_pause);
        bursts.map(|burst| Rise { bytes: bytes(burst), ..burst[0] }).collect()
    }

    fn is_sustained(&self, rises: &[Rise]) -> bool {
        rises.len() >= SHARED.min_steps && bytes(rises) >= self.context.min_growth
    }

    /// Whether no more than this share of the work lies between two launches.
    fn is_within(&self, share: Percent, from: LaunchIndex, to: LaunchIndex) -> bool {
        i64::from(to.since(from)) <= share.of(i64::from(self.end.0))
    }

    /// How many of the rises lie in the second half of the launches in which one could be retained.
    /// Steps would not do: a cache's misses can pass for the steps of an outer loop.
    fn late_rises(&self, rises: &[Rise]) -> usize {
        let too_young = self.kept.get(self.retained().len()).map(|it| it.made);
        let half = too_young.unwrap_or(self.end_of_loop()).since(rises[0].launch) / 2;
        rises.iter().filter(|rise| rise.launch.since(rises[0].launch) >= half).count()
    }

    /// Whether the rises are many, go on as long as the line does, and raise what the memory holds.
    /// A line that only replaces the arrays of another adds nothing.
    fn keeps_growing(&self, rises: &[Rise]) -> bool {
        let [first, second, .., before_last, last] = rises else { return false };
        let net_growth = self.context.least_held(before_last.launch, last.launch)
            - self.context.least_held(first.launch, second.launch);
        self.is_sustained(rises)
            && self.at(self.last_made) - self.longest_life - last.at <= max_pause(rises)
            && self.late_rises(rises) as i64 >= PARAMETERS.min_late_rises.of(rises.len() as i64)
            && net_growth * 2 >= bytes(&rises[1..rises.len() - 1])
    }

    /// The verdict on a retained set that keeps growing, in `rises`, which are not empty.
    fn judge_growth(&self, rises: &[Rise]) -> Growth {
        let (context, first, last) = (self.context, rises[0], rises[rises.len() - 1]);
        let start = self.steps.first().map_or(first.launch, |&start| start.max(first.launch));
        let growing = &self.kept[self.kept.partition_point(|it| it.made < start)..];
        // A loop may read its last few results. Only a history is read back to the oldest ones.
        let oldest = &growing[..growing.len().div_ceil(4)];
        let is_late = |read: LaunchIndex| read > rises[rises.len() / 2].launch;
        let is_needed = |it: &Allocation| it.needed_until.is_some_and(is_late);
        let is_read = |it: &Allocation| it.last_read.is_some_and(|read| is_late(read.0));
        let late_read = oldest.iter().find(|it| is_read(it)).filter(|_| is_most(oldest, is_read));
        let numpy_reads = context.numpy_reads.iter().filter(|&&at| at > self.last_made).count();

        let ends_early = self.at(self.end_of_loop()) - self.at(self.last_made) > max_pause(rises)
            || self.steps.is_empty() && !self.is_within(SHARED.late_part, self.last_made, self.end);
        // Where neither reads nor steps are known, only their length tells results from a leak.
        let is_blind = context.evidence == Evidence::LegateLog && self.steps.is_empty();
        let brief = if is_blind { SHARED.late_part } else { PARAMETERS.brief };
        let is_beside_steps = self.steps.is_empty() && !context.steps.is_empty();
        let is_brief = self.is_within(brief, first.launch, last.launch)
            || is_beside_steps && rises.len() < SHARED.many_steps;
        let is_dropped_later = |it: &Allocation| {
            it.state == State::Cached && !self.is_within(PARAMETERS.brief, it.held_until, self.end)
        };
        let reasons = [
            (is_most(oldest, is_needed), NotLeakReason::ReadLater),
            (numpy_reads >= SHARED.min_steps.max(rises.len() / 2), NotLeakReason::ReadThroughNumpy),
            (is_most(oldest, is_dropped_later), NotLeakReason::DroppedLater),
            (is_most(oldest, |it| it.state == State::Unknown), NotLeakReason::MaybeCached),
            (ends_early && late_read.is_none(), NotLeakReason::LoopEnds),
            (is_brief, NotLeakReason::Brief),
        ];
        let reason = reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason));
        let verdict = match reason {
            None => Verdict::Leak,
            // These are inputs, which were loaded at the start.
            _ if is_brief && ends_early => Verdict::Plateau,
            Some(NotLeakReason::Brief | NotLeakReason::MaybeCached) => Verdict::Growth,
            Some(_) => Verdict::History,
        };

        // By chance, the two halves of a steady leak differ by about the root of its rises.
        let is_steady = 2 * self.late_rises(rises) + rises.len().isqrt() >= rises.len();
        let is_clear = verdict == Verdict::Leak
            && !self.steps.is_empty()
            && last.launch.since(first.launch) >= self.end_of_loop().since(self.steps[0]) / 2
            && rises.len() >= SHARED.many_steps
            && is_steady
            && oldest.iter().filter(|it| is_read(it)).count() <= 1;
        let at_most = if is_clear { Confidence::High } else { Confidence::Medium };
        let older = &growing[..growing.len().div_ceil(2)];
        // The youngest arrays count too, so that the size is what the line holds. Without lines,
        // they would be the rest of the program's.
        let all_rises = self.rises(growing.iter().copied());
        Growth {
            confidence: older.iter().map(|it| it.confidence).fold(at_most, Ord::min),
            last_read: late_read.unwrap_or(&older[older.len() / 2]).last_read.and_then(|it| it.1),
            is_view: verdict == Verdict::Leak && late_read.is_some(),
            trend: trend(verdict, if is_blind { rises } else { &all_rises }),
            ..self.row(verdict, reason, rises)
        }
    }

    fn row(&self, verdict: Verdict, reason: Option<NotLeakReason>, rises: &[Rise]) -> Growth {
        let (is_in_steps, later) = (!self.steps.is_empty(), rises.get(1..).unwrap_or_default());
        let steps = if is_in_steps { length(rises) } else { later.len() as i64 };
        let grows = verdict <= Verdict::Cache && steps > 0;
        Growth {
            reason,
            per_step: grows.then(|| bytes(later).as_f64() / steps as f64),
            last_step: is_in_steps.then(|| self.at(self.end_of_loop()) as usize),
            ..Growth::new(self.context.memory, self.context.evidence, trend(verdict, rises))
        }
    }
}

/// The step of a launch, where set-up counts as the first. With no `edges`, the launch's own number.
fn position(edges: &[LaunchIndex], launch: LaunchIndex) -> i64 {
    let Some((_, ends)) = edges.split_first() else { return launch.0.into() };
    ends.partition_point(|&end| end <= launch) as i64
}

/// The `edges` of the program's steps, if a line keeps its arrays in those. With only a few steps,
/// such as 3 epochs, one that keeps them all through each is in an inner loop that tells more.
fn steps_of<'a>(kept: &[&Allocation], edges: &'a [LaunchIndex]) -> &'a [LaunchIndex] {
    let &[start, .., stop] = edges else { return &[] };
    let inside = kept.iter().map(|it| it.made).filter(|made| (start..stop).contains(made));
    let inside: Vec<_> = inside.collect();
    let by_step = inside.chunk_by(|&a, &b| position(edges, a) == position(edges, b));
    let covered: u32 = by_step.clone().map(|made| made[made.len() - 1].since(made[0])).sum();
    let is_in_inner_loop = by_step.count() < SHARED.min_steps && covered > stop.since(start) / 2;
    if 2 * inside.len() > kept.len() && !is_in_inner_loop { edges } else { &[] }
}

/// A helper function may make an array at set-up, and the others in a much later loop. This leaves
/// out the rises before a pause that is longer than all others together, if enough remain.
fn without_set_up(mut rises: Vec<Rise>) -> Vec<Rise> {
    let is_long = |pair: &[Rise]| 2 * length(pair) > length(&rises);
    let set_up = rises.windows(2).position(is_long).map_or(0, |at| at + 1);
    if rises.len() - set_up >= SHARED.min_steps {
        rises.drain(..set_up);
    }
    rises
}

/// What is added to one array that is copied into a larger one again and again, as by `concatenate`.
/// Each is an allocation that is the largest so far, and is made while the last such is still read.
fn enlargements(allocations: &[Allocation]) -> Vec<Allocation> {
    let Some(mut largest) = allocations.first() else { return Vec::new() };
    let mut added = Vec::new();
    for next in allocations {
        if next.bytes > largest.bytes {
            if next.may_be_copy && largest.needed_until.unwrap_or(largest.held_until) >= next.made {
                added.push(Allocation { bytes: next.bytes - largest.bytes, ..*next });
            }
            largest = next;
        }
    }
    added
}

fn trend(verdict: Verdict, rises: &[Rise]) -> Trend {
    let span = |rises: &[Rise]| {
        let times = rises.iter().map(|rise| rise.time);
        Span::between(times.clone().min(), times.max()).unwrap_or_default()
    };
    // The first half may be slowed by warm-up.
    let steady = &rises[rises.len().saturating_sub(1) / 2..];
    let slope = (span(steady), bytes(steady.get(1..).unwrap_or_default()));
    Trend { verdict, steps: rises.len(), span: span(rises), bytes: bytes(rises), slope }
}

fn bytes(rises: &[Rise]) -> Bytes {
    rises.iter().map(|rise| rise.bytes).sum()
}

/// The steps, or else the launches, from the first rise to the last.
fn length(rises: &[Rise]) -> i64 {
    rises.first().zip(rises.last()).map_or(0, |(first, last)| last.at - first.at)
}

/// How long a line with these rises may keep nothing, and still be growing.
fn max_pause(rises: &[Rise]) -> i64 {
    PARAMETERS.max_pauses_after * rises.windows(2).map(length).max().unwrap_or(0)
}

/// Whether most of the bytes of `allocations` pass `test`.
fn is_most(allocations: &[&Allocation], test: impl Fn(&Allocation) -> bool) -> bool {
    allocations.iter().map(|it| if test(it) { it.bytes } else { -it.bytes }).sum::<Bytes>()
        > Bytes::ZERO
}
