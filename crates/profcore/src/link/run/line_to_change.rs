//! Chooses the line to change, given the launches or samples that have a fault.
//!
//! A helper's line is where the work is launched, but often the helper is fine and one caller uses
//! it badly. If `norm` is called by `check` 12 times a step and by `report` once, then the line in
//! `check` is the one to change. Yet every stack also has `main()` at its top, which accounts for
//! everything and is of no use. So the search starts at the innermost line that accounts for the
//! fault, and moves out to a caller only where that tells the faulty calls from other calls.

use std::collections::BTreeMap;

use super::places::{Origin, Places};
use crate::model::{Percent, StackIndex, Sym};

/// A frame accounts for a fault if this much of the fault comes through it.
const MIN_ACCOUNTED: Percent = Percent(90);
/// Another caller with the same fault counts only if it makes this share of the launches.
/// Otherwise it is a trial call before the loop, and the helper is what to change.
const MIN_OTHER_LAUNCHES: Percent = Percent(5);

/// A line, with the way there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LineToChange {
    /// The line. Its `stack` is the one that leads there with the most weight.
    pub line: Origin,
    /// The line that launched the most weight below it. It is `line` unless that is a caller.
    pub launched_at: Origin,
}

/// The launches that have one stack, or that come through one line.
#[derive(Clone, Copy, Default)]
struct Load {
    weight: f64,
    launches: f64,
}

impl std::ops::AddAssign for Load {
    fn add_assign(&mut self, other: Self) {
        self.weight += other.weight;
        self.launches += other.launches;
    }
}

/// The launches of one stack, followed outwards as far as `at`.
#[derive(Clone, Copy)]
struct Path {
    launched_at: StackIndex,
    at: StackIndex,
    load: Load,
}

fn total(paths: &[Path]) -> Load {
    let mut sum = Load::default();
    paths.iter().for_each(|path| sum += path.load);
    sum
}

/// The key with the most weight. Of several, it is the first.
fn heaviest<K: Ord>(loads: impl Iterator<Item = (K, Load)>) -> Option<(K, Load)> {
    let mut sums = BTreeMap::<K, Load>::new();
    loads.for_each(|(key, load)| *sums.entry(key).or_default() += load);
    sums.into_iter().rev().max_by(|a, b| a.1.weight.total_cmp(&b.1.weight))
}

fn paths(weighted: impl IntoIterator<Item = (Origin, f64)>) -> Vec<Path> {
    let mut loads = BTreeMap::<StackIndex, Load>::new();
    for (origin, weight) in weighted {
        *loads.entry(origin.stack).or_default() += Load { weight, launches: 1.0 };
    }
    loads.into_iter().map(|(at, load)| Path { launched_at: at, at, load }).collect()
}

impl Places {
    /// The innermost frame that accounts for a fault: a helper's caller, where one caller does.
    ///
    /// Give all the launches of the lines in question, each with what the fault costs in it, and
    /// with 0 where it has none: those show that a helper has other callers. This suits a fault of
    /// how often, or on what, a line runs. For a fault in the line's own text, use
    /// [`Self::heaviest_line`].
    pub fn line_to_change(
        &self,
        weighted: impl IntoIterator<Item = (Origin, f64)>,
    ) -> Option<LineToChange> {
        let all = paths(weighted);
        let enough = total(&all).weight * MIN_ACCOUNTED.fraction();
        let Some(mut paths) = self.through_common_line(&all, enough) else {
            return self.choose(&all);
        };
        let mut chosen = self.choose(&paths);
        let caller = |path: &Path| Some(Path { at: self.stacks[path.at].caller?, ..*path });
        loop {
            let before = total(&paths);
            paths = paths.iter().filter_map(caller).collect();
            let by_line = paths.iter().map(|path| (self.stacks[path.at].source, path.load));
            let Some((line, load)) = heaviest(by_line).filter(|(_, load)| load.weight >= enough)
            else {
                return chosen;
            };
            paths.retain(|path| self.stacks[path.at].source == line);
            let (weight, launches) = (before.weight - load.weight, before.launches - load.launches);
            let are_innocent = 2.0 * weight * load.launches < load.weight * launches;
            let are_many = launches >= MIN_OTHER_LAUNCHES.fraction() * before.launches;
            if are_innocent || are_many {
                chosen = self.choose(&paths);
            }
        }
    }

    /// The line that launched the most weight, with the stack that brought it the most.
    pub fn heaviest_line(
        &self,
        weighted: impl IntoIterator<Item = (Origin, f64)>,
    ) -> Option<Origin> {
        Some(self.choose(&paths(weighted))?.line)
    }

