//! Finds the frame to blame for a stretch of launches that share one fault.
//!
//! If everything that a call of `energy` launches is unused, the line to change is that call, and
//! not each line of `energy`. If a loop calls a helper for each row, it is the loop's line. Both
//! follow from where the call stacks of neighbouring launches part.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Evidence;
use crate::link::{Frame, LaunchIndex, Origin, Places, Role};
use crate::model::StackIndex;

/// A stack and its callers, the outermost first.
fn path(places: &Places, stack: StackIndex) -> Vec<StackIndex> {
    let mut path: Vec<_> = places.outwards(stack).collect();
    path.reverse();
    path
}

impl Evidence<'_> {
    /// Whether a launch's call stack was recorded. A plain profile has only its line.
    pub fn has_stack(&self, launch: LaunchIndex) -> bool {
        let frame = self.origin(launch).map(|origin| self.node.places().stacks[origin.stack]);
        frame.is_some_and(|frame| frame.function.is_some())
    }

    /// Splits sorted launches wherever the program ran another task in between.
    pub fn stretches<'a>(
        &'a self,
        launches: &'a [LaunchIndex],
    ) -> impl Iterator<Item = &'a [LaunchIndex]> {
        launches.chunk_by(|a, b| {
            (a.0 + 1..b.0).all(|at| self.role(LaunchIndex(at)) != Some(Role::Task))
        })
    }

    /// For each launch of a stretch, its frame in the innermost function that also launched the task
    /// before or after the stretch. All that this line calls is in the stretch.
    pub fn outermost_frames(&self, stretch: &[LaunchIndex]) -> Vec<Option<Origin>> {
        let places = self.node.places();
        let is_task = |launch: &LaunchIndex| self.role(*launch) == Some(Role::Task);
        let before =
            stretch.first().and_then(|first| (0..first.0).rev().map(LaunchIndex).find(is_task));
        let after = stretch.last().and_then(|last| {
            (last.0 + 1..self.node.program().end().0).map(LaunchIndex).find(is_task)
        });
        let neighbours = before.into_iter().chain(after).filter_map(|launch| self.origin(launch));
        let shared: Vec<_> = neighbours.flat_map(|origin| places.outwards(origin.stack)).collect();
        let outermost = |&launch: &LaunchIndex| {
            let origin = self.origin(launch)?;
            let own = places.outwards(origin.stack).take_while(|stack| !shared.contains(stack));
            let Some(frame) = own.last() else { return Some(origin) };
            // If the neighbours are not in that function, all of its call is in the stretch.
            let Frame { function, caller, .. } = places.stacks[frame];
            let is_in_call = |&other: &StackIndex| {
                (places.stacks[other].function, places.stacks[other].caller) == (function, caller)
            };
            Some(places.origin(caller.filter(|_| !shared.iter().any(is_in_call)).unwrap_or(frame)))
        };
        stretch.iter().map(outermost).collect()
    }

    /// For each launch of a loop, its frame in the function that has the loop: the one in which
    /// their stacks part, or in which the shortest ends.
    pub fn loop_frames(&self, body: &[LaunchIndex]) -> Vec<Option<Origin>> {
        let places = self.node.places();
        let stack = |launch: &LaunchIndex| Some(self.origin(*launch)?.stack);
        let mut counts = FxHashMap::<_, usize>::default();
        body.iter().filter_map(stack).for_each(|stack| *counts.entry(stack).or_default() += 1);
        // The ends of a loop are not exact, so a stack that does not recur may lie outside it.
        counts.retain(|_, count| *count > 2);
        let paths: FxHashMap<_, _> = counts.into_keys().map(|it| (it, path(places, it))).collect();
        let is_common = |depth: &usize| {
            let frames: FxHashSet<_> = paths.values().map(|path| path.get(*depth)).collect();
            frames.len() == 1 && paths.values().all(|path| path.len() > depth + 1)
        };
        let depth = (0..).take_while(is_common).count();
        body.iter()
            .map(|launch| Some(places.origin(*paths.get(&stack(launch)?)?.get(depth)?)))
            .collect()
    }
}
