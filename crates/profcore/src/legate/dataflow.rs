//! Which arrays each launch read and wrote, and which launch gave it each of them.
//!
//! [`arrays`] lists the accesses array by array. Rules about speed follow the program's order
//! instead, so this sorts them by launch. Scalars are futures, and a profile does not say who reads
//! those. It does not say which array an inline mapping reads either.

use std::ops::RangeInclusive;

use super::arrays::{self, Basis, NodeArrays, State};
use crate::link::{LaunchIndex, LinkedNode};
use crate::model::Bytes;

/// What one launch does to one array.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    /// The array's position in [`Dataflow::arrays`].
    pub array: usize,
    /// Whether it writes. Unless it makes the array, it may then read it too.
    pub writes: bool,
    /// How much it touches. Before Legate 26.06, that is whole instances.
    pub bytes: Bytes,
    /// The last launch that wrote the array before this one. It is none if this one makes it.
    pub writer: Option<LaunchIndex>,
}

#[derive(Clone, Copy, Debug)]
pub struct ArrayLife {
    /// The most that one launch touched of it.
    pub size: Bytes,
    /// Its bytes in memory. That is more than `size` if launches only ever touched pieces of it.
    pub stored: Bytes,
    pub element_size: Option<u64>,
    pub made: LaunchIndex,
    pub last_write: LaunchIndex,
    pub last_use: LaunchIndex,
    /// A launch by which the program had dropped it, if it did.
    pub dropped_by: Option<LaunchIndex>,
}

#[derive(Debug, Default)]
pub struct Dataflow {
    pub arrays: Vec<ArrayLife>,
    /// The operands of all launches, in the program's order.
    operands: Vec<Operand>,
    /// For each launch, the position of its first operand, and then the end of the last.
    starts: Vec<u32>,
    /// Each array with each launch that wrote it, in order.
    writes: Vec<(usize, LaunchIndex)>,
}

impl Dataflow {
    fn new(arrays: &NodeArrays, end: LaunchIndex) -> Self {
        let (mut flow, mut operands) = (Self::default(), Vec::new());
        for (at, array) in arrays.all.iter().enumerate() {
            let mut writer = None;
            for access in &array.accesses {
                let (writes, bytes) = (access.writes, access.touched);
                operands.push((access.launch, Operand { array: at, writes, bytes, writer }));
                flow.writes.extend(writes.then_some((at, access.launch)));
                writer = if writes { Some(access.launch) } else { writer };
            }
            let heir = arrays.all.get(at + 1).filter(|next| next.generation > 0);
            let is_dropped = array.state == State::Cached && array.basis > Basis::Guessed;
            flow.arrays.push(ArrayLife {
                size: array.accesses.iter().map(|access| access.touched).max().unwrap_or_default(),
                stored: array.parts.iter().map(|part| part.bytes).sum(),
                element_size: array.element_size,
                made: array.first_write.launch,
                last_write: array.last_write.launch,
                last_use: array.accesses.last().map_or(end, |access| access.launch),
                dropped_by: is_dropped.then(|| heir.map_or(end, |next| next.first_write.launch)),
            });
        }
        operands.sort_by_key(|&(launch, _)| launch);
        flow.starts = vec![0; end.0 as usize + 1];
        operands.iter().for_each(|(launch, _)| flow.starts[launch.0 as usize + 1] += 1);
        (1..flow.starts.len()).for_each(|at| flow.starts[at] += flow.starts[at - 1]);
        flow.operands = operands.into_iter().map(|(_, operand)| operand).collect();
        flow
    }

    /// The dataflow of a node, if its arrays are known.
    pub fn of(node: &LinkedNode) -> Option<Self> {
        Some(Self::new(arrays::of(node)?, node.program().end()))
    }

    pub fn operands(&self, launch: LaunchIndex) -> &[Operand] {
        match self.starts.get(launch.0 as usize..launch.0 as usize + 2) {
            Some(&[start, end]) => &self.operands[start as usize..end as usize],
            _ => &[],
        }
    }

    /// Whether one of some launches writes an array.
    pub fn is_written(&self, array: usize, launches: RangeInclusive<LaunchIndex>) -> bool {
        let next = self.writes.partition_point(|&write| write < (array, *launches.start()));
        self.writes.get(next).is_some_and(|(of, launch)| *of == array && launches.contains(launch))
    }

    /// The arrays that a launch only reads.
    pub fn inputs(&self, launch: LaunchIndex) -> impl Iterator<Item = &Operand> + Clone {
        self.operands(launch).iter().filter(|operand| !operand.writes)
    }

    pub fn outputs(&self, launch: LaunchIndex) -> impl Iterator<Item = &Operand> + Clone {
        self.operands(launch).iter().filter(|operand| operand.writes)
    }

    pub fn written(&self, launch: LaunchIndex) -> Bytes {
        self.outputs(launch).map(|operand| operand.bytes).sum()
    }

    /// What it reads and writes together.
    pub fn touched(&self, launch: LaunchIndex) -> Bytes {
        self.operands(launch).iter().map(|operand| operand.bytes).sum()
    }

    pub fn element_size(&self, operand: &Operand) -> Option<u64> {
        self.arrays[operand.array].element_size
    }

    /// The most elements that it touches of one array whose dtype has a known size.
    pub fn elements(&self, launch: LaunchIndex) -> u64 {
        let of =
            |operand: &Operand| (operand.bytes.0 as u64).checked_div(self.element_size(operand)?);
        self.operands(launch).iter().filter_map(of).max().unwrap_or_default()
    }
}
