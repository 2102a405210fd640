//! Joins the runtimes' warnings from all files of a job's output.
//!
//! A node may write each warning to two files, as with Legate's `--log-to-file`. So a warning
//! counts as often as the file that has it most.

use std::collections::BTreeMap;

use super::text_logs::TextLogs;
use crate::link::RunMetadata;
use crate::model::{NodeId, WarningKind};
use crate::storage::records;

/// A warning that one node printed, once or more.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RuntimeWarning {
    pub kind: WarningKind,
    /// Python's warnings name none.
    pub node: Option<NodeId>,
    /// The trace's number, the thread's name or the function.
    pub subject: Option<String>,
    pub task: Option<String>,
    /// The reason that it gives.
    pub detail: Option<String>,
    pub source: Option<String>,
    pub count: u64,
}

/// The distinct warnings in `texts`, by kind and then by node.
pub fn collect(texts: &TextLogs, metadata: &mut RunMetadata) -> Vec<RuntimeWarning> {
    let RunMetadata { names, strings, .. } = metadata;
    let mut counts = BTreeMap::<_, u32>::new();
    for log in texts.0.iter().map(|text| &text.records) {
        for row in log.rows::<records::RuntimeWarning>() {
            let Some(kind) = log.strings.get(row.kind).and_then(WarningKind::named) else {
                continue;
            };
            let [subject, task, detail] = [row.subject, row.task, row.detail]
                .map(|text| log.strings.get(text).map(str::to_owned));
            let quoted = log.strings.get(row.source).map(|text| strings.intern(text));
            let origin = quoted.and_then(|text| names.origin_of_text(text));
            let source = origin.map(|origin| strings[origin.source].to_owned());
            let node = row.node.map(NodeId);
            let warning = RuntimeWarning { kind, node, subject, task, detail, source, count: 0 };
            // A damaged Parquet folder can hold any count, and sums must not overflow.
            let count = counts.entry(warning).or_default();
            *count = u32::try_from(row.count).unwrap_or(u32::MAX).max(*count);
        }
    }
    let counted = |(warning, count): (_, u32)| RuntimeWarning { count: count.into(), ..warning };
    counts.into_iter().map(counted).collect()
}
