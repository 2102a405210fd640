//! Measures whether the job's threads had to wait for cores, and who had the cores meanwhile.
//!
//! Linux counts how long each thread was ready to run and had no core. That alone does not say
//! whose fault it was. So the processes that are allowed on one set of cores are added up, and their
//! running time is compared with that of the cores: the rest went to other programs. Say that four
//! ranks on two cores ran for 1.9 s and waited for 2.1 s in one second. They were then 4 threads
//! that wanted a core, and they kept each other waiting.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::work_span::WorkSpan;
use crate::Profile;
use crate::analysis::TableKind;
use crate::link::{CoreInterval, ProcessCores, Run};
use crate::model::{Nanos, NodeId, Percent, Span, parameters};
use crate::table::{Built, Table};

parameters! {
    /// Threads that wait for a core for less of the time in which they could run lose little.
    min_waiting: Percent = Percent(25),
    /// A host is busy if the threads wait that much, and other programs take this much of their cores.
    min_others: Percent = Percent(20),
    /// A virtual machine is busy if its hypervisor takes this much of its cores.
    min_stolen: Percent = Percent(10),
    /// Linux counts the time of cores in steps of 10 ms, so a shorter stretch says little.
    min_sampled: Nanos = Nanos::millis(300),
}

/// The job's processes on one host that are allowed on one set of cores.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CoreGroup {
    pub host: String,
    pub cores: usize,
    /// The nodes among those processes.
    pub nodes: Vec<NodeId>,
    /// How many of their threads ran, on average.
    pub running: f64,
    /// How many were ready to run and had no core.
    pub waiting: f64,
    /// The share of the cores' time that went to other programs.
    pub others: f64,
    /// The share that a hypervisor took.
    pub stolen: f64,
}

impl CoreGroup {
    /// The share of the time in which its threads could run that they had no core.
    pub fn waiting_share(&self) -> f64 {
        self.waiting / (self.running + self.waiting).max(f64::MIN_POSITIVE)
    }

    pub fn is_waiting(&self) -> bool {
        self.waiting_share() >= PARAMETERS.min_waiting.fraction()
    }

    /// The share of its time that it lost to other programs and to a hypervisor. Programs that ran
    /// on cores which it did not want cost it nothing.
    pub fn lost_to_others(&self) -> f64 {
        1.0 - (1.0 - self.others.min(self.waiting_share())) * (1.0 - self.stolen)
    }

    /// Whether others took so much of its cores that the run's times are too long.
    pub fn is_host_busy(&self) -> bool {
        self.is_waiting() && self.others >= PARAMETERS.min_others.fraction()
            || self.stolen >= PARAMETERS.min_stolen.fraction()
    }
}

/// The part of `value` in `intervals` that lies in `span`, in nanoseconds.
fn within(intervals: &[CoreInterval], span: Span, value: impl Fn(&CoreInterval) -> Nanos) -> f64 {
    let part = |one: &CoreInterval| {
        value(one).as_f64() * one.span.clip(span).len().share_of(one.span.len())
    };
    intervals.iter().map(part).sum()
}

/// The groups of one host's `processes`, during `span`.
fn of_host(processes: &[ProcessCores], span: Span) -> Vec<CoreGroup> {
    let mut groups = BTreeMap::<&[u32], Vec<&ProcessCores>>::new();
    processes.iter().for_each(|process| groups.entry(&process.cores).or_default().push(process));
    let total = |members: &[&ProcessCores], value: fn(&CoreInterval) -> Nanos| -> f64 {
        members.iter().map(|process| within(&process.intervals, span, value)).sum()
    };
    let ran: Vec<_> =
        groups.iter().map(|(&cores, members)| (cores, total(members, |one| one.ran))).collect();
    let measure = |(&cores, members): (&&[u32], &Vec<&ProcessCores>)| {
        // Each process's samples have the time of the same cores, so the longest series is used.
        let sampled =
            |process: &ProcessCores| within(&process.intervals, span, |one| one.span.len());
        let longest = members.iter().max_by(|a, b| sampled(a).total_cmp(&sampled(b)))?;
        let time =
            Some(sampled(longest)).filter(|&time| time >= PARAMETERS.min_sampled.as_f64())?;
        let on_these = |&(others, ran): &(&[u32], f64)| {
            let shared = others.iter().filter(|core| cores.binary_search(core).is_ok()).count();
            ran * shared as f64 / others.len() as f64
        };
        let (by_job, capacity) = (ran.iter().map(on_these).sum::<f64>(), time * cores.len() as f64);
        Some(CoreGroup {
            host: longest.host.clone(),
            cores: cores.len(),
            nodes: members.iter().filter_map(|process| process.node).collect(),
            running: total(members, |one| one.ran) / time,
            waiting: total(members, |one| one.waited) / time,
            others: ((total(&[longest], |one| one.busy) - by_job) / capacity).clamp(0.0, 1.0),
            stolen: (total(&[longest], |one| one.stolen) / capacity).clamp(0.0, 1.0),
        })
    };
    // Launchers and other idle processes are often allowed on other cores than the ranks.
    let does_work =
        |group: &CoreGroup| !group.nodes.is_empty() || group.running + group.waiting >= 0.5;
    groups.iter().filter_map(measure).filter(does_work).collect()
}

/// The groups of a recording, during its work or else throughout.
pub fn groups(run: &Run, work_span: Option<WorkSpan>) -> Vec<CoreGroup> {
    let intervals = run.process_cores.iter().flat_map(|process| &process.intervals);
    let all = intervals.map(|one| one.span).reduce(Span::hull).unwrap_or_default();
    let of_work = work_span.into_iter().flat_map(|work| [work.span, work.whole]);
    let spans: Vec<_> =
        of_work.chain([if run.log_metadata.is_empty() { all } else { run.profiled }]).collect();
    let of_host = |processes| {
        let mut tries = spans.iter().map(|&span| of_host(processes, span));
        tries.find(|groups| !groups.is_empty()).unwrap_or_default()
    };
    run.process_cores.chunk_by(|a, b| a.host == b.host).flat_map(of_host).collect()
}

pub const CORES: TableKind = TableKind::whole(
    "cores",
    "The processes of a recorded job that are allowed on one set of cores, during its work.",
    table,
);

fn table(profile: &Profile) -> Built {
    Table::<&CoreGroup>::new()
        .column("host", "Their host", |group| &*group.host)
        .column("node", "The first of Legion's nodes among them", |group| {
            group.nodes.iter().min().copied()
        })
        .column(
            "cores",
            "How many cores they are allowed on, each hardware thread counted",
            |group| group.cores,
        )
        .column("running_threads", "How many of their threads ran, on average", |group| {
            group.running
        })
        .column("waiting_threads", "How many were ready to run and had no core", |group| {
            group.waiting
        })
        .column("waiting_share", "That over both together", |group| group.waiting_share())
        .column("others_share", "The share of the cores' time that other programs took", |group| {
            group.others
        })
        .column("stolen_share", "The share that a hypervisor took", |group| group.stolen)
        .column(
            "busy_host",
            "Whether those took so much that the run's times are too long",
            |group| group.is_host_busy(),
        )
        .build(&profile.cores)
}
