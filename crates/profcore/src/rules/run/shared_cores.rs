use crate::Profile;
use crate::analysis::warnings::Warnings;
use crate::finding::Finding;
use crate::link::Run;
use crate::model::{NodeId, ProcKind, WarningKind};
use crate::rules::{Check, Highlight, Severity, rule};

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
    /// The evidence is Realm's warning `reservation ... cannot be satisfied`, so pass the job's
    /// output. Realm prints that too when the processors fit and only its own threads have no core
    /// left, as in many healthy runs. That is a finding only where the profile shows that the rank
    /// had a single core. Two hardware threads of one core count as one core.
    code: "shared_cores",
    title: "Shared cores",
    severity: Severity::Performance,
    parameters: &[],
    highlight: Highlight::ALL,
    check: Check::Run(|profile, _| Vec::from_iter(from_warnings(profile))),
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
    Some(Finding {
        node: nodes.first().copied(),
        count: nodes.len() as u64,
        message: format!(
            "{} {} {what}. Realm warns that the reservation for '{thread}' cannot be satisfied.",
            if nodes.len() == 1 { "The process of" } else { "Each process of" },
            warnings.node_names(),
        ),
        advice: Some(format!("{ADVICE} ({flag}).")),
        ..Finding::default()
    })
}
