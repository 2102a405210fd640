//! What each line of a process has allocated with `malloc` and not freed, from `record --heap`.

use std::collections::BTreeMap;

use crate::Profile;
use crate::analysis::TableKind;
use crate::link::{HeapPlace, Held, ProcessHeap, Run};
use crate::model::{Bytes, MemoryIndex, Nanos, Span, Steps};
use crate::table::{Built, Table};

/// The places of one process that have the same innermost line, or else function or library.
pub struct HeapLine<'a> {
    pub places: Vec<&'a Held>,
    pub bytes: Steps,
}

impl<'a> HeapLine<'a> {
    /// All those of a process.
    pub fn all(run: &Run, process: &'a ProcessHeap) -> Vec<Self> {
        let mut lines = BTreeMap::<_, Vec<_>>::new();
        for held in &process.places {
            let HeapPlace { stack, function, file, library, is_in_runtime, .. } = held.place;
            let line = stack.map(|stack| run.places().stacks[stack].provenance);
            let library = library.filter(|_| line.is_none() && file.is_none());
            lines.entry((line, function, file, library, is_in_runtime)).or_default().push(held);
        }
        lines.into_values().map(Self::new).collect()
    }

    pub fn new(places: Vec<&'a Held>) -> Self {
        Self { bytes: Steps::sum(places.iter().map(|held| &held.bytes)), places }
    }

    /// The standard error of its bytes at `time`.
    pub fn error_at(&self, time: Nanos) -> Bytes {
        let variances = self.places.iter().map(|held| held.error.at(time).as_f64().powi(2));
        Bytes(variances.sum::<f64>().sqrt() as i64)
    }

    pub fn blocks_at(&self, time: Nanos) -> i64 {
        self.places.iter().fold(0, |sum, held| held.blocks.at(time).saturating_add(sum))
    }

    /// The place that holds most at `time`.
    pub fn largest_at(&self, time: Nanos) -> HeapPlace {
        let largest = self.places.iter().max_by_key(|held| held.bytes.at(time));
        largest.map(|held| held.place).unwrap_or_default()
    }
}

pub const HEAP: TableKind = TableKind::whole(
    "heap",
    "What each line of a process had allocated with `malloc` or `new` and not freed, the largest first. \
    The figures are estimates, from the samples of `profview record --heap`.",
    table,
);

struct Row {
    memory: MemoryIndex,
    place: HeapPlace,
    peak_time: Nanos,
    peak: Bytes,
    error: Bytes,
    blocks: i64,
    last: Bytes,
}

fn rows(run: &Run, process: &ProcessHeap) -> Vec<Row> {
    let is_shown = |time: &Nanos| !run.window.trimmed || run.window.span.contains(*time);
    let mut looks = process.looks.iter().copied().filter(is_shown);
    let Some(span) = Span::between(looks.clone().next(), looks.next_back()) else {
        return Vec::new();
    };
    let row = |line: HeapLine| {
        let times = line.bytes.segments(Span::new(span.start, span.stop + Nanos::TICK));
        // One sample of a busy line's temporary stands for many, and would pass for its peak.
        let (part, peak) = times.max_by_key(|&(part, bytes)| {
            ((bytes - line.error_at(part.start)).max(bytes.min(Bytes(1))), -part.start)
        })?;
        (peak > Bytes::ZERO).then(|| Row {
            memory: process.memory,
            place: line.largest_at(part.start),
            peak_time: part.start,
            peak,
            error: line.error_at(part.start),
            blocks: line.blocks_at(part.start),
            last: line.bytes.at(span.stop),
        })
    };
    HeapLine::all(run, process).into_iter().filter_map(row).collect()
}

fn table(profile: &Profile) -> Built {
    let run = &profile.run;
    let mut all: Vec<_> = run.heaps.iter().flat_map(|process| rows(run, process)).collect();
    // A peak that rests on one or two samples may be far too high.
    all.sort_by_key(|row| if row.error * 2 > row.peak { row.error - row.peak } else { -row.peak });
    let frame = |row: &Row| row.place.stack.map(|stack| run.places().stacks[stack]);
    Table::<&Row>::new()
        .memory(run, |row| row.memory)
        .column("source", "The program's innermost line; null if it has none", |row| {
            run.strings.get(frame(row).map(|frame| frame.source))
        })
        .column("function", "The program's innermost function", |row| {
            run.strings.get(row.place.function.or(frame(row).and_then(|frame| frame.function)))
        })
        .column("call", "The library's function that it called, such as `MPI_Isend`", |row| {
            run.strings.get(row.place.call)
        })
        .column(
            "library",
            "The library that asked for most of the memory, or else the file that has no lines",
            |row| run.strings.get(row.place.library.or(row.place.file)),
        )
        .column("stack", "The frames that lead to most of it, the outermost first", |row| {
            row.place.stack.map(|stack| run.stack_names(stack)).unwrap_or_default()
        })
        .column("peak_bytes", "The most that it held", |row| row.peak)
        .column("peak_error_bytes", "The standard error of that estimate", |row| row.error)
        .column("peak_blocks", "In how many blocks", |row| row.blocks)
        .column("peak_time_ns", "When", |row| row.peak_time)
        .column(
            "last_bytes",
            "What it held last, which is after the end of a process that has exited or was killed",
            |row| row.last,
        )
        .build(&all)
}
