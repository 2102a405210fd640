//! Which line a process leaks on, from the samples of `profview record --heap`.
//!
//! Each line has a curve of the bytes that it has allocated and not freed. That curve is far cleaner
//! than the process's: a block that is allocated once is one step in it, however slowly it is filled,
//! and pools, mapped files and other lines' temporaries are not in it at all. So a line of the
//! program's is judged by itself, like any other series of samples.
//!
//! Two kinds of curve cannot be judged alone. A `std::vector` doubles ever more seldom, and runtimes
//! and code with no lines grow in healthy jobs too. Those are blamed only for a climb of the whole
//! process, of which they must have a good share.

use std::collections::BTreeMap;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::processes::{OWN, Phases, Process};
use super::{Evidence, Growth, LeakInputs, NotLeakReason, Trend, Verdict, text_logs};
use crate::analysis::memory::heap::HeapLine;
use crate::finding::Confidence;
use crate::link::{HeapPlace, Held, ProcessHeap, Run};
use crate::model::{Bytes, Nanos, Percent, Span, StackIndex, parameters};

parameters! {
    /// A line must grow by this many standard errors, since the estimate of a bounded cache wanders.
    min_errors: i64 = 4,
    /// A line that is no leak by itself is blamed for a process's if it adds this share of that.
    min_share: Percent = Percent(25),
    /// It must also rise this many times. A block that is allocated once rises once.
    min_rises: usize = 3,
    /// Its last rise must come after this share of the climb. One that doubles rises after 50%.
    min_last_rise: Percent = Percent(40),
    /// The process has no finding of its own if its lines account for this share of its growth.
    explained_share: Percent = Percent(50),
    /// A helper's caller is the line to change if it has this share of the growth, and another
    /// caller frees what it gets.
    caller_share: Percent = Percent(90),
}

/// What the heap's samples add to a verdict.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum HeapVerdict {
    /// The row is of a line, which holds so many `blocks` at the end of its growth. It includes the
    /// lines that allocate `parts` of the same objects.
    Line { place: HeapPlace, blocks: i64, parts: Vec<String> },
    /// The row is of a process, whose lines have rows of their own for most of its growth.
    Explained,
    /// The row is of a process whose lines do not.
    Unexplained,
}

/// Adds a row for each line that leaks, to `all` the other verdicts.
pub fn add_lines(inputs: &LeakInputs, all: &mut Vec<Growth>) {
    let run = inputs.run;
    if run.heaps.is_empty() {
        return;
    }
    // Each process's own row, and the growth that rows on its Python variables account for.
    let (mut processes, mut in_variables) =
        (FxHashMap::default(), FxHashMap::<_, Bytes>::default());
    for (at, row) in all.iter().enumerate() {
        if matches!(row.evidence, Evidence::Samples | Evidence::AddressSpace) {
            processes.insert(row.memory, at);
        } else if row.trend.verdict <= Verdict::Growth {
            *in_variables.entry(row.memory).or_default() += row.trend.bytes;
        }
    }
    let phases = Phases::of(inputs);
    let judge = |heap: &ProcessHeap| {
        let process = processes.get(&heap.memory).map(|&at| &all[at]);
        let mut lines = leaking_lines(inputs, heap, process, phases.as_ref()).unwrap_or_default();
        // A variable's verdict says more of the same memory, such as that it has a bound.
        let known = in_variables.get(&heap.memory).copied().unwrap_or_default();
        let is_python = |row: &Growth| row.source.as_ref().is_some_and(|it| it.contains(".py:"));
        lines.retain(|row| {
            !is_python(row) || row.trend.bytes > known * 2 || call(run, row).starts_with("MPI_")
        });
        lines
    };
    let found: Vec<_> = run.heaps.par_iter().map(judge).collect();
    for (heap, lines) in run.heaps.iter().zip(found) {
        if let Some(&at) = processes.get(&heap.memory) {
            let bytes: Bytes = lines.iter().map(|row| row.trend.bytes).sum();
            all[at].heap = Some(match bytes > PARAMETERS.explained_share.of(all[at].trend.bytes) {
                true => HeapVerdict::Explained,
                false => HeapVerdict::Unexplained,
            });
        }
        all.extend(lines);
    }
}

