//! Finds the steps that took much longer than the others, and what they did.
//!
//! On a busy host any step can take twice the usual time, so time alone proves nothing. A long step
//! is *slow* only with one of these kinds of evidence, which must account for half of its excess:
//!
//! - It made launches that the others do not make, or at least twice as many. Most steps that make
//!   those launches must be long.
//! - It is one of a series of long steps at a fixed period, and one place took longer in it.
//! - It stands far above all other steps, and one place took longer in it.
//!
//! A launch can hold up the step after its own, so the evidence may lie in the step before.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{NodeSteps, RunSteps};
use crate::analysis::time::costs::NodeCosts;
use crate::analysis::time::wall_time::inside;
use crate::link::{LinkedNode, Role};
use crate::model::statistics::{Middle, median};
use crate::model::{Nanos, Percent, StackIndex, parameters};

parameters! {
    /// A step is long if it takes more than this many times the median.
    min_ratio: i64 = 2,
    /// A period needs this many long steps. Fewer can line up by chance.
    min_periods: usize = 4,
    /// A single step with no extra launch must take this many times as long as 90% of the steps.
    min_lone_ratio: i64 = 5,
    /// It must also exceed the median by this much. A busy host can stop a job for less.
    min_lone_excess: Nanos = Nanos::millis(400),
    /// A function is named if this much of what a step did more lies inside it.
    min_share_of_function: Percent = Percent(80),
}

/// Why a long step is not just noise, even if it made no extra launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pattern {
    /// Every so many steps are long.
    Period(usize),
    /// It is far longer than all others.
    Lone,
}

/// The steps of a run that may be slow.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LongSteps {
    /// How many steps the run has. A node with another count cannot tell about them.
    count: usize,
    steady: Range<usize>,
    /// A long step exceeds the median by more than this.
    min_excess: Nanos,
    /// Each step with its time beyond the median.
    long: BTreeMap<usize, (Nanos, Option<Pattern>)>,
}

impl LongSteps {
    /// On a host that is known to have been busy, a lone long step says nothing.
    pub fn new(steps: &RunSteps, is_host_busy: bool) -> Self {
        let (steady, time) = (steps.steady(), |step| steps.span(step).len());
        let long: Vec<_> = steady
            .clone()
            .filter(|&step| time(step) > PARAMETERS.min_ratio * steps.median)
            .collect();
        // On a busy host other steps are long too, but seldom as long.
        let period = [1, 2, 4].into_iter().find_map(|factor| {
            let is_longer =
                |step: &usize| time(*step) > factor * PARAMETERS.min_ratio * steps.median;
            period(&Vec::from_iter(long.iter().copied().filter(is_longer)), steady.clone())
        });
        let mut times: Vec<_> = steady.clone().map(time).collect();
        times.sort_unstable();
        let high = times.get(times.len().saturating_sub(1) * 9 / 10).copied().unwrap_or_default();
        let describe = |&step: &usize| {
            let excess = time(step) - steps.median;
            let is_lone = time(step) > PARAMETERS.min_lone_ratio * high
                && excess >= PARAMETERS.min_lone_excess;
            let periodic = period.filter(|&(period, phase)| step % period == phase);
            let pattern = periodic.map(|(period, _)| Pattern::Period(period));
            (step, (excess, pattern.or((is_lone && !is_host_busy).then_some(Pattern::Lone))))
        };
        let min_excess = (PARAMETERS.min_ratio - 1) * steps.median;
        Self { min_excess, count: steps.count(), long: long.iter().map(describe).collect(), steady }
    }
}

/// The commonest of some numbers.
fn commonest(values: impl Iterator<Item = usize>) -> Option<usize> {
    let mut counts = BTreeMap::<_, usize>::new();
    values.for_each(|value| *counts.entry(value).or_default() += 1);
    Some(counts.into_iter().max_by_key(|&(_, count)| count)?.0)
}

/// The period and the phase at which nearly every step of `all` is one of the `long` ones.
fn period(long: &[usize], all: Range<usize>) -> Option<(usize, usize)> {
    let period = commonest(long.windows(2).map(|pair| pair[1] - pair[0])).filter(|&gap| gap > 1)?;
    let phase = commonest(long.iter().map(|step| step % period))?;
    let in_phase = |step: &usize| step % period == phase;
    // The log may not show where the last step ends.
    let all = all.start..all.end - usize::from(long.last() != Some(&(all.end - 1)));
    let (found, possible) =
        (long.iter().copied().filter(in_phase).count(), all.filter(in_phase).count());
    (found >= PARAMETERS.min_periods && 10 * found >= 9 * possible).then_some((period, phase))
}

