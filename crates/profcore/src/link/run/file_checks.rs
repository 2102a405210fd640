//! Finds what is wrong with whole files: unreadable ones, missing nodes, logs that end early, and
//! logs that may be of another run. Each check gives at most one diagnostic, however many files it
//! is about.

use std::collections::BTreeSet;
use std::path::Path;

use super::input_set::{InputSet, SAME_START, log_of};
use super::separate_runtimes;
use crate::import::output_name;
use crate::link::{LogMetadata, Options};
use crate::model::{Code, Diagnostic, Nanos, NodeId, Tally, words};
use crate::storage::{FileReport, ReadError, Status};

/// Whether a diagnostic shows that a loaded node's log lacks records.
pub fn is_crash(code: Code) -> bool {
    matches!(code, Code::StartupOnly | Code::UnfinishedRun | Code::TruncatedFile)
}

/// Checks the files of a run that ends at `end`.
pub fn check(inputs: &InputSet, end: Nanos, options: &Options) -> Vec<Diagnostic> {
    let logs = &inputs.log_metadata;
    let bad_files = Code::ALL.iter().map(|&code| bad_files(&inputs.files, code));
    let all = bad_files.chain(absent_nodes(inputs, options)).chain([
        unknown_nodes(inputs, options),
        misplaced_ids(logs),
        stored_trim(options),
        unread_output(&inputs.files, options),
        inputs.renumbering.as_ref().and_then(|_| separate_runtimes::diagnostic(logs)),
        startup_only(logs),
        no_shutdown(logs),
        unknown_records(logs),
        mixed_formats(logs).or_else(|| distant_starts(logs, end)),
    ]);
    all.flatten().collect()
}

fn shows(file: &FileReport, code: Code) -> bool {
    let limit = file.problem.as_ref().is_some_and(|problem| problem.is_limit());
    match (file.status(), code) {
        _ if file.problem == Some(ReadError::PlainOutput) => code == Code::PlainOutput,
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

fn tally_files<'a>(files: impl Iterator<Item = &'a FileReport>) -> Tally {
    let mut tally = Tally::default();
    files.for_each(|file| tally.add(Some(&file.path), &file.path));
    tally
}

fn bad_files(files: &[FileReport], code: Code) -> Option<Diagnostic> {
    let files = files.iter().filter(|file| shows(file, code));
    let tally = Tally { offset: files.clone().next()?.offset, ..tally_files(files.clone()) };
    tally.report(code, |_| words::some_of(files.map(FileReport::sentence), 3, "; "))
}

fn node_list(nodes: &[NodeId]) -> String {
    format!("{} {}", if nodes.len() == 1 { "node" } else { "nodes" }, words::node_ranges(nodes))
}

/// Reports `nodes`, if there are any. `found` gets them in words, and returns the first sentence.
fn report_nodes(
    code: Code,
    nodes: &[NodeId],
    file: Option<&str>,
    found: impl FnOnce(String) -> String,
) -> Option<Diagnostic> {
    let mut tally = Tally::default();
    nodes.iter().for_each(|node| tally.add(file, node));
    tally.report(code, |_| found(node_list(nodes)))
}

/// The same for the nodes of `logs`.
fn report_logs<'a>(
    code: Code,
    logs: impl Iterator<Item = &'a LogMetadata> + Clone,
    found: impl FnOnce(String) -> String,
) -> Option<Diagnostic> {
    let file = &logs.clone().next()?.file.path;
    report_nodes(code, &Vec::from_iter(logs.map(|log| log.node)), Some(file), found)
}

/// The nodes that have no log, and those that the user left out.
fn absent_nodes(inputs: &InputSet, options: &Options) -> [Option<Diagnostic>; 2] {
    let chosen = |node: &NodeId| options.nodes.as_ref().is_none_or(|nodes| nodes.contains(node));
    let nodes = (0..inputs.nodes_expected).map(NodeId);
    let absent = nodes.filter(|&node| log_of(&inputs.log_metadata, node).is_none());
    let (missing, skipped): (Vec<_>, Vec<_>) = absent.partition(chosen);
    let all = words::number(inputs.nodes_expected.into());
    let report = |nodes: &[NodeId], code, what: &str| {
        report_nodes(code, nodes, None, |nodes| format!("{what} {nodes} (the run has {all})"))
    };
    [
        report(&missing, Code::MissingNodes, "There is no usable log of"),
        report(&skipped, Code::SkippedNodes, "You left out"),
    ]
}

