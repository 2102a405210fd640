//! Picks the notice that explains the others.
//!
//! Notices are tried from the most telling kind to the least: an error with its own words, a fault,
//! a scheduler's reason, and last a bare signal or exit code. Within a kind the first one wins,
//! since one rank's failure brings on those of the others.

use crate::link::{JobStatus, Notice};
use crate::model::NoticeKind::{self, *};
use crate::model::{Author, Ending, Nanos, Signal};

/// The ending that a notice stands for.
pub fn ending_of(notice: &Notice) -> Ending {
    match (notice.kind, notice.signal) {
        (TimeLimit | Cancelled | Preempted | StepCancelled, _) => Ending::Stopped,
        (NoticeKind::Signal, Some(signal)) if signal.is_stop() => Ending::Stopped,
        (NodeFailure, _) | (NoticeKind::Signal, Some(Signal::KILL)) => Ending::Killed,
        _ => Ending::Crash,
    }
}

/// What the recorder saw, unless that was a plain exit with 0.
fn recorded_exit(job: &JobStatus) -> Option<Notice> {
    let notice = |kind| Notice { rank: job.rank, ..Notice::new(kind, Author::Recorder) };
    let signal = |number| Notice { signal: Some(Signal(number)), ..notice(NoticeKind::Signal) };
    let exit = match job.exit_code.unwrap_or(0) {
        0 => None,
        code @ ..0 => Some(signal(code.unsigned_abs())),
        code => Some(Notice { code: Some(code.unsigned_abs()), ..notice(ExitCode) }.decoded()),
    };
    match (job.was_stopped, job.duration_ns, job.stop_signal) {
        (false, ..) => exit,
        (_, Some(limit), _) => Some(Notice { limit: Some(Nanos(limit)), ..notice(TimeLimit) }),
        (_, _, Some(number)) => Some(signal(number)),
        // Recordings before format 3 do not say what stopped the job.
        _ => Some(notice(Cancelled)),
    }
}

fn is_error(notice: &Notice) -> bool {
    matches!(notice.kind, Assertion | Fatal)
}

fn is_exception(notice: &Notice) -> bool {
    matches!(notice.kind, Exception | InnerException)
}

fn is_fault(notice: &Notice) -> bool {
    notice.kind == NoticeKind::Signal && notice.signal.is_some_and(Signal::is_fault)
}

/// The notice that says why the job ended, if there is one.
pub fn find(printed: &[Notice], job: Option<&JobStatus>) -> Option<Notice> {
    let exit = job.and_then(recorded_exit);
    let all = || printed.iter().chain(&exit);
    let first = |is_it: &dyn Fn(&Notice) -> bool| all().find(|notice| is_it(notice));
    let last = |is_it: &dyn Fn(&Notice) -> bool| all().rfind(|notice| is_it(notice));

    // A job that is told to end often fails on its way out, so only what came before counts.
    let stop = first(&|notice| matches!(notice.kind, TimeLimit | Cancelled | Preempted));
    if let Some(stop) = stop.or(exit.as_ref().filter(|_| job.is_some_and(|job| job.was_stopped))) {
        let failed_before = |notice: &Notice| {
            (is_error(notice)
                || is_fault(notice)
                || notice.kind == Exception && !notice.is_followed)
                && notice.file == stop.file
                && notice.line < stop.line
                && !notice.was_survived()
        };
        let interrupt = || {
            stop.signal?;
            last(&|notice| notice.signal == stop.signal && notice.origin.is_some())
        };
        return first(&failed_before).or_else(interrupt).or(Some(stop)).cloned();
    }

    // Python exits with 1 after an uncaught exception, so another exit shows that it was caught,
    // unless the recorder saw otherwise.
    let was_uncaught = job.is_some_and(|job| job.has_uncaught_exception);
    let may_be_uncaught = was_uncaught || exit.as_ref().is_none_or(|exit| exit.kind == ExitCode);
    let exited_with_1 = all().any(|notice| notice.code == Some(1));
    let uncaught = |notice: &Notice| {
        notice.kind == Exception && (was_uncaught || !notice.is_followed && !notice.was_survived())
    };
    // Of several ranks that raise the same exception, the first to do so stands for all.
    let last_exception = last(&is_exception).filter(|_| may_be_uncaught).and_then(|last| {
        first(&|notice| {
            (notice.kind, &notice.words, notice.origin) == (last.kind, &last.words, last.origin)
                && notice.was_survived() == last.was_survived()
        })
    });
    let is_last_words = |notice: &&Notice| {
        exited_with_1 || !notice.was_survived() && (notice.kind == Exception || !notice.is_followed)
    };
    // The shell also tells of a helper that the job's script has killed.
    let is_kill = |notice: &Notice| {
        ending_of(notice) == Ending::Killed
            && !(notice.author == Author::Shell && notice.was_survived())
    };
    let is_exit = |notice: &Notice| {
        is_kill(notice) || notice.kind == ExitCode || notice.signal.is_some_and(Signal::is_stop)
    };
    let lost_peer = first(&|notice| notice.kind == LostPeer);
    let cause = (last_exception.filter(|notice| uncaught(notice)))
        .or_else(|| first(&|notice| is_error(notice) && notice.words.is_some()))
        .or_else(|| first(&is_error))
        .or_else(|| first(&|notice| is_fault(notice) && notice.origin.is_some()))
        .or_else(|| first(&is_fault))
        .or_else(|| first(&|notice| notice.kind == NodeFailure))
        .or_else(|| {
            first(&is_kill)
                .filter(|_| lost_peer.is_some() || !exited_with_1 && last_exception.is_some())
        })
        .or_else(|| last_exception.filter(is_last_words))
        .or_else(|| first(&is_exit))
        .or(lost_peer)
        .or_else(|| first(&|notice| notice.kind == StepCancelled))?;

    // A process's own message rarely has its rank and host, and the launcher's has no stack.
    let launcher = first(&|notice| {
        notice.rank.is_some() && matches!(notice.kind, ExitCode | NoticeKind::Signal)
    });
    let launcher =
        launcher.filter(|launcher| cause.rank.is_none_or(|rank| launcher.rank == Some(rank)));
    Some(Notice {
        rank: cause.rank.or(launcher.and_then(|launcher| launcher.rank)),
        host: cause.host.clone().or(launcher.and_then(|launcher| launcher.host.clone())),
        code: cause
            .code
            .or(exit.as_ref().filter(|_| cause.kind == ExitCode).and_then(|exit| exit.code)),
        ..cause.clone()
    })
}

/// Whether `cause` is an exception that the program may have caught and printed itself.
pub fn may_be_caught(cause: &Notice, printed: &[Notice], job: Option<&JobStatus>) -> bool {
    let has_failed = job.is_some() || printed.iter().any(|notice| notice.kind == ExitCode);
    is_exception(cause) && !has_failed && (cause.is_followed || cause.kind == InnerException)
}

/// The last error that the program printed and did not go on from, if `cause` has no words itself.
pub fn other_error(printed: &[Notice], cause: Option<&Notice>) -> Option<Notice> {
    let has_exited = cause.is_some_and(|cause| ending_of(cause) == Ending::Crash);
    let tells = |notice: &&Notice| {
        notice.words.is_some() && !notice.was_survived() && (has_exited || notice.kind != ErrorLine)
    };
    let is_silent = cause.is_none_or(|cause| cause.words.is_none() || cause.kind == LostPeer);
    printed
        .iter()
        .filter(|notice| notice.kind != LostPeer)
        .rfind(tells)
        .filter(|_| is_silent)
        .cloned()
}
