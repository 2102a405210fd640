//! Whether memory leaks, how fast, how sure that is, and who holds it.
//!
//! Each kind of evidence is turned into a floor, and `trend` tells whether that keeps rising. The
//! evidence then adds its `doubts`, which decide the verdict and the confidence.
//!
//! | Evidence | Read by | Its floor comes from |
//! |---|---|---|
//! | Arrays and instances | `allocations`, or `legate_log` in an unfinished run | `retained` |
//! | Processes, GPUs and RMM's log | `text_logs` and `processes` | `series` |
//! | Variables, and lines of the heap | `variables` and `heap`, as `parts` of those | `series` |
//!
//! Add a condition only if a real run is misjudged without it, and add that run to
//! `tests/cases/leaks`.

mod allocations;
mod doubts;
pub(crate) mod heap;
mod legate_log;
mod parts;
mod processes;
mod retained;
mod series;
mod text_logs;
mod trend;
mod variables;
mod verdict;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

pub use doubts::Doubt;
pub use verdict::{Evidence, Full, Growth, Pace, Verdict};

use super::cached::Cached;
use super::occupancy::Occupancies;
use super::uses::Uses;
use crate::Profile;
use crate::analysis::TableKind;
use crate::analysis::time::steps::RunSteps;
use crate::analysis::time::wall_time::NodeTime;
use crate::legate::arrays;
use crate::link::{ProcessHeap, Run};
use crate::model::{
    Bytes, Error, List, MemoryIndex, Nanos, Parameter, Percent, Side, Span, parameters,
};
use crate::table::columns::{FULL_STEP, RATE, SAMPLE_RATE, STEP_RATE, UNTIL_FULL};
use crate::table::{Built, Table};

parameters! {
    /// A leak rises this many separate times. Many healthy programs have 3 or 4 stages that each keep
    /// something.
    min_rises: usize = 5,
    /// A leak with fewer rises than this gets a lower confidence.
    many_rises: usize = 10,
    /// Growth under this share of the memory's peak is too small to report.
    min_growth: Percent = Percent(1),
    /// So is growth under this size, such as a list of scalars.
    negligible: Bytes = Bytes::kib(64),
    /// For samples it is this size, since they include the allocator's own bookkeeping.
    negligible_in_samples: Bytes = Bytes::mib(1),
    /// Growth of this size always counts, so that a short run shows a leak beside large arrays.
    always_enough: Bytes = Bytes::mib(16),
    /// Growth goes on to the end if it reaches into this last part of the work.
    late_part: Percent = Percent(33),
}

/// Those of each module.
pub const ALL_PARAMETERS: &[fn() -> Vec<Parameter>] = &[
    parameters,
    trend::parameters,
    retained::parameters,
    legate_log::parameters,
    series::parameters,
    text_logs::parameters,
    processes::parameters,
    parts::parameters,
    variables::parameters,
    heap::parameters,
];

/// The most that each memory held.
pub type Peaks = List<MemoryIndex, Bytes>;

/// The measurements of the whole run that verdicts rest on.
pub struct LeakInputs<'a> {
    pub run: &'a Run,
    pub occupancy: &'a Occupancies,
    pub cached: &'a Cached,
    /// When each node's program worked, and when it was loading code.
    pub node_times: &'a [NodeTime],
    pub steps: Option<&'a RunSteps>,
    pub is_complete: bool,
    /// Whether the program ran to its own end.
    pub has_ended: bool,
}

/// Judges one node's arrays and instances, given the peak of each memory.
pub fn of_node(uses: Uses, peaks: &Peaks, is_complete: bool) -> Vec<Growth> {
    let node = uses.node;
    let arrays = arrays::of(node).map(|own| allocations::of_arrays(node, own));
    let found = arrays.into_iter().chain([allocations::of_instances(uses, is_complete)]);
    let own_log = node.lone_legate_logs().filter(|(log, _)| log.node == node.local.id);
    let logged = own_log.flat_map(|(log, memory)| legate_log::judge(node, log, memory, peaks));
    found.flat_map(|found| retained::judge_all(node, found, peaks)).chain(logged).collect()
}

