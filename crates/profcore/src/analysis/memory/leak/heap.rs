//! Which line a process leaks on, from the samples of `profview record --heap`.
//!
//! Each line has a series of the bytes that it has allocated and not freed. A block that is allocated
//! once is one rise in it, however slowly it is filled, and pools, mapped files and other lines'
//! temporaries are not in it at all. Runtimes and code with no lines grow in healthy jobs too, so
//! those are blamed only for their share in a leak of the whole process.

use super::parts::{Wholes, share_of_climb};
use super::processes::{Phases, Process, time};
use super::series::Series;
use super::trend::Trend;
use super::{Doubt, Evidence, Growth, LeakInputs};
use crate::analysis::memory::heap::HeapLine;
use crate::link::{Held, ProcessHeap, Run};
use crate::model::{Bytes, Nanos, parameters};

parameters! {
    /// A line must grow by this many standard errors, since the estimate of a bounded cache wanders.
    min_errors: i64 = 4,
    /// A share in a process's leak must come in this many rises, unlike a block that is allocated once.
    min_shared_rises: usize = 3,
    /// Pages tell whether blocks are read if each has this many. To free or move one uses its first.
    min_block_pages: i64 = 4,
}

/// For the start of an MPI function's name, what it makes and the function that frees that.
const MPI_OBJECTS: &[(&[&str], &str, &str)] = &[
    (&["Type_"], "datatype", "MPI_Type_free"),
    (&["Group_", "Comm_group"], "group", "MPI_Group_free"),
    (&["Comm_", "Cart_", "Graph_", "Dist_graph_", "Intercomm_"], "communicator", "MPI_Comm_free"),
    (&["Win_create", "Win_allocate"], "window", "MPI_Win_free"),
    (&["File_open"], "file", "MPI_File_close"),
    (&["Info_"], "info object", "MPI_Info_free"),
    (&["Op_create"], "operation", "MPI_Op_free"),
    (&["Alloc_mem"], "block", "MPI_Free_mem"),
];

/// What a `call` of MPI makes, and the function that frees it.
pub fn mpi_object(call: &str) -> Option<(&'static str, &'static str)> {
    let call = call.strip_prefix("MPI_")?;
    let is_started = call.starts_with('I') && !call.starts_with("Init") && !call.ends_with("probe");
    match MPI_OBJECTS.iter().find(|it| it.0.iter().any(|start| call.starts_with(start))) {
        Some(&(_, object, free)) => Some((object, free)),
        None if call.ends_with("_init") => Some(("request", "MPI_Request_free")),
        None => is_started.then_some(("request", "MPI_Wait")),
    }
}

/// The library's function that a row's line calls, or else nothing.
pub fn call<'a>(run: &'a Run, row: &Growth) -> &'a str {
    run.strings.get(row.holder.heap.and_then(|(place, _)| place.call)).unwrap_or_default()
}

/// A row for each line that leaks in one process.
pub fn leaks(
    inputs: &LeakInputs,
    heap: &ProcessHeap,
    wholes: &Wholes,
    phases: Option<&Phases>,
) -> Option<Vec<Growth>> {
    let (run, series) = (inputs.run, Series::new(inputs, heap.memory, Evidence::Heap));
    let whole = wholes.get(heap.memory).filter(|it| !it.doubts.contains(&Doubt::ShortLived))?;
    let process = Process::recorded(run.machine.memories[heap.memory].text()?, phases)?;
    let work = time(process.samples.first()?)..=time(process.samples.last()?);
    let judge = |line: &HeapLine| {
        let looks = heap.looks.iter().filter(|time| work.contains(time));
        let points: Vec<_> = looks.map(|&time| (time, line.bytes.at(time))).collect();
        let place = line.places.first()?.place;
        let stands_alone = place.stack.is_some() && !place.is_in_runtime;
        let alone = stands_alone.then(|| series.judge(&points)).filter(Growth::is_leak);
        let in_climb = |pair: &&[(_, Bytes)]| whole.trend.span.contains(pair[0].0);
        let rises = points.windows(2).filter(in_climb).filter(|pair| pair[1].1 > pair[0].1).count();
        let may_share = rises >= PARAMETERS.min_shared_rises && (stands_alone || whole.is_leak());
        let mut row = alone.or(share_of_climb(series, &points, whole).filter(|_| may_share))?;
        name(&mut row, line, run);
        // A variable's verdict says more of the same memory, such as that it has a bound.
        let is_python = row.holder.source.as_ref().is_some_and(|it| it.contains(".py:"));
        let is_known = is_python && !call(run, &row).starts_with("MPI_");
        let known = if is_known { wholes.in_parts(heap.memory) * 2 } else { Bytes::ZERO };
        let error = line.error_at(row.trend.span.stop) * PARAMETERS.min_errors;
        (row.trend.bytes >= known.max(error)).then_some(row)
    };
    let lines = HeapLine::all(run, heap);
    let large = lines.iter().filter(|line| line.bytes.peak() >= series.min_growth);
    let mut rows: Vec<_> = large.filter_map(|line| Some((judge(line)?, line))).collect();
    excuse_reused(&mut rows, heap);
    Some(join_parts(run, rows.into_iter().map(|(row, _)| row).collect()))
}

