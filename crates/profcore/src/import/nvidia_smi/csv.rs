//! The CSV of `nvidia-smi --query-gpu` and `--query-compute-apps`, with any columns.

use rustc_hash::FxHashMap;

use crate::import::text::cells::{self, Separator, described};
use crate::import::text::command_line::{self, process_name};
use crate::import::text::headerless::{self, HeldRow};
use crate::import::text::lines::Line;
use crate::import::text::reader::{Context, Reader};
use crate::import::text::sampler::{Reading, Sampler, lost_digits};
use crate::import::text::timestamps::{self, Timestamp};
use crate::model::{Bytes, Code, Nanos, TextKind};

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

/// Calls a GPU by its index, unless a GPU with another exact id had that index first.
#[derive(Default)]
pub struct GpuNames {
    by_exact_id: FxHashMap<String, String>,
    /// The name of the GPU that last had each index.
    by_index: FxHashMap<String, String>,
}

impl GpuNames {
    pub fn name(&mut self, index: String, exact: &str) -> String {
        let unclaimed = if self.by_index.contains_key(&index) { exact } else { &index };
        let name = self.by_exact_id.entry(exact.into()).or_insert_with(|| unclaimed.into());
        self.by_index.insert(index, name.clone());
        name.clone()
    }

    /// The name of the GPU that last had `index`.
    pub fn latest(&self, index: &str) -> String {
        self.by_index.get(index).map_or(index, String::as_str).into()
    }
}

struct Header {
    separator: Separator,
    columns: Vec<(Column, u64)>,
    /// The column whose cells start with a launcher's prefix, as after a spreadsheet has saved them.
    prefixed: Option<usize>,
}

/// What a row says of a GPU, or of a process on one.
pub struct Row {
    /// The GPU's index, or else its UUID, bus id or serial number.
    pub gpu: Option<String>,
    pub subject: Subject,
    pub timestamp: Option<Timestamp>,
    pub bytes: Option<Bytes>,
    pub total: Option<Bytes>,
    /// The total less what the driver reserves, as far as the columns tell.
    pub capacity: Option<Bytes>,
}

#[derive(PartialEq)]
pub enum Subject {
    Gpu { model: Option<String> },
    Process { pid: Option<u64>, name: Option<String> },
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

    fn names_rows(&self) -> bool {
        [Column::Index, Column::Uuid, Column::Bus, Column::Serial, Column::Pid]
            .iter()
            .any(|&column| self.has(column))
    }

    /// A process's name may hold commas, so the columns after it are counted from the right.
    fn row(&self, cells: &[&str], names: &mut GpuNames) -> Result<Row, String> {
        let extra = cells.len().checked_sub(self.columns.len()).ok_or("too few columns")?;
        let wide = self
            .columns
            .iter()
            .rposition(|column| column.0 == Column::Name && self.has(Column::ProcessUsed));
        if wide.is_none() && cells[self.columns.len()..].iter().any(|cell| !cell.is_empty()) {
            return Err("too many columns".into());
        }
        let (mut bus, mut serial, mut host, mut model) = (None, None, None, None);
        let (mut timestamp, mut used, mut total) = (None, None, None);
        let (mut index, mut uuid, mut pid, mut name, mut free, mut reserved) =
            (None, None, None, None, None, None);
        for (at, &(column, unit)) in self.columns.iter().enumerate() {
            let mut cell = cells[at + if wide.is_some_and(|wide| at > wide) { extra } else { 0 }];
            if self.prefixed == Some(at)
                && let Some((rank, rest)) = cell.split_once(": ")
            {
                (host, cell) = (Some(rank), rest);
            }
            let bad = |what| format!("{} for {what}", described(cell));
            let bytes = || size(cell, unit).map(Some).ok_or_else(|| bad("a size"));
            match column {
                Column::Time if cells::is_missing(cell) => return Err(bad("a time")),
                _ if cells::is_missing(cell) => {}
                Column::Time => {
                    timestamp = Some(timestamps::timestamp(cell).ok_or_else(|| bad("a time"))?)
                }
                Column::Index => index = Some(cells::integer(cell).ok_or_else(|| bad("an index"))?),
                Column::Pid => pid = Some(cells::integer(cell).ok_or_else(|| bad("a process id"))?),
                Column::Uuid => uuid = Some(cell),
                Column::Bus => bus = Some(cell),
                Column::Serial => serial = Some(cell),
                Column::Host => host = Some(cell),
                Column::Model => model = Some(cell.to_owned()),
                Column::Name if Some(at) == wide => name = Some(cells[at..=at + extra].join(",")),
                Column::Name => name = Some(cell.to_owned()),
                Column::Used | Column::ProcessUsed => used = bytes()?,
                Column::Total => total = bytes()?,
                Column::Free => free = bytes()?,
                Column::Reserved => reserved = bytes()?,
                Column::Other => {}
            }
        }
        // Boards with two GPUs give both one serial number, and hosts repeat bus ids.
        let on_host = |id: String| host.map_or(id.clone(), |host| format!("{host}:{id}"));
        let exact = uuid.or(bus).or(serial);
        let gpu = match (index.map(|index| on_host(index.to_string())), exact) {
            (Some(index), Some(exact)) => {
                let is_shared = uuid.or(bus).is_none();
                let exact = if is_shared { format!("{exact}:{index}") } else { exact.into() };
                Some(names.name(index, &if uuid.is_some() { exact } else { on_host(exact) }))
            }
            (index, exact) => index.or(exact.map(|exact| on_host(exact.into()))),
        };

        // Where a driver counts its own share as used, used and free add up to the total.
        let unreserved = total.zip(reserved).map(|(total, reserved)| total - reserved);
        let capacity = unreserved
            .or(used.zip(free).map(|(used, free)| used + free))
            .filter(|&capacity| {
                capacity > Bytes::ZERO && total.is_none_or(|total| capacity < total)
            })
            .or(total);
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
}

impl Row {
    /// A row with no time and no total.
    pub fn of(gpu: String, subject: Subject, bytes: Option<Bytes>) -> Self {
        Self { gpu: Some(gpu), subject, timestamp: None, bytes, total: None, capacity: None }
    }

