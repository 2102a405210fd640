//! Checks the rules about one source line, and turns what they report into findings.
//!
//! These rules look at every launch of a line, so they run on the nodes. Every node runs the whole
//! program, and a line's finding is that of the node on which it cost most.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Check, Rule};
use crate::Profile;
use crate::analysis::time::costs::{LaunchCost, Line, NodeCosts};
use crate::analysis::time::work_span::WorkSpan;
use crate::finding::Finding;
use crate::legate::arrays::LaunchBytes;
use crate::legate::names::{TaskKind, task_kind};
use crate::link::{LaunchIndex, LinkedNode};
use crate::model::{Bytes, Nanos};

/// What a rule reports about a line.
#[derive(Serialize, Deserialize)]
pub struct Violation {
    /// The wall time that fixing it would save.
    pub cost: Nanos,
    /// How often it happens.
    pub count: usize,
    /// What the line does wrong, as the rest of a sentence that starts with the line's name.
    pub message: String,
    /// What to do, in one sentence.
    pub advice: String,
    /// The line that is really at fault, where a recording's samples show that it is another.
    pub exact_line: Option<String>,
}

/// One source line on one node.
#[derive(Clone, Copy)]
pub struct LineContext<'a> {
    pub node: &'a LinkedNode,
    pub work_span: WorkSpan,
    /// What each of the node's launches and lines cost.
    pub costs: &'a NodeCosts,
    pub line: &'a Line,
    /// What each launch wrote, if the log tells of the program's arrays.
    pub bytes: Option<&'a [LaunchBytes]>,
    /// What the rules before this one reported on any of the node's lines.
    earlier: &'a [(&'static str, &'a Line, Violation)],
}

impl<'a> LineContext<'a> {
    /// The line's launches, in order.
    pub fn launches(self) -> impl Iterator<Item = (LaunchIndex, &'a LaunchCost)> + Clone {
        self.costs.launches_of(self.line)
    }

    /// The API function that issued a launch. Legate logs those from 26.01.
    pub fn function(self, launch: LaunchIndex) -> Option<&'a str> {
        Some(self.costs.thread.call(launch)?.function(self.node))
    }

    /// Whether a launch runs a task of this kind.
    pub fn runs(self, launch: &LaunchCost, kind: TaskKind) -> bool {
        launch.task.and_then(|task| task_kind(self.node, task)) == Some(kind)
    }

    /// The bytes that a launch wrote, or 0 if that is not known.
    pub fn written(self, launch: LaunchIndex) -> Bytes {
        let bytes = self.bytes.and_then(|bytes| bytes.get(launch.0 as usize));
        bytes.map_or(Bytes::ZERO, |bytes| bytes.written)
    }

    /// What an earlier rule reported on any of the node's lines.
    pub fn reported_by(self, rule: &Rule) -> impl Iterator<Item = &'a Violation> {
        self.earlier.iter().filter(|found| found.0 == rule.code).map(|found| &found.2)
    }

    /// The three commonest functions that issued some launches, for a message: " (`add`, `sum`)".
    pub fn function_names(self, launches: impl Iterator<Item = LaunchIndex>) -> String {
        let mut counts = BTreeMap::<_, u64>::new();
        for name in launches.filter_map(|launch| self.function(launch)) {
            *counts.entry(name).or_default() += 1;
        }
        let mut names = Vec::from_iter(counts);
        names.sort_by_key(|&(_, count)| Reverse(count));
        let names: Vec<_> = names.iter().take(3).map(|(name, _)| format!("`{name}`")).collect();
        if names.is_empty() { String::new() } else { format!(" ({})", names.join(", ")) }
    }
}

/// The wall time of some launches.
pub fn wall_time<'a>(launches: impl Iterator<Item = (LaunchIndex, &'a LaunchCost)>) -> Nanos {
    launches.map(|(_, launch)| launch.wall()).sum()
}

/// What the rules reported on one node, by their codes and the names of the lines.
pub type NodeViolations = BTreeMap<(String, String), Violation>;

/// Tries every rule about lines on one node.
pub fn check_lines(
    node: &LinkedNode,
    costs: &NodeCosts,
    bytes: Option<&[LaunchBytes]>,
    work_span: WorkSpan,
) -> NodeViolations {
    // No fault can cost more than its line does.
    let is_costly =
        |line: &&Line| line.origin.is_some() && work_span.is_significant(costs.cost(line));
    let lines: Vec<_> = costs.lines.iter().filter(is_costly).collect();
    let mut found = Vec::<(&str, &Line, Violation)>::new();
    for (_, rule) in super::all() {
        let Check::Line { check, unless } = rule.check else { continue };
        for &line in &lines {
            let mut on_line = found.iter().filter(|other| std::ptr::eq(other.1, line));
            if on_line.any(|other| unless.iter().any(|rule| rule.code == other.0)) {
                continue;
            }
            let violation =
                check(LineContext { node, work_span, costs, line, bytes, earlier: &found });
            let violation = violation.filter(|violation| work_span.is_significant(violation.cost));
            found.extend(violation.map(|violation| (rule.code, line, violation)));
        }
    }
    // Several lines can lead to one exact line, such as a function that is called after each.
    let mut by_line = NodeViolations::new();
    for (code, line, violation) in found {
        let name = violation.exact_line.clone().unwrap_or_else(|| line.name.clone());
        let (cost, count) = (violation.cost, violation.count);
        let add = |known: &mut Violation| {
            known.cost += cost;
            known.count += count;
        };
        by_line.entry((code.into(), name)).and_modify(add).or_insert(violation);
    }
    by_line
}

/// A finding for each line that `rule` reported on any node.
pub fn findings(profile: &Profile, rule: &Rule, nodes: &[NodeViolations]) -> Vec<Finding> {
    let Some(work_span) = profile.work_span else { return Vec::new() };
    let mut worst = BTreeMap::<&String, (_, &Violation)>::new();
    for (log, violations) in profile.run.log_metadata.iter().zip(nodes) {
        for ((_, line), violation) in violations.iter().filter(|found| found.0.0 == rule.code) {
            if worst.get(line).is_none_or(|known| known.1.cost < violation.cost) {
                worst.insert(line, (log.node, violation));
            }
        }
    }
    let finding = |(line, (node, violation)): (&String, (_, &Violation))| Finding {
        source: Some(line.clone()),
        node: Some(node),
        count: violation.count as u64,
        cost: Some(violation.cost),
        span: Some(work_span.span),
        message: format!(
            "{line} {}. That costs about {} of the {} of work.",
            violation.message,
            violation.cost,
            work_span.span.len().max(violation.cost)
        ),
        advice: Some(violation.advice.clone()),
        ..Finding::default()
    };
    worst.into_iter().map(finding).collect()
}
