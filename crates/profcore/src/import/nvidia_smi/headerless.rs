//! Works out the columns of `nvidia-smi --format=csv,noheader` from all of a file's values.
//!
//! Each column is first named by the form of most of its values. The sizes are the hard part, since
//! used, free and total memory look alike. One size is taken for the memory in use. Of two, one
//! must be a total. Anything else is left for the user to name with `--columns`.

use rustc_hash::FxHashMap;

use crate::import::text::cells::{self, Separator};
use crate::import::text::{lines, timestamps};
use crate::model::statistics::{Middle, median};

/// A larger number is no GPU's index, and may be a temperature.
const MAX_INDEX: u64 = 15;
/// A smaller number may be a temperature, and so is not taken for a process id.
const MIN_PID: u64 = 128;

fn mebibytes(cell: &str) -> Option<u64> {
    cells::integer(cell.strip_suffix(" MiB")?)
}

fn split(line: &str) -> impl Iterator<Item = &str> {
    cells::split(line, cells::separator(line).unwrap_or(Separator::Comma))
}

/// Whether `line` starts with a time in the form that `nvidia-smi` gives it.
pub fn is_stamped(line: &str) -> bool {
    line.get(23..25) == Some(", ")
        && line.get(4..5) == Some("/")
        && timestamps::timestamp(&line[..23]).is_some()
}

/// Whether `line` has what only `nvidia-smi` prints: its form of a time, or a GPU's UUID or bus id.
pub fn is_marked(line: &str) -> bool {
    is_stamped(line) || split(line).any(|cell| cell.starts_with("GPU-") || is_bus_id(cell))
}

fn is_bus_id(cell: &str) -> bool {
    cell.starts_with("0000") && cell.matches(':').count() == 2
}

/// Whether `line` looks like a row.
pub fn is_row(line: &str) -> bool {
    is_stamped(line)
        || lines::around(line, "MiB").is_some()
            && !line.contains(['=', '|'])
            && !line.contains(": ")
            && split(line).any(|cell| mebibytes(cell).is_some())
}

/// The name of a column with these `values`, or "size" or "number" if others must tell.
fn name(values: &[&str]) -> &'static str {
    // A damaged value costs its own row, and does not change its column.
    let most = |holds: &dyn Fn(&str) -> bool| {
        2 * values.iter().filter(|value| holds(value)).count() > values.len()
    };
    let numbers = || values.iter().filter_map(|value| cells::integer(value));
    if most(&|value| mebibytes(value).is_some()) {
        "size"
    } else if most(&|value| value.contains(':') && timestamps::timestamp(value).is_some()) {
        "timestamp"
    } else if most(&|value| value.parse::<u32>().is_ok()) {
        match numbers().max() {
            Some(..=MAX_INDEX) => "index",
            _ if numbers().all(|number| number >= MIN_PID) => "pid",
            _ => "number",
        }
    } else if most(&|value| value.starts_with("GPU-")) {
        "uuid"
    } else if most(&is_bus_id) {
        "pci.bus_id"
    } else if most(&|value| !value.starts_with(|c: char| c.is_ascii_digit())) {
        "name"
    } else {
        "other"
    }
}

/// The columns of `lines`, if they have the memory in use and at most a total beside it.
pub fn columns<'a>(lines: impl Iterator<Item = &'a str>) -> Option<Vec<&'static str>> {
    let mut rows: Vec<Vec<_>> = lines.map(|line| split(line).collect()).collect();
    let mut widths: Vec<_> = rows.iter().map(Vec::len).collect();
    let width = median(&mut widths, Middle::Upper)?;
    rows.retain(|row| row.len() == width);
    let values = |at: usize| -> Vec<_> {
        rows.iter().map(|row| row[at]).filter(|value| !cells::is_missing(value)).collect()
    };
    let mut names: Vec<_> = (0..width).map(|at| name(&values(at))).collect();
    let positions = |wanted: &[&str]| -> Vec<_> {
        (0..width).filter(|&at| wanted.contains(&names[at])).collect()
    };
    let is_repeated = |name: &&str| positions(&[name]).len() > 1;
    if names[0] == "name" || ["index", "pid", "name", "timestamp"].iter().any(is_repeated) {
        return None;
    }
    let ids = positions(&["index", "uuid", "pci.bus_id", "name"]);
    // A total is never the smaller size, and never changes for one GPU, as free memory does.
    let is_total = |total: usize, used: usize| {
        let mut totals = FxHashMap::default();
        rows.iter().all(|row| {
            let Some(size) = mebibytes(row[total]) else { return true };
            let gpu: Vec<_> = ids.iter().map(|&at| row[at]).collect();
            *totals.entry(gpu).or_insert(size) == size && mebibytes(row[used]) <= Some(size)
        })
    };
    let has = |name| names.contains(&name);
    let sizes = match positions(&["size"])[..] {
        [used] if has("pid") && !has("index") => vec![(used, "used_memory")],
        _ if has("pid") => return None,
        [used] if has("index") || !has("number") => vec![(used, "memory.used")],
        [a, b] if is_total(b, a) => vec![(a, "memory.used"), (b, "memory.total")],
        [a, b] if is_total(a, b) => vec![(a, "memory.total"), (b, "memory.used")],
        _ => return None,
    };
    sizes.into_iter().for_each(|(at, name)| names[at] = name);
    Some(names)
}

#[cfg(test)]
mod tests {
    use crate::import::text::testing::{memories, read, read_as, sizes, warnings};

    #[test]
    fn temperature_is_no_index_and_no_pid() {
        let log = read("0, 900 MiB, 5 MiB, 61\n0, 900 MiB, 6 MiB, 70\n");
        assert_eq!(
            (memories(&log), sizes(&log)),
            (vec![("gpu:0", "GPU 0")], vec![5 << 20, 6 << 20])
        );
        let reading = "line 1 has no header, and is read as index,memory.total,memory.used,number";
        assert_eq!(warnings(&log), [("assumed_columns", reading)]);
    }

    #[test]
    fn process_is_known_by_its_pid() {
        let log = read("4100, ./app, 5 MiB\n4100, ./app, 6 MiB\n");
        assert_eq!(memories(&log), [("gpu:pid:4100", "app (pid 4100) on GPU")]);
    }

    #[test]
    fn used_beside_free_needs_its_columns() {
        let text = "5 MiB, 95 MiB\n6 MiB, 94 MiB\n7 MiB, 93 MiB\n";
        assert!(read_as("", text).err().unwrap().contains("--columns"));
        let log = read_as("memory.free,memory.used", text).unwrap();
        assert_eq!((sizes(&log), warnings(&log)), (vec![95 << 20, 94 << 20, 93 << 20], vec![]));
    }
}
