//! Names the variable behind growing memory, from a recording's samples of variables.
//!
//! Legate's arrays already have verdicts, by the lines that wrote them. Each of those gets the
//! variable that holds that line's arrays. Outside Legion there is only the size of a process or a
//! GPU, which cannot tell a leak from a cache. There each variable is judged by its own size, and each
//! GPU pool by what it has in use. Where those explain a sampled climb, their verdicts replace its.
//!
//! The program then has the last word: a container with a bound is no leak, and one that a line reads
//! whole is a history.

use rustc_hash::FxHashMap;

use super::trend::Curve;
use super::{Evidence, Growth, LeakInputs, NotLeakReason, PARAMETERS as SHARED, Trend, Verdict};
use crate::analysis::memory::variables::VariableId;
use crate::finding::Confidence;
use crate::link::{Kept, Moment, Run, Variable};
use crate::model::{
    Bytes, MemoryIndex, Nanos, Percent, Span, Steps, TextKind, VariableMemory, parameters,
};

parameters! {
    /// Outside Legion, a variable must grow by this share of its process's or GPU's peak, or by
    /// `always_enough`. Nearly every program keeps a small list of results.
    min_variable_growth: Percent = Percent(5),
}

/// Gives `all` their variables, and adds the verdicts on variables outside Legion.
pub fn explain(all: &mut Vec<Growth>, inputs: &LeakInputs) {
    let run = inputs.run;
    if run.variables.is_empty() {
        return;
    }
    let nodes: FxHashMap<_, _> =
        run.variables.iter().enumerate().filter_map(|(at, it)| Some((it.node?, at))).collect();
    // Every rank runs the same program, so any will do for a memory whose own is unknown.
    let has_arrays = |&at: &usize| run.variables_of(at, VariableMemory::Legate).next().is_some();
    let any = (0..run.variables.len()).find(has_arrays);
    let is_of_arrays = |row: &&mut Growth| {
        row.trend.verdict <= Verdict::Growth
            && matches!(row.evidence, Evidence::Arrays | Evidence::LegateLog)
    };
    for row in all.iter_mut().filter(is_of_arrays) {
        let own =
            run.machine.memories[row.memory].node().and_then(|node| nodes.get(&node).copied());
        if let Some(id) = own.filter(has_arrays).or(any).and_then(|at| keeper(run, at, row)) {
            name(row, id, run);
        }
    }

    let (gpus, mut outside) = (Gpus::new(run, inputs), Outside::default());
    for (process, sampled) in run.variables.iter().enumerate() {
        outside.judge(inputs, process, VariableMemory::Host, Vec::from_iter(sampled.resident));
        outside.judge(inputs, process, VariableMemory::Gpu, gpus.of(&sampled.host, sampled.pid));
    }
    all.retain_mut(|row| outside.leaves(row));
    all.extend(outside.rows);
}

/// Whether a row's line is only a guess from the samples of lines.
fn is_guessed(row: &Growth) -> bool {
    row.source.is_none() || (row.evidence, row.confidence) == (Evidence::LegateLog, Confidence::Low)
}

/// The variable that holds most of the Legate arrays in `row`.
fn keeper(run: &Run, process: usize, row: &Growth) -> Option<VariableId> {
    let (Trend { span, bytes, .. }, moments) = (row.trend, &run.variables[process].moments);
    let is_one_array = row.reason == Some(NotLeakReason::OneArray);
    let held = |(id, variable): (VariableId, &Variable)| {
        let on_line =
            variable.writers.iter().find(|it| Some(&run.strings[it.0]) == row.source.as_deref());
        let held = match on_line {
            _ if is_guessed(row) || variable.writers.is_empty() => variable.peak.bytes,
            on_line => on_line?.1,
        };
        // The variable may have gone on growing after its last sample.
        let seen = (moments[variable.peak.moment].time - span.start).as_f64();
        let so_far = bytes.as_f64() * (seen / span.len().max(Nanos::TICK).as_f64()).clamp(0.0, 1.0);
        let has_many =
            variable.peak.arrays as usize >= SHARED.min_steps.min(row.trend.steps).max(2);
        let has_grown = variable.peak.bytes > variable.sizes[0].bytes;
        let fits = if is_one_array { has_grown } else { has_many };
        (variable.is_named() && fits && 2.0 * held.as_f64() >= so_far).then_some((id, held))
    };
    let found = run.variables_of(process, VariableMemory::Legate).filter_map(held);
    found.max_by_key(|&(_, held)| held).map(|(id, _)| id)
}

