//! A linked and measured run, from which Python takes tables and exports.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::RecordBatch;
use profcore::analysis::memory::{self, By};
use profcore::analysis::overview;
use profcore::analysis::time::{self, Split};
use profcore::export::{self, timeline};
use profcore::link::terms;
use profcore::model::{Error, Nanos};
use profcore::{Grouping, Report, catalog};
use pyo3::prelude::*;

use crate::errors::UsageError;
use crate::job;
use crate::table::Table;

#[pyclass(frozen, module = "profview._core")]
pub struct Profile {
    pub report: Arc<Report>,
    pub threads: usize,
}

impl Profile {
    fn run<T: Send + 'static>(
        &self,
        py: Python<'_>,
        job: impl FnOnce(&Report) -> Result<T, Error> + Send + 'static,
    ) -> PyResult<T> {
        let report = self.report.clone();
        job::run(py, self.threads, move || job(&report), || Ok(()))
    }

    fn build(
        &self,
        py: Python<'_>,
        build: impl FnOnce(&profcore::Profile) -> Result<RecordBatch, Error> + Send + 'static,
    ) -> PyResult<Table> {
        self.run(py, |report| build(&report.profile)).map(Table::from)
    }
}

/// Parses how to group utilization. `each` is the word for no grouping, such as "memory".
fn grouping(by: &str, each: &str) -> PyResult<Grouping> {
    match by {
        "node" => Ok(Grouping::Node),
        "kind" => Ok(Grouping::Kind),
        _ if by == each => Ok(Grouping::Each),
        _ => Err(UsageError::new_err(format!(
            "by must be {each:?}, \"node\" or \"kind\", not {by:?}"
        ))),
    }
}

fn choice<T: Copy, const N: usize>(by: &str, all: [(&str, T); N]) -> PyResult<T> {
    let found = all.iter().find(|&&(name, _)| name == by).map(|&(_, value)| value);
    let names = all.map(|(name, _)| name).join(", ");
    found.ok_or_else(|| UsageError::new_err(format!("cannot group by {by:?}; choose from {names}")))
}

#[pymethods]
impl Profile {
    fn table(&self, py: Python<'_>, name: String) -> PyResult<Table> {
        self.run(py, move |report| catalog::table(report, &name)).map(Table)
    }

    #[pyo3(signature = (by, bins, only=None))]
    fn memory_utilization(
        &self,
        py: Python<'_>,
        by: &str,
        bins: Option<usize>,
        only: Option<Vec<String>>,
    ) -> PyResult<Table> {
        let by = grouping(by, "memory")?;
        self.build(py, move |profile| {
            memory::memory_utilization(profile, by, bins, only.as_deref())
        })
    }

    #[pyo3(signature = (by, bins, *, peaks))]
    fn processor_utilization(
        &self,
        py: Python<'_>,
        by: &str,
        bins: Option<usize>,
        peaks: bool,
    ) -> PyResult<Table> {
        let by = grouping(by, "processor")?;
        self.build(py, move |profile| time::processor_utilization(profile, by, bins, peaks))
    }

    fn channel_throughput(&self, py: Python<'_>, bins: usize) -> PyResult<Table> {
        self.build(py, move |profile| time::channel_throughput(profile, bins))
    }

    fn holders(
        &self,
        py: Python<'_>,
        by: &str,
        memory: Option<String>,
        time: Option<i64>,
    ) -> PyResult<Table> {
        let by = choice(by, By::ALL)?;
        self.build(py, move |profile| {
            memory::holders(profile, by, memory.as_deref(), time.map(Nanos))
        })
    }

    fn holders_over_time(
        &self,
        py: Python<'_>,
        by: &str,
        memory: String,
        bins: usize,
        most: usize,
    ) -> PyResult<Table> {
        let by = choice(by, By::ALL)?;
        self.build(py, move |profile| memory::holders_over_time(profile, by, &memory, bins, most))
    }

