//! Turns a table that a loop printed again and again into a series for each process, GPU or host.
//!
//! Most tools print no time, so it has to come from the file's structure. One printing of the table
//! is a *round*. A round ends at a header, at a line that `date` printed, or when a series has a
//! second row. A row's time is then the first of these that the file has:
//!
//! 1. a timestamp in the row itself;
//! 2. the time of its round, interpolated between the `date` lines;
//! 3. the number of its round, in which case the series is marked as `counted`.

use rustc_hash::FxHashMap;

use super::reader::Context;
use super::timestamps::{Clock, Timestamp};
use super::writer::RecordWriter;
use crate::model::{Bytes, Nanos, TextKind};
use crate::storage::records::{Sample, TextMemory};

const HOUR: Nanos = Nanos::seconds(3600);

/// What one row says.
pub struct Reading {
    pub id: String,
    pub name: Option<String>,
    /// See [`TextMemory`]. None if it is the same as the name.
    pub subject: Option<String>,
    /// For a process on a GPU, that GPU's `id`.
    pub gpu: Option<String>,
    pub kind: TextKind,
    pub capacity: Option<Bytes>,
    pub timestamp: Option<Timestamp>,
    pub bytes: Option<Bytes>,
    pub virtual_bytes: Option<Bytes>,
}

impl Reading {
    /// A reading of the series `id` that says nothing else yet.
    pub fn of(id: String, kind: TextKind) -> Self {
        let (name, subject, gpu, capacity, timestamp, bytes, virtual_bytes) = Default::default();
        Self { id, name, subject, gpu, kind, capacity, timestamp, bytes, virtual_bytes }
    }
}

struct Point {
    round: i64,
    time: Option<Nanos>,
    bytes: Option<Bytes>,
    virtual_bytes: Option<Bytes>,
}

/// How much of a round has been seen.
#[derive(Clone, Copy, Default, PartialEq)]
enum Progress {
    #[default]
    Nothing,
    Header,
    Rows,
}

/// The series of one format and one rank.
#[derive(Default)]
pub struct Sampler {
    /// Each series: its first reading, which names it, and its points.
    series: Vec<(Reading, Vec<Point>)>,
    positions: FxHashMap<String, usize>,
    round: i64,
    progress: Progress,
    /// Each `date` line, with the round that follows it.
    dates: Vec<(i64, Nanos)>,
    /// The latest time, on the clock of the first.
    latest: Option<Timestamp>,
    /// How far the local clock has been put back, as it is when summer time ends.
    put_back: Nanos,
}

impl Sampler {
    fn next_round(&mut self) {
        self.round += i64::from(self.progress != Progress::Nothing);
        self.progress = Progress::Nothing;
    }

    /// A timestamp on the clock of the first one, corrected for midnight and the end of summer
    /// time.
    fn continuous_time(&mut self, Timestamp { clock, time }: Timestamp) -> Nanos {
        let (known, previous) = self.latest.map(|latest| (latest.clock, latest.time)).unzip();
        let mut time = self.put_back
            + match (known.unwrap_or(clock), clock) {
                (Clock::TimeOfDay, _) | (_, Clock::TimeOfDay) => {
                    Clock::after(Clock::within_day(time), previous)
                }
                _ => time,
            };
        if clock == Clock::Local
            && previous.is_some_and(|previous| (HOUR / 2..=HOUR).contains(&(previous - time)))
        {
            (time, self.put_back) = (time + HOUR, self.put_back + HOUR);
        }
        self.latest = Some(known.unwrap_or(clock).at(time));
        time
    }

    /// Takes note of the latest `date` line, if one is waiting.
    fn note_date(&mut self, date: Option<Timestamp>) {
        if let Some(timestamp) = date {
            if self.progress == Progress::Rows {
                self.next_round();
            }
            let time = self.continuous_time(timestamp);
            self.dates.push((self.round, time));
        }
    }

    /// Starts a round at a header. `date` is that of a `date` line just before it.
    pub fn header(&mut self, date: Option<Timestamp>) {
        self.next_round();
        self.note_date(date);
        self.progress = Progress::Header;
    }

    /// The last reading of the series `id`.
    pub fn last(&self, id: &str) -> Option<(Option<Bytes>, Option<Bytes>)> {
        let point = self.series[*self.positions.get(id)?].1.last()?;
        Some((point.bytes, point.virtual_bytes))
    }

    /// Drops the series `id` if only one of 3 or more rounds has it, and says whether it did.
    pub fn drop_if_seen_once(&mut self, id: &str) -> bool {
        let points = self.positions.get(id).map(|&at| &mut self.series[at].1);
        points.filter(|points| self.round >= 2 && points.len() == 1).map(Vec::clear).is_some()
    }

    /// Whether this round already has a row of the series `id`.
    fn has(&self, id: &str) -> bool {
        let last = self.positions.get(id).and_then(|&at| self.series[at].1.last());
        last.is_some_and(|point| point.round == self.round)
    }

