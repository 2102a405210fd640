//! Infers the program's main loop from the order of its launches, where no recorder has stated it.
//!
//! Each launch has a *name*, a number that stands for its task and its place in the program. A loop
//! shows as names that recur, but seldom as an exact period: inner loops vary in length, helpers are
//! called from several places, and some turns also write output. So the sequence is cut at a
//! *marker*, a name or a pair of names, and the pieces are compared as sets. A marker gives a loop
//! if most pieces have the same names, which are the loop's *usual* ones.
//!
//! In `S A B B B C A B B C A B B B C`, both `B` and `A` give loops, of 8 and 3 turns. Loops are
//! tried from the most turns to the fewest, and each replaces the one before unless its own launches
//! only come now and then, which [`super::nesting`] decides. Here the loop of `A` wins.
//!
//! Markers that recur together give the same loop, so only one of them is tried. Each try takes one
//! pass over the launches, and the number of tries is limited.

use std::cmp::Reverse;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::nesting::{self, Nesting};
use super::work::{Weight, Work};
use crate::model::statistics::{Middle, median};
use crate::model::{Nanos, Percent, parameters};

parameters! {
    /// Two turns may be a function that is called twice.
    min_turns: usize = 3,
    /// A loop whose launches all come from one line needs this many turns, since one long
    /// expression can repeat an operation several times. With other launches among its turns it
    /// needs twice as many, since that expression may be in a function that is called twice. With
    /// under half of the program's launches it needs four times as many.
    min_turns_on_one_line: usize = 8,
    /// A loop that has under half of the launches must take this much of all the work, with set-up
    /// and warm-up.
    min_share_of_work: Percent = Percent(10),
    /// A launch is usual if more than this share of the turns has it. One of two branches that take
    /// turns is not.
    min_usual: Percent = Percent(60),
    /// Only this many ways to cut the launches are tried, which keeps the time linear.
    max_tries: usize = 48,
}

/// What is known of the launches with one name.
#[derive(Clone, Copy, Debug, Default)]
pub struct Name {
    /// A number for their source line, if they have one.
    pub line: Option<u32>,
    /// Whether they hand a value to the program's own thread.
    pub is_read: bool,
}

/// A program's launches, in order.
#[derive(Debug, Default)]
pub struct Sequence {
    /// For each launch, the position of its name in `names`.
    pub launches: Vec<u32>,
    /// For each launch, by how much it moved the end of the work on.
    pub times: Vec<Nanos>,
    pub names: Vec<Name>,
    /// Whether the log ends before the program did.
    pub is_cut: bool,
}

#[derive(Clone, Debug)]
pub struct Loop {
    /// Where each turn starts, and then where the last one ends.
    pub edges: Vec<usize>,
    /// For each name, whether most turns have it.
    pub is_usual: Vec<bool>,
    /// How many markers come once in each turn.
    markers: usize,
    /// Whether its marker occurs nowhere else.
    is_exact: bool,
    /// Whether it may as well be the inner loop of another.
    is_in_doubt: bool,
}

impl Loop {
    /// The loop with these edges.
    pub fn with_edges(sequence: &Sequence, edges: Vec<usize>) -> Self {
        Self {
            is_usual: usual_names(sequence, &edges),
            edges,
            markers: 1,
            is_exact: true,
            is_in_doubt: false,
        }
    }

    /// Whether it is a better cut of one loop than `other`.
    fn is_better_than(&self, other: &Self) -> bool {
        match self.turns() == other.turns() {
            true => (self.is_exact, self.markers) > (other.is_exact, other.markers),
            false => self.markers > other.markers,
        }
    }

    pub fn turns(&self) -> usize {
        self.edges.len() - 1
    }

    pub fn extent(&self) -> Range<usize> {
        self.edges[0]..self.edges[self.turns()]
    }

    /// The names that most turns have.
    pub fn usual<'a>(&'a self, sequence: &'a Sequence) -> impl Iterator<Item = &'a Name> + Clone {
        sequence.names.iter().zip(&self.is_usual).filter(|(_, usual)| **usual).map(|(name, _)| name)
    }

