//! Reads the main loop from a recording, which states the loops and branches around each launch.
//!
//! A launch's *position* is a path of loops and calls, from the program's top to the call that made
//! it. Within one turn of a loop the positions only move forwards, whatever branches run, so a turn
//! starts where they jump backwards. The main loop is the outermost one that holds most of the work;
//! one that turns only once is looked through.
//!
//! A jump backwards inside one part of the loop's body may have two meanings:
//!
//! ```text
//! for t in ...:        for t in ...:        for t in ...:
//!     a = a * 2            step(u)              for i in ...:
//!     sum(parts)           if t % 9: save(u)        a[i] *= 2
//! ```
//!
//! On the left `sum` repeats within a turn, since a new turn would have shown `a * 2` first. In the
//! middle nothing is sure to come between two calls of `step`, so each is a turn. On the right a new
//! turn of `t` looks like one of `i`, so the recorder says when the inner loop is entered again. Where
//! it cannot tell, the steps are not known, and there are none.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::loops::{Loop, PARAMETERS, Sequence};
use super::work::Work;
use crate::link::{LaunchIndex, Level, LinkedNode, Places, RecordedCall};
use crate::model::LevelIndex;

/// A launch that has a position.
#[derive(Clone, Copy)]
struct Call {
    /// Where it is in the sequence.
    at: usize,
    position: LevelIndex,
    recorded: RecordedCall,
}

/// How sure a part of a loop's body is to launch something whenever it is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Launches {
    /// It does so in a loop, which may be empty, or it was seen to do so only once.
    Likely,
    Always,
}

/// What lies between two launches of one loop.
#[derive(Clone, Copy)]
enum Between {
    Nothing,
    NewTurn,
    /// A new turn if this one of [`RecordedCall::odd_loops`] has flipped.
    NewTurnIfFlipped(usize),
}

/// The positions of one node's launches.
pub struct Positions<'a> {
    places: &'a Places,
    calls: Vec<Call>,
    /// The levels of each position, the outermost first.
    paths: FxHashMap<LevelIndex, Vec<LevelIndex>>,
}

impl<'a> Positions<'a> {
    /// None unless the recorder has stated the position of every launch that has a line.
    pub fn new(node: &'a LinkedNode, indexes: &[LaunchIndex]) -> Option<Self> {
        let places = node.places();
        let mut found = Self { places, calls: Vec::new(), paths: FxHashMap::default() };
        for (at, &index) in indexes.iter().enumerate() {
            let Some(origin) = node.origin(Some(node.program().launch(index).op)) else { continue };
            let recorded = places.call(origin);
            let position = recorded.position?;
            found.calls.push(Call { at, position, recorded });
            found.paths.entry(position).or_insert_with(|| places.path(position));
        }
        (!found.calls.is_empty()).then_some(found)
    }

    pub fn main_loop(&self, sequence: &Sequence) -> Option<Loop> {
        let work = Work::new(sequence);
        let (mut calls, mut depth) = (&self.calls[..], 0);
        loop {
            let loop_of = |call: &Call| {
                let path = self.paths[&call.position].iter().copied().enumerate();
                path.skip(depth).find(|&(_, level)| self.level(level).is_loop)
            };
            let runs = calls.chunk_by(|a, b| a.position == b.position || loop_of(a) == loop_of(b));
            let runs: Vec<_> = runs.filter(|run| loop_of(&run[0]).is_some()).collect();
            let run = work.choose(
                |weight| {
                    runs.iter().copied().find(|run| weight(extent(run)) > weight(work.all()) / 2)
                },
                |run| extent(run),
            )?;
            (calls, depth) = (run, loop_of(&run[0])?.0 + 1);
            let edges = self.edges(calls, depth)?;
            if edges.len() > 2 {
                let is_loop = edges.len() > PARAMETERS.min_turns;
                return is_loop.then(|| Loop::with_edges(sequence, edges));
            }
        }
    }

    fn level(&self, level: LevelIndex) -> &Level {
        &self.places.levels[level]
    }