    fn id(&self) -> String {
        match &self.subject {
            Subject::Gpu { .. } => format!("gpu:{}", self.gpu.as_deref().unwrap_or("unknown")),
            Subject::Process { pid, .. } => {
                let gpu = self.gpu.as_ref().map(|gpu| format!("{gpu}:")).unwrap_or_default();
                format!("gpu:{gpu}pid:{}", pid_text(*pid))
            }
        }
    }

    /// Whether its size, as the last thing in a file with no last line end, has lost digits.
    pub fn is_cut(&self, sampler: &Sampler) -> bool {
        sampler.last(&self.id()).is_some_and(|(before, _)| lost_digits(before, self.bytes))
    }

    fn name(&self) -> Option<String> {
        let gpu = self.gpu.as_ref().map_or("GPU".into(), |gpu| {
            let length = if gpu.starts_with("GPU-") { 8 } else { 20 };
            format!(
                "GPU {}",
                gpu.trim_start_matches("GPU-").chars().take(length).collect::<String>()
            )
        });
        match &self.subject {
            Subject::Gpu { model: None } => Some(gpu),
            Subject::Gpu { model: Some(model) } => Some(format!("{gpu} ({})", model_name(model))),
            Subject::Process { pid, name } => name
                .as_ref()
                .map(|name| format!("{} (pid {}) on {gpu}", process_name(name), pid_text(*pid))),
        }
    }

    /// The reading of a row that has this `place`, from 1, among one sample's rows with its id.
    pub fn reading(&self, place: usize) -> Reading {
        let (id, name) = match place {
            1 => (self.id(), self.name()),
            _ => (
                format!("{}:{place}", self.id()),
                self.name().map(|name| format!("{name}, its row {place}")),
            ),
        };
        let kind = match self.subject {
            Subject::Gpu { .. } => TextKind::Gpu,
            Subject::Process { .. } => TextKind::GpuProcess,
        };
        let &Self { timestamp, bytes, capacity, .. } = self;
        Reading { id, name, kind, capacity, timestamp, bytes, virtual_bytes: None }
    }
}

/// The model in a cell. Rows with no header may have a process's command line there instead.
pub fn model_name(cell: &str) -> String {
    let is_model = cell.starts_with(|c: char| c.is_ascii_uppercase())
        && !cell.contains(['=', '/'])
        && !cell.contains(" -");
    if is_model { cell.into() } else { process_name(cell) }
}

/// A GPU's name without its model.
pub fn without_model(name: &str) -> &str {
    name.split_once(" (").map_or(name, |(gpu, _)| gpu)
}

/// The program in a process's name.
pub fn program(name: &str) -> &str {
    name.rsplit_once(" (pid ").map_or(name, |(program, _)| program)
}

fn pid_text(pid: Option<u64>) -> String {
    pid.map_or("unknown".into(), |pid| pid.to_string())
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
    is_given: bool,
    /// Whether the rows under this header have units.
    has_units: bool,
    /// For each process whose GPU is not named, its last row's time and place in that sample.
    last_rows: FxHashMap<Option<u64>, (Nanos, usize)>,
}

impl Reader for NvidiaSmi {
    fn name(&self) -> &'static str {
        "nvidia-smi"
    }

