//! The tables of failures.

use super::Diagnosis;
use super::holders::Holder;
use super::incidents::{Incident, incidents};
use crate::Profile;
use crate::analysis::TableKind;
use crate::link::{Block, Failure};
use crate::model::{FailureIndex, Sym};
use crate::table::columns::{FAILURE, HOLE, OUTSIDE};
use crate::table::{Bits, Built, Table};

pub const FAILURES: TableKind = TableKind::whole("failures", "A failed allocation.", failures);

fn failures(profile: &Profile) -> Built {
    let run = &profile.run;
    let text = |sym: Option<Sym>| run.strings.get(sym);
    Table::<(FailureIndex, (&Failure, &Diagnosis))>::new()
        .column("id", "Its number", |row| row.0)
        .column("memory", "The memory's id", |(_, (failure, _))| text(failure.memory_id))
        .column("name", "Its name", |(_, (failure, _))| &run.strings[failure.memory_name])
        .column("node", "Its node", |(_, (failure, _))| failure.node)
        .column("time_ns", "When it happened", |(_, (failure, _))| failure.time)
        .column("task", "The task that asked", |(_, (failure, _))| text(failure.task))
        .column("source", "Its source line", |(_, (failure, _))| text(failure.source))
        .column("requested_bytes", "What it asked for", |(_, (failure, _))| failure.requested)
        .column("held_bytes", "What was in use", |(_, (failure, _))| failure.held)
        .column(
            "listed_bytes",
            "The part of that whose instances are listed",
            |(_, (_, diagnosis))| diagnosis.listed,
        )
        .column("capacity_bytes", "The memory's capacity", |(_, (failure, _))| failure.capacity)
        .column("largest_hole_bytes", HOLE, |(_, (_, diagnosis))| diagnosis.largest_hole)
        .column("outside_bytes", OUTSIDE, |(_, (_, diagnosis))| diagnosis.outside)
        .column("cause", "`capacity`, `fragmentation` or `unknown`", |(_, (_, diagnosis))| {
            diagnosis.cause.name()
        })
        .column("file", "The file that reports it", |(_, (failure, _))| &run.strings[failure.file])
        .column("line", "The line at which the report starts", |(_, (failure, _))| failure.line)
        .column(
            "reporter",
            "[Who reports it](out-of-memory.md#what-is-read)",
            |(_, (failure, _))| failure.reporter.name(),
        )
        .column("free_bytes", "What the report says was free", |(_, (failure, _))| failure.free)
        .column("host", "The host that it names", |(_, (failure, _))| text(failure.host))
        .build(
            run.failures.all.entries().map(|(at, failure)| (at, (failure, &profile.diagnoses[at]))),
        )
}

pub const FAILURE_HOLDERS: TableKind = TableKind::whole(
    "failure_holders",
    "A holder at the failure behind a finding.",
    failure_holders,
);

fn failure_holders(profile: &Profile) -> Built {
    let run = &profile.run;
    let rows = incidents(profile).into_iter().flat_map(|Incident { lead, holders, .. }| {
        holders.into_iter().map(move |holder| (lead, holder))
    });
    Table::<(FailureIndex, Holder)>::new()
        .column("failure", FAILURE, |row| row.0)
        .column("holder", "The line that allocated the store, or RMM's stream", |row| {
            run.strings.get(row.1.name)
        })
        .column(
            "instances",
            "How many instances it has; one that is listed twice counts once",
            |row| row.1.instances,
        )
        .column("bytes", "Their bytes", |row| row.1.bytes)
        .column("share", "Those over all listed bytes", |row| {
            row.1.bytes.share_of(profile.diagnoses[row.0].listed)
        })
        .build(rows)
}

fn blocks_of(profile: &Profile) -> impl Iterator<Item = (FailureIndex, &Block)> {
    incidents(profile).into_iter().flat_map(|Incident { lead: at, mut blocks, .. }| {
        blocks.sort_by_key(|block| block.address);
        blocks.into_iter().map(move |block| (at, block))
    })
}

pub const FAILURE_BLOCKS: TableKind = TableKind::whole(
    "failure_blocks",
    "An instance that was alive at the failure behind a finding.",
    failure_blocks,
);

fn failure_blocks(profile: &Profile) -> Built {
    let run = &profile.run;
    Table::<(FailureIndex, &Block)>::new()
        .column("failure", FAILURE, |row| row.0)
        .column("realm_id", "Realm's id for the instance", |row| row.1.instance.map(Bits))
        .column("address", "Where it starts (from Legate 26.01)", |row| row.1.address)
        .column("size_bytes", "Its size", |row| row.1.size)
        .column("holder", "The line that allocated its store, or RMM's stream", |row| {
            run.strings.get(row.1.holder.or(row.1.created))
        })
        .column("created_for", "The line that it was created for", |row| {
            run.strings.get(row.1.created)
        })
        .build(blocks_of(profile))
}
