//! Gives each part of one node's time its cause, and sums the result by cause and then by place.
//!
//! The rules in [`causes`](super::causes) claim time in their order. They do that twice: for the
//! work that is judged, and for the set-up around it. They look at every launch, so they run on the
//! nodes, and [`cause_findings`](super::cause_findings) makes findings of the small sums.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Check;
use super::edits::Edit;
use crate::analysis::time::cores::CoreGroup;
use crate::analysis::time::costs::charges::{Charges, Claim};
use crate::analysis::time::costs::{NodeCosts, unprofiled};
use crate::analysis::time::evidence::Evidence;
use crate::analysis::time::steps;
use crate::analysis::time::work_span::{self, WorkSpan};
use crate::link::{LaunchIndex, LinkedNode, Origin};
use crate::model::{Nanos, NodeId, Percent, Span, Sym, parameters};

parameters! {
    /// Set-up is paid only once. Its faults count if together they cost this much of the whole run.
    min_set_up_share: Percent = Percent(20),
    /// Each must also cost this long.
    min_set_up_cost: Nanos = Nanos::millis(200),
}

/// The launches that a rule is to judge. It dereferences to the [`Evidence`] on all launches.
pub struct Scope<'a> {
    evidence: &'a Evidence<'a>,
    /// In order.
    launches: Vec<LaunchIndex>,
    /// Whether they are outside the work: before the program's loop, or after it.
    pub is_set_up: bool,
    /// The time that a fault is compared with: the work, or for set-up the whole run.
    pub span: Span,
    /// How long that would last without the profiler. A saving is compared with this.
    pub unprofiled: Nanos,
    /// How many steps they are, if they are steps.
    pub steps: Option<usize>,
}

impl<'a> std::ops::Deref for Scope<'a> {
    type Target = Evidence<'a>;

    fn deref(&self) -> &Evidence<'a> {
        self.evidence
    }
}

impl Scope<'_> {
    pub fn launches(&self) -> impl DoubleEndedIterator<Item = LaunchIndex> + Clone + '_ {
        self.launches.iter().copied()
    }

    pub fn contains(&self, launch: LaunchIndex) -> bool {
        self.launches.binary_search(&launch).is_ok()
    }

    /// Some of its launches, in order, in a list for each line.
    pub fn by_line(&self, wanted: impl Fn(LaunchIndex) -> bool) -> Vec<Vec<LaunchIndex>> {
        let mut lines = BTreeMap::<_, Vec<_>>::new();
        for launch in self.launches().filter(|&launch| wanted(launch)) {
            lines.entry(self.costs.line_position(launch)).or_default().push(launch);
        }
        lines.into_values().collect()
    }
}

/// Which frame of a launch's call stack is at fault.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Blame {
    /// The innermost, since the fault is in the line's own text.
    #[default]
    Line,
    /// A helper's caller, where one accounts for it. The fault is in how often the line runs, or on what.
    Caller,
    /// That on which the samples fell, whatever it launches.
    Sampled,
    /// None, since the fault is of the whole program.
    Program,
}

/// What a rule found, and one way to fix it. A rule gives one for each different advice.
#[derive(Default)]
pub struct Fault {
    pub claims: Vec<Claim>,
    /// How often it happens.
    pub count: usize,
    pub blame: Blame,
    /// The rest of a sentence that starts with the place, or whole sentences if there is none.
    pub message: String,
    pub advice: String,
    /// How to rewrite its lines, where the source is at hand.
    pub edit: Option<Edit>,
    /// What the fix also saves in the steps of warm-up, beyond what it saves in any step.
    pub first_time: Nanos,
}

/// What one fault costs at one place.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlaceCost {
    /// Its line, or else its task or kind of operation, as a message shows it.
    pub name: Option<String>,
    /// The line to change, if the program's launches have lines.
    pub line: Option<Origin>,
    /// The line that made the launches, if that is in a function that `line` calls.
    pub through: Option<Origin>,
    /// The task that cost most there, unless it is the array library's.
    pub task: Option<String>,
    pub time: Nanos,
    pub saving: Nanos,
}

/// A [`Fault`] with its claims summed by place.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SummedFault {
    pub count: usize,
    pub message: String,
    pub advice: String,
    pub edit: Option<Edit>,
    pub first_time: Nanos,
    /// A fault of the whole program has one, with no name.
    pub places: Vec<PlaceCost>,
}

