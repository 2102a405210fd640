//! A summary of one node's log, from which the run's metadata is merged. It takes a few kilobytes
//! however long the log is, so it stays in memory when the records are spilled to disk.

use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::import::own_line;
use crate::link::LegionLog;
use crate::model::{Bytes, MemId, MemKind, Nanos, NodeId, ProcId, ProcKind};
use crate::storage::records::{
    Backtrace, Call, KindName, KindTable, Machine, MapperName, MemDesc, Meta, Operation, ProcDesc,
    Provenance, RuntimeConfig, Task, TaskKind, TaskVariant, Timeline, Transfer, TransferField,
    ZeroTime,
};
use crate::storage::{FileReport, Group, ReadError};

/// The names that most nodes of a run log alike.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Vocabulary<'a> {
    /// The runtime's numbered kinds.
    #[serde(borrow)]
    pub kinds: Vec<(KindTable, u32, &'a str)>,
    /// The text of each provenance id.
    pub provenance: Vec<(u64, &'a str)>,
    /// The provenance that operations carry as text, through 24.03.
    pub inline_provenance: Vec<&'a str>,
    /// The program's line in each backtrace that has one.
    pub wait_lines: Vec<(u64, String)>,
}

/// The summary of one log. "It" in the comments below is that log, or its node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogMetadata {
    pub node: NodeId,
    pub file: FileReport,
    /// Its latest timestamp.
    pub latest: Option<Nanos>,
    /// Whether it died before it logged anything but its start-up tables.
    pub is_startup_only: bool,
    /// Its time 0, in Unix nanoseconds.
    pub zero_time: Option<Nanos>,
    /// When its runtime started. That is 0 unless its times were delayed to count from a job's start.
    pub start: Nanos,
    /// How far its clock had run ahead at shutdown.
    pub calibration_error: Option<Nanos>,
    /// When its last meta task stopped.
    pub shutdown: Option<Nanos>,
    /// If the log is corrupted, the latest tenth of its stops, in order.
    pub late_stops: Option<Vec<Nanos>>,
    pub host: Option<String>,
    /// The ids of its host and its process.
    pub process: Option<(u64, u32)>,
    pub is_debug_build: bool,
    /// The runtime's checking modes that were on, which a release build can have too.
    pub checking_modes: Vec<String>,
    /// How many tasks, meta tasks, calls and transfers it has.
    pub items: usize,
    /// How many instances it has.
    pub instances: usize,
    /// Whether any of its event graph was logged and read.
    pub has_graph: bool,
    /// The memory that its records take.
    pub bytes: u64,
    /// The memories that it describes.
    pub memories: Vec<(Option<MemId>, (Bytes, MemKind))>,
    /// The processors that it describes.
    pub processors: Vec<(Option<ProcId>, ProcKind)>,
    /// The memories that it uses, in order.
    pub used_memories: Vec<MemId>,
    /// The processors that it uses, in order.
    pub used_processors: Vec<ProcId>,
    /// If all its work ran on other nodes' processors, the first of those nodes.
    pub ran_on: Option<NodeId>,
    pub operation_kinds: Vec<u32>,
    /// Each task's id and name, and whether that replaces an earlier one.
    pub tasks: Vec<(u32, String, bool)>,
    /// The name of each task's implementations.
    pub variants: Vec<((u32, u32), String)>,
    /// The name of each mapper.
    pub mappers: Vec<((u32, Option<ProcId>), String)>,
    /// Its [`Vocabulary`] as bytes, so that nodes can share one copy.
    pub vocabulary: Arc<serde_bytes::ByteBuf>,
}

/// The distinct values, in order. Neighbouring rows often repeat one, which needs no hashing.
fn distinct<T: Ord + Copy + Hash>(values: impl Iterator<Item = Option<T>>) -> Vec<T> {
    let (mut seen, mut last) = (FxHashSet::default(), None);
    values.for_each(|value| {
        if std::mem::replace(&mut last, value) != value {
            seen.extend(value);
        }
    });
    let mut values = Vec::from_iter(seen);
    values.sort_unstable();
    values
}

fn late_stops(log: &LegionLog) -> Vec<Nanos> {
    let stops = (log.rows::<Task>().map(|row| row.stop))
        .chain(log.rows::<Meta>().map(|row| row.stop))
        .chain(log.rows::<Transfer>().map(|row| row.stop))
        .chain(log.rows::<Timeline>().map(|row| row.destroy));
    let mut stops: Vec<_> = stops.flatten().chain(log.latest).collect();
    stops.sort_unstable();
    stops.split_off(stops.len() * 9 / 10)
}

fn checking_modes(config: RuntimeConfig) -> Vec<String> {
    let modes = [
        ("spy", config.spy),
        ("gc", config.gc),
        ("inorder", config.inorder),
        ("safe_mapper", config.safe_mapper),
        ("safe_runtime", config.safe_runtime),
        ("safe_ctrlrepl", config.safe_ctrlrepl),
        ("part_checks", config.part_checks),
        ("bounds_checks", config.bounds_checks),
        ("resilient", config.resilient),
    ];
    modes.into_iter().filter(|&(_, on)| on).map(|(name, _)| name.into()).collect()
}

