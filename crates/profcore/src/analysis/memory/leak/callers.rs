//! Finds the caller that keeps what a helper makes.
//!
//! In `frames.append(snapshot(u))` the line inside `snapshot` writes the array, and is fine: its other
//! callers drop their results. So where one caller has nearly all that a line retains, the arrays
//! that were made for it count as that caller's own, and are judged again there.

use std::borrow::Cow;

use super::allocations::{Allocation, LeakContext, Lines};
use super::retained::Line;
use super::{Growth, Verdict};
use crate::link::{LinkedNode, Origin};
use crate::model::{StackIndex, Sym};

/// The writer of each allocation that has a line, with the bytes of it that are retained.
fn retained_bytes(
    node: &LinkedNode,
    allocations: &[Allocation],
    context: &LeakContext,
) -> Vec<(Origin, f64)> {
    let line = Line::new(allocations, context);
    let mut retained = line.retained().iter().peekable();
    let weighted = |it: &Allocation| {
        let is_retained = retained.next_if(|&&next| std::ptr::eq(next, it)).is_some();
        Some((node.places().origin(it.writer?), if is_retained { it.bytes.as_f64() } else { 0.0 }))
    };
    allocations.iter().filter_map(weighted).collect()
}

/// The part of a stack that ends on a line.
fn up_to(node: &LinkedNode, stack: StackIndex, line: &str) -> Option<StackIndex> {
    let places = node.places();
    places.outwards(stack).find(|&at| &node.strings[places.stacks[at].source] == line)
}

/// Moves the allocations of each growing line to the caller that accounts for them, if one does.
pub fn move_to_callers<'a>(node: &'a LinkedNode, lines: &mut Lines<'a>, context: &LeakContext) {
    let mut moved = Vec::<(Sym, Vec<Allocation>)>::new();
    for allocations in lines.values_mut() {
        let has_caller = |it: &Allocation| it.writer.and_then(|at| node.places().stacks[at].caller);
        if allocations.iter().find_map(has_caller).is_none()
            || Line::new(allocations, context).judge().trend.verdict > Verdict::Growth
        {
            continue;
        }
        let found = node.places().line_to_change(retained_bytes(node, allocations, context));
        if let Some(caller) = found.filter(|it| it.line != it.launched_at).map(|it| it.line.source)
        {
            let is_its = |it: &mut Allocation| {
                it.writer.and_then(|stack| up_to(node, stack, &node.strings[caller])).is_some()
            };
            moved.push((caller, allocations.extract_if(.., is_its).collect()));
        }
    }
    for (caller, allocations) in moved {
        let line = lines.entry(Some(Cow::Borrowed(&node.strings[caller]))).or_default();
        line.extend(allocations);
        line.sort_by_key(|it| (it.made, it.time, it.writer));
    }
    lines.retain(|_, allocations| !allocations.is_empty());
}

/// Fills in the stack of a line's verdict, and the helper's line if its arrays were made in one.
pub fn add_stack(
    row: &mut Growth,
    node: &LinkedNode,
    allocations: &[Allocation],
    context: &LeakContext,
) {
    let Some(line) = row.source.as_deref().filter(|_| row.trend.verdict <= Verdict::Growth) else {
        return;
    };
    // One array that is replaced by ever larger ones leaves none that is retained.
    let last = allocations.last().and_then(|it| it.writer);
    let heaviest = node.places().heaviest_line(retained_bytes(node, allocations, context));
    let Some(writer) = heaviest.map(|origin| origin.stack).or(last) else { return };
    row.stack = up_to(node, writer, line);
    row.helper = (row.stack != Some(writer)).then_some(writer);
}
