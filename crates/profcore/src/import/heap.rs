//! `heap.jsonl`, in which `profview record --heap` keeps what each place has allocated and not freed.
//!
//! After its header, a line describes a place, or has what changed in a process since the look before.

use serde::Deserialize;

use super::text::{Context, Line, Reader, RecordWriter};
use crate::model::{Bytes, Nanos, Sym};
use crate::storage::records::{HeapChange, HeapLook, HeapPlace};

const START: &str = "{\"profview_heap\":";

#[derive(Deserialize)]
#[serde(untagged)]
enum Row {
    Look {
        time_ns: i64,
        pid: u32,
        /// Each place, with its bytes, its blocks and the error of the bytes.
        held: Vec<(u32, u64, u64, u64)>,
        /// How much older memory was used again, and the size of its pages.
        reused: Option<[u64; 2]>,
    },
    Place {
        place: u32,
        stack: Vec<(String, u32, String)>,
        function: Option<String>,
        file: Option<String>,
        call: Option<String>,
        library: Option<String>,
        is_in_runtime: bool,
    },
    Header {
        host: String,
    },
}

#[derive(Default)]
pub struct Heap {
    has_header: bool,
    host: Option<Sym>,
}

impl Heap {
    fn add(&mut self, text: &str, out: &mut RecordWriter) -> Option<()> {
        match serde_json::from_str(text).ok()? {
            Row::Header { host } => self.host = out.intern(&host),
            Row::Look { time_ns, pid, held, reused } => {
                let (look, time) = (out.next_row::<HeapLook>(), Nanos::logged(time_ns)?);
                let [reused, page] = [0, 1].map(|at| reused.map(|it| Bytes::logged(it[at])));
                out.push(HeapLook { host: self.host, pid, time, reused, page });
                for (place, bytes, blocks, error) in held {
                    let [bytes, error] = [bytes, error].map(|it| Some(Bytes::logged(it)));
                    out.push(HeapChange { look, place, bytes, blocks, error });
                }
            }
            Row::Place { place, stack, function, file, call, library, is_in_runtime } => {
                // This is the form of a launch's provenance.
                let provenance = serde_json::json!(["", { "stack": stack }]).to_string();
                let stack = (!stack.is_empty()).then_some(provenance);
                let [stack, function, file, call, library] =
                    [stack, function, file, call, library].map(|text| out.intern(&text?));
                out.push(HeapPlace { place, stack, function, file, call, library, is_in_runtime });
            }
        }
        Some(())
    }
}

impl Reader for Heap {
    fn offer(&mut self, line: Line, Context { out, .. }: &mut Context) -> bool {
        self.has_header |= line.number == 1 && line.text.starts_with(START);
        if self.has_header && !line.unterminated {
            match self.add(line.text, out) {
                Some(()) => out.records += 1,
                None => out.skip(line, "other fields than `profview record` writes"),
            }
        }
        self.has_header
    }

    fn finish(self: Box<Self>, context: &mut Context) {
        if self.has_header {
            context.found("recorded heap");
        }
    }
}
