//! The leak rule for arrays and instances: whether what one line writes piles up.
//!
//! It counts in the program's order, so start-up, pauses and tasks that overtake each other do not
//! matter.

use serde::{Deserialize, Serialize};

use super::trend::{LEAK_STEPS, Verdict};
use crate::finding::Confidence;
use crate::legate::arrays::State;
use crate::link::LaunchIndex;
use crate::model::{Bytes, Nanos, OpId, Span, Steps};

/// What one array or instance has of one memory.
#[derive(Clone, Copy, Debug)]
pub struct Allocation {
    pub bytes: Bytes,
    pub made: LaunchIndex,
    /// When it was made.
    pub time: Nanos,
    /// Its last read, with the operation.
    pub read: Option<(LaunchIndex, Option<OpId>)>,
    /// It was held at least up to here.
    pub held_until: LaunchIndex,
    pub state: State,
    /// The most that a verdict which rests on it can promise.
    pub confidence: Confidence,
}

/// What a memory's lines are judged against.
pub struct LeakContext {
    /// The end of the work.
    pub end: LaunchIndex,
    /// The place up to which every drop is known.
    pub settled: LaunchIndex,
    /// Less growth than this is not worth a word.
    pub least: Bytes,
    /// Where the program brought some array to its own thread.
    pub host_reads: Vec<LaunchIndex>,
    /// The bytes that all lines hold, with places for times.
    held: Steps,
}

fn moment(tick: LaunchIndex) -> Nanos {
    Nanos(tick.0.into())
}

impl LeakContext {
    pub fn new<'a>(
        pieces: impl Iterator<Item = &'a Allocation>,
        end: LaunchIndex,
        least: Bytes,
    ) -> Self {
        let until = |piece: &Allocation| {
            if piece.state == State::Cached { piece.held_until } else { end.next() }
        };
        let lives =
            pieces.map(|piece| (Span::new(moment(piece.made), moment(until(piece))), piece.bytes));
        Self { end, settled: end, least, host_reads: Vec::new(), held: Steps::from_spans(lives) }
    }

    /// The least that is held from one step to the next, which leaves the temporaries out.
    fn floor(&self, from: &Step, to: &Step) -> Bytes {
        let levels = self.held.segments(Span::new(moment(from.tick), moment(to.tick)));
        levels.map(|(_, bytes)| bytes).min().unwrap_or_default()
    }
}

/// Why a pile is no leak.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum NotLeakReason {
    /// This operation reads it later.
    ReadLater(Option<OpId>),
    /// About as many arrays are later read in the program's own thread; the log does not say which.
    ReadOnHost,
    /// The program drops it later.
    DroppedLater,
    /// The line's loop ends long before the work does.
    LoopEnds,
    /// It is one array, which is replaced by an ever larger one.
    OneArray,
    /// The log cannot tell whether the program holds it.
    MaybeCached,
    /// It has too few steps.
    FewSteps,
    /// It is made in a short last part of the work.
    Brief,
    /// It is a process that grows by no more than Legion's pools and its profiler would make it.
    LegionsOwn,
    /// It is a young process that may only be loading its libraries.
    StartUp,
    /// It is a GPU on which none of the recorded processes grows.
    OtherJobs,
}

/// One rise of a pile.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub tick: LaunchIndex,
    pub time: Nanos,
    pub bytes: Bytes,
}

/// What one line's pieces did.
#[derive(Debug)]
pub struct Pile {
    pub verdict: Verdict,
    pub excuse: Option<NotLeakReason>,
    pub steps: Vec<Step>,
    /// The operation that last read most of them.
    pub reader: Option<OpId>,
    pub confidence: Confidence,
}

/// The rises of `pieces`, which are in order. Pieces that are much closer than usual are one.
fn steps(pieces: &[&Allocation]) -> Vec<Step> {
    let pauses = || pieces.windows(2).map(|pair| pair[1].made.since(pair[0].made));
    // The usual pause is the one that a random moment falls in, the longest aside.
    let mut sorted: Vec<_> = pauses().map(u64::from).collect();
    sorted.sort_unstable();
    sorted.truncate(sorted.len().saturating_sub(1).max(1));
    let (total, mut covered) = (sorted.iter().sum::<u64>(), 0);
    let usual = sorted.into_iter().find(|pause| {
        covered += pause;
        2 * covered >= total
    });
    let together = |a: &&Allocation, b: &&Allocation| {
        u64::from(b.made.since(a.made)) <= usual.unwrap_or(0) / 4
    };
    let step = |burst: &[&Allocation]| Step {
        tick: burst[0].made,
        time: burst[0].time,
        bytes: burst.iter().map(|piece| piece.bytes).sum(),
    };
    pieces.chunk_by(together).map(step).collect()
}

