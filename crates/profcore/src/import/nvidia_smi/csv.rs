//! The CSV of `nvidia-smi --query-gpu` and `--query-compute-apps`, with any columns.

use rustc_hash::FxHashMap;

use super::row::{GpuNames, Row, Subject};
use crate::import::text::cells::{self, Separator, misfit};
use crate::import::text::headerless::{self, HeldRow};
use crate::import::text::{Context, Line, Reader, Sampler, Timestamp, command_line, timestamps};
use crate::model::{Bytes, Code, Nanos};

#[derive(Clone, Copy, PartialEq)]
enum Column {
    Time,
    Index,
    Uuid,
    Bus,
    Serial,
    Host,
    Model,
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
        "uuid" | "gpu_uuid" => Column::Uuid,
        "pci.bus_id" | "gpu_bus_id" => Column::Bus,
        "serial" | "gpu_serial" => Column::Serial,
        "host" | "hostname" | "node" => Column::Host,
        "gpu_name" => Column::Model,
        "pid" => Column::Pid,
        "name" | "process_name" => Column::Name,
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

struct Header {
    separator: Separator,
    columns: Vec<(Column, u64)>,
    /// The column whose cells start with a launcher's prefix, as after a spreadsheet has saved
    /// them.
    prefixed: Option<usize>,
}

/// A row with no column for its GPU or process. Only the whole file tells whose it is.
struct UnnamedRow {
    row: Row,
    after_header: bool,
    date: Option<Timestamp>,
}

impl Header {
    /// The header that `line` is, if it has the columns to tell the memory in use.
    fn parse(line: &str) -> Option<Self> {
        let words = ["emory.", "_memory", "EMORY", "_Memory"];
        if memchr::memchr2(b'y', b'Y', line.as_bytes()).is_none()
            || !words.iter().any(|word| line.contains(word))
        {
            return None;
        }
        let separator = cells::separator(line).unwrap_or(Separator::Comma);
        Self::named(cells::split(line, separator), separator)
    }

    fn named<'a>(
        names: impl Iterator<Item = &'a str> + Clone,
        separator: Separator,
    ) -> Option<Self> {
        let prefixed = names.clone().position(|name| name.contains(": "));
        let columns =
            names.map(|name| column(name.split_once(": ").map_or(name, |(_, name)| name)));
        let header = Self { separator, columns: columns.collect(), prefixed };
        let has = |wanted| header.has(wanted);
        (has(Column::Used) || has(Column::ProcessUsed) || has(Column::Free) && has(Column::Total))
            .then_some(header)
    }

    fn has(&self, wanted: Column) -> bool {
        self.columns.iter().any(|column| column.0 == wanted)
    }

    /// Whether a column says which GPU or process a row is of.
    fn names_rows(&self) -> bool {
        [Column::Index, Column::Uuid, Column::Bus, Column::Serial, Column::Pid]
            .iter()
            .any(|&column| self.has(column))
    }

    /// The values in a row's `cells`, or what is wrong with them.
    ///
    /// A process's name may hold commas, so the columns after it are counted from the right.
    fn values<'a>(&self, cells: &[&'a str]) -> Result<Values<'a>, String> {
        let extra = cells.len().checked_sub(self.columns.len()).ok_or("too few columns")?;
        let is_process_name =
            |column: &(Column, u64)| column.0 == Column::Name && self.has(Column::ProcessUsed);
        let name_at = self.columns.iter().rposition(is_process_name);
        if name_at.is_none() && cells[self.columns.len()..].iter().any(|cell| !cell.is_empty()) {
            return Err("too many columns".into());
        }
        let mut values = Values::default();
        for (at, &(column, unit)) in self.columns.iter().enumerate() {
            let is_after_name = name_at.is_some_and(|name_at| at > name_at);
            let mut cell = cells[if is_after_name { at + extra } else { at }];
            if self.prefixed == Some(at)
                && let Some((rank, rest)) = cell.split_once(": ")
            {
                (values.host, cell) = (Some(rank), rest);
            }
            values.set(column, unit, cell).map_err(|what| misfit(cell, what))?;
            if name_at == Some(at) && !cells::is_missing(cell) {
                values.name = Some(cells[at..=at + extra].join(","));
            }
        }
        Ok(values)
    }

    fn row(&self, cells: &[&str], names: &mut GpuNames) -> Result<Row, String> {
        let values = self.values(cells)?;
        let (gpu, capacity) = (values.gpu(names), values.capacity());
        let Values { timestamp, model, pid, name, used, total, free, .. } = values;
        let (subject, bytes) = if self.has(Column::ProcessUsed) {
            let name = name.or((!self.has(Column::Name)).then(|| command_line::UNKNOWN.into()));
            (Subject::Process { pid, name }, used)
        } else if self.has(Column::Used) {
            (Subject::Gpu { model: model.or(name) }, used)
        } else {
            let taken = |(capacity, free): (Bytes, Bytes)| (capacity - free).max(Bytes::ZERO);
            (Subject::Gpu { model: model.or(name) }, capacity.zip(free).map(taken))
        };
        Ok(Row { gpu, subject, timestamp, bytes, total, capacity })
    }

    /// Whether a line that does not fit is a damaged row, and not some other output.
    fn is_damaged_row(&self, line: Line, cells: &[&str]) -> bool {
        let first = cells[0];
        match self.columns[0].0 {
            Column::Time => {
                first.starts_with(|c: char| c.is_ascii_digit())
                    && (cells.len() > 1 || line.unterminated)
            }
            _ if line.text.contains("iB") && cells.len() == self.columns.len() => true,
            _ => cells.len() > 1 && (first.parse::<u32>().is_ok() || first.starts_with("GPU-")),
        }
    }
}

