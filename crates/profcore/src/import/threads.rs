//! `threads.jsonl`, the recorder's last look at the job's threads.
//!
//! The first line describes the look, and each of the others a thread.

use serde::Deserialize;

use super::text::command_line::process_name;
use super::text::{Context, Line, Reader, RecordWriter};
use crate::model::{Activity, Nanos};
use crate::storage::records::{ThreadLook, ThreadState};

const START: &str = "{\"profview_threads\":";

#[derive(Deserialize)]
struct Look {
    time_ns: i64,
    ended_ns: Option<i64>,
    host: String,
    rank: Option<u32>,
    ranks: u32,
    has_all_ranks: bool,
    age_ns: i64,
    quiet_ns: i64,
    longest_pause_ns: i64,
    lacks: Vec<String>,
}

#[derive(Deserialize)]
struct Thread {
    pid: u32,
    program: String,
    rank: Option<u32>,
    activity: String,
    for_ns: i64,
    thread: Option<u32>,
    is_programs: Option<bool>,
    cpu: Option<f64>,
    call: Option<String>,
    task: Option<String>,
    function: Option<String>,
    #[serde(default)]
    lines: Vec<String>,
    #[serde(default)]
    stack: Vec<String>,
}

#[derive(Default)]
pub struct Threads {
    looks: u32,
    /// Whether the last line that described a look could be read.
    is_in_look: bool,
}

fn length(nanos: i64) -> Option<Nanos> {
    Nanos::logged(nanos).filter(|_| nanos >= 0)
}

fn look(text: &str, out: &mut RecordWriter) -> Option<ThreadLook> {
    let look: Look = serde_json::from_str(text).ok()?;
    Some(ThreadLook {
        time: length(look.time_ns)?,
        ended: look.ended_ns.and_then(length),
        host: out.intern(&look.host),
        rank: look.rank,
        ranks: look.ranks,
        has_all_ranks: look.has_all_ranks,
        age: length(look.age_ns)?,
        quiet: length(look.quiet_ns)?,
        longest_pause: length(look.longest_pause_ns)?,
        lacks: out.intern(&look.lacks.join("\n")),
    })
}

fn thread(text: &str, look: u32, out: &mut RecordWriter) -> Option<ThreadState> {
    let row: Thread = serde_json::from_str(text).ok()?;
    let mut list = |items: &[String]| {
        let items: Vec<_> = items.iter().map(|item| item.replace(['\n', '\r'], "?")).collect();
        out.intern(&items.join("\n"))
    };
    let (lines, stack) = (list(&row.lines), list(&row.stack));
    Some(ThreadState {
        look,
        pid: row.pid,
        thread: row.thread,
        program: out.intern(&process_name(&row.program)),
        rank: row.rank,
        activity: out.intern(Activity::named(&row.activity)?.name()),
        unchanged: length(row.for_ns)?,
        is_programs: row.is_programs.unwrap_or(true),
        cpu_per_mille: row.cpu.map(|share| (1000.0 * share.clamp(0.0, 1.0)).round() as u32),
        call: row.call.and_then(|text| out.intern(&text)),
        task: row.task.and_then(|text| out.intern(&text)),
        function: row.function.and_then(|text| out.intern(&text)),
        lines,
        stack,
    })
}

impl Reader for Threads {
    fn offer(&mut self, line: Line, Context { out, .. }: &mut Context) -> bool {
        let read = if line.text.starts_with(START) {
            let read = look(line.text, out).map(|row| out.push(row));
            self.is_in_look = read.is_some();
            self.looks += u32::from(self.is_in_look);
            read
        } else if self.is_in_look {
            thread(line.text, self.looks - 1, out).map(|row| out.push(row))
        } else {
            return false;
        };
        match read {
            Some(()) => out.records += 1,
            None => out.skip(line, "other fields than `profview record` writes"),
        }
        true
    }

    fn finish(self: Box<Self>, context: &mut Context) {
        if self.looks > 0 {
            context.found("recorded threads");
        }
    }
}
