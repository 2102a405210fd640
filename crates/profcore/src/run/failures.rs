//! Failed allocations, from error output and from RMM, with what was in their way.

use std::ops::Range;

use super::text_logs::{TextLog, TextLogs};
use super::{Machine, Names};
use crate::model::{
    Bytes, FailureIndex, List, MemKind, MemoryIndex, Nanos, NodeId, Strings, Sym, words,
};
use crate::store::records;

/// Who reports a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reporter {
    /// Legion, or a mapper such as Legate's. The job ends there.
    Legion,
    /// RMM's allocation log. The program may go on.
    Rmm,
}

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
    pub reason: Option<Sym>,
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

impl Failures {
    pub(super) fn new(
        texts: &TextLogs,
        machine: &Machine,
        names: &Names,
        strings: &mut Strings,
    ) -> Self {
        let mut failures = Self::default();
        texts.0.iter().for_each(|text| failures.add(text, machine, names, strings));
        failures
    }

    fn add(&mut self, text: &TextLog, machine: &Machine, names: &Names, strings: &mut Strings) {
        let (log, Self { all: failures, blocks }) = (&text.records, self);
        let source = |text: Option<Sym>, strings: &mut Strings| {
            Some(names.origin_of_text(strings.intern(log.strings.get(text)?))?.source)
        };
        let first = failures.len();
        for row in log.rows::<records::Failure>() {
            let own = row.memory.and_then(|at| text.memory(at, machine));
            let position = own.map(|own| own.0).or(machine.memory_position(row.mem_id));
            let memory = position.map(|at| &machine.memories[at]);
            let (node, kind) = (row.mem_id.map(|id| id.node()), row.mem_kind.map(MemKind));
            let unlisted = || {
                let kind =
                    kind.map_or(String::new(), |kind| words::kind_in_name(&kind.name()) + " ");
                node.map_or(format!("a {kind}memory"), |node| format!("node {node} {kind}memory"))
            };
            let [task, reason] =
                [row.task, row.reason].map(|text| Some(strings.intern(log.strings.get(text)?)));
            let [requested, held, capacity] = [row.requested, row.held, row.capacity]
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
                capacity: capacity.or(memory
                    .and_then(|memory| memory.declared)
                    .filter(|&bytes| bytes > Bytes::ZERO)),
                task,
                source: source(row.source, strings),
                reason,
                addresses: (low.or(high).zip(high.or(low))).map(|(low, high)| low..high.max(low)),
                reporter: if own.is_some() { Reporter::Rmm } else { Reporter::Legion },
            });
        }
        for row in log.rows::<records::Block>() {
            let range = first + row.first as usize..failures.len().min(first + row.end as usize);
            let Some(failure) = (**failures).get(range.clone()).and_then(<[_]>::first) else {
                continue;
            };
            let is_rmm = failure.reporter == Reporter::Rmm;
            let stream = is_rmm.then(|| strings.intern(&format!("stream {:#x}", row.stream)));
            blocks.push(Block {
                failures: FailureIndex::from(range.start)..FailureIndex::from(range.end),
                instance: (!is_rmm).then_some(row.instance),
                address: address(row.address),
                size: row.size.unwrap_or_default().max(Bytes::ZERO),
                holder: stream.or(source(row.source, strings)),
                created: source(row.created, strings),
            });
        }
    }
}