/// Whether its container's bound will stop it. Items that grow themselves are not stopped.
fn is_bounded(variable: &Variable) -> bool {
    let full = variable.sizes.iter().find(|kept| kept.items >= kept.bound && kept.bound.is_some());
    variable.peak.bound.is_some() && full.is_none_or(|it| it.bytes * 2 > variable.peak.bytes)
}

/// What it will hold at its bound.
pub fn bytes_at_bound(Kept { bytes, items, bound, .. }: Kept) -> Option<Bytes> {
    Some(Bytes((bytes.as_f64() * f64::from(bound?) / f64::from(items?.max(1))).min(1e18) as i64))
}

/// Gives a growing row its variable, and corrects its verdict by what the program does with that.
fn name(row: &mut Growth, id: VariableId, run: &Run) {
    let variable = run.variable(id);
    if row.evidence == Evidence::LegateLog && is_guessed(row) {
        let heaviest = variable.writers.iter().max_by_key(|it| it.1).map(|it| it.0);
        let line = variable.line().map(|line| line.source).or(heaviest);
        (row.source, row.confidence) =
            (run.strings.get(line).map(String::from), Confidence::Medium);
    }
    row.variable = Some(id);
    // A reader gets only the slice, the function or the exception, and not all that those keep.
    let reader = variable.uses.reader.filter(|_| variable.kept_through().is_none());
    if is_bounded(variable) {
        (row.trend.verdict, row.reason) = (Verdict::Growth, Some(NotLeakReason::Bounded));
    } else if row.trend.verdict != Verdict::Leak {
    } else if let Some(reader) = reader.filter(|_| row.evidence != Evidence::Arrays) {
        (row.trend.verdict, row.reason) = (Verdict::History, Some(NotLeakReason::ReadLater));
        row.reader = Some(run.strings[reader.source].into());
    } else if variable.uses.trimmer.is_some() {
        row.confidence = row.confidence.min(Confidence::Low);
    } else if reader.is_some() {
        row.confidence = row.confidence.min(Confidence::Medium);
    } else if variable.uses.is_unread && row.trend.steps >= SHARED.many_steps {
        row.confidence = Confidence::High;
    }
}

/// The sampled GPUs.
struct Gpus<'a> {
    /// For each `HOST` and `PID`, its GPUs and its own series on them.
    of_process: FxHashMap<(&'a str, &'a str), Vec<MemoryIndex>>,
    /// For each host, its GPUs.
    of_host: FxHashMap<&'a str, Vec<MemoryIndex>>,
}

impl<'a> Gpus<'a> {
    fn new(run: &'a Run, inputs: &LeakInputs) -> Self {
        let mut gpus = Self { of_process: FxHashMap::default(), of_host: FxHashMap::default() };
        let memories = &run.machine.memories;
        let ids: FxHashMap<_, _> = memories.entries().map(|(at, memory)| (memory.id, at)).collect();
        let mut largest_first: Vec<_> = memories.entries().collect();
        largest_first.sort_by_key(|&(at, _)| -inputs.occupancy[at].peak);
        for (at, memory) in largest_first {
            let Some(series) = memory.text().filter(|series| series.recorded) else { continue };
            let Some((host, rest)) = run.strings[memory.id].split_once(":gpu:") else { continue };
            match rest.split_once(":pid:") {
                Some((_, pid)) if series.kind == Some(TextKind::GpuProcess) => {
                    let whole = series.gpu.and_then(|id| ids.get(&id).copied());
                    gpus.of_process
                        .entry((host, pid))
                        .or_default()
                        .extend(whole.into_iter().chain([at]));
                }
                _ => gpus.of_host.entry(host).or_default().push(at),
            }
        }
        gpus
    }

    /// The series that have a process's GPU memory, the one to report first. In a container, the
    /// driver does not say which GPU a process uses.
    fn of(&self, host: &str, pid: u32) -> Vec<MemoryIndex> {
        let pid = pid.to_string();
        let own = self.of_process.get(&(host, pid.as_str())).cloned();
        own.or_else(|| self.of_host.get(host).cloned()).unwrap_or_default()
    }
}

/// The verdicts outside Legion.
#[derive(Default)]
struct Outside {
    rows: Vec<Growth>,
    /// For each sampled memory, the sizes behind those of the rows that lie in it.
    judged: FxHashMap<MemoryIndex, Vec<Steps>>,
    /// And what the pools in it keep unused.
    cached: FxHashMap<MemoryIndex, Vec<Steps>>,
}