/// The library's function that a row's line calls, or else nothing.
fn call<'a>(run: &'a Run, row: &Growth) -> &'a str {
    match &row.heap {
        Some(HeapVerdict::Line { place, .. }) => run.strings.get(place.call).unwrap_or_default(),
        _ => "",
    }
}

fn leaking_lines(
    inputs: &LeakInputs,
    heap: &ProcessHeap,
    process: Option<&Growth>,
    phases: Option<&Phases>,
) -> Option<Vec<Growth>> {
    let (run, memory) = (inputs.run, heap.memory);
    let series = run.machine.memories[memory].text()?;
    let work = Process::recorded(series, phases)?.at_work(OWN);
    let work = work.first()?.0..=work.last()?.0;
    let looks: Vec<_> = heap.looks.iter().copied().filter(|time| work.contains(time)).collect();
    let min_growth = super::min_growth(inputs.occupancy[memory].peak, Evidence::Samples);
    let judge = |line: &HeapLine| {
        let place = line.places.first()?.place;
        let stands_alone = place.stack.is_some() && !place.is_in_runtime;
        let is_helper = process.is_some_and(|it| it.reason == Some(NotLeakReason::ShortLived));
        let alone = (stands_alone && !is_helper).then(|| {
            let points: Vec<_> = looks.iter().map(|&time| (time, line.bytes.at(time))).collect();
            text_logs::judge_points(inputs, memory, series, &points)
        });
        let mut row = alone.filter(Growth::is_leak).or_else(|| share_of_climb(line, process?))?;
        let end = row.trend.span.stop;
        if row.trend.bytes < line.error_at(end) * PARAMETERS.min_errors {
            return None;
        }
        let place = line.largest_at(end);
        row.stack = place.stack;
        if let Some((caller, helper)) = caller_to_blame(run, line, end) {
            (row.stack, row.helper) = (Some(caller), Some(helper));
        }
        row.source = row.stack.map(|it| run.strings[run.places().stacks[it].source].to_owned());
        if place.is_in_runtime {
            row.confidence = Confidence::Low;
        }
        let heap =
            Some(HeapVerdict::Line { place, blocks: line.blocks_at(end), parts: Vec::new() });
        Some(Growth { evidence: Evidence::Heap, heap, ..row })
    };
    let lines = HeapLine::all(run, heap);
    let large = lines.iter().filter(|line| line.bytes.peak() >= min_growth);
    Some(join_parts(run, large.filter_map(judge).collect()))
}

/// Makes one leak of the lines that allocate parts of the same objects: a line and those that it
/// calls, the lines of one constructor, and the two calls that make an MPI datatype.
fn join_parts(run: &Run, mut rows: Vec<Growth>) -> Vec<Growth> {
    let (places, strings) = (run.places(), &run.strings);
    let frames = |row: &Growth| row.stack.map(|it| places.frames(it)).unwrap_or_default();
    let call = |row: &Growth| call(run, row);
    let constructor = |row: &Growth| {
        let frame = places.stacks[row.stack?];
        let mut names = strings.get(frame.function)?.rsplit("::");
        (names.next() == names.next()).then_some((frame.function, frame.caller))
    };
    let is_part = |part: &Growth, whole: &Growth| {
        let line = frames(whole).last().map(|frame| frame.provenance);
        frames(part).iter().any(|frame| Some(frame.provenance) == line)
            || constructor(part).is_some() && constructor(part) == constructor(whole)
            || call(part) == "MPI_Type_commit" && call(whole).starts_with("MPI_Type_")
    };
    rows.sort_by_key(|row| (call(row) == "MPI_Type_commit", frames(row).len(), -row.trend.bytes));
    let mut wholes = Vec::<Growth>::new();
    for part in rows {
        let Some(whole) = wholes.iter_mut().find(|whole| is_part(&part, whole)) else {
            wholes.push(part);
            continue;
        };
        let (steady, gained) = part.trend.slope;
        let times = whole.trend.slope.0.len().share_of(steady.len());
        whole.trend.slope.1 += Bytes((gained.as_f64() * times) as i64);
        whole.trend.bytes += part.trend.bytes;
        if let Some(HeapVerdict::Line { blocks, parts, .. }) = &mut whole.heap {
            if let Some(HeapVerdict::Line { blocks: more, .. }) = part.heap {
                *blocks = blocks.saturating_add(more);
            }
            parts.extend(part.source.filter(|source| Some(source) != whole.source.as_ref()));
        }
    }
    wholes
}

