//! Reads files, and links what was read. These are two calls, so that Python can drop files between
//! them. It also dumps a log's records, and stores a log as Parquet.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

use profcore::import::read::read_named;
use profcore::link::{self, Inputs, ReadOptions};
use profcore::model::{Bytes, Nanos, NodeId};
use profcore::rules::edits::Answer;
use profcore::storage::{Group, LoadContext, ReadError, RecordFilter, Spill, parquet};
use pyo3::prelude::*;

use crate::cluster::Submit;
use crate::errors::UsageError;
use crate::job;
use crate::profile::Profile;
use crate::zones::TimeZone;

/// Files that have been read but not yet linked.
#[pyclass(module = "profview._core")]
pub struct Logs {
    inputs: Option<Inputs>,
    nodes: Option<Vec<NodeId>>,
    threads: usize,
    load: Arc<LoadContext>,
}

fn load_context(
    available_bytes: u64,
    spill: Option<&PathBuf>,
    columns: Option<Vec<String>>,
) -> PyResult<Arc<LoadContext>> {
    let load = LoadContext::new(available_bytes).with_columns(&columns.unwrap_or_default());
    Ok(Arc::new(match spill {
        Some(folder) => load.spilling(Spill::new(folder)?),
        None => load,
    }))
}

/// Prints the records of one Legion log, and returns what ended it early, with whether that
/// means that the file is no such log at all. It fails only if it cannot print.
#[pyfunction]
pub fn dump(py: Python<'_>, path: PathBuf) -> PyResult<Option<(String, bool)>> {
    let print = move || {
        let mut out = BufWriter::new(std::io::stdout().lock());
        let problem = match File::open(path) {
            Ok(file) => profcore::import::legion::dump(file, &LoadContext::default(), &mut out)?,
            Err(error) => Some(ReadError::Io(error.to_string())),
        };
        out.flush()?;
        Ok(problem.map(|problem| {
            let is_no_log = matches!(
                problem,
                ReadError::Io(_) | ReadError::Foreign(_) | ReadError::Empty | ReadError::Zeroed
            );
            (problem.to_string(), is_no_log)
        }))
    };
    job::run(py, 1, print, || Ok(()))
}

/// Whether every table of the stored log in `folder` is as it was written, and converting its file
/// again would give the same.
#[pyfunction]
pub fn is_sound(py: Python<'_>, folder: PathBuf) -> bool {
    py.detach(|| parquet::is_sound(&folder))
}

/// Stores the file at `path`, which reports call `name`, as Parquet in `folder`. With `spill`, its
/// records wait on disk there. `tick` is called now and then, and ends the wait by raising.
#[pyfunction]
#[pyo3(signature = (path, name, folder, *, columns, available_bytes, spill, tick))]
#[expect(clippy::too_many_arguments, reason = "they are keywords in Python")]
pub fn convert(
    py: Python<'_>,
    path: PathBuf,
    name: String,
    folder: PathBuf,
    columns: Option<Vec<String>>,
    available_bytes: u64,
    spill: bool,
    tick: Bound<'_, PyAny>,
) -> PyResult<()> {
    let load = load_context(available_bytes, spill.then_some(&folder), columns)?;
    let shared = load.clone();
    let write = move || {
        let everything = RecordFilter { groups: vec![Group::Detail, Group::Events], nodes: None };
        let log = read_named(&path, &name, &everything, &shared, false);
        shared.check()?;
        parquet::write_log(&log, &folder).and(shared.check())
    };
    job::run(py, 1, write, || tick.call0().map(drop)).inspect_err(|_| load.cancel())
}

/// How to read a run, from the attributes of any object.
#[derive(FromPyObject)]
pub struct Plan {
    detail: bool,
    events: bool,
    nodes: Option<Vec<u32>>,
    columns: Option<Vec<String>>,
    shortest_call: Option<i64>,
    threads: usize,
    available_bytes: u64,
    kept_bytes: Option<u64>,
    spill: bool,
    scratch: PathBuf,
    submit: Option<Py<PyAny>>,
}

