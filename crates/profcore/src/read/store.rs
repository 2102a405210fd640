//! The columns that a file's records are decoded into.

/// One field of every record of a table, as raw 64-bit values. It is empty if the file lacks
/// the field.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Column(Vec<u64>);

impl Column {
    #[inline]
    pub fn push(&mut self, value: u64) {
        self.0.push(value);
    }

    #[inline]
    pub fn get(&self, row: usize) -> Option<u64> {
        self.0.get(row).copied()
    }
}

/// The records of one kind.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RawTable {
    pub rows: usize,
    pub columns: Vec<Column>,
}

impl RawTable {
    pub fn new(columns: usize) -> Self {
        Self { rows: 0, columns: vec![Column::default(); columns] }
    }

    pub fn pop(&mut self) {
        self.rows = self.rows.saturating_sub(1);
        self.columns.iter_mut().for_each(|column| column.0.truncate(self.rows));
    }

    /// Keeps the rows marked true.
    pub fn retain(&mut self, keep: &[bool]) {
        for column in &mut self.columns {
            let mut keep = keep.iter();
            column.0.retain(|_| keep.next() == Some(&true));
        }
        self.rows = keep.iter().filter(|&&kept| kept).count();
    }

    pub fn heap_bytes(&self) -> usize {
        self.columns.iter().map(|column| size_of_val(&column.0[..])).sum()
    }
}
