use crate::Profile;
use crate::analysis::warnings::Warnings;
use crate::finding::Finding;
use crate::link::RuntimeWarning;
use crate::model::WarningKind::{self, *};
use crate::model::parameters;
use crate::rules::{Check, Highlight, Severity, rule};

rule! {
    /// Legion, Realm or cuPyNumeric warns of something that costs time, or that may hang the job.
    ///
    /// ## Why it matters
    /// The runtime knows causes that a profile does not show, and its warning is easily lost in a
    /// job's output. The finding gives each kind once, with its tasks or lines and a count.
    ///
    /// ## Example
    /// ```python
    /// level = level.clip(floor, ceiling)  # NumPy does this for array bounds.
    /// ```
    ///
    /// ## Fix
    /// ```python
    /// level = cn.minimum(cn.maximum(level, floor), ceiling)
    /// ```
    ///
    /// ## Limits
    /// Pass the job's output. Legion prints most of these warnings only with `-lg:warn`, and
    /// cuPyNumeric some only with `CUPYNUMERIC_WARN=1`. A warning does not tell its cost. Beside a
    /// profile, a call that fell back to NumPy is reported only if another finding shows that the
    /// line, or the program's own work, costs time.
    code: "runtime_warning",
    title: "Runtime warning",
    severity: Severity::Performance,
    parameters: &[parameters],
    highlight: Highlight::ALL,
    check: Check::Run(check),
}

parameters! {
    /// Legion warns at each wait, remapping, slow accessor, serial launch or unbounded pool, and a
    /// healthy program has a few of those as it starts and ends. This many from one task on one
    /// node are in a loop.
    min_repeats: u64 = 10,
}

/// What to say of one kind of warning.
struct Wording {
    kind: WarningKind,
    title: &'static str,
    /// Whether it is printed for each operation, and so matters only in a loop.
    must_repeat: bool,
    /// The sentence, in which `{task}`, `{subject}` and `{place}` stand for what the warnings name.
    message: &'static str,
    advice: &'static str,
}

