//! Puts a node's tasks into groups that are meant to run side by side.
//!
//! The points of an index launch are a group. So are the single launches of one task in one step, or
//! in a row if there are no steps. A group whose members wait for each other takes turns instead.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::Reason;
use super::items::{self, ItemAt, Items};
use crate::analysis::time::steps;
use crate::model::{Nanos, OpId, Percent, ProcId, Span, parameters};

parameters! {
    /// Tasks that wait for each other take turns if no more of their processors run them at once.
    max_busy_in_turns: Percent = Percent(60),
}

/// How the members of a group ran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    SideBySide,
    /// Each waited for another, though it needs no result from that.
    Turns(Reason),
    /// Each reads what the one before has written.
    Pipeline,
}

#[derive(Debug, Default)]
pub struct Group {
    pub task: u32,
    pub is_index_launch: bool,
    pub members: Vec<ItemAt>,
    /// From the start of its first member to the end of its last.
    pub span: Span,
    /// How long each processor ran its members.
    pub times: BTreeMap<Option<ProcId>, Nanos>,
    pub order: Order,
}

impl Group {
    pub fn shares_a_processor(&self, other: &Self) -> bool {
        self.times.keys().any(|processor| other.times.contains_key(processor))
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Key {
    IndexLaunch(OpId),
    InStep(u32, usize),
    InRow(usize),
}

pub struct Groups {
    pub all: Vec<Group>,
    positions: FxHashMap<ItemAt, usize>,
}

impl Groups {
    pub fn new(items: &Items) -> Self {
        let node = items.node;
        let tasks = items.tasks().filter_map(|(at, it)| Some((it.op, it.role.task()?, at)));
        let mut tasks: Vec<_> = tasks.collect();
        tasks.sort_unstable();
        let mut groups = Self { all: Vec::new(), positions: FxHashMap::default() };
        let mut keys = FxHashMap::default();
        for (row, same_task) in tasks.chunk_by(|a, b| a.1 == b.1).enumerate() {
            for &(op, task, at) in same_task {
                let launch = node.operations.get(op).and_then(|operation| operation.launch);
                let step = || steps::of(node)?.step_of(node.program().index_of(node, op)?);
                let key = launch.map(Key::IndexLaunch).or_else(|| Some(Key::InStep(task, step()?)));
                let (item, is_index_launch) = (&items.get(at), launch.is_some());
                let position = *keys.entry(key.unwrap_or(Key::InRow(row))).or_insert_with(|| {
                    groups.all.push(Group {
                        task,
                        is_index_launch,
                        span: item.span,
                        ..Group::default()
                    });
                    groups.all.len() - 1
                });
                let group = &mut groups.all[position];
                let waited: Nanos = item.waits.iter().map(|wait| wait.span.len()).sum();
                *group.times.entry(item.processor).or_default() +=
                    (item.span.len() - waited).max(Nanos::ZERO);
                group.span = group.span.hull(item.span);
                group.members.push(at);
                groups.positions.insert(at, position);
            }
        }
        for position in 0..groups.all.len() {
            groups.all[position].order = groups.order(items, position);
        }
        groups
    }

    /// The position and the group of a task.
    pub fn of(&self, task: ItemAt) -> Option<(usize, &Group)> {
        self.positions.get(&task).map(|&position| (position, &self.all[position]))
    }

    fn order(&self, items: &Items, position: usize) -> Order {
        let group = &self.all[position];
        let room = group.span.len() * group.times.len() as i64;
        let busy: Nanos = group.times.values().copied().sum();
        // Short tasks finish so often that one can seem to be what another waited for.
        let is_short = busy / (group.members.len() as i64) < items::PARAMETERS.max_trigger_delay;
        if group.times.len() < 2 || busy > PARAMETERS.max_busy_in_turns.of(room) {
            return Order::SideBySide;
        }
        let after_member = |&at: &ItemAt| {
            let before = items.task_before(at)?;
            (self.positions.get(&before) == Some(&position)).then_some((before, at))
        };
        let pairs: Vec<_> = group.members.iter().filter_map(after_member).collect();
        let Some(&(before, first)) = pairs.first() else { return Order::SideBySide };
        let are_most = !is_short && 2 * pairs.len() >= group.members.len();
        // With a conflict to show for it, fewer are enough. In a wave through the steps, many wait
        // last for the step before.
        let are_many = 4 * pairs.len() >= group.members.len();
        let privileges = &items.privileges;
        // Legion forbids the points of an index launch to depend on each other.
        if are_most && (group.is_index_launch || privileges.reduce_to_one_instance(before, first)) {
            Order::Turns(Reason::Lock)
        } else if are_most && !privileges.are_known(first) {
            Order::Turns(Reason::Unknown)
        } else if are_many
            && !group.is_index_launch
            && (are_most || privileges.conflict(before, first))
        {
            let field = privileges.written_by_both(before, first);
            field.map_or(Order::Pipeline, |field| Order::Turns(Reason::Write(field)))
        } else {
            Order::SideBySide
        }
    }
}
