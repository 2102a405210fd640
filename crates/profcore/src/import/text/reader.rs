//! What a reader of one kind of text does, and what all the readers of a file share.

use std::path::Path;

use super::lines::Line;
use super::timestamps::Timestamp;
use super::writer::RecordWriter;
use crate::storage::LoadContext;

/// Reads one kind of text, from one file.
pub trait Reader {
    /// What a file's report calls this kind of text.
    fn name(&self) -> &'static str;

    /// Whether the reader takes `line`. No other reader sees a line once it is taken.
    fn offer(&mut self, line: Line, context: &mut Context) -> bool;

    /// Writes the records that it has held back, and says whether the file had any of its kind.
    fn finish(self: Box<Self>, context: &mut Context) -> bool;
}

/// What the readers of one file share.
pub struct Context<'a> {
    /// The file's name, without `.gz` and `.csv`.
    pub stem: &'a str,
    /// The time on the last line that held only a date, until a reader takes it for a row.
    pub last_date: Option<Timestamp>,
    /// The names that the user gave for the columns of a table with no header, in lower case.
    pub columns: &'a [String],
    /// The rank or host whose samples are being written, or nothing if lines have no prefix.
    pub rank: String,
    /// What to tell the user if no reader finds anything.
    pub refusal: Option<String>,
    /// Why the figures of what was found would be wrong, so that the file must not be used.
    pub veto: Option<String>,
    pub out: RecordWriter<'a>,
}

impl<'a> Context<'a> {
    pub fn new(path: &'a str, control: &'a LoadContext) -> Self {
        let name = Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let name = name.trim_end_matches(".gz");
        let stem = name.strip_suffix(".csv").unwrap_or(name);
        let (columns, out) = (control.columns(), RecordWriter::new(control));
        Self { stem, last_date: None, columns, rank: String::new(), refusal: None, veto: None, out }
    }
}