/// Calls those lines a history whose blocks the process uses again.
///
/// Early in a climb, what it uses again is what one step needs. Anything more is of what has piled up.
/// The count is of the whole process, so it goes first to the lines that free their blocks in the end.
fn excuse_reused(rows: &mut [(Growth, &HeapLine)], heap: &ProcessHeap) {
    rows.sort_by_key(|(row, line)| {
        (line.bytes.at(Nanos::MAX) * 2 > row.trend.bytes, -row.trend.bytes)
    });
    let mut explained = Bytes::ZERO;
    for (row, line) in rows {
        let Trend { span, bytes, .. } = row.trend;
        let counts = heap.reuses.iter().filter(|it| it.time > span.start);
        let early = counts.clone().filter(|it| it.time <= span.start + span.len() / 4);
        let usual = early.chain(counts.clone().take(1)).map(|it| it.bytes).max();
        let Some((most, usual)) = counts.max_by_key(|it| it.bytes).zip(usual) else { continue };
        let blocks = row.holder.heap.map_or(1, |(_, blocks)| blocks.max(1));
        // A vector that doubles copies as much as it gains.
        let copied = line.bytes.changes().map(|it| it.1).max().filter(|_| blocks <= 2);
        let is_reused = most.bytes - usual - explained > copied.unwrap_or_default().max(bytes / 2)
            && line.bytes.peak() / blocks / PARAMETERS.min_block_pages >= most.page;
        row.doubt(Doubt::UsedAgain, is_reused);
        explained += if is_reused { bytes } else { Bytes::ZERO };
    }
}

/// Gives a row its line, or the caller that keeps nearly all while another frees what it gets.
fn name(row: &mut Growth, line: &HeapLine, run: &Run) {
    let (places, end) = (run.places(), line.bytes.peak_time_in(row.trend.span));
    let place = line.largest_at(end);
    let weighted = |held: &&Held| {
        let kept = held.bytes.at(end);
        let frees = kept == Bytes::ZERO || held.bytes.changes().any(|it| it.1 < Bytes::ZERO);
        let tells = kept > held.bytes.at(row.trend.span.start) || frees;
        Some((places.origin(held.place.stack.filter(|_| tells)?), kept.as_f64()))
    };
    row.holder.blame(run, places.line_to_change(line.places.iter().filter_map(weighted)));
    row.holder.heap = Some((place, line.blocks_at(end)));
    // MPI takes in other ranks' messages during any call, so this call may have no part in the leak.
    let call = call(run, row);
    row.doubt(Doubt::AnyMpiCall, call.starts_with("MPI_") && mpi_object(call).is_none());
    row.doubt(Doubt::InRuntime, place.is_in_runtime);
}

/// Notes which lines allocate parts of the same objects: a line and those that it calls, the lines of
/// one constructor, and the two calls that make an MPI datatype.
fn join_parts(run: &Run, mut rows: Vec<Growth>) -> Vec<Growth> {
    let frames = |row: &Growth| row.holder.stack.map_or(Vec::new(), |it| run.places().frames(it));
    let constructor = |row: &Growth| {
        let frame = frames(row).pop()?;
        let mut names = run.strings.get(frame.function)?.rsplit("::");
        (names.next() == names.next()).then_some((frame.function, frame.caller))
    };
    let is_commit = |row: &Growth| call(run, row) == "MPI_Type_commit";
    let is_part = |part: &Growth, whole: &Growth| {
        let line = frames(whole).last().map(|frame| frame.provenance);
        frames(part).iter().any(|frame| Some(frame.provenance) == line)
            || constructor(part).is_some() && constructor(part) == constructor(whole)
            || is_commit(part) && call(run, whole).starts_with("MPI_Type_")
    };
    rows.sort_by_key(|row| (is_commit(row), frames(row).len(), -row.trend.bytes));
    for at in 0..rows.len() {
        let whole = rows[..at].iter().find(|whole| is_part(&rows[at], whole)).map(|it| &it.holder);
        rows[at].holder.part_of = whole.and_then(|it| it.part_of.clone().or(it.source.clone()));
    }
    rows
}
