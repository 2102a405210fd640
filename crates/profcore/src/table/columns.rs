//! Columns that several tables share, and the descriptions that they share, so that one thing has
//! one name and one meaning in every table.

use super::builder::Table;
use crate::link::{LinkedNode, RunMetadata};
use crate::model::{EventId, MemId, MemoryIndex, OpId, ProcId, Span, Times};

pub const ITEM_ID: &str =
    "The item's id, unique among the run's tasks, meta tasks, calls, transfers and instances";
pub const NODE: &str = "The node whose log holds it";
pub const REPAIRED: &str = "Whether its logged times were unusable or contradictory";
pub const LOWER_BOUND: &str = "True if the run is incomplete, so that the real peak may be higher";

pub const RATE: &str = "How fast it grows; null without a clock";
pub const SAMPLE_RATE: &str = "For a sampled memory, its growth from one sample to the next";
pub const STEP_RATE: &str = "For arrays and instances, the growth in each of the program's steps, \
    or where those are unknown, in each step of the growth";
pub const FULL_STEP: &str = "The step of the program in which a static memory would be full";
pub const UNTIL_FULL: &str = "How long after its last step a static memory would be full";
pub const FAILURE: &str = "The `id` in `failures`";
pub const HOLE: &str = "The largest hole between the live instances, where addresses are logged";
pub const OUTSIDE: &str = "The capacity that lies below the first of them and above the last";
pub const GROUP_NODE: &str = "The node; null across the machine";

impl RunMetadata {
    pub(crate) fn memory_id(&self, id: Option<MemId>) -> Option<&str> {
        self.machine.memory(id).map(|memory| &self.strings[memory.id])
    }

    pub(crate) fn processor_id(&self, id: Option<ProcId>) -> Option<&str> {
        self.machine.processor(id).map(|processor| &self.strings[processor.id])
    }
}

impl<'a, R: 'a> Table<'a, R> {
    /// The memory that a row is about.
    pub fn memory(self, run: &'a RunMetadata, position: fn(&R) -> MemoryIndex) -> Self {
        let memory = move |row: &R| &run.machine.memories[position(row)];
        self.column("memory", "The memory's id", move |row| &run.strings[memory(row).id])
            .column("name", "Its name", move |row| &run.strings[memory(row).name])
            .column("node", "Its node", move |row| memory(row).node())
    }

    /// The step or bin that a row covers.
    pub fn interval(self, span: fn(&R) -> Span) -> Self {
        let (start, stop) = (move |row: &R| span(row).start, move |row: &R| span(row).stop);
        self.column("start_ns", "The start of the step or bin", start)
            .column("stop_ns", "Its end", stop)
    }

    /// The operation that a row is, or serves.
    pub fn operation(self, node: &'a LinkedNode, op: fn(&R) -> Option<OpId>) -> Self {
        self.column("op_id", "Its operation, in `operations`", op).column(
            "source",
            "That operation's source line",
            move |row| node.op_source(op(row)),
        )
    }

    /// The interval in which a row ran.
    pub fn span(self, run: &'a RunMetadata, span: impl Fn(&R) -> Option<Span> + Copy + 'a) -> Self {
        self.column("start_ns", "When it started", move |row| span(row).map(|span| span.start))
            .column("stop_ns", "When it finished", move |row| span(row).map(|span| span.stop))
            .column("duration_ns", "The part of that interval inside the window", move |row| {
                span(row).map(|span| run.window.overlap(span))
            })
    }

    /// When a row was submitted, became ready and ran.
    pub fn times(self, run: &'a RunMetadata, times: fn(&R) -> Times) -> Self {
        self.column("create_ns", "When it was submitted", move |row| times(row).create)
            .column("ready_ns", "When its preconditions were met", move |row| times(row).ready)
            .span(run, move |row| times(row).span)
            .column("repaired", REPAIRED, move |row| times(row).repaired)
    }

    /// A row's own finish event, its creator's, and its precondition.
    pub fn events(self, events: fn(&R) -> [Option<EventId>; 3]) -> Self {
        self.column("fevent", "Its finish event", move |row| events(row)[0])
            .column("creator", "The `fevent` of the task that issued it (from 24.03)", move |row| {
                events(row)[1]
            })
            .column("critical", "The event that it waited for (from 24.09)", move |row| {
                events(row)[2]
            })
    }
}

/// Pairs each value with its group. `values` has one list for each group.
pub fn flatten<G, T>(groups: &[G], values: Vec<Vec<T>>) -> impl Iterator<Item = (&G, T)> {
    let rows = |(group, values): (_, Vec<T>)| values.into_iter().map(move |value| (group, value));
    groups.iter().zip(values).flat_map(rows)
}
