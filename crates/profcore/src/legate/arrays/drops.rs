//! Works out which array each discard dropped, from the profile alone.
//!
//! Legate issues a discard for each array that the program drops. The profile has each discard in
//! the program's order, but not its field, and a wrong match blames a leak on the wrong line. Two
//! facts narrow the choice. An array can be dropped only in a [`DeadInterval`] of its field: after
//! its last read, and before the next write. And Legate makes a new field only if no field like it
//! is free, so a new field proves that the others were still held.
//!
//! Among the intervals that are left, Python's habits decide. Each discard in turn takes:
//!
//! 1. a temporary of the statement before it, or else
//! 2. the value that the same line assigned the time before, or else
//! 3. an array that this statement has just read, or else
//! 4. any open interval, as the [`TieBreak`] says.
//!
//! A field is *taken over* when a line first writes it that also makes new fields of that shape.
//! Such a line is unlikely to write in place, so the array before must have had a discard. In step
//! 2 that array goes before any whose field is never used again. Otherwise the first `u = f(u)` in
//! each run of a sweep would seem to drop the result of the run before.
//!
//! For example, after `a = ones(n)`, two rounds of `b = sqrt(a + 1)` leave this in the profile:
//!
//! ```text
//! launch  task   reads  writes  discards after it
//! 0       ones          F1
//! 1       add    F1     F2
//! 2       sqrt   F2     F3      1
//! 3       add    F1     F2
//! 4       sqrt   F2     F4      2
//! ```
//!
//! The first discard cannot be of F1, which is read again, or of F3, which launch 4 would then have
//! reused in place of making F4. So it is of F2. The last two could be of any field. One takes the
//! temporary in F2 by step 1, and the other the old `b` in F3 by step 2. That leaves `a` and the
//! new `b` held. An interval that closes without a discard was a write in place, and ends no array.
//!
//! Several ranks must first agree on a drop, so they discard in batches, up to about 100 writes
//! late (see [`Lag`]). The statement before a discard then says nothing: step 1 takes a temporary
//! of any statement, and steps 2 and 3 are left out.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::iter::from_fn;

use rustc_hash::{FxHashMap, FxHashSet};

use super::fields::Field;
use crate::link::{Launch, LaunchIndex, Program, Role};
use crate::model::Sym;

/// A position that comes after every launch.
const NEVER: LaunchIndex = LaunchIndex(u32::MAX);

/// A part of the program in which nothing needs a field's values.
#[derive(Clone, Copy)]
pub struct DeadInterval {
    /// The field's position in the node's list.
    pub field: usize,
    /// The position, among the field's accesses, of the last one before the interval.
    pub access: usize,
    /// The launch after that access.
    pub opens: LaunchIndex,
    /// The launch that writes the field again.
    pub closes: Option<LaunchIndex>,
    /// The array is proven to be held up to here, so no earlier discard can be of it.
    pub held_until: LaunchIndex,
    last_write: LaunchIndex,
    /// Whether the access before the interval only reads.
    was_read: bool,
    /// If the launch that closes it takes the field over, the first place where it can have been
    /// freed for that: after the last new field, which would otherwise have been this one.
    taken_over_from: Option<LaunchIndex>,
}

/// The source line and the task that wrote an array.
type Writer = (Option<Sym>, Option<u32>);

fn writer(program: &Program, launch: LaunchIndex) -> Writer {
    (program.launch(launch).source, program.launch(launch).task)
}

/// For each region tree and element size, the launches by which Legate had made each new field.
///
/// It numbers a tree's fields as it makes them, so a field was made before any later one was used.
fn new_fields(fields: &[Field]) -> FxHashMap<(u32, Option<u64>), Vec<LaunchIndex>> {
    let mut made: Vec<_> = fields
        .iter()
        .filter_map(|field| Some((field.id?, field.element_size, field.accesses.first()?.launch)))
        .collect();
    made.sort_unstable();
    let mut pools = FxHashMap::<_, Vec<LaunchIndex>>::default();
    for tree in made.chunk_by(|(a, ..), (b, ..)| a.tree == b.tree) {
        let mut made_by = NEVER;
        for &(id, element_size, first_access) in tree.iter().rev() {
            made_by = made_by.min(first_access);
            pools.entry((id.tree, element_size)).or_default().push(made_by);
        }
    }
    pools.values_mut().for_each(|launches| launches.reverse());
    pools
}

