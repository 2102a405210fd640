//! Decides which logs make up the run: one for each node, and all from the same run.
//!
//! Users pass whole folders, which may hold a log twice, a copy made while it was still being
//! written, or the logs of several runs. A copy is left out with a diagnostic. Logs of several runs
//! are an error, which says how they seem to group, unless they are [`separate_runtimes`] of one job.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::inputs::Input;
use super::separate_runtimes::{self, Renumbering};
use crate::link::map_reduce::shard::Records;
use crate::link::{LogMetadata, Options};
use crate::model::{Error, Nanos, NodeId, words};
use crate::storage::records::{EndNotice, RuntimeWarning};
use crate::storage::{BlobStore, FileReport, NodeLog, ReadError};

/// Nodes set their time 0 between two barriers, so within one run those times differ only as much
/// as the hosts' clocks do.
pub const SAME_START: Nanos = Nanos::seconds(2);
/// An error lists at most this many files.
const MAX_LISTED: usize = 20;

pub struct InputSet {
    /// Every input but those of nodes that the user left out.
    pub files: Vec<FileReport>,
    /// One for each loaded node, in order.
    pub log_metadata: Vec<LogMetadata>,
    pub texts: Vec<NodeLog>,
    pub nodes_expected: u32,
    /// What must still be done to the records, if each rank started a runtime of its own.
    pub renumbering: Option<Renumbering>,
}

impl InputSet {
    /// Chooses among `inputs`, and also returns the records of each chosen node.
    pub fn new(
        mut inputs: Vec<Input>,
        options: &Options,
        blobs: &BlobStore,
    ) -> Result<(Self, Vec<Records>), Error> {
        inputs.sort_by_cached_key(|input| {
            // A node's fullest log comes first, so that it is the one that is kept.
            let file = input.file();
            let node = file.node.map(|node| (node, Reverse(file.records)));
            (node.is_none(), node, file.path.clone())
        });
        let run_nodes = inputs.iter().filter_map(|input| input.file().run_nodes).max();
        let (mut files, mut kept) = without_copies(inputs, blobs)?;
        let order = |file: &FileReport| (file.node.is_none(), file.node, file.path.clone());
        files.sort_by_cached_key(order);
        kept.sort_by_cached_key(|input| order(input.file()));
        let (mut logs, mut records, mut texts) = (Vec::new(), Vec::new(), Vec::new());
        for input in kept {
            match input {
                Input::Node(metadata, rest) => {
                    logs.push(*metadata);
                    records.push(rest);
                }
                Input::Other(log) => texts.push(*log),
            }
        }
        let renumbering = separate_runtimes::are_ranks_of_one_job(&logs, &texts)
            .then(|| separate_runtimes::number(&mut logs, &mut records, &mut texts));
        if renumbering.is_some() {
            let reports = FxHashMap::from_iter(logs.iter().map(|log| (&log.file.path, &log.file)));
            for file in files.iter_mut().filter(|file| file.node.is_some()) {
                if let Some(renumbered) = reports.get(&file.path) {
                    (file.node, file.run_nodes) = (renumbered.node, renumbered.run_nodes);
                }
            }
            files.sort_by_cached_key(order);
        }
        let run_nodes = renumbering.as_ref().map(|renumbering| renumbering.nodes).or(run_nodes);

        // Logs of a lone node were read whichever nodes the user chose.
        let is_chosen = |node: NodeId| options.nodes.as_ref().is_none_or(|all| all.contains(&node));
        files.retain(|file| file.node.is_none_or(is_chosen));
        let chosen = logs.into_iter().zip(records).filter(|(log, _)| is_chosen(log.node));
        let (logs, records): (Vec<_>, Vec<_>) = chosen.unzip();
        check_one_run(&logs)?;
        // A job that fails at once leaves only its exit.
        let has_failed = options.job.as_ref().is_some_and(|job| job.exit_code.unwrap_or(0) != 0);
        let is_blank = texts.is_empty() && !has_failed;
        if logs.is_empty() && (is_blank || run_nodes.is_some() && options.nodes.is_some()) {
            let sentences = files.iter().map(FileReport::sentence);
            let Some((chosen, count)) = options.nodes.as_ref().zip(run_nodes) else {
                return Err(Error::NothingReadable(sentences.collect()));
            };
            let chosen = words::node_ranges(chosen);
            let size = words::count(count.into(), "node", "nodes");
            let list: String = sentences.take(MAX_LISTED).map(|one| format!("\n  {one}")).collect();
            return Err(Error::BadSelection(format!(
                "no readable log is of the chosen nodes ({chosen}); the run has {size}{list}"
            )));
        }
        let logged = logs.iter().filter_map(|log| log.file.run_nodes).max().unwrap_or(0);
        let nodes_expected = logged.max(logs.last().map_or(0, |last| last.node.0 + 1));
        Ok((Self { files, log_metadata: logs, texts, nodes_expected, renumbering }, records))
    }
}

