//! The headline counts, and the time that each task took.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::Profile;
use crate::link::{ChannelKind, Run, TransferKind, WorkKind};
use crate::model::{Bytes, Code, Nanos};
use crate::read::Status;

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
    pub fn new(Profile { run, work, traffic, diagnostics, .. }: &Profile) -> Self {
        let originals = run.files.iter().filter(|file| file.status() != Status::Duplicate);
        let unresolved = diagnostics.iter().find(|found| found.code == Code::UnresolvedCopy);
        let mut counts = Self {
            records: originals.map(|file| file.records).sum(),
            instances: run.instances().count() as u64,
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
            *sum = sum.saturating_add(channel.bytes);
        }
        counts
    }
}

/// The executions of one task, added up.
#[derive(Clone, Debug, Default)]
pub struct TaskTotal<'a> {
    /// The task's name.
    pub name: Cow<'a, str>,
    /// How often it ran.
    pub count: u64,
    /// How long it held its processors.
    pub running: Nanos,
    /// How long its kernels took.
    pub device: Nanos,
}

/// Each application task's totals, the longest on host or device first.
pub fn task_totals(run: &Run) -> Vec<TaskTotal<'_>> {
    let mut totals = FxHashMap::<_, TaskTotal>::default();
    for task in run.tasks(&run.nodes).filter(|task| task.kind != WorkKind::ExternalThread) {
        let total = totals.entry(run.work_name(&task)).or_default();
        total.count += 1;
        total.running = total.running.saturating_add(task.running_time(run.window));
        total.device =
            total.device.saturating_add(task.device.map_or(0, |span| run.window.overlap(span)));
    }
    let mut totals: Vec<_> =
        totals.into_iter().map(|(name, total)| TaskTotal { name, ..total }).collect();
    totals.sort_by(|a, b| {
        (b.running.max(b.device), &a.name).cmp(&(a.running.max(a.device), &b.name))
    });
    totals
}
