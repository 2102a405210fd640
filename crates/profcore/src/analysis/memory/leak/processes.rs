//! What of a recorded process's growth is the program's own. It is sampled from its birth, so its
//! imports, its first calls and Legion's pools all draw a climb that is no leak.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::LeakInputs;
use super::retained::NotLeakReason;
use super::trend::Trend;
use crate::link::{LogMetadata, Memory, TextSeries};
use crate::model::{Bytes, MemKind, MemoryIndex, Nanos, Span, TextKind, merge_spans};

/// A process that loads no code for this long is at work, whatever it does before and after.
const SETTLED: Nanos = Nanos::seconds(60);

/// The fastest that the profiler's records were seen to grow, in a second of small launches.
const FASTEST_BUFFERING: Bytes = Bytes::mib(12);

/// The most that first calls are taken to load. Those of cuPyNumeric 26.06 take about 200 MiB.
const FIRST_CALLS: Bytes = Bytes::mib(512);

/// What a finished profile tells of the job's time.
pub struct Phases {
    /// From the first line of the last node to start, to the end of all work.
    work: Span,
    /// Sorted and disjoint.
    first_calls: Vec<Span>,
}

impl Phases {
    /// None unless a recorded process can be placed beside a finished profile. No other run's
    /// verdicts wait for its wall time.
    pub fn of(inputs: &LeakInputs) -> Option<Self> {
        inputs
            .run
            .machine
            .memories
            .iter()
            .filter_map(Memory::text)
            .find(|text| is_process(text))?;
        let is_placed = inputs.run.log_metadata.iter().any(|head| head.zero_time.is_some());
        let nodes = (is_placed && inputs.is_complete).then(|| inputs.node_times)?;
        let spans = || nodes.iter().map(|node| node.span);
        let work = Span::between(
            spans().map(|span| span.start).max(),
            spans().map(|span| span.stop).max(),
        )?;
        let mut first_calls =
            nodes.iter().flat_map(|node| node.first_calls.iter().copied()).collect();
        merge_spans(&mut first_calls);
        Some(Self { work, first_calls })
    }

    /// Whether start-up or a first call falls between two samples.
    fn is_loading(&self, from: &Point, to: &Point) -> bool {
        let next = self.first_calls.partition_point(|span| span.stop <= from.time);
        from.time < self.work.start
            || self.first_calls.get(next).is_some_and(|span| span.start < to.time)
    }

    /// Without the exit of a process that ends with the work. Exit is no slower than start-up.
    fn before_exit<'a>(&self, points: &'a [Point]) -> &'a [Point] {
        let [first, .., last] = points else { return points };
        match last.time - self.work.stop <= self.work.start - first.time {
            true => &points[..points.partition_point(|point| point.time <= self.work.stop)],
            false => points,
        }
    }
}

#[derive(Clone, Copy)]
struct Point {
    time: Nanos,
    bytes: Bytes,
    code: Option<Bytes>,
}

/// Whether a library was loaded between two samples. A compiler inside the process adds code too,
/// but far more slowly.
fn loads_library(from: &Point, to: &Point) -> bool {
    let seconds = (to.time - from.time).as_f64() / 1e9;
    let added = to.code.zip(from.code).map(|(to, from)| to - from).unwrap_or_default();
    added.as_f64() >= Bytes::mib(1).as_f64() * seconds.max(1.0)
}

/// How long `points` last, and the most that they gain.
fn extent(points: &[Point]) -> (Nanos, Bytes) {
    let [first, .., last] = points else { return Default::default() };
    let most = points.iter().map(|point| point.bytes).max().unwrap_or_default();
    (last.time - first.time, most - first.bytes)
}

/// `points` without what they gain while loading. Earlier ones are raised, so that the last ones
/// keep their distance from a capacity.
fn without_loading(
    points: &[Point],
    is_loading: impl Fn(&Point, &Point) -> bool,
) -> Vec<(Nanos, Bytes)> {
    let mut samples: Vec<_> = points.iter().map(|at| (at.time, at.bytes)).collect();
    let mut loaded = Bytes::ZERO;
    for (at, pair) in points.windows(2).enumerate().rev() {
        if is_loading(&pair[0], &pair[1]) {
            loaded += (pair[1].bytes - pair[0].bytes).max(Bytes::ZERO);
        }
        samples[at].1 += loaded;
    }
    samples
}

/// Whether `work` takes less time and memory than the imports around it, which end at `imported`.
fn is_pause(points: &[Point], work: Range<usize>, imported: usize) -> bool {
    let last = work.end - 1;
    let before = extent(&points[..=work.start.min(imported)]);
    let after = extent(points.get(last..=imported).unwrap_or_default());
    // What follows the last import is no pause between imports, so it is work too.
    let (pause, rest) = (extent(&points[work]), extent(&points[imported.max(last)..]));
    pause.0 + rest.0 < SETTLED.min(before.0 + after.0) && pause.1 + rest.1 < before.1 + after.1
}

fn is_process(series: &TextSeries) -> bool {
    series.recorded && series.kind == Some(TextKind::Resident)
}

/// A recorded process.
pub struct Process {
    /// Its samples from the end of its start-up on, less what it gained in any later loading.
    pub at_work: Vec<(Nanos, Bytes)>,
    /// Whether its work is so short and so small that it may be only a pause between imports.
    may_be_importing: bool,
    life: Span,
    /// The earliest that it can have used a page of a pool.
    first_launch: Nanos,
}

