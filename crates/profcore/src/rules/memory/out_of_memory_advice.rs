//! The advice of the rule `out_of_memory`: its remedy, in the flags of whatever set the limit.

use super::growth_advice::{advice_for_heap, destroy_regions};
use crate::analysis::memory::out_of_memory::{Cause, Incident, Remedy, others_hold_most};
use crate::link::{Failure, Run};
use crate::model::{MemKind, ReportedCause, Reporter, Side, Software};
use crate::rules::terms::SIZE_FLAGS;

/// Whether the job is known to use Legate, by its logs or by the words of the `failure`.
pub fn is_legates(run: &Run, failure: &Failure) -> bool {
    let library = run.strings.get(failure.task).and_then(|task| task.split_once("::"));
    run.is_legate
        || matches!(failure.reporter, Reporter::Legate | Reporter::LegateAbort)
        || matches!(library, Some(("cunumeric" | "cupynumeric" | "legate", _)))
}

/// The flag for the size of a `kind` of memory: Legate's or Legion's, or both if the job could use either.
fn flag(run: &Run, failure: &Failure, kind: MemKind) -> Option<String> {
    let (_, legate, realm) = SIZE_FLAGS.iter().find(|row| row.0 == kind)?;
    let has_profile = run.log_metadata.iter().any(|log| !log.is_startup_only);
    let is_legion = has_profile
        || run.plain_language().is_some()
        || failure.software == Software::DefaultMapper;
    Some(match is_legion {
        _ if is_legates(run, failure) => format!("`{legate}`"),
        true => format!("`{realm}`"),
        false => format!("`{legate}` (in Legion, `{realm}`)"),
    })
}

/// Legate's word for a setting, unless the job is known not to use Legate.
fn in_legate(run: &Run, word: &str) -> String {
    if run.plain_language().is_some() { String::new() } else { format!(" (in Legate, `{word}`)") }
}

/// What sets the size of the memory that ran out.
fn setting(run: &Run, failure: &Failure) -> String {
    let stated = run.strings.get(failure.flag);
    let kind = match stated {
        Some(stated) => SIZE_FLAGS.iter().find(|row| row.2 == stated).map(|row| row.0),
        None if failure.reporter == Reporter::Realm => failure.kind.or(Some(MemKind::FRAMEBUFFER)),
        None => failure.kind,
    };
    let flag = kind.and_then(|kind| flag(run, failure, kind));
    let is_at_limit = failure.reported_cause == Some(ReportedCause::Limit);
    let described = match (failure.reporter, failure.software) {
        (Reporter::PyTorch, _) => "the share given to `set_per_process_memory_fraction`",
        (_, Software::Julia) if is_at_limit => "`JULIA_CUDA_HARD_MEMORY_LIMIT`",
        (_, Software::DefaultMapper) => "`-ll:csize`, or for a GPU `-ll:fsize`",
        (Reporter::Rmm | Reporter::RmmLog, _) => "the pool's limit",
        (Reporter::Host, _) => "the job's memory limit, or `ulimit -v` if that is set",
        _ if is_at_limit => "the pool's limit",
        _ => "the size of that memory",
    };
    flag.or(stated.map(|flag| format!("`{flag}`"))).unwrap_or(described.into())
}

