//! Whether memory leaks: a verdict on each source line in each of Legion's memories, and on each
//! memory of a text log.
//!
//! A profile shows single arrays: `allocations` collects them and `retained` judges them. Where the
//! profile is unfinished, `legate_log` takes them from Legate's own log. Any other text log shows
//! only a total: `text_logs` and `processes` choose the part in which the program was
//! at work, and `trend` judges its shape. `heap` does the same for each line of a process, where `record --heap`
//! has sampled those. In a recording of Python, `variables` says what keeps the memory.
//!
//! Add a condition only if a real run is misjudged without it, and add that run to
//! `tests/cases/leaks`.

mod allocations;
mod callers;
pub(crate) mod heap;
pub(crate) mod legate_log;
pub(crate) mod processes;
pub(crate) mod retained;
pub(crate) mod text_logs;
pub(crate) mod trend;
pub(crate) mod variables;
mod verdict;

use std::borrow::Cow;

use rustc_hash::FxHashMap;

pub use verdict::{Evidence, Full, Growth, NotLeakReason, Trend, Verdict};

use self::allocations::Contents;
use self::retained::Line;
use super::cached::Cached;
use super::occupancy::Occupancies;
use super::uses::Uses;
use crate::Profile;
use crate::analysis::TableKind;
use crate::analysis::time::steps::RunSteps;
use crate::analysis::time::wall_time::NodeTime;
use crate::finding::Confidence;
use crate::legate::arrays;
use crate::link::{LinkedNode, Run};
use crate::model::{Bytes, List, MemoryIndex, Nanos, Percent, Side, TextKind, parameters};
use crate::table::columns::{FULL_STEP, RATE, SAMPLE_RATE, STEP_RATE, UNTIL_FULL};
use crate::table::{Built, Table};

parameters! {
    /// A leak grows in this many separate steps. Many healthy programs have 3 or 4 stages that each
    /// keep something.
    min_steps: usize = 5,
    /// A leak with fewer steps than this gets a lower confidence.
    many_steps: usize = 10,
    /// Where the program's steps are unknown, rises within this share of the typical pause are one.
    same_step: Percent = Percent(25),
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

/// The most that each memory held.
pub type Peaks = List<MemoryIndex, Bytes>;

/// The measurements of the whole run that verdicts rest on.
#[derive(Clone, Copy)]
pub struct LeakInputs<'a> {
    pub run: &'a Run,
    pub occupancy: &'a Occupancies,
    pub cached: &'a Cached,
    /// When each node's program worked, and when it was loading code.
    pub node_times: &'a [NodeTime],
    pub steps: Option<&'a RunSteps>,
    pub is_complete: bool,
}

/// Judges one node's arrays and instances, given the peak of each memory.
pub fn of_node(uses: Uses, peaks: &Peaks, is_complete: bool) -> Vec<Growth> {
    let node = uses.node;
    let mut all =
        arrays::of(node).map_or(Vec::new(), |own| allocations::of_arrays(node, own, peaks));
    all.extend(allocations::of_instances(uses, peaks, is_complete));
    let own_log = node.lone_legate_logs().filter(|(log, _)| log.node == node.local.id);
    let logged = own_log.flat_map(|(log, memory)| legate_log::judge(node, log, memory, peaks));
    all.into_iter().flat_map(|contents| judge_lines(node, contents)).chain(logged).collect()
}

/// The nodes' verdicts and those on the text logs' memories, the gravest and then the largest first.
pub fn reduce(inputs: &LeakInputs, of_nodes: Vec<Vec<Growth>>) -> Vec<Growth> {
    let (run, peaks) = (inputs.run, inputs.occupancy.map(|held| held.peak));
    let mut all: Vec<_> = of_nodes.into_iter().flatten().collect();
    all.extend(text_logs::judge_all(inputs));
    for (log, memory) in run.lone_legate_logs().filter(|(log, _)| run.position(log.node).is_none())
    {
        all.extend(legate_log::judge(&run.texts, log, memory, &peaks));
    }
    let is_logged_leak = |row: &&mut Growth| {
        (row.evidence, row.trend.verdict) == (Evidence::LegateLog, Verdict::Leak)
    };
    legate_log::share_line(&mut Vec::from_iter(all.iter_mut().filter(is_logged_leak)));
    variables::explain(&mut all, inputs);
    heap::add_lines(inputs, &mut all);
    all.iter_mut().for_each(|row| add_rates(row, inputs));
    add_when_full(&mut all, inputs);
    join_gpus_and_processes(&mut all, run);
    let order = |row: &Growth| (row.trend.verdict, -row.trend.bytes, row.memory, row.evidence);
    all.sort_by(|a, b| (order(a), &a.source).cmp(&(order(b), &b.source)));
    all
}

