//! What a thread of a recorded job was doing, and what the recorder could not see of it.

use super::named;

named! {
    /// All but the first four are what a thread waits for.
    #[allow(missing_docs, reason = "`phrase` says what each means")]
    Activity {
        Working = "working", Pausing = "pausing", Ended = "ended", Launcher = "launcher",
        Mpi = "mpi", Legion = "legion", Gpu = "gpu", Lock = "lock", Child = "child", Pipe = "pipe",
        Network = "network", Terminal = "terminal", File = "file", FileLock = "file_lock",
        Event = "event", Sleep = "sleep", Polling = "polling", Suspended = "suspended",
        Blocked = "blocked", Unknown = "unknown",
    }
}

impl Activity {
    /// What follows the subject of a sentence, if that is one thread and if it is several.
    pub fn phrase(self) -> [&'static str; 2] {
        macro_rules! verb {
            ($verb:literal, $rest:literal) => {
                [concat!($verb, "s", $rest), concat!($verb, $rest)]
            };
        }
        match self {
            Self::Working => verb!("work", ""),
            Self::Pausing => verb!("pause", ""),
            Self::Ended => ["has ended", "have ended"],
            Self::Launcher => verb!("run", " other processes"),
            Self::Mpi => verb!("wait", " for other ranks"),
            Self::Legion => verb!("wait", " for Legion"),
            Self::Gpu => verb!("wait", " for a GPU"),
            Self::Lock => verb!("wait", " for another thread"),
            Self::Child => verb!("wait", " for a child process"),
            Self::Pipe => verb!("wait", " on a pipe"),
            Self::Network => verb!("wait", " on the network"),
            Self::Terminal => verb!("wait", " for the terminal"),
            Self::File => verb!("wait", " on a file"),
            Self::FileLock => verb!("wait", " for a file's lock"),
            Self::Event => verb!("wait", " for an event"),
            Self::Sleep => verb!("sleep", ""),
            Self::Polling => verb!("wait", " in a loop"),
            Self::Suspended => ["is suspended", "are suspended"],
            Self::Blocked => ["is blocked", "are blocked"],
            Self::Unknown => verb!("stay", ""),
        }
    }
}

named! {
    /// Why stacks are missing.
    #[allow(missing_docs, reason = "`sentence` says what each means")]
    StackLimit {
        NoDebugger = "no_debugger", NoSamples = "no_samples", NoPython = "no_python",
        NoMachine = "no_machine", NoAddr2line = "no_addr2line",
    }
}

impl StackLimit {
    /// What is missing, and why.
    pub fn sentence(self) -> &'static str {
        match self {
            Self::NoDebugger => {
                "This system does not let a debugger read some of the job's processes, so they have \
                 no stacks; see `sysctl kernel.yama.ptrace_scope`."
            }
            Self::NoSamples => {
                "This system does not let `perf` sample a running thread, so one that spins could \
                 not always be told from one that works; see `sysctl kernel.perf_event_paranoid`."
            }
            Self::NoPython => "The stacks of a Python of the job could not be read.",
            Self::NoMachine => {
                "Native stacks need x86-64, so a thread that spins, as MPI does, could not be told \
                 from one that works."
            }
            Self::NoAddr2line => {
                "Native code has no lines, since the job's host has no `addr2line`."
            }
        }
    }
}