const WORDINGS: &[Wording] = &[
    Wording {
        kind: LockNotReleased,
        title: "A lock was never released",
        must_repeat: false,
        message: "Realm did not release a lock, because the operation that held it failed. Whatever waits for that lock hangs",
        advice: "Fix the first error in the job's output, such as a failed allocation or a cancelled task.",
    },
    Wording {
        kind: NoGpus,
        title: "The job ran without its GPUs",
        must_repeat: false,
        message: "The job asked for GPUs, but their driver did not start, so Realm went on without them",
        advice: "Check that the batch job has GPUs, and that `nvidia-smi` or `rocm-smi` shows them inside it.",
    },
    Wording {
        kind: NoNumaMemory,
        title: "A NUMA domain got no memory pool",
        must_repeat: false,
        message: "A NUMA domain has less free memory than was asked for, so Realm went on with no pool there",
        advice: "Lower `-ll:nsize` (in Legate, `--numamem`), which is the size for each domain.",
    },
    Wording {
        kind: NotReplicated,
        title: "One node launches the work of all",
        must_repeat: false,
        message: "The top-level task is not replicable, so one node launches the work of all",
        advice: "Register its variant with `set_replicable()`, or in Regent with `__demand(__replicable)`, and make it launch the same operations on every node.",
    },
    Wording {
        kind: NumPyFallback,
        title: "cuPyNumeric falls back to NumPy",
        must_repeat: false,
        message: "cuPyNumeric has not implemented {subject}{place}. It copies the arrays to the host, and NumPy does the work on one core",
        advice: "Write that with functions that cuPyNumeric has, or move it out of the loop.",
    },
    Wording {
        kind: SlowFft,
        title: "An FFT takes the slow algorithm",
        must_repeat: false,
        message: "An FFT over {subject}{place} takes cuFFT's slow algorithm, because a length has a large prime factor",
        advice: "Choose a length with small prime factors, such as a power of 2, or pad to one if your method allows that.",
    },
    Wording {
        kind: SerialLaunch,
        title: "An index launch runs one point at a time",
        must_repeat: true,
        message: "All points of the index launch {task} write the same region, so they run one after another",
        advice: "Give the launch a disjoint partition of that region, or a read-only or reduction privilege.",
    },
    Wording {
        kind: UnboundedPool,
        title: "An unbounded memory pool holds up other tasks",
        must_repeat: true,
        message: "The task {task} has an unbounded memory pool, so other tasks cannot allocate in that memory until it ends",
        advice: "Give that pool a bound, in the task's variant or in the mapper.",
    },
    Wording {
        kind: Remapping,
        title: "A region is unmapped and mapped again",
        must_repeat: true,
        message: "The task {task} launches work on a region that it has mapped, so Legion unmaps the region, waits for that work and maps it again",
        advice: "Call `unmap_region` before the loop, or mark the task's variant as inner.",
    },
    Wording {
        kind: BlockingWait,
        title: "A task waits, and launches nothing meanwhile",
        must_repeat: true,
        message: "The task {task} waits for a future or a region, and launches nothing meanwhile",
        advice: "Pass the future or the region to the task that needs it, or wait only every few steps.",
    },
    Wording {
        kind: GenericAccessor,
        title: "A task uses a slow accessor",
        must_repeat: true,
        message: "The task {task} uses a generic accessor, which is slow for every element",
        advice: "Use a `FieldAccessor` with `Realm::AffineAccessor`.",
    },
    Wording {
        kind: UnboundThreads,
        title: "OpenMP threads are not bound to their cores",
        must_repeat: false,
        message: "Realm could not bind the threads of an OpenMP processor to their cores",
        advice: "Check that the launcher gives each rank a core for each OpenMP thread.",
    },
    Wording {
        kind: SlowPath,
        title: "Legion's analysis takes a slow path",
        must_repeat: true,
        message: "Legion's own analysis of a region or a reduction takes a slow path",
        advice: "Send the warning to Legion's developers, as it asks.",
    },
];

fn check(profile: &Profile, earlier: &[Finding]) -> Vec<Finding> {
    // Python prints a warning once for each line, so only a profile tells whether it matters.
    let is_costly = |warning: &RuntimeWarning| {
        let shows_cost = |found: &Finding| {
            found.code == "host_work"
                || found.cost.and(found.source.as_ref()).is_some() && found.source == warning.source
        };
        profile.work_span.is_none() || earlier.iter().any(shows_cost)
    };
    let found = |wording: &Wording| {
        let warnings = Warnings::of(&profile.run, wording.kind, |warning| {
            (!wording.must_repeat || warning.count >= PARAMETERS.min_repeats)
                && (warning.kind != NumPyFallback || is_costly(warning))
        })?;
        Some(finding(wording, &warnings))
    };
    WORDINGS.iter().filter_map(found).collect()
}

fn finding(wording: &Wording, warnings: &Warnings) -> Finding {
    // The names come from a log, so they are put in after the sentence has been split.
    let fill = |piece| match piece {
        "task" => warnings.list(|it| &it.task).unwrap_or("that it names".into()),
        "subject" => warnings.list(|it| &it.subject).unwrap_or_default(),
        "place" => warnings.list(|it| &it.source).map(|at| format!(" at {at}")).unwrap_or_default(),
        fixed => fixed.to_owned(),
    };
    let message: String = wording.message.split(['{', '}']).map(fill).collect();
    let sources = warnings.distinct(|it| &it.source);
    Finding {
        node: warnings.nodes().first().copied(),
        count: warnings.count(),
        source: sources.first().cloned(),
        sources,
        task: warnings.distinct(|it| &it.task).into_iter().next(),
        title: wording.title.into(),
        message: format!("{message}. The job's output warns of that {}.", warnings.how_often()),
        advice: Some(wording.advice.into()),
        ..Finding::default()
    }
}
