//! Decides why each allocation failed: too few free bytes, or none in one piece.
//!
//! Most messages state a cause or nothing. Legate's report and RMM's log list the blocks that were
//! alive, and those are laid out by address. If the free bytes are enough, the cause is
//! fragmentation only where the addresses prove that no hole fits. For example, a memory of 100
//! bytes with blocks at 1..21, 41..61 and 76..96 has 40 free: holes of 20 and 15, and 5 outside the
//! blocks. A request for 30 fails by fragmentation, and one for 10 has an unknown cause. A
//! memory that is nearly full, nearly empty or capped is never called fragmented.
//!
//! RMM's log can have many failures among many blocks, so one [`AddressSpace`] is updated from each
//! failure to the next.

use std::collections::BTreeMap;

use super::PARAMETERS;
use crate::link::{Block, Failure, Run};
use crate::model::{Bytes, FailureIndex, List, ReportedCause, Reporter, Software, saturate};

/// Why a request failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The free bytes were too few.
    Capacity,
    /// They were enough, but no hole fits the request.
    Fragmentation,
    /// The text gives a reason of its own, which is neither.
    Reported(&'static str),
    /// The log cannot tell, for this reason.
    Unknown(&'static str),
}

impl Cause {
    /// The memory refused a request that it had plenty of room for.
    pub const WITH_ROOM: Self = Self::Unknown("by these figures there was room for the request");

    /// The name used in tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::Capacity => "capacity",
            Self::Fragmentation => "fragmentation",
            Self::Reported(_) | Self::Unknown(_) => "unknown",
        }
    }
}

/// What is known of one failure.
#[derive(Clone, Copy, Debug)]
pub struct Diagnosis {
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
struct AddressSpace {
    /// Where each block ends, by its start and its position in the run's list.
    ends: BTreeMap<(Bytes, usize), Bytes>,
    /// How many holes there are of each size.
    holes: BTreeMap<Bytes, i64>,
    bytes: i128,
    /// How many blocks have no address.
    unplaced: i64,
}

impl AddressSpace {
    fn count_hole(&mut self, from: Option<Bytes>, to: Option<Bytes>, change: i64) {
        let Some(size) = to.zip(from).map(|(to, from)| (to - from).max(Bytes::ZERO)) else {
            return;
        };
        *self.holes.entry(size).or_default() += change;
        if self.holes[&size] == 0 {
            self.holes.remove(&size);
        }
    }

