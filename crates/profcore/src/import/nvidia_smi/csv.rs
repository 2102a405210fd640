//! The CSV of `nvidia-smi --query-gpu` and `--query-compute-apps`, with any columns.
//!
//! Its cells are read as those of any [`table`](crate::import::table). What is its own is to tell
//! whose row each one is, since users often leave the GPU's index out of the query.

use rustc_hash::FxHashMap;

use super::row::{GpuNames, Row, Subject};
use crate::import::table::header::{Column, Header, Meaning, Tool, Unit};
use crate::import::table::row::Row as Cells;
use crate::import::text::cells::{self, Separator, misfit};
use crate::import::text::headerless::{self, HeldRow};
use crate::import::text::{Context, Line, Reader, Sampler, Timestamp, command_line, timestamps};
use crate::model::{Bytes, Code, Nanos};

/// The column of a heading. A size is in MiB unless the heading or the cell says otherwise.
fn column(heading: &str) -> Column {
    let heading = heading.split_once(": ").map_or(heading, |(_, name)| name).to_ascii_lowercase();
    let (name, unit) = heading.split_once('[').unwrap_or((&heading, ""));
    let meaning = match name.trim() {
        "timestamp" => return Column { meaning: Meaning::Time, unit: None },
        "index" => Meaning::Device,
        "uuid" | "gpu_uuid" => Meaning::Uuid,
        "pci.bus_id" | "gpu_bus_id" => Meaning::Bus,
        "serial" | "gpu_serial" => Meaning::Serial,
        "host" | "hostname" | "node" => Meaning::Host,
        "gpu_name" => Meaning::Model,
        "pid" => Meaning::Pid,
        "name" | "process_name" => Meaning::Command,
        "memory.used" => Meaning::GpuUsed,
        "used_gpu_memory" | "used_memory" => Meaning::ProcessOnGpu,
        "memory.total" => Meaning::GpuTotal,
        "memory.free" => Meaning::Free,
        "memory.reserved" => Meaning::Reserved,
        _ => Meaning::Other,
    };
    let unit = Unit::of_size(unit.trim_end_matches(']')).or(Some(Unit::exactly(1 << 20)));
    Column { meaning, unit }
}

/// The header of a query.
struct Query {
    header: Header,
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

impl Query {
    /// The header that `line` is, if it has any size.
    fn parse(line: &str) -> Option<Self> {
        let words = ["emory.", "_memory", "EMORY", "_Memory"];
        if memchr::memchr2(b'y', b'Y', line.as_bytes()).is_none()
            || !words.iter().any(|word| line.contains(word))
        {
            return None;
        }
        let separator = cells::separator(line).unwrap_or(Separator::Comma);
        Some(Self::named(cells::split(line, separator), Some(separator)))
            .filter(|it| it.tells_use() || it.has(Meaning::GpuTotal) || it.has(Meaning::Free))
    }

    /// With no `separator`, each row shows its own.
    fn named<'a>(
        names: impl Iterator<Item = &'a str> + Clone,
        separator: Option<Separator>,
    ) -> Self {
        let prefixed = names.clone().position(|name| name.contains(": "));
        let (columns, is_stated) = (names.map(column).collect(), separator.is_none());
        Self { header: Header { tool: Tool::NvidiaSmi, columns, separator, is_stated }, prefixed }
    }

    fn has(&self, wanted: Meaning) -> bool {
        self.header.find(wanted).is_some()
    }

    /// Whether it has the columns to tell the memory in use.
    fn tells_use(&self) -> bool {
        let has = |wanted| self.has(wanted);
        has(Meaning::GpuUsed)
            || has(Meaning::ProcessOnGpu)
            || has(Meaning::Free) && has(Meaning::GpuTotal)
    }

    /// Whether a column says which GPU or process a row is of.
    fn names_rows(&self) -> bool {
        let ids = [Meaning::Device, Meaning::Uuid, Meaning::Bus, Meaning::Serial, Meaning::Pid];
        ids.into_iter().any(|id| self.has(id))
    }

