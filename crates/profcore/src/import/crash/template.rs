//! A pattern with holes in it, such as `Tried to allocate {requested}`.
//!
//! A template starts with fixed text and is found anywhere in a message, or with `^` only where a
//! word starts. What a hole takes follows from its name.

use memchr::memmem::Finder;

use crate::import::text::cells;
use crate::model::{Bytes, MemId};

/// Places at which a template is tried in one message, so that a long line takes linear time.
const TRIES: usize = 8;

/// What the holes took. The first value of each stays.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Values<'a> {
    pub requested: Option<Bytes>,
    pub held: Option<Bytes>,
    pub capacity: Option<Bytes>,
    pub free: Option<Bytes>,
    /// What a caching allocator has taken from the driver and not handed out.
    pub spare: Option<Bytes>,
    /// All that it has taken.
    pub reserved: Option<Bytes>,
    /// What all processes together have in use.
    pub used: Option<Bytes>,
    /// A cap on the process, which need not be what it ran into.
    pub limit: Option<Bytes>,
    pub size: Option<Bytes>,
    pub memory: Option<MemId>,
    pub instance: Option<u64>,
    pub address: Option<u64>,
    /// The address after the last of a range.
    pub end: Option<u64>,
    pub op: Option<u64>,
    pub gpu: Option<u64>,
    pub line: Option<u64>,
    pub task: Option<&'a str>,
    pub source: Option<&'a str>,
    pub flag: Option<&'a str>,
    pub host: Option<&'a str>,
}

/// A hole, and the fixed text after it.
struct Part {
    hole: &'static str,
    then: Finder<'static>,
}

pub struct Template {
    /// The fixed text that it starts with.
    pub opening: &'static str,
    starts_word: bool,
    finder: Finder<'static>,
    parts: Vec<Part>,
}

impl Template {
    pub fn new(source: &'static str) -> Self {
        let mut pieces = source.trim_start_matches('^').split('{');
        let opening = pieces.next().unwrap_or_default();
        let parts = pieces.filter_map(|piece| piece.split_once('}'));
        Self {
            opening,
            starts_word: source.starts_with('^'),
            finder: Finder::new(opening),
            parts: parts.map(|(hole, then)| Part { hole, then: Finder::new(then) }).collect(),
        }
    }

    /// Where in `text` it first fits. It then fills those of `values` that are still empty.
    pub fn find<'a>(&self, text: &'a str, values: &mut Values<'a>) -> Option<usize> {
        self.finder.find_iter(text.as_bytes()).take(TRIES).find(|&at| {
            let mut found = *values;
            let is_inside = self.starts_word && text[..at].ends_with(char::is_alphanumeric);
            let fits =
                !is_inside && self.fill(&text[at + self.opening.len()..], &mut found).is_some();
            if fits {
                *values = found;
            }
            fits
        })
    }

    fn fill<'a>(&self, mut rest: &'a str, values: &mut Values<'a>) -> Option<()> {
        fn keep<'a, T>(slot: &mut Option<T>, read: Option<(T, &'a str)>) -> Option<&'a str> {
            let (value, rest) = read?;
            slot.get_or_insert(value);
            Some(rest)
        }
        for Part { hole, then } in &self.parts {
            let words = || {
                let end =
                    if then.needle().is_empty() { rest.len() } else { then.find(rest.as_bytes())? };
                Some((rest[..end].trim(), &rest[end..]))
            };
            rest = match *hole {
                "requested" => keep(&mut values.requested, size(rest)),
                "held" => keep(&mut values.held, size(rest)),
                "capacity" => keep(&mut values.capacity, size(rest)),
                "free" => keep(&mut values.free, size(rest)),
                "spare" => keep(&mut values.spare, size(rest)),
                "reserved" => keep(&mut values.reserved, size(rest)),
                "used" => keep(&mut values.used, size(rest)),
                "limit" => keep(&mut values.limit, size(rest)),
                "end" => keep(&mut values.end, number(rest, 16)),
                "size" => keep(&mut values.size, size(rest)),
                "memory" => keep(&mut values.memory, memory(rest)),
                "instance" => keep(&mut values.instance, number(rest, 16)),
                "address" => keep(&mut values.address, number(rest, 16)),
                "op" => keep(&mut values.op, number(rest.trim_start_matches([':', ' ']), 10)),
                "gpu" => keep(&mut values.gpu, number(rest, 10)),
                "line" => keep(&mut values.line, number(rest, 10)),
                "task" => keep(&mut values.task, words()),
                "source" => keep(&mut values.source, words()),
                "flag" => keep(&mut values.flag, words()),
                "host" => keep(&mut values.host, words().filter(|(host, _)| !host.contains(' '))),
                "" => keep(&mut None, words()),
                _ => None,
            }?;
            rest =
                rest.as_bytes().starts_with(then.needle()).then(|| &rest[then.needle().len()..])?;
        }
        Some(())
    }
}

