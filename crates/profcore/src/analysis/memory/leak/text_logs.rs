//! Judges the memories of text logs: RMM's allocations, and samples of GPUs, processes and hosts.
//!
//! This chooses the part of each log in which the program was at work. A GPU is idle before the job
//! and after it, so a leak of 1 2 3 4 5 is logged as 0 0 1 2 3 4 5 0.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::processes::{self, Phases, Process};
use super::series::Series;
use super::trend::Point;
use super::{Doubt, Evidence, Growth, LeakInputs};
use crate::link::{Run, TextSeries};
use crate::model::{Bytes, Error, MemoryIndex, Nanos, Percent, Span, TextKind, parameters};

parameters! {
    /// A GPU is idle while it is within this share of its range above its lowest sample.
    idle_margin: Percent = Percent(2),
    /// A job that came to a GPU fewer samples than this before the log's end may still be loading, and
    /// so is judged together with the idle time before it.
    enough_samples: usize = 20,
    /// In RMM's log, the program has begun to exit once it has freed this share of its memory.
    freed_at_exit: Percent = Percent(25),
}

/// The verdict on each memory of a text log that ever held something.
pub fn judge_all(inputs: &LeakInputs, phases: Option<&Phases>) -> Result<Vec<Growth>, Error> {
    let texts: Vec<_> = (inputs.run.machine.memories.entries())
        .filter_map(|(at, memory)| Some((at, memory.text()?)))
        .filter(|&(at, _)| inputs.occupancy[at].live.peak > Bytes::ZERO)
        .filter(|(_, series)| series.kind != Some(TextKind::Arrays))
        .collect();
    let mut hosts = FxHashMap::<_, Vec<_>>::default();
    for (_, series) in texts.iter().filter(|(_, it)| it.kind == Some(TextKind::Resident)) {
        hosts.entry(series.host).or_default().push(*series);
    }
    let has_gpu = texts.iter().any(|(_, series)| series.kind == Some(TextKind::Gpu));
    let judge = |(memory, text): (_, &TextSeries)| {
        let series = |evidence| Series::new(inputs, memory, evidence);
        let points: Vec<_> = text.samples.iter().filter_map(|it| it.time.zip(it.bytes)).collect();
        let mut row = match (Process::recorded(text, phases), text.kind) {
            (Some(process), _) => process.judge(series(Evidence::Samples), has_gpu)?,
            // The job's total has a verdict only if processes pile up. All else in it has its own.
            (_, Some(TextKind::Job)) => {
                let running = hosts.get(&text.host).map(|all| processes::running(&points, all));
                let row = running.map(|points| series(Evidence::Processes).judge(&points));
                return Ok(row.filter(Growth::is_leak));
            }
            _ if text.samples.is_empty() => {
                series(Evidence::Allocations).judge(&while_asking(inputs, memory, text.span))
            }
            (_, Some(TextKind::Gpu)) => {
                series(Evidence::Samples).judge(in_use(&points).unwrap_or(&points))
            }
            _ => series(Evidence::Samples).judge(&points),
        };
        if row.is_leak() && text.kind == Some(TextKind::Resident) {
            row.doubt(Doubt::ShortLived, processes::is_helper(text, &row, &hosts[&text.host]));
        }
        Ok(Some(row))
    };
    let rows = texts.into_par_iter().map(judge).filter_map(Result::transpose);
    let mut all = rows.collect::<Result<Vec<_>, Error>>()?;
    excuse_other_jobs(inputs.run, &mut all);
    Ok(all)
}

/// A recorded GPU's leak is another job's if the job's own processes on it are sampled and level.
fn excuse_other_jobs(run: &Run, all: &mut [Growth]) {
    let (memories, mut grows) = (&run.machine.memories, FxHashMap::<_, bool>::default());
    for row in &*all {
        let series = memories[row.memory].text().filter(|series| series.recorded);
        *grows.entry(series.and_then(|series| series.gpu)).or_default() |= row.grows();
    }
    for row in all {
        row.doubt(Doubt::OtherJobs, grows.get(&Some(memories[row.memory].id)) == Some(&false));
    }
}

/// Makes one leak of a GPU's or shared memory's, and those of the processes that hold most of it.
/// Those on a GPU learn when that is full.
pub fn join_with_processes(run: &Run, all: &mut [Growth]) {
    let memories = &run.machine.memories;
    let text = |row: &Growth| memories[row.memory].text().filter(|_| row.is_leak());
    let is = |kind, row: &Growth| text(row).is_some_and(|series| series.kind == Some(kind));
    let gpus = all.iter().filter(|row| is(TextKind::Gpu, row));
    let gpus: FxHashMap<_, _> = gpus.map(|row| (memories[row.memory].id, row.pace.full)).collect();
    // A list of processes may not say which GPU each is on.
    let only = gpus.keys().next().copied().filter(|_| gpus.len() == 1);
    // By the id of a GPU, or the name of a host.
    let mut held = FxHashMap::<_, Bytes>::default();
    for row in all.iter_mut() {
        let Some(series) = text(row) else { continue };
        if let Some(gpu) = series.gpu.or(only).filter(|_| is(TextKind::GpuProcess, row)) {
            row.pace.full = gpus.get(&gpu).copied().flatten();
            *held.entry(Some(gpu)).or_default() += row.trend.bytes;
        }
        let mapped = series.samples.iter().filter_map(|sample| sample.shared_bytes).max();
        *held.entry(series.host).or_default() += mapped.unwrap_or_default();
    }
    for row in all {
        let host = text(row).filter(|_| is(TextKind::Shared, row)).and_then(|series| series.host);
        let held = held.get(&host.or(Some(memories[row.memory].id)));
        row.is_of_its_processes = held.is_some_and(|&bytes| bytes > row.trend.bytes / 2);
    }
}

/// From the last sample before a GPU is used to the last in which it is.
fn in_use(samples: &[Point]) -> Option<&[Point]> {
    let sizes = samples.iter().map(|point| point.1);
    let (low, peak) = (sizes.clone().min()?, sizes.max()?);
    let is_busy = |point: &Point| point.1 > low + PARAMETERS.idle_margin.of(peak - low);
    let first = samples.iter().position(is_busy)?.saturating_sub(1);
    let used = &samples[first..=samples.iter().rposition(is_busy)?];
    (used.len() >= PARAMETERS.enough_samples || used.last() != samples.last()).then_some(used)
}

/// In RMM's log the work ends with the last request, however long the frees take. But if all is then
/// held for longer than the requests took, as a loaded model is, that is work too.
fn while_asking(inputs: &LeakInputs, memory: MemoryIndex, whole: Span) -> Vec<Point> {
    let (live, failures) = (&inputs.occupancy[memory].live.in_memory, &inputs.run.failures.all);
    let failed = failures.iter().rev().find(|it| it.memory == Some(memory)).and_then(|it| it.time);
    let granted = live.changes().filter(|&(_, change)| change > Bytes::ZERO).last();
    let last = granted.map(|(time, _)| time).max(failed).unwrap_or(whole.stop);
    let exiting = live.at(last) - PARAMETERS.freed_at_exit.of(live.at(last));
    let exit = live.segments(Span::new(last, whole.stop)).find(|part| part.1 < exiting);
    let held_until = exit.map_or(whole.stop, |(part, _)| part.start);
    let is_held = failed.is_none() && held_until - last > last - whole.start;
    let stop = if is_held { held_until } else { last + Nanos::TICK };
    let levels = live.segments(Span::new(whole.start - Nanos::TICK, stop));
    levels.flat_map(|(part, size)| [(part.start, size), (part.stop - Nanos::TICK, size)]).collect()
}