/// The nodes' verdicts and those on the text logs' memories, the gravest and then the largest first.
pub fn reduce(inputs: &LeakInputs, of_nodes: Vec<Vec<Growth>>) -> Result<Vec<Growth>, Error> {
    let (run, peaks) = (inputs.run, inputs.occupancy.map(|held| held.live.peak));
    let mut all: Vec<_> = of_nodes.into_iter().flatten().collect();
    let alone = run.lone_legate_logs().filter(|(log, _)| run.position(log.node).is_none());
    all.extend(alone.flat_map(|(log, memory)| legate_log::judge(&run.texts, log, memory, &peaks)));
    legate_log::share_line(&mut all);
    variables::name_keepers(&mut all, inputs);

    let phases = processes::Phases::of(inputs);
    let mut wholes = parts::Wholes::new(text_logs::judge_all(inputs, phases.as_ref())?);
    variables::add_parts(&mut all, &mut wholes, inputs);
    let of_heap = |it: &ProcessHeap| heap::leaks(inputs, it, &wholes, phases.as_ref());
    let lines: Vec<_> = run.heaps.par_iter().filter_map(of_heap).flatten().collect();
    lines.iter().for_each(|line| wholes.add(line.memory, line));
    all.extend(lines.into_iter().chain(wholes.left()));

    let order = |row: &Growth| (row.verdict, -row.trend.bytes, row.memory, row.evidence);
    all.iter_mut().for_each(|row| add_pace(row, inputs));
    all.sort_by(|a, b| (order(a), &a.holder.source).cmp(&(order(b), &b.holder.source)));
    add_when_full(&mut all, inputs)?;
    text_logs::join_with_processes(run, &mut all);
    Ok(all)
}

/// The least growth that counts in a memory with this peak.
fn min_growth(peak: Bytes, evidence: Evidence) -> Bytes {
    let is_exact = evidence <= Evidence::Allocations;
    let negligible =
        if is_exact { PARAMETERS.negligible } else { PARAMETERS.negligible_in_samples };
    PARAMETERS.min_growth.of(peak).clamp(negligible, PARAMETERS.always_enough)
}

/// Fills in the figures that depend on the whole run.
fn add_pace(row: &mut Growth, inputs: &LeakInputs) {
    let (run, trend, pace) = (inputs.run, &mut row.trend, &mut row.pace);
    if row.verdict == Verdict::Cache {
        // Legion frees some of the cache whenever the memory is full.
        trend.bytes = trend.bytes.min(inputs.cached.peaks[row.memory]);
        let is_logged = inputs.cached.are_drops_logged(run, row.memory) == Some(true);
        row.doubts.push(if is_logged { Doubt::Cache } else { Doubt::InferredCache });
    }
    let is_logged = row.evidence == Evidence::LegateLog;
    if let Some(most) =
        is_logged.then(|| capacity_that_ran_out(run)).flatten().filter(|&it| it < trend.bytes)
    {
        // The later arrays never got any memory.
        trend.rises = (trend.rises as f64 * most.share_of(trend.bytes)).ceil() as usize;
        (trend.bytes, trend.rate) = (most, None);
    }
    // Python and Legion's mapping run ahead of the tasks, so the steps tell the time where they can.
    let step = pace.last_step.and(inputs.steps).map(RunSteps::mean).filter(|it| it.0 > 0);
    let by_steps = pace.per_step.zip(step).map(|(bytes, time)| bytes / time.as_f64());
    let rate = by_steps.or(trend.rate).filter(|_| row.verdict <= Verdict::Cache);
    let series = run.machine.memories[row.memory].text();
    if let Some(series) = series.filter(|it| it.samples.len() > 1 && !is_logged) {
        let interval = series.span.len().as_f64() / (series.samples.len() - 1) as f64;
        pace.per_sample = rate.map(|rate| rate * interval);
    }
    pace.per_second = rate.filter(|_| series.is_none_or(|it| it.clocked)).map(|rate| rate * 1e9);
}

