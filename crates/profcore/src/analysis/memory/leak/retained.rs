//! Whether the arrays that one source line writes are a leak.
//!
//! Many healthy lines hold many arrays at once: a queue, a batch, a cache of bounded size. What sets
//! them apart is that they drop arrays as they go. So an array is *retained* only once it has
//! outlived every array that its line dropped, and a line leaks if its retained set keeps growing.
//!
//! Take a line that writes one array in each of 40 iterations. If it feeds a queue of 8, the dropped
//! arrays lived for 8 iterations, and of the 8 that are left only the oldest is as old: 1 step. If it
//! keeps every fifth array and drops the others at once, it retains 8 arrays in 8 steps, and leaks.
//!
//! All distances are counted in launches, in the program's order. Start-up, pauses and tasks that
//! overtake each other therefore do not matter.

use super::allocations::{Allocation, LeakContext};
use super::{NotLeakReason, PARAMETERS as SHARED, Trend, Verdict};
use crate::finding::Confidence;
use crate::legate::arrays::State;
use crate::link::LaunchIndex;
use crate::model::statistics::weighted_median;
use crate::model::{Bytes, Nanos, OpId, Percent, Span, parameters};

parameters! {
    /// After its last step, a leaking loop may run on for this many of its mean pauses between
    /// steps, since it may keep only every tenth array.
    max_pauses_after: i64 = 3,
    /// The line may also go on writing for this share of the time in which it retained arrays, since
    /// it may keep them at random. A line that goes on longer has stopped retaining.
    max_writing_after: Percent = Percent(25),
    /// This share of the steps must lie in the second half of the line's activity. A cache of
    /// results that fills ever more slowly has fewer there.
    min_late_steps: Percent = Percent(16),
    /// What all lines hold must rise by this share of the retained bytes. A line that only replaces
    /// the arrays of another adds nothing.
    min_net_growth: Percent = Percent(50),
    /// A read in this last part of the growth, or after it, shows that the arrays are still needed.
    late_read_part: Percent = Percent(25),
    /// With this many reads through NumPy after the loop for each step, those reads are taken to be
    /// of the retained arrays. Fewer are of the program's results.
    min_numpy_reads: Percent = Percent(50),
    /// Arrays that are dropped only in this last part of the work were held to the end, as those of
    /// a `main` function are.
    exit_part: Percent = Percent(5),
    /// If more of the work follows the line's last array, its loop is a phase that has ended.
    max_work_after: Percent = Percent(20),
    /// Growth over less of the work is the loading of inputs or the making of results.
    min_share_of_work: Percent = Percent(10),
    /// Where no read would show that those are needed, growth must last for this share.
    min_share_without_reads: Percent = Percent(25),
    /// High confidence, and the verdict `cache`, need growth over this share of the work.
    long_share_of_work: Percent = Percent(50),
    /// High confidence needs less than this share of the older arrays to be read late.
    max_read_late: Percent = Percent(10),
}

/// One step of growth: the allocations that were made close together.
#[derive(Clone, Copy)]
struct Step {
    launch: LaunchIndex,
    time: Nanos,
    bytes: Bytes,
}

/// The verdict on one line.
pub struct LineVerdict {
    pub trend: Trend,
    pub reason: Option<NotLeakReason>,
    pub confidence: Confidence,
    /// The operation that last read a typical one of the retained arrays.
    pub reader: Option<OpId>,
}

impl LineVerdict {
    fn new(verdict: Verdict, reason: Option<NotLeakReason>, steps: &[Step]) -> Self {
        Self { trend: trend(verdict, steps), reason, confidence: Confidence::Low, reader: None }
    }
}

