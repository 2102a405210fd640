//! A trace in the JSON format that Perfetto and Chrome read: a process for each node, a thread
//! for each lane of a processor or channel, and a counter for each memory.

use std::io::{self, Write};

use rustc_hash::FxHashSet;
use serde_json::json;

use super::groups::{self, Group, State};
use super::sections::sections;
use crate::analysis::Profile;
use crate::link::Item;
use crate::model::Nanos;

/// Perfetto keeps process 0 for the kernel, and the text logs' section comes before node 0.
const FIRST_NODE_PID: u32 = 2;

/// Nanoseconds, which print as exact microseconds.
struct Micros(Nanos);

impl std::fmt::Display for Micros {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

struct Trace<'a, W> {
    profile: &'a Profile,
    out: W,
    /// A trace has no times below 0, where samples may lie.
    zero: Nanos,
    pid: u32,
    tid: u32,
    is_empty: bool,
}

impl<W: Write> Trace<'_, W> {
    /// Where to write another event.
    fn next(&mut self) -> io::Result<&mut W> {
        self.out.write_all(if std::mem::take(&mut self.is_empty) { b"\n" } else { b",\n" })?;
        Ok(&mut self.out)
    }

    fn describe(&mut self, what: &str, name: &str, order: u32) -> io::Result<()> {
        let pid = self.pid;
        for (key, args) in
            [("name", json!({"name": name})), ("sort_index", json!({"sort_index": order}))]
        {
            write!(
                self.next()?,
                "{}",
                json!({"ph": "M", "name": format!("{what}_{key}"), "pid": pid, "tid": order, "args": args})
            )?;
        }
        Ok(())
    }

    fn counters(&mut self, group: &Group) -> io::Result<()> {
        for (row, strip) in
            group.rows.iter().filter_map(|row| Some((row, &group.strips[row.strip?])))
        {
            let (name, pid) = (json!(row.name), self.pid);
            for &(time, bytes) in strip.steps.points() {
                let time = Micros(time - self.zero);
                write!(
                    self.next()?,
                    "{{\"ph\":\"C\",\"name\":{name},\"pid\":{pid},\"ts\":{time},\"args\":{{\"bytes\":{bytes}}}}}"
                )?;
            }
        }
        Ok(())
    }

    fn slices(&mut self, group: &Group) -> io::Result<()> {
        let (run, pid, first) = (&self.profile.run, self.pid, self.tid);
        for row in &group.rows {
            for lane in 0..row.lanes.iter().map(|lanes| lanes.0).sum() {
                let name = if lane == 0 {
                    row.name.to_string()
                } else {
                    format!("{} [{}]", row.name, lane + 1)
                };
                self.describe("thread", &name, self.tid)?;
                self.tid += 1;
            }
        }
        let names: Vec<_> = group
            .labels
            .iter()
            .map(|(name, _)| {
                ["", " (ready)", " (waiting)"]
                    .map(|state| json!(format!("{name}{state}")).to_string())
            })
            .collect();
        for bar in group.bars.iter().filter(|bar| run.window.keeps(Some(bar.span))) {
            let Some(item) = run.item(bar.id) else { continue };
            let span = bar.span.clip(run.window.span);
            let (name, start, length) = (
                &names[bar.label as usize][bar.state as usize],
                Micros(span.start - self.zero),
                Micros(span.len()),
            );
            let kind = if bar.state == State::Running { item.kind() } else { "wait" };
            write!(
                self.next()?,
                "{{\"ph\":\"X\",\"name\":{name},\"cat\":\"{kind}\",\"pid\":{pid},\"tid\":{},\"ts\":{start},\"dur\":{length},\"args\":{{\"id\":{}",
                first + bar.lane,
                bar.id
            )?;
            if let Some(source) = run.op_source(item.op()) {
                write!(self.out, ",\"source\":{}", json!(source))?;
            }
            if let Item::Transfer(transfer) = item {
                write!(self.out, ",\"bytes\":{}", transfer.size)?;
            }
            self.out.write_all(b"}}")?;
        }
        Ok(())
    }
}

/// Writes the run's window as a trace.
pub fn write_trace(profile: &Profile, out: impl Write) -> io::Result<()> {
    let mut trace = Trace {
        profile,
        out: io::BufWriter::new(out),
        zero: profile.run.window.span.start.min(0),
        pid: 1,
        tid: 1 << 17,
        is_empty: true,
    };
    let opening = r#"{"otherData":{"generator":"profview"},"displayTimeUnit":"ns","traceEvents":["#;
    trace.out.write_all(opening.as_bytes())?;
    let no_path = FxHashSet::default();
    for section in sections(profile) {
        trace.pid = section.id.map_or(1, |node| node + FIRST_NODE_PID);
        trace.describe("process", &section.name(), trace.pid)?;
        for group in groups::of_section(profile, &section, &no_path) {
            if group.family == "memory" { trace.counters(&group)? } else { trace.slices(&group)? }
        }
    }
    trace.out.write_all(b"\n]}\n")?;
    trace.out.flush()
}
