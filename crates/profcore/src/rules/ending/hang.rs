use super::ending_findings::other_error;
use super::stopped::what_stopped;
use crate::Profile;
use crate::analysis::ending::ending_of;
use crate::analysis::hang::{self, Hang, ThreadGroup, Unseen};
use crate::finding::{Confidence, Finding};
use crate::model::{Activity, Ending, Sym, words};
use crate::rules::{Check, Highlight, Severity, rule};

rule! {
    /// The job had long made no progress when it was ended, or when you looked at it.
    ///
    /// ## Why it matters
    /// More time will not help. The finding names the thread that is the likeliest cause, and
    /// `run.threads` has all of them. [My job hangs](../hangs.md) is the guide.
    ///
    /// A thread makes progress if the program's own variables change, if it reads or writes, or if it
    /// runs outside of a function that waits. So a loop that never converges is no hang, and neither
    /// is a rank that waits for one that works.
    ///
    /// ## Example
    /// ```python
    /// theirs = comm.recv(source=other)
    /// comm.send(mine, dest=other)
    /// ```
    ///
    /// ## Fix
    /// ```python
    /// theirs = comm.sendrecv(mine, dest=other, source=other)
    /// ```
    ///
    /// ## Limits
    /// It needs `profview record`. One thread that prints or counts, as a heartbeat does, hides the
    /// hang of the others; the summary still shows how long each has waited.
    code: "hang",
    title: "Hang",
    severity: Severity::Error,
    parameters: &[hang::parameters],
    highlight: Highlight::END,
    check: Check::Run(check),
}

/// How many groups of threads the message names.
const NAMED: usize = 3;

fn check(profile: &Profile, _earlier: &[Finding]) -> Vec<Finding> {
    let (threads, strings) = (&profile.threads, &profile.run.strings);
    let hang = threads.hang.filter(|_| profile.ending.ending == Ending::Hang);
    let (Some(hang), Some(first)) = (hang, threads.groups.first()) else { return Vec::new() };
    let text = |text: Sym| strings[text].to_owned();
    let telling = || threads.groups.iter().filter(|group| group.is_telling());
    let named = threads.groups.iter().take(telling().count().clamp(1, NAMED));
    let has_processes = threads.has_processes();

    let mut sentences = Vec::from_iter(named.map(|group| sentence(group, has_processes, profile)));
    sentences.extend(threads.doubts());
    if hang.confidence == Confidence::Low && threads.unseen.is_none() {
        sentences.push("Such a wait can end by itself, so the job may only be slow.".into());
    }
    let stop = profile.ending.cause.as_ref().filter(|cause| ending_of(cause) == Ending::Stopped);
    let (title, why) = (title(profile, hang), sentences.join(" "));
    let stop = stop.map(|cause| format!(" {}", what_stopped(cause))).unwrap_or_default();

    let mut sources: Vec<_> = Vec::new();
    for source in telling().filter_map(|group| Some(text(group.origin()?.source))).take(20) {
        if !sources.contains(&source) {
            sources.push(source);
        }
    }
    // A rank that has ended has no line, so the line is that of the ranks that wait for it.
    let placed = telling().find(|group| group.origin().is_some());
    let lines = placed.iter().flat_map(|group| &group.first.lines);
    vec![Finding {
        node: first.ranks.first().copied(),
        count: first.processes as u64,
        source: sources.first().cloned(),
        sources,
        stack: lines.map(|origin| text(origin.source)).collect(),
        task: telling().find_map(|group| group.first.task).map(text),
        confidence: Some(hang.confidence),
        message: format!("{title}. {why}{stop}{}", other_error(profile)),
        summary: Some(why + &other_error(profile)),
        title,
        advice: Some(advice(first, profile)),
        ..Finding::default()
    }]
}

fn title(profile: &Profile, hang: Hang) -> String {
    let quiet = words::duration(hang.quiet.as_f64());
    match profile.run.job.as_ref().is_some_and(|job| job.is_running) {
        true => format!("The job still runs, but has made no progress for {quiet}"),
        false => format!("The job made no progress for its last {quiet}"),
    }
}

