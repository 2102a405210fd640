//! The ways in which programs, launchers and schedulers say that a job ended. A new one is a row.
//!
//! A row has a fixed text that every such line holds, and a regular expression that is tried only on
//! those lines. The names of its groups say what they take; [`Notice::add`](super::notice::Notice::add)
//! lists them. In each table the first row that fits wins.

use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use regex_lite::{Captures, Regex};

use crate::model::Author::{self, *};
use crate::model::NoticeKind::{self, *};

/// What starts a notice.
#[rustfmt::skip]
const OPENINGS: &[(&str, &str, NoticeKind, Author)] = &[
    // A shell's notice is first, because the rest of its line is a command, whatever it seems to say.
    ("Killed", r"^(?P<signal>Killed)$|(?:^|\s)(?P<signal2>Killed)  ", Signal, Shell),
    ("Segmentation fault", r"(?:^|\d )(?P<signal>Segmentation fault)(?:$|  | \(core|: 11)", Signal, Shell),
    ("Aborted", r"^(?P<signal>Aborted)(?:$| \(core)|(?:^|\s)(?P<signal2>Aborted)  ", Signal, Shell),
    ("Bus error", r"(?:^|\d )(?P<signal>Bus error)(?:$|  | \(core)", Signal, Shell),
    ("Illegal instruction", r"(?:^|\d )(?P<signal>Illegal instruction)(?:$|  | \(core)", Signal, Shell),
    ("Floating point exception", r"(?:^|\d )(?P<signal>Floating point exception)(?:$|  | ?\(core)", Signal, Shell),
    ("zsh: ", r"^zsh: (?P<signal>killed|segmentation fault|bus error|floating point exception) ", Signal, Shell),
    ("Command terminated by signal ", r"^Command terminated by signal (?P<signal>\d+)", Signal, Shell),
    ("Command exited with non-zero", r"^Command exited with non-zero status (?P<code>\d+)", ExitCode, Shell),

    ("Assertion `", r"(?:^|: )(?P<file>[^:]+):(?P<line>\d+): (?P<function>.*?): (?:block: .*)?(?P<words>Assertion `.*' failed|Assertion `.*` failed)", Assertion, Program),
    ("Assertion '", r"(?:^|: )(?P<file>[^:]+):(?P<line>\d+): (?P<function>.*?): (?P<words>Assertion '.*' failed)", Assertion, Program),
    ("Assertion failed: ", r"(?P<words>Assertion failed: .*), function (?P<function>.*), file (?P<file>.*), line (?P<line>\d+)", Assertion, Program),
    ("Assertion failed: ", r"(?P<words>Assertion failed: \(.*\)) at (?P<file>.*):(?P<line>\d+)", Assertion, Realm),
    ("LEGION ", r"LEGION (?:[A-Z ]+ EXCEPTION|(?:INTERNAL )?FATAL(?: ERROR)?|ERROR): (?P<words>.*?)(?: \(from file .*)?$", Fatal, Legion),
    ("Legate called abort", r"Legate called abort(?: at \S+ in \S+ with message: (?P<words>.*))?", Fatal, Legate),
    ("LEGATE ERROR: Exception stack", r"LEGATE ERROR: Exception stack", Fatal, Legate),
    ("CUDA error reported on GPU", r"(?P<words>CUDA error reported on GPU.*)", Fatal, Realm),
    ("Internal CUDA failure", r"(?P<words>Internal CUDA failure.*)", Fatal, Cuda),
    ("GPUassert: ", r"GPUassert: (?P<words>.*?)(?: (?P<file>\S+) (?P<line>\d+))?$", Fatal, Cuda),
    ("terminate called ", r"terminate called after throwing an instance of '(?P<words>[^']*)'", Fatal, Cpp),
    ("terminate called ", r"(?P<words>terminate called without an active exception)", Fatal, Cpp),
    ("libc++abi: ", r"terminating .*uncaught exception of type (?P<words>.*)", Fatal, Cpp),
    ("double free or corruption", r"^(?P<words>double free or corruption.*)", Fatal, Program),
    ("free(): ", r"^(?P<words>free\(\): .*)", Fatal, Program),
    ("alloc(): ", r"^(?P<words>(?:m|re)alloc\(\): .*)", Fatal, Program),
    ("munmap_chunk(): ", r"^(?P<words>munmap_chunk\(\): .*)", Fatal, Program),
    ("corrupted ", r"^(?P<words>corrupted (?:size vs\. prev_size|double-linked list).*)", Fatal, Program),
    (" detected ***", r"^\*\*\* (?P<words>(?:stack smashing|buffer overflow) detected)", Fatal, Program),
    ("ERROR: AddressSanitizer", r"ERROR: (?P<words>AddressSanitizer: \S+)", Fatal, Program),
    ("error while loading shared", r"(?P<words>error while loading shared libraries: .*)", Fatal, Program),
    ("symbol lookup error: ", r"(?P<words>symbol lookup error: .*)", Fatal, Program),
    ("At line ", r"^At line (?P<line>\d+) of file (?P<file>\S+)", ErrorLine, Fortran),
    ("Fortran runtime error: ", r"^Fortran runtime error: (?P<words>.*)", Fatal, Fortran),
    ("ERROR STOP", r"^(?P<words>ERROR STOP.*)", Fatal, Fortran),
    ("forrtl: severe", r"^forrtl: (?P<words>severe .*)", Fatal, Fortran),
    ("ERROR: LoadError: ", r"^ERROR: (?:LoadError: )+(?P<words>.*)", Fatal, Julia),
    ("Fatal Python error: ", r"Fatal Python error: (?P<signal>Segmentation fault|Aborted|Bus error|Illegal instruction|Floating.point exception)", Signal, Python),
    ("Fatal Python error: ", r"Fatal Python error: (?P<words>.*)", Fatal, Python),

    (" received by ", r"Signal (?P<signal>\d+) received by (?:node (?P<rank>\d+)|process)", Signal, Realm),
    ("Legion process received signal", r"Legion process received signal (?P<signal>\d+)", Signal, Realm),
    ("Caught a fatal signal", r"Caught a fatal signal(?: \(proc (?P<rank>\d+)\))?: (?P<signal>SIG[A-Z]+)(?:.* on node (?P<rank2>\d+))?", Signal, Program),
    ("Caught signal ", r"\] Caught signal (?P<signal>\d+) \(", Signal, Program),
    ("Caught signal number ", r"Caught signal number (?P<signal>\d+)", Signal, Program),
    ("] Signal: ", r"^\[(?P<host>[^:\]]+):\d+\] Signal: .*\((?P<signal>\d+)\)", Signal, Program),
    ("Program received signal ", r"^Program received signal (?P<signal>SIG[A-Z]+)", Signal, Program),

    ("reset by peer", r"(?:btl_tcp|UCX|NCCL|MPI|gloo).*(?P<words>Connection reset by (?:remote )?peer)", LostPeer, Mpi),
    ("ncclRemoteError", r"(?P<words>ncclRemoteError)", LostPeer, Mpi),
    ("lost communication with a remote daemon", r"(?P<words>lost communication with a remote daemon)", LostPeer, OpenMpi),
    ("Fatal error in ", r"(?:on node (?P<rank>\d+).*)?(?P<words>Fatal error in (?:P?MPI|internal)_\w+: [^,]*)", Fatal, Mpi),
    ("*** An error occurred in MPI", r"\*\*\* An error occurred in (?P<words>MPI_\w+)", Fatal, Mpi),
    ("MPI_ABORT was invoked on rank", r"MPI_ABORT was invoked on rank (?P<rank>\d+)", ExitCode, Mpi),
    ("application called MPI_Abort", r"application called MPI_Abort\(.*, -?(?P<code>\d+)\) - process (?P<rank>\d+)", ExitCode, Mpi),

    ("exited on signal ", r"(?:rank (?P<rank>\d+) with PID \d+ on node (?P<host>\S+) )?exited on signal (?P<signal>\d+)", Signal, OpenMpi),
    (" noticed that process rank ", r"noticed that process rank (?P<rank>\d+) with PID \d+ on node (?P<host>\S+)(?: exited(?: on(?: signal)?)?)?$", Signal, OpenMpi),
    ("detected that one or more processes exited", r"exited with non-zero status", ExitCode, OpenMpi),
    (" has exited due to process rank ", r"has exited due to process rank (?P<rank>\d+)", ExitCode, OpenMpi),
    ("time limit for job execution has been reached", r"^The user-provided time limit", TimeLimit, OpenMpi),
    ("BAD TERMINATION OF ONE OF YOUR", r"^=\s+BAD TERMINATION", ExitCode, Mpich),
    ("KILLED BY SIGNAL", r"KILLED BY SIGNAL: (?P<signal>\d+)", Signal, Mpich),
    ("WITH THE EXIT STRING", r"TERMINATED WITH THE EXIT STRING: .*\(signal (?P<signal>\d+)\)", Signal, Mpich),
    ("APPLICATION TIMED OUT", r"APPLICATION TIMED OUT(?:, TIMEOUT = (?P<limit>\d+)s)?", TimeLimit, Mpich),
    (" died from signal ", r"(?P<host>\S+): rank (?P<rank>\d+) died from signal (?P<signal>\d+)", Signal, Pals),
    (" exited with code ", r"(?P<host>\S+): rank (?P<rank>\d+) exited with code (?P<code>\d+)", ExitCode, Pals),

    ("DUE TO TIME LIMIT", r"DUE TO TIME LIMIT", TimeLimit, Slurm),
    ("DUE TO PREEMPTION", r"DUE TO PREEMPTION", Preempted, Slurm),
    ("DUE TO JOB REQUEUE", r"DUE TO JOB REQUEUE", Preempted, Slurm),
    ("DUE TO NODE FAILURE", r"DUE TO NODE FAILURE", NodeFailure, Slurm),
    ("Node failure on ", r"error: Node failure on (?P<host>\S+)", NodeFailure, Slurm),
    (" CANCELLED AT ", r"\*\*\* JOB \S+ (?:ON \S+ )?CANCELLED AT", Cancelled, Slurm),
    (" CANCELLED AT ", r"\*\*\* STEP \S+ (?:ON \S+ )?CANCELLED AT", StepCancelled, Slurm),
    ("has exceeded its time limit", r"salloc: Job \d+ has exceeded its time limit", TimeLimit, Slurm),
    ("Exited with exit code", r"error: (?P<host>\S+): tasks? (?P<rank>\d+).*: Exited with exit code (?P<code>\d+)", ExitCode, Slurm),
    (": task", r"error: (?P<host>\S+): tasks? (?P<rank>\d+).*: (?P<signal>[A-Z][A-Za-z/ 12]+)(?:$|\(core)", Signal, Slurm),
    ("State: TIMEOUT", r"^State: TIMEOUT", TimeLimit, Slurm),
    ("State: CANCELLED", r"^State: CANCELLED \(exit code", Cancelled, Slurm),
    ("State: NODE_FAIL", r"^State: NODE_FAIL", NodeFailure, Slurm),
    ("State: FAILED", r"^State: FAILED \(exit code (?P<code>\d+)", ExitCode, Slurm),
    ("State: COMPLETED", r"^State: COMPLETED \(exit code 0", Success, Slurm),
    ("PBS: job killed: ", r"PBS: job killed: (?:walltime|cput)(?: (?:job total )?(?P<used>\d+)(?: secs)? exceeded limit (?P<limit>\d+))?", TimeLimit, Pbs),
    ("PBS: job killed: node ", r"PBS: job killed: node \d+ \((?P<host>[^)]+)\) requested job", NodeFailure, Pbs),
    ("Job deleted as requested by", r"Job deleted as requested by", Cancelled, Pbs),
    ("Exit_status", r"^Exit_status ?= ?-29$", TimeLimit, Pbs),
    ("Exit_status", r"^Exit_status ?= ?(?P<code>[1-9]\d*)$", ExitCode, Pbs),
    ("TERM_", r"TERM_(?:RUNLIMIT|CPULIMIT|DEADLINE|WINDOW): job killed", TimeLimit, Lsf),
    ("TERM_", r"TERM_(?:FORCE_)?(?:OWNER|ADMIN): job killed", Cancelled, Lsf),
    ("TERM_", r"TERM_(?:PREEMPT|REQUEUE_\w+): job", Preempted, Lsf),
    ("Exited with ", r"^Exited with exit code (?P<code>\d+)\.$", ExitCode, Lsf),
    ("Exited with ", r"^Exited with signal termination: (?P<signal>[\w ]+)", Signal, Lsf),
    ("Successfully completed.", r"^Successfully completed\.$", Success, Lsf),
    ("job.exception ", r"job\.exception (?:\S+ )?type=timeout severity=0", TimeLimit, Flux),
    ("job.exception ", r"job\.exception (?:\S+ )?type=(?:cancel|interrupt) severity=0", Cancelled, Flux),
    ("job.exception ", r"job\.exception (?:\S+ )?type=preempt severity=0", Preempted, Flux),
    ("job.exception ", r"job\.exception (?:\S+ )?type=node-failure severity=0(?: node failure on (?P<host>\S+))?", NodeFailure, Flux),
    ("flux-job: task(s) ", r"flux-job: task\(s\) exited with exit code (?P<code>\d+)", ExitCode, Flux),
    ("flux-job: task(s) ", r"flux-job: task\(s\) (?P<signal>.*)", Signal, Flux),
    (": Segmentation fault", r": (?P<signal>Segmentation fault)$", Signal, Shell),

    ("rror", r"^(?:[\w.-]+: )?(?P<words>(?:[Ff]atal e|Fatal E|[Ee])rror[:!] +[A-Za-z'].*)", ErrorLine, Program),
    ("ERROR", r"^(?:[\w.-]+: )?(?P<words>(?:FATAL )?ERROR[:!] *[A-Za-z'].*)", ErrorLine, Program),
    ("FATAL", r"^(?P<words>FATAL[:!] *[A-Za-z'].*)", ErrorLine, Program),
    ("not found", r"(?:^|: )(?P<words>[^\s:=]+: (?:command )?not found)$", ErrorLine, Shell),
];

