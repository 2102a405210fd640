use std::collections::BTreeMap;

use crate::analysis::time::costs::charges::{Charge, Charges};
use crate::legate::names::{FunctionKind, TaskKind};
use crate::link::LaunchIndex;
use crate::model::{Bytes, Percent, parameters, words};
use crate::rules::edits::Edit;
use crate::rules::{Check, Fault, Highlight, Scope, Severity, cause_parameters, rule};

rule! {
    /// A line spends its time on copies that compute nothing.
    ///
    /// ## Why it matters
    /// Most array operations are limited by the speed of memory, so a copy costs about as much as
    /// an addition does. `reshape` and `ravel` copy too, unlike in NumPy, and so do `tile` and `roll`.
    /// The cost is the time of those copies.
    ///
    /// A `copy` counts only if neither it nor its original changes while both are in use. Copies that
    /// a function makes for its own purposes do not count, since no edit of the line removes them.
    ///
    /// ## Example
    /// ```python
    /// for step in range(12):
    ///     speed = speed.copy() + force.copy()
    /// ```
    ///
    /// ## Fix
    /// ```python
    ///     speed = speed + force
    /// ```
    ///
    /// ## Limits
    /// It needs Legate 26.01 or later, which logs the names of functions.
    code: "temporaries",
    title: "Temporaries",
    severity: Severity::Performance,
    parameters: &[parameters, cause_parameters],
    highlight: Highlight::ALL,
    check: Check::Cause("Needless copying", claim),
}

parameters! {
    /// One or two copies are set-up, and not a loop.
    min_copies: usize = 3,
    /// Slices in place of `roll` take more launches, and save only this much of its time.
    gain_of_slices: Percent = Percent(75),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Copying {
    Copy,
    Cast,
    Reshape,
    Repeat,
    Roll,
}

impl Copying {
    /// What the copies are, and the advice.
    fn wording(self) -> (&'static str, &'static str) {
        match self {
            Self::Copy => {
                ("copies of arrays that do not change meanwhile", "Use the arrays themselves.")
            }
            Self::Cast => (
                "casts of arrays that have not changed since the last one",
                "Cast them once, before the loop.",
            ),
            Self::Reshape => (
                "changes of shape, which are copies in cuPyNumeric",
                "Keep each array in one shape, and use `a[:, None]` or `a.T` where a view will do.",
            ),
            Self::Repeat => (
                "repetitions of an array for an operation that can broadcast it",
                "Leave the array as it is, and add an axis with `a[:, None]` or `a[None, :]`.",
            ),
            Self::Roll => (
                "shifted copies that are used once",
                "Compute on slices of the array itself, with `out=` for the result, and treat the \
                 edge that wraps around separately.",
            ),
        }
    }
}

fn claim(scope: &Scope, charges: &mut Charges) -> Vec<Fault> {
    let mut kinds = BTreeMap::<Copying, Vec<LaunchIndex>>::new();
    // An edit drops all of a line's copies, so none of them may be needed.
    let mut can_drop_all = true;
    let writes = |launch| scope.task(launch).is_some() && scope.flow.written(launch) > Bytes::ZERO;
    for launches in
        scope.by_line(|launch| writes(launch) && scope.function(launch).is_some_and(copies))
    {
        let needless =
            launches.iter().filter_map(|&it| Some((needless(scope, it, launches[0])?, it)));
        let needless: Vec<_> = needless.collect();
        if needless.len() >= PARAMETERS.min_copies {
            let copies =
                launches.iter().filter(|&&it| scope.function(it) == Some(FunctionKind::Copy));
            let dropped = needless.iter().filter(|it| it.0 == Copying::Copy).count();
            // The last step's copies may outlive the loop.
            can_drop_all &= dropped == 0 || 10 * dropped >= 9 * copies.count();
            needless
                .into_iter()
                .for_each(|(kind, launch)| kinds.entry(kind).or_default().push(launch));
        }
    }
    let fault = |(kind, launches): (Copying, Vec<LaunchIndex>)| {
        let (what, advice) = kind.wording();
        let gain = if kind == Copying::Roll { PARAMETERS.gain_of_slices.fraction() } else { 1.0 };
        Fault {
            claims: launches
                .iter()
                .map(|&it| charges.take(it, Charge::OF_LAUNCH).scaled(gain))
                .collect(),
            count: launches.len(),
            message: format!(
                "writes {} in {} {what}{}",
                launches.iter().map(|&launch| scope.flow.written(launch)).sum::<Bytes>(),
                words::number(launches.len() as u64),
                scope.function_names(launches),
            ),
            advice: advice.into(),
            edit: (kind == Copying::Copy && can_drop_all).then_some(Edit::DropCopy),
            ..Fault::default()
        }
    };
    kinds.into_iter().map(fault).collect()
}

fn copies(function: FunctionKind) -> bool {
    use FunctionKind::{Cast, Copy, Repeat, Reshape, Roll};
    matches!(function, Copy | Cast | Reshape | Repeat | Roll)
}

/// What kind of copy a launch is, if the program could do without it. `first` is its line's first.
fn needless(scope: &Scope, launch: LaunchIndex, first: LaunchIndex) -> Option<Copying> {
    let flow = &scope.flow;
    let (input, output) = (flow.inputs(launch).next()?, flow.outputs(launch).next()?);
    let (original, copy) = (flow.arrays[input.array], flow.arrays[output.array]);
    // It is written by this call alone, and then feeds operations of the array library.
    let is_operand = copy.dropped_by.is_some()
        && copy.last_use > copy.last_write
        && scope.is_same_call(launch, copy.last_write);
    let is_elementwise = is_operand && scope.task(copy.last_use) == Some(TaskKind::Binary);
    match scope.function(launch)? {
        FunctionKind::Copy => {
            let stays = !flow.is_written(input.array, launch.next()..=copy.last_use);
            // A copy of a slice lets the rest go, and one of a mapped array avoids its waits.
            let is_whole = 2 * output.bytes > original.size && !scope.is_remapping(launch.next());
            (is_operand && stays && is_whole).then_some(Copying::Copy)
        }
        FunctionKind::Cast => {
            (original.last_write < first && input.bytes == original.size && launch > first)
                .then_some(Copying::Cast)
        }
        FunctionKind::Reshape => Some(Copying::Reshape),
        FunctionKind::Repeat => is_elementwise.then_some(Copying::Repeat),
        // A shift that is all that the step does to an array has nothing to be merged into.
        FunctionKind::Roll => {
            (is_elementwise && scope.is_same_line(launch, copy.last_use)).then_some(Copying::Roll)
        }
        _ => None,
    }
}