    /// Whether its usual launches come from one line or, without lines, run one task.
    pub fn is_on_one_line(&self, sequence: &Sequence) -> bool {
        let mut lines = self.usual(sequence).map(|name| name.line);
        let first = lines.next().flatten();
        lines.all(|line| line.is_some() && line == first)
    }
}

/// What the launches can be cut at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Marker {
    /// The first of some launches in a row with this name.
    First(u32),
    /// Each launch with this name.
    Each(u32),
    /// A launch with the second name, after one with the first.
    Pair(u32, u32),
}

impl Marker {
    fn at(launches: &[u32], at: usize) -> impl Iterator<Item = Self> {
        let (name, previous) = (launches[at], at.checked_sub(1).map(|before| launches[before]));
        let first = (previous != Some(name)).then_some(Self::First(name));
        let pair = previous.map(|previous| Self::Pair(previous, name));
        [first, Some(Self::Each(name)), pair].into_iter().flatten()
    }

    fn name(self) -> u32 {
        let (Self::First(name) | Self::Each(name) | Self::Pair(_, name)) = self;
        name
    }
}

/// A marker with where it occurs, and how many others occur together with it.
#[derive(Clone, Copy, Debug)]
struct Candidate {
    marker: Marker,
    count: usize,
    first: usize,
    second: usize,
    last: usize,
    markers: usize,
}

/// One marker from each set of markers that take turns, and so occur equally often.
fn candidates(launches: &[u32]) -> Vec<Candidate> {
    let mut found = FxHashMap::default();
    for at in 0..launches.len() {
        for marker in Marker::at(launches, at) {
            let new = Candidate { marker, count: 0, first: at, second: at, last: at, markers: 1 };
            let known = found.entry(marker).or_insert(new);
            known.count += 1;
            known.last = at;
            if known.count == 2 {
                known.second = at;
            }
        }
    }
    let mut all =
        Vec::from_iter(found.into_values().filter(|one| one.count >= PARAMETERS.min_turns));
    all.sort_unstable_by_key(|one| (one.count, one.first, one.marker));
    all.dedup_by(|next, kept| {
        let together = next.count == kept.count && next.first < kept.second;
        kept.markers += usize::from(together);
        together
    });
    all
}

/// Calls `visit` with the position of each of the pieces between `cuts`, and each distinct name in it.
fn each_name(sequence: &Sequence, cuts: &[usize], mut visit: impl FnMut(usize, usize)) {
    let mut last_piece = vec![usize::MAX; sequence.names.len()];
    for (piece, ends) in cuts.windows(2).enumerate() {
        for &name in &sequence.launches[ends[0]..ends[1]] {
            if std::mem::replace(&mut last_piece[name as usize], piece) != piece {
                visit(piece, name as usize);
            }
        }
    }
}

/// For each name, whether most of the pieces between `cuts` have it, and at least two.
fn usual_names(sequence: &Sequence, cuts: &[usize]) -> Vec<bool> {
    let mut pieces = vec![0; sequence.names.len()];
    each_name(sequence, cuts, |_, name| pieces[name] += 1);
    let limit = PARAMETERS.min_usual.of(cuts.len() as i64 - 1).max(1);
    pieces.into_iter().map(|count| count > limit).collect()
}

/// Whether more than half of the pieces between `cuts` are the very same launches.
pub fn are_mostly_equal(launches: &[u32], cuts: &[usize]) -> bool {
    let mut counts = FxHashMap::<&[u32], usize>::default();
    cuts.windows(2).for_each(|ends| *counts.entry(&launches[ends[0]..ends[1]]).or_default() += 1);
    counts.into_values().any(|count| 2 * count >= cuts.len())
}

/// What tells a turn of a loop from other launches.
struct Turns<'a> {
    is_usual: &'a [bool],
    usual: usize,
    /// The names that every turn between the first and the last has.
    required: Vec<u32>,
}

impl<'a> Turns<'a> {
    fn new(sequence: &Sequence, cuts: &[usize], is_usual: &'a [bool]) -> Self {
        let (middle, mut pieces) = (&cuts[1..cuts.len() - 1], vec![0; is_usual.len()]);
        each_name(sequence, middle, |_, name| pieces[name] += 1);
        let is_required = |&name: &u32| {
            let name = name as usize;
            is_usual[name] && pieces[name] + 1 == middle.len()
        };
        let required = (0..is_usual.len() as u32).filter(is_required).collect();
        Self { is_usual, usual: is_usual.iter().filter(|&&usual| usual).count(), required }
    }