/// The steps of a loop: those after any pause that is longer than all the rest together.
fn of_loop(steps: &[Step]) -> &[Step] {
    let [first, .., last] = steps else { return steps };
    let is_long =
        |pair: &[Step]| 2 * pair[1].tick.since(pair[0].tick) > last.tick.since(first.tick);
    let after = steps.windows(2).position(is_long).map_or(0, |at| at + 1);
    if steps.len() - after >= LEAK_STEPS { &steps[after..] } else { steps }
}

pub fn bytes(steps: &[Step]) -> Bytes {
    steps.iter().map(|step| step.bytes).sum()
}

/// The share of the bytes of `pieces` for which `test` holds.
fn share(pieces: &[&Allocation], test: impl Fn(&Allocation) -> bool) -> f64 {
    let sum = |only: bool| {
        pieces.iter().filter(|piece| !only || test(piece)).map(|piece| piece.bytes).sum::<Bytes>()
    };
    sum(true).share_of(sum(false))
}

/// The steps of one array that is copied into a larger one again and again.
fn one_growing(pieces: &[&Allocation], setting: &LeakContext) -> Option<Vec<Step>> {
    let (mut largest, mut steps, mut peers) = (*pieces.first()?, Vec::new(), 0);
    for &piece in pieces {
        peers += usize::from(piece.bytes > largest.bytes / 2);
        if piece.bytes > largest.bytes {
            if largest.read.map_or(largest.held_until, |(read, _)| read) >= piece.made {
                steps.push(Step {
                    tick: piece.made,
                    time: piece.time,
                    bytes: piece.bytes - largest.bytes,
                });
            }
            largest = piece;
        }
    }
    let (first, last) = (steps.first()?.tick, steps.last()?.tick);
    let goes_on = pieces.last()?.made.since(last) <= last.since(first) / 2;
    // Sizes that merely vary set a record now and then, and ever more seldom.
    (steps.len() >= LEAK_STEPS.max(peers / 4) && goes_on && bytes(&steps) >= setting.least)
        .then_some(steps)
}

