//! The file that `mprof run` writes: rows of `MEM 180.62 1773064927.5`, in MiB and seconds since 1970.

use crate::import::text::cells::{self, misfit};
use crate::import::text::command_line::process_name;
use crate::import::text::{Context, Line, Reader, Reading, Sampler, timestamps};
use crate::model::TextKind;

#[derive(Default)]
pub struct Mprof {
    /// The program of the row `CMDLINE`, which starts the file.
    program: Option<String>,
    sampler: Sampler,
}

impl Mprof {
    /// The sample in the `cells` after a row's first word. A child's row starts with its number.
    fn reading(&self, cells: &str, is_child: bool) -> Result<Reading, String> {
        let (name, size, time) = match cells.split_whitespace().collect::<Vec<_>>()[..] {
            [size, time] if !is_child => (None, size, time),
            [child, size, time] if is_child => {
                let child = cells::integer(child).ok_or_else(|| misfit(child, "a number"))?;
                (Some(format!("child {child}")), size, time)
            }
            _ => return Err("too few or too many columns".into()),
        };
        let bytes = cells::decimal(size).and_then(|count| cells::fractional(count, 1 << 20));
        let id = name.as_ref().map_or("mprof".into(), |name| name.replace(' ', ":"));
        Ok(Reading {
            name: name.or(self.program.clone()),
            timestamp: Some(timestamps::timestamp(time).ok_or_else(|| misfit(time, "a time"))?),
            bytes: Some(bytes.ok_or_else(|| misfit(size, "a size"))?),
            ..Reading::of(id, TextKind::Resident)
        })
    }
}

impl Reader for Mprof {
    fn offer(&mut self, line: Line, Context { out, .. }: &mut Context) -> bool {
        if let Some(command) = line.text.strip_prefix("CMDLINE ") {
            self.program = Some(process_name(command));
            return true;
        }
        let child = line.text.strip_prefix("CHLD ");
        // A job's own `MEM` lines may have any unit.
        let cells = line.text.strip_prefix("MEM ").or(child).filter(|_| self.program.is_some());
        let Some(cells) = cells else { return false };
        match self.reading(cells, child.is_some()) {
            Ok(reading) => {
                out.records += 1;
                self.sampler.add(reading, None);
            }
            Err(fault) => out.skip(line, fault),
        }
        true
    }

    fn finish(self: Box<Self>, context: &mut Context) {
        self.sampler.finish("mprof", context)
    }
}