fn ran_on(log: &LegionLog) -> Option<NodeId> {
    let metas = log.rows::<Meta>().map(|meta| meta.proc_id);
    let ran = metas.chain(log.rows::<Task>().map(|task| task.proc_id));
    let mut owners = ran.flatten().map(ProcId::node).peekable();
    let first = *owners.peek()?;
    owners.all(|owner| owner != log.node).then_some(first)
}

fn vocabulary(log: &LegionLog) -> Vocabulary<'_> {
    let text = |text| log.strings.get(text);
    let inline = distinct(log.rows::<Operation>().map(|row| row.provenance_text));
    Vocabulary {
        kinds: (log.rows::<KindName>())
            .filter_map(|row| Some((row.record, row.kind, text(row.name)?)))
            .collect(),
        provenance: (log.rows::<Provenance>())
            .filter_map(|row| Some((row.provenance, text(row.prov)?)))
            .collect(),
        wait_lines: (log.rows::<Backtrace>())
            .filter_map(|row| Some((row.backtrace_id, own_line(text(row.backtrace)?.as_bytes())?)))
            .collect(),
        inline_provenance: inline.into_iter().map(|text| &log.strings[text]).collect(),
    }
}

impl LogMetadata {
    pub fn new(log: &LegionLog) -> Self {
        let text = |text| log.strings.get(text).map(str::to_owned);
        let (machine, config) = (log.rows::<Machine>().next(), log.rows::<RuntimeConfig>().next());
        let memories = (log.rows::<Timeline>().map(|row| row.mem_id))
            .chain(log.rows::<TransferField>().map(|field| field.src))
            .chain(log.rows::<TransferField>().map(|field| field.dst));
        let mut shutdown = None;
        let processors = log.rows::<Meta>().map(|meta| {
            shutdown = shutdown.max(meta.stop);
            meta.proc_id
        });
        let used_processors = distinct(
            processors
                .chain(log.rows::<Task>().map(|task| task.proc_id))
                .chain(log.rows::<Call>().map(|call| call.proc_id)),
        );
        let is_corrupted = log.file.problem.as_ref().is_some_and(ReadError::is_corruption);
        Self {
            node: log.node,
            file: log.file.clone(),
            latest: log.latest,
            is_startup_only: log.is_startup_only(),
            zero_time: log.rows::<ZeroTime>().next().map(|row| row.zero_time),
            start: Nanos::ZERO,
            calibration_error: log.calibration_error(),
            shutdown,
            late_stops: is_corrupted.then(|| late_stops(log)),
            host: machine.and_then(|row| text(row.hostname)),
            process: machine.and_then(|row| Some((row.host_id, row.process_id?))),
            is_debug_build: config.is_some_and(|config| config.debug),
            checking_modes: config.map(checking_modes).unwrap_or_default(),
            items: log.row_count::<Task>()
                + log.row_count::<Meta>()
                + log.row_count::<Call>()
                + log.row_count::<Transfer>(),
            instances: log.row_count::<Timeline>(),
            has_graph: log.has_rows(Group::Events),
            bytes: log.heap_bytes(),
            memories: (log.rows::<MemDesc>())
                .map(|row| (row.mem_id, (row.capacity, MemKind(row.kind))))
                .collect(),
            processors: log.rows().map(|row: ProcDesc| (row.proc_id, ProcKind(row.kind))).collect(),
            used_memories: distinct(memories),
            used_processors,
            ran_on: ran_on(log),
            operation_kinds: distinct(log.rows::<Operation>().map(|row| Some(row.kind))),
            tasks: (log.rows::<TaskKind>())
                .filter_map(|row| Some((row.task_id, text(row.name)?, row.overwrite)))
                .collect(),
            variants: (log.rows::<TaskVariant>())
                .filter_map(|row| Some(((row.task_id, row.variant_id), text(row.name)?)))
                .collect(),
            mappers: (log.rows::<MapperName>())
                .filter_map(|row| Some(((row.mapper_id, row.mapper_proc), text(row.name)?)))
                .collect(),
            vocabulary: Arc::new(postcard::to_stdvec(&vocabulary(log)).unwrap_or_default().into()),
        }
    }

    pub fn vocabulary(&self) -> Vocabulary<'_> {
        postcard::from_bytes(&self.vocabulary).unwrap_or_default()
    }

    /// Whether the log ends before the runtime's shutdown, as far as its format tells.
    pub fn is_unfinished(&self) -> bool {
        self.is_startup_only || self.file.count("CalibrationErr") == Some(0)
    }

    /// The runtime's debugging and checking modes that were on.
    pub fn slow_modes(&self) -> Vec<String> {
        let debug = self.is_debug_build.then(|| "debug".into());
        debug.into_iter().chain(self.checking_modes.iter().cloned()).collect()
    }
}
