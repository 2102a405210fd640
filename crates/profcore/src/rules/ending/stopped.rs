use super::ending_findings::{Account, finding, last_seen, last_seen_here};
use crate::Profile;
use crate::analysis::ending::Place;
use crate::finding::Finding;
use crate::link::Notice;
use crate::model::{Author, Ending, NoticeKind, Signal};
use crate::rules::{Check, Highlight, Severity, rule};

rule! {
    /// A time limit, SIGTERM, Ctrl-C, a scheduler or `--duration` ended the job before it finished.
    ///
    /// ## Why it matters
    /// The job did not fail, and memory played no part. The other findings cover the part that ran.
    ///
    /// A recording shows whether the job was still making progress, and the finding is `hang` if it
    /// was not. A job's output alone cannot show that.
    ///
    /// ## Example
    /// ```sh
    /// sbatch --time 1:00:00 job.sh
    /// ```
    ///
    /// ## Fix
    /// ```sh
    /// sbatch --time 2:00:00 job.sh
    /// ```
    code: "stopped",
    title: "Stopped",
    severity: Severity::Error,
    parameters: &[Place::PARAMETERS],
    highlight: Highlight::END,
    check: Check::Run(check),
}

fn check(profile: &Profile, _earlier: &[Finding]) -> Vec<Finding> {
    let verdict = &profile.ending;
    let Some(cause) = verdict.cause.as_ref().filter(|_| verdict.ending == Ending::Stopped) else {
        return Vec::new();
    };
    let mut advice = advice(cause).to_owned();
    if profile.run.job.is_none() && cause.kind == NoticeKind::TimeLimit {
        advice += " If it should have finished by then, `profview record` shows whether it hangs.";
    }
    let title = what_stopped(cause).trim_end_matches('.').to_owned();
    let summary = last_seen_here(profile).into();
    let message = format!("{title}.{}", last_seen(profile));
    vec![finding(profile, Account { title, summary, message, advice })]
}

/// A sentence on what ended the job.
pub fn what_stopped(cause: &Notice) -> String {
    let who = cause.author.name();
    let limit = cause.limit.map(|limit| format!(" of {limit}")).unwrap_or_default();
    let used = cause.used.map(|used| format!(", after {used}")).unwrap_or_default();
    match (cause.kind, cause.author, cause.signal) {
        (NoticeKind::TimeLimit, Author::Recorder, _) => {
            format!("The job was ended at its `--duration`{limit}.")
        }
        (NoticeKind::TimeLimit, Author::Timeout, _) => {
            "The job exited with code 124, which `timeout` gives at its time limit.".into()
        }
        (NoticeKind::TimeLimit, ..) => {
            format!("{who} ended the job at its time limit{limit}{used}.")
        }
        (NoticeKind::Preempted, ..) => format!("{who} ended the job to preempt or requeue it."),
        (_, _, Some(Signal::INT)) => "The job was interrupted, as by Ctrl-C.".into(),
        (_, _, Some(Signal::XCPU)) => "The job reached its CPU time limit.".into(),
        (_, _, Some(signal)) => format!("The job was ended by {signal}."),
        (_, Author::Recorder, _) => "The job was ended by a signal or by `--duration`.".into(),
        _ => format!("{who} says that the job was cancelled."),
    }
}

fn advice(cause: &Notice) -> &'static str {
    match (cause.kind, cause.author, cause.signal) {
        (NoticeKind::TimeLimit, Author::Slurm, _) => "Ask for more time with `--time`.",
        (NoticeKind::TimeLimit, Author::Pbs, _) => "Ask for more time with `-l walltime=`.",
        (NoticeKind::TimeLimit, Author::Lsf, _) => "Ask for more time with `bsub -W`.",
        (NoticeKind::TimeLimit, Author::Flux, _) => "Ask for more time with `--time-limit`.",
        (NoticeKind::TimeLimit, Author::OpenMpi, _) => "Raise `--timeout` or MPIEXEC_TIMEOUT.",
        (NoticeKind::TimeLimit, Author::Mpich, _) => "Raise MPIEXEC_TIMEOUT.",
        (NoticeKind::TimeLimit, Author::Timeout, _) => "Give `timeout` a longer time.",
        (NoticeKind::Preempted, ..) => "Save checkpoints, or use a queue that is not preempted.",
        (_, _, Some(Signal::XCPU)) => "Raise `ulimit -t`, or the scheduler's limit on CPU time.",
        (_, _, Some(Signal::HUP)) => {
            "Its terminal was closed. Start it with `nohup`, or as a batch job."
        }
        _ => "The report covers the part that ran.",
    }
}
