//! What the leak analysis says about one holder of memory, and how sure that is.

use serde::{Deserialize, Serialize};

use super::Doubt;
use super::trend::Trend;
use crate::analysis::memory::variables::VariableId;
use crate::finding::Confidence;
use crate::link::{HeapPlace, LineToChange, RunMetadata};
use crate::model::{Bytes, MemoryIndex, Nanos, StackIndex, named};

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

/// One row of the `growth` table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Growth {
    pub memory: MemoryIndex,
    pub evidence: Evidence,
    pub verdict: Verdict,
    pub trend: Trend,
    /// In their order.
    pub doubts: Vec<Doubt>,
    pub holder: Holder,
    pub pace: Pace,
    /// Whether it is a GPU or shared memory whose leak is that of processes with rows of their own.
    pub is_of_its_processes: bool,
}

/// Who holds the memory, as far as the evidence tells.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Holder {
    /// The line that wrote or allocated it, or else the task's name.
    pub source: Option<String>,
    /// The stack that leads to `source`.
    pub stack: Option<StackIndex>,
    /// If `source` only calls the line that makes it, the stack that leads to that line.
    pub helper: Option<StackIndex>,
    /// The line that makes the objects of which `source` allocates only a part.
    pub part_of: Option<String>,
    pub variable: Option<VariableId>,
    /// For a line of the heap, its largest place and the number of its blocks.
    pub heap: Option<(HeapPlace, i64)>,
    /// The line that reads it last.
    pub reader: Option<String>,
    /// Whether only a small part of each array is read later, as through a slice.
    pub is_view: bool,
}

impl Holder {
    /// Points it at the line to change, if that is `found`.
    pub(super) fn blame(&mut self, run: &RunMetadata, found: Option<LineToChange>) {
        let Some(LineToChange { line, launched_at }) = found else { return };
        (self.source, self.stack) = (Some(run.strings[line.source].into()), Some(line.stack));
        self.helper = (line.source != launched_at.source).then_some(launched_at.stack);
    }
}

/// How fast it grows, in bytes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Pace {
    /// If the times are real.
    pub per_second: Option<f64>,
    pub per_sample: Option<f64>,
    /// In each of the program's steps, or else in each turn of the loop that keeps the arrays.
    pub per_step: Option<f64>,
    /// The program's last step, if the line is judged by those.
    pub last_step: Option<usize>,
    pub full: Option<Full>,
}

/// When a static memory would be full, if a loop is filling it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Full {
    pub capacity: Bytes,
    /// How long after the last rise.
    pub after: Nanos,
    pub step: Option<u64>,
    /// Whether other lines help to fill it.
    pub is_shared: bool,
}

impl Growth {
    /// A verdict with no doubts, holder or pace yet.
    pub(super) fn new(
        memory: MemoryIndex,
        evidence: Evidence,
        verdict: Verdict,
        trend: Trend,
    ) -> Self {
        let (doubts, holder, pace) = Default::default();
        Self { memory, evidence, verdict, trend, doubts, holder, pace, is_of_its_processes: false }
    }

    pub fn is_leak(&self) -> bool {
        self.verdict == Verdict::Leak
    }

    pub fn grows(&self) -> bool {
        self.verdict <= Verdict::Growth
    }

    /// Whether it has no line, or only a guess from the samples of lines.
    pub(super) fn lacks_line(&self) -> bool {
        self.holder.source.is_none() || self.doubts.contains(&Doubt::GuessedLine)
    }

    /// Its strongest doubt.
    pub fn reason(&self) -> Option<Doubt> {
        self.doubts.first().copied()
    }

    /// Adds the growth of another row of the same leak.
    pub fn add(&mut self, other: &Self) {
        let (pace, more) = (&mut self.pace, other.pace);
        let sum = |a: Option<f64>, b: Option<f64>| Some(a? + b.unwrap_or(0.0));
        self.trend.bytes += other.trend.bytes;
        if let Some((own, more)) = self.holder.heap.as_mut().zip(other.holder.heap) {
            own.1 = own.1.saturating_add(more.1);
        }
        pace.per_step = sum(pace.per_step, more.per_step);
        pace.per_second = sum(pace.per_second, more.per_second);
        pace.per_sample = sum(pace.per_sample, more.per_sample);
    }

    /// Adds a doubt, if that `applies`.
    pub(super) fn doubt(&mut self, doubt: Doubt, applies: bool) {
        if applies && self.grows() {
            self.doubts.insert(self.doubts.partition_point(|&known| known < doubt), doubt);
            self.verdict = self.doubts[0].limits().0;
        }
    }

    /// Where no reads are known, only the shape is left. An irregular one then makes it low.
    pub fn confidence(&self) -> Confidence {
        let is_vague = [Doubt::NoReads, Doubt::Irregular].iter().all(|it| self.doubts.contains(it));
        let most = if is_vague { Confidence::Low } else { Confidence::High };
        self.doubts.iter().map(|doubt| doubt.limits().1).fold(most, Ord::min)
    }
}