impl Process {
    /// None if `series` is of anything else.
    ///
    /// Its work starts with the longest stretch in which it loads nothing.
    pub fn recorded(series: &TextSeries, phases: Option<&Phases>) -> Option<Self> {
        if !is_process(series) {
            return None;
        }
        // The profile tells nothing of a step of the job that ran before or after Legion.
        let life = series.span;
        let phases = phases.filter(|known| (life.start..=life.stop).contains(&known.work.start));
        let all: Vec<_> = (series.samples.iter())
            .filter_map(|at| Some(Point { time: at.time?, bytes: at.bytes?, code: at.code_bytes }))
            .collect();
        let points = phases.map_or(&all[..], |phases| phases.before_exit(&all));
        let is_profiled = |from: &_, to: &_| phases.is_some_and(|known| known.is_loading(from, to));
        let is_loading = |from: &_, to: &_| is_profiled(from, to) || loads_library(from, to);

        let stretches = || points.chunk_by(|from, to| !is_loading(from, to));
        let enough = stretches().map(|stretch| extent(stretch).0).max().unwrap_or_default();
        let is_work = |stretch: &&[Point]| extent(stretch).0 >= enough.min(SETTLED);
        let start: usize = stretches().take_while(|early| !is_work(early)).map(<[_]>::len).sum();
        let work = start..start + stretches().find(is_work).map_or(0, <[_]>::len);
        let at_work = without_loading(&points[start..], is_loading);

        let last_import = (points.windows(2)).rposition(|pair| {
            loads_library(&pair[0], &pair[1]) && !is_profiled(&pair[0], &pair[1])
        });
        let may_be_importing = last_import.is_some_and(|at| is_pause(points, work, at + 1));
        let first_launch = phases.map_or(life.start, |known| known.work.start);
        Some(Self { at_work, may_be_importing, life, first_launch })
    }

    /// Whether its life is so short and its climb so small that warming up could be all of it.
    pub fn climbs_little(&self, trend: &Trend) -> bool {
        self.life.len() < SETTLED && trend.bytes < Bytes::mib(256)
    }

    /// Why its climb may be no leak.
    pub fn excuse(
        &self,
        inputs: &LeakInputs,
        memory: MemoryIndex,
        trend: &Trend,
    ) -> Option<NotLeakReason> {
        // Imports take ever larger libraries, where a loop takes the same in each turn.
        let (live, span) = (&inputs.occupancy[memory].live, trend.span);
        let early = live.at(span.start + span.len() / 2) - live.at(span.start);
        let speeds_up = self.climbs_little(trend) && early < trend.bytes / 4;
        let filled = live.at(span.start) - live.at(self.first_launch) - FIRST_CALLS;
        match trend.bytes <= legions_part(inputs, span, filled.max(Bytes::ZERO)) {
            true => Some(NotLeakReason::LegionsOwn),
            false => (self.may_be_importing || speeds_up).then_some(NotLeakReason::StartUp),
        }
    }
}

/// The memory that the records in a node's profile have taken.
fn buffered(head: &LogMetadata) -> Bytes {
    /// Legate 25.07 and 26.06 grow by about 200 bytes for each record of their profiles.
    const RECORD: i64 = 400;
    Bytes::logged(head.file.records) * RECORD
}

/// The most memory that a node's records take during `span`, where its profile is not finished.
///
/// A profile that was written as the job went on shows their rate. One that was not shows nothing.
fn buffered_at_most(head: &LogMetadata, span: Span) -> Bytes {
    let per_nanosecond = match head.shutdown.filter(|&written| written > Nanos::ZERO) {
        Some(written) => buffered(head).as_f64() / written.as_f64(),
        None => FASTEST_BUFFERING.as_f64() / 1e9,
    };
    Bytes((per_nanosecond * span.len().as_f64()) as i64)
}

/// The most by which Legion itself makes a recorded process grow during `span`, at whose start
/// `filled` bytes of its pools are resident.
///
/// A pool's pages become resident as they are first used, and the profiler keeps records in memory:
/// all of them by default, and in Legate 26.06 up to half even where it is told to write them out. A
/// profile that is not finished tells only the limits of both, and cannot date the first calls.
fn legions_part(inputs: &LeakInputs, span: Span, filled: Bytes) -> Bytes {
    let run = inputs.run;

    let on_gpu = [MemKind::FRAMEBUFFER, MemKind::GPU_DYNAMIC].map(MemKind::name);
    let mut pools = FxHashMap::<_, Bytes>::default();
    for (memory, held) in run.machine.legion_memories().zip(inputs.occupancy.iter()) {
        let is_on_host = !on_gpu.iter().any(|kind| *kind == run.strings[memory.kind]);
        let Some((node, capacity)) =
            memory.node().zip(memory.static_capacity()).filter(|_| is_on_host)
        else {
            continue;
        };
        // An instance may be mapped long before it is written. Holes between later ones spread
        // them over more pages than they fill.
        let mapped = held.live.at(span.start);
        let touched = (mapped - filled).max(Bytes::ZERO) + (held.peak - mapped) * 2;
        *pools.entry(node).or_default() +=
            if inputs.is_complete { touched.min(capacity) } else { capacity };
    }
    let of_node = |head: &LogMetadata| {
        let buffer = match inputs.is_complete {
            true => buffered(head),
            false => FIRST_CALLS + buffered_at_most(head, span),
        };
        buffer + pools.get(&head.node).copied().unwrap_or_default()
    };
    // With no profile, Legate's log tells that there is a pool, and what the program held in it.
    let of_log = |(_, arrays): (_, MemoryIndex)| FIRST_CALLS + inputs.occupancy[arrays].peak * 2;
    let unprofiled = run.lone_legate_logs().filter(|_| run.log_metadata.is_empty()).map(of_log);
    run.log_metadata.iter().map(of_node).chain(unprofiled).max().unwrap_or_default()
}
