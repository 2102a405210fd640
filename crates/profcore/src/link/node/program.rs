//! A node's operations in the order in which the program issued them.
//!
//! The program runs ahead of its tasks, and those finish in any order. But a node numbers its
//! operations as they are issued, so their ids are the program's own clock.

use rustc_hash::FxHashMap;

use crate::link::{ByOperation, LinkedNode, LogMetadata, Names};
use crate::model::{OpId, Strings, Sym};
use crate::storage::records::{self, KindTable};

/// What an operation does for the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// It runs a task, on one point or many.
    Task,
    /// It copies, gathers or scatters.
    Copy,
    /// It gives a field one value. That is written only once some other operation needs it.
    Fill,
    /// It lends the program's own buffer to the runtime.
    Attach,
    /// It brings a field to the program's own thread.
    InlineMapping,
}

/// A place in the program's order: the number of launches before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LaunchIndex(pub u32);

impl LaunchIndex {
    /// The place after it.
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
    /// Its id.
    pub op: OpId,
    /// What it does.
    pub role: Role,
    /// The task that it runs.
    pub task: Option<u32>,
    /// Its source line.
    pub source: Option<Sym>,
}

/// What one node's program issued.
#[derive(Debug, Default)]
pub struct Program {
    /// The task that issued most of the node's operations. It is the top-level task, or one that the
    /// top-level task launches to run the program in, as `legion_python` and Regent do.
    pub main: Option<OpId>,
    /// Its launches, in order.
    pub launches: Vec<Launch>,
    /// Where it discarded a field, in order. Legate does that for each array that is dropped.
    pub discards: Vec<LaunchIndex>,
    ticks: ByOperation<LaunchIndex>,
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

/// The id that more than half of `ids` are.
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
    /// The top-level task is not among its launches.
    fn new(run: &LinkedNode) -> Self {
        let rows = run.local.log.rows::<records::Operation>();
        let mut operations: Vec<_> = rows
            .filter_map(|row| run.operations.get(row.op_id))
            .filter(|operation| operation.launch.is_none() && operation.parent.is_some())
            .collect();
        operations.sort_by_key(|operation| operation.id);
        operations.dedup_by_key(|operation| operation.id);
        let main = majority(operations.iter().filter_map(|operation| operation.parent));
        let (mut program, mut kinds) =
            (Self { main, ticks: run.by_operation(), ..Self::default() }, FxHashMap::default());
        for operation in operations.into_iter().filter(|operation| Some(operation.id) != main) {
            let Some(kind) = operation.kind else { continue };
            let meaning = || issued(&run.kind_name(KindTable::Operation, kind));
            match *kinds.entry(kind).or_insert_with(meaning) {
                Some(Issued::Discard) => program.discards.push(program.end()),
                Some(Issued::Launch(role)) => {
                    let source = operation.origin.map(|origin| origin.source);
                    let end = program.end();
                    program.ticks.entry(operation.id, || end);
                    program.launches.push(Launch {
                        op: operation.id,
                        role,
                        task: operation.task,
                        source,
                    });
                }
                None => {}
            }
        }
        program
    }

    /// The place after its last launch other than a fill. Legate issues the fills that it has put
    /// off when the program exits.
    pub fn end_of_work(&self) -> LaunchIndex {
        let last = self.launches.iter().rposition(|launch| launch.role != Role::Fill);
        last.map_or(self.end(), |last| LaunchIndex(last as u32).next())
    }

    /// The place after its last launch.
    pub fn end(&self) -> LaunchIndex {
        LaunchIndex(self.launches.len() as u32)
    }

    /// The launch at a place before [`Self::end`].
    pub fn launch(&self, tick: LaunchIndex) -> &Launch {
        &self.launches[tick.0 as usize]
    }

    /// The place of the launch that an operation is, or is a point of.
    #[inline]
    pub fn index_of(&self, run: &LinkedNode, op: Option<OpId>) -> Option<LaunchIndex> {
        let operation = run.operations.get(op)?;
        self.ticks.get(operation.launch.unwrap_or(operation.id))
    }

    /// The places of the launches with a role.
    pub fn indexes_of(&self, role: Role) -> impl Iterator<Item = LaunchIndex> + '_ {
        (0..)
            .zip(&self.launches)
            .filter(move |(_, launch)| launch.role == role)
            .map(|(at, _)| LaunchIndex(at))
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

pub(crate) fn has_discards(heads: &[LogMetadata], names: &Names, strings: &Strings) -> bool {
    let kinds = heads.iter().flat_map(|head| &head.operation_kinds);
    let mut names = kinds.filter_map(|&kind| strings.get(names.kind(KindTable::Operation, kind)));
    names.any(|name| matches!(issued(name), Some(Issued::Discard)))
}