/// The line's part in a climb of the whole `process`, at that climb's pace. A process that only
/// fills a block leaks too, if the block is replaced by ever larger ones.
fn share_of_climb(line: &HeapLine, process: &Growth) -> Option<Growth> {
    let fills = process.reason == Some(NotLeakReason::FillsBlock);
    let Trend { span, bytes: whole, slope, .. } = process.trend;
    (process.is_leak() || fills && !line.places.first()?.place.is_in_runtime).then_some(())?;
    // The process's last samples may catch the line as it frees all.
    let end = span.stop - span.len() / 10;
    // The times at which the least that it holds from then on rises, the last one first.
    let (mut rises, mut floor) = (Vec::new(), line.bytes.at(end));
    let levels: Vec<_> = line.bytes.segments(Span::new(span.start, end)).collect();
    for &(part, bytes) in levels.iter().rev() {
        if bytes < floor {
            rises.push(part.stop);
            floor = bytes;
        }
    }
    let gain = line.bytes.at(end) - levels.first()?.1;
    let last_rise = line.bytes.peak_time_in(span).max(*rises.first()?);
    let is_steady = rises.len() >= PARAMETERS.min_rises
        && last_rise - span.start >= PARAMETERS.min_last_rise.of(span.len());
    if !is_steady || gain < PARAMETERS.min_share.of(whole) {
        return None;
    }
    let bytes =
        (gain + (line.bytes.at(span.stop) - line.bytes.at(end)).max(Bytes::ZERO)).min(whole);
    let slope = (slope.0, Bytes((slope.1.as_f64() * bytes.share_of(whole)) as i64));
    let trend = Trend { verdict: Verdict::Leak, bytes, slope, ..process.trend };
    let confidence = process.confidence;
    Some(Growth { confidence, ..Growth::new(process.memory, Evidence::Heap, trend) })
}

/// Where one caller of a helper keeps nearly all at `end` and another frees what it gets: the stack
/// of that caller, and the stack that leads through it to the helper's line.
fn caller_to_blame(run: &Run, line: &HeapLine, end: Nanos) -> Option<(StackIndex, StackIndex)> {
    let (places, helper) = (run.places(), line.largest_at(end).stack?);
    let frees = |held: &&Held| {
        let last = held.bytes.at(end);
        last == Bytes::ZERO || held.bytes.points().iter().any(|it| it.0 <= end && it.1 > last * 2)
    };
    let mut remaining = line.places.clone();
    for (depth, caller) in places.outwards(helper).enumerate().skip(1) {
        let mut callers = BTreeMap::<_, Vec<_>>::new();
        for held in remaining {
            if let Some(its) = held.place.stack.and_then(|it| places.outwards(it).nth(depth)) {
                callers.entry(places.stacks[its].provenance).or_default().push(held);
            }
        }
        remaining = callers.remove(&places.stacks[caller].provenance)?;
        let kept: Bytes = remaining.iter().map(|held| held.bytes.at(end)).sum();
        if kept < PARAMETERS.caller_share.of(line.bytes.at(end)) {
            return None;
        } else if callers.values().flatten().any(frees) {
            return Some((caller, helper));
        }
    }
    None
}