/// What a later line adds to a notice by the same author, and the kind that this makes of it.
#[rustfmt::skip]
const DETAILS: &[(&str, &str, Option<NoticeKind>, Author)] = &[
    ("what():", r"^what\(\):\s*(?P<words>.*)", None, Cpp),
    ("Fortran runtime error: ", r"^Fortran runtime error: (?P<words>.*)", Some(Fatal), Fortran),
    ("@ ", r"^(?:@ \S+|in expression starting at) (?P<file>[^.\s]\S*\.jl):(?P<line>\d+)", None, Julia),
    ("Legate called abort", r"Legate called abort(?: at \S+ in \S+ with message: (?P<words>.*))?", None, Legate),
    ("LEGATE ERROR: #", r#"LEGATE ERROR: #\d+ Task "(?P<task>.*)" threw an "#, None, Legate),
    ("LEGATE ERROR: #", r"LEGATE ERROR: #\d+ +(?P<words>[^0( ].*)", None, Legate),
    ("(UID: ", r"^\[\d+\]<.*>: (?P<task>.+?)\(UID: ", None, Legion),
    ("Provenance: ", r"Provenance: (?P<file>[^\[\s]\S*):(?P<line>\d+)$", None, Legion),
    ("*** MPI_ERR_", r"\*\*\* (?P<words>MPI_ERR_.*)", None, Mpi),
    ("*** reported by process", r"reported by process \[\d+,(?P<rank>\d+)\]", None, Mpi),
    ("rrorcode", r"^(?:with errorcode|Errorcode:) -?(?P<code>\d+)", None, Mpi),
    ("Process name:", r"^Process name:.*,(?P<rank>\d+)\]$", None, OpenMpi),
    ("Exit code:", r"^Exit code:\s+(?P<code>\d+)", None, OpenMpi),
    ("Timeout: ", r"^Timeout: (?P<limit>\d+) seconds", None, OpenMpi),
    (" (", r"^(?:exited )?(?:on )?(?:signal )?(?P<signal>\d+) \([A-Z]", None, OpenMpi),
    ("exiting improperly", r"^node (?P<host>\S+) (?P<words>exiting improperly)", None, OpenMpi),
    (" RUNNING AT ", r"^=\s+(?:RANK (?P<rank>\d+) )?PID \d+ RUNNING AT (?P<host>\S+)", None, Mpich),
    ("EXIT CODE: ", r"^=\s+EXIT CODE: (?P<code>\d+)", None, Mpich),
    ("KILLED BY SIGNAL", r"KILLED BY SIGNAL: (?P<signal>\d+)", Some(Signal), Mpich),
    ("WITH THE EXIT STRING", r"EXIT STRING: .*\(signal (?P<signal>\d+)\)", Some(Signal), Mpich),
    ("Run time :", r"^Run time :\s+(?P<used>\d+) sec", None, Lsf),
];

const ROWS: usize = OPENINGS.len() + DETAILS.len();
/// Only so much of a line is matched. An assertion in a C++ template has a long signature.
const MATCHED_BYTES: usize = 4096;

static FIXED_TEXTS: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
    let texts = OPENINGS.iter().map(|row| row.0).chain(DETAILS.iter().map(|row| row.0));
    AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(texts).ok()
});

