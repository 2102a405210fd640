//! Turns a profile's arrays and instances into allocations, on an axis that counts launches.

use super::retained::{Allocation, Work};
use super::{Doubt, Evidence};
use crate::analysis::memory::uses::Uses;
use crate::analysis::time::steps;
use crate::legate::arrays::{self, Basis, NodeArrays, State};
use crate::link::{LaunchIndex, LinkedNode, Role};
use crate::model::{Bytes, Nanos, Span};

/// A node's arrays. With a window, those that are made in it are judged up to its end.
pub fn of_arrays(node: &LinkedNode, arrays: &NodeArrays) -> (Work, Vec<Allocation>) {
    let (program, window) = (node.program(), &node.window);
    let inside =
        arrays.all.iter().filter(|it| window.keeps(Some(Span::at(it.first_write.span.start))));
    let launches = || inside.clone().map(|array| array.first_write.launch);
    let (start, end) = match launches().min().zip(launches().max()) {
        Some((first, last)) if window.trimmed => (first, last.next()),
        _ => (LaunchIndex::default(), program.end_of_work()),
    };
    let within = |launch: LaunchIndex| i64::from(launch.min(end).since(start));
    let mut all = Vec::new();
    for array in inside.clone() {
        // What follows a window may read or drop the array.
        let doubt = match array.basis {
            Basis::Logged | Basis::Proven if array.sure_of_writer && !window.trimmed => None,
            Basis::Guessed => Some(Doubt::GuessedDrops),
            _ => Some(Doubt::Inferred),
        };
        let outlasts_window = array.state == State::Cached && array.held_until >= end;
        all.extend(array.parts.iter().map(|part| Allocation {
            place: (part.memory, Evidence::Arrays),
            bytes: part.bytes,
            made: within(array.first_write.launch),
            time: array.last_write.span.stop,
            writer: Some(array.last_write.op),
            last_read: array.last_read.map(|read| (within(read.launch), Some(read.op))),
            needed_until: array.needed_until().map(within),
            held_until: within(array.held_until),
            state: if outlasts_window { State::Held } else { array.state },
            is_last_of_field: array.is_last_of_field,
            may_be_copy: true,
            doubt,
        }));
    }
    let work = Work {
        steps: steps::of(node).iter().flat_map(|it| &it.starts).copied().map(within).collect(),
        end: within(end),
        settled: within(arrays.settled),
        numpy_reads: program.indexes_of(Role::InlineMapping).map(within).collect(),
    };
    (work, all)
}

/// A node's instances that are of no known array. Each counts as held until Legion destroys it.
/// A Legate that logs no drops keeps the instances of its cache too, so their state is unknown.
pub fn of_instances(uses: Uses, is_complete: bool) -> (Work, Vec<Allocation>) {
    let (node, clock) = (uses.node, uses.work_clock());
    let start = clock.at(node.window.span.start - Nanos::TICK);
    let within = |launch: LaunchIndex| i64::from(launch.since(start));
    let end = within(clock.at(node.window.span.stop));
    let kept =
        if node.is_legate && !arrays::are_known(node) { State::Unknown } else { State::Held };
    let mut all = Vec::new();
    for instance in node.instances.own() {
        let is_judged = uses.owners(instance).is_none()
            && instance.size > Bytes::ZERO
            && node.window.keeps(instance.times.span);
        let Some(memory) = instance.memory.filter(|_| is_judged) else { continue };
        let (life, uses) = (node.life(instance), uses.lifespan(instance));
        let first = uses.map_or((life, instance.op()), |uses| uses.first);
        let held_until = within(clock.at(life.stop));
        let last_use = uses.filter(|uses| uses.last != uses.first).map(|uses| uses.last);
        let last_read = last_use.map(|last| (within(clock.of_use(node, last)), last.1));
        let is_sure = uses.is_some() && is_complete;
        all.push(Allocation {
            place: (memory, if uses.is_some() { Evidence::Uses } else { Evidence::Allocations }),
            bytes: instance.size,
            made: within(clock.of_use(node, first)),
            time: first.0.start,
            writer: uses.and_then(|uses| uses.last_write).map_or(instance.op(), |write| write.1),
            last_read,
            needed_until: last_read.map(|read| read.0),
            held_until,
            state: if held_until < end { State::Cached } else { kept },
            is_last_of_field: false,
            may_be_copy: true,
            doubt: Some(if is_sure { Doubt::MapperMayKeep } else { Doubt::UnknownUses }),
        });
    }
    // This clock counts a launch from its start, so a step begins one launch after the last ended.
    let edges = steps::of(node).into_iter().flat_map(|steps| &steps.edges);
    let steps = edges.map(|&time| within(clock.at(time - Nanos::TICK).next())).collect();
    (Work { steps, end, settled: end, numpy_reads: Vec::new() }, all)
}
