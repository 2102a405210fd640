//! The files that `profview record` writes: samples of memory and of lines, and its warnings.
//!
//! Each is known by its header. They are read while they grow, so a last row may be cut short.

use rustc_hash::FxHashMap;

use super::text::cells::{self, Separator};
use super::text::command_line::process_name;
use super::text::{Clock, Context, Line, Reader, Reading, RecordWriter, memory_row};
use crate::model::{Bytes, Code, Nanos, Sym, TextKind};
use crate::storage::records::{LineSample, ParseWarning, Sample, TextMemory};

/// Samples of processes have [`PAGE_COLUMNS`] after these, or in older recordings the first ones.
const MEMORY_HEADER: &str = "time_ns,host,rank,pid,name,gpu,kind,bytes,capacity_bytes";
const PAGE_COLUMNS: &str =
    ",code_bytes,virtual_bytes,data_bytes,file_bytes,shared_bytes,proportional_bytes,threads";
const LINES_HEADER: &str = "first_ns,last_ns,samples,rank,line";
/// From format 3 on.
const STACK_COLUMNS: &str = ",stack_id,stack";
const WARNING_HEADER: &str = "profview_warning";

#[derive(Clone, Copy)]
enum File {
    Memory { page_columns: usize },
    Lines { has_stacks: bool },
    Warning,
}

impl File {
    /// The file that has `line` for its header.
    fn with_header(line: Line) -> Option<Self> {
        match (line.text, line.text.strip_prefix(MEMORY_HEADER)) {
            (_, Some(rest)) if format!("{PAGE_COLUMNS},").starts_with(&format!("{rest},")) => {
                Some(Self::Memory { page_columns: rest.matches(',').count() })
            }
            (LINES_HEADER, _) => Some(Self::Lines { has_stacks: false }),
            (text, _) if text.strip_prefix(LINES_HEADER) == Some(STACK_COLUMNS) => {
                Some(Self::Lines { has_stacks: true })
            }
            (WARNING_HEADER, _) if line.number == 1 => Some(Self::Warning),
            _ => None,
        }
    }
}

/// One process or GPU.
struct Series {
    described: Reading,
    host: String,
    samples: Vec<Sample>,
}

#[derive(Default)]
pub struct Recording {
    file: Option<File>,
    series: Vec<Series>,
    positions: FxHashMap<String, usize>,
    /// The stack that each id stands for, in the form of a launch's provenance.
    stacks: FxHashMap<u32, Sym>,
}

fn row<const N: usize>(text: &str) -> Option<[&str; N]> {
    cells::split(text, Separator::Comma).collect::<Vec<_>>().try_into().ok()
}

fn time(cell: &str) -> Option<Nanos> {
    Nanos::logged(cell.parse().ok()?)
}

/// The size in a cell that may be empty.
fn size(cell: &str) -> Option<Option<Bytes>> {
    if cell.is_empty() { Some(None) } else { cells::bytes(cell.parse().ok()?, 1).map(Some) }
}

impl Recording {
    fn add_line(&mut self, text: &str, has_stacks: bool, out: &mut RecordWriter) -> Option<()> {
        let [first, last, _, rank, line, id, stack] = match has_stacks {
            true => row(text)?,
            false => row(text).map(|[a, b, c, d, e]| [a, b, c, d, e, "", ""])?,
        };
        let (first, last, rank) = (time(first)?, time(last)?, rank.parse().ok()?);
        let (line, id) = (line.replace("\"\"", "\""), id.parse().ok());
        if let Some(id) = id.filter(|_| !stack.is_empty()) {
            let fields: serde_json::Value =
                serde_json::from_str(&stack.replace("\"\"", "\"")).ok()?;
            self.stacks.insert(id, out.intern(&serde_json::json!([line, fields]).to_string())?);
        }
        // A row whose stack was in a spoiled row still has its line.
        let source = id.and_then(|id| self.stacks.get(&id).copied()).or_else(|| out.intern(&line));
        (first <= last).then(|| out.push(LineSample { first, last, rank, source }))
    }

    fn add_memory(&mut self, mut text: &str, page_columns: usize) -> Option<()> {
        let mut pages = [None; 7];
        for column in pages[..page_columns].iter_mut().rev() {
            let (before, cell) = text.rsplit_once(',')?;
            (text, *column) = (before, size(cell)?);
        }
        let [at, host, rank, pid, name, gpu, kind, bytes, capacity] = row(text)?;
        let kind = TextKind::named(kind)
            .filter(|&kind| ![TextKind::Arrays, TextKind::Job].contains(&kind))?;
        let (at, bytes, capacity) = (time(at)?, size(bytes)?, size(capacity)?);
        // A process may set its name to its command line.
        let program = process_name(name);
        let process = match rank {
            "" => format!("{program} (pid {pid} on {host})"),
            rank => format!("{program} (pid {pid} on {host}, rank {rank})"),
        };
        let (id, name, subject) = match kind {
            TextKind::Gpu => (
                format!("{host}:gpu:{gpu}"),
                format!("GPU {gpu} ({name} on {host})"),
                format!("GPU {gpu}"),
            ),
            TextKind::GpuProcess => (
                format!("{host}:gpu:{gpu}:pid:{pid}"),
                format!("{process} on GPU {gpu}"),
                format!("{program} on GPU"),
            ),
            TextKind::Shared => (
                format!("{host}:shared"),
                format!("Shared memory on {host}"),
                "Shared memory".into(),
            ),
            _ => (format!("{host}:pid:{pid}"), process, program),
        };
        let position = *self.positions.entry(id.clone()).or_insert(self.series.len());
        if position == self.series.len() {
            let gpu = (kind == TextKind::GpuProcess).then(|| format!("{host}:gpu:{gpu}"));
            let described = Reading { gpu, capacity, ..Reading::of(id, kind) };
            self.series.push(Series { described, host: host.into(), samples: Vec::new() });
        }
        // A process has its parent's name until it starts its own program.
        let series = &mut self.series[position];
        (series.described.name, series.described.subject) = (Some(name), Some(subject));
        let [code_bytes, virtual_bytes, data_bytes, file_bytes, shared_bytes, ..] = pages;
        let [.., proportional_bytes, threads] = pages;
        series.samples.push(Sample {
            memory: 0,
            time: Some(at),
            bytes,
            virtual_bytes,
            code_bytes,
            data_bytes,
            file_bytes,
            shared_bytes,
            proportional_bytes,
            threads: threads.and_then(|count| count.0.try_into().ok()),
        });
        Some(())
    }
}