/// The chosen nodes that are beyond the run's last.
fn unknown_nodes(inputs: &InputSet, options: &Options) -> Option<Diagnostic> {
    let mut nodes = options.nodes.clone().filter(|_| !inputs.log_metadata.is_empty())?;
    nodes.retain(|node| node.0 >= inputs.nodes_expected);
    let all = words::count(inputs.nodes_expected.into(), "node", "nodes");
    report_nodes(Code::UnknownNodes, &nodes, None, |nodes| {
        format!("You chose {nodes}, but the logs show a run of {all}")
    })
}

/// The nodes whose work all ran, by its processors' ids, on other nodes.
fn misplaced_ids(logs: &[LogMetadata]) -> Option<Diagnostic> {
    let owners = Vec::from_iter(BTreeSet::from_iter(logs.iter().filter_map(|log| log.ran_on)));
    report_logs(Code::MisplacedIds, logs.iter().filter(|log| log.ran_on.is_some()), |nodes| {
        format!("The work of {nodes} ran on processors with the ids of {}", node_list(&owners))
    })
}

fn stored_trim(options: &Options) -> Option<Diagnostic> {
    let (mut tally, flags) = (Tally::default(), options.stored_trim.join(" "));
    options.stored_trim.iter().for_each(|flag| tally.add(None, flag));
    tally.report(Code::StoredTrim, |_| {
        format!("The folder was exported with `{flags}`, which applies again")
    })
}

/// What a job printed into the subfolders of a given folder, unless the user gave those too.
fn unread_output(files: &[FileReport], options: &Options) -> Option<Diagnostic> {
    let read = BTreeSet::from_iter(files.iter().map(|file| Path::new(&file.path)));
    let mut tally = Tally::default();
    for path in options.folders.iter().flat_map(|folder| output_name::in_subfolders(folder)) {
        if !read.contains(&*path) {
            tally.add(path.to_str(), path.display());
        }
    }
    let example = tally.examples.first()?.clone();
    tally.report(Code::UnreadOutput, |count| {
        let files = words::count(count, "file", "files");
        format!(
            "A job's output seems to be in {files} of subfolders, which are not read ({example})"
        )
    })
}

fn startup_only(logs: &[LogMetadata]) -> Option<Diagnostic> {
    report_logs(Code::StartupOnly, logs.iter().filter(|log| log.is_startup_only), |nodes| {
        format!("Only start-up tables were logged on {nodes}")
    })
}

/// The nodes that logged work, but not the record that their format has for a shutdown.
fn no_shutdown(logs: &[LogMetadata]) -> Option<Diagnostic> {
    let logs = logs.iter().filter(|log| log.is_unfinished() && !log.is_startup_only);
    report_logs(Code::UnfinishedRun, logs, |nodes| format!("No shutdown was logged on {nodes}"))
}

fn unknown_records(logs: &[LogMetadata]) -> Option<Diagnostic> {
    let mut tally = Tally::default();
    for log in logs {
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
fn distant_starts(logs: &[LogMetadata], end: Nanos) -> Option<Diagnostic> {
    let mut starts = logs.iter().filter_map(|log| Some((&log.file, log.zero_time?)));
    let (FileReport { path: first, .. }, first_start) = starts.next()?;
    let distant = starts.filter(|(_, start)| start.distance(first_start) > SAME_START.max(end));
    let tally = tally_files(distant.map(|(file, _)| file));
    let example = tally.file.clone()?;
    tally.report(Code::MixedRuns, |count| {
        let logs = words::count(count, "log", "logs");
        format!("By the wall clock, {logs} ({example}) did not run at the same time as {first}")
    })
}

/// Files that fit together by their nodes, but that different releases wrote.
fn mixed_formats(logs: &[LogMetadata]) -> Option<Diagnostic> {
    let (first, files) = (&logs.first()?.file, logs.iter().map(|log| &log.file));
    let tally = tally_files(files.filter(|file| file.format != first.format));
    let example = tally.file.clone()?;
    tally.report(Code::MixedRuns, |count| {
        let logs = words::count(count, "log is", "logs are");
        format!("{logs} ({example}) in another format than {}", first.path)
    })
}
