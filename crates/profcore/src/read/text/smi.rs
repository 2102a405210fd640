//! The CSV of `nvidia-smi --query-gpu` and `--query-compute-apps`, with any columns.

use rustc_hash::FxHashMap;

use super::cells::{self, quoted};
use super::clock::{self, Stamp};
use super::lines::Line;
use super::sampler::{Reading, Sampler, lost_digits};
use super::sheet::Sheet;
use crate::model::{Bytes, Code, Nanos};

#[derive(Clone, Copy, PartialEq)]
enum Column {
    Time,
    Index,
    Uuid,
    Pid,
    Name,
    Used,
    ProcessUsed,
    Total,
    Free,
    Reserved,
    Other,
}

const MIB: u64 = 1 << 20;

fn unit(name: &str) -> Option<u64> {
    let power =
        ["B", "KiB", "MiB", "GiB"].iter().position(|unit| name.eq_ignore_ascii_case(unit))?;
    Some(1 << (10 * power))
}

/// A heading's column, and the unit that it names.
fn column(heading: &str) -> (Column, u64) {
    let (name, rest) = heading.split_once('[').unwrap_or((heading, ""));
    let column = match name.trim().to_ascii_lowercase().as_str() {
        "timestamp" => Column::Time,
        "index" => Column::Index,
        "uuid" | "gpu_uuid" | "pci.bus_id" | "gpu_bus_id" | "serial" | "gpu_serial" => Column::Uuid,
        "pid" => Column::Pid,
        "name" | "process_name" | "gpu_name" => Column::Name,
        "memory.used" => Column::Used,
        "used_gpu_memory" | "used_memory" => Column::ProcessUsed,
        "memory.total" => Column::Total,
        "memory.free" => Column::Free,
        "memory.reserved" => Column::Reserved,
        _ => Column::Other,
    };
    (column, unit(rest.trim_end_matches(']')).unwrap_or(MIB))
}

fn size(cell: &str, otherwise: u64) -> Option<Bytes> {
    let number = cell.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = if number.len() == cell.len() { otherwise } else { unit(&cell[number.len()..])? };
    cells::bytes(cells::integer(number.trim())?, unit)
}

/// The columns of a row printed with `noheader`, where its values tell.
fn implied(cells: &[&str]) -> Option<Vec<(Column, u64)>> {
    let mebibytes = |cell: &str| size(cell, MIB).filter(|_| cell.ends_with(" MiB"));
    let sizes: Vec<_> = cells.iter().filter_map(|cell| mebibytes(cell)).collect();
    let most = *sizes.iter().max().filter(|_| sizes.len() <= 2)?;
    let process = sizes.len() == 1
        && cells.iter().any(|cell| cell.parse::<u32>().is_ok_and(|number| number >= 64));
    let column = |cell: &&str| match (mebibytes(cell), cell.parse::<u32>()) {
        (Some(_), _) if process => Some(Column::ProcessUsed),
        (Some(bytes), _) => {
            Some(if sizes.len() == 2 && bytes == most { Column::Total } else { Column::Used })
        }
        (_, Ok(number)) => Some(if number >= 64 { Column::Pid } else { Column::Index }),
        _ if clock::stamp(cell).is_some() => Some(Column::Time),
        _ if cell.starts_with("GPU-") => Some(Column::Uuid),
        _ if cell.ends_with(['%', 'W']) || cells::is_missing(cell) => Some(Column::Other),
        _ => (cell.len() < 200 && !cell.contains([':', '='])).then_some(Column::Name),
    };
    let columns: Vec<_> =
        cells.iter().map(|cell| Some((column(cell)?, MIB))).collect::<Option<_>>()?;
    (columns.iter().filter(|column| column.0 == Column::Name).count() <= 1
        && columns[0].0 != Column::Name)
        .then_some(columns)
}

#[derive(Default)]
pub struct Smi {
    separator: u8,
    columns: Vec<(Column, u64)>,
    sampler: Sampler,
    /// Rows that do not say which GPU they are of, each with the header and date before it.
    nameless: Vec<(Reading, bool, Option<Stamp>)>,
    after_header: bool,
    /// For each process whose GPU is not named, its last row's time and place in that sample.
    last_rows: FxHashMap<String, (Nanos, usize)>,
}

impl Smi {
    fn has(&self, wanted: Column) -> bool {
        self.columns.iter().any(|column| column.0 == wanted)
    }

    fn is_nameless(&self) -> bool {
        ![Column::Index, Column::Uuid, Column::Pid].iter().any(|&column| self.has(column))
    }

