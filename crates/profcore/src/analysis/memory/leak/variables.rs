//! Names the variable behind growing memory, from a recording's samples of variables.
//!
//! Legate's arrays already have verdicts, by the lines that wrote them. Each of those gets the
//! variable that holds that line's arrays. Any other variable is judged as a part of its process or
//! its GPU, and so is what a GPU's pool has in use. The program's source then has the last word: a
//! container with a bound is no leak, and one that a line reads whole is a history.

use rustc_hash::{FxHashMap, FxHashSet};

use super::parts::{Wholes, share_of_climb};
use super::series::Series;
use super::trend::{Point, Trend};
use super::{Doubt, Evidence, Growth, LeakInputs, PARAMETERS as SHARED};
use crate::analysis::memory::variables::VariableId;
use crate::link::{Kept, Moment, Run, Variable};
use crate::model::{Bytes, MemoryIndex, Nanos, Percent, TextKind, VariableMemory, parameters};

parameters! {
    /// By itself, a variable must grow by this share of its process's or GPU's peak, or by
    /// `always_enough`. Nearly every program keeps a small list of results.
    min_variable_growth: Percent = Percent(5),
}

/// Gives the verdicts on Legate's arrays their variables.
pub fn name_keepers(all: &mut [Growth], inputs: &LeakInputs) {
    let run = inputs.run;
    let has_arrays = |&at: &usize| run.variables_of(at, VariableMemory::Legate).next().is_some();
    let processes = (0..run.variables.len()).filter(has_arrays);
    let nodes: FxHashMap<_, _> = processes.clone().map(|at| (run.variables[at].node, at)).collect();
    // Every rank runs the same program, so any will do for a memory whose own is unknown.
    let Some(any) = processes.min() else { return };
    for row in all.iter_mut().filter(|row| row.grows() && row.evidence <= Evidence::LegateLog) {
        let process = nodes.get(&run.machine.memories[row.memory].node()).map_or(any, |&at| at);
        let classes = with_unmeasured(run, process, row.trend.rises / 2).into_iter();
        let mut classes = classes.filter(|&id| run.variable(id).kind == "class");
        if let Some(id) = keeper(run, process, row).or_else(|| classes.next()) {
            name(row, id, inputs);
            row.doubt(Doubt::GuessedVariable, run.variable(id).kind == "class");
        }
    }
}

/// The variables with at `least` so many objects of unknown size. Of two, the one with fewer is
/// first, since the other's may be its parts.
fn with_unmeasured(run: &Run, process: usize, least: usize) -> Vec<VariableId> {
    let mut all: Vec<_> = run.variables_of(process, VariableMemory::Host).collect();
    all.retain(|(_, it)| it.peak.unmeasured as usize >= least.max(SHARED.min_rises));
    all.sort_by_key(|(_, it)| it.peak.unmeasured);
    all.into_iter().map(|(id, _)| id).collect()
}

/// The variable that holds most of the Legate arrays in `row`.
fn keeper(run: &Run, process: usize, row: &Growth) -> Option<VariableId> {
    let (Trend { span, bytes, rises, .. }, source) = (row.trend, row.holder.source.as_deref());
    let held = |(id, it): (VariableId, &Variable)| {
        let on_line = it.writers.iter().find(|line| Some(&run.strings[line.0]) == source);
        let is_whole = row.lacks_line() || it.writers.is_empty();
        let held = if is_whole { it.peak.bytes } else { on_line?.1 };
        // The variable may have gone on growing after its last sample.
        let seen = run.variables[process].moments[it.peak.moment].time - span.start;
        let so_far = bytes.as_f64() * seen.share_of(span.len().max(Nanos::TICK)).clamp(0.0, 1.0);
        let fits = match row.reason() {
            Some(Doubt::OneArray) => it.peak.bytes > it.sizes[0].bytes,
            _ => it.peak.arrays as usize >= rises.clamp(2, SHARED.min_rises),
        };
        (it.is_named() && fits && 2.0 * held.as_f64() >= so_far).then_some((id, held))
    };
    let found = run.variables_of(process, VariableMemory::Legate).filter_map(held);
    found.min_by_key(|&(id, held)| (-held, run.variable(id).sizes[0].moment)).map(|(id, _)| id)
}