/// What a slow step did that the others do not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Difference {
    /// It made launches that a usual step does not make at all.
    OtherLaunches,
    /// It made more of some usual launches.
    MoreLaunches,
    /// Its tasks took longer.
    LongerTasks,
    /// The program's own code took longer.
    OwnCode,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SlowStep {
    pub step: usize,
    pub difference: Difference,
    pub pattern: Option<Pattern>,
    /// The part of its time beyond the median that the difference accounts for.
    pub cost: Nanos,
    /// The innermost frame that holds most of the difference.
    pub frame: Option<StackIndex>,
    /// Whether samples found own code at that frame. Otherwise it is only next to it.
    pub is_sampled: bool,
    /// The task that it mostly lies in, or else the kind of operation.
    pub task: Option<String>,
    /// How many launches it made at the places that differ, and how many a usual step does.
    pub launches: usize,
    pub usual_launches: usize,
}

/// A call stack with a task, or with the role of a launch that runs none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Place(Option<StackIndex>, Option<u32>, Option<u8>);

/// What one place did in one step.
#[derive(Clone, Copy, Debug, Default)]
struct Amount {
    launches: usize,
    /// The position of its last launch.
    launch: usize,
    /// Its share of the time in which tasks and copies ran.
    busy: Nanos,
    own_code: Nanos,
    /// Those two, and the idle time that it accounts for.
    wall: Nanos,
}

/// What one place did in each step that it did anything in, in order.
type History = Vec<(usize, Amount)>;

fn histories(
    steps: &NodeSteps,
    costs: &NodeCosts,
    node: &LinkedNode,
    steady: Range<usize>,
) -> BTreeMap<Place, History> {
    let mut idle = vec![(Nanos::ZERO, Nanos::ZERO); costs.launches.len()];
    for line in &costs.lines {
        line.stalls.iter().for_each(|stall| idle[stall.launch.0 as usize].0 += stall.idle);
        line.own_code.iter().for_each(|code| idle[code.launch.0 as usize].1 += code.idle);
    }
    let mut all = BTreeMap::<Place, History>::new();
    for step in steady {
        for at in steps.launches(step..step + 1) {
            let (launch, (stalls, own_code)) = (&costs.launches[at], idle[at]);
            let origin = node.origin(launch.op).or(costs.line(at as u32).origin);
            let role = launch.role.filter(|&role| role != Role::Task).map(|role| role as u8);
            let history =
                all.entry(Place(origin.map(|one| one.stack), launch.task, role)).or_default();
            if history.last().is_none_or(|&(last, _)| last != step) {
                history.push((step, Amount::default()));
            }
            if let Some((_, amount)) = history.last_mut() {
                (amount.launches, amount.launch) = (amount.launches + 1, at);
                amount.busy += launch.busy;
                amount.own_code += own_code;
                amount.wall += launch.wall() + stalls + own_code;
            }
        }
    }
    all
}

/// How much one place added to one long step.
#[derive(Clone, Copy)]
struct Excess {
    place: Place,
    time: Nanos,
    amount: Amount,
    usual_launches: usize,
}

impl LongSteps {
    /// The long step that the launches of `step` held up, if any.
    fn held_up_by(&self, step: usize) -> Option<usize> {
        [step, step + 1].into_iter().find(|step| self.long.contains_key(step))
    }

    /// The median of a value over all steps, with those that a history lacks as 0.
    fn usual<T: Ord + Copy + Default>(&self, history: &History, value: impl Fn(&Amount) -> T) -> T {
        if 2 * history.len() <= self.steady.len() {
            return T::default();
        }
        let mut values: Vec<_> = history.iter().map(|(_, amount)| value(amount)).collect();
        values.resize(self.steady.len(), T::default());
        median(&mut values, Middle::Lower).unwrap_or_default()
    }

    /// Adds how one place differs in the long steps to `found`.
    fn compare(
        &self,
        place: Place,
        history: &History,
        found: &mut BTreeMap<(usize, Difference), Vec<Excess>>,
    ) {
        let usual_launches = self.usual(history, |amount| amount.launches);
        let mut add = |step, difference, time: Nanos, amount| {
            if let Some(long) = self.held_up_by(step).filter(|_| time > Nanos::ZERO) {
                let excess = Excess { place, time, amount, usual_launches };
                found.entry((long, difference)).or_default().push(excess);
            }
        };
        let extra = history.iter().filter(|(_, amount)| amount.launches >= 2 * usual_launches);
        let in_long = extra.clone().filter(|(step, _)| self.held_up_by(*step).is_some());
        // What every second step does is next to any long step.
        let count = extra.count();
        if 2 * in_long.clone().count() > count && 3 * count <= self.steady.len() + 2 {
            for &(step, amount) in in_long {
                let time =
                    amount.wall - amount.wall * usual_launches as i64 / amount.launches as i64;
                add(step, Difference::MoreLaunches, time, amount);
            }
        }
        let (busy, own_code) = (
            self.usual(history, |amount| amount.busy),
            self.usual(history, |amount| amount.own_code),
        );
        for &(step, amount) in history {
            add(step, Difference::LongerTasks, amount.busy - busy, amount);
            add(step, Difference::OwnCode, amount.own_code - own_code, amount);
        }
    }

