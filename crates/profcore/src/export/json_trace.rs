//! Writes a trace in the JSON format that Perfetto and Chrome read. It has a process for each node,
//! a thread for each lane of a processor or channel, and a counter for each memory.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::json;

use super::all_views::AllViews;
use super::timeline::groups::{self, Family, Group, State};
use super::timeline::sections::sections;
use crate::Profile;
use crate::link::{AllNodes, Item};
use crate::model::{Bytes, Error, Nanos};

/// Perfetto keeps process 0 for the kernel, and the text logs' section comes before node 0.
const FIRST_NODE_PID: u32 = 2;
/// Threads get ids above those of the processes, so that none is taken for a main thread.
const FIRST_TID: u32 = 1 << 17;

/// The format counts in microseconds. A float keeps every nanosecond of the first eleven days.
fn micros(time: Nanos) -> f64 {
    time.as_f64() / 1000.0
}

#[derive(Serialize)]
#[serde(tag = "ph")]
enum Event<'a> {
    #[serde(rename = "M")]
    Metadata { name: String, pid: u32, tid: u32, args: serde_json::Value },
    #[serde(rename = "C")]
    Counter { name: &'a str, pid: u32, ts: f64, args: Level },
    #[serde(rename = "X")]
    Slice { name: &'a str, cat: &'a str, pid: u32, tid: u32, ts: f64, dur: f64, args: Args<'a> },
}

#[derive(Serialize)]
struct Level {
    bytes: i64,
}

#[derive(Serialize)]
struct Args<'a> {
    id: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<Bytes>,
}

struct Trace<'a, W> {
    nodes: &'a AllNodes<'a>,
    out: W,
    /// The time that becomes 0. Samples may lie before the run's 0, but a trace has no such times.
    zero: Nanos,
    pid: u32,
    tid: u32,
    is_empty: bool,
}

impl<W: Write> Trace<'_, W> {
    /// Writes one event on a line of its own.
    fn write(&mut self, event: &Event) -> io::Result<()> {
        self.out.write_all(if std::mem::take(&mut self.is_empty) { b"\n" } else { b",\n" })?;
        Ok(serde_json::to_writer(&mut self.out, event)?)
    }

    /// Names a process or a thread, as `what` says, and gives it its place in the order.
    fn describe(&mut self, what: &str, name: &str, order: u32) -> io::Result<()> {
        let pid = self.pid;
        for (key, args) in
            [("name", json!({"name": name})), ("sort_index", json!({"sort_index": order}))]
        {
            self.write(&Event::Metadata { name: format!("{what}_{key}"), pid, tid: order, args })?;
        }
        Ok(())
    }

    fn counters(&mut self, group: &Group) -> io::Result<()> {
        for row in &group.rows {
            let Some(at) = row.counter else { continue };
            for &(time, bytes) in group.counters[at].steps.points() {
                let (name, pid, ts) = (&row.name, self.pid, micros(time - self.zero));
                self.write(&Event::Counter { name, pid, ts, args: Level { bytes } })?;
            }
        }
        Ok(())
    }

    fn slices(&mut self, group: &Group) -> io::Result<()> {
        let (nodes, pid, first) = (self.nodes, self.pid, self.tid);
        for row in &group.rows {
            for lane in 1..=row.lanes.iter().map(|&(count, _)| count).sum() {
                let number = if lane > 1 { format!(" [{lane}]") } else { String::new() };
                self.describe("thread", &format!("{}{number}", row.name), self.tid)?;
                self.tid += 1;
            }
        }
        let in_each_state = |name| ["", " (ready)", " (waiting)"].map(|end| format!("{name}{end}"));
        let names: Vec<_> = group.labels.iter().map(|label| in_each_state(&label.name)).collect();
        for bar in group.bars.iter().filter(|bar| nodes.window.keeps(Some(bar.span))) {
            let Some(item) = nodes.item(bar.id) else { continue };
            let span = bar.span.clip(nodes.window.span);
            let bytes =
                if let Item::Transfer(transfer) = item { Some(transfer.size) } else { None };
            self.write(&Event::Slice {
                name: &names[bar.label as usize][bar.state as usize],
                cat: if bar.state == State::Running { item.kind() } else { "wait" },
                pid,
                tid: first + bar.lane,
                ts: micros(span.start - self.zero),
                dur: micros(span.len()),
                args: Args { id: bar.id.0, source: nodes.of(bar.id).op_source(item.op()), bytes },
            })?;
        }
        Ok(())
    }
}

/// Writes the run's window as a trace.
pub fn write_trace(profile: &Profile, out: impl Write) -> Result<(), Error> {
    AllViews::with(profile, |views| write(views, out))
}

fn write(views: &AllViews, out: impl Write) -> Result<(), Error> {
    let mut trace = Trace {
        nodes: views.nodes,
        out: io::BufWriter::new(out),
        zero: views.nodes.window.span.start.min(Nanos::ZERO),
        pid: 1,
        tid: FIRST_TID,
        is_empty: true,
    };
    let opening = r#"{"otherData":{"generator":"profview"},"displayTimeUnit":"ns","traceEvents":["#;
    trace.out.write_all(opening.as_bytes())?;
    for section in sections(views.profile, Vec::new())? {
        trace.pid = section.node.map_or(1, |node| node.0 + FIRST_NODE_PID);
        trace.describe("process", &section.name(), trace.pid)?;
        for group in groups::of_section(&section.rows(views)?) {
            if group.family == Family::Memory {
                trace.counters(&group)?
            } else {
                trace.slices(&group)?
            }
        }
    }
    trace.out.write_all(b"\n]}\n")?;
    Ok(trace.out.flush()?)
}
