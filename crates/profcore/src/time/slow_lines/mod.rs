//! Findings about one source line: each says what is wrong with it, and how much wall time mending
//! it would save. A line that is merely the busiest is none.

mod blocking_read;
mod growing_array;
mod host_work;
mod indirect_copies;
mod serial_task;
mod temporaries;
mod tiny_tasks;

use std::collections::BTreeMap;

pub use blocking_read::BLOCKING_READ;
pub use growing_array::GROWING_ARRAY;
pub use host_work::HOST_WORK;
pub use indirect_copies::INDIRECT_COPIES;
pub use serial_task::SERIAL_TASK;
pub use temporaries::TEMPORARIES;
pub use tiny_tasks::TINY_TASKS;

use super::costs::{LaunchCost, Line, NodeCosts};
use crate::Profile;
use crate::finding::Finding;
use crate::model::{Bytes, Nanos, NodeId};
use crate::run::{Origin, Tick};

/// One line on one node.
#[derive(Clone, Copy)]
struct Suspect<'a> {
    profile: &'a Profile,
    costs: &'a NodeCosts,
    line: &'a Line,
}

/// What a rule holds against a line.
struct Fault {
    /// The wall time that mending it would save.
    cost: Nanos,
    /// How often it happens.
    count: usize,
    /// The rest of a sentence that starts with the line.
    evidence: String,
    advice: &'static str,
}

type Rule = fn(Suspect) -> Option<Fault>;

/// Finds the line that is really at fault where that is another, with the evidence against it.
type Locator = fn(Suspect, &Fault) -> Option<(Origin, String)>;

impl<'a> Suspect<'a> {
    fn launches(self) -> impl Iterator<Item = (Tick, &'a LaunchCost)> + Clone {
        self.costs.launches_of(self.line)
    }

    /// The API function that issued a launch.
    fn function(self, tick: Tick) -> Option<&'a str> {
        self.costs.function(&self.profile.run, tick)
    }

    /// Whether a launch runs one of these tasks.
    fn runs(self, launch: &LaunchCost, tasks: &[&str]) -> bool {
        let name = launch.task.map(|task| self.profile.run.task_name(task, None));
        name.is_some_and(|name| name.rsplit("::").next().is_some_and(|name| tasks.contains(&name)))
    }

    fn written(self, tick: Tick) -> Bytes {
        let bytes =
            self.profile.launch_bytes(self.costs.node).and_then(|bytes| bytes.get(tick.0 as usize));
        bytes.map_or(Bytes::ZERO, |bytes| bytes.written)
    }

    /// Whether one of `rules` has a fault with it that is worth a word, and that explains it better.
    fn has(self, rules: &[Rule]) -> bool {
        let is_worth = |fault: Fault| {
            self.profile.working().is_some_and(|working| working.is_worth(fault.cost))
        };
        rules.iter().any(|rule| rule(self).is_some_and(is_worth))
    }

    /// The commonest names of what issued `ticks`, as words in brackets.
    fn functions(self, ticks: impl Iterator<Item = Tick>) -> String {
        let mut counts = BTreeMap::<_, u64>::new();
        ticks
            .filter_map(|tick| self.function(tick))
            .for_each(|name| *counts.entry(name).or_default() += 1);
        let mut names: Vec<_> = counts.into_iter().collect();
        names.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let names: Vec<_> = names.iter().take(3).map(|(name, _)| format!("`{name}`")).collect();
        if names.is_empty() { String::new() } else { format!(" ({})", names.join(", ")) }
    }
}

/// The wall time of some launches.
fn wall<'a>(launches: impl Iterator<Item = (Tick, &'a LaunchCost)>) -> Nanos {
    launches.map(|(_, launch)| launch.wall()).sum()
}

/// A finding for each line that `rule` faults, from the node on which that costs most.
fn findings(profile: &Profile, rule: Rule) -> Vec<Finding> {
    located_findings(profile, rule, |_, _| None)
}

fn located_findings(profile: &Profile, rule: Rule, locate: Locator) -> Vec<Finding> {
    let Some(working) = profile.working() else { return Vec::new() };
    let mut worst = BTreeMap::<&str, (NodeId, Fault)>::new();
    for costs in profile.costs() {
        let mut faults = BTreeMap::<&str, Fault>::new();
        for line in costs
            .lines
            .iter()
            .filter(|line| line.origin.is_some() && working.is_worth(costs.cost(line)))
        {
            let suspect = Suspect { profile, costs, line };
            let Some(fault) = rule(suspect).filter(|fault| working.is_worth(fault.cost)) else {
                continue;
            };
            let (name, fault) = match locate(suspect, &fault) {
                Some((origin, evidence)) => {
                    (&profile.run.strings[origin.source], Fault { evidence, ..fault })
                }
                None => (&*line.name, fault),
            };
            // One function of the program's may be called after several launches.
            let (cost, count) = (fault.cost, fault.count);
            faults
                .entry(name)
                .and_modify(|known| {
                    (known.cost, known.count) = (known.cost + cost, known.count + count)
                })
                .or_insert(fault);
        }
        for (name, fault) in faults {
            if worst.get(name).is_none_or(|known| known.1.cost < fault.cost) {
                worst.insert(name, (costs.node, fault));
            }
        }
    }
    let finding = |(source, (node, Fault { cost, count, evidence, advice })): (&str, _)| Finding {
        source: Some(source.into()),
        node: Some(node),
        count: count as u64,
        cost: Some(cost),
        span: Some(working.span),
        message: format!(
            "{source} {evidence}. That costs about {cost} of the {} of work.",
            working.span.len().max(cost)
        ),
        advice: Some(advice.into()),
        ..Finding::default()
    };
    worst.into_iter().map(finding).collect()
}
