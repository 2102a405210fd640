use super::ending_findings::{
    Account, finding, last_seen, last_seen_here, quoted, source, subject,
};
use crate::Profile;
use crate::analysis::ending::Place;
use crate::finding::{Confidence, Finding};
use crate::link::Notice;
use crate::model::{Author, Ending, NoticeKind, Signal};
use crate::rules::{Check, Highlight, Severity, rule};

rule! {
    /// The job ended with an exception, a failed assertion, an error of Legion's or MPI's, a signal
    /// such as a segmentation fault, or an exit code other than 0.
    ///
    /// ## Why it matters
    /// One failure brings on many messages, as the launcher ends the other ranks. The finding quotes
    /// the one that explains the others, and gives the program's own lines from its stack. Where the
    /// message has no stack, a recording gives the line that the program was on.
    ///
    /// An error is no crash if the job goes on and exits with 0.
    ///
    /// ## Example
    /// ```python
    /// field = np.ones((800, 800))
    /// field = field + np.ones(799)
    /// ```
    ///
    /// ## Fix
    /// ```python
    /// field = field + np.ones(800)
    /// ```
    code: "crash",
    title: "Crash",
    severity: Severity::Error,
    parameters: &[Place::PARAMETERS],
    highlight: Highlight::END,
    check: Check::Run(check),
}

fn check(profile: &Profile, _earlier: &[Finding]) -> Vec<Finding> {
    let verdict = &profile.ending;
    let Some(cause) = verdict.cause.as_ref().filter(|_| verdict.ending == Ending::Crash) else {
        return Vec::new();
    };
    let is_sampled = verdict.place.as_ref().is_some_and(|place| place.is_sampled);
    let task = cause.task.as_ref().map(|task| format!(" in the task `{task}`")).unwrap_or_default();
    let at = match (source(profile).filter(|_| !is_sampled), &cause.frame) {
        (Some(line), _) => format!(" at {line}"),
        (None, Some(frame)) if cause.words.is_none() => format!(" in `{frame}`"),
        _ => String::new(),
    };
    let words = cause.words.as_deref().filter(|_| cause.kind != NoticeKind::ExitCode);
    let frame = cause.frame.as_ref().filter(|_| cause.words.is_none());
    let own_words = words.map(quoted).or(frame.map(|frame| format!("It was in `{frame}`.")));
    let words = words.map_or(".".into(), |words| format!(": {}", quoted(words)));
    let seen = match source(profile).filter(|_| is_sampled) {
        Some(line) if cause.on_worker => format!(
            " The program had reached {line}, but tasks run after their launch, so the cause may be \
             an earlier line."
        ),
        Some(_) => last_seen(profile),
        None => String::new(),
    };
    let title = format!("{} {}{task}", subject(profile), what_happened(cause));
    let message = format!("{title}{at}{words}{seen}");
    let here = if is_sampled && !cause.on_worker { last_seen_here(profile) } else { &seen };
    let summary = own_words.unwrap_or_default() + here;
    let advice = advice(profile, cause);
    let mut found = finding(profile, Account { title, summary, message, advice });
    if is_sampled {
        found.confidence = Some(Confidence::Medium);
    }
    vec![found]
}

fn what_happened(cause: &Notice) -> String {
    let code = cause.code.map(|code| format!(" with code {code}")).unwrap_or_default();
    match (cause.kind, cause.author, cause.signal) {
        (NoticeKind::Signal, _, Some(signal)) => match signal {
            Signal::SEGV => "died of a segmentation fault".into(),
            Signal::BUS => "died of a bus error".into(),
            Signal::FPE => "died of a floating-point exception".into(),
            Signal::ILL => "died of an illegal instruction".into(),
            Signal::ABRT => "aborted".into(),
            other => format!("died of {other}"),
        },
        (NoticeKind::ExitCode, Author::Mpi, _) => format!("called MPI_Abort{code}"),
        (NoticeKind::ExitCode, ..) if cause.words.is_some() => {
            "exited without calling MPI_Finalize".into()
        }
        (NoticeKind::ExitCode, ..) if code.is_empty() => "exited with an error".into(),
        (NoticeKind::ExitCode, ..) => format!("exited{code}"),
        (NoticeKind::LostPeer, ..) => "lost its connection to another process".into(),
        (NoticeKind::Assertion, Author::Program, _) => "failed an assertion".into(),
        (NoticeKind::Assertion, runtime, _) => {
            format!("failed an assertion inside {}", runtime.name())
        }
        (NoticeKind::Fatal, Author::Cpp, _) => "ended with a C++ exception".into(),
        (NoticeKind::Fatal, Author::Legate, _) if cause.task.is_some() => {
            "ended with an exception".into()
        }
        (NoticeKind::Fatal, Author::Program, _) => "ended with an error".into(),
        (NoticeKind::Fatal, author, _) => format!("ended with an error from {}", author.name()),
        _ => "ended with an exception".into(),
    }
}

