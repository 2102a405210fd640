//! The columns of a table from `ps` or `top`, and how a row's words fit them.
//!
//! These tools separate cells with spaces, but a command or a start time holds spaces too. Under
//! `PID COMMAND RSS COMMAND`, the row `4101 Worker 3 90000 python` could have a size of 3 or 90000.
//! So [`Search`] lists every way to share the words out in which each cell has its column's form.
//! If those ways disagree on the pid or a size, the one whose size lies under its heading wins. If
//! that does not decide, the row is skipped.

use std::ops::Range;

use crate::import::table::row::words as spans;
use crate::import::text::cells::{self, Separator, misfit};
use crate::import::text::timestamps;

/// The most ways to share out a row's words that are tried.
const TRIES: usize = 4096;

/// How many characters a value may end from the end of its heading, and still line up with it.
const MAX_SHIFT: isize = 3;
/// What is wrong with a row that can be read in two ways.
pub const AMBIGUOUS: &str = "a command with spaces that fits the columns in two ways; put it last";

#[derive(Clone, Copy, PartialEq)]
pub enum Column {
    Pid,
    Thread,
    Command,
    Resident,
    Virtual,
    /// When the sample was taken. Only `--columns` names it.
    Timestamp,
    Started,
    Number,
    Duration,
    State,
    Other,
}

fn column(name: &str) -> Column {
    match name.to_ascii_uppercase().as_str() {
        "PID" => Column::Pid,
        "TID" | "LWP" | "SPID" => Column::Thread,
        "COMMAND" | "CMD" | "COMM" | "ARGS" | "UCOMM" | "UCMD" => Column::Command,
        "RSS" | "RSZ" | "RSSIZE" | "RES" => Column::Resident,
        "VSZ" | "VSIZE" | "VIRT" => Column::Virtual,
        "TIMESTAMP" => Column::Timestamp,
        "STARTED" | "START" | "LSTART" => Column::Started,
        "%CPU" | "%MEM" | "PCPU" | "PMEM" | "PPID" | "NLWP" | "SZ" | "SHR" => Column::Number,
        "TIME" | "TIME+" | "ELAPSED" | "ETIME" => Column::Duration,
        "S" | "STAT" => Column::State,
        _ => Column::Other,
    }
}

impl Column {
    /// What the column should hold, if `cell` does not have that form.
    fn mismatch(self, cell: &str) -> Option<&'static str> {
        let (fits, what) = match self {
            Self::Pid => (cells::integer(cell).is_some_and(|pid| pid > 0), "a process id"),
            _ if cells::is_missing(cell) => return None,
            Self::Resident | Self::Virtual => (cells::scaled(cell, 1024).is_some(), "a size"),
            Self::Timestamp => (timestamps::timestamp(cell).is_some(), "a time"),
            Self::Thread | Self::Number | Self::Duration => {
                (cell.starts_with(|c: char| c.is_ascii_digit()), "a number")
            }
            Self::State => (cell.len() < 7 && cell.starts_with(char::is_alphabetic), "a state"),
            Self::Command | Self::Started | Self::Other => return None,
        };
        (!fits).then_some(what)
    }
}

/// How many words a start time takes: "Fri Dec 25 10:07:59 2026", "Dec 25" or "10:07".
fn start_words(text: &str) -> usize {
    let is_name =
        |word: &&str| word.len() == 3 && word.bytes().all(|byte| byte.is_ascii_alphabetic());
    [1, 2, 5][text.split_whitespace().take(2).take_while(is_name).count()]
}

/// A row's cells, one for each column.
pub struct Fit<'a> {
    pub cells: Vec<&'a str>,
    /// How far right of its heading the size ends, if the header is padded to line up with rows.
    pub shift: Option<isize>,
    /// Whether a command before other columns is wider than its tool would have left it.
    overflows: bool,
}

impl Fit<'_> {
    /// Whether its tool cannot have printed the row like this. A wide value pushes later columns to
    /// the right, but nothing pulls them to the left in a file whose other rows line up.
    pub fn is_misaligned(&self, others_line_up: bool) -> bool {
        self.shift.is_some_and(|shift| {
            self.overflows && shift > MAX_SHIFT || others_line_up && shift < -MAX_SHIFT
        })
    }
}

pub struct Header {
    pub columns: Vec<Column>,
    pub is_top: bool,
    separator: Option<Separator>,
    /// Where the headings are, if they are padded to line up with the rows.
    headings: Vec<Range<usize>>,
}

