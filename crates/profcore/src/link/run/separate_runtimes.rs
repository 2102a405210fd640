//! Joins the logs of a job in which each rank started a runtime of its own.
//!
//! Each such log says that it is node 0 of 1, and they all use the same ids and count time from
//! their own start. So they are numbered in the order of their paths, and rewritten as if one
//! runtime had made them: a processor, memory or event gets its node's number, and the ids that
//! Legion gives out to the nodes in turn are spread out in that way. After that no analysis needs
//! to know.
//!
//! Two runs of one program, one after the other, look the same. So outside a recording, logs are
//! joined only if their processes all ran at one moment, and ran the same program.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::link::{LegionLog, LogMetadata};
use crate::model::{Code, Diagnostic, EventId, Nanos, NodeId, Tally, words};
use crate::storage::records::{Kind, SPECS, ZeroTime};
use crate::storage::{IdKind, LoadContext, NodeLog, limits};

/// Counted ids stay far below this. A larger one is a hash or an address, and is left as it is.
const MAX_COUNTED_ID: u64 = 1 << 38;
/// Tasks that two ranks know by one id and different names get new ids from here on.
const FIRST_NEW_TASK: u32 = 1 << 31;

/// How to turn each node's log into a part of one run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Renumbering {
    /// How many nodes there are, with those that the user left out.
    pub nodes: u32,
    /// The earliest time 0, in Unix nanoseconds.
    zero_time: Nanos,
    /// The new id of each node's task whose id is another task's on an earlier node.
    tasks: BTreeMap<(NodeId, u32), u32>,
}

/// The numbers in a text, in order.
fn numbers(text: &str) -> impl Iterator<Item = u64> {
    text.split(|character: char| !character.is_ascii_digit()).filter_map(|run| run.parse().ok())
}

/// Orders `rank2` before `rank10`.
fn path_order(path: &str) -> (Vec<u64>, String) {
    (numbers(path).collect(), path.to_owned())
}

/// What a rank's files have in common: their folder, and the first number in their names.
fn family(path: &str) -> (Option<&Path>, Option<u64>) {
    let path = Path::new(path);
    (path.parent(), path.file_name().and_then(|name| numbers(name.to_str()?).next()))
}

fn ran_together(logs: &[LogMetadata]) -> bool {
    // A rank that died has logged no times. It is taken to have run as long as any other.
    let longest = logs.iter().filter_map(|log| log.latest).max().unwrap_or_default();
    let stop = |log: &LogMetadata| Some(log.zero_time? + log.latest.unwrap_or(longest));
    let processes = BTreeSet::from_iter(logs.iter().filter_map(|log| log.process));
    processes.len() == logs.len()
        && logs.iter().map(|log| log.zero_time).max() < logs.iter().map(stop).min()
}

/// The provenance in a log that names a line. The array library names its own calls too, and those
/// are the same in every program.
fn source_lines(log: &LogMetadata) -> BTreeSet<&str> {
    let vocabulary = log.vocabulary();
    let texts = vocabulary.provenance.into_iter().map(|(_, text)| text);
    let is_line =
        |text: &&str| text.split(':').skip(1).any(|rest| rest.starts_with(char::is_numeric));
    texts.chain(vocabulary.inline_provenance).filter(is_line).collect()
}

fn task_names(log: &LogMetadata) -> BTreeSet<&str> {
    log.tasks.iter().map(|(_, name, _)| name.as_str()).collect()
}

/// Whether every log that has source lines shares one with the first that has. Without any, they
/// must know the same tasks.
fn ran_one_program(logs: &[LogMetadata]) -> bool {
    let mut lines = logs.iter().map(source_lines).filter(|lines| !lines.is_empty());
    match lines.next() {
        Some(first) => lines.all(|other| !first.is_disjoint(&other)),
        None => logs.windows(2).all(|pair| task_names(&pair[0]) == task_names(&pair[1])),
    }
}

/// Whether no provenance id has two texts. Legion takes a text's hash for its id.
fn agree_on_lines(logs: &[LogMetadata]) -> bool {
    let mut texts = FxHashMap::default();
    let mut all = logs.iter().flat_map(|log| log.vocabulary().provenance);
    all.all(|(id, text)| *texts.entry(id).or_insert(text) == text)
}

/// Whether `logs` are of one job in which each rank started a runtime of its own.
pub fn are_ranks_of_one_job(logs: &[LogMetadata], texts: &[NodeLog]) -> bool {
    let folder = logs.first().map(|log| family(&log.file.path).0);
    let is_recorded = |log: &NodeLog| {
        log.file.text.as_ref().is_some_and(|kind| kind.starts_with("recorded"))
            && Some(family(&log.file.path).0) == folder
    };
    let is_recording = logs.iter().all(|log| Some(family(&log.file.path).0) == folder)
        && texts.iter().any(is_recorded);
    (2..=limits::NODES as usize).contains(&logs.len())
        && logs.iter().all(|log| log.file.run_nodes == Some(1))
        && logs.iter().all(|log| log.file.format == logs[0].file.format)
        && (is_recording || ran_together(logs) && ran_one_program(logs))
        && agree_on_lines(logs)
}

