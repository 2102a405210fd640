//! The prefix that Realm's logger puts before a message: `[0 - 7f9b287d2b80] 2.429503 {5}{gpu}: `.

use crate::model::Nanos;

/// One message of Realm's logger.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Logged<'a> {
    /// Where its prefix starts in the line.
    pub start: usize,
    pub node: u32,
    /// The node and the thread, as written.
    pub thread: &'a str,
    /// Since Realm started; zero while it starts.
    pub time: Option<Nanos>,
    /// From 5 on it is an error.
    pub level: u8,
    pub logger: &'a str,
    /// The rest of the line.
    pub message: &'a str,
}

/// The first message in `line`, whatever a launcher has put before it.
pub fn first(line: &str) -> Option<Logged<'_>> {
    let middle =
        memchr::memchr_iter(b'}', line.as_bytes()).find(|&at| line[at + 1..].starts_with('{'))?;
    let (before, level) = line[..middle].rsplit_once('{')?;
    let start = before.rfind('[')?;
    let (thread, seconds) = before[start + 1..].split_once(']')?;
    let (logger, message) = line[middle + 2..].split_once('}')?;
    let seconds = seconds.trim().parse::<f64>().ok();
    Some(Logged {
        start,
        node: thread.split_once('-')?.0.trim().parse().ok()?,
        thread,
        time: seconds.and_then(|seconds| Nanos::logged((seconds * 1e9).round() as i64)),
        level: level.parse().ok()?,
        logger,
        message: message.strip_prefix(':')?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefix_is_read_behind_a_launchers_and_without_a_time() {
        let found = first("[1,3]<stdout>:[3 - 7f0e] {6}{gpu}: no {1}{2}").unwrap();
        assert_eq!((found.start, found.node, found.time), (14, 3, None));
        assert_eq!((found.level, found.logger, found.message), (6, "gpu", " no {1}{2}"));
    }

    #[test]
    fn braces_of_other_output_are_no_prefix() {
        assert_eq!(first(r"[step] \frac{1}{2}: done"), None);
    }
}
