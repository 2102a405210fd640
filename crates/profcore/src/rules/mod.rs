//! Stage 4: the rules that turn measurements into findings.
//!
//! A rule is one file, in the folder of what it is about: the job's [`ending`], [`memory`], one of the [`causes`] of lost
//! time, or the whole [`run`]. The file opens with [`rule!`], whose doc comment is what `profview
//! explain` prints and the manual shows. Its thresholds follow in
//! [`parameters!`](crate::model::parameters), each with its reason, and then the function that
//! checks it. CONTRIBUTING.md walks through a new one.
//!
//! Rules run in the order of their lists, and none calls another. [`attribution`] lets the causes
//! claim time in that order, so that no moment is counted twice.

mod attribution;
mod cause_findings;
mod causes;
pub mod edits;
mod ending;
mod idle_time;
mod memory;
mod run;

use std::cmp::Reverse;

use attribution::{Blame, Fault, Scope};
pub(crate) use attribution::{CauseCost, attribute};
pub(crate) use cause_findings::wanted_edits;
use edits::Answers;
use idle_time::{IdleTime, Loss, idle_parameters};

use crate::Profile;
use crate::analysis::time::costs::charges::Charges;
use crate::finding::Finding;
use crate::link::terms;
use crate::model::Parameter;

/// One kind of finding. Its gate, its title and its page in the manual all follow from this.
pub struct Rule {
    /// Its stable name, in tables and for `--fail-on`.
    pub code: &'static str,
    /// Its heading, and the title of a finding that has none of its own.
    pub title: &'static str,
    /// How grave its findings are.
    pub severity: Severity,
    /// The thresholds that it depends on: its own, and those of analyses that it reads.
    pub parameters: &'static [fn() -> Vec<Parameter>],
    /// What the timeline highlights for one of its findings.
    pub highlight: Highlight,
    /// The lines of its doc comment.
    text: &'static [&'static str],
    check: Check,
}

impl Rule {
    /// What it finds, why that matters, an example and its fix, in Markdown.
    pub fn explanation(&self) -> String {
        let lines = self.text.iter().map(|line| line.strip_prefix(' ').unwrap_or(line));
        lines.collect::<Vec<_>>().join("\n")
    }
}

/// How grave a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// It ends runs.
    Error,
    /// It costs time.
    Performance,
    /// It may not matter, and trips no gate.
    Info,
}

/// Which of the timeline's items a finding is about, beyond its line, memory and span.
#[derive(Clone, Copy)]
pub struct Highlight {
    /// Their kinds or tags, as the timeline's search knows them. Empty means any.
    pub items: &'static [&'static str],
    /// The group of rows to scroll to, where that is not among a node's first.
    pub rows: Option<&'static str>,
    /// Whether only the finding's node is at fault. Otherwise that node is just the worst case.
    pub one_node: bool,
    /// What the finding's line brings about on other lines: `waits` or `copies`. All of those are lit.
    pub effect: Option<&'static str>,
    /// The part of the run to show: `step`, a typical one within the finding's span; `slow`, the
    /// slowest step; `span`, all of that span; or `end`, the last steps and what follows them.
    pub zoom: &'static str,
}

impl Highlight {
    /// Every item of the finding's lines or task, and the program's Python on those lines.
    const ALL: Self = Self::items(&[]);
    const INSTANCES: Self = Self { zoom: "span", ..Self::items(&["instance", "allocation"]) };
    /// The runtime's own work.
    const RUNTIME: Self =
        Self { rows: Some("utility"), ..Self::items(&["meta", "message", "mapper"]) };
    const END: Self = Self { zoom: "end", ..Self::ALL };

    const fn items(items: &'static [&'static str]) -> Self {
        Self { items, rows: None, one_node: false, effect: None, zoom: "step" }
    }
}

/// How a rule is checked. A cause of lost time comes with its name in a finding's title, as the
/// subject of "takes 40% of the steps' time".
enum Check {
    /// Once, given the measurements and the findings of the rules before it.
    Run(fn(&Profile, &[Finding]) -> Vec<Finding>),
    /// On each node, where it claims the time that its fix would save from what is still unclaimed.
    Cause(&'static str, Claim),
    /// Once, when it claims the processors' idle time in the same way.
    Idle(&'static str, Judge),
    /// As a cause in Legate and in any program's set-up, and on the idle time in plain Legion's work.
    Both(&'static str, Claim, Judge),
}

type Claim = fn(&Scope, &mut Charges) -> Vec<Fault>;
type Judge = fn(&mut IdleTime) -> Option<Finding>;

/// The thresholds that every cause depends on.
fn cause_parameters() -> Vec<Parameter> {
    use crate::analysis::time::{costs, work_span};
    let of_costs = [costs::parameters(), costs::unprofiled::parameters(), work_span::parameters()];
    [of_costs.concat(), attribution::parameters(), cause_findings::parameters()].concat()
}

/// Declares a file's `RULE`, with the doc comment as its explanation.
macro_rules! rule {
    ($(#[doc = $line:literal])+ $($field:ident: $value:expr,)+) => {
        pub const RULE: $crate::rules::Rule =
            $crate::rules::Rule { text: &[$($line),+], $($field: $value,)+ };
    };
}

/// Declares a folder's rule modules, and lists their rules in `RULES`.
macro_rules! rules {
    ($($module:ident,)+) => {
        $(pub(super) mod $module;)+
        pub const RULES: &[$crate::rules::Rule] = &[$($module::RULE),+];
    };
}

use {rule, rules};

/// Every rule in the order in which they run, each with its topic: `ending`, `memory` or `time`.
pub fn all() -> impl Iterator<Item = (&'static str, &'static Rule)> {
    let folders = [
        ("ending", ending::RULES),
        ("memory", memory::RULES),
        ("time", causes::RULES),
        ("time", run::RULES),
    ];
    folders.into_iter().flat_map(|(topic, rules)| rules.iter().map(move |rule| (topic, rule)))
}

/// The findings of all rules, given the causes that each node found. Those with no cost come
/// first, in the order of their rules, and then the others, the costliest first.
pub(crate) fn check(profile: &Profile, causes: &[CauseCost], answers: &Answers) -> Vec<Finding> {
    let (mut findings, mut idle) = (Vec::new(), IdleTime::new(profile));
    for (_, rule) in all() {
        let of_causes = |name| cause_findings::findings(profile, rule, name, causes, answers);
        let mut of_idle = |name, judge: Judge| judge(idle.as_mut()?.for_cause(name));
        let found = match rule.check {
            Check::Run(check) => check(profile, &findings),
            Check::Cause(name, _) => of_causes(name),
            Check::Idle(name, judge) => Vec::from_iter(of_idle(name, judge)),
            Check::Both(name, _, judge) => {
                of_idle(name, judge).into_iter().chain(of_causes(name)).collect()
            }
        };
        findings.extend(found.into_iter().map(|finding| {
            let title = if finding.title.is_empty() { rule.title.into() } else { finding.title };
            Finding { code: rule.code, title, ..finding }
        }));
    }
    // Nothing can be done about warm-up, so it never leads.
    findings.sort_by_key(|one| (one.code == run::warm_up::RULE.code, one.cost.map(Reverse)));
    findings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_rule_is_listed_twice() {
        let codes: std::collections::BTreeSet<_> = all().map(|(_, rule)| rule.code).collect();
        assert_eq!(codes.len(), all().count());
    }
}
