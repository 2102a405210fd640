//! Diagnostics about whole files and nodes.

use super::roster::{SAME_START_NANOS, zero_time};
use super::{Options, Run};
use crate::model::{Code, Diagnostic, NodeId, Tally, words};
use crate::read::{FileReport, Status};

/// Whether a diagnostic shows that a loaded node's log lacks records.
pub fn is_crash(code: Code) -> bool {
    matches!(code, Code::StartupOnly | Code::UnfinishedRun | Code::TruncatedFile)
}

/// Whether a diagnostic shows that the run lacks records.
pub fn is_loss(code: Code) -> bool {
    is_crash(code) || code == Code::MissingNodes
}

pub fn check(run: &Run, options: &Options) -> Vec<Diagnostic> {
    let mut found: Vec<_> = Code::ALL.iter().filter_map(|&code| bad_files(run, code)).collect();
    found.extend(absent_nodes(run, options));
    found.extend([unfinished(run, true), unfinished(run, false)].into_iter().flatten());
    found.extend(
        [unknown_records(run), mixed_formats(run).or_else(|| distant_starts(run))]
            .into_iter()
            .flatten(),
    );
    found
}

fn shows(file: &FileReport, code: Code) -> bool {
    let limit = file.problem.as_ref().is_some_and(|problem| problem.is_limit());
    match (file.status(), code) {
        (_, Code::LimitExceeded) => limit,
        (Status::Unreadable, Code::UnreadableFile) => !limit,
        (Status::Truncated, Code::TruncatedFile)
        | (Status::Empty, Code::EmptyFile)
        | (Status::Zeroed, Code::ZeroedFile)
        | (Status::Duplicate, Code::DuplicateFile)
        | (Status::Foreign, Code::ForeignFile) => true,
        _ => false,
    }
}

fn bad_files(run: &Run, code: Code) -> Option<Diagnostic> {
    let files = run.files.iter().filter(|file| shows(file, code));
    let mut tally = Tally { offset: files.clone().next()?.offset, ..Tally::default() };
    files.clone().for_each(|file| tally.add(Some(&file.path), &file.path));
    tally.report(code, |_| words::some_of(files.map(FileReport::sentence), 3, "; "))
}

fn node_list(nodes: &[NodeId]) -> String {
    format!("{} {}", if nodes.len() == 1 { "node" } else { "nodes" }, words::node_ranges(nodes))
}

fn absent_nodes(run: &Run, options: &Options) -> impl Iterator<Item = Diagnostic> {
    let chosen = |node: &NodeId| options.nodes.as_ref().is_none_or(|nodes| nodes.contains(node));
    let absent = (0..run.nodes_expected).filter(|&node| run.node(node).is_none());
    let (missing, skipped): (Vec<_>, Vec<_>) = absent.partition(chosen);
    let all = words::number(run.nodes_expected.into());
    let report = |nodes: &[NodeId], code, what: &str| {
        let mut tally = Tally::default();
        nodes.iter().for_each(|node| tally.add(None, node));
        tally.report(code, |_| format!("{what} {} (the run has {all})", node_list(nodes)))
    };
    let missing = report(&missing, Code::MissingNodes, "There is no usable log of");
    missing.into_iter().chain(report(&skipped, Code::SkippedNodes, "You left out"))
}

/// The nodes that never shut down: those with no timed record at all, or else the others.
fn unfinished(run: &Run, startup_only: bool) -> Option<Diagnostic> {
    let mut tally = Tally::default();
    let mut nodes = Vec::new();
    for node in &run.nodes {
        let shutdowns = node.log.count("CalibrationErr");
        let nothing_ran = node.log.is_startup_only();
        if if startup_only { nothing_ran } else { !nothing_ran && shutdowns == Some(0) } {
            tally.add(Some(node.path()), node.id);
            nodes.push(node.id);
        }
    }
    let nodes = node_list(&nodes);
    match startup_only {
        true => tally
            .report(Code::StartupOnly, |_| format!("Only start-up tables were logged on {nodes}")),
        false => {
            tally.report(Code::UnfinishedRun, |_| format!("No shutdown was logged on {nodes}"))
        }
    }
}

fn unknown_records(run: &Run) -> Option<Diagnostic> {
    let mut tally = Tally::default();
    for node in &run.nodes {
        for (name, count) in node.log.unknown_records() {
            tally.add_many(*count, Some(node.path()), name);
        }
    }
    let names = tally.examples.join(", ");
    tally.report(Code::UnknownRecord, |count| {
        let records = words::count(count, "record is", "records are");
        format!("{records} of a kind that profview does not know ({names})")
    })
}

/// Files that fit together by their nodes, but that by the wall clock never ran together.
fn distant_starts(run: &Run) -> Option<Diagnostic> {
    let mut starts = run.nodes.iter().filter_map(|node| Some((node, zero_time(&node.log)?)));
    let (first, first_start) = starts.next()?;
    let mut tally = Tally::default();
    for (node, start) in starts {
        if start.abs_diff(first_start) > SAME_START_NANOS.max(run.end as u64) {
            tally.add(Some(node.path()), node.path());
        }
    }
    let example = tally.examples.first().cloned().unwrap_or_default();
    tally.report(Code::MixedRuns, |count| {
        let logs = words::count(count, "log", "logs");
        format!(
            "By the wall clock, {logs} ({example}) did not run at the same time as {}",
            first.path()
        )
    })
}

/// Files that fit together by their nodes, but that different releases wrote.
fn mixed_formats(run: &Run) -> Option<Diagnostic> {
    let (first, mut tally) = (run.nodes.first()?, Tally::default());
    for node in run.nodes.iter().filter(|node| node.log.file.format != first.log.file.format) {
        tally.add(Some(node.path()), node.path());
    }
    let example = tally.examples.first().cloned().unwrap_or_default();
    tally.report(Code::MixedRuns, |count| {
        format!(
            "{} ({example}) in another format than {}",
            words::count(count, "log is", "logs are"),
            first.path()
        )
    })
}
