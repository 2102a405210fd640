//! Holds rows that have no header before them. Only the whole file shows what their columns are, so
//! a reader keeps such rows until the end, works out the columns, and then reads them again.

use super::lines::Line;
use super::reader::{Context, Reader};
use super::timestamps::Timestamp;

pub struct HeldRow {
    pub text: String,
    number: u64,
    unterminated: bool,
    date: Option<Timestamp>,
}

impl HeldRow {
    /// Holds `line`, with the `date` that came just before it.
    pub fn new(Line { text, number, unterminated }: Line, date: Option<Timestamp>) -> Self {
        Self { text: text.into(), number, unterminated, date }
    }

    pub fn line(&self) -> Line<'_> {
        Line { text: &self.text, number: self.number, unterminated: self.unterminated }
    }
}

/// The `rows` that are surely whole.
pub fn whole(rows: &[HeldRow]) -> impl Iterator<Item = &str> {
    rows.iter().filter(|row| !row.unterminated || rows.len() == 1).map(|row| &*row.text)
}

/// Offers `rows` again, to a reader that now knows their columns.
pub fn replay(rows: &[HeldRow], reader: &mut impl Reader, context: &mut Context) {
    let last = context.last_date.take();
    for row in rows {
        context.last_date = row.date.or(context.last_date);
        reader.offer(row.line(), context);
    }
    context.last_date = last;
}
