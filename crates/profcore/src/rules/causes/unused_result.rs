use crate::analysis::time::costs::charges::{Charge, Charges};
use crate::analysis::time::evidence::unused;
use crate::link::LaunchIndex;
use crate::model::{parameters, words};
use crate::rules::{Check, Fault, Highlight, Scope, Severity, cause_parameters, rule};

rule! {
    /// Each step computes a result that nothing reads.
    ///
    /// ## Why it matters
    /// Legate runs every operation, whether or not its result is used. A diagnostic that is computed
    /// in each step, and printed only at the end, can take longer than the step itself. The cost is
    /// the time of all the operations that lead only to that result.
    ///
    /// ## Example
    /// ```python
    /// for step in range(60):
    ///     field = field * 0.999
    ///     energy = (cn.exp(field) * field).sum()
    /// print(energy)
    /// ```
    ///
    /// ## Fix
    /// ```python
    /// for step in range(60):
    ///     field = field * 0.999
    /// print((cn.exp(field) * field).sum())
    /// ```
    ///
    /// ## Limits
    /// A log does not say who reads a scalar, or which array Python reads. A result counts as read
    /// wherever that is possible, so some unused ones are missed. Scalars need Legate 26.01 or later,
    /// and are judged by when later tasks became ready. That is no proof, so the advice asks you to check.
    /// A loop that keeps none of its results is taken for a benchmark, and is no finding.
    code: "unused_result",
    title: "Unused result",
    severity: Severity::Performance,
    parameters: &[parameters, unused::parameters, cause_parameters],
    highlight: Highlight::ALL,
    check: Check::Cause("Unused work", claim),
}

parameters! {
    /// A line with fewer unused results is not making them in a loop.
    min_results: usize = 3,
}

fn claim(scope: &Scope, charges: &mut Charges) -> Vec<Fault> {
    let Some(steps) = scope.steps.filter(|_| scope.knows_arrays) else { return Vec::new() };
    let unused = unused::find(scope);
    let is_unused = |launch: LaunchIndex| unused.get(launch.0 as usize) == Some(&true);
    let computes = |launch| scope.task(launch).is_some() && !scope.gives_scalar(launch);
    let needed = scope.launches().filter(|&launch| computes(launch) && !is_unused(launch));
    if 2 * needed.count() < steps {
        return Vec::new();
    }
    let lines = scope.by_line(is_unused).into_iter();
    let mut launches: Vec<_> =
        lines.filter(|all| all.len() >= PARAMETERS.min_results).flatten().collect();
    launches.sort_unstable();
    let mut claims = Vec::new();
    for stretch in scope.stretches(&launches) {
        // The earlier lines only lead up to the last, whose result is the one that nothing reads.
        let line = scope.outermost_frames(stretch).pop().flatten();
        claims.extend(stretch.iter().map(|&it| charges.take(it, Charge::OF_LAUNCH).blaming(line)));
    }
    let last = launches.last().filter(|&&launch| !scope.has_stack(launch));
    let has_needed_calls = last.is_some_and(|&last| {
        let of_line = scope.line(last).launches.iter().map(|&at| LaunchIndex(at));
        of_line
            .filter(|&it| scope.contains(it) && scope.task(it).is_some() && !is_unused(it))
            .count()
            >= steps
    });
    let callers = " That line also computes results that are read, so the fault may be a caller's, which \
                   `profview record` would name.";
    // The log shows who reads an array, but not who takes a scalar.
    let (what, advice) = match launches.iter().any(|&launch| scope.gives_scalar(launch)) {
        true => (
            "seem to go unread",
            "Check that no later line or step uses them, which the log cannot show for a scalar. If \
             none does, compute them only where they are printed, or once after the loop.",
        ),
        false => (
            "nothing reads",
            "Compute them only in the steps that use them, or once after the loop.",
        ),
    };
    vec![Fault {
        claims,
        count: launches.len(),
        message: format!(
            "computes results that {what}, in {} operations{}",
            words::number(launches.len() as u64),
            scope.function_names(launches),
        ),
        advice: format!("{advice}{}", if has_needed_calls { callers } else { "" }),
        ..Fault::default()
    }]
}
