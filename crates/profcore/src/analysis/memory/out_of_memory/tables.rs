//! The tables of failed allocations, and of the holders and blocks behind each finding.

use super::holders::Holder;
use super::incidents::{Incident, incidents};
use crate::Profile;
use crate::analysis::TableKind;
use crate::link::Block;
use crate::model::FailureIndex;
use crate::table::columns::{FAILURE, HOLE, OUTSIDE};
use crate::table::{Bits, Built, Table};

pub const FAILURES: TableKind = TableKind::whole("failures", "A failed allocation.", failures);

fn failures(profile: &Profile) -> Built {
    let (strings, all, diagnoses) =
        (&profile.run.strings, &profile.run.failures.all, &profile.diagnoses);
    Table::<FailureIndex>::new()
        .column("id", "Its number", |&at| at)
        .column("memory", "The memory's id", |&at| strings.get(all[at].memory_id))
        .column("name", "Its name", |&at| &strings[all[at].memory_name])
        .column("node", "Its node", |&at| all[at].node)
        .column("time_ns", "When it happened", |&at| all[at].time)
        .column("task", "The task that asked", |&at| strings.get(all[at].task))
        .column("source", "Its source line", |&at| strings.get(all[at].source))
        .column("requested_bytes", "What it asked for", |&at| all[at].requested)
        .column("held_bytes", "What was in use", |&at| all[at].held)
        .column("listed_bytes", "The part of that whose instances are listed", |&at| {
            diagnoses[at].listed
        })
        .column("capacity_bytes", "The memory's capacity", |&at| all[at].capacity)
        .column("largest_hole_bytes", HOLE, |&at| diagnoses[at].largest_hole)
        .column("outside_bytes", OUTSIDE, |&at| diagnoses[at].outside)
        .column("cause", "`capacity`, `fragmentation` or `unknown`", |&at| {
            diagnoses[at].cause.name()
        })
        .column("file", "The file that reports it", |&at| &strings[all[at].file])
        .column("line", "The line at which the report starts", |&at| all[at].line)
        .column("reporter", "[Who reports it](out-of-memory.md#what-is-read)", |&at| {
            all[at].reporter.name()
        })
        .column(
            "software",
            "Whose words it is in, such as `lsf` or `xla`, or else `other`",
            |&at| all[at].software.name(),
        )
        .column("free_bytes", "What the report says was free", |&at| all[at].free)
        .column("host", "The host that it names", |&at| strings.get(all[at].host))
        .build(all.indexes())
}

pub const FAILURE_HOLDERS: TableKind = TableKind::whole(
    "failure_holders",
    "A holder at the failure behind a finding.",
    failure_holders,
);

fn failure_holders(profile: &Profile) -> Built {
    let run = &profile.run;
    let rows = incidents(profile).into_iter().flat_map(|Incident { index, holders, .. }| {
        holders.into_iter().map(move |holder| (index, holder))
    });
    Table::<(FailureIndex, Holder)>::new()
        .column("failure", FAILURE, |row| row.0)
        .column("holder", "The line that allocated the store, or RMM's stream", |row| {
            run.strings.get(row.1.name)
        })
        .column(
            "instances",
            "How many instances it has; one that is listed twice counts once",
            |(_, holder)| holder.instances,
        )
        .column("bytes", "Their bytes", |(_, holder)| holder.bytes)
        .column("share", "Those over all listed bytes", |row| {
            row.1.bytes.share_of(profile.diagnoses[row.0].listed)
        })
        .build(rows)
}

pub const FAILURE_BLOCKS: TableKind = TableKind::whole(
    "failure_blocks",
    "An instance that was alive at the failure behind a finding.",
    failure_blocks,
);

fn failure_blocks(profile: &Profile) -> Built {
    let run = &profile.run;
    let rows = incidents(profile).into_iter().flat_map(|Incident { index, mut blocks, .. }| {
        blocks.sort_by_key(|block| block.address);
        blocks.into_iter().map(move |block| (index, block))
    });
    Table::<(FailureIndex, &Block)>::new()
        .column("failure", FAILURE, |row| row.0)
        .column("realm_id", "Realm's id for the instance", |row| row.1.instance.map(Bits))
        .column("address", "Where it starts (from Legate 26.01)", |(_, block)| block.address)
        .column("size_bytes", "Its size", |(_, block)| block.size)
        .column("holder", "The line that allocated its store, or RMM's stream", |row| {
            run.strings.get(row.1.holder.or(row.1.created))
        })
        .column("created_for", "The line that it was created for", |row| {
            run.strings.get(row.1.created)
        })
        .build(rows)
}
