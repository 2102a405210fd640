//! Describes each use of advanced indexing: what selects, how much, and what becomes of the result.
//!
//! cuPyNumeric turns `a[index]` into a few tasks and copies, which differ with the kind of index and
//! with the machine. The cheaper way to write it depends on what the index is, so this follows the
//! index back to the launch that made it.

use rustc_hash::FxHashMap;

use super::Evidence;
use crate::legate::dataflow::Operand;
use crate::legate::names::{FunctionKind, TaskKind};
use crate::link::{LaunchIndex, Role};
use crate::model::Bytes;

/// An index is followed back through at most this many launches.
const MAX_DEPTH: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Index {
    /// An array of no dimensions, where an `int` would give a view.
    Scalar,
    /// A mask, or the positions that `nonzero` found in one.
    Mask {
        /// The launch that last wrote the mask.
        writer: LaunchIndex,
        elements: u64,
        /// Whether the program called `nonzero` on it first.
        is_positions: bool,
    },
    /// Positions that were computed from `arange` alone.
    Pattern,
    /// Any other positions.
    Positions,
    /// The log does not tell.
    Unknown,
}

/// One `a[index]`, on either side of an assignment.
#[derive(Debug)]
pub struct Selection {
    /// Its launches, in order. The first is a task, if the log has any.
    pub launches: Vec<LaunchIndex>,
    pub index: Index,
    pub is_assignment: bool,
    /// Whether the mask stood beside slices, as in `a[:, mask]`.
    pub has_slices: bool,
    /// The array that it selects from or assigns to, with its size and its last writer.
    pub array: Option<Operand>,
    /// The size of what it selected.
    pub selected: Bytes,
    /// The launches that computed on what it selected, directly or not.
    pub users: Vec<LaunchIndex>,
}

