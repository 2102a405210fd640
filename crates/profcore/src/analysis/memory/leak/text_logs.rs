//! Judges the memories of text logs: RMM's allocations, and samples of GPUs, processes and hosts.
//!
//! A log covers more than the work. A GPU is idle before the job, and the program frees everything
//! as it exits, so a leak of 1 2 3 4 5 is logged as 0 0 1 2 3 4 5 2 0. This cuts off such parts and
//! smooths the rest, whose shape [`Curve`] then judges.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::processes::{OWN, Phases, Process, Size, excuse_helpers, running};
use super::trend::Curve;
use super::{Evidence, Growth, LeakInputs, NotLeakReason, PARAMETERS as SHARED, Verdict};
use crate::finding::Confidence;
use crate::link::{Run, TextSeries};
use crate::model::statistics::{Middle, median};
use crate::model::{Bytes, MemoryIndex, Nanos, Percent, Span, Steps, Sym, TextKind, parameters};

parameters! {
    /// A GPU is idle while it is within this share of its range above its lowest sample.
    idle_margin: Percent = Percent(2),
    /// A program's exit is looked for in this last part of the samples.
    max_exit_part: Percent = Percent(10),
    /// In a short log, the exit may still take this many samples, up to 25% of the log.
    max_exit_samples: usize = 3,
    /// A last fall is the exit if it undoes this share of the second half's growth. Less is noise.
    min_exit_fall: Percent = Percent(12),
    /// Each sample becomes the median of this share of the samples on either side. That removes brief
    /// spikes and dips, and leaves a rise as it is.
    smoothing: Percent = Percent(2),
    /// It looks at no more than this many samples on either side, which keeps long logs fast.
    max_smoothing: usize = 15,
    /// A rise over less than this share of the samples may be one large allocation, which looks like
    /// a step in each sample that it lasts. It is `growth`, as is a rise over `min_steps` samples.
    min_rise_part: Percent = Percent(13),
    /// A rise over this many samples is long enough, however long the log is.
    enough_samples: usize = 20,
    /// A static memory is full within this share of its capacity, since few requests fit exactly.
    full_margin: Percent = Percent(2),
    /// A GPU is also full within this size, since a log may not say what the driver reserves. An
    /// H200's driver takes 615 MiB.
    gpu_reserve: Bytes = Bytes::mib(640),
    /// On a small GPU, that reserve is at most this share of the capacity.
    max_gpu_reserve: Percent = Percent(6),
    /// A climb that ends with the memory full is judged up to then, if it took this share of the
    /// time. A quicker one is a pool that fills at start-up.
    min_climb_to_full: Percent = Percent(25),
    /// In RMM's log, the program has begun to exit once it has freed this share of its memory.
    freed_at_exit: Percent = Percent(25),
}

/// A size, and when it was measured.
pub type Point = (Nanos, Bytes);

/// The verdict on each memory of a text log that ever held something.
pub fn judge_all(inputs: &LeakInputs) -> Vec<Growth> {
    let texts: Vec<_> = (inputs.run.machine.memories.entries())
        .filter_map(|(at, memory)| Some((at, memory.text()?)))
        .filter(|&(at, _)| inputs.occupancy[at].peak > Bytes::ZERO)
        .filter(|(_, series)| series.kind != Some(TextKind::Arrays))
        .collect();
    let phases = Phases::of(inputs);
    let mut hosts = FxHashMap::<_, Vec<_>>::default();
    for (_, series) in texts.iter().filter(|(_, it)| it.kind == Some(TextKind::Resident)) {
        hosts.entry(series.host).or_default().push(*series);
    }
    let has_gpu = texts.iter().any(|(_, series)| series.kind == Some(TextKind::Gpu));
    let judge = |(memory, series)| {
        let text = TextMemory { inputs, memory, series };
        match Process::recorded(series, phases.as_ref()) {
            Some(process) => Some(text.judge_process(&process, has_gpu)),
            None if series.kind == Some(TextKind::Job) => text.judge_job(hosts.get(&series.host)?),
            None => Some(text.judge()),
        }
    };
    let mut all: Vec<_> = texts.into_par_iter().filter_map(judge).collect();
    excuse_other_jobs(inputs.run, &mut all);
    excuse_helpers(inputs.run, &mut all);
    join_shared_memory_and_processes(inputs.run, &mut all);
    all
}

