//! What the headings of a table mean, and which units they name.

use crate::import::text::cells::{self, Separator};
use crate::import::text::timestamps;

/// What printed a table. A tool settles the units that its headings leave out.
#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    Pidstat,
    Vmstat,
    NvidiaSmi,
    RocmSmi,
    Slurm,
    /// A user's own script.
    Script,
}

impl Tool {
    pub fn format(self) -> &'static str {
        match self {
            Self::Pidstat => "pidstat",
            Self::Vmstat => "vmstat",
            Self::NvidiaSmi => "nvidia-smi",
            Self::RocmSmi => "rocm-smi",
            Self::Slurm => "slurm",
            Self::Script => "table",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    Time,
    Host,
    Rank,
    Pid,
    Command,
    Device,
    Uuid,
    Bus,
    Serial,
    Model,
    JobStep,
    Resident,
    Virtual,
    GpuUsed,
    ProcessOnGpu,
    GpuTotal,
    Reserved,
    Free,
    Buffers,
    Cache,
    /// A word such as "memory", which may be a process's, a GPU's, an array's or a limit.
    Vague,
    Other,
}

#[derive(Clone, Copy)]
pub struct Unit {
    /// In bytes, or for a time in nanoseconds.
    pub size: u64,
    /// Whether it is written as `MB`, which people use for powers of both 1000 and 1024.
    pub is_ambiguous: bool,
}

impl Unit {
    pub const fn exactly(size: u64) -> Self {
        Self { size, is_ambiguous: false }
    }

    /// The unit of size that `word` is, in lower case.
    pub fn of_size(word: &str) -> Option<Self> {
        if ["b", "byte", "bytes"].contains(&word) {
            return Some(Self::exactly(1));
        }
        let (prefix, rest) = word.split_at_checked(1)?;
        let size = 1 << (10 * ("kmgt".find(prefix)? + 1));
        ["", "i", "ib", "b"].contains(&rest).then_some(Self { size, is_ambiguous: rest == "b" })
    }

    /// The unit of time that `word` is, in lower case.
    pub fn of_time(word: &str) -> Option<Self> {
        Some(Self::exactly(match word {
            "ns" => 1,
            "us" => 1_000,
            "ms" => 1_000_000,
            "s" | "sec" | "secs" | "seconds" => 1_000_000_000,
            "min" | "minutes" => 60_000_000_000,
            "h" | "hours" => 3_600_000_000_000,
            "days" => 86_400_000_000_000,
            _ => return None,
        }))
    }

    /// The unit as `--columns` means it, where `MB` is a million bytes.
    fn as_stated(self) -> Self {
        Self::exactly(if self.is_ambiguous { 1000u64.pow(self.size.ilog(1024)) } else { self.size })
    }
}

#[derive(Clone, Copy)]
pub struct Column {
    pub meaning: Meaning,
    pub unit: Option<Unit>,
}

impl Column {
    /// The column of a heading such as `RSS(KB)`, `rss_mib` or `Time [s]`.
    pub fn of(heading: &str) -> Self {
        let heading = heading.to_ascii_lowercase();
        let words = heading.split(|c: char| !c.is_ascii_alphanumeric() && !"%/".contains(c));
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        let (last, before) = words.split_last().unwrap_or((&"", &[]));
        let (size, time) = (Unit::of_size(last), Unit::of_time(last));
        let name = if size.or(time).is_some() { before.concat() } else { words.concat() };
        let meaning = match name.as_str() {
            "time" | "timestamp" | "date" | "datetime" | "elapsed" | "elapsedtime" | "walltime"
            | "unixtime" | "t" => return Self { meaning: Meaning::Time, unit: time },
            "" if last.starts_with("sec") => return Self { meaning: Meaning::Time, unit: time },
            "host" | "hostname" | "node" => Meaning::Host,
            "rank" => Meaning::Rank,
            "pid" | "tgid" => Meaning::Pid,
            "command" | "cmd" | "comm" | "process" | "name" => Meaning::Command,
            "device" | "gpu" => Meaning::Device,
            "jobid" | "jobidraw" => Meaning::JobStep,
            "rss" | "vmrss" | "resident" | "maxrss" | "memrss" | "memoryrss" | "rssmem"
            | "rssmemory" | "residentmemory" => Meaning::Resident,
            "vsz" | "vms" | "vmsize" => Meaning::Virtual,
            "vramtotalusedmemory" | "vramused" => Meaning::GpuUsed,
            "fb" => return Self { meaning: Meaning::GpuUsed, unit: Some(Unit::exactly(1 << 20)) },
            "vramtotalmemory" | "vramtotal" => Meaning::GpuTotal,
            "free" => Meaning::Free,
            "buff" => Meaning::Buffers,
            "cache" => Meaning::Cache,
            _ if name.starts_with("mem") || name.ends_with("memory") || name.ends_with("mem") => {
                Meaning::Vague
            }
            _ => Meaning::Other,
        };
        Self { meaning, unit: size }
    }