/// How to give more memory to a job that was killed, in the words of whoever killed it.
fn after_kill(run: &Run, failure: &Failure) -> String {
    let is_virtual = failure.reported_cause == Some(ReportedCause::VirtualLimit);
    let is_node_full = failure.reported_cause == Some(ReportedCause::Full);
    let more = match failure.software {
        Software::Kubernetes if is_node_full => {
            "The node ran short, so raise the container's `resources.requests.memory`".into()
        }
        // Older Parquet folders say `full` of every kill, and name nobody.
        Software::Other => "Raise the job's memory limit".into(),
        _ if is_node_full => "The node itself was full, so run fewer ranks on each node".into(),
        Software::Slurm => "Ask Slurm for more with `--mem` or `--mem-per-cpu`".into(),
        Software::Pbs => {
            let resource = run.strings.get(failure.flag).unwrap_or("mem");
            format!("Ask PBS for more with `{resource}=` in `qsub -l`")
        }
        Software::Lsf if is_virtual => "Raise LSF's swap limit with `bsub -v`".into(),
        Software::Lsf => "Ask LSF for more with `bsub -M` and `-R \"rusage[mem=...]\"`".into(),
        Software::Flux => "Ask Flux for more nodes with `-N`, so that each runs fewer tasks".into(),
        Software::Kubernetes => "Raise the container's `resources.limits.memory`".into(),
        Software::Docker => "Raise the container's limit with `docker run --memory`".into(),
        _ => "Raise the memory limit of the job or its container".to_owned(),
    };
    let pool = flag(run, failure, MemKind::SYSTEM).unwrap_or_default();
    format!("{more}. If the job sets {pool}, lowering that helps too.")
}

fn enlarge(run: &Run, failure: &Failure, setting: &str) -> String {
    const SMALLER: &str = "Work on smaller batches, or use a larger GPU or more of them.";
    match (failure.reported_cause, failure.reporter) {
        (_, Reporter::Killer) => after_kill(run, failure),
        (Some(ReportedCause::EagerFull), _) => format!(
            "Raise `-lg:eager_alloc_percentage`{}, or the size of the memory.",
            in_legate(run, "--eager-alloc-percentage")
        ),
        (Some(ReportedCause::CopyBuffers), _) => {
            "Raise `-ll:ib_fsize`, `-ll:ib_zsize` or `-ll:ib_rsize`, whichever is set to that size."
                .into()
        }
        (Some(ReportedCause::EagerIncluded), _) => {
            format!("Lower `--eager-alloc-percentage`, or raise {setting}.")
        }
        (Some(ReportedCause::Limit), _) | (_, Reporter::RmmLog) => {
            format!("Raise {setting}, or keep less alive at once.")
        }
        (_, reporter) if reporter.side() == Side::Gpu => match failure.software {
            Software::Xla => format!(
                "{SMALLER} JAX uses only 75% of a GPU, unless `XLA_PYTHON_CLIENT_MEM_FRACTION` gives it more."
            ),
            Software::Amrex => format!(
                "{SMALLER} If it failed as it started, pass `amrex.the_arena_init_size=0`, since AMReX first takes 75% of the GPU."
            ),
            _ => SMALLER.into(),
        },
        _ => format!("Raise {setting}, use more nodes, or keep less alive at once."),
    }
}

/// What to do when the files cannot tell. A recording already has all that another would have.
fn rerun(run: &Run, incident: &Incident, setting: &str) -> String {
    let Incident { failure, holders, samples, diagnosis, .. } = incident;
    let is_unnamed = holders.first().is_some_and(|holder| holder.name.is_none());
    let is_gpu = failure.reporter.side() == Side::Gpu;
    let advice = match failure.reporter {
        _ if others_hold_most(failure) && run.plain_language().is_some() => {
            "Look with `nvidia-smi` for what else holds that GPU, such as another job, another rank or Legion's `-ll:fsize`, and run it again without that."
        }
        _ if others_hold_most(failure) => {
            "Look with `nvidia-smi` for what else holds that GPU, such as another job, another rank or Legate's `--fbmem`, and run it again without that."
        }
        _ if diagnosis.cause == Cause::WITH_ROOM => {
            "Look for a limit on the process, such as `ulimit -v`, and for another process that held the memory at that moment."
        }
        Reporter::RmmLog if failure.capacity.is_none() => {
            "Pass the pool's limit with `--capacity`."
        }
        _ if samples.is_recorded => {
            let more = if is_gpu { "use a larger GPU".into() } else { format!("raise {setting}") };
            return format!(
                "Check the size of that request, and free what earlier steps no longer need. If all of it is needed, {more}."
            );
        }
        Reporter::LegateAbort => {
            "Pass the job's standard output too, where Legate prints what held the memory."
        }
        Reporter::Legate if is_unnamed => {
            "Run it again with `--provenance`, which names the line behind each array."
        }
        Reporter::Legate if holders.is_empty() || failure.requested.is_none() => {
            "Pass the whole of the job's standard output."
        }
        Reporter::Legion | Reporter::Mapper if run.plain_language().is_some() => {
            "Profile a run that is short enough to finish, to see what fills the memory."
        }
        Reporter::Legate | Reporter::Legion | Reporter::Mapper => {
            "Run it again under `profview record`, which keeps Legate's own log, or profile a run that finishes, to see what fills the memory."
        }
        _ if is_gpu => {
            "Run it again under `profview record`, or beside `nvidia-smi -l 1`, and pass those samples too, which tell a leak from a working set that is too large."
        }
        _ => {
            "Run it again under `profview record`, or beside `top -b -d 1`, and pass those samples too, which tell a leak from a working set that is too large."
        }
    };
    advice.into()
}

