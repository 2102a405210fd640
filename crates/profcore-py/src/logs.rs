//! Reading files, and linking what was read.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

use profcore::model::{Bytes, Nanos, NodeId};
use profcore::read::read_files;
use profcore::run;
use profcore::store::{Control, Group, NodeLog, Problem, Spill, Wanted, parquet};
use pyo3::prelude::*;

use crate::job;
use crate::profile::Profile;
use crate::zones::TimeZone;

/// Files that have been read but not yet linked.
#[pyclass(module = "profview._core")]
pub struct Logs {
    logs: Vec<NodeLog>,
    nodes: Option<Vec<NodeId>>,
    threads: usize,
    control: Arc<Control>,
}

fn control(
    available_bytes: u64,
    scratch: Option<PathBuf>,
    columns: &[String],
) -> PyResult<Arc<Control>> {
    let control = Control::new(available_bytes).with_columns(columns);
    Ok(Arc::new(match scratch {
        Some(folder) => control.spilling(Spill::new(&folder)?),
        None => control,
    }))
}

/// Prints the records of one Legion log, and returns what ended it early, with whether that
/// means that the file is no such log at all. It fails only if it cannot print.
#[pyfunction]
pub fn dump(py: Python<'_>, path: PathBuf) -> PyResult<Option<(String, bool)>> {
    let print = move || {
        let mut out = BufWriter::new(std::io::stdout().lock());
        let problem = match File::open(path) {
            Ok(file) => profcore::legion::dump(file, &Control::default(), &mut out)?,
            Err(error) => Some(Problem::Io(error.to_string())),
        };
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

/// Whether every table of the stored log in `folder` is as it was written, from a file that could
/// be read.
#[pyfunction]
pub fn is_sound(py: Python<'_>, folder: PathBuf) -> bool {
    py.detach(|| parquet::is_sound(&folder))
}

/// Reads `paths` in parallel, keeping their records in a file in `scratch` if that is given.
/// `progress` is called now and then with the bytes read so far.
#[pyfunction]
#[pyo3(signature = (paths, *, detail, events, nodes, threads, available_bytes, scratch, progress, columns=None))]
#[expect(clippy::too_many_arguments, reason = "they are keywords in Python")]
pub fn read(
    py: Python<'_>,
    paths: Vec<PathBuf>,
    detail: bool,
    events: bool,
    nodes: Option<Vec<u32>>,
    threads: usize,
    available_bytes: u64,
    scratch: Option<PathBuf>,
    progress: Option<Bound<'_, PyAny>>,
    columns: Option<Vec<String>>,
) -> PyResult<Logs> {
    let groups = [(detail, Group::Detail), (events, Group::Events)];
    let groups = groups.into_iter().filter(|&(on, _)| on).map(|(_, group)| group).collect();
    let nodes: Option<Vec<_>> = nodes.map(|nodes| nodes.into_iter().map(NodeId).collect());
    let wanted = Wanted { groups, nodes: nodes.clone() };
    let control = control(available_bytes, scratch, &columns.unwrap_or_default())?;
    let shared = control.clone();
    let read_all = move || Ok(read_files(&paths, &wanted, &shared));
    let tick =
        || progress.iter().try_for_each(|call| call.call1((control.bytes_read(),)).map(drop));
    let logs = job::run(py, threads, read_all, tick).inspect_err(|_| control.cancel())?;
    Ok(Logs { logs, nodes, threads, control })
}

/// [`run::Options`], from the attributes of any object.
#[derive(FromPyObject)]
struct Options {
    start: Option<i64>,
    stop: Option<i64>,
    capacity: Option<i64>,
    interval: Option<i64>,
    zone: Option<Py<TimeZone>>,
    align_clocks: bool,
    shortest_call: Option<i64>,
    stored_trim: Vec<String>,
}

#[pymethods]
impl Logs {
    /// Each file's status, in the order of the paths.
    fn statuses(&self) -> Vec<&'static str> {
        self.logs.iter().map(|log| log.file.status().name()).collect()
    }

    /// Forgets the files that are not marked true.
    fn keep(&mut self, marks: Vec<bool>) {
        let mut marks = marks.into_iter();
        self.logs.retain(|_| marks.next().unwrap_or(true));
    }

    /// Writes the last log into `folder` as Parquet under the path `name`, and forgets it.
    /// `tick` is called now and then, and ends the wait by raising.
    fn store(
        &mut self,
        py: Python<'_>,
        folder: PathBuf,
        name: String,
        tick: Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let (mut log, control) = (self.logs.pop(), self.control.clone());
        if let Some(log) = &mut log {
            log.file.path = name;
        }
        let write = move || {
            control.check()?;
            log.iter().try_for_each(|log| parquet::write_log(log, &folder)).and(control.check())
        };
        job::run(py, 1, write, || tick.call0().map(drop))
    }

    /// Links and measures the logs, which it uses up.
    fn link(&mut self, py: Python<'_>, options: Options) -> PyResult<Profile> {
        let options = run::Options {
            nodes: self.nodes.clone(),
            start: options.start.map(Nanos),
            stop: options.stop.map(Nanos),
            capacity: options.capacity.map(Bytes),
            interval: options.interval.map(Nanos),
            zone: options.zone.map(|zone| zone.get().0.clone()),
            align_clocks: options.align_clocks,
            shortest_call: options.shortest_call.map(Nanos),
            stored_trim: options.stored_trim,
        };
        let (logs, control) = (std::mem::take(&mut self.logs), self.control.clone());
        let link =
            move || Ok(profcore::Profile::new(run::link(logs, &options, &control)?).measured());
        let profile =
            job::run(py, self.threads, link, || Ok(())).inspect_err(|_| self.control.cancel())?;
        Ok(Profile::new(profile, self.threads))
    }
}
