//! Collects the rows of a table that was printed again and again into one series for each thing.

use rustc_hash::FxHashMap;

use super::reader::Context;
use super::timestamps::{Clock, Timestamp};
use crate::model::{Bytes, Nanos, TextKind};
use crate::storage::records::{Sample, TextMemory};

const HOUR: Nanos = Nanos::seconds(3600);

/// What one row says.
pub struct Reading {
    pub id: String,
    pub name: Option<String>,
    pub kind: TextKind,
    pub capacity: Option<Bytes>,
    pub timestamp: Option<Timestamp>,
    pub bytes: Option<Bytes>,
    pub virtual_bytes: Option<Bytes>,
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

/// A round is one printing of the table. It ends at a header, at a `date` line, or when a thing
/// comes up again.
#[derive(Default)]
pub struct Sampler {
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

    fn time(&mut self, Timestamp { clock, time }: Timestamp) -> Nanos {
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
    fn date(&mut self, date: Option<Timestamp>) {
        if let Some(timestamp) = date {
            if self.progress == Progress::Rows {
                self.next_round();
            }
            let time = self.time(timestamp);
            self.dates.push((self.round, time));
        }
    }

    /// Starts a round at a header. `date` is that of a `date` line just before it.
    pub fn header(&mut self, date: Option<Timestamp>) {
        self.next_round();
        self.date(date);
        self.progress = Progress::Header;
    }

    /// The last reading of the thing with this id.
    pub fn last(&self, id: &str) -> Option<(Option<Bytes>, Option<Bytes>)> {
        let point = self.series[*self.positions.get(id)?].1.last()?;
        Some((point.bytes, point.virtual_bytes))
    }

    /// Leaves out the thing with this id if many rounds had it only once, and says whether it did.
    pub fn drop_if_seen_once(&mut self, id: &str) -> bool {
        let points = self.positions.get(id).map(|&at| &mut self.series[at].1);
        points.filter(|points| self.round >= 2 && points.len() == 1).map(Vec::clear).is_some()
    }

    /// Whether this round already has a row of the thing with this id.
    fn has(&self, id: &str) -> bool {
        let last = self.positions.get(id).and_then(|&at| self.series[at].1.last());
        last.is_some_and(|point| point.round == self.round)
    }

    /// Adds a row. `date` is that of a `date` line just before it.
    pub fn add(&mut self, reading: Reading, date: Option<Timestamp>) {
        self.date(date);
        if self.has(&reading.id) {
            self.next_round();
        }
        self.progress = Progress::Rows;
        let time = reading.timestamp.map(|timestamp| self.time(timestamp));
        let point = Point {
            round: self.round,
            time,
            bytes: reading.bytes,
            virtual_bytes: reading.virtual_bytes,
        };
        let at = *self.positions.entry(reading.id.clone()).or_insert(self.series.len());
        match self.series.get_mut(at) {
            None => self.series.push((reading, vec![point])),
            Some((known, points)) => {
                known.name = known.name.take().or(reading.name);
                known.capacity = known.capacity.max(reading.capacity);
                points.push(point);
            }
        }
    }

    /// The dates that can place rounds. If the loop prints its date last, each is the round's before.
    fn anchors(&self) -> Vec<(i64, Nanos)> {
        let mut anchors = self.dates.clone();
        if anchors.first().is_some_and(|first| first.0 == 1) && self.progress == Progress::Nothing {
            anchors.iter_mut().for_each(|anchor| anchor.0 -= 1);
        }
        // Dates have whole seconds, so several rounds can share one.
        anchors.dedup_by(|next, kept| next.0 == kept.0 || next.1 <= kept.1);
        anchors
    }

    /// Writes the series, and says whether there was any.
    pub fn finish(mut self, Context { last_date, rank, out, .. }: &mut Context) -> bool {
        self.date(*last_date);
        self.series.retain(|(_, points)| !points.is_empty());
        let anchors = self.anchors();
        let between_dates = |round: i64| {
            let next = anchors
                .partition_point(|anchor| anchor.0 <= round)
                .clamp(1, anchors.len().max(2) - 1);
            let ((from, start), (to, stop)) = (*anchors.get(next - 1)?, *anchors.get(next)?);
            let time = i128::from(start)
                + i128::from(stop - start) * i128::from(round - from) / i128::from(to - from);
            i64::try_from(time).ok().map(Nanos)
        };
        for (about, points) in &self.series {
            let stamped = points.iter().any(|point| point.time.is_some());
            let counted = !stamped && anchors.len() < 2;
            let origin =
                anchors.first().filter(|anchor| counted && anchor.0 == 0).map(|anchor| anchor.1);
            let clock = self
                .latest
                .filter(|_| !counted || origin.is_some())
                .map_or(Clock::None, |timestamp| timestamp.clock);
            let memory = out.next_row::<TextMemory>();
            let name = about.name.as_ref().unwrap_or(&about.id);
            let (id, name) = match rank.is_empty() {
                true => (out.intern(&about.id), out.intern(name)),
                false => (
                    out.intern(&format!("{}:{}", rank.replace(' ', ":"), about.id)),
                    out.intern(&format!("{rank}: {name}")),
                ),
            };
            let kind = out.intern(about.kind.name());
            out.push(TextMemory {
                id,
                name,
                kind,
                capacity: about.capacity,
                clock: clock as u32,
                counted,
                origin,
                recorded: false,
            });
            for &Point { round, time, bytes, virtual_bytes } in points {
                let time = if stamped {
                    time
                } else if counted {
                    Some(Nanos(round))
                } else {
                    between_dates(round)
                };
                out.push(Sample { memory, time, bytes, virtual_bytes, code_bytes: None });
            }
        }
        !self.series.is_empty()
    }
}

/// Whether `now`, the last thing in a file that ends without a line end, has lost digits.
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
