//! A trace in the JSON format that Perfetto and Chrome read: a process for each node, a thread
//! for each lane of a processor or channel, and a counter for each memory.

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
    Slice { name: &'a str, cat: &'a str, pid: u32, tid: u32, ts: f64, dur: f64, args: Facts<'a> },
}

#[derive(Serialize)]
struct Level {
    bytes: i64,
}

#[derive(Serialize)]
struct Facts<'a> {
    id: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<Bytes>,
}

struct Trace<'a, W> {
    run: &'a AllNodes<'a>,
    out: W,
    /// A trace has no times below 0, where samples may lie.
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
        for (row, strip) in
            group.rows.iter().filter_map(|row| Some((row, &group.strips[row.strip?])))
        {
            let (name, pid) = (&row.name, self.pid);
            for &(time, bytes) in strip.steps.points() {
                self.write(&Event::Counter {
                    name,
                    pid,
                    ts: micros(time - self.zero),
                    args: Level { bytes },
                })?;
            }
        }
        Ok(())
    }

    fn slices(&mut self, group: &Group) -> io::Result<()> {
        let (run, pid, first) = (self.run, self.pid, self.tid);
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
            .map(|(name, _)| ["", " (ready)", " (waiting)"].map(|state| format!("{name}{state}")))
            .collect();
        for bar in group.bars.iter().filter(|bar| run.window.keeps(Some(bar.span))) {
            let Some(item) = run.item(bar.id) else { continue };
            let span = bar.span.clip(run.window.span);
            self.write(&Event::Slice {
                name: &names[bar.label as usize][bar.state as usize],
                cat: if bar.state == State::Running { item.kind() } else { "wait" },
                pid,
                tid: first + bar.lane,
                ts: micros(span.start - self.zero),
                dur: micros(span.len()),
                args: Facts {
                    id: bar.id.0,
                    source: run.of(bar.id).op_source(item.op()),
                    bytes: if let Item::Transfer(transfer) = item {
                        Some(transfer.size)
                    } else {
                        None
                    },
                },
            })?;
        }
        Ok(())
    }
}

/// Writes the run's window as a trace.
pub fn write_trace(profile: &Profile, out: impl Write) -> Result<(), Error> {
    AllViews::with(profile, |views| write(profile, views, out))
}

fn write(profile: &Profile, views: &AllViews, out: impl Write) -> Result<(), Error> {
    let mut trace = Trace {
        run: views.nodes,
        out: io::BufWriter::new(out),
        zero: profile.run.window.span.start.min(Nanos::ZERO),
        pid: 1,
        tid: 1 << 17,
        is_empty: true,
    };
    let opening = r#"{"otherData":{"generator":"profview"},"displayTimeUnit":"ns","traceEvents":["#;
    trace.out.write_all(opening.as_bytes())?;
    for section in sections(profile, &[])? {
        trace.pid = section.id.map_or(1, |node| node.0 + FIRST_NODE_PID);
        trace.describe("process", &section.name(), trace.pid)?;
        for group in groups::of_section(&section.among(views)?) {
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