/// All that one rule found in one scope of one node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CauseCost {
    pub code: String,
    pub node: NodeId,
    pub is_set_up: bool,
    /// As in [`Scope`].
    pub span: Span,
    /// What to add to its advice if NumPy would be faster than any fix.
    pub numpy_advice: Option<String>,
    /// The least saving that is worth a finding.
    pub min_saving: Nanos,
    /// The least that the causes of its scope must save together.
    pub min_together: Nanos,
    pub faults: Vec<SummedFault>,
}

impl CauseCost {
    pub fn saving(&self) -> Nanos {
        self.faults.iter().flat_map(|fault| &fault.places).map(|place| place.saving).sum()
    }
}

/// The claims of one line, or else of one task or kind of operation.
fn sum_place(scope: &Scope, blame: Blame, claims: &[&Claim]) -> PlaceCost {
    let origin = |claim: &Claim| claim.blamed.or_else(|| scope.origin(claim.launch));
    let weighted = claims.iter().filter_map(|claim| Some((origin(claim)?, claim.saving.as_f64())));
    let places = scope.node.places();
    let mut line = places.heaviest_line(weighted.clone());
    if let Some(innermost) = line.filter(|_| blame == Blame::Caller) {
        // The line's other launches show whether it has callers that do no harm.
        let mut claimed: Vec<_> = claims.iter().map(|claim| claim.launch).collect();
        claimed.sort_unstable();
        let of_line = scope.line(claimed[0]).launches.iter().map(|&at| LaunchIndex(at));
        let others = of_line.filter(|launch| claimed.binary_search(launch).is_err());
        let others = others.filter_map(|launch| Some((scope.origin(launch)?, 0.0)));
        let others = others.filter(|(origin, _)| origin.source == innermost.source);
        line = places.line_to_change(weighted.chain(others)).map(|found| found.line);
    }
    let is_callee = |origin: &Origin| {
        let mut callers = places.outwards(origin.stack).skip(1);
        callers.any(|caller| Some(places.stacks[caller].source) == line.map(|it| it.source))
    };
    let launched =
        claims.iter().filter_map(|it| Some((scope.origin(it.launch)?, it.saving.as_f64())));
    let through =
        places.heaviest_line(launched).filter(|it| blame != Blame::Sampled && is_callee(it));
    let heaviest = claims.iter().max_by_key(|claim| claim.saving).map(|claim| claim.launch);
    let own_task = heaviest.filter(|_| line.is_none() || !scope.node.is_legate);
    let task = own_task
        .and_then(|launch| Some(scope.node.task_name(scope.launch(launch).task?, None).into()));
    let name = match line {
        Some(line) => Some(scope.node.strings[line.source].into()),
        None => heaviest.map(|launch| format!("`{}`", scope.line(launch).name)),
    };
    PlaceCost { name, line, through, task, ..total(claims.iter().copied()) }
}

fn total<'a>(claims: impl Iterator<Item = &'a Claim> + Clone) -> PlaceCost {
    let time = claims.clone().map(|claim| claim.time).sum();
    let saving = claims.map(|claim| claim.saving).sum();
    PlaceCost { name: None, line: None, through: None, task: None, time, saving }
}

fn sum_fault(scope: &Scope, fault: Fault) -> SummedFault {
    let Fault { claims, count, blame, message, advice, edit, first_time } = fault;
    let mut by_place = BTreeMap::<Result<Sym, usize>, Vec<&Claim>>::new();
    for claim in claims.iter().filter(|claim| claim.saving > Nanos::ZERO && blame != Blame::Program)
    {
        let line = claim.blamed.or_else(|| scope.origin(claim.launch)).map(|origin| origin.source);
        let place = line.ok_or_else(|| scope.costs.line_position(claim.launch));
        by_place.entry(place).or_default().push(claim);
    }
    let mut places: Vec<_> = match blame {
        Blame::Program => vec![total(claims.iter())],
        _ => by_place.values().map(|claims| sum_place(scope, blame, claims)).collect(),
    };
    // Several lines of a helper can lead to one caller.
    places.sort_by(|a, b| (&a.name, b.saving).cmp(&(&b.name, a.saving)));
    places.dedup_by(|next, kept| {
        let is_same = next.name == kept.name;
        if is_same {
            (kept.time, kept.saving) = (kept.time + next.time, kept.saving + next.saving);
        }
        is_same
    });
    SummedFault { count, message, advice, edit, first_time, places }
}

