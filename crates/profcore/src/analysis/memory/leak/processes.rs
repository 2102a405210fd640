//! Which part of a recorded process's growth is a leak.
//!
//! Much else makes a resident size climb, and each has evidence of its own:
//!
//! - The pages of mapped files are counted apart, and are left out.
//! - Imports and Legate's first calls load code. The growth during those is left out.
//! - A block that is filled slowly was allocated before, so the allocated size stays level.
//! - Each new thread of a pool brings a stack, a heap and its own temporaries.
//! - Legion touches the pages of its pools, and its profiler keeps records. If arrays grow by 100 MiB
//!   and there are 100,000 records, that is at most 2 x 100 MiB + 38 MiB.

use rustc_hash::FxHashMap;

use super::series::Series;
use super::trend::{Point, Trend};
use super::{Doubt, Evidence, Growth, LeakInputs, PARAMETERS as SHARED};
use crate::finding::Confidence;
use crate::link::{LogMetadata, Sample, TextSeries};
use crate::model::{
    Bins, Bytes, Error, MemKind, Nanos, Percent, Span, Steps, TextKind, merge_spans, parameters,
};

parameters! {
    /// A recorded process is loading a library if its code grows by this much between two samples,
    /// and by this much a second. A compiler inside the process adds code far more slowly.
    min_library: Bytes = Bytes::mib(1),
    /// A recorded process that loads nothing for this long is at work, whatever it loads later.
    /// Warming up could be all that it does if it lives for less than this time.
    short_life: Nanos = Nanos::seconds(60),
    /// A compiler, which runs new code in each quarter of its climb, warms up by less than this size.
    max_warm_up: Bytes = Bytes::mib(256),
    /// Python's modules and an allocator's lists show no new code. They add less than this share of
    /// the process, and less than `always_enough`.
    max_quiet_warm_up: Percent = Percent(25),
    /// A pool starts at most this many threads, as Python's does by default. More are a leak.
    max_pool: u32 = 32,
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

/// When a job with a finished profile was working, and when it made its first calls.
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
}

/// One of the sizes in a sample.
type Size = fn(&Sample) -> Option<Bytes>;

/// The resident size without mapped files, where a recording tells those.
const OWN: Size = |at| Some(at.bytes? - at.file_bytes.unwrap_or_default());

/// A recorded process, or a host's shared memory.
pub struct Process<'a> {
    /// From the end of its start-up to the end of its work.
    pub samples: &'a [Sample],
    phases: Option<&'a Phases>,
    series: &'a TextSeries,
}

impl<'a> Process<'a> {
    /// None if `series` is of anything else.
    pub fn recorded(series: &'a TextSeries, phases: Option<&'a Phases>) -> Option<Self> {
        let (life, kinds) = (series.span, [TextKind::Resident, TextKind::Shared]);
        series.kind.filter(|kind| series.recorded && kinds.contains(kind))?;
        // The profile tells nothing of a step of the job that ran before or after Legion.
        let phases = phases.filter(|known| (life.start..=life.stop).contains(&known.work.start));
        // One that outlives Legion's work by more than its start-up took works to its own end.
        let only_exits = |work: &Span| life.stop - work.stop <= work.start - life.start;
        let end = phases.map(|known| known.work).filter(only_exits).unwrap_or(life).stop;
        let all = Self { samples: &series.samples, phases, series };
        // Start-up ends with the first long time in which nothing is loaded, or else the longest.
        let samples = all.during(Span::new(life.start, end));
        let quiet = samples.chunk_by(|from, to| !all.is_loading(from, to)).rev();
        let length = |part: &[Sample]| time(&part[part.len() - 1]) - time(&part[0]);
        let longest = quiet.max_by_key(|part| length(part).min(PARAMETERS.short_life));
        let start = longest.map_or(life.start, |part| time(&part[0]));
        Some(Self { samples: all.during(Span::new(start, end)), ..all })
    }