/// Judges the allocations of one line, which are in the order of their making.
pub fn judge(allocations: &[Allocation], context: &LeakContext) -> LineVerdict {
    let line = Line::new(allocations, context);
    let steps = without_set_up(steps(line.retained()));
    if line.keeps_growing(&steps) {
        return line.judge_growth(&steps);
    }
    let enlargements = enlargements(allocations);
    if is_sustained(&enlargements, context) {
        let one = LineVerdict::new(Verdict::History, Some(NotLeakReason::OneArray), &enlargements);
        return LineVerdict { confidence: Confidence::Medium, ..one };
    }
    if line.has_few_late_steps(&steps) {
        return LineVerdict::new(Verdict::Growth, Some(NotLeakReason::FewSteps), &steps);
    }
    let held: Vec<_> = line.kept.into_iter().filter(|it| it.state != State::Cached).collect();
    let steps = self::steps(&held);
    let has_grown = bytes(&steps) >= context.min_growth;
    LineVerdict::new(if has_grown { Verdict::Plateau } else { Verdict::Level }, None, &steps)
}

/// Whether each of a line's allocations is retained.
pub fn flags(allocations: &[Allocation], context: &LeakContext) -> Vec<bool> {
    let line = Line::new(allocations, context);
    let mut retained = line.retained().iter().peekable();
    allocations
        .iter()
        .map(|it| retained.next_if(|&&next| std::ptr::eq(next, it)).is_some())
        .collect()
}

/// The growth of Legate's cache, if `abandoned` fields are left throughout the work.
pub fn cache(abandoned: &[Allocation], context: &LeakContext) -> Option<Trend> {
    let steps = steps(&abandoned.iter().collect::<Vec<_>>());
    let is_long = length(&steps) >= PARAMETERS.long_share_of_work.of(context.end.0.into());
    (is_long && is_sustained(&steps, context)).then(|| trend(Verdict::Cache, &steps))
}