/// The verdict on `points`, which are a part of the `memory` that has this `series`.
pub(super) fn judge_points(
    inputs: &LeakInputs,
    memory: MemoryIndex,
    series: &TextSeries,
    points: &[Point],
) -> Growth {
    TextMemory { inputs, memory, series }.judge_samples(points, true)
}

/// Makes one leak of shared memory's and those of the processes that keep most of it mapped.
fn join_shared_memory_and_processes(run: &Run, all: &mut [Growth]) {
    let series = |row: &Growth| run.machine.memories[row.memory].text().filter(|_| row.is_leak());
    let mut mapped = FxHashMap::<Option<Sym>, Bytes>::default();
    for process in all.iter().filter_map(series) {
        let most = process.samples.iter().filter_map(|sample| sample.shared_bytes).max();
        *mapped.entry(process.host).or_default() += most.unwrap_or_default();
    }
    for row in all {
        if let Some(shared) = series(row).filter(|it| it.kind == Some(TextKind::Shared)) {
            row.is_of_its_processes = mapped[&shared.host] > row.trend.bytes / 2;
        }
    }
}

/// A recorded GPU's leak is another job's if the job's own processes on it are sampled and level.
fn excuse_other_jobs(run: &Run, all: &mut [Growth]) {
    let mut grows = FxHashMap::<_, bool>::default();
    for row in &*all {
        let series = run.machine.memories[row.memory].text();
        if let Some(gpu) = series.filter(|series| series.recorded).and_then(|series| series.gpu) {
            *grows.entry(gpu).or_default() |= row.trend.verdict <= Verdict::Growth;
        }
    }
    for row in all {
        let is_level = grows.get(&run.machine.memories[row.memory].id) == Some(&false);
        row.excuse(is_level.then_some(NotLeakReason::OtherJobs));
    }
}

struct TextMemory<'a> {
    inputs: &'a LeakInputs<'a>,
    memory: MemoryIndex,
    series: &'a TextSeries,
}

