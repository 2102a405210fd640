//! Why each refused allocation was refused: too few free bytes, or none in one piece.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::link::{Block, Failure, Run};
use crate::model::{Bytes, Span, Sym, saturate};

/// Why a request was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    /// The free bytes were too few.
    Capacity,
    /// They were enough, but no hole fits the request.
    Fragmentation,
    /// The log cannot tell, for this reason.
    Unknown(&'static str),
}

impl Cause {
    /// The name used in tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::Capacity => "capacity",
            Self::Fragmentation => "fragmentation",
            Self::Unknown(_) => "unknown",
        }
    }
}

/// What is known of one failure.
#[derive(Clone, Copy, Debug)]
pub struct Refusal {
    /// Why it happened.
    pub cause: Cause,
    /// The bytes of the instances that the log lists.
    pub listed: Bytes,
    /// The largest hole between two of them, if their addresses are known.
    pub largest_hole: Option<Bytes>,
    /// The bytes of the memory below the first of them and above the last.
    pub outside: Option<Bytes>,
}

/// The blocks alive at one failure, kept in order of address with the holes between them.
#[derive(Default)]
struct Space {
    ends: BTreeMap<(i64, usize), i64>,
    holes: BTreeMap<Bytes, i64>,
    bytes: i128,
    unplaced: i64,
}

impl Space {
    fn count_hole(&mut self, from: Option<i64>, to: Option<i64>, change: i64) {
        let Some(size) = to.zip(from).map(|(to, from)| (to - from).max(0)) else { return };
        *self.holes.entry(size).or_default() += change;
        if self.holes[&size] == 0 {
            self.holes.remove(&size);
        }
    }

    /// Adds a block if `change` is 1, and removes it if -1.
    fn change(&mut self, position: usize, block: &Block, change: i64) {
        self.bytes += i128::from(block.size * change);
        let Some(start) = block.address else {
            return self.unplaced += change * i64::from(block.size > 0);
        };
        let (key, end) = ((start, position), start + block.size);
        self.ends.remove(&key);
        let below = self.ends.range(..key).next_back().map(|(_, &end)| end);
        let above = self.ends.range(key..).next().map(|(key, _)| key.0);
        self.count_hole(below, above, -change);
        self.count_hole(below, Some(start), change);
        self.count_hole(Some(end), above, change);
        if change > 0 {
            self.ends.insert(key, end);
        }
    }

    fn judge(&self, failure: &Failure) -> Refusal {
        let used = self
            .ends
            .first_key_value()
            .zip(self.ends.last_key_value())
            .filter(|_| self.unplaced == 0);
        let used = used.map(|((first, _), (_, &end))| Span::new(first.0, end));
        let largest_hole = used.map(|_| self.holes.last_key_value().map_or(0, |(&size, _)| size));
        let outside =
            used.zip(failure.capacity).map(|(used, capacity)| (capacity - used.len()).max(0));
        // The outside bytes lie at two ends. Addresses that were handed out earlier show some at each.
        let at_one_end = used.zip(outside).map(|(used, outside)| {
            let known = failure.extent.unwrap_or(used).hull(used);
            outside - (used.start - known.start).min(known.stop - used.stop).min(outside)
        });
        let listed = saturate(self.bytes);
        let held = failure.held.max((listed > 0).then_some(listed));
        let cause = match (failure.requested, failure.capacity, held) {
            _ if failure.reason.is_some()
                && failure
                    .capacity
                    .zip(failure.requested)
                    .is_none_or(|(capacity, request)| request <= capacity) =>
            {
                Cause::Unknown("")
            }
            (Some(request), Some(capacity), held)
                if capacity - held.unwrap_or(0) < request + capacity / 100 =>
            {
                Cause::Capacity
            }
            (None, ..) => Cause::Unknown("the size of the request is not in the text"),
            (_, None, _) if failure.is_rmm => {
                Cause::Unknown("RMM does not log its limit. Pass it with `--capacity`")
            }
            (_, None, _) | (.., None) => {
                Cause::Unknown("the text ends before it says how much was in use")
            }
            (Some(request), ..) => match largest_hole.max(at_one_end) {
                Some(room) if room < request => Cause::Fragmentation,
                _ if failure.held.is_none_or(|held| held > listed) => {
                    Cause::Unknown("enough bytes were free, but the list of instances is cut short")
                }
                None if listed > 0 => Cause::Unknown(
                    "enough bytes seem free, and the text has no addresses to show holes (Legate prints them from 26.01 on). Task pools and futures also take space unlisted",
                ),
                _ => Cause::Unknown(
                    "the listed addresses may leave room for it, so something unlisted, such as a task's pool or another process, may hold that",
                ),
            },
        };
        Refusal { cause, listed, largest_hole, outside }
    }
}

/// The verdict on each of the run's failures.
pub(super) fn explain(run: &Run) -> Vec<Refusal> {
    let edges = |(at, block): (usize, &Block)| {
        [(block.failures.start, 1, at), (block.failures.end, -1, at)]
    };
    let mut changes: Vec<_> = run.blocks.iter().enumerate().flat_map(edges).collect();
    changes.sort_unstable();
    let (mut changes, mut space) = (changes.into_iter().peekable(), Space::default());
    let judge = |(position, failure)| {
        while let Some((_, change, at)) = changes.next_if(|change| change.0 <= position) {
            space.change(at, &run.blocks[at], change);
        }
        space.judge(failure)
    };
    run.failures.iter().enumerate().map(judge).collect()
}

/// Who holds `blocks`, the largest first, each with its number of blocks and their bytes.
pub fn block_holders<'a>(
    run: &Run,
    blocks: impl IntoIterator<Item = &'a Block>,
) -> Vec<(Option<Sym>, u64, Bytes)> {
    let mut found = FxHashMap::<_, (u64, Bytes)>::default();
    for block in blocks {
        let (count, bytes) = found.entry(block.holder.or(block.created)).or_default();
        (*count, *bytes) = (*count + 1, bytes.saturating_add(block.size));
    }
    let mut found: Vec<_> =
        found.into_iter().map(|(holder, (count, bytes))| (holder, count, bytes)).collect();
    found.sort_by_key(|&(holder, _, bytes)| (-bytes, run.strings.get(holder)));
    found
}

/// For each memory and cause, the first failure with the blocks in its way, and how many there are.
pub fn distinct_failures<'a>(
    run: &'a Run,
    refusals: &[Refusal],
) -> Vec<(usize, u64, Vec<&'a Block>)> {
    let mut found = FxHashMap::<_, (usize, u64)>::default();
    for (at, (failure, refusal)) in run.failures.iter().zip(refusals).enumerate() {
        let entry = found
            .entry((failure.memory_id, failure.memory_name, refusal.cause.name()))
            .or_insert((at, 0));
        entry.1 += 1;
    }
    let mut found: Vec<_> =
        found.into_values().map(|(at, count)| (at, count, Vec::new())).collect();
    found.sort_unstable_by_key(|&(at, ..)| at);
    for block in &run.blocks {
        let first = found.partition_point(|row| row.0 < block.failures.start);
        found[first..]
            .iter_mut()
            .take_while(|row| row.0 < block.failures.end)
            .for_each(|row| row.2.push(block));
    }
    found
}
