//! Where in the program a launch or a sample comes from: its line, its call stack and its call of
//! cuPyNumeric.
//!
//! A recording has the whole stack of the program's frames. A plain profile has one line, which is
//! then a stack of one frame with no function. The stacks of a run form a tree, in which each frame
//! points to its caller, so that a stack is one number and common callers are stored once.

use serde::{Deserialize, Serialize};

use crate::link::RunMetadata;
use crate::model::{CallIndex, LevelIndex, List, StackIndex, Sym};

/// Where in the application something comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// The line with its whole path, such as `/home/me/heat.py:9`, or a name that the program gave.
    pub provenance: Sym,
    /// The same with as little of its path as tells it from the run's other files: `heat.py:9`.
    pub source: Sym,
    /// The program's frames that lead there. The innermost is that line.
    pub stack: StackIndex,
    /// What a recording says of the call that was under way.
    pub call: Option<CallIndex>,
}

/// One frame of the program's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// As in [`Origin`].
    pub provenance: Sym,
    /// As in [`Origin`].
    pub source: Sym,
    /// The function that the line is in: `Solver.step`, or `<module>`. Only a recording has it.
    pub function: Option<Sym>,
    /// The stack that called that function.
    pub caller: Option<StackIndex>,
    /// Whether the line is a library's. No launch, sample or failure keeps such a frame.
    pub(crate) is_library: bool,
}

/// What the recorder saw of one call of cuPyNumeric, or of a task of the program's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RecordedCall {
    /// The function that the program called: `ndarray.__add__`, `sin` or `linalg.norm`.
    pub function: Option<Sym>,
    /// The name that the program gave with `Scope(provenance=...)`.
    pub scope: Option<Sym>,
    /// Whether its arguments differed from those of the previous call at that point of the code, or
    /// could not be compared. See [`RunMetadata::has_changed_arguments`].
    pub has_changed_arguments: Option<bool>,
    /// Whether it was indexed with an array of no dimensions, where an `int` would do.
    pub has_scalar_array_index: bool,
    /// Where it lies in the program's loops and branches: the innermost level of that path.
    pub position: Option<LevelIndex>,
    /// Whether an odd number of calls came before it there. That is only counted in a loop.
    pub is_odd: bool,
    /// For the first loops around it after the outermost, whether the program has entered each an
    /// odd number of times, if the recorder could tell.
    pub odd_loops: [Option<bool>; 3],
}

/// A loop or a call on the way from the program's top to a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Level {
    /// The loop that it is in, or else the call of its function.
    pub outer: Option<LevelIndex>,
    /// The first line of its function.
    pub function: u32,
    /// Where it starts in that function's bytecode.
    pub offset: u32,
    /// Whether it is a loop, and not a call.
    pub is_loop: bool,
    /// The offsets between which everything is skipped with it, if a branch can skip it.
    pub branch: Option<(u32, u32)>,
    /// The offsets between which nothing can follow it in one pass, as an `else` cannot.
    pub other_branch: Option<(u32, u32)>,
}

impl Level {
    /// Whether one pass through their outer level can come to `other` after this one.
    pub fn is_before(&self, other: &Self) -> bool {
        self.function == other.function
            && self.offset < other.offset
            && self.other_branch.is_none_or(|(start, stop)| !(start..stop).contains(&other.offset))
    }

    /// Whether each pass through their outer level that runs `other` runs this one too.
    pub fn runs_with(&self, other: &Self) -> bool {
        self.function == other.function
            && self.branch.is_none_or(|(start, stop)| (start..stop).contains(&other.offset))
    }
}

/// The stacks and calls of a run.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Places {
    /// The innermost frame of each stack. A caller comes before its callees.
    pub stacks: List<StackIndex, Frame>,
    pub(super) calls: List<CallIndex, RecordedCall>,
    /// The levels of all positions, which form a tree as the stacks do.
    pub levels: List<LevelIndex, Level>,
}

impl Places {
    /// The levels of a position, the outermost first.
    pub fn path(&self, position: LevelIndex) -> Vec<LevelIndex> {
        let outwards = std::iter::successors(Some(position), |&level| self.levels[level].outer);
        let mut path: Vec<_> = outwards.collect();
        path.reverse();
        path
    }

    /// A stack, its caller, and so on outwards.
    pub fn outwards(&self, stack: StackIndex) -> impl Iterator<Item = StackIndex> + Clone + '_ {
        std::iter::successors(Some(stack), |&stack| self.stacks[stack].caller)
    }

    /// The frames of a stack, the outermost first.
    pub fn frames(&self, stack: StackIndex) -> Vec<Frame> {
        let mut frames: Vec<_> = self.outwards(stack).map(|stack| self.stacks[stack]).collect();
        frames.reverse();
        frames
    }

    /// The innermost line of a stack.
    pub fn origin(&self, stack: StackIndex) -> Origin {
        let Frame { provenance, source, .. } = self.stacks[stack];
        Origin { provenance, source, stack, call: None }
    }

    /// What was recorded of the call at `origin`. All is none in a plain profile.
    pub fn call(&self, origin: Origin) -> RecordedCall {
        origin.call.map(|call| self.calls[call]).unwrap_or_default()
    }

    /// Whether the recorder has noted any stack.
    pub fn has_recorded_stacks(&self) -> bool {
        self.stacks.iter().any(|frame| frame.function.is_some())
    }

    pub(crate) fn is_library(&self, origin: Origin) -> bool {
        self.stacks[origin.stack].is_library
    }
}

impl RunMetadata {
    /// The stacks and calls that its origins refer to.
    pub fn places(&self) -> &Places {
        &self.names.places
    }

    /// A frame as reports show it: `ops.py:6 in laplace`, or the line alone outside any function.
    pub fn frame_name(&self, frame: &Frame) -> String {
        let source = &self.strings[frame.source];
        match self.strings.get(frame.function).filter(|&function| function != "<module>") {
            Some(function) => format!("{source} in {function}"),
            None => source.to_owned(),
        }
    }

    /// The frame that called the innermost function of a stack, in the same form.
    pub fn caller_name(&self, stack: StackIndex) -> Option<String> {
        let stacks = &self.places().stacks;
        Some(self.frame_name(&stacks[stacks[stack].caller?]))
    }

    /// A stack as a finding has it, the outermost frame first. It is empty if it was not recorded.
    pub fn stack_names(&self, stack: StackIndex) -> Vec<String> {
        let frames = self.places().frames(stack);
        let recorded = frames.iter().filter(|frame| frame.function.is_some());
        recorded.map(|frame| self.frame_name(frame)).collect()
    }

    /// Whether the call that made a launch had other arguments than the previous call at that point
    /// of the code, under the same stack. It is none if that was not recorded.
    ///
    /// The first call there has not changed. An array counts as the same if it is the same object,
    /// or came from a call that had not changed itself. Whether something wrote to it in between is
    /// for the profile to tell. Random numbers, and NumPy's arrays, always count as changed.
    pub fn has_changed_arguments(&self, origin: Origin) -> Option<bool> {
        self.places().call(origin).has_changed_arguments
    }
}
