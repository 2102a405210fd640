//! The `steps` table, and the one row about all steps that reports show.

use super::RunSteps;
use super::slow::SlowStep;
use crate::Profile;
use crate::analysis::TableKind;
use crate::table::{Built, Table};

pub const STEPS: TableKind = TableKind::whole("steps", "A turn of the program's main loop.", steps);

struct Row<'a> {
    all: &'a RunSteps,
    step: usize,
    slow: Option<&'a SlowStep>,
}

fn steps(profile: &Profile) -> Built {
    let (run, slow) = (&profile.run, &profile.slow_steps);
    let row = |all, step| {
        let slow = slow.binary_search_by_key(&step, |slow| slow.step).ok().map(|at| &slow[at]);
        Row { all, step, slow }
    };
    let rows =
        profile.steps.iter().flat_map(|all| all.in_window.clone().map(move |at| row(all, at)));
    let frame = |row: &Row| Some(run.places().stacks[row.slow?.frame?]);
    Table::<Row>::new()
        .column("step", "Its number, from 0", |row| row.step)
        .column("start_ns", "When it began", |row| row.all.span(row.step).start)
        .column("stop_ns", "When it had ended on every node", |row| row.all.span(row.step).stop)
        .column("duration_ns", "How long it took", |row| row.all.span(row.step).len())
        .column(
            "launches",
            "The tasks, copies, fills and mappings that it issued, on one node",
            |row| row.all.launches[row.step],
        )
        .column(
            "warm_up",
            "Whether it is one of the long first steps, which are not judged",
            |row| row.step < row.all.warm_up,
        )
        .column(
            "slow",
            "Whether it took over twice the median, for a reason that the log shows",
            |row| row.slow.is_some(),
        )
        .column(
            "source",
            "For a slow step, the line of what it did that the others do not",
            |row| Some(&run.strings[frame(row)?.source]),
        )
        .column("function", "That line's function, in a recording", |row| {
            run.strings.get(frame(row)?.function)
        })
        .column("task", "The task or the kind of operation that took that time", |row| {
            row.slow?.task.as_deref()
        })
        .build(rows)
}

pub const STEP_TOTALS: TableKind =
    TableKind::whole("step_totals", "All steps, in one row if the run has any.", totals)
        .without_attribute();

fn totals(profile: &Profile) -> Built {
    let span = |steps: &RunSteps| steps.span_of(steps.in_window.clone());
    let warm_up = |steps: &RunSteps| steps.in_window.start..steps.steady().start;
    Table::<&RunSteps>::new()
        .column("count", "How many steps lie in the window", |steps| steps.in_window.len())
        .column("first", "The number of the first of them", |steps| steps.in_window.start)
        .column("start_ns", "When that began", |steps| span(steps).start)
        .column("stop_ns", "When the last ended", |steps| span(steps).stop)
        .column("median_ns", "The median time of a step after warm-up", |steps| steps.median)
        .column("warm_up_steps", "How many of the first steps are warm-up", |steps| {
            warm_up(steps).len()
        })
        .column("warm_up_steps_ns", "How long those took", |steps| {
            steps.span_of(warm_up(steps)).len()
        })
        .build(&profile.steps)
}
