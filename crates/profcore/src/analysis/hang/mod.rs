//! Decides whether the job had long made no progress when it was last looked at, and where it was.
//!
//! Each recorder says for how long none of its threads has made progress. The job is as quiet as
//! the least quiet of them: ranks that wait in MPI for one that works are not stuck. That quiet
//! time is a hang if it is long, both in seconds and against the job's own past. It has to be far
//! longer where the job may be waiting for something that no recorder sees: a GPU's kernel, or a
//! rank on another host.
//!
//! A recording from before format 3 has no looks at its threads. A program that stayed on one line
//! there, and did nothing else that left a trace, may as well have been in one long call.

mod groups;
mod table;

pub use groups::ThreadGroup;

use std::collections::BTreeSet;

use super::TableKind;
use crate::finding::Confidence;
use crate::link::{LastStay, Look, Run, Thread};
use crate::model::{
    Activity, Code, Diagnostic, Nanos, Percent, StackLimit, Sym, Tally, TextKind, parameters, words,
};

pub(crate) const TABLES: &[TableKind] = &[table::THREADS];

parameters! {
    /// A shorter wait is no hang. Healthy jobs wait for a second or two as they start.
    min_quiet: Nanos = Nanos::millis(4000),
    /// Nor is a wait for less than this share of the job's time, unless it reaches `long_quiet`.
    min_share: Percent = Percent(10),
    /// A wait must last this many times as long as the longest that the job has come out of.
    pause_factor: i64 = 2,
    /// This long is a hang even in a long job, and even if a GPU or another host may be at work.
    long_quiet: Nanos = Nanos::millis(600_000),
    /// The confidence is high from this long on, if every thread waits for another without a timeout.
    sure_quiet: Nanos = Nanos::millis(10_000),
    /// A rank that ended less than this before the others was ended with them.
    teardown: Nanos = Nanos::millis(5000),
}

/// Where the job's threads were when it was last looked at.
#[derive(Debug, Default)]
pub struct Threads {
    /// The threads with the same stack, the likeliest cause of a hang first.
    pub groups: Vec<ThreadGroup>,
    /// Why stacks are missing.
    pub limits: BTreeSet<StackLimit>,
    /// None if the job made progress, or the evidence does not tell.
    pub hang: Option<Hang>,
    /// What may be at work, if nothing that is seen has been for long.
    pub unseen: Option<Unseen>,
}

impl Threads {
    /// Sentences on what the evidence lacks.
    pub fn doubts(&self) -> impl Iterator<Item = String> {
        let limits = self.limits.iter().map(|limit| limit.sentence().to_owned());
        self.unseen.map(Unseen::sentence).into_iter().chain(limits)
    }

    /// The same, for a job that is not taken to hang.
    pub fn diagnostic(&self) -> Option<Diagnostic> {
        let mut tally = Tally::default();
        self.doubts().for_each(|_| tally.add(None, "threads"));
        let sentences = self.doubts().collect::<Vec<_>>().join(" ");
        tally.report(Code::UnseenThreads, |_| sentences.trim_end_matches('.').into())
    }

    /// Whether the program has several processes, so that a thread's name must say which.
    pub fn has_processes(&self) -> bool {
        let telling = || self.groups.iter().filter(|group| group.is_telling());
        let pids: BTreeSet<_> = telling().map(|group| group.first.pid).collect();
        pids.len() != 1 || telling().any(|group| group.processes > 1)
    }
}

/// A long time without progress.
#[derive(Clone, Copy, Debug)]
pub struct Hang {
    /// At least how long it lasted.
    pub quiet: Nanos,
    /// How sure it is that the job would not have gone on.
    pub confidence: Confidence,
}

/// What the evidence does not cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unseen {
    /// So many ranks have no recorder.
    Ranks(u32),
    /// A launcher runs processes elsewhere.
    OtherHosts,
    /// A thread waits for a GPU.
    Gpu,
    /// There are only line samples.
    Threads,
}

impl Unseen {
    fn sentence(self) -> String {
        match self {
            Self::Ranks(count) => format!(
                "{} no recorder, and may have been at work while the others waited.",
                words::count(count.into(), "rank has", "ranks have")
            ),
            Self::OtherHosts => {
                "No recorder sees what the job's launcher started elsewhere.".into()
            }
            Self::Gpu => "A GPU that is stuck looks the same as a very long kernel.".into(),
            Self::Threads => "This recording has no stacks of threads, so one very long call or \
                              task would look the same."
                .into(),
        }
    }
}

/// A thread, and its host.
type Located = (Option<Sym>, Thread);