    /// The paths through the innermost line that has `enough` weight, each followed that far.
    fn through_common_line(&self, paths: &[Path], enough: f64) -> Option<Vec<Path>> {
        let source = |stack: StackIndex| self.stacks[stack].source;
        let mut weights = BTreeMap::<Sym, f64>::new();
        for path in paths {
            // A recursive function has one line several times in a stack.
            let mut lines: Vec<_> = self.outwards(path.at).map(source).collect();
            lines.sort_unstable();
            lines.dedup();
            lines
                .into_iter()
                .for_each(|line| *weights.entry(line).or_default() += path.load.weight);
        }
        let accounts = |line: &Sym| weights.get(line).is_some_and(|&weight| weight >= enough);
        let innermost = |path: &Path| self.outwards(path.at).map(source).find(accounts);
        let (line, _) = heaviest(paths.iter().filter_map(|it| Some((innermost(it)?, it.load))))?;
        let follow = |path: &Path| {
            Some(Path { at: self.outwards(path.at).find(|&at| source(at) == line)?, ..*path })
        };
        Some(paths.iter().filter_map(follow).collect())
    }

    /// The line that `paths` have reached with the most weight.
    fn choose(&self, paths: &[Path]) -> Option<LineToChange> {
        let source = |path: &Path| self.stacks[path.at].source;
        let (line, load) = heaviest(paths.iter().map(|path| (source(path), path.load)))?;
        let on_line = paths.iter().filter(|path| source(path) == line);
        let (at, _) = heaviest(on_line.map(|path| (path.at, path.load)))?;
        let below = paths.iter().filter(|path| path.at == at);
        let (launched_at, _) = heaviest(below.map(|path| (path.launched_at, path.load)))?;
        let (line, launched_at) = (self.origin(at), self.origin(launched_at));
        (load.weight > 0.0).then_some(LineToChange { line, launched_at })
    }
}

#[cfg(test)]
mod tests {
    use crate::link::run::provenance::{Quoted, origins};
    use crate::model::Strings;

    /// The line to change, given stacks of line numbers, each with its launches and their weight.
    fn blamed(stacks: &[(&[u32], usize, f64)]) -> Option<String> {
        let mut strings = Strings::default();
        let text = |&(lines, ..): &(&[u32], _, _)| {
            let frames: Vec<_> = lines.iter().map(|&line| ("a.py", line, "f")).collect();
            strings.intern(&serde_json::json!(["", {"stack": frames}]).to_string())
        };
        let launched: Vec<_> = stacks.iter().map(text).collect();
        let found = origins(&Quoted { launched: &launched, others: &[] }, false, &mut strings);
        let weighted = stacks.iter().zip(&launched).flat_map(|(&(_, count, weight), text)| {
            std::iter::repeat_n((found.origins[text], weight), count)
        });
        Some(strings[found.places.line_to_change(weighted)?.line.source].to_owned())
    }

    #[test]
    fn a_helper_with_one_caller_is_the_line() {
        assert_eq!(blamed(&[(&[1, 2, 3], 100, 1.0)]).unwrap(), "a.py:3");
    }

    #[test]
    fn the_caller_that_has_the_fault_is_the_line() {
        assert_eq!(blamed(&[(&[1, 2, 9], 160, 1.0), (&[1, 3, 9], 1, 0.0)]).unwrap(), "a.py:2");
        assert_eq!(blamed(&[(&[1, 2, 9], 120, 1.0), (&[1, 3, 9], 10, 1.0)]).unwrap(), "a.py:2");
        assert_eq!(blamed(&[(&[2, 8, 9], 50, 1.0), (&[3, 8, 9], 50, 0.0)]).unwrap(), "a.py:2");
    }

    #[test]
    fn a_helper_whose_callers_share_the_fault_is_the_line() {
        assert_eq!(blamed(&[(&[1, 2, 9], 70, 1.0), (&[1, 3, 9], 30, 1.0)]).unwrap(), "a.py:9");
    }

    #[test]
    fn a_trial_call_before_the_loop_does_not_move_the_blame() {
        assert_eq!(blamed(&[(&[2, 9], 100, 1.0), (&[1, 9], 1, 1.0)]).unwrap(), "a.py:9");
    }

    #[test]
    fn several_lines_lead_to_their_common_caller_or_else_to_the_heaviest() {
        assert_eq!(blamed(&[(&[1, 2, 8], 5, 1.0), (&[1, 2, 9], 5, 1.0)]).unwrap(), "a.py:2");
        assert_eq!(blamed(&[(&[8], 5, 1.0), (&[9], 6, 1.0)]).unwrap(), "a.py:9");
    }

    #[test]
    fn no_weight_blames_no_line() {
        assert_eq!(blamed(&[(&[1, 2], 5, 0.0)]), None);
        assert_eq!(blamed(&[]), None);
    }
}
