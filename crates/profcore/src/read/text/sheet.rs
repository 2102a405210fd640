//! The tables that the readers of one text log fill.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::lines::Line;
use crate::Control;
use crate::model::{Code, PageWriter, Strings, Sym};
use crate::read::records::{Remark, SPECS};
use crate::read::{NodeLog, Problem, Record};

pub struct Sheet<'a> {
    /// How many rows and reports were understood.
    pub records: u64,
    control: &'a Control,
    tables: Vec<PageWriter>,
    strings: Strings,
    remarks: BTreeMap<Code, (u64, String)>,
    /// The records and bytes that the budget knows of.
    accounted: (u64, u64),
}

impl<'a> Sheet<'a> {
    pub fn new(control: &'a Control) -> Self {
        let tables =
            SPECS.iter().map(|spec| PageWriter::new(spec.fields.len(), control.spill())).collect();
        let (records, strings, remarks, accounted) = Default::default();
        Self { records, control, tables, strings, remarks, accounted }
    }

    pub fn push<R: Record>(&mut self, row: R) {
        self.tables[R::KIND as usize].push(&row.to_raw());
    }

    /// The number that the next row of a table will have.
    pub fn next_row<R: Record>(&self) -> u32 {
        self.tables[R::KIND as usize].rows() as u32
    }

    /// A handle to `text`, or none if it is empty.
    pub fn text(&mut self, text: &str) -> Option<Sym> {
        (!text.is_empty()).then(|| self.strings.intern(text))
    }

    pub fn remark(&mut self, code: Code, line: Line, what: impl Display) {
        self.remarks
            .entry(code)
            .or_insert_with(|| (0, format!("line {} {what}", line.number)))
            .0 += 1;
    }

    /// Notes a row that cannot be used, because it `has` something wrong or is cut short.
    pub fn skip(&mut self, line: Line, has: impl Display) {
        match line.open {
            true => self.remark(Code::SkippedLine, line, "is cut short"),
            false => self.remark(Code::SkippedLine, line, format_args!("has {has}")),
        }
    }

    pub fn first_skipped(&mut self) -> Option<String> {
        self.remarks.remove(&Code::SkippedLine).map(|(_, example)| example)
    }

    /// Now and then, charges the records to the load's budget.
    pub fn account(&mut self) -> Result<(), Problem> {
        /// What a record costs by the time it is analysed; the budget's other half is for tables.
        const RECORD_BYTES: u64 = 48;
        if self.records >= self.accounted.0 + 4096 {
            let size = self.records * RECORD_BYTES + self.strings.heap_bytes() as u64;
            self.control.hold(size - self.accounted.1);
            self.accounted = (self.records, size);
            if size > self.control.file_budget() {
                return Err(Problem::TooLarge(self.control.file_budget()));
            }
        }
        Ok(())
    }

    pub fn discard(self) {
        self.control.release(self.accounted.1);
    }

    pub fn finish(mut self, log: &mut NodeLog) {
        for (code, (count, example)) in std::mem::take(&mut self.remarks) {
            let remark =
                Remark { code: self.text(code.name()), count, example: self.text(&example) };
            self.push(remark);
        }
        log.tables = self.tables.into_iter().map(PageWriter::finish).collect();
        (log.strings, log.file.records) = (self.strings, self.records);
        log.strings.seal();
    }
}
