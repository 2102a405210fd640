//! Cuts a group's bars and counters into a tree of tiles, so that a view at any zoom needs only a
//! few. The root covers the run, and a tile with too much in it is split in time among children.
//!
//! Each bar is stored exactly only once: in the first tile where it is 2 of the [`COLUMNS`] wide,
//! or else in a leaf. In a run of 10 s, a task of 20 ms is in the root, and one of 1 ms is further
//! down. A tile with children also has a summary of their bars, and each counter's maximum and mean
//! in each column. So a coarse tile drops no busy moment and no peak.

use std::io;
use std::ops::Range;

use rayon::prelude::*;
use serde_json::{Value, json};

use super::groups::{Bar, Counter, State};
use super::pack::{Column, Packer, blob};
use crate::model::{Bins, Nanos, Span};

pub const COLUMNS: i64 = 2048;
/// The most bars and steps in a leaf.
const LEAF_SIZE: usize = 16_000;
/// A leaf holds this many for each counter, if that is more. Every tile lists every counter, so with
/// leaves of a fixed size the tiles would grow as the square of the number of processes.
const LEAF_SIZE_PER_COUNTER: usize = 32;
const MIN_CHILDREN: usize = 4;
const MAX_CHILDREN: usize = 16;
/// A column of a summary is drawn pale if its bars run for less than this share of it.
const MIN_SOLID_SHARE: f64 = 0.25;

pub struct Tile {
    span: Span,
    /// `span`, widened to hold every bar of the tile and of its children.
    reach: Span,
    blob: String,
    children: Vec<Tile>,
}

impl Tile {
    /// The tree over `span`. `bars` must be in order of lane, and then of time.
    pub fn new(span: Span, mut bars: Vec<Bar>, counters: &[Counter]) -> io::Result<Self> {
        let reach = bars.iter().fold(span, |reach, bar| reach.hull(bar.span));
        let is_narrow = |bar: &Bar| bar.span.len() < span.len() / (COLUMNS / 2);
        let size = bars.iter().filter(|bar| is_narrow(bar)).count()
            + counters.iter().map(|counter| steps_in(counter, span)).sum::<usize>();
        let leaf_size = LEAF_SIZE.max(LEAF_SIZE_PER_COUNTER * counters.len());
        let is_leaf = size <= leaf_size || span.len() <= Nanos(COLUMNS);
        let wide = match is_leaf {
            true => std::mem::take(&mut bars),
            false => bars.extract_if(.., |bar| !is_narrow(bar)).collect(),
        };

        let mut columns = Vec::from(encode_bars(&wide));
        columns.extend(encode_summary(&bars, span));
        columns.extend(counters.iter().flat_map(|counter| encode_counter(counter, span, is_leaf)));
        let blob = blob(&Value::Null, &columns)?;
        drop((wide, columns));

        let count = (2 * size / leaf_size).clamp(MIN_CHILDREN, MAX_CHILDREN);
        let spans = Bins::new(span, if is_leaf { 0 } else { count });
        let spans = Vec::from_iter(spans.iter());
        let child = |bar: &Bar| spans[1..].partition_point(|part| part.start <= bar.span.start);
        let mut sizes = vec![0; spans.len()];
        bars.iter().for_each(|bar| sizes[child(bar)] += 1);
        let mut parts = Vec::from_iter(sizes.into_iter().map(Vec::with_capacity));
        bars.into_iter().for_each(|bar| parts[child(&bar)].push(bar));
        let parts = spans.into_par_iter().zip(parts);
        let children = parts.map(|(part, bars)| Self::new(part, bars, counters));
        Ok(Self { span, reach, blob, children: children.collect::<io::Result<_>>()? })
    }

    /// Stores this tile in `top` if that is given, and all else in `deep`. Returns the tree as JSON.
    pub fn store(self, top: Option<&mut Packer>, deep: &mut Packer) -> io::Result<Value> {
        let Self { span, reach, blob, children } = self;
        let address = match top {
            Some(top) => top.add(blob)?,
            None => deep.add(blob)?,
        };
        let children = children.into_iter().map(|child| child.store(None, deep));
        let children = children.collect::<io::Result<Vec<_>>>()?;
        Ok(json!([span.start, span.stop, reach.start, reach.stop, address, children]))
    }
}

