//! Warm-up: what the first task of a kind on a processor takes beyond the usual for its later
//! ones, as it loads or compiles its code.

use rustc_hash::FxHashMap;

use crate::model::{Nanos, ProcId, Sym};

/// One execution of a task, as this question sees it.
#[derive(Clone, Copy, Debug)]
pub struct Execution {
    pub task: u32,
    pub processor: Option<ProcId>,
    pub source: Option<Sym>,
    pub start: Nanos,
    pub time: Nanos,
}

/// Less than this beyond the usual is noise.
const LEAST: Nanos = Nanos::millis(2);
/// What the first task on a processor can take to load its library.
const LIBRARY_LOAD: Nanos = Nanos::millis(1500);

/// What nine in ten of `times` do not exceed, since one line can launch large and small tasks.
fn usual(mut times: Vec<Nanos>) -> Option<Nanos> {
    let at = times.len().checked_sub(1)?.min(times.len() * 9 / 10);
    Some(*times.select_nth_unstable(at).1)
}

/// The warm-up of each of `executions`.
///
/// One task serves many operations, each with code of its own, so a line's first launch of it can
/// have to load too. Where a program `loads_lazily`, a processor's very first task loads the library.
pub fn warm_up(executions: &[Execution], loads_lazily: bool) -> Vec<Nanos> {
    let mut order: Vec<_> = (0..executions.len()).collect();
    order.sort_by_key(|&at| executions[at].start);
    let mut openers = FxHashMap::default();
    for &at in order.iter().filter(|_| loads_lazily) {
        openers.entry(executions[at].processor).or_insert(at);
    }
    let (mut kinds, mut sites) = (
        FxHashMap::<_, (usize, Vec<Nanos>)>::default(),
        FxHashMap::<_, (usize, Vec<Nanos>)>::default(),
    );
    for at in order {
        let Execution { task, processor, source, time, .. } = executions[at];
        kinds
            .entry((task, processor))
            .and_modify(|kind| kind.1.push(time))
            .or_insert((at, Vec::new()));
        sites
            .entry((task, processor, source))
            .and_modify(|site| site.1.push(time))
            .or_insert((at, Vec::new()));
    }
    let kinds: FxHashMap<_, _> =
        kinds.into_iter().map(|(key, (first, later))| (key, (first, usual(later)))).collect();
    let (mut warm_up, mut lone) = (vec![Nanos::ZERO; executions.len()], Vec::new());
    for ((task, processor, _), (first, later)) in sites {
        let (first_of_kind, usual_of_kind) = kinds[&(task, processor)];
        let time = executions[first].time;
        match (usual(later), first == first_of_kind) {
            (Some(usual), true) if time > 2 * usual => warm_up[first] = time - usual,
            (Some(usual), false) if time > 5 * usual => warm_up[first] = time - usual,
            (None, true) => lone.push((first, usual_of_kind)),
            _ => {}
        }
    }
    warm_up.iter_mut().filter(|time| **time < LEAST).for_each(|time| *time = Nanos::ZERO);
    // A line that runs once has nothing of its own to compare with, and may be doing real work. So
    // it is granted only about what other first tasks were seen to lose.
    let most = 2 * warm_up.iter().copied().max().unwrap_or_default();
    let compared = |&(first, usual): &(usize, Option<Nanos>)| Some(executions[first].time - usual?);
    let mut excesses: Vec<_> = lone.iter().filter_map(compared).collect();
    excesses.sort_unstable();
    let most = most.max(excesses.len().checked_sub(2).map_or(Nanos::ZERO, |at| 2 * excesses[at]));
    for (first, usual) in lone {
        let opens = openers.get(&executions[first].processor) == Some(&first);
        let most = if opens { most.max(LIBRARY_LOAD) } else { most };
        let excess = (executions[first].time - usual.unwrap_or_default()).min(most);
        warm_up[first] = if excess >= LEAST { excess } else { Nanos::ZERO };
    }
    warm_up
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each execution is a task and its milliseconds.
    fn milliseconds(executions: &[(u32, i64)], loads_lazily: bool) -> Vec<i64> {
        let execution = |(start, &(task, time))| Execution {
            task,
            processor: None,
            source: None,
            start: Nanos(start),
            time: Nanos::millis(time),
        };
        let all: Vec<_> = (0..).zip(executions).map(execution).collect();
        warm_up(&all, loads_lazily).into_iter().map(|time| time.0 / 1_000_000).collect()
    }

    #[test]
    fn only_the_first_of_a_kind_has_warm_up() {
        assert_eq!(
            milliseconds(&[(1, 300), (1, 10), (2, 40), (1, 10), (2, 40)], true),
            [290, 0, 0, 0, 0]
        );
    }

    #[test]
    fn a_task_that_runs_once_is_granted_what_others_lost() {
        assert_eq!(
            milliseconds(&[(1, 110), (1, 10), (2, 150), (3, 5000)], false),
            [100, 0, 150, 200]
        );
        assert_eq!(milliseconds(&[(3, 5000)], false), [0]);
    }

    #[test]
    fn the_very_first_task_loads_the_library() {
        assert_eq!(milliseconds(&[(3, 200), (4, 300)], true), [200, 0]);
        assert_eq!(milliseconds(&[(3, 5000)], true), [1500]);
    }
}
