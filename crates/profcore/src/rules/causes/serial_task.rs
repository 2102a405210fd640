use super::imbalance::claim_spreading;
use super::runtime_bound::index_launch;
use crate::analysis::time::costs;
use crate::analysis::time::costs::charges::{Charge, Charges};
use crate::finding::Finding;
use crate::legate::names::TaskKind;
use crate::link::LaunchIndex;
use crate::model::{Nanos, Percent, ProcKind, parameters, words};
use crate::rules::{
    Check, Fault, Highlight, IdleTime, Loss, Scope, Severity, cause_parameters, idle_parameters,
    rule,
};

rule! {
    /// An operation runs on one processor while the others wait.
    ///
    /// ## Why it matters
    /// Legate cannot split some operations, such as `flip`, so more processors do not make them
    /// faster. It also leaves an array whole if that is under `--min-cpu-chunk` or `--min-gpu-chunk`.
    /// The cost is what splitting the work evenly would save. Single tasks that run side by side are
    /// no finding.
    ///
    /// In plain Legion it is a single launch, which could be an index launch over a partition.
    ///
    /// ## Example
    /// ```python
    /// for step in range(10):
    ///     total += step * cn.flip(wave)
    /// ```
    ///
    /// ## Fix
    /// ```python
    /// mirrored = cn.flip(wave)
    /// for step in range(10):
    ///     total += step * mirrored
    /// ```
    ///
    /// ## Limits
    /// A large task that is the first on its processor can pass for warm-up.
    code: "serial_task",
    title: "Serial task",
    severity: Severity::Performance,
    parameters: &[parameters, cause_parameters, idle_parameters],
    highlight: Highlight::ALL,
    check: Check::Both("Using one processor", claim, judge),
}

parameters! {
    /// A task that has less than this of the wall time while it runs has company on other processors.
    min_alone: Percent = Percent(60),
    /// An operation that would take NumPy less than this is not worth splitting.
    min_work: Nanos = Nanos(200_000),
    /// A single task may be slow only because it is the first, so it must take this much of the
    /// work.
    min_single_task: Percent = Percent(20),
}

fn claim(scope: &Scope, charges: &mut Charges) -> Vec<Fault> {
    let node = scope.node;
    let is_serial = |launch: LaunchIndex| {
        let cost = scope.launch(launch);
        // With several nodes, the one point that ran here may be one of many.
        let is_whole = node.nodes_per_runtime <= 1
            || node.operations.get(cost.op).is_some_and(|it| it.item.is_some());
        // Launches of the program's own task in a row are the pieces of one operation.
        let is_same = |at: Option<u32>| {
            at.and_then(|at| scope.costs.launches.get(at as usize))
                .is_some_and(|it| it.task == cost.task)
        };
        let is_piece = (is_same(launch.0.checked_sub(1)) || is_same(Some(launch.0 + 1)))
            && !scope.node.is_legate;
        cost.points == 1 && is_whole && !is_piece
    };
    let (mut unsplit, mut unsplittable) = (Vec::new(), Vec::new());
    for launches in scope.by_line(|launch| is_serial(launch) && !scope.is_small(launch)) {
        if holds_others_up(scope, charges, &launches) {
            let can_split = |&launch: &LaunchIndex| {
                scope
                    .task(launch)
                    .is_some_and(|task| task.is_elementwise() || task == TaskKind::Scalar)
            };
            let (can, cannot): (Vec<_>, Vec<_>) = launches.into_iter().partition(can_split);
            // A busy host can hold up a task that is too small to split.
            let is_large = |&launch: &LaunchIndex| {
                !scope.knows_arrays || scope.numpy_time(launch) >= PARAMETERS.min_work
            };
            unsplit.extend(can.into_iter().filter(is_large));
            unsplittable.extend(cannot.into_iter().filter(is_large));
        }
    }
    let advice = match scope.is_numpy {
        true => "Move it out of the loop, or write it with operations that Legate can split.",
        false => "Partition its regions, and launch it as an index launch over the pieces.",
    };
    let smaller_chunks = smaller_chunks(scope, &unsplit);
    let faults = [(unsplit, smaller_chunks), (unsplittable, advice.into())];
    faults
        .into_iter()
        .filter_map(|(launches, advice)| fault(scope, charges, &launches, advice))
        .collect()
}

