//! Splits the path as the wall time is split: a task's warm-up from its work, and the top-level task
//! into start-up, the program's own code, its calls to the runtime and shutdown.

use crate::analysis::time::{Activity, Segment, costs};
use crate::link::{Clocks, LinkedNode};
use crate::model::{Nanos, Span};

/// The parts of `stretch`, whose item is one of `run`, in order.
pub fn split(run: &LinkedNode, clocks: &Clocks, stretch: Segment) -> Vec<Segment> {
    let mut parts = Vec::<Segment>::new();
    let task = run.work_with_id(stretch.item).filter(|_| stretch.activity == Activity::Task);
    let Some(costs) = task.and_then(|_| costs::of(run)) else {
        return vec![stretch];
    };
    let mut until = |time: Nanos, activity, launch| {
        let from = parts.last().map_or(stretch.span.start, |last| last.span.stop);
        let span = Span::new(from, time.min(stretch.span.stop));
        match parts.last_mut() {
            _ if span.is_empty() => {}
            Some(last) if (last.activity, last.launch) == (activity, launch) => {
                last.span.stop = span.stop
            }
            _ => parts.push(Segment { span, activity, launch, ..stretch }),
        }
    };
    let aligned = |time| clocks.aligned(costs.node, time);
    if costs.thread.item != Some(stretch.item) {
        if let Ok(at) = costs.warm_ups.binary_search_by_key(&stretch.item, |cold| cold.0) {
            until(aligned(costs.warm_ups[at].2.stop), Activity::WarmUp, None);
        }
        until(stretch.span.stop, Activity::Task, None);
        return parts;
    }
    until(aligned(costs.span.start), Activity::StartUp, None);
    let own = &costs.thread.own
        [costs.thread.own.partition_point(|own| aligned(own.span.stop) <= stretch.span.start)..];
    for own in own.iter().take_while(|own| {
        aligned(own.span.start) < stretch.span.stop && own.span.start < costs.span.stop
    }) {
        let launch = costs.launches[own.launch.0 as usize].op;
        until(aligned(own.span.start), Activity::Runtime, launch);
        until(
            aligned(own.span.stop.min(costs.span.stop)),
            if own.is_first_call { Activity::WarmUp } else { Activity::OwnCode },
            launch,
        );
    }
    until(
        aligned(costs.span.stop),
        Activity::Runtime,
        costs.op_after(clocks.local(costs.node, stretch.span.stop)),
    );
    until(stretch.span.stop, Activity::Shutdown, None);
    parts
}