/// Gives a growing row its variable, and corrects its verdict by what the program does with that.
fn name(row: &mut Growth, id: VariableId, inputs: &LeakInputs) {
    let (run, variable) = (inputs.run, inputs.run.variable(id));
    let Variable { uses, sizes, peak, .. } = variable;
    if row.lacks_line() {
        let heaviest = variable.writers.iter().max_by_key(|it| it.1).map(|it| it.0);
        // Garbage has no line of its own, but the class of its objects has.
        let classes = with_unmeasured(run, id.process, 0).into_iter().map(|id| run.variable(id));
        let mut classes = classes.filter(|it| it.kind == "class" && variable.is_garbage());
        let line = variable.line().or_else(|| classes.find_map(Variable::line));
        let line = line.map(|line| line.source).or(heaviest);
        let line = line.or(uses.maker.map(|line| line.source));
        row.holder.source = run.strings.get(line).map(String::from);
        row.doubts.retain(|&doubt| doubt != Doubt::GuessedLine);
    }
    row.holder.variable = Some(id);
    if uses.is_unread {
        let settled = [Doubt::NoReads, Doubt::GuessedDrops, Doubt::Inferred];
        row.doubts.retain(|doubt| !settled.contains(doubt));
    }
    if row.is_leak() {
        // A reader gets only the slice, the function or the exception, and not all that those keep.
        let reader = uses.reader.filter(|_| variable.kept_through().is_none());
        // The profile of a program that ran to its end shows whether the reader needed the arrays.
        let is_read = reader.is_some() && !(row.evidence == Evidence::Arrays && inputs.has_ended);
        if is_read {
            row.holder.reader = reader.map(|line| run.strings[line.source].into());
        }
        row.doubt(Doubt::ReadLater, is_read);
        row.doubt(Doubt::Inferred, reader.is_some());
        // A comprehension's list has no name until it is complete.
        let moments = &run.variables[id.process].moments;
        let before = moments[sizes[0].moment.saturating_sub(1)];
        let halfway = row.trend.span.start + row.trend.span.len() / 2;
        let comes_late = before.is_whole && before.time > halfway;
        row.doubt(Doubt::Collected, comes_late && uses.fills.is_empty() && peak.items.is_some());
        row.doubt(Doubt::InCall, variable.kind == "call");
        row.doubt(Doubt::OneArray, variable.kind == "array" && peak.graphs <= 1);
        row.doubt(Doubt::Limited, uses.is_limited);
        row.doubt(Doubt::Trimmed, uses.trimmer.is_some());
    }
    // A bound does not stop items that grow themselves, nor ever more containers that each have one.
    let full = sizes.iter().find(|kept| kept.bound.is_some() && kept.items >= kept.bound);
    let is_stopped = full.is_none_or(|full| full.bytes * 2 > peak.bytes);
    let bounds = sizes[(sizes.len() - 1) / 2].bound.zip(peak.bound);
    let is_fixed = bounds.is_some_and(|(halfway, last)| halfway >= last / 4 * 3);
    row.doubt(Doubt::Bounded, is_fixed && is_stopped);
}