impl Header {
    /// The header with these `names`, if one is a size.
    pub fn named<'a>(names: impl Iterator<Item = &'a str> + Clone) -> Option<Self> {
        let columns: Vec<_> = names.clone().map(column).collect();
        let is_top = names.clone().any(|name| ["RES", "VIRT"].contains(&&*name.to_uppercase()));
        (columns.contains(&Column::Resident) || columns.contains(&Column::Virtual))
            .then_some(Self { columns, is_top, separator: None, headings: Vec::new() })
    }

    /// The header that `line` is.
    pub fn parse(line: &str) -> Option<Self> {
        let has_lower_case = line.bytes().any(|byte| byte.is_ascii_lowercase());
        if line.bytes().any(|byte| byte.is_ascii_digit())
            || has_lower_case && !["pid", "Pid", "PID"].iter().any(|word| line.contains(word))
        {
            return None;
        }
        let separator = cells::separator(line)
            .filter(|&separator| separator != Separator::Tab || !line.contains("  "));
        let names: Vec<_> = match separator {
            Some(separator) => cells::split(line, separator).collect(),
            None => line.split_whitespace().collect(),
        };
        let header = Self::named(names.iter().copied())?;
        let plain = |name: &&str| {
            name.bytes().all(|byte| byte.is_ascii_alphabetic() || b"%_+".contains(&byte))
        };
        let is_header =
            !has_lower_case || header.columns.contains(&Column::Pid) && names.iter().all(plain);
        let is_padded = separator.is_none() && line.contains("  ");
        let headings = if is_padded { spans(line) } else { Vec::new() };
        is_header.then_some(Self { separator, headings, ..header })
    }

    /// The header of `ps aux` or of `top`, if `line` can only be a row of theirs.
    pub fn implied_by(line: &str) -> Option<Self> {
        // Both have a time such as 0:00, which rules out most other lines cheaply.
        memchr::memchr_iter(b':', line.as_bytes())
            .find(|&at| line.as_bytes().get(at + 1).is_some_and(u8::is_ascii_digit))?;
        let words: Vec<_> = line.split_whitespace().take(12).collect();
        let is_within = |rss, vsz| cells::integer(rss) <= cells::integer(vsz);
        let is_share = |word: &str| word.contains(['.', ',']) && cells::decimal(word).is_some();
        let names = match words[..] {
            [_, _, _, memory, vsz, rss, _, _, _, time, _, ..]
                if is_share(memory) && is_within(rss, vsz) && time.contains(':') =>
            {
                "USER PID %CPU %MEM VSZ RSS TTY STAT START TIME COMMAND"
            }
            [_, _, _, _, _, _, _, state, _, memory, time, _]
                if state.len() == 1 && is_share(memory) && time.contains(':') =>
            {
                "PID USER PR NI VIRT RES SHR S %CPU %MEM TIME+ COMMAND"
            }
            _ => return None,
        };
        Self::named(names.split(' ')).filter(|header| header.fit(line).is_ok())
    }

    /// Whether so few columns have a form of their own that other output may fit them by chance.
    pub fn is_loose(&self) -> bool {
        let has_form = |column: &&Column| !matches!(column, Column::Command | Column::Other);
        self.columns.iter().filter(has_form).count() <= 3
    }

    fn position(&self, wanted: Column) -> Option<usize> {
        self.columns.iter().position(|&column| column == wanted)
    }

    /// The cell of `fit` in the `wanted` column.
    pub fn cell<'a>(&self, fit: &Fit<'a>, wanted: Column) -> Option<&'a str> {
        Some(fit.cells[self.position(wanted)?])
    }

    /// Whether `line` has a number where rows have their process id.
    pub fn starts_row(&self, line: &str) -> bool {
        let cell = self.position(Column::Pid).and_then(|at| match self.separator {
            Some(separator) => cells::split(line, separator).nth(at),
            None => line.split_whitespace().nth(at),
        });
        cell.is_some_and(|cell| cell.parse::<u32>().is_ok())
    }

    /// The one way in which `line` fits the columns, or what is wrong with it.
    pub fn fit<'a>(&self, line: &'a str) -> Result<Fit<'a>, String> {
        let is_one_word = !line.replace(", ", ",").contains(' ');
        if let Some(separator) =
            self.separator.or(cells::separator(line)
                .filter(|separator| is_one_word && *separator != Separator::Tab))
        {
            return self.fit_separated(cells::split(line, separator).collect());
        }
        let words = spans(line);
        let mut search =
            Search { line, words: &words, tries: 0, found: Vec::new(), fault: (0, String::new()) };
        search.extend(&self.columns, 0, &mut Vec::new());
        let mut fits: Vec<_> =
            search.found.iter().map(|cells| self.measure(line, &words, cells)).collect();
        let distance = |fit: &Fit| fit.shift.map(isize::abs);
        fits.sort_by_key(distance);
        let mut fits = fits.into_iter();
        let best = fits.next().ok_or(search.fault.1)?;
        let lines_up = distance(&best).is_some_and(|distance| distance <= MAX_SHIFT);
        match fits.find(|other| !self.have_same_numbers(other, &best)) {
            Some(other) if !lines_up || distance(&other) == distance(&best) => {
                Err(AMBIGUOUS.into())
            }
            _ => Ok(best),
        }
    }

    /// Whether two ways to read a row agree on its pid and its sizes.
    fn have_same_numbers(&self, a: &Fit, b: &Fit) -> bool {
        self.columns.iter().zip(a.cells.iter().zip(&b.cells)).all(|(column, (a, b))| {
            a == b || !matches!(column, Column::Pid | Column::Resident | Column::Virtual)
        })
    }

    /// The fit of a row that has commas or the like between its cells, as after a spreadsheet.
    fn fit_separated<'a>(&self, cells: Vec<&'a str>) -> Result<Fit<'a>, String> {
        if cells.len() < self.columns.len() {
            return Err("too few columns".into());
        } else if self.columns.last() != Some(&Column::Command)
            && cells[self.columns.len()..].iter().any(|cell| !cell.is_empty())
        {
            return Err("too many columns".into());
        }
        for (column, cell) in self.columns.iter().zip(&cells) {
            if let Some(what) = column.mismatch(cell) {
                return Err(misfit(cell, what));
            }
        }
        Ok(Fit { cells, shift: None, overflows: false })
    }

    /// Compares the positions of `cells` with those of the headings. Lines have lost their leading
    /// spaces, so the first word is lined up with its heading, by its start or by its end.
    fn measure<'a>(
        &self,
        line: &'a str,
        words: &[Range<usize>],
        cells: &[Range<usize>],
    ) -> Fit<'a> {
        let width = |range: Range<usize>| line[range].chars().count().cast_signed();
        let size = self.position(Column::Resident).or(self.position(Column::Virtual));
        let shift = size.and_then(|at| {
            let (first, heading) = (self.headings.first()?, self.headings.get(at)?);
            let from_start = width(0..cells[at].end) - heading.end.cast_signed();
            let from_end = from_start - width(words.first()?.clone()) + first.len().cast_signed();
            Some(if from_start.abs() < from_end.abs() { from_start } else { from_end })
        });
        let overflows = self.headings.windows(2).zip(&self.columns).zip(cells).any(
            |((headings, &column), cell)| {
                let room = (headings[1].end - headings[0].start).cast_signed();
                column == Column::Command && width(cell.clone()) > room
            },
        );
        Fit { cells: cells.iter().map(|cell| &line[cell.clone()]).collect(), shift, overflows }
    }
}

