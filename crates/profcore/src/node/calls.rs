//! Intervals inside tasks: calls to mappers, calls from mappers to the runtime, and ranges that
//! the application named.

use rustc_hash::FxHashMap;

use super::children::Children;
use super::{Node, Wait, work};
use crate::model::{ItemId, NodeId, OpId, ProcId, Span};
use crate::store::NodeLog;
use crate::store::records::{self, CallKind};

impl CallKind {
    /// The name used in tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mapper => "mapper",
            Self::Runtime => "runtime",
            Self::Application => "application",
            Self::AsyncEffect => "async_effect",
        }
    }
}

/// One call.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// The item's id.
    pub id: ItemId,
    /// The node whose log holds it.
    pub node: NodeId,
    /// Who was called.
    pub kind: CallKind,
    /// The number of the call, or for an application's range its provenance id.
    pub code: u64,
    /// The operation being mapped.
    pub op: Option<OpId>,
    /// The mapper's id and processor.
    pub mapper: Option<(u32, Option<ProcId>)>,
    /// Where it ran.
    pub processor: Option<ProcId>,
    /// When it ran.
    pub span: Option<Span>,
    /// The task or meta task that made it.
    pub caller: Option<ItemId>,
    /// Whether its logged times were unusable or out of order.
    pub disordered: bool,
    /// Whether it begins or ends inside one of its caller's waits.
    pub across_wait: bool,
}

impl Node {
    /// Its calls.
    pub fn calls(&self) -> impl Iterator<Item = Call> + '_ {
        (0..self.callers.len()).map(|row| self.call_at(row))
    }

    /// The calls that one task made.
    pub fn calls_of(&self, task: ItemId) -> impl Iterator<Item = Call> + '_ {
        let caller = task.after(self.first_id).map(|row| row as u32);
        (0..self.callers.len())
            .filter(move |&row| self.callers[row] == caller)
            .map(|row| self.call_at(row))
    }

    /// The call with id `first_call_id() + row`.
    pub fn call_at(&self, row: usize) -> Call {
        let (call, caller) = (self.log.row::<records::Call>(row), self.callers[row]);
        let kind = call.record;
        let code = match kind {
            CallKind::Mapper | CallKind::Runtime => call.kind.into(),
            CallKind::Application | CallKind::AsyncEffect => call.provenance,
        };
        let span = Span::between(call.start, call.stop);
        let waits = caller.filter(|_| kind != CallKind::AsyncEffect);
        let waits = waits.map_or(&[][..], |row| self.waits.of(row as usize));
        let in_wait = |time| {
            let begun = &waits[..waits.partition_point(|wait| wait.span.start < time)];
            begun.last().is_some_and(|wait| time < wait.span.stop)
        };
        Call {
            id: self.first_call_id().plus(row),
            node: self.id,
            kind,
            code,
            op: call.op_id,
            mapper: call.mapper_id.map(|id| (id, call.mapper_proc)),
            processor: call.proc_id,
            span,
            caller: caller.map(|row| self.first_id.plus(row as usize)),
            disordered: call.start.zip(call.stop).is_none_or(|(start, stop)| start > stop),
            across_wait: span.is_some_and(|span| in_wait(span.start) || in_wait(span.stop)),
        }
    }
}

/// For each call, the row of its caller: by finish event, or before 24.03 by what was running.
pub(super) fn find_callers(log: &NodeLog, waits: &Children<Wait>) -> Vec<Option<u32>> {
    let calls = log.rows::<records::Call>();
    let caller_event = |call: records::Call| call.creator.or(call.fevent);
    let mut by_event: FxHashMap<_, _> =
        calls.clone().filter_map(caller_event).map(|event| (event, None)).collect();
    let mut running = Vec::new();
    if by_event.is_empty() && calls.len() > 0 {
        for (row, (processor, span)) in work::places(log).enumerate() {
            running.extend(
                work::running(span, waits.of(row)).map(|span| (processor, span, row as u32)),
            );
        }
    } else if calls.len() > 0 {
        for (row, event) in work::finish_events(log).enumerate() {
            if let Some(caller) = event.and_then(|event| by_event.get_mut(&event)) {
                *caller = Some(row as u32);
            }
        }
    }
    running.sort_by_key(|&(processor, span, _)| (processor, span.start));
    let find = |call: records::Call| match caller_event(call) {
        Some(event) => by_event[&event],
        None => {
            let moment = (call.proc_id, call.start?);
            let begun = running.partition_point(|&(on, span, _)| (on, span.start) <= moment);
            let &(processor, span, row) = running[..begun].last()?;
            (processor == moment.0 && moment.1 <= span.stop).then_some(row)
        }
    };
    calls.map(find).collect()
}
