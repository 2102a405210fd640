//! Decides how the job ended, from all the evidence.
//!
//! One failure leaves many traces. An assertion on one rank becomes SIGABRT, the launcher then
//! terminates the other ranks, those lose their peers, and the scheduler gives an exit code. A
//! healthy job also prints tracebacks of errors that it survives. So [`cause`] picks the one notice
//! that explains the others, and this file weighs that against the job's exit, its failed
//! allocations and the state of its profile. [`place`] then finds the line.

mod cause;
mod place;

pub use cause::ending_of;
pub use place::Place;

use crate::link::{Checks, Failure, JobStatus, Notice, Run};
use crate::model::{Code, Ending, NoticeKind, Reporter, Side, Signal};
use crate::storage::{FileReport, Status};

/// How the job ended, and the evidence for that.
#[derive(Debug)]
pub struct Verdict {
    /// The ending.
    pub ending: Ending,
    /// The notice that says so.
    pub cause: Option<Notice>,
    /// How many ranks gave the same notice.
    pub ranks: usize,
    /// Where the program was.
    pub place: Option<Place>,
    /// An error that the job printed, and that may or may not have led to its end.
    pub other_error: Option<Notice>,
    /// Why the verdict may be wrong.
    pub doubt: Option<Doubt>,
    /// Whether the job died and nothing says of what, so that no gate may pass.
    pub is_unexplained: bool,
}

/// A reason for doubt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// Only the output tells of the exception, and the program may have caught it.
    MayBeCaught,
    /// The job exited with 0, as a script does whose last command succeeds.
    ExitedWithZero,
}

/// The verdict on `run`. `hangs` says that the job had long made no progress when last looked at.
pub fn judge(run: &Run, checks: &Checks, hangs: bool) -> Verdict {
    let (job, notices) = (run.job.as_ref(), &run.end_notices.all);
    let cause = cause::find(notices, job);
    let has_succeeded = match job {
        Some(job) => job.exit_code == Some(0) && !job.was_stopped,
        None => notices.iter().any(|notice| notice.kind == NoticeKind::Success),
    };
    let ran_out = run.failures.all.iter().any(|failure| is_fatal(failure, cause.as_ref(), run));
    let has_died = has_died(run);
    let by_evidence = match (&cause, job) {
        _ if ran_out => Ending::OutOfMemory,
        (Some(notice), _) => cause::ending_of(notice),
        // Only SIGKILL or the loss of its node ends a recorder before its job.
        (None, Some(_)) if has_died || run.log_metadata.is_empty() => Ending::Killed,
        (None, None) if !has_died && has_shut_down(run, checks) => Ending::Finished,
        (None, _) => Ending::Unknown,
    };
    // A script exits with its last command, which may have run after the program died.
    let is_masked = has_died
        && (ran_out || cause.is_some())
        && !job.is_some_and(|job| job.has_later_start)
        && !run.diagnostics.iter().any(|found| found.code == Code::EvidenceLost);
    let ending = match job {
        Some(JobStatus { is_running: true, exit_code: None, .. }) => Ending::Running,
        _ if has_succeeded && !is_masked => Ending::Finished,
        _ => by_evidence,
    };
    let ending = match ending {
        Ending::Running | Ending::Stopped | Ending::Killed | Ending::Unknown if hangs => {
            Ending::Hang
        }
        _ => ending,
    };

    let is_bad = matches!(ending, Ending::Stopped | Ending::Hang | Ending::Crash | Ending::Killed);
    let cause = cause.filter(|_| is_bad);
    let is_same = |notice: &&Notice| {
        cause.as_ref().is_some_and(|cause| {
            (notice.kind, notice.signal, &notice.words) == (cause.kind, cause.signal, &cause.words)
        })
    };
    let mut ranks: Vec<_> = notices.iter().filter(is_same).filter_map(|it| it.rank).collect();
    ranks.sort_unstable();
    ranks.dedup();
    Verdict {
        ending,
        ranks: ranks.len().max(1),
        place: is_bad.then(|| place::find(run, cause.as_ref(), has_died)).flatten(),
        other_error: cause::other_error(notices, cause.as_ref()).filter(|_| is_bad),
        doubt: match &cause {
            _ if has_succeeded && ending != Ending::Finished => Some(Doubt::ExitedWithZero),
            Some(cause) if cause::may_be_caught(cause, notices, job) => Some(Doubt::MayBeCaught),
            _ => None,
        },
        is_unexplained: match ending {
            Ending::Killed => cause.as_ref().is_none_or(|it| it.kind != NoticeKind::NodeFailure),
            Ending::Crash => cause.as_ref().is_some_and(says_nothing),
            Ending::Unknown => has_died || job.is_some(),
            _ => false,
        },
        cause,
    }
}

/// Whether a notice leaves open what went wrong. Legate aborts when its memory is full, and SIGBUS
/// is how shared memory runs out.
fn says_nothing(notice: &Notice) -> bool {
    match notice.kind {
        NoticeKind::Signal => matches!(notice.signal, Some(Signal::ABRT | Signal::BUS)),
        NoticeKind::LostPeer => true,
        _ => notice.words.is_none(),
    }
}

/// Whether a failed allocation ended the job. Legion and the kernel end it at once, but a program
/// can catch a library's error and go on until something else ends it.
fn is_fatal(failure: &Failure, cause: Option<&Notice>, run: &Run) -> bool {
    let went_on = |notice: &Notice| match notice.file == run.strings[failure.file] {
        true => failure.line < notice.output_until && notice.output_until < notice.line,
        false => cause::ending_of(notice) == Ending::Stopped,
    };
    match failure.reporter {
        Reporter::RmmLog => false,
        Reporter::Killer | Reporter::Realm => true,
        reporter => reporter.side() == Side::Legion || !cause.is_some_and(went_on),
    }
}

/// Whether a profile shows that its process did not live to finish it.
fn has_died(run: &Run) -> bool {
    let is_blank_profile = |file: &FileReport| {
        matches!(file.status(), Status::Empty | Status::Zeroed)
            && (file.path.ends_with(".prof") || file.path.ends_with(".gz"))
    };
    run.crashed || run.files.iter().any(is_blank_profile)
}

/// Whether the profiles show that Legion shut down. Old formats have no record of that, but Legion
/// then logs every instance.
fn has_shut_down(run: &Run, checks: &Checks) -> bool {
    !run.log_metadata.is_empty()
        && (checks.unfinished.is_empty()
            || run.log_metadata.iter().all(|log| log.file.count("CalibrationErr") > Some(0)))
}