    fn split<'a>(&self, line: &'a str) -> Vec<&'a str> {
        let separator = self.header.separator.or_else(|| cells::separator(line));
        cells::split(line, separator.unwrap_or(Separator::Comma)).collect()
    }

    /// The row in `cells`, or what is wrong with it.
    fn row(&self, mut cells: Vec<&str>, names: &mut GpuNames) -> Result<Row, String> {
        let (columns, is_process) = (&self.header.columns, self.has(Meaning::ProcessOnGpu));
        let extra = cells.len().checked_sub(columns.len()).ok_or("too few columns")?;
        let name_at = columns.iter().rposition(|it| it.meaning == Meaning::Command);
        let mut name = None;
        match name_at.filter(|_| is_process) {
            // A process's name may hold commas, so the columns after it are counted from the right.
            Some(at) => {
                name = (!cells::is_missing(cells[at])).then(|| cells[at..=at + extra].join(","));
                cells.drain(at + 1..=at + extra);
            }
            None if cells[columns.len()..].iter().all(|cell| cell.is_empty()) => {}
            None => return Err("too many columns".into()),
        }
        let mut rank = None;
        if let Some(at) = self.prefixed
            && let Some((prefix, rest)) = cells[at].split_once(": ")
        {
            (rank, cells[at]) = (Some(prefix), rest);
        }
        let mut cells = Cells::new(&self.header, &cells);
        let (timestamp, gpu, pid) = (cells.time()?, gpu(&cells, rank, names)?, cells.pid()?);
        let used = cells.size(if is_process { Meaning::ProcessOnGpu } else { Meaning::GpuUsed })?;
        let (total, free) = (cells.size(Meaning::GpuTotal)?, cells.size(Meaning::Free)?);
        let capacity = capacity(total, cells.size(Meaning::Reserved)?, used.zip(free));
        let model = cells.cell(Meaning::Model).or(cells.cell(Meaning::Command)).map(String::from);
        let (subject, bytes) = if is_process {
            let name = name.or(name_at.is_none().then(|| command_line::UNKNOWN.into()));
            (Subject::Process { pid, name }, used)
        } else if self.has(Meaning::GpuUsed) {
            (Subject::Gpu { model }, used)
        } else {
            let taken = |(capacity, free): (Bytes, Bytes)| (capacity - free).max(Bytes::ZERO);
            (Subject::Gpu { model }, capacity.zip(free).map(taken))
        };
        Ok(Row { gpu, subject, timestamp, bytes, total, capacity })
    }

    /// Whether a line that does not fit is a damaged row, and not some other output.
    fn is_damaged_row(&self, line: Line) -> bool {
        let (cells, columns) = (self.split(line.text), &self.header.columns);
        let first = cells[0];
        match columns[0].meaning {
            Meaning::Time => {
                first.starts_with(|c: char| c.is_ascii_digit())
                    && (cells.len() > 1 || line.unterminated)
            }
            _ if line.text.contains("iB") && cells.len() == columns.len() => true,
            _ => cells.len() > 1 && (first.parse::<u32>().is_ok() || first.starts_with("GPU-")),
        }
    }
}

/// The name of a row's GPU. Only a UUID is unique by itself: hosts repeat bus ids, and a board with
/// two GPUs gives both one serial number.
fn gpu(row: &Cells, rank: Option<&str>, names: &mut GpuNames) -> Result<Option<String>, String> {
    let host = row.cell(Meaning::Host).or(rank);
    let on_host = |id: &str| host.map_or(id.into(), |host| format!("{host}:{id}"));
    let [index, uuid, bus, serial] =
        [Meaning::Device, Meaning::Uuid, Meaning::Bus, Meaning::Serial].map(|id| row.cell(id));
    let Some(index) = index else { return Ok(uuid.or(bus).or(serial).map(on_host)) };
    let index = cells::integer(index).ok_or_else(|| misfit(index, "an index"))?;
    let index = on_host(&index.to_string());
    let exact = match (uuid, bus, serial) {
        (Some(uuid), ..) => uuid.into(),
        (_, Some(bus), _) => on_host(bus),
        (.., Some(serial)) => on_host(&format!("{serial}:{index}")),
        _ => return Ok(Some(index)),
    };
    Ok(Some(names.name(index, &exact)))
}