/// A row's expression, which is compiled when a line first needs it.
fn regex(row: usize) -> Option<&'static Regex> {
    static COMPILED: [OnceLock<Option<Regex>>; ROWS] = [const { OnceLock::new() }; ROWS];
    let source = OPENINGS.get(row).map_or_else(|| DETAILS[row - OPENINGS.len()].1, |row| row.1);
    COMPILED[row].get_or_init(|| Regex::new(source).ok()).as_ref()
}

/// A line, and the rows whose fixed text it holds.
pub struct Candidates<'a> {
    text: &'a str,
    rows: Vec<usize>,
}

impl<'a> Candidates<'a> {
    pub fn of(text: &'a str) -> Self {
        let end = (0..=text.len().min(MATCHED_BYTES)).rfind(|&end| text.is_char_boundary(end));
        let text = &text[..end.unwrap_or(0)];
        let found = FIXED_TEXTS.iter().flat_map(|texts| texts.find_overlapping_iter(text));
        let mut rows: Vec<_> = found.map(|found| found.pattern().as_usize()).collect();
        rows.sort_unstable();
        rows.dedup();
        Self { text, rows }
    }

    /// The notice that the line starts.
    pub fn opening(&self) -> Option<(NoticeKind, Author, Captures<'a>)> {
        self.rows.iter().find_map(|&row| {
            let &(_, _, kind, author) = OPENINGS.get(row)?;
            Some((kind, author, regex(row)?.captures(self.text)?))
        })
    }

    /// What the line adds to a notice by `author`.
    pub fn detail(&self, author: Author) -> Option<(Option<NoticeKind>, Captures<'a>)> {
        self.rows.iter().find_map(|&row| {
            let detail = DETAILS[row.checked_sub(OPENINGS.len())?];
            Some((detail.2, regex(row).filter(|_| detail.3 == author)?.captures(self.text)?))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_expression_compiles() {
        assert_eq!((0..ROWS).find(|&row| regex(row).is_none()), None);
    }
}
