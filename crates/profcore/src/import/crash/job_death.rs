//! What a report quotes of a line that says that the job died.
//!
//! Shells and launchers put the command line beside those words, so the line itself is never
//! quoted: only the fixed words that it was known by, with the signal and the host.

use super::template::Values;
use crate::import::text::command_line;

/// How a shell names the signals that we report as the death of a job.
const DEATHS: &[&str] = &["Killed", "Segmentation fault"];
/// How it names the others that commonly end a job.
const OTHER_SIGNALS: &[&str] =
    &["Aborted", "Terminated", "Bus error", "Illegal instruction", "Hangup"];

/// What a shell prints when a signal ends a command: `job.sh: line 2: 77 Killed     app --key x`.
pub struct ShellNotice<'a> {
    /// The line up to the signal's name.
    pub before: &'a str,
    signal: &'static str,
    command: &'a str,
}

impl<'a> ShellNotice<'a> {
    /// The notice in `text`, which is known by the padding after the signal's name.
    pub fn find(text: &'a str) -> Option<Self> {
        DEATHS.iter().chain(OTHER_SIGNALS).find_map(|&signal| {
            let (before, after) = text.split_once(signal)?;
            let command = after.strip_prefix("  ")?.trim_start();
            Some(Self { before, signal, command: command.trim_start_matches("(core dumped)") })
        })
    }

    /// The signal and the program, if the signal counts as a death.
    pub fn words(&self) -> Option<String> {
        let signal = Some(self.signal).filter(|signal| DEATHS.contains(signal))?;
        let program = command_line::program(self.command);
        Some(program.map_or(signal.into(), |program| format!("{signal} {program}")))
    }
}

/// The fixed words of `pattern`, with the `values` that its holes took.
pub fn words(pattern: &str, values: &Values) -> String {
    (pattern.trim().trim_end_matches(" by"))
        .replace("{line}", &values.line.unwrap_or_default().to_string())
        .replace("{}", "")
        .replace("{host}", values.host.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use crate::import::text::testing::{read, warnings};
    use crate::storage::records::{Block, Failure};

    #[test]
    fn only_the_known_words_and_the_program_are_quoted() {
        for (line, words) in [
            ("a.sh: line 2: 77 Killed        python3 app.py --key=x", "Killed python3 app.py"),
            ("[1]+  Killed        KEY='a b' app", "Killed"),
            ("77 Segmentation fault      (core dumped) ./app x", "Segmentation fault app"),
            ("77 Killed        app --name OOMKilled", "Killed app"),
            ("Command 'app x' died: Segmentation fault", "Segmentation fault"),
            ("mpirun: app x on n1 exited on signal 9 (Killed).", "exited on signal 9"),
            ("srun: error: n1: task 0 (app x): Killed", "error: n1: task: Killed"),
            ("app x: Signal 11 received by node 0", "Signal 11 received"),
            ("Aborted (core dumped)", "Aborted (core dumped)"),
        ] {
            let example = format!("line 1 says {words:?}");
            assert_eq!(warnings(&read(&format!("{line}\n"))), [("job_died", &*example)]);
        }
    }

    #[test]
    fn notice_after_an_unfinished_line_is_no_part_of_its_source() {
        let notice = "job.sh: line 2: 77 Aborted       (core dumped) app --key=x\n";
        let log = read(&format!(
            "LogicalStore allocated at a.py:3:\nInstance 4a of size 64 covering <0>\n\
             created for an operation launched at a.py:4{notice}CUDA out of memory.{notice}"
        ));
        assert_eq!((log.row::<Block>(0).created, log.row_count::<Failure>()), (None, 2));
    }
}
