//! Cuts a group's bars and strips into a tree of tiles, each finer than its parent.
//!
//! A bar is stored once, exactly: in the first tile in which it is wide enough to see, or else in
//! a leaf. A tile with children also has a picture of their bars in [`COLUMNS`] columns, and each
//! strip's maximum and mean in each. So a coarse tile drops no busy moment and no peak.

use std::io;
use std::ops::Range;

use rayon::prelude::*;
use serde_json::{Value, json};

use super::groups::{Bar, Counter, State};
use super::pack::{Column, Packer, blob};
use crate::model::{Bins, Nanos, Span};

pub const COLUMNS: i64 = 2048;
/// The most bars and steps in a leaf.
const LEAF: usize = 16_000;
/// Or this many for each strip, if that is more. Every tile lists every strip, so with thousands of
/// processes and leaves of a fixed size, the tiles would grow as the square of their number.
const LEAF_PER_STRIP: usize = 32;
const MAX_CHILDREN: usize = 16;

pub struct Tile {
    span: Span,
    /// Its bars start in `span`, but for the window's first and last, and all lie in this.
    reach: Span,
    blob: String,
    children: Vec<Tile>,
}

fn look(bar: &Bar) -> u64 {
    u64::from(bar.label) << 3 | u64::from(bar.on_path) << 2 | bar.state as u64
}

fn exact(bars: &[Bar]) -> [Column; 6] {
    let [mut lane, mut start, mut length, mut looks, mut id, mut amount] = <[Column; 6]>::default();
    for bar in bars {
        lane.push_step(bar.lane);
        start.push_step(bar.span.start);
        length.push(bar.span.len().0 as u64);
        looks.push(look(bar));
        id.push_step(bar.id.0 as i64);
        amount.push_signed(bar.amount);
    }
    [lane, start, length, looks, id, amount]
}

/// Each column of a lane takes the look of its longest running bar, paler if mostly idle.
fn picture(bars: &[Bar], span: Span) -> [Column; 4] {
    let scale = COLUMNS as f64 / span.len().as_f64();
    let column = |time: Nanos| ((time - span.start).as_f64() * scale) as i64;
    let mut runs = Vec::<(u32, Range<i64>, u64)>::new();
    for cell in
        bars.chunk_by(|a, b| a.lane == b.lane && column(a.span.start) == column(b.span.start))
    {
        let Some(&longest) =
            cell.iter().max_by_key(|bar| (bar.state == State::Running, bar.span.len()))
        else {
            continue;
        };
        let ran: Nanos =
            cell.iter().filter(|bar| bar.state == State::Running).map(|bar| bar.span.len()).sum();
        let is_sparse = longest.state == State::Running && (ran.as_f64() * scale) < 0.25;
        let look = look(&Bar {
            state: if is_sparse { State::Ready } else { longest.state },
            on_path: cell.iter().any(|bar| bar.on_path),
            ..longest
        });
        let first = column(cell[0].span.start);
        let columns = first..first.max(column(cell[cell.len() - 1].span.stop) + 1);
        match runs.last_mut() {
            Some(last)
                if (last.0, last.2) == (longest.lane, look) && last.1.end >= columns.start =>
            {
                last.1 = last.1.start.min(columns.start)..last.1.end.max(columns.end)
            }
            _ => runs.push((longest.lane, columns, look)),
        }
    }
    let [mut lanes, mut start, mut length, mut looks] = <[Column; 4]>::default();
    for (lane, columns, look) in runs {
        lanes.push_step(lane);
        start.push_step(columns.start);
        length.push((columns.end - columns.start) as u64);
        looks.push(look);
    }
    [lanes, start, length, looks]
}

fn steps_in(strip: &Counter, span: Span) -> usize {
    let before = |time| strip.steps.points().partition_point(|point| point.0 < time);
    before(span.stop) - before(span.start)
}

/// From each time on, the maximum, and the mean in 255ths of it.
fn levels(strip: &Counter, span: Span, is_leaf: bool) -> [Column; 3] {
    let [mut time, mut max, mut mean] = <[Column; 3]>::default();
    let bins = (!is_leaf && steps_in(strip, span) > COLUMNS as usize).then_some(COLUMNS as usize);
    for bin in strip.steps.sampled(span, bins) {
        time.push_step(bin.span.start);
        max.push_step(bin.max);
        mean.push(if bin.max > 0 {
            (255.0 * bin.mean / bin.max as f64).ceil() as u64
        } else {
            255
        });
    }
    [time, max, mean]
}

impl Tile {
    /// The tree over `span`. `bars` must be in order of lane, and then of time.
    pub fn new(span: Span, mut bars: Vec<Bar>, strips: &[Counter]) -> io::Result<Self> {
        let reach = bars.iter().fold(span, |reach, bar| reach.hull(bar.span));
        let is_narrow = |bar: &Bar| bar.span.len() < span.len() / (COLUMNS / 2);
        let weight = bars.iter().filter(|bar| is_narrow(bar)).count()
            + strips.iter().map(|strip| steps_in(strip, span)).sum::<usize>();
        let leaf = LEAF.max(LEAF_PER_STRIP * strips.len());
        let is_leaf = weight <= leaf || span.len() <= Nanos(COLUMNS);
        let wide: Vec<_> = bars.extract_if(.., |bar| is_leaf || !is_narrow(bar)).collect();

        let mut columns = Vec::from(exact(&wide));
        columns.extend(picture(&bars, span));
        columns.extend(strips.iter().flat_map(|strip| levels(strip, span, is_leaf)));
        let blob = blob(&Value::Null, &columns)?;
        drop((wide, columns));

        let count = if is_leaf { 0 } else { (2 * weight / leaf).clamp(4, MAX_CHILDREN) };
        let mut parts: Vec<_> =
            Bins::new(span, count).iter().map(|part| (part, Vec::new())).collect();
        for bar in bars {
            let at = parts[1..].partition_point(|part| part.0.start <= bar.span.start);
            parts[at].1.push(bar);
        }
        let children = parts
            .into_par_iter()
            .map(|(part, bars)| Self::new(part, bars, strips))
            .collect::<io::Result<_>>()?;
        Ok(Self { span, reach, blob, children })
    }

    /// Stores the root with what a first view needs and the rest elsewhere, and returns the tree
    /// as `[start, stop, first, last, address, children]`.
    pub fn store(self, root: Option<&mut Packer>, rest: &mut Packer) -> io::Result<Value> {
        let address = match root {
            Some(root) => root.add(self.blob)?,
            None => rest.add(self.blob)?,
        };
        let children = self
            .children
            .into_iter()
            .map(|child| child.store(None, rest))
            .collect::<io::Result<Vec<_>>>()?;
        Ok(json!([
            self.span.start,
            self.span.stop,
            self.reach.start,
            self.reach.stop,
            address,
            children
        ]))
    }
}
