use super::runtime_bound::{index_launch, is_runtime};
use crate::analysis::time::costs;
use crate::finding::Finding;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::time::costs::charges::{Charge, Charges};
use crate::analysis::time::evidence::{estimates, piece_loops};
use crate::analysis::time::steps;
use crate::link::{LaunchIndex, Origin, Role};
use crate::model::statistics::{Middle, median};
use crate::model::{Nanos, Percent, parameters, words};
use crate::rules::{
    Blame, Check, Fault, Highlight, IdleTime, Loss, Scope, Severity, cause_parameters,
    idle_parameters, rule, terms,
};

rule! {
    /// A loop issues many operations that cost more to launch than to run.
    ///
    /// ## Why it matters
    /// The runtime takes about the same time to analyse and map any operation, however small its
    /// arrays are. A loop over rows or elements pays that for each, and so does a loop over many small
    /// arrays. The cost is the time of those operations, without the work that one large operation would
    /// have to do too.
    ///
    /// In plain Legion it is a task of under 1 ms with very many points.
    ///
    /// ## Example
    /// ```python
    /// for row in range(100):
    ///     image[row] = image[row] * gain
    /// ```
    ///
    /// ## Fix
    /// ```python
    /// image *= gain
    /// ```
    ///
    /// ## Limits
    /// The finding names the lines of the loop, and not those of a helper that it calls. A plain
    /// profile has no call stacks, so a line counts as a helper's if it is also used outside the loop.
    /// Before Legate 26.06 the log does not show that an operation is on a piece of an array.
    code: "tiny_tasks",
    title: "Tiny tasks",
    severity: Severity::Performance,
    parameters: &[parameters, piece_loops::parameters, estimates::parameters, cause_parameters, idle_parameters],
    highlight: Highlight::ALL,
    check: Check::Both("Work in tiny pieces", claim, judge),
}

parameters! {
    /// In plain Legion, a short task is to blame if each processor gets this many points of a launch.
    min_pieces_each: f64 = 16.0,
    /// It is also to blame if it is this many of all tasks, and does less than half of the work.
    min_of_runs: Percent = Percent(80),
    /// Every loop has a few small operations, on its scalars. Fewer than this are no loop over data.
    min_operations: usize = 100,
}

fn claim(scope: &Scope, charges: &mut Charges) -> Vec<Fault> {
    // A piece can be large enough to hide its launch, and then the loop does no harm.
    let pieces = scope.launches().filter(|&it| {
        scope.piece_loop(it).is_some() && scope.is_small(it) && scope.origin(it).is_some()
    });
    let pieces: Vec<_> = pieces.collect();
    let loops = pieces.chunk_by(|&a, &b| scope.piece_loop(a) == scope.piece_loop(b));
    let advice = "Work on the whole array at once, and not on its rows or elements. If each turn \
                  needs the result of the one before, do that loop in NumPy.";
    let what = "goes through an array in small pieces";
    let over_pieces = fault(scope, charges, loops.collect(), what, advice)
        .map(|fault| Fault { first_time: first_time(scope, charges, &fault), ..fault });

    let advice = match scope.is_numpy {
        true => {
            "Stack its arrays into one and work on all of them at once, or do that loop in NumPy."
        }
        false => "Give each task more work, or launch them together as one index launch.",
    };
    let tiny = scope.launches().filter(|&it| is_tiny(scope, it) && scope.piece_loop(it).is_none());
    let tiny: Vec<_> = tiny.collect();
    // The program's main loop is no loop over data, so a loop ends with its step.
    let step = |launch| steps::of(scope.node)?.step_of(launch);
    let rows = tiny.chunk_by(|&a, &b| a.next() == b && step(a) == step(b));
    let loops = rows.filter(|row| is_loop(scope, row));
    let on_small_arrays = fault(scope, charges, loops.collect(), "loops over small arrays", advice);
    over_pieces.into_iter().chain(on_small_arrays).collect()
}

/// Legate makes a partition for each piece the first time, so the loop costs more during warm-up.
fn first_time(scope: &Scope, charges: &Charges, fault: &Fault) -> Nanos {
    let lines: FxHashSet<_> =
        fault.claims.iter().map(|it| scope.costs.line_position(it.launch)).collect();
    let first =
        scope.launches().next().filter(|_| scope.steps.is_some() && !scope.node.window.trimmed);
    let earlier = (0..first.map_or(0, |first| first.0)).map(LaunchIndex);
    let earlier = earlier.filter(|&it| {
        scope.piece_loop(it).is_some() && lines.contains(&scope.costs.line_position(it))
    });
    let usual = fault.claims.iter().map(|claim| claim.saving).sum::<Nanos>() / fault.count as i64;
    earlier
        .map(|launch| charges.peek(launch, Charge::OF_LAUNCH).saving - usual)
        .sum::<Nanos>()
        .max(Nanos::ZERO)
}

/// Whether a launch of one of the program's lines has next to no work.
fn is_tiny(scope: &Scope, launch: LaunchIndex) -> bool {
    let cost = scope.launch(launch);
    let has_no_work = match cost.role {
        None | Some(Role::InlineMapping) => false,
        Some(_) if scope.knows_arrays => scope.is_tiny(launch),
        Some(_) => cost.runtime > cost.task_time,
    };
    has_no_work && scope.origin(launch).is_some()
}