/// Every dead interval, by field and then in order. Each field's last interval never closes.
pub fn dead_intervals(program: &Program, fields: &[Field]) -> Vec<DeadInterval> {
    let (new_fields, mut intervals) = (new_fields(fields), Vec::new());
    let in_tree = |field: &Field, launch| Some((field.id?.tree, writer(program, launch)));
    let makers: FxHashSet<_> =
        fields.iter().filter_map(|field| in_tree(field, field.accesses.first()?.launch)).collect();
    let mut lines = FxHashSet::default();
    for (at, field) in fields.iter().enumerate() {
        let made = field.id.and_then(|id| new_fields.get(&(id.tree, field.element_size)));
        let (made, mut last_write) = (made.map_or(&[][..], Vec::as_slice), LaunchIndex::default());
        lines.clear();
        for (position, access) in field.accesses.iter().enumerate() {
            if access.writes {
                last_write = access.launch;
                lines.insert(program.launch(last_write).source);
            }
            let next = field.accesses.get(position + 1);
            if next.is_none_or(|next| next.writes) {
                let (opens, closes) = (access.launch.next(), next.map(|next| next.launch));
                let before = made.partition_point(|&launch| launch < closes.unwrap_or(NEVER));
                let is_taken_over = closes.is_some_and(|next| {
                    !lines.contains(&program.launch(next).source)
                        && in_tree(field, next).is_some_and(|it| makers.contains(&it))
                });
                let after_new_field = made[..before].last().map_or(opens, |launch| launch.next());
                intervals.push(DeadInterval {
                    field: at,
                    access: position,
                    opens,
                    closes,
                    held_until: made[..before].last().map_or(opens, |&launch| launch.max(opens)),
                    last_write,
                    was_read: !access.writes,
                    taken_over_from: is_taken_over.then(|| after_new_field.max(opens)),
                });
            }
        }
    }
    intervals
}

/// Which interval a discard takes when no habit of Python's explains it.
#[derive(Clone, Copy)]
pub enum TieBreak {
    /// It freed the field that is written again soonest.
    FieldReused,
    /// It freed a field that is never written again, and the others were written in place.
    FieldLeft,
}

/// The open intervals, in a queue for each step of the choice. An interval is in several queues,
/// and once it is taken or has closed, each of them skips it when it comes up.
#[derive(Default)]
struct Candidates {
    /// Those whose array was written and last read within one statement.
    temporaries: Vec<usize>,
    taken_over: BinaryHeap<Reverse<(LaunchIndex, usize)>>,
    /// The soonest to close come first, and then the newest. The number is a rank in the order of
    /// opening.
    by_writer: FxHashMap<Writer, BinaryHeap<(Reverse<LaunchIndex>, usize)>>,
    just_read: Vec<usize>,
    closing: BinaryHeap<Reverse<(LaunchIndex, usize)>>,
    never_closing: VecDeque<usize>,
}

impl Candidates {
    /// The last step. In a batch the oldest array is the likeliest, and otherwise the newest.
    fn pop_any(
        &mut self,
        tie_break: TieBreak,
        in_batches: bool,
        is_open: impl Fn(&usize) -> bool,
    ) -> Option<usize> {
        let Self { closing, never_closing, .. } = self;
        let pop = if in_batches { VecDeque::pop_front } else { VecDeque::pop_back };
        let mut reused = || from_fn(|| closing.pop()).map(|Reverse((_, at))| at).find(&is_open);
        let mut left = || from_fn(|| pop(never_closing)).find(&is_open);
        match tie_break {
            TieBreak::FieldReused => reused().or_else(left),
            TieBreak::FieldLeft => left().or_else(reused),
        }
    }
}

/// For each launch, the first launch of its statement, which is a run of launches from one line.
///
/// Fills and copies do not end a statement, since their points are numbered late, among any others.
fn statements(program: &Program) -> Vec<LaunchIndex> {
    let mut current = None;
    let first = |(index, launch): (LaunchIndex, &Launch)| match current {
        Some((source, first)) if source == launch.source => first,
        _ if matches!(launch.role, Role::Fill | Role::Copy) => index,
        _ => current.insert((launch.source, index)).1,
    };
    (0..).map(LaunchIndex).zip(&program.launches).map(first).collect()
}

