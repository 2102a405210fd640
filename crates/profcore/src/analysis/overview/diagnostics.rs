//! The table of diagnostics: what is damaged, missing or contradictory in the input. Linking finds
//! most of them, and the memory analysis adds its own.

use crate::Profile;
use crate::analysis::TableKind;
use crate::analysis::memory::over_capacity;
use crate::model::{Code, Diagnostic, Ending};
use crate::table::{Built, Table};

pub const DIAGNOSTICS: TableKind =
    TableKind::whole("diagnostics", "A kind of problem in the input.", diagnostics);

fn diagnostics(profile: &Profile) -> Built {
    let of_memory = [over_capacity(profile), profile.cached.unused_logs()];
    let of_logs = profile.run.diagnostics.iter().chain(&profile.checks.diagnostics);
    let mut all: Vec<_> = of_logs.chain(of_memory.iter().flatten()).collect();
    let is_open =
        [Ending::Running, Ending::Stopped, Ending::Killed].contains(&profile.ending.ending);
    let of_threads = profile.threads.diagnostic().filter(|_| is_open);
    all.extend(&of_threads);
    // A launcher speaks of a signal that the recorder passed on as of a crash.
    let is_death = match profile.ending.ending {
        Ending::Finished | Ending::OutOfMemory => false,
        _ => !profile.run.job.as_ref().is_some_and(|job| job.was_stopped),
    };
    all.retain(|found| found.code != Code::JobDied || is_death);
    all.sort_by_key(|diagnostic| diagnostic.code);

    Table::<&Diagnostic>::new()
        .column("code", "A stable name for the problem", |found| found.code.name())
        .column(
            "severity",
            "`warning` if some figure is partial or doubtful, else `info`",
            |found| found.code.severity().name(),
        )
        .column("count", "How often it occurs", |found| found.count)
        .column("file", "The first file that shows it", |found| found.file.as_deref())
        .column("offset", "Where that file's damage starts, in uncompressed bytes", |found| {
            found.offset
        })
        .column(
            "examples",
            "A few of the files, nodes, item ids or (in hexadecimal) Legion ids concerned",
            |found| found.examples.clone(),
        )
        .column(
            "message",
            "What was found, what it does to the figures, and what you can do",
            |found| found.message.as_str(),
        )
        .build(all)
}
