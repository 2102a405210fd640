//! What a reader of one kind of text does, and what all the readers of a file share.

use std::path::Path;

use super::lines::Line;
use super::timestamps::Timestamp;
use super::writer::RecordWriter;
use crate::import::output_name;
use crate::storage::LoadContext;

/// Reads one kind of text, from one file.
pub trait Reader {
    /// Whether the reader takes `line`. No other reader sees a line once it is taken.
    fn offer(&mut self, line: Line, context: &mut Context) -> bool;

    /// Writes the records that it still holds, and calls [`Context::found`] if it read anything.
    fn finish(self: Box<Self>, context: &mut Context);
}

/// What the readers of one file share.
pub struct Context<'a> {
    /// The file's name, without `.gz` and `.csv`.
    pub stem: &'a str,
    /// Whether its name says that a job printed it. Any numbers may stand there, so rows with no
    /// header are not taken for samples by their form alone.
    pub is_job_output: bool,
    /// The time on the last line that held only a date, until a reader takes it for a row.
    pub last_date: Option<Timestamp>,
    /// The names that the user gave for the columns of a table with no header, in lower case.
    pub columns: &'a [String],
    /// The rank or host whose samples are being written, or nothing if lines have no prefix.
    pub rank: String,
    /// What to tell the user if no reader finds anything, such as that a table needs `--columns`.
    pub hint: Option<String>,
    /// Why the whole file must be rejected, because its rows would give wrong results.
    pub rejection: Option<String>,
    /// The names of the formats that the file holds, for its report.
    pub formats: Vec<&'static str>,
    pub out: RecordWriter<'a>,
}

impl<'a> Context<'a> {
    pub fn new(path: &'a str, load: &'a LoadContext) -> Self {
        let name = Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let name = name.trim_end_matches(".gz");
        let stem = name.strip_suffix(".csv").unwrap_or(name);
        let (columns, out) = (load.columns(), RecordWriter::new(load));
        let (last_date, rank, hint, rejection, formats) = Default::default();
        let is_job_output = output_name::is_standard_stream(name);
        Self { stem, is_job_output, last_date, columns, rank, hint, rejection, formats, out }
    }

    /// Notes that the file holds text in this `format`.
    pub fn found(&mut self, format: &'static str) {
        if !self.formats.contains(&format) {
            self.formats.push(format);
        }
    }
}
