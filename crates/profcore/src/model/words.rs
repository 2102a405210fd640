//! Numbers and lists as they read in a sentence.

use super::{Bytes, Nanos, NodeId};

/// `1234567` as "1,234,567".
pub fn number(value: u64) -> String {
    let digits = value.to_string();
    let mut text = String::new();
    for (index, digit) in digits.char_indices() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// "1 copy" or "36 copies".
pub fn count(value: u64, one: &str, many: &str) -> String {
    format!("{} {}", number(value), if value == 1 { one } else { many })
}

fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value.abs() >= step && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    let decimals = [100.0, 10.0].iter().filter(|&&limit| value.abs() < limit).count();
    let text = format!("{value:.decimals$}");
    let text = if decimals > 0 { text.trim_end_matches('0').trim_end_matches('.') } else { &text };
    format!("{text} {}", units[unit])
}

/// A size in binary units, to three digits.
pub fn size(bytes: Bytes) -> String {
    scaled(bytes as f64, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"])
}

/// A duration, to three digits.
pub fn duration(nanos: Nanos) -> String {
    for (seconds, unit) in [(86_400, "days"), (3600, "h"), (60, "min")] {
        if nanos.unsigned_abs() >= 3 * seconds * 1_000_000_000 {
            return scaled(nanos as f64 / 1e9 / seconds as f64, f64::MAX, &[unit]);
        }
    }
    scaled(nanos as f64, 1000.0, &["ns", "µs", "ms", "s"])
}

/// A share of 1, to a whole percent.
pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// Sorted nodes as "0, 2-5", cut short after a few ranges.
pub fn node_ranges(nodes: &[NodeId]) -> String {
    let ranges = nodes.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run.iter().map(NodeId::to_string).collect(),
    });
    some_of(ranges, 8, ", ")
}

/// The first `most` items, and how many more there are.
pub fn some_of(mut items: impl Iterator<Item = String>, most: usize, separator: &str) -> String {
    let shown = items.by_ref().take(most).collect::<Vec<_>>().join(separator);
    match items.count() {
        0 => shown,
        more => format!("{shown}{separator}and {} more", number(more as u64)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_as_people_write_them() {
        assert_eq!(count(1234567, "copy", "copies"), "1,234,567 copies");
        assert_eq!(count(1, "copy", "copies"), "1 copy");
        assert_eq!([size(0), size(100 << 20), size(1536)], ["0 B", "100 MiB", "1.5 KiB"]);
        assert_eq!(duration(12_345_678), "12.3 ms");
        assert_eq!(node_ranges(&[0, 2, 3, 4, 5]), "0, 2-5");
    }
}
