//! The cells of a row, and the numbers in them, as tools and spreadsheets write them.

use std::cell::RefCell;

use csv_core::{ReadFieldResult, ReaderBuilder};

use crate::model::Bytes;

/// What stands between the cells of a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Separator {
    Comma,
    Bar,
    Semicolon,
    Tab,
}

impl Separator {
    const ALL: [Self; 4] = [Self::Comma, Self::Bar, Self::Semicolon, Self::Tab];

    fn byte(self) -> u8 {
        match self {
            Self::Comma => b',',
            Self::Bar => b'|',
            Self::Semicolon => b';',
            Self::Tab => b'\t',
        }
    }

    /// How often it stands in `line`.
    pub fn count_in(self, line: &str) -> usize {
        memchr::memchr_iter(self.byte(), line.as_bytes()).count()
    }
}

/// The separator that `line` has most of, if it has any.
pub fn separator(line: &str) -> Option<Separator> {
    let counted = Separator::ALL.into_iter().map(|separator| (separator.count_in(line), separator));
    counted.max_by_key(|&(count, _)| count).filter(|&(count, _)| count > 0).map(|(_, most)| most)
}

/// The cells of `line`, without the spaces and quotes around them.
pub fn split(line: &str, separator: Separator) -> impl Iterator<Item = &str> + Clone {
    let (mut rest, has_quotes) = (Some(line), memchr::memchr(b'"', line.as_bytes()).is_some());
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let text = rest?;
            let end = match has_quotes {
                false => position(text.as_bytes(), separator.byte()),
                true => cell_end(text, separator),
            };
            rest = end.map(|end| &text[end + 1..]);
            let cell = text[..end.unwrap_or(text.len())].trim_ascii();
            if !has_quotes {
                return Some(cell);
            }
            let unquoted = cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"'));
            Some(unquoted.map_or(cell, str::trim_ascii))
        },
    )
}

/// Where the separator after the first cell is. Spaces may come before the cell's quote.
fn cell_end(text: &str, separator: Separator) -> Option<usize> {
    thread_local! {
        /// A parser builds its tables when it is made, which costs far more than a row.
        static PARSERS: RefCell<[csv_core::Reader; 4]> = RefCell::new(
            Separator::ALL.map(|separator| ReaderBuilder::new().delimiter(separator.byte()).build()),
        );
    }
    let is_margin = |byte: &u8| byte.is_ascii_whitespace() && *byte != separator.byte();
    let mut at = text.bytes().take_while(is_margin).count();
    PARSERS.with_borrow_mut(|parsers| {
        let parser = &mut parsers[separator as usize];
        parser.reset();
        loop {
            let (result, read, _) = parser.read_field(&text.as_bytes()[at..], &mut [0; 64]);
            at += read;
            match result {
                ReadFieldResult::OutputFull => {}
                ReadFieldResult::Field { record_end: false } => return Some(at - 1),
                _ => return None,
            }
        }
    })
}

/// Where `wanted` first is, for rows without quotes, of which an RMM log has millions.
///
/// Such a row takes 560 instructions to split this way, and 1,260 with `csv_core`. Cells are too
/// short for `memchr` to pay, so this looks at a word at a time.
#[inline(always)]
fn position(bytes: &[u8], wanted: u8) -> Option<usize> {
    const ONES: u64 = u64::MAX / 255;
    let (words, rest) = bytes.as_chunks::<8>();
    for (at, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word) ^ (ONES * u64::from(wanted));
        let zeros = word.wrapping_sub(ONES) & !word & (ONES << 7);
        if zeros != 0 {
            return Some(8 * at + zeros.trailing_zeros() as usize / 8);
        }
    }
    rest.iter().position(|&byte| byte == wanted).map(|at| 8 * words.len() + at)
}

/// A whole number, with or without its digits in groups of three.
pub fn integer(text: &str) -> Option<u64> {
    text.parse().ok().or_else(|| {
        let text = text.strip_suffix(".0").or(text.strip_suffix(".00")).unwrap_or(text);
        let mut groups = text.split([',', '.', '\'', ' ', '\u{a0}', '\u{202f}']);
        let first = groups.next().filter(|_| groups.clone().all(|group| group.len() == 3))?;
        groups.try_fold(first.parse::<u64>().ok()?, |sum, group| {
            sum.checked_mul(1000)?.checked_add(group.parse().ok()?)
        })
    })
}