/// The values of one row, with a field for each [`Column`].
#[derive(Default)]
struct Values<'a> {
    timestamp: Option<Timestamp>,
    index: Option<u64>,
    uuid: Option<&'a str>,
    bus: Option<&'a str>,
    serial: Option<&'a str>,
    host: Option<&'a str>,
    model: Option<String>,
    pid: Option<u64>,
    name: Option<String>,
    used: Option<Bytes>,
    total: Option<Bytes>,
    free: Option<Bytes>,
    reserved: Option<Bytes>,
}

impl<'a> Values<'a> {
    /// Takes the value in `cell`, or says what the column should have held.
    fn set(&mut self, column: Column, unit: u64, cell: &'a str) -> Result<(), &'static str> {
        let bytes = || size(cell, unit).map(Some).ok_or("a size");
        match column {
            Column::Time if cells::is_missing(cell) => return Err("a time"),
            _ if cells::is_missing(cell) => {}
            Column::Time => self.timestamp = Some(timestamps::timestamp(cell).ok_or("a time")?),
            Column::Index => self.index = Some(cells::integer(cell).ok_or("an index")?),
            Column::Pid => self.pid = Some(cells::integer(cell).ok_or("a process id")?),
            Column::Uuid => self.uuid = Some(cell),
            Column::Bus => self.bus = Some(cell),
            Column::Serial => self.serial = Some(cell),
            Column::Host => self.host = Some(cell),
            Column::Model => self.model = Some(cell.into()),
            Column::Name => self.name = Some(cell.into()),
            Column::Used | Column::ProcessUsed => self.used = bytes()?,
            Column::Total => self.total = bytes()?,
            Column::Free => self.free = bytes()?,
            Column::Reserved => self.reserved = bytes()?,
            Column::Other => {}
        }
        Ok(())
    }

    /// The name of the row's GPU. Only a UUID is unique by itself: hosts repeat bus ids, and a
    /// board with two GPUs gives both one serial number.
    fn gpu(&self, names: &mut GpuNames) -> Option<String> {
        let on_host = |id: &str| self.host.map_or(id.into(), |host| format!("{host}:{id}"));
        let Some(index) = self.index.map(|index| on_host(&index.to_string())) else {
            return self.uuid.or(self.bus).or(self.serial).map(on_host);
        };
        let exact = match (self.uuid, self.bus, self.serial) {
            (Some(uuid), ..) => uuid.into(),
            (_, Some(bus), _) => on_host(bus),
            (.., Some(serial)) => on_host(&format!("{serial}:{index}")),
            _ => return Some(index),
        };
        Some(names.name(index, &exact))
    }

    /// The bytes that programs can use, which is the total less what the driver reserves. Where a
    /// driver counts its own share as used, used and free add up to the total.
    fn capacity(&self) -> Option<Bytes> {
        let unreserved = self.total.zip(self.reserved).map(|(total, reserved)| total - reserved);
        let usable = unreserved.or(self.used.zip(self.free).map(|(used, free)| used + free));
        let is_plausible =
            |&usable: &Bytes| usable > Bytes::ZERO && self.total.is_none_or(|total| usable < total);
        usable.filter(is_plausible).or(self.total)
    }
}

#[derive(Default)]
pub struct NvidiaSmi {
    header: Option<Header>,
    sampler: Sampler,
    unnamed: Vec<UnnamedRow>,
    headerless: Vec<HeldRow>,
    after_header: bool,
    names: GpuNames,
    /// Whether the header came from the user, so that only rows show the separator.
    is_from_user: bool,
    /// Whether the rows under this header have units.
    has_units: bool,
    /// For each process whose GPU is not named, its last row's time and occurrence.
    last_rows: FxHashMap<Option<u64>, (Nanos, usize)>,
}

impl Reader for NvidiaSmi {
    fn offer(&mut self, line: Line, Context { last_date, out, .. }: &mut Context) -> bool {
        if let Some(header) = Header::parse(line.text) {
            if header.names_rows() {
                self.sampler.header(last_date.take());
            }
            (self.header, self.after_header) = (Some(header), true);
            (self.is_from_user, self.has_units) = (false, false);
            return true;
        }
        let Some(header) = &mut self.header else {
            if super::headerless::is_row(line.text) {
                self.headerless.push(HeldRow::new(line, last_date.take()));
            }
            return false;
        };
        if self.is_from_user {
            header.separator = cells::separator(line.text).unwrap_or(Separator::Comma);
        }
        if header.columns.len() == 1 && timestamps::date_line(line.text).is_some() {
            return false;
        }
        let (header, has_units) = (&*header, line.text.contains("iB"));
        let cells: Vec<_> = cells::split(line.text, header.separator).collect();
        let names_rows = header.names_rows();
        match header.row(&cells, &mut self.names) {
            Ok(row)
                if line.unterminated && !line.text.ends_with("iB") && row.is_cut(&self.sampler) =>
            {
                out.skip_cut(line)
            }
            Ok(_) if cells.iter().all(|cell| cell.is_empty()) => {}
            Ok(row) if self.has_units && !has_units && row.bytes.is_some() => {
                out.skip(line, "a size with no unit, unlike the rows before it")
            }
            // A job's own line that starts with a tag, such as `[info]`, reads as a missing value.
            Ok(row)
                if row.bytes.is_none()
                    && line.text.starts_with('[')
                    && !line.text.ends_with(']') =>
            {
                return false;
            }
            Ok(row) => {
                out.records += 1;
                self.has_units |= has_units;
                if names_rows {
                    let occurrence = self.occurrence(&row);
                    self.sampler.add(row.reading(occurrence), last_date.take());
                } else {
                    let after_header = std::mem::take(&mut self.after_header);
                    self.unnamed.push(UnnamedRow { row, after_header, date: last_date.take() });
                }
            }
            Err(fault) if header.is_damaged_row(line, &cells) => out.skip(line, fault),
            Err(_) => return false,
        }
        true
    }

