//! How a job can end, and the kinds of evidence for that.

use super::named;

named! {
    /// How a job ended.
    Ending {
        /// It ended by itself, and well.
        Finished = "finished",
        /// It is still under way.
        Running = "running",
        /// It was making progress when a time limit, SIGTERM, Ctrl-C or `--duration` ended it.
        Stopped = "stopped",
        /// It had long made no progress, when it was ended or looked at.
        Hang = "hang",
        /// An exception, an assertion, an error, a fault's signal, or an exit code other than 0.
        Crash = "crash",
        /// An allocation failed, or the job was killed for its memory.
        OutOfMemory = "out_of_memory",
        /// SIGKILL, and nothing says why.
        Killed = "killed",
        /// The files do not tell.
        Unknown = "unknown",
    }
}

named! {
    /// What a notice says. A notice is a message about the end of a process or of the whole job.
    NoticeKind {
        /// Python's traceback of the main program, from its first line on.
        Exception = "exception",
        /// A traceback that starts in a function, as one that the program has caught does.
        InnerException = "inner_exception",
        /// An exception that ended only a thread, a worker or a destructor.
        SideException = "side_exception",
        /// A failed assertion.
        Assertion = "assertion",
        /// An error after which its reporter ends the process.
        Fatal = "fatal",
        /// A line of the program's own that starts with "error", which it may have survived.
        ErrorLine = "error_line",
        /// A process could not reach another, which has probably died before it.
        LostPeer = "lost_peer",
        /// A process got a signal.
        Signal = "signal",
        /// A process exited with a code other than 0.
        ExitCode = "exit_code",
        /// The job's time was up.
        TimeLimit = "time_limit",
        /// Somebody cancelled the job.
        Cancelled = "cancelled",
        /// The scheduler gave the job's nodes to another job.
        Preempted = "preempted",
        /// Slurm ended one step, which it also does when a task of that step fails.
        StepCancelled = "step_cancelled",
        /// One of the job's nodes failed.
        NodeFailure = "node_failure",
        /// The scheduler says that the job exited with 0.
        Success = "success",
    }
}

named! {
    /// Who gave a notice. The names read well in a sentence.
    #[allow(missing_docs, reason = "each is its name")]
    Author {
        Python = "Python", Cpp = "C++", Fortran = "Fortran", Julia = "Julia",
        Program = "the program", Legion = "Legion", Realm = "Realm", Legate = "Legate",
        Cuda = "CUDA", Mpi = "MPI", Shell = "the shell", Timeout = "`timeout`",
        OpenMpi = "Open MPI", Mpich = "MPICH", Pals = "PALS", Slurm = "Slurm", Pbs = "PBS",
        Lsf = "LSF", Flux = "Flux", Recorder = "`profview record`",
    }
}

/// A signal, by its number on Linux.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Signal(pub u32);

/// Each signal's number, its name, and what shells and launchers call it.
const SIGNALS: &[(u32, &str, &str)] = &[
    (1, "SIGHUP", "hangup"),
    (2, "SIGINT", "interrupt"),
    (3, "SIGQUIT", "quit"),
    (4, "SIGILL", "illegal instruction"),
    (5, "SIGTRAP", "trace/breakpoint trap"),
    (6, "SIGABRT", "aborted"),
    (7, "SIGBUS", "bus error"),
    (8, "SIGFPE", "floating point exception"),
    (9, "SIGKILL", "killed"),
    (10, "SIGUSR1", "user defined signal 1"),
    (11, "SIGSEGV", "segmentation fault"),
    (12, "SIGUSR2", "user defined signal 2"),
    (13, "SIGPIPE", "broken pipe"),
    (14, "SIGALRM", "alarm clock"),
    (15, "SIGTERM", "terminated"),
    (24, "SIGXCPU", "cpu time limit exceeded"),
    (25, "SIGXFSZ", "file size limit exceeded"),
    (31, "SIGSYS", "bad system call"),
];

#[allow(missing_docs, reason = "each is its name")]
impl Signal {
    pub const HUP: Self = Self(1);
    pub const INT: Self = Self(2);
    pub const ILL: Self = Self(4);
    pub const ABRT: Self = Self(6);
    pub const BUS: Self = Self(7);
    pub const FPE: Self = Self(8);
    pub const KILL: Self = Self(9);
    pub const SEGV: Self = Self(11);
    pub const PIPE: Self = Self(13);
    pub const XCPU: Self = Self(24);
    pub const XFSZ: Self = Self(25);
}

impl Signal {
    /// The signal that `text` starts with: "11", "SIGSEGV" or "Segmentation fault".
    pub fn parse(text: &str) -> Option<Self> {
        if let Ok(number @ 1..=64) = text.parse() {
            return Some(Self(number));
        }
        let text = text.to_ascii_lowercase().replace("floating-point", "floating point");
        let is_it = |(_, name, words): &&(u32, &str, &str)| {
            text.starts_with(&name.to_ascii_lowercase()) || text.starts_with(words)
        };
        SIGNALS.iter().find(is_it).map(|row| Self(row.0))
    }

    /// The signal that an exit code stands for. A shell adds 128 to its number, and the `legate`
    /// launcher exits with its negative, which is also how a program's own `exit(-1)` looks.
    pub fn of_exit_code(code: u32) -> Option<Self> {
        match code {
            241 | 245 | 247 | 250 => Some(Self(256 - code)),
            _ => SIGNALS.iter().find(|row| row.0 + 128 == code).map(|row| Self(row.0)),
        }
    }

    /// Whether people and schedulers send it to ask a job to end.
    pub fn is_stop(self) -> bool {
        matches!(self.0, 1..=3 | 10 | 12 | 14 | 15 | 24)
    }

    /// Whether a process brings it on itself.
    pub fn is_fault(self) -> bool {
        !self.is_stop() && self != Self::KILL
    }
}

impl std::fmt::Display for Signal {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match SIGNALS.iter().find(|row| row.0 == self.0) {
            Some(row) => out.write_str(row.1),
            None => write!(out, "signal {}", self.0),
        }
    }
}
