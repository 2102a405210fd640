//! Gives each moment of a node's work to what ran then. What runs side by side shares it equally.

use super::{Part, WallTime};
use crate::model::{Nanos, Span};

/// Something that kept the machine busy.
#[derive(Clone, Copy, Debug)]
pub struct Activity {
    pub span: Span,
    /// Warm-up, tasks or copies.
    pub part: Part,
    /// The position of its launch.
    pub launch: u32,
}

/// What a sweep finds.
#[derive(Debug, Default)]
pub struct Swept {
    /// For each activity, its share of the wall time. Warm-up takes all of its moments.
    pub shares: Vec<Nanos>,
    pub parts: WallTime,
    /// The stretches in which nothing ran, each with the launch that ran next.
    pub idle: Vec<(Span, Option<u32>)>,
    /// The stretches in which a task ran.
    pub busy: Vec<Span>,
}

/// Sweeps `span`, in which all `activities` lie.
pub fn sweep(activities: &[Activity], span: Span) -> Swept {
    let starts =
        activities.iter().zip(0u32..).map(|(activity, at)| (activity.span.start, false, at));
    let stops = activities.iter().zip(0u32..).map(|(activity, at)| (activity.span.stop, true, at));
    let mut edges: Vec<_> = starts.chain(stops).collect();
    edges.sort_by_key(|&(time, stops, _)| (time, stops));
    let mut swept = Swept { shares: vec![Nanos::ZERO; activities.len()], ..Swept::default() };
    // What one activity would have had, if it had run from the start until now.
    let (mut now, mut running, mut earned) = (span.start, [0i64; 3], Nanos::ZERO);
    for (time, stops, at) in edges {
        let (step, activity) = (Span::new(now, time), &activities[at as usize]);
        now = time;
        let part = match running {
            _ if step.is_empty() => None,
            [0, 0, 0] => {
                swept.idle.push((step, Some(activity.launch)));
                None
            }
            [0, 0, _] => Some(Part::Copies),
            [0, ..] => Some(Part::Tasks),
            _ => Some(Part::WarmUp),
        };
        if let Some(part) = part {
            swept.parts[part] += step.len();
            earned += if part == Part::WarmUp {
                Nanos::ZERO
            } else {
                step.len() / (running[1] + running[2])
            };
            match swept.busy.last_mut() {
                _ if part == Part::Copies => {}
                Some(last) if last.stop == step.start => last.stop = step.stop,
                _ => swept.busy.push(step),
            }
        }
        let class =
            [Part::WarmUp, Part::Tasks].iter().position(|&part| part == activity.part).unwrap_or(2);
        running[class] += if stops { -1 } else { 1 };
        swept.shares[at as usize] += if stops { earned } else { -earned };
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
