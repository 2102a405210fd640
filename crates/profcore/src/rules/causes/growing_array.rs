use crate::analysis::time::costs::charges::{Charge, Charges};
use crate::legate::names::{self, TaskKind};
use crate::model::{Bytes, Percent, parameters, words};
use crate::rules::{Check, Fault, Highlight, Scope, Severity, cause_parameters, rule};

rule! {
    /// A line copies an ever larger array.
    ///
    /// ## Why it matters
    /// `append`, `vstack` and `concatenate` copy all that the array holds already. In a loop, the
    /// time so grows with the square of the number of steps. The cost is that of the copies.
    ///
    /// ## Example
    /// ```python
    /// for step in range(20):
    ///     state = cn.sin(state)
    ///     frames = cn.vstack([frames, state])
    /// ```
    ///
    /// ## Fix
    /// ```python
    /// frames = cn.zeros((20, len(state)))
    /// for step in range(20):
    ///     state = cn.sin(state)
    ///     frames[step] = state
    /// ```
    ///
    /// ## Limits
    /// Before Legate 26.01 the log has no names of functions, and only plain copies are found.
    code: "growing_array",
    title: "Growing array",
    severity: Severity::Performance,
    parameters: &[parameters, cause_parameters],
    highlight: Highlight::ALL,
    check: Check::Cause("Growing an array", claim),
}

parameters! {
    /// The copies are split into four parts, and each must be larger than the one before. This many
    /// give each part two copies.
    min_copies: usize = 8,
    /// The last part must exceed the first by this much. With less, the copies' cost is about level.
    min_growth: Percent = Percent(25),
}

fn claim(scope: &Scope, charges: &mut Charges) -> Vec<Fault> {
    let may_extend = |launch| match scope.call(launch) {
        Some(call) => names::may_extend(call.function(scope.node)),
        None => scope.task(launch) == Some(TaskKind::Unary),
    };
    let (mut launches, mut most) = (Vec::new(), (Bytes::ZERO, Bytes::ZERO));
    for copies in scope.by_line(|launch| may_extend(launch) && scope.task(launch).is_some()) {
        let sizes: Vec<_> = copies.iter().map(|&launch| scope.written(launch)).collect();
        if let Some((first, last)) = growth(&sizes) {
            most = most.max((last, first));
            launches.extend(copies);
        }
    }
    let (last, first) = most;
    vec![Fault {
        claims: launches.iter().map(|&launch| charges.take(launch, Charge::OF_LAUNCH)).collect(),
        count: launches.len(),
        message: format!(
            "copies an ever larger array{}: {first} after a quarter of its {} copies and {last} at \
             the end, {} in all",
            scope.function_names(launches.iter().copied()),
            words::number(launches.len() as u64),
            launches.iter().map(|&launch| scope.written(launch)).sum::<Bytes>(),
        ),
        advice:
            "Allocate the whole array once and write into its slices, or collect the pieces in \
                 a list and join them after the loop."
                .into(),
        ..Fault::default()
    }]
}

/// The largest size in the first and in the last of four equal parts of `sizes`, if they grow.
/// One line also copies the small new piece, so only each part's largest size counts.
fn growth(sizes: &[Bytes]) -> Option<(Bytes, Bytes)> {
    if sizes.len() < PARAMETERS.min_copies {
        return None;
    }
    let parts = sizes.rchunks_exact(sizes.len() / 4).take(4).rev();
    let largest: Vec<_> = parts.filter_map(|part| part.iter().max().copied()).collect();
    let [first, .., last] = largest[..] else { return None };
    let grows =
        largest.is_sorted_by(|a, b| a < b) && last >= first + PARAMETERS.min_growth.of(first);
    grows.then_some((first, last))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sizes_that_rise_throughout_are_growth() {
        let of = |size: fn(i64) -> i64| growth(&(1..=40).map(size).map(Bytes).collect::<Vec<_>>());
        assert_eq!(
            of(|step| if step % 2 == 0 { 10 * step } else { 1 }),
            Some((Bytes(100), Bytes(400)))
        );
        assert_eq!(of(|_| 500), None);
        assert_eq!(of(|step| 10 * step.min(20)), None);
        assert_eq!(of(|step| 10_000 + step), None);
    }
}