fn advice(profile: &Profile, cause: &Notice) -> String {
    let (verdict, job) = (&profile.ending, profile.run.job.as_ref());
    let is_runtime = matches!(cause.author, Author::Legion | Author::Realm | Author::Legate);
    let output = match cause.file.rsplit('/').next() {
        Some("") | None => String::new(),
        Some(file) => format!(" The whole message is at line {} of {file}.", cause.line),
    };
    let advice = match (cause.kind, cause.signal) {
        (NoticeKind::Assertion, _) if is_runtime => {
            "A program that misuses the runtime can cause this, and so can a bug in the runtime. A \
             debug build of Legion checks for misuse; if it finds none, report the message."
        }
        (NoticeKind::LostPeer, _) => "That process probably died first, so look in its output.",
        (_, Some(Signal::BUS)) => {
            "Check whether `/dev/shm` or a disk with a mapped file was full, or whether a library \
             was replaced while the job ran."
        }
        (_, Some(Signal::ILL)) => {
            "The code may have been built for a newer CPU than this node has."
        }
        (_, Some(Signal::FPE)) => {
            "Look for an integer division by 0, or an operation that is set to trap."
        }
        (_, Some(Signal::PIPE)) => "The program that read its output, such as `head`, ended first.",
        (_, Some(Signal::XFSZ)) => "A file grew beyond `ulimit -f`.",
        _ if verdict.is_unexplained && verdict.other_error.is_none() => match job {
            Some(job) if job.has_output => {
                "Its output has no error that profview knows, so read the end of it."
            }
            Some(_) => {
                "Its output went to your terminal, and so is not in the recording. To keep it, \
                 record with `2>&1 | tee job.txt`."
            }
            None => {
                "Pass both its standard output and its standard error, since either may say why."
            }
        },
        (NoticeKind::Signal, _) if cause.origin.is_none() => return find_line(profile, cause),
        (_, Some(Signal::SEGV)) => {
            "Check the pointers and indexes on that line, and the depth of its calls."
        }
        _ if output.is_empty() => "Read the end of its output.",
        _ => return output.trim_start().into(),
    };
    advice.into()
}

/// How to find the line of a fault whose backtrace has none of the program's.
fn find_line(profile: &Profile, cause: &Notice) -> String {
    let address = cause.frame.as_deref().and_then(|address| address.rsplit_once("+0x"));
    let is_plain = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
    match address.filter(|(program, _)| is_plain(program)) {
        Some((program, offset)) => {
            format!("If it was built with `-g`, `addr2line -f -e ./{program} 0x{offset}` gives the line.")
        }
        None if source(profile).is_some() && cause.on_worker && profile.run.plain_language().is_none() => {
            "To find the task, run with `--show-progress` in LEGATE_CONFIG, which logs each as it starts.".into()
        }
        None if source(profile).is_some() => {
            "Check the pointers and sizes that this line passes to native code.".into()
        }
        None if profile.run.job.is_none() && profile.run.is_legate => {
            "Run it under `profview record`, which names the Python line.".into()
        }
        None if cause.author == Author::Realm => "Build with `-g`, so that the backtrace names the line.".into(),
        None if !profile.run.log_metadata.is_empty() && !profile.run.is_legate => {
            "To get the line, build with `-g` and set REALM_BACKTRACE=1.".into()
        }
        None => {
            "To get the line, run a Python program with `python -X faulthandler`, and build any other \
             with `-g` and run it under `gdb`."
                .into()
        }
    }
}
