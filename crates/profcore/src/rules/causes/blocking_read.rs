use crate::analysis::time::costs::Stall;
use crate::analysis::time::costs::charges::{Charge, Charges, Claim};
use crate::analysis::time::idle::{Cause, Detail};
use crate::analysis::time::{exact_lines, lost_waits, steps};
use crate::finding::Finding;
use crate::legate::names::{FunctionKind, TaskKind, function_kind};
use crate::link::{LaunchIndex, Role};
use crate::model::{Nanos, parameters, words};
use crate::rules::{
    Blame, Check, Fault, Highlight, IdleTime, Loss, Scope, Severity, cause_parameters,
    idle_parameters, rule,
};

rule! {
    /// A line makes the program wait for a result again and again, and the processors go idle.
    ///
    /// ## Why it matters
    /// A program normally runs ahead of its tasks, and the runtime prepares the next ones while these
    /// run. An `if`, a `print` or a `float()` of a result stops that. The wait itself costs nothing,
    /// since the machine works meanwhile. The cost is the idle time after it, until new work has been
    /// prepared, and the small operations that only lead up to the read.
    ///
    /// ## Example
    /// ```python
    /// for step in range(30):
    ///     gap = cn.cos(x) - x
    ///     x += gap
    ///     if abs(gap).max() < 1e-9:
    ///         break
    /// ```
    ///
    /// ## Fix
    /// ```python
    ///     if step % 10 == 9 and abs(gap).max() < 1e-9:
    ///         break
    /// ```
    ///
    /// A test of each element cannot be skipped. There the advice is to test the whole array at once.
    ///
    /// ## Limits
    /// In plain Legion, the wait is a `get_result`, a fence or an inline mapping. Its cost is the runtime's
    /// work and the program's own code after it, as far as those could have run beside the tasks. Its
    /// line comes from the profile's backtrace, if the program was built with `-g`.
    ///
    /// A profile names the launch that was waited for. Under `profview record`, the finding names
    /// the line that reads it, such as `float(x)`, if that line launches nothing itself.
    ///
    /// In Legate, a wait counts only if the program reads a scalar or an array there. Legate also
    /// waits for partitions, for other nodes and inside functions such as `bincount`, and reading
    /// less would not help with those.
    code: "blocking_read",
    title: "Blocking read",
    severity: Severity::Performance,
    parameters: &[parameters, exact_lines::parameters, lost_waits::parameters, cause_parameters, idle_parameters],
    highlight: Highlight { effect: Some("waits"), ..Highlight::ALL },
    check: Check::Both("Waiting for results", claim, judge),
}

parameters! {
    /// A program that waits less often is reading its results, and is not waiting in a loop.
    min_waits: usize = 5,
}

fn claim(scope: &Scope, charges: &mut Charges) -> Vec<Fault> {
    let (mut claims, mut reads, mut idle) = (Vec::new(), Vec::new(), Nanos::ZERO);
    for line in &scope.costs.lines {
        let stalls =
            line.stalls.iter().filter(|it| scope.contains(it.launch) && is_read(scope, it));
        let mut launches: Vec<_> = stalls.map(|stall| stall.launch).collect();
        launches.dedup();
        launches.retain(|&launch| charges.left(launch, &[Charge::Stall]) > Nanos::ZERO);
        if launches.len() < PARAMETERS.min_waits {
            continue;
        }
        let reader = exact_lines::of_stalls(scope.node, scope.costs, line);
        for &launch in &launches {
            idle += charges.left(launch, &[Charge::Stall, Charge::OwnCode]);
            let blamed = reader.or(scope.origin(launch));
            claims.extend(take(scope, charges, launch).iter().map(|claim| claim.blaming(blamed)));
        }
        reads.extend(launches);
    }
    let is_mapping = |&&launch: &&LaunchIndex| scope.role(launch) == Some(Role::InlineMapping);
    let on_elements = reads.windows(2).filter(|pair| tests_elements(scope, pair[0], pair[1]));
    let on_elements = scope.is_numpy && 2 * on_elements.count() > reads.len();
    let advice = match (scope.is_numpy, 2 * reads.iter().filter(is_mapping).count() > reads.len()) {
        _ if on_elements => {
            "Test all elements at once, as in `(a == b).sum()` or `where(a < 0, b, c)`. If each turn \
             needs the result of the one before, do that loop in NumPy."
        }
        (true, true) => {
            "Read the array only every so many steps, or compute what you need of it with cuPyNumeric."
        }
        (true, false) => {
            "If it is for printing or for a test of convergence, read it only every so many steps. \
             If the next operation needs it, keep it as an array: no `float()`, and `where` for an `if`."
        }
        (false, true) => "Map the region only every so many steps, or read it in a task.",
        (false, false) => {
            "Wait for the result only every so many steps, or pass its future to the task that needs it."
        }
    };
    vec![Fault {
        claims,
        count: reads.len(),
        blame: if on_elements { Blame::Line } else { Blame::Caller },
        message: format!(
            "makes the program wait for a result {} times{}, and each time the processors stand \
             idle for {}",
            words::number(reads.len() as u64),
            scope.function_names(reads.iter().copied()),
            idle / reads.len().max(1) as i64,
        ),
        advice: advice.into(),
        ..Fault::default()
    }]
}

