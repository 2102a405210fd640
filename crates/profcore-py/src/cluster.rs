//! Connects the core to a cluster. The client passes encoded tasks to a Python function, which has
//! the cluster's workers call [`work`] on each.

use std::path::PathBuf;

use profcore::link::Cluster;
use profcore::model::Error;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use crate::job;

/// A function from a list of tasks to their results, or to `None` once its cluster is closed.
#[derive(Debug)]
pub struct Submit(pub Py<PyAny>);

impl Cluster for Submit {
    fn work(&self, tasks: Vec<Vec<u8>>) -> Result<Option<Vec<Vec<u8>>>, Error> {
        let call = |py: Python<'_>| -> PyResult<_> {
            let tasks: Vec<_> = tasks.into_iter().map(|task| PyBytes::new(py, &task)).collect();
            let results: Option<Vec<PyBackedBytes>> = self.0.bind(py).call1((tasks,))?.extract()?;
            Ok(results.map(|all| all.into_iter().map(|bytes| bytes.to_vec()).collect()))
        };
        let exiting = || Error::Lost(Box::new(std::io::Error::other("Python is exiting")));
        Python::try_attach(call).ok_or_else(exiting)?.map_err(|error| Error::Lost(Box::new(error)))
    }
}

/// Does one task of the run whose working files are in `folder`.
#[pyfunction]
pub fn work(py: Python<'_>, folder: PathBuf, task: PyBackedBytes) -> PyResult<Vec<u8>> {
    job::run(py, 1, move || profcore::worker::work(&folder, &task), || Ok(()))
}
