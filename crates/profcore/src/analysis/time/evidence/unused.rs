//! Finds the launches whose results nothing needs.
//!
//! Going backwards through the program, a launch is needed if it has an effect of its own, or if it
//! writes an array that the program keeps, that Python may read, or that a needed launch reads.
//! Every doubt counts as a need.
//!
//! Scalars are harder, since the log does not say who takes one. So the possible takers are counted
//! for each place that makes scalars:
//!
//! - Python's reads, other than those that are seen to wait for another scalar;
//! - launches with room for a scalar, such as `a * s`. One that was ready to run while none of the
//!   place's scalars existed takes none of them. Nor then do the others from its line.
//!
//! If 60 sums have 2 possible takers, then 58 of them are not needed. That is no proof: a line may
//! take a scalar only in some steps, or one from long before whose end the log does not show.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Evidence;
use crate::legate::names::TaskKind;
use crate::link::{LaunchIndex, Role};
use crate::model::{Nanos, Span, StackIndex, parameters};

parameters! {
    /// Each place that makes scalars takes a pass over the program. Only this many are checked, those
    /// with the most work on their line.
    max_scalar_places: usize = 16,
}

/// Launches in a row from one place that give only scalars: `sqrt(a.sum())`.
struct Scalar {
    launches: Range<u32>,
    /// From when it was computed to when it was destroyed, as far as the log tells.
    life: Span,
    /// Whether Python read it before it launched anything else.
    is_read: bool,
}

/// The scalars of each place, and Python's reads of any others.
struct Scalars {
    by_place: FxHashMap<StackIndex, Vec<Scalar>>,
    other_reads: Vec<LaunchIndex>,
}

/// When the result of each single task was destroyed. That of several points is not logged.
fn destruction_times(evidence: &Evidence) -> FxHashMap<LaunchIndex, Nanos> {
    let (node, mut times) = (evidence.node, FxHashMap::<_, Nanos>::default());
    for instance in node.instances.own().iter().filter(|_| node.nodes_per_runtime <= 1) {
        let launch = node.program().index_of(node, instance.op());
        let launch = launch
            .filter(|&it| evidence.launch(it).op == instance.op() && evidence.gives_scalar(it));
        if let Some((launch, time)) = launch.zip(instance.times.stop()) {
            times.entry(launch).and_modify(|known| *known = time.max(*known)).or_insert(time);
        }
    }
    times
}

impl Scalars {
    fn new(evidence: &Evidence) -> Self {
        let thread = &evidence.costs.thread;
        let place = |launch| Some(evidence.origin(launch)?.stack);
        let launches: Vec<_> = evidence.program().filter(|&it| evidence.gives_scalar(it)).collect();
        let (mut by_place, mut reads) = (FxHashMap::<_, Vec<_>>::default(), Vec::new());
        let destroyed = destruction_times(evidence);
        let mut pending = thread.scalar_reads.iter().map(|&(_, launch)| launch).peekable();
        for row in launches.chunk_by(|a, b| a.next() == *b && place(*a) == place(*b)) {
            let (first, last) = (row[0], row[row.len() - 1]);
            let finished = row.iter().filter_map(|&launch| evidence.launch(launch).finished).max();
            let Some((finished, place)) = finished.zip(place(first)) else { continue };
            reads.extend(std::iter::from_fn(|| pending.next_if(|&launch| launch < first)));
            let after = thread.waits.partition_point(|&(_, launch)| launch <= last);
            let is_awaited = (thread.waits[..after].last())
                .is_some_and(|&(wait, launch)| launch == last && wait.stop >= finished);
            let is_read = pending.peek().is_some_and(|&launch| launch <= last);
            pending.next_if(|_| is_read && is_awaited);
            // A row can make several scalars, and the last launch of each call gives one.
            let results =
                row.chunk_by(|&a, &b| evidence.is_same_call(a, b)).filter_map(<[_]>::last);
            let life = |result: &LaunchIndex| {
                let made = evidence.launch(*result).finished.unwrap_or_default();
                Span::new(made, destroyed.get(result).copied().unwrap_or(Nanos::MAX))
            };
            let life = results.map(life).reduce(Span::hull).unwrap_or_default();
            let scalar = Scalar { launches: first.0..last.0 + 1, life, is_read };
            by_place.entry(place).or_default().push(scalar);
        }
        reads.extend(pending);
        Self { by_place, other_reads: reads }
    }
}

/// Whether a launch may have a scalar among its inputs.
fn has_room_for_scalar(evidence: &Evidence, launch: LaunchIndex) -> bool {
    let arrays = evidence.flow.inputs(launch).count();
    match evidence.task(launch) {
        Some(TaskKind::Binary) => arrays < 2,
        Some(TaskKind::Unary | TaskKind::Cast) => arrays < 1,
        // A reduction takes none, and what follows it in its call takes only its result.
        Some(TaskKind::Scalar | TaskKind::AxisReduction) => false,
        _ => matches!(evidence.role(launch), Some(Role::Task | Role::Fill)),
    }
}

/// Adds a life to spans that are in order and apart, and joins those that it reaches.
fn add_life(lives: &mut Vec<Span>, mut life: Span) {
    while let Some(last) = lives.pop_if(|last| last.stop >= life.start) {
        life = life.hull(last);
    }
    lives.push(life);
}