/// Adds to `all` the verdicts on the variables that have none yet, and on the pools of GPUs.
pub fn add_parts(all: &mut Vec<Growth>, wholes: &mut Wholes, inputs: &LeakInputs) {
    let (run, gpus) = (inputs.run, gpus(inputs));
    let named = all.iter().filter_map(|row| Some(&run.variable(row.holder.variable?).name));
    let named: FxHashSet<_> = named.collect();
    for (process, sampled) in run.variables.iter().enumerate() {
        // Of two names for the same memory, the first is the one that was filled.
        let of = |memory| {
            let mut all: Vec<_> = run.variables_of(process, memory).collect();
            all.sort_by_key(|(_, variable)| variable.sizes[0].moment);
            all.into_iter().filter(|(_, variable)| variable.is_named())
        };
        // Legate's log lacks an array that a task sizes, and an autograd graph is on the host too.
        let unlogged = of(VariableMemory::Legate).filter(|it| !named.contains(&it.1.name));
        let on_host = (of(VariableMemory::Host))
            .chain(unlogged.filter(|_| !inputs.is_complete))
            .chain(of(VariableMemory::Gpu).filter(|it| unsized_parts(it.1).is_some()));
        let sized = |(id, it), memories: &[_], wholes: &mut _| {
            judge(
                id,
                unsized_parts(it).map(|count| (count, Doubt::Unsized)),
                memories,
                wholes,
                inputs,
            )
        };
        all.extend(on_host.filter_map(|it| sized(it, &[sampled.resident?], wholes)));
        // With samples of the heap, there is no need to guess.
        let resident =
            sampled.resident.filter(|&it| run.heaps.iter().all(|heap| heap.memory != it));
        all.extend(with_unmeasured(run, process, 0).into_iter().find_map(|id| {
            let whole = wholes.unexplained(resident?).filter(|it| it.is_leak())?.memory;
            let count: Count = |kept| kept.unmeasured.into();
            judge(id, Some((count, Doubt::GuessedVariable)), &[whole], wholes, inputs)
        }));

        let own = gpus.get(&format!("{}:pid:{}", sampled.host, sampled.pid));
        let Some(memories) = own.or(gpus.get(&sampled.host)) else { continue };
        let on_gpu = of(VariableMemory::Gpu).filter_map(|it| sized(it, memories, wholes));
        let mut found: Vec<_> = on_gpu.collect();
        for pool in sampled.pools.values() {
            let used = series(inputs, memories[0]).judge(&pool.used);
            let in_variables: Bytes = found.iter().map(|row| row.trend.bytes).sum();
            if used.is_leak() && used.trend.bytes > in_variables * 2 {
                memories.iter().for_each(|&memory| wholes.add(memory, &used));
                found.push(used);
            }
            let cached = pool.cached.iter().map(|point| point.1).max().unwrap_or_default();
            for &memory in memories {
                let Some(whole) = wholes.get_mut(memory) else { continue };
                whole.doubt(Doubt::PoolCache, cached * 2 >= whole.trend.bytes);
            }
        }
        all.extend(found);
    }
}

/// The series that have a process's GPU memory, the one to report first, by `HOST:pid:PID`. In a
/// container the driver does not say which GPU a process uses, so `HOST` has all of its GPUs.
fn gpus(inputs: &LeakInputs) -> FxHashMap<String, Vec<MemoryIndex>> {
    let (run, mut all) = (inputs.run, FxHashMap::<_, Vec<_>>::default());
    let mut memories: Vec<_> = run.machine.memories.entries().collect();
    let ids: FxHashMap<_, _> = memories.iter().map(|&(at, memory)| (Some(memory.id), at)).collect();
    memories.sort_by_key(|&(at, _)| -inputs.occupancy[at].live.peak);
    for (at, memory) in memories {
        let Some(text) = memory.text().filter(|series| series.recorded) else { continue };
        let Some((host, gpu)) = run.strings[memory.id].split_once(":gpu:") else { continue };
        let pid = gpu.find(":pid:").filter(|_| text.kind == Some(TextKind::GpuProcess));
        let key = format!("{host}{}", pid.map_or("", |start| &gpu[start..]));
        all.entry(key).or_default().extend(ids.get(&text.gpu).into_iter().chain([&at]));
    }
    all
}

fn series<'a>(inputs: &'a LeakInputs, memory: MemoryIndex) -> Series<'a> {
    let least = PARAMETERS.min_variable_growth.of(inputs.occupancy[memory].live.peak);
    let min_growth = least.clamp(SHARED.negligible_in_samples, SHARED.always_enough);
    Series { inputs, memory, evidence: Evidence::Variables, min_growth }
}

