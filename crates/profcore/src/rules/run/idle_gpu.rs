use crate::Profile;
use crate::analysis::time::costs::Part;
use crate::analysis::time::wall_time::mean;
use crate::analysis::time::{Side, work_span};
use crate::finding::Finding;
use crate::model::{Nanos, Percent, parameters, words};
use crate::rules::causes::runtime_bound;
use crate::rules::{Check, Highlight, Severity, rule, terms};

rule! {
    /// A GPU had kernels under way for less than 10% of the work, and no other finding
    /// explains that.
    ///
    /// ## Why it matters
    /// The job pays for a GPU that it hardly uses. The finding names the largest reason, and its cost
    /// is that reason's time: the work went to other GPUs or to CPUs, the GPU's tasks spent their time
    /// on the host, or only copies, the runtime or the program's own code ran.
    ///
    /// ## Example
    /// ```python
    /// with get_machine().only(TaskTarget.CPU):
    ///     links = links @ links
    /// ```
    ///
    /// ## Fix
    /// ```python
    /// links = links @ links
    /// ```
    code: "idle_gpu",
    title: "Idle GPU",
    severity: Severity::Performance,
    parameters: &[parameters, work_span::parameters],
    highlight: Highlight::items(&["task", "gpu_task", "line"]),
    check: Check::Run(|profile, earlier| Vec::from_iter(check(profile, earlier))),
}

parameters! {
    /// A GPU is idle if kernels run for less of the work. Healthy programs can be far from
    /// 100%, so only a GPU that does almost nothing counts.
    max_busy: Percent = Percent(10),
    /// If every GPU is idle, other findings that cost this much of the work say more about why.
    max_explained: Percent = Percent(33),
}

fn check(profile: &Profile, earlier: &[Finding]) -> Option<Finding> {
    let (run, work_span) = (&profile.run, profile.work_span?);
    let work = work_span.span.len();
    let shares = profile.busy.each.iter().map(|busy| busy.in_work(Side::Device).share_of(work));
    let gpus = run.machine.processors.iter().zip(shares);
    let gpus: Vec<_> =
        gpus.filter(|(processor, _)| processor.is_gpu() && processor.loaded).collect();
    let idle = gpus.iter().filter(|&&(_, share)| share < PARAMETERS.max_busy.fraction());
    let (idlest, share) = idle.clone().min_by(|a, b| a.1.total_cmp(&b.1))?;
    let count = idle.count();

    // A fault of the whole program leaves no GPU much busier than the idle ones.
    let are_alike = gpus.iter().all(|&(_, share)| share < 2.0 * PARAMETERS.max_busy.fraction());
    let other_costs: Nanos = earlier.iter().filter_map(|finding| finding.cost).sum();
    let is_explained = other_costs >= PARAMETERS.max_explained.of(work)
        || earlier.iter().any(|finding| finding.code == runtime_bound::RULE.code);
    let (why, cost, advice) =
        reason(profile, if are_alike { gpus.len() } else { count }, gpus.len(), work);
    if are_alike && is_explained || !work_span.is_significant(cost) {
        return None;
    }
    Some(Finding {
        span: Some(work_span.span),
        node: Some(idlest.node),
        count: count as u64,
        cost: Some(cost),
        title: format!(
            "{} of {} stood idle for over 90% of the work",
            words::number(count as u64),
            words::count(gpus.len() as u64, "GPU", "GPUs"),
        ),
        summary: Some(format!("{why}.")),
        message: format!(
            "{} of {} had kernels under way for less than 10% of {}; the idlest \
             is {}, at {}. {why}.",
            words::number(count as u64),
            words::count(gpus.len() as u64, "GPU", "GPUs"),
            work_span.describe(),
            terms::processor(run, idlest),
            words::whole_percent(*share),
        ),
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
    let time_of = |part| mean(&profile.node_times, |node| node.in_work[part]);
    let elsewhere = mean(&profile.node_times, |node| node.off_gpus).min(work);
    let kernels =
        profile.busy.each.iter().map(|busy| busy.in_work(Side::Device)).sum::<Nanos>() / all as i64;
    let on_host = mean(&profile.node_times, |node| node.on_gpus) - kernels;
    let [copies, runtime, own] =
        [Part::Copies, Part::Runtime, Part::OwnCode].map(|part| time_of(part).min(work));
    let unused =
        if idle < all { time_of(Part::Tasks) / all as i64 * idle as i64 } else { Nanos::ZERO };
    let is_legate = profile.run.is_legate;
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
            format!("For {runtime} nothing ran but {}", terms::runtime(is_legate)),
            runtime,
            match is_legate {
                true => "Use fewer operations, on larger arrays.",
                false => "Launch fewer and larger tasks, or trace the main loop.",
            },
        ),
        (
            format!("For {own} nothing ran but the program's own code"),
            own,
            match is_legate {
                true => "Do that code's work with array operations.",
                false => "Move that code's work into tasks.",
            },
        ),
    ];
    reasons
        .into_iter()
        .reduce(|best, next| if next.1 > best.1 { next } else { best })
        .unwrap_or_default()
}
