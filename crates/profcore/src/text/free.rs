//! The row `Mem:` of `free`: what a whole host has in use.

use super::cells::{self, quoted};
use super::lines::Line;
use super::reader::{Context, Reader};
use super::sampler::{Reading, Sampler};
use crate::model::{Bytes, Code, TextKind};

const UNITS: [&str; 4] = ["bytes", "KiB", "MiB", "GiB"];

#[derive(Default)]
pub struct Free {
    columns: Vec<String>,
    /// The power of 1024 that plain numbers count.
    power: Option<usize>,
    sampler: Sampler,
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    let parts = line.split(|c: char| c.is_whitespace() || ";\"".contains(c));
    parts.map(|word| word.trim_matches(',')).filter(|word| !word.is_empty())
}

impl Free {
    /// A reader that starts with the `columns` that the user named, if they are its own.
    pub fn new(columns: &[String]) -> Self {
        let Some(unit) = columns.first().and_then(|first| first.strip_prefix("total")) else {
            return Self::default();
        };
        let unit = unit.trim_matches([' ', '[', ']']);
        let power = UNITS.iter().position(|known| known.eq_ignore_ascii_case(unit));
        Self { columns: [&["total".into()], &columns[1..]].concat(), power, ..Self::default() }
    }

    /// The bytes in use, and the total.
    fn row(&self, cells: &[&str]) -> Result<(Bytes, Bytes), String> {
        // Every release starts with these three, so a row whose header was filtered out is certain.
        let usual = ["total", "used", "free"];
        if cells.len() < usual.len().max(self.columns.len()) {
            return Err("too few columns".into());
        } else if !self.columns.is_empty() && cells.len() > self.columns.len() {
            return Err("too many columns".into());
        }
        let size = |name: &str| {
            let named = self.columns.iter().position(|column| column == name);
            let Some(at) = named.or(usual.iter().position(|&usual| usual == name)) else {
                return Ok(Bytes::ZERO);
            };
            cells::scaled(cells[at], 1 << (10 * self.power.unwrap_or(0)))
                .ok_or(format!("{} for a size", quoted(cells[at])))
        };
        // Releases that have a column `cached` count it and the buffers as used.
        let cache = match self.columns.iter().any(|column| column == "cached") {
            true => size("buffers")? + size("cached")?,
            false => Bytes::ZERO,
        };
        Ok(((size("used")? - cache).max(Bytes::ZERO), size("total")?))
    }
}

impl Reader for Free {
    fn name(&self) -> &'static str {
        "free"
    }

    fn offer(&mut self, line: Line, Context { last_date, out, .. }: &mut Context) -> bool {
        let text = line.text.trim_start_matches(['\t', '"', ';', ',']);
        if text.starts_with("total") && words(text).take(3).eq(["total", "used", "free"]) {
            self.columns = words(text).map(String::from).collect();
            return true;
        }
        let Some(rest) = text.strip_prefix("Mem:") else { return false };
        let cells: Vec<_> = words(rest).collect();
        let is_size = |cell: &&str| cells::scaled(cell, 1).is_some();
        if self.columns.is_empty() && (cells.len() < 6 || !cells.iter().all(is_size)) {
            return false;
        }
        if let (None, Some(total)) =
            (self.power, cells.first().and_then(|cell| cells::integer(cell)))
        {
            // One unit at most puts the total between 4 GiB and 4 TiB.
            let power = (0..3).find(|power| total >= 1 << (32 - 10 * power)).unwrap_or(3);
            let unit = UNITS[power];
            let what = format_args!(
                "has no unit and is read in {unit}, as fits a host of 4 GiB to 4 TiB \
                 (--columns 'total[{unit}]' states the unit)"
            );
            out.remark(Code::AssumedColumns, line, what);
            self.power = Some(power);
        }
        match self.row(&cells) {
            Ok((used, total)) => {
                let reading = Reading {
                    id: "host".into(),
                    name: Some("Host memory".into()),
                    kind: TextKind::Host,
                    capacity: Some(total),
                    timestamp: None,
                    bytes: Some(used),
                    virtual_bytes: None,
                };
                out.records += 1;
                self.sampler.add(reading, last_date.take());
            }
            Err(fault) => out.skip(line, fault),
        }
        true
    }

    fn finish(self: Box<Self>, context: &mut Context) -> bool {
        self.sampler.finish(context)
    }
}
