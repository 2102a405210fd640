//! Gives the launches that Legate blamed on a library's line to the program's own line.
//!
//! Without a recorded stack, a launch has the line that called cuPyNumeric. That is Python's
//! `random.py` under `random.shuffle(a)`, and cuPyNumeric's own `array.py` under
//! `numpy_scalar * a`. The program's line is found for each sequence of such launches:
//!
//! 1. If the sequence lasted for several samples, each launch takes the sample nearest to it.
//! 2. A short one seldom has a sample. But in a loop it comes again and again between the same two
//!    lines, so the samples of all its repeats are put together.
//! 3. If the launches before and after it are on one line, it is on that line too.
//!
//! Otherwise it has no line, since the line before it or after it would often be the wrong one.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::link::{Call, LinkedNode, Origin, Program};
use crate::model::{Nanos, OpId, Percent, Span};
use crate::storage::records::CallKind;

/// Samples name the line of a library's launches only if there are this many.
const MIN_SAMPLES: usize = 3;
/// Samples that were put together name a line only if it has this share of them.
const MIN_AGREEMENT: Percent = Percent(70);

/// Launches in a row that have a library's line, or none.
struct Sequence {
    launches: Range<usize>,
    /// The program's own lines around it.
    before: Option<Origin>,
    after: Option<Origin>,
}

fn sequences(node: &LinkedNode, origins: &[Option<Origin>]) -> Vec<Sequence> {
    let (mut found, mut before, mut open) = (Vec::new(), None, None::<Range<usize>>);
    for (at, origin) in origins.iter().enumerate() {
        match *origin {
            Some(origin) if node.places().is_library(origin) => {
                open.get_or_insert(at..at).end = at + 1
            }
            after @ Some(_) => {
                found.extend(open.take().map(|launches| Sequence { launches, before, after }));
                before = after;
            }
            None => {}
        }
    }
    found.extend(open.map(|launches| Sequence { launches, before, after: None }));
    found
}

/// For each launch, when the program was surely on its line: during its call of cuPyNumeric or, if
/// calls are not logged, as it was issued.
fn call_spans(node: &LinkedNode, program: &Program) -> Vec<Span> {
    let mut first_work = vec![Nanos::MAX; program.launches.len()];
    for work in node.local.work() {
        if let Some((at, created)) = program.index_of(node, work.op).zip(work.times.create) {
            first_work[at.0 as usize] = first_work[at.0 as usize].min(created);
        }
    }
    let main = node.operations.get(program.main).and_then(|main| main.item);
    let mut calls: Vec<Call> = main.into_iter().flat_map(|it| node.local.calls_of(it)).collect();
    if main.is_none() && node.local.log.is_cut_short() {
        calls = node.local.calls_of_unlogged_task();
    }
    calls.sort_by_key(|call| call.span);
    let ranges = calls.iter().filter(|call| call.kind == CallKind::Application);
    let is_api = |call: &&Call| node.call_name(call).starts_with("cupynumeric.");
    let mut ranges: Vec<_> = ranges.filter(is_api).filter_map(|call| call.span).collect();
    crate::model::merge_spans(&mut ranges);
    let around = |time: Nanos| {
        let range = ranges[..ranges.partition_point(|range| range.start <= time)].last();
        range.copied().filter(|range| range.contains(time)).unwrap_or(Span::at(time))
    };
    program.issue_times(node, &calls, first_work).into_iter().map(around).collect()
}

/// The line that most of `samples` are on.
fn agreed(samples: &[(Origin, usize)]) -> Option<Origin> {
    let mut counts = FxHashMap::default();
    for &(origin, count) in samples {
        counts.entry(origin.source).or_insert((origin, 0)).1 += count;
    }
    let total: usize = samples.iter().map(|&(_, count)| count).sum();
    let enough = MIN_AGREEMENT.fraction() * total as f64;
    let (origin, _) = counts.into_values().find(|&(_, count)| count as f64 >= enough)?;
    (total >= MIN_SAMPLES).then_some(origin)
}

/// The program's line for each launch that has a library's, where one can be found.
pub(super) fn own_lines(node: &LinkedNode) -> FxHashMap<OpId, Origin> {
    let program = Program::new(node);
    let origins: Vec<_> = program.launches.iter().map(|it| node.origin(Some(it.op))).collect();
    let sequences = sequences(node, &origins);
    let samples = node.line_samples.of(node.local.id);
    let spans = if samples.is_empty() { Vec::new() } else { call_spans(node, &program) };
    let visits = |sequence: &Sequence| {
        let spans = spans.get(sequence.launches.clone()).unwrap_or_default();
        let hull = spans.iter().copied().reduce(Span::hull);
        hull.map_or(&[][..], |hull| samples.touching(hull))
    };
    let context = |sequence: &Sequence| {
        let lines = [sequence.before, origins[sequence.launches.start], sequence.after];
        lines.map(|origin| origin.map(|origin| origin.source))
    };
    let mut pooled = FxHashMap::<_, Vec<_>>::default();
    for sequence in &sequences {
        let counts = visits(sequence).iter().map(|visit| (visit.origin, visit.samples));
        pooled.entry(context(sequence)).or_default().extend(counts);
    }
    let pooled: FxHashMap<_, _> =
        pooled.into_iter().map(|(key, all)| (key, agreed(&all))).collect();

    let mut lines = FxHashMap::default();
    for sequence in &sequences {
        let (visits, Sequence { before, after, .. }) = (visits(sequence), sequence);
        let inside = |at: usize| {
            let next = visits.partition_point(|visit| visit.span.stop < spans[at].start);
            visits.get(next).or(visits.last()).map(|visit| visit.origin)
        };
        let is_long = visits.iter().map(|it| it.samples).sum::<usize>() >= MIN_SAMPLES;
        let between = before.filter(|before| after.is_some_and(|it| it.source == before.source));
        for at in sequence.launches.clone().filter(|&at| origins[at].is_some()) {
            let line = if is_long { inside(at) } else { pooled[&context(sequence)].or(between) };
            let line = line.map(|line| node.places().origin(line.stack));
            lines.extend(line.map(|line| (program.launches[at].op, line)));
        }
    }
    lines
}
