//! Names each of a node's launches, so that [`super::loops`] can tell which of them recur.
//!
//! A name is a launch's task with its place: the call stack in a recording, and else the line.

use rustc_hash::FxHashMap;

use super::loops::{Name, Sequence};
use super::ranges;
use crate::legate::names::{TaskKind, task_kind};
use crate::link::{Launch, LaunchIndex, LinkedNode, Origin, Role};
use crate::model::{OpId, Span, Sym};

/// The launches whose order is the program's. Those of other tasks interleave with them by chance,
/// and Legate puts a fill off until its array is used or dropped.
pub fn own_launches(node: &LinkedNode) -> Vec<LaunchIndex> {
    let program = node.program();
    let parent = |op: Option<OpId>| node.operations.get(op).and_then(|operation| operation.parent);
    let is_own = |launch: &Launch| match program.main {
        _ if launch.role == Role::Fill && node.is_legate => false,
        Some(main) => parent(Some(launch.op)) == Some(main),
        None => parent(parent(Some(launch.op))).is_none(),
    };
    let launches = (0..).map(LaunchIndex).zip(&program.launches);
    launches.filter(|(_, launch)| is_own(launch)).map(|(index, _)| index).collect()
}

/// The names of the launches in `indexes`. `ran` has when each of them ran, and `function` gives the
/// array function that issued one, if that is to be part of its name.
pub fn sequence(
    node: &LinkedNode,
    indexes: &[LaunchIndex],
    ran: &[Option<Span>],
    function: impl Fn(LaunchIndex) -> Option<Sym>,
) -> Sequence {
    let (program, places) = (node.program(), node.places());
    let is_cut = program.main.is_some() && node.execution(program.main).is_none();
    let mut sequence = Sequence { is_cut, ..Sequence::default() };
    let (mut names, mut lines, mut labels) =
        <(FxHashMap<_, _>, FxHashMap<_, _>, FxHashMap<_, _>)>::default();
    let mut finished = ran.iter().flatten().map(|span| span.start).min().unwrap_or_default();
    for (&index, ran) in indexes.iter().zip(ran) {
        let launch = program.launch(index);
        // A label such as "step 17" would give each turn names of its own.
        let is_place = |origin: &Origin| {
            let is_label = || ranges::is_numbered_label(node, origin.source);
            !*labels.entry(origin.source).or_insert_with(is_label)
        };
        let origin = node.origin(Some(launch.op)).filter(is_place);
        let function = origin.and_then(|origin| places.call(origin).function).or(function(index));
        let key = (launch.role, launch.task, origin.map(|origin| origin.stack), function);
        let name = *names.entry(key).or_insert_with(|| {
            let count = lines.len() as u32;
            let line = origin.map(|origin| *lines.entry(origin.stack).or_insert(count));
            let kind = launch.task.and_then(|task| task_kind(node, task));
            let is_read = launch.role == Role::InlineMapping || kind == Some(TaskKind::Scalar);
            sequence.names.push(Name { line, is_read });
            sequence.names.len() as u32 - 1
        });
        let stop = ran.map_or(finished, |span| span.stop.max(finished));
        sequence.launches.push(name);
        sequence.times.push(stop - finished);
        finished = stop;
    }
    sequence
}
