//! Which part of a recorded process's growth is a leak.
//!
//! Much else makes a resident size climb, and each has evidence of its own:
//!
//! - The pages of mapped files are counted apart, and are left out.
//! - Imports and Legate's first calls load code. The growth during those is left out.
//! - A block that is filled slowly was allocated before, so the allocated size stays level.
//! - Legion touches the pages of its pools, and its profiler keeps records. If arrays grow by 100 MiB
//!   and there are 100,000 records, that is at most 2 x 100 MiB + 38 MiB.

use rustc_hash::FxHashMap;

use super::text_logs::Point;
use super::{Growth, LeakInputs, NotLeakReason, PARAMETERS as SHARED, Trend};
use crate::link::{LogMetadata, Run, Sample, TextSeries};
use crate::model::statistics::{Middle, median};
use crate::model::{
    Bins, Bytes, MemKind, Nanos, Percent, Span, Steps, TextKind, merge_spans, parameters,
};

parameters! {
    /// A recorded process is loading a library if its code grows by this much between two samples,
    /// and by this much a second. A compiler inside the process adds code far more slowly.
    min_library: Bytes = Bytes::mib(1),
    /// A recorded process that loads nothing for this long is at work, whatever it loads later.
    /// Warming up could be all that it does if it lives for less than this time.
    short_life: Nanos = Nanos::seconds(60),
    /// That holds only if it also grows by less than this size, and runs new code in each quarter
    /// of its climb, as a compiler does.
    max_warm_up: Bytes = Bytes::mib(256),
    /// Where a recording does not tell that, the first half of the climb must add less than this share.
    /// Imports take ever larger libraries, where a loop takes the same in each iteration.
    min_early_growth: Percent = Percent(25),
    /// A climb fills a block if this share of it goes into memory that was allocated before.
    min_filled: Percent = Percent(50),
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

/// One of the sizes in a sample.
pub type Size = fn(&Sample) -> Option<Bytes>;

/// The resident size without mapped files, where a recording tells those.
pub const OWN: Size = |at| Some(at.bytes? - at.file_bytes.unwrap_or_default());

/// A recorded process, or a host's shared memory.
pub struct Process<'a> {
    /// From the end of its start-up to the end of its work.
    samples: &'a [Sample],
    phases: Option<&'a Phases>,
    series: &'a TextSeries,
}

impl<'a> Process<'a> {
    /// None if `series` is of anything else.
    pub fn recorded(series: &'a TextSeries, phases: Option<&'a Phases>) -> Option<Self> {
        series
            .kind
            .filter(|it| series.recorded && [TextKind::Resident, TextKind::Shared].contains(it))?;
        // The profile tells nothing of a step of the job that ran before or after Legion.
        let life = series.span;
        let phases = phases.filter(|known| (life.start..=life.stop).contains(&known.work.start));
        let end = phases.map_or(life.stop, |known| known.end_of_work(life));
        let all = Self { samples: &series.samples, phases, series };
        let samples = all.during(Span::new(life.start, end));
        // Start-up ends with the first long time in which nothing is loaded, or else the longest.
        let quiet = samples.chunk_by(|from, to| !all.is_loading(from, to)).rev();
        let length = |part: &[Sample]| time(&part[part.len() - 1]) - time(&part[0]);
        let longest = quiet.max_by_key(|part| length(part).min(PARAMETERS.short_life));
        let start = longest.map_or(life.start, |part| time(&part[0]));
        Some(Self { samples: all.during(Span::new(start, end)), ..all })
    }