    fn take_header(&mut self, line: Line, sheet: &mut Sheet) -> bool {
        let separator = cells::separator(line.text).unwrap_or(b',');
        let cells = || cells::split(line.text, separator);
        if ["memory", "Memory", "MEMORY"].iter().any(|word| line.text.contains(word)) {
            let columns: Vec<_> = cells().map(column).collect();
            let has = |wanted| columns.iter().any(|column| column.0 == wanted);
            if has(Column::Used)
                || has(Column::ProcessUsed)
                || has(Column::Free) && has(Column::Total)
            {
                (self.separator, self.columns) = (separator, columns);
                return true;
            }
        }
        if self.columns.is_empty()
            && line.text.contains(" MiB")
            && sheet.records == 0
            && line.number < 10
            && let Some(columns) = implied(&cells().collect::<Vec<_>>())
        {
            sheet.remark(
                Code::AssumedColumns,
                line,
                "is read as nvidia-smi's memory used and, if it has a larger size, the total",
            );
            (self.separator, self.columns) = (separator, columns);
        }
        false
    }

    pub fn take(&mut self, line: Line, date: &mut Option<Stamp>, sheet: &mut Sheet) -> bool {
        if self.take_header(line, sheet) {
            self.after_header = true;
            if !self.is_nameless() {
                self.sampler.header(date.take());
            }
            return true;
        } else if self.columns.is_empty() {
            if line.number < 10
                && line
                    .text
                    .split_once(", ")
                    .is_some_and(|(time, _)| time.len() == 23 && clock::stamp(time).is_some())
            {
                sheet.skip(line, "no header before it; run nvidia-smi without noheader");
            }
            return false;
        }
        let cells: Vec<_> = cells::split(line.text, self.separator).collect();
        let (first, column) = (cells[0], self.columns[0].0);
        let starts_as_row = match column {
            Column::Time => {
                first.starts_with(|c: char| c.is_ascii_digit()) && (cells.len() > 1 || line.open)
            }
            _ => cells.len() > 1 && (first.parse::<u32>().is_ok() || first.starts_with("GPU-")),
        };
        match self.reading(&cells) {
            Ok(reading) if line.open && !line.text.ends_with("iB") && self.is_cut(&reading) => {
                sheet.skip(line, "")
            }
            Ok(reading) if reading.bytes.is_none() && cells.iter().all(|cell| cell.is_empty()) => {}
            Ok(reading) => {
                sheet.records += 1;
                if self.is_nameless() {
                    self.nameless.push((
                        reading,
                        std::mem::take(&mut self.after_header),
                        date.take(),
                    ));
                } else {
                    self.sampler.date(date.take());
                    let reading = self.told_apart(reading);
                    self.sampler.add(reading);
                }
            }
            Err(fault) if starts_as_row => sheet.skip(line, fault),
            Err(_) => return false,
        }
        true
    }

    /// A process on several GPUs has a row for each, sooner after another than any next sample.
    fn told_apart(&mut self, mut reading: Reading) -> Reading {
        const SAME_SAMPLE: Nanos = 5_000_000;
        if let Some((_, time)) = reading.stamp.filter(|_| reading.id.starts_with("gpu:pid:")) {
            let last = self.last_rows.entry(reading.id.clone()).or_insert((Nanos::MIN, 0));
            *last =
                (time, if time.abs_diff(last.0) <= SAME_SAMPLE as u64 { last.1 + 1 } else { 1 });
            if last.1 > 1 {
                reading.id += &format!(":{}", last.1);
                reading.name = reading.name.map(|name| format!("{name}, its row {}", last.1));
            }
        }
        reading
    }

    fn is_cut(&self, reading: &Reading) -> bool {
        lost_digits(self.sampler.last(&reading.id).unwrap_or_default().0, reading.bytes)
    }

