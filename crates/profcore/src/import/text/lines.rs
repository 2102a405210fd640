//! Splits a text into lines, whatever its encoding, line ends and colours.

use std::borrow::Cow;
use std::io::{self, Read};
use std::sync::LazyLock;

use encoding_rs_io::DecodeReaderBytesBuilder;
use regex_lite::Regex;

/// A longer line is cut to this many bytes.
const LINE_BYTES: usize = 64 << 10;

/// This many NULs are a hole, which a file gets when several hosts append to it over a network.
/// A command line has single ones between its words.
const HOLE: [u8; 16] = [0; 16];

/// A line that is not blank, without the spaces around it.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub text: &'a str,
    /// Counting from 1.
    pub number: u64,
    /// Whether the file ends or has a hole before its end, so that it may be cut short.
    pub unterminated: bool,
}

/// What is before and after the first `word` in `line`, for a word that starts with a rare letter.
/// Every reader looks at every line of a job's output, and this is quick to say no.
pub fn around<'a>(line: &'a str, word: &str) -> Option<(&'a str, &'a str)> {
    let mut starts = memchr::memchr_iter(*word.as_bytes().first()?, line.as_bytes());
    starts.find_map(|at| Some((&line[..at], line[at..].strip_prefix(word)?)))
}

/// A regular expression that is compiled on first use.
pub struct Pattern(LazyLock<Option<Regex>>);

impl Pattern {
    pub const fn new(compile: fn() -> Option<Regex>) -> Self {
        Self(LazyLock::new(compile))
    }

    /// The first `N` groups of the first match; one that took no part is empty.
    pub fn groups<'a, const N: usize>(&self, text: &'a str) -> Option<[&'a str; N]> {
        let found = self.0.as_ref()?.captures(text)?;
        Some(std::array::from_fn(|index| found.get(index + 1).map_or("", |group| group.as_str())))
    }
}

macro_rules! pattern {
    ($name:ident = $source:expr) => {
        static $name: $crate::import::text::lines::Pattern =
            $crate::import::text::lines::Pattern::new(|| regex_lite::Regex::new($source).ok());
    };
}
pub(crate) use pattern;

/// `text` without a terminal's codes, such as `ESC[1;31m`.
///
/// Legate colours every line of a stack trace, so a regular expression is too slow. A terminal's
/// parser, such as `anstream`, drops the text after a stray `ESC` and the NULs in a command line.
fn without_colours(text: &str) -> String {
    let is_argument = |c: char| c.is_ascii_digit() || c == ';' || c == '?';
    let mut pieces = text.split('\x1b');
    let mut plain = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let code = piece.strip_prefix('[').map(|code| code.trim_start_matches(is_argument));
        let after = code.and_then(|code| code.strip_prefix(|c: char| c.is_ascii_alphabetic()));
        plain.extend(after.map_or(["\x1b", piece], |after| ["", after]));
    }
    plain
}

/// The parts of `bytes` before, between and after its holes.
pub fn between_holes(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(bytes);
    std::iter::from_fn(move || {
        let bytes = rest?;
        let hole = memchr::memmem::find(bytes, &HOLE);
        rest = hole.map(|at| &bytes[at + bytes[at..].iter().take_while(|&&it| it == 0).count()..]);
        Some(&bytes[..hole.unwrap_or(bytes.len())])
    })
}

/// Gives `take` the line with these `bytes`, or each of its parts if it has holes.
#[inline(always)]
fn split(bytes: &[u8], number: u64, unterminated: bool, take: &mut impl FnMut(Line)) {
    if memchr::memchr(0, bytes).is_none() {
        return clean(bytes, number, unterminated, take);
    }
    let mut parts = between_holes(bytes).peekable();
    while let Some(part) = parts.next() {
        clean(part, number, unterminated || parts.peek().is_some(), take);
    }
}