    /// Whether some launches have most of the usual names.
    fn is_begun(&self, launches: &[u32]) -> bool {
        let usual = launches.iter().filter(|&&name| self.is_usual[name as usize]);
        2 * FxHashSet::from_iter(usual).len() > self.usual
    }

    fn is_whole(&self, launches: &[u32]) -> bool {
        let names = FxHashSet::from_iter(launches);
        self.is_begun(launches) && self.required.iter().all(|name| names.contains(name))
    }
}

/// The loop that a marker gives, if the pieces between its occurrences are alike.
fn loop_at(sequence: &Sequence, candidate: &Candidate) -> Option<Loop> {
    let (launches, marker) = (&sequence.launches[..], candidate.marker);
    let is_marker = |&at: &usize| {
        launches[at] == marker.name() && Marker::at(launches, at).any(|m| m == marker)
    };
    let all_cuts: Vec<_> = (candidate.first..=candidate.last).filter(is_marker).collect();
    let is_usual = usual_names(sequence, &all_cuts);
    let turns = Turns::new(sequence, &all_cuts, &is_usual);

    // The marker may be in a helper that set-up or the final output calls too.
    let is_whole = |piece: &[usize]| turns.is_whole(&launches[piece[0]..piece[1]]);
    let mut first = all_cuts.windows(2).position(is_whole)?;
    // The first turn may skip something in its middle, as under `if step > 0`.
    if let [.., start, stop, next] = all_cuts[..first + 2] {
        let ends_alike = launches[stop - 1] == launches[next - 1];
        let piece = &launches[start..stop];
        let is_in_loop = piece.iter().all(|&name| is_usual[name as usize]);
        first -= usize::from(ends_alike && is_in_loop && turns.is_begun(piece));
    }
    let cuts = &all_cuts[first..=all_cuts.windows(2).rposition(is_whole)? + 1];
    let inside = &launches[cuts[0]..*cuts.last()?];
    let usual_inside = inside.iter().filter(|&&name| is_usual[name as usize]).count();
    // A few turns may have a long loop of their own, so each turn has one vote.
    let is_mostly_usual = |piece: &&[usize]| {
        let piece = &launches[piece[0]..piece[1]];
        2 * piece.iter().filter(|&&name| is_usual[name as usize]).count() > piece.len()
    };
    if 2 * cuts.windows(2).filter(is_mostly_usual).count() < cuts.len() {
        return None;
    }

    // The last turn may end early, with a `break`. But a helper of set-up may also follow the loop.
    let mut edges = turn_edges(sequence, cuts, &is_usual)?;
    let last = &launches[edges[edges.len() - 2]..edges[edges.len() - 1]];
    let has_set_up = launches[cuts[0]..cuts[1]].iter().any(|&name| !is_usual[name as usize]);
    if !turns.is_begun(last) || first > 0 && !turns.is_whole(last) {
        edges.pop();
    } else if has_set_up && !turns.is_whole(last) {
        // The first piece spans from a helper in set-up into the loop. Another marker does better.
        return None;
    }
    // A marker that joins two turns does not occur before the first.
    let before = &launches[..edges[0]];
    let start = before.iter().rposition(|&name| !is_usual[name as usize]).map_or(0, |at| at + 1);
    if FxHashSet::from_iter(&before[start..]).len() == turns.usual {
        edges.insert(0, start);
    }
    let is_exact = edges.len() - 1 == candidate.count;
    let found = Loop { edges, is_usual, markers: candidate.markers, is_exact, is_in_doubt: false };
    let is_interrupted = inside.iter().any(|&name| !found.is_usual[name as usize]);
    let min_turns = match found.is_on_one_line(sequence) {
        false => PARAMETERS.min_turns,
        true if 2 * usual_inside <= launches.len() => 4 * PARAMETERS.min_turns_on_one_line,
        true if is_interrupted => 2 * PARAMETERS.min_turns_on_one_line,
        true => PARAMETERS.min_turns_on_one_line,
    };
    (found.turns() >= min_turns).then_some(found)
}

