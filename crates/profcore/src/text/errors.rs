//! Allocation errors in a job's output: Legate's report with its holders, and Legion's own.
//!
//! Ranks write at once, so each thread's report is put together on its own. A thread is known by
//! the prefix of Realm's logger, or else by whatever the launcher puts before its lines.

use rustc_hash::{FxHashMap, FxHashSet};

use super::cells;
use super::lines::{Line, pattern};
use super::reader::{Context, Reader};
use super::writer::RecordWriter;
use crate::model::{Bytes, MemId, Nanos, Sym};
use crate::store::records::{Block, Failure};

pattern!(LOGGER = r"\[(\d+ - [0-9a-f]+)\] *(\d+\.\d+)? *\{\d\}\{[\w.]+\}: ");
pattern!(LAUNCHER = r"^(\[\d+(?:,\d+)?\]|\d+:)");
pattern!(REQUEST = r"[Ff]ailed (?:to allocate|allocation)\b");
pattern!(SIZE = r"(?:allocate|size|of) (\d[\d,]*) bytes");
pattern!(MEMORY = r"[Mm]emory (?:0x)?(1e[0-9a-f]{14})\b");
pattern!(LEGATE_TASK = r" of (?:[A-Z]\w+ )?(\S.*?)(?:\[(.*)\])? \(UID");
pattern!(LEGION_TASK = r"\b[Tt]ask (.+?) ?\(UID");
pattern!(
    WANTED_FOR = r"corresponding to a LogicalStore allocated at (.+?)(?: There is not enough.*)?$"
);
pattern!(RESERVED = r"is reserving (\d[\d,]*) of the available (\d[\d,]*) bytes");
pattern!(STORE = r"LogicalStore allocated at (.*):$");
pattern!(
    INSTANCE = r"Instance (?:0x)?([0-9a-f]+) (?:at address (?:0x)?([0-9a-f]+) )?of size (\d[\d,]*) covering"
);
pattern!(CREATED = r"created for an operation launched at (.+)$");

/// How errors spell each kind of memory: by name, or by Realm's description.
const KINDS: [(&str, u32); 14] = [
    ("SYSTEM_MEM", 2),
    ("Visible to all processors on a node", 2),
    ("REGDMA_MEM", 3),
    ("Registered memory", 3),
    ("SOCKET_MEM", 4),
    ("within a socket", 4),
    ("Z_COPY_MEM", 5),
    ("Zero-Copy memory", 5),
    ("GPU_FB_MEM", 6),
    ("Framebuffer memory", 6),
    ("GPU_MANAGED_MEM", 13),
    ("Managed memory", 13),
    ("GPU_DYNAMIC_MEM", 14),
    ("Dynamically-allocated framebuffer", 14),
];

/// What a message of Legion's says of its cause, and what that means.
const REASONS: [(&str, &str); 3] = [
    (
        "eager",
        "Legion's eager pool, a fixed share of that memory, was full, and the message gives neither its size nor what held it. Raise `-lg:eager_alloc_percentage` (in Legate, `--eager-alloc-percentage`)",
    ),
    (
        "space reserved",
        "the task's own pool was too small, whatever the memory had free. Raise the bound that its variant or its mapper gives for that pool",
    ),
    (
        "Default mapper",
        "the default mapper does not say what held the memory. Raise its size (`-ll:csize` or `-ll:fsize`), and pass a profile of the run that then finishes",
    ),
];

/// An instance that a report lists as holding memory.
struct Holder {
    instance: u64,
    address: u64,
    size: Option<Bytes>,
    source: Option<Sym>,
    created: Option<Sym>,
}

struct Report {
    failure: Failure,
    holders: Vec<Holder>,
    store: Option<Sym>,
    /// An instance of several stores is listed under each.
    listed: FxHashSet<u64>,
    repeated: bool,
}

#[derive(Default)]
pub struct Errors {
    reports: Vec<Report>,
    /// Each thread's latest report.
    latest: FxHashMap<String, usize>,
}

fn bytes(text: &str) -> Option<Bytes> {
    cells::bytes(cells::integer(text)?, 1)
}

fn provenance(text: &str, out: &mut RecordWriter) -> Option<Sym> {
    out.intern(if text.starts_with("(unknown") { "" } else { text })
}

impl Reader for Errors {
    fn name(&self) -> &'static str {
        "error output"
    }

    fn offer(&mut self, line: Line, Context { out, .. }: &mut Context) -> bool {
        const WORDS: [&str; 5] =
            ["ailed to alloc", "ailed alloc", "LogicalStore", "Instance ", "launched at"];
        if !WORDS.iter().any(|word| line.text.contains(word)) {
            return false;
        }
        // One rank's line can start in the middle of another's.
        let mut cuts: Vec<_> = [0].into_iter().chain(LOGGER.starts(line.text).skip(1)).collect();
        cuts.push(line.text.len());
        let before = out.records;
        for cut in cuts.windows(2) {
            self.take_message(Line { text: line.text[cut[0]..cut[1]].trim_end(), ..line }, out);
        }
        out.records > before
    }

    fn finish(self: Box<Self>, Context { out, .. }: &mut Context) -> bool {
        for Report { failure, holders, .. } in &self.reports {
            let first = out.next_row::<Failure>();
            out.push(*failure);
            for &Holder { instance, address, size, source, created } in holders {
                out.push(Block {
                    first,
                    end: first + 1,
                    instance,
                    address,
                    size,
                    source,
                    created,
                    stream: 0,
                });
            }
        }
        !self.reports.is_empty()
    }
}

impl Errors {
    fn begin(&mut self, thread: &str, failure: Failure) {
        self.latest.insert(thread.into(), self.reports.len());
        self.reports.push(Report {
            failure,
            holders: Vec::new(),
            store: None,
            listed: FxHashSet::default(),
            repeated: false,
        });
    }

