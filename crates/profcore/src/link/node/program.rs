//! A node's operations in the order in which the program issued them.
//!
//! The program runs ahead of its tasks, and those finish in any order. But a node numbers its
//! operations as they are issued, so their ids are the program's own clock.

use rustc_hash::FxHashMap;

use crate::link::{ByOperation, Call, LinkedNode, LogMetadata, Names};
use crate::model::{Nanos, OpId, Strings, Sym};
use crate::storage::records::{self, CallKind, KindTable};

/// What an operation does for the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// It runs a task, on one point or many.
    Task,
    /// It copies, gathers or scatters.
    Copy,
    /// It gives a field one value. That is written only once some other operation needs it.
    Fill,
    /// It lets the runtime use one of the program's own buffers.
    Attach,
    /// It brings a field to the program's own thread.
    InlineMapping,
}

/// An index in the program's order: the number of launches before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LaunchIndex(pub u32);

impl LaunchIndex {
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    /// How many launches after `earlier` it comes, or 0.
    pub fn since(self, earlier: Self) -> u32 {
        self.0.saturating_sub(earlier.0)
    }
}

/// An operation that the program issued itself.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    pub op: OpId,
    pub role: Role,
    pub task: Option<u32>,
    pub source: Option<Sym>,
}

/// What one node's program issued.
#[derive(Debug, Default)]
pub struct Program {
    /// The task that issued most of the node's operations: the top-level task, or one that it
    /// launches to run the program in, as `legion_python` and Regent do.
    pub main: Option<OpId>,
    /// Its launches, in order.
    pub launches: Vec<Launch>,
    /// Where it discarded a field, in order. Legate does that for each array that is dropped.
    pub discards: Vec<LaunchIndex>,
    indexes: ByOperation<LaunchIndex>,
}

enum Issued {
    Launch(Role),
    Discard,
}

/// What Legion means by the name of a kind of operation.
fn issued(kind: &str) -> Option<Issued> {
    Some(Issued::Launch(match kind {
        "Task" => Role::Task,
        "Copy" => Role::Copy,
        "Fill" => Role::Fill,
        "Attach" => Role::Attach,
        "Mapping" | "Inline Mapping" => Role::InlineMapping,
        "Discard" => return Some(Issued::Discard),
        _ => return None,
    }))
}

/// The role of the launch that a call to the runtime issues.
fn issues(call: &str) -> Option<Role> {
    Some(match call.strip_prefix("Runtime::")? {
        "execute_task" | "execute_index_space" => Role::Task,
        "issue_copy_operation" => Role::Copy,
        "fill_field" | "fill_fields" => Role::Fill,
        "attach_external_resource" | "attach_external_resources" => Role::Attach,
        "map_region" | "remap_region" => Role::InlineMapping,
        _ => return None,
    })
}

/// For each role, the starts of the `calls` that issued such a launch.
fn call_starts(node: &LinkedNode, calls: &[Call]) -> FxHashMap<Role, Vec<Nanos>> {
    let (mut roles, mut starts) = (FxHashMap::default(), FxHashMap::<Role, Vec<Nanos>>::default());
    for call in calls.iter().filter(|call| call.kind == CallKind::Runtime) {
        let role = *roles.entry(call.code).or_insert_with(|| issues(&node.call_name(call)));
        if let Some((role, span)) = role.zip(call.span) {
            starts.entry(role).or_default().push(span.start);
        }
    }
    starts
}

/// The id that more than half of `ids` are, by the Boyer-Moore majority vote.
fn majority(ids: impl Iterator<Item = OpId> + Clone) -> Option<OpId> {
    let vote = |(leader, lead): (_, usize), id| match lead {
        0 => (Some(id), 1),
        _ if leader == Some(id) => (leader, lead + 1),
        _ => (leader, lead - 1),
    };
    let (leader, _) = ids.clone().fold((None, 0), vote);
    leader.filter(|&leader| 2 * ids.clone().filter(|&id| id == leader).count() > ids.count())
}