/// "Ranks 0-2 wait for other ranks in MPI_Barrier at solve.c:8."
fn sentence(group: &ThreadGroup, has_processes: bool, profile: &Profile) -> String {
    let (strings, thread) = (&profile.run.strings, &group.first);
    let mut label = group.label(has_processes, strings);
    // A program's name keeps its spelling.
    if ["rank", "task ", "the ", "a "].iter().any(|word| label.starts_with(word)) {
        label[..1].make_ascii_uppercase();
    }
    let call =
        thread.call.filter(|_| !matches!(thread.activity, Activity::Legion | Activity::Polling));
    let call = call.map(|call| format!(" in `{}`", &strings[call])).unwrap_or_default();
    let place = match (group.origin(), thread.function) {
        (Some(origin), _) => format!(" at {}", &strings[origin.source]),
        (None, Some(_)) if group.is_exiting(strings) => " at the end of the program".into(),
        (None, Some(function)) => format!(", called by `{}`", &strings[function]),
        (None, None) => String::new(),
    };
    format!("{label} {}{call}{place}.", group.doing())
}

fn advice(first: &ThreadGroup, profile: &Profile) -> String {
    let groups = || profile.threads.groups.iter().filter(|group| group.is_telling());
    let has_ranks = groups().any(|group| group.ranks != first.ranks) || first.ranks.len() > 1;
    let is_awaited = groups().any(|group| {
        group.ranks != first.ranks
            && matches!(group.first.activity, Activity::Mpi | Activity::Legion)
    });
    let advice = match (profile.threads.unseen, first.first.activity) {
        (Some(Unseen::Threads), _) => {
            "Record it again to see each thread, and the task that is stuck."
        }
        (Some(Unseen::Ranks(_) | Unseen::OtherHosts), _) => {
            "Put the launcher in front of `profview record`, so that every rank is seen."
        }
        (_, Activity::Ended) => "Find out why it left early: every rank must take part to the end.",
        (_, Activity::Suspended) => "Send it SIGCONT, or detach its debugger.",
        (_, Activity::Mpi) => {
            "All ranks must call the same collectives in the same order, and each receive needs a \
             send that its rank can reach; `MPI_Sendrecv` exchanges data without that risk."
        }
        (_, Activity::Legion) if has_ranks => {
            "All ranks must make the same calls in the same order, so look for a branch that \
             depends on the rank, the time or a random number."
        }
        (_, Activity::Legion) => {
            "No task is running, so look for an event or barrier that nothing triggers; \
             `-ll:force_kthreads` in LEGION_DEFAULT_ARGS shows the tasks that wait too."
        }
        _ if first.first.task.is_some() => {
            "Make sure that what the task waits for can happen without the tasks and lines after it."
        }
        _ if is_awaited => "The other ranks wait for the one named first, so start there.",
        (_, Activity::Lock) => {
            "Check that what it waits for is released or sent on every path, and that all threads \
             take their locks in the same order."
        }
        (_, Activity::Child | Activity::Pipe) => {
            "A full pipe blocks its writer, so read a child's output before you wait for it, and \
             close the ends that you do not use."
        }
        (_, Activity::Polling) => {
            "Check that something will end that loop, and give it a time limit."
        }
        (_, Activity::Terminal) => "It waits for input. Give it a file, or answer it.",
        (_, Activity::FileLock) => "Find the process that holds the lock with `lslocks`.",
        (_, Activity::File) => {
            "Check that the file system answers, or that the FIFO has another end."
        }
        (_, Activity::Gpu) => {
            "Check that all ranks make the same NCCL calls, and that the kernel ends."
        }
        _ => "Check that what it waits for will come, and give the wait a time limit.",
    };
    let lacks_lines = first.origin().is_none()
        && first.first.function.is_some()
        && !first.is_exiting(&profile.run.strings);
    format!("{advice}{}", if lacks_lines { " Build with `-g` to get the line." } else { "" })
}
