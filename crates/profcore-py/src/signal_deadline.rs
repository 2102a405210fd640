//! Makes sure that a signal ends a recorded job, whatever its Python is doing.
//!
//! The recorder's hook holds SIGTERM back while Legion finishes its profile. That needs the main
//! thread, which may wait for a task that never ends, or sit in native code with the GIL held. So
//! this thread, which needs neither, lets the signal take its usual effect when time is up.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use signal_hook::consts::SIGINT;
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

/// The scheduler and each launcher may all pass on one Ctrl-C, so a repeat within this time is
/// not a second one.
const REPEAT_TIME: Duration = Duration::from_secs(1);

/// Watches signals beside the handlers that they have. A handler that is set later replaces both.
#[pyclass(frozen)]
pub struct SignalDeadline {
    extended: Arc<AtomicBool>,
}

#[pymethods]
impl SignalDeadline {
    /// The process dies `seconds` after one of `signals`, or at a second Ctrl-C.
    #[new]
    fn new(signals: Vec<i32>, seconds: f64, extended_seconds: f64) -> PyResult<Self> {
        let [short, long] = [seconds, extended_seconds].map(|seconds| {
            Duration::try_from_secs_f64(seconds)
                .map_err(|error| PyValueError::new_err(error.to_string()))
        });
        let (short, long, mut signals) = (short?, long?, Signals::new(signals)?);
        let extended = Arc::new(AtomicBool::new(false));
        let is_extended = Arc::clone(&extended);
        thread::Builder::new().stack_size(256 << 10).spawn(move || {
            let Some(signal) = signals.forever().next() else { return };
            let received = Instant::now();
            let limit = || if is_extended.load(Ordering::Relaxed) { long } else { short };
            while received.elapsed() < limit() {
                thread::sleep(Duration::from_millis(20));
                if signals.pending().any(|next| next == SIGINT) && received.elapsed() > REPEAT_TIME
                {
                    break;
                }
            }
            // It fails only for a signal that it does not know.
            let _ = emulate_default_handler(signal);
        })?;
        Ok(Self { extended })
    }

    /// Allows the longer time, because the shutdown has begun.
    fn extend(&self) {
        self.extended.store(true, Ordering::Relaxed);
    }
}
