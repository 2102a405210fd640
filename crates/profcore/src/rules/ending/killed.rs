use super::ending_findings::{Account, finding, last_seen, last_seen_here, subject};
use crate::Profile;
use crate::analysis::ending::Place;
use crate::finding::Finding;
use crate::link::{JobStatus, Notice};
use crate::model::{Author, Ending, NoticeKind, words};
use crate::rules::{Check, Highlight, Severity, rule};

rule! {
    /// SIGKILL ended the job, or one of its nodes failed.
    ///
    /// ## Why it matters
    /// A killed program prints nothing. The kernel sends SIGKILL when memory runs out, a scheduler
    /// does when a job ignores SIGTERM, and so does `kill -9`. A recording has the kernel's own count
    /// of the processes that it killed for their memory. If that rose, the finding is
    /// `out_of_memory` instead.
    ///
    /// Until the cause is known, a gate that does not trip exits with 2.
    ///
    /// ## Example
    /// ```sh
    /// timeout --signal KILL 1h python solver.py
    /// ```
    ///
    /// ## Fix
    /// ```sh
    /// timeout --kill-after 1m 1h python solver.py
    /// ```
    code: "killed",
    title: "Killed",
    severity: Severity::Error,
    parameters: &[Place::PARAMETERS],
    highlight: Highlight::END,
    check: Check::Run(check),
}

fn check(profile: &Profile, _earlier: &[Finding]) -> Vec<Finding> {
    if profile.ending.ending != Ending::Killed {
        return Vec::new();
    }
    let (cause, seen) = (profile.ending.cause.as_ref(), last_seen(profile));
    let here = last_seen_here(profile).to_owned();
    if let Some(Notice { kind: NoticeKind::NodeFailure, author, host, .. }) = cause {
        let node =
            host.as_ref().map_or("one of its nodes".into(), |host| format!("its node {host}"));
        let title = format!("{} ended the job because {node} failed", author.name());
        let message = format!("{title}.{seen}");
        let advice = "Submit it again. If that repeats, tell the machine's administrators.".into();
        return vec![finding(profile, Account { title, summary: here, message, advice })];
    }
    let title = match cause {
        Some(_) => format!("{} was ended by SIGKILL", subject(profile)),
        None => {
            "The job and its recorder ended together, as they do on SIGKILL or when a node fails"
                .into()
        }
    };
    let (memory, advice) = match &profile.run.job {
        // The recorder sees only its own node's cgroup.
        Some(job @ JobStatus { oom_kills: Some(0), .. }) if job.rank.is_some() || profile.run.nodes_expected <= 1 => (
            format!(" The kernel killed nothing for its memory on the recorder's node{}.", usage(job)),
            "Look for a `kill -9`, a `timeout`, or a scheduler or watchdog with a limit of its own.".into(),
        ),
        _ => (" That is also how a job ends when memory runs out.".into(), ask_scheduler(profile)),
    };
    let (message, summary) = (format!("{title}.{seen}{memory}"), here + &memory);
    vec![finding(profile, Account { title, summary, message, advice })]
}

fn usage(job: &JobStatus) -> String {
    let Some((peak, limit)) = job.memory_peak.zip(job.memory_limit) else { return String::new() };
    let [peak, limit] = [peak, limit].map(|bytes| words::size(bytes as f64));
    format!(", where the job's cgroup used up to {peak} of its {limit}")
}

/// Where the reason is, by the scheduler that the output shows.
fn ask_scheduler(profile: &Profile) -> String {
    let command = profile.run.end_notices.all.iter().find_map(|notice| match notice.author {
        Author::Slurm => Some("`seff JOB`"),
        Author::Pbs | Author::Pals => Some("`qstat -xf JOB`"),
        Author::Lsf => Some("`bhist -l JOB`"),
        Author::Flux => Some("`flux job eventlog JOB`"),
        _ => None,
    });
    let command = command.unwrap_or("your scheduler's report of the job");
    format!("To tell, read {command}, or `dmesg` on that node, which profview can read too.")
}