/// The least growth that counts in a memory with this peak.
fn min_growth(peak: Bytes, evidence: Evidence) -> Bytes {
    let negligible = match evidence {
        Evidence::Samples => PARAMETERS.negligible_in_samples,
        _ => PARAMETERS.negligible,
    };
    PARAMETERS.min_growth.of(peak).clamp(negligible, PARAMETERS.always_enough)
}

/// The verdict on each line of one memory, and on Legate's cache there.
fn judge_lines<'a>(node: &'a LinkedNode, contents: Contents<'a>) -> Vec<Growth> {
    let Contents { context, mut lines, abandoned } = contents;
    callers::move_to_callers(node, &mut lines, &context);
    let mut all = Vec::new();
    for (source, allocations) in lines {
        let mut row = Line::new(&allocations, &context).judge();
        row.source = source.map(Cow::into_owned);
        row.reader = node.op_label(row.last_read).map(Cow::into_owned);
        callers::add_stack(&mut row, node, &allocations, &context);
        all.push(row);
    }
    all.extend(Line::cache(&abandoned, &context));
    all
}

/// Fills in the figures that depend on the whole run.
fn add_rates(row: &mut Growth, inputs: &LeakInputs) {
    let (run, Trend { verdict, slope: (steady, gained), .. }) = (inputs.run, row.trend);
    let series = run.machine.memories[row.memory].text();
    if verdict == Verdict::Cache {
        // Legion frees some of the cache whenever the memory is full.
        row.trend.bytes = row.trend.bytes.min(inputs.cached.bytes[row.memory].peak());
        let is_logged = inputs.cached.are_drops_logged(run, row.memory) == Some(true);
        row.confidence = if is_logged { Confidence::High } else { Confidence::Medium };
    }
    // Python and Legion's mapping run ahead of the tasks, so the steps tell the time where they can.
    let step_time = inputs.steps.filter(|_| row.last_step.is_some()).map(RunSteps::mean);
    let mut rate = match row.per_step.zip(step_time.filter(|&time| time > Nanos::ZERO)) {
        Some((bytes, time)) => Some(bytes / time.as_f64()),
        None => (verdict <= Verdict::Cache && !steady.is_empty())
            .then(|| gained.as_f64() / steady.len().as_f64()),
    };
    if row.evidence == Evidence::LegateLog
        && let Some(most) = capacity_that_ran_out(run).filter(|&most| row.trend.bytes > most)
    {
        // The later arrays never got any memory.
        row.trend.steps = (row.trend.steps as f64 * most.share_of(row.trend.bytes)).ceil() as usize;
        (row.trend.bytes, rate) = (most, rate.filter(|_| step_time.is_some()));
    }
    if let Some(series) =
        series.filter(|it| !it.samples.is_empty() && row.evidence != Evidence::LegateLog)
    {
        let intervals = series.samples.len().saturating_sub(1).max(1);
        row.per_sample = rate.map(|rate| rate * (series.span.len().as_f64() / intervals as f64));
    }
    row.per_second = rate.filter(|_| series.is_none_or(|it| it.clocked)).map(|rate| rate * 1e9);
}

/// The capacity of the memory in which Legate ran out, with that of the others like it.
fn capacity_that_ran_out(run: &Run) -> Option<Bytes> {
    let failures = run.failures.all.iter().filter(|it| it.reporter.side() == Side::Legion);
    let capacity = failures.filter_map(|failure| failure.capacity).max()?;
    let alike = run.machine.legion_memories().filter(|it| it.static_capacity() == Some(capacity));
    Some(capacity * (alike.count() as i64).max(run.nodes_per_runtime.into()).max(1))
}