impl Outside {
    /// Judges the variables that a process has in `memory`, which the `series` have sampled.
    fn judge(
        &mut self,
        inputs: &LeakInputs,
        process: usize,
        memory: VariableMemory,
        series: Vec<MemoryIndex>,
    ) {
        let (run, Some(&reported)) = (inputs.run, series.first()) else { return };
        let least = PARAMETERS.min_variable_growth.of(inputs.occupancy[reported].peak);
        let min_growth = least.clamp(SHARED.negligible_in_samples, SHARED.always_enough);
        let leak = |points: &[(Nanos, Bytes)]| {
            let span = Span::new(points.first()?.0, points.last()?.0);
            let span = if run.window.trimmed { span.clip(run.window.span) } else { span };
            let sizes = Steps::from_levels(points.iter().copied());
            let trend = Curve { sizes: &sizes, span, min_growth }.judge();
            let is_clear = trend.steps >= SHARED.many_steps;
            let confidence = if is_clear { Confidence::Medium } else { Confidence::Low };
            let row = Growth { confidence, ..Growth::new(reported, Evidence::Variables, trend) };
            (trend.verdict == Verdict::Leak).then_some((row, sizes))
        };
        let variables = run.variables_of(process, memory).filter(|it| it.1.is_named());
        let mut found = Vec::new();
        for (id, variable) in variables.clone() {
            if let Some((mut row, sizes)) = leak(&points(run, id)) {
                // The first sample may already hold some of the loop's items.
                if variable.peak.items.is_some() && variable.sizes[0].bytes * 2 < row.trend.bytes {
                    row.trend.bytes = row.trend.bytes.max(sizes.at(row.trend.span.stop));
                }
                name(&mut row, id, run);
                found.push((row, sizes));
            }
        }
        let pools = run.variables[process].pools.values().filter(|_| memory == VariableMemory::Gpu);
        for pool in pools {
            let named: Bytes = found.iter().map(|(row, _)| row.trend.bytes).sum();
            if let Some((mut row, sizes)) =
                leak(&pool.used).filter(|it| it.0.trend.bytes > named * 2)
            {
                let has_graphs =
                    |it: &(_, &Variable)| it.1.peak.graphs as usize >= SHARED.min_steps;
                if let Some((id, _)) =
                    variables.clone().filter(has_graphs).max_by_key(|it| it.1.peak.graphs)
                {
                    found.retain(|(row, _)| row.variable != Some(id));
                    name(&mut row, id, run);
                    row.confidence = row.confidence.min(Confidence::Medium);
                }
                found.push((row, sizes));
            }
            for &at in &series {
                self.cached
                    .entry(at)
                    .or_default()
                    .push(Steps::from_levels(pool.cached.iter().copied()));
            }
        }
        for (mut row, sizes) in found {
            if let Some(line) = row.variable.and_then(|id| run.variable(id).line()) {
                (row.source, row.stack) = (Some(run.strings[line.source].into()), Some(line.stack));
            }
            series.iter().for_each(|&at| self.judged.entry(at).or_default().push(sizes.clone()));
            self.rows.push(row);
        }
    }

    /// Whether a verdict on samples stays. One that a pool's cache explains is changed.
    fn leaves(&self, row: &mut Growth) -> bool {
        let Trend { verdict, span, bytes, .. } = row.trend;
        let gain = |series: &FxHashMap<_, Vec<Steps>>| -> Bytes {
            let all = series.get(&row.memory).into_iter().flatten();
            // A variable may be sampled far less often, so all that it has gained by then counts.
            all.map(|sizes| sizes.peak() - sizes.at(span.start)).sum()
        };
        let (judged, cached) = (gain(&self.judged), gain(&self.cached));
        if verdict > Verdict::Growth || (judged + cached) * 2 < bytes {
            return true;
        }
        (row.trend.verdict, row.reason) = (Verdict::Growth, Some(NotLeakReason::PoolCache));
        judged == Bytes::ZERO
    }
}

/// A variable's size in each sample from its first on. It is 0 in one that lacks it.
fn points(run: &Run, id: VariableId) -> Vec<(Nanos, Bytes)> {
    let (sizes, moments) = (&run.variable(id).sizes, &run.variables[id.process].moments);
    let mut sizes = sizes.iter().peekable();
    let first = sizes.peek().map_or(0, |kept| kept.moment);
    let point = |(at, moment): (usize, &Moment)| match sizes.next_if(|kept| kept.moment == at) {
        Some(kept) => Some((moment.time, kept.bytes)),
        None => (moment.is_whole && !moment.is_exit).then_some((moment.time, Bytes::ZERO)),
    };
    let mut points: Vec<_> = moments.iter().enumerate().skip(first).filter_map(point).collect();
    // A `main` function may return, and drop its variables, shortly before the last sample.
    let gone = points.iter().rev().take_while(|point| point.1 == Bytes::ZERO).count();
    if gone * 10 <= points.len() {
        points.truncate(points.len() - gone);
    }
    points
}
