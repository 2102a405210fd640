//! What is known of each of a node's launches, beyond its cost: what it does, to which arrays, and
//! how the program uses its result. The rules about causes read this, and never the log itself.

mod callers;
pub mod estimates;
pub mod mappings;
pub mod piece_loops;
pub mod repeated;
pub mod selections;
pub mod unused;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use self::estimates::PlainRates;
use self::piece_loops::PieceLoop;
use self::selections::Selection;
use super::costs::{LaunchCost, Line, NodeCosts};
use super::thread::ApiCall;
use crate::analysis::memory::logged_arrays;
use crate::legate::dataflow::Dataflow;
use crate::legate::names::{FunctionKind, TaskKind, as_written, function_kind, task_kind};
use crate::link::{LaunchIndex, LinkedNode, Origin, Processor, Role};
use crate::model::{Bytes, ProcKind};

#[derive(Clone, Copy)]
struct Kinds {
    task: Option<TaskKind>,
    function: Option<FunctionKind>,
}

pub struct Evidence<'a> {
    pub node: &'a LinkedNode,
    pub costs: &'a NodeCosts,
    /// Which arrays each launch used. It is empty unless `knows_arrays`.
    pub flow: Dataflow,
    pub knows_arrays: bool,
    /// Whether the program is Python on Legate, so that advice may speak of NumPy.
    pub is_numpy: bool,
    kinds: Vec<Kinds>,
    plain_rates: OnceLock<PlainRates>,
    piece_loops: OnceLock<Vec<PieceLoop>>,
    selections: OnceLock<Vec<Selection>>,
    /// How many processors of each kind the whole machine has.
    processors: FxHashMap<Option<ProcKind>, usize>,
}

impl<'a> Evidence<'a> {
    pub fn new(node: &'a LinkedNode, costs: &'a NodeCosts) -> Self {
        let (mut tasks, mut functions) = (FxHashMap::default(), FxHashMap::default());
        let of_launch = |(at, launch): (u32, &LaunchCost)| Kinds {
            task: launch
                .task
                .and_then(|id| *tasks.entry(id).or_insert_with(|| task_kind(node, id))),
            function: api_call(costs, LaunchIndex(at)).and_then(|call| {
                *functions.entry(call.name).or_insert_with(|| function_kind(call.function(node)))
            }),
        };
        let kinds = (0..).zip(&costs.launches).map(of_launch).collect();
        let mut files = node.names.source_lines.values().map(|(file, _)| file).peekable();
        let is_python = files.peek().is_none() || files.any(|file| is_python_file(file));
        let flow = Dataflow::of(node);
        let mut processors = FxHashMap::default();
        node.machine.processors.iter().for_each(|it| *processors.entry(it.kind).or_default() += 1);
        Self {
            node,
            costs,
            knows_arrays: flow.is_some(),
            flow: flow.unwrap_or_default(),
            is_numpy: node.is_legate && is_python,
            kinds,
            plain_rates: OnceLock::new(),
            piece_loops: OnceLock::new(),
            selections: OnceLock::new(),
            processors,
        }
    }

    /// The launches that this node's program issued, in order.
    pub fn program(&self) -> impl DoubleEndedIterator<Item = LaunchIndex> + Clone + use<> {
        (0..self.node.program().end().0).map(LaunchIndex)
    }

