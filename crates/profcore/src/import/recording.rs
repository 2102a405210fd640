//! The files that `profview record` writes: samples of memory and of lines, and its warnings.
//!
//! Each is known by its header. They are read while they grow, so a last row may be cut short.

use rustc_hash::FxHashMap;

use super::text::cells::{self, Separator};
use super::text::command_line::process_name;
use super::text::lines::Line;
use super::text::reader::{Context, Reader};
use super::text::timestamps::Clock;
use super::text::writer::RecordWriter;
use crate::model::{Bytes, Code, Nanos, TextKind};
use crate::storage::records::{LineSample, Remark, Sample, TextMemory};

const MEMORY_HEADER: &str = "time_ns,host,rank,pid,name,gpu,kind,bytes,capacity_bytes";
const CODE_HEADER: &str = "time_ns,host,rank,pid,name,gpu,kind,bytes,capacity_bytes,code_bytes";
const LINES_HEADER: &str = "first_ns,last_ns,samples,rank,line";
const WARNING_HEADER: &str = "profview_warning";

#[derive(Clone, Copy, PartialEq)]
enum File {
    Memory,
    MemoryAndCode,
    Lines,
    Warning,
}

/// One process or GPU.
struct Series {
    id: String,
    name: String,
    kind: TextKind,
    capacity: Option<Bytes>,
    samples: Vec<(Nanos, Option<Bytes>, Option<Bytes>)>,
}

#[derive(Default)]
pub struct Recorded {
    file: Option<File>,
    series: Vec<Series>,
    positions: FxHashMap<String, usize>,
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

fn line_sample(text: &str, out: &mut RecordWriter) -> Option<LineSample> {
    let [first, last, _, rank, source] = row(text)?;
    let (first, last, rank) = (time(first)?, time(last)?, rank.parse().ok()?);
    (first <= last).then(|| LineSample {
        first,
        last,
        rank,
        source: out.intern(&source.replace("\"\"", "\"")),
    })
}

impl Recorded {
    fn add_memory(&mut self, text: &str, code: &str) -> Option<()> {
        let [at, host, rank, pid, name, gpu, kind, bytes, capacity] = row(text)?;
        let (at, kind, bytes, capacity) =
            (time(at)?, TextKind::named(kind)?, size(bytes)?, size(capacity)?);
        let code = size(code)?;
        // A process may set its name to its command line.
        let program = process_name(name);
        let process = match rank {
            "" => format!("{program} (pid {pid} on {host})"),
            rank => format!("{program} (pid {pid} on {host}, rank {rank})"),
        };
        let (id, name) = match kind {
            TextKind::Gpu => (format!("{host}:gpu:{gpu}"), format!("GPU {gpu} ({name} on {host})")),
            TextKind::GpuProcess => {
                (format!("{host}:gpu:{gpu}:pid:{pid}"), format!("{process} on GPU {gpu}"))
            }
            _ => (format!("{host}:pid:{pid}"), process),
        };
        let position = *self.positions.entry(id.clone()).or_insert(self.series.len());
        if position == self.series.len() {
            self.series.push(Series {
                id,
                name: String::new(),
                kind,
                capacity,
                samples: Vec::new(),
            });
        }
        // A process has its parent's name until it starts its own program.
        self.series[position].name = name;
        self.series[position].samples.push((at, bytes, code));
        Some(())
    }
}

impl Reader for Recorded {
    fn name(&self) -> &'static str {
        match self.file {
            Some(File::Lines) => "recorded lines",
            Some(File::Warning) => "recorded warning",
            _ => "recorded memory",
        }
    }

    fn offer(&mut self, line: Line, Context { out, .. }: &mut Context) -> bool {
        let read = match (line.text, self.file) {
            (MEMORY_HEADER, _) => return self.file.insert(File::Memory) == &File::Memory,
            (CODE_HEADER, _) => {
                return self.file.insert(File::MemoryAndCode) == &File::MemoryAndCode;
            }
            (LINES_HEADER, _) => return self.file.insert(File::Lines) == &File::Lines,
            (WARNING_HEADER, _) if line.number == 1 => {
                return self.file.insert(File::Warning) == &File::Warning;
            }
            (_, None) => return false,
            _ if line.unterminated => return true,
            (text, Some(File::Memory)) => self.add_memory(text, ""),
            (text, Some(File::MemoryAndCode)) => {
                text.rsplit_once(',').and_then(|(text, code)| self.add_memory(text, code))
            }
            (text, Some(File::Lines)) => line_sample(text, out).map(|row| out.push(row)),
            (text, Some(File::Warning)) => {
                let (code, example) = (out.intern(Code::EvidenceLost.name()), out.intern(text));
                out.push(Remark { code, count: 1, example });
                Some(())
            }
        };
        match read {
            Some(()) => out.records += 1,
            None => out.skip(line, "other cells than `profview record` writes"),
        }
        true
    }

    fn finish(self: Box<Self>, Context { out, .. }: &mut Context) -> bool {
        for Series { id, name, kind, capacity, samples } in &self.series {
            let memory = out.next_row::<TextMemory>();
            let [id, name, kind] = [id, name, kind.name()].map(|text| out.intern(text));
            let clock = Clock::Utc as u32;
            out.push(TextMemory {
                id,
                name,
                kind,
                capacity: *capacity,
                clock,
                counted: false,
                origin: None,
                recorded: true,
            });
            for &(time, bytes, code_bytes) in samples {
                out.push(Sample {
                    memory,
                    time: Some(time),
                    bytes,
                    virtual_bytes: None,
                    code_bytes,
                });
            }
        }
        self.file.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::import::text::testing::{memories, read, remarks, sizes};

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
        assert_eq!((sizes(&log), remarks(&log)), (vec![10, 30, 20, 5], vec![]));
    }

    #[test]
    fn code_is_read_where_a_row_has_it() {
        let log = read(&format!(
            "{CODE_HEADER}\n1,a,0,7,\"x, y\",,resident,10,,4\n2,a,0,7,\"x, y\",,resident,20,,\n"
        ));
        let code: Vec<_> = log.rows::<Sample>().map(|row| row.code_bytes).collect();
        assert_eq!((sizes(&log), remarks(&log)), (vec![10, 20], vec![]));
        assert_eq!(code, [Some(Bytes(4)), None]);
    }

    #[test]
    fn spoiled_row_is_named_and_the_others_stay() {
        let log = read(&format!("{LINES_HEADER}\n5,9,2,1,/a.py:3\n9,x,2,1,/a.py:4\n"));
        let row = log.row::<LineSample>(0);
        assert_eq!((row.first, row.last, row.rank), (Nanos(5), Nanos(9), 1));
        assert_eq!((log.row_count::<LineSample>(), remarks(&log)[0].0), (1, "skipped_line"));
    }
}