/// Whether launches in a row repeat the same few tasks many times.
fn is_loop(scope: &Scope, row: &[LaunchIndex]) -> bool {
    let tasks = row.iter().filter(|&&launch| scope.role(launch) == Some(Role::Task));
    let place = |&launch: &LaunchIndex| {
        let (stack, call) = (scope.origin(launch).map(|it| it.stack), scope.call(launch));
        (stack, call.map(|call| call.name), scope.launch(launch).task)
    };
    let places: FxHashSet<_> = tasks.clone().map(place).collect();
    tasks.count() >= piece_loops::PARAMETERS.min_pieces * places.len().max(1)
}

fn fault(
    scope: &Scope,
    charges: &mut Charges,
    loops: Vec<&[LaunchIndex]>,
    what: &str,
    advice: &str,
) -> Option<Fault> {
    let launches = || loops.iter().copied().flatten().copied();
    let count = launches().count();
    if count < PARAMETERS.min_operations {
        return None;
    }
    let (mut claims, mut helpers) = (Vec::new(), FxHashMap::default());
    for body in &loops {
        let lines = loop_lines(scope, body, &mut helpers);
        for (&launch, &line) in body.iter().zip(&lines) {
            // The work of a larger piece has to be done anyway.
            let saved = if scope.is_tiny(launch) { Charge::OF_LAUNCH } else { Charge::IDLE };
            claims.push(charges.take(launch, saved).blaming(line));
        }
        // The runtime is still busy with the loop when the next launch is due.
        let next = body.last().map(|last| last.next()).filter(|&next| scope.contains(next));
        let line = lines.last().copied().flatten();
        claims.extend(next.map(|next| charges.take(next, &[Charge::Overhead]).blaming(line)));
    }
    let mut runtimes: Vec<_> = launches().map(|launch| scope.launch(launch).runtime).collect();
    Some(Fault {
        claims,
        count,
        blame: Blame::Caller,
        message: format!(
            "{what}, with {} operations{} that each take {} {} to launch",
            words::number(count as u64),
            scope.function_names(launches()),
            terms::runtime(scope.node.is_legate),
            median(&mut runtimes, Middle::Upper)?,
        ),
        advice: advice.into(),
        ..Fault::default()
    })
}

/// For each launch of a loop, the line of the loop's own body that led to it.
///
/// A plain profile has no stacks. There a line that also works on whole arrays is a helper's, and its
/// launches go with the next line that is the loop's alone. `helpers` remembers which lines are.
fn loop_lines(
    scope: &Scope,
    body: &[LaunchIndex],
    helpers: &mut FxHashMap<usize, bool>,
) -> Vec<Option<Origin>> {
    let mut lines = scope.loop_frames(body);
    let Some(found) = body.first().and_then(|&first| scope.piece_loop(first)) else { return lines };
    let piece = found.array / piece_loops::PARAMETERS.min_pieces as i64;
    let mut caller = None;
    for (&launch, line) in body.iter().zip(&mut lines).rev().filter(|it| !scope.has_stack(*it.0)) {
        let is_helper = *helpers.entry(scope.costs.line_position(launch)).or_insert_with(|| {
            scope
                .line(launch)
                .launches
                .iter()
                .any(|&at| scope.flow.written(LaunchIndex(at)) > piece)
        });
        caller = if is_helper { caller } else { *line };
        *line = caller.or(*line);
    }
    lines
}

/// A short task of a plain Legion program that makes up most of what the runtime has to launch.
fn judge(idle: &mut IdleTime) -> Option<Finding> {
    let (language, all) = (idle.language?, &idle.idle().loads.tasks);
    let load = all.values().max_by_key(|load| load.runs)?;
    let launch = *idle.facts.launches.get(&load.place.task?)?;
    let of_runs = load.runs as f64 / all.values().map(|load| load.runs).sum::<u64>().max(1) as f64;
    let of_time = load.time.share_of(all.values().map(|load| load.time).sum());
    let pieces = idle.on_all_nodes((launch.points * idle.facts.nodes) as f64)
        / load.processors.max(1) as f64;
    let has_many_pieces = pieces >= PARAMETERS.min_pieces_each;
    let is_minor = of_runs >= PARAMETERS.min_of_runs.fraction() && of_time < 0.5;
    let count = idle.in_run(load.runs as f64) as u64;
    if load.mean_run() >= costs::PARAMETERS.min_large_task
        || count < PARAMETERS.min_operations as u64
        || !(has_many_pieces || is_minor)
    {
        return None;
    }
    // Where all tasks have that many pieces, fewer pieces help them all.
    let share = if is_minor { of_runs } else { 1.0 };
    let most = Nanos((idle.left(is_runtime).as_f64() * share) as i64);
    let mut advice = match has_many_pieces {
        true => "Partition its regions into fewer and larger pieces: 1 to 4 for each processor.",
        false => "Give each of those tasks more work, or do that work inside the task before or after it.",
    }
    .to_owned();
    advice.extend(
        launch.is_single.then(|| format!(" Launch them together, {}.", index_launch(language))),
    );
    let loss = Loss {
        place: load.place,
        saving: idle.claim(most, is_runtime),
        count,
        message: format!(
            "Task {} runs {} and lasts only {}, so the processors wait for the runtime to launch it.",
            idle.name(load.place),
            idle.in_each_step(load.runs as f64, |runs| format!("{} times", words::whole(runs))),
            load.mean_run(),
        ),
        advice,
    };
    idle.finding(vec![loss])
}
