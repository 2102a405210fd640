//! Collects the failed allocations in error output and in RMM's logs, with the blocks that filled
//! the memory at the time.
//!
//! A report names its memory by id, by kind, or not at all, so each is matched to the machine's
//! memories as far as it can be. One failure is often printed more than once, and counts once.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::text_logs::{TextLog, TextLogs};
use crate::link::{Machine, Memory, Names, Origin, RunMetadata};
use crate::model::{
    Bytes, FailureIndex, List, MemKind, MemoryIndex, Nanos, NodeId, OpId, ReportedCause, Reporter,
    Side, Software, StackIndex, Strings, Sym, words,
};
use crate::storage::NodeLog;
use crate::storage::records::{self, FailureReport};

/// One request that could not be met.
#[derive(Clone, Debug)]
pub struct Failure {
    /// The position of its memory in the machine, if a log describes it.
    pub memory: Option<MemoryIndex>,
    pub memory_id: Option<Sym>,
    /// What people call that memory.
    pub memory_name: Sym,
    pub node: Option<NodeId>,
    /// The memory's kind, if it is one of Legion's.
    pub kind: Option<MemKind>,
    /// The file that reports it.
    pub file: Sym,
    /// The line at which the report starts.
    pub line: u64,
    pub time: Option<Nanos>,
    /// The bytes asked for.
    pub requested: Option<Bytes>,
    /// The bytes in use.
    pub held: Option<Bytes>,
    pub capacity: Option<Bytes>,
    /// The task that asked.
    pub task: Option<Sym>,
    /// That task's source line.
    pub source: Option<Sym>,
    /// The stack that leads to that line.
    pub stack: Option<StackIndex>,
    /// What the message itself says of the cause.
    pub reported_cause: Option<ReportedCause>,
    /// The bytes that it says were free.
    pub free: Option<Bytes>,
    /// The flag that it says set the size.
    pub flag: Option<Sym>,
    /// The host that it names.
    pub host: Option<Sym>,
    /// The operation that asked.
    pub op: Option<OpId>,
    /// The addresses that the memory is known to have handed out lie in this range.
    pub addresses: Option<Range<Bytes>>,
    pub reporter: Reporter,
    /// Whose words it is in. For a kill, that is the batch system, if any report names one.
    pub software: Software,
    /// The part of `free` that is in the reporter's own cache.
    pub spare: Option<Bytes>,
}

impl Failure {
    /// Whether it ran into a cap on its process's share of a GPU, which is then its `capacity`.
    pub fn is_capped(&self) -> bool {
        self.reported_cause == Some(ReportedCause::Limit)
            && (self.reporter == Reporter::PyTorch || self.software == Software::Julia)
    }

    /// Whether it is only the assertion that follows the default mapper's message.
    pub fn is_bare_assertion(&self) -> bool {
        self.software == Software::DefaultMapper
            && self.requested.is_none()
            && self.memory_id.is_none()
    }
}

/// An instance or allocation that was alive at some failures.
#[derive(Clone, Debug)]
pub struct Block {
    /// The positions of those failures.
    pub failures: Range<FailureIndex>,
    /// Realm's id for it.
    pub instance: Option<u64>,
    /// Where it starts, as its distance from address 0.
    pub address: Option<Bytes>,
    pub size: Bytes,
    /// The source line of the store that it holds, or RMM's stream.
    pub holder: Option<Sym>,
    /// The source line that it was created for.
    pub created: Option<Sym>,
    /// The stack that leads to `holder`, or else to `created`.
    pub stack: Option<StackIndex>,
    /// Which of the report's stores it belongs to. A store may have many instances.
    pub store: Option<u32>,
}

fn address(bits: u64) -> Option<Bytes> {
    (1..1 << 62).contains(&bits).then_some(Bytes(bits as i64))
}

#[derive(Debug, Default)]
pub struct Failures {
    /// In the order of the files.
    pub all: List<FailureIndex, Failure>,
    /// What filled their memories.
    pub blocks: Vec<Block>,
}

/// Each failure in `log`, with the rest of its report, who wrote that, and the cause that it gives.
fn reports(
    log: &NodeLog,
) -> impl Iterator<Item = (records::Failure, FailureReport, Reporter, Option<ReportedCause>)> {
    let reports: FxHashMap<_, _> =
        log.rows::<FailureReport>().map(|row| (row.failure, row)).collect();
    log.rows::<records::Failure>().zip(0..).map(move |(row, at)| {
        let Some(&report) = reports.get(&at) else {
            // Older Parquet folders have a sentence of explanation instead.
            let says = |words| log.strings.get(row.reason).is_some_and(|text| text.contains(words));
            let (reporter, cause) = match () {
                () if row.memory.is_some() => (Reporter::RmmLog, None),
                () if says("eager pool") => (Reporter::Legion, Some(ReportedCause::EagerFull)),
                () if says("own pool") => (Reporter::Legion, Some(ReportedCause::BoundTooLow)),
                () if says("default mapper") => (Reporter::Mapper, None),
                () => (Reporter::Legate, None),
            };
            return (row, FailureReport::blank(), reporter, cause);
        };
        let reporter = log.strings.get(report.reporter).and_then(Reporter::named);
        let cause = log.strings.get(report.stated).and_then(ReportedCause::named);
        (row, report, reporter.unwrap_or(Reporter::Legion), cause)
    })
}

