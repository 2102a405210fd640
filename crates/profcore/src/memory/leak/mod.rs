//! Which series to judge for leaks: for Legion, the bytes that each line leaves behind in each
//! memory; for text logs, each memory's live bytes.

mod finding;
mod text_logs;
mod trend;

pub use finding::{GROWTH, LEAK};

use std::borrow::Cow;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use self::trend::{Curve, LEAK_STEPS, Trend, Verdict};
use super::uses::WorkClock;
use crate::Profile;
use crate::finding::Confidence;
use crate::model::{Bytes, MemoryIndex, Nanos, Span, Steps};
use crate::run::{Instance, TextSeries};
use crate::table::columns::{RATE, SAMPLE_RATE, UNTIL_FULL};
use crate::table::{Built, Table, TableKind};

/// What a verdict rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Evidence {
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
        ["uses", "allocations", "samples"][self as usize]
    }
}

/// The verdict on one memory and source line.
#[derive(Clone, Debug)]
pub struct Growth {
    /// The memory's position in the machine.
    pub memory: MemoryIndex,
    /// The source line, or else the task's name.
    pub source: Option<String>,
    /// What the verdict rests on.
    pub evidence: Evidence,
    /// The verdict, with its spans in time.
    pub trend: Trend,
    /// The bytes gained in a second, if the times are real.
    pub per_second: Option<f64>,
    /// For a sampled memory, the bytes gained from one sample to the next.
    pub per_sample: Option<f64>,
    /// How long after the last step a static memory would be full.
    pub until_full: Option<Nanos>,
    /// How sure it is.
    pub confidence: Confidence,
    /// Whether its instances keep changing in size, so that none could be used again.
    pub varied: bool,
}

/// The least growth that is worth a word: a hundredth of the peak, within bounds.
fn least(peak: Bytes, evidence: Evidence) -> Bytes {
    (peak / 100).clamp(
        if evidence == Evidence::Samples { Bytes::mib(1) } else { Bytes::kib(64) },
        Bytes::mib(16),
    )
}

impl Profile {
    fn verdict(
        &self,
        memory: MemoryIndex,
        source: Option<String>,
        evidence: Evidence,
        trend: Trend,
        members: &[&Instance],
    ) -> Growth {
        let (described, held) = (&self.run.machine.memories[memory], &self.occupancy()[memory]);
        let (stretch, gained) = trend.slope;
        let rate = (trend.verdict <= Verdict::Growth && !stretch.is_empty())
            .then(|| gained.as_f64() / stretch.len().as_f64());
        let series = described.text();
        let clocked = series.is_none_or(|series| series.clocked);
        let interval = series
            .filter(|series| series.samples.len() > 1)
            .map(|series| series.span.len().as_f64() / (series.samples.len() - 1) as f64);
        let room = described
            .static_capacity()
            .map(|capacity| (capacity - held.live.at(trend.span.stop)).max(Bytes::ZERO));
        // If Legion freed some of them meanwhile, the rest may be waiting their turn.
        let freed =
            members.iter().filter(|instance| self.run.life(instance).stop < trend.span.stop);
        let collected = freed.map(|instance| instance.size).sum::<Bytes>();
        let sizes: FxHashSet<_> = members.iter().map(|instance| instance.size).collect();
        let varied = evidence == Evidence::Uses && sizes.len() >= (trend.steps * 2 / 3).max(16);
        let doubts = 2 * usize::from(varied)
            + usize::from(trend.steps < 2 * LEAK_STEPS)
            + usize::from(evidence != Evidence::Uses && series.is_none())
            + usize::from(!self.run.complete)
            + usize::from(collected > trend.bytes / 8);
        Growth {
            memory,
            source,
            evidence,
            trend,
            varied,
            per_second: rate.filter(|_| clocked).map(|rate| rate * 1e9),
            per_sample: rate.zip(interval).map(|(rate, interval)| rate * interval),
            until_full: room
                .zip(rate.filter(|&rate| clocked && rate > 0.0))
                .map(|(room, rate)| Nanos((room.as_f64() / rate) as i64)),
            confidence: if trend.verdict == Verdict::Growth {
                Confidence::Low
            } else {
                [Confidence::High, Confidence::Medium, Confidence::Low][doubts.min(2)]
            },
        }
    }