/// Reads `paths` in parallel. `progress` is called now and then with the bytes read so far.
#[pyfunction]
pub fn read(
    py: Python<'_>,
    paths: Vec<PathBuf>,
    plan: Plan,
    progress: Option<Bound<'_, PyAny>>,
) -> PyResult<Logs> {
    let Plan { threads, kept_bytes, scratch, submit, .. } = plan;
    let groups = [(plan.detail, Group::Detail), (plan.events, Group::Events)];
    let groups = groups.into_iter().filter(|&(on, _)| on).map(|(_, group)| group).collect();
    let nodes: Option<Vec<_>> = plan.nodes.map(|nodes| nodes.into_iter().map(NodeId).collect());
    let filter = RecordFilter { groups, nodes: nodes.clone() };
    let reading = ReadOptions { filter, shortest_call: plan.shortest_call.map(Nanos), kept_bytes };
    let spill = plan.spill.then_some(&scratch);
    let load = load_context(plan.available_bytes, spill, plan.columns)?;
    let shared = load.clone();
    let read_all = move || match submit {
        Some(submit) => {
            Inputs::read_on(Arc::new(Submit(submit)), &paths, &reading, &shared, scratch)
        }
        None => Inputs::read(&paths, &reading, &shared, scratch),
    };
    let on_poll =
        || progress.iter().try_for_each(|call| call.call1((load.bytes_read(),)).map(drop));
    let inputs = job::run(py, threads, read_all, on_poll).inspect_err(|_| load.cancel())?;
    Ok(Logs { inputs: Some(inputs), nodes, threads, load })
}

/// [`link::Options`], from the attributes of any object.
#[derive(FromPyObject)]
struct Options {
    start: Option<i64>,
    stop: Option<i64>,
    steps: Option<(usize, usize)>,
    capacity: Option<i64>,
    interval: Option<i64>,
    zone: Option<Py<TimeZone>>,
    align_clocks: bool,
    keeps_legions_zero: bool,
    stored_trim: Vec<String>,
    folders: Vec<PathBuf>,
    /// As JSON.
    job: Option<String>,
}

#[pymethods]
impl Logs {
    /// Each file's status, in the order of the paths.
    fn statuses(&self) -> Vec<&'static str> {
        self.inputs.iter().flat_map(Inputs::files).map(|file| file.status().name()).collect()
    }

    /// Whether each file seems to be a job's output, of which nothing could be used.
    fn unused_outputs(&self) -> Vec<bool> {
        let files = self.inputs.iter().flat_map(Inputs::files);
        files.map(profcore::import::read::is_unused_output).collect()
    }

    /// Forgets the files that are not marked true.
    fn keep(&mut self, marks: Vec<bool>) {
        if let Some(inputs) = &mut self.inputs {
            inputs.keep(marks);
        }
    }

    /// Links and measures the logs, which it uses up. `edits` is `SourceText.edits`, and
    /// `meanwhile` is called once while the core works.
    fn link(
        &mut self,
        py: Python<'_>,
        options: Options,
        edits: &Bound<'_, PyAny>,
        meanwhile: Option<Bound<'_, PyAny>>,
    ) -> PyResult<Profile> {
        let options = link::Options {
            nodes: self.nodes.clone(),
            start: options.start.map(Nanos),
            stop: options.stop.map(Nanos),
            steps: options.steps,
            capacity: options.capacity.map(Bytes),
            interval: options.interval.map(Nanos),
            zone: options.zone.map(|zone| zone.get().0.clone()),
            align_clocks: options.align_clocks,
            keeps_legions_zero: options.keeps_legions_zero,
            stored_trim: options.stored_trim,
            folders: options.folders,
            job: options.job.as_deref().and_then(link::JobStatus::parse),
        };
        let used_up = || UsageError::new_err("these logs are linked already");
        let inputs = self.inputs.take().ok_or_else(used_up)?;
        let load = self.load.clone();
        let link = move || profcore::pipeline::run(inputs, &options, &load);
        let meanwhile = || meanwhile.iter().try_for_each(|call| call.call0().map(drop));
        let mut report = job::run_beside(py, self.threads, link, meanwhile, || Ok(()))
            .inspect_err(|_| self.load.cancel())?;
        report.read_source(|wanted| {
            let wanted = Vec::from_iter(wanted.into_iter().map(|(edit, line)| (edit.name(), line)));
            let texts: Vec<Option<String>> = edits.call1((wanted,))?.extract()?;
            let answer = |text: String| {
                if text.is_empty() { Answer::NoMatch } else { Answer::Rewritten(text) }
            };
            PyResult::Ok(texts.into_iter().map(|text| text.map(answer)).collect())
        })?;
        Ok(Profile { report: Arc::new(report), threads: self.threads })
    }
}
