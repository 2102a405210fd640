//! Packs the tables that hold only numbers, which is nearly every row of a long log.
//!
//! The decoder notes where their records lie. Each table then takes its own, in the order of
//! the file and with no regard to another, so any number of threads gives the same pages.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::plan::{Move, Plan, word};
use crate::storage::records::{Kind, SPECS, Usage};
use crate::storage::{LoadContext, MOST_COLUMNS, PageWriter, RawRow, Row};

/// Records of one kind that follow each other.
#[derive(Clone, Copy)]
pub struct RecordRun {
    /// Their position in the plan.
    pub record: usize,
    /// Where the first one starts, and how long each is.
    pub at: usize,
    pub stride: usize,
    pub count: usize,
    /// The value of the column that is no plain field, if their table has one.
    pub derived: u64,
}

/// For each table, its runs in one buffer of bytes.
pub type RecordRuns = Vec<Vec<RecordRun>>;

/// A buffer that the decoder is done with.
#[derive(Default)]
pub struct Chunk {
    pub bytes: Vec<u8>,
    pub runs: RecordRuns,
}

/// Fills one table.
pub struct Packer {
    table: usize,
    pub writer: PageWriter,
    /// The fingerprints of the timed usage records so far, in a set for each 256 operation ids. A
    /// log names those nearly in order, so the sets in use are in the processor's cache.
    usages: FxHashMap<Option<u64>, FxHashSet<u64>>,
    /// How many rows were dropped as exact repeats.
    pub repeats: usize,
}

impl Packer {
    /// One for each table.
    pub fn all(load: &LoadContext) -> Vec<Self> {
        let packer = |table: usize| Self {
            table,
            writer: PageWriter::new(SPECS[table].fields.len(), load.spill()),
            usages: FxHashMap::default(),
            repeats: 0,
        };
        (0..SPECS.len()).map(packer).collect()
    }

    pub fn heap_bytes(&self) -> usize {
        let fingerprints = if self.usages.is_empty() { 0 } else { self.writer.rows() };
        self.writer.heap_bytes() + 16 * fingerprints + 128 * self.usages.len()
    }

    /// Adds this table's records in `bytes`.
    pub fn pack(&mut self, plan: &Plan, bytes: &[u8], runs: &RecordRuns) {
        for run in &runs[self.table] {
            let Some(destination) = &plan.records[run.record].destination else { continue };
            for record in 0..run.count {
                let at = run.at + record * run.stride;
                let Some(window) = bytes[at..].first_chunk() else { break };
                let row = self.writer.push(&destination.template);
                if let Some(&(column, _)) = destination.derived.first() {
                    row[column] = run.derived;
                }
                for &Move { column, offset, mask } in &destination.moves {
                    row[usize::from(column) % MOST_COLUMNS] = word(window, offset) & mask;
                }
                self.drop_repeat();
            }
        }
    }

    /// Takes back the last row if it is an exact repeat of a usage record. Legate 26.06 writes
    /// those again and again under `-lg:prof_footprint`, which would fill the memory.
    #[inline(always)]
    pub fn drop_repeat(&mut self) {
        if self.table == Kind::Usage as usize
            && let Some(row) = self.writer.last()
            && let Usage { op_id, mode: Some(_), .. } = Row::from_columns(|column| row[column])
            && let known = self.usages.entry(op_id.map(|id| id.bits() / 256)).or_default()
            && !known.insert(fingerprint(row))
        {
            self.writer.pop();
            self.repeats += 1;
        }
    }
}

/// Adds the records of `chunks`, with the tables spread over the threads that are free.
pub fn pack_in_parallel(packers: &mut [Packer], plan: &Plan, chunks: &[Chunk]) {
    let has_rows = |table: usize| chunks.iter().any(|chunk| !chunk.runs[table].is_empty());
    let busy: Vec<_> = packers.iter_mut().filter(|packer| has_rows(packer.table)).collect();
    busy.into_par_iter().with_max_len(1).for_each(|packer| {
        chunks.iter().for_each(|chunk| packer.pack(plan, &chunk.bytes, &chunk.runs));
    });
}

/// 64 well-mixed bits: two of a billion different rows share them once in 37 such logs.
fn fingerprint(row: &RawRow) -> u64 {
    row.as_chunks().0.iter().fold(0, |state, &[a, b]| {
        let wide = u128::from(state ^ a ^ 0x9e37_79b9_7f4a_7c15) * 0xd6e8_feb8_6659_fd93;
        let wide = u128::from(wide as u64 ^ (wide >> 64) as u64 ^ b) * 0xa076_1d64_78bd_642f;
        wide as u64 ^ (wide >> 64) as u64
    })
}
