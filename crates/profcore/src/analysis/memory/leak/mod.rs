//! Whether memory leaks: a verdict on each line in each of Legion's memories, and on each memory
//! of a text log.

mod allocations;
mod processes;
mod retained;
mod text_logs;
mod trend;

use std::borrow::Cow;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

pub use retained::NotLeakReason;
use serde::{Deserialize, Serialize};
pub use trend::Verdict;

use self::allocations::Contents;
pub use self::allocations::Peaks;
use self::processes::{Phases, Process};
use self::retained::{Pile, Step};
use self::trend::{LEAK_STEPS, Trend};
use super::cached::Cached;
use super::occupancy::Occupancies;
use super::uses::Uses;
use crate::Profile;
use crate::analysis::time::wall_time::NodeTime;
use crate::finding::Confidence;
use crate::legate::arrays;
use crate::link::Run;
use crate::model::{Bytes, MemoryIndex, Nanos, Span, TextKind};

use crate::analysis::TableKind;
use crate::link::{LinkedNode, RunMetadata, TextSeries};
use crate::table::columns::{RATE, SAMPLE_RATE, UNTIL_FULL};
use crate::table::{Built, Table};

/// What a verdict rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Evidence {
    /// Arrays that the program holds.
    Arrays,
    /// The same from Legate's own log alone, which has no lines and no reads.
    LegateLog,
    /// Instances that outlive their last use.
    Uses,
    /// Instances or allocations whose uses are not logged.
    Allocations,
    /// Measurements of the total.
    Samples,
}

impl Evidence {
    /// The name used in tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::Arrays => "arrays",
            Self::LegateLog => "legate_log",
            Self::Uses => "uses",
            Self::Allocations => "allocations",
            Self::Samples => "samples",
        }
    }
}

/// The verdict on one memory and source line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Growth {
    /// The memory.
    pub memory: MemoryIndex,
    /// The line that wrote last, or else the task's name.
    pub source: Option<String>,
    /// The same for the last read.
    pub reader: Option<String>,
    /// The same for the read that excuses it.
    pub later_reader: Option<String>,
    /// What the verdict rests on.
    pub evidence: Evidence,
    /// The verdict, with its spans in time.
    pub trend: Trend,
    /// Why a pile is no leak.
    pub excuse: Option<NotLeakReason>,
    /// The bytes gained in a second, if the times are real.
    pub per_second: Option<f64>,
    /// For a sampled memory, the bytes gained from one sample to the next.
    pub per_sample: Option<f64>,
    /// How long after the last step a static memory would be full, if a loop is filling it.
    pub until_full: Option<Nanos>,
    /// How sure it is.
    pub confidence: Confidence,
}

/// The least growth that is worth a word: a hundredth of the peak, within bounds.
fn least(peak: Bytes, evidence: Evidence) -> Bytes {
    let floor = if evidence == Evidence::Samples { Bytes::mib(1) } else { Bytes::kib(64) };
    (peak / 100).clamp(floor, Bytes::mib(16))
}

/// The first quarter of the steps may include warm-up, and is left out of their rate.
fn trend_of(verdict: Verdict, steps: &[Step]) -> Trend {
    let span = |steps: &[Step]| {
        Span::between(
            steps.iter().map(|step| step.time).min(),
            steps.iter().map(|step| step.time).max(),
        )
        .unwrap_or_default()
    };
    let steady = &steps[steps.len() / 4..];
    let slope = (span(steady), retained::bytes(steady.get(1..).unwrap_or_default()));
    Trend { verdict, steps: steps.len(), span: span(steps), bytes: retained::bytes(steps), slope }
}

impl Growth {
    /// The bytes gained.
    pub fn bytes(&self) -> Bytes {
        self.trend.bytes
    }

    /// The separate steps in which they were.
    pub fn steps(&self) -> usize {
        self.trend.steps
    }

    /// A verdict with no line and no rates.
    fn new(
        memory: MemoryIndex,
        evidence: Evidence,
        trend: Trend,
        excuse: Option<NotLeakReason>,
        confidence: Confidence,
    ) -> Self {
        let (source, reader, later_reader, per_second, per_sample, until_full) = Default::default();
        Self {
            memory,
            source,
            reader,
            later_reader,
            evidence,
            trend,
            excuse,
            per_second,
            per_sample,
            until_full,
            confidence,
        }
    }

