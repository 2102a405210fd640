//! Shares the wall time among the tasks and copies that ran, so that no moment counts twice.
//!
//! What runs side by side shares each moment equally: a task over 10..50 and a copy over 40..60 get
//! 35 and 15. A moment in which any task is warming up goes to none of them.
//!
//! Adding to every running activity at each step would take quadratic time. So the sweep keeps one
//! running sum: the share of an activity that had run from the start. An activity's own share is
//! that sum at its stop minus the sum at its start.

use super::{Part, WallTime};
use crate::model::{Nanos, Span, sort_nearly_sorted};

/// A task, a copy or a warm-up. `launch` is the position of its launch.
#[derive(Clone, Copy, Debug)]
pub struct Activity {
    pub span: Span,
    pub part: Part,
    pub launch: u32,
}

#[derive(Debug, Default)]
pub struct Swept {
    /// For each activity, its share of the wall time.
    pub shares: Vec<Nanos>,
    pub parts: WallTime,
    /// The gaps in which nothing ran, each with the launch that ran next.
    pub idle: Vec<(Span, Option<u32>)>,
    /// The spans in which a task ran.
    pub busy: Vec<Span>,
}

/// Sweeps `span`, in which all `activities` lie.
pub fn sweep(activities: &[Activity], span: Span) -> Swept {
    let numbered = || activities.iter().zip(0u32..);
    let starts = numbered().map(|(activity, at)| (activity.span.start, false, at));
    let stops = numbered().map(|(activity, at)| (activity.span.stop, true, at));
    let mut edges: Vec<_> = starts.chain(stops).collect();
    sort_nearly_sorted(&mut edges, |&(time, is_stop, _)| (time, is_stop));
    let mut swept = Swept { shares: vec![Nanos::ZERO; activities.len()], ..Swept::default() };
    let (mut now, mut running, mut sum) = (span.start, [0i64; Part::ALL.len()], Nanos::ZERO);
    for (time, is_stop, at) in edges {
        let (step, activity) = (Span::new(now, time), &activities[at as usize]);
        now = time;
        let count = |part: Part| running[part as usize];
        match [Part::WarmUp, Part::Tasks, Part::Copies].into_iter().find(|&part| count(part) > 0) {
            _ if step.is_empty() => {}
            None => swept.idle.push((step, Some(activity.launch))),
            Some(part) => {
                swept.parts[part] += step.len();
                if part != Part::WarmUp {
                    sum += step.len() / (count(Part::Tasks) + count(Part::Copies));
                }
                match swept.busy.last_mut() {
                    _ if part == Part::Copies => {}
                    Some(last) if last.stop == step.start => last.stop = step.stop,
                    _ => swept.busy.push(step),
                }
            }
        }
        running[activity.part as usize] += if is_stop { -1 } else { 1 };
        swept.shares[at as usize] += if is_stop { sum } else { -sum };
    }
    swept.idle.extend((now < span.stop).then_some((Span::new(now, span.stop), None)));
    swept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moments_are_shared_and_warm_up_takes_all_of_its_own() {
        let span = |start, stop| Span::new(Nanos(start), Nanos(stop));
        let activities = [
            (0, 20, Part::WarmUp),
            (10, 50, Part::Tasks),
            (40, 60, Part::Copies),
            (70, 80, Part::Tasks),
        ];
        let activities: Vec<_> = (0..)
            .zip(activities)
            .map(|(launch, (start, stop, part))| Activity { span: span(start, stop), part, launch })
            .collect();
        let swept = sweep(&activities, span(0, 90));
        assert_eq!(swept.shares, [0, 25, 15, 10].map(Nanos));
        assert_eq!(
            [Part::WarmUp, Part::Tasks, Part::Copies].map(|part| swept.parts[part].0),
            [20, 40, 10]
        );
        assert_eq!(swept.idle, [(span(60, 70), Some(3)), (span(80, 90), None)]);
    }
}
