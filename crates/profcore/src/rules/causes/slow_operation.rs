use rustc_hash::FxHashMap;

use crate::analysis::time::costs;
use crate::analysis::time::costs::charges::{Charge, Charges, Claim};
use crate::analysis::time::steps;
use crate::legate::dataflow::Operand;
use crate::legate::names::{FunctionKind, TaskKind};
use crate::link::LaunchIndex;
use crate::model::{Bytes, Nanos, parameters, words};
use crate::rules::edits::Edit;
use crate::rules::{Check, Fault, Highlight, Scope, Severity, cause_parameters, rule};

rule! {
    /// A line uses an operation that has a much cheaper equal.
    ///
    /// ## Why it matters
    /// NumPy turns `x**2` into a multiplication, but cuPyNumeric runs its general power function,
    /// which takes about 10 times as long on a CPU. The same holds for `x**3`, `x**0.5` and `x**-1`.
    /// And an operation on `float32` and `float64` together first makes a `float64` copy.
    ///
    /// The cost of a power is its time, less that of the multiplications that would replace it, as
    /// this run's own multiplications show. So it is no finding on a GPU that computes powers as fast
    /// as it reads memory. The cost of mixed dtypes is the time of the copies. Data that only one step
    /// uses has to be converted once in any case, and is no finding.
    ///
    /// ## Example
    /// ```python
    /// radius = cn.sqrt(east**2 + north**2)
    /// ```
    ///
    /// ## Fix
    /// ```python
    /// radius = cn.sqrt(east * east + north * north)
    /// ```
    ///
    /// ## Limits
    /// It needs Legate 26.01 or later. The log shows only whether an exponent is a whole number, so
    /// a power such as `x**0.5` is found only where the source is at hand.
    code: "slow_operation",
    title: "Slow operation",
    severity: Severity::Performance,
    parameters: &[parameters, cause_parameters],
    highlight: Highlight::ALL,
    check: Check::Cause("A slow operation", claim),
}

parameters! {
    /// A power is replaced by about this many multiplications: one for a square, and more for others.
    passes: i64 = 2,
    /// A smaller array is converted in no more time than it takes to launch that.
    min_converted: Bytes = Bytes::kib(256),
    /// A converted array is followed back through at most this many launches.
    max_depth: usize = 6,
}

fn claim(scope: &Scope, charges: &mut Charges) -> Vec<Fault> {
    let is_power = |&launch: &LaunchIndex| {
        scope.function(launch) == Some(FunctionKind::Power)
            && scope.task(launch) == Some(TaskKind::Binary)
            && (1..=2).contains(&scope.flow.operands(launch).len())
    };
    let (whole, other): (Vec<_>, Vec<_>) =
        scope.launches().filter(is_power).partition(|&launch| scope.is_whole_power(launch));
    let advice = "Multiply the array by itself instead.";
    let whole = powers(scope, charges, &whole, advice, Edit::WholePower);
    let advice =
        "Use products and roots instead: write `sqrt(x)` for `x**0.5`, and `exp2(x)` for `2**x`.";
    let other = powers(scope, charges, &other, advice, Edit::Power);
    vec![whole, other, promotions(scope, charges)]
}

fn powers(
    scope: &Scope,
    charges: &mut Charges,
    launches: &[LaunchIndex],
    advice: &str,
    edit: Edit,
) -> Fault {
    let plain = |launch| scope.plain_time(launch, scope.flow.written(launch));
    let (mut claims, mut slow, mut fast) = (Vec::<Claim>::new(), Nanos::ZERO, Nanos::ZERO);
    for &launch in launches {
        let time = scope.launch(launch).task_time;
        // However fast they are, the multiplications have to be launched.
        let overhead = costs::PARAMETERS.launch_overhead * i64::from(scope.launch(launch).points);
        let gain = 1.0 - (PARAMETERS.passes * plain(launch)).max(overhead).share_of(time);
        if gain > 0.0 && time > Nanos::ZERO && !scope.is_tiny(launch) {
            let left = charges.left(launch, &[Charge::Tasks]);
            claims.push(charges.take_work(launch, Charge::Tasks, left).scaled(gain));
            (slow, fast) = (slow + time, fast + plain(launch));
        }
    }
    Fault {
        count: claims.len(),
        claims,
        message: format!(
            "computes `**` with the general power function, which takes {} times as long as a \
             multiplication",
            words::whole(slow.share_of(fast))
        ),
        advice: advice.into(),
        edit: Some(edit),
        ..Fault::default()
    }
}

/// Whether a narrow operand of a launch is, or was computed from, data that several steps use. Only
/// then does a wider dtype from the start save conversions, and not merely move them.
fn outlives_step(scope: &Scope, launch: LaunchIndex, operand: &Operand, depth: usize) -> bool {
    let Some((steps, writer)) = steps::of(scope.node).zip(operand.writer) else { return false };
    let (now, life) = (steps.step_of(launch), scope.flow.arrays[operand.array]);
    match steps.step_of(writer) {
        _ if depth == 0 || life.element_size != Some(4) => false,
        step if step == now => (scope.flow.operands(writer).iter())
            .any(|source| outlives_step(scope, writer, source, depth - 1)),
        // It is the loop's state.
        Some(_) => true,
        // It is a constant, unless each step takes another piece of it.
        None => {
            operand.bytes * 2 > life.size.max(life.stored) && steps.step_of(life.last_use) != now
        }
    }
}

/// Arithmetic that first widens one of its arrays from 4 to 8 bytes an element.
fn promotions(scope: &Scope, charges: &mut Charges) -> Fault {
    let flow = &scope.flow;
    let is_promotion = |&launch: &LaunchIndex| {
        scope.task(launch) == Some(TaskKind::Cast)
            && scope.function(launch).is_some_and(FunctionKind::is_arithmetic)
            && flow.written(launch) >= PARAMETERS.min_converted
            && flow.inputs(launch).any(|input| flow.element_size(input) == Some(4))
            && flow.outputs(launch).any(|output| flow.element_size(output) == Some(8))
    };
    let mut converted = FxHashMap::<_, Bytes>::default();
    for input in scope.program().filter(is_promotion).flat_map(|launch| flow.inputs(launch)) {
        *converted.entry((input.array, input.writer)).or_default() += input.bytes;
    }
    let can_be_saved = |&launch: &LaunchIndex| {
        flow.inputs(launch).any(|input| {
            let life = flow.arrays[input.array];
            converted[&(input.array, input.writer)] >= life.size.max(life.stored) * 2
                || outlives_step(scope, launch, input, PARAMETERS.max_depth)
        })
    };
    let launches: Vec<_> = scope.launches().filter(is_promotion).filter(can_be_saved).collect();
    Fault {
        claims: launches.iter().map(|&launch| charges.take(launch, Charge::OF_LAUNCH)).collect(),
        count: launches.len(),
        message: format!(
            "mixes dtypes, so an operand of 4 bytes an element (`float32` or `int32`) is first copied \
             to 8 bytes, {} times",
            words::number(launches.len() as u64)
        ),
        advice:
            "Give both operands one dtype before the loop, with `astype`. The narrower is faster \
                 and takes less memory, if its precision is enough."
                .into(),
        ..Fault::default()
    }
}
