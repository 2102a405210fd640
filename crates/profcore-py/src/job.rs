//! Runs the core on worker threads while the calling thread stays alert for Ctrl-C.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use profcore::model::Error;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::errors::to_python;

const POLL: Duration = Duration::from_millis(50);

/// Runs `job` on `threads` threads without the GIL, and calls `tick` while it waits.
///
/// Each job has a pool of its own: a global one would deadlock in a forked child. On Ctrl-C the
/// caller returns at once, and the job is left to notice its cancellation or to finish unheard.
pub fn run<T: Send + 'static>(
    py: Python<'_>,
    threads: usize,
    job: impl FnOnce() -> Result<T, Error> + Send + 'static,
    mut tick: impl FnMut() -> PyResult<()>,
) -> PyResult<T> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).panic_handler(drop).build();
    let pool = pool.map_err(|error| {
        crate::errors::UsageError::new_err(format!("cannot start {threads} threads: {error}"))
    })?;
    let (sender, mut receiver) = mpsc::channel();
    pool.spawn(move || drop(sender.send(job())));
    loop {
        let receiver = &mut receiver;
        match py.detach(move || receiver.recv_timeout(POLL)) {
            Ok(result) => return result.map_err(to_python),
            Err(RecvTimeoutError::Timeout) => py.check_signals().and_then(|()| tick())?,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(PyRuntimeError::new_err("profview's core failed; this is a bug"));
            }
        }
    }
}
