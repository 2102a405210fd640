//! Decides which logs make up the run: one for each node, and all from the same run.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Options;
use crate::model::{Error, Nanos, NodeId, words};
use crate::node::LegionLog;
use crate::store::{FileReport, NodeLog, Problem};

/// Nodes set their zero between two barriers, so a run's ZeroTimes differ only as its hosts'
/// clocks do.
pub const SAME_START: Nanos = Nanos::seconds(2);

pub struct Roster {
    /// Every input but those of nodes that the user left out.
    pub files: Vec<FileReport>,
    /// One log for each loaded node, in order.
    pub logs: Vec<LegionLog>,
    /// The text logs.
    pub texts: Vec<NodeLog>,
    pub nodes_expected: u32,
}

impl Roster {
    pub fn new(mut inputs: Vec<NodeLog>, options: &Options) -> Result<Self, Error> {
        inputs.sort_by_cached_key(|log| {
            // A node's fullest log comes first, so that it is the one that is kept.
            let node = log.file.node.map(|node| (node, Reverse(log.file.records)));
            (node.is_none(), node, log.file.path.clone())
        });
        let run_nodes = inputs.iter().filter_map(|log| log.file.run_nodes).max();
        let (mut files, mut logs) = (Vec::new(), Vec::<NodeLog>::new());
        for mut log in inputs.into_iter().filter(|log| !log.file.skipped) {
            let mut same_node =
                logs.iter().rev().take_while(|kept| kept.file.node == log.file.node);
            let copied = same_node.find_map(|kept| match kept.same_content(&log) {
                true => Some(Problem::Duplicate(kept.file.path.clone())),
                false => (log.file.node.is_some() && log.is_start_of(kept))
                    .then(|| Problem::CutCopy(kept.file.path.clone())),
            });
            if let Some(problem) = copied {
                log.file.fail(problem, None);
                files.push(log.file);
            } else {
                files.push(log.file.clone());
                logs.extend((log.file.records > 0).then_some(log));
            }
        }
        let place = |file: &FileReport| (file.node.is_none(), file.node, file.path.clone());
        files.sort_by_cached_key(place);
        logs.sort_by_cached_key(|log| place(&log.file));
        let texts = logs.split_off(logs.partition_point(|log| log.file.node.is_some()));
        let of_node = |records: NodeLog| Some(LegionLog { node: records.file.node?, records });
        let logs: Vec<_> = logs.into_iter().filter_map(of_node).collect();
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
        Ok(Self { files, logs, texts, nodes_expected })
    }

    /// The log of a loaded node.
    pub fn log(&self, node: NodeId) -> Option<&LegionLog> {
        log_of(&self.logs, node)
    }
}

/// The log of a node, among `logs` in the order of their nodes.
pub fn log_of(logs: &[LegionLog], node: NodeId) -> Option<&LegionLog> {
    logs.binary_search_by_key(&node, |log| log.node).ok().map(|at| &logs[at])
}

fn refuse_mixed_runs(logs: &[LegionLog]) -> Result<(), Error> {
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
fn groups(logs: &[LegionLog]) -> Vec<String> {
    let mut by_start: Vec<_> = logs.iter().collect();
    by_start.sort_by_key(|log| (log.file.run_nodes, log.zero_time(), &log.file.path));
    let mut runs: Vec<(&LegionLog, BTreeMap<_, _>)> = Vec::new();
    for log in by_start {
        let fits = |(first, paths): &&mut (&LegionLog, BTreeMap<_, _>)| {
            let starts = [first, &log].map(|log| log.zero_time().unwrap_or_default());
            first.file.run_nodes == log.file.run_nodes
                && starts[0].distance(starts[1]) <= SAME_START
                && !paths.contains_key(&log.file.node)
        };
        match runs.iter_mut().find(fits) {
            Some((_, paths)) => drop(paths.insert(log.file.node, log.file.path.clone())),
            None => runs.push((log, BTreeMap::from([(log.file.node, log.file.path.clone())]))),
        }
    }
    let describe = |(first, paths): (&LegionLog, BTreeMap<_, String>)| {
        let size = words::count(first.file.run_nodes.unwrap_or(1).into(), "node", "nodes");
        let start = first
            .zero_time()
            .map(|time| format!(", started at Unix time {}", time.0 / Nanos::seconds(1).0));
        let paths = words::some_of(paths.into_values(), 4, ", ");
        format!("a run of {size}{}: {paths}", start.unwrap_or_default())
    };
    runs.into_iter().map(describe).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The log of `node` in a run of `run_nodes`. Logs with one `latest` time have equal content.
    fn log(path: &str, node: u32, run_nodes: u32, latest: i64) -> NodeLog {
        let empty = NodeLog::new(path);
        let (node, run_nodes) = (Some(NodeId(node)), Some(run_nodes));
        let file = FileReport { node, run_nodes, records: 1, ..empty.file };
        NodeLog { file, latest: Some(Nanos(latest)), ..empty }
    }

    #[test]
    fn nodes_are_put_in_order_and_a_copy_counts_once() {
        let logs = vec![log("a", 2, 4, 1), log("c", 0, 4, 1), log("b", 0, 4, 1)];
        let roster = Roster::new(logs, &Options::default()).unwrap();
        let paths: Vec<_> = roster.logs.iter().map(|log| log.file.path.as_str()).collect();
        assert_eq!((paths, roster.files.len(), roster.nodes_expected), (vec!["b", "a"], 3, 4));
    }

    #[test]
    fn logs_of_two_runs_are_not_joined() {
        for other in [log("b", 1, 4, 1), log("b", 0, 2, 9)] {
            let roster = Roster::new(vec![log("a", 0, 2, 1), other], &Options::default());
            assert!(matches!(roster, Err(Error::MixedRuns { groups, .. }) if groups.len() == 2));
        }
    }
}
