//! What the leak analysis says about one memory and source line.

use serde::{Deserialize, Serialize};

use super::heap::HeapVerdict;
use crate::analysis::memory::variables::VariableId;
use crate::finding::Confidence;
use crate::model::{Bytes, MemoryIndex, Nanos, OpId, Span, StackIndex, named};

named! {
    /// How memory developed, the gravest first.
    Verdict {
        /// It grows in many steps, to the end.
        Leak = "leak",
        /// It grows in many steps, but is read or dropped later.
        History = "history",
        /// It grows, but there is too little evidence for a leak.
        Growth = "growth",
        /// It grows, but the program has dropped it.
        Cache = "cache",
        /// It rises and falls again and again.
        Sawtooth = "sawtooth",
        /// It grew, and stopped.
        Plateau = "plateau",
        /// It never grew by much.
        Level = "level",
    }
}

named! {
    /// What a verdict rests on.
    Evidence {
        /// Arrays that the program holds.
        Arrays = "arrays",
        /// The same from Legate's own log, which has no reads, where the profile is unfinished.
        LegateLog = "legate_log",
        /// Instances that outlive their last use.
        Uses = "uses",
        /// Instances or allocations whose uses are not logged.
        Allocations = "allocations",
        /// The size of one of the program's variables, or what a GPU's pool has in use.
        Variables = "variables",
        /// Measurements of the total.
        Samples = "samples",
        /// Measurements of what a process has allocated and not written to.
        AddressSpace = "address_space",
        /// The processes of a job that are running.
        Processes = "processes",
        /// Samples of the blocks that a line has allocated and not freed.
        Heap = "heap",
    }
}

/// Why growth is not called a leak.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum NotLeakReason {
    /// The program reads the arrays later.
    ReadLater,
    /// About as many arrays are later read through NumPy. The log does not say which.
    ReadThroughNumpy,
    /// The program drops the arrays later.
    DroppedLater,
    /// The line stops keeping arrays long before the work ends.
    LoopEnds,
    /// Its container has a bound.
    Bounded,
    /// It is what CuPy's or PyTorch's pool keeps for reuse.
    PoolCache,
    /// It is one array, which is replaced by an ever larger one.
    OneArray,
    /// The log cannot tell whether the program holds the arrays.
    MaybeCached,
    /// It has too few steps.
    FewSteps,
    /// It takes only a short last part of the work.
    Brief,
    /// It is a process that grows by no more than Legion's pools and its profiler would make it.
    LegionsOwn,
    /// It only writes to memory that it had allocated before.
    FillsBlock,
    /// It is the pages of mapped files, which the kernel can drop.
    MappedFile,
    /// It is a young process that may only be loading its libraries.
    StartUp,
    /// It is a short-lived process, which others outlive by far.
    ShortLived,
    /// It is a GPU on which none of the recorded processes grows.
    OtherJobs,
}

/// A verdict, with the steps of growth behind it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Trend {
    pub verdict: Verdict,
    /// The number of separate steps.
    pub steps: usize,
    /// From the first step to the last.
    pub span: Span,
    /// What the steps added.
    pub bytes: Bytes,
    /// The part after the warm-up, and what was added during it. Rates are taken from this.
    pub slope: (Span, Bytes),
}

/// One row of the `growth` table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Growth {
    pub memory: MemoryIndex,
    /// The line that wrote the arrays last, or else the task's name.
    pub source: Option<String>,
    /// The stack that leads to `source`, for what grows.
    pub stack: Option<StackIndex>,
    /// If `source` only calls the line that writes them, the stack that leads to that line.
    pub helper: Option<StackIndex>,
    /// What keeps it.
    pub variable: Option<VariableId>,
    /// The last read of a typical one of the arrays, and the same as `source` for it.
    pub last_read: Option<OpId>,
    pub reader: Option<String>,
    /// Whether only a small part of each array is read later, as through a slice.
    pub is_view: bool,
    pub evidence: Evidence,
    pub trend: Trend,
    pub reason: Option<NotLeakReason>,
    pub confidence: Confidence,
    /// The bytes gained in a second, if the times are real.
    pub per_second: Option<f64>,
    /// For a sampled memory, the bytes gained from one sample to the next.
    pub per_sample: Option<f64>,
    /// The bytes gained in each of the program's steps, or else in each step of the growth.
    pub per_step: Option<f64>,
    /// The program's last step, if the line is judged by those.
    pub last_step: Option<usize>,
    pub full: Option<Full>,
    /// Whether it is a GPU or shared memory whose leak is mostly that of processes with verdicts of their own.
    pub is_of_its_processes: bool,
    /// What the samples of the process's heap add, if there are any.
    pub heap: Option<HeapVerdict>,
}

/// When a static memory would be full, if a loop is filling it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Full {
    pub capacity: Bytes,
    /// How long after the last step of the growth.
    pub after: Nanos,
    pub step: Option<u64>,
    /// Whether other lines help to fill it.
    pub is_shared: bool,
}

impl Growth {
    pub fn is_leak(&self) -> bool {
        self.trend.verdict == Verdict::Leak
    }

    /// Whether it is a process whose lines have rows of their own for most of its growth.
    pub fn is_explained_by_lines(&self) -> bool {
        matches!(self.heap, Some(HeapVerdict::Explained))
    }

    /// Makes `growth` of a leak, if there is a `reason` to.
    pub(super) fn excuse(&mut self, reason: Option<NotLeakReason>) {
        if reason.is_some() && self.is_leak() {
            (self.trend.verdict, self.reason) = (Verdict::Growth, reason);
            self.confidence = Confidence::Low;
        }
    }

    /// A verdict of low confidence, with no line and no rates yet.
    pub(super) fn new(memory: MemoryIndex, evidence: Evidence, trend: Trend) -> Self {
        Self {
            memory,
            source: None,
            stack: None,
            helper: None,
            variable: None,
            last_read: None,
            reader: None,
            is_view: false,
            evidence,
            trend,
            reason: None,
            confidence: Confidence::Low,
            per_second: None,
            per_sample: None,
            per_step: None,
            last_step: None,
            full: None,
            is_of_its_processes: false,
            heap: None,
        }
    }
}
