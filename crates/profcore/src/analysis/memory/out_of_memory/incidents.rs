//! Joins the failures that are one event, so that each event is one finding.
//!
//! A job that runs out of memory often says so many times: on each GPU or rank, and through each
//! library that passes the error on. Failures are first grouped by memory, cause and line. Then the
//! groups that need the same remedy are merged, and so is a report that tells nothing new.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Diagnosis;
use super::holders::{Holder, holders};
use super::remedy::{Remedy, remedy};
use super::samples::Samples;
use crate::Profile;
use crate::analysis::memory::leak::Growth;
use crate::link::{Block, Failure, LineToChange, Places, Run, Variable};
use crate::model::{FailureIndex, Reporter, Software, StackIndex, Sym};

/// The failures behind one finding.
pub struct Incident<'a> {
    /// The position of `failure`, which is the one that tells the most.
    pub index: FailureIndex,
    pub failure: &'a Failure,
    pub diagnosis: &'a Diagnosis,
    /// How many failures the same reporter reports.
    pub count: u64,
    /// One of those for each memory or host.
    pub per_memory: Vec<&'a Failure>,
    /// The blocks that were alive at `failure`.
    pub blocks: Vec<&'a Block>,
    pub holders: Vec<Holder>,
    pub samples: Samples<'a>,
    pub remedy: Remedy,
    /// The line that made the request, from whichever report names it.
    pub requester: Option<Sym>,
}

impl Incident<'_> {
    /// The leak that is to blame.
    pub fn leak(&self) -> Option<&Growth> {
        self.samples.leak.filter(|_| self.remedy == Remedy::Release)
    }

    /// The variable that is to blame.
    pub fn variable<'a>(&self, run: &'a Run) -> Option<&'a Variable> {
        self.samples.variable.filter(|_| self.remedy == Remedy::Release).map(|id| run.variable(id))
    }

    /// The line to change.
    pub fn blamed(&self) -> Option<Sym> {
        let (holder, requester) = (self.holders.first().and_then(|it| it.name), self.requester);
        // A traceback of XLA's ends at the call of a compiled function, and its buffers lie inside.
        let blames_holder =
            self.remedy == Remedy::Release || self.failure.software == Software::Xla;
        if blames_holder { holder.or(requester) } else { requester.or(holder) }
    }

    /// The line whose arrays are to be released, if the report or the leak names it.
    pub fn kept_line<'a>(&'a self, run: &'a Run) -> Option<&'a str> {
        let lists_lines =
            self.remedy == Remedy::Release && self.failure.reporter == Reporter::Legate;
        let holder = self.holders.first().filter(|_| lists_lines).and_then(|holder| holder.name);
        let line =
            holder.map(|it| self.line_to_change(run.places()).map_or(it, |to| to.line.source));
        run.strings.get(line).or_else(|| self.leak()?.holder.source.as_deref())
    }

    /// The stack that leads to `source`, if that is the line to change or the leak's.
    pub fn stack_to(&self, source: &str, run: &Run) -> Option<StackIndex> {
        let own = self.line_to_change(run.places()).map(|it| it.line.stack);
        let mut stacks = own.into_iter().chain(self.leak().and_then(|leak| leak.holder.stack));
        stacks.find(|&stack| &run.strings[run.places().stacks[stack].source] == source)
    }

    /// [`Self::blamed`] with its stack, or its caller if the memory is to be released and one caller has
    /// nearly all that the line holds.
    pub fn line_to_change(&self, places: &Places) -> Option<LineToChange> {
        let line = self.blamed()?;
        let is_on_line = |stack: &StackIndex| places.stacks[*stack].source == line;
        let block = |block: &&Block| Some((block.stack.filter(is_on_line)?, block.size.as_f64()));
        let held: Vec<_> = self.blocks.iter().filter_map(block).collect();
        let weighted = |(stack, bytes)| (places.origin(stack), bytes);
        if self.remedy == Remedy::Release && !held.is_empty() {
            // The line's other stacks hold nothing, and so are not in the report.
            let holding: FxHashSet<_> = held.iter().map(|&(stack, _)| stack).collect();
            let others =
                places.stacks.indexes().filter(|it| is_on_line(it) && !holding.contains(it));
            return places.line_to_change(others.map(|it| (it, 0.0)).chain(held).map(weighted));
        }
        let asked = self.failure.stack.filter(is_on_line).map(|stack| places.origin(stack));
        let line = asked.or_else(|| places.heaviest_line(held.into_iter().map(weighted)))?;
        Some(LineToChange { line, launched_at: line })
    }
}

