//! What a recording says of where the job was at its end: each recorder's last look at the
//! threads, and the last line of each rank's line samples.

use std::collections::BTreeMap;

use super::text_logs::TextLogs;
use crate::link::run::input_set::log_of;
use crate::link::{LogMetadata, Origin, RunMetadata};
use crate::model::{Activity, Bytes, Nanos, NodeId, StackLimit, Sym};
use crate::storage::NodeLog;
use crate::storage::records::{
    FieldEvent, LineSample, Sample, TextMemory, ThreadLook, ThreadState,
};

/// Memory that grows by more than this between two samples is being filled.
const GROWTH: Bytes = Bytes(1 << 20);

/// One recorder's last look. [`ThreadLook`] explains the fields.
#[derive(Debug)]
pub struct Look {
    pub time: Nanos,
    pub ended: Option<Nanos>,
    pub host: Option<Sym>,
    pub rank: Option<u32>,
    pub ranks: u32,
    pub has_all_ranks: bool,
    pub age: Nanos,
    pub quiet: Nanos,
    pub longest_pause: Nanos,
    pub limits: Vec<StackLimit>,
    pub threads: Vec<Thread>,
}

/// A thread at that look. [`ThreadState`] explains the fields.
#[derive(Clone, Debug)]
pub struct Thread {
    pub pid: Option<u32>,
    pub program: Option<Sym>,
    pub rank: Option<u32>,
    pub is_main: bool,
    pub is_programs: bool,
    pub activity: Activity,
    pub unchanged: Nanos,
    pub cpu_share: Option<f64>,
    pub call: Option<Sym>,
    pub task: Option<Sym>,
    pub function: Option<Sym>,
    pub lines: Vec<Origin>,
    pub stack: Option<Sym>,
}

impl Thread {
    /// A rank's main thread, of which nothing more is known.
    pub fn main(rank: Option<u32>, activity: Activity, unchanged: Nanos) -> Self {
        let (pid, program, cpu_share, call, task, function, lines, stack) = Default::default();
        let (is_main, is_programs) = (true, true);
        #[rustfmt::skip]
        let thread = Self {
            pid, program, rank, is_main, is_programs, activity, unchanged, cpu_share, call, task,
            function, lines, stack,
        };
        thread
    }
}

/// The last line in one rank's line samples.
#[derive(Clone, Copy, Debug)]
pub struct LastStay {
    pub origin: Option<Origin>,
    /// For how long it was there while it logged no task or array, and no memory grew.
    pub quiet: Nanos,
    /// The longest that it stayed on any line before.
    pub longest_before: Nanos,
    /// From its first sample to its last.
    pub age: Nanos,
    /// How long the memory samples go on after that.
    pub before_end: Nanos,
}

/// That evidence. Both parts are empty unless the run is a recording.
#[derive(Debug, Default)]
pub struct ThreadEvidence {
    pub looks: Vec<Look>,
    /// By rank, for those that did not finish their profile.
    pub stays: BTreeMap<u32, LastStay>,
}

impl ThreadEvidence {
    pub(crate) fn new(texts: &TextLogs, profiles: &[LogMetadata], run: &mut RunMetadata) -> Self {
        let logs = || texts.0.iter().map(|text| &text.records);
        let looks = logs().flat_map(|log| looks(log, run)).collect();
        let is_unfinished =
            |rank| log_of(profiles, NodeId(rank)).is_none_or(|log| log.calibration_error.is_none());
        let first_rank = |log: &NodeLog| Some(log.rows::<LineSample>().next()?.rank);
        let mut sampled =
            logs().filter(|log| first_rank(log).is_some_and(is_unfinished)).peekable();
        let mut stays = BTreeMap::<u32, LastStay>::new();
        if sampled.peek().is_some() {
            let others = OtherProgress::new(logs());
            for (rank, stay) in sampled.filter_map(|log| last_stay(log, &others, profiles, run)) {
                if stays.get(&rank).is_none_or(|known| known.before_end > stay.before_end) {
                    stays.insert(rank, stay);
                }
            }
        }
        Self { looks, stays }
    }
}

/// The program's lines that the threads in `log` are on.
pub(super) fn quoted_lines(log: &NodeLog) -> impl Iterator<Item = &str> {
    log.rows::<ThreadState>().filter_map(|row| log.strings.get(row.lines)).flat_map(str::lines)
}

