//! `nvidia-smi dmon` and `pmon`, whose column `fb` is the memory in use, in MiB.

use super::row::{Row, Subject};
use crate::import::text::cells::{self, misfit};
use crate::import::text::headerless::HeldRow;
use crate::import::text::{Context, Line, Reader, RecordWriter, Sampler, command_line, timestamps};

/// How far into a file its first header is awaited. The tools repeat it about every 50 lines.
const EARLY_LINES: u64 = 256;

#[derive(Default)]
pub struct SmiMonitor {
    columns: Vec<String>,
    sampler: Sampler,
    /// Lines before the first header, which are rows if the file has lost its start.
    early: Vec<HeldRow>,
}

fn words(line: &str) -> Vec<&str> {
    let parts = line.split(|c: char| c.is_whitespace() || "#,;\"".contains(c));
    parts.filter(|word| !word.is_empty()).collect()
}

impl SmiMonitor {
    /// A reader that starts with the `columns` that the user named, if they are its own.
    pub fn new(columns: &[String]) -> Self {
        let is_own = ["gpu", "fb"].iter().all(|name| columns.iter().any(|given| given == name));
        Self { columns: if is_own { columns.to_vec() } else { Vec::new() }, ..Self::default() }
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column == name)
    }

    /// Takes the columns from `line`, and says whether it is a header.
    fn read_header(&mut self, line: Line, out: &mut RecordWriter) -> bool {
        let names: Vec<_> = words(line.text).iter().map(|name| name.to_lowercase()).collect();
        let has = |name: &str| names.iter().any(|heading| heading == name);
        let is_header = has("gpu")
            && ["fb", "sm", "pwr", "mclk", "pviol", "sbecc", "rxpci"].into_iter().any(has);
        if is_header && has("fb") {
            self.columns = names;
            for row in std::mem::take(&mut self.early) {
                if self.row(&words(&row.text)).is_ok() {
                    out.skip(row.line(), "no header before it; --columns names the columns");
                }
            }
        } else if is_header {
            out.skip(line, "no column fb; run nvidia-smi dmon or pmon with -s m");
            self.columns.clear();
        }
        is_header
    }

    /// What a row says; nothing, if it stands for a GPU with no process.
    fn row(&self, words: &[&str]) -> Result<Option<Row>, String> {
        let command = self.position("command").filter(|at| at + 1 == self.columns.len());
        if words.len() < self.columns.len() {
            return Err("too few columns".into());
        } else if words.len() > self.columns.len() && command.is_none() {
            return Err("too many columns".into());
        }
        let cell = |name| self.position(name).map(|at| words[at]);
        let number = |name, what| match cell(name).filter(|cell| !cells::is_missing(cell)) {
            Some(cell) => cells::integer(cell).map(Some).ok_or(misfit(cell, what)),
            None => Ok(None),
        };
        let moment = |time| {
            let text = cell("date").map_or(String::from(time), |date| format!("{date} {time}"));
            timestamps::timestamp(&text).ok_or(misfit(&text, "a time"))
        };
        let timestamp = cell("time").map(moment).transpose()?;
        let index = number("gpu", "an index")?.ok_or("no index")?;
        let bytes = number("fb", "a size")?.and_then(|count| cells::bytes(count, 1 << 20));
        let subject = match (cell("pid"), number("pid", "a process id")?) {
            (None, _) => Subject::Gpu { model: None },
            (Some(_), None) => return Ok(None),
            (Some(_), pid) => {
                let name = command.map_or(command_line::UNKNOWN.into(), |at| words[at..].join(" "));
                Subject::Process { pid, name: Some(name) }
            }
        };
        Ok(Some(Row { timestamp, ..Row::of(index.to_string(), subject, bytes) }))
    }
}

impl Reader for SmiMonitor {
    fn offer(&mut self, line: Line, Context { last_date, out, .. }: &mut Context) -> bool {
        if line.text.trim_start_matches('"').starts_with('#') {
            return self.read_header(line, out);
        }
        let Some(gpu) = self.position("gpu") else {
            if line.number < EARLY_LINES && line.text.starts_with(|c: char| c.is_ascii_digit()) {
                self.early.push(HeldRow::new(line, None));
            }
            return false;
        };
        let words = words(line.text);
        let starts_as_row = words.get(gpu).is_some_and(|word| word.parse::<u8>().is_ok())
            && words.iter().take(gpu + 2).all(|word| !word.starts_with(char::is_alphabetic));
        match self.row(&words) {
            _ if !starts_as_row => return false,
            Ok(Some(row))
                if line.unterminated
                    && self.position("fb") == Some(words.len() - 1)
                    && row.is_cut(&self.sampler) =>
            {
                out.skip_cut(line)
            }
            Ok(Some(row)) => {
                out.records += 1;
                self.sampler.add(row.reading(1), last_date.take());
            }
            Ok(None) => {}
            Err(fault) => out.skip(line, fault),
        }
        true
    }

    fn finish(self: Box<Self>, context: &mut Context) {
        self.sampler.finish("nvidia-smi", context)
    }
}

#[cfg(test)]
mod tests {
    use crate::import::text::testing::{memories, read, read_as, sizes, times, warnings};
    use crate::import::text::timestamps::SECOND;

    #[test]
    fn dmon_has_the_memory_in_fb_and_not_in_mem() {
        let log = read(
            "#Date Time gpu sm mem fb bar1\n#YYYYMMDD HH:MM:SS Idx % % MB MB\n\
             20261225 23:59:59 0 90 40 5 6\n20261225 23:59:59 1 - - 7 8\n\
             20261226 00:00:01 0 90 40 9 10\n",
        );
        assert_eq!(sizes(&log), [5 << 20, 9 << 20, 7 << 20]);
        assert_eq!(times(&log)[1] - times(&log)[0], 2 * SECOND);
    }

    #[test]
    fn pmon_has_no_process_on_an_idle_gpu() {
        let log = read("# gpu pid type fb command\n0 - - - -\n1 700 C+G 5 app --key x\n");
        assert_eq!(memories(&log), [("gpu:1:pid:700", "app (pid 700) on GPU 1")]);
    }

    #[test]
    fn rows_before_the_first_header_are_named() {
        let text = "0 5 6\n# gpu fb bar1\n0 7 8\n";
        assert!(warnings(&read(text))[0].1.starts_with("line 1 has no header before it"));
        assert_eq!(sizes(&read_as("gpu,fb,bar1", text).unwrap()), [5 << 20, 7 << 20]);
    }

    #[test]
    fn table_with_no_memory_names_the_flag() {
        let refusal = read_as("", "# gpu pwr sm mem\n0 150 90 40\n").err().unwrap();
        assert!(refusal.ends_with("with -s m"), "{refusal}");
    }
}
