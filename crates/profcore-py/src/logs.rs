//! Reading files, and linking what was read.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

use profcore::model::{Bytes, Nanos, NodeId, Spill};
use profcore::read::records::ZeroTime;
use profcore::read::{Group, NodeLog, Problem, Wanted, read_files};
use profcore::{Control, analysis, link};
use pyo3::prelude::*;

use crate::job;
use crate::profile::Profile;

/// Files that have been read but not yet linked.
#[pyclass(module = "profview._core")]
pub struct Logs {
    logs: Vec<NodeLog>,
    nodes: Option<Vec<NodeId>>,
    threads: usize,
    control: Arc<Control>,
}

fn control(available_bytes: u64, scratch: Option<PathBuf>) -> PyResult<Arc<Control>> {
    let control = Control::new(available_bytes);
    Ok(Arc::new(match scratch {
        Some(folder) => control.spilling(Spill::new(&folder)?),
        None => control,
    }))
}

/// Prints the records of one Legion log, and returns what ended it early, with whether that
/// means that the file is no such log at all.
#[pyfunction]
pub fn dump(py: Python<'_>, path: PathBuf) -> PyResult<Option<(String, bool)>> {
    let print = move || {
        let mut out = BufWriter::new(std::io::stdout().lock());
        let problem = profcore::read::dump(File::open(path)?, &Control::default(), &mut out)?;
        out.flush()?;
        Ok(problem.map(|problem| {
            let is_no_log = matches!(
                problem,
                Problem::Io(_) | Problem::Foreign(_) | Problem::Empty | Problem::Zeroed
            );
            (problem.to_string(), is_no_log)
        }))
    };
    job::run(py, 1, print, || Ok(()))
}

/// Reads `paths` in parallel, keeping their records in a file in `scratch` if that is given.
/// `progress` is called now and then with the bytes read so far.
#[pyfunction]
#[pyo3(signature = (paths, *, detail, events, nodes, threads, available_bytes, scratch, progress))]
#[expect(clippy::too_many_arguments, reason = "they are keywords in Python")]
pub fn read(
    py: Python<'_>,
    paths: Vec<PathBuf>,
    detail: bool,
    events: bool,
    nodes: Option<Vec<NodeId>>,
    threads: usize,
    available_bytes: u64,
    scratch: Option<PathBuf>,
    progress: Option<Bound<'_, PyAny>>,
) -> PyResult<Logs> {
    let groups = [(detail, Group::Detail), (events, Group::Events)];
    let groups = groups.into_iter().filter(|&(on, _)| on).map(|(_, group)| group).collect();
    let wanted = Wanted { groups, nodes: nodes.clone() };
    let control = control(available_bytes, scratch)?;
    let shared = control.clone();
    let read_all = move || Ok(read_files(&paths, &wanted, &shared));
    let tick =
        || progress.iter().try_for_each(|call| call.call1((control.bytes_read(),)).map(drop));
    let logs = job::run(py, threads, read_all, tick).inspect_err(|_| control.cancel())?;
    Ok(Logs { logs, nodes, threads, control })
}

/// [`link::Options`], from the attributes of any object.
#[derive(FromPyObject)]
struct Options {
    start: Option<Nanos>,
    stop: Option<Nanos>,
    capacity: Option<Bytes>,
    interval: Option<Nanos>,
    utc_offset: Nanos,
    align_clocks: bool,
    shortest_call: Option<Nanos>,
}

#[pymethods]
impl Logs {
    /// Each file's status, in the order of the paths.
    fn statuses(&self) -> Vec<&'static str> {
        self.logs.iter().map(|log| log.file.status().name()).collect()
    }

    /// The time 0 of the first Legion log that has one, in Unix nanoseconds.
    fn zero_time(&self) -> Option<i64> {
        self.logs.iter().find_map(|log| log.rows::<ZeroTime>().next()).map(|row| row.zero_time)
    }

    /// Forgets the files that are not marked true.
    fn keep(&mut self, marks: Vec<bool>) {
        let mut marks = marks.into_iter();
        self.logs.retain(|_| marks.next().unwrap_or(true));
    }

    /// Writes the last log into `folder` as Parquet under the path `name`, and forgets it.
    fn store(&mut self, py: Python<'_>, folder: PathBuf, name: String) -> PyResult<()> {
        let (mut log, control) = (self.logs.pop(), self.control.clone());
        if let Some(log) = &mut log {
            log.file.path = name;
        }
        let write = move || {
            control.check()?;
            log.iter()
                .try_for_each(|log| profcore::export::write_log(log, &folder))
                .and(control.check())
        };
        job::run(py, 1, write, || Ok(()))
    }

    /// Links and measures the logs, which it uses up.
    fn link(&mut self, py: Python<'_>, options: Options) -> PyResult<Profile> {
        let Options { start, stop, capacity, interval, utc_offset, align_clocks, shortest_call } =
            options;
        let options = link::Options {
            nodes: self.nodes.clone(),
            start,
            stop,
            capacity,
            interval,
            utc_offset,
            align_clocks,
            shortest_call,
        };
        let (logs, control) = (std::mem::take(&mut self.logs), self.control.clone());
        let link = move || Ok(analysis::Profile::new(link::link(logs, &options, &control)?));
        let profile =
            job::run(py, self.threads, link, || Ok(())).inspect_err(|_| self.control.cancel())?;
        Ok(Profile::new(profile, self.threads))
    }
}