fn origin(line: &str, run: &mut RunMetadata) -> Option<Origin> {
    run.names.origin_of_text(run.strings.intern(line))
}

fn looks(log: &NodeLog, run: &mut RunMetadata) -> Vec<Look> {
    let list = |text| log.strings.get(text).unwrap_or_default().lines();
    let look = |row: ThreadLook| Look {
        time: row.time,
        ended: row.ended,
        host: log.strings.get(row.host).map(|host| run.strings.intern(host)),
        rank: row.rank,
        ranks: row.ranks,
        has_all_ranks: row.has_all_ranks,
        age: row.age,
        quiet: row.quiet,
        longest_pause: row.longest_pause,
        limits: list(row.lacks).filter_map(StackLimit::named).collect(),
        threads: Vec::new(),
    };
    let mut looks: Vec<_> = log.rows().map(look).collect();
    for row in log.rows::<ThreadState>() {
        let activity = log.strings.get(row.activity).and_then(Activity::named);
        let (Some(look), Some(activity)) = (looks.get_mut(row.look as usize), activity) else {
            continue;
        };
        let [program, call, task, function, stack] =
            [row.program, row.call, row.task, row.function, row.stack]
                .map(|text| log.strings.get(text).map(|text| run.strings.intern(text)));
        look.threads.push(Thread {
            pid: Some(row.pid),
            program,
            rank: row.rank,
            is_main: row.thread.is_none_or(|thread| thread == row.pid),
            is_programs: row.is_programs,
            activity,
            unchanged: row.unchanged,
            cpu_share: row.cpu_per_mille.map(|share| f64::from(share) / 1000.0),
            call,
            task,
            function,
            lines: list(row.lines).filter_map(|line| origin(line, run)).collect(),
            stack,
        });
    }
    looks
}

/// The signs of progress that a recording has besides its line samples.
#[derive(Default)]
struct OtherProgress {
    /// The Unix times of the last memory sample, and of the last that had grown.
    end: Nanos,
    last_growth: Nanos,
    /// Each node's last line in Legate's log, on its own clock.
    last_array: BTreeMap<u32, Nanos>,
}

impl OtherProgress {
    fn new<'a>(logs: impl Iterator<Item = &'a NodeLog>) -> Self {
        let mut found = Self::default();
        for log in logs {
            for event in log.rows::<FieldEvent>() {
                let last = found.last_array.entry(event.node).or_default();
                *last = event.time.unwrap_or_default().max(*last);
            }
            if !log.rows::<TextMemory>().any(|memory| memory.recorded) {
                continue;
            }
            let mut before = None;
            for Sample { memory, time, bytes, .. } in log.rows() {
                let (Some(time), Some(bytes)) = (time, bytes) else { continue };
                found.end = found.end.max(time);
                if before.is_some_and(|(its, size)| its == memory && bytes > size + GROWTH) {
                    found.last_growth = found.last_growth.max(time);
                }
                before = Some((memory, bytes));
            }
        }
        found
    }
}

fn last_stay(
    log: &NodeLog,
    others: &OtherProgress,
    profiles: &[LogMetadata],
    run: &mut RunMetadata,
) -> Option<(u32, LastStay)> {
    let mut rows = log.rows::<LineSample>();
    let first = rows.next()?;
    let (mut stay, mut longest_before) = (first, Nanos::ZERO);
    for row in rows {
        if row.source == stay.source {
            stay.last = row.last;
        } else {
            (longest_before, stay) = (longest_before.max(stay.last - stay.first), row);
        }
    }
    // Samples begin after Legion's time 0, so without a profile the wait is at least this long.
    let profile = log_of(profiles, NodeId(first.rank));
    let zero = profile.and_then(|log| log.zero_time).unwrap_or(first.first);
    let logged =
        profile.and_then(|log| log.latest).max(others.last_array.get(&first.rank).copied());
    let since = stay.first.max(others.last_growth).max(zero + logged.unwrap_or_default());
    let stay = LastStay {
        origin: log.strings.get(stay.source).and_then(|line| origin(line, run)),
        quiet: (stay.last - since).max(Nanos::ZERO),
        longest_before,
        age: stay.last - first.first,
        before_end: others.end - stay.last,
    };
    Some((first.rank, stay))
}
