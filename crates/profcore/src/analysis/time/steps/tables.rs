//! The `steps` table, and the row about the steps that `--json` prints.

use crate::Profile;
use crate::analysis::TableKind;
use crate::analysis::time::steps::RunSteps;
use crate::table::{Built, Table};

pub const STEPS: TableKind = TableKind::whole("steps", "A turn of the program's main loop.", steps);

fn steps(profile: &Profile) -> Built {
    let rows = profile.steps.iter().flat_map(|all| all.in_window.clone().map(move |at| (all, at)));
    Table::<(&RunSteps, usize)>::new()
        .column("step", "Its number, from 0", |(_, at)| *at as u64)
        .column("start_ns", "When it began", |(all, at)| all.span(*at).start)
        .column("stop_ns", "When it had ended on every node", |(all, at)| all.span(*at).stop)
        .column("duration_ns", "How long it took", |(all, at)| all.span(*at).len())
        .column(
            "warm_up",
            "Whether it is one of the slow first steps, which are not judged",
            |(all, at)| *at < all.warm_up,
        )
        .build(rows)
}