/// What one line kept.
struct Line<'a> {
    context: &'a LeakContext,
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
    fn new(allocations: &'a [Allocation], context: &'a LeakContext) -> Self {
        // On several ranks Legate logs drops late, so the last arrays may or may not be held.
        let is_known =
            |it: &&Allocation| it.state != State::Unknown || it.held_until >= context.end;
        let known = || allocations.iter().filter(is_known);
        let end = if known().count() < allocations.len() { context.settled } else { context.end };
        let last_made = known().next_back().map_or(end, |it| it.made);
        let is_dropped = |it: &&Allocation| it.state == State::Cached && it.held_until <= last_made;
        let lives = known().filter(is_dropped).map(|it| distance(it.made, it.held_until));
        let kept = known().filter(|it| !is_dropped(it)).collect();
        Self { context, kept, longest_life: lives.max().unwrap_or(0), last_made, end }
    }

    fn retained(&self) -> &[&'a Allocation] {
        let is_old = |it: &&Allocation| distance(it.made, self.last_made) >= self.longest_life;
        &self.kept[..self.kept.partition_point(is_old)]
    }

    fn share_of_work(&self, share: Percent) -> i64 {
        share.of(self.end.0.into())
    }

    /// Whether the steps are many, go on as long as the line does, and raise what the memory holds.
    fn keeps_growing(&self, steps: &[Step]) -> bool {
        let [first, second, .., before_last, last] = steps else { return false };
        let pauses = PARAMETERS.max_pauses_after * (length(steps) / (steps.len() as i64 - 1));
        let goes_on = distance(last.launch, self.last_made) - self.longest_life
            <= pauses.max(PARAMETERS.max_writing_after.of(length(steps)));

        let half = distance(first.launch, self.last_made) / 2;
        let late = steps.iter().filter(|step| distance(step.launch, self.last_made) <= half);
        let keeps_pace =
            late.count() as f64 >= PARAMETERS.min_late_steps.fraction() * steps.len() as f64;

        let net_growth = self.context.least_held(before_last.launch, last.launch)
            - self.context.least_held(first.launch, second.launch);
        let adds_up = net_growth >= PARAMETERS.min_net_growth.of(bytes(&steps[1..steps.len() - 1]));

        is_sustained(steps, self.context) && goes_on && keeps_pace && adds_up
    }

    /// Whether the line would leak if it went on: it has too few steps, but the last one is late.
    fn has_few_late_steps(&self, steps: &[Step]) -> bool {
        let [_, later @ .., last] = steps else { return false };
        steps.len() < SHARED.min_steps
            && distance(last.launch, self.end) <= self.share_of_work(SHARED.late_part)
            && bytes(later) + last.bytes >= self.context.min_growth
            && is_most(self.retained(), |it| it.state == State::Held)
    }

    /// The verdict on a retained set that keeps growing, in `steps`, which are not empty.
    fn judge_growth(&self, steps: &[Step]) -> LineVerdict {
        // The younger arrays have had no time to be read or dropped, so only the older half counts.
        let retained = self.retained();
        let growing = &retained[retained.partition_point(|it| it.made < steps[0].launch)..];
        let older = &growing[..growing.len().div_ceil(2)];

        let reason = self.not_leak_reason(steps, older);
        let verdict = match reason {
            None => Verdict::Leak,
            // These are inputs, which were loaded at the start.
            _ if self.is_brief(steps) && self.ends_early(steps) => Verdict::Plateau,
            Some(NotLeakReason::Brief | NotLeakReason::MaybeCached) => Verdict::Growth,
            Some(_) => Verdict::History,
        };
        let is_clear = verdict == Verdict::Leak
            && steps.len() >= SHARED.many_steps
            && length(steps) >= self.share_of_work(PARAMETERS.long_share_of_work)
            && share(older, |it| is_read_late(it, steps)) < PARAMETERS.max_read_late.fraction();
        let at_most = if is_clear { Confidence::High } else { Confidence::Medium };
        LineVerdict {
            confidence: older.iter().map(|it| it.confidence).fold(at_most, Ord::min),
            reader: older[older.len() / 2].reader(),
            ..LineVerdict::new(verdict, reason, steps)
        }
    }

    fn not_leak_reason(&self, steps: &[Step], older: &[&Allocation]) -> Option<NotLeakReason> {
        let reads = &self.context.numpy_reads;
        let reads_after = reads.len() - reads.partition_point(|&read| read <= self.last_made);
        let min_reads = PARAMETERS.min_numpy_reads.of(steps.len() as i64) as usize;
        let exit = self.share_of_work(PARAMETERS.exit_part);
        let is_dropped_later =
            |it: &Allocation| it.state == State::Cached && distance(it.held_until, self.end) > exit;

        if is_most(older, |it| is_read_late(it, steps)) {
            let read = older.iter().find(|it| is_read_late(it, steps));
            Some(NotLeakReason::ReadLater(read.and_then(|it| it.reader())))
        } else if reads_after >= min_reads.max(SHARED.min_steps) {
            Some(NotLeakReason::ReadThroughNumpy)
        } else if is_most(older, is_dropped_later) {
            Some(NotLeakReason::DroppedLater)
        } else if is_most(older, |it| it.state == State::Unknown) {
            Some(NotLeakReason::MaybeCached)
        } else if self.ends_early(steps) {
            Some(NotLeakReason::LoopEnds)
        } else {
            self.is_brief(steps).then_some(NotLeakReason::Brief)
        }
    }

    fn ends_early(&self, steps: &[Step]) -> bool {
        let pauses = PARAMETERS.max_pauses_after * length(steps) / steps.len() as i64;
        distance(self.last_made, self.end)
            > pauses.max(self.share_of_work(PARAMETERS.max_work_after))
    }

    fn is_brief(&self, steps: &[Step]) -> bool {
        let min_share = match self.context.shows_reads {
            true => PARAMETERS.min_share_of_work,
            false => PARAMETERS.min_share_without_reads,
        };
        length(steps) < self.share_of_work(min_share)
    }
}

fn is_read_late(allocation: &Allocation, steps: &[Step]) -> bool {
    let late = PARAMETERS.late_read_part.of(length(steps));
    let last_read = allocation.last_read.zip(steps.last());
    last_read.is_some_and(|((read, _), last)| distance(read, last.launch) <= late)
}