/// For each of `intervals`, the one of `discards` that falls in it.
pub fn assign(
    program: &Program,
    intervals: &[DeadInterval],
    discards: &[LaunchIndex],
    in_batches: bool,
    tie_break: TieBreak,
) -> Vec<Option<LaunchIndex>> {
    let writer = |launch| writer(program, launch);
    let statements = statements(program);
    let same_statement =
        |a: LaunchIndex, b: LaunchIndex| statements[a.0 as usize] == statements[b.0 as usize];
    let last_access = |at: usize| LaunchIndex(intervals[at].opens.0 - 1);
    let mut order: Vec<_> = (0..intervals.len()).collect();
    order.sort_by_key(|&at| (intervals[at].held_until, intervals[at].last_write));
    let mut launches: Vec<_> =
        (0..intervals.len()).flat_map(|at| [intervals[at].last_write, last_access(at)]).collect();
    launches.sort_unstable();

    let (mut candidates, mut taken) = (Candidates::default(), vec![None; intervals.len()]);
    let taken_over =
        intervals.iter().zip(0..).filter_map(|(it, at)| Some((it.taken_over_from?, at)));
    let mut not_yet_free: BinaryHeap<Reverse<(_, usize)>> = taken_over.map(Reverse).collect();
    let mut unopened = order.iter().copied().enumerate().peekable();
    for &now in discards {
        // Queue the intervals that have opened since the last discard.
        while let Some((rank, at)) = unopened.next_if(|&(_, at)| intervals[at].held_until <= now) {
            let DeadInterval { last_write, was_read, closes, .. } = intervals[at];
            if was_read && same_statement(last_write, last_access(at)) {
                candidates.temporaries.push(at);
            } else if was_read {
                candidates.just_read.push(at);
            }
            let same_writer = candidates.by_writer.entry(writer(last_write)).or_default();
            same_writer.push((Reverse(closes.unwrap_or(NEVER)), rank));
            match closes {
                Some(closes) => candidates.closing.push(Reverse((closes, at))),
                None => candidates.never_closing.push_back(at),
            }
        }
        while let Some(&Reverse((_, at))) = not_yet_free.peek().filter(|next| next.0.0 <= now) {
            not_yet_free.pop();
            candidates.taken_over.extend(intervals[at].closes.map(|closes| Reverse((closes, at))));
        }
        // The discard follows the statement of the latest launch that wrote or last read an array.
        let Some(&latest) = launches[..launches.partition_point(|&at| at < now)].last() else {
            continue;
        };
        let is_open =
            |&at: &usize| taken[at].is_none() && now <= intervals[at].closes.unwrap_or(NEVER);
        let pop_recent = |stack: &mut Vec<usize>| {
            let is_recent = |at| in_batches || same_statement(last_access(at), latest);
            from_fn(|| stack.pop()).find(|at| is_open(at) && is_recent(*at))
        };
        // What the latest launch wrote is the line's new value, which goes back into the queue.
        let mut pop_old_value = |may_stay_unused: bool| {
            let (heap, mut new) = (candidates.by_writer.get_mut(&writer(latest))?, Vec::new());
            let pop = || {
                heap.peek().filter(|(Reverse(closes), _)| may_stay_unused || *closes != NEVER)?;
                heap.pop()
            };
            let mut open = from_fn(pop).filter(|&(_, rank)| is_open(&order[rank]));
            let old = open.find(|&entry @ (_, rank)| {
                let is_new = intervals[order[rank]].last_write == latest;
                new.extend(is_new.then_some(entry));
                !is_new
            });
            heap.extend(new);
            old.map(|(_, rank)| order[rank])
        };
        let mut found = pop_recent(&mut candidates.temporaries);
        if !in_batches {
            let taken_over = from_fn(|| candidates.taken_over.pop());
            found = (found.or_else(|| pop_old_value(false)))
                .or_else(|| taken_over.map(|Reverse((_, at))| at).find(is_open))
                .or_else(|| pop_old_value(true))
                .or_else(|| pop_recent(&mut candidates.just_read));
        }
        if let Some(at) = found.or_else(|| candidates.pop_any(tie_break, in_batches, is_open)) {
            taken[at] = Some(now);
        }
    }
    taken
}

/// On several nodes, how far behind the program its discards may be.
pub struct Lag {
    batches: Vec<LaunchIndex>,
    writes: Vec<LaunchIndex>,
}

impl Lag {
    /// The nodes compare what they have dropped after every 32 arrays, and Legate discards that by
    /// the next time. Another 32 allow for writes in place, which make no array.
    const MAX_WRITES: usize = 96;
    /// Fewer discards in a row may be of a library's own arrays, which need no agreement.
    const MIN_BATCH: usize = 4;

    pub fn new(program: &Program, fields: &[Field]) -> Self {
        let batches =
            program.discards.chunk_by(|a, b| a == b).filter(|batch| batch.len() >= Self::MIN_BATCH);
        let accesses = fields.iter().flat_map(|field| &field.accesses);
        let mut writes: Vec<_> = accesses.filter(|it| it.writes).map(|it| it.launch).collect();
        writes.sort_unstable();
        Self { batches: batches.map(|batch| batch[0]).collect(), writes }
    }