/// Whether the single tasks of a line ran alone, and in most steps or else for long.
fn holds_others_up(scope: &Scope, charges: &Charges, launches: &[LaunchIndex]) -> bool {
    let time: Nanos = launches.iter().map(|&it| charges.left(it, &[Charge::Tasks])).sum();
    let running: Nanos = launches.iter().map(|&launch| scope.launch(launch).task_time).sum();
    let is_usual = match scope.steps {
        Some(steps) => 2 * launches.len() >= steps,
        None => launches.len() > 1 || time >= PARAMETERS.min_single_task.of(scope.span.len()),
    };
    is_usual && time >= PARAMETERS.min_alone.of(running)
}

/// The advice for operations that Legate splits if their arrays are large enough.
fn smaller_chunks(scope: &Scope, launches: &[LaunchIndex]) -> String {
    let Some(&longest) = launches.iter().max_by_key(|&&launch| scope.launch(launch).task_time)
    else {
        return String::new();
    };
    let flag = match scope.processor(longest).and_then(|processor| processor.kind) {
        Some(ProcKind::GPU) => "--min-gpu-chunk",
        Some(ProcKind::OPENMP) => "--min-omp-chunk",
        _ => "--min-cpu-chunk",
    };
    // The flag's help speaks of bytes, but Legate compares it with the number of elements.
    let chunk = match scope.flow.elements(longest) / scope.processors_like(longest).max(1) as u64 {
        0 => format!("a smaller `{flag}`"),
        elements => format!("`{flag} {}`", 1u64 << elements.ilog2()),
    };
    format!(
        "Legate can split these operations, but takes their arrays for too small. Set {chunk} in `LEGATE_CONFIG`."
    )
}

fn fault(
    scope: &Scope,
    charges: &mut Charges,
    launches: &[LaunchIndex],
    advice: String,
) -> Option<Fault> {
    let &longest = launches.iter().max_by_key(|&&launch| scope.launch(launch).task_time)?;
    let processors = scope.processors_like(longest) as i64;
    let take = |&launch: &LaunchIndex| {
        // What ran beside it has already had its share of the wall time.
        let cost = scope.launch(launch);
        let idle = cost.busy - cost.copying - cost.task_time / processors.max(1);
        charges.take_work(launch, Charge::Tasks, idle)
    };
    (processors > 1).then(|| Fault {
        claims: launches.iter().map(take).collect(),
        count: launches.len(),
        message: format!(
            "runs {}{} on one of the {processors} processors, for {} in all",
            words::count(launches.len() as u64, "time", "times"),
            scope.function_names(launches.iter().copied()),
            launches.iter().map(|&launch| scope.launch(launch).task_time).sum::<Nanos>(),
        ),
        advice,
        ..Fault::default()
    })
}

/// The tasks of a plain Legion program that run one at a time, with nothing beside them.
fn judge(idle: &mut IdleTime) -> Option<Finding> {
    let (language, mut losses) = (idle.language?, Vec::new());
    for load in idle.idle().loads.tasks.values().filter(|load| load.is_serial()) {
        let Some(launch) = load.place.task.and_then(|task| idle.facts.launches.get(&task).copied())
        else {
            continue;
        };
        let is_once = load.runs <= 1 && !idle.is_share(load.time, PARAMETERS.min_single_task);
        // On several nodes, those of one node do not show how many points a launch has.
        let has_points = !launch.is_single && launch.points > 1
            || idle.profile.run.nodes_per_runtime > 1 && load.is_shared(&idle.sample);
        if has_points || is_once || load.mean_run() < costs::PARAMETERS.min_large_task {
            continue;
        }
        let advice = match launch.points {
            1 => format!("Partition its regions, and launch it over the pieces {}. If it only reads them, ask for no more than that, and later tasks need not wait.", index_launch(language)),
            _ => "Have the mapper send its launches to different processors. If each needs the one before, partition its regions and launch each over the pieces.".into(),
        };
        let all = idle.count_processors(idle.processors());
        losses.push(Loss {
            place: load.place,
            saving: claim_spreading(idle, load, false),
            count: idle.in_run(load.runs as f64) as u64,
            message: format!(
                "Task {} runs on one processor at a time, for {}, in a run with {all}.",
                idle.name(load.place),
                idle.in_each_step(load.time.as_f64(), words::duration),
            ),
            advice,
        });
    }
    idle.finding(losses)
}
