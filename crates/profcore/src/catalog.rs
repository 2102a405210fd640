//! Every finding and table, from the lists that each topic keeps of its own.

use arrow_array::RecordBatch;

use crate::Profile;
use crate::analysis::{memory, overview, time};
use crate::finding::{Confidence, Finding, FindingKind};
use crate::link::{self, Check, InTurn, JobKind, Run};
use crate::model::Error;
use crate::table::columns::{FAILURE, HOLE, OUTSIDE, RATE, SAMPLE_RATE, UNTIL_FULL};
use crate::table::{Built, Table, TableKind};

/// Every kind of finding with its topic, the gravest first.
pub fn finding_kinds() -> impl Iterator<Item = (&'static str, &'static FindingKind)> {
    let topics = [("memory", memory::FINDINGS), ("time", time::FINDINGS)];
    topics.into_iter().flat_map(|(topic, kinds)| kinds.iter().map(move |kind| (topic, kind)))
}

/// Every table that takes no arguments.
pub fn tables() -> impl Iterator<Item = &'static TableKind> {
    [overview::TABLES, &[FINDINGS], memory::TABLES, time::TABLES].into_iter().flatten()
}

/// Builds the table called `name`, in one or more batches.
pub fn table(profile: &Profile, name: &str) -> Result<Vec<RecordBatch>, Error> {
    let kind = tables().find(|table| table.name == name).ok_or_else(|| {
        let names: Vec<_> = tables().map(|table| table.name).collect();
        Error::BadSelection(format!("there is no table {name:?}; choose from {}", names.join(", ")))
    });
    kind?.build(profile, || profile.channel_keys())
}

/// The nodes' first answers, which deliver their mail to each other.
type Survey = (Check, (time::Survey, memory::Survey));
/// Their second, with all that the summary and its findings need.
type Summary = InTurn<(time::Costs, memory::Summary), time::Summary>;

/// Every job that a cluster gets for linking and for the tables.
pub(crate) fn jobs() -> impl Iterator<Item = JobKind> {
    let own = const { &[JobKind::of::<Survey>(), JobKind::of::<Summary>()] };
    [own, link::JOBS, time::JOBS, memory::JOBS].into_iter().flatten().copied()
}

impl Profile {
    /// Measures `run`, in two visits to each node. Any other figure is measured when it is first
    /// asked for.
    pub fn new(run: Run) -> Self {
        let profile = Self::unmeasured(run);
        profile.fold::<Survey>();
        profile.fold::<Summary>();
        profile
    }

    /// The run's findings: the gravest first, and those with a cost last, the costliest first.
    pub fn findings(&self) -> Vec<(&'static FindingKind, Finding)> {
        let found = |(_, kind): (_, &'static FindingKind)| {
            (kind.find)(self).into_iter().map(move |found| (kind, found))
        };
        let mut all: Vec<_> = finding_kinds().flat_map(found).collect();
        all.sort_by_key(|(_, found)| found.cost.map(std::cmp::Reverse));
        all
    }
}

const FINDINGS: TableKind =
    TableKind::whole("findings", "An answer: a leak, a failed allocation and so on.", findings);

fn findings(profile: &Profile) -> Built {
    Table::<(&FindingKind, Finding)>::new()
        .column("code", "What was found; [Findings](findings.md) lists the codes", |(kind, _)| {
            kind.code
        })
        .column(
            "memory",
            "The memory's id; of several, the one that grows fastest",
            |(_, found)| found.memory.clone(),
        )
        .column("memory_name", "Its name", |(_, found)| found.memory_name.clone())
        .column("node", "The node", |(_, found)| found.node)
        .column(
            "count",
            "How many memories, failures, nodes or operations it stands for",
            |(_, found)| found.count,
        )
        .column(
            "source",
            "The line or task to blame; when out of memory, the holder to release, or else the line that asked",
            |(_, found)| found.source.clone(),
        )
        .column("bytes", "What that leaked or held there", |(_, found)| found.bytes)
        .column("bytes_per_second", RATE, |(_, found)| found.per_second)
        .column("bytes_per_sample", SAMPLE_RATE, |(_, found)| found.per_sample)
        .column("steps", "The separate steps in which it grew", |(_, found)| found.steps)
        .column("confidence", "`high`, `medium` or `low`", |(_, found)| {
            found.confidence.map(Confidence::name)
        })
        .column("time_to_full_ns", UNTIL_FULL, |(_, found)| found.until_full)
        .column(
            "outside_legion",
            "For a text log beside a profile, whether Legion's memories stay level",
            |(_, found)| found.outside_legion,
        )
        .column("failure", FAILURE, |(_, found)| found.failure)
        .column("cause", "`capacity`, `fragmentation` or `unknown`", |(_, found)| found.cause)
        .column("requested_bytes", "The size of the refused request", |(_, found)| found.requested)
        .column("largest_hole_bytes", HOLE, |(_, found)| found.largest_hole)
        .column("outside_bytes", OUTSIDE, |(_, found)| found.outside)
        .column("start_ns", "When it began", |(_, found)| Some(found.span?.start))
        .column("stop_ns", "When it ended", |(_, found)| Some(found.span?.stop))
        .column("message", "The finding in words", |(_, found)| found.message.clone())
        .column(
            "cost_ns",
            "An estimate of the wall time that mending it would save",
            |(_, found)| found.cost,
        )
        .column("advice", "What to do, in one sentence", |(_, found)| found.advice.clone())
        .column("remedy", "When out of memory, what would [mend the job](out-of-memory.md#remedies)", |(_, found)| found.remedy)
        .build(profile.findings())
}
