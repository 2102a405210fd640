//! Finds the launches that compute, in each step, what they computed in the step before.
//!
//! A recording says whether a call had the same arguments as last time. The profile says whether
//! something wrote to its arrays in between. If neither changed, the result is the same, and so is
//! that of any launch that needs nothing else. In `v += sin(40 * grid)`, that holds for the product
//! and the sine.
//!
//! Such a result can be computed before the loop only if nothing changes it afterwards, and if it
//! is the same in all steps: a delayed value is constant only until the delay has passed. And a loop
//! in which nothing at all changes is a benchmark, which repeats its work on purpose.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Evidence;
use crate::analysis::time::steps::NodeSteps;
use crate::legate::dataflow::Operand;
use crate::legate::names::FunctionKind;
use crate::link::{LaunchIndex, Role};

/// For each of the program's launches, whether it could be done once before the loop instead.
pub fn find(evidence: &Evidence, steps: &NodeSteps) -> Vec<bool> {
    let flow = &evidence.flow;
    let step_start = |step: usize| LaunchIndex(steps.launches(step..step + 1).start as u32);
    let mut is_same = vec![false; evidence.program().count()];
    // For each call stack, the last two steps in which it launched anything, and how much in the last.
    let mut visits = FxHashMap::<_, (usize, Option<usize>, usize)>::default();
    // Each launch's place, as its stack and its number there in the step, and the places that vary.
    let (mut places, mut varying) = (vec![None; is_same.len()], FxHashSet::default());
    let mut changes = 0;
    for launch in evidence.program() {
        let Some((step, origin)) = steps.step_of(launch).zip(evidence.origin(launch)) else {
            continue;
        };
        let visit = visits.entry(origin.stack).or_insert((step, None, 0));
        if visit.0 != step {
            *visit = (step, Some(visit.0), 0);
        }
        visit.2 += 1;
        let Some(previous) = visit.1.map(step_start) else { continue };
        let is_unchanged = |operand: &Operand| {
            operand.writer.is_none_or(|writer| writer < previous || is_same[writer.0 as usize])
        };
        // Python can write to a mapped array, and no launch would show it.
        let has_same_inputs = evidence.node.has_changed_arguments(origin) == Some(false)
            && (evidence.task(launch).is_some() || evidence.role(launch) == Some(Role::Fill))
            && !evidence.is_remapping(launch.next())
            && flow.inputs(launch).all(is_unchanged);
        // An update in place gives the same result only on an array that this step has made anew.
        let is_made_anew = |operand: &Operand| {
            flow.arrays[operand.array].made >= step_start(step) && is_unchanged(operand)
        };
        let same = has_same_inputs && flow.outputs(launch).all(is_made_anew);
        let is_store = has_same_inputs && evidence.function(launch) == Some(FunctionKind::SetItem);
        changes += usize::from(!same && !is_store && flow.outputs(launch).next().is_some());
        is_same[launch.0 as usize] = same;
        places[launch.0 as usize] = Some((origin.stack, visit.2));
        // The first steps may differ by what set-up has left, and the last by where it is cut.
        if !same && (2..steps.count() - 1).contains(&step) {
            varying.insert((origin.stack, visit.2));
        }
    }
    let is_benchmark = 2 * changes < steps.count();
    let stays_same = |operand: &Operand| is_same[flow.arrays[operand.array].last_write.0 as usize];
    let can_move = |launch: LaunchIndex| {
        let varies = places[launch.0 as usize].is_some_and(|place| varying.contains(&place));
        !is_benchmark
            && !varies
            && is_same[launch.0 as usize]
            && flow.outputs(launch).all(stays_same)
    };
    evidence.program().map(can_move).collect()
}