    /// Judges the memory that it has written to, and the address space that it has not.
    pub fn judge(&self, series: Series, has_gpu: bool) -> Result<Growth, Error> {
        let judge = |size: Size| -> Result<Growth, Error> {
            let mut row = series.judge(&self.at_work(size));
            if row.is_leak() && self.series.kind == Some(TextKind::Resident) {
                self.add_doubts(&mut row, series.inputs)?;
            }
            Ok(row)
        };
        let mut own = judge(OWN)?;
        if own.is_leak() && self.fills_block(own.trend) {
            own.doubt(Doubt::FillsBlock, true);
            // It may leak as well.
            return Ok(Some(judge(|at| at.data_bytes)?).filter(Growth::is_leak).unwrap_or(own));
        }
        // A GPU's allocations take address space too, but are not among the process's data.
        let unwritten = judge(match has_gpu {
            true => |at| Some(at.data_bytes? - OWN(at)?),
            false => |at| Some(at.virtual_bytes? - at.bytes?),
        })?;
        // A leak of written pages ends a job first, unless they are only the start of each mapping.
        let leads =
            !own.is_leak() || own.trend.bytes < unwritten.trend.bytes.min(SHARED.always_enough);
        // Libraries reserve much as they start, so only a regular leak counts.
        if unwritten.is_leak() && unwritten.confidence() > Confidence::Low && leads {
            return Ok(Growth { evidence: Evidence::AddressSpace, ..unwritten });
        }
        let mut files = judge(|at| at.file_bytes)?;
        let is_of_files = files.is_leak() && !own.grows();
        files.doubt(Doubt::MappedFile, true);
        Ok(if is_of_files { files } else { own })
    }

    fn during(&self, span: Span) -> &'a [Sample] {
        let until = &self.samples[..self.samples.partition_point(|at| time(at) <= span.stop)];
        &until[until.partition_point(|at| at.time < Some(span.start))..]
    }

    fn is_loading(&self, from: &Sample, to: &Sample) -> bool {
        let seconds = (time(to) - time(from)).as_f64() / 1e9;
        let code = to.code_bytes.unwrap_or_default() - from.code_bytes.unwrap_or(Bytes::MAX);
        code.as_f64() >= PARAMETERS.min_library.as_f64() * seconds.max(1.0)
            || self.phases.is_some_and(|known| known.is_loading(time(from), time(to)))
    }

    /// One `size` while it works, without what that gains while loading. The earlier points are
    /// raised, so that the last ones keep their distance from a capacity.
    fn at_work(&self, size: Size) -> Vec<Point> {
        let known: Vec<_> = self.samples.iter().filter_map(|at| Some((at, size(at)?))).collect();
        let mut points: Vec<_> = known.iter().map(|&(at, size)| (time(at), size)).collect();
        let mut loaded = Bytes::ZERO;
        for (at, pair) in known.windows(2).enumerate().rev() {
            if self.is_loading(pair[0].0, pair[1].0) {
                loaded += (pair[1].1 - pair[0].1).max(Bytes::ZERO);
            }
            points[at].1 += loaded;
        }
        points
    }

    /// Whether it allocates little while it writes the last 75% of its climb. The least that it has
    /// allocated in a quarter of that time leaves the temporaries out.
    fn fills_block(&self, Trend { span, bytes, rate, .. }: Trend) -> bool {
        let time = rate.map_or(span.len(), |rate| Nanos((bytes.as_f64() / rate) as i64));
        let span = Span::new(span.stop - time.min(span.len()) * 3 / 4, span.stop);
        let stays = |allocated: Size| {
            let least = |part| self.during(part).iter().filter_map(allocated).min();
            let mut quarters = Bins::new(span, 4).iter().map(least);
            let first = quarters.next()??;
            Some(quarters.last()?? - first < bytes / 4)
        };
        // The address space lacks what a thread's heap grows by, and the data lacks shared memory.
        stays(|at| at.virtual_bytes) == Some(true) && stays(|at| at.data_bytes) != Some(false)
    }

    /// Notes whether Legion, a warm-up or new threads explain a climb.
    fn add_doubts(&self, row: &mut Growth, inputs: &LeakInputs) -> Result<(), Error> {
        let (Trend { span, bytes, rate, .. }, samples) = (row.trend, &self.series.samples);
        let at = |moment| samples[..samples.partition_point(|at| time(at) <= moment)].last();
        let gain = |size: Size, Span { start, stop }: Span| {
            let [from, to] = [start, stop].map(|it| at(it).and_then(size).unwrap_or_default());
            to - from
        };

        // No page of a pool is used before the first launch.
        let first_launch = self.phases.map_or(self.series.span.start, |known| known.work.start);
        let earlier = gain(|at| at.bytes, Span::new(first_launch.min(span.start), span.start));
        let touched = (earlier - PARAMETERS.first_calls).max(Bytes::ZERO);
        row.doubt(Doubt::LegionsOwn, bytes <= most_of_legion(inputs, span, touched)?);

        let code: Size = |at| Some(at.code_bytes? + at.file_bytes.unwrap_or_default());
        let runs_new_code = Bins::new(span, 4).iter().all(|it| gain(code, it) > Bytes::ZERO);
        let quiet = PARAMETERS.max_quiet_warm_up.of(inputs.occupancy[row.memory].live.peak);
        // Where the code is unknown, imports tell by taking ever larger libraries.
        let speeds_up = rate > Some(1.5 * bytes.as_f64() / span.len().as_f64());
        let is_brief = self.during(span).len() < SHARED.many_rises;
        let loads = is_brief || runs_new_code || speeds_up && samples[0].virtual_bytes.is_none();
        let most = if loads { PARAMETERS.max_warm_up } else { quiet.min(SHARED.always_enough) };
        row.doubt(Doubt::StartUp, self.series.span.len() < PARAMETERS.short_life && bytes < most);

        let most = |part| self.during(part).iter().filter_map(|at| at.threads).max();
        let threads: Vec<_> = Bins::new(span, 3).iter().filter_map(most).collect();
        let first = at(span.start).and_then(|at| at.threads).unwrap_or(0);
        let is_pool = threads.last() <= Some(&(first + PARAMETERS.max_pool));
        let doubt = if is_pool { Doubt::NewThreads } else { Doubt::ManyThreads };
        row.doubt(doubt, matches!(threads[..], [a, b, c] if a < b && b < c));
        Ok(())
    }
}

