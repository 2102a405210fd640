//! Joins text logs to the run: their memories join the machine, and RMM's allocations the
//! instances, so that every analysis sees one model.

use rustc_hash::FxHashMap;

use super::job_totals;
use super::placement::{self, Placement};
use crate::link::run::provenance::short_paths;
use crate::link::{
    CapacityModel, LogMetadata, Machine, Memory, MemorySource, Options, Sample, TextSeries,
};
use crate::model::{
    Bytes, Code, Diagnostic, MemoryIndex, Nanos, Span, Strings, Sym, Tally, TextKind, words,
};
use crate::storage::NodeLog;
use crate::storage::records::{self, ParseWarning, TextMemory};

/// A text log on the run's time axis.
pub struct TextLog {
    pub records: NodeLog,
    /// How many memories the logs before it have.
    first_memory: usize,
    /// For each of its memories, where its times go, and the time that it covers there.
    placed: Vec<(Placement, Option<Span>)>,
}

impl TextLog {
    /// The memory in `row` of its table, with the placement of its times.
    pub fn memory(&self, row: u32, machine: &Machine) -> Option<(MemoryIndex, Placement)> {
        let (placement, _) = self.placed.get(row as usize)?;
        Some((machine.text_memory(self.first_memory + row as usize), *placement))
    }

    fn kind(&self, row: &TextMemory) -> Option<TextKind> {
        TextKind::named(self.records.strings.get(row.kind)?).filter(|&it| it != TextKind::Arrays)
    }

    /// The samples of each of its memories, in order of time.
    fn samples(&self) -> Vec<Vec<Sample>> {
        let mut all = vec![Vec::new(); self.placed.len()];
        for row in self.records.rows::<records::Sample>() {
            let Some((placement, _)) = self.placed.get(row.memory as usize) else { continue };
            let size = |size: Option<Bytes>| size.filter(|&bytes| bytes >= Bytes::ZERO);
            all[row.memory as usize].push(Sample {
                time: placement.time(row.time),
                bytes: size(row.bytes),
                virtual_bytes: size(row.virtual_bytes),
                code_bytes: size(row.code_bytes),
                data_bytes: size(row.data_bytes),
                file_bytes: size(row.file_bytes),
                shared_bytes: size(row.shared_bytes),
                proportional_bytes: size(row.proportional_bytes),
                threads: row.threads,
            });
        }
        all.iter_mut().for_each(|samples| samples.sort_by_key(|sample| sample.time));
        all
    }
}

/// The text logs of a run.
pub struct TextLogs(pub Vec<TextLog>);