impl Reader for Recording {
    fn offer(&mut self, line: Line, Context { out, .. }: &mut Context) -> bool {
        if let Some(file) = File::with_header(line) {
            self.file = Some(file);
            return true;
        }
        let text = line.text;
        let read = match self.file {
            None => return false,
            _ if line.unterminated => return true,
            Some(File::Memory { page_columns }) => self.add_memory(text, page_columns),
            Some(File::Lines { has_stacks }) => self.add_line(text, has_stacks, out),
            Some(File::Warning) => {
                let (code, example) = (out.intern(Code::EvidenceLost.name()), out.intern(text));
                out.push(ParseWarning { code, count: 1, example });
                Some(())
            }
        };
        match read {
            Some(()) => out.records += 1,
            None => out.skip(line, "other cells than `profview record` writes"),
        }
        true
    }

    fn finish(self: Box<Self>, context: &mut Context) {
        match self.file {
            Some(File::Memory { .. }) => context.found("recorded memory"),
            Some(File::Lines { .. }) => context.found("recorded lines"),
            Some(File::Warning) => context.found("recorded warning"),
            None => {}
        }
        let out = &mut context.out;
        for Series { described, host, samples } in &self.series {
            let (memory, row) = (out.next_row::<TextMemory>(), memory_row(described, "", out));
            let host = out.intern(host);
            out.push(TextMemory { clock: Clock::Utc as u32, recorded: true, host, ..row });
            samples.iter().for_each(|&sample| out.push(Sample { memory, ..sample }));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::import::text::testing::{memories, read, sizes, warnings};

    #[test]
    fn one_pid_on_two_hosts_is_two_processes_and_a_growing_row_is_left_out() {
        let log = read(&format!(
            "{MEMORY_HEADER}\n1,a,0,7,sh,,resident,10,\n1,b,,7,\"x, y\",,resident,20,\n\
             2,a,0,7,app,,resident,30,\n2,a,,,H100,1,gpu,5,80\n3,a,0,7,app,,resident,4"
        ));
        assert_eq!(
            memories(&log),
            [
                ("a:pid:7", "app (pid 7 on a, rank 0)"),
                ("b:pid:7", "x (pid 7 on b)"),
                ("a:gpu:1", "GPU 1 (H100 on a)")
            ]
        );
        assert_eq!((sizes(&log), warnings(&log)), (vec![10, 30, 20, 5], vec![]));
    }

    #[test]
    fn code_is_read_where_a_row_has_it() {
        let log = read(&format!(
            "{MEMORY_HEADER},code_bytes\n1,a,0,7,\"x, y\",,resident,10,,4\n2,a,0,7,\"x, y\",,resident,20,,\n"
        ));
        let code: Vec<_> = log.rows::<Sample>().map(|row| row.code_bytes).collect();
        assert_eq!((sizes(&log), warnings(&log)), (vec![10, 20], vec![]));
        assert_eq!(code, [Some(Bytes(4)), None]);
    }

    #[test]
    fn a_stack_is_known_by_its_id_and_a_row_that_lacks_it_keeps_its_line() {
        let log = read(&format!(
            "{LINES_HEADER}{STACK_COLUMNS}\n1,2,1,0,a.py:3,0,\"{{\"\"line\"\":3}}\"\n\
             3,4,1,0,a.py:4,1,\"{{spoiled\"\n5,6,1,0,a.py:3,0,\n7,8,1,0,a.py:4,1,\n"
        ));
        let rows = log.rows::<LineSample>();
        let sources: Vec<_> = rows.filter_map(|row| log.strings.get(row.source)).collect();
        let stack = r#"["a.py:3",{"line":3}]"#;
        assert_eq!((sources, warnings(&log)[0].0), (vec![stack, stack, "a.py:4"], "skipped_line"));
    }

    #[test]
    fn spoiled_row_is_named_and_the_others_stay() {
        let log = read(&format!("{LINES_HEADER}\n5,9,2,1,/a.py:3\n9,x,2,1,/a.py:4\n"));
        let row = log.row::<LineSample>(0);
        assert_eq!((row.first, row.last, row.rank), (Nanos(5), Nanos(9), 1));
        assert_eq!((log.row_count::<LineSample>(), warnings(&log)[0].0), (1, "skipped_line"));
    }
}
