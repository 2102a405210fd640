//! Findings about one source line: each says what is wrong with it, and how much wall time mending
//! it would save. A line that is merely the busiest is none.

mod blocking_read;
mod growing_array;
mod host_work;
mod indirect_copies;
mod serial_task;
mod temporaries;
mod tiny_tasks;

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use blocking_read::BLOCKING_READ;
pub use growing_array::GROWING_ARRAY;
pub use host_work::HOST_WORK;
pub use indirect_copies::INDIRECT_COPIES;
pub use serial_task::SERIAL_TASK;
pub use temporaries::TEMPORARIES;
pub use tiny_tasks::TINY_TASKS;

use super::costs::{LaunchCost, Line, NodeCosts};
use super::working::WorkingTime;
use crate::finding::{Finding, FindingKind};
use crate::link::{LaunchIndex, LinkedNode, MapTask, NodeContext, Origin};
use crate::model::{Bytes, Nanos, NodeId};
use crate::{MapReduce, Profile};

/// One line on one node.
#[derive(Clone, Copy)]
struct Suspect<'a> {
    run: &'a LinkedNode,
    working: WorkingTime,
    costs: &'a NodeCosts,
    line: &'a Line,
}

/// What a rule holds against a line.
#[derive(Serialize, Deserialize)]
pub struct Fault {
    /// The wall time that mending it would save.
    cost: Nanos,
    /// How often it happens.
    count: usize,
    /// The rest of a sentence that starts with the line.
    evidence: String,
    advice: Cow<'static, str>,
}

type Rule = fn(Suspect) -> Option<Fault>;

/// Finds the line that is really at fault where that is another, with the evidence against it.
type Locator = fn(Suspect, &Fault) -> Option<(Origin, String)>;

/// Each finding with its rule, and with its locator if the profile may name the wrong line.
const RULES: [(&FindingKind, Rule, Option<Locator>); 7] = [
    (&BLOCKING_READ, blocking_read::fault, Some(blocking_read::locate)),
    (&TINY_TASKS, tiny_tasks::fault, None),
    (&HOST_WORK, host_work::fault, Some(host_work::locate)),
    (&INDIRECT_COPIES, indirect_copies::fault, None),
    (&GROWING_ARRAY, growing_array::fault, None),
    (&TEMPORARIES, temporaries::fault, None),
    (&SERIAL_TASK, serial_task::fault, None),
];

impl<'a> Suspect<'a> {
    fn launches(self) -> impl Iterator<Item = (LaunchIndex, &'a LaunchCost)> + Clone {
        self.costs.launches_of(self.line)
    }

    /// The API function that issued a launch.
    fn function(self, tick: LaunchIndex) -> Option<&'a str> {
        self.costs.function(self.run, tick)
    }

    /// Whether a launch runs one of these tasks.
    fn runs(self, launch: &LaunchCost, tasks: &[&str]) -> bool {
        let name = launch.task.map(|task| self.run.task_name(task, None));
        let mut scopes =
            name.iter().flat_map(|name| tasks.iter().filter_map(|task| name.strip_suffix(task)));
        scopes.any(|scope| scope.is_empty() || scope.ends_with("::"))
    }

    fn written(self, tick: LaunchIndex) -> Bytes {
        let bytes = self.run.launch_bytes().and_then(|bytes| bytes.get(tick.0 as usize));
        bytes.map_or(Bytes::ZERO, |bytes| bytes.written)
    }

    /// Whether one of `rules` has a fault with it that is worth a word, and that explains it better.
    fn has(self, rules: &[Rule]) -> bool {
        let is_worth = |fault: Fault| self.working.is_worth(fault.cost);
        rules.iter().any(|rule| rule(self).is_some_and(is_worth))
    }

    /// The commonest names of what issued `ticks`, as words in brackets.
    fn functions(self, ticks: impl Iterator<Item = LaunchIndex>) -> String {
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
fn wall<'a>(launches: impl Iterator<Item = (LaunchIndex, &'a LaunchCost)>) -> Nanos {
    launches.map(|(_, launch)| launch.wall()).sum()
}

/// The lines of one node that `rule` faults, by their names.
fn faults(suspects: &[Suspect], rule: Rule, locate: Option<Locator>) -> BTreeMap<String, Fault> {
    let mut faults = BTreeMap::<_, Fault>::new();
    for &suspect in suspects {
        let Suspect { run, working, line, .. } = suspect;
        let Some(fault) = rule(suspect).filter(|fault| working.is_worth(fault.cost)) else {
            continue;
        };
        let (name, fault) = match locate.and_then(|locate| locate(suspect, &fault)) {
            Some((origin, evidence)) => (&run.strings[origin.source], Fault { evidence, ..fault }),
            None => (&*line.name, fault),
        };
        // One function of the program's may be called after several launches.
        let (cost, count) = (fault.cost, fault.count);
        faults
            .entry(name.to_owned())
            .and_modify(|known| {
                (known.cost, known.count) = (known.cost + cost, known.count + count)
            })
            .or_insert(fault);
    }
    faults
}

/// Has a node try every rule on its lines.
#[derive(Serialize, Deserialize)]
pub struct Faults(Option<WorkingTime>);

impl MapTask for Faults {
    type Partial = [BTreeMap<String, Fault>; RULES.len()];

    fn map(&self, context: &NodeContext) -> Self::Partial {
        let run = context.run();
        let Some((working, costs)) = self.0.zip(run.costs()) else { return Default::default() };
        let is_suspect = |line: &&Line| line.origin.is_some() && working.is_worth(costs.cost(line));
        let suspect = |line| Suspect { run, working, costs, line };
        let suspects: Vec<_> = costs.lines.iter().filter(is_suspect).map(suspect).collect();
        RULES.map(|(_, rule, locate)| faults(&suspects, rule, locate))
    }
}

impl MapReduce for Faults {
    /// By code and line, from the node on which the fault costs most.
    type Merged = BTreeMap<(&'static str, String), (NodeId, Fault)>;

    fn new(profile: &Profile) -> Self {
        Self(profile.working())
    }

    fn merge(&self, profile: &Profile, answers: Vec<Self::Partial>) -> Self::Merged {
        let mut worst = Self::Merged::new();
        for (head, answer) in profile.run.log_metadata.iter().zip(answers) {
            for ((kind, ..), faults) in RULES.into_iter().zip(answer) {
                for (key, fault) in
                    faults.into_iter().map(|(line, fault)| ((kind.code, line), fault))
                {
                    if worst.get(&key).is_none_or(|known| known.1.cost < fault.cost) {
                        worst.insert(key, (head.node, fault));
                    }
                }
            }
        }
        worst
    }
}

/// A finding for each line that has a fault of one kind.
fn findings(profile: &Profile, kind: &FindingKind) -> Vec<Finding> {
    let Some(working) = profile.working() else { return Vec::new() };
    let finding = |((_, source), (node, fault)): (&(_, String), &(NodeId, Fault))| Finding {
        source: Some(source.clone()),
        node: Some(*node),
        count: fault.count as u64,
        cost: Some(fault.cost),
        span: Some(working.span),
        message: format!(
            "{source} {}. That costs about {} of the {} of work.",
            fault.evidence,
            fault.cost,
            working.span.len().max(fault.cost)
        ),
        advice: Some(fault.advice.to_string()),
        ..Finding::default()
    };
    let all = profile.fold::<Faults>().iter();
    all.filter(|((code, _), _)| *code == kind.code).map(finding).collect()
}
