use crate::Profile;
use crate::analysis::time::cores::{self, CoreGroup};
use crate::analysis::warnings::Warnings;
use crate::finding::Finding;
use crate::link::Run;
use crate::model::{NodeId, Percent, ProcKind, WarningKind, parameters, words};
use crate::rules::{Check, Highlight, Severity, rule, terms};

rule! {
    /// The job's threads compete for too few cores.
    ///
    /// ## Why it matters
    /// Realm wants a core for each processor that runs tasks, and some more for its own threads.
    /// Launchers often bind a rank to one core. Its processors then take turns, so every task
    /// looks slow in the profile, and more processors make nothing faster.
    ///
    /// ## Example
    /// ```sh
    /// LEGATE_CONFIG="--cpus 8" srun --ntasks 4 python app.py
    /// ```
    ///
    /// ## Fix
    /// ```sh
    /// LEGATE_CONFIG="--cpus 8" srun --ntasks 4 --cpus-per-task 12 python app.py
    /// ```
    ///
    /// ## Limits
    /// A recording on Linux measures how long the threads waited for a core, and `run.cores` has
    /// the figures. A limit on a container's CPU time is not seen.
    ///
    /// Otherwise the evidence is Realm's warning `reservation ... cannot be satisfied`, so pass the
    /// job's output. Realm prints that too when the processors fit and only its own threads have no core
    /// left, as in many healthy runs. That is a finding only where the profile shows that the rank
    /// had a single core. Two hardware threads of one core count as one core.
    code: "shared_cores",
    title: "Shared cores",
    severity: Severity::Performance,
    parameters: &[parameters, cores::parameters],
    highlight: Highlight::items(&["task", "gpu_task"]),
    check: Check::Run(|profile, _| Vec::from_iter(check(profile))),
}

parameters! {
    /// Whatever its processors, a job has too few cores if this many threads want each of them. The
    /// runtime's own threads want one now and then in every healthy run.
    min_threads_per_core: f64 = 2.0,
    /// It must then use this much of those cores itself, or other programs are why it waits.
    min_own_use: Percent = Percent(75),
}

/// Measurements outweigh a warning, which may be about cores that the job did not need.
fn check(profile: &Profile) -> Option<Finding> {
    let waited = profile.cores.is_empty() || profile.cores.iter().any(CoreGroup::is_waiting);
    from_samples(profile).or_else(|| from_warnings(profile).filter(|_| waited))
}

/// The finding that a recording's samples give.
fn from_samples(Profile { run, cores, .. }: &Profile) -> Option<Finding> {
    let kinds = [ProcKind::CPU, ProcKind::OPENMP].map(|kind| processors(run, kind));
    let processors_of = |group: &CoreGroup| -> usize {
        let of_node = |node: &NodeId| {
            kinds.iter().filter_map(|counts| counts.get(node.0 as usize)).sum::<u32>()
        };
        group.nodes.iter().map(of_node).sum::<u32>() as usize
    };
    let has_too_few = |group: &&CoreGroup| {
        let cores = group.cores as f64;
        let is_crowded = group.running + group.waiting >= PARAMETERS.min_threads_per_core * cores
            && group.running >= PARAMETERS.min_own_use.fraction() * cores;
        // Processors that sleep or wait need no core, so the threads must also want more than they have.
        let lacks_cores =
            processors_of(group) > group.cores && group.running + group.waiting > cores;
        group.is_waiting() && (is_crowded || lacks_cores)
    };
    let crowded = cores.iter().filter(has_too_few);
    let worst = crowded.clone().max_by(|a, b| a.waiting_share().total_cmp(&b.waiting_share()))?;
    let process = words::capitalized(terms::process(run));
    let who = match &worst.nodes[..] {
        [] => format!("The job's processes on {} are", worst.host),
        [node] => format!("{process} {node} is"),
        nodes => {
            let mut nodes = nodes.to_vec();
            nodes.sort_unstable();
            format!("{process}s {} together are", words::node_ranges(&nodes))
        }
    };
    let processors = match processors_of(worst) {
        count if count > worst.cores => format!(" for {count} CPU processors"),
        _ => String::new(),
    };
    let advice = match (worst.nodes.is_empty(), run.is_legate) {
        (true, _) => {
            "Give the job more cores, or start fewer processes and threads (`OMP_NUM_THREADS`)."
                .into()
        }
        (false, true) => format!("{ADVICE} (`--cpus`)."),
        (false, false) => format!("{ADVICE} (`-ll:cpu`)."),
    };
    Some(Finding {
        node: worst.nodes.iter().min().copied(),
        count: crowded.map(|group| group.nodes.len().max(1) as u64).sum(),
        title: format!(
            "The job has too few cores, and waits for one {} of the time",
            words::whole_percent(worst.waiting_share())
        ),
        message: format!(
            "{who} allowed on {}{processors}. On average {:.1} threads wanted to run, so they waited \
             for a core {} of the time, and every time in this report is too long.",
            words::count(worst.cores as u64, "core", "cores"),
            worst.running + worst.waiting,
            words::whole_percent(worst.waiting_share()),
        ),
        advice: Some(advice),
        ..Finding::default()
    })
}