/// Moves each cut back to the start of its turn, and adds the end of the last turn.
///
/// The marker may come anywhere in a turn. What comes before it in a turn is what comes before its
/// first occurrence, and is missing after its last.
fn turn_edges(sequence: &Sequence, cuts: &[usize], is_usual: &[bool]) -> Option<Vec<usize>> {
    let launches = &sequence.launches[..];
    let (first, last) = (*cuts.first()?, *cuts.last()?);
    let name_set = |launches: &[u32]| {
        let mut has = vec![false; sequence.names.len()];
        launches.iter().for_each(|&name| has[name as usize] = true);
        has
    };
    let mut lengths: Vec<_> = cuts.windows(2).map(|ends| ends[1] - ends[0]).collect();
    let length = median(&mut lengths, Middle::Lower)?;
    let in_loop = name_set(&launches[first..last]);
    let tail = launches[last..].iter().take_while(|&&name| in_loop[name as usize]).count();
    let may_lead = |&&name: &&u32| is_usual[name as usize] && name != launches[first];
    let mut head = launches[..first].iter().rev().take_while(may_lead).count();
    let is_fixed = 2 * lengths.iter().filter(|&&other| other == length).count() > lengths.len();
    if is_fixed {
        // Set-up may end with a helper that each turn ends with. Then the last turn is whole without it.
        let backwards = launches[..first].iter().rev().zip(launches[..last].iter().rev());
        let is_plain = launches[last..last + tail].iter().all(|&name| is_usual[name as usize]);
        let missing = length.saturating_sub(if is_plain && !sequence.is_cut { tail } else { 1 });
        head = backwards.take(missing).take_while(|(a, b)| a == b).count();
    }

    let leads = name_set(&launches[first - head..first]);
    let start = |(from, cut): (usize, usize)| {
        let before = launches[from..cut].iter().rev().take_while(|&&name| leads[name as usize]);
        cut - before.take(if is_fixed { head } else { usize::MAX }).count()
    };
    let froms = [first - head].into_iter().chain(cuts.iter().map(|cut| cut + 1));
    let starts = froms.zip(cuts.iter().copied()).map(start);
    Some(starts.chain([last + tail.max(1)]).collect())
}

/// The outermost loop that holds most of the work, unless the order leaves it open.
pub fn main_loop(sequence: &Sequence) -> Option<Loop> {
    let candidates = candidates(&sequence.launches);
    let find = |weight: Weight| outermost(sequence, &candidates, weight);
    Work::new(sequence).choose(find, Loop::extent).filter(|found| !found.is_in_doubt)
}

/// The outermost loop whose launches have more than half of the `weight` of all.
fn outermost(sequence: &Sequence, candidates: &[Candidate], weight: Weight) -> Option<Loop> {
    let total = weight(0..sequence.launches.len());
    // With three turns, the first and last occurrence of a marker enclose only two of them.
    let mut tries: Vec<_> =
        candidates.iter().filter(|one| weight(one.first..one.last + 1) >= total / 4).collect();
    tries.sort_by_key(|one| Reverse(one.markers));
    tries.truncate(PARAMETERS.max_tries);
    tries.sort_by_key(|one| Reverse(one.count));
    let loops = tries.into_iter().filter_map(|candidate| loop_at(sequence, candidate));

    let mut is_occasional = vec![false; sequence.names.len()];
    let mut choose = |inner: Loop, outer: Loop| match nesting::between(
        sequence,
        &inner,
        &outer,
        &mut is_occasional,
    ) {
        Nesting::Outer => outer,
        Nesting::Same if outer.is_better_than(&inner) => outer,
        Nesting::Unknown => Loop { is_in_doubt: true, ..inner },
        Nesting::Same | Nesting::Occasional => inner,
    };
    let found = loops.filter(|one| weight(one.extent()) > total / 2).reduce(&mut choose)?;
    Some(match around(sequence, &found) {
        Some(outer) => choose(found, outer),
        None => around_while(sequence, &found).unwrap_or(found),
    })
}

