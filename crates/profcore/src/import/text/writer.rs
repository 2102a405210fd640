//! Writes the record tables that the readers of one text log fill.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::lines::Line;
use crate::model::{Code, Strings, Sym};
use crate::storage::records::{ParseWarning, SPECS};
use crate::storage::{FileReport, LoadContext, NodeLog, PageWriter, Record};

pub struct RecordWriter<'a> {
    /// How many rows and reports were understood.
    pub records: u64,
    load: &'a LoadContext,
    tables: Vec<PageWriter>,
    strings: Strings,
    /// For each kind of warning, its count and its first example.
    warnings: BTreeMap<Code, (u64, String)>,
    /// The records and the bytes that have been charged to the memory budget.
    charged: (u64, u64),
}

impl<'a> RecordWriter<'a> {
    pub fn new(load: &'a LoadContext) -> Self {
        let tables =
            SPECS.iter().map(|spec| PageWriter::new(spec.fields.len(), load.spill())).collect();
        let (records, strings, warnings, charged) = Default::default();
        Self { records, load, tables, strings, warnings, charged }
    }

    pub fn push<R: Record>(&mut self, row: R) {
        self.tables[R::KIND as usize].push(&row.to_raw());
    }

    /// The number that the next row of a table will have.
    pub fn next_row<R: Record>(&self) -> u32 {
        self.tables[R::KIND as usize].rows() as u32
    }

    /// A handle to `text`, or none if it is empty.
    pub fn intern(&mut self, text: &str) -> Option<Sym> {
        (!text.is_empty()).then(|| self.strings.intern(text))
    }

    /// Counts a warning about `line`. The first of each code is kept as its example.
    pub fn warn(&mut self, code: Code, line: Line, what: impl Display) {
        self.warnings
            .entry(code)
            .or_insert_with(|| (0, format!("line {} {what}", line.number)))
            .0 += 1;
    }

    /// Notes a row that cannot be used, because it `has` something wrong or is cut short.
    pub fn skip(&mut self, line: Line, has: impl Display) {
        match line.unterminated {
            true => self.skip_cut(line),
            false => self.warn(Code::SkippedLine, line, format_args!("has {has}")),
        }
    }

    /// Notes a row that cannot be used, because it is cut short.
    pub fn skip_cut(&mut self, line: Line) {
        self.warn(Code::SkippedLine, line, "is cut short");
    }

    /// What was wrong with the first row that could not be used.
    pub fn first_skipped(&self) -> Option<String> {
        self.warnings.get(&Code::SkippedLine).map(|(_, example)| example.clone())
    }

    /// Now and then, charges the records to the load's budget.
    pub fn charge_budget(&mut self) {
        /// What a record costs by the time it is analysed; the budget's other half is for tables.
        const RECORD_BYTES: u64 = 48;
        if self.records >= self.charged.0 + 4096 {
            let size = self.records * RECORD_BYTES + self.strings.heap_bytes() as u64;
            self.load.hold(size - self.charged.1);
            self.charged = (self.records, size);
        }
    }

    /// Drops the records, and gives their share of the budget back.
    pub fn discard(self) {
        self.load.release(self.charged.1);
    }

    /// The log of the file at `path`, which held these `kinds` of text.
    pub fn into_log(mut self, path: &str, kinds: String) -> NodeLog {
        for (code, (count, example)) in std::mem::take(&mut self.warnings) {
            let (code, example) = (self.intern(code.name()), self.intern(&example));
            self.push(ParseWarning { code, count, example });
        }
        self.strings.seal();
        let empty = NodeLog::new(path);
        NodeLog {
            file: FileReport { text: Some(kinds), records: self.records, ..empty.file },
            strings: self.strings,
            tables: self.tables.into_iter().map(PageWriter::finish).collect(),
            ..empty
        }
    }
}
