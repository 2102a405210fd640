//! Whether the application's processors waited for the runtime's.

use crate::Profile;
use crate::finding::{Finding, FindingKind, Gravity};
use crate::model::words::whole_percent;
use crate::model::{Nanos, ProcKind};

const FEWEST_TASKS: u64 = 100;

pub const RUNTIME_BOUND: FindingKind = FindingKind {
    code: "runtime_bound",
    title: "Runtime bound",
    meaning: "The utility processors were busy most of the time, and the application's were not.",
    gravity: Gravity::Costly,
    find: |profile| Vec::from_iter(runtime_bound(profile)),
};

fn runtime_bound(profile: &Profile) -> Option<Finding> {
    let (run, loads, working) = (&profile.run, profile.loads(), profile.working()?);
    let all: Vec<_> = run
        .machine
        .processors
        .iter()
        .zip(working.shares.iter())
        .filter(|(processor, _)| processor.loaded)
        .collect();
    let nodes = all.chunk_by(|a, b| a.0.node == b.0.node);
    let busiest = |wanted: fn(ProcKind) -> bool| {
        let of_node = nodes.clone().map(|node| {
            node.iter()
                .filter(|(processor, _)| processor.kind.is_some_and(wanted))
                .map(|row| *row.1)
                .fold(0.0, f64::max)
        });
        of_node.sum::<f64>() / nodes.clone().count().max(1) as f64
    };
    let (runtime, application) =
        (busiest(|kind| kind == ProcKind::UTILITY), busiest(ProcKind::computes));
    let tasks: u64 = loads.iter().map(|load| load.tasks).sum();
    (runtime >= 0.7 && application < 0.5 && tasks >= FEWEST_TASKS).then(|| {
        let mean = loads.iter().map(|load| load.time.as_f64()).sum::<f64>() / tasks as f64;
        Finding {
            span: Some(working.span), count: loads.len() as u64,
            message: format!(
                "While tasks ran, a node's busiest utility processor worked {} of the time, and its busiest application processor {}. Tasks last {} on average. Launch fewer and larger ones, trace the loop, or add utility processors (`--utility`; in Legion, `-ll:util`).",
                whole_percent(runtime), whole_percent(application), Nanos(mean as i64),
            ),
            ..Finding::default()
        }
    })
}