/// The loop that runs `inner` again and again, if that tests a value at its top, as
/// `while error() > limit` does. Each run then ends with a turn that has nothing but the test.
fn around_while(sequence: &Sequence, inner: &Loop) -> Option<Loop> {
    let turn = |ends: &[usize]| &sequence.launches[ends[0]..ends[1]];
    let (first, last) = (turn(&inner.edges), turn(&inner.edges[inner.turns() - 1..]));
    let is_read = |&name: &u32| sequence.names[name as usize].is_read;
    let is_test =
        last.len() < first.len() && first.starts_with(last) && last.last().is_some_and(is_read);
    let ends = inner.edges.windows(2).filter(|ends| turn(ends) == last).map(|ends| ends[1]);
    let edges: Vec<_> = [inner.edges[0]].into_iter().chain(ends).collect();
    let is_loop = is_test && edges.len() > PARAMETERS.min_turns && 2 * edges.len() <= inner.turns();
    is_loop.then(|| Loop::with_edges(sequence, edges))
}

/// The loop whose turns each end with an unusual turn of `inner`, if they are equal. A recursion, as
/// in multigrid, repeats every name and pair of names, so that no marker gives that loop.
pub fn around(sequence: &Sequence, inner: &Loop) -> Option<Loop> {
    let is_unusual = |turn: &&[usize]| {
        sequence.launches[turn[0]..turn[1]].iter().any(|&name| !inner.is_usual[name as usize])
    };
    let ends = inner.edges.windows(2).filter(is_unusual).map(|turn| turn[1]);
    let edges: Vec<_> = [inner.edges[0]].into_iter().chain(ends).collect();
    let is_loop = edges.len() > PARAMETERS.min_turns
        && edges.last() == inner.edges.last()
        && are_mostly_equal(&sequence.launches, &edges);
    is_loop.then(|| Loop::with_edges(sequence, edges))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of turns, and the first of them. Each letter is a launch on a line of its own, and
    /// `r` is a read.
    fn found(program: &str) -> Option<(usize, &str)> {
        let name = |code: u32| Name { line: Some(code), is_read: code == u32::from(b'r') };
        let sequence = Sequence {
            launches: program.bytes().map(u32::from).collect(),
            times: vec![Nanos::millis(1); program.len()],
            names: (0..128).map(name).collect(),
            ..Sequence::default()
        };
        main_loop(&sequence).map(|one| (one.turns(), &program[one.edges[0]..one.edges[1]]))
    }

    fn turns(count: usize, turn: impl Fn(usize) -> String) -> String {
        (0..count).map(turn).collect()
    }

    #[test]
    fn set_up_and_output_are_no_part_of_the_loop() {
        assert_eq!(found(&format!("SSSST{}UV", "abc".repeat(9))), Some((9, "abc")));
    }

    #[test]
    fn a_program_without_a_loop_has_none() {
        for program in ["", "a", "abcdefgh", "aaaa", "abcXabcY", "hAAhBChDEFhG", "XaaaaaYaaaaaZ"] {
            assert_eq!(found(program), None, "{program}");
        }
    }

    #[test]
    fn one_launch_can_be_a_turn() {
        assert_eq!(found(&format!("S{}T", "a".repeat(30))), Some((30, "a")));
    }

    #[test]
    fn a_turn_may_have_each_name_twice() {
        assert_eq!(found(&"abacbc".repeat(7)), Some((7, "abacbc")));
        assert_eq!(found(&"aabab".repeat(7)), Some((7, "aabab")));
    }

    #[test]
    fn the_outer_of_two_loops_is_chosen() {
        let fixed = format!("P{}E", "abc".repeat(10));
        assert_eq!(found(&fixed.repeat(6)), Some((6, &*fixed)));
        let varying = turns(12, |turn| format!("{}E", "ab".repeat(5 + turn * 7 % 4)));
        assert_eq!(found(&varying), Some((12, "abababababE")));
        let single_launches = format!("{}{}", "f".repeat(8), "u".repeat(8));
        assert_eq!(found(&single_launches.repeat(30)), Some((30, &*single_launches)));
    }

    #[test]
    fn output_now_and_then_is_no_outer_loop() {
        for (count, period, phase) in
            [(100, 10, 9), (100, 10, 0), (24, 5, 4), (101, 25, 0), (31, 3, 0)]
        {
            for (before, after) in [("abcd", ""), ("ab", "cd"), ("", "abcd")] {
                let output = |turn| if turn % period == phase { "Or" } else { "" };
                let program = turns(count, |turn| format!("{before}{}{after}", output(turn)));
                assert_eq!(found(&program).map(|one| one.0), Some(count), "{program}");
            }
        }
    }

    #[test]
    fn branches_and_inner_loops_that_change_with_the_turn_leave_it_one_turn() {
        let branches = turns(30, |turn| format!("ab{}cd", ["X", "Y"][turn % 2]));
        assert_eq!(found(&branches), Some((30, "abXcd")));
        assert_eq!(
            found(&turns(24, |turn| format!("no{}", "ab".repeat((turn + 1) % 5)))),
            Some((24, "noab"))
        );
    }

    #[test]
    fn a_long_loop_in_a_few_turns_is_not_the_main_loop() {
        for length in [20, 900] {
            let check = |turn| "xr".repeat(if turn % 100 == 0 { length } else { 0 });
            let program = turns(120, |turn| format!("abc{}def", check(turn)));
            assert_eq!(found(&program).map(|one| one.0), Some(120), "{length}");
        }
    }

    #[test]
    fn a_branch_on_data_is_no_outer_loop() {
        let program = |taken: &str| {
            String::from_iter(taken.chars().map(|it| if it == '1' { "abcrXY" } else { "abcr" }))
        };
        assert_eq!(found(&program("1101001010")).map(|one| one.0), Some(10));
        // An inner loop of 1 to 3 turns, followed by `XY`, launches the very same.
        assert_eq!(found(&program("1101001001")), None);
    }

    #[test]
    fn a_while_loop_can_be_all_that_a_turn_has() {
        let program = turns(14, |turn| format!("{}abr", "abrcd".repeat(3 + turn * 5 % 4)));
        assert_eq!(found(&program), Some((14, "abrcdabrcdabrcdabr")));
    }

    #[test]
    fn a_recursion_is_one_turn() {
        let cycle = format!("{}ab{}ab", "abD".repeat(4), "abU".repeat(4));
        assert_eq!(found(&cycle.repeat(8)), Some((8, &*cycle)));
    }

    #[test]
    fn two_kinds_of_output_may_have_different_periods() {
        let output = |turn, period, name| if turn % period == 0 { name } else { "" };
        let program =
            turns(90, |turn| format!("abc{}{}", output(turn, 5, "r"), output(turn, 20, "C")));
        assert_eq!(found(&program).map(|one| one.0), Some(90));
    }

    #[test]
    fn a_helper_outside_the_loop_is_no_turn() {
        assert_eq!(found(&format!("ShijT{}hijU", "ahij".repeat(9))), Some((9, "ahij")));
        assert_eq!(found(&format!("hijhij{}", "ahij".repeat(60))), Some((60, "ahij")));
    }

    #[test]
    fn the_first_and_the_last_turn_may_be_short() {
        assert_eq!(found(&format!("Sabde{}", "abcde".repeat(9))), Some((10, "abde")));
        assert_eq!(found(&format!("S{}abcT", "abcde".repeat(9))), Some((10, "abcde")));
    }

    #[test]
    fn of_two_loops_in_a_row_the_longer_is_chosen() {
        assert_eq!(found(&("ab".repeat(20) + &"cdef".repeat(20))), Some((20, "cdef")));
    }

    #[test]
    fn the_edges_of_any_sequence_are_in_order() {
        let mut state = 1u64;
        let mut random = |below: u64| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 33) % below
        };
        for _ in 0..3000 {
            let (length, names) = (random(60) as usize, 1 + random(5));
            let sequence = Sequence {
                launches: (0..length).map(|_| random(names) as u32).collect(),
                times: (0..length).map(|_| Nanos(random(9) as i64)).collect(),
                names: vec![Name::default(); names as usize],
                is_cut: random(2) == 0,
            };
            if let Some(Loop { edges, .. }) = main_loop(&sequence) {
                assert!(
                    edges.is_sorted_by(|a, b| a < b) && edges.last() <= Some(&length),
                    "{sequence:?}"
                );
            }
        }
    }
}