    fn take_message(&mut self, line: Line, out: &mut RecordWriter) {
        let text = line.text;
        let logger = LOGGER.groups(text);
        let [thread, seconds] = logger.or(LAUNCHER.groups(text)).unwrap_or_default();
        let time = seconds.parse::<f64>().ok().map(|seconds| Nanos((seconds * 1e9).round() as i64));
        let memory =
            MEMORY.groups(text).and_then(|[id]| MemId::new(u64::from_str_radix(id, 16).ok()?));
        let kind = KINDS.iter().rev().find(|kind| text.contains(kind.0)).map(|kind| kind.1);
        let is_legions = memory.is_some()
            || kind.is_some()
            || text.contains("LEGION ERROR")
            || text.contains("{legate.mapper}");
        // Realm and the mappers also warn of failures that they go on to recover from.
        let is_warning = logger.is_some() && !text.contains("{5}{") && !text.contains("{6}{");
        if is_legions && !is_warning && REQUEST.groups::<0>(text).is_some() {
            let legate = LEGATE_TASK.groups(text).filter(|_| text.contains("bytes on memory"));
            let [task, source] = legate.or(LEGION_TASK.groups(text)).unwrap_or_default();
            let reason = REASONS
                .iter()
                .rev()
                .find(|reason| text.contains(reason.0))
                .map_or("", |reason| reason.1);
            let failure = Failure {
                time,
                mem_id: memory,
                mem_kind: kind,
                requested: SIZE.groups(text).and_then(|[size]| bytes(size)),
                task: out.intern(task),
                source: provenance(source, out),
                reason: out.intern(reason),
                ..Failure::at(line.number)
            };
            self.begin(thread, failure);
            out.records += 1;
            return;
        }
        let (reserved, instance) = (RESERVED.groups(text), INSTANCE.groups(text));
        let store =
            STORE.groups(text).filter(|_| reserved.is_none() && !text.contains("corresponding to"));
        let known = self.latest.get(thread).map(|&at| &self.reports[at].failure);
        // The start of a report is lost when only the end of the output was kept.
        if reserved.is_some() && known.is_none_or(|known| known.held.is_some())
            || known.is_none() && store.is_some()
        {
            self.begin(thread, Failure { time, ..Failure::at(line.number) });
        }
        let Some(report) = self.latest.get(thread).map(|&at| &mut self.reports[at]) else { return };
        if let Some([store]) = WANTED_FOR
            .groups(text)
            .filter(|_| report.failure.source.is_none() && !line.unterminated)
        {
            report.failure.source = provenance(store, out);
        }
        if let Some([held, capacity]) = reserved {
            (report.failure.held, report.failure.capacity) = (bytes(held), bytes(capacity));
        } else if let Some([store]) = store {
            report.store = provenance(store, out);
        } else if let Some([id, address, size]) = instance {
            let [instance, address] =
                [id, address].map(|digits| u64::from_str_radix(digits, 16).unwrap_or(0));
            report.repeated = !report.listed.insert(instance);
            let holder = Holder {
                instance,
                address,
                size: bytes(size),
                source: report.store,
                created: None,
            };
            report.holders.extend((!report.repeated).then_some(holder));
        } else if let Some(([source], holder)) = CREATED.groups(text).zip(report.holders.last_mut())
        {
            holder.created = holder
                .created
                .or(provenance(source, out).filter(|_| !report.repeated && !line.unterminated));
        } else {
            return;
        }
        out.records += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::testing::read;

    const REQUEST: &str = "Failed to allocate 4,096 bytes on memory 1e00000000000000 (of kind SYSTEM_MEM) \
    for region requirement 1 of Task add[app.py:9] (UID 7)";

    fn logged(rank: u32, level: u32, message: &str) -> String {
        format!("[{rank} - 7f00] 1.500000 {{{level}}}{{legate.mapper}}: {message}\n")
    }

    #[test]
    fn request_gives_its_size_time_task_and_line() {
        let log = read(&logged(0, 5, REQUEST));
        let row = log.row::<Failure>(0);
        assert_eq!(
            (row.requested, row.time, row.mem_kind),
            (Some(Bytes(4096)), Some(Nanos::millis(1500)), Some(2))
        );
        assert_eq!(
            [row.task, row.source].map(|text| log.strings.get(text)),
            [Some("add"), Some("app.py:9")]
        );
    }

    #[test]
    fn warning_is_no_failure() {
        let log = read(&(logged(0, 4, REQUEST) + &logged(0, 5, REQUEST)));
        assert_eq!(log.rows::<Failure>().map(|row| row.line).collect::<Vec<_>>(), [2]);
    }

    #[test]
    fn ranks_that_share_a_line_keep_their_own_reports() {
        let both = logged(0, 5, REQUEST).replace('\n', "") + &logged(1, 5, REQUEST);
        let log = read(&(both + &logged(0, 5, "Instance 4a of size 64 covering <0>..<7>")));
        let block = log.row::<Block>(0);
        assert_eq!(
            (log.row_count::<Failure>(), block.first..block.end, block.size),
            (2, 0..1, Some(Bytes(64)))
        );
    }

    #[test]
    fn instance_of_two_stores_is_listed_once_even_without_the_request() {
        let store = |line| {
            format!(
                "LogicalStore allocated at app.py:{line}:\nInstance 4a of size 64 covering <0>\n"
            )
        };
        let log = read(&(store(3) + &store(4)));
        let sources: Vec<_> = log.rows::<Block>().map(|row| log.strings.get(row.source)).collect();
        assert_eq!((sources, log.row::<Failure>(0).requested), (vec![Some("app.py:3")], None));
    }
}
