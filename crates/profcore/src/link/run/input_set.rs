//! Decides which logs make up the run: one for each node, and all from the same run.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::inputs::Input;
use crate::link::map_reduce::shard::Records;
use crate::link::{LogMetadata, Options};
use crate::model::{Error, Nanos, NodeId, words};
use crate::storage::{BlobStore, FileReport, NodeLog, ReadError};

/// Nodes set their zero between two barriers, so a run's ZeroTimes differ only as its hosts'
/// clocks do.
pub const SAME_START: Nanos = Nanos::seconds(2);

pub struct InputSet {
    /// Every input but those of nodes that the user left out.
    pub files: Vec<FileReport>,
    /// The head of each loaded node's log, in order.
    pub log_metadata: Vec<LogMetadata>,
    /// The text logs.
    pub texts: Vec<NodeLog>,
    pub nodes_expected: u32,
}

impl InputSet {
    /// The roster, and the records of each of its nodes.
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
        let (mut files, mut kept) = (Vec::new(), Vec::<Input>::new());
        // A recording has files for each rank, too many to compare each with every other.
        let mut alike = FxHashMap::<_, Vec<usize>>::default();
        for input in inputs.into_iter().filter(|input| !input.file().skipped) {
            let mut file = FileReport { record_counts: Vec::new(), ..input.file().clone() };
            let candidates = alike.entry(input.likeness()).or_default();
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
        let place = |file: &FileReport| (file.node.is_none(), file.node, file.path.clone());
        files.sort_by_cached_key(place);
        kept.sort_by_cached_key(|input| place(input.file()));
        let (mut logs, mut records, mut texts) = (Vec::new(), Vec::new(), Vec::new());
        for input in kept {
            match input {
                Input::Node(head, rest) => {
                    logs.push(*head);
                    records.push(rest);
                }
                Input::Other(log) => texts.push(*log),
            }
        }
        refuse_mixed_runs(&logs)?;
        if logs.is_empty() && (texts.is_empty() || run_nodes.is_some() && options.nodes.is_some()) {
            return Err(match (&options.nodes, run_nodes) {
                (Some(chosen), Some(count)) => Error::BadSelection(format!(
                    "no readable log is of the chosen nodes ({}); the run has {}{}",
                    words::node_ranges(chosen),
                    words::count(count.into(), "node", "nodes"),
                    files
                        .iter()
                        .take(20)
                        .map(|file| format!("\n  {}", file.sentence()))
                        .collect::<String>(),
                )),
                _ => Error::NothingReadable(files.iter().map(FileReport::sentence).collect()),
            });
        }
        let logged = logs.iter().filter_map(|log| log.file.run_nodes).max().unwrap_or(0);
        let nodes_expected = logged.max(logs.last().map_or(0, |last| last.node.0 + 1));
        Ok((Self { files, log_metadata: logs, texts, nodes_expected }, records))
    }
}

impl Input {
    /// What it shares with any input that it may be a copy of.
    fn likeness(&self) -> (Option<NodeId>, u64) {
        match self {
            Self::Node(head, _) => (Some(head.node), 0),
            Self::Other(log) => (log.file.node, log.content_hash()),
        }
    }

    /// What is wrong with it, if it is a copy of `other` or of its start.
    fn copies(&self, other: &Self, blobs: &BlobStore) -> Result<Option<ReadError>, Error> {
        let path = || other.file().path.clone();
        Ok(match (self, other) {
            (Self::Node(_, ours), Self::Node(_, theirs)) => {
                let (ours, theirs) = (ours.fetch(blobs, true)?, theirs.fetch(blobs, true)?);
                match theirs.same_content(&ours) {
                    true => Some(ReadError::Duplicate(path())),
                    false => ours.is_start_of(&theirs).then(|| ReadError::CutCopy(path())),
                }
            }
            (Self::Other(ours), Self::Other(theirs)) => {
                theirs.same_content(ours).then(|| ReadError::Duplicate(path()))
            }
            _ => None,
        })
    }
}

/// The head of a node, among `log_metadata` in the order of their nodes.
pub fn head_of(log_metadata: &[LogMetadata], node: NodeId) -> Option<&LogMetadata> {
    log_metadata.binary_search_by_key(&node, |head| head.node).ok().map(|at| &log_metadata[at])
}

fn refuse_mixed_runs(logs: &[LogMetadata]) -> Result<(), Error> {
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

/// Sorts files into likely runs: by size, then by ZeroTime, and never one node twice in a run.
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
        match runs.iter_mut().find(fits) {
            Some((_, paths)) => drop(paths.insert(log.file.node, log.file.path.clone())),
            None => runs.push((log, BTreeMap::from([(log.file.node, log.file.path.clone())]))),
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

    fn roster(logs: Vec<NodeLog>) -> Result<InputSet, Error> {
        let inputs = Inputs::of(logs, &ReadOptions::default())?;
        Ok(InputSet::new(inputs.all, &Options::default(), &inputs.blobs)?.0)
    }

    #[test]
    fn nodes_are_put_in_order_and_a_copy_counts_once() {
        let logs = vec![log("a", 2, 4, 1), log("c", 0, 4, 1), log("b", 0, 4, 1)];
        let roster = roster(logs).unwrap();
        let paths: Vec<_> = roster.log_metadata.iter().map(|log| log.file.path.as_str()).collect();
        assert_eq!((paths, roster.files.len(), roster.nodes_expected), (vec!["b", "a"], 3, 4));
    }

    #[test]
    fn logs_of_two_runs_are_not_joined() {
        for other in [log("b", 1, 4, 1), log("b", 0, 2, 9)] {
            let roster = roster(vec![log("a", 0, 2, 1), other]);
            assert!(matches!(roster, Err(Error::MixedRuns { groups, .. }) if groups.len() == 2));
        }
    }
}