/// The number that `text` starts with, and what follows it.
fn number(text: &str, radix: u32) -> Option<(u64, &str)> {
    let text = text.strip_prefix("0x").unwrap_or(text);
    let (digits, rest) =
        text.split_at(text.bytes().take_while(|&byte| char::from(byte).is_digit(radix)).count());
    Some((u64::from_str_radix(digits, radix).ok()?, rest))
}

/// Realm's id for a memory, which Legate 24.06 prints in decimal.
fn memory(text: &str) -> Option<(MemId, &str)> {
    let (bits, rest) = [16, 10]
        .into_iter()
        .filter_map(|radix| number(text, radix))
        .find(|id| id.0 >> 56 == 0x1e)?;
    Some((MemId::new(bits)?, rest))
}

/// How many times `unit` multiplies a byte by 1,024. All these programs mean that by `kB` too.
fn unit_power(unit: &str) -> Option<i32> {
    if matches!(unit, "B" | "b" | "byte" | "bytes") {
        return Some(0);
    }
    let (letter, rest) = unit.split_at_checked(1)?;
    let power = "KMGTPE".find(&letter.to_ascii_uppercase())?;
    let is_bare = rest.is_empty() && "kKMGT".contains(letter);
    (is_bare || matches!(rest, "B" | "b" | "i" | "iB")).then_some(power as i32 + 1)
}

/// A size such as `1,048,576 bytes`, `172.00 MiB`, `512kB` or `1.279 G`, and what follows it.
fn size(text: &str) -> Option<(Bytes, &str)> {
    let text = text.trim_start();
    let bytes = text.as_bytes();
    let is_digit = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_digit);
    let is_exponent = |at: usize| bytes[at..].starts_with(b"e+") && is_digit(at + 2);
    let is_part = |&at: &usize| {
        is_digit(at)
            || at > 0 && b",.' ".contains(&bytes[at]) && is_digit(at + 1)
            || at > 0 && (is_exponent(at) || is_exponent(at - 1))
    };
    let (digits, after) = text.split_at((0..bytes.len()).take_while(is_part).count());
    // NumPy writes "763. MiB".
    let word = after.strip_prefix(". ").or(after.strip_prefix(' ')).unwrap_or(after);
    let (unit, rest) = word.split_at(word.bytes().take_while(u8::is_ascii_alphabetic).count());
    let (count, rest) = match unit_power(unit) {
        // In a unit that we do not know, "1.279" is more likely a fraction than 1,279 bytes.
        None if digits.matches('.').count() == 1 => return None,
        None => (cells::integer(digits)?, after),
        Some(0) => (cells::integer(digits.strip_suffix(".000000").unwrap_or(digits))?, rest),
        Some(power) => {
            let count = digits.replace(',', ".").parse::<f64>().ok()? * 1024f64.powi(power);
            (count.round() as u64, rest)
        }
    };
    Some((cells::bytes(count, 1)?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn size_is_read_as_each_program_and_locale_writes_it() {
        for (text, bytes) in [
            ("1048576 bytes", 1 << 20),
            ("1,048,576 bytes", 1 << 20),
            ("1.048.576 bytes", 1 << 20),
            ("1 048 576 bytes", 1 << 20),
            ("1048576B", 1 << 20),
            ("1024kB", 1 << 20),
            ("1.50 MiB", 3 << 19),
            ("763. MiB", 763 << 20),
            ("256.000000 B", 256),
            ("3.125 G", 25 << 27),
            ("1.024e+04 M", 10 << 30),
            ("  16Gi", 16 << 30),
            ("1024 kb", 1 << 20),
        ] {
            assert_eq!(size(&format!("{text} more")), Some((Bytes(bytes), " more")), "{text}");
        }
        assert_eq!(size("64 of 128"), Some((Bytes(64), " of 128")));
        assert_eq!(size("1.279 Gibibytes"), None);
        assert_eq!(size("many bytes"), None);
    }

    #[test]
    fn template_that_does_not_fit_fills_nothing() {
        let mut values = Values::default();
        assert_eq!(Template::new("of {held} in {capacity}").find("of 8 in all", &mut values), None);
        assert_eq!(values, Values::default());
    }

    #[test]
    fn later_place_is_tried_and_the_first_value_stays() {
        let mut values = Values { held: Some(Bytes(1)), ..Values::default() };
        let found = Template::new("of {held} in {capacity}").find("of all, of 8 in 9", &mut values);
        assert_eq!(
            (found, values.held, values.capacity),
            (Some(8), Some(Bytes(1)), Some(Bytes(9)))
        );
    }

    #[test]
    fn memory_id_is_hexadecimal_or_decimal() {
        assert_eq!(memory("1e00000000000002 "), memory("2161727821137838082 "));
        assert_eq!(memory("0x1e00000000000002 ").unwrap().0.bits(), 0x1e00000000000002);
        assert_eq!(memory("because"), None);
    }
}