/// A pointer or a handle, in any of the ways that RMM has spelled them.
pub fn address(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None if text == "(nil)" => Some(0),
        None => integer(text),
    }
}

/// `count` units of `unit` bytes, if any memory could hold that.
pub fn bytes(count: u64, unit: u64) -> Option<Bytes> {
    count.checked_mul(unit).filter(|&bytes| bytes < 1 << 60).map(Bytes::logged)
}

/// The same for a `count` that need not be whole.
pub fn fractional(count: f64, unit: u64) -> Option<Bytes> {
    bytes((count * unit as f64).round() as u64, 1)
}

/// A number whose fraction follows a dot or a comma.
pub fn decimal(text: &str) -> Option<f64> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_digit() || b".,".contains(&byte));
    text.replace(',', ".").parse().ok().filter(|_| is_plain)
}

/// A size as `top` and `free -h` print it (`1.2g`, `40Gi`), or else a whole number of `unit`s.
pub fn scaled(text: &str, unit: u64) -> Option<Bytes> {
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let power = match text[number.len()..].to_ascii_lowercase().as_bytes() {
        [] => return bytes(integer(number)?, unit),
        [letter] | [letter, b'i'] | [letter, b'i', b'b'] => {
            b"bkmgtp".iter().position(|known| known == letter)?
        }
        _ => return None,
    };
    fractional(decimal(number)?, 1 << (10 * power))
}

/// Whether a cell says that it has no value. `nvidia-smi` says so in brackets, as in `[N/A]`.
pub fn is_missing(text: &str) -> bool {
    let is = |word: &&str| text.eq_ignore_ascii_case(word);
    text.starts_with('[')
        || ["", "-", "?", "n/a", "na", "#n/a", "nan", "null", "none"].iter().any(is)
}

/// What a message calls a cell that does not fit its column. It may be a word of a command line,
/// so only a number that a spreadsheet has rounded is quoted.
pub fn described(cell: &str) -> String {
    let is_rounded = cell.contains("E+") && cell.replace(',', ".").parse::<f64>().is_ok();
    match cell {
        "" => "nothing".into(),
        _ if is_rounded && cell.len() < 20 => format!("{cell:?}"),
        _ => "something else".into(),
    }
}

/// What is wrong with a row that has `cell` where it should have `wanted`, such as "a size".
pub fn misfit(cell: &str, wanted: &str) -> String {
    format!("{} for {wanted}", described(cell))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cells(line: &str) -> Vec<&str> {
        split(line, separator(line).unwrap()).collect()
    }

    #[test]
    fn commonest_separator_wins() {
        assert_eq!(cells("1,5; 2 ;three and more;"), ["1,5", "2", "three and more", ""]);
        assert_eq!(separator("one cell"), None);
    }

    #[test]
    fn quotes_protect_a_separator_even_after_a_space() {
        assert_eq!(cells(r#""1,024", "a,b" ,,c,"#), ["1,024", "a,b", "", "c", ""]);
    }

    #[test]
    fn empty_cell_between_tabs_is_kept_beside_quotes() {
        assert_eq!(cells("\"a\"\t\t\"b\""), ["a", "", "b"]);
    }

    #[test]
    fn long_quoted_cell_stays_whole() {
        let long = "é,".repeat(100);
        assert_eq!(cells(&format!("\"{long}\",1")), [&long, "1"]);
    }

    #[test]
    fn digits_are_grouped_only_in_threes() {
        for text in ["1048576", "1,048,576", "1.048.576", "1'048'576", "1048576.0"] {
            assert_eq!(integer(text), Some(1 << 20), "{text}");
        }
        for text in ["1,5", "1.05E+06", "-1", "99,999,999,999,999,999,999"] {
            assert_eq!(integer(text), None, "{text}");
        }
    }

    #[test]
    fn address_is_hexadecimal_only_with_its_prefix() {
        assert_eq!(["0x10", "10", "(nil)", "ff"].map(address), [Some(16), Some(10), Some(0), None]);
    }

    #[test]
    fn size_that_no_memory_holds_is_refused() {
        assert_eq!(
            [bytes(3, 1024), bytes(1 << 50, 1024), bytes(u64::MAX, 2)],
            [Some(Bytes(3072)), None, None]
        );
    }
}