    /// The column of a name in `--columns`.
    pub fn stated(name: &str) -> Self {
        let column = Self::of(name);
        Self { unit: column.unit.map(Unit::as_stated), ..column }
    }
}

#[derive(Clone)]
pub struct Header {
    pub tool: Tool,
    pub columns: Vec<Column>,
    /// None for spaces.
    pub separator: Option<Separator>,
    /// Whether it is from `--columns`, so that each row shows its own separator.
    pub is_stated: bool,
}

/// A heading of each group of columns of `nvidia-smi dmon` and `pmon`.
const MONITORED: [&str; 7] = ["fb", "sm", "pwr", "mclk", "pviol", "sbecc", "rxpci"];

/// Whether `line` may name a size. Every line of a job's output is asked, so this says no quickly.
fn may_name_a_size(line: &str) -> bool {
    line.len() < 4096
        && line.as_bytes().windows(3).any(|letters| {
            let lower = [letters[0], letters[1], letters[2]].map(|letter| letter | 0x20);
            matches!(&lower, b"rss" | b"sid" | b"vsz" | b"vms" | b"swp" | b"vra" | b"mem")
        })
}

/// The words of `line`, of which a unit in brackets stays with the word before it.
fn spaced_headings(line: &str) -> Vec<String> {
    let mut headings = Vec::<String>::new();
    for word in line.split_whitespace() {
        match headings.last_mut().filter(|_| word.starts_with(['(', '['])) {
            Some(last) => last.push_str(word),
            None => headings.push(word.into()),
        }
    }
    headings
}

impl Header {
    /// The header that `line` is, if it has a size or may have one.
    pub fn parse(line: &str) -> Option<Self> {
        let is_comment = line.trim_start_matches('"').starts_with('#');
        let line = Some(line).filter(|line| is_comment || may_name_a_size(line))?;
        let line = line.trim_start_matches(['#', ' ']);
        let separator = cells::separator(line)
            .filter(|&separator| separator != Separator::Tab || !line.contains("  "));
        let mut headings = match separator {
            Some(separator) => cells::split(line, separator).map(String::from).collect(),
            None => spaced_headings(line),
        };
        let has = |wanted: &str| {
            headings
                .iter()
                .any(|name| name.trim_start_matches(['#', ' ']).eq_ignore_ascii_case(wanted))
        };
        let tool = match () {
            () if has("minflt/s") => Tool::Pidstat,
            () if is_comment && has("gpu") && MONITORED.into_iter().any(has) => Tool::NvidiaSmi,
            () if has("swpd") => Tool::Vmstat,
            () if has("MaxRSS") && (has("JobID") || has("JobIDRaw")) => Tool::Slurm,
            () if has("VRAM Total Used Memory (B)") => Tool::RocmSmi,
            () => Tool::Script,
        };
        match tool {
            // Its first heading is the time of day, in one word or two.
            Tool::Pidstat if timestamps::timestamp(&headings[0]).is_some() => {
                headings.retain(|name| !["AM", "PM"].contains(&name.as_str()));
                headings[0] = "time".into();
            }
            // The heading of its time is the zone's name, after those of the processors' shares.
            Tool::Vmstat => {
                let is_share = |name: &str| ["wa", "st", "gu"].contains(&&*name.to_lowercase());
                if let Some(zone) = headings.last_mut().filter(|name| !is_share(name)) {
                    *zone = "time".into();
                }
            }
            _ => {}
        }
        let is_heading = |name: &String| {
            !name.starts_with(|first: char| first.is_ascii_digit()) && !name.contains([':', '='])
        };
        let mut columns: Vec<_> = headings.iter().map(|name| Column::of(name)).collect();
        for (column, heading) in columns.iter_mut().zip(&headings) {
            match (tool, column.meaning) {
                // Slurm's times are the lengths of whole steps.
                (Tool::Slurm, Meaning::JobStep) => {}
                (Tool::Slurm, Meaning::Resident) => column.unit = Some(Unit::exactly(1)),
                (Tool::Slurm, _) => column.meaning = Meaning::Other,
                (Tool::Script, Meaning::GpuUsed) if heading.eq_ignore_ascii_case("fb") => {
                    column.meaning = Meaning::Other;
                }
                (Tool::Pidstat, Meaning::Resident | Meaning::Virtual) => {
                    column.unit = Some(Unit::exactly(1 << 10));
                }
                _ => {}
            }
        }
        let header = Self { tool, columns, separator, is_stated: false };
        let may_have_size = header.size().is_some()
            || header.find(Meaning::Vague).is_some()
            || tool == Tool::NvidiaSmi;
        let is_average = tool == Tool::Pidstat && header.find(Meaning::Time).is_none();
        (headings.iter().all(is_heading) && may_have_size && !is_average).then_some(header)
    }

    /// The header that `--columns` gives, if it names a size with its unit.
    pub fn stated(names: &[String]) -> Option<Self> {
        let columns = names.iter().map(|name| Column::stated(name)).collect();
        let has = |wanted: &str| names.iter().any(|name| name == wanted);
        let tool = if has("gpu") && has("fb") { Tool::NvidiaSmi } else { Tool::Script };
        Some(Self { tool, columns, separator: None, is_stated: true }).filter(Self::has_unit)
    }

    /// Where the first column with this `meaning` is.
    pub fn find(&self, meaning: Meaning) -> Option<usize> {
        self.columns.iter().position(|column| column.meaning == meaning)
    }

    /// The column that is sampled.
    pub fn size(&self) -> Option<Column> {
        let meanings: &[_] = match self.tool {
            Tool::Vmstat => &[Meaning::Free],
            _ => &[Meaning::Resident, Meaning::GpuUsed, Meaning::Virtual],
        };
        meanings.iter().find_map(|&meaning| Some(self.columns[self.find(meaning)?]))
    }

    pub fn has_unit(&self) -> bool {
        self.size().is_some_and(|column| column.unit.is_some())
    }
}
