//! Which part of a recorded process's growth is the program's own.
//!
//! A recording samples a process from its birth. A healthy Legate program climbs by hundreds of MiB
//! as it imports libraries and first calls their functions, and then by more as it touches the pages
//! of Legion's pools and as the profiler keeps its records. That looks just like a leak.
//!
//! So the growth during loading is taken out of the samples, and a climb that remains is compared
//! with the most that Legion could have added. If arrays grow by 100 MiB and the profile has 100,000
//! records, that is 2 x 100 MiB + 38 MiB. A climb of 230 MiB is then `growth`, and 900 MiB a leak.

use rustc_hash::FxHashMap;

use super::text_logs::Point;
use super::{Growth, LeakInputs, NotLeakReason, PARAMETERS as SHARED, Trend, Verdict};
use crate::finding::Confidence;
use crate::link::{LogMetadata, Run, Sample, TextSeries};
use crate::model::{
    Bytes, MemKind, MemoryIndex, Nanos, Percent, Span, TextKind, merge_spans, parameters,
};

parameters! {
    /// A recorded process is loading a library if its code grows by this much between two samples,
    /// and by this much a second. A compiler inside the process adds code far more slowly.
    min_library: Bytes = Bytes::mib(1),
    /// A recorded process that loads nothing for this long is at work, whatever it loads later.
    /// Warming up could be all that it does if it lives for less than this time.
    short_life: Nanos = Nanos::seconds(60),
    /// That holds only if it also grows by less than this size. Its leak then has low confidence.
    max_warm_up: Bytes = Bytes::mib(256),
    /// It is only `growth` if the first half of that climb adds less than this share. Imports take
    /// ever larger libraries, where a loop takes the same in each iteration.
    min_early_growth: Percent = Percent(25),
    /// First calls load at most this much. Those of cuPyNumeric 26.06 take about 200 MiB.
    first_calls: Bytes = Bytes::mib(512),
    /// Arrays touch up to this many times their size in a pool, since there are holes between them.
    pool_spread: i64 = 2,
    /// The profiler keeps at most this much for each record. Legate 25.07 and 26.06 keep about half.
    record_size: Bytes = Bytes(400),
    /// An unfinished profile that was not written as the job went on does not show its records. They
    /// are taken to grow by this much a second, the fastest that was seen in a loop of small launches.
    records_per_second: Bytes = Bytes::mib(12),
}

/// When a job with a finished profile was starting, loading and working.
pub struct Phases {
    /// From the first line of the last node to start, to the end of all work.
    work: Span,
    /// Sorted and disjoint.
    first_calls: Vec<Span>,
}

impl Phases {
    /// None unless the profile is finished and shares a clock with the samples.
    pub fn of(inputs: &LeakInputs) -> Option<Self> {
        let has_clock = inputs.run.log_metadata.iter().any(|log| log.zero_time.is_some());
        let nodes = (has_clock && inputs.is_complete).then_some(inputs.node_times)?.iter();
        let start = nodes.clone().map(|node| node.span.start).max();
        let work = Span::between(start, nodes.clone().map(|node| node.span.stop).max())?;
        let mut first_calls = nodes.flat_map(|node| node.first_calls.iter().copied()).collect();
        merge_spans(&mut first_calls);
        Some(Self { work, first_calls })
    }

    /// Whether start-up or a first call falls between two moments.
    fn is_loading(&self, from: Nanos, to: Nanos) -> bool {
        let next = self.first_calls.partition_point(|span| span.stop <= from);
        from < self.work.start || self.first_calls.get(next).is_some_and(|span| span.start < to)
    }

    /// When a process with this `life` stops working. One that outlives Legion's work by more than
    /// its start-up took is not just exiting, and works to its end.
    fn end_of_work(&self, life: Span) -> Nanos {
        let only_exits = life.stop - self.work.stop <= self.work.start - life.start;
        if only_exits { self.work.stop } else { life.stop }
    }
}