    pub fn launch(&self, launch: LaunchIndex) -> &'a LaunchCost {
        &self.costs.launches[launch.0 as usize]
    }

    /// The role of a launch. It is none for another node's, and past the last.
    pub fn role(&self, launch: LaunchIndex) -> Option<Role> {
        self.costs.launches.get(launch.0 as usize)?.role
    }

    pub fn task(&self, launch: LaunchIndex) -> Option<TaskKind> {
        self.kinds[launch.0 as usize].task
    }

    /// What the function that issued a launch does. Legate logs those from 26.01.
    pub fn function(&self, launch: LaunchIndex) -> Option<FunctionKind> {
        self.kinds[launch.0 as usize].function
    }

    /// The API call that issued a launch.
    pub fn call(&self, launch: LaunchIndex) -> Option<&'a ApiCall> {
        api_call(self.costs, launch)
    }

    /// Whether one API call issued both launches.
    pub fn is_same_call(&self, a: LaunchIndex, b: LaunchIndex) -> bool {
        self.call(a).zip(self.call(b)).is_some_and(|(a, b)| a.span == b.span)
    }

    pub fn line(&self, launch: LaunchIndex) -> &'a Line {
        self.costs.line(launch.0)
    }

    pub fn is_same_line(&self, a: LaunchIndex, b: LaunchIndex) -> bool {
        self.costs.line_position(a) == self.costs.line_position(b)
    }

    /// Where a launch was issued, with its own stack. One with no line has that of its [`Line`].
    pub fn origin(&self, launch: LaunchIndex) -> Option<Origin> {
        self.node.origin(self.launch(launch).op).or(self.line(launch).origin)
    }

    pub fn processor(&self, launch: LaunchIndex) -> Option<&'a Processor> {
        self.node.machine.processor(self.launch(launch).processor)
    }

    pub fn is_on_gpu(&self, launch: LaunchIndex) -> bool {
        self.processor(launch).is_some_and(Processor::is_gpu)
    }

    /// How many processors of the kind that ran a launch the whole machine has.
    pub fn processors_like(&self, launch: LaunchIndex) -> usize {
        let kind = self.processor(launch).and_then(|processor| processor.kind);
        self.processors.get(&kind).copied().unwrap_or_default()
    }

    /// The bytes that a launch wrote. For a job that was killed, Legate's log has those of new arrays.
    pub fn written(&self, launch: LaunchIndex) -> Bytes {
        let logged = || logged_arrays::of(self.node)?.launch_bytes.get(launch.0 as usize);
        match self.knows_arrays {
            true => self.flow.written(launch),
            false => logged().map_or(Bytes::ZERO, |bytes| bytes.written),
        }
    }

    /// Whether a launch is a task of the array library whose only result is a scalar.
    pub fn gives_scalar(&self, launch: LaunchIndex) -> bool {
        match self.task(launch) {
            Some(TaskKind::Scalar) => true,
            Some(_) => self.knows_arrays && self.flow.outputs(launch).next().is_none(),
            None => false,
        }
    }

    /// Whether a launch is a power whose exponent is a Python `int`. That has to be cast to the
    /// array's dtype first.
    pub fn is_whole_power(&self, launch: LaunchIndex) -> bool {
        let before = LaunchIndex(launch.0.saturating_sub(1));
        self.function(launch) == Some(FunctionKind::Power)
            && self.is_same_call(before, launch)
            && self.task(before) == Some(TaskKind::Cast)
            && self.gives_scalar(before)
    }

    /// The three commonest functions that issued some launches, for a message: " (`+`, `sum`)".
    pub fn function_names(&self, launches: impl IntoIterator<Item = LaunchIndex>) -> String {
        let mut counts = BTreeMap::<_, u64>::new();
        for call in launches.into_iter().filter_map(|launch| self.call(launch)) {
            *counts.entry(as_written(call.function(self.node))).or_default() += 1;
        }
        let mut names = Vec::from_iter(counts);
        names.sort_by_key(|&(_, count)| Reverse(count));
        let names: Vec<_> = names.iter().take(3).map(|(name, _)| format!("`{name}`")).collect();
        if names.is_empty() { String::new() } else { format!(" ({})", names.join(", ")) }
    }
}

/// The points of an indirect copy are logged as launches, and no call can be told for them.
fn api_call(costs: &NodeCosts, launch: LaunchIndex) -> Option<&ApiCall> {
    let is_copy = costs.launches.get(launch.0 as usize)?.role == Some(Role::Copy);
    costs.thread.call(launch).filter(|_| !is_copy)
}

/// A notebook's cell and `python -c` have no suffix.
fn is_python_file(file: &str) -> bool {
    file.rsplit('/').next().is_some_and(|name| name.ends_with(".py") || !name.contains('.'))
}
