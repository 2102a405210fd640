//! Whether the application waited for the runtime: for meta tasks that were ready, and found no
//! free utility processor.

use super::slow_lines::{BLOCKING_READ, TINY_TASKS};
use crate::Profile;
use crate::finding::{Finding, FindingKind, Gravity};
use crate::link::Processor;
use crate::model::words::{self, whole_percent};
use crate::model::{Nanos, ProcKind};

const FEWEST_TASKS: u64 = 100;

pub const RUNTIME_BOUND: FindingKind = FindingKind {
    code: "runtime_bound",
    title: "Runtime bound",
    meaning: "For much of the work no task ran, while the runtime's own work queued for its utility processors.",
    gravity: Gravity::Costly,
    find: |profile| Vec::from_iter(runtime_bound(profile)),
};

fn runtime_bound(profile: &Profile) -> Option<Finding> {
    let (run, loads, working) = (&profile.run, profile.loads(), profile.working()?);
    let tasks: u64 = loads.iter().map(|load| load.tasks).sum();
    let worst = profile.node_times().iter().max_by_key(|node| node.queued)?;
    // Where a line causes the runtime's work, its finding says more.
    let explained: Nanos = [TINY_TASKS, BLOCKING_READ]
        .iter()
        .flat_map(|kind| (kind.find)(profile))
        .filter_map(|found| found.cost)
        .sum();
    let cost = worst.queued.min(working.span.len()) - explained;
    (tasks >= FEWEST_TASKS && cost >= working.span.len() / 5).then(|| {
        let is_utility = |processor: &&Processor| processor.node == worst.node && processor.kind == Some(ProcKind::UTILITY);
        let utilities = run.machine.processors.iter().filter(is_utility).count() as u64;
        let advice = match run.is_legate {
            true => "Work on fewer and larger arrays, or add utility processors (`--utility`) on cores of their own.",
            false => "Trace the main loop (`begin_trace`), add utility processors (`-ll:util`) on cores of their own, or launch fewer and larger tasks.",
        };
        Finding {
            span: Some(working.span),
            node: Some(worst.node),
            count: loads.len() as u64,
            cost: Some(cost),
            message: format!(
                "For {} of the {} of work ({}), node {} ran no task while the runtime's own work queued for its {}. Tasks last {} on average.",
                worst.queued.min(working.span.len()),
                working.span.len(),
                whole_percent(worst.queued.share_of(working.span.len()).min(1.0)),
                worst.node,
                words::count(utilities, "utility processor", "utility processors"),
                loads.iter().map(|load| load.time).sum::<Nanos>() / tasks as i64,
            ),
            advice: Some(advice.into()),
            ..Finding::default()
        }
    })
}