    /// The same with its rates, which depend on what all nodes have in its memory.
    fn with_rates(self, inputs: &LeakInputs) -> Self {
        let Self { memory, evidence, mut trend, excuse, .. } = self;
        if trend.verdict == Verdict::Cache {
            // Legion frees some of it whenever the memory is full.
            trend.bytes = trend.bytes.min(inputs.cached.bytes[memory].peak());
        }
        let described = &inputs.run.machine.memories[memory];
        let ((stretch, gained), series) = (trend.slope, described.text());
        let rate = (trend.verdict <= Verdict::Cache && !stretch.is_empty())
            .then(|| gained.as_f64() / stretch.len().as_f64());
        let timed = rate.filter(|_| series.is_none_or(|series| series.clocked));
        let interval = series
            .filter(|series| evidence == Evidence::Samples && series.samples.len() > 1)
            .map(|series| series.span.len().as_f64() / (series.samples.len() - 1) as f64);
        let goes_on = trend.verdict == Verdict::Leak
            || trend.verdict == Verdict::History && excuse == Some(NotLeakReason::OneArray);
        let held = inputs.occupancy[memory].live.at(trend.span.stop)
            - inputs.cached.bytes[memory].at(trend.span.stop);
        let room = described
            .static_capacity()
            .filter(|_| goes_on)
            .map(|capacity| (capacity - held).max(Bytes::ZERO));
        Self {
            trend,
            per_second: timed.map(|rate| rate * 1e9),
            per_sample: rate.zip(interval).map(|(rate, interval)| rate * interval),
            until_full: room
                .zip(timed.filter(|&rate| rate > 0.0))
                .map(|(room, rate)| Nanos((room.as_f64() / rate) as i64)),
            ..self
        }
    }
}

fn judge_lines(run: &LinkedNode, contents: Contents) -> Vec<Growth> {
    let Contents { memory, evidence, setting, lines, abandoned } = contents;
    let of_line = |(source, pieces): (Option<Cow<str>>, Vec<_>)| {
        let Pile { verdict, excuse, steps, reader, confidence } =
            retained::judge(&pieces, &setting);
        let growth = Growth::new(memory, evidence, trend_of(verdict, &steps), excuse, confidence);
        let later = if let Some(NotLeakReason::ReadLater(op)) = excuse { op } else { None };
        let [reader, later_reader] =
            [reader, later].map(|op| run.op_label(op).map(Cow::into_owned));
        Growth { source: source.map(Cow::into_owned), reader, later_reader, ..growth }
    };
    let mut all: Vec<_> = lines.into_iter().map(of_line).collect();
    // A pile that is dropped at once filled the memory while it was held.
    let was_held = all.iter().any(|growth| growth.excuse == Some(NotLeakReason::DroppedLater));
    let cache = retained::cache(&abandoned, &setting).filter(|_| !was_held).map(|steps| {
        Growth::new(memory, evidence, trend_of(Verdict::Cache, &steps), None, Confidence::Medium)
    });
    all.extend(cache);
    all
}

fn judge_text(
    inputs: &LeakInputs,
    memory: MemoryIndex,
    series: &TextSeries,
    phases: Option<&Phases>,
) -> Growth {
    let evidence =
        if series.samples.is_empty() { Evidence::Allocations } else { Evidence::Samples };
    let process = Process::recorded(series, phases);
    let least = least(inputs.occupancy[memory].peak, evidence);
    let mut trend = text_logs::trend(inputs, memory, series, process.as_ref(), least);
    let excuse = process
        .as_ref()
        .filter(|_| trend.verdict == Verdict::Leak)
        .and_then(|process| process.excuse(inputs, memory, &trend));
    if excuse.is_some() {
        trend.verdict = Verdict::Growth;
    }
    // The shape of a curve is no promise: a history draws the same one.
    let confidence = match trend.verdict {
        Verdict::Leak if evidence == Evidence::Samples => {
            text_logs::sample_confidence(series, process.as_ref(), &trend)
        }
        Verdict::Leak if trend.steps >= 2 * LEAK_STEPS => Confidence::Medium,
        _ => Confidence::Low,
    };
    let excuse = excuse.or((trend.verdict == Verdict::Growth).then_some(NotLeakReason::FewSteps));
    Growth::new(memory, evidence, trend, excuse, confidence)
}

/// A recorded GPU's leak is another job's if the job's own processes on it are sampled and level.
fn excuse_other_jobs(run: &RunMetadata, all: &mut [Growth]) {
    let recorded = |row: &Growth, kind| {
        let memory = &run.machine.memories[row.memory];
        memory.text().filter(|series| series.recorded && series.kind == Some(kind))?;
        // The id of a process on a GPU starts with the GPU's.
        run.strings[memory.id].split(":pid:").next()
    };
    let mut grows = FxHashMap::<_, bool>::default();
    for (gpu, row) in all.iter().filter_map(|row| Some((recorded(row, TextKind::GpuProcess)?, row)))
    {
        *grows.entry(gpu).or_default() |= row.trend.verdict <= Verdict::Growth;
    }
    for row in all.iter_mut().filter(|row| row.trend.verdict == Verdict::Leak) {
        if recorded(row, TextKind::Gpu).and_then(|gpu| grows.get(gpu)) == Some(&false) {
            (row.trend.verdict, row.excuse, row.confidence) =
                (Verdict::Growth, Some(NotLeakReason::OtherJobs), Confidence::Low);
        }
    }
}

