//! Each remedy as one sentence, with the flags of the program that failed.

use super::incidents::Incident;
use super::remedy::{Remedy, is_crowded_out};
use crate::link::{Failure, Run};
use crate::model::{MemKind, ReportedCause, Reporter, Side};

/// Legate's flag and Realm's for the size of each kind of memory.
const FLAGS: [(MemKind, &str, &str); 5] = [
    (MemKind::SYSTEM, "--sysmem", "-ll:csize"),
    (MemKind::FRAMEBUFFER, "--fbmem", "-ll:fsize"),
    (MemKind::ZERO_COPY, "--zcmem", "-ll:zsize"),
    (MemKind::SOCKET, "--numamem", "-ll:nsize"),
    (MemKind(3), "--regmem", "-ll:rsize"),
];

/// What sets the size of the memory that refused.
fn setting(run: &Run, failure: &Failure) -> String {
    let stated = run.strings.get(failure.flag);
    let flags =
        FLAGS.iter().find(|row| stated.map_or(failure.kind == Some(row.0), |flag| flag == row.2));
    match (flags, stated, failure.reporter) {
        (Some((_, legate, realm)), ..) => format!("`{legate}` (in Legion, `{realm}`)"),
        (_, Some(flag), _) => format!("`{flag}`"),
        (.., Reporter::Realm) if failure.kind.is_none() => {
            "`--fbmem` (in Legion, `-ll:fsize`)".into()
        }
        (.., Reporter::Rmm | Reporter::RmmLog) => "the pool's limit".into(),
        (.., Reporter::Killer | Reporter::Host) => "the job's limit (in Slurm, `--mem`)".into(),
        _ if failure.stated == Some(ReportedCause::Limit) => "the pool's limit".into(),
        _ => "the size of that memory".into(),
    }
}

fn enlarge(run: &Run, failure: &Failure) -> String {
    let setting = setting(run, failure);
    match (failure.stated, failure.reporter) {
        (Some(ReportedCause::EagerFull), _) => "Raise `-lg:eager_alloc_percentage` (in Legate, `--eager-alloc-percentage`), or the size of the memory.".into(),
        (Some(ReportedCause::CopyBuffers), _) => "Raise `-ll:ib_fsize`, `-ll:ib_zsize` or `-ll:ib_rsize`, whichever is set to that size.".into(),
        (Some(ReportedCause::EagerIncluded), _) => format!("Lower `--eager-alloc-percentage`, or raise {setting}."),
        (_, Reporter::Killer) => format!("Raise {setting}, or in a Legate job lower `--sysmem` (in Legion, `-ll:csize`), which counts towards it."),
        (Some(ReportedCause::Limit), _) | (_, Reporter::RmmLog) => format!("Raise {setting}, or keep less alive at once."),
        (_, reporter) if reporter.side() == Side::Gpu => "Work on smaller batches, or use a larger GPU or more of them.".into(),
        _ => format!("Raise {setting}, use more nodes, or keep less alive at once."),
    }
}

fn rerun(failure: &Failure, incident: &Incident) -> &'static str {
    let is_unnamed = incident.holders.first().is_some_and(|holder| holder.name.is_none());
    match failure.reporter {
        Reporter::PyTorch if is_crowded_out(failure) => {
            "Look with `nvidia-smi` for what else holds that GPU, such as another job, another rank or Legate's `--fbmem`, and run it again without that."
        }
        Reporter::LegateAbort => {
            "Pass the job's standard output too, where Legate prints what held the memory."
        }
        Reporter::Legate if is_unnamed => {
            "Run it again with `--provenance`, which names the line behind each array."
        }
        Reporter::Legate if incident.holders.is_empty() || failure.requested.is_none() => {
            "Pass the whole of the job's standard output."
        }
        Reporter::Legate | Reporter::Legion | Reporter::Mapper => {
            "Run it again under `profview record`, which keeps Legate's own log, or profile a run that finishes, to see what fills the memory."
        }
        Reporter::RmmLog if failure.capacity.is_none() => {
            "Pass the pool's limit with `--capacity`."
        }
        reporter if reporter.side() == Side::Gpu => {
            "Run it again under `profview record`, or beside `nvidia-smi -l 1`, and pass those samples too, which tell a leak from a working set that is too large."
        }
        _ => {
            "Run it again under `profview record`, or beside `top -b -d 1`, and pass those samples too, which tell a leak from a working set that is too large."
        }
    }
}

pub fn advice(run: &Run, incident: &Incident) -> String {
    let failure = &run.failures.all[incident.lead];
    let line = run.strings.get(incident.blamed()).filter(|_| failure.reporter != Reporter::RmmLog);
    let setting = setting(run, failure);
    match incident.remedy {
        Remedy::Release => match line.filter(|_| incident.witness.leak.is_none()) {
            Some(line) => format!("Find the list, dict, closure or object that keeps the arrays of {line}, and keep only what you need."),
            None if failure.reporter.side() == Side::Legion => "Profile a run that is short enough to finish, which names the line whose arrays pile up.".into(),
            None => "Find what the loop allocates and does not free; more memory would only delay the failure.".into(),
        },
        Remedy::ShrinkRequest => {
            let asker = match line {
                None if failure.reporter == Reporter::Legate => "the line that asks (`--provenance` names it)",
                line => line.unwrap_or("the code that asks"),
            };
            let spread = if failure.reporter.side() == Side::Legion { format!(", or raise {setting}") } else { String::new() };
            format!("Make {asker} work on smaller pieces{spread}.")
        }
        Remedy::EnlargeMemory => enlarge(run, failure),
        Remedy::ShrinkPool => match failure.free {
            Some(free) => format!("Lower {setting} below {} MiB, less some room for CUDA's own needs.", free.0 >> 20),
            None => format!("Lower {setting}, and check that no other process or rank takes the same memory."),
        },
        Remedy::RaiseBound => "Raise the bound that the task's variant or mapper gives for its pool (in Legate, `allocation_pool_size`).".into(),
        Remedy::Reorder if failure.reporter == Reporter::PyTorch => "Set `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`, or allocate the large tensors first.".into(),
        Remedy::Reorder => format!("Allocate the large arrays first or reuse them, or raise {setting}."),
        Remedy::Rerun => rerun(failure, incident).into(),
    }
}