/// Sorts `logs` with their `records`, and gives each its node. Text logs follow the profile whose
/// folder and number they have.
pub fn number<R>(
    logs: &mut Vec<LogMetadata>,
    records: &mut Vec<R>,
    texts: &mut [NodeLog],
) -> Renumbering {
    let mut both: Vec<_> = logs.drain(..).zip(records.drain(..)).collect();
    both.sort_by_cached_key(|(log, _)| path_order(&log.file.path));
    (*logs, *records) = both.into_iter().unzip();
    let nodes = logs.len() as u32;
    let (mut names, mut new_ids, mut tasks) =
        <(FxHashMap<_, _>, FxHashMap<_, _>, BTreeMap<_, _>)>::default();
    for (log, node) in logs.iter_mut().zip((0..).map(NodeId)) {
        (log.node, log.file.node, log.file.run_nodes) = (node, Some(node), Some(nodes));
        let last_names = BTreeMap::from_iter(log.tasks.iter().map(|(id, name, _)| (*id, name)));
        for (id, name) in last_names {
            if names.entry(id).or_insert_with(|| name.clone()) != name {
                let next = FIRST_NEW_TASK + new_ids.len() as u32;
                tasks.insert((node, id), *new_ids.entry(name.clone()).or_insert(next));
            }
        }
    }
    let families = FxHashMap::from_iter(logs.iter().map(|log| (family(&log.file.path), log.node)));
    for text in texts {
        if let Some(&node) = families.get(&family(&text.file.path.clone())) {
            move_to_node(text, node);
        }
    }
    let zero_time = logs.iter().filter_map(|log| log.zero_time).min().unwrap_or_default();
    Renumbering { nodes, zero_time, tasks }
}

/// Gives the rows of a text log that are about node 0 to `node`.
fn move_to_node(text: &mut NodeLog, node: NodeId) {
    let columns = [
        (Kind::FieldEvent, "node"),
        (Kind::LineSample, "rank"),
        (Kind::RuntimeWarning, "node"),
        (Kind::FailureReport, "node"),
    ];
    for (table, name) in columns.map(|(table, name)| (table as usize, name)) {
        let column = SPECS[table].fields.iter().position(|field| field.names[0] == name);
        text.rewrite(table, &LoadContext::default(), |row| {
            if let Some(at) = column.filter(|&at| row[at] == 0) {
                row[at] = node.0.into();
            }
            true
        });
    }
}

impl Renumbering {
    /// Changes the ids and times of the log of a node that took itself for node 0.
    pub fn apply(&self, log: &mut LegionLog, load: &LoadContext) {
        let (node, nodes) = (log.node, u64::from(self.nodes));
        let zero_time = log.rows::<ZeroTime>().next().map(|row| row.zero_time);
        let delay = zero_time.map_or(Nanos::ZERO, |time| time - self.zero_time);
        let delayed =
            |raw: u64| Nanos::logged(raw as i64).map_or(raw, |time| (time + delay).0 as u64);
        let number = u64::from(node.0);
        let spread =
            |id: u64| if (1..MAX_COUNTED_ID).contains(&id) { id * nodes + number } else { id };
        let owned = |raw: u64, shift: u32| if raw == 0 { 0 } else { raw | number << shift };

        let log = Arc::make_mut(&mut log.records);
        (log.file.node, log.file.run_nodes) = (Some(node), Some(self.nodes));
        log.latest = log.latest.and_then(|time| Nanos::logged((time + delay).0));
        for (table, spec) in SPECS.iter().enumerate() {
            log.rewrite(table, load, |row| {
                for (raw, field) in row.iter_mut().zip(spec.fields) {
                    *raw = match (field.id, field.names[0]) {
                        _ if field.is_time() => delayed(*raw),
                        (Some(IdKind::Resource), _) => owned(*raw, 40),
                        (Some(IdKind::Event), _) => {
                            let is_barrier = EventId::new(*raw).is_some_and(EventId::is_barrier);
                            owned(*raw, if is_barrier { 44 } else { 47 })
                        }
                        (Some(IdKind::Operation), _) | (None, "fspace_id" | "unique_id") => {
                            spread(*raw)
                        }
                        (Some(IdKind::Space), _) => *raw >> 56 << 56 | spread(*raw << 8 >> 8),
                        (None, "task_id") => {
                            self.tasks.get(&(node, *raw as u32)).map_or(*raw, |&id| id.into())
                        }
                        (None, "node_id") => number,
                        (None, "num_nodes") => nodes,
                        (None, "zero_time") => self.zero_time.0 as u64,
                        (None, _) => *raw,
                    };
                }
                true
            });
        }
    }
}

/// Tells the user that `logs` were joined, and how.
pub fn diagnostic(logs: &[LogMetadata]) -> Option<Diagnostic> {
    let mut tally = Tally::default();
    logs.iter().for_each(|log| tally.add(Some(&log.file.path), &log.file.path));
    let nodes = logs.iter().map(|log| format!("node {} is {}", log.node, log.file.path));
    tally.report(Code::SeparateRuntimes, |_| {
        let nodes = words::some_of(nodes, 2, ", ");
        format!(
            "Each log is of a runtime of its own, and they are shown as ranks of one job: {nodes}"
        )
    })
}