/// The threads of `run`, and the verdict on them.
pub fn find(run: &Run) -> Threads {
    let evidence = &run.thread_evidence;
    let Some(latest) = evidence.looks.iter().map(|look| look.time).max() else {
        return from_line_samples(run);
    };
    let (mut threads, mut quiet, mut running) = (Vec::<Located>::new(), Vec::new(), Vec::new());
    for look in &evidence.looks {
        match look.ended.map(|ended| latest - ended) {
            Some(since) if since > PARAMETERS.teardown => {
                threads.push((look.host, Thread::main(look.rank, Activity::Ended, since)));
                quiet.push(since);
            }
            // Its recorder has stopped looking.
            None if latest - look.time > PARAMETERS.long_quiet => {}
            _ => {
                threads.extend(look.threads.iter().map(|it| (look.host, with_line(it, run))));
                quiet.push(look.quiet);
                running.push(look);
            }
        }
    }
    let limits: BTreeSet<_> = running.iter().flat_map(|look| look.limits.clone()).collect();
    let quiet = quiet.into_iter().min().unwrap_or_default();
    let longest = |of: fn(&&Look) -> Nanos| running.iter().map(of).max().unwrap_or_default();
    let is_quiet = is_long(quiet, longest(|look| look.age), longest(|look| look.longest_pause));
    let unseen = unseen(&running, &threads).filter(|_| is_quiet);
    let programs = || threads.iter().map(|(_, thread)| thread).filter(|it| it.is_programs);
    let is_hang = is_quiet
        && (unseen.is_none() || quiet >= PARAMETERS.long_quiet)
        && programs().all(|thread| thread.activity != Activity::Pausing);
    let hang = is_hang.then(|| {
        let ceiling = match () {
            _ if unseen.is_some() || limits.contains(&StackLimit::NoDebugger) => Confidence::Low,
            _ if quiet < PARAMETERS.sure_quiet || uses_gpu(run) => Confidence::Medium,
            _ => Confidence::High,
        };
        Hang { quiet, confidence: programs().map(confidence).fold(ceiling, Ord::min) }
    });
    Threads { groups: groups::fold(threads, &run.strings), limits, hang, unseen }
}

fn is_long(quiet: Nanos, age: Nanos, longest_pause: Nanos) -> bool {
    let by_age = PARAMETERS.min_share.of(age).min(PARAMETERS.long_quiet);
    quiet >= PARAMETERS.min_quiet.max(by_age).max(longest_pause * PARAMETERS.pause_factor)
}

/// Where the system hides a process's stacks, its line samples may still have the line.
fn with_line(thread: &Thread, run: &Run) -> Thread {
    let mut thread = thread.clone();
    if thread.is_main && thread.activity == Activity::Blocked && thread.stack.is_none() {
        let stay = run.thread_evidence.stays.get(&thread.rank.unwrap_or(0));
        let is_python = thread.program.is_some_and(|name| run.strings[name].starts_with("python"));
        thread.lines.extend(stay.filter(|_| is_python).and_then(|stay| stay.origin));
    }
    thread
}

fn unseen(looks: &[&Look], threads: &[Located]) -> Option<Unseen> {
    let has = |activity| threads.iter().any(|(_, thread)| thread.activity == activity);
    let seen: BTreeSet<_> = threads.iter().filter_map(|(_, thread)| thread.rank).collect();
    let ranks = looks.iter().filter(|look| !look.has_all_ranks).map(|look| look.ranks).max();
    match ranks.unwrap_or(0).saturating_sub(seen.len() as u32) {
        0 if seen.is_empty() && has(Activity::Launcher) => Some(Unseen::OtherHosts),
        0 => has(Activity::Gpu).then_some(Unseen::Gpu),
        missing => Some(Unseen::Ranks(missing)),
    }
}

/// A kernel can run while no thread is in the GPU's driver.
fn uses_gpu(run: &Run) -> bool {
    let is_gpu = |kind: &str| TextKind::named(kind) == Some(TextKind::Gpu);
    run.machine.memories.iter().any(|memory| is_gpu(&run.strings[memory.kind]))
}

/// How sure it is that the wait of `thread` does not end by itself.
fn confidence(thread: &Thread) -> Confidence {
    use Activity::*;
    match thread.activity {
        Mpi | Legion | Lock | Child | Ended | Launcher => Confidence::High,
        // A loop that runs at full speed may be changing something that the recorder does not see.
        Polling if thread.cpu_share > Some(0.1) => Confidence::Low,
        Polling | Pipe | FileLock | Event => Confidence::Medium,
        _ => Confidence::Low,
    }
}

fn from_line_samples(run: &Run) -> Threads {
    let stays = &run.thread_evidence.stays;
    let is_stuck = |stay: &LastStay| {
        stay.before_end <= PARAMETERS.teardown && is_long(stay.quiet, stay.age, stay.longest_before)
    };
    let has_all = stays.len() as u64 >= run.nodes_expected as u64;
    let quiet = stays.values().map(|stay| stay.quiet).min();
    let Some(quiet) = quiet.filter(|_| has_all && stays.values().all(is_stuck)) else {
        return Threads::default();
    };
    let thread = |(&rank, stay): (&u32, &LastStay)| {
        let main = Thread::main((stays.len() > 1).then_some(rank), Activity::Unknown, stay.quiet);
        (None, Thread { lines: stay.origin.into_iter().collect(), ..main })
    };
    Threads {
        groups: groups::fold(stays.iter().map(thread).collect(), &run.strings),
        limits: BTreeSet::new(),
        hang: Some(Hang { quiet, confidence: Confidence::Low }),
        unseen: Some(Unseen::Threads),
    }
}
