//! What a load shares with whoever started it: progress, cancellation and a memory budget.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::Spill;
use crate::model::Error;

/// The settings of one load, through which another thread can also watch and stop it.
#[derive(Debug)]
pub struct LoadContext {
    bytes_read: AtomicU64,
    cancelled: AtomicBool,
    exhausted: AtomicBool,
    held: AtomicU64,
    budget: u64,
    spill: Option<Arc<Spill>>,
    columns: Vec<String>,
}

impl Default for LoadContext {
    fn default() -> Self {
        Self::new(u64::MAX)
    }
}

impl LoadContext {
    /// A load that may use `available_bytes` of memory.
    ///
    /// Records may take half of it, because linking and tables need about as much again. Beyond
    /// that the whole load is refused: a file is not damaged for being large.
    pub fn new(available_bytes: u64) -> Self {
        Self {
            bytes_read: AtomicU64::new(0),
            cancelled: AtomicBool::new(false),
            exhausted: AtomicBool::new(false),
            held: AtomicU64::new(0),
            budget: available_bytes / 2,
            spill: None,
            columns: Vec::new(),
        }
    }

    /// The same load, with its records kept on disk instead of in memory.
    pub fn spilling(self, spill: Arc<Spill>) -> Self {
        Self { spill: Some(spill), ..self }
    }

    /// The same load, with names for the columns of tables that have no header.
    pub fn with_columns(self, names: &[String]) -> Self {
        Self { columns: names.iter().map(|name| name.to_lowercase()).collect(), ..self }
    }

    /// The bytes that records may take.
    pub(crate) fn budget(&self) -> u64 {
        self.budget
    }

    pub(crate) fn columns(&self) -> &[String] {
        &self.columns
    }

    pub(crate) fn spill(&self) -> Option<&Arc<Spill>> {
        self.spill.as_ref()
    }

    /// How many bytes have been taken from the files so far.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Relaxed)
    }

    /// Asks the load to end soon.
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancelled.load(Relaxed)
    }

    /// Fails if the load was cancelled, has outgrown its budget or has lost its records.
    pub fn check(&self) -> Result<(), Error> {
        self.spill.iter().try_for_each(|spill| spill.check())?;
        match (self.exhausted.load(Relaxed), self.is_cancelled()) {
            (true, _) => Err(Error::TooLarge(self.budget)),
            (_, true) => Err(Error::Cancelled),
            _ => Ok(()),
        }
    }

    /// Counts bytes that were taken from a file.
    pub(crate) fn advance(&self, bytes: u64) {
        self.bytes_read.fetch_add(bytes, Relaxed);
    }

    /// Charges `bytes` to the budget, and cancels the load if that exceeds it.
    pub(crate) fn hold(&self, bytes: u64) {
        if self.held.fetch_add(bytes, Relaxed) + bytes > self.budget {
            self.exhausted.store(true, Relaxed);
            self.cancel();
        }
    }

    /// Gives `bytes` back to the budget.
    pub(crate) fn release(&self, bytes: u64) {
        self.held.fetch_update(Relaxed, Relaxed, |held| Some(held.saturating_sub(bytes))).ok();
    }
}
