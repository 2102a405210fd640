//! Numbers and lists as they read in a sentence. Python formats through these too, and a test
//! checks that the viewer writes the same.

use super::NodeId;

/// `1234567` as "1,234,567".
pub fn number(value: u64) -> String {
    let digits = value.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// "1 copy" or "36 copies".
pub fn count(value: u64, one: &str, many: &str) -> String {
    format!("{} {}", number(value), if value == 1 { one } else { many })
}

/// `text` as the start of a sentence.
pub fn capitalized(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// A value to the nearest whole number, with its thousands set apart.
pub fn whole(value: f64) -> String {
    let rounded = value.round_ties_even();
    format!("{}{}", if rounded < 0.0 { "-" } else { "" }, number(rounded.abs() as u64))
}

/// A rough estimate, rounded down until its second digit is 0 or 5.
pub fn rough(value: f64) -> f64 {
    let unit = 10f64.powf(value.max(1.0).log10().floor()) / 2.0;
    (value / unit).floor() * unit
}

fn three_digits(value: f64) -> String {
    if value.abs() >= 99.95 || value == 0.0 {
        return whole(value);
    }
    let decimals = (2.0 - value.abs().log10().floor()).clamp(1.0, 6.0) as usize;
    format!("{value:.decimals$}").trim_end_matches('0').trim_end_matches('.').into()
}

fn scaled(value: f64, step: f64, units: &[&str]) -> String {
    let fills = |&power: &i32| value.abs() >= step.powi(power);
    let power = (1..units.len() as i32).take_while(fills).last().unwrap_or(0);
    format!("{} {}", three_digits(value / step.powi(power)), units[power as usize])
}

/// Bytes in binary units, to three digits.
pub fn size(bytes: f64) -> String {
    scaled(bytes, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"])
}

/// Nanoseconds in a fitting unit, to three digits.
pub fn duration(nanos: f64) -> String {
    for (seconds, unit) in [(86_400.0, "days"), (3600.0, "h"), (60.0, "min")] {
        if nanos.abs() >= 3e9 * seconds {
            return format!("{} {unit}", three_digits(nanos / 1e9 / seconds));
        }
    }
    scaled(nanos, 1000.0, &["ns", "µs", "ms", "s"])
}

/// A share of 1. Only exactly nothing reads "0%", and only exactly all reads "100%".
pub fn percent(share: f64) -> String {
    match share {
        0.0 => "0%".into(),
        1.0 => "100%".into(),
        0.0..0.001 => "<0.1%".into(),
        0.001..0.0995 => format!("{:.1}%", 100.0 * share),
        0.995..1.0 => ">99%".into(),
        1.0..=1.005 => ">100%".into(),
        _ => whole_percent(share),
    }
}

/// A kind of processor or memory as it stands in a name: "node 0 GPU dynamic 0". Users choose by
/// these names, so they never change.
pub fn kind_in_name(kind: &str) -> String {
    let spelled = kind.replace("gpu", "GPU").replace("cpu", "CPU").replace("openmp", "OpenMP");
    spelled.replace("zero_copy", "zero-copy").replace('_', " ")
}

/// A kind of processor, memory or route as it reads in a sentence: "I/O".
pub fn kind_label(kind: &str) -> String {
    match kind {
        "io" => "I/O".into(),
        "hdf5" | "rmm" => kind.to_uppercase(),
        _ => kind_in_name(kind),
    }
}

/// A share of 1, to a whole percent.
pub fn whole_percent(share: f64) -> String {
    whole(100.0 * share) + "%"
}

/// Sorted nodes as "0, 2-5", cut short after a few ranges.
pub fn node_ranges(nodes: &[NodeId]) -> String {
    some_of(ranges(nodes), 8, ", ")
}

/// The same, however long it gets.
pub fn all_node_ranges(nodes: &[NodeId]) -> String {
    ranges(nodes).collect::<Vec<_>>().join(", ")
}

fn ranges(nodes: &[NodeId]) -> impl Iterator<Item = String> {
    nodes.chunk_by(|a, b| a.0 + 1 == b.0).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run.iter().map(NodeId::to_string).collect(),
    })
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
    fn numbers_read_as_people_write_them() {
        assert_eq!(count(1234567, "copy", "copies"), "1,234,567 copies");
        assert_eq!(count(1, "copy", "copies"), "1 copy");
        assert_eq!([0.0, 7.0, 291_271.0, 96.0].map(rough), [0.0, 7.0, 250_000.0, 95.0]);
        assert_eq!([0.0, 104_857_600.0, 1536.0].map(size), ["0 B", "100 MiB", "1.5 KiB"]);
        assert_eq!([12_345_678.0, 99_960.0, 2e11].map(duration), ["12.3 ms", "100 µs", "3.33 min"]);
        assert_eq!([0.0004, 0.05, 0.996, 1.0].map(percent), ["<0.1%", "5.0%", ">99%", "100%"]);
        assert_eq!(node_ranges(&[0, 2, 3, 4, 5].map(NodeId)), "0, 2-5");
    }
}
