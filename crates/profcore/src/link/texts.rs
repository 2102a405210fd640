//! Joins text logs to the run: their memories join the machine, and RMM's allocations the
//! instances, so that every analysis sees one model.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::placement::{self, Placement};
use super::{CapacityModel, Instance, Instances, Machine, Memory, Options};
use crate::model::{Bytes, Code, Diagnostic, Nanos, Span, Strings, Sym, Tally, Times, words};
use crate::read::NodeLog;
use crate::read::records::{self, Allocation, Remark, TextMemory};

/// One measurement of a memory's live bytes.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// When it was taken.
    pub time: Option<Nanos>,
    /// The bytes, if the tool knew them.
    pub bytes: Option<Bytes>,
    /// A process's address space.
    pub virtual_bytes: Option<Bytes>,
}

/// How a text log saw a memory.
#[derive(Clone, Debug, Default)]
pub struct Watch {
    /// From its first row to its last.
    pub span: Span,
    /// Whether its times mean anything beyond their order.
    pub clocked: bool,
    /// Its samples, in order. A memory whose allocations are logged has none.
    pub samples: Vec<Sample>,
}

/// The text logs of a run.
#[derive(Debug, Default)]
pub struct Texts {
    /// Their records.
    pub logs: Vec<NodeLog>,
    /// The time that they cover.
    pub span: Option<Span>,
    /// The stream and thread that each [`Instance::tag`] stands for.
    pub tags: Vec<(u64, u64)>,
    /// For each log, the position in the machine of its first memory, and its placements.
    pub(super) memories: Vec<(u32, Vec<Placement>)>,
}

impl Texts {
    /// Places `logs` beside the `nodes`, which end at `end`, and adds their memories to `machine`.
    pub(super) fn new(
        logs: Vec<NodeLog>,
        nodes: &[NodeLog],
        end: Nanos,
        options: &Options,
        machine: &mut Machine,
        strings: &mut Strings,
    ) -> (Self, Vec<Diagnostic>) {
        let spans: Vec<_> = logs.iter().map(placement::logged_spans).collect();
        let (placements, mut diagnostics) = placement::place(&logs, &spans, nodes, end, options);
        diagnostics.extend(remarks(&logs));
        let mut texts = Self::default();
        let ids =
            logs.iter().flat_map(|log| log.rows::<TextMemory>().map(|row| log.strings.get(row.id)));
        let mut sharers = FxHashMap::<_, u32>::default();
        ids.for_each(|id| *sharers.entry(id).or_default() += 1);
        let has_rmm = logs.iter().any(|log| {
            log.rows::<TextMemory>().any(|row| log.strings.get(row.kind) == Some("rmm"))
        });
        let labels = super::provenance::short_paths(logs.iter().map(|log| log.file.path.as_str()));
        for (((log, placements), spans), label) in
            logs.iter().zip(placements).zip(spans).zip(labels)
        {
            let first = machine.memories.len();
            for ((row, placement), span) in log.rows::<TextMemory>().zip(&placements).zip(spans) {
                let [id, name, kind] = [row.id, row.name, row.kind]
                    .map(|text| log.strings.get(text).unwrap_or("unknown"));
                let (id, name) = match sharers[&log.strings.get(row.id)] {
                    1 => (id.to_owned(), name.to_owned()),
                    _ => (format!("{id}@{label}"), format!("{name} in {label}")),
                };
                let declared =
                    row.capacity.or(options.capacity.filter(|_| kind == "rmm" || !has_rmm));
                let span = span.and_then(|span| {
                    Span::between(placement.time(Some(span.start)), placement.time(Some(span.stop)))
                });
                texts.span = texts.span.into_iter().chain(span).reduce(Span::hull);
                machine.memories.push(Memory {
                    id: strings.intern(&id),
                    name: strings.intern(&name),
                    node: None,
                    kind: strings.intern(kind),
                    model: if declared > Some(0) {
                        CapacityModel::Static
                    } else {
                        CapacityModel::Dynamic
                    },
                    declared,
                    loaded: true,
                    watch: Some(Watch {
                        span: span.unwrap_or_default(),
                        clocked: placement.clocked,
                        samples: Vec::new(),
                    }),
                });
            }
            add_samples(log, &placements, &mut machine.memories[first..]);
            texts.memories.push((first as u32, placements));
        }
        let mut blank = Tally::default();
        machine
            .memories
            .iter()
            .filter(|memory| !memory.is_measured())
            .for_each(|memory| blank.add(None, &strings[memory.name]));
        diagnostics.extend(blank.report(Code::NoValues, |count| {
            format!("{} no value in any sample", words::count(count, "memory has", "memories have"))
        }));
        (Self { logs, ..texts }, diagnostics)
    }

