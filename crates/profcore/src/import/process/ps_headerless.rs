//! Rows of `ps` with no header, as `ps -o pid=,comm=,rss=` or `grep` leaves them.

use rustc_hash::FxHashSet;

use crate::import::text::headerless::{self, HeldRow};
use crate::import::text::{Line, Timestamp, timestamps};

/// No running process has fewer KiB, so a smaller number is no size.
const MIN_SIZE: u64 = 100;

/// The lines that may be rows, for as long as the file has little else.
#[derive(Default)]
pub struct Headerless {
    pub rows: Vec<HeldRow>,
    /// How many lines could not be rows.
    others: usize,
}

fn words(line: &str) -> impl DoubleEndedIterator<Item = &str> {
    line.split([' ', '\t', ',', ';', '"']).filter(|word| !word.is_empty())
}

fn numbers(line: &str) -> impl Iterator<Item = u64> {
    words(line).filter_map(|word| word.parse().ok())
}

/// The one or two numbers after a pid and a command, the last first.
fn sizes(line: &str) -> Option<Vec<u64>> {
    let mut words = line.split_whitespace();
    words.next()?.parse::<u32>().ok()?;
    let sizes: Vec<_> = words.clone().rev().map_while(|word| word.parse().ok()).collect();
    (matches!(sizes.len(), 1 | 2) && words.count() > sizes.len()).then_some(sizes)
}

impl Headerless {
    /// Takes note of `line`. If it may be a row, it takes the `date` before it.
    pub fn note(&mut self, line: Line, date: &mut Option<Timestamp>) {
        if self.others > 8 + 2 * self.rows.len() || timestamps::date_line(line.text).is_some() {
            return;
        }
        let is_prose = line.text.contains('=') || line.text.contains(": ");
        match !is_prose && numbers(line.text).any(|number| number >= MIN_SIZE) {
            true => self.rows.push(HeldRow::new(line, date.take())),
            false => self.others += 1,
        }
    }

    /// Whether the file is mostly rows, in which the same pids or commands come up again and again.
    pub fn is_table(&self) -> bool {
        let subject = |row: &HeldRow| match numbers(&row.text).take(2).collect::<Vec<_>>()[..] {
            [first, _] => first.to_string(),
            _ => words(&row.text).filter(|word| word.parse::<u64>().is_err()).collect(),
        };
        let (subjects, rows) = (self.rows.iter().map(subject), self.rows.len());
        rows >= 3 && self.others <= 2 + rows && 2 * subjects.collect::<FxHashSet<_>>().len() <= rows
    }

    /// The columns, if rows are a pid, a command and sizes. Of two sizes the larger is virtual.
    pub fn columns(&self) -> Option<&'static str> {
        let rows: Vec<_> = headerless::whole(&self.rows).filter_map(sizes).collect();
        let all = |holds: fn(&[u64]) -> bool| rows.iter().all(|row| holds(row));
        if 4 * rows.len() < 3 * headerless::whole(&self.rows).count()
            || !all(|row| row[0] == 0 || row[0] >= MIN_SIZE)
        {
            return None;
        }
        // A number that never changes may as well be a user, or the end of the command.
        let seconds: FxHashSet<_> = rows.iter().map(|row| row.get(1)).collect();
        if seconds.len() == 1 || seconds.contains(&None) {
            Some("pid,comm,rss")
        } else if all(|row| row[0] <= row[1]) {
            Some("pid,comm,vsz,rss")
        } else if all(|row| row[1] <= row[0] && (row[1] == 0 || row[1] >= MIN_SIZE)) {
            Some("pid,comm,rss,vsz")
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::import::text::testing::{read, read_as, sizes, warnings};

    #[test]
    fn smaller_size_is_resident_and_a_warning_says_so() {
        for text in [
            "7 app 9000 100\n7 app 9100 200\n7 app 9200 300\n",
            "7 app 100 9000\n7 app 200 9100\n7 app 300 9200\n",
            "7 app 100\n7 app 200\n7 app 300\n",
        ] {
            let log = read(text);
            assert_eq!(sizes(&log), [100 << 10, 200 << 10, 300 << 10], "{text}");
            assert_eq!(warnings(&log)[0].0, "assumed_columns");
        }
    }

    #[test]
    fn other_layouts_need_their_columns() {
        for (columns, text) in [
            ("pid,comm,rss,etimes", "7 app 100 1\n7 app 200 2\n7 app 300 3\n"),
            ("user,pid,rss", "me 7 100\nme 7 200\nme 7 300\n"),
            ("rss", "100\n200\n300\n"),
        ] {
            assert!(read_as("", text).err().unwrap().contains("--columns"), "{text}");
            let log = read_as(columns, text).unwrap();
            assert_eq!(sizes(&log), [100 << 10, 200 << 10, 300 << 10], "{text}");
        }
    }

    #[test]
    fn columns_that_no_row_fits_are_named() {
        let refusal = read_as("pid,rss", "me 7 100\nme 7 200\nme 7 300\n").err().unwrap();
        assert!(refusal.ends_with("line 1 does not fit the names in --columns"), "{refusal}");
    }
}