const ADVICE: &str = "Give each rank a core for each processor or OpenMP thread and 2 more, with `srun --cpus-per-task` or `mpirun --bind-to none`, or ask for fewer of those";

/// How many processors of a `kind` each node has, by its number.
fn processors(run: &Run, kind: ProcKind) -> Vec<u32> {
    let mut counts = vec![0; run.nodes_expected as usize];
    for processor in run.machine.processors.iter().filter(|it| it.kind == Some(kind)) {
        if let Some(count) = counts.get_mut(processor.node.0 as usize) {
            *count += 1;
        }
    }
    counts
}

/// The finding that Realm's warnings give.
fn from_warnings(Profile { run, .. }: &Profile) -> Option<Finding> {
    let [cpus, openmp] = [ProcKind::CPU, ProcKind::OPENMP].map(|kind| processors(run, kind));
    let on = |counts: &[u32], node: Option<NodeId>| counts.get(node?.0 as usize).copied();
    let (warnings, what) = match Warnings::of(run, WarningKind::NoCoreForProcessor, |_| true) {
        Some(warnings) => {
            let node = warnings.nodes().first().copied();
            let processors = match (on(&cpus, node), on(&openmp, node)) {
                (Some(count @ 2..), Some(0)) => format!("its {count} CPU processors"),
                _ => "its processors".into(),
            };
            (warnings, format!("has too few cores for {processors}, so they take turns"))
        }
        None => {
            // Its one processor got a core, and that left none, so there was only one.
            let had_one_core = |node| (on(&cpus, node), on(&openmp, node)) == (Some(1), Some(0));
            let warnings =
                Warnings::of(run, WarningKind::NoCoreForRuntime, |it| had_one_core(it.node))?;
            (
                warnings,
                "has a single core, which the program, its tasks and the runtime share".into(),
            )
        }
    };
    let nodes = warnings.nodes();
    let thread = warnings.distinct(|it| &it.subject).into_iter().next()?;
    // An OpenMP processor wants a core for each thread, all in one NUMA domain.
    let (legion, legate) = match thread.starts_with("OMP") {
        true => ("-ll:othr", "--ompthreads"),
        false => ("-ll:cpu", "--cpus"),
    };
    let flag = match run.is_legate {
        true => format!("`{legate}`"),
        false if run.log_metadata.is_empty() => format!("`{legion}`, or in Legate `{legate}`"),
        false => format!("`{legion}`"),
    };
    let (noun, numbers) = (terms::process(run), words::node_ranges(&nodes));
    let who = match nodes.len() {
        1 => format!("The process of {noun} {numbers}"),
        _ => format!("Each process of {noun}s {numbers}"),
    };
    Some(Finding {
        node: nodes.first().copied(),
        count: nodes.len() as u64,
        title: "The job has too few cores".into(),
        summary: Some(format!("{who} {what}.")),
        message: format!(
            "{who} {what}. Realm warns that the reservation for '{thread}' cannot be satisfied."
        ),
        advice: Some(format!("{ADVICE} ({flag}).")),
        ..Finding::default()
    })
}