/// The bytes that programs can use, which is the total less what the driver reserves. Where a
/// driver counts its own share as used, used and free add up to the total.
fn capacity(
    total: Option<Bytes>,
    reserved: Option<Bytes>,
    used_and_free: Option<(Bytes, Bytes)>,
) -> Option<Bytes> {
    let unreserved = total.zip(reserved).map(|(total, reserved)| total - reserved);
    let usable = unreserved.or(used_and_free.map(|(used, free)| used + free));
    let is_plausible = |&it: &Bytes| it > Bytes::ZERO && total.is_none_or(|total| it < total);
    usable.filter(is_plausible).or(total)
}

#[derive(Default)]
pub struct NvidiaSmi {
    query: Option<Query>,
    /// Whether the last lines were the header or the rows of a query with no memory in use.
    is_in_other_query: bool,
    sampler: Sampler,
    unnamed: Vec<UnnamedRow>,
    headerless: Vec<HeldRow>,
    after_header: bool,
    names: GpuNames,
    /// Whether the rows under this header have units.
    has_units: bool,
    /// For each process whose GPU is not named, its last row's time and occurrence.
    last_rows: FxHashMap<Option<u64>, (Nanos, usize)>,
}

impl Reader for NvidiaSmi {
    fn offer(&mut self, line: Line, context: &mut Context) -> bool {
        let Context { last_date, out, hint, is_job_output, .. } = context;
        if let Some(query) = Query::parse(line.text) {
            self.is_in_other_query = !query.tells_use();
            if self.is_in_other_query {
                let lack = "has no column for the memory in use; add memory.used to the query";
                *hint = hint
                    .take()
                    .or((!*is_job_output).then(|| format!("line {} {lack}", line.number)));
                return false;
            } else if query.names_rows() {
                self.sampler.header(last_date.take());
            }
            (self.query, self.after_header, self.has_units) = (Some(query), true, false);
            return true;
        }
        self.is_in_other_query = self.is_in_other_query && super::headerless::is_row(line.text);
        let Some(query) = self.query.as_ref().filter(|_| !self.is_in_other_query) else {
            if !self.is_in_other_query && super::headerless::is_row(line.text) {
                self.headerless.push(HeldRow::new(line, last_date.take()));
            }
            return false;
        };
        if query.header.columns.len() == 1 && timestamps::date_line(line.text).is_some() {
            return false;
        }
        let (cells, has_units) = (query.split(line.text), line.text.contains("iB"));
        let (is_blank, names_rows) = (cells.iter().all(|it| it.is_empty()), query.names_rows());
        match query.row(cells, &mut self.names) {
            Ok(row)
                if line.unterminated && !line.text.ends_with("iB") && row.is_cut(&self.sampler) =>
            {
                out.skip_cut(line)
            }
            Ok(_) if is_blank => {}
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
            Err(fault) if query.is_damaged_row(line) => out.skip(line, fault),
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
        let query = Query::named(columns.iter().map(String::as_str), None);
        Self { query: Some(query).filter(Query::tells_use), ..Self::default() }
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
        let is_alone = self.query.is_none() && context.columns.is_empty();
        match super::headerless::columns(headerless::whole(&rows)).filter(|_| is_alone) {
            Some(names) => {
                let what = format_args!("has no header, and is read as {}", names.join(","));
                context.out.warn(Code::AssumedColumns, first, what);
                (self.query, self.is_in_other_query) =
                    (Some(Query::named(names.into_iter(), None)), false);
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
    use crate::import::text::testing::{memories, read, read_as, sizes};

    #[test]
    fn total_alone_is_no_memory_in_use() {
        let totals = "index, memory.total [MiB]\n0, 900 MiB\n1, 900 MiB\n0, 900 MiB\n";
        assert!(read_as("", totals).err().unwrap().ends_with("add memory.used to the query"));
        let log = read(&format!("index, memory.used [MiB]\n0, 5 MiB\n{totals}"));
        assert_eq!(sizes(&log), [5 << 20]);
    }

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
