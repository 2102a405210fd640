//! The recorder's samples of a Python program's variables, and the lines that use those.
//!
//! Each line is JSON that stands alone. The files are read while they grow.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::text::{Context, Line, Reader, RecordWriter, cells};
use crate::model::{Nanos, Sym, VariableMemory, VariableUse};
use crate::storage::records::{
    PoolSize, VariableLine, VariableSample, VariableSize, VariableWriter,
};

const SAMPLE: &str = "{\"profview_variables\":";
const LINE: &str = "{\"profview_variable_line\":";

#[derive(Deserialize)]
struct Sample {
    time_ns: i64,
    host: String,
    pid: u32,
    rank: Option<u32>,
    moment: String,
    is_whole: bool,
    variables: Vec<Size>,
    pools: Vec<(String, u64, u64)>,
}

#[derive(Deserialize)]
struct Size {
    name: String,
    function: Option<String>,
    kind: String,
    memory: String,
    library: String,
    bytes: u64,
    arrays: u32,
    items: Option<u64>,
    bound: Option<u64>,
    through: Option<String>,
    graphs: Option<u32>,
    unmeasured: Option<u64>,
    note: Option<String>,
    #[serde(default)]
    lines: BTreeMap<String, u64>,
}

#[derive(Deserialize)]
struct Use {
    note: String,
    role: String,
    stack: Vec<(String, u32, String)>,
}

#[derive(Default)]
pub struct Variables {
    found: bool,
}

fn name(text: Option<&str>, out: &mut RecordWriter) -> Option<Sym> {
    out.intern(&text?.replace(|c: char| c.is_control() || c == '`', "?"))
}

fn add_size(size: &Size, sample: u32, out: &mut RecordWriter) -> Option<()> {
    let (row, bytes) = (out.next_row::<VariableSize>(), cells::bytes(size.bytes, 1)?);
    let memory = out.intern(VariableMemory::named(&size.memory)?.name());
    let [function, through, note] =
        [&size.function, &size.through, &size.note].map(|text| name(text.as_deref(), out));
    let [name, kind, library] =
        [&size.name, &size.kind, &size.library].map(|text| name(Some(text), out));
    let [items, bound, unmeasured] = [size.items, size.bound, size.unmeasured]
        .map(|count| Some(count?.min(u64::from(u32::MAX) - 1) as u32));
    let (arrays, graphs) = (size.arrays, size.graphs.unwrap_or(0));
    out.push(VariableSize {
        sample,
        name,
        function,
        kind,
        memory,
        library,
        bytes,
        arrays,
        items,
        bound,
        through,
        graphs,
        note,
        unmeasured,
    });
    for (line, &bytes) in &size.lines {
        let (source, bytes) = (out.intern(line), cells::bytes(bytes, 1)?);
        out.push(VariableWriter { size: row, source, bytes });
    }
    Some(())
}

fn add_sample(text: &str, out: &mut RecordWriter) -> Option<()> {
    let read: Sample = serde_json::from_str(text).ok()?;
    let (sample, time) = (out.next_row::<VariableSample>(), Nanos::logged(read.time_ns)?);
    let Sample { pid, rank, is_whole, .. } = read;
    let (host, is_exit) = (name(Some(&read.host), out), read.moment == "exit");
    out.push(VariableSample { time, host, pid, rank, is_exit, is_whole });
    read.variables.iter().try_for_each(|size| add_size(size, sample, out))?;
    for (library, used, reserved) in &read.pools {
        let (used, reserved) = (cells::bytes(*used, 1)?, cells::bytes(*reserved, 1)?);
        let library = name(Some(library), out);
        out.push(PoolSize { sample, library, used, reserved });
    }
    Some(())
}

fn add_use(text: &str, out: &mut RecordWriter) -> Option<()> {
    let Use { note, role, stack } = serde_json::from_str(text).ok()?;
    let (note, role) = (out.intern(&note), out.intern(VariableUse::named(&role)?.name()));
    // It gets the form of a launch's provenance.
    let provenance = |(file, line, _): &(String, u32, String)| {
        serde_json::json!([format!("{file}:{line}"), { "stack": stack }]).to_string()
    };
    let source = stack.last().and_then(|frame| out.intern(&provenance(frame)));
    out.push(VariableLine { note, role, source });
    Some(())
}

impl Reader for Variables {
    fn offer(&mut self, line: Line, Context { out, .. }: &mut Context) -> bool {
        let add = match line.text {
            text if text.starts_with(SAMPLE) => add_sample,
            text if text.starts_with(LINE) => add_use,
            _ => return self.found && line.unterminated,
        };
        self.found = true;
        match add(line.text, out) {
            Some(()) => out.records += 1,
            None if line.unterminated => {}
            None => out.skip(line, "other fields than `profview record` writes"),
        }
        true
    }

    fn finish(self: Box<Self>, context: &mut Context) {
        if self.found {
            context.found("recorded variables");
        }
    }
}