pub fn time(sample: &Sample) -> Nanos {
    sample.time.unwrap_or_default()
}

/// What the `processes` that are running add to the job's `total`. Each counts with its last size
/// throughout, so this rises only if more of them start than end.
pub fn running(total: &[Point], processes: &[&TextSeries]) -> Vec<Point> {
    let sized = |process: &&TextSeries| {
        let last = |size: Size| process.samples.iter().rev().find_map(size);
        let life = Span::new(process.span.start, process.span.stop + Nanos::TICK);
        Some((life, last(|at| at.proportional_bytes).or_else(|| last(OWN))?))
    };
    let running = Steps::from_spans(processes.iter().filter_map(sized));
    total.iter().map(|&(time, _)| (time, running.at(time))).collect()
}

/// Whether a process is a helper, such as a mesher or a worker that its pool replaces: it lives
/// briefly, within the far longer life of one of the `others`. Such a life may be all start-up.
///
/// Outside a recording the other process may be of another job, and the short one a job that its leak
/// killed. A leak with many rises therefore stands there.
pub fn is_helper(process: &TextSeries, row: &Growth, others: &[&TextSeries]) -> bool {
    let life = process.span;
    let outlives = |other: Span| other.encloses(life) && life.len() < other.len() / 3;
    (process.recorded || process.clocked && row.trend.rises < SHARED.many_rises)
        && life.len() < PARAMETERS.short_life
        && others.iter().any(|other| outlives(other.span))
}

/// The most by which Legion itself makes a process grow during `span`, at whose start `touched`
/// bytes of its pools are already resident.
fn most_of_legion(inputs: &LeakInputs, span: Span, touched: Bytes) -> Result<Bytes, Error> {
    let (run, mut pools) = (inputs.run, FxHashMap::<_, Bytes>::default());
    let on_gpu = [MemKind::FRAMEBUFFER, MemKind::GPU_DYNAMIC].map(MemKind::name);
    for (memory, held) in run.machine.legion_memories().zip(inputs.occupancy.iter()) {
        if let Some((node, capacity)) = memory.node().zip(memory.static_capacity())
            && !on_gpu.iter().any(|kind| *kind == run.strings[memory.kind])
        {
            // An instance may be mapped long before it is written.
            let mapped = held.live.during(Span::at(span.start), &run.nodes.blobs)?.at(span.start);
            let pages = (mapped - touched).max(Bytes::ZERO)
                + (held.live.peak - mapped) * PARAMETERS.pool_spread;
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
    // With no profile, Legate's own log tells that there is a pool, and what was held in it.
    let logged = run.lone_legate_logs().map(|(_, arrays)| inputs.occupancy[arrays].live.peak).max();
    let logged = logged.map(|held| PARAMETERS.first_calls + held * PARAMETERS.pool_spread);
    Ok(run.log_metadata.iter().map(of_node).max().or(logged).unwrap_or_default())
}
