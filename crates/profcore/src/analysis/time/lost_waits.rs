//! Infers the waits of the program's thread where the log ends before the top-level task does.
//!
//! Legion logs a task's waits when the task ends, so a killed or running job has none. But a wait
//! for a result leaves a pattern: the program issues nothing more until that launch has finished,
//! and then goes on at once. One such launch may be chance. So it counts only if nearly all launches
//! of its line and task show it, while the program runs ahead of its other launches.

use rustc_hash::FxHashMap;

use super::costs::LaunchCost;
use crate::legate::names::{TaskKind, task_kind};
use crate::link::{LaunchIndex, LinkedNode, Program, Role, Work, WorkKind};
use crate::model::statistics::{Middle, median};
use crate::model::{Nanos, Percent, Span, merge_spans, parameters};

parameters! {
    /// In an unfinished profile, a program that goes on within this time after a launch has finished
    /// may have waited for it. A longer pause is its own code.
    max_wake_up: Nanos = Nanos::millis(2),
    /// It did wait if this share of such launches had finished by then.
    min_finished: Percent = Percent(90),
}

/// What the thread did between one launch and the next.
struct Gap {
    launch: LaunchIndex,
    span: Span,
    /// When that launch and all before it had finished.
    done: Nanos,
    /// When the runtime had then finished its own tasks too, the last of which wakes the program.
    settled: Nanos,
}

impl Gap {
    fn is_drained(&self) -> bool {
        self.done <= self.span.stop
    }

    /// The part in which the program may have waited, or been held back.
    fn unknown(&self) -> Span {
        Span::new(self.span.start, self.settled + PARAMETERS.max_wake_up).clip(self.span)
    }
}

/// What can be said of the thread's waits.
pub struct LostWaits {
    /// The waits for results, in order, each with the launch that gave the result.
    pub reads: Vec<(Span, LaunchIndex)>,
    /// All spans in which it may have waited. Only the rest is surely its own code.
    pub possible: Vec<Span>,
}

impl LostWaits {
    /// `issued` has when each launch was issued, and `resumed` when the program then next called the
    /// library.
    pub fn new(
        node: &LinkedNode,
        program: &Program,
        launches: &[LaunchCost],
        issued: &[Nanos],
        resumed: impl Fn(Span) -> Nanos,
    ) -> Self {
        let (busy, mut done) = (runtime_busy(node), Nanos::ZERO);
        let gap = |((pair, cost), index): ((&[Nanos], &LaunchCost), u32)| {
            // A fill is carried out only when some later launch needs it.
            let finished = cost.finished.filter(|_| cost.role != Some(Role::Fill));
            done = done.max(finished.unwrap_or(pair[0]));
            let begun = &busy[..busy.partition_point(|span| span.start <= done)];
            let settled = begun.last().map_or(done, |span| span.stop.max(done));
            let span = Span::new(pair[0], resumed(Span::new(pair[0], pair[1])));
            Gap { launch: LaunchIndex(index), span, done, settled }
        };
        let gaps: Vec<_> = issued.windows(2).zip(launches).zip(0..).map(gap).collect();

        // Python can be so slow that every launch finishes before the next, with no wait at all.
        let writes_array = |gap: &&Gap| {
            let cost = &launches[gap.launch.0 as usize];
            let kind = cost.task.and_then(|task| task_kind(node, task));
            node.is_legate && cost.points > 0 && kind != Some(TaskKind::Scalar)
        };
        let others = || gaps.iter().filter(writes_array);
        let runs_ahead = 2 * others().filter(|gap| gap.is_drained()).count() <= others().count();
        let mut alike = FxHashMap::<_, Vec<&Gap>>::default();
        for gap in &gaps {
            let launch = program.launch(gap.launch);
            alike.entry((launch.role, launch.source, launch.task)).or_default().push(gap);
        }
        alike.retain(|&(role, ..), gaps| match role {
            Role::InlineMapping => true,
            Role::Task => runs_ahead && waits(gaps),
            _ => false,
        });
        let reads = alike.into_values().flatten().filter(|gap| gap.is_drained());
        let mut reads: Vec<_> = reads.map(|gap| (gap.unknown(), gap.launch)).collect();
        reads.sort_unstable();
        Self { reads, possible: gaps.iter().map(Gap::unknown).collect() }
    }
}

/// When the runtime had a task of its own that ran, was ready or was about to be. The spans are
/// sorted and disjoint.
fn runtime_busy(node: &LinkedNode) -> Vec<Span> {
    let metas = node.local.work().filter(|work| work.kind == WorkKind::Meta);
    let span = |meta: Work| {
        Some(Span::new(meta.times.ready? - PARAMETERS.max_wake_up, meta.times.stop()?))
    };
    let mut spans = metas.filter_map(span).collect();
    merge_spans(&mut spans);
    spans
}

/// Whether the program goes on right after these launches have finished, and hardly ever before.
fn waits(gaps: &[&Gap]) -> bool {
    let drained = gaps.iter().filter(|gap| gap.is_drained());
    let mut delays: Vec<_> = drained.map(|gap| gap.span.stop - gap.settled).collect();
    delays.len() as f64 >= PARAMETERS.min_finished.fraction() * gaps.len() as f64
        && median(&mut delays, Middle::Lower).is_some_and(|delay| delay <= PARAMETERS.max_wake_up)
}
