//! The headline counts.

use crate::Profile;
use crate::analysis::TableKind;
use crate::link::ChannelKind;
use crate::model::{Bytes, Code};
use crate::storage::Status;
use crate::storage::records::TransferKind;
use crate::table::{Built, Table};

/// How many of each thing the window holds.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs, reason = "the `counts` table documents each")]
pub struct Counts {
    pub records: u64,
    pub tasks: u64,
    pub gpu_tasks: u64,
    pub meta_tasks: u64,
    pub instances: u64,
    pub copies: u64,
    pub copy_bytes: Bytes,
    pub unresolved_copies: u64,
    pub fills: u64,
    pub fill_bytes: Bytes,
}

impl Counts {
    /// Counts `profile`. The records are those of the whole files, whatever the window.
    pub fn new(profile: &Profile) -> Self {
        let (run, work, traffic) = (&profile.run, &profile.busy.all, &profile.traffic);
        let originals = run.files.iter().filter(|file| file.status() != Status::Duplicate);
        let unresolved =
            profile.checks.diagnostics.iter().find(|found| found.code == Code::UnresolvedCopy);
        let mut counts = Self {
            records: originals.map(|file| file.records).sum(),
            instances: profile.instance_count,
            unresolved_copies: unresolved.map_or(0, |found| found.count),
            tasks: work.tasks,
            gpu_tasks: work.gpu_tasks,
            meta_tasks: work.meta_tasks,
            copies: traffic.counts[TransferKind::Copy as usize],
            fills: traffic.counts[TransferKind::Fill as usize],
            ..Self::default()
        };
        for channel in &traffic.channels {
            let is_fill = channel.key.kind == ChannelKind::Fill;
            let sum = if is_fill { &mut counts.fill_bytes } else { &mut counts.copy_bytes };
            *sum += channel.bytes;
        }
        counts
    }
}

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
        .column("complete", "False on evidence that records are missing", |_| {
            profile.checks.complete
        })
        .column(
            "live_instances",
            "How many instances, of unknown size, were alive when the logs ended",
            |_| profile.checks.unfinished.len(),
        )
        .build([()])
}

pub const COUNTS: TableKind =
    TableKind::whole("counts", "The headline counts, in one row.", counts).without_attribute();

fn counts(profile: &Profile) -> Built {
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
