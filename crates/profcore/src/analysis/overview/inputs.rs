//! Tables of the files that were read, and of what each says of its node.

use crate::Profile;
use crate::analysis::TableKind;
use crate::link::LogMetadata;
use crate::model::NodeId;
use crate::storage::FileReport;
use crate::table::{Bits, Built, Table};

pub const FILES: TableKind = TableKind::whole("files", "An input file.", files);

fn files(profile: &Profile) -> Built {
    Table::<&FileReport>::new()
        .column("path", "The path as given", |file| file.path.as_str())
        .column(
            "kind",
            "`legion`, or what a text log holds: `error output`, `legate log`, `rmm`, `nvidia-smi`, `ps`, `top`, `free`, `proc status`",
            |file| file.text.as_deref().or(file.node.map(|_| "legion")),
        )
        .column("node", "The node that wrote it", |file| file.node)
        .column("format", "The format number; null before 24.03", |file| file.format)
        .column("legion", "The version of Legion (from 25.09)", |file| file.build.as_deref())
        .column("records", "Whole records read", |file| file.records)
        .column(
            "status",
            "`ok`, `truncated`, `empty`, `zeroed`, `duplicate`, `foreign` or `unreadable`",
            |file| file.status().name(),
        )
        .column("offset", "Where the damage starts, in uncompressed bytes", |file| file.offset)
        .column("detail", "What is wrong with it", |file| file.detail())
        .build(&profile.run.files)
}

pub const RECORD_COUNTS: TableKind =
    TableKind::whole("record_counts", "A kind of record in a file.", record_counts);

fn record_counts(profile: &Profile) -> Built {
    let counts = profile.run.log_metadata.iter().flat_map(|node| {
        let logged = node.file.record_counts.iter().filter(|(_, count)| *count > 0);
        logged.map(|(name, count)| (node.node, &**name, *count))
    });
    Table::<(NodeId, &str, u64)>::new()
        .column("node", "The file's node", |&(node, ..)| node)
        .column("record", "The name that the header declares", |&(_, name, _)| name)
        .column("count", "How many the file holds", |&(.., count)| count)
        .build(counts)
}

pub const NODES: TableKind = TableKind::whole("nodes", "A loaded node.", nodes);

fn nodes(profile: &Profile) -> Built {
    Table::<&LogMetadata>::new()
        .column("node", "Its number (rank)", |node| node.node)
        .column("host", "The name of its host (from 24.03)", |node| node.host.as_deref())
        .column("host_id", "The id of its host (from 24.03)", |node| Some(Bits(node.process?.0)))
        .column("process_id", "Its process id (from 24.03)", |node| Some(node.process?.1))
        .column("zero_time_ns", "Its time 0 in Unix nanoseconds (from 23.09)", |node| {
            node.zero_time
        })
        .column(
            "calibration_error_ns",
            "How far its clock had run ahead at shutdown (from 24.03)",
            |node| node.calibration_error,
        )
        .column("stop_ns", "Its latest timestamp", |node| node.latest)
        .column("modes", "The runtime's debugging and checking modes that were on", |node| {
            node.slow_modes()
        })
        .build(&profile.run.log_metadata)
}