    /// Judges one line's instances in one memory, on the clock of their node's work.
    fn line_trend(
        &self,
        memory: MemoryIndex,
        evidence: Evidence,
        members: &[&Instance],
        clock: &WorkClock,
    ) -> Trend {
        let run = &self.run;
        let span = Span::new(
            clock.at(run.window.span.start - Nanos::TICK),
            clock.at(run.window.span.stop),
        );
        let held_from = |tick: &dyn Fn(&Instance) -> Nanos| {
            let lives = members.iter().map(|instance| {
                // What is destroyed after the last launch has begun was kept to the end.
                let freed =
                    Some(clock.at(run.life(instance).stop)).filter(|&freed| freed < span.stop);
                (Span::new(tick(instance), freed.unwrap_or(span.stop) + Nanos::TICK), instance.size)
            });
            Steps::from_spans(lives)
        };
        let least = least(self.occupancy()[memory].peak, evidence);
        let judge = |steps: &Steps, span| {
            Curve { steps, span, resolution: Nanos::ZERO, least, epilogue: span.len() / 5 }.judge()
        };
        let uses = |instance: &Instance| self.lifespans().of(run, instance);
        let created = |instance: &Instance| clock.of_use(run, (run.life(instance), instance.op()));
        let begun = held_from(&|instance| {
            uses(instance).map_or_else(|| created(instance), |uses| clock.of_use(run, uses.first))
        });
        let mut trend = judge(&begun, span);
        if evidence == Evidence::Uses {
            let idle = held_from(&|instance| {
                uses(instance).map_or(Nanos::ZERO, |uses| clock.of_use(run, uses.last))
            });
            // By the time that half of it is idle, a history has stopped growing, and a leak has not.
            let half_idle = idle
                .points()
                .iter()
                .find(|point| point.1 >= idle.peak() - idle.peak() / 2)
                .map_or(span.stop, |point| point.0);
            let idle = judge(&idle, span);
            trend = if begun.at(half_idle) >= begun.peak() - begun.peak() / 10 {
                let history = judge(&begun, Span::new(span.start, half_idle));
                match (history.verdict, trend.verdict) {
                    (Verdict::Leak, _) if half_idle > span.start + span.len() / 2 => {
                        Trend { verdict: Verdict::History, ..history }
                    }
                    (_, verdict) => Trend { verdict: verdict.max(Verdict::Sawtooth), ..trend },
                }
            } else {
                // Inputs that are made early and used up one by one grow idle, but do not grow.
                // A leak's last instance is made a little early too, if it serves as scratch first.
                let still_made =
                    trend.steps >= LEAK_STEPS && trend.span.stop >= span.stop - span.len() / 3;
                Trend {
                    verdict: if still_made {
                        idle.verdict
                    } else {
                        idle.verdict.max(trend.verdict)
                    },
                    ..idle
                }
            };
        }
        let in_time = |ticks: Span| Span::new(clock.time(ticks.start), clock.time(ticks.stop));
        Trend { span: in_time(trend.span), slope: (in_time(trend.slope.0), trend.slope.1), ..trend }
    }

    fn text_growth(&self, memory: MemoryIndex, series: &TextSeries) -> Growth {
        let evidence =
            if series.samples.is_empty() { Evidence::Allocations } else { Evidence::Samples };
        let trend =
            text_logs::trend(self, memory, series, least(self.occupancy()[memory].peak, evidence));
        self.verdict(memory, None, evidence, trend, &[])
    }

    /// Every verdict, the gravest and then the largest first.
    pub(crate) fn growth(&self) -> &[Growth] {
        self.figure::<Vec<Growth>>(Self::judge_growth)
    }

    fn judge_growth(&self) -> Vec<Growth> {
        let run = &self.run;
        let mut lines =
            FxHashMap::<(MemoryIndex, Evidence, Option<Cow<str>>), Vec<&Instance>>::default();
        for instance in run
            .instances()
            .take_while(|instance| instance.legion().is_some())
            .filter(|instance| instance.size > Bytes::ZERO)
        {
            let (evidence, op) = self
                .lifespans()
                .of(run, instance)
                .map_or((Evidence::Allocations, instance.op()), |uses| {
                    (Evidence::Uses, uses.last.1)
                });
            if let Some(memory) = instance.memory {
                lines.entry((memory, evidence, run.op_label(op))).or_default().push(instance);
            }
        }
        let of_line = |((memory, evidence, source), members): (
            (MemoryIndex, _, Option<Cow<str>>),
            Vec<&Instance>,
        )| {
            let node = run.machine.memories[memory]
                .node()
                .filter(|&node| run.node(node).is_some())
                .or(members[0].node());
            let clock = &self.lifespans().clocks
                [run.nodes.partition_point(|loaded| Some(loaded.id) < node)];
            let trend = self.line_trend(memory, evidence, &members, clock);
            self.verdict(memory, source.map(Cow::into_owned), evidence, trend, &members)
        };
        let mut all: Vec<_> = lines.into_par_iter().map(of_line).collect();
        let of_texts = run
            .machine
            .memories
            .par_iter()
            .enumerate()
            .map(|(at, memory)| (MemoryIndex::from(at), memory))
            .filter(|&(at, _)| self.occupancy()[at].peak > Bytes::ZERO);
        all.par_extend(
            of_texts.filter_map(|(at, memory)| Some(self.text_growth(at, memory.text()?))),
        );
        let order = |row: &Growth| (row.trend.verdict, -row.trend.bytes, row.memory, row.evidence);
        all.sort_by(|a, b| (order(a), &a.source).cmp(&(order(b), &b.source)));
        all
    }
}

pub const VERDICTS: TableKind =
    TableKind::whole("growth", "The leak verdict on a memory and a source line.", table);

fn table(profile: &Profile) -> Built {
    Table::<&Growth>::new()
        .memory(&profile.run, |row| row.memory)
        .column(
            "source",
            "The line of the last use, or else the task; null for a text log",
            |row| row.source.as_deref(),
        )
        .column("verdict", "`leak`, `history`, `growth`, `sawtooth`, `plateau` or `level`", |row| {
            row.trend.verdict.name()
        })
        .column("evidence", "`uses`, `allocations` (whose uses are unknown) or `samples`", |row| {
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
        .build(profile.growth())
}
