//! Whether a GPU stood idle, and why.

use super::costs::Part;
use super::runtime_bound::RUNTIME_BOUND;
use super::{FINDINGS, Side};
use crate::Profile;
use crate::finding::{Finding, FindingKind, Gravity};
use crate::model::Nanos;
use crate::model::words::{self, whole_percent};

pub const IDLE_GPU: FindingKind = FindingKind {
    code: "idle_gpu",
    title: "Idle GPU",
    meaning: "A GPU had kernels under way for less than a tenth of the working time, and no other finding explains that.",
    gravity: Gravity::Costly,
    find: |profile| Vec::from_iter(idle_gpu(profile)),
};

fn idle_gpu(profile: &Profile) -> Option<Finding> {
    let (run, working) = (&profile.run, profile.working()?);
    let gpus: Vec<_> = run
        .machine
        .processors
        .iter()
        .zip(
            profile
                .busy()
                .each
                .iter()
                .map(|busy| busy.in_work(Side::Device).share_of(working.span.len())),
        )
        .filter(|(processor, _)| processor.is_gpu() && processor.loaded)
        .collect();
    let idle = gpus.iter().filter(|gpu| gpu.1 < 0.1);
    let (idlest, share) = idle.clone().min_by(|a, b| a.1.total_cmp(&b.1))?;
    let count = idle.count() as u64;
    let others = FINDINGS
        .iter()
        .filter(|kind| kind.code != IDLE_GPU.code)
        .flat_map(|kind| (kind.find)(profile));
    let explained: Nanos = others.filter_map(|found| found.cost).sum();
    let work = working.span.len();
    let (why, cost, advice) = reason(profile, count as usize, gpus.len(), work);
    let is_own_cause = count < gpus.len() as u64
        || explained < work / 3 && (RUNTIME_BOUND.find)(profile).is_empty();
    let message = format!(
        "{} of {} had kernels under way for less than a tenth of the {work} of work; the idlest is {}, at {}. {why}.",
        words::number(count),
        words::count(gpus.len() as u64, "GPU", "GPUs"),
        &run.strings[idlest.name],
        whole_percent(*share),
    );
    (is_own_cause && working.is_worth(cost)).then(|| Finding {
        span: Some(working.span),
        node: Some(idlest.node),
        count,
        cost: Some(cost),
        message,
        advice: Some(advice.into()),
        ..Finding::default()
    })
}

/// Why `idle` of `all` GPUs stood idle, with what that costs and what to do.
fn reason(
    profile: &Profile,
    idle: usize,
    all: usize,
    work: Nanos,
) -> (String, Nanos, &'static str) {
    let elsewhere = profile.mean_time(|node| node.off_gpus);
    let kernels =
        profile.busy().each.iter().map(|busy| busy.total(Side::Device)).sum::<Nanos>() / all as i64;
    let on_host = profile.mean_time(|node| node.on_gpus) - kernels;
    let [copies, runtime, own] =
        [Part::Copies, Part::Runtime, Part::OwnCode].map(|part| profile.wall_time(part).min(work));
    let unused = if idle < all {
        profile.wall_time(Part::Tasks) / all as i64 * idle as i64
    } else {
        Nanos::ZERO
    };
    let reasons = [
        (
            "The other GPUs did the work".into(),
            unused,
            "Split the work into as many pieces as there are GPUs, or ask for fewer.",
        ),
        (
            format!("Tasks ran on CPUs for {elsewhere}"),
            elsewhere,
            "Give those tasks GPU variants, or check why the mapper keeps them on CPUs.",
        ),
        (
            format!("Their tasks ran on the host for {on_host} with no kernel under way"),
            on_host,
            "Give each task more work, and keep allocations and synchronization out of it.",
        ),
        (
            format!("Only copies ran for {copies}"),
            copies,
            "Keep the data on the GPUs between tasks; `profview statistics` lists the channels.",
        ),
        (
            format!("For {runtime} nothing ran but the runtime"),
            runtime,
            "Launch fewer and larger tasks, or trace the main loop.",
        ),
        (
            format!("For {own} nothing ran but the program's own code"),
            own,
            "Move that code's work into tasks.",
        ),
    ];
    reasons
        .into_iter()
        .reduce(|best, next| if next.1 > best.1 { next } else { best })
        .unwrap_or_default()
}
