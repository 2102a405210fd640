//! Decides which fields each launch wrote, so that an array can be charged to a source line.
//!
//! From format 1011 the log says so. An older log lists only a task's region requirements, and the
//! first of these that applies decides which of them the task wrote:
//!
//! 1. It surely writes a field that is new, or that gets an instance into which no data is copied.
//! 2. Other launches of the same line and task write the same requirement.
//! 3. A task with a scalar result writes none.
//! 4. Legate sorts requirements by region, and within a region puts inputs before outputs. So the
//!    last of some region is written. With several regions, that is a guess.
//!
//! For example, the first `c = a + b` of a loop makes a field for requirement 2, which step 1 sees.
//! Later rounds reuse old fields, and step 2 carries the answer over to them.

use rustc_hash::FxHashMap;

use super::fields::{Effect, Field, FieldAccess, RawAccess};
use crate::legate::names::{TaskKind, task_kind};
use crate::link::{Launch, LinkedNode, Role};
use crate::model::{Bytes, Span, Sym};

/// A line, a task and the trees of its requirements. Launches that share these write alike.
type CallSite = (Option<Sym>, Option<u32>, Vec<Option<u32>>);

/// One requirement of a launch that does not say what it writes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Requirement {
    index: u32,
    tree: Option<u32>,
    field: usize,
}

fn requirements(accesses: &[RawAccess], fields: &[Field]) -> Vec<Requirement> {
    let requirement = |&RawAccess { effect, field, .. }: &RawAccess| {
        let Effect::Mapped(index) = effect else { return None };
        Some(Requirement { index, tree: fields[field].id.map(|id| id.tree), field })
    };
    let mut all: Vec<_> = accesses.iter().filter_map(requirement).collect();
    all.sort_unstable();
    all.dedup();
    all
}

fn call_site(launch: &Launch, requirements: &[Requirement]) -> CallSite {
    (launch.source, launch.task, requirements.iter().map(|one| one.tree).collect())
}

/// Step 1, for the `accesses` of one launch. `firsts` has the first access to each field.
fn sure_writes(
    accesses: &[RawAccess],
    all: &[Requirement],
    firsts: &[Option<&RawAccess>],
) -> Option<Vec<u32>> {
    let is_new = |field: usize| {
        firsts[field]
            .is_some_and(|it| it.launch == accesses[0].launch && it.effect != Effect::Filled)
    };
    let is_fresh =
        |field| accesses.iter().any(|it| it.field == field && it.effect == Effect::Fresh);
    let is_last = |one: &Requirement| {
        all.iter().all(|other| other.field != one.field || other.index <= one.index)
    };
    let written =
        all.iter().filter(|one| (is_new(one.field) || is_fresh(one.field)) && is_last(one));
    Some(written.map(|one| one.index).collect::<Vec<_>>()).filter(|written| !written.is_empty())
}

/// Step 4: the requirement that a launch most likely writes, and whether no other could be.
fn likeliest_write(all: &[Requirement], fields: &[Field]) -> Option<(Vec<u32>, bool)> {
    let is_last_of_tree = |one: &&Requirement| {
        all.iter().all(|other| other.tree != one.tree || other.index <= one.index)
    };
    let candidates = all.iter().filter(is_last_of_tree);
    let likelihood = |one: &&Requirement| {
        let follows_an_input = all.iter().any(|other| {
            other.tree == one.tree && other.field != one.field && other.index < one.index
        });
        // Values that nothing has read yet are unlikely to be overwritten.
        let is_unread = fields[one.field].accesses.last().is_some_and(|access| access.writes);
        (follows_an_input, !is_unread, one.index)
    };
    Some((vec![candidates.clone().max_by_key(likelihood)?.index], candidates.count() == 1))
}

/// Combines what one launch does to one field, given the requirements that it has `written`.
fn combine(raw: &[RawAccess], written: &[u32], is_new: bool, is_sure: bool) -> Option<FieldAccess> {
    let uses = raw.iter().filter(|access| is_new || access.effect > Effect::Fresh);
    let span = uses.map(|access| access.span).reduce(Span::hull)?;
    let is_write = |access: &&RawAccess| match access.effect {
        Effect::Mapped(index) => written.contains(&index),
        effect => effect == Effect::Write,
    };
    let bytes = raw.iter().filter(is_write).map(|access| access.bytes).reduce(|a, b| a + b);
    // An output of unknown size has no use on record, only its instances.
    let fresh = raw.iter().filter(|access| is_new && access.effect == Effect::Fresh);
    let writes = is_new || bytes.is_some();
    let bytes = bytes.unwrap_or_else(|| fresh.map(|access| access.bytes).sum::<Bytes>());
    let reads = raw.iter().filter(|access| access.effect > Effect::Fresh);
    Some(FieldAccess {
        launch: raw[0].launch,
        span,
        writes,
        bytes,
        touched: if writes { bytes } else { reads.map(|access| access.bytes).sum() },
        is_sure: is_sure || is_new,
    })
}

/// Gives `fields` their accesses. `raw` is sorted by launch, and then by field.
pub fn add_accesses(node: &LinkedNode, raw: &[RawAccess], fields: &mut [Field]) {
    let program = node.program();
    let by_launch = || raw.chunk_by(|a, b| a.launch == b.launch);
    let mut firsts = vec![None; fields.len()];
    for access in raw {
        firsts[access.field].get_or_insert(access);
    }
    // Step 2 uses only the call sites at which all sure writes agree.
    let mut learned = FxHashMap::default();
    for accesses in by_launch() {
        let all = requirements(accesses, fields);
        if let Some(written) = sure_writes(accesses, &all, &firsts) {
            let site = call_site(program.launch(accesses[0].launch), &all);
            learned.entry(site).or_insert(Some(written.clone())).take_if(|known| *known != written);
        }
    }
    let gives_scalar = |task| task_kind(node, task) == Some(TaskKind::Scalar);
    let (mut fills, mut unused_fills) = (program.indexes_of(Role::Fill).peekable(), Vec::new());
    for accesses in by_launch() {
        let (now, launch) = (accesses[0].launch, program.launch(accesses[0].launch));
        unused_fills.extend(std::iter::from_fn(|| fills.next_if(|&fill| fill <= now)));
        let all = requirements(accesses, fields);
        let known = sure_writes(accesses, &all, &firsts)
            .or_else(|| learned.get(&call_site(launch, &all))?.clone());
        let (written, is_sure) = match known {
            Some(known) => (known, true),
            None if all.is_empty() || launch.task.is_some_and(gives_scalar) => (Vec::new(), true),
            None => likeliest_write(&all, fields).unwrap_or_default(),
        };
        for of_field in accesses.chunk_by(|a, b| a.field == b.field) {
            let RawAccess { field, effect, span, bytes, .. } = of_field[0];
            let history = &mut fields[field].accesses;
            let previous = history.last().map(|access| access.launch);
            // The log names no field for a fill, so the latest that is not accounted for stands in.
            if effect == Effect::Filled
                && let Some(launch) = unused_fills.pop_if(|fill| Some(*fill) > previous)
            {
                let (writes, touched, is_sure) = (true, bytes, true);
                history.push(FieldAccess { launch, span, writes, bytes, touched, is_sure });
            }
            let is_new = history.is_empty() || launch.role == Role::Attach;
            history.extend(combine(of_field, &written, is_new, is_sure));
        }
    }
}