#[derive(Clone, Copy)]
struct Reading {
    time: Nanos,
    bytes: Bytes,
    /// The size of the loaded libraries' code, which only Linux tells.
    code: Option<Bytes>,
}

/// A recorded process.
pub struct Process {
    /// Its samples from the end of its start-up on, less what it gained in any later loading.
    pub at_work: Vec<Point>,
    life: Span,
    /// The earliest that it can have used a page of a pool.
    first_launch: Nanos,
}

impl Process {
    /// None if `series` is of anything else.
    pub fn recorded(series: &TextSeries, phases: Option<&Phases>) -> Option<Self> {
        if !series.recorded || series.kind != Some(TextKind::Resident) {
            return None;
        }
        // The profile tells nothing of a step of the job that ran before or after Legion.
        let life = series.span;
        let phases = phases.filter(|known| (life.start..=life.stop).contains(&known.work.start));
        let end = phases.map_or(life.stop, |known| known.end_of_work(life));
        let reading =
            |at: &Sample| Some(Reading { time: at.time?, bytes: at.bytes?, code: at.code_bytes });
        let readings: Vec<_> =
            series.samples.iter().filter_map(reading).filter(|at| at.time <= end).collect();
        let is_loading = |from: &Reading, to: &Reading| {
            phases.is_some_and(|known| known.is_loading(from.time, to.time))
                || loads_library(from, to)
        };
        let at_work = without_loading(after_start_up(&readings, is_loading), is_loading);
        Some(Self {
            at_work,
            life,
            first_launch: phases.map_or(life.start, |known| known.work.start),
        })
    }

    /// Whether its life is so short and its climb so small that warming up could be all of it.
    pub fn may_be_warming_up(&self, trend: &Trend) -> bool {
        self.life.len() < PARAMETERS.short_life && trend.bytes < PARAMETERS.max_warm_up
    }

    /// Why its climb may be no leak.
    pub fn not_leak_reason(
        &self,
        inputs: &LeakInputs,
        memory: MemoryIndex,
        trend: &Trend,
    ) -> Option<NotLeakReason> {
        let (live, span) = (&inputs.occupancy[memory].live, trend.span);
        let touched = live.at(span.start) - live.at(self.first_launch) - PARAMETERS.first_calls;
        if trend.bytes <= most_of_legion(inputs, span, touched.max(Bytes::ZERO)) {
            return Some(NotLeakReason::LegionsOwn);
        }
        let early = live.at(span.start + span.len() / 2) - live.at(span.start);
        let speeds_up = early < PARAMETERS.min_early_growth.of(trend.bytes);
        (speeds_up && self.may_be_warming_up(trend)).then_some(NotLeakReason::StartUp)
    }
}

/// Makes `growth` of the leaks of helpers, such as a mesher or a compiler: processes that live
/// briefly, and exit long before one that was already running. Such a life may be all start-up.
///
/// Outside a recording the other process may be of another job, and the short one a job that its leak
/// killed. A leak in many steps therefore stands there.
pub fn excuse_helpers(run: &Run, all: &mut [Growth]) {
    let process = |row: &Growth| {
        let series = run.machine.memories[row.memory].text();
        series.filter(|it| it.clocked && it.kind == Some(TextKind::Resident))
    };
    // Each start, with the last exit of the processes that had started by then.
    let mut lives: Vec<_> = all.iter().filter_map(process).map(|series| series.span).collect();
    lives.sort_by_key(|life| life.start);
    for at in 1..lives.len() {
        lives[at].stop = lives[at].stop.max(lives[at - 1].stop);
    }
    for row in all.iter_mut().filter(|row| row.trend.verdict == Verdict::Leak) {
        let Some(&TextSeries { span: life, recorded, .. }) = process(row) else { continue };
        let last_exit = lives[lives.partition_point(|other| other.start <= life.start) - 1].stop;
        if life.len() < PARAMETERS.short_life.min(SHARED.late_part.of(last_exit - life.start))
            && (recorded || row.trend.steps < SHARED.many_steps)
        {
            row.trend.verdict = Verdict::Growth;
            (row.reason, row.confidence) = (Some(NotLeakReason::ShortLived), Confidence::Low);
        }
    }
}

