//! The row `Mem:` of `free`: what a whole host has in use.

use crate::import::text::cells::{self, misfit};
use crate::import::text::{Context, Line, Reader, Reading, Sampler, timestamps};
use crate::model::{Bytes, Code, TextKind};

const UNITS: [(&str, u64); 8] = [
    ("bytes", 1),
    ("KiB", 1 << 10),
    ("MiB", 1 << 20),
    ("GiB", 1 << 30),
    ("B", 1),
    ("kB", 1_000),
    ("MB", 1_000_000),
    ("GB", 1_000_000_000),
];
/// A host is taken to have from this many bytes to 1024 times as many, which one unit fits.
const SMALLEST_HOST: u64 = 3 << 30;
/// The columns of releases that count the cache as used. All start with the same three.
const OLD_COLUMNS: [&str; 6] = ["total", "used", "free", "shared", "buffers", "cached"];

#[derive(Default)]
pub struct Free {
    columns: Vec<String>,
    /// The bytes that a plain number counts.
    unit: Option<u64>,
    /// The number of cells in the header, or else in the first row.
    width: Option<usize>,
    sampler: Sampler,
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    let parts = line.split(|c: char| c.is_whitespace() || ";\"".contains(c));
    parts.map(|word| word.trim_matches(',')).filter(|word| !word.is_empty())
}

impl Free {
    /// A reader with the unit that the user named in `columns`, as in `total[MiB]`.
    pub fn new(columns: &[String]) -> Self {
        let name = columns.first().and_then(|first| first.strip_prefix("total"));
        let name = name.unwrap_or_default().trim_matches([' ', '[', ']']);
        let unit = UNITS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        Self { unit: unit.map(|unit| unit.1), ..Self::default() }
    }

    /// Settles the unit by the first row's `total`, and says what had to be assumed.
    fn assume_unit(&mut self, total: &str) -> Option<String> {
        let Some(count) = cells::integer(total) else {
            self.unit = Some(1);
            return total.ends_with(['K', 'M', 'G', 'T']).then(|| {
                "is read in powers of 1024; after free --si, pass --columns 'total[MB]'".into()
            });
        };
        let fits = |(_, unit): &&(&str, u64)| count >= SMALLEST_HOST / unit;
        let &(name, unit) = UNITS[..3].iter().find(fits).unwrap_or(&UNITS[3]);
        self.unit = Some(unit);
        Some(format!(
            "has no unit and is read in {name}, as fits a host of 3 GiB to 3 TiB; \
             --columns 'total[{name}]' states the unit"
        ))
    }

    fn size(&self, cell: &str) -> Result<Bytes, String> {
        let unit = self.unit.unwrap_or(1);
        let power = cell.chars().last().and_then(|letter| "BKMGT".find(letter));
        let size = match power.filter(|_| unit.is_multiple_of(1000)) {
            Some(power) => cells::decimal(&cell[..cell.len() - 1]).and_then(|count| {
                cells::bytes((count * 1e3f64.powi(power as i32)).round() as u64, 1)
            }),
            None => cells::scaled(cell, unit),
        };
        size.ok_or_else(|| misfit(cell, "a size"))
    }

    /// The bytes in use, and the total.
    fn row(&mut self, cells: &[&str]) -> Result<(Bytes, Bytes), String> {
        let width = *self.width.get_or_insert(cells.len());
        if cells.len() != width {
            let too = if cells.len() < width { "few" } else { "many" };
            return Err(format!("too {too} columns"));
        }
        if self.columns.is_empty() {
            // With the header filtered out, an old release shows in that used and free add up.
            let counts: Vec<_> = cells.iter().map_while(|cell| cell.parse::<i64>().ok()).collect();
            let is_old = matches!(counts[..], [total, used, free, _, buffers, cached]
                if total.saturating_sub(used).abs_diff(free) <= 1
                    && buffers.saturating_add(cached) <= used);
            let names = &OLD_COLUMNS[..if is_old { 6 } else { 3 }];
            self.columns = names.iter().map(|&name| name.into()).collect();
        }
        let at = |name: &str| self.columns.iter().position(|column| column == name);
        let size = |name| at(name).map_or(Ok(Bytes::ZERO), |at| self.size(cells[at]));
        let cache = match at("cached") {
            Some(_) => size("buffers")? + size("cached")?,
            None => Bytes::ZERO,
        };
        let (used, total) = (size("used")?, size("total")?);
        match used <= total {
            true => Ok(((used - cache).max(Bytes::ZERO), total)),
            false => Err("more in use than its total".into()),
        }
    }
}

