//! Tells an outer loop from work that one loop does now and then.
//!
//! `for t: (for 10: B); X` and `for t: B; if t % 10 == 9: X` issue the very same launches. But most
//! programs give themselves away. An outer loop's own launches come in every turn, so some come
//! before the inner loop first starts, or after it last ends. Its inner loop may vary in length,
//! and is never left unfinished. Output comes at a fixed period that need not fit the loop's ends.
//! Where both readings fit a fixed period, `X` is taken for output if it is small or reads a value.
//! Where they fit a few turns at a time, as a branch on data gives, the loop is not known.

use super::loops::{Loop, Sequence, are_mostly_equal, around};
use crate::model::parameters;
use crate::model::statistics::{Middle, median};

parameters! {
    /// What comes after fewer turns than this belongs to an outer loop: the stages of a Runge-Kutta
    /// step, or a sweep along each axis.
    min_period: usize = 5,
    /// The same for a loop on one line, which may be one long expression.
    min_period_on_one_line: usize = 10,
    /// Launches that read a value are output if they come from no more lines than this.
    max_output_lines: usize = 3,
}

/// What a loop of fewer turns is to one of more turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nesting {
    /// The same loop, cut at a marker that a few turns lack or have twice.
    Same,
    /// A loop around it.
    Outer,
    /// Only launches that the other loop makes now and then.
    Occasional,
    /// Either of those two.
    Unknown,
}

/// How the outer loop's own launches interrupt the inner loop.
struct Interruptions {
    /// How many turns of the inner loop come before the first, between each two, and after the last.
    turns: Vec<usize>,
    /// How many launches they have in all.
    launches: usize,
    /// Whether some come before the inner loop's first turn, and others after its last.
    are_on_both_sides: bool,
    /// Whether most of them come in the middle of an inner turn, which then ends like any other.
    are_inside_turns: bool,
}

impl Interruptions {
    fn new(sequence: &Sequence, inner: &Loop, outer: &Loop, is_own: &[bool]) -> Self {
        let (inside, around) = (inner.extent(), outer.extent());
        let own_in = |from: usize, to: usize| {
            sequence.launches[from..to.max(from)].iter().filter(|&&name| is_own[name as usize])
        };
        let before: Vec<_> = own_in(around.start, inside.start).collect();
        let mut turns = vec![0; 1 + usize::from(!before.is_empty())];
        let mut ends = inner.edges.clone();
        ends[inner.turns()] = inside.end.max(around.end);
        let turn_of = |ends: &[usize]| &sequence.launches[ends[0]..ends[1]];
        let is_own_name = |&name: &u32| is_own[name as usize];
        let usual_end =
            ends.windows(2).map(turn_of).filter_map(<[u32]>::last).find(|name| !is_own_name(name));
        let (mut interrupted, mut in_middle) = (0, 0);
        for turn in ends.windows(2).map(turn_of) {
            turns.last_mut().into_iter().for_each(|count| *count += 1);
            if turn.iter().any(is_own_name) {
                turns.push(0);
                interrupted += 1;
                in_middle += usize::from(turn.last() == usual_end && turn.first() != usual_end);
            }
        }
        let mut after = own_in(ends[inner.turns() - 1], around.end);
        Self {
            are_on_both_sides: !before.is_empty() && after.next().is_some_and(|n| n != before[0]),
            are_inside_turns: 2 * in_middle > interrupted,
            launches: own_in(around.start, around.end).count(),
            turns,
        }
    }
}

