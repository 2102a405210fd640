//! Which launch wrote each field.
//!
//! From format 1011 the log says so. Before, it lists a task's requirements, which Legate sorts by
//! region, and within one region puts what is read before what is written.

use rustc_hash::FxHashMap;

use super::fields::{Contact, Effect, Field, Touch};
use crate::legate::names::{TaskKind, task_kind};
use crate::link::{Launch, LinkedNode, Program, Role};
use crate::model::{Span, Sym};

/// Launches that share this write the same requirement: their line, task and trees.
type Site = (Option<Sym>, Option<u32>, Vec<Option<u32>>);

/// One requirement of a launch that does not say what it writes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Requirement {
    index: u32,
    tree: Option<u32>,
    field: usize,
}

fn requirements(launch: &[Contact], fields: &[Field]) -> Vec<Requirement> {
    let requirement = |contact: &Contact| {
        let Effect::Mapped(index) = contact.effect else { return None };
        Some(Requirement {
            index,
            tree: fields[contact.field].id.map(|id| id.tree),
            field: contact.field,
        })
    };
    let mut all: Vec<_> = launch.iter().filter_map(requirement).collect();
    all.sort_unstable();
    all.dedup();
    all
}

fn site(launch: &Launch, requirements: &[Requirement]) -> Site {
    (launch.source, launch.task, requirements.iter().map(|one| one.tree).collect())
}

/// The requirements that a launch surely writes: those of fields that nothing has touched before,
/// or that it gives a fresh instance.
fn evident(launch: &[Contact], all: &[Requirement], first: &[Option<Contact>]) -> Vec<u32> {
    let is_new = |field: usize| {
        first[field]
            .is_some_and(|first| first.tick == launch[0].tick && first.effect != Effect::Filled)
    };
    let is_fresh = |field| {
        launch.iter().any(|contact| (contact.field, contact.effect) == (field, Effect::Fresh))
    };
    let is_last = |one: &Requirement| {
        all.iter().all(|other| other.field != one.field || other.index <= one.index)
    };
    all.iter()
        .filter(|one| (is_new(one.field) || is_fresh(one.field)) && is_last(one))
        .map(|one| one.index)
        .collect()
}

/// What each site writes, if all its launches in which that is evident agree.
fn learn(
    program: &Program,
    contacts: &[Contact],
    fields: &[Field],
    first: &[Option<Contact>],
) -> FxHashMap<Site, Option<Vec<u32>>> {
    let mut sites = FxHashMap::default();
    for launch in contacts.chunk_by(|a, b| a.tick == b.tick) {
        let all = requirements(launch, fields);
        let written = evident(launch, &all, first);
        if !written.is_empty() {
            let known = sites
                .entry(site(program.launch(launch[0].tick), &all))
                .or_insert(Some(written.clone()));
            known.take_if(|known| *known != written);
        }
    }
    sites
}

/// The requirement that a launch most likely writes, and whether no other could be.
fn likeliest(all: &[Requirement], fields: &[Field]) -> Option<(u32, bool)> {
    let is_last_of_tree = |one: &&Requirement| {
        all.iter().all(|other| other.tree != one.tree || other.index <= one.index)
    };
    let candidates = all.iter().filter(is_last_of_tree);
    let likelihood = |one: &&Requirement| {
        let follows_an_input = all.iter().any(|other| {
            other.tree == one.tree && other.field != one.field && other.index < one.index
        });
        let is_unread = fields[one.field].touches.last().is_some_and(|touch| touch.writes);
        (follows_an_input, !is_unread, one.index)
    };
    Some((candidates.clone().max_by_key(likelihood)?.index, candidates.count() == 1))
}

/// Gives `fields` their touches. `contacts` are in order.
pub fn settle(run: &LinkedNode, program: &Program, contacts: &[Contact], fields: &mut [Field]) {
    let mut first = vec![None; fields.len()];
    for contact in contacts {
        first[contact.field].get_or_insert(*contact);
    }
    let sites = learn(program, contacts, fields, &first);
    let (mut fills, mut unused_fills) = (program.indexes_of(Role::Fill).peekable(), Vec::new());
    for launch in contacts.chunk_by(|a, b| a.tick == b.tick) {
        let (tick, issued) = (launch[0].tick, program.launch(launch[0].tick));
        unused_fills.extend(std::iter::from_fn(|| fills.next_if(|&fill| fill <= tick)));
        let all = requirements(launch, fields);
        let gives_scalar = |task| task_kind(run, task) == Some(TaskKind::Scalar);
        let (written, sure) = match Some(evident(launch, &all, &first))
            .filter(|written| !written.is_empty())
            .or_else(|| sites.get(&site(issued, &all))?.clone())
        {
            Some(known) => (known, true),
            None if all.is_empty() || issued.task.is_some_and(gives_scalar) => (Vec::new(), true),
            None => likeliest(&all, fields)
                .map_or((Vec::new(), false), |(index, sure)| (vec![index], sure)),
        };
        for own in launch.chunk_by(|a, b| a.field == b.field) {
            let touches = &mut fields[own[0].field].touches;
            let previous = touches.last().map(|touch| touch.tick);
            // The log names no field for a fill, so the latest that is not accounted for stands in.
            if own[0].effect == Effect::Filled
                && let Some(fill) = unused_fills.pop_if(|fill| Some(*fill) > previous)
            {
                touches.push(Touch {
                    tick: fill,
                    span: own[0].span,
                    writes: true,
                    bytes: own[0].bytes,
                    sure: true,
                });
            }
            let is_new = touches.is_empty() || issued.role == Role::Attach;
            let uses = own.iter().filter(|contact| is_new || contact.effect > Effect::Fresh);
            let Some(span) = uses.map(|contact| contact.span).reduce(Span::hull) else { continue };
            let writes = |contact: &Contact| match contact.effect {
                Effect::Mapped(index) => written.contains(&index),
                effect => effect == Effect::Write,
            };
            // An output of unknown size has no use on record, only its instances.
            let bytes = own
                .iter()
                .filter(|contact| writes(contact))
                .map(|contact| contact.bytes)
                .reduce(|a, b| a + b);
            let bytes = bytes.unwrap_or_else(|| {
                own.iter()
                    .filter(|contact| is_new && contact.effect == Effect::Fresh)
                    .map(|contact| contact.bytes)
                    .sum()
            });
            touches.push(Touch {
                tick,
                span,
                bytes,
                writes: is_new || own.iter().any(writes),
                sure: sure || is_new,
            });
        }
    }
}
