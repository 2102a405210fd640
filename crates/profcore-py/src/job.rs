//! Runs the core on worker threads while the calling thread stays alert for Ctrl-C.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use profcore::model::Error;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::errors::{UsageError, to_python};

const POLL: Duration = Duration::from_millis(50);

/// Enough for the pool that links and one that converts.
const MOST_IDLE: usize = 2;

/// The pools that no job is using, each with the process that started it. It is locked only under
/// the GIL, so never across a fork.
static IDLE: Mutex<Vec<(u32, ThreadPool)>> = Mutex::new(Vec::new());

fn take_pool(threads: usize) -> PyResult<ThreadPool> {
    let mut idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner);
    // A forked child has none of its parent's threads, and even ending them could deadlock.
    idle.extract_if(.., |(owner, _)| *owner != std::process::id()).for_each(std::mem::forget);
    match idle.iter().position(|(_, pool)| pool.current_num_threads() == threads) {
        Some(at) => Ok(idle.remove(at).1),
        None => ThreadPoolBuilder::new().num_threads(threads).panic_handler(drop).build().map_err(|error| {
            UsageError::new_err(format!(
                "cannot start {threads} threads: {error}; pass fewer with --threads, or raise the limit on memory or processes"
            ))
        }),
    }
}

fn keep_pool(pool: ThreadPool) {
    let mut idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner);
    idle.insert(0, (std::process::id(), pool));
    idle.truncate(MOST_IDLE);
}

/// Runs `job` on `threads` threads without the GIL, and calls `tick` while it waits.
///
/// A job has its pool to itself, and leaves it for the next. On Ctrl-C the caller returns at once,
/// and the job is left with the pool, to notice its cancellation or to finish unheard.
pub fn run<T: Send + 'static>(
    py: Python<'_>,
    threads: usize,
    job: impl FnOnce() -> Result<T, Error> + Send + 'static,
    mut tick: impl FnMut() -> PyResult<()>,
) -> PyResult<T> {
    let pool = take_pool(threads)?;
    let (sender, mut receiver) = mpsc::channel();
    pool.spawn(move || drop(sender.send(job())));
    loop {
        let receiver = &mut receiver;
        match py.detach(move || receiver.recv_timeout(POLL)) {
            Ok(result) => {
                keep_pool(pool);
                return result.map_err(to_python);
            }
            Err(RecvTimeoutError::Timeout) => py.check_signals().and_then(|()| tick())?,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(PyRuntimeError::new_err("profview's core failed; this is a bug"));
            }
        }
    }
}
