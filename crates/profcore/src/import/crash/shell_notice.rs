//! What a shell prints when a signal ends a command: `job.sh: line 2: 77 Killed     app --key x`.
//!
//! The rest of such a line is a command line, whatever it seems to say, and no report may quote it.

/// How a shell names the signals that commonly end a job.
const SIGNALS: &[&str] = &[
    "Killed  ",
    "Segmentation fault  ",
    "Aborted  ",
    "Terminated  ",
    "Bus error  ",
    "Illegal instruction  ",
    "Hangup  ",
];

/// What `text` has before a shell's notice, if it has one.
pub fn before_notice(text: &str) -> Option<&str> {
    SIGNALS.iter().find_map(|signal| Some(text.split_once(signal)?.0))
}

#[cfg(test)]
mod tests {
    use crate::import::text::testing::read;
    use crate::storage::records::{Block, Failure};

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
