//! Failed allocations, from error output and from RMM, with what was in their way.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::text_logs::{TextLog, TextLogs};
use crate::link::{Machine, Names};
use crate::model::{
    Bytes, FailureIndex, List, MemKind, MemoryIndex, Nanos, NodeId, OpId, ReportedCause, Reporter,
    Side, Strings, Sym, words,
};
use crate::storage::NodeLog;
use crate::storage::records::{self, FailureReport};

/// One request that could not be met.
#[derive(Clone, Debug)]
pub struct Failure {
    /// The position of its memory in the machine, if a log describes it.
    pub memory: Option<MemoryIndex>,
    /// That memory's id.
    pub memory_id: Option<Sym>,
    /// What people call it.
    pub memory_name: Sym,
    /// Its node.
    pub node: Option<NodeId>,
    /// Its kind, if it is one of Legion's.
    pub kind: Option<MemKind>,
    /// The file that reports it.
    pub file: Sym,
    /// The line at which the report starts.
    pub line: u64,
    /// When it happened.
    pub time: Option<Nanos>,
    /// The bytes asked for.
    pub requested: Option<Bytes>,
    /// The bytes in use.
    pub held: Option<Bytes>,
    /// The memory's capacity.
    pub capacity: Option<Bytes>,
    /// The task that asked.
    pub task: Option<Sym>,
    /// Its source line.
    pub source: Option<Sym>,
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
    /// Who reports it.
    pub reporter: Reporter,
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
    /// Its bytes.
    pub size: Bytes,
    /// The source line of the store that it holds, or RMM's stream.
    pub holder: Option<Sym>,
    /// The source line that it was created for.
    pub created: Option<Sym>,
    /// Which of the report's stores it belongs to. A store may have many instances.
    pub store: Option<u32>,
}

fn address(bits: u64) -> Option<Bytes> {
    (1..1 << 62).contains(&bits).then_some(Bytes(bits as i64))
}

/// The failures of a run.
#[derive(Debug, Default)]
pub struct Failures {
    /// Each of them, in the order of the files.
    pub all: List<FailureIndex, Failure>,
    /// What was in their way.
    pub blocks: Vec<Block>,
}