    /// Adds the allocations. One that was never freed holds its bytes through the time `end`.
    pub(super) fn add_allocations(&mut self, instances: &mut Instances, end: Nanos) {
        let mut tags = FxHashMap::default();
        for (log, (first, placements)) in self.logs.iter().zip(&self.memories) {
            let tag = |row: Allocation| {
                *tags.entry((row.stream, row.thread)).or_insert_with(|| {
                    self.tags.push((row.stream, row.thread));
                    self.tags.len() as u32 - 1
                })
            };
            let own_tags: Vec<_> = log.rows().map(tag).collect();
            let first_id = instances.first_id + instances.all.len() as u64;
            instances.all.reserve_exact(own_tags.len());
            instances.all.par_extend(own_tags.into_par_iter().enumerate().map(|(at, tag)| {
                let row: Allocation = log.row(at);
                let placement = placements.get(row.memory as usize);
                let [start, stop] = [row.start, row.stop].map(|time| placement?.time(time));
                Instance {
                    id: first_id + at as u64,
                    uid: None,
                    slot: row.address,
                    node: None,
                    memory: placement.map(|_| first + row.memory),
                    size: row.size.unwrap_or(0).max(0),
                    op: None,
                    times: Times::new(None, start, start, stop.or(Some(end + 1))),
                    creator: None,
                    tag,
                    freed: stop.is_some(),
                    has_region: false,
                }
            }));
        }
    }
}

fn add_samples(log: &NodeLog, placements: &[Placement], memories: &mut [Memory]) {
    for records::Sample { memory, time, bytes, virtual_bytes } in log.rows() {
        if let Some(watch) =
            memories.get_mut(memory as usize).and_then(|memory| memory.watch.as_mut())
        {
            let bytes = bytes.filter(|&bytes| bytes >= 0);
            watch.samples.push(Sample {
                time: placements[memory as usize].time(time),
                bytes,
                virtual_bytes,
            });
        }
    }
    let watches = memories.iter_mut().filter_map(|memory| memory.watch.as_mut());
    watches.for_each(|watch| watch.samples.sort_by_key(|sample| sample.time));
}

/// The provenance strings that error reports quote.
pub(super) fn provenance_texts(logs: &[NodeLog], strings: &mut Strings) -> Vec<Sym> {
    let mut texts = Vec::new();
    for log in logs {
        let quoted = log.rows::<records::Block>().flat_map(|row| [row.source, row.created]);
        let quoted = quoted.chain(log.rows::<records::Failure>().map(|row| row.source));
        texts.extend(quoted.flatten().map(|text| strings.intern(&log.strings[text])));
    }
    texts
}

fn remarks(logs: &[NodeLog]) -> impl Iterator<Item = Diagnostic> {
    Code::ALL.iter().filter_map(move |&code| {
        let mut tally = Tally::default();
        for log in logs {
            for row in
                log.rows::<Remark>().filter(|row| log.strings.get(row.code) == Some(code.name()))
            {
                let example = format_args!(
                    "{} {}",
                    log.file.path,
                    log.strings.get(row.example).unwrap_or_default()
                );
                tally.add_many(row.count.min(1 << 40), Some(&log.file.path), example);
            }
        }
        let example = tally.examples.first().cloned().unwrap_or_default();
        tally.report(code, |count| {
            let what = if code == Code::UnmatchedFree { ", which was never allocated" } else { "" };
            match count {
                1 => format!("{example}{what}"),
                _ => {
                    format!("{example}{what}, and so on for {} lines in all", words::number(count))
                }
            }
        })
    })
}
