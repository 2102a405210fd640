use crate::analysis::time::costs::charges::{Charge, Charges};
use crate::analysis::time::evidence::repeated;
use crate::analysis::time::steps;
use crate::link::LaunchIndex;
use crate::model::{parameters, words};
use crate::rules::{Check, Fault, Highlight, Scope, Severity, cause_parameters, rule};

rule! {
    /// Every step computes the same result again.
    ///
    /// ## Why it matters
    /// Neither Python nor Legate moves an expression out of a loop. One whose arrays and scalars do
    /// not change is paid for in each step. The cost is the time of those operations.
    ///
    /// ## Example
    /// ```python
    /// for step in range(40):
    ///     speed += cn.sin(40 * grid) * cn.exp(-grid * grid)
    /// ```
    ///
    /// ## Fix
    /// ```python
    /// drive = cn.sin(40 * grid) * cn.exp(-grid * grid)
    /// for step in range(40):
    ///     speed += drive
    /// ```
    ///
    /// ## Limits
    /// It needs `profview record`, since a profile does not show whether the scalars are the same.
    /// The result then has to be kept, which takes memory. A loop in which nothing at all changes is
    /// taken for a benchmark, and is no finding.
    code: "repeated_work",
    title: "Repeated work",
    severity: Severity::Performance,
    parameters: &[parameters, cause_parameters],
    highlight: Highlight::ALL,
    check: Check::Cause("Repeated work", claim),
}

parameters! {
    /// A line that repeats fewer results is not doing so in each step.
    min_repeats: usize = 3,
}

fn claim(scope: &Scope, charges: &mut Charges) -> Vec<Fault> {
    let steps = steps::of(scope.node).filter(|_| scope.steps.is_some() && scope.knows_arrays);
    let Some(steps) = steps else { return Vec::new() };
    let repeated = repeated::find(scope, steps);
    // A fill costs nothing until a task needs it, and a scalar is cheap to make anew.
    let is_repeated = |launch: LaunchIndex| {
        repeated.get(launch.0 as usize) == Some(&true)
            && !scope.flow.operands(launch).is_empty()
            && scope.task(launch).is_some()
    };
    let lines = scope.by_line(is_repeated).into_iter();
    let mut launches: Vec<_> =
        lines.filter(|all| all.len() >= PARAMETERS.min_repeats).flatten().collect();
    launches.sort_unstable();
    let lines = scope.stretches(&launches).flat_map(|stretch| scope.outermost_frames(stretch));
    let take = |(&launch, line)| charges.take(launch, Charge::OF_LAUNCH).blaming(line);
    vec![Fault {
        claims: launches.iter().zip(lines).map(take).collect(),
        count: launches.len(),
        message: format!(
            "computes the same results in step after step, in {} operations{}",
            words::number(launches.len() as u64),
            scope.function_names(launches),
        ),
        advice: "Compute the part that does not change once, before the loop, and keep it.".into(),
        ..Fault::default()
    }]
}