/// The capacity of the memory in which Legate ran out, with that of the others like it.
fn capacity_that_ran_out(run: &Run) -> Option<Bytes> {
    let failures = run.failures.all.iter().filter(|it| it.reporter.side() == Side::Legion);
    let capacity = failures.filter_map(|failure| failure.capacity).max()?;
    let alike = run.machine.legion_memories().filter(|it| it.static_capacity() == Some(capacity));
    Some(capacity * (alike.count() as i64).max(run.nodes_per_runtime.into()).max(1))
}

/// Fills in when each static memory would be full, from all that leaks in it together.
fn add_when_full(all: &mut [Growth], inputs: &LeakInputs) -> Result<(), Error> {
    let rate = |row: &Growth| {
        let goes_on = row.is_leak() || row.reason() == Some(Doubt::OneArray);
        row.pace
            .per_second
            .filter(|&it| it > 0.0 && goes_on && row.evidence != Evidence::AddressSpace)
    };
    let mut totals = FxHashMap::<_, f64>::default();
    all.iter().for_each(|row| *totals.entry(row.memory).or_default() += rate(row).unwrap_or(0.0));
    for row in all {
        let capacity = inputs.run.machine.memories[row.memory].static_capacity();
        let Some((capacity, own)) = capacity.zip(rate(row)) else { continue };
        let (held, span) = (inputs.cached.held(row.memory, inputs.occupancy), row.trend.span);
        let late = Span::new(span.start + span.len() / 2, span.stop + Nanos::TICK);
        let held = held.during(late, &inputs.run.nodes.blobs)?.bin(late).max;
        let (room, total) = ((capacity - held).max(Bytes::ZERO), totals[&row.memory]);
        let after = Nanos((room.as_f64() / total * 1e9) as i64);
        let step = row.pace.last_step.zip(inputs.steps).map(|(last, steps)| {
            last as u64 + 1 + after.share_of(steps.mean().max(Nanos::TICK)) as u64
        });
        row.pace.full = Some(Full { capacity, after, step, is_shared: own < total });
    }
    Ok(())
}

pub const VERDICTS: TableKind =
    TableKind::whole("growth", "The leak verdict on a memory and a source line.", table);

fn table(profile: &Profile) -> Built {
    Table::<&Growth>::new()
        .memory(&profile.run, |row| row.memory)
        .column("source", "The line that wrote last, or else the task; null for samples and for the cache", |row| row.holder.source.as_deref())
        .column("verdict", "`leak`, `history`, `growth`, `cache`, `sawtooth`, `plateau` or `level`", |row| row.verdict.name())
        .column("evidence", "`arrays`, `legate_log`, `uses` (of instances), `allocations` (whose uses are unknown), `variables`, `samples`, `address_space`, `processes` or `heap`", |row| row.evidence.name())
        .column("confidence", "`high`, `medium` or `low`, for what grows", |row| row.grows().then_some(row.confidence().name()))
        .column("steps", "The separate steps in which it grew; for samples, how often it rose", |row| row.trend.rises)
        .column("bytes", "What those added", |row| row.trend.bytes)
        .column("bytes_per_second", RATE, |row| row.pace.per_second)
        .column("bytes_per_sample", SAMPLE_RATE, |row| row.pace.per_sample)
        .column("time_to_full_ns", UNTIL_FULL, |row| Some(row.pace.full?.after))
        .column("start_ns", "The first step", |row| row.trend.span.start)
        .column("stop_ns", "The last step", |row| row.trend.span.stop)
        .column("last_read_source", "The line that read them last", |row| row.holder.reader.as_deref())
        .column("bytes_per_step", STEP_RATE, |row| row.pace.per_step)
        .column("full_at_step", FULL_STEP, |row| row.pace.full?.step)
        .column("variable", "What keeps it, in a recording of Python", |row| {
            row.holder.variable.map(|id| profile.run.variable(id).name.as_str())
        })
        .build(&profile.growth)
}
