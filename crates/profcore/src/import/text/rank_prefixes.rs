//! Gives each rank of a launcher its own readers of samples.
//!
//! When `srun` or `mpirun` runs a sampling loop on several hosts, their lines are mixed in one
//! file, and the hosts repeat each other's process ids and GPU indices. The launcher's prefix says
//! who printed a line. It is taken off, and the rest goes to a set of readers that only that rank
//! uses.

use std::collections::BTreeMap;

use super::lines::Line;
use super::reader::{Context, Reader};
use super::timestamps::{self, Timestamp};

/// The most ranks that are remembered although no reader has taken a line of theirs. A job's own
/// output can start with any number, and each would otherwise cost a set of readers.
const IDLE_RANKS: usize = 4096;

/// The most digits of a rank. A longer number may be a time.
const RANK_DIGITS: usize = 7;

fn is_rank(text: &str) -> bool {
    (1..=RANK_DIGITS).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether `name` may be a host. Labels such as `Mem` and `VmRSS` have a capital and no digit.
fn is_host(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._@".contains(&byte))
        && (name.starts_with(|c: char| c.is_ascii_lowercase())
            || name.contains(|c: char| c.is_ascii_digit()) && timestamps::timestamp(name).is_none())
}

/// Who printed `line`, and the rest of it: `3: ` from `srun -l`, `[1,3]<stdout>:` from Open MPI,
/// `[3] ` from MPICH, `[rank3]:` from PyTorch, `node7: ` from `pdsh` and `node7 3: ` from PALS.
fn prefix(line: &str) -> Option<(String, &str)> {
    let ranked = |rank: &str, rest| is_rank(rank).then(|| (format!("rank {rank}"), rest));
    // Open MPI may add a time, the job's name and `[host:pid]`.
    if let Some(at) = memchr::memchr(b'<', line.as_bytes())
        && let Some(rest) =
            ["<stdout>:", "<stderr>:"].iter().find_map(|it| line[at..].strip_prefix(it))
    {
        let mut tags = line[..at].split('[').skip(1).filter_map(|tag| tag.strip_suffix(']'));
        return tags.find_map(|tag| ranked(tag.rsplit(',').next()?, rest));
    } else if let Some(rest) = line.strip_prefix('[') {
        let (tag, rest) = rest.split_once(']')?;
        return ranked(tag.trim_start_matches("rank"), rest.trim_start_matches(':'));
    }
    let (tag, rest) = line.split_once(':')?;
    if !rest.is_empty() && !rest.starts_with(char::is_whitespace) {
        return None;
    }
    // Without a digit, the word before a number is more likely a label, as in `step 3: `.
    let is_node = |name: &str| is_host(name) && name.contains(|c: char| c.is_ascii_digit());
    let rank = tag.split_once(' ').filter(|(host, _)| is_node(host)).map_or(tag, |(_, rank)| rank);
    ranked(rank, rest).or_else(|| is_host(tag).then(|| (tag.to_owned(), rest)))
}

/// The rank that a launcher has labelled `line` with, and the rest of it.
pub fn rank(line: &str) -> Option<(u32, &str)> {
    // Most lines have no label, and their first word shows that quickly.
    let mut words = line.splitn(3, ' ').take(2);
    let may_have = line.starts_with('[') || words.any(|word| word.ends_with(':'));
    let (label, rest) = may_have.then(|| prefix(line))??;
    Some((label.strip_prefix("rank ")?.parse().ok()?, rest))
}

struct Rank {
    /// Each reader, with the last date that it has not yet used.
    readers: Vec<(Box<dyn Reader>, Option<Timestamp>)>,
    /// The number of the last date line that they were given.
    date_line: u64,
    /// Whether a reader has taken a line, which shows that the prefix is a launcher's.
    is_sampled: bool,
}

impl Rank {
    /// Gives each reader the date on line `number`, unless they have had it.
    fn note_date(&mut self, (number, date): (u64, Timestamp)) {
        if number > self.date_line {
            self.date_line = number;
            self.readers.iter_mut().for_each(|(_, waiting)| *waiting = Some(date));
        }
    }
}

/// The readers of samples of each rank. Lines with no prefix are those of the rank "".
pub struct Ranks {
    readers: fn(&Context) -> Vec<Box<dyn Reader>>,
    ranks: BTreeMap<String, Rank>,
    /// The last date with no prefix, which holds for every rank, and its line's number.
    date: Option<(u64, Timestamp)>,
}

impl Ranks {
    pub fn new(readers: fn(&Context) -> Vec<Box<dyn Reader>>) -> Self {
        Self { readers, ranks: BTreeMap::new(), date: None }
    }

    fn offer_to(&mut self, name: String, line: Line, context: &mut Context) -> bool {
        let mut rank = None;
        let known = match self.ranks.get_mut(&name) {
            Some(known) => known,
            None => {
                let readers = (self.readers)(context).into_iter().map(|reader| (reader, None));
                rank.insert(Rank { readers: readers.collect(), date_line: 0, is_sampled: false })
            }
        };
        self.date.into_iter().for_each(|date| known.note_date(date));
        let taken = known.readers.iter_mut().any(|(reader, date)| {
            context.last_date = *date;
            let taken = reader.offer(line, context);
            *date = context.last_date.take();
            taken
        });
        known.is_sampled |= taken;
        if !taken && let Some(date) = timestamps::date_line(line.text) {
            known.note_date((line.number, date));
            self.date = name.is_empty().then_some((line.number, date)).or(self.date);
        }
        if let Some(rank) = rank.filter(|_| taken || self.ranks.len() < IDLE_RANKS) {
            self.ranks.insert(name, rank);
        }
        taken
    }
}

impl Reader for Ranks {
    /// What looks like a prefix may be a label, as in `ts: 10:00:00`,
    /// or a command, as in `tmux: server`; such a line is then offered whole.
    fn offer(&mut self, line: Line, context: &mut Context) -> bool {
        let Some((name, text)) = prefix(line.text) else {
            return self.offer_to(String::new(), line, context);
        };
        let is_sampled = |name: &str| self.ranks.get(name).is_some_and(|rank| rank.is_sampled);
        let may_be_label =
            !is_sampled(&name) && name.bytes().all(|byte| byte.is_ascii_alphabetic());
        let rest = Line { text: text.trim_start_matches([' ', '\u{a0}']), ..line };
        !rest.text.is_empty() && self.offer_to(name, rest, context)
            || may_be_label && self.offer_to(String::new(), line, context)
    }

    fn finish(self: Box<Self>, context: &mut Context) {
        for (name, mut rank) in self.ranks {
            self.date.into_iter().for_each(|date| rank.note_date(date));
            context.rank = name;
            for (reader, date) in rank.readers {
                context.last_date = date;
                reader.finish(context);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::import::text::testing::{memories, read, sizes, times};
    use crate::import::text::timestamps::SECOND;

    #[test]
    fn each_launcher_keeps_its_ranks_apart() {
        for (form, name) in [
            (" N: ", "rank 1"),
            ("[1,N]<stdout>:", "rank 1"),
            ("Fri Dec 25 10:00:00 2026[1,N]<stdout>:", "rank 1"),
            ("[prterun-node-77@1,N]<stdout>: ", "rank 1"),
            ("[1,N][node:4711]<stdout>: ", "rank 1"),
            ("[N] ", "rank 1"),
            ("[rankN]:", "rank 1"),
            ("x3005c0 N: ", "rank 1"),
            ("nodeN: ", "node1"),
            ("DGX-N: ", "DGX-1"),
            ("10.0.0.N: ", "10.0.0.1"),
        ] {
            let [a, b] = ["0", "1"].map(|rank| form.replace('N', rank));
            let log = read(&format!("{a}PID RSS\n{b}PID RSS\n{a}7 1\n{b}7 2\n{a}7 3\n{b}7 4\n"));
            assert_eq!(memories(&log)[1].1, format!("{name}: process (pid 7)"), "{form}");
            assert_eq!(sizes(&log), [1 << 10, 3 << 10, 2 << 10, 4 << 10], "{form}");
        }
    }

    #[test]
    fn date_with_no_prefix_holds_for_every_rank() {
        let round = |time| format!("{time}\n0: VmRSS: 1 kB\n1: VmRSS: 2 kB\n");
        let log = read(&(round("00:00:01") + &round("00:00:05")));
        assert_eq!(times(&log), [1, 5, 1, 5].map(|seconds| seconds * SECOND));
    }

    #[test]
    fn step_of_a_job_is_no_rank() {
        assert_eq!(super::prefix("step 3: VmRSS: 1 kB"), None);
    }

    #[test]
    fn label_or_command_with_a_colon_is_no_host() {
        let log = read("CMD RSS\nts: 00:00:01\ntmux: server 1\nts: 00:00:05\ntmux: server 2\n");
        assert_eq!(memories(&log), [("tmux:1", "tmux")]);
        assert_eq!(times(&log), [SECOND, 5 * SECOND]);
    }
}