/// The static memories of a `kind` on a `node`, for a report that gives no id.
fn of_kind(
    machine: &Machine,
    node: Option<NodeId>,
    kind: Option<MemKind>,
    strings: &Strings,
) -> Vec<MemoryIndex> {
    let Some((node, kind)) = node.zip(kind) else { return Vec::new() };
    let matches = |memory: &Memory| {
        memory.node() == Some(node)
            && strings[memory.kind] == *kind.name()
            && memory.static_capacity().is_some()
    };
    machine.memories.entries().filter(|(_, memory)| matches(memory)).map(|(at, _)| at).collect()
}

/// What to call a memory that no log describes.
fn unlisted_name(
    reporter: Reporter,
    node: Option<NodeId>,
    kind: Option<MemKind>,
    gpu: Option<u32>,
    host: Option<&str>,
) -> String {
    let kind = kind.map_or(String::new(), |kind| words::kind_in_name(&kind.name()) + " ");
    match (reporter.side(), node, gpu, host) {
        (_, _, Some(gpu), _) => format!("GPU {gpu}"),
        (Side::Gpu, ..) => "the GPU".into(),
        (Side::Host, .., Some(host)) => host.into(),
        (Side::Host, ..) => "the host".into(),
        (Side::Legion, Some(node), ..) => format!("node {node} {kind}memory"),
        (Side::Legion, None, ..) => format!("a {kind}memory"),
    }
}

/// The origin in a provenance string that `log` quotes.
fn origin(
    log: &NodeLog,
    text: Option<Sym>,
    names: &Names,
    strings: &mut Strings,
) -> Option<Origin> {
    names.origin_of_text(strings.intern(log.strings.get(text)?))
}

impl Failures {
    pub(crate) fn new(texts: &TextLogs, metadata: &mut RunMetadata) -> Self {
        let (mut failures, RunMetadata { machine, names, strings, .. }) =
            (Self::default(), metadata);
        for text in &texts.0 {
            let first = failures.all.len();
            failures.add(text, machine, names, strings);
            failures.add_blocks(&text.records, first, names, strings);
        }
        failures.name_batch_system();
        failures.without_repeats()
    }

    /// The kernel does the killing, but the advice must be for the system that set the limit.
    fn name_batch_system(&mut self) {
        let is_kernel = |one: &Failure| one.software == Software::Kernel;
        let mut kills = self.all.iter().filter(|one| one.reporter == Reporter::Killer);
        if let Some(software) = kills.find(|one| !is_kernel(one)).map(|one| one.software) {
            for at in self.all.indexes().collect::<Vec<_>>() {
                if is_kernel(&self.all[at]) {
                    self.all[at].software = software;
                }
            }
        }
    }

    fn add(&mut self, text: &TextLog, machine: &Machine, names: &Names, strings: &mut Strings) {
        let (log, mut by_kind) = (&text.records, FxHashMap::default());
        for (row, report, reporter, reported_cause) in reports(log) {
            let text_memory = row.memory.and_then(|at| text.memory(at, machine));
            let (own, placement) = text_memory.unzip();
            let node = row.mem_id.map(|id| id.node()).or(report.node.map(NodeId));
            let kind = row.mem_kind.map(MemKind);
            // A report that gives only a kind is about any of the node's memories of that kind.
            let mut candidates: &[MemoryIndex] = &[];
            if row.mem_id.is_none() && reporter != Reporter::Realm {
                let find = || of_kind(machine, node, kind, strings);
                candidates = by_kind.entry((node, kind)).or_insert_with(find);
            }
            let only = candidates.first().copied().filter(|_| candidates.len() == 1);
            let position = own.or(machine.memory_position(row.mem_id)).or(only);
            let memory = position.map(|at| &machine.memories[at]);
            let possible = position.iter().chain(candidates);
            let declared = possible.filter_map(|&at| machine.memories[at].declared).max();
            let unlisted =
                || unlisted_name(reporter, node, kind, report.gpu, log.strings.get(report.host));
            let [task, flag, host] = [row.task, report.flag, report.host]
                .map(|text| Some(strings.intern(log.strings.get(text)?)));
            let [requested, held, capacity, free] =
                [row.requested, row.held, row.capacity, report.free]
                    .map(|bytes| bytes.filter(|&bytes| bytes >= Bytes::ZERO));
            let [low, high] = [row.low, row.high].map(address);
            let origin = origin(log, row.source, names, strings);
            self.all.push(Failure {
                memory: position,
                memory_id: memory
                    .map(|memory| memory.id)
                    .or(row.mem_id.map(|id| strings.intern(&id.to_string()))),
                memory_name: memory
                    .map_or_else(|| strings.intern(&unlisted()), |memory| memory.name),
                node,
                kind,
                file: strings.intern(&log.file.path),
                line: row.line,
                time: placement.map_or(row.time, |placement| placement.time(row.time)),
                requested,
                held,
                capacity: capacity.or(declared.filter(|&bytes| bytes > Bytes::ZERO)),
                task,
                source: origin.map(|origin| origin.source),
                stack: origin.map(|origin| origin.stack),
                reported_cause,
                free,
                flag,
                host,
                op: report.op,
                addresses: (low.or(high).zip(high.or(low))).map(|(low, high)| low..high.max(low)),
                reporter,
                software: (log.strings.get(report.software).and_then(Software::named))
                    .unwrap_or(Software::Other),
                spare: report.spare.filter(|&bytes| bytes >= Bytes::ZERO),
            });
        }
    }