    fn statistics(&self, py: Python<'_>, by: &str) -> PyResult<Table> {
        let split = choice(by, Split::ALL)?;
        self.build(py, move |profile| time::statistics_by(profile, split))
    }

    fn messages(&self, py: Python<'_>, slow: i64) -> PyResult<[Table; 2]> {
        let tables = self.run(py, move |report| time::messages(&report.profile, Nanos(slow)))?;
        Ok(tables.map(Table::from))
    }

    fn costs_by_period(&self, py: Python<'_>) -> PyResult<[Table; 3]> {
        let tables = self.run(py, |report| time::costs_by_period(&report.profile))?;
        Ok(tables.map(Table::from))
    }

    /// With no part of a change given, it tries those that may gain most.
    fn what_if(
        &self,
        py: Python<'_>,
        faster: Vec<(String, f64)>,
        without: Vec<String>,
        processors: Option<u32>,
    ) -> PyResult<Table> {
        let without = Vec::from_iter(without.iter().filter_map(|name| time::Without::named(name)));
        let is_given = !faster.is_empty() || !without.is_empty() || processors.is_some();
        let change = is_given.then_some(time::Change { faster, without, processors });
        self.build(py, move |profile| time::what_if(profile, change.as_ref()))
    }

    fn what_if_names(&self, py: Python<'_>) -> PyResult<Table> {
        self.build(py, time::what_if_names)
    }

    /// The ids of the memories that text logs tell of, each with what it is called in every run.
    fn text_memories(&self) -> HashMap<&str, &str> {
        let run = &self.report.profile.run;
        (run.machine.memories.iter())
            .filter_map(|memory| Some((&run.strings[memory.id], &*memory.text()?.subject)))
            .collect()
    }

    /// What the findings call a process, the mapper and some parts of the wall time.
    fn terms(&self) -> HashMap<&str, &str> {
        let run = &self.report.profile.run;
        HashMap::from([
            ("process", terms::process(run)),
            ("mapper", terms::mapper(run)),
            ("copies", terms::copying(run)),
            ("runtime", terms::overhead(run)),
            ("own_code", terms::own_code(run)),
        ])
    }

    /// The file and the number of each source line, by the name that tables give it.
    fn source_lines(&self) -> HashMap<&str, &(String, u32)> {
        let run = &self.report.profile.run;
        run.names.source_lines.iter().map(|(&source, line)| (&run.strings[source], line)).collect()
    }

    /// Gives each line its function, and the first and the last line of its statement.
    fn set_outline(&self, lines: HashMap<String, (String, u32, u32)>) {
        let line = |(source, (function, first_line, last_line))| {
            (source, time::OutlinedLine { function, first_line, last_line })
        };
        time::set_outline(
            &self.report.profile,
            time::Outline(lines.into_iter().map(line).collect()),
        );
    }

    fn records_events(&self) -> bool {
        self.report.profile.run.records_events
    }

    #[pyo3(signature = (folder, *, internals = true))]
    fn write_timeline(&self, py: Python<'_>, folder: PathBuf, internals: bool) -> PyResult<()> {
        let internals =
            if internals { timeline::Internals::Shown } else { timeline::Internals::LeftOut };
        let write = move |name: &str, text| std::fs::write(folder.join(format!("{name}.js")), text);
        self.run(py, move |report| timeline::timeline_scripts(&report.profile, internals, &write))
    }

    fn write_trace(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        self.run(py, move |report| export::write_trace(&report.profile, File::create(path)?))
    }

    fn write_protobuf_trace(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        self.run(py, move |report| {
            export::write_protobuf_trace(&report.profile, File::create(path)?)
        })
    }

    fn write_tables(&self, py: Python<'_>, folder: PathBuf) -> PyResult<()> {
        self.run(py, move |report| export::write_tables(report, &folder))
    }

    fn heat(&self, py: Python<'_>, rows: usize, bins: usize) -> PyResult<Table> {
        self.build(py, move |profile| overview::heat(profile, rows, bins))
    }
}
