use crate::analysis::time::costs;
use crate::analysis::time::costs::charges::{Charge, Charges};
use crate::analysis::time::evidence::estimates;
use crate::link::{LaunchIndex, Role};
use crate::model::statistics::{Middle, median};
use crate::model::{Nanos, Percent, parameters, words};
use crate::rules::{Blame, Check, Fault, Highlight, Scope, Severity, cause_parameters, rule};

rule! {
    /// The arrays are too small for Legate, so the whole program is overhead.
    ///
    /// ## Why it matters
    /// Legate takes about 0.2 ms to launch an operation, whatever its size. NumPy adds two arrays of
    /// 10,000 numbers in 0.006 ms. No edit of one line helps with that. The finding estimates NumPy's
    /// time from the bytes that each operation touches. The cost is the time of the small operations,
    /// less NumPy's. Where other causes claim that time, and every array is tiny, the advice of the
    /// costliest says that NumPy would be faster still.
    ///
    /// ## Example
    /// ```python
    /// height = cn.zeros((60, 60))
    /// for step in range(300):
    ///     height[1:] += 0.2 * (height[:-1] - height[1:])
    /// ```
    ///
    /// ## Fix
    /// Use NumPy at this size, and cuPyNumeric for larger arrays.
    ///
    /// ```python
    /// height = cn.zeros((3000, 3000))
    /// ```
    ///
    /// ## Limits
    /// The estimates are for one core of a usual server, and may be off by a factor of 3. They need
    /// Legate 25.03 or later. If this run is a small test of a larger one, profile that instead.
    code: "too_small",
    title: "Too small",
    severity: Severity::Performance,
    parameters: &[parameters, estimates::parameters, cause_parameters],
    highlight: Highlight { rows: Some("utility"), ..Highlight::items(&["line", "array call", "meta", "message", "mapper"]) },
    check: Check::Cause("Overhead", claim),
}

parameters! {
    /// With fewer operations, the overhead is no reason to change libraries.
    min_operations: usize = 100,
    /// The small operations must take this many times as long as the others, and as NumPy would for
    /// the whole program. That leaves room for the error of the estimate.
    min_ratio: i64 = 3,
    /// The saving must be this much of the work. With less, other causes matter more.
    min_saving: Percent = Percent(20),
}

fn claim(scope: &Scope, charges: &mut Charges) -> Vec<Fault> {
    if !scope.is_numpy || !scope.knows_arrays || scope.is_set_up {
        return Vec::new();
    }
    // The pieces of a large array say nothing of the size of the problem.
    let is_left = |&launch: &LaunchIndex| {
        scope.piece_loop(launch).is_none() && charges.left(launch, Charge::OF_LAUNCH) > Nanos::ZERO
    };
    let launches: Vec<_> = scope.launches().filter(is_left).collect();
    let unprofiled = |launch| charges.peek(launch, Charge::OF_LAUNCH).saving;
    let legate: Nanos = launches.iter().map(|&launch| unprofiled(launch)).sum();
    let numpy: Nanos = launches.iter().map(|&launch| scope.numpy_time(launch)).sum();
    // A large operation outside the loop would have to run in NumPy too.
    let whole_program: Nanos = scope.program().map(|launch| scope.numpy_time(launch)).sum();
    let is_overhead = |launch| scope.is_small(launch);
    let small: Nanos =
        launches.iter().filter(|&&it| is_overhead(it)).map(|&it| unprofiled(it)).sum();
    if launches.len() < PARAMETERS.min_operations
        || small < PARAMETERS.min_ratio * whole_program.max(legate - small)
        || legate - numpy < PARAMETERS.min_saving.of(scope.unprofiled)
    {
        return Vec::new();
    }
    let gain = 1.0 - numpy.share_of(legate);
    let take = |&launch| charges.take(launch, Charge::OF_LAUNCH).scaled(gain);
    let tasks = launches.iter().copied().filter(|&launch| scope.role(launch) == Some(Role::Task));
    let mut sizes: Vec<_> =
        tasks.map(|launch| scope.flow.elements(launch)).filter(|&size| size > 0).collect();
    let typical = median(&mut sizes, Middle::Upper).unwrap_or(1);
    vec![Fault {
        claims: launches.iter().map(take).collect(),
        count: launches.len(),
        blame: Blame::Program,
        message: format!(
            "The arrays are too small for Legate. The median operation has {}, and launching it \
             takes far longer than its work. NumPy would need about {} for these {} operations.",
            words::count(typical, "element", "elements"),
            scope.launches().map(|launch| scope.numpy_time(launch)).sum::<Nanos>(),
            words::number(scope.launches().count() as u64),
        ),
        advice: format!("Use NumPy at this size. {}", break_even(scope, typical)),
        ..Fault::default()
    }]
}

/// The least size at which Legate can win. The profiler distorts what this run's launches cost, and
/// its tasks are all fixed cost, so this comes from the measured rates alone.
fn break_even(scope: &Scope, elements: u64) -> String {
    let can_gain = |launch| scope.is_on_gpu(launch) || scope.processors_like(launch) > 1;
    if !scope.launches().any(can_gain) {
        return "On a single CPU, Legate is no faster than NumPy at any size.".into();
    }
    let size = estimates::elements_added_in(costs::PARAMETERS.launch_overhead);
    let needs = match elements as f64 * PARAMETERS.min_ratio as f64 > size {
        true => "In this run that needs arrays several times as large".into(),
        false => format!(
            "For additions that needs roughly {} elements or more, and for `sin` or matrix products fewer",
            words::whole(words::rough(size))
        ),
    };
    format!("Legate can win only where an operation takes longer than its launch. {needs}.")
}

/// What to tell a program whose arrays are all tiny, and whose time goes on launches. The fix of any
/// one line leaves the other launches, and each takes far longer than NumPy would.
pub fn numpy_advice(scope: &Scope, charges: &Charges) -> Option<String> {
    if !scope.is_numpy || !scope.knows_arrays || scope.is_set_up {
        return None;
    }
    let legate: Nanos = scope.launches().map(|it| charges.peek(it, Charge::OF_LAUNCH).saving).sum();
    let numpy: Nanos = scope.program().map(|launch| scope.numpy_time(launch)).sum();
    let largest = scope.program().map(|launch| scope.flow.elements(launch)).max()?;
    let is_too_small = scope.launches().count() >= PARAMETERS.min_operations
        && scope.has_only_tiny_arrays()
        && legate >= (PARAMETERS.min_ratio * numpy).max(PARAMETERS.min_saving.of(scope.unprofiled));
    is_too_small.then(|| {
        format!(
            "No array here has more than {}, so NumPy in place of cuPyNumeric would be far faster still.",
            words::count(largest.max(1), "element", "elements")
        )
    })
}
