//! Whether memory leaks: a verdict on each line in each of Legion's memories, and on each memory
//! of a text log.

mod finding;
mod lines;
mod pile;
mod text_logs;
mod trend;

use std::borrow::Cow;

use rayon::prelude::*;

pub use finding::{CACHE, GROWTH, LEAK};

use self::lines::Contents;
use self::pile::{Excuse, Pile, Step};
use self::trend::{LEAK_STEPS, Trend, Verdict};
use crate::Profile;
use crate::finding::Confidence;
use crate::model::{Bytes, MemoryIndex, Nanos, OpId, Span, TextKind};
use crate::node::Node;
use crate::run::TextSeries;
use crate::table::columns::{RATE, SAMPLE_RATE, UNTIL_FULL};
use crate::table::{Built, Table, TableKind};

/// What a verdict rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
#[derive(Clone, Debug)]
pub struct Growth {
    /// The memory.
    pub memory: MemoryIndex,
    /// The line that wrote last, or else the task's name.
    pub source: Option<String>,
    /// The operation that read last.
    pub reader: Option<OpId>,
    /// What the verdict rests on.
    pub evidence: Evidence,
    /// The verdict, with its spans in time.
    pub trend: Trend,
    /// Why a pile is no leak.
    pub excuse: Option<Excuse>,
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
    let slope = (span(steady), pile::bytes(steady.get(1..).unwrap_or_default()));
    Trend { verdict, steps: steps.len(), span: span(steps), bytes: pile::bytes(steps), slope }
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

    fn new(
        profile: &Profile,
        memory: MemoryIndex,
        evidence: Evidence,
        trend: Trend,
        excuse: Option<Excuse>,
        confidence: Confidence,
    ) -> Self {
        let described = &profile.run.machine.memories[memory];
        let ((stretch, gained), series) = (trend.slope, described.text());
        let rate = (trend.verdict <= Verdict::Cache && !stretch.is_empty())
            .then(|| gained.as_f64() / stretch.len().as_f64());
        let timed = rate.filter(|_| series.is_none_or(|series| series.clocked));
        let interval = series
            .filter(|series| evidence == Evidence::Samples && series.samples.len() > 1)
            .map(|series| series.span.len().as_f64() / (series.samples.len() - 1) as f64);
        let goes_on = trend.verdict == Verdict::Leak
            || trend.verdict == Verdict::History && excuse == Some(Excuse::OneArray);
        let held = profile.occupancy()[memory].live.at(trend.span.stop)
            - profile.arrays().cached[memory].at(trend.span.stop);
        let room = described
            .static_capacity()
            .filter(|_| goes_on)
            .map(|capacity| (capacity - held).max(Bytes::ZERO));
        Self {
            memory,
            source: None,
            reader: None,
            evidence,
            trend,
            excuse,
            per_second: timed.map(|rate| rate * 1e9),
            per_sample: rate.zip(interval).map(|(rate, interval)| rate * interval),
            until_full: room
                .zip(timed.filter(|&rate| rate > 0.0))
                .map(|(room, rate)| Nanos((room.as_f64() / rate) as i64)),
            confidence,
        }
    }
}

fn judge_lines(profile: &Profile, contents: Contents) -> Vec<Growth> {
    let Contents { memory, evidence, setting, lines, abandoned } = contents;
    let of_line = |(source, pieces): (Option<Cow<str>>, Vec<_>)| {
        let Pile { verdict, excuse, steps, reader, confidence } = pile::judge(&pieces, &setting);
        let growth =
            Growth::new(profile, memory, evidence, trend_of(verdict, &steps), excuse, confidence);
        Growth { source: source.map(Cow::into_owned), reader, ..growth }
    };
    let mut all: Vec<_> = lines.into_iter().map(of_line).collect();
    // A pile that is dropped at once filled the memory while it was held.
    let was_held = all.iter().any(|growth| growth.excuse == Some(Excuse::DroppedLater));
    let cache = pile::cache(&abandoned, &setting).filter(|_| !was_held).map(|steps| {
        // Legion frees some of it whenever the memory is full.
        let trend = trend_of(Verdict::Cache, &steps);
        let trend =
            Trend { bytes: trend.bytes.min(profile.arrays().cached[memory].peak()), ..trend };
        Growth::new(profile, memory, evidence, trend, None, Confidence::Medium)
    });
    all.extend(cache);
    all
}