impl Program {
    /// Slices, points and the main task itself are not launches.
    pub(super) fn new(node: &LinkedNode) -> Self {
        let rows = node.local.log.rows::<records::Operation>();
        let mut operations: Vec<_> = rows
            .filter_map(|row| node.operations.get(row.op_id))
            .filter(|operation| operation.launch.is_none() && operation.parent.is_some())
            .collect();
        operations.sort_by_key(|operation| operation.id);
        operations.dedup_by_key(|operation| operation.id);
        let main = majority(operations.iter().filter_map(|operation| operation.parent));
        let mut program = Self { main, indexes: node.by_operation(), ..Self::default() };
        let mut kinds = FxHashMap::default();
        for operation in operations.into_iter().filter(|operation| Some(operation.id) != main) {
            let Some(kind) = operation.kind else { continue };
            let meaning = || issued(&node.kind_name(KindTable::Operation, kind));
            match *kinds.entry(kind).or_insert_with(meaning) {
                Some(Issued::Discard) => program.discards.push(program.end()),
                Some(Issued::Launch(role)) => {
                    let source = operation.origin.map(|origin| origin.source);
                    let (op, index) = (operation.id, program.end());
                    program.indexes.entry(op, || index);
                    program.launches.push(Launch { op, role, task: operation.task, source });
                }
                None => {}
            }
        }
        program
    }

    /// The index after its last launch other than a fill. Legate issues the fills that it has put
    /// off when the program exits.
    pub fn end_of_work(&self) -> LaunchIndex {
        let last = self.launches.iter().rposition(|launch| launch.role != Role::Fill);
        last.map_or(self.end(), |last| LaunchIndex(last as u32).next())
    }

    /// The index after its last launch.
    pub fn end(&self) -> LaunchIndex {
        LaunchIndex(self.launches.len() as u32)
    }

    pub fn launch(&self, index: LaunchIndex) -> &Launch {
        &self.launches[index.0 as usize]
    }

    /// The index of the launch that an operation is, or is a point of.
    #[inline]
    pub fn index_of(&self, node: &LinkedNode, op: Option<OpId>) -> Option<LaunchIndex> {
        let operation = node.operations.get(op)?;
        self.indexes.get(operation.launch.unwrap_or(operation.id))
    }

    /// When each launch was issued.
    ///
    /// From 26.01 the calls to the runtime are logged. If a role has as many calls as launches, its
    /// k-th call issued its k-th launch. Any other launch gets an upper bound: the runtime's first work
    /// on it, which `times` holds, or on any later launch. So first work at 5, 9 and 7 gives 5, 7 and
    /// 7.
    pub fn issue_times(
        &self,
        node: &LinkedNode,
        calls: &[Call],
        mut times: Vec<Nanos>,
    ) -> Vec<Nanos> {
        let mut starts = call_starts(node, calls);
        let mut end = self.end();
        if node.local.log.is_cut_short() {
            let until;
            (end, until) = self.end_of_calls(node, calls);
            starts.values_mut().for_each(|starts| starts.retain(|&start| start <= until));
        }
        let count = |role| self.indexes_of(role).take_while(|&index| index < end).count();
        starts.retain(|&role, starts| count(role) == starts.len());
        for (role, starts) in starts {
            self.indexes_of(role).zip(starts).for_each(|(at, start)| times[at.0 as usize] = start);
        }
        (1..times.len()).rev().for_each(|at| times[at - 1] = times[at - 1].min(times[at]));
        times
    }

    /// The index after the last task whose call is among `calls`, and the time of that call. In an
    /// unfinished log, the calls can end long before the launches do.
    pub fn end_of_calls(&self, node: &LinkedNode, calls: &[Call]) -> (LaunchIndex, Nanos) {
        let starts = call_starts(node, calls).remove(&Role::Task).unwrap_or_default();
        let last = self.indexes_of(Role::Task).zip(starts).last();
        last.map(|(index, start)| (index.next(), start)).unwrap_or_default()
    }

    pub fn indexes_of(&self, role: Role) -> impl Iterator<Item = LaunchIndex> + '_ {
        let launches = (0..).map(LaunchIndex).zip(&self.launches);
        launches.filter(move |(_, launch)| launch.role == role).map(|(index, _)| index)
    }
}

impl LinkedNode {
    /// What its program issued.
    pub fn program(&self) -> &Program {
        self.cache.get(|| Program::new(self))
    }
}

pub(crate) fn is_legate(names: &Names, strings: &Strings) -> bool {
    const LIBRARIES: [&str; 3] = ["legate", "cupynumeric", "cunumeric"];
    let mut names = names.mappers_and_tasks().map(|name| &strings[name]);
    names.any(|name| LIBRARIES.iter().any(|library| name.contains(library)))
}

pub(crate) fn has_discards(logs: &[LogMetadata], names: &Names, strings: &Strings) -> bool {
    let kinds = logs.iter().flat_map(|log| &log.operation_kinds);
    let mut names = kinds.filter_map(|&kind| strings.get(names.kind(KindTable::Operation, kind)));
    names.any(|name| matches!(issued(name), Some(Issued::Discard)))
}