/// A report on each file, and the inputs that have records and are no copy of an earlier one.
fn without_copies(
    inputs: Vec<Input>,
    blobs: &BlobStore,
) -> Result<(Vec<FileReport>, Vec<Input>), Error> {
    let (mut files, mut kept) = (Vec::new(), Vec::<Input>::new());
    // A recording has files for each rank, too many to compare each with every other.
    let mut similar = FxHashMap::<_, Vec<usize>>::default();
    for input in inputs.into_iter().filter(|input| !input.file().skipped) {
        let mut file = FileReport { record_counts: Vec::new(), ..input.file().clone() };
        let hash = if let Input::Other(log) = &input { log.content_hash() } else { 0 };
        let candidates = similar.entry((file.node, hash)).or_default();
        let copies = |&at: &usize| input.copies(&kept[at], blobs).transpose();
        match candidates.iter().rev().find_map(copies).transpose()? {
            Some(problem) => file.fail(problem, None),
            None if file.records > 0 => {
                candidates.push(kept.len());
                kept.push(input);
            }
            None => {}
        }
        files.push(file);
    }
    Ok((files, kept))
}

fn has_only_messages(log: &NodeLog) -> bool {
    (log.row_count::<RuntimeWarning>() + log.row_count::<EndNotice>()) as u64 == log.file.records
}

impl Input {
    /// The error to report if this input is a copy of `other`, or of its start.
    fn copies(&self, other: &Self, blobs: &BlobStore) -> Result<Option<ReadError>, Error> {
        let path = || other.file().path.clone();
        Ok(match (self, other) {
            // Thousands of ranks can each claim node 0, too many to fetch each pair of them.
            (Self::Node(ours, _), Self::Node(theirs, _))
                if ours.zero_time.zip(theirs.zero_time).is_some_and(|(a, b)| a != b) =>
            {
                None
            }
            (Self::Node(_, ours), Self::Node(_, theirs)) => {
                let (ours, theirs) = (ours.fetch(blobs, true)?, theirs.fetch(blobs, true)?);
                match theirs.same_content(&ours) {
                    true => Some(ReadError::Duplicate(path())),
                    false => ours.is_start_of(&theirs).then(|| ReadError::CutCopy(path())),
                }
            }
            // Different files may well have the same warnings and notices, and those never count twice.
            (Self::Other(ours), _) if has_only_messages(ours) => None,
            (Self::Other(ours), Self::Other(theirs)) => {
                theirs.same_content(ours).then(|| ReadError::Duplicate(path()))
            }
            _ => None,
        })
    }
}

/// The metadata of `node`, among `logs` that are in the order of their nodes.
pub fn log_of(logs: &[LogMetadata], node: NodeId) -> Option<&LogMetadata> {
    logs.binary_search_by_key(&node, |log| log.node).ok().map(|at| &logs[at])
}