impl TextMemory<'_> {
    fn judge(&self) -> Growth {
        if self.series.samples.is_empty() {
            let live = &self.inputs.occupancy[self.memory].live;
            return self.judge_sizes(live, self.span_of_requests(), Evidence::Allocations);
        }
        let all = self.points();
        let used = self.is_gpu().then(|| in_use(&all)).flatten().unwrap_or(&all);
        self.judge_samples(used, used.last() == all.last())
    }

    /// The job's total has a verdict only if processes pile up. All else in it has one of its own.
    fn judge_job(&self, processes: &[&TextSeries]) -> Option<Growth> {
        let row = self.judge_samples(&running(self.series, processes), true);
        row.is_leak().then_some(Growth { evidence: Evidence::Processes, ..row })
    }

    /// Judges the memory that a process has written to, and the address space that it has not.
    fn judge_process(&self, process: &Process, has_gpu: bool) -> Growth {
        let judge = |size: Size| {
            let mut row = self.judge_samples(&process.at_work(size), true);
            if row.is_leak() {
                row.excuse(process.not_leak_reason(self.inputs, &row.trend));
            }
            if process.may_be_warming_up(&row.trend) {
                row.confidence = Confidence::Low;
            }
            row
        };
        let mut own = judge(OWN);
        if own.is_leak() && process.fills_block(&own.trend) {
            own.excuse(Some(NotLeakReason::FillsBlock));
            // It may leak as well.
            return Some(judge(|at| at.data_bytes)).filter(Growth::is_leak).unwrap_or(own);
        }
        // A GPU's allocations take address space too, but are not among the process's data.
        let unwritten = judge(match has_gpu {
            true => |at| Some(at.data_bytes? - OWN(at)?),
            false => |at| Some(at.virtual_bytes? - at.bytes?),
        });
        // The threads of a pool reserve much as they start, so only a clear leak counts.
        if unwritten.confidence > Confidence::Low
            && (!own.is_leak() || unwritten.trend.bytes > own.trend.bytes)
        {
            return Growth { evidence: Evidence::AddressSpace, ..unwritten };
        } else if own.trend.verdict > Verdict::Growth
            && let Some(mut files) = Some(judge(|at| at.file_bytes)).filter(Growth::is_leak)
        {
            files.excuse(Some(NotLeakReason::MappedFile));
            return files;
        }
        own
    }

    fn points(&self) -> Vec<Point> {
        self.series.samples.iter().filter_map(|sample| sample.time.zip(sample.bytes)).collect()
    }

    fn min_growth(&self, evidence: Evidence) -> Bytes {
        super::min_growth(self.inputs.occupancy[self.memory].peak, evidence)
    }

    fn is_gpu(&self) -> bool {
        self.series.kind == Some(TextKind::Gpu)
    }

    /// The part of `span` that the user asked for.
    fn shown(&self, span: Span) -> Span {
        let window = &self.inputs.run.window;
        if window.trimmed { span.clip(window.span) } else { span }
    }

    /// Judges `points`, which are of work up to the log's last sample if it `goes_on`.
    fn judge_samples(&self, points: &[Point], goes_on: bool) -> Growth {
        let at_work = before_exit(points, self.min_growth(Evidence::Samples));
        let mut times = at_work.iter().map(|point| point.0);
        let span =
            Span::between(times.clone().next(), times.next_back()).unwrap_or(self.series.span);
        let mut row = self.judge_sizes(&smoothed(at_work), span, Evidence::Samples);
        // Smoothing wipes out the low points of a fast sawtooth, and with them a leak under it.
        if !row.is_leak() {
            let exact =
                self.judge_sizes(&Steps::from_levels(at_work.iter().copied()), span, row.evidence);
            if exact.is_leak()
                && exact.trend.steps >= SHARED.many_steps
                && has_teeth(at_work, exact.trend.bytes)
            {
                row = exact;
            }
        }
        // A job that is still loading when the log ends is brief beside the idle time before it.
        let watched = if goes_on { &self.points() } else { at_work };
        let is_brief = is_brief(row.trend.span, self.shown(self.series.span), watched);
        row.excuse(is_brief.then_some(NotLeakReason::FewSteps));
        row
    }

    fn judge_sizes(&self, sizes: &Steps, span: Span, evidence: Evidence) -> Growth {
        let mut span = self.shown(span);
        if let Some(threshold) = self.full_threshold().filter(|&full| sizes.at(span.stop) >= full)
            && let Some((full, _)) = sizes.segments(span).find(|&(_, size)| size >= threshold)
            && full.start - span.start >= PARAMETERS.min_climb_to_full.of(span.len())
        {
            span.stop = full.start;
        }
        let curve = Curve { sizes, span, min_growth: self.min_growth(evidence) };
        let mut row = Growth::new(self.memory, evidence, curve.judge());
        row.reason = (row.trend.verdict == Verdict::Growth).then_some(NotLeakReason::FewSteps);
        // Confidence is never high: a history, or a cache that is not yet full, has the same shape.
        let climb = Curve { span: row.trend.span, ..curve };
        if row.is_leak() && row.trend.steps >= SHARED.many_steps && climb.is_steady() {
            row.confidence = Confidence::Medium;
        }
        row
    }

    /// The level from which a static memory counts as full.
    fn full_threshold(&self) -> Option<Bytes> {
        let capacity = self.inputs.run.machine.memories[self.memory].static_capacity()?;
        let reserve = PARAMETERS.gpu_reserve.min(PARAMETERS.max_gpu_reserve.of(capacity));
        let reserve = if self.is_gpu() { reserve } else { Bytes::ZERO };
        Some(capacity - reserve.max(PARAMETERS.full_margin.of(capacity)))
    }

    /// In RMM's log the work ends with the last request, however long the frees take. But if all is
    /// then held for longer than the requests took, as a loaded model is, that is work too.
    fn span_of_requests(&self) -> Span {
        let (live, whole) = (&self.inputs.occupancy[self.memory].live, self.series.span);
        let failures = self.inputs.run.failures.all.iter();
        let failed =
            failures.rev().find(|it| it.memory == Some(self.memory)).and_then(|it| it.time);
        let granted = live.changes().filter(|&(_, change)| change > Bytes::ZERO).last();
        let last_request = granted.map(|(time, _)| time).max(failed).unwrap_or(whole.stop);
        let asking = Span::new(whole.start - Nanos::TICK, last_request);

        let exiting = live.at(last_request) - PARAMETERS.freed_at_exit.of(live.at(last_request));
        let exit = live.segments(Span::new(last_request, whole.stop)).find(|part| part.1 < exiting);
        let held_until = exit.map_or(whole.stop, |(part, _)| part.start - Nanos::TICK);
        let is_held = failed.is_none() && held_until - last_request > asking.len();
        if is_held { Span::new(asking.start, held_until) } else { asking }
    }
}

