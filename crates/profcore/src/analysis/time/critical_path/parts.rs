//! Splits the path as the wall time is split: a task's warm-up from its work, and the top-level
//! task into start-up, the program's own code, its calls to the runtime and shutdown.

use crate::analysis::time::{Activity, Segment, costs};
use crate::link::{Clocks, LinkedNode};
use crate::model::{Nanos, Span};

/// The parts of `segment`, whose item belongs to `node`, in order.
pub fn split(node: &LinkedNode, clocks: &Clocks, segment: Segment) -> Vec<Segment> {
    let mut parts = Vec::<Segment>::new();
    let task = node.work_with_id(segment.item).filter(|_| segment.activity == Activity::Task);
    let Some(costs) = task.and_then(|_| costs::of(node)) else {
        return vec![segment];
    };
    // This extends the parts up to `time`, if they have not reached it yet.
    let mut until = |time: Nanos, activity, launch| {
        let from = parts.last().map_or(segment.span.start, |last| last.span.stop);
        let span = Span::new(from, time.min(segment.span.stop));
        match parts.last_mut() {
            _ if span.is_empty() => {}
            Some(last) if (last.activity, last.launch) == (activity, launch) => {
                last.span.stop = span.stop
            }
            _ => parts.push(Segment { span, activity, launch, ..segment }),
        }
    };
    let aligned = |time| clocks.aligned(costs.node, time);
    if costs.thread.item != Some(segment.item) {
        if let Ok(at) = costs.warm_ups.binary_search_by_key(&segment.item, |warm_up| warm_up.item) {
            until(aligned(costs.warm_ups[at].span.stop), Activity::WarmUp, None);
        }
        until(segment.span.stop, Activity::Task, None);
        return parts;
    }
    until(aligned(costs.span.start), Activity::StartUp, None);
    let own_code = &costs.thread.own_code;
    let first = own_code.partition_point(|code| aligned(code.span.stop) <= segment.span.start);
    let has_begun = |time| aligned(time) < segment.span.stop && time < costs.span.stop;
    for code in own_code[first..].iter().take_while(|code| has_begun(code.span.start)) {
        let launch = costs.launches[code.launch.0 as usize].op;
        let activity = match code {
            _ if code.is_first_call => Activity::WarmUp,
            _ if code.is_library => Activity::Runtime,
            _ => Activity::OwnCode,
        };
        until(aligned(code.span.start), Activity::Runtime, launch);
        until(aligned(code.span.stop.min(costs.span.stop)), activity, launch);
    }
    let next_launch = costs.op_after(clocks.local(costs.node, segment.span.stop));
    until(aligned(costs.span.stop), Activity::Runtime, next_launch);
    until(segment.span.stop, Activity::Shutdown, None);
    parts
}