impl Reader for Free {
    fn offer(&mut self, line: Line, Context { last_date, out, .. }: &mut Context) -> bool {
        let text = line.text.trim_start_matches(['\t', '"', ';', ',']);
        let is_heading = |word: &str| word.bytes().all(|byte| !byte.is_ascii_digit());
        if text.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("total")) {
            let names: Vec<_> = words(text).map(str::to_lowercase).collect();
            let has = |name: &&str| names.iter().any(|heading| heading == name);
            if OLD_COLUMNS[..3].iter().all(has) && is_heading(text) {
                (self.width, self.columns) = (Some(names.len()), names);
                return true;
            }
        }
        let Some((date, rest)) = timestamps::labelled(text, "Mem:") else { return false };
        let cells: Vec<_> = words(rest).collect();
        let is_size = |cell: &&str| cells::scaled(cell, 1).is_some();
        if self.width.is_none() && (cells.len() < 6 || !cells.iter().all(is_size)) {
            return false;
        }
        if self.unit.is_none()
            && let Some(what) =
                cells.first().copied().filter(is_size).and_then(|total| self.assume_unit(total))
        {
            out.warn(Code::AssumedColumns, line, what);
        }
        match self.row(&cells) {
            Ok((used, total)) => {
                let reading = Reading {
                    name: Some("Host memory".into()),
                    capacity: Some(total),
                    timestamp: date,
                    bytes: Some(used),
                    ..Reading::of("host".into(), TextKind::Host)
                };
                out.records += 1;
                self.sampler.add(reading, last_date.take());
            }
            Err(fault) => out.skip(line, fault),
        }
        true
    }

    fn finish(self: Box<Self>, context: &mut Context) {
        self.sampler.finish("free", context)
    }
}

#[cfg(test)]
mod tests {
    use crate::import::text::testing::{read, read_as, sizes, times, warnings};
    use crate::import::text::timestamps::SECOND;

    const HEADER: &str = "total used free shared buff/cache available\n";

    #[test]
    fn unit_is_the_one_that_fits_a_host_and_a_warning_names_it() {
        for (name, shift) in [("bytes", 30), ("KiB", 20), ("MiB", 10), ("GiB", 0)] {
            let [total, used] = [64u64, 5].map(|count| count << shift);
            let log = read(&format!("{HEADER}Mem: {total} {used} 1 1 1 1\nSwap: 9 9 0\n"));
            assert_eq!(sizes(&log), [5 << 30]);
            assert!(warnings(&log)[0].1.contains(&format!("is read in {name},")));
        }
    }

    #[test]
    fn stated_unit_needs_no_warning() {
        for (columns, row, used) in [
            ("total[MiB]", "1987 5 1 1 1 1", 5 << 20),
            ("total[MB]", "1987 5 1 1 1 1", 5_000_000),
            ("total[MB]", "25G 1.1G 23G 13M 1.4G 24G", 1_100_000_000),
            ("", "23Gi 1,5Gi 21Gi 0B 26Mi 1.3Gi 22Gi", 3 << 29),
        ] {
            let log = read_as(columns, &format!("Mem: {row}\n")).unwrap();
            assert_eq!((sizes(&log), warnings(&log)), (vec![used], vec![]), "{row}");
        }
    }

    #[test]
    fn cache_is_not_in_use_in_old_releases() {
        for header in ["total used free shared buffers cached\n", ""] {
            let log = read(&format!("{header}Mem: 8000 7000 1000 0 500 4500\n"));
            assert_eq!(sizes(&log), [2000 << 20]);
        }
    }

    #[test]
    fn time_may_come_first_in_the_row() {
        assert_eq!(times(&read("00:00:07 Mem: 8Gi 1Gi 6Gi 0B 1Gi 7Gi\n")), [7 * SECOND]);
    }
}
