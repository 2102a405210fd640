//! Runs the core so that Ctrl-C still works. Python handles a signal only when its main thread
//! checks for one, so the work goes to a pool of threads while the calling thread keeps checking.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use profcore::model::Error;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::errors::{UsageError, to_python};

const POLL: Duration = Duration::from_millis(50);

/// How many pools are kept for later jobs: one for linking, and one for converting.
const MAX_IDLE: usize = 2;

/// The pools that no job is using, each with the process that started it. It is locked only under
/// the GIL, so never across a fork.
static IDLE: Mutex<Vec<(u32, ThreadPool)>> = Mutex::new(Vec::new());

fn take_pool(threads: usize) -> PyResult<ThreadPool> {
    let mut idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner);
    // A forked child has none of its parent's threads, and even ending them could deadlock.
    idle.extract_if(.., |(owner, _)| *owner != std::process::id()).for_each(std::mem::forget);
    if let Some(at) = idle.iter().position(|(_, pool)| pool.current_num_threads() == threads) {
        return Ok(idle.remove(at).1);
    }
    ThreadPoolBuilder::new().num_threads(threads).panic_handler(drop).build().map_err(|error| {
        let advice = "pass fewer with --threads, or raise the limit on memory or processes";
        UsageError::new_err(format!("cannot start {threads} threads: {error}; {advice}"))
    })
}

fn keep_pool(pool: ThreadPool) {
    let mut idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner);
    idle.insert(0, (std::process::id(), pool));
    idle.truncate(MAX_IDLE);
}

/// Runs `job` on `threads` threads without the GIL, and calls `on_poll` while it waits.
///
/// A job has its pool to itself, and leaves it for the next. On Ctrl-C the caller returns at once,
/// and the job keeps the pool until it notices that it is cancelled, or finishes.
pub fn run<T: Send + 'static>(
    py: Python<'_>,
    threads: usize,
    job: impl FnOnce() -> Result<T, Error> + Send + 'static,
    on_poll: impl FnMut() -> PyResult<()>,
) -> PyResult<T> {
    run_beside(py, threads, job, || Ok(()), on_poll)
}

/// The same, with a call of `meanwhile` as soon as the job has started.
pub fn run_beside<T: Send + 'static>(
    py: Python<'_>,
    threads: usize,
    job: impl FnOnce() -> Result<T, Error> + Send + 'static,
    meanwhile: impl FnOnce() -> PyResult<()>,
    mut on_poll: impl FnMut() -> PyResult<()>,
) -> PyResult<T> {
    let pool = take_pool(threads)?;
    let (sender, mut receiver) = mpsc::channel();
    pool.spawn(move || drop(sender.send(job())));
    meanwhile()?;
    loop {
        let receiver = &mut receiver;
        match py.detach(move || receiver.recv_timeout(POLL)) {
            Ok(result) => {
                keep_pool(pool);
                return result.map_err(to_python);
            }
            Err(RecvTimeoutError::Timeout) => py.check_signals().and_then(|()| on_poll())?,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(PyRuntimeError::new_err("profview's core failed; this is a bug"));
            }
        }
    }
}
