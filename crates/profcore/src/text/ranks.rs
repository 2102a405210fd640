//! Gives each rank of a launcher its own readers of samples, since ranks may be on different hosts.

use std::collections::BTreeMap;

use super::clock::{self, Timestamp};
use super::lines::Line;
use super::reader::{Context, Reader};

/// How many ranks are remembered for their dates alone. A job's own lines can look like any number.
const IDLE_RANKS: usize = 4096;

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Who printed `line`, and the rest of it: `3: ` from `srun -l`, `[1,3]<stdout>:` from Open MPI,
/// `[3] ` from MPICH, `[rank3]:` from PyTorch, `node7: ` from `pdsh` and `node7 3: ` from PALS.
fn prefix(line: &str) -> Option<(String, &str)> {
    if let Some(rest) = line.strip_prefix('[') {
        let (tag, rest) = rest.split_once(']')?;
        let (rank, rest) = match rest.strip_prefix("<stdout>:") {
            Some(rest) => (tag.rsplit(',').next()?, rest),
            None => (tag.trim_start_matches("rank"), rest.trim_start_matches(':')),
        };
        return is_number(rank).then(|| (format!("rank {rank}"), rest));
    }
    let (tag, rest) = line.split_once(':')?;
    if !rest.is_empty() && !rest.starts_with([' ', '\t']) {
        return None;
    }
    let is_host = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
            && !["date", "time", "timestamp", "now"].contains(&name)
    };
    let rank = tag.split_once(' ').filter(|(host, _)| is_host(host)).map_or(tag, |(_, rank)| rank);
    match is_number(rank) {
        true => Some((format!("rank {rank}"), rest)),
        false => is_host(tag).then(|| (tag.to_owned(), rest)),
    }
}

struct Rank {
    /// Each reader, with the last date that it has not yet used.
    readers: Vec<(Box<dyn Reader>, Option<Timestamp>)>,
    /// The number of the last line with a date that they were given.
    dated: u64,
}

impl Rank {
    fn date(&mut self, (number, date): (u64, Timestamp)) {
        if number > self.dated {
            self.dated = number;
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

    /// Whether a reader takes `line`.
    pub fn offer(&mut self, line: Line, context: &mut Context) -> bool {
        let (name, text) = prefix(line.text).unwrap_or((String::new(), line.text));
        let line = Line { text: text.trim_start_matches(' '), ..line };
        if line.text.is_empty() {
            return false;
        }
        let mut rank = None;
        let known = match self.ranks.get_mut(&name) {
            Some(known) => known,
            None => {
                let readers = (self.readers)(context).into_iter().map(|reader| (reader, None));
                rank.insert(Rank { readers: readers.collect(), dated: 0 })
            }
        };
        self.date.into_iter().for_each(|date| known.date(date));
        let taken = known.readers.iter_mut().any(|(reader, date)| {
            context.last_date = *date;
            let taken = reader.offer(line, context);
            *date = context.last_date.take();
            taken
        });
        if !taken && let Some(date) = clock::date_line(line.text) {
            known.date((line.number, date));
            self.date = name.is_empty().then_some((line.number, date)).or(self.date);
        }
        if let Some(rank) = rank.filter(|_| taken || self.ranks.len() < IDLE_RANKS) {
            self.ranks.insert(name, rank);
        }
        taken
    }

    /// Writes the samples, and adds the kinds of text that were `found`.
    pub fn finish(self, context: &mut Context, found: &mut Vec<&'static str>) {
        for (name, mut rank) in self.ranks {
            self.date.into_iter().for_each(|date| rank.date(date));
            context.rank = name;
            for (reader, date) in rank.readers {
                context.last_date = date;
                let kind = reader.name();
                if reader.finish(context) && !found.contains(&kind) {
                    found.push(kind);
                }
            }
        }
    }
}
