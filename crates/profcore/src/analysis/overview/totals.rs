//! Two tables of one row each: the run's window, and how many items of each kind it holds.

use crate::Profile;
use crate::analysis::TableKind;
use crate::link::ChannelKind;
use crate::model::{Bytes, Code};
use crate::storage::Status;
use crate::storage::records::TransferKind;
use crate::table::{Built, Table};

pub const RUN: TableKind =
    TableKind::whole("run", "The run as a whole, in one row.", run).without_attribute();

fn run(profile: &Profile) -> Built {
    let run = &profile.run;
    let mut texts = run.machine.memories.iter().filter_map(|memory| memory.text());
    let clocked = !run.log_metadata.is_empty() || texts.any(|series| series.clocked);
    Table::<()>::new()
        .column("nodes_expected", "How many nodes the run had", |_| run.nodes_expected)
        .column("start_ns", "The start of the window", |_| run.window.span.start)
        .column(
            "stop_ns",
            "The end of the window: the latest timestamp, unless you chose less",
            |_| run.window.span.stop,
        )
        .column("duration_ns", "The length of the window; null if no log has a clock", |_| {
            clocked.then(|| run.window.span.len())
        })
        .column(
            "legion_start_ns",
            "When Legion started; subtract it from a time to get that of `legion_prof`. It is 0 except in a recording",
            |_| run.log_metadata.first().map(|log| log.start),
        )
        .column("complete", "False on evidence that records are missing", |_| {
            profile.checks.complete
        })
        .column(
            "live_instances",
            "How many instances, of unknown size, were alive when the logs ended",
            |_| profile.checks.unfinished.len(),
        )
        .column(
            "ending",
            "[How the job ended](../endings.md): `finished`, `running`, `stopped`, `hang`, `crash`, \
             `out_of_memory`, `killed` or `unknown`",
            |_| profile.ending.ending.name(),
        )
        .column("died_unexplained", "True if the job died and no file says of what", |_| {
            profile.ending.is_unexplained
        })
        .column("trimmed", "Whether you chose a part of the run", |_| run.window.trimmed)
        .column("is_legate", "Whether the logs show that the program uses Legate", |_| run.is_legate)
        .column(
            "judged_ns",
            "How much work the findings on speed judge; null if it is too short, or partly missing",
            |_| profile.work_span.map(|work| work.span.len()),
        )
        .build([()])
}

pub const COUNTS: TableKind =
    TableKind::whole("counts", "The headline counts, in one row.", counts).without_attribute();

fn counts(profile: &Profile) -> Built {
    let (work, traffic) = (&profile.busy.all, &profile.traffic);
    let files = profile.run.files.iter().filter(|file| file.status() != Status::Duplicate);
    let records: u64 = files.map(|file| file.records).sum();
    let found = profile.checks.diagnostics.iter().find(|found| found.code == Code::UnresolvedCopy);
    let unresolved = found.map_or(0, |found| found.count);
    let bytes = |of_fills: bool| -> Bytes {
        let channels = traffic.channels.iter();
        let channels = channels.filter(|each| (each.key.kind == ChannelKind::Fill) == of_fills);
        channels.map(|channel| channel.bytes).sum()
    };
    Table::<()>::new()
        .column("records", "Records in the files, whatever the window", |_| records)
        .column("tasks", "Tasks, GPU tasks and implicit tasks", |_| work.tasks)
        .column("gpu_tasks", "The GPU tasks among them", |_| work.gpu_tasks)
        .column("meta_tasks", "Tasks of the runtime and the profiler", |_| work.meta_tasks)
        .column("instances", "Instances with a timeline", |_| profile.instance_count)
        .column("copies", "Copies", |_| traffic.counts[TransferKind::Copy as usize])
        .column("copy_bytes", "Their bytes, each counted once", |_| bytes(false))
        .column("unresolved_copies", "Copies that name an instance with no timeline", |_| {
            unresolved
        })
        .column("fills", "Fills", |_| traffic.counts[TransferKind::Fill as usize])
        .column("fill_bytes", "Their bytes", |_| bytes(true))
        .build([()])
}