/// Judges one node's arrays and instances, given the peak of each memory.
pub fn of_node(uses: Uses, peaks: &Peaks, is_complete: bool) -> Vec<Growth> {
    let node = uses.node;
    let of_arrays = arrays::of(node).map(|own| allocations::of_arrays(node, own, peaks));
    let all =
        of_arrays.into_iter().flatten().chain(allocations::of_instances(uses, peaks, is_complete));
    all.flat_map(|contents| judge_lines(node, contents)).collect()
}

/// The measurements of the whole run that verdicts rest on.
#[derive(Clone, Copy)]
pub struct LeakInputs<'a> {
    pub run: &'a Run,
    pub occupancy: &'a Occupancies,
    pub cached: &'a Cached,
    /// When each node's program worked, and when it was loading code.
    pub node_times: &'a [NodeTime],
    pub is_complete: bool,
}

/// The nodes' verdicts and those on the text logs' memories, the gravest and then the largest first.
pub fn reduce(inputs: &LeakInputs, answers: Vec<Vec<Growth>>) -> Vec<Growth> {
    let (run, peaks) = (inputs.run, inputs.occupancy.map(|held| held.peak));
    let used =
        run.machine.memories.entries().filter(|&(at, _)| inputs.occupancy[at].peak > Bytes::ZERO);
    let texts: Vec<_> = used
        .filter_map(|(at, memory)| Some((at, memory.text()?)))
        .filter(|(_, series)| series.kind != Some(TextKind::Arrays))
        .collect();
    let mut all: Vec<_> = answers.into_iter().flatten().collect();
    let phases = Phases::of(inputs);
    all.par_extend(
        texts.into_par_iter().map(|(at, series)| judge_text(inputs, at, series, phases.as_ref())),
    );
    excuse_other_jobs(run, &mut all);
    for (log, memory) in run.lone_legate_logs() {
        let contents = allocations::of_log(&peaks, log, memory).into_iter();
        all.extend(contents.flat_map(|contents| judge_lines(&run.texts, contents)));
    }
    let mut all: Vec<_> = all.into_iter().map(|growth| growth.with_rates(inputs)).collect();
    let order = |row: &Growth| (row.trend.verdict, -row.trend.bytes, row.memory, row.evidence);
    all.sort_by(|a, b| (order(a), &a.source).cmp(&(order(b), &b.source)));
    all
}

/// The memories that grow late, be that a leak or not.
pub(super) fn growing(all: &[Growth]) -> impl Iterator<Item = MemoryIndex> {
    all.iter().filter(|growth| growth.trend.verdict <= Verdict::Growth).map(|growth| growth.memory)
}

/// The verdicts that are leaks.
pub(super) fn leaks(all: &[Growth]) -> impl Iterator<Item = &Growth> + Clone {
    all.iter().filter(|growth| growth.trend.verdict == Verdict::Leak)
}

pub const VERDICTS: TableKind =
    TableKind::whole("growth", "The leak verdict on a memory and a source line.", table);

fn table(profile: &Profile) -> Built {
    Table::<&Growth>::new()
        .memory(&profile.run, |row| row.memory)
        .column(
            "source",
            "The line that wrote last, or else the task; null for a text log and for the cache",
            |row| row.source.as_deref(),
        )
        .column("verdict", "`leak`, `history`, `growth`, `cache`, `sawtooth`, `plateau` or `level`", |row| {
            row.trend.verdict.name()
        })
        .column("evidence", "`arrays`, `legate_log`, `uses` (of instances), `allocations` (whose uses are unknown) or `samples`", |row| {
            row.evidence.name()
        })
        .column("confidence", "`high`, `medium` or `low`, for what grows", |row| {
            (row.trend.verdict <= Verdict::Growth).then_some(row.confidence.name())
        })
        .column("steps", "The separate steps in which it grew", |row| row.trend.steps)
        .column("bytes", "What those added", |row| row.trend.bytes)
        .column("bytes_per_second", RATE, |row| row.per_second)
        .column("bytes_per_sample", SAMPLE_RATE, |row| row.per_sample)
        .column("time_to_full_ns", UNTIL_FULL, |row| row.until_full)
        .column("start_ns", "The first step", |row| row.trend.span.start)
        .column("stop_ns", "The last step", |row| row.trend.span.stop)
        .column("last_read_source", "The line that read them last", |row| row.reader.as_deref())
.build(&profile.growth)
}
