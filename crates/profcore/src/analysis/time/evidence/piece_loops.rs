//! Finds the loops that go through an array piece by piece: by rows, columns or elements.
//!
//! Small launches have two cures. If the arrays are small, only NumPy helps. If they are pieces of
//! a large array, the loop can become one operation. But a launch on a piece is no proof of such a
//! loop, since every stencil sets the edge of its grid.
//!
//! So a turn is what lies between two launches of one line that use a piece of the same array. It
//! is a turn over pieces if no launch in it uses much of that array, or writes as much to another.
//! After `u[0] = u[1]`, the stencil itself reads all of `u`, so that is none. Reading other large
//! arrays does not count, since a loop over samples reads all the weights in each turn. A loop is
//! several such turns in a row.
//!
//! A loop that only writes pieces may be filling the array, or keeping the history of a small
//! simulation. It is the latter if a turn needs what the one before computed.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Evidence;
use crate::legate::dataflow::{Dataflow, Operand};
use crate::link::LaunchIndex;
use crate::model::{Bytes, parameters};

parameters! {
    /// A loop over an array has at least this many turns, each on no more than that part of it.
    min_pieces: usize = 8,
    /// A loop that only writes the pieces of an array is filling it if a turn has at most this many
    /// launches. A longer turn is a step that saves its result.
    max_filling_turn: usize = 64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PieceLoop {
    /// The positions of its launches.
    pub launches: Range<u32>,
    /// The size of the array that it goes through.
    pub array: Bytes,
}

/// The launches that were larger than all since, so that the largest of any last few is quickly found.
#[derive(Default)]
struct Largest(Vec<(u32, Bytes)>);

impl Largest {
    fn push(&mut self, at: u32, bytes: Bytes) {
        while self.0.pop_if(|last| last.1 <= bytes).is_some() {}
        self.0.push((at, bytes));
    }

    fn since(&self, start: u32) -> Bytes {
        self.0.get(self.0.partition_point(|&(at, _)| at < start)).map_or(Bytes::ZERO, |it| it.1)
    }
}

/// The turns in a row of one line over one array.
struct Turns {
    first: u32,
    last: u32,
    count: usize,
    array: Bytes,
}

/// Whether the turn that ends with `launch` uses an array, other than the one that it is `filling`,
/// that an earlier turn wrote.
fn has_state(flow: &Dataflow, turns: &Turns, launch: LaunchIndex, filling: usize) -> bool {
    let is_carried = |operand: &Operand| {
        operand.array != filling
            && operand.writer.is_some_and(|it| (turns.first..turns.last).contains(&it.0))
    };
    let mut turn = turns.last + 1..launch.0 + 1;
    turn.len() > PARAMETERS.max_filling_turn
        || turn.any(|at| flow.operands(LaunchIndex(at)).iter().any(is_carried))
}

fn find(evidence: &Evidence) -> Vec<PieceLoop> {
    let (flow, pieces) = (&evidence.flow, PARAMETERS.min_pieces as i64);
    let (mut largest, mut ended) = (Largest::default(), Vec::new());
    let mut open = FxHashMap::<(usize, usize), Turns>::default();
    let mut last_whole_use = vec![None; flow.arrays.len()];
    for launch in evidence.program() {
        largest.push(launch.0, flow.written(launch));
        // An update in place, such as `a[i] *= 2`, reads what it writes.
        let is_update = evidence.function(launch).is_some_and(|kind| kind.is_arithmetic());
        for operand in flow.operands(launch) {
            let array = flow.arrays[operand.array].size;
            if operand.bytes * pieces > array {
                last_whole_use[operand.array] = Some(launch.0);
                continue;
            }
            let first = || Turns { first: launch.0, last: launch.0, count: 0, array };
            let key = (evidence.costs.line_position(launch), operand.array);
            let turns = open.entry(key).or_insert_with(first);
            let is_history =
                operand.writes && !is_update && has_state(flow, turns, launch, operand.array);
            if largest.since(turns.last) * pieces > array
                || last_whole_use[operand.array] >= Some(turns.last)
                || is_history
            {
                ended.push(std::mem::replace(turns, first()));
            }
            (turns.last, turns.count) = (launch.0, turns.count + 1);
        }
    }
    let all = ended.into_iter().chain(open.into_values());
    let as_loop = |Turns { first, last, count, array }| {
        // The last turn goes on after its piece is read.
        let rest = (last - first) / (count as u32 - 1);
        let is_small = |&at: &u32| flow.written(LaunchIndex(at)) * pieces <= array;
        let after = (last..evidence.node.program().end().0).take(rest as usize);
        // A line that no earlier turn ran comes after the loop.
        let recurs = |at: &u32| {
            let of_line = &evidence.line(LaunchIndex(*at)).launches;
            of_line.get(of_line.partition_point(|&it| it < first)).is_some_and(|&it| it <= last)
        };
        let end = after.take_while(|at| is_small(at) && recurs(at)).last().unwrap_or(last) + 1;
        PieceLoop { launches: first..end, array }
    };
    merged(all.filter(|turns| turns.count >= PARAMETERS.min_pieces).map(as_loop).collect())
}

/// Joins loops that overlap. Several lines of one loop each find it.
fn merged(mut loops: Vec<PieceLoop>) -> Vec<PieceLoop> {
    loops.sort_by_key(|found| found.launches.start);
    loops.dedup_by(|next, kept| {
        let overlaps = next.launches.start < kept.launches.end;
        if overlaps {
            kept.launches.end = kept.launches.end.max(next.launches.end);
            kept.array = kept.array.max(next.array);
        }
        overlaps
    });
    loops
}

impl Evidence<'_> {
    /// The program's loops over pieces of an array, in order. They do not overlap.
    pub fn piece_loops(&self) -> &[PieceLoop] {
        self.piece_loops.get_or_init(|| find(self))
    }

    /// The loop over pieces of an array that a launch is in.
    pub fn piece_loop(&self, launch: LaunchIndex) -> Option<&PieceLoop> {
        let loops = self.piece_loops();
        let at = loops.partition_point(|found| found.launches.end <= launch.0);
        loops.get(at).filter(|found| found.launches.contains(&launch.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_of_the_last_launches_is_found() {
        let mut largest = Largest::default();
        (0..).zip([9, 2, 5, 1, 3]).for_each(|(at, bytes)| largest.push(at, Bytes(bytes)));
        assert_eq!([0, 1, 2, 3, 4, 5].map(|start| largest.since(start).0), [9, 5, 5, 3, 3, 0]);
    }

    #[test]
    fn loops_that_overlap_are_one() {
        let new = |launches, array| PieceLoop { launches, array: Bytes(array) };
        let loops = vec![new(20..30, 1), new(3..12, 8), new(0..10, 4)];
        assert_eq!(merged(loops), [new(0..12, 8), new(20..30, 1)]);
    }
}