    fn finish(mut self: Box<Self>, context: &mut Context) {
        self.read_headerless(context);
        let gpus = count_gpus(&self.unnamed);
        for (at, UnnamedRow { row, date, .. }) in self.unnamed.into_iter().enumerate() {
            let gpu = matches!(row.subject, Subject::Gpu { .. }).then(|| (at % gpus).to_string());
            self.sampler.add(Row { gpu, ..row }.reading(1), date);
        }
        self.sampler.finish("nvidia-smi", context)
    }
}

impl NvidiaSmi {
    /// A reader that starts with the `columns` that the user named, if they are its own.
    pub fn new(columns: &[String]) -> Self {
        let header = Header::named(columns.iter().map(String::as_str), Separator::Comma);
        Self { header, is_from_user: true, ..Self::default() }
    }

    /// Counts the rows that `row`'s process has had in this round. A process on several GPUs has a
    /// row for each. If no column names the GPU, only their close timestamps show that.
    fn occurrence(&mut self, row: &Row) -> usize {
        const SAME_SAMPLE: Nanos = Nanos::millis(5);
        let (None, Subject::Process { pid, .. }, Some(Timestamp { time, .. })) =
            (&row.gpu, &row.subject, row.timestamp)
        else {
            return 1;
        };
        let last = self.last_rows.get(pid).filter(|(last, _)| time.distance(*last) <= SAME_SAMPLE);
        let occurrence = last.map_or(1, |(_, occurrence)| occurrence + 1);
        self.last_rows.insert(*pid, (time, occurrence));
        occurrence
    }

