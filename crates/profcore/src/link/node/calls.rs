//! Calls, which are intervals inside tasks: calls to mappers, calls from mappers to the runtime,
//! and ranges that the application named.
//!
//! From Legion 24.03 a call names its caller's finish event. Before that, the caller is taken to be
//! the work that was running on the call's processor when the call started.

use rustc_hash::{FxHashMap, FxHashSet};

use super::work;
use crate::link::LocalNode;
use crate::model::{EventId, ItemId, NodeId, OpId, ProcId, Span};
use crate::storage::records::{self, CallKind};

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

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub id: ItemId,
    /// The node whose log holds it.
    pub node: NodeId,
    pub kind: CallKind,
    /// The number of the call, or for an application's range its provenance id.
    pub code: u64,
    /// The operation being mapped.
    pub op: Option<OpId>,
    /// The mapper's id and processor.
    pub mapper: Option<(u32, Option<ProcId>)>,
    pub processor: Option<ProcId>,
    pub span: Option<Span>,
    /// The task or meta task that made it.
    pub caller: Option<ItemId>,
    /// Whether its logged times were unusable or out of order.
    pub disordered: bool,
    /// Whether it begins or ends inside one of its caller's waits.
    pub across_wait: bool,
}

impl LocalNode {
    pub fn calls(&self) -> impl Iterator<Item = Call> + '_ {
        (0..self.log.row_count::<records::Call>()).map(|row| self.call_at(row))
    }

    /// The calls that one task made.
    pub fn calls_of(&self, task: ItemId) -> impl Iterator<Item = Call> + '_ {
        let caller = task.after(self.first_id);
        let callers = self.find_callers(caller.into_iter());
        (callers.into_iter().enumerate())
            .filter(move |&(_, found)| found.map(|row| row as usize) == caller)
            .map(|(row, caller)| self.call_by(row, caller))
    }

    /// The calls of the top-level task, in a log that ends before that task is logged. They are
    /// those of the unlogged caller that made the most.
    pub fn calls_of_unlogged_task(&self) -> Vec<Call> {
        let mut by_caller = FxHashMap::<_, Vec<Call>>::default();
        for (call, row) in self.calls().zip(self.log.rows::<records::Call>()) {
            if call.caller.is_none() && call.kind != CallKind::Mapper {
                by_caller.entry(caller_event(row)).or_default().push(call);
            }
        }
        let most = by_caller.into_iter().max_by_key(|(event, calls)| (calls.len(), *event));
        most.map_or(Vec::new(), |(_, calls)| calls)
    }

    /// The calls whose times are out of order, or cross a wait. It looks only for callers that
    /// waited, which is much quicker than finding every call's caller.
    pub fn mistimed_calls(&self) -> impl Iterator<Item = Call> + '_ {
        let callers = self.find_callers(self.waits.parents());
        let calls = callers.into_iter().enumerate().map(|(row, caller)| self.call_by(row, caller));
        calls.filter(|call| call.disordered || call.across_wait)
    }

    /// The call with id `first_call_id() + row`.
    pub fn call_at(&self, row: usize) -> Call {
        let all = || {
            let named: FxHashSet<_> = self.log.rows().filter_map(caller_event).collect();
            let is_named = |event: Option<EventId>| event.is_some_and(|it| named.contains(&it));
            self.find_callers(
                self.work_events().zip(0..).filter(|it| is_named(it.0)).map(|it| it.1),
            )
        };
        self.call_by(row, self.callers.get_or_init(all)[row])
    }

    #[inline(always)]
    fn call_by(&self, row: usize, caller: Option<u32>) -> Call {
        let call = self.log.row::<records::Call>(row);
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

    /// For each call, the row of its caller. A caller that is named must be among `rows`.
    fn find_callers(&self, rows: impl Iterator<Item = usize>) -> Vec<Option<u32>> {
        let calls = self.log.rows::<records::Call>();
        let (mut by_event, mut running) = (FxHashMap::default(), Vec::new());
        if calls.clone().any(|call| caller_event(call).is_some()) {
            let events = rows.filter_map(|row| Some((self.work_event(row)?, row as u32)));
            by_event = FxHashMap::from_iter(Vec::from_iter(events));
        } else if calls.len() > 0 {
            for (row, (processor, span)) in work::processors_and_spans(&self.log).enumerate() {
                let spans = work::running(span, self.waits.of(row));
                running.extend(spans.map(|span| (processor, span, row as u32)));
            }
        }
        running.sort_by_key(|&(processor, span, _)| (processor, span.start));
        let find = |call: records::Call| match caller_event(call) {
            Some(event) => by_event.get(&event).copied(),
            None => {
                let moment = (call.proc_id, call.start?);
                let begun = running.partition_point(|&(on, span, _)| (on, span.start) <= moment);
                let &(processor, span, row) = running[..begun].last()?;
                (processor == moment.0 && moment.1 <= span.stop).then_some(row)
            }
        };
        calls.map(find).collect()
    }
}

#[inline(always)]
fn caller_event(call: records::Call) -> Option<EventId> {
    call.creator.or(call.fevent)
}
