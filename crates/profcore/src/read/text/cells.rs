//! The cells of a row, and the numbers in them, as tools and spreadsheets write them.

use crate::model::Bytes;

/// The separator that `line` has most of, if it has any.
pub fn separator(line: &str) -> Option<u8> {
    let count = |separator: &u8| line.bytes().filter(|byte| byte == separator).count();
    b",|;\t".iter().copied().max_by_key(count).filter(|separator| count(separator) > 0)
}

/// The cells of `line`, without their margins and quotes.
pub fn split(line: &str, separator: u8) -> impl Iterator<Item = &str> + Clone {
    let (mut rest, has_quotes) = (Some(line), memchr::memchr(b'"', line.as_bytes()).is_some());
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let (text, mut quoted) = (rest?, false);
            let end = match has_quotes {
                false => position(text.as_bytes(), separator),
                true => text.bytes().position(|byte| {
                    quoted ^= byte == b'"';
                    byte == separator && !quoted
                }),
            };
            rest = end.map(|end| &text[end + 1..]);
            let cell = text[..end.unwrap_or(text.len())].trim_ascii();
            if !has_quotes {
                return Some(cell);
            }
            Some(
                cell.strip_prefix('"')
                    .and_then(|cell| cell.strip_suffix('"'))
                    .map_or(cell, str::trim_ascii),
            )
        },
    )
}

/// Where `wanted` first is. Cells are too short for `memchr` to pay, so this looks at a word at a time.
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
    count.checked_mul(unit).filter(|&bytes| bytes < 1 << 60).map(|bytes| bytes as Bytes)
}

/// Whether a cell says that it has no value.
pub fn is_missing(text: &str) -> bool {
    let is = |word: &&str| text.eq_ignore_ascii_case(word);
    text.starts_with('[')
        || ["", "-", "?", "n/a", "na", "#n/a", "nan", "null", "none"].iter().any(is)
}

/// The start of a cell, quoted for a message.
pub fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(40).collect::<String>())
}
