use crate::analysis::time::idle::loads::{self, Load};
use crate::analysis::time::idle::{Blame, Cause, Place};
use crate::finding::Finding;
use crate::model::{Nanos, parameters, words};
use crate::rules::{Check, Highlight, IdleTime, Loss, Severity, idle_parameters, rule, terms};

rule! {
    /// Some points of a launch keep the other processors waiting.
    ///
    /// ## Why it matters
    /// What follows a launch needs all of its points, or those of its neighbours. So a launch takes as
    /// long as its busiest processor, whether that has a larger piece or more pieces than the others, or
    /// the others have none. The cost is what spreading the same work evenly would save.
    ///
    /// ## Example
    /// Here most particles lie in one piece of space.
    ///
    /// ```cpp
    /// IndexPartition pieces = runtime->create_partition_by_field(
    ///     ctx, particles, particles, CELL, colors);
    /// ```
    ///
    /// ## Fix
    /// ```cpp
    /// IndexPartition pieces = runtime->create_equal_partition(
    ///     ctx, particles.get_index_space(), colors);
    /// ```
    ///
    /// ## Limits
    /// The log has no point for a task, so the finding names the processor. In Legate it is looked for
    /// only on a single node; `straggler` compares several.
    code: "imbalance",
    title: "Imbalance",
    severity: Severity::Performance,
    parameters: &[parameters, loads::parameters, idle_parameters],
    highlight: Highlight::items(&["task", "gpu_task"]),
    check: Check::Idle("Uneven work", judge),
}

parameters! {
    /// Points that differ by less than this may differ only in how long their threads took to start.
    min_difference: Nanos = Nanos(500_000),
}

fn judge(idle: &mut IdleTime) -> Option<Finding> {
    let mut losses = Vec::new();
    for (blame, time) in idle.left_by(|it| it.place.task.filter(|_| it.cause == Cause::Imbalance)) {
        losses.extend(uneven_points(idle, blame.place, time));
    }
    for load in idle.idle().loads.tasks.values().filter(|_| !idle.profile.run.is_legate) {
        losses.extend(few_processors(idle, load));
    }
    idle.finding(losses)
}

/// A task whose processors have unequal work in most launches, or in all launches together.
fn uneven_points(idle: &mut IdleTime, place: Place, time: Nanos) -> Option<Loss> {
    let (load, launch) = (idle.load(place)?, *idle.facts.launches.get(&place.task?)?);
    let (run, min_excess) = (&idle.profile.run, loads::PARAMETERS.min_excess.of(launch.mean));
    let in_most = launch.excess >= min_excess.max(PARAMETERS.min_difference);
    let is_fixed = load.is_uneven() && load.mean_run() >= PARAMETERS.min_difference;
    // A node's own launches do not show that all of its points are long.
    let is_uneven = if run.is_legate {
        in_most && is_fixed
    } else {
        in_most || is_fixed && run.nodes_per_runtime > 1
    };
    if !is_uneven || !load.is_repeated() && idle.sample.steps.is_none() {
        return None;
    }
    let name = idle.name(place);
    let busiest = load.busiest.processor.filter(|_| is_fixed);
    let times =
        |time: Nanos, mean| format!("{:.1} times as long as the average one", time.share_of(mean));
    let mean_runs = load.runs as f64 / load.processors.max(1) as f64;
    let has_more =
        load.busiest.runs as f64 > mean_runs * (1.0 + loads::PARAMETERS.min_excess.fraction());
    let (what, advice) = match busiest.map(|at| terms::processor(run, &run.machine.processors[at]))
    {
        Some(busiest) if has_more => (
            format!(
                "{busiest} gets {:.1} times as many of its points as the average processor",
                load.busiest.runs as f64 / mean_runs
            ),
            "Make the number of pieces a multiple of the number of processors, and have the mapper give each the same number.",
        ),
        Some(busiest) => (
            format!(
                "of its {}, {busiest} runs it {}",
                idle.count_processors(load.processors),
                times(load.busiest.time, load.mean())
            ),
            match run.is_legate {
                true => {
                    "Legate splits an array into equal blocks, so order its elements such that each block has about the same work."
                }
                false => {
                    "Partition its regions by work and not by size, so that each piece takes the same time."
                }
            },
        ),
        None => (
            format!(
                "in a typical launch one processor runs it {}, and which one changes",
                times(launch.mean + launch.excess, launch.mean)
            ),
            "Partition its regions again as the work moves, or into several pieces for each processor, with neighbours on different ones.",
        ),
    };
    Some(Loss {
        place,
        saving: idle.claim(time, |it| it.cause == Cause::Imbalance && it.place.task == place.task),
        count: idle.in_run(load.runs as f64) as u64,
        message: format!("Task {name} keeps the other processors waiting: {what}."),
        advice: advice.into(),
    })
}

/// A task with several points that leaves most processors without one.
fn few_processors(idle: &mut IdleTime, load: &Load) -> Option<Loss> {
    let (run, all) = (&idle.profile.run, idle.processors());
    let launch = *idle.facts.launches.get(&load.place.task?)?;
    let is_of_kind = run.machine.processors[load.busiest.processor?].kind == Some(idle.kind);
    let has_points = !load.is_serial() || !launch.is_single && launch.points > 1;
    let is_queued = launch.points as u64 > load.processors;
    if !is_of_kind || !has_points || 2 * load.processors >= all + u64::from(is_queued) {
        return None;
    }
    let (what, advice) = match is_queued {
        true => (
            format!("has {} points, but ", words::number(launch.points as u64)),
            "Have the mapper spread its points over all processors, in `slice_task` or `select_task_options`.",
        ),
        false => {
            (String::new(), "Partition its regions into as many pieces as there are processors.")
        }
    };
    Some(Loss {
        place: load.place,
        saving: claim_spreading(idle, load, is_queued),
        count: idle.in_run(load.runs as f64) as u64,
        message: format!(
            "Task {} {what}runs on only {} of {}, while the others wait.",
            idle.name(load.place),
            words::number(load.processors),
            idle.count_processors(all)
        ),
        advice: advice.into(),
    })
}

/// Claims what spreading a task over all processors would save. That is nothing for the time in which
/// other tasks ran beside it, unless its points are queued: what follows the first of them then runs
/// beside the rest, and still the last one holds everything up.
pub fn claim_spreading(idle: &mut IdleTime, load: &Load, is_queued: bool) -> Nanos {
    let is_new = |&task: &u32| {
        !idle.is_claimed(Cause::Serialized, task) && !idle.is_claimed(Cause::Imbalance, task)
    };
    let Some(task) = load.place.task.filter(is_new) else { return Nanos::ZERO };
    let time = match is_queued {
        true => load.spans.iter().map(|&span| idle.sample.usual_overlap(span)).sum(),
        false => idle.loads.time_alone(task, &idle.sample),
    };
    let most =
        Nanos((time.as_f64() * (1.0 - load.width() / idle.processors().max(1) as f64)) as i64);
    let is_waiting = |it: &Blame| it.cause == Cause::Task && it.place.task == Some(task);
    let waited = idle.claim(most, is_waiting);
    // A processor that never ran a task waited for none.
    let has_unused = idle.of_kind.used < idle.of_kind.processors;
    waited
        + if has_unused {
            idle.claim(most - waited, |it| it.cause == Cause::NoWork)
        } else {
            Nanos::ZERO
        }
}