/// The number that viewer/data/bars.js calls a bar's style.
fn style(bar: &Bar) -> u64 {
    u64::from(bar.label) << 3 | u64::from(bar.on_path) << 2 | bar.state as u64
}

fn encode_bars(bars: &[Bar]) -> [Column; 6] {
    let [mut lane, mut start, mut length, mut styles, mut id, mut amount] =
        <[Column; 6]>::default();
    for bar in bars {
        lane.push_delta(bar.lane);
        start.push_delta(bar.span.start);
        length.push(bar.span.len().0 as u64);
        styles.push(style(bar));
        id.push_delta(bar.id.0 as i64);
        amount.push_signed(bar.amount);
    }
    [lane, start, length, styles, id, amount]
}

/// Neighbouring columns of one lane that have one style.
struct SummaryBar {
    lane: u32,
    columns: Range<i64>,
    style: u64,
}

/// Sums up bars that are too narrow to see. Those that start in one column of one lane take the
/// style of the longest that runs, and neighbours of one style are joined.
fn encode_summary(bars: &[Bar], span: Span) -> [Column; 4] {
    let scale = COLUMNS as f64 / span.len().as_f64();
    let column = |time: Nanos| ((time - span.start).as_f64() * scale) as i64;
    let runs = |bar: &Bar| bar.state == State::Running;
    let mut summary = Vec::<SummaryBar>::new();
    let cells =
        bars.chunk_by(|a, b| a.lane == b.lane && column(a.span.start) == column(b.span.start));
    for cell in cells {
        let longest = cell.iter().copied().max_by_key(|bar| (runs(bar), bar.span.len()));
        let Some(mut shown) = longest else { continue };
        let ran: Nanos = cell.iter().filter(|bar| runs(bar)).map(|bar| bar.span.len()).sum();
        if runs(&shown) && ran.as_f64() * scale < MIN_SOLID_SHARE {
            shown.state = State::Ready;
        }
        shown.on_path = cell.iter().any(|bar| bar.on_path);
        let (lane, style, start) = (shown.lane, style(&shown), column(cell[0].span.start));
        let end = start.max(column(cell[cell.len() - 1].span.stop) + 1);
        match summary.last_mut() {
            Some(last) if (last.lane, last.style) == (lane, style) && last.columns.end >= start => {
                last.columns = last.columns.start.min(start)..last.columns.end.max(end)
            }
            _ => summary.push(SummaryBar { lane, columns: start..end, style }),
        }
    }
    let [mut lane, mut start, mut length, mut styles] = <[Column; 4]>::default();
    for bar in summary {
        lane.push_delta(bar.lane);
        start.push_delta(bar.columns.start);
        length.push((bar.columns.end - bar.columns.start) as u64);
        styles.push(bar.style);
    }
    [lane, start, length, styles]
}

fn steps_in(counter: &Counter, span: Span) -> usize {
    let before = |time| counter.steps.points().partition_point(|&(from, _)| from < time);
    before(span.stop) - before(span.start)
}

/// Encodes when each step or column starts, its maximum, and its mean in 255ths of that maximum.
fn encode_counter(counter: &Counter, span: Span, is_leaf: bool) -> [Column; 3] {
    let [mut time, mut max, mut mean] = <[Column; 3]>::default();
    let bins = (!is_leaf && steps_in(counter, span) > COLUMNS as usize).then_some(COLUMNS as usize);
    for bin in counter.steps.sampled(span, bins) {
        time.push_delta(bin.span.start);
        max.push_delta(bin.max);
        let part = if bin.max > 0 { 255.0 * bin.mean / bin.max as f64 } else { 255.0 };
        mean.push(part.ceil() as u64);
    }
    [time, max, mean]
}