fn release(run: &Run, incident: &Incident) -> String {
    if let Some(advice) = incident.leak().and_then(|leak| advice_for_heap(run, leak)) {
        return advice;
    }
    let is_legion = incident.failure.reporter.side() == Side::Legion;
    match incident.kept_line(run) {
        _ if is_legion && run.plain_language().is_some() => format!("{}; more memory would only delay the failure.", destroy_regions(run)),
        Some(line) => format!("Find the list, dict, closure or object that keeps the arrays of {line}, and keep only what you need."),
        None if is_legion && !incident.samples.is_recorded => "Profile a run that is short enough to finish, which names the line whose arrays pile up.".into(),
        None => "Find what the loop allocates and does not free; more memory would only delay the failure.".into(),
    }
}

pub fn advice(run: &Run, incident: &Incident) -> String {
    let failure = incident.failure;
    let line = run.strings.get(incident.blamed()).filter(|_| failure.reporter != Reporter::RmmLog);
    let setting = setting(run, failure);
    match incident.remedy {
        Remedy::Release => release(run, incident),
        Remedy::ShrinkRequest => {
            let requester = match line {
                None if failure.reporter == Reporter::Legate => "the line that asks (`--provenance` names it)",
                line => line.unwrap_or("the code that asks"),
            };
            match failure.reporter.side() == Side::Legion || failure.is_capped() {
                true => format!("Make {requester} work on smaller pieces, or raise {setting}."),
                false => format!("Make {requester} work on smaller pieces."),
            }
        }
        Remedy::EnlargeMemory if failure.is_bare_assertion() => format!("Raise {setting}, and check that the program destroys the regions that it no longer needs. With `-logfile stderr`, the mapper's message is not lost."),
        Remedy::EnlargeMemory => enlarge(run, failure, &setting),
        Remedy::ShrinkPool if failure.software == Software::Gasnet => {
            let host = flag(run, failure, MemKind::SYSTEM).unwrap_or_default();
            format!("Lower {setting}, or {host} if that pool is the one. With `-gex:bindcuda 0` or `-gex:bindhip 0` a GPU's pool is not registered, but copies between nodes are slower.")
        }
        Remedy::ShrinkPool => match failure.free {
            Some(free) => format!("Lower {setting} below {} MiB, less some room for CUDA's own needs.", free.0 >> 20),
            None => format!("Lower {setting}, and check that no other process or rank takes the same memory."),
        },
        Remedy::RaiseBound => format!("Raise the bound that the task's variant or mapper gives for its pool{}.", in_legate(run, "allocation_pool_size")),
        Remedy::Reorder if failure.reporter == Reporter::PyTorch => "Set `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`, or allocate the large tensors first.".into(),
        Remedy::Reorder => format!("Allocate the large arrays first or reuse them, or raise {setting}."),
        Remedy::Rerun => rerun(run, incident, &setting),
    }
}