    /// The launch before which every drop has had its discard by `now`. That is 2 batches back, or
    /// [`Self::MAX_WRITES`] writes back if that is later.
    pub fn settled(&self, now: LaunchIndex) -> LaunchIndex {
        let back = |launches: &[LaunchIndex], count| {
            Some(launches[launches.partition_point(|&launch| launch <= now).checked_sub(count)?])
        };
        back(&self.batches, 2).max(back(&self.writes, Self::MAX_WRITES)).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use std::iter::repeat_n;

    use super::*;
    use crate::legate::arrays::fields::FieldAccess;
    use crate::link::FieldId;
    use crate::model::{Bytes, OpId, Span, Strings};

    /// A tree and a field.
    type Id = (u32, u32);

    /// The arrays that are dropped, as (tree, field, last access). A step is a line, the fields
    /// that it reads, the one that it writes, and the number of discards after it.
    fn dropped(steps: &[(u32, &[Id], Id, usize)]) -> Vec<(u32, u32, u32)> {
        let (mut program, mut strings) = (Program::default(), Strings::default());
        let mut fields = std::collections::BTreeMap::<_, Field>::new();
        let (op, span, bytes) = (OpId::new(1).unwrap(), Span::default(), Bytes::ZERO);
        for &(line, reads, written, discards) in steps {
            let (launch, source) = (program.end(), Some(strings.intern(&line.to_string())));
            program.launches.push(Launch { op, role: Role::Task, task: None, source });
            program.discards.extend(repeat_n(launch.next(), discards));
            let accesses = reads.iter().map(|&id| (id, false)).chain([(written, true)]);
            for ((tree, field), writes) in accesses {
                let entry = fields.entry((tree, field)).or_default();
                entry.id = Some(FieldId { tree, field });
                entry.accesses.push(FieldAccess {
                    launch,
                    span,
                    writes,
                    bytes,
                    touched: bytes,
                    is_sure: true,
                });
            }
        }
        let fields: Vec<_> = fields.into_values().collect();
        let intervals = dead_intervals(&program, &fields);
        let taken = assign(&program, &intervals, &program.discards, false, TieBreak::FieldReused);
        let name =
            |it: &DeadInterval| fields[it.field].id.map(|id| (id.tree, id.field, it.opens.0 - 1));
        intervals.iter().zip(taken).filter_map(|(it, discard)| discard.and(name(it))).collect()
    }

    #[test]
    fn the_worked_example_drops_both_temporaries_and_the_old_value() {
        let [f1, f2, f3, f4] = [1, 2, 3, 4].map(|field| (1, field));
        let found = dropped(&[
            (1, &[], f1, 0),
            (2, &[f1], f2, 0),
            (2, &[f2], f3, 1),
            (2, &[f1], f2, 0),
            (2, &[f2], f4, 2),
        ]);
        assert_eq!(found, [(1, 2, 2), (1, 2, 4), (1, 3, 2)]);
    }

    #[test]
    fn a_temporary_goes_before_an_array_that_is_kept() {
        let steps: [(_, &[_], _, _); 3] =
            [(1, &[], (1, 0), 0), (2, &[], (2, 0), 0), (2, &[(1, 0), (2, 0)], (3, 0), 1)];
        assert_eq!(dropped(&steps), [(2, 0, 2)]);
    }

    #[test]
    fn an_assignment_drops_what_its_line_wrote_before() {
        let steps: [(_, &[_], _, _); 3] =
            [(1, &[], (1, 0), 0), (2, &[(1, 0)], (2, 0), 0), (1, &[], (3, 0), 1)];
        assert_eq!(dropped(&steps), [(1, 0, 1)]);
    }

    #[test]
    fn a_run_of_a_sweep_drops_its_first_array_and_not_the_last_result() {
        let run = |tree| {
            let (first, second) = ([(tree, 0)], [(tree, 1)]);
            [(1, None, first[0], 0), (2, Some(first), second[0], 1), (2, Some(second), first[0], 1)]
        };
        let runs = [run(1), run(2)].concat();
        let steps = runs.iter().map(|(line, read, written, discards)| {
            (*line, read.as_ref().map_or(&[][..], |read| read), *written, *discards)
        });
        assert_eq!(dropped(&Vec::from_iter(steps)), [(1, 0, 1), (1, 1, 2), (2, 0, 4), (2, 1, 5)]);
    }

    #[test]
    fn a_write_in_place_after_a_new_field_takes_nothing_over() {
        let [u, f, old_f, temporary] = [(2, 0), (2, 1), (1, 0), (2, 2)];
        let steps: [(_, &[_], _, _); 5] = [
            (2, &[], old_f, 0),
            (1, &[], u, 0),
            (2, &[u], f, 1),
            (3, &[f], temporary, 0),
            (3, &[temporary], u, 1),
        ];
        assert_eq!(dropped(&steps), [(1, 0, 0), (2, 2, 4)]);
    }

    #[test]
    fn a_new_field_proves_that_the_others_like_it_were_held() {
        let steps: [(_, &[_], _, _); 4] =
            [(1, &[], (1, 0), 0), (1, &[], (1, 1), 1), (1, &[], (1, 2), 0), (1, &[], (1, 3), 0)];
        assert_eq!(dropped(&steps), []);
    }
}