/// Gives `take` the line with these `bytes`, cleaned up, unless it is blank.
#[inline(always)]
fn clean(bytes: &[u8], number: u64, unterminated: bool, take: &mut impl FnMut(Line)) {
    let bytes = &bytes[..bytes.len().min(LINE_BYTES)];
    let mut text =
        str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
    if memchr::memchr(0x1b, bytes).is_some() {
        text = without_colours(&text).into();
    }
    // Most lines have nothing to trim, and their first and last bytes show that quickly.
    let is_trimmed = text.len() == bytes.len()
        && [bytes.first(), bytes.last()]
            .iter()
            .all(|end| end.is_some_and(u8::is_ascii_alphanumeric));
    let text =
        if is_trimmed { &text } else { text.trim_matches([' ', '\0', '\u{feff}', '\u{a0}']) };
    if !text.is_empty() {
        take(Line { text, number, unterminated });
    }
}

/// Gives `take` each line of `input`. A line ends with `\n`, `\r` or `\r\n`.
pub fn each(input: impl Read, mut take: impl FnMut(Line)) -> io::Result<()> {
    let mut input =
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    // `data[..kept]` is the start of a line whose end has not been read yet.
    let (mut data, mut kept, mut number, mut after_return) = (vec![0; 4 * LINE_BYTES], 0, 1, false);
    while let count @ 1.. = input.read(&mut data[kept..])? {
        let (end, mut start) = (kept + count, 0);
        for at in memchr::memchr2_iter(b'\n', b'\r', &data[kept..end]).map(|at| at + kept) {
            if !(after_return && at == start && data[at] == b'\n') {
                split(&data[start..at], number, false, &mut take);
                number += 1;
            }
            (start, after_return) = (at + 1, data[at] == b'\r');
        }
        // A hole may be far longer than a line, so only its start is kept.
        let hole = data[start..end].iter().rev().take_while(|&&byte| byte == 0).count();
        kept = (end - start - hole.saturating_sub(HOLE.len())).min(LINE_BYTES);
        data.copy_within(start..start + kept, 0);
    }
    if kept > 0 {
        split(&data[..kept], number, true, &mut take);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(input: impl Read) -> Vec<(u64, String, bool)> {
        let mut all = Vec::new();
        each(input, |line| all.push((line.number, line.text.into(), line.unterminated))).unwrap();
        all
    }

    #[test]
    fn every_line_end_counts_once() {
        let expected = [(1, "a".into(), false), (2, "b".into(), false), (4, "c".into(), true)];
        assert_eq!(lines(&b"a\r\nb\r\rc"[..]), expected);
    }

    #[test]
    fn line_end_may_straddle_two_reads() {
        let expected = [(1, "abcd".into(), false), (2, "e".into(), false)];
        assert_eq!(lines(b"abcd\r".chain(&b"\ne\n"[..])), expected);
    }

    #[test]
    fn colours_and_margins_are_removed() {
        assert_eq!(lines(&b"  \x1b[1;31mred\x1b[0m \n"[..]), [(1, "red".into(), false)]);
    }

    #[test]
    fn hole_cuts_its_line_short_and_the_next_row_is_whole() {
        for length in [HOLE.len(), 9 * LINE_BYTES] {
            let text = format!("7 12{}7 1234\n", "\0".repeat(length));
            let expected = [(1, "7 12".into(), true), (1, "7 1234".into(), false)];
            assert_eq!(lines(text.as_bytes()), expected);
        }
    }

    #[test]
    fn utf16_is_decoded() {
        assert_eq!(lines(&b"\xff\xfe\xe9\0\n\0"[..]), [(1, "é".into(), false)]);
    }

    #[test]
    fn endless_line_is_cut_and_the_next_is_whole() {
        let found = lines(("x".repeat(9 * LINE_BYTES) + "\nnext\n").as_bytes());
        assert_eq!((found[0].1.len(), &found[1]), (LINE_BYTES, &(2, "next".into(), false)));
    }
}
