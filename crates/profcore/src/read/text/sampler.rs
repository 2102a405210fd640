//! Collects the rows of a table that was printed again and again into one series for each thing.

use rustc_hash::FxHashMap;

use super::clock::{Clock, Stamp};
use super::sheet::Sheet;
use crate::model::{Bytes, Nanos};
use crate::read::records::{Sample, TextMemory};

const HOUR: Nanos = Clock::DAY / 24;

/// What one row says.
#[derive(Clone, Default)]
pub struct Reading {
    pub id: String,
    pub name: Option<String>,
    pub kind: &'static str,
    pub capacity: Option<Bytes>,
    pub stamp: Option<Stamp>,
    pub bytes: Option<Bytes>,
    pub virtual_bytes: Option<Bytes>,
}

struct Point {
    round: i64,
    time: Option<Nanos>,
    bytes: Option<Bytes>,
    virtual_bytes: Option<Bytes>,
}

/// A round is one printing of the table. It ends at a header, at a `date` line, or when a thing
/// comes up again.
#[derive(Default)]
pub struct Sampler {
    series: Vec<(Reading, Vec<Point>)>,
    positions: FxHashMap<String, usize>,
    round: i64,
    /// Whether this round has had its header, and any row.
    begun: (bool, bool),
    /// Each `date` line, with the round that follows it.
    dates: Vec<(i64, Nanos)>,
    clock: Option<Stamp>,
    /// How far the local clock has been put back, as it is when summer time ends.
    put_back: Nanos,
}

impl Sampler {
    fn next_round(&mut self) {
        self.round += i64::from(self.begun != (false, false));
        self.begun = (false, false);
    }

    fn time(&mut self, (clock, time): Stamp) -> Nanos {
        let (known, previous) = self.clock.unzip();
        let mut time = self.put_back
            + match (known.unwrap_or(clock), clock) {
                (Clock::TimeOfDay, _) | (_, Clock::TimeOfDay) => {
                    Clock::after(time.rem_euclid(Clock::DAY), previous)
                }
                _ => time,
            };
        if clock == Clock::Local
            && previous.is_some_and(|previous| (HOUR / 2..=HOUR).contains(&(previous - time)))
        {
            (time, self.put_back) = (time + HOUR, self.put_back + HOUR);
        }
        self.clock = Some((known.unwrap_or(clock), time));
        time
    }

    /// Takes note of the latest `date` line, if one is waiting.
    pub fn date(&mut self, date: Option<Stamp>) {
        if let Some(stamp) = date {
            if self.begun.1 {
                self.next_round();
            }
            let time = self.time(stamp);
            self.dates.push((self.round, time));
        }
    }

    pub fn header(&mut self, date: Option<Stamp>) {
        self.next_round();
        self.date(date);
        self.begun.0 = true;
    }

    /// The last reading of the thing with this id.
    pub fn last(&self, id: &str) -> Option<(Option<Bytes>, Option<Bytes>)> {
        let point = self.series[*self.positions.get(id)?].1.last()?;
        Some((point.bytes, point.virtual_bytes))
    }

    /// Whether this round already has a row of the thing with this id.
    pub fn has(&self, id: &str) -> bool {
        self.positions
            .get(id)
            .and_then(|&at| self.series[at].1.last())
            .is_some_and(|point| point.round == self.round)
    }

    pub fn add(&mut self, reading: Reading) {
        if self.has(&reading.id) {
            self.next_round();
        }
        self.begun.1 = true;
        let time = reading.stamp.map(|stamp| self.time(stamp));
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
        if anchors.first().is_some_and(|first| first.0 == 1) && self.begun == (false, false) {
            anchors.iter_mut().for_each(|anchor| anchor.0 -= 1);
        }
        // Dates have whole seconds, so several rounds can share one.
        anchors.dedup_by(|next, kept| next.0 == kept.0 || next.1 <= kept.1);
        anchors
    }

    /// Writes the series, and says whether there was any.
    pub fn finish(mut self, date: Option<Stamp>, sheet: &mut Sheet) -> bool {
        self.date(date);
        let anchors = self.anchors();
        let between_dates = |round: i64| {
            let next = anchors
                .partition_point(|anchor| anchor.0 <= round)
                .clamp(1, anchors.len().max(2) - 1);
            let ((from, start), (to, stop)) = (*anchors.get(next - 1)?, *anchors.get(next)?);
            let time = i128::from(start)
                + i128::from(stop - start) * i128::from(round - from) / i128::from(to - from);
            Nanos::try_from(time).ok()
        };
        for (about, points) in &self.series {
            let stamped = points.iter().any(|point| point.time.is_some());
            let counted = !stamped && anchors.len() < 2;
            let origin =
                anchors.first().filter(|anchor| counted && anchor.0 == 0).map(|anchor| anchor.1);
            let clock = self
                .clock
                .filter(|_| !counted || origin.is_some())
                .map_or(Clock::None, |stamp| stamp.0);
            let memory = sheet.next_row::<TextMemory>();
            let (id, name) =
                (sheet.text(&about.id), sheet.text(about.name.as_ref().unwrap_or(&about.id)));
            let kind = sheet.text(about.kind);
            sheet.push(TextMemory {
                id,
                name,
                kind,
                capacity: about.capacity,
                clock: clock as u32,
                counted,
                origin,
            });
            for &Point { round, time, bytes, virtual_bytes } in points {
                let time = if stamped {
                    time
                } else if counted {
                    Some(round)
                } else {
                    between_dates(round)
                };
                sheet.push(Sample { memory, time, bytes, virtual_bytes });
            }
        }
        !self.series.is_empty()
    }
}

/// Whether `now`, the last thing in a file that ends without a line end, has lost digits.
pub fn lost_digits(before: Option<Bytes>, now: Option<Bytes>) -> bool {
    before.is_some_and(|before| now.is_none_or(|now| now < before / 5))
}