    /// Reads the rows that no header came before, or else says that they need one.
    fn read_headerless(&mut self, context: &mut Context) {
        let rows = std::mem::take(&mut self.headerless);
        let Some(first) = rows.first().map(|row| Line { unterminated: false, ..row.line() }) else {
            return;
        };
        if context.is_job_output && !rows.iter().any(|row| super::headerless::is_marked(&row.text))
        {
            return;
        }
        let is_alone = self.header.is_none() && context.columns.is_empty();
        match super::headerless::columns(headerless::whole(&rows)).filter(|_| is_alone) {
            Some(names) => {
                let what = format_args!("has no header, and is read as {}", names.join(","));
                context.out.warn(Code::AssumedColumns, first, what);
                self.header = Header::named(names.into_iter(), Separator::Comma);
                self.is_from_user = true;
                headerless::replay(&rows, self, context);
            }
            None if rows.len() >= 3 || super::headerless::is_stamped(first.text) => {
                let fix = "name the columns, as in --columns timestamp,index,memory.used";
                context.out.skip(first, format_args!("no header before it; {fix}"));
            }
            None => {}
        }
    }
}

/// How many GPUs take turns in rows that do not say which GPU they are of.
///
/// `nvidia-smi` prints one row for each GPU in every round, always in the same order. The length of
/// a round shows in the rows between two headers or dates, or else in the period with which the
/// models repeat, or else in the bursts of timestamps.
fn count_gpus(rows: &[UnnamedRow]) -> usize {
    const MOST_GPUS: usize = 16;
    let second_round = rows.iter().skip(1).position(|row| row.after_header || row.date.is_some());
    let repeats = |period: usize| {
        let mut pairs = rows.iter().zip(rows.iter().skip(period));
        pairs.all(|(a, b)| (&a.row.subject, a.row.total) == (&b.row.subject, b.row.total))
    };
    let times: Vec<_> = rows.iter().filter_map(|row| Some(row.row.timestamp?.time)).collect();
    (second_round.map(|at| at + 1).filter(|&count| count <= MOST_GPUS))
        .or_else(|| (2..=MOST_GPUS).find(|&count| !repeats(1) && repeats(count)))
        .or_else(|| (2..=MOST_GPUS).find(|&count| comes_in_bursts(&times, count)))
        .unwrap_or(1)
}

/// Whether `times` come in bursts of `count`, with far longer gaps between bursts than inside them.
fn comes_in_bursts(times: &[Nanos], count: usize) -> bool {
    let gaps = || times.windows(2).map(|pair| pair[1] - pair[0]).zip(1..);
    let inside = gaps().filter(|(_, next)| next % count != 0).map(|(gap, _)| gap).max();
    let between = gaps().filter(|(_, next)| next % count == 0).map(|(gap, _)| gap).min();
    times.len() > 4 && inside.zip(between).is_some_and(|(inside, between)| inside < between / 4)
}

#[cfg(test)]
mod tests {
    use crate::import::text::testing::{memories, read, sizes};

    #[test]
    fn unit_comes_from_the_cell_or_else_the_heading() {
        assert_eq!(sizes(&read("index, memory.used [KiB]\n0, 3\n0, 2 GiB\n")), [3 << 10, 2 << 30]);
    }

    #[test]
    fn used_is_the_total_less_free_and_reserved() {
        let log = read("index, memory.total, memory.free, memory.reserved\n0, 100, 60, 10\n");
        assert_eq!(sizes(&log), [30 << 20]);
    }

    #[test]
    fn gpus_are_told_apart_by_their_most_exact_id() {
        let log = read("index, uuid, memory.used\n0, GPU-a, 1\n0, GPU-b, 2\n1, GPU-a, 3\n");
        assert_eq!(memories(&log), [("gpu:0", "GPU 0"), ("gpu:GPU-b", "GPU b")]);
        assert_eq!(sizes(&log), [1 << 20, 3 << 20, 2 << 20]);
    }

    #[test]
    fn prefix_inside_a_cell_still_tells_hosts_apart() {
        let log = read("memory.used, 0: index\n1, 0: 0\n2, 1: 0\n");
        assert_eq!(memories(&log), [("gpu:0:0", "GPU 0:0"), ("gpu:1:0", "GPU 1:0")]);
    }

    #[test]
    fn model_is_no_name_of_a_process() {
        let log = read("pid, name, gpu_name, used_memory\n700, app, NVIDIA A40, 5 MiB\n");
        assert_eq!(memories(&log), [("gpu:pid:700", "app (pid 700) on GPU")]);
    }

    #[test]
    fn process_name_may_hold_commas() {
        let log = read("pid, process_name, used_memory\n700, /bin/a,b, 5 MiB\n");
        assert_eq!(memories(&log), [("gpu:pid:700", "a (pid 700) on GPU")]);
        assert_eq!(sizes(&log), [5 << 20]);
    }

    #[test]
    fn process_on_two_gpus_has_two_series() {
        let log = read(
            "timestamp, pid, used_memory\n\
        10:00:00.000, 700, 1\n10:00:00.001, 700, 2\n\
        10:00:01.000, 700, 3\n10:00:01.001, 700, 4\n",
        );
        assert_eq!(memories(&log)[1], ("gpu:pid:700:2", "process (pid 700) on GPU, its row 2"));
        assert_eq!(sizes(&log), [1 << 20, 3 << 20, 2 << 20, 4 << 20]);
    }

    #[test]
    fn gpus_without_an_index_are_told_apart_by_their_models() {
        let log = read("name, memory.used\nA100, 1\nT4, 2\nA100, 3\nT4, 4\n");
        assert_eq!(memories(&log), [("gpu:0", "GPU 0 (A100)"), ("gpu:1", "GPU 1 (T4)")]);
        assert_eq!(sizes(&log), [1 << 20, 3 << 20, 2 << 20, 4 << 20]);
    }
}
