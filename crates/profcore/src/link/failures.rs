//! Refused allocations, from error output and from RMM, with what was in their way.

use std::ops::Range;

use super::{Machine, Names, Texts};
use crate::model::{Bytes, MemKind, Nanos, NodeId, Span, Strings, Sym};
use crate::read::records;

/// One refused request.
#[derive(Clone, Debug)]
pub struct Failure {
    /// The position of its memory in the machine, if a log describes it.
    pub memory: Option<u32>,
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
    pub extent: Option<Span>,
    /// Whether it comes from RMM, where a refusal need not be fatal.
    pub is_rmm: bool,
}

/// An instance or allocation that was alive at some failures.
#[derive(Clone, Debug)]
pub struct Block {
    /// The positions of those failures.
    pub failures: Range<usize>,
    /// Realm's id for it.
    pub instance: Option<u64>,
    /// Where it starts.
    pub address: Option<i64>,
    /// Its bytes.
    pub size: Bytes,
    /// The source line of the store that it holds, or RMM's stream.
    pub holder: Option<Sym>,
    /// The source line that it was created for.
    pub created: Option<Sym>,
}

fn address(bits: u64) -> Option<i64> {
    (1..1 << 62).contains(&bits).then_some(bits as i64)
}

pub(super) fn join(
    texts: &Texts,
    machine: &Machine,
    names: &Names,
    strings: &mut Strings,
) -> (Vec<Failure>, Vec<Block>) {
    let (mut failures, mut blocks) = (Vec::<Failure>::new(), Vec::new());
    for (log, (first_memory, placements)) in texts.logs.iter().zip(&texts.memories) {
        let source = |text: Option<Sym>, strings: &mut Strings| {
            Some(names.origin_of_text(strings.intern(log.strings.get(text)?))?.source)
        };
        let first = failures.len();
        for row in log.rows::<records::Failure>() {
            let own = row
                .memory
                .and_then(|at| Some((first_memory.checked_add(at)?, placements.get(at as usize)?)));
            let position = own.map(|own| own.0).or(machine.memory_position(row.mem_id));
            let memory = position.map(|at| &machine.memories[at as usize]);
            let (node, kind) = (row.mem_id.map(|id| id.node()), row.mem_kind.map(MemKind));
            let unlisted = || {
                let kind =
                    kind.map_or(String::new(), |kind| super::machine::label(&kind.name()) + " ");
                node.map_or(format!("a {kind}memory"), |node| format!("node {node} {kind}memory"))
            };
            let [task, reason] =
                [row.task, row.reason].map(|text| Some(strings.intern(log.strings.get(text)?)));
            let [requested, held, capacity] = [row.requested, row.held, row.capacity]
                .map(|bytes| bytes.filter(|&bytes| bytes >= 0));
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
                capacity: capacity
                    .or(memory.and_then(|memory| memory.declared).filter(|&bytes| bytes > 0)),
                task,
                source: source(row.source, strings),
                reason,
                extent: Span::between(address(row.low), address(row.high)),
                is_rmm: own.is_some(),
            });
        }
        for row in log.rows::<records::Block>() {
            let range = first + row.first as usize..failures.len().min(first + row.end as usize);
            let Some(failure) = failures.get(range.clone()).and_then(<[_]>::first) else {
                continue;
            };
            let stream =
                failure.is_rmm.then(|| strings.intern(&format!("stream {:#x}", row.stream)));
            blocks.push(Block {
                failures: range,
                instance: (!failure.is_rmm).then_some(row.instance),
                address: address(row.address),
                size: row.size.unwrap_or(0).max(0),
                holder: stream.or(source(row.source, strings)),
                created: source(row.created, strings),
            });
        }
    }
    (failures, blocks)
}