/// Who reports each failure of `log`, and what it states.
fn reports(
    log: &NodeLog,
) -> impl Iterator<Item = (records::Failure, FailureReport, Reporter, Option<ReportedCause>)> {
    let reports: FxHashMap<_, _> =
        log.rows::<FailureReport>().map(|row| (row.failure, row)).collect();
    log.rows::<records::Failure>().zip(0..).map(move |(row, at)| {
        let Some(&report) = reports.get(&at) else {
            // Older Parquet folders have a sentence of explanation instead.
            let says = |words| log.strings.get(row.reason).is_some_and(|text| text.contains(words));
            let (reporter, stated) = match () {
                () if row.memory.is_some() => (Reporter::RmmLog, None),
                () if says("eager pool") => (Reporter::Legion, Some(ReportedCause::EagerFull)),
                () if says("own pool") => (Reporter::Legion, Some(ReportedCause::BoundTooLow)),
                () if says("default mapper") => (Reporter::Mapper, None),
                () => (Reporter::Legate, None),
            };
            return (row, FailureReport::blank(), reporter, stated);
        };
        let reporter = log.strings.get(report.reporter).and_then(Reporter::named);
        let stated = log.strings.get(report.stated).and_then(ReportedCause::named);
        (row, report, reporter.unwrap_or(Reporter::Legion), stated)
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
    let all = machine.memories.entries();
    all.filter(|(_, memory)| {
        memory.node() == Some(node)
            && strings[memory.kind] == *kind.name()
            && memory.static_capacity().is_some()
    })
    .map(|(at, _)| at)
    .collect()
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

impl Failures {
    pub(crate) fn new(
        texts: &TextLogs,
        machine: &Machine,
        names: &Names,
        strings: &mut Strings,
    ) -> Self {
        let mut failures = Self::default();
        texts.0.iter().for_each(|text| failures.add(text, machine, names, strings));
        failures.without_echoes()
    }

    fn add(&mut self, text: &TextLog, machine: &Machine, names: &Names, strings: &mut Strings) {
        let (log, Self { all: failures, blocks }) = (&text.records, self);
        let source = |text: Option<Sym>, strings: &mut Strings| {
            Some(names.origin_of_text(strings.intern(log.strings.get(text)?))?.source)
        };
        let (first, mut by_kind) = (failures.len(), FxHashMap::default());
        for (row, report, reporter, stated) in reports(log) {
            let own = row.memory.and_then(|at| text.memory(at, machine));
            let node = row.mem_id.map(|id| id.node()).or(report.node.map(NodeId));
            let kind = row.mem_kind.map(MemKind);
            let candidates: &[MemoryIndex] =
                match row.mem_id.is_none() && reporter != Reporter::Realm {
                    true => by_kind
                        .entry((node, kind))
                        .or_insert_with(|| of_kind(machine, node, kind, strings)),
                    false => &[],
                };
            let only = candidates.first().copied().filter(|_| candidates.len() == 1);
            let position = own.map(|own| own.0).or(machine.memory_position(row.mem_id)).or(only);
            let memory = position.map(|at| &machine.memories[at]);
            let declared = position
                .iter()
                .chain(candidates)
                .filter_map(|&at| machine.memories[at].declared)
                .max();
            let unlisted =
                || unlisted_name(reporter, node, kind, report.gpu, log.strings.get(report.host));
            let [task, flag, host] = [row.task, report.flag, report.host]
                .map(|text| Some(strings.intern(log.strings.get(text)?)));
            let [requested, held, capacity, free] =
                [row.requested, row.held, row.capacity, report.free]
                    .map(|bytes| bytes.filter(|&bytes| bytes >= Bytes::ZERO));
            let [low, high] = [row.low, row.high].map(address);
            failures.push(Failure {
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
                time: own.map_or(row.time, |own| own.1.time(row.time)),
                requested,
                held,
                capacity: capacity.or(declared.filter(|&bytes| bytes > Bytes::ZERO)),
                task,
                source: source(row.source, strings),
                reported_cause: stated,
                free,
                flag,
                host,
                op: report.op,
                addresses: (low.or(high).zip(high.or(low))).map(|(low, high)| low..high.max(low)),
                reporter,
            });
        }
        for row in log.rows::<records::Block>() {
            let range = first + row.first as usize..failures.len().min(first + row.end as usize);
            let Some(failure) = (**failures).get(range.clone()).and_then(<[_]>::first) else {
                continue;
            };
            let is_rmm = failure.reporter == Reporter::RmmLog;
            let stream = is_rmm.then(|| strings.intern(&format!("stream {:#x}", row.stream)));
            blocks.push(Block {
                failures: FailureIndex::from(range.start)..FailureIndex::from(range.end),
                instance: (!is_rmm).then_some(row.instance),
                address: address(row.address),
                size: row.size.unwrap_or_default().max(Bytes::ZERO),
                holder: stream.or(source(row.source, strings)),
                created: source(row.created, strings),
                store: row.store.filter(|_| !is_rmm),
            });
        }
    }

    /// Without what only repeats another failure: a second copy of a report, of which the fuller
    /// one stays, and last words that have no figures.
    fn without_echoes(mut self) -> Self {
        let mut listed = vec![0usize; self.all.len()];
        self.blocks.iter().for_each(|block| listed[usize::from(block.failures.start)] += 1);
        let identity = |failure: &Failure| {
            Some((failure.op?, failure.node, failure.memory_id, failure.requested, failure.task))
        };
        let fullness = |at: usize| {
            ((*self.all)[at].held.is_some(), listed[at], (*self.all)[at].source.is_some())
        };
        let mut fullest = FxHashMap::default();
        for (at, key) in
            self.all.iter().enumerate().filter_map(|(at, failure)| Some((at, identity(failure)?)))
        {
            let best = fullest.entry(key).or_insert(at);
            if fullness(at) > fullness(*best) {
                *best = at;
            }
        }
        let is_last_words = |failure: &Failure| match failure.reporter {
            Reporter::LegateAbort => true,
            Reporter::Killer => failure.host.is_none() && failure.task.is_none(),
            _ => false,
        };
        let told = |side| {
            self.all
                .iter()
                .any(|failure| failure.reporter.side() == side && !is_last_words(failure))
        };
        let (legion_told, host_told) = (told(Side::Legion), told(Side::Host));
        let stays = |(at, failure): (usize, &Failure)| {
            let is_told =
                if failure.reporter.side() == Side::Legion { legion_told } else { host_told };
            !(is_told && is_last_words(failure))
                && identity(failure).is_none_or(|key| fullest[&key] == at)
        };
        let stays: Vec<_> = self.all.iter().enumerate().map(stays).collect();
        let before = stays.iter().scan(0, |count, &stays| {
            *count += usize::from(stays);
            Some(*count)
        });
        let positions: Vec<_> = [0].into_iter().chain(before).map(FailureIndex::from).collect();
        self.blocks.retain_mut(|block| {
            let [start, end] =
                [block.failures.start, block.failures.end].map(|at| positions[usize::from(at)]);
            block.failures = start..end;
            start < end
        });
        let all =
            self.all.iter().zip(stays).filter(|pair| pair.1).map(|pair| pair.0.clone()).collect();
        Self { all, blocks: self.blocks }
    }
}
