//! Tables about the run as a whole and about its input.

use super::Built;
use super::builder::{Bits, Table};
use crate::analysis::{Counts, Profile};
use crate::link::{Node, Skew};
use crate::model::Diagnostic;
use crate::read::FileReport;
use crate::read::records::{Calibration, Machine, ZeroTime};

pub fn run(Profile { run, .. }: &Profile) -> Built {
    let mut watches = run.machine.memories.iter().filter_map(|memory| memory.watch.as_ref());
    let clocked = !run.nodes.is_empty() || watches.any(|watch| watch.clocked);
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
        .column("complete", "False on evidence that records are missing", |_| run.complete)
        .column(
            "live_instances",
            "How many instances, of unknown size, were alive when the logs ended",
            |_| run.instances.unfinished.len(),
        )
        .build([()])
}

pub fn counts(profile: &Profile) -> Built {
    Table::<Counts>::new()
        .column("records", "Records in the files, whatever the window", |counts| counts.records)
        .column("tasks", "Tasks, GPU tasks and implicit tasks", |counts| counts.tasks)
        .column("gpu_tasks", "The GPU tasks among them", |counts| counts.gpu_tasks)
        .column("meta_tasks", "Tasks of the runtime and the profiler", |counts| counts.meta_tasks)
        .column("instances", "Instances with a timeline", |counts| counts.instances)
        .column("copies", "Copies", |counts| counts.copies)
        .column("copy_bytes", "Their bytes, each counted once", |counts| counts.copy_bytes)
        .column("unresolved_copies", "Copies that name an instance with no timeline", |counts| {
            counts.unresolved_copies
        })
        .column("fills", "Fills", |counts| counts.fills)
        .column("fill_bytes", "Their bytes", |counts| counts.fill_bytes)
        .build([Counts::new(profile)])
}

pub fn files(profile: &Profile) -> Built {
    Table::<&FileReport>::new()
        .column("path", "The path as given", |file| file.path.as_str())
        .column(
            "kind",
            "`legion`, or what a text log holds: `error output`, `rmm`, `nvidia-smi`, `ps`",
            |file| file.text.as_deref().or(file.node.map(|_| "legion")),
        )
        .column("node", "The node that wrote it", |file| file.node)
        .column("format", "The format number; null before 24.03", |file| file.format)
        .column("legion", "The version of Legion (from 25.09)", |file| file.build.as_deref())
        .column("records", "Whole records read", |file| file.records)
        .column(
            "status",
            "`ok`, `truncated`, `empty`, `zeroed`, `duplicate`, `foreign` or `unreadable`",
            |file| file.status().name(),
        )
        .column("offset", "Where the damage starts, in uncompressed bytes", |file| file.offset)
        .column("detail", "What is wrong with it", |file| file.detail())
        .build(&profile.run.files)
}

pub fn record_counts(profile: &Profile) -> Built {
    let counts = profile.run.nodes.iter().flat_map(|node| {
        let logged = node.log.file.record_counts.iter().filter(|(_, count)| *count > 0);
        logged.map(|(name, count)| (node.id, name.as_str(), *count))
    });
    Table::<(u32, &str, u64)>::new()
        .column("node", "The file's node", |row| row.0)
        .column("record", "The name that the header declares", |row| row.1)
        .column("count", "How many the file holds", |row| row.2)
        .build(counts)
}

pub fn nodes(profile: &Profile) -> Built {
    let machine = |node: &Node| node.log.rows::<Machine>().next();
    Table::<&Node>::new()
        .column("node", "Its number (rank)", |node| node.id)
        .column("host", "The name of its host (from 24.03)", |node| {
            node.log.strings.get(machine(node)?.hostname)
        })
        .column("host_id", "The id of its host (from 24.03)", |node| {
            machine(node).filter(|row| row.process_id.is_some()).map(|row| Bits(row.host_id))
        })
        .column("process_id", "Its process id (from 24.03)", |node| machine(node)?.process_id)
        .column("zero_time_ns", "Its time 0 in Unix nanoseconds (from 23.09)", |node| {
            node.log.rows::<ZeroTime>().next().map(|row| row.zero_time)
        })
        .column(
            "calibration_error_ns",
            "How far its clock had run ahead at shutdown (from 24.03)",
            |node| node.log.rows::<Calibration>().next().map(|row| row.calibration_err),
        )
        .column("stop_ns", "Its latest timestamp", |node| node.log.latest)
        .column("modes", "The runtime's debugging and checking modes that were on", |node| {
            node.slow_modes().into_iter().map(str::to_owned).collect::<Vec<_>>()
        })
        .build(&profile.run.nodes)
}

pub fn diagnostics(profile: &Profile) -> Built {
    Table::<&Diagnostic>::new()
        .column("code", "A stable name for the oddity", |found| found.code.name())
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
        .build(&profile.diagnostics)
}

pub fn skew(profile: &Profile) -> Built {
    Table::<&Skew>::new()
        .column("sender", "The sending node", |pair| pair.sender)
        .column("receiver", "The receiving node", |pair| pair.receiver)
        .column("messages", "How many messages it sent", |pair| pair.messages)
        .column("received_before_sent", "How many seem to arrive before they were sent", |pair| {
            pair.early
        })
        .column(
            "least_latency_ns",
            "The shortest time from sending to receipt, across the two clocks",
            |pair| pair.least_latency,
        )
        .build(&profile.run.skew)
}
