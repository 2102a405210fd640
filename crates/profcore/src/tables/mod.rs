//! A profile as Arrow tables. Every consumer, from the terminal to the notebook, shows these.
//!
//! Each column carries its meaning in its field's metadata, from which the manual is written.

mod answers;
mod builder;
mod common;
mod memory;
mod series;
mod summary;
mod timing;
mod transfers;
mod work;

use arrow_array::RecordBatch;

pub use answers::{holders, holders_over_time};
pub use builder::DOC;
pub use series::{channel_throughput, heat, memory_utilization, processor_utilization};
pub use timing::{critical_path, messages_with, statistics_by};

use crate::Error;
use crate::analysis::Profile;
use crate::link::Node;

type Built = Result<RecordBatch, Error>;

/// A table that takes no arguments.
pub struct Entry {
    /// Its name.
    pub name: &'static str,
    /// What one row is.
    pub doc: &'static str,
    build: Build,
}

enum Build {
    Whole(fn(&Profile) -> Built),
    /// From the logs of some nodes, so that a large table can be made in parts.
    ByNode(for<'a> fn(&'a Profile, &'a [Node]) -> Built),
}

const fn entry(name: &'static str, build: fn(&Profile) -> Built, doc: &'static str) -> Entry {
    Entry { name, doc, build: Build::Whole(build) }
}

const fn by_node(
    name: &'static str,
    build: for<'a> fn(&'a Profile, &'a [Node]) -> Built,
    doc: &'static str,
) -> Entry {
    Entry { name, doc, build: Build::ByNode(build) }
}

impl Entry {
    fn of(&self, profile: &Profile, nodes: &[Node]) -> Built {
        match self.build {
            Build::Whole(build) => build(profile),
            Build::ByNode(build) => build(profile, nodes),
        }
    }

    /// The table in one or more parts, none of which has the records of more than one node.
    pub fn parts<'a>(&'a self, profile: &'a Profile) -> impl Iterator<Item = Built> + 'a {
        let nodes = if let Build::ByNode(_) = self.build { &profile.run.nodes[..] } else { &[] };
        nodes
            .chunks(1)
            .chain(nodes.is_empty().then_some(nodes))
            .map(|nodes| self.of(profile, nodes))
    }
}

/// Every table that takes no arguments.
pub const TABLES: &[Entry] = &[
    entry("run", summary::run, "The run as a whole, in one row."),
    entry("counts", summary::counts, "The headline counts, in one row."),
    entry("files", summary::files, "An input file."),
    entry("record_counts", summary::record_counts, "A kind of record in a file."),
    entry("nodes", summary::nodes, "A loaded node."),
    entry("diagnostics", summary::diagnostics, "A kind of oddity in the input."),
    entry("findings", answers::findings, "An answer: a leak, a refused allocation and so on."),
    entry("skew", summary::skew, "A node that sent messages to another."),
    entry("clocks", timing::clocks, "A node's clock, against the common one."),
    entry(
        "statistics",
        timing::statistics,
        "A task, runtime call, mapper call or range, with its durations.",
    ),
    entry("node_loads", timing::node_loads, "A node's share of the application's work."),
    entry("node_traffic", timing::node_traffic, "A node that copied to another, or to itself."),
    entry("messages", timing::messages, "The messages between nodes, in one row."),
    entry("message_latency", timing::message_latency, "The messages from one node to another."),
    entry("memories", memory::memories, "A memory."),
    entry(
        "memory_overview",
        memory::overview,
        "A kind of memory across the machine, under one capacity model.",
    ),
    entry(
        "instances",
        memory::instances,
        "An instance that was destroyed, and so has a size; or an allocation of RMM's.",
    ),
    entry("instance_fields", memory::instance_fields, "A field of an instance."),
    entry(
        "unfinished_instances",
        memory::unfinished,
        "An instance that was alive when its log ended.",
    ),
    by_node("uses", answers::uses, "A use of an instance."),
    entry("samples", answers::samples, "A measurement from `nvidia-smi` or `ps`."),
    entry(
        "peak_holders",
        answers::peak_holders,
        "A source line that holds part of a memory at its peak.",
    ),
    entry("memory_needs", answers::needs, "A memory of Legion's, with how much of it was needed."),
    entry("growth", answers::growth, "The leak verdict on a memory and a source line."),
    entry("failures", answers::failures, "A refused allocation."),
    entry("failure_holders", answers::failure_holders, "A holder at the failure behind a finding."),
    entry(
        "failure_blocks",
        answers::failure_blocks,
        "An instance that was alive at the failure behind a finding.",
    ),
    entry("processors", work::processors, "A processor."),
    entry("processor_overview", work::overview, "A kind of processor across the machine."),
    by_node("tasks", work::tasks, "An execution of an application task."),
    entry("task_totals", work::totals, "An application task, with its executions added up."),
    by_node(
        "meta_tasks",
        work::meta_tasks,
        "A task of the runtime or the profiler, or a message handler.",
    ),
    by_node(
        "calls",
        work::calls,
        "A mapper call, a runtime call or a range that the application named.",
    ),
    by_node("waits", work::waits, "A pause in a task or meta task."),
    entry(
        "operations",
        work::operations,
        "An operation: a task, slice, index launch, copy, fill and so on.",
    ),
    entry("channels", transfers::channels, "A channel that carried something."),
    entry("channel_overview", transfers::overview, "A class of traffic across the machine."),
    by_node("copies", transfers::copies, "A copy."),
    by_node("copy_fields", transfers::copy_fields, "A field of a copy."),
    by_node("fills", transfers::fills, "A fill."),
    by_node("fill_fields", transfers::fill_fields, "A field of a fill."),
    by_node("partitions", transfers::partitions, "A dependent partitioning operation."),
];

/// Builds the table called `name`.
pub fn table(profile: &Profile, name: &str) -> Result<RecordBatch, Error> {
    match TABLES.iter().find(|entry| entry.name == name) {
        Some(entry) => entry.of(profile, &profile.run.nodes),
        None => {
            let names: Vec<_> = TABLES.iter().map(|entry| entry.name).collect();
            Err(Error::BadSelection(format!(
                "there is no table {name:?}; choose from {}",
                names.join(", ")
            )))
        }
    }
}
