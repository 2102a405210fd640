//! An index space is logged as points and rectangles. This finds the box around them.

use rustc_hash::FxHashMap;

use crate::link::LegionLog;
use crate::storage::records::{Geometry, Shape, SpaceId};

/// The lowest and the highest coordinate in each dimension.
pub type BoundingBox = Vec<(i64, i64)>;

pub fn bounding_boxes<'a>(
    logs: impl Iterator<Item = &'a LegionLog>,
) -> FxHashMap<SpaceId, BoundingBox> {
    let mut boxes = FxHashMap::<_, BoundingBox>::default();
    for log in logs {
        for (row, space) in log.rows::<Geometry>().filter_map(|row| Some((row, row.unique_id?))) {
            let lows = log.coordinates(row.rem);
            let highs = &lows[if row.record == Shape::Rectangle { lows.len() / 2 } else { 0 }..];
            let sides = lows.iter().copied().zip(highs.iter().copied()).take(row.dim as usize);
            let known = boxes.entry(space).or_insert_with(|| sides.clone().collect());
            for ((min, max), (low, high)) in known.iter_mut().zip(sides) {
                (*min, *max) = (low.min(*min), high.max(*max));
            }
        }
    }
    boxes
}