impl Evidence<'_> {
    /// Whether the mask of a selection has an element for each of its array's, and not one for each row.
    pub fn has_full_mask(&self, selection: &Selection) -> bool {
        let Index::Mask { elements, .. } = selection.index else { return false };
        self.flow.inputs(selection.launches[0]).any(|input| {
            let size = self.flow.element_size(input).filter(|&size| size > 1);
            size.is_some_and(|size| elements.saturating_mul(size) == input.bytes.0 as u64)
        })
    }

    fn starts_selection(&self, launch: LaunchIndex) -> bool {
        let is_subscript =
            matches!(self.function(launch), Some(FunctionKind::GetItem | FunctionKind::SetItem));
        match self.task(launch) {
            Some(TaskKind::Nonzero) => is_subscript,
            // What other functions do inside is not the program's to change.
            Some(task) => task.is_indexing() && (is_subscript || self.call(launch).is_none()),
            None => !self.node.is_legate && self.launch(launch).indirect_copies > 0,
        }
    }

    /// The mask that a launch reads, or from which `nonzero` made the positions that it reads.
    fn mask_of(&self, launch: LaunchIndex, is_positions: bool) -> Option<Index> {
        let takes_mask = matches!(self.task(launch), Some(TaskKind::Mask | TaskKind::Nonzero));
        self.flow.inputs(launch).find_map(|input| {
            let writer = input.writer?;
            match self.task(writer) {
                _ if takes_mask => {
                    (self.flow.element_size(input) == Some(1)).then_some(Index::Mask {
                        writer,
                        elements: input.bytes.0 as u64,
                        is_positions,
                    })
                }
                Some(TaskKind::Nonzero) => self.mask_of(writer, true),
                _ => None,
            }
        })
    }

    /// Whether an array was computed from `arange` and scalars alone.
    fn is_pattern(&self, array: &Operand, depth: usize) -> bool {
        array.writer.filter(|_| depth > 0).is_some_and(|writer| match self.task(writer) {
            Some(TaskKind::Range) => true,
            Some(task) if task.is_elementwise() => {
                let mut inputs = self.flow.inputs(writer).peekable();
                inputs.peek().is_some() && inputs.all(|input| self.is_pattern(input, depth - 1))
            }
            _ => false,
        })
    }

    fn index_of(&self, launch: LaunchIndex, is_assignment: bool) -> Index {
        let recorded = self.origin(launch).map(|origin| self.node.places().call(origin));
        let arrays = self.flow.inputs(launch).count();
        // A scalar is no array in the log, so the task seems to have no index at all.
        let lacks_index = match self.task(launch) {
            Some(TaskKind::Zip) => arrays == 0,
            Some(TaskKind::Gather) => arrays == 1 && !is_assignment,
            _ => false,
        };
        match self.mask_of(launch, false) {
            _ if !self.knows_arrays => Index::Unknown,
            Some(mask) => mask,
            None if lacks_index || recorded.is_some_and(|call| call.has_scalar_array_index) => {
                Index::Scalar
            }
            None if self.flow.inputs(launch).any(|input| self.is_pattern(input, MAX_DEPTH)) => {
                Index::Pattern
            }
            None => Index::Positions,
        }
    }

    fn selection(&self, first: LaunchIndex) -> Selection {
        let is_assignment = self.function(first) == Some(FunctionKind::SetItem);
        let start = self.call(first).map_or(first, |call| call.launch.min(first));
        let others = (start.0..first.0).map(LaunchIndex).filter(|&it| self.is_same_call(it, first));
        Selection {
            launches: [first].into_iter().chain(others).collect(),
            index: self.index_of(first, is_assignment),
            is_assignment,
            has_slices: self.task(first) == Some(TaskKind::Nonzero),
            array: None,
            selected: Bytes::ZERO,
            users: Vec::new(),
        }
    }

    /// Finds the array that a selection is of, and what it selected.
    fn measure(&self, selection: &mut Selection) {
        let flow = &self.flow;
        let operands = || selection.launches.iter().flat_map(|&launch| flow.operands(launch));
        let is_own =
            |operand: &&Operand| selection.launches.contains(&flow.arrays[operand.array].made);
        let size = |operand: &&Operand| flow.arrays[operand.array].size;
        selection.array = operands().filter(|it| !is_own(it)).max_by_key(size).copied();
        // Its last result is the selected values. The earlier ones are their positions.
        let result = operands().rfind(|operand| operand.writes && is_own(operand));
        selection.selected = result.map(|operand| size(&operand)).unwrap_or_default();
    }

    /// Every use of advanced indexing by the program, in order.
    pub fn selections(&self) -> &[Selection] {
        self.selections.get_or_init(|| self.find_selections())
    }

    fn find_selections(&self) -> Vec<Selection> {
        let mut all = Vec::<Selection>::new();
        let mut latest_of_line = FxHashMap::<usize, usize>::default();
        // For each array that holds selected values, the selection that they came from.
        let mut selected = FxHashMap::<usize, usize>::default();
        for launch in self.program() {
            let line = self.costs.line_position(launch);
            let is_copy = self.role(launch) == Some(Role::Copy);
            let is_part = |&at: &usize| match all[at].launches[0] {
                first if is_copy => self.role(first) == Some(Role::Task),
                first => self.is_same_call(first, launch),
            };
            let part_of = latest_of_line.get(&line).copied().filter(is_part);
            let source = match part_of {
                Some(at) => {
                    all[at].launches.push(launch);
                    Some(at)
                }
                None if self.starts_selection(launch) => {
                    latest_of_line.insert(line, all.len());
                    all.push(self.selection(launch));
                    Some(all.len() - 1)
                }
                None => {
                    let inputs = self.flow.inputs(launch);
                    let source =
                        inputs.filter_map(|input| selected.get(&input.array).copied()).max();
                    source.inspect(|&at| all[at].users.push(launch))
                }
            };
            // What is computed element by element has the selection's size. Anything else does not.
            let is_selected = part_of.is_some()
                || self
                    .task(launch)
                    .is_some_and(|task| task.is_elementwise() || task.is_indexing());
            let made = self.flow.outputs(launch).filter(|output| output.writer.is_none());
            selected.extend(
                made.filter_map(|output| Some((output.array, source.filter(|_| is_selected)?))),
            );
        }
        all.iter_mut().for_each(|selection| self.measure(selection));
        all
    }
}
