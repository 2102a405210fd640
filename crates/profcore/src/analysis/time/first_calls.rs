//! Finds the warm-up of tasks: the time that a first call spends loading or compiling its code.
//!
//! A log does not mark that time, so a task's first execution on each processor is compared with
//! its later ones. If they take 300, 10 and 10 ms, the first has 290 ms of warm-up. One task can
//! serve many operations, each with code of its own, so each line's first execution is compared
//! too.
//!
//! If a task's first line runs it only once, that execution may be doing real work, and nothing
//! tells how much. So it has warm-up only if all of it can be: it is one of the array library's
//! tasks, it took about as long as other first calls lost, and it had too little data to compute
//! for so long.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::link::{LinkedNode, Work, WorkKind};
use crate::model::{Bytes, Nanos, OpId, Percent, ProcId, Sym, parameters};

parameters! {
    /// A first call that exceeds the typical time by less than this is within the noise.
    min_warm_up: Nanos = Nanos::millis(2),
    /// A task's typical time is one that this share of its later executions do not exceed. The
    /// median would be too low, since one line can launch both large and small tasks.
    typical_percentile: Percent = Percent(90),
    /// A task's first execution on a processor has warm-up if it takes more than this many times
    /// the typical time.
    min_ratio_for_task: i64 = 2,
    /// A later line's first execution of that task needs this ratio, as the code is often loaded.
    min_ratio_for_line: i64 = 5,
    /// A task that runs once has at most this many times the warm-up of other first calls.
    max_ratio_to_others: i64 = 2,
    /// A processor's very first task can take this long to load the array library.
    max_library_load: Nanos = Nanos::millis(1500),
    /// On a CPU, even cuPyNumeric's sort gets through this many bytes in a millisecond. A task that
    /// made more than that for each of its milliseconds may have been computing.
    min_bytes_per_millisecond: i64 = 20_000,
}

#[derive(Clone, Copy, Debug)]
pub struct Execution {
    pub task: u32,
    pub processor: Option<ProcId>,
    /// The line that launched it.
    pub source: Option<Sym>,
    pub start: Nanos,
    pub time: Nanos,
}

/// For each group of `in_order` with one `key`, the position of its first execution, and the
/// typical time of the later ones if there are any.
fn first_and_typical<K: Eq + Hash>(
    in_order: &[(usize, &Execution)],
    key: impl Fn(&Execution) -> K,
) -> FxHashMap<K, (usize, Option<Nanos>)> {
    let mut groups = FxHashMap::<K, (usize, Vec<Nanos>)>::default();
    for &(at, execution) in in_order {
        let group = groups.entry(key(execution));
        group.and_modify(|(_, later)| later.push(execution.time)).or_insert((at, Vec::new()));
    }
    let typical = |mut times: Vec<Nanos>| {
        let rank = PARAMETERS.typical_percentile.of(times.len() as i64) as usize;
        (rank < times.len()).then(|| *times.select_nth_unstable(rank).1)
    };
    groups.into_iter().map(|(key, (first, later))| (key, (first, typical(later)))).collect()
}

/// The bytes of the instances that were made for each operation.
struct BytesMade(FxHashMap<Option<OpId>, Bytes>);

/// Whether a task that took `time` can have spent nearly all of it loading code.
pub fn may_only_load(node: &LinkedNode, task: &Work, time: Nanos) -> bool {
    let name = node.task_name(task.code, None);
    if !["cupynumeric::", "cunumeric::"].iter().any(|library| name.starts_with(library)) {
        return false;
    }
    let BytesMade(made) = node.cache.get(|| {
        let mut made = FxHashMap::<_, Bytes>::default();
        for instance in node.instances.own() {
            *made.entry(instance.legion().and_then(|one| one.op)).or_default() += instance.size;
        }
        BytesMade(made)
    });
    let bytes = made.get(&task.op).map_or(0, |bytes| bytes.0);
    task.kind == WorkKind::GpuTask
        || Nanos::millis(bytes / PARAMETERS.min_bytes_per_millisecond) < time
}