/// From the last sample before a GPU is used to the last in which it is.
fn in_use(samples: &[Point]) -> Option<&[Point]> {
    let sizes = samples.iter().map(|point| point.1);
    let (low, peak) = (sizes.clone().min()?, sizes.max()?);
    let is_busy = |point: &Point| point.1 > low + PARAMETERS.idle_margin.of(peak - low);
    let first = samples.iter().position(is_busy)?.saturating_sub(1);
    Some(&samples[first..=samples.iter().rposition(is_busy)?])
}

/// Without the last samples, if they caught the program as it freed everything: those that lie more
/// than `margin` below the last top. The smoothing would take that top for a spike.
fn before_exit(samples: &[Point], margin: Bytes) -> &[Point] {
    let count = samples.len();
    let longest = share_of(PARAMETERS.max_exit_part, count).max(PARAMETERS.max_exit_samples);
    let last = samples.iter().rev().take(longest.min(count / 4) + 1);
    let Some(top) = last.clone().map(|point| point.1).max() else { return samples };
    let (halfway, end) = (samples[count / 2].1, samples[count - 1].1);
    if top - end <= PARAMETERS.min_exit_fall.of(top - halfway) {
        return samples;
    }
    &samples[..count - last.take_while(|point| point.1 < top - margin).count()]
}

fn smoothed(samples: &[Point]) -> Steps {
    let widest = share_of(PARAMETERS.smoothing, samples.len()).clamp(1, PARAMETERS.max_smoothing);
    let mut near = Vec::new();
    Steps::from_levels(samples.iter().enumerate().map(|(at, &(time, size))| {
        let reach = widest.min(at).min(samples.len() - 1 - at);
        near.clear();
        near.extend(samples[at - reach..=at + reach].iter().map(|point| point.1));
        (time, median(&mut near, Middle::Lower).unwrap_or(size))
    }))
}

/// Whether `samples` fall by more than a leak of `bytes` in all.
fn has_teeth(samples: &[Point], bytes: Bytes) -> bool {
    samples.windows(2).map(|pair| (pair[0].1 - pair[1].1).max(Bytes::ZERO)).sum::<Bytes>() > bytes
}

/// Whether `rise` takes only a few of the samples in `whole`.
fn is_brief(rise: Span, whole: Span, samples: &[Point]) -> bool {
    let count =
        |Span { start, stop }| samples.iter().filter(|at| (start..=stop).contains(&at.0)).count();
    let enough = share_of(PARAMETERS.min_rise_part, count(whole));
    count(rise) < enough.clamp(SHARED.min_steps + 1, PARAMETERS.enough_samples)
}

fn share_of(share: Percent, count: usize) -> usize {
    share.of(count as i64) as usize
}