fn loads_library(from: &Reading, to: &Reading) -> bool {
    let seconds = (to.time - from.time).as_f64() / 1e9;
    let added = to.code.zip(from.code).map(|(to, from)| to - from).unwrap_or_default();
    added.as_f64() >= PARAMETERS.min_library.as_f64() * seconds.max(1.0)
}

/// The readings from the start of the first long time in which nothing is loaded, or else the longest.
fn after_start_up(
    readings: &[Reading],
    is_loading: impl Fn(&Reading, &Reading) -> bool,
) -> &[Reading] {
    let quiet = readings.chunk_by(|from, to| !is_loading(from, to)).rev();
    let length = |part: &[Reading]| part[part.len() - 1].time - part[0].time;
    let longest = quiet.max_by_key(|part| length(part).min(PARAMETERS.short_life));
    let start = longest.map_or(0, |part| readings.partition_point(|at| at.time < part[0].time));
    &readings[start..]
}

/// The sizes without what they gain while loading. The earlier ones are raised, so that the last
/// ones keep their distance from a capacity.
fn without_loading(
    readings: &[Reading],
    is_loading: impl Fn(&Reading, &Reading) -> bool,
) -> Vec<Point> {
    let mut points: Vec<_> = readings.iter().map(|at| (at.time, at.bytes)).collect();
    let mut loaded = Bytes::ZERO;
    for (at, pair) in readings.windows(2).enumerate().rev() {
        if is_loading(&pair[0], &pair[1]) {
            loaded += (pair[1].bytes - pair[0].bytes).max(Bytes::ZERO);
        }
        points[at].1 += loaded;
    }
    points
}

/// The most by which Legion itself makes a process grow during `span`, at whose start `touched`
/// bytes of its pools are already resident.
fn most_of_legion(inputs: &LeakInputs, span: Span, touched: Bytes) -> Bytes {
    let run = inputs.run;
    if run.log_metadata.is_empty() {
        // With no profile, Legate's own log tells that there is a pool, and what was held in it.
        let held = run.lone_legate_logs().map(|(_, arrays)| inputs.occupancy[arrays].peak).max();
        return held
            .map_or(Bytes::ZERO, |held| PARAMETERS.first_calls + held * PARAMETERS.pool_spread);
    }
    let on_gpu = [MemKind::FRAMEBUFFER, MemKind::GPU_DYNAMIC].map(MemKind::name);
    let mut pools = FxHashMap::<_, Bytes>::default();
    for (memory, held) in run.machine.legion_memories().zip(inputs.occupancy.iter()) {
        if let Some((node, capacity)) = memory.node().zip(memory.static_capacity())
            && !on_gpu.iter().any(|kind| *kind == run.strings[memory.kind])
        {
            // An instance may be mapped long before it is written.
            let mapped = held.live.at(span.start);
            let pages =
                (mapped - touched).max(Bytes::ZERO) + (held.peak - mapped) * PARAMETERS.pool_spread;
            *pools.entry(node).or_default() +=
                if inputs.is_complete { pages.min(capacity) } else { capacity };
        }
    }
    let of_node = |log: &LogMetadata| {
        let records = Bytes::logged(log.file.records) * PARAMETERS.record_size.0;
        // An unfinished profile cannot date the first calls, and shows at most the records' rate.
        let rate = match log.shutdown.filter(|&written| written > Nanos::ZERO) {
            Some(written) => records.as_f64() / written.as_f64(),
            None => PARAMETERS.records_per_second.as_f64() / 1e9,
        };
        let unfinished = PARAMETERS.first_calls + Bytes((rate * span.len().as_f64()) as i64);
        let pool = pools.get(&log.node).copied().unwrap_or_default();
        pool + if inputs.is_complete { records } else { unfinished }
    };
    run.log_metadata.iter().map(of_node).max().unwrap_or_default()
}