/// How many sizes a report gives.
fn known_sizes(failure: &Failure) -> usize {
    [failure.requested, failure.held, failure.capacity, failure.free].iter().flatten().count()
}

/// An incident for the first failure of each reporter, memory, cause and line.
fn grouped(profile: &Profile) -> Vec<Incident<'_>> {
    let (run, mut groups) = (&profile.run, FxHashMap::default());
    for (at, &Failure { reporter, memory_id, memory_name, source, .. }) in
        run.failures.all.entries()
    {
        let key = (reporter, memory_id, memory_name, profile.diagnoses[at].cause.name(), source);
        groups.entry(key).or_insert((at, 0, Vec::new())).1 += 1;
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_unstable_by_key(|&(at, ..)| at);
    for block in &run.failures.blocks {
        let first = groups.partition_point(|&(at, ..)| at < block.failures.start);
        let during = groups[first..].iter_mut().take_while(|(at, ..)| *at < block.failures.end);
        during.for_each(|(.., blocks)| blocks.push(block));
    }
    let mut known_samples = FxHashMap::default();
    let incident = |(index, count, blocks): (FailureIndex, u64, Vec<_>)| {
        let (failure, diagnosis) = (&run.failures.all[index], &profile.diagnoses[index]);
        let rmm_log = failure.memory.filter(|_| failure.reporter == Reporter::RmmLog);
        let samples = known_samples.entry((failure.reporter, rmm_log));
        let samples = *samples.or_insert_with(|| Samples::new(profile, failure, rmm_log));
        let holders = holders(run, &blocks);
        Incident {
            index,
            failure,
            diagnosis,
            count,
            per_memory: vec![failure],
            remedy: remedy(failure, diagnosis.cause, &holders, samples),
            blocks,
            holders,
            samples,
            requester: failure.source,
        }
    };
    groups.into_iter().map(incident).collect()
}

/// The run's incidents, in the order of the files.
pub fn incidents(profile: &Profile) -> Vec<Incident<'_>> {
    let (mut all, mut merged) = (grouped(profile), Vec::<Incident>::new());
    // Those that tell the most come first, and take in the others.
    all.sort_by_key(|it| (it.remedy == Remedy::Rerun, Reverse(known_sizes(it.failure)), it.index));
    let (mut alike, mut first_of_side) = (FxHashMap::<_, usize>::default(), FxHashMap::default());
    for incident in all {
        let Incident { failure, remedy, .. } = incident;
        let side = failure.reporter.side();
        let blames_line =
            matches!(remedy, Remedy::Release | Remedy::ShrinkRequest | Remedy::RaiseBound);
        let line = incident.blamed().filter(|_| blames_line && incident.samples.leak.is_none());
        let key = (side, failure.kind, remedy, line);
        // When one rank aborts, the others' reports are cut short; and one library's error is
        // passed on by the next, with fewer sizes.
        let adds_nothing = remedy == Remedy::Rerun || known_sizes(failure) == 0;
        if let Some(&at) = alike.get(&key).or(first_of_side.get(&side).filter(|_| adds_nothing)) {
            let known = &mut merged[at];
            known.requester = known.requester.or(incident.requester);
            if known.failure.reporter == failure.reporter {
                known.count += incident.count;
                known.per_memory.push(failure);
            }
        } else {
            alike.insert(key, merged.len());
            first_of_side.entry(side).or_insert(merged.len());
            merged.push(incident);
        }
    }
    for incident in &mut merged {
        let mut seen = FxHashSet::default();
        incident.per_memory.retain(|it| seen.insert(it.memory_id.unwrap_or(it.memory_name)));
    }
    merged.sort_by_key(|incident| incident.index);
    merged
}