    /// Adds a block if `change` is 1, and removes it if -1.
    fn change(&mut self, position: usize, block: &Block, change: i64) {
        self.bytes += i128::from(block.size * change);
        let Some(start) = block.address else {
            return self.unplaced += change * i64::from(block.size > Bytes::ZERO);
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

    fn diagnose(&self, failure: &Failure) -> Diagnosis {
        let (first, last) = (self.ends.keys().next(), self.ends.values().next_back());
        let used = first.zip(last).filter(|_| self.unplaced == 0);
        let used = used.map(|(&(low, _), &high)| (low, high.max(low)));
        let largest_hole = used.map(|_| self.holes.keys().next_back().copied().unwrap_or_default());
        let outside = used
            .zip(failure.capacity)
            .map(|((low, high), capacity)| (capacity - (high - low)).max(Bytes::ZERO));
        // The outside bytes lie at two ends. Addresses that were handed out earlier show some at
        // each.
        let at_one_end = used.zip(outside).map(|((low, high), outside)| {
            let known = failure.addresses.clone().unwrap_or(low..high);
            outside - (low - known.start).min(known.end - high).clamp(Bytes::ZERO, outside)
        });
        let listed = Bytes(saturate(self.bytes));
        let cause = cause_from_message(failure, listed)
            .unwrap_or_else(|| cause_from_blocks(failure, listed, largest_hole.max(at_one_end)));
        Diagnosis { cause, listed, largest_hole, outside }
    }
}

/// The cause of a failure in a memory that had enough bytes free, and this many `in_use`.
fn in_pieces(failure: &Failure, in_use: Option<Bytes>) -> Cause {
    match failure.capacity.zip(in_use) {
        Some((all, in_use)) if in_use >= PARAMETERS.full_share.of(all) => Cause::Capacity,
        Some((all, in_use)) if in_use < PARAMETERS.nearly_empty_share.of(all) => Cause::WITH_ROOM,
        _ => Cause::Fragmentation,
    }
}

/// The cause of a failure outside Legion whose report says that `free` bytes were free.
fn cause_from_free(failure: &Failure, request: Bytes, free: Bytes) -> Cause {
    // Only what is in the reporter's cache can be in pieces, since the driver maps pages.
    let needs_cache = request > free - failure.spare.unwrap_or_default();
    match in_pieces(failure, failure.capacity.map(|all| all - free)) {
        _ if request > free => Cause::Capacity,
        Cause::Fragmentation if !needs_cache => Cause::WITH_ROOM,
        cause => cause,
    }
}

/// The cause of a failure whose blocks have `listed` bytes, and leave at most `room` in one piece.
fn cause_from_blocks(failure: &Failure, listed: Bytes, room: Option<Bytes>) -> Cause {
    let Some(request) = failure.requested else {
        return Cause::Unknown("the size of the request is not in the text");
    };
    let held = failure.held.max((listed > Bytes::ZERO).then_some(listed));
    let is_too_full = |all| all - held.unwrap_or_default() < request + PARAMETERS.alignment.of(all);
    if failure.capacity.is_some_and(is_too_full) {
        Cause::Capacity
    } else if failure.capacity.is_none() && failure.reporter == Reporter::RmmLog {
        Cause::Unknown("RMM does not log its limit, and `--capacity` was not given")
    } else if failure.capacity.is_none() || held.is_none() {
        Cause::Unknown("the text ends before it says how much was in use")
    } else if room.is_some_and(|room| room < request) {
        in_pieces(failure, held)
    } else if failure.held.is_none_or(|held| held > listed) {
        Cause::Unknown("enough bytes were free, but the list of instances is cut short")
    } else if failure.reported_cause == Some(ReportedCause::EagerIncluded) {
        Cause::Reported("That capacity includes Legion's eager pool, which arrays cannot use")
    } else if room.is_none() && listed > Bytes::ZERO {
        Cause::Unknown(
            "enough bytes seem free, and the text has no addresses to show holes (Legate prints them from 26.01 on). Task pools and futures also take space unlisted",
        )
    } else {
        Cause::Unknown(
            "the listed addresses may leave room for it, so something unlisted, such as a task's pool or another process, may hold that",
        )
    }
}

/// The cause of a failure whose report gives no addresses, by its words and its few numbers.
fn cause_from_message(failure: &Failure, listed: Bytes) -> Option<Cause> {
    use ReportedCause::*;
    let exceeds = |room: Option<Bytes>| Some(failure.requested? > room?);
    Some(match (failure.reported_cause, failure.reporter) {
        (_, Reporter::Legate | Reporter::RmmLog) => return None,
        _ if exceeds(failure.capacity) == Some(true) => Cause::Capacity,
        (Some(Full | Limit | VirtualLimit), _) | (_, Reporter::Realm) => Cause::Capacity,
        (Some(PoolFragmented), _) => Cause::Fragmentation,
        (Some(Fragmented), _) => {
            in_pieces(failure, failure.capacity.zip(failure.free).map(|(all, free)| all - free))
        }
        (Some(BoundTooLow), _) => {
            Cause::Reported("The task's own pool was too small, whatever the memory had free")
        }
        (Some(NoPool), _) => {
            Cause::Reported("The task had reserved no pool there, whatever the memory had free")
        }
        (Some(EagerFull), _) => Cause::Reported(
            "Legion's eager pool, a fixed share of that memory, was full, and the message gives neither its size nor what held it",
        ),
        (_, Reporter::PyTorch | Reporter::Cuda) if exceeds(failure.free).is_some() => {
            cause_from_free(failure, failure.requested?, failure.free?)
        }
        _ if failure.software == Software::Xla && listed > Bytes::ZERO => {
            Cause::Reported("The compiled function needs all its buffers at once")
        }
        _ if failure.is_bare_assertion() => Cause::Reported(
            "Its message with the sizes goes to standard output, and is not in these files",
        ),
        (_, Reporter::LegateAbort) => {
            Cause::Unknown("its report is on standard output, and this text has only the abort")
        }
        (_, Reporter::Mapper) => Cause::Unknown("this mapper does not say what held the memory"),
        _ => Cause::Unknown("the message does not say what held the memory"),
    })
}

/// Why each of the run's failures happened.
pub fn diagnose(run: &Run) -> List<FailureIndex, Diagnosis> {
    let edges = |(at, block): (usize, &Block)| {
        [(block.failures.start, 1, at), (block.failures.end, -1, at)]
    };
    let mut changes: Vec<_> = run.failures.blocks.iter().enumerate().flat_map(edges).collect();
    changes.sort_unstable();
    let (mut changes, mut space) = (changes.into_iter().peekable(), AddressSpace::default());
    let diagnose = |(position, failure)| {
        while let Some((_, change, at)) = changes.next_if(|&(from, ..)| from <= position) {
            space.change(at, &run.failures.blocks[at], change);
        }
        space.diagnose(failure)
    };
    run.failures.all.entries().map(diagnose).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Strings;

    /// A request to a memory of 100 bytes that holds blocks, each as its address and size.
    fn diagnosis(request: i64, blocks: &[(i64, i64)]) -> Diagnosis {
        let (mut space, name) = (AddressSpace::default(), Strings::default().intern("memory"));
        for (at, &(address, size)) in blocks.iter().enumerate() {
            let failures = FailureIndex::from(0)..FailureIndex::from(1);
            let (address, size) = (Some(Bytes(address)), Bytes(size));
            let (instance, holder, created, store) = (None, None, None, None);
            space.change(
                at,
                &Block { failures, instance, address, size, holder, created, stack: None, store },
                1,
            );
        }
        space.diagnose(&Failure {
            memory: None,
            memory_id: None,
            memory_name: name,
            node: None,
            kind: None,
            file: name,
            line: 1,
            time: None,
            requested: Some(Bytes(request)),
            held: Some(Bytes(blocks.iter().map(|block| block.1).sum())),
            capacity: Some(Bytes(100)),
            task: None,
            source: None,
            stack: None,
            reported_cause: None,
            free: None,
            flag: None,
            host: None,
            op: None,
            addresses: None,
            reporter: Reporter::Legate,
            software: Software::Other,
            spare: None,
        })
    }

    #[test]
    fn too_few_free_bytes_are_capacity() {
        assert_eq!(diagnosis(30, &[(1, 40), (41, 40)]).cause, Cause::Capacity);
    }

    #[test]
    fn enough_bytes_in_small_holes_are_fragmentation() {
        let found = diagnosis(30, &[(1, 20), (41, 20), (76, 20)]);
        assert_eq!((found.cause, found.largest_hole), (Cause::Fragmentation, Some(Bytes(20))));
    }

    #[test]
    fn a_memory_that_is_nearly_full_or_nearly_empty_is_not_fragmented() {
        assert_eq!(diagnosis(2, &[(1, 32), (34, 32), (67, 33)]).cause, Cause::Capacity);
        assert_eq!(diagnosis(60, &[(1, 1), (50, 1), (98, 1)]).cause, Cause::WITH_ROOM);
    }

    #[test]
    fn a_hole_that_fits_leaves_the_cause_unknown() {
        assert!(matches!(diagnosis(10, &[(1, 20), (76, 20)]).cause, Cause::Unknown(_)));
    }
}