/// Whether a line's next read is of another element, in a loop over them. No such read can be
/// skipped, unlike a probe that is read once in a step, or the result of a reduction.
fn tests_elements(scope: &Scope, read: LaunchIndex, next: LaunchIndex) -> bool {
    let step = |launch| steps::of(scope.node)?.step_of(launch);
    let is_inner_loop =
        scope.piece_loop(next).is_some() || step(read).is_some() && step(read) == step(next);
    let is_element = |launch| scope.function(launch) == Some(FunctionKind::GetItem);
    let reduces = |launch| {
        scope.task(launch) == Some(TaskKind::Scalar)
            && !is_element(launch)
            && scope.flow.elements(launch) > 1
    };
    let mut between = (read.0 + 1..next.0 + 1).map(LaunchIndex);
    is_inner_loop
        && scope.is_same_line(read, next)
        && between.clone().any(is_element)
        && !between.any(reduces)
}

/// Whether the program waited because it read a value.
fn is_read(scope: &Scope, &Stall { launch, wait, .. }: &Stall) -> bool {
    let thread = &scope.costs.thread;
    let call = thread
        .call_at(wait.stop - Nanos::TICK)
        .map(|at| thread.calls[at as usize].function(scope.node));
    let is_librarys = call.is_some_and(|name| function_kind(name) != Some(FunctionKind::Read));
    match scope.role(launch) {
        Some(Role::InlineMapping) => !scope.is_remapping(launch) && !is_librarys,
        Some(Role::Task) if !scope.node.is_legate => true,
        // The waits of an unfinished log are inferred, and only those for results are.
        Some(Role::Task) if thread.item.is_none() => !is_librarys,
        Some(Role::Task) if thread.calls.is_empty() => scope.gives_scalar(launch),
        Some(Role::Task) => {
            !is_librarys && thread.scalar_reads.binary_search_by_key(&launch, |read| read.1).is_ok()
        }
        _ => false,
    }
}

/// Claims the idle time after a read, and the small launches that compute only what is read.
fn take(scope: &Scope, charges: &mut Charges, read: LaunchIndex) -> Vec<Claim> {
    let mut claims = vec![charges.take(read, &[Charge::Stall, Charge::OwnCode])];
    if scope.role(read) == Some(Role::InlineMapping) {
        claims.push(charges.take(read, Charge::OF_LAUNCH));
    }
    let is_temporary = |launch| {
        let mut lives = scope.flow.outputs(launch).map(|output| scope.flow.arrays[output.array]);
        scope.task(launch).is_some()
            && lives.all(|life| life.made == launch && life.last_use <= read)
    };
    let leads_to_read = |&launch: &LaunchIndex| {
        scope.contains(launch)
            && (scope.gives_scalar(launch)
                || scope.is_same_line(launch, read) && is_temporary(launch))
    };
    for launch in (0..=read.0).rev().map(LaunchIndex).take_while(leads_to_read) {
        // An earlier read has claimed the rest.
        if charges.left(launch, Charge::OF_LAUNCH) == Nanos::ZERO && launch != read {
            break;
        }
        let all = if scope.is_small(launch) { Charge::OF_LAUNCH } else { &[Charge::Overhead] };
        claims.push(charges.take(launch, all));
    }
    claims
}

/// The waits of a plain Legion program. Without them, what follows could run beside the tasks, so a
/// fix saves no more than those take.
fn judge(idle: &mut IdleTime) -> Option<Finding> {
    let language = idle.language?;
    let (mut losses, mut room) = (Vec::new(), idle.busy());
    for (blame, time) in idle.left_by(|it| (it.cause == Cause::Wait).then_some(it.place)) {
        let place = blame.place;
        let waits = idle.facts.waits.get(&place).copied().unwrap_or_default();
        let count = (idle.in_run(waits.costly as f64) as u64).min(waits.count as u64);
        if count < PARAMETERS.min_waits as u64 {
            continue;
        }
        let (what, advice) = match (blame.detail, place.task.map(|task| idle.task_name(task))) {
            (Detail::AfterWait { is_mapping: true, .. }, _) => (
                "for a region that it maps".into(),
                language.choose(
                    "Read the region in a task and not through `map_region`, or map it only every so many steps.",
                    "Read the region in a task and not in the loop's own code, or only every so many steps.",
                    "Read the region in a task and not in the loop's own code, or only every so many steps.",
                ),
            ),
            (_, task) => (
                task.map_or("for the runtime".into(), |task| format!("after it launches `{task}`")),
                language.choose(
                    "Call `get_result` or wait on a fence only every so many steps, or pass the future to the task that needs it with `add_future`.",
                    "Test or print the result only every so many steps, or pass it to a task. `__demand(__predicate)` lets an `if` go on without it.",
                    "Call `get()` only every so many steps, or pass the future to the task that needs it.",
                ),
            ),
        };
        let saving = idle.claim(time.min(room), |it| it.cause == Cause::Wait && it.place == place);
        room -= saving;
        let (at, hint) = match idle.source(place) {
            Some(line) => (format!(" at {line}"), ""),
            None => (String::new(), language.choose(" Build with `-g` to get the line.", "", "")),
        };
        let message = format!(
            "The top-level task waits {} times{at}, {what}, and each time the processors stand idle for {}.",
            words::number(count),
            time / waits.costly.max(1) as i64,
        );
        losses.push(Loss { place, saving, count, message, advice: format!("{advice}{hint}") });
    }
    idle.finding(losses)
}