/// The warm-up of each of `executions`. `may_only_load` is asked about those that run only once.
pub fn warm_up(
    executions: &[Execution],
    may_only_load: impl Fn(usize, Nanos) -> bool,
) -> Vec<Nanos> {
    let mut in_order: Vec<_> = executions.iter().enumerate().collect();
    in_order.sort_by_key(|(_, execution)| execution.start);
    let by_task = first_and_typical(&in_order, |one| (one.task, one.processor));
    let by_line = first_and_typical(&in_order, |one| (one.task, one.processor, one.source));
    let above_noise = |time| if time >= PARAMETERS.min_warm_up { time } else { Nanos::ZERO };

    let (mut warm_up, mut singles) = (vec![Nanos::ZERO; executions.len()], Vec::new());
    for ((task, processor, _), (first, typical)) in by_line {
        let (first_of_task, typical_of_task) = by_task[&(task, processor)];
        let (time, is_first) = (executions[first].time, first == first_of_task);
        let ratio =
            if is_first { PARAMETERS.min_ratio_for_task } else { PARAMETERS.min_ratio_for_line };
        match typical {
            Some(typical) if time > ratio * typical => warm_up[first] = above_noise(time - typical),
            None if is_first => singles.push((first, typical_of_task)),
            _ => {}
        }
    }

    // A single execution can still be compared with the same task on other lines. The second
    // largest such excess counts, so that one long execution does not set its own limit.
    let excess = |&(at, typical): &(usize, Option<Nanos>)| Some(executions[at].time - typical?);
    let mut excesses: Vec<_> = singles.iter().filter_map(excess).collect();
    excesses.sort_unstable();
    let lost = warm_up.iter().chain(excesses.iter().nth_back(1)).max();
    let limit = PARAMETERS.max_ratio_to_others * lost.copied().unwrap_or_default();
    let mut very_first = FxHashMap::default();
    for &(at, execution) in &in_order {
        very_first.entry(execution.processor).or_insert(at);
    }
    for (at, typical) in singles {
        let loads_library = very_first.get(&executions[at].processor) == Some(&at);
        let limit = if loads_library { limit.max(PARAMETERS.max_library_load) } else { limit };
        let excess = above_noise(executions[at].time - typical.unwrap_or_default());
        if excess > Nanos::ZERO && excess <= limit && may_only_load(at, excess) {
            warm_up[at] = excess;
        }
    }
    warm_up
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each execution is a task and its milliseconds.
    fn milliseconds(executions: &[(u32, i64)], may_only_load: bool) -> Vec<i64> {
        let execution = |(start, &(task, time))| Execution {
            task,
            processor: None,
            source: None,
            start: Nanos(start),
            time: Nanos::millis(time),
        };
        let all: Vec<_> = (0..).zip(executions).map(execution).collect();
        warm_up(&all, |_, _| may_only_load).into_iter().map(|time| time.0 / 1_000_000).collect()
    }

    #[test]
    fn only_the_first_of_a_kind_has_warm_up() {
        assert_eq!(
            milliseconds(&[(1, 300), (1, 10), (2, 40), (1, 10), (2, 40)], true),
            [290, 0, 0, 0, 0]
        );
    }

    #[test]
    fn a_task_that_runs_once_is_warm_up_wholly_or_not_at_all() {
        let executions = [(1, 110), (1, 10), (2, 150), (3, 5000)];
        assert_eq!(milliseconds(&executions, true), [100, 0, 150, 0]);
        assert_eq!(milliseconds(&executions, false), [100, 0, 0, 0]);
    }

    #[test]
    fn the_very_first_task_loads_the_library() {
        assert_eq!(milliseconds(&[(3, 200), (4, 300)], true), [200, 0]);
        assert_eq!(milliseconds(&[(3, 200)], false), [0]);
        assert_eq!(milliseconds(&[(3, 5000)], true), [0]);
    }
}
