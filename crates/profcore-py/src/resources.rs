//! The cores and the memory that the operating system offers this process.

use std::num::NonZero;

use pyo3::prelude::*;
use sysinfo::System;

/// How many threads can run at once, given our affinity and the CPU quotas of our control groups.
#[pyfunction]
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

/// The bytes that the machine can give without swapping, or `None` if it does not say.
#[pyfunction]
pub fn free_memory() -> Option<u64> {
    let mut system = System::new();
    system.refresh_memory();
    (system.total_memory() > 0).then(|| system.available_memory())
}