    /// Adds a row. `date` is that of a `date` line just before it.
    pub fn add(&mut self, reading: Reading, date: Option<Timestamp>) {
        self.note_date(date);
        if self.has(&reading.id) {
            self.next_round();
        }
        self.progress = Progress::Rows;
        let time = reading.timestamp.map(|timestamp| self.continuous_time(timestamp));
        let Reading { bytes, virtual_bytes, .. } = reading;
        let point = Point { round: self.round, time, bytes, virtual_bytes };
        let at = *self.positions.entry(reading.id.clone()).or_insert(self.series.len());
        match self.series.get_mut(at) {
            None => self.series.push((reading, vec![point])),
            Some((known, points)) => {
                known.name = known.name.take().or(reading.name);
                known.subject = known.subject.take().or(reading.subject);
                known.capacity = known.capacity.max(reading.capacity);
                points.push(point);
            }
        }
    }

    /// The time of each round that has a date of its own. If the file starts with a round and ends
    /// with a date, the loop printed its date last, so each date belongs to the round before it.
    fn dated_rounds(&self) -> Vec<(i64, Nanos)> {
        let mut dates = self.dates.clone();
        if dates.first().is_some_and(|first| first.0 == 1) && self.progress == Progress::Nothing {
            dates.iter_mut().for_each(|date| date.0 -= 1);
        }
        // Dates have whole seconds, so several rounds can share one.
        dates.dedup_by(|next, kept| next.0 == kept.0 || next.1 <= kept.1);
        dates
    }

    /// Writes the series, which were read from text in this `format`.
    pub fn finish(mut self, format: &'static str, context: &mut Context) {
        self.note_date(context.last_date);
        let dates = self.dated_rounds();
        for (first, points) in self.series.iter().filter(|(_, points)| !points.is_empty()) {
            context.found(format);
            let Context { rank, out, .. } = context;
            let has_timestamps = points.iter().any(|point| point.time.is_some());
            let counted = !has_timestamps && dates.len() < 2;
            let origin = dates.first().filter(|date| counted && date.0 == 0).map(|date| date.1);
            let latest = self.latest.filter(|_| !counted || origin.is_some());
            let clock = latest.map_or(Clock::None, |timestamp| timestamp.clock) as u32;
            let memory = out.next_row::<TextMemory>();
            let described = memory_row(first, rank, out);
            out.push(TextMemory { clock, counted, origin, ..described });
            for &Point { round, time, bytes, virtual_bytes } in points {
                let time = match (has_timestamps, counted) {
                    (true, _) => time,
                    (_, true) => Some(Nanos(round)),
                    _ => interpolate(&dates, round),
                };
                out.push(Sample { memory, time, bytes, virtual_bytes, ..Sample::blank() });
            }
        }
    }
}

/// The row that describes the series of `reading`, without its clock.
pub fn memory_row(reading: &Reading, rank: &str, out: &mut RecordWriter) -> TextMemory {
    let name = reading.name.as_ref().unwrap_or(&reading.id);
    let subject = reading.subject.as_ref().unwrap_or(name);
    let (in_id, in_name) = match rank {
        "" => Default::default(),
        _ => (format!("{}:", rank.replace(' ', ":")), format!("{rank}: ")),
    };
    let id = out.intern(&format!("{in_id}{}", reading.id));
    let [name, subject] = [name, subject].map(|text| out.intern(&format!("{in_name}{text}")));
    let kind = out.intern(reading.kind.name());
    let gpu = reading.gpu.as_ref().and_then(|gpu| out.intern(&format!("{in_id}{gpu}")));
    TextMemory { id, name, subject, gpu, kind, capacity: reading.capacity, ..TextMemory::blank() }
}

/// The time of `round`, on the straight line through the two nearest of the dated rounds.
fn interpolate(dates: &[(i64, Nanos)], round: i64) -> Option<Nanos> {
    let next = dates.partition_point(|date| date.0 <= round).clamp(1, dates.len().max(2) - 1);
    let ((from, start), (to, stop)) = (*dates.get(next - 1)?, *dates.get(next)?);
    let elapsed = i128::from(stop - start) * i128::from(round - from) / i128::from(to - from);
    i64::try_from(i128::from(start) + elapsed).ok().map(Nanos)
}

/// Whether the size `now`, at the very end of a file, was cut short while it was being written.
/// A number that has lost a digit is about a tenth of the one `before`.
pub fn lost_digits(before: Option<Bytes>, now: Option<Bytes>) -> bool {
    before.is_some_and(|before| now.is_none_or(|now| now < before / 5))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::import::text::testing::{read, times};
    use crate::import::text::timestamps::SECOND;

    #[test]
    fn rounds_without_dates_are_counted() {
        let log = read("PID RSS\n7 1\n8 1\n7 1\n8 1\n");
        assert_eq!(times(&log), [0, 1, 0, 1].map(Nanos));
        assert!(log.row::<TextMemory>(0).counted);
    }

    #[test]
    fn rounds_between_two_dates_are_spread_evenly() {
        let log = read("00:00:10\nPID RSS\n7 1\n7 1\n00:00:14\n7 1\n");
        assert_eq!(times(&log), [10 * SECOND, 12 * SECOND, 14 * SECOND]);
    }

    #[test]
    fn date_printed_last_belongs_to_the_round_before() {
        let log = read("PID RSS\n7 1\n00:00:10\nPID RSS\n7 1\n00:00:13\n");
        assert_eq!(times(&log), [10 * SECOND, 13 * SECOND]);
    }

    #[test]
    fn end_of_summer_time_is_no_step_back() {
        let times = times(&read("2026-10-25 02:59:59\nPID RSS\n7 1\n2026-10-25 02:00:01\n7 1\n"));
        assert_eq!(times[1] - times[0], 2 * SECOND);
    }
}