    /// A process's name may hold commas, so the columns after it are counted from the right.
    fn reading(&self, cells: &[&str]) -> Result<Reading, String> {
        let extra = cells.len().checked_sub(self.columns.len()).ok_or("too few columns")?;
        let wide = self
            .columns
            .iter()
            .rposition(|column| column.0 == Column::Name && self.has(Column::ProcessUsed));
        let mut reading = Reading { kind: "gpu", ..Reading::default() };
        let (mut index, mut uuid, mut pid, mut name, mut free, mut reserved) =
            (None, None, None, None, None, None);
        for (at, &(column, unit)) in self.columns.iter().enumerate() {
            let cell = cells[at + if wide.is_some_and(|wide| at > wide) { extra } else { 0 }];
            let bad = |what| format!("{} for {what}", quoted(cell));
            let bytes = || size(cell, unit).map(Some).ok_or_else(|| bad("a size"));
            match column {
                Column::Time if cells::is_missing(cell) => return Err(bad("a time")),
                _ if cells::is_missing(cell) => {}
                Column::Time => {
                    reading.stamp = Some(clock::stamp(cell).ok_or_else(|| bad("a time"))?)
                }
                Column::Index => index = Some(cells::integer(cell).ok_or_else(|| bad("an index"))?),
                Column::Pid => pid = Some(cells::integer(cell).ok_or_else(|| bad("a process id"))?),
                Column::Uuid => uuid = uuid.or(Some(cell)),
                Column::Name if Some(at) == wide => name = Some(cells[at..=at + extra].join(",")),
                Column::Name => name = Some(cell.to_owned()),
                Column::Used | Column::ProcessUsed => reading.bytes = bytes()?,
                Column::Total => reading.capacity = bytes()?,
                Column::Free => free = bytes()?,
                Column::Reserved => reserved = bytes()?,
                Column::Other => {}
            }
        }
        let gpu = index.map(|index| index.to_string()).or(uuid.map(str::to_owned));
        let short = |gpu: &String| {
            gpu.trim_start_matches("GPU-")
                .chars()
                .take(if gpu.starts_with("GPU-") { 8 } else { 20 })
                .collect::<String>()
        };
        if self.has(Column::ProcessUsed) {
            let pid = pid.map_or("unknown".into(), |pid| pid.to_string());
            let on = gpu.as_ref().map(|gpu| format!(" {}", short(gpu))).unwrap_or_default();
            reading.kind = "gpu_process";
            reading.id = format!("gpu:{}pid:{pid}", gpu.map(|gpu| gpu + ":").unwrap_or_default());
            let name = name.or((!self.has(Column::Name)).then(|| "process".into()));
            reading.name = name.map(|name| {
                format!("{} (pid {pid}) on GPU{on}", name.rsplit('/').next().unwrap_or(&name))
            });
            return Ok(reading);
        } else if !self.has(Column::Used) {
            reading.bytes = reading
                .capacity
                .zip(free)
                .map(|(total, free)| (total - free - reserved.unwrap_or(0)).max(0));
        }
        let model = name.map(|name| format!(" ({name})")).unwrap_or_default();
        reading.id = format!("gpu:{}", gpu.as_deref().unwrap_or("unknown"));
        reading.name = Some(gpu.map_or(model.clone(), |gpu| format!("GPU {}{model}", short(&gpu))));
        Ok(reading)
    }

    /// How many GPUs take turns in rows that do not name theirs: as many as follow one header or
    /// date, as make their models repeat, or as come in each cluster of timestamps.
    fn turns(&self) -> usize {
        let times: Vec<_> = self.nameless.iter().filter_map(|row| Some(row.0.stamp?.1)).collect();
        let clustered = |&count: &usize| {
            let gaps = |within: bool| {
                times
                    .windows(2)
                    .enumerate()
                    .filter(move |(at, _)| ((at + 1) % count != 0) == within)
                    .map(|(_, pair)| pair[1] - pair[0])
            };
            gaps(true)
                .max()
                .zip(gaps(false).min())
                .is_some_and(|(within, between)| within < between / 4)
        };
        let second_round = self.nameless.iter().skip(1).position(|row| row.1 || row.2.is_some());
        let differ = |count: usize| {
            self.nameless
                .iter()
                .zip(&self.nameless[count.min(self.nameless.len())..])
                .any(|(a, b)| (&a.0.name, a.0.capacity) != (&b.0.name, b.0.capacity))
        };
        second_round
            .map(|at| at + 1)
            .filter(|&count| count <= 16)
            .or((2..=16).find(|&count| differ(1) && !differ(count)))
            .or((2..=16).find(clustered).filter(|_| times.len() > 4))
            .unwrap_or(1)
    }

    /// Whether the file held any row.
    pub fn finish(mut self, date: Option<Stamp>, sheet: &mut Sheet) -> bool {
        let turns = self.turns();
        for (at, (mut reading, _, date)) in self.nameless.into_iter().enumerate() {
            if reading.kind == "gpu" {
                reading.id = format!("gpu:{}", at % turns);
                reading.name = reading.name.map(|model| format!("GPU {}{model}", at % turns));
            }
            self.sampler.date(date);
            self.sampler.add(reading);
        }
        self.sampler.finish(date, sheet)
    }
}