/// Groups allocations into steps, so that the 6 fields of one checkpoint count once.
fn steps(allocations: &[&Allocation]) -> Vec<Step> {
    let pause = |a: &Allocation, b: &Allocation| distance(a.made, b.made);
    let mut pauses: Vec<_> = allocations.windows(2).map(|pair| pause(pair[0], pair[1])).collect();
    // The longest pause is left out, since it may lie between the set-up and the loop.
    pauses.sort_unstable();
    pauses.truncate(pauses.len().saturating_sub(1).max(1));
    let max_pause = SHARED.same_step.of(weighted_median(&mut pauses).unwrap_or(0));
    let step = |burst: &[&Allocation]| Step {
        launch: burst[0].made,
        time: burst[0].time,
        bytes: burst.iter().map(|it| it.bytes).sum(),
    };
    allocations.chunk_by(|a, b| pause(a, b) <= max_pause).map(step).collect()
}

/// A helper function may make an array at set-up, and the others in a much later loop. This leaves
/// out the steps before a pause that is longer than all others together, if enough remain.
fn without_set_up(mut steps: Vec<Step>) -> Vec<Step> {
    let is_long = |pair: &[Step]| 2 * length(pair) > length(&steps);
    let set_up = steps.windows(2).position(is_long).map_or(0, |at| at + 1);
    if steps.len() - set_up >= SHARED.min_steps {
        steps.drain(..set_up);
    }
    steps
}

/// The steps of one array that is copied into a larger one again and again, as by `concatenate`.
/// Each is an allocation that is the largest so far, and is made while the last such is still read.
fn enlargements(allocations: &[Allocation]) -> Vec<Step> {
    let Some(mut largest) = allocations.first() else { return Vec::new() };
    let mut steps = Vec::new();
    for next in allocations {
        if next.bytes > largest.bytes {
            let needed_until = largest.last_read.map_or(largest.held_until, |(read, _)| read);
            if next.may_be_copy && needed_until >= next.made {
                let bytes = next.bytes - largest.bytes;
                steps.push(Step { launch: next.made, time: next.time, bytes });
            }
            largest = next;
        }
    }
    steps
}

fn trend(verdict: Verdict, steps: &[Step]) -> Trend {
    let span = |steps: &[Step]| {
        let times = steps.iter().map(|step| step.time);
        Span::between(times.clone().min(), times.max()).unwrap_or_default()
    };
    let steady = &steps[SHARED.warm_up.of(steps.len() as i64) as usize..];
    let slope = (span(steady), bytes(steady.get(1..).unwrap_or_default()));
    Trend { verdict, steps: steps.len(), span: span(steps), bytes: bytes(steps), slope }
}

fn is_sustained(steps: &[Step], context: &LeakContext) -> bool {
    steps.len() >= SHARED.min_steps && bytes(steps) >= context.min_growth
}

fn bytes(steps: &[Step]) -> Bytes {
    steps.iter().map(|step| step.bytes).sum()
}

/// The number of launches from the first step to the last.
fn length(steps: &[Step]) -> i64 {
    let [first, .., last] = steps else { return 0 };
    distance(first.launch, last.launch)
}

/// The number of launches from `from` to `to`, or 0 if `to` comes first.
fn distance(from: LaunchIndex, to: LaunchIndex) -> i64 {
    to.since(from).into()
}

/// The share of the bytes of `allocations` that pass `test`.
fn share(allocations: &[&Allocation], test: impl Fn(&Allocation) -> bool) -> f64 {
    let passing: Bytes = allocations.iter().filter(|it| test(it)).map(|it| it.bytes).sum();
    passing.share_of(allocations.iter().map(|it| it.bytes).sum())
}

fn is_most(allocations: &[&Allocation], test: impl Fn(&Allocation) -> bool) -> bool {
    share(allocations, test) > 0.5
}
