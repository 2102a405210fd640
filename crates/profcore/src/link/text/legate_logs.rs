//! Replays Legate's own log of the fields that it made and freed, to list each node's arrays.
//!
//! Beside a node's finished profile, that log says which field each discard freed. Without one, the
//! bytes of the arrays that were held become a memory of their own.

use std::collections::btree_map::{BTreeMap, Entry};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::text_logs::TextLogs;
use crate::link::run::input_set::log_of;
use crate::link::{CapacityModel, LogMetadata, Memory, MemorySource, Options, Sample, TextSeries};
use crate::model::{
    Bytes, Code, Diagnostic, Nanos, NodeId, Span, Steps, Strings, Sym, Tally, TextKind,
};
use crate::storage::NodeLog;
use crate::storage::records::{FieldChange, FieldEvent};

/// A field of a region tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FieldId {
    pub tree: u32,
    pub field: u32,
}

/// An array whose creation is in Legate's log. An output of unknown size is not.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LoggedArray {
    pub id: FieldId,
    /// Its extents: "362, 362".
    pub shape: Option<Sym>,
    /// The bytes of all its elements, on all nodes together, whether or not they were written.
    pub size: Bytes,
    pub made: Option<Nanos>,
    pub dropped: Option<Release>,
}

/// A moment at which a field was given up.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Release {
    pub id: FieldId,
    pub time: Option<Nanos>,
    /// How many arrays had been made by then.
    pub arrays_before: u32,
}

/// What one node's log says.
#[derive(Debug, Serialize, Deserialize)]
pub struct LegateLog {
    pub node: NodeId,
    pub path: String,
    /// Its arrays, in the order of their creation.
    pub arrays: Vec<LoggedArray>,
    /// For each discard, when it was issued, and when the program had dropped the field. On
    /// several nodes that is earlier, since they must first agree.
    pub discards: Vec<(Release, Release)>,
    /// The fields that were dropped, and still waited for that agreement at the end.
    pub undiscarded: Vec<Release>,
    /// Whether the node has no finished profile.
    pub stands_alone: bool,
}

impl LegateLog {
    fn new(
        node: NodeId,
        log: &NodeLog,
        events: &[FieldEvent],
        stands_alone: bool,
        strings: &mut Strings,
    ) -> Self {
        let (mut arrays, mut discards) = (Vec::<LoggedArray>::new(), Vec::new());
        let (mut held, mut waiting) = (FxHashMap::default(), BTreeMap::new());
        for &FieldEvent { record, time, tree, field, size, shape, .. } in events {
            let id = FieldId { tree, field };
            let now = Release { id, time, arrays_before: arrays.len() as u32 };
            if let Some(at) = held.remove(&id) {
                let array: &mut LoggedArray = &mut arrays[at];
                array.dropped = Some(now);
            }
            match record {
                FieldChange::Created | FieldChange::Recycled => {
                    held.insert(id, arrays.len());
                    let shape = log.strings.get(shape).map(|shape| strings.intern(shape));
                    let size = size.unwrap_or_default().max(Bytes::ZERO);
                    arrays.push(LoggedArray { id, shape, size, made: time, dropped: None });
                }
                FieldChange::FreedLocally => drop(waiting.insert(id, now)),
                FieldChange::Freed => discards.push((now, waiting.remove(&id).unwrap_or(now))),
            }
        }
        let (path, undiscarded) = (log.file.path.clone(), waiting.into_values().collect());
        Self { node, path, arrays, discards, undiscarded, stands_alone }
    }

    /// The bytes of the arrays that the program held, over time.
    pub(crate) fn memory(&self, strings: &mut Strings) -> Memory {
        let made = self.arrays.iter().filter_map(|array| Some((array.made?, array.size)));
        let drop = |array: &LoggedArray| Some((array.made.and(array.dropped?.time)?, -array.size));
        let dropped = self.arrays.iter().filter_map(drop);
        let held = Steps::from_changes(made.chain(dropped).collect());
        let sample = |&(time, bytes): &(Nanos, Bytes)| Sample {
            time: Some(time),
            bytes: Some(bytes.max(Bytes::ZERO)),
            ..Sample::default()
        };
        let times = || held.points().iter().map(|point| point.0);
        let name = format!("arrays held on node {}", self.node);
        Memory {
            id: strings.intern(&format!("arrays:{}", self.node)),
            name: strings.intern(&name),
            kind: strings.intern(TextKind::Arrays.name()),
            model: CapacityModel::Dynamic,
            declared: None,
            source: MemorySource::Text(TextSeries {
                kind: Some(TextKind::Arrays),
                subject: name,
                gpu: None,
                host: None,
                span: Span::between(times().next(), times().next_back()).unwrap_or_default(),
                clocked: true,
                recorded: false,
                samples: held.points().iter().map(sample).collect(),
            }),
        }
    }
}

/// The log of each chosen node. If several files are about one node, the first is used.
pub(crate) fn collect(
    texts: &TextLogs,
    profiles: &[LogMetadata],
    options: &Options,
    strings: &mut Strings,
    diagnostics: &mut Vec<Diagnostic>,
) -> Vec<LegateLog> {
    let (mut logs, mut repeats) = (BTreeMap::new(), Tally::default());
    for log in texts.0.iter().map(|text| &text.records) {
        let mut events: Vec<FieldEvent> = log.rows().collect();
        events.sort_by_key(|event| event.node);
        for events in events.chunk_by(|a, b| a.node == b.node) {
            let node = NodeId(events[0].node);
            let finished =
                log_of(profiles, node).is_some_and(|log| log.calibration_error.is_some());
            match logs.entry(node) {
                _ if options.nodes.as_ref().is_some_and(|chosen| !chosen.contains(&node)) => {}
                Entry::Occupied(_) => repeats.add(Some(&log.file.path), &log.file.path),
                Entry::Vacant(entry) => {
                    entry.insert(LegateLog::new(node, log, events, !finished, strings));
                }
            }
        }
    }
    let files = repeats.examples.join(", ");
    diagnostics.extend(repeats.report(Code::UnusedLegateLog, |_| {
        format!("{files} tells of a node that an earlier file does too")
    }));
    logs.into_values().collect()
}