    fn offer(&mut self, line: Line, Context { last_date, out, .. }: &mut Context) -> bool {
        if let Some(header) = Header::parse(line.text) {
            if header.names_rows() {
                self.sampler.header(last_date.take());
            }
            (self.header, self.after_header) = (Some(header), true);
            (self.is_given, self.has_units) = (false, false);
            return true;
        }
        let Some(header) = &mut self.header else {
            if super::headerless::is_row(line.text) {
                self.headerless.push(HeldRow::new(line, last_date.take()));
            }
            return false;
        };
        if self.is_given {
            header.separator = cells::separator(line.text).unwrap_or(Separator::Comma);
        }
        if header.columns.len() == 1 && timestamps::date_line(line.text).is_some() {
            return false;
        }
        let (header, has_units) = (&*header, line.text.contains("iB"));
        let cells: Vec<_> = cells::split(line.text, header.separator).collect();
        let first = cells[0];
        let starts_as_row = match header.columns[0].0 {
            Column::Time => {
                first.starts_with(|c: char| c.is_ascii_digit())
                    && (cells.len() > 1 || line.unterminated)
            }
            _ if has_units && cells.len() == header.columns.len() => true,
            _ => cells.len() > 1 && (first.parse::<u32>().is_ok() || first.starts_with("GPU-")),
        };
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
                    let place = self.place(&row);
                    self.sampler.add(row.reading(place), last_date.take());
                } else {
                    let after_header = std::mem::take(&mut self.after_header);
                    self.unnamed.push(UnnamedRow { row, after_header, date: last_date.take() });
                }
            }
            Err(fault) if starts_as_row => out.skip(line, fault),
            Err(_) => return false,
        }
        true
    }

    fn finish(mut self: Box<Self>, context: &mut Context) -> bool {
        self.read_headerless(context);
        let gpus = count_gpus(&self.unnamed);
        for (at, UnnamedRow { row, date, .. }) in self.unnamed.into_iter().enumerate() {
            let gpu = matches!(row.subject, Subject::Gpu { .. }).then(|| (at % gpus).to_string());
            self.sampler.add(Row { gpu, ..row }.reading(1), date);
        }
        self.sampler.finish(context)
    }
}

impl NvidiaSmi {
    /// A reader that starts with the `columns` that the user named, if they are its own.
    pub fn new(columns: &[String]) -> Self {
        let header = Header::named(columns.iter().map(String::as_str), Separator::Comma);
        Self { header, is_given: true, ..Self::default() }
    }

    /// A process on several GPUs has a row for each, sooner after another than any next sample.
    fn place(&mut self, row: &Row) -> usize {
        const SAME_SAMPLE: Nanos = Nanos::millis(5);
        let (None, Subject::Process { pid, .. }, Some(Timestamp { time, .. })) =
            (&row.gpu, &row.subject, row.timestamp)
        else {
            return 1;
        };
        let last = self.last_rows.get(pid).filter(|(last, _)| time.distance(*last) <= SAME_SAMPLE);
        let place = last.map_or(1, |(_, place)| place + 1);
        self.last_rows.insert(*pid, (time, place));
        place
    }

    /// Reads the rows that no header came before, or else says that they need one.
    fn read_headerless(&mut self, context: &mut Context) {
        let rows = std::mem::take(&mut self.headerless);
        let Some(first) = rows.first().map(|row| Line { unterminated: false, ..row.line() }) else {
            return;
        };
        let is_alone = self.header.is_none() && context.columns.is_empty();
        match super::headerless::columns(headerless::whole(&rows)).filter(|_| is_alone) {
            Some(names) => {
                let what = format_args!("has no header, and is read as {}", names.join(","));
                context.out.remark(Code::AssumedColumns, first, what);
                self.header = Header::named(names.into_iter(), Separator::Comma);
                self.is_given = true;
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

/// How many GPUs take turns in rows that do not name theirs: as many as follow one header or
/// date, as make their models repeat, or as come in each cluster of timestamps.
fn count_gpus(rows: &[UnnamedRow]) -> usize {
    let times: Vec<_> =
        rows.iter().filter_map(|unnamed| Some(unnamed.row.timestamp?.time)).collect();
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
    let second_round = rows.iter().skip(1).position(|row| row.after_header || row.date.is_some());
    let differ = |count: usize| {
        rows.iter()
            .zip(rows.iter().skip(count))
            .any(|(a, b)| (&a.row.subject, a.row.total) != (&b.row.subject, b.row.total))
    };
    second_round
        .map(|at| at + 1)
        .filter(|&count| count <= 16)
        .or((2..=16).find(|&count| differ(1) && !differ(count)))
        .or((2..=16).find(clustered).filter(|_| times.len() > 4))
        .unwrap_or(1)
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
