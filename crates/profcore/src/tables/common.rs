//! Columns that several tables share.

use super::builder::Table;
use crate::link::{Memory, Processor, Run};
use crate::model::{EventId, MemId, OpId, ProcId, Span, Times};

pub const ITEM_ID: &str =
    "The item's id, unique among the run's tasks, meta tasks, calls, transfers and instances";
pub const NODE: &str = "The node whose log holds it";
pub const REPAIRED: &str = "Whether its logged times were unusable or contradictory";
pub const LOWER_BOUND: &str = "True if the run is incomplete, so that the real peak may be higher";

impl Run {
    pub(super) fn memory_id(&self, id: Option<MemId>) -> Option<&str> {
        self.machine.memory(id).map(|memory: &Memory| &self.strings[memory.id])
    }

    pub(super) fn processor_id(&self, id: Option<ProcId>) -> Option<&str> {
        self.machine.processor(id).map(|processor: &Processor| &self.strings[processor.id])
    }
}

impl<'a, R> Table<'a, R> {
    /// The operation that a row is, or serves.
    pub fn operation(self, run: &'a Run, op: fn(&R) -> Option<OpId>) -> Self
    where
        R: 'a,
    {
        self.column("op_id", "Its operation, in `operations`", op).column(
            "source",
            "That operation's source line",
            move |row| run.op_source(op(row)),
        )
    }

    /// The interval in which a row ran.
    pub fn span(self, run: &'a Run, span: impl Fn(&R) -> Option<Span> + Copy + 'a) -> Self {
        self.column("start_ns", "When it started", move |row| span(row).map(|span| span.start))
            .column("stop_ns", "When it finished", move |row| span(row).map(|span| span.stop))
            .column("duration_ns", "The part of that interval inside the window", move |row| {
                span(row).map(|span| run.window.overlap(span))
            })
    }

    /// The whole life of a row.
    pub fn times(self, run: &'a Run, times: fn(&R) -> Times) -> Self
    where
        R: 'a,
    {
        self.column("create_ns", "When it was submitted", move |row| times(row).create)
            .column("ready_ns", "When its preconditions were met", move |row| times(row).ready)
            .span(run, move |row| times(row).span)
            .column("repaired", REPAIRED, move |row| times(row).repaired)
    }

    /// A row's own finish event, its creator's, and its precondition.
    pub fn events(self, events: fn(&R) -> [Option<EventId>; 3]) -> Self
    where
        R: 'a,
    {
        self.column("fevent", "Its finish event", move |row| events(row)[0])
            .column("creator", "The `fevent` of the task that issued it (from 24.03)", move |row| {
                events(row)[1]
            })
            .column("critical", "The event that it waited for (from 24.09)", move |row| {
                events(row)[2]
            })
    }
}