impl TextLogs {
    /// Places `logs` beside the `nodes`, which end at `end`.
    pub fn place(
        logs: Vec<NodeLog>,
        nodes: &[LogMetadata],
        end: Nanos,
        options: &Options,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Self {
        let spans: Vec<_> = logs.iter().map(placement::logged_spans).collect();
        let placements = placement::place(&logs, &spans, nodes, end, options, diagnostics);
        diagnostics.extend(parse_warnings(&logs).chain(recorder_warnings(&logs)));
        let (mut all, mut first_memory) = (Vec::new(), 0);
        for ((records, placements), spans) in logs.into_iter().zip(placements).zip(spans) {
            let count = placements.len();
            let placed = placements.into_iter().zip(spans);
            let placed =
                placed.map(|(placement, span)| (placement, placement.span(span))).collect();
            all.push(TextLog { records, first_memory, placed });
            first_memory += count;
        }
        Self(all)
    }

    /// Their memories, and then the totals of a recorded job. Two that share an id are told apart by their files.
    pub fn memories(&self, options: &Options, strings: &mut Strings) -> Vec<Memory> {
        let (mut id_counts, mut has_rmm) = (FxHashMap::<_, u32>::default(), false);
        for log in &self.0 {
            for row in log.records.rows::<TextMemory>() {
                *id_counts.entry(log.records.strings.get(row.id)).or_default() += 1;
                has_rmm |= log.kind(&row) == Some(TextKind::Rmm);
            }
        }
        let labels = short_paths(self.0.iter().map(|log| log.records.file.path.as_str()));
        let mut memories = Vec::new();
        for (log, label) in self.0.iter().zip(labels) {
            let rows = log.records.rows::<TextMemory>().zip(&log.placed).zip(log.samples());
            for ((row, (placement, span)), samples) in rows {
                let text = |text| log.records.strings.get(text);
                let [id, name, subject, kind_name] = [row.id, row.name, row.subject, row.kind]
                    .map(|sym| text(sym).unwrap_or("unknown"));
                let kind = log.kind(&row);
                let (id, name) = match id_counts[&text(row.id)] {
                    1 => (id.to_owned(), name.to_owned()),
                    _ => (format!("{id}@{label}"), format!("{name} in {label}")),
                };
                let given = options.capacity.filter(|_| kind == Some(TextKind::Rmm) || !has_rmm);
                let declared = row.capacity.or(given);
                let is_static = declared > Some(Bytes::ZERO);
                memories.push(Memory {
                    id: strings.intern(&id),
                    name: strings.intern(&name),
                    kind: strings.intern(kind_name),
                    model: if is_static { CapacityModel::Static } else { CapacityModel::Dynamic },
                    declared,
                    source: MemorySource::Text(TextSeries {
                        kind,
                        subject: subject.to_owned(),
                        gpu: text(row.gpu).map(|gpu| strings.intern(gpu)),
                        host: text(row.host).map(|host| strings.intern(host)),
                        span: span.unwrap_or_default(),
                        clocked: placement.clocked,
                        recorded: row.recorded,
                        samples,
                    }),
                });
            }
        }
        memories.extend(job_totals::of(&memories, options, strings));
        memories
    }

    /// The provenance strings that error reports and line samples quote.
    pub fn provenance_texts(&self, strings: &mut Strings) -> Vec<Sym> {
        let mut texts = Vec::new();
        for TextLog { records: log, .. } in &self.0 {
            let quoted = log.rows::<records::Block>().flat_map(|row| [row.source, row.created]);
            let quoted = quoted.chain(log.rows::<records::RuntimeWarning>().map(|row| row.source));
            let quoted = quoted.chain(log.rows::<records::Failure>().map(|row| row.source));
            let quoted = quoted.chain(log.rows::<records::LineSample>().map(|row| row.source));
            let quoted = quoted.chain(log.rows::<records::EndNotice>().map(|row| row.stack));
            let quoted = quoted.chain(log.rows::<records::HeapPlace>().map(|row| row.stack));
            let quoted = quoted.chain(super::variables::quoted_lines(log));
            texts.extend(super::threads::quoted_lines(log).map(|line| strings.intern(line)));
            texts.extend(quoted.flatten().map(|text| strings.intern(&log.strings[text])));
        }
        texts
    }
}

/// The memories that were sampled, but never with a value.
pub fn unmeasured(machine: &Machine, strings: &Strings) -> Option<Diagnostic> {
    let mut blank = Tally::default();
    for memory in machine.memories.iter().filter(|memory| !memory.is_measured()) {
        blank.add(None, &strings[memory.name]);
    }
    blank.report(Code::NoValues, |count| {
        format!("{} no value in any sample", words::count(count, "memory has", "memories have"))
    })
}

/// Each warning with `code`, as the path of its file, the number of lines and an example.
fn warnings(logs: &[NodeLog], code: Code) -> impl Iterator<Item = (&str, u64, Option<&str>)> {
    logs.iter().flat_map(move |log| {
        let has_code = move |row: &ParseWarning| log.strings.get(row.code) == Some(code.name());
        let rows = log.rows().filter(has_code);
        rows.map(|row| (log.file.path.as_str(), row.count, log.strings.get(row.example)))
    })
}

/// What the recorder could not keep. Each warning is a whole sentence, in a file of its own.
fn recorder_warnings(logs: &[NodeLog]) -> Option<Diagnostic> {
    const MAX_QUOTED: usize = 8;
    let (mut tally, mut sentences) = (Tally::default(), Vec::new());
    for (path, _, sentence) in warnings(logs, Code::EvidenceLost) {
        tally.add(Some(path), path);
        sentences.extend(sentence);
    }
    sentences.sort_unstable();
    tally.report(Code::EvidenceLost, |_| {
        let quoted = sentences[..sentences.len().min(MAX_QUOTED)].join(" ");
        match sentences.len().saturating_sub(MAX_QUOTED) {
            0 => quoted.trim_end_matches('.').into(),
            more => format!("{quoted} The files `warning_*.txt` have {more} more"),
        }
    })
}

/// What the parsers of text logs found wrong, as one diagnostic for each code.
fn parse_warnings(logs: &[NodeLog]) -> impl Iterator<Item = Diagnostic> {
    /// A damaged Parquet folder can hold any count, and the sum must not overflow.
    const MAX_COUNT: u64 = 1 << 40;
    Code::ALL.iter().filter(|&&code| code != Code::EvidenceLost).filter_map(move |&code| {
        let mut tally = Tally::default();
        for (path, count, example) in warnings(logs, code) {
            let example = format_args!("{path} {}", example.unwrap_or_default());
            tally.add_many(count.min(MAX_COUNT), Some(path), example);
        }
        let example = tally.examples.first()?.clone();
        let what = if code == Code::UnmatchedFree { ", which was never allocated" } else { "" };
        tally.report(code, |count| match count {
            1 => format!("{example}{what}"),
            _ => format!("{example}{what}, and so on for {} lines in all", words::number(count)),
        })
    })
}