    /// Adds the blocks of `log`, whose failures start at position `first`.
    fn add_blocks(&mut self, log: &NodeLog, first: usize, names: &Names, strings: &mut Strings) {
        let Self { all: failures, blocks } = self;
        for row in log.rows::<records::Block>() {
            let range = first + row.first as usize..failures.len().min(first + row.end as usize);
            let Some(failure) = (**failures).get(range.clone()).and_then(<[_]>::first) else {
                continue;
            };
            let is_rmm = failure.reporter == Reporter::RmmLog;
            let is_instance = failure.reporter.side() == Side::Legion;
            let stream = is_rmm.then(|| strings.intern(&format!("stream {:#x}", row.stream)));
            let [holder, created] =
                [row.source, row.created].map(|it| origin(log, it, names, strings));
            blocks.push(Block {
                failures: FailureIndex::from(range.start)..FailureIndex::from(range.end),
                instance: is_instance.then_some(row.instance),
                address: address(row.address),
                size: row.size.unwrap_or_default().max(Bytes::ZERO),
                holder: stream.or(holder.map(|origin| origin.source)),
                created: created.map(|origin| origin.source),
                stack: holder.or(created).map(|origin| origin.stack),
                store: row.store.filter(|_| is_instance),
            });
        }
    }

    /// Drops the failures that only repeat another, with their blocks.
    fn without_repeats(self) -> Self {
        let (kept, Self { all, mut blocks }) = (self.to_keep(), self);
        // A failure's new position is the number of those before it that are kept.
        let mut positions = vec![0];
        kept.iter().zip(0..).for_each(|(&is, at)| positions.push(positions[at] + usize::from(is)));
        let moved = |at: FailureIndex| FailureIndex::from(positions[usize::from(at)]);
        blocks.retain_mut(|block| {
            block.failures = moved(block.failures.start)..moved(block.failures.end);
            block.failures.start < block.failures.end
        });
        let all = all.iter().zip(kept).filter(|&(_, is)| is).map(|(one, _)| one.clone()).collect();
        Self { all, blocks }
    }

    /// Whether to keep each failure. Of two reports of one request, the fuller is kept. A bare
    /// notice of an abort or a kill is dropped if a report with details explains it.
    fn to_keep(&self) -> Vec<bool> {
        let all: &[Failure] = &self.all;
        let mut blocks = vec![0usize; all.len()];
        self.blocks.iter().for_each(|block| blocks[usize::from(block.failures.start)] += 1);
        let request =
            |one: &Failure| Some((one.op?, one.node, one.memory_id, one.requested, one.task));
        let fullness = |at: usize| (all[at].held.is_some(), blocks[at], all[at].source.is_some());
        let mut fullest = FxHashMap::default();
        for (at, key) in (0..all.len()).filter_map(|at| Some((at, request(&all[at])?))) {
            let best = fullest.entry(key).or_insert(at);
            if fullness(at) > fullness(*best) {
                *best = at;
            }
        }
        let is_bare = |failure: &Failure| match failure.reporter {
            Reporter::LegateAbort => true,
            Reporter::Killer => {
                failure.host.or(failure.task).is_none()
                    && failure.held.or(failure.capacity).is_none()
            }
            _ => failure.is_bare_assertion(),
        };
        let has_details = |side| all.iter().any(|one| one.reporter.side() == side && !is_bare(one));
        let (of_legion, of_host) = (has_details(Side::Legion), has_details(Side::Host));
        let keep = |(at, one): (usize, &Failure)| {
            let is_explained =
                if one.reporter.side() == Side::Legion { of_legion } else { of_host };
            !(is_explained && is_bare(one)) && request(one).is_none_or(|key| fullest[&key] == at)
        };
        all.iter().enumerate().map(keep).collect()
    }
}