/// Fails if the logs disagree on the number of nodes, or if two are of one node.
fn check_one_run(logs: &[LogMetadata]) -> Result<(), Error> {
    let mut sizes = logs.iter().filter_map(|log| Some((log.file.run_nodes?, &log.file.path)));
    let first = sizes.next();
    let differing = first.zip(sizes.find(|(size, _)| Some(*size) != first.map(|first| first.0)));
    let reason = if let Some(((one, path), (other, other_path))) = differing {
        format!("{path} is from a run of {one}, and {other_path} from a run of {other} nodes")
    } else if let Some([a, b]) = logs.windows(2).find(|pair| pair[0].file.node == pair[1].file.node)
    {
        format!("{} and {} both claim node {}", a.file.path, b.file.path, a.node)
    } else {
        return Ok(());
    };
    Err(Error::MixedRuns { reason, groups: groups(logs) })
}

/// Sorts files into likely runs: by size, then by time 0, and never one node twice in a run.
fn groups(logs: &[LogMetadata]) -> Vec<String> {
    let mut by_start: Vec<_> = logs.iter().collect();
    by_start.sort_by_key(|log| (log.file.run_nodes, log.zero_time, &log.file.path));
    let mut runs: Vec<(&LogMetadata, BTreeMap<_, _>)> = Vec::new();
    for log in by_start {
        let fits = |(first, paths): &&mut (&LogMetadata, BTreeMap<_, _>)| {
            let starts = [first, &log].map(|log| log.zero_time.unwrap_or_default());
            first.file.run_nodes == log.file.run_nodes
                && starts[0].distance(starts[1]) <= SAME_START
                && !paths.contains_key(&log.file.node)
        };
        let (node, path) = (log.file.node, log.file.path.clone());
        match runs.iter_mut().find(fits) {
            Some((_, paths)) => drop(paths.insert(node, path)),
            None => runs.push((log, BTreeMap::from([(node, path)]))),
        }
    }
    let describe = |(first, paths): (&LogMetadata, BTreeMap<_, String>)| {
        let size = words::count(first.file.run_nodes.unwrap_or(1).into(), "node", "nodes");
        let start = first
            .zero_time
            .map(|time| format!(", started at Unix time {}", time.0 / Nanos::seconds(1).0));
        let paths = words::some_of(paths.into_values(), 4, ", ");
        format!("a run of {size}{}: {paths}", start.unwrap_or_default())
    };
    runs.into_iter().map(describe).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::link::{Inputs, ReadOptions};

    /// The log of `node` in a run of `run_nodes`. Logs with one `latest` time have equal content.
    fn log(path: &str, node: u32, run_nodes: u32, latest: i64) -> NodeLog {
        let empty = NodeLog::new(path);
        let (node, run_nodes) = (Some(NodeId(node)), Some(run_nodes));
        let file = FileReport { node, run_nodes, records: 1, ..empty.file };
        NodeLog { file, latest: Some(Nanos(latest)), ..empty }
    }

    fn choose(logs: Vec<NodeLog>) -> Result<InputSet, Error> {
        let inputs = Inputs::of(logs, &ReadOptions::default())?;
        Ok(InputSet::new(inputs.all, &Options::default(), &inputs.blobs)?.0)
    }

    #[test]
    fn nodes_are_put_in_order_and_a_copy_counts_once() {
        let logs = vec![log("a", 2, 4, 1), log("c", 0, 4, 1), log("b", 0, 4, 1)];
        let chosen = choose(logs).unwrap();
        let paths: Vec<_> = chosen.log_metadata.iter().map(|log| log.file.path.as_str()).collect();
        assert_eq!((paths, chosen.files.len(), chosen.nodes_expected), (vec!["b", "a"], 3, 4));
    }

    #[test]
    fn logs_of_two_runs_are_not_joined() {
        for other in [log("b", 1, 4, 1), log("b", 0, 2, 9)] {
            let chosen = choose(vec![log("a", 0, 2, 1), other]);
            assert!(matches!(chosen, Err(Error::MixedRuns { groups, .. }) if groups.len() == 2));
        }
    }
}