    fn during(&self, span: Span) -> &'a [Sample] {
        let until = &self.samples[..self.samples.partition_point(|at| time(at) <= span.stop)];
        &until[until.partition_point(|at| at.time < Some(span.start))..]
    }

    fn is_loading(&self, from: &Sample, to: &Sample) -> bool {
        let seconds = (time(to) - time(from)).as_f64() / 1e9;
        let code =
            to.code_bytes.zip(from.code_bytes).map_or(0.0, |(to, from)| (to - from).as_f64());
        code >= PARAMETERS.min_library.as_f64() * seconds.max(1.0)
            || self.phases.is_some_and(|known| known.is_loading(time(from), time(to)))
    }

    /// One `size` while it works, without what that gains while loading. The earlier points are
    /// raised, so that the last ones keep their distance from a capacity.
    pub fn at_work(&self, size: Size) -> Vec<Point> {
        let known: Vec<_> = self.samples.iter().filter_map(|at| Some((at, size(at)?))).collect();
        let mut points: Vec<_> = known.iter().map(|&(at, size)| (time(at), size)).collect();
        let mut loaded = Bytes::ZERO;
        for (at, pair) in known.windows(2).enumerate().rev() {
            let ((from, before), (to, after)) = (pair[0], pair[1]);
            if self.is_loading(from, to) {
                loaded += (after - before).max(Bytes::ZERO);
            }
            points[at].1 += loaded;
        }
        points
    }

    /// Whether its life is so short and its climb so small that warming up could be all of it.
    fn is_young(&self, trend: &Trend) -> bool {
        self.series.span.len() < PARAMETERS.short_life && trend.bytes < PARAMETERS.max_warm_up
    }

    /// Whether it is that young, in a recording that lacks the evidence to rule a warm-up out.
    pub fn may_be_warming_up(&self, trend: &Trend) -> bool {
        self.is_young(trend) && self.samples.iter().all(|at| at.virtual_bytes.is_none())
    }

    /// Whether what it has allocated and not written to shrinks as its size climbs. The medians of
    /// the climb's halves lie half of it apart, and temporaries add to both sizes alike.
    pub fn fills_block(&self, trend: &Trend) -> bool {
        let shrinks = |unwritten: Size| {
            let halves = Bins::new(trend.span, 2);
            let mut medians = halves.iter().map(|half| {
                median(
                    &mut Vec::from_iter(self.during(half).iter().filter_map(unwritten)),
                    Middle::Lower,
                )
            });
            Some(medians.next()?? - medians.next()?? >= PARAMETERS.min_filled.of(trend.bytes) / 2)
        };
        // The address space lacks what a thread's heap grows by, and the data lacks shared memory.
        shrinks(|at| Some(at.virtual_bytes? - OWN(at)?)) == Some(true)
            && shrinks(|at| Some(at.data_bytes? - OWN(at)?)) != Some(false)
    }

    /// Whether Legion or a warm-up explains its climb.
    pub fn not_leak_reason(&self, inputs: &LeakInputs, trend: &Trend) -> Option<NotLeakReason> {
        let (span, samples) = (trend.span, &self.series.samples);
        let gain = |size: Size, span: Span| {
            let at =
                |moment| size(samples[..samples.partition_point(|at| time(at) <= moment)].last()?);
            at(span.stop).unwrap_or_default() - at(span.start).unwrap_or_default()
        };
        // No page of a pool is used before the first launch.
        let first_launch = self.phases.map_or(self.series.span.start, |known| known.work.start);
        let earlier = gain(|at| at.bytes, Span::new(first_launch.min(span.start), span.start));
        let touched = (earlier - PARAMETERS.first_calls).max(Bytes::ZERO);
        let is_process = self.series.kind == Some(TextKind::Resident);
        if is_process && trend.bytes <= most_of_legion(inputs, span, touched) {
            return Some(NotLeakReason::LegionsOwn);
        }
        let early = gain(OWN, Span::new(span.start, span.start + span.len() / 2));
        let code: Size = |at| Some(at.code_bytes? + at.file_bytes.unwrap_or_default());
        let speeds_up = early < PARAMETERS.min_early_growth.of(trend.bytes);
        let runs_new_code = Bins::new(span, 4).iter().all(|part| gain(code, part) > Bytes::ZERO);
        let warms_up =
            runs_new_code && self.is_young(trend) || speeds_up && self.may_be_warming_up(trend);
        (is_process && warms_up).then_some(NotLeakReason::StartUp)
    }
}

fn time(sample: &Sample) -> Nanos {
    sample.time.unwrap_or_default()
}

/// What the `processes` that are running add to the job's `total`. Each counts with its last size
/// throughout, so this rises only if more of them start than end.
pub fn running(total: &TextSeries, processes: &[&TextSeries]) -> Vec<Point> {
    let sized = |process: &&TextSeries| {
        let last = |size: Size| process.samples.iter().rev().find_map(size);
        let life = Span::new(process.span.start, process.span.stop + Nanos::TICK);
        Some((life, last(|at| at.proportional_bytes).or_else(|| last(OWN))?))
    };
    let running = Steps::from_spans(processes.iter().filter_map(sized));
    total.samples.iter().map(|at| (time(at), running.at(time(at)))).collect()
}

/// Makes `growth` of the leaks of helpers, such as a mesher or a compiler: processes that live
/// briefly, and exit long before one that was already running. Such a life may be all start-up.
///
/// A pool that replaces its workers has more of them later, and the last end with the job. So a brief
/// life is excused as well if an earlier process of that program was, with a like climb.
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
    let mut leaks: Vec<_> = all
        .iter_mut()
        .filter(|row| row.is_leak())
        .filter_map(|row| Some((process(row)?, row)))
        .collect();
    leaks.sort_by_key(|(series, _)| series.span.start);
    let mut excused = FxHashMap::<_, Bytes>::default();
    for (TextSeries { span: life, recorded, subject, .. }, row) in leaks {
        let last_exit = lives[lives.partition_point(|other| other.start <= life.start) - 1].stop;
        let is_replacement = excused.get(subject).is_some_and(|&it| it >= row.trend.bytes / 2);
        let since = if is_replacement { lives[0].start } else { life.start };
        if life.len() < PARAMETERS.short_life.min(SHARED.late_part.of(last_exit - since))
            && (*recorded || row.trend.steps < SHARED.many_steps)
        {
            excused.insert(subject, row.trend.bytes);
            row.excuse(Some(NotLeakReason::ShortLived));
        }
    }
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