/// Finds the ways to share out a row's words, since commands and times may hold spaces.
struct Search<'a> {
    line: &'a str,
    words: &'a [Range<usize>],
    tries: usize,
    found: Vec<Vec<Range<usize>>>,
    /// What was wrong with the try that filled the most columns, after their number plus one.
    fault: (usize, String),
}

impl Search<'_> {
    fn fail(&mut self, filled: usize, fault: impl FnOnce() -> String) {
        if filled >= self.fault.0 {
            self.fault = (filled + 1, fault());
        }
    }

    /// Tries each way to fill the remaining `columns` with the words from number `from` on.
    fn extend(&mut self, columns: &[Column], from: usize, cells: &mut Vec<Range<usize>>) {
        let left = self.words.len() - from;
        let Some((&column, later)) = columns.split_first() else {
            return match left {
                0 => self.found.push(cells.clone()),
                _ => self.fail(cells.len(), || "too many columns".into()),
            };
        };
        if left < columns.len() {
            return self.fail(cells.len(), || "too few columns".into());
        }
        let (start, most) = (self.words[from].start, left - later.len());
        let counts = match column {
            Column::Command if later.is_empty() => most..=most,
            Column::Command => 1..=most,
            Column::Timestamp => 1..=most.min(7),
            Column::Started => {
                let count = start_words(&self.line[start..]).min(most);
                count..=count
            }
            _ => 1..=1,
        };
        for count in counts {
            self.tries += 1;
            if self.tries > TRIES {
                self.found.clear();
                return self.fail(usize::MAX - 1, || "too many words".into());
            }
            let range = start..self.words[from + count - 1].end;
            let cell = &self.line[range.clone()];
            if let Some(what) = column.mismatch(cell) {
                self.fail(cells.len(), || misfit(cell, what));
                continue;
            }
            cells.push(range);
            self.extend(later, from + count, cells);
            cells.pop();
        }
    }
}