/// Judges the pieces of one line, which are in the order of their making.
pub fn judge(pieces: &[Allocation], setting: &LeakContext) -> Pile {
    let all: Vec<_> = pieces.iter().collect();
    let count = |state| all.iter().filter(|piece| piece.state == state).count();
    // A line that never drops is taken to go on so, where the last drops are not yet known.
    let never_drops = count(State::Cached) == 0 && count(State::Held) >= 3;
    let is_known = |piece: &&Allocation| {
        never_drops || piece.state != State::Unknown || piece.held_until >= setting.end
    };
    let known: Vec<_> = all.iter().copied().filter(is_known).collect();
    let end = if known.len() < all.len() { setting.settled } else { setting.end };
    let last_made = known.last().map_or(end, |piece| piece.made);

    // A working set, a queue and a cache of bounded size all drop as they go. So only what has
    // outlived everything that the line dropped meanwhile is surplus.
    let is_dropped =
        |piece: &&&Allocation| piece.state == State::Cached && piece.held_until <= last_made;
    let longest = known
        .iter()
        .filter(is_dropped)
        .map(|piece| piece.held_until.since(piece.made))
        .max()
        .unwrap_or(0);
    let stays = |piece: &Allocation| {
        piece.state != State::Cached
            || piece.held_until.since(last_made) > 0
                && piece.held_until.since(piece.made) > 2 * longest
    };
    let kept: Vec<_> = known.iter().copied().filter(|piece| stays(piece)).collect();
    let surplus = &kept[..kept.partition_point(|piece| last_made.since(piece.made) >= longest)];
    let all_steps = steps(surplus);
    let steps = of_loop(&all_steps);
    let pile = |verdict, excuse, steps: &[Step], confidence| Pile {
        verdict,
        excuse,
        steps: steps.to_vec(),
        reader: None,
        confidence,
    };

    let Some((first, last)) =
        steps.first().zip(steps.last()).filter(|_| piles_up(steps, longest, last_made, setting))
    else {
        if let Some(steps) = one_growing(&all, setting) {
            return pile(
                Verdict::History,
                Some(NotLeakReason::OneArray),
                &steps,
                Confidence::Medium,
            );
        }
        let left = self::steps(
            &kept.iter().copied().filter(|piece| piece.state != State::Cached).collect::<Vec<_>>(),
        );
        let is_late = |step: &Step| end.since(step.tick) <= end.0 / 3;
        return match steps {
            [_, .., last]
                if steps.len() < LEAK_STEPS
                    && is_late(last)
                    && bytes(&steps[1..]) >= setting.least
                    && share(surplus, |piece| piece.state == State::Held) > 0.5 =>
            {
                pile(Verdict::Growth, Some(NotLeakReason::FewSteps), steps, Confidence::Low)
            }
            _ if bytes(&left) >= setting.least => {
                pile(Verdict::Plateau, None, &left, Confidence::Low)
            }
            _ => pile(Verdict::Level, None, &left, Confidence::Low),
        };
    };
    let pile_of = &surplus[surplus.partition_point(|piece| piece.made < first.tick)..];
    let length = last.tick.since(first.tick);
    let early = &pile_of[..pile_of.len().div_ceil(2)];
    let is_read_late = |piece: &Allocation| {
        piece.read.is_some_and(|(read, _)| last.tick.since(read) < length / 4 + 1)
    };
    let read_late = share(early, is_read_late);
    let reader = early[early.len() / 2].read.and_then(|read| read.1);
    let host_reads =
        setting.host_reads.len() - setting.host_reads.partition_point(|&tick| tick <= last_made);
    let ends_early = end.since(last_made) > (end.0 / 5).max(3 * length / steps.len() as u32);
    let is_brief = length < end.0 / 10;
    let excuse = if read_late > 0.5 {
        Some(NotLeakReason::ReadLater(
            early.iter().find(|piece| is_read_late(piece)).and_then(|piece| piece.read?.1),
        ))
    } else if host_reads >= LEAK_STEPS.max(steps.len() / 2) {
        Some(NotLeakReason::ReadOnHost)
    } else if share(early, |piece| {
        piece.state == State::Cached && end.since(piece.held_until) > end.0 / 20
    }) > 0.5
    {
        Some(NotLeakReason::DroppedLater)
    } else if share(early, |piece| piece.state == State::Unknown) > 0.5 && !never_drops {
        Some(NotLeakReason::MaybeCached)
    } else {
        ends_early.then_some(NotLeakReason::LoopEnds).or(is_brief.then_some(NotLeakReason::Brief))
    };
    let mut promises: Vec<_> = early.iter().map(|piece| piece.confidence).collect();
    promises.sort_unstable();
    let is_clear = read_late < 0.1
        && steps.len() >= 2 * LEAK_STEPS
        && length >= end.0 / 2
        && end.since(last_made) <= (end.0 / 10).max(2 * length / steps.len() as u32);
    let confidence = promises[promises.len() / 4].min(if is_clear {
        Confidence::High
    } else {
        Confidence::Medium
    });
    let verdict = match excuse {
        None => Verdict::Leak,
        // Inputs that are loaded at the start are no growth.
        _ if is_brief && ends_early => Verdict::Plateau,
        Some(NotLeakReason::Brief | NotLeakReason::MaybeCached) => Verdict::Growth,
        Some(_) => Verdict::History,
    };
    let confidence =
        if verdict == Verdict::Leak { confidence } else { confidence.min(Confidence::Medium) };
    Pile { reader, ..pile(verdict, excuse, steps, confidence) }
}

/// Whether `steps` are many, go on for as long as their line does, and raise what the memory holds.
fn piles_up(
    steps: &[Step],
    longest_life: u32,
    last_made: LaunchIndex,
    setting: &LeakContext,
) -> bool {
    let [first, second, .., before_last, last] = steps else { return false };
    let length = last.tick.since(first.tick);
    let pause = length / (steps.len() as u32 - 1);
    let goes_on =
        last_made.since(last.tick).saturating_sub(longest_life) <= (length / 4).max(3 * pause);
    // A cache of results that fills ever more slowly gains little in its second half.
    let late = steps
        .iter()
        .filter(|step| last_made.since(step.tick) <= last_made.since(first.tick) / 2)
        .count();
    // A line that replaces another's arrays one by one holds ever more, and the program does not.
    let gain = setting.floor(before_last, last) - setting.floor(first, second);
    steps.len() >= LEAK_STEPS
        && bytes(steps) >= setting.least
        && longest_life <= length
        && goes_on
        && late * 6 >= steps.len()
        && gain >= bytes(&steps[1..steps.len() - 1]) / 2
}