/// Lets each cause claim its part of a scope, and keeps those that would save `min_saving`.
fn attribute_scope(scope: &Scope, charges: &mut Charges, min_saving: Nanos) -> Vec<CauseCost> {
    let mut found = Vec::new();
    let numpy_advice = super::causes::numpy_advice(scope, charges);
    for (_, rule) in super::all() {
        let claim = match rule.check {
            Check::Cause(_, claim) => claim,
            Check::Both(_, claim, _) if scope.node.is_legate || scope.is_set_up => claim,
            _ => continue,
        };
        let faults = claim(scope, charges);
        if total(faults.iter().flat_map(|fault| &fault.claims)).saving >= min_saving {
            found.push(CauseCost {
                code: rule.code.into(),
                node: scope.node.local.id,
                is_set_up: scope.is_set_up,
                span: scope.span,
                numpy_advice: numpy_advice.clone(),
                min_saving,
                min_together: Nanos::ZERO,
                faults: faults.into_iter().map(|fault| sum_fault(scope, fault)).collect(),
            });
        }
    }
    found
}

/// The launches of the work, and those of the set-up. The first steps are neither if they are
/// warm-up, and nor is a launch outside the window.
fn split(evidence: &Evidence, work: Option<WorkSpan>) -> (Vec<LaunchIndex>, Vec<LaunchIndex>) {
    let Evidence { node, costs, .. } = evidence;
    let judged = work.and_then(|work| work.steps).zip(steps::of(node));
    let judged =
        judged.map(|(judged, steps)| steps.launches(judged.first..judged.first + judged.count));
    let time = |launch: LaunchIndex| {
        let issued = costs.thread.issued.get(launch.0 as usize).copied();
        evidence.launch(launch).finished.or(issued).map(Span::at)
    };
    let is_work = |launch: &LaunchIndex| match (&judged, work) {
        (Some(judged), _) if evidence.role(*launch).is_some() => {
            judged.contains(&(launch.0 as usize))
        }
        (_, Some(WorkSpan { span, steps: Some(_), .. })) => {
            time(*launch).is_some_and(|at| span.encloses(at))
        }
        (_, work) => work.is_some(),
    };
    let all = (0..costs.launches.len() as u32).map(LaunchIndex);
    let (work, mut set_up): (Vec<_>, Vec<_>) =
        all.filter(|&launch| node.window.keeps(time(launch))).partition(is_work);
    let mut is_in_work = vec![false; costs.lines.len()];
    work.iter().for_each(|&launch| is_in_work[costs.line_position(launch)] = true);
    set_up.retain(|&launch| !is_in_work[costs.line_position(launch)]);
    (work, set_up)
}

/// The causes that cost one node much. A run with too little `work` to judge may still have set-up.
pub fn attribute(
    node: &LinkedNode,
    costs: &NodeCosts,
    work: Option<WorkSpan>,
    cores: &[CoreGroup],
) -> Vec<CauseCost> {
    if costs.launches.is_empty() {
        return Vec::new();
    }
    let evidence = &Evidence::new(node, costs);
    let is_tiny = |launch| evidence.is_tiny(launch) && evidence.is_small(launch);
    let overhead_share = unprofiled::overhead_share(node, cores);
    let mut charges = Charges::new(costs, overhead_share, is_tiny);
    let (launches, set_up) = split(evidence, work);
    let inflation = charges.inflation((0..costs.launches.len() as u32).map(LaunchIndex));
    let mut found = Vec::new();
    if let Some(work) = work {
        charges.drop_early_overhead(costs, &launches, work.span.start);
        let (span, steps) = (work.span, work.steps.map(|steps| steps.count));
        // The launches can lie partly outside the span, so the least is a span of overhead alone.
        let least = Nanos((span.len().as_f64() * overhead_share) as i64);
        let unprofiled = (span.len() - charges.inflation(launches.iter().copied())).max(least);
        let scope = Scope { evidence, launches, is_set_up: false, span, unprofiled, steps };
        found = attribute_scope(&scope, &mut charges, work_span::min_cost(unprofiled));
    }
    let span = Span::new(node.profiled.start, costs.span.stop);
    let unprofiled = span.len() - inflation;
    let min_saving = work_span::min_cost(unprofiled).max(PARAMETERS.min_set_up_cost);
    let scope =
        Scope { evidence, launches: set_up, is_set_up: true, span, unprofiled, steps: None };
    // One loop over elements often has several causes: its indexing, its reads and its launches.
    let in_set_up = attribute_scope(&scope, &mut charges, min_saving);
    let min_together = PARAMETERS.min_set_up_share.of(unprofiled);
    found.extend(in_set_up.into_iter().map(|cause| CauseCost { min_together, ..cause }));
    found
}