/// The verdict on a variable that lies in each of `memories`, if it keeps growing. One whose size is
/// unknown is `counted`.
fn judge(
    id: VariableId,
    counted: Option<(Count, Doubt)>,
    memories: &[MemoryIndex],
    wholes: &mut Wholes,
    inputs: &LeakInputs,
) -> Option<Growth> {
    let (variable, series) = (inputs.run.variable(id), series(inputs, memories[0]));
    let Variable { sizes, peak, .. } = variable;
    let moments = &inputs.run.variables[id.process].moments;
    let mut points = points(variable, moments, |kept| kept.bytes);
    if let Some((count, _)) = counted {
        // Each is taken to have what the memory gained for each, in the second half of their samples.
        let from = sizes[sizes.partition_point(|kept| kept.moment < peak.moment) / 2];
        let held = |kept: &Kept| {
            inputs.occupancy[series.memory].live.in_memory.at(moments[kept.moment].time)
        };
        let each = (held(peak) - held(&from)).0.checked_div(count(peak) - count(&from))?.max(0);
        points = self::points(variable, moments, |kept| Bytes(each) * count(kept));
    }
    // A `main` function may return, and drop its variables, shortly before the last sample.
    let gone = points.iter().rev().take_while(|point| point.1 == Bytes::ZERO).count();
    let end = points.len() - if gone <= (points.len() / 10).max(1) { gone } else { 0 };
    let start = points[..end].partition_point(|point| point.0 < moments[sizes[0].moment].time);
    let alone = Some(series.judge(&points[start..end])).filter(Growth::is_leak);
    let count =
        peak.arrays.max(peak.items.unwrap_or(0)).max(peak.graphs).max(peak.unmeasured) as usize;
    let climbs = memories.iter().filter_map(|&memory| wholes.unexplained(memory));
    let mut shares = climbs.filter_map(|whole| share_of_climb(series, &points[..end], whole));
    let mut row = alone.or(shares.next_back().filter(|_| count >= SHARED.min_rises))?;
    // The first sample may already hold some of the loop's items.
    if peak.items.is_some() && sizes[0].bytes * 2 < row.trend.bytes {
        row.trend.bytes = row.trend.bytes.max(peak.bytes);
    }
    counted.inspect(|&(_, doubt)| row.doubt(doubt, true));
    name(&mut row, id, inputs);
    // A local variable that cannot fill by itself grows with the threads that each have one.
    let is_fixed = variable.function.is_some() && (peak.items.is_none() || peak.bound.is_some());
    for doubt in [Doubt::NewThreads, Doubt::ManyThreads] {
        let whole = wholes.get(series.memory).filter(|it| it.doubts.contains(&doubt));
        row.doubt(doubt, is_fixed && whole.is_some());
    }
    // Few rises may only mean few samples. Its many items show that it rose often.
    if row.trend.rises < SHARED.many_rises && count >= SHARED.many_rises {
        row.doubts.retain(|&doubt| doubt != Doubt::Irregular);
        row.doubt(Doubt::Inferred, true);
    }
    memories.iter().for_each(|&memory| wholes.add(memory, &row));
    Some(row)
}

type Count = fn(&Kept) -> i64;

/// How to count a variable's graphs or arrays, if it has many whose size the samples lack.
fn unsized_parts(Variable { peak, .. }: &Variable) -> Option<Count> {
    match [peak.graphs, peak.arrays].map(|count| count as usize >= SHARED.min_rises) {
        [true, _] => Some(|kept| kept.graphs.into()),
        [_, true] if peak.bytes == Bytes::ZERO => Some(|kept| kept.arrays.into()),
        _ => None,
    }
}

/// A variable's `size` in each sample. It is 0 long before the first, and in a whole one that lacks it.
fn points(variable: &Variable, moments: &[Moment], size: impl Fn(&Kept) -> Bytes) -> Vec<Point> {
    let mut sizes = variable.sizes.iter().peekable();
    let point = |(at, moment): (usize, &Moment)| match sizes.next_if(|kept| kept.moment == at) {
        Some(kept) => Some((moment.time, size(kept))),
        None => (moment.is_whole && !moment.is_exit).then_some((moment.time, Bytes::ZERO)),
    };
    let before = (Nanos(i64::MIN / 2), Bytes::ZERO);
    [before].into_iter().chain(moments.iter().enumerate().filter_map(point)).collect()
}
