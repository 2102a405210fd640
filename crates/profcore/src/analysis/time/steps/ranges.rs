//! Steps that the program has marked itself.
//!
//! It can put a range around each, with Legate's `ProfileRange` or Legion's `start_profiling_range`,
//! or give their launches a provenance such as "step 17". Ranges whose names differ only in their
//! digits are of one kind. A kind marks the steps if its ranges hold most of the launches, so a range
//! around a checkpoint or a halo exchange does not. Of several such kinds, the outermost does.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::loops::PARAMETERS;
use crate::analysis::time::costs;
use crate::link::{LaunchIndex, LinkedNode};
use crate::model::{Nanos, Sym};
use crate::storage::records::{self, CallKind};

/// A name, and the positions of the launches that were issued under it.
type Marked = (Sym, Range<usize>);

/// Whether a provenance is a name with a number in it, and not a line.
pub fn is_numbered_label(node: &LinkedNode, source: Sym) -> bool {
    !node.names.source_lines.contains_key(&source)
        && node.strings[source].contains(|character: char| character.is_ascii_digit())
}

/// The runs of launches that have one numbered label.
fn labelled(node: &LinkedNode, indexes: &[LaunchIndex]) -> Vec<Marked> {
    let (mut found, mut are_labels) = (Vec::<Marked>::new(), FxHashMap::default());
    for (at, &index) in indexes.iter().enumerate() {
        let Some(origin) = node.origin(Some(node.program().launch(index).op)) else { continue };
        let label = node.places().call(origin).scope.unwrap_or(origin.source);
        if *are_labels.entry(label).or_insert_with(|| is_numbered_label(node, label)) {
            match found.last_mut() {
                Some((last, launches)) if *last == label => launches.end = at + 1,
                _ => found.push((label, at..at + 1)),
            }
        }
    }
    found
}

/// The ranges that the program's own thread has named.
fn profiled(node: &LinkedNode, indexes: &[LaunchIndex]) -> Option<Vec<Marked>> {
    let mut names = FxHashMap::default();
    let mut own_name = |code: u64| {
        *names.entry(code).or_insert_with(|| {
            let name = node.names.origin(code)?.source;
            let libraries = ["cupynumeric.", "legate."];
            (!libraries.iter().any(|library| node.strings[name].starts_with(library)))
                .then_some(name)
        })
    };
    // Few programs have any, and finding the callers of all calls takes long.
    let calls = node.local.log.rows::<records::Call>();
    calls
        .filter(|call| call.record == CallKind::Application)
        .find_map(|call| own_name(call.provenance))?;

    let thread = &costs::of(node)?.thread;
    let issued_before = |time: Nanos| {
        indexes.partition_point(|index| thread.issued.get(index.0 as usize) < Some(&time))
    };
    let calls = node.local.calls_of(thread.item?).filter(|call| call.kind == CallKind::Application);
    let marked = calls.filter_map(|call| {
        let (name, span) = own_name(call.code).zip(call.span)?;
        Some((name, issued_before(span.start)..issued_before(span.stop)))
    });
    Some(marked.collect())
}

/// Where each marked step starts among `indexes`, and then where the last one ends.
pub fn edges(node: &LinkedNode, indexes: &[LaunchIndex]) -> Option<Vec<usize>> {
    let mut kinds = BTreeMap::<String, Vec<Range<usize>>>::new();
    for (name, launches) in
        labelled(node, indexes).into_iter().chain(profiled(node, indexes).into_iter().flatten())
    {
        let kind = node.strings[name].replace(|character: char| character.is_ascii_digit(), "");
        kinds.entry(kind).or_default().extend((!launches.is_empty()).then_some(launches));
    }
    let as_steps = |mut ranges: Vec<Range<usize>>| {
        ranges.sort_by_key(|range| (range.start, usize::MAX - range.end));
        ranges.dedup_by(|inner, outer| inner.start < outer.end);
        let inside: usize = ranges.iter().map(Range::len).sum();
        let edges = ranges.iter().map(|range| range.start).chain([ranges.last()?.end]);
        (ranges.len() >= PARAMETERS.min_turns && 2 * inside > indexes.len())
            .then(|| edges.collect())
    };
    kinds.into_values().filter_map(as_steps).min_by_key(Vec::len)
}
