//! Matches one message against the [patterns](super::patterns).
//!
//! Every line of a job's output comes here, and nearly none matches. So one Aho-Corasick pass looks
//! for the fixed starts of all the patterns, and only those that it finds are tried, in their
//! tables' order.

use std::borrow::Cow;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::patterns::{CAUSES, DETAILS, EXCLUSIONS, KINDS, OPENINGS, Role, VALUES};
use super::shell_notice::before_notice;
use super::template::{Template, Values};
use crate::model::{ReportedCause, Reporter, Software};

/// A message that opens a report.
#[derive(Debug)]
pub struct Opening<'a> {
    pub reporter: Reporter,
    pub software: Software,
    pub cause: Option<ReportedCause>,
    /// The number of the kind of memory that it names.
    pub kind: Option<u32>,
    /// Whether it is worded as a Python exception.
    pub is_exception: bool,
    pub values: Values<'a>,
}

#[derive(Debug)]
pub enum Message<'a> {
    Opening(Opening<'a>),
    /// A line that belongs to a report, or to a traceback.
    Detail(Role, Values<'a>),
}

struct Parser {
    /// The openings, and then the details.
    templates: Vec<Template>,
    /// Finds the fixed start of each, in one pass.
    starts: Option<AhoCorasick>,
    values: Vec<Template>,
}

static PARSER: LazyLock<Parser> = LazyLock::new(|| {
    let texts = OPENINGS.iter().map(|row| row.0).chain(DETAILS.iter().map(|row| row.0));
    let templates: Vec<_> = texts.map(Template::new).collect();
    let starts = templates.iter().map(|template| template.opening);
    Parser {
        starts: AhoCorasick::builder().kind(Some(AhoCorasickKind::DFA)).build(starts).ok(),
        templates,
        values: VALUES.iter().copied().map(Template::new).collect(),
    }
});

/// `text` as it was before a web page or a word processor changed its spaces, dashes and quotes.
pub fn as_printed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let plain = |character| match character {
        '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' => Some(' '),
        '\u{2010}'..='\u{2015}' | '\u{2212}' => Some('-'),
        '‘' | '’' => Some('\''),
        '“' | '”' => Some('"'),
        '\u{ad}' | '\u{200b}' | '\u{2060}' | '\u{feff}' => None,
        other => Some(other),
    };
    text.chars().filter_map(plain).collect()
}

/// Whether the words `before` a pattern make it a line of a program, a hint or a mere warning.
pub fn is_only_mentioned(before: &str) -> bool {
    const CODE: &[&str] = &[
        "#", "//", "assert", "case ", "elif ", "from ", "if ", "import ", "log.", "log(", "log_",
        "logger.", "logging.", "print", "return ",
    ];
    const MENTIONS: &[&str] = &["except ", "raise ", "warn", "grep ", "if you ", "in case of"];
    // A notebook numbers the lines that it shows, and a launcher marks them.
    let is_margin = |character: char| character.is_ascii_digit() || " \t->:".contains(character);
    let (code, words) = (before.trim_start_matches(is_margin), before.to_ascii_lowercase());
    CODE.iter().any(|start| code.starts_with(start) && !before.contains("error: "))
        || MENTIONS.iter().any(|mention| words.contains(mention))
}

/// Adds the values that `text` gives of a failure to `values`.
pub fn add_values<'a>(text: &'a str, values: &mut Values<'a>) {
    for template in &PARSER.values {
        template.find(text, values);
    }
}

/// The opening in `text`, where the pattern `OPENINGS[row]` matched at byte `at`.
fn opening<'a>(
    row: usize,
    text: &'a str,
    at: usize,
    mut values: Values<'a>,
) -> Option<Opening<'a>> {
    let (pattern, reporter, software, cause) = OPENINGS[row];
    if is_only_mentioned(&text[..at]) || EXCLUSIONS.iter().any(|words| text.contains(words)) {
        return None;
    }
    // The bare name of Python's exception counts only where Python prints it.
    let after = text[at..].strip_prefix("MemoryError").unwrap_or_default();
    let is_printed = text[..at].trim_end().ends_with([':', ']']) || text[..at].trim().is_empty();
    if pattern == "^MemoryError" && !(is_printed && (after.is_empty() || after.starts_with(':'))) {
        return None;
    }
    add_values(text, &mut values);
    // In a system log, the host's name comes before the kernel's.
    let logged_by = text.split_once(" kernel:").and_then(|(before, _)| before.rsplit(' ').next());
    values.host = values.host.map(|host| host.trim_end_matches('.')).or(logged_by);
    let said = CAUSES.iter().find(|row| text.contains(row.0)).map(|row| row.1);
    Some(Opening {
        reporter,
        software,
        cause: said.or(cause),
        kind: KINDS.iter().find(|row| text.contains(row.0)).map(|row| row.1),
        is_exception: text[..at].contains("Error")
            || pattern.contains("Error")
            || pattern.contains("Errno"),
        values,
    })
}

/// What `text` says, if it is any of the patterns.
pub fn read(text: &str) -> Option<Message<'_>> {
    let Parser { templates, starts, .. } = &*PARSER;
    let found = starts.as_ref()?.find_overlapping_iter(text);
    let mut rows: Vec<_> = found.map(|found| found.pattern().as_usize()).collect();
    rows.sort_unstable();
    rows.dedup();
    // What follows a shell's notice is a command line, whatever it seems to say.
    if let Some(before) = rows.first().and_then(|_| before_notice(text)) {
        return read(before).filter(|message| matches!(message, Message::Opening(_)));
    }
    for row in rows {
        let mut values = Values::default();
        let Some(at) = templates[row].find(text, &mut values) else { continue };
        return match row.checked_sub(OPENINGS.len()).map(|row| DETAILS[row]) {
            None => opening(row, text, at, values).map(Message::Opening),
            Some((_, role)) => Some(Message::Detail(role, values)),
        };
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_template_fits_its_own_text_with_the_holes_filled() {
        let openings = OPENINGS.iter().map(|row| row.0);
        for source in openings.chain(DETAILS.iter().map(|row| row.0)).chain(VALUES.iter().copied())
        {
            let text = source.replace("{memory}", "1e00000000000001").replace('^', "");
            let pieces =
                text.split('{').map(|piece| piece.split_once('}').map_or(piece, |it| it.1));
            let text = pieces.collect::<Vec<_>>().join("7");
            assert!(
                Template::new(source).find(&text, &mut Values::default()).is_some(),
                "{source}"
            );
        }
    }

    #[test]
    fn programs_and_warnings_that_speak_of_memory_are_no_reports() {
        for text in [
            "except MemoryError:",
            "raise MemoryError",
            "errors = (ValueError, MemoryError)",
            "if \"CUDA out of memory.\" in str(error):",
            "print(\"CUDA error: out of memory\")",
            "# gives cudaErrorMemoryAllocation on small cards",
            "WARNING: CUDA out of memory. Halving the batch",
            "CUDA out of memory. Retrying with 16",
            "slurmstepd: Exceeded job memory limit at some point.",
            "Failed to allocate future in leaf task t (UID 4) in SYSTEM_MEM memory because the pool \
             associated with this memory was already released by the task.",
        ] {
            assert!(read(text).is_none(), "{text}");
        }
    }
}
