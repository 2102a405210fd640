//! Which failures are one: the same refusal on many GPUs or ranks, or told by several libraries.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::holders::{Holder, holders};
use super::remedy::{Remedy, Witness, remedy, witness};
use crate::Profile;
use crate::link::{Block, Failure};
use crate::model::{FailureIndex, Reporter, Sym};

/// The failures behind one finding.
pub struct Incident<'a> {
    /// The one that tells the most.
    pub lead: FailureIndex,
    /// How many its reporter reports.
    pub count: u64,
    /// The memories, or hosts, that refused.
    pub memories: Vec<Sym>,
    /// What was in the lead's way.
    pub blocks: Vec<&'a Block>,
    pub holders: Vec<Holder>,
    pub witness: Witness<'a>,
    pub remedy: Remedy,
    /// The line that asked, from whichever report names it.
    pub asker: Option<Sym>,
}

impl Incident<'_> {
    /// The line to change.
    pub fn blamed(&self) -> Option<Sym> {
        let holder = self.holders.first().and_then(|holder| holder.name);
        if self.remedy == Remedy::Release { holder.or(self.asker) } else { self.asker.or(holder) }
    }
}

/// How many figures a report gives.
fn figures(failure: &Failure) -> usize {
    [failure.requested, failure.held, failure.capacity, failure.free].iter().flatten().count()
}

/// The first failure of each memory, cause and asking line, with its blocks.
fn firsts(profile: &Profile) -> Vec<Incident<'_>> {
    let run = &profile.run;
    let mut found = FxHashMap::<_, (FailureIndex, u64)>::default();
    for ((at, failure), diagnosis) in run.failures.all.entries().zip(profile.diagnoses.iter()) {
        let key = (
            failure.reporter,
            failure.memory_id,
            failure.memory_name,
            diagnosis.cause.name(),
            failure.source,
        );
        found.entry(key).or_insert((at, 0)).1 += 1;
    }
    let mut found: Vec<_> =
        found.into_values().map(|(at, count)| (at, count, Vec::new())).collect();
    found.sort_unstable_by_key(|&(at, ..)| at);
    for block in &run.failures.blocks {
        let first = found.partition_point(|row| row.0 < block.failures.start);
        let blocked = found[first..].iter_mut().take_while(|row| row.0 < block.failures.end);
        blocked.for_each(|row| row.2.push(block));
    }
    let mut witnesses = FxHashMap::default();
    let incident = |(lead, count, blocks): (FailureIndex, u64, Vec<_>)| {
        let (failure, holders) = (&run.failures.all[lead], holders(run, blocks.iter().copied()));
        let own = failure.memory.filter(|_| failure.reporter == Reporter::RmmLog);
        let witness =
            *witnesses.entry((failure.reporter, own)).or_insert_with(|| witness(profile, failure));
        let remedy = remedy(failure, profile.diagnoses[lead].cause, &holders, witness);
        let memories = vec![failure.memory_id.unwrap_or(failure.memory_name)];
        Incident { lead, count, memories, blocks, holders, witness, remedy, asker: failure.source }
    };
    found.into_iter().map(incident).collect()
}

/// The run's incidents, in the order of the files.
pub fn incidents(profile: &Profile) -> Vec<Incident<'_>> {
    let failures = &profile.run.failures.all;
    let mut all = firsts(profile);
    // Those that tell the most come first, and take in the others.
    all.sort_by_key(|it| {
        (it.remedy == Remedy::Rerun, Reverse(figures(&failures[it.lead])), it.lead)
    });
    let mut merged = Vec::<Incident>::new();
    let (mut alike, mut first_of_side) = (FxHashMap::default(), FxHashMap::default());
    for incident in all {
        let failure = &failures[incident.lead];
        let (side, remedy) = (failure.reporter.side(), incident.remedy);
        let is_a_lines =
            matches!(remedy, Remedy::Release | Remedy::ShrinkRequest | Remedy::RaiseBound);
        let line = incident.blamed().filter(|_| is_a_lines && incident.witness.leak.is_none());
        let key = (side, failure.kind, remedy, line);
        // When one rank aborts, the others' reports are cut short; and one library's error is
        // passed on by the next, with fewer figures.
        let adds_nothing = remedy == Remedy::Rerun || figures(failure) == 0;
        let known = alike.get(&key).or(first_of_side.get(&side).filter(|_| adds_nothing));
        match known.map(|&at: &usize| &mut merged[at]) {
            Some(known) if failures[known.lead].reporter == failure.reporter => {
                known.count += incident.count;
                known.memories.extend(incident.memories);
                known.asker = known.asker.or(incident.asker);
            }
            Some(known) => known.asker = known.asker.or(incident.asker),
            None => {
                alike.insert(key, merged.len());
                first_of_side.entry(side).or_insert(merged.len());
                merged.push(incident);
            }
        }
    }
    for incident in &mut merged {
        let mut seen = FxHashSet::default();
        incident.memories.retain(|&memory| seen.insert(memory));
    }
    merged.sort_by_key(|incident| incident.lead);
    merged
}