fn judge_text(profile: &Profile, memory: MemoryIndex, series: &TextSeries) -> Growth {
    let evidence =
        if series.samples.is_empty() { Evidence::Allocations } else { Evidence::Samples };
    let mut trend = text_logs::trend(
        profile,
        memory,
        series,
        least(profile.occupancy()[memory].peak, evidence),
    );
    let is_legions = trend.verdict == Verdict::Leak
        && trend.bytes <= text_logs::legions_part(profile, series, trend.span);
    if is_legions {
        trend.verdict = Verdict::Growth;
    }
    // The shape of a curve is no promise: a history draws the same one.
    let confidence = match trend.verdict {
        Verdict::Leak if evidence == Evidence::Samples => {
            text_logs::sample_confidence(series, &trend)
        }
        Verdict::Leak if trend.steps >= 2 * LEAK_STEPS => Confidence::Medium,
        _ => Confidence::Low,
    };
    let excuse = (trend.verdict == Verdict::Growth).then_some(if is_legions {
        Excuse::LegionsOwn
    } else {
        Excuse::FewSteps
    });
    Growth::new(profile, memory, evidence, trend, excuse, confidence)
}

fn judge(profile: &Profile) -> Vec<Growth> {
    let (run, arrays, clocks) = (&profile.run, profile.arrays(), &profile.lifespans().clocks);
    let used = run
        .machine
        .memories
        .entries()
        .filter(|&(at, _)| profile.occupancy()[at].peak > Bytes::ZERO);
    let texts: Vec<_> = used
        .filter_map(|(at, memory)| Some((at, memory.text()?)))
        .filter(|(_, series)| series.kind != Some(TextKind::Arrays))
        .collect();
    let of_node = |((node, clock), program): ((&Node, _), _)| {
        let of_arrays = arrays
            .of_node(node.id)
            .into_iter()
            .flat_map(move |own| lines::of_arrays(profile, own, program));
        of_arrays
            .chain(lines::of_instances(profile, node.id, clock))
            .flat_map(|contents| judge_lines(profile, contents))
    };
    let mut all: Vec<_> =
        run.nodes.par_iter().zip(clocks).zip(run.programs()).flat_map_iter(of_node).collect();
    all.par_extend(texts.into_par_iter().map(|(at, series)| judge_text(profile, at, series)));
    for (log, memory) in run.lone_legate_logs() {
        all.extend(
            lines::of_log(profile, log, memory)
                .into_iter()
                .flat_map(|contents| judge_lines(profile, contents)),
        );
    }
    let order = |row: &Growth| (row.trend.verdict, -row.trend.bytes, row.memory, row.evidence);
    all.sort_by(|a, b| (order(a), &a.source).cmp(&(order(b), &b.source)));
    all
}

impl Profile {
    /// Every verdict, the gravest and then the largest first.
    fn growth(&self) -> &[Growth] {
        self.figure::<Vec<Growth>>(judge)
    }

    /// Whether a memory grows late, be that a leak or not.
    pub(super) fn grows(&self, memory: MemoryIndex) -> bool {
        self.growth()
            .iter()
            .any(|growth| growth.memory == memory && growth.trend.verdict <= Verdict::Growth)
    }

    /// The verdicts that are leaks.
    pub(super) fn leaks(&self) -> impl Iterator<Item = &Growth> + Clone {
        self.growth().iter().filter(|growth| growth.trend.verdict == Verdict::Leak)
    }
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
        .column("last_read_source", "The line that read them last", |row| profile.run.op_label(row.reader))
.build(profile.growth())
}
