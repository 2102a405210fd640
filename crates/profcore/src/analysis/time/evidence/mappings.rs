//! Tells the inline mappings that the program asked for from those that Legion makes by itself.
//!
//! Once Python has an array's data, because the array came from NumPy or was read into it, the array
//! stays mapped. Legion then unmaps it for each task that uses it, waits for that task, and maps it
//! again. The line to change is the one that first mapped it, which may be far before the loop.
//!
//! The log does not say which array a mapping is of. But a mapped array is remapped after every use,
//! so among a task's arrays it is the one that has had that for longest.

use rustc_hash::FxHashMap;

use super::Evidence;
use crate::link::{LaunchIndex, Role};

/// The uses of one array while it stayed mapped.
#[derive(Debug)]
pub struct MappedArray {
    /// The attachment or the read that mapped it.
    pub cause: Option<LaunchIndex>,
    /// The launches after which Legion mapped it again.
    pub uses: Vec<LaunchIndex>,
}

impl Evidence<'_> {
    /// Whether a launch is a mapping that Legion made by itself, as part of the launch before it.
    pub fn is_remapping(&self, launch: LaunchIndex) -> bool {
        let is_mapping = |at: &LaunchIndex| self.role(*at) == Some(Role::InlineMapping);
        if !is_mapping(&launch) {
            return false;
        }
        // A task has few arrays, so few mappings can lie in between.
        let mut before = (0..launch.0).rev().map(LaunchIndex).take(8);
        let Some(user) = before.find(|at| !is_mapping(at)) else { return false };
        let source = |at| Some(self.node.origin(self.launch(at).op)?.source);
        let is_part = match self.call(launch) {
            Some(_) => self.is_same_call(launch, user),
            None if self.costs.thread.calls.is_empty() => {
                source(launch).is_some() && source(launch) == source(user)
            }
            None => false,
        };
        self.node.is_legate && self.role(user) == Some(Role::Task) && is_part
    }

    /// The mappings that Legion made by itself after a launch.
    pub fn remappings(&self, launch: LaunchIndex) -> impl Iterator<Item = LaunchIndex> + '_ {
        (launch.0 + 1..).map(LaunchIndex).take_while(|&next| self.is_remapping(next))
    }

    /// Every array that was used while it was mapped.
    pub fn mapped_arrays(&self) -> Vec<MappedArray> {
        let (mut all, mut last_cause) = (Vec::<MappedArray>::new(), None);
        // For each array whose last use was remapped, its position in `all`.
        let mut current = FxHashMap::<usize, usize>::default();
        for launch in self.program() {
            let operands = self.flow.operands(launch).iter().map(|operand| operand.array);
            match self.role(launch) {
                Some(Role::Task) if self.is_remapping(launch.next()) => {}
                Some(Role::Task) => {
                    operands.for_each(|array| _ = current.remove(&array));
                    continue;
                }
                // Legate maps an attached array at its first use, inside that call.
                Some(Role::InlineMapping)
                    if self.is_remapping(launch) || self.is_same_call(launch, launch.next()) =>
                {
                    continue;
                }
                Some(Role::InlineMapping | Role::Attach) => {
                    last_cause = Some(launch);
                    continue;
                }
                _ => continue,
            }
            // Where the arrays are not known, the line stands in for them.
            let line = (!self.knows_arrays).then(|| self.costs.line_position(launch));
            let candidates = operands.chain(line).map(|array| {
                let made = self.flow.arrays.get(array).map(|life| life.made);
                let attachment = made.filter(|&made| self.role(made) == Some(Role::Attach));
                let at = *current.entry(array).or_insert_with(|| {
                    all.push(MappedArray { cause: attachment.or(last_cause), uses: Vec::new() });
                    all.len() - 1
                });
                // An array that is newer than the last read cannot have been mapped by it.
                (made > all[at].cause, attachment.is_none(), at)
            });
            if let Some((.., at)) = candidates.min() {
                all[at].uses.push(launch);
            }
        }
        all.retain(|array| !array.uses.is_empty());
        all
    }
}
