//! The recorder's samples of how the job's processes got on with their cores.

use super::text::cells::{self, Separator};
use super::text::{Context, Line, Reader, RecordWriter};
use crate::model::Nanos;
use crate::storage::records::CoreSample;

const HEADER: &str = "first_ns,last_ns,host,pid,cores,ran_ns,waited_ns,busy_ns,stolen_ns";

#[derive(Default)]
pub struct Cores {
    has_header: bool,
}

fn sample(text: &str, out: &mut RecordWriter) -> Option<CoreSample> {
    let cells: Vec<_> = cells::split(text, Separator::Comma).collect();
    let [first, last, host, pid, cores, ran, waited, busy, stolen] = cells.try_into().ok()?;
    let times =
        [first, last, ran, waited, busy, stolen].map(|cell| Nanos::logged(cell.parse().ok()?));
    let [Some(first), Some(last), Some(ran), Some(waited), Some(busy), Some(stolen)] = times else {
        return None;
    };
    let pid = pid.parse().ok().filter(|_| first < last)?;
    let (host, cores) = (out.intern(host), out.intern(cores));
    Some(CoreSample { first, last, host, pid, cores, ran, waited, busy, stolen })
}

impl Reader for Cores {
    fn offer(&mut self, line: Line, Context { out, .. }: &mut Context) -> bool {
        if line.text == HEADER {
            self.has_header = true;
        } else if self.has_header && !line.unterminated {
            match sample(line.text, out) {
                Some(row) => {
                    out.push(row);
                    out.records += 1;
                }
                None => out.skip(line, "other cells than `profview record` writes"),
            }
        }
        self.has_header
    }

    fn finish(self: Box<Self>, context: &mut Context) {
        if self.has_header {
            context.found("recorded cores");
        }
    }
}
