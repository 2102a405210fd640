//! Which array each discard dropped, where only the profile tells.
//!
//! Legate issues a discard for each array that the program drops, and the profile does not say for
//! which. But an array can be dropped only in a [`Gap`]: after its last read, and before its field
//! is written again. Each discard goes to the likeliest gap that is open.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::fields::Field;
use crate::link::{LaunchIndex, Program};
use crate::model::Sym;

/// What wrote an array: a line and a task.
type Site = (Option<Sym>, Option<u32>);

/// A stretch in which a field's values are not needed.
#[derive(Clone, Copy, Debug)]
pub struct Gap {
    /// The field's position.
    pub field: usize,
    /// The touch before it.
    pub touch: usize,
    /// The place after that touch.
    pub opens: LaunchIndex,
    /// Where the field is written again.
    pub closes: Option<LaunchIndex>,
    /// No discard before this can be its array's.
    pub held_until: LaunchIndex,
    /// The last write before it.
    pub written: LaunchIndex,
    /// Whether the touch before it only reads.
    pub was_read: bool,
}

/// For each field, the places at which Legate is known to have had none to spare that is like it.
///
/// It makes a field only if none of that tree and element size is free, and numbers them in order.
fn shortages(fields: &[Field]) -> FxHashMap<(u32, Option<u64>), Vec<LaunchIndex>> {
    let mut made: Vec<_> = fields
        .iter()
        .filter_map(|field| Some((field.id?, field.element, field.touches.first()?.tick)))
        .collect();
    made.sort_unstable();
    let mut pools = FxHashMap::<_, Vec<LaunchIndex>>::default();
    for tree in made.chunk_by(|a, b| a.0.tree == b.0.tree) {
        let mut by = LaunchIndex(u32::MAX);
        for &(id, element, first_touch) in tree.iter().rev() {
            by = by.min(first_touch);
            pools.entry((id.tree, element)).or_default().push(by);
        }
    }
    pools.values_mut().for_each(|ticks| ticks.reverse());
    pools
}

/// Every gap, by field and then in order.
pub fn gaps(fields: &[Field]) -> Vec<Gap> {
    let (shortages, mut gaps) = (shortages(fields), Vec::new());
    for (at, field) in fields.iter().enumerate() {
        let pool = field.id.and_then(|id| shortages.get(&(id.tree, field.element)));
        let (pool, mut written) = (pool.map_or(&[][..], Vec::as_slice), LaunchIndex::default());
        for (position, touch) in field.touches.iter().enumerate() {
            written = if touch.writes { touch.tick } else { written };
            let next = field.touches.get(position + 1);
            if next.is_none_or(|next| next.writes) {
                let (opens, closes) = (touch.tick.next(), next.map(|next| next.tick));
                let before =
                    pool.partition_point(|&tick| closes.is_none_or(|closes| tick < closes));
                let held_until = pool[..before].last().map_or(opens, |&tick| tick.max(opens));
                gaps.push(Gap {
                    field: at,
                    touch: position,
                    opens,
                    closes,
                    held_until,
                    written,
                    was_read: !touch.writes,
                });
            }
        }
    }
    gaps
}

/// What to believe of a discard that follows neither an expression nor an assignment.
#[derive(Clone, Copy, PartialEq)]
pub enum Doubt {
    /// It freed a field that is written again.
    FieldReused,
    /// It freed one that never is, and the other was overwritten in place.
    FieldLeft,
}

/// The gaps that are open, in each order in which they are tried. One that is taken or has closed
/// is dropped when it comes up.
#[derive(Default)]
struct Open {
    /// Written and last read within one statement.
    temporaries: Vec<usize>,
    /// Those that close soonest first, and then the newest.
    by_site: FxHashMap<Site, BinaryHeap<(Reverse<LaunchIndex>, usize)>>,
    just_read: Vec<usize>,
    closing: BinaryHeap<Reverse<(LaunchIndex, usize)>>,
    /// Those that never close.
    last: std::collections::VecDeque<usize>,
}