/// What `outer` is to `inner`. `is_occasional` has the names that were already found to come now
/// and then, and gains those of `outer` if they do too.
pub fn between(
    sequence: &Sequence,
    inner: &Loop,
    outer: &Loop,
    is_occasional: &mut [bool],
) -> Nesting {
    if 4 * inner.turns() < 7 * outer.turns() {
        return Nesting::Same;
    }
    let is_own =
        |name: usize| outer.is_usual[name] && !inner.is_usual[name] && !is_occasional[name];
    let is_own: Vec<_> = (0..sequence.names.len()).map(is_own).collect();
    if !is_own.contains(&true) {
        // It has no launches of its own, so only their exact order can show it. That is so where a
        // turn calls a helper a few times, or has a long expression.
        let has_output = outer.is_usual.iter().zip(&*is_occasional).any(|(&a, &b)| a && b);
        let is_short = (inner.turns() + outer.turns() / 2) / outer.turns() < PARAMETERS.min_period;
        let may_recur = inner.is_on_one_line(sequence) || is_short;
        let is_outer =
            !has_output && may_recur && are_mostly_equal(&sequence.launches, &outer.edges);
        return if is_outer { Nesting::Outer } else { Nesting::Occasional };
    }
    match is_outer_loop(sequence, inner, outer, &is_own) {
        Some(true) => return Nesting::Outer,
        None => return Nesting::Unknown,
        Some(false) => {}
    }
    is_occasional.iter_mut().zip(is_own).for_each(|(known, is_own)| *known |= is_own);
    Nesting::Occasional
}

fn is_outer_loop(sequence: &Sequence, inner: &Loop, outer: &Loop, is_own: &[bool]) -> Option<bool> {
    let own = || sequence.names.iter().zip(is_own).filter(|(_, own)| **own).map(|(name, _)| name);
    let mut lines: Vec<_> = own().filter_map(|name| name.line).collect();
    lines.sort_unstable();
    lines.dedup();
    let mut inner_lines = inner.usual(sequence).filter_map(|name| name.line);
    let shares_a_line = inner_lines.any(|line| lines.binary_search(&line).is_ok());

    let found = Interruptions::new(sequence, inner, outer, is_own);
    let &[head, ref middle @ .., tail] = &found.turns[..] else { return Some(true) };
    // Each interrupts the other with many turns in a row, so one is a loop in a branch of the other.
    if 2 * found.turns.len() <= outer.turns() {
        return Some(outer.extent().len() > inner.extent().len());
    }
    let comes_in_several_places = 2 * middle.len() > 3 * outer.turns();
    let Some(period) = median(&mut middle.to_vec(), Middle::Lower) else { return Some(true) };
    // Where a turn on one line starts is a guess, and so is what lies inside it.
    if found.are_inside_turns && !shares_a_line && !inner.is_on_one_line(sequence) {
        return Some(false);
    }
    if shares_a_line || found.are_on_both_sides || comes_in_several_places {
        return Some(true);
    }

    // Output is often forced in the last turn too.
    if let [earlier @ .., last] = middle
        && earlier.len() >= 3
        && earlier.iter().all(|&turns| turns == period)
        && *last < period
        && tail == 0
    {
        return Some(false);
    }
    let is_periodic = middle.iter().all(|&turns| turns == period);
    // The levels of a recursion come at uneven periods too, but in the same pattern each time.
    if period <= 2 && (is_periodic || around(sequence, outer).is_some()) {
        return Some(true);
    }
    if !is_periodic {
        // A branch that is often taken may be so in the last turn by chance.
        let may_be_last = tail == 0 || sequence.is_cut;
        let is_often = period < PARAMETERS.min_period && middle.contains(&1);
        return (head == 0 || !may_be_last || !is_often).then_some(head == 0 || may_be_last);
    }
    let is_whole = |turns: usize| turns == 0 || turns == period;
    let fits_ends = is_whole(head) && (is_whole(tail) || sequence.is_cut);
    // A turn may start and end with one helper. `t % 10 == 0` looks the same, with a head of 1.
    let wraps_around = head + tail == period && (head > 1 || period < PARAMETERS.min_period);
    if !fits_ends && !wraps_around {
        return Some(false);
    }

    let is_on_one_line = inner.is_on_one_line(sequence);
    let min_period = match is_on_one_line {
        true => PARAMETERS.min_period_on_one_line,
        false => PARAMETERS.min_period,
    };
    let in_inner_turn = inner.extent().len().saturating_sub(found.launches) / inner.turns();
    // Beside one line, such as a comprehension, any other line would be small.
    let is_small = !is_on_one_line && found.launches / outer.turns() < in_inner_turn;
    let only_reads = own().any(|name| name.is_read) && lines.len() <= PARAMETERS.max_output_lines;
    Some(period < min_period || !(is_small || only_reads))
}