    /// Where each turn of a loop starts, and then where the last one ends. The loop has made `calls`,
    /// and the parts of its body are at `depth` in their paths.
    fn edges(&self, calls: &[Call], depth: usize) -> Option<Vec<usize>> {
        let beside = self.launches_beside(calls, depth);
        let (mut edges, mut known) = (vec![calls[0].at], FxHashMap::default());
        // A function that the recorder does not wrap may make several calls from one position.
        let mut first = calls[0].recorded;
        for pair in calls.windows(2) {
            let (from, to) = (pair[0].position, pair[1].position);
            let now = pair[1].recorded;
            if from == to && (now.function != first.function || now.is_odd == first.is_odd) {
                continue;
            }
            first = now;
            match known.entry((from, to)).or_insert_with(|| self.between(from, to, depth, &beside))
            {
                Between::Nothing => {}
                Between::NewTurn => edges.push(pair[1].at),
                Between::NewTurnIfFlipped(inner) => {
                    let is_odd = |call: RecordedCall| *call.odd_loops.get(*inner)?;
                    edges.extend((is_odd(pair[0].recorded)? != is_odd(now)?).then_some(pair[1].at));
                }
            }
        }
        if !self.ends_in_generator(calls, depth, &edges) {
            edges.push(extent(calls).end);
        }
        Some(edges)
    }

    /// Whether the last of the turns that start at `starts` is none: a generator launched something
    /// before it found that it had no further value. Each other turn got to the loop's body.
    fn ends_in_generator(&self, calls: &[Call], depth: usize, starts: &[usize]) -> bool {
        let is_in_body = |at: usize| {
            let call = calls[calls.partition_point(|call| call.at < at) - 1];
            let path = &self.paths[&call.position];
            self.level(path[depth]).offset != self.level(path[depth - 1]).offset
        };
        starts.len() > 1
            && !is_in_body(extent(calls).end)
            && starts[1..].iter().copied().all(is_in_body)
    }

    /// For each level inside a loop, how sure it is that something beside it launches whenever it runs.
    fn launches_beside(&self, calls: &[Call], depth: usize) -> FxHashMap<LevelIndex, Launches> {
        let mut are_repeated = FxHashMap::<LevelIndex, bool>::default();
        for call in calls {
            *are_repeated.entry(call.position).or_default() |= call.recorded.is_odd;
        }
        let mut parts = FxHashMap::<_, FxHashMap<LevelIndex, Option<Launches>>>::default();
        for (position, is_repeated) in are_repeated {
            let mut launches = Some(if is_repeated { Launches::Always } else { Launches::Likely });
            for &index in self.paths[&position][depth..].iter().rev() {
                let level = self.level(index);
                if level.is_loop {
                    launches = launches.min(Some(Launches::Likely));
                }
                let known = parts.entry(level.outer).or_default().entry(index).or_default();
                *known = launches.max(*known);
                launches = launches.filter(|_| level.branch.is_none());
            }
        }
        let mut beside = FxHashMap::default();
        for parts in parts.into_values() {
            let mut sure = Vec::from_iter(parts.iter().filter_map(|(&at, &it)| Some((it?, at))));
            sure.sort_unstable_by_key(|&(launches, _)| std::cmp::Reverse(launches));
            for &part in parts.keys() {
                let is_beside =
                    |other| other != part && self.level(other).runs_with(self.level(part));
                let found = sure.iter().find(|&&(_, other)| is_beside(other));
                beside.extend(found.map(|&(launches, _)| (part, launches)));
            }
        }
        beside
    }

    /// What lies between two calls in a row, for the loop whose parts are at `depth`.
    fn between(
        &self,
        from: LevelIndex,
        to: LevelIndex,
        depth: usize,
        beside: &FxHashMap<LevelIndex, Launches>,
    ) -> Between {
        let (before, after) = (&self.paths[&from], &self.paths[&to]);
        let shared = before.iter().zip(after).take_while(|(a, b)| a == b).count();
        let is_backwards = match before.get(shared).zip(after.get(shared)) {
            Some((&a, &b)) => !self.level(a).is_before(self.level(b)),
            None => from == to,
        };
        let inside = &before[depth..shared];
        let is_loop = |level: &&LevelIndex| self.level(**level).is_loop;
        let has_inner_loop = inside.iter().any(|level| is_loop(&level));
        // A loop repeats by itself, and so does a built-in such as `sum`. A function seldom does.
        let may_repeat = has_inner_loop || from == to;
        let enough = if may_repeat { Launches::Likely } else { Launches::Always };
        let would_show = inside.iter().any(|level| beside.get(level) >= Some(&enough));
        if !is_backwards || would_show {
            return Between::Nothing;
        }
        match has_inner_loop {
            true => Between::NewTurnIfFlipped(before[..depth - 1].iter().filter(is_loop).count()),
            false => Between::NewTurn,
        }
    }
}

/// The launches from the first of some calls to the last.
fn extent(calls: &[Call]) -> Range<usize> {
    calls[0].at..calls[calls.len() - 1].at + 1
}