/// For each of `gaps`, the one of `discards` that falls in it.
///
/// Discards come `in_batches` on several nodes, long after the drops, so that their places say little.
pub fn assign(
    program: &Program,
    gaps: &[Gap],
    discards: &[LaunchIndex],
    in_batches: bool,
    doubt: Doubt,
) -> Vec<Option<usize>> {
    let site = |tick| (program.launch(tick).source, program.launch(tick).task);
    let mut statements = Vec::with_capacity(program.launches.len());
    for run in program.launches.chunk_by(|a, b| a.source == b.source) {
        statements.extend(std::iter::repeat_n(LaunchIndex(statements.len() as u32), run.len()));
    }
    let statement = |tick: LaunchIndex| statements[tick.0 as usize];
    let touched = |gap: &Gap| LaunchIndex(gap.opens.0 - 1);
    let mut order: Vec<_> = (0..gaps.len()).collect();
    order.sort_by_key(|&at| (gaps[at].held_until, gaps[at].written));
    let mut launches: Vec<_> = gaps.iter().flat_map(|gap| [gap.written, touched(gap)]).collect();
    launches.sort_unstable();

    let (mut open, mut taken, mut next) = (Open::default(), vec![None; gaps.len()], 0);
    for (number, &now) in discards.iter().enumerate() {
        while let Some(&at) = order.get(next).filter(|&&at| gaps[at].held_until <= now) {
            let gap = &gaps[at];
            if gap.was_read && statement(gap.written) == statement(touched(gap)) {
                open.temporaries.push(at);
            } else if gap.was_read {
                open.just_read.push(at);
            }
            open.by_site
                .entry(site(gap.written))
                .or_default()
                .push((Reverse(gap.closes.unwrap_or(LaunchIndex(u32::MAX))), next));
            match gap.closes {
                Some(closes) => open.closing.push(Reverse((closes, at))),
                None => open.last.push_back(at),
            }
            next += 1;
        }
        let Some(&latest) = launches[..launches.partition_point(|&tick| tick < now)].last() else {
            continue;
        };
        let is_free = |at: &usize| {
            taken[*at].is_none() && gaps[*at].closes.is_none_or(|closes| now <= closes)
        };
        let is_recent =
            |at: &usize| in_batches || statement(touched(&gaps[*at])) == statement(latest);
        let newest = |stack: &mut Vec<usize>| {
            std::iter::from_fn(|| stack.pop()).find(|at| is_free(at) && is_recent(at))
        };
        // `x = ...` drops what the same line assigned the time before.
        let mut replaced = || {
            let (heap, mut new) = (open.by_site.get_mut(&site(latest))?, Vec::new());
            let mut free =
                std::iter::from_fn(|| heap.pop()).filter(|entry| is_free(&order[entry.1]));
            let found = free.find(|&entry| {
                let is_new = gaps[order[entry.1]].written == latest;
                new.extend(is_new.then_some(entry));
                !is_new
            });
            heap.extend(new);
            Some(order[found?.1])
        };
        let mut found = newest(&mut open.temporaries);
        if !in_batches {
            found = found.or_else(&mut replaced).or_else(|| newest(&mut open.just_read));
        }
        let mut reused =
            || std::iter::from_fn(|| open.closing.pop()).map(|entry| entry.0.1).find(is_free);
        let mut left = || {
            std::iter::from_fn(|| {
                if in_batches { open.last.pop_front() } else { open.last.pop_back() }
            })
            .find(is_free)
        };
        let found = found.or_else(|| match doubt {
            Doubt::FieldReused => reused().or_else(left),
            Doubt::FieldLeft => left().or_else(reused),
        });
        found.into_iter().for_each(|at| taken[at] = Some(number));
    }
    taken
}

/// On several nodes, how far behind the program its discards may be.
pub struct Lag {
    batches: Vec<LaunchIndex>,
    writes: Vec<LaunchIndex>,
}

impl Lag {
    /// Legate asks the nodes what they have dropped after every 32 arrays, and discards that by the
    /// next time. A third more allows for writes in place, which make no array.
    const WRITES: usize = 96;
    /// Fewer discards in a row may be of a library's own arrays, which need no agreement.
    const BATCH: usize = 4;

    pub fn new(program: &Program, fields: &[Field]) -> Self {
        let batches =
            program.discards.chunk_by(|a, b| a == b).filter(|run| run.len() >= Self::BATCH);
        let touches = fields.iter().flat_map(|field| &field.touches);
        let mut writes: Vec<_> =
            touches.filter(|touch| touch.writes).map(|touch| touch.tick).collect();
        writes.sort_unstable();
        Self { batches: batches.map(|run| run[0]).collect(), writes }
    }

    /// The place before which every drop has had its discard by `now`.
    pub fn settled(&self, now: LaunchIndex) -> LaunchIndex {
        let back = |ticks: &[LaunchIndex], count| {
            Some(ticks[ticks.partition_point(|&tick| tick <= now).checked_sub(count)?])
        };
        back(&self.batches, 2).max(back(&self.writes, Self::WRITES)).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::legate::arrays::fields::Touch;
    use crate::link::{FieldId, Launch, Role};
    use crate::model::{OpId, Span, Strings};

    /// A tree and a field.
    type Id = (u32, u32);

    /// The arrays that are dropped, as (tree, field, last touch). A step is a line, the fields that it
    /// reads, the one that it writes, and the number of discards after it.
    fn dropped(steps: &[(u32, &[Id], Id, usize)]) -> Vec<(u32, u32, u32)> {
        let (mut program, mut strings) = (Program::default(), Strings::default());
        let mut fields = std::collections::BTreeMap::<_, Field>::new();
        for &(line, reads, written, discards) in steps {
            let (tick, source) = (program.end(), Some(strings.intern(&line.to_string())));
            program.launches.push(Launch {
                op: OpId::new(1).unwrap(),
                role: Role::Task,
                task: None,
                source,
            });
            program.discards.extend(std::iter::repeat_n(tick.next(), discards));
            for (&(tree, field), writes) in
                reads.iter().map(|id| (id, false)).chain([(&written, true)])
            {
                let entry = fields.entry((tree, field)).or_default();
                entry.id = Some(FieldId { tree, field });
                entry.touches.push(Touch {
                    tick,
                    span: Span::default(),
                    writes,
                    bytes: Default::default(),
                    sure: true,
                });
            }
        }
        let fields: Vec<_> = fields.into_values().collect();
        let gaps = gaps(&fields);
        let taken = assign(&program, &gaps, &program.discards, false, Doubt::FieldReused);
        let name = |gap: &Gap| fields[gap.field].id.map(|id| (id.tree, id.field, gap.opens.0 - 1));
        gaps.iter().zip(taken).filter_map(|(gap, discard)| discard.and(name(gap))).collect()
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
    fn a_new_field_proves_that_the_others_like_it_were_held() {
        let steps: [(_, &[_], _, _); 4] =
            [(1, &[], (1, 0), 0), (1, &[], (1, 1), 1), (1, &[], (1, 2), 0), (1, &[], (1, 3), 0)];
        assert_eq!(dropped(&steps), []);
    }
}
