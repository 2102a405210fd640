//! The lines of `rocm-smi --showmeminfo vram`, such as `GPU[0] : VRAM Total Used Memory (B): 4096`.
//! With `--csv` it prints a table, which [`super::table`] reads.

use super::text::cells::{self, misfit};
use super::text::{Context, Line, Reader, Reading, Sampler, lost_digits};
use crate::model::{Bytes, TextKind};

#[derive(Default)]
pub struct RocmSmi {
    /// The last GPU's index and total, which comes just before what it has in use.
    total: Option<(u64, Bytes)>,
    sampler: Sampler,
}

/// The GPU's index, the label and the value in `line`.
fn parts(line: &str) -> Option<(u64, &str, &str)> {
    let (index, rest) = line.strip_prefix("GPU[")?.split_once(']')?;
    let (label, value) = rest.trim_start().strip_prefix(':')?.split_once(':')?;
    Some((index.parse().ok()?, label.trim(), value.trim()))
}

impl Reader for RocmSmi {
    fn offer(&mut self, line: Line, Context { last_date, out, .. }: &mut Context) -> bool {
        let Some((index, label, value)) = parts(line.text) else { return false };
        let is_total = label.eq_ignore_ascii_case("VRAM Total Memory (B)");
        if !is_total && !label.eq_ignore_ascii_case("VRAM Total Used Memory (B)") {
            return false;
        }
        let id = format!("gpu:{index}");
        let before = self.sampler.last(&id).and_then(|last| last.0);
        match cells::integer(value).and_then(|count| cells::bytes(count, 1)) {
            None => out.skip(line, misfit(value, "a size")),
            Some(total) if is_total => self.total = Some((index, total)),
            bytes if line.unterminated && lost_digits(before, bytes) => out.skip_cut(line),
            bytes => {
                let capacity = self.total.filter(|total| total.0 == index).map(|total| total.1);
                let name = Some(format!("GPU {index}"));
                let reading = Reading { name, capacity, bytes, ..Reading::of(id, TextKind::Gpu) };
                out.records += 1;
                self.sampler.add(reading, last_date.take());
            }
        }
        true
    }

    fn finish(self: Box<Self>, context: &mut Context) {
        self.sampler.finish("rocm-smi", context)
    }
}
