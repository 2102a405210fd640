//! Findings about why a run was slow. docs/time.md gives the rules in words.

use rayon::prelude::*;

use super::Finding;
use crate::analysis::{Load, Profile, Side, loads, usual_load};
use crate::link::Node;
use crate::model::words::{self, duration, percent};
use crate::model::{Nanos, NodeId, Span, ratio};

/// Less work than this is mostly start-up, and says nothing about a program's speed.
const SHORTEST_WORK: Nanos = 200_000_000;
const FEWEST_TASKS: u64 = 100;

pub fn findings(profile: &Profile) -> Vec<Finding> {
    let mut found = Vec::from_iter(debug_build(profile));
    let loads = loads(&profile.run);
    let work = loads.iter().filter_map(|load| load.span).reduce(Span::hull);
    // An incomplete log holds an uneven subset of the work.
    if let Some(work) = work.filter(|work| work.len() >= SHORTEST_WORK && profile.run.complete) {
        let shares = shares(profile, work);
        let rules = [
            runtime_bound(profile, &loads, &shares),
            idle_gpu(profile, &shares),
            straggler(&loads, work),
        ];
        found.extend(
            rules.into_iter().flatten().map(|finding| Finding { span: Some(work), ..finding }),
        );
    }
    found
}

fn debug_build(profile: &Profile) -> Option<Finding> {
    let slowed: Vec<_> =
        profile.run.nodes.iter().filter(|node| !node.slow_modes().is_empty()).collect();
    let modes = Node::slow_modes(slowed.first()?);
    let what = match modes.split_first() {
        Some((&"debug", [])) => "Legion was a debug build".into(),
        Some((&"debug", others)) => {
            format!("Legion was a debug build, with {} on", others.join(", "))
        }
        _ => format!("Legion ran with {} on", modes.join(", ")),
    };
    Some(Finding {
        code: "debug_build",
        count: slowed.len() as u64,
        message: format!(
            "{what}, which slows the runtime. Judge speed from a release build without such modes."
        ),
        ..Finding::default()
    })
}

/// For each processor, the share of `work` in which it was busy. For a GPU that is its device.
fn shares(profile: &Profile, work: Span) -> Vec<f64> {
    let share = |(at, busy): (usize, &crate::analysis::Busy)| {
        let side =
            if profile.run.machine.processors[at].is_gpu { Side::Device } else { Side::Host };
        let outside = busy.spans(side).take_while(|span| span.start < work.start).chain(
            busy.spans(side)
                .rev()
                .take_while(|span| span.start >= work.start && span.stop > work.stop),
        );
        let outside: Nanos = outside.map(|span| span.len() - span.clip(work).len()).sum();
        ratio((busy.total(side) - outside) as f64, work.len())
    };
    profile.busy.par_iter().enumerate().map(share).collect()
}

fn runtime_bound(profile: &Profile, loads: &[Load], shares: &[f64]) -> Option<Finding> {
    let run = &profile.run;
    let all: Vec<_> = run
        .machine
        .processors
        .iter()
        .zip(shares)
        .filter(|(processor, _)| processor.loaded)
        .collect();
    let nodes = all.chunk_by(|a, b| a.0.node == b.0.node);
    let busiest = |wanted: &[&str]| {
        let of_node = nodes.clone().map(|node| {
            node.iter()
                .filter(|(processor, _)| wanted.contains(&&run.strings[processor.kind]))
                .map(|row| *row.1)
                .fold(0.0, f64::max)
        });
        of_node.sum::<f64>() / nodes.clone().count().max(1) as f64
    };
    let (runtime, application) = (busiest(&["utility"]), busiest(&["cpu", "gpu", "openmp"]));
    let tasks: u64 = loads.iter().map(|load| load.tasks).sum();
    (runtime >= 0.7 && application < 0.5 && tasks >= FEWEST_TASKS).then(|| {
        let mean = loads.iter().map(|load| load.time as f64).sum::<f64>() / tasks as f64;
        Finding {
            code: "runtime_bound",
            count: loads.len() as u64,
            message: format!(
                "While tasks ran, a node's busiest utility processor worked {} of the time, and its busiest application processor {}. Tasks last {} on average. Launch fewer and larger ones, trace the loop, or add utility processors (`--utility`; in Legion, `-ll:util`).",
                percent(runtime), percent(application), duration(mean as Nanos),
            ),
            ..Finding::default()
        }
    })
}

fn idle_gpu(profile: &Profile, shares: &[f64]) -> Option<Finding> {
    let run = &profile.run;
    let gpus: Vec<_> = run
        .machine
        .processors
        .iter()
        .zip(shares)
        .filter(|(processor, _)| processor.is_gpu && processor.loaded)
        .collect();
    let idle = gpus.iter().filter(|gpu| *gpu.1 < 0.1);
    let (idlest, share) = idle.clone().min_by(|a, b| a.1.total_cmp(b.1))?;
    let count = idle.count() as u64;
    Some(Finding {
        code: "idle_gpu",
        node: Some(idlest.node),
        count,
        message: format!(
            "{} of {} had kernels under way for less than a tenth of the time that tasks ran; the idlest is {}, at {}. Check that the tasks have GPU variants, and enough work to be split.",
            words::number(count),
            words::count(gpus.len() as u64, "GPU", "GPUs"),
            &run.strings[idlest.name],
            percent(**share),
        ),
        ..Finding::default()
    })
}

fn straggler(loads: &[Load], work: Span) -> Option<Finding> {
    let usual = usual_load(loads);
    let lags =
        |load: &&Load| load.time - usual >= (usual / 2).max(work.len() / 4).max(SHORTEST_WORK);
    let nodes: Vec<NodeId> = loads.iter().filter(lags).map(|load| load.node).collect();
    let worst = loads.iter().filter(lags).max_by_key(|load| load.time)?;
    let others = if nodes.len() > 1 {
        format!(" Nodes {} all lag.", words::node_ranges(&nodes))
    } else {
        String::new()
    };
    Some(Finding {
        code: "straggler",
        node: Some(worst.node),
        count: nodes.len() as u64,
        message: format!(
            "Node {} ran tasks for {}, against {} on the median node.{others} `profview statistics --by node` shows which tasks differ.",
            worst.node,
            duration(worst.time),
            duration(usual),
        ),
        ..Finding::default()
    })
}
