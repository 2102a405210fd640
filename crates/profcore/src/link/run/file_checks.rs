//! Diagnostics about whole files and nodes.

use super::input_set::{InputSet, SAME_START, head_of};
use crate::link::Options;
use crate::model::{Code, Diagnostic, Nanos, NodeId, Tally, words};

use crate::storage::{FileReport, Status};

/// Whether a diagnostic shows that a loaded node's log lacks records.
pub fn is_crash(code: Code) -> bool {
    matches!(code, Code::StartupOnly | Code::UnfinishedRun | Code::TruncatedFile)
}

/// Whether a diagnostic shows that the run lacks records.
pub fn is_loss(code: Code) -> bool {
    is_crash(code) || code == Code::MissingNodes
}

/// What is odd about the files of a run that ends at `end`.
pub fn check(roster: &InputSet, end: Nanos, options: &Options) -> Vec<Diagnostic> {
    let mut found: Vec<_> = Code::ALL.iter().filter_map(|&code| bad_files(roster, code)).collect();
    found.extend(absent_nodes(roster, options));
    found.extend(unknown_nodes(roster, options));
    found.extend(misplaced_ids(roster));
    found.extend(stored_trim(options));
    found.extend([unfinished(roster, true), unfinished(roster, false)].into_iter().flatten());
    found.extend(
        [unknown_records(roster), mixed_formats(roster).or_else(|| distant_starts(roster, end))]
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

fn bad_files(roster: &InputSet, code: Code) -> Option<Diagnostic> {
    let files = roster.files.iter().filter(|file| shows(file, code));
    let mut tally = Tally { offset: files.clone().next()?.offset, ..Tally::default() };
    files.clone().for_each(|file| tally.add(Some(&file.path), &file.path));
    tally.report(code, |_| words::some_of(files.map(FileReport::sentence), 3, "; "))
}

fn node_list(nodes: &[NodeId]) -> String {
    format!("{} {}", if nodes.len() == 1 { "node" } else { "nodes" }, words::node_ranges(nodes))
}

fn absent_nodes(roster: &InputSet, options: &Options) -> impl Iterator<Item = Diagnostic> {
    let chosen = |node: &NodeId| options.nodes.as_ref().is_none_or(|nodes| nodes.contains(node));
    let absent = (0..roster.nodes_expected)
        .map(NodeId)
        .filter(|&node| head_of(&roster.log_metadata, node).is_none());
    let (missing, skipped): (Vec<_>, Vec<_>) = absent.partition(chosen);
    let all = words::number(roster.nodes_expected.into());
    let report = |nodes: &[NodeId], code, what: &str| {
        let mut tally = Tally::default();
        nodes.iter().for_each(|node| tally.add(None, node));
        tally.report(code, |_| format!("{what} {} (the run has {all})", node_list(nodes)))
    };
    let missing = report(&missing, Code::MissingNodes, "There is no usable log of");
    missing.into_iter().chain(report(&skipped, Code::SkippedNodes, "You left out"))
}

/// The chosen nodes that are beyond the run's last.
fn unknown_nodes(roster: &InputSet, options: &Options) -> Option<Diagnostic> {
    let chosen = options.nodes.as_ref().filter(|_| !roster.log_metadata.is_empty())?;
    let nodes: Vec<_> =
        chosen.iter().copied().filter(|node| node.0 >= roster.nodes_expected).collect();
    let mut tally = Tally::default();
    nodes.iter().for_each(|node| tally.add(None, node));
    tally.report(Code::UnknownNodes, |_| {
        let all = words::count(roster.nodes_expected.into(), "node", "nodes");
        format!("You chose {}, but the logs show a run of {all}", node_list(&nodes))
    })
}

/// The nodes whose work all ran, by its processors' ids, on other nodes.
fn misplaced_ids(roster: &InputSet) -> Option<Diagnostic> {
    let (mut tally, mut nodes, mut owners) = (Tally::default(), Vec::new(), Vec::new());
    for (log, owner) in roster.log_metadata.iter().filter_map(|log| Some((log, log.ran_on?))) {
        tally.add(Some(&log.file.path), log.node);
        nodes.push(log.node);
        owners.push(owner);
    }
    owners.sort_unstable();
    owners.dedup();
    tally.report(Code::MisplacedIds, |_| {
        format!(
            "The work of {} ran on processors with the ids of {}",
            node_list(&nodes),
            node_list(&owners)
        )
    })
}

fn stored_trim(options: &Options) -> Option<Diagnostic> {
    let mut tally = Tally::default();
    options.stored_trim.iter().for_each(|flag| tally.add(None, flag));
    tally.report(Code::StoredTrim, |_| {
        format!(
            "The folder was exported with `{}`, which applies again",
            options.stored_trim.join(" ")
        )
    })
}

/// The nodes that never shut down: those with no timed record at all, or else the others.
fn unfinished(roster: &InputSet, startup_only: bool) -> Option<Diagnostic> {
    let mut tally = Tally::default();
    let mut nodes = Vec::new();
    for log in &roster.log_metadata {
        let shutdowns = log.file.count("CalibrationErr");
        let nothing_ran = log.is_startup_only;
        if if startup_only { nothing_ran } else { !nothing_ran && shutdowns == Some(0) } {
            tally.add(Some(&log.file.path), log.node);
            nodes.push(log.node);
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

fn unknown_records(roster: &InputSet) -> Option<Diagnostic> {
    let mut tally = Tally::default();
    for log in &roster.log_metadata {
        for (name, count) in log.file.unknown_records() {
            tally.add_many(*count, Some(&log.file.path), name);
        }
    }
    let names = tally.examples.join(", ");
    tally.report(Code::UnknownRecord, |count| {
        let records = words::count(count, "record is", "records are");
        format!("{records} of a kind that profview does not know ({names})")
    })
}

/// Files that fit together by their nodes, but that by the wall clock never ran together.
fn distant_starts(roster: &InputSet, end: Nanos) -> Option<Diagnostic> {
    let mut starts = roster.log_metadata.iter().filter_map(|log| Some((log, log.zero_time?)));
    let (first, first_start) = starts.next()?;
    let mut tally = Tally::default();
    for (log, start) in starts {
        if start.distance(first_start) > SAME_START.max(end) {
            tally.add(Some(&log.file.path), &log.file.path);
        }
    }
    let example = tally.examples.first().cloned().unwrap_or_default();
    tally.report(Code::MixedRuns, |count| {
        let logs = words::count(count, "log", "logs");
        format!(
            "By the wall clock, {logs} ({example}) did not run at the same time as {}",
            first.file.path
        )
    })
}

/// Files that fit together by their nodes, but that different releases wrote.
fn mixed_formats(roster: &InputSet) -> Option<Diagnostic> {
    let (first, mut tally) = (roster.log_metadata.first()?, Tally::default());
    for log in roster.log_metadata.iter().filter(|log| log.file.format != first.file.format) {
        tally.add(Some(&log.file.path), &log.file.path);
    }
    let example = tally.examples.first().cloned().unwrap_or_default();
    tally.report(Code::MixedRuns, |count| {
        format!(
            "{} ({example}) in another format than {}",
            words::count(count, "log is", "logs are"),
            first.file.path
        )
    })
}