/// How many launches may take one of `scalars`, which are those of one place.
fn possible_takers(evidence: &Evidence, scalars: &[Scalar], is_unused: &[bool]) -> usize {
    // For each line, function and position, its launches, and whether one cannot have taken the scalar.
    let mut sites = FxHashMap::<_, (usize, bool)>::default();
    let ends = scalars.iter().skip(1).map(|next| next.launches.start);
    // A launch may take the scalar of any earlier step. One whose end is not logged counts for two.
    let mut earlier = Vec::<Span>::new();
    for (at, (scalar, end)) in scalars.iter().zip(ends.chain([is_unused.len() as u32])).enumerate()
    {
        let previous = scalars[..at].last().map(|it| it.life);
        if let Some(life) = previous.filter(|life| life.stop < Nanos::MAX) {
            add_life(&mut earlier, life);
        }
        let is_alive = |time| {
            let known = earlier.get(earlier.partition_point(|life| life.stop <= time));
            [Some(scalar.life), previous, known.copied()]
                .iter()
                .flatten()
                .any(|it| it.contains(time))
        };
        // A line that is some steps late takes starting values from elsewhere at first.
        let is_under_way = 2 * at >= scalars.len();
        // In `a * 2 + b * s`, the first product says nothing of the second.
        let mut seen = FxHashMap::<_, usize>::default();
        for launch in (scalar.launches.end..end).map(LaunchIndex) {
            if is_unused[launch.0 as usize] || !has_room_for_scalar(evidence, launch) {
                continue;
            }
            let (cost, call) = (evidence.launch(launch), evidence.call(launch));
            let stack = evidence.origin(launch).map(|origin| origin.stack);
            let key = (stack, cost.task, call.map(|call| call.name));
            let position = *seen.entry(key).and_modify(|count| *count += 1).or_default();
            let site = sites.entry((key, position)).or_default();
            site.0 += 1;
            site.1 |= is_under_way && cost.ready.is_some_and(|ready| !is_alive(ready));
        }
    }
    sites.values().filter(|(_, is_ruled_out)| !is_ruled_out).map(|&(count, _)| count).sum()
}

/// For each launch, whether it gives a scalar that nothing takes.
fn unused_scalars(evidence: &Evidence) -> Vec<bool> {
    let mut is_unused = vec![false; evidence.program().count()];
    let Scalars { by_place, other_reads } = Scalars::new(evidence);
    let mut places: Vec<_> = by_place.into_values().filter(|all| all.len() > 2).collect();
    let first = |scalars: &[Scalar]| LaunchIndex(scalars[0].launches.start);
    places.sort_by_cached_key(|all| (-evidence.costs.cost(evidence.line(first(all))), first(all)));
    places.truncate(PARAMETERS.max_scalar_places);
    // A later scalar that is not needed takes no earlier one.
    places.sort_by_key(|all| std::cmp::Reverse(first(all)));
    for scalars in places {
        let reads = other_reads.len() - other_reads.partition_point(|&at| at < first(&scalars));
        let takers = reads + possible_takers(evidence, &scalars, &is_unused);
        let unread: Vec<_> = scalars.iter().filter(|scalar| !scalar.is_read).collect();
        // Each taker may take two, as in `latest / first`.
        let unused = if 4 * takers <= unread.len() { unread.len() - 2 * takers } else { 0 };
        for at in unread[..unused].iter().flat_map(|scalar| scalar.launches.clone()) {
            is_unused[at as usize] = true;
        }
    }
    is_unused
}

/// For each of the program's launches, whether nothing needs its result.
pub fn find(evidence: &Evidence) -> Vec<bool> {
    let flow = &evidence.flow;
    // Without the calls, Python's reads of scalars are not known.
    let mut is_unused = match evidence.costs.thread.calls.is_empty() {
        true => vec![false; evidence.program().count()],
        false => unused_scalars(evidence),
    };
    let mut is_needed: Vec<_> = flow.arrays.iter().map(|life| life.dropped_by.is_none()).collect();
    // The next launch that may read any array, as far as this node's log tells.
    let mut next_unknown = None;
    for launch in evidence.program().rev() {
        let (cost, at) = (evidence.launch(launch), launch.0 as usize);
        let may_be_read = |array: usize| {
            is_needed[array]
                || next_unknown.is_some_and(|next| Some(next) < flow.arrays[array].dropped_by)
        };
        let mut outputs = flow.outputs(launch).peekable();
        if outputs.peek().is_some() {
            let is_pure = evidence.task(launch).is_some() || cost.role == Some(Role::Copy);
            is_unused[at] = is_pure && !outputs.any(|output| may_be_read(output.array));
        }
        if !is_unused[at] {
            flow.operands(launch).iter().for_each(|operand| is_needed[operand.array] = true);
        }
        let ran_elsewhere = cost.role == Some(Role::Task) && cost.finished.is_none();
        if cost.role == Some(Role::InlineMapping) || ran_elsewhere {
            next_unknown = Some(launch);
        }
    }
    // What a call computes and then leaves unused is the library's affair, and no edit removes it.
    let launches: Vec<_> = evidence.program().collect();
    for call in launches.chunk_by(|&a, &b| evidence.is_same_call(a, b)) {
        let is_needed = |launch: &LaunchIndex| {
            !is_unused[launch.0 as usize] && flow.outputs(*launch).next().is_some()
        };
        if call.last().is_some_and(|last| !is_unused[last.0 as usize]) || call.iter().any(is_needed)
        {
            call.iter().for_each(|launch| is_unused[launch.0 as usize] = false);
        }
    }
    is_unused
}