/// The steps in which arrays were dropped whose fields no later one took, if that goes on.
pub fn cache(abandoned: &[Allocation], setting: &LeakContext) -> Option<Vec<Step>> {
    let steps = steps(&abandoned.iter().collect::<Vec<_>>());
    let length = steps.last()?.tick.since(steps.first()?.tick);
    (steps.len() >= LEAK_STEPS && length >= setting.end.0 / 2 && bytes(&steps) >= setting.least)
        .then_some(steps)
}

#[cfg(test)]
mod tests {
    use super::*;

    const END: u32 = 400;

    /// An array that is made in step `step` of 40, and dropped after `life` steps.
    fn piece(step: u32, life: Option<u32>) -> Allocation {
        let until = life.map(|life| 10 * (step + life) + 1).filter(|&until| until < END);
        Allocation {
            bytes: Bytes(1000),
            made: LaunchIndex(10 * step),
            time: Nanos(step.into()),
            read: Some((LaunchIndex(10 * step + 2), None)),
            held_until: LaunchIndex(until.unwrap_or(END)),
            state: if until.is_some() { State::Cached } else { State::Held },
            confidence: Confidence::High,
        }
    }

    fn judged(pieces: impl Iterator<Item = Allocation>) -> (Verdict, Option<NotLeakReason>) {
        let pieces: Vec<_> = pieces.collect();
        let pile = judge(&pieces, &LeakContext::new(pieces.iter(), LaunchIndex(END), Bytes(100)));
        (pile.verdict, pile.excuse)
    }

    #[test]
    fn what_is_kept_from_every_step_or_every_fifth_is_a_leak() {
        assert_eq!(judged((0..40).map(|step| piece(step, None))), (Verdict::Leak, None));
        assert_eq!(
            judged((0..40).map(|step| piece(step, Some(1).filter(|_| step % 5 != 0)))),
            (Verdict::Leak, None)
        );
    }

    #[test]
    fn a_queue_is_none_however_long() {
        for life in [1, 8, 36] {
            assert_eq!(
                judged((0..40).map(|step| piece(step, Some(life)))),
                (Verdict::Plateau, None),
                "{life}"
            );
        }
    }

    #[test]
    fn a_batch_that_was_flushed_before_is_none() {
        assert_eq!(
            judged((0..40).map(|step| piece(step, Some(22 - step % 22)))).0,
            Verdict::Plateau
        );
    }

    #[test]
    fn a_pile_that_is_read_or_dropped_later_is_growth() {
        let read =
            |step| Allocation { read: Some((LaunchIndex(END - 1), None)), ..piece(step, None) };
        assert_eq!(
            judged((0..39).map(read)),
            (Verdict::History, Some(NotLeakReason::ReadLater(None)))
        );
        assert_eq!(
            judged((0..20).map(|step| piece(step, Some(20 - step)))),
            (Verdict::History, Some(NotLeakReason::DroppedLater))
        );
    }

    #[test]
    fn an_array_that_is_copied_into_an_ever_larger_one_is_growth() {
        let larger = |step| Allocation {
            bytes: Bytes(1000) * i64::from(step + 1),
            read: Some((LaunchIndex(10 * step + 10), None)),
            ..piece(step, Some(1))
        };
        assert_eq!(judged((0..40).map(larger)), (Verdict::History, Some(NotLeakReason::OneArray)));
    }

    #[test]
    fn a_line_that_replaces_the_arrays_of_another_is_none() {
        let new: Vec<_> = (0..40).map(|step| piece(step, None)).collect();
        let old: Vec<_> = (0..40).map(|step| piece(0, Some(step))).collect();
        let setting = LeakContext::new(old.iter().chain(&new), LaunchIndex(END), Bytes(100));
        assert_eq!(judge(&new, &setting).verdict, Verdict::Plateau);
    }
}