/// Fills in when each static memory would be full, from all that leaks in it together.
fn add_when_full(all: &mut [Growth], inputs: &LeakInputs) {
    let memories = &inputs.run.machine.memories;
    let fills = |row: &&mut Growth| {
        let goes_on = row.reason.is_none_or(|reason| reason == NotLeakReason::OneArray);
        let takes_memory = row.evidence != Evidence::AddressSpace && !row.is_explained_by_lines();
        goes_on
            && takes_memory
            && row.trend.verdict <= Verdict::History
            && row.per_second > Some(0.0)
    };
    let mut totals = FxHashMap::<_, f64>::default();
    for row in all.iter_mut().filter(fills) {
        *totals.entry(row.memory).or_default() += row.per_second.unwrap_or(0.0);
    }
    for row in all.iter_mut().filter(fills) {
        let Some(capacity) = memories[row.memory].static_capacity() else { continue };
        let held = inputs.cached.held(row.memory, inputs.occupancy);
        let most = held.at(row.trend.span.stop).max(held.bin(row.trend.slope.0).max);
        let total = totals[&row.memory];
        let after = Nanos(((capacity - most).max(Bytes::ZERO).as_f64() / total * 1e9) as i64);
        let step = row.last_step.zip(inputs.steps).map(|(last, steps)| {
            last as u64 + 1 + (after.as_f64() / steps.mean().max(Nanos::TICK).as_f64()) as u64
        });
        row.full = Some(Full { capacity, after, step, is_shared: row.per_second < Some(total) });
    }
}

/// Makes one leak of a GPU's and those of its processes, which learn when the GPU is full.
fn join_gpus_and_processes(all: &mut [Growth], run: &Run) {
    let memories = &run.machine.memories;
    let kind = |row: &Growth| memories[row.memory].text()?.kind;
    let is_leak = |row: &&mut Growth| row.trend.verdict == Verdict::Leak;
    let (gpus, mut others): (Vec<_>, Vec<_>) =
        all.iter_mut().filter(is_leak).partition(|row| kind(row) == Some(TextKind::Gpu));
    let mut gpus: FxHashMap<_, _> =
        gpus.into_iter().map(|row| (memories[row.memory].id, (row, Bytes::ZERO))).collect();
    // A list of processes may not say which GPU each is on.
    let only = gpus.keys().next().copied().filter(|_| gpus.len() == 1);
    for row in others.iter_mut().filter(|row| kind(row) == Some(TextKind::GpuProcess)) {
        let id = memories[row.memory].text().and_then(|series| series.gpu).or(only);
        if let Some((gpu, bytes)) = id.and_then(|id| gpus.get_mut(&id)) {
            (row.full, *bytes) = (gpu.full, *bytes + row.trend.bytes);
            gpu.is_of_its_processes = *bytes > gpu.trend.bytes / 2;
        }
    }
}

/// The memories that grow late, be that a leak or not.
pub(super) fn growing(all: &[Growth]) -> impl Iterator<Item = MemoryIndex> {
    all.iter().filter(|growth| growth.trend.verdict <= Verdict::Growth).map(|growth| growth.memory)
}

/// The verdicts that are leaks.
pub(super) fn leaks(all: &[Growth]) -> impl Iterator<Item = &Growth> + Clone {
    all.iter().filter(|growth| growth.is_leak() && !growth.is_explained_by_lines())
}

pub const VERDICTS: TableKind =
    TableKind::whole("growth", "The leak verdict on a memory and a source line.", table);

fn table(profile: &Profile) -> Built {
    Table::<&Growth>::new()
        .memory(&profile.run, |row| row.memory)
        .column(
            "source",
            "The line that wrote last, or else the task; null for samples and for the cache",
            |row| row.source.as_deref(),
        )
        .column("verdict", "`leak`, `history`, `growth`, `cache`, `sawtooth`, `plateau` or `level`", |row| {
            row.trend.verdict.name()
        })
        .column("evidence", "`arrays`, `legate_log`, `uses` (of instances), `allocations` (whose uses are unknown), `variables`, `samples`, `address_space`, `processes` or `heap`", |row| {
            row.evidence.name()
        })
        .column("confidence", "`high`, `medium` or `low`, for what grows", |row| {
            (row.trend.verdict <= Verdict::Growth).then_some(row.confidence.name())
        })
        .column("steps", "The separate steps in which it grew", |row| row.trend.steps)
        .column("bytes", "What those added", |row| row.trend.bytes)
        .column("bytes_per_second", RATE, |row| row.per_second)
        .column("bytes_per_sample", SAMPLE_RATE, |row| row.per_sample)
        .column("time_to_full_ns", UNTIL_FULL, |row| Some(row.full?.after))
        .column("start_ns", "The first step", |row| row.trend.span.start)
        .column("stop_ns", "The last step", |row| row.trend.span.stop)
        .column("last_read_source", "The line that read them last", |row| row.reader.as_deref())
        .column("bytes_per_step", STEP_RATE, |row| row.per_step)
        .column("full_at_step", FULL_STEP, |row| row.full?.step)
        .column("variable", "What keeps it, in a recording of Python", |row| {
            row.variable.map(|id| profile.run.variable(id).name.as_str())
        })
        .build(&profile.growth)
}
