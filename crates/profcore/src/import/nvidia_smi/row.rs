//! What a row says in any of `nvidia-smi`'s formats, and the id and name of its series.

use rustc_hash::FxHashMap;

use crate::import::text::command_line::process_name;
use crate::import::text::{Reading, Sampler, Timestamp, lost_digits};
use crate::model::{Bytes, TextKind};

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

    /// The name and the subject of its series. Some formats name a process only in some rows.
    fn names(&self) -> Option<(String, String)> {
        let gpu = self.gpu.as_ref().map_or("GPU".into(), |gpu| {
            let length = if gpu.starts_with("GPU-") { 8 } else { 20 };
            format!("GPU {:.length$}", gpu.trim_start_matches("GPU-"))
        });
        match &self.subject {
            Subject::Gpu { model: None } => Some((gpu.clone(), gpu)),
            Subject::Gpu { model: Some(model) } => {
                Some((format!("{gpu} ({})", model_name(model)), gpu))
            }
            Subject::Process { pid, name } => {
                let program = process_name(name.as_ref()?);
                let name = format!("{program} (pid {}) on {gpu}", pid_text(*pid));
                Some((name, format!("{program} on GPU")))
            }
        }
    }

    /// The row as a sample. `occurrence` counts the rows of one round that have its id, from 1.
    pub fn reading(&self, occurrence: usize) -> Reading {
        let (name, subject) = self.names().unzip();
        let (id, name) = match occurrence {
            1 => (self.id(), name),
            _ => (
                format!("{}:{occurrence}", self.id()),
                name.map(|name| format!("{name}, its row {occurrence}")),
            ),
        };
        let (kind, gpu) = match self.subject {
            Subject::Gpu { .. } => (TextKind::Gpu, None),
            Subject::Process { .. } => {
                (TextKind::GpuProcess, self.gpu.as_ref().map(|gpu| format!("gpu:{gpu}")))
            }
        };
        let &Self { timestamp, bytes, capacity, .. } = self;
        Reading { id, name, subject, gpu, kind, capacity, timestamp, bytes, virtual_bytes: None }
    }
}

/// The model in a cell. Rows with no header may have a process's command line there instead.
pub fn model_name(cell: &str) -> String {
    let is_model = cell.starts_with(|c: char| c.is_ascii_uppercase())
        && !cell.contains(['=', '/'])
        && !cell.contains(" -");
    if is_model { cell.into() } else { process_name(cell) }
}

fn pid_text(pid: Option<u64>) -> String {
    pid.map_or("unknown".into(), |pid| pid.to_string())
}

/// Names the GPUs of a file. Users know a GPU by its index, but hosts repeat indices. So the first
/// GPU with an index gets that for its name, and a later one gets its UUID or bus id.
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
