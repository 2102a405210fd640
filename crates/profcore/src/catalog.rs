//! Finds a table by its name. Each topic of the analysis lists its own tables, and this file joins
//! those lists and adds the table of findings.

use arrow_array::RecordBatch;

use crate::Report;
use crate::analysis::{TableKind, hang, memory, overview, time};
use crate::finding::{Confidence, Finding};
use crate::model::Error;
use crate::table::columns::{
    FAILURE, FULL_STEP, HOLE, OUTSIDE, RATE, SAMPLE_RATE, STEP_RATE, UNTIL_FULL,
};
use crate::table::{Built, Table};

/// Every table that takes no arguments.
pub fn tables() -> impl Iterator<Item = &'static TableKind> {
    [overview::TABLES, &[FINDINGS], memory::TABLES, time::TABLES, hang::TABLES]
        .into_iter()
        .flatten()
}

/// Builds the table called `name`, in one or more batches.
pub fn table(report: &Report, name: &str) -> Result<Vec<RecordBatch>, Error> {
    let Some(kind) = tables().find(|table| table.name == name) else {
        let names = tables().map(|table| table.name).collect::<Vec<_>>().join(", ");
        let message = format!("there is no table {name:?}; choose from {names}");
        return Err(Error::BadSelection(message));
    };
    kind.build(&report.profile, &report.findings)
}

const FINDINGS: TableKind = TableKind::of_findings(
    "findings",
    "A finding: a leak, a failed allocation and so on.",
    findings,
);

fn findings(all: &[Finding]) -> Built {
    const SOURCE: &str = "The line or task to blame; when out of memory, the holder to release, \
        or else the line that asked";
    const REMEDY: &str = "When out of memory, what would [fix the job](out-of-memory.md#remedies)";
    Table::<&Finding>::new()
        .column("code", "What was found; [Findings](findings.md) lists the codes", |found| {
            found.code
        })
        .column("memory", "The memory's id; of several, the one that grows fastest", |found| {
            found.memory.as_deref()
        })
        .column("memory_name", "Its name", |found| found.memory_name.as_deref())
        .column("node", "The node", |found| found.node)
        .column(
            "count",
            "How many memories, failures, nodes or operations it stands for",
            |found| found.count,
        )
        .column("source", SOURCE, |found| found.source.as_deref())
        .column("bytes", "What that leaked or held there", |found| found.bytes)
        .column("bytes_per_second", RATE, |found| found.per_second)
        .column("bytes_per_sample", SAMPLE_RATE, |found| found.per_sample)
        .column("steps", "The separate steps in which it grew", |found| found.steps)
        .column("confidence", "`high`, `medium` or `low`", |found| {
            found.confidence.map(Confidence::name)
        })
        .column("time_to_full_ns", UNTIL_FULL, |found| found.until_full)
        .column(
            "outside_legion",
            "For a text log beside a profile, whether Legion's memories stay level",
            |found| found.outside_legion,
        )
        .column("failure", FAILURE, |found| found.failure)
        .column("cause", "`capacity`, `fragmentation` or `unknown`", |found| found.cause)
        .column("requested_bytes", "The size of the request that failed", |found| found.requested)
        .column("largest_hole_bytes", HOLE, |found| found.largest_hole)
        .column("outside_bytes", OUTSIDE, |found| found.outside)
        .column("start_ns", "When it began", |found| Some(found.span?.start))
        .column("stop_ns", "When it ended", |found| Some(found.span?.stop))
        .column("message", "The finding in words", |found| found.message.as_str())
        .column("cost_ns", "An estimate of the wall time that fixing it would save", |found| {
            found.cost
        })
        .column("advice", "What to do, in one sentence", |found| found.advice.as_deref())
        .column("remedy", REMEDY, |found| found.remedy)
        .column("task", "The task that is blamed, where there is one", |found| {
            found.task.as_deref()
        })
        .column("stack", "The program's lines that lead to `source`, outermost first", |found| {
            found.stack.clone()
        })
        .column("sources", "Every line of the cause, the costliest first", |found| {
            if found.sources.is_empty() {
                found.source.iter().cloned().collect()
            } else {
                found.sources.clone()
            }
        })
        .column("bytes_per_step", STEP_RATE, |found| found.per_step)
        .column("full_at_step", FULL_STEP, |found| found.full_step)
        .column("title", "The finding in one line, with its figure", |found| found.title.as_str())
        .column("summary", "The cause, without what `title` and `source` say", |found| {
            found.summary.as_deref().unwrap_or(&found.message)
        })
        .column("variable", "What keeps the memory, as a recorded program spells it", |found| {
            found.variable.as_deref()
        })
        .build(all)
}
