//! A linked and measured run, from which Python takes tables.

use std::sync::Arc;

use arrow_array::RecordBatch;
use profcore::analysis::{self, By, Grouping};
use profcore::{Error, tables};
use pyo3::prelude::*;

use crate::errors::UsageError;
use crate::job;
use crate::table::Table;

/// A run with its figures.
#[pyclass(frozen, module = "profview._core")]
pub struct Profile {
    profile: Arc<analysis::Profile>,
    threads: usize,
}

impl Profile {
    pub fn new(profile: analysis::Profile, threads: usize) -> Self {
        Self { profile: Arc::new(profile), threads }
    }

    fn build(
        &self,
        py: Python<'_>,
        build: impl FnOnce(&analysis::Profile) -> Result<RecordBatch, Error> + Send + 'static,
    ) -> PyResult<Table> {
        let profile = self.profile.clone();
        job::run(py, self.threads, move || build(&profile), || Ok(())).map(Table)
    }
}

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

fn holder(by: &str) -> PyResult<By> {
    By::ALL.iter().find(|known| known.0 == by).map(|known| known.1).ok_or_else(|| {
        UsageError::new_err(format!(
            "cannot group by {by:?}; choose from {}",
            By::ALL.map(|known| known.0).join(", ")
        ))
    })
}

#[pymethods]
impl Profile {
    fn table(&self, py: Python<'_>, name: String) -> PyResult<Table> {
        self.build(py, move |profile| tables::table(profile, &name))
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
            tables::memory_utilization(profile, by, bins, only.as_deref())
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
        self.build(py, move |profile| tables::processor_utilization(profile, by, bins, peaks))
    }

    fn channel_throughput(&self, py: Python<'_>, bins: usize) -> PyResult<Table> {
        self.build(py, move |profile| tables::channel_throughput(profile, bins))
    }

    fn holders(
        &self,
        py: Python<'_>,
        by: &str,
        memory: Option<String>,
        time: Option<i64>,
    ) -> PyResult<Table> {
        let by = holder(by)?;
        self.build(py, move |profile| tables::holders(profile, by, memory.as_deref(), time))
    }

    fn holders_over_time(
        &self,
        py: Python<'_>,
        by: &str,
        memory: String,
        bins: usize,
        most: usize,
    ) -> PyResult<Table> {
        let by = holder(by)?;
        self.build(py, move |profile| tables::holders_over_time(profile, by, &memory, bins, most))
    }

    fn heat(&self, py: Python<'_>, rows: usize, bins: usize) -> PyResult<Table> {
        self.build(py, move |profile| tables::heat(profile, rows, bins))
    }
}
