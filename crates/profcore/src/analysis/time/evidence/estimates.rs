//! Estimates what a launch would take if it were written in another way, or ran in NumPy.
//!
//! Most operations are limited by the speed of memory, which differs 100 times between a CPU and a
//! GPU. So the cost of a replacement comes from the run's own additions and multiplications.
//! NumPy's time comes from the bytes that an operation touches. `benches/operations.py` measures
//! the rates.

use super::Evidence;
use crate::analysis::time::costs;
use crate::legate::names::{FunctionKind, TaskKind};
use crate::link::{LaunchIndex, Role};
use crate::model::statistics::{Middle, median};
use crate::model::{Bytes, Nanos, parameters};

parameters! {
    /// NumPy takes this long for a call, however small its arrays are.
    numpy_call: Nanos = Nanos(500),
    /// One core takes this long to read or write 1 MiB of arrays that fit in its cache.
    numpy_cached_mib: Nanos = Nanos(30_000),
    /// It takes this long for 1 MiB of larger arrays.
    numpy_uncached_mib: Nanos = Nanos(80_000),
    /// An operation that touches no more than this stays in the cache.
    cache: Bytes = Bytes::kib(16 * 1024),
    /// It takes this long for 1 MiB if the function is one such as `sin`.
    numpy_transcendental_mib: Nanos = Nanos(400_000),
    /// An operation that NumPy would finish in this time is nearly all overhead in Legate, which takes
    /// about 10 times as long to launch it.
    max_tiny_work: Nanos = Nanos(20_000),
    /// A GPU is taken to be this many times as fast as one core, where the run does not tell.
    gpu_speed_up: i64 = 100,
}

const MIB: i64 = 1 << 20;

fn at_rate(bytes: Bytes, each_mib: Nanos) -> Nanos {
    Nanos((bytes.as_f64() * each_mib.as_f64() / MIB as f64) as i64)
}

/// How many `float64` elements NumPy adds in `time`. It reads two arrays and writes a third.
pub fn elements_added_in(time: Nanos) -> f64 {
    time.share_of(PARAMETERS.numpy_cached_mib) * MIB as f64 / (3 * size_of::<f64>()) as f64
}

/// How long a run's plain operations took to write 1 MiB, on CPUs and on GPUs.
pub struct PlainRates([Option<Nanos>; 2]);

impl PlainRates {
    fn new(evidence: &Evidence) -> Self {
        let mut samples = [Vec::new(), Vec::new()];
        for launch in evidence.program() {
            let (cost, bytes) = (evidence.launch(launch), evidence.flow.written(launch));
            if evidence.task(launch) == Some(TaskKind::Binary)
                && evidence.function(launch) == Some(FunctionKind::Plain)
                && bytes > Bytes::ZERO
                && cost.warm_up == Nanos::ZERO
            {
                let rate = Nanos((cost.task_time.share_of(Nanos(bytes.0)) * MIB as f64) as i64);
                samples[usize::from(evidence.is_on_gpu(launch))].push((bytes, rate));
            }
        }
        // A task on a small array is mostly its fixed cost, so only the largest ones count.
        Self(samples.map(|samples| {
            let largest = samples.iter().map(|&(bytes, _)| bytes).max()?;
            let large = samples.iter().filter(|&&(bytes, _)| bytes >= largest / 8);
            median(&mut Vec::from_iter(large.map(|&(_, rate)| rate)), Middle::Lower)
        }))
    }
}

impl Evidence<'_> {
    /// The running time that a multiplication with a result of `bytes` would have, added up over its
    /// tasks, on the processors that ran `launch`.
    pub fn plain_time(&self, launch: LaunchIndex, bytes: Bytes) -> Nanos {
        let is_on_gpu = self.is_on_gpu(launch);
        let measured = self.plain_rates.get_or_init(|| PlainRates::new(self)).0;
        let speed_up = if is_on_gpu { PARAMETERS.gpu_speed_up } else { 1 };
        // It reads two arrays and writes a third.
        let assumed = 3 * PARAMETERS.numpy_uncached_mib / speed_up;
        at_rate(bytes, measured[usize::from(is_on_gpu)].unwrap_or(assumed))
    }

    /// Whether a launch's arrays are known to be so small that it has next to no work.
    pub fn is_tiny(&self, launch: LaunchIndex) -> bool {
        self.knows_arrays
            && self.role(launch).is_some()
            && self.numpy_time(launch) < PARAMETERS.max_tiny_work
    }

    /// Whether even an addition of the program's largest arrays would be tiny.
    pub fn has_only_tiny_arrays(&self) -> bool {
        let is_tiny =
            |size| 3 * at_rate(size, PARAMETERS.numpy_cached_mib) < PARAMETERS.max_tiny_work;
        self.knows_arrays
            && self.flow.arrays.iter().all(|array| is_tiny(array.size.max(array.stored)))
    }

    /// Whether a launch is too short to hide what it takes to launch it. A busy host can stretch a
    /// task, so its size counts too.
    pub fn is_small(&self, launch: LaunchIndex) -> bool {
        let is_transfer = matches!(self.role(launch), Some(Role::InlineMapping | Role::Attach));
        self.launch(launch).is_shorter_than(costs::PARAMETERS.min_large_task)
            || self.is_tiny(launch) && !is_transfer
    }

    /// What a launch would take in NumPy, on one core. It needs the arrays to be known.
    pub fn numpy_time(&self, launch: LaunchIndex) -> Nanos {
        PARAMETERS.numpy_call + self.numpy_work(launch)
    }

    /// The part of that which grows with the arrays.
    pub fn numpy_work(&self, launch: LaunchIndex) -> Nanos {
        let (cost, bytes) = (self.launch(launch), self.flow.touched(launch));
        let is_costly_function = self.call(launch).is_none()
            || matches!(self.function(launch), Some(FunctionKind::Transcendental));
        let each_mib = match self.task(launch) {
            _ if !matches!(cost.role, Some(Role::Task | Role::Copy)) => return Nanos::ZERO,
            Some(task) if task.is_elementwise() && is_costly_function => {
                PARAMETERS.numpy_transcendental_mib
            }
            Some(TaskKind::Costly) | None if cost.role == Some(Role::Task) => {
                let speed_up = if self.is_on_gpu(launch) { PARAMETERS.gpu_speed_up } else { 1 };
                return cost.task_time * speed_up;
            }
            _ if bytes > PARAMETERS.cache => PARAMETERS.numpy_uncached_mib,
            _ => PARAMETERS.numpy_cached_mib,
        };
        at_rate(bytes, each_mib)
    }
}