    /// The slow steps that one node's log shows.
    pub fn explain(&self, node: &LinkedNode, costs: &NodeCosts) -> Vec<SlowStep> {
        let is_asked = |steps: &&NodeSteps| {
            !self.long.is_empty()
                && steps.count() == self.count
                && super::is_timed(node, self.count)
        };
        let Some(steps) = super::of(node).filter(is_asked) else { return Vec::new() };
        let mut found = BTreeMap::new();
        for (place, history) in histories(steps, costs, node, self.steady.clone()) {
            self.compare(place, &history, &mut found);
        }
        let (mut slow, first_calls) = (Vec::<SlowStep>::new(), costs.first_calls());
        for ((step, difference), excesses) in found {
            let (excess, pattern) = self.long[&step];
            // The first output loads its code too.
            let excess = excess - inside(&first_calls, steps.span(step));
            let time: Nanos = excesses.iter().map(|excess| excess.time).sum();
            let is_evidence = difference == Difference::MoreLaunches || pattern.is_some();
            let is_new = slow.last().is_none_or(|last| last.step != step);
            if is_evidence && is_new && excess > self.min_excess && 2 * time >= excess {
                let known = (step, difference, pattern, time.min(excess));
                let mut found = describe(node, costs, known, &excesses);
                if let Some(found) = found.as_mut().filter(|_| difference == Difference::OwnCode) {
                    let sampled =
                        node.line_samples.during(node.local.id, [steps.span(step)].into_iter());
                    found.is_sampled = !sampled.is_empty();
                    found.frame = sampled.first().map(|(origin, _)| origin.stack).or(found.frame);
                }
                slow.extend(found);
            }
        }
        slow
    }
}

fn describe(
    node: &LinkedNode,
    costs: &NodeCosts,
    (step, difference, pattern, cost): (usize, Difference, Option<Pattern>, Nanos),
    excesses: &[Excess],
) -> Option<SlowStep> {
    let heaviest = excesses.iter().max_by_key(|excess| excess.time)?;
    let is_other = difference == Difference::MoreLaunches && heaviest.usual_launches == 0;
    let task = node.op_name(costs.launches[heaviest.amount.launch].op);
    Some(SlowStep {
        step,
        difference: if is_other { Difference::OtherLaunches } else { difference },
        pattern,
        cost,
        frame: heaviest.place.0.map(|stack| common_frame(node, stack, excesses)),
        is_sampled: false,
        task: task.map(String::from),
        launches: excesses.iter().map(|excess| excess.amount.launches).sum(),
        usual_launches: excesses.iter().map(|excess| excess.usual_launches).sum(),
    })
}

/// The innermost frame of `stack` whose function, as called there, holds most of `excesses`.
fn common_frame(node: &LinkedNode, stack: StackIndex, excesses: &[Excess]) -> StackIndex {
    let places = node.places();
    let call_of = |stack: StackIndex| (places.stacks[stack].caller, places.stacks[stack].function);
    let total: Nanos = excesses.iter().map(|excess| excess.time).sum();
    let holds_most = |&frame: &StackIndex| {
        let is_inside = |excess: &&Excess| {
            let mut frames = excess.place.0.into_iter().flat_map(|stack| places.outwards(stack));
            frames.any(|other| call_of(other) == call_of(frame))
        };
        let inside: Nanos = excesses.iter().filter(is_inside).map(|excess| excess.time).sum();
        inside >= PARAMETERS.min_share_of_function.of(total)
    };
    places.outwards(stack).find(holds_most).unwrap_or(stack)
}

/// The slow steps of a run, in order, each as the node that accounts for most of it saw it.
pub fn reduce(nodes: Vec<Vec<SlowStep>>) -> Vec<SlowStep> {
    let mut all: Vec<_> = nodes.into_iter().flatten().collect();
    // A node that only waited for another sees longer tasks, which says less than extra launches.
    all.sort_by_key(|slow| {
        (slow.step, slow.difference > Difference::MoreLaunches, Reverse(slow.cost))
    });
    all.dedup_by_key(|slow| slow.step);
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_must_hold_throughout_the_run() {
        assert_eq!(period(&[9, 19, 23, 29, 39, 49], 1..50), Some((10, 9)));
        assert_eq!(period(&[9, 19, 29, 39], 1..100), None);
        assert_eq!(period(&[9, 19, 29], 1..30), None);
        assert_eq!(period(&[5, 6, 7, 8, 9], 5..10), None);
    }
}
