//! Joins that only the items' details need, made once across all nodes: who used and held each
//! instance, which fields each task used, where a task waited, and the bounds of index spaces.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::analysis::memory::{HolderChange, changes_of_holder};
use crate::export::all_views::AllViews;
use crate::export::with_key;
use crate::link::{Access, AllNodes, LinkedNode, RunMetadata, bounding_boxes};
use crate::model::{EventId, ItemId, Nanos};
use crate::storage::records::{Backtrace, EventWait, InstanceEvent, SpaceId};

/// An instance can have millions of users, so it lists only this many of its first and its last.
const USERS_AT_EACH_END: usize = 50;

/// One use of an instance.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct User {
    instance: ItemId,
    start: Nanos,
    pub item: ItemId,
    pub access: Access,
}

/// One field that a task used.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct FieldUse {
    task: ItemId,
    pub instance: ItemId,
    pub uid: Option<EventId>,
    pub access: Access,
    pub points: Option<SpaceId>,
    pub field: u32,
}

pub struct Relations<'a> {
    run: &'a RunMetadata,
    users: Vec<User>,
    /// How many users of each instance are left out of `users`.
    dropped_users: FxHashMap<ItemId, usize>,
    holders: Vec<HolderChange<'a>>,
    /// For each node, the uses of the tasks that it ran.
    field_uses: Vec<Vec<FieldUse>>,
    backtraces: FxHashMap<(Option<EventId>, Option<EventId>), &'a str>,
    previous: FxHashMap<EventId, EventId>,
    /// The lower and upper bound of each dimension of each index space.
    bounds: FxHashMap<SpaceId, Vec<(i64, i64)>>,
}

impl<'a> Relations<'a> {
    pub fn new(views: &AllViews<'a>) -> Self {
        let holders = views.each.par_iter().flat_map_iter(|view| changes_of_holder(view.uses));
        let (holders, nodes) = (holders.collect(), views.nodes.nodes());
        let (users, (dropped, field_uses)): (Vec<_>, (Vec<_>, Vec<_>)) =
            nodes.par_iter().map(|node| uses_logged_by(node)).unzip();
        let (mut users, field_uses) = (users.concat(), by_node_of_task(views.nodes, field_uses));
        let mut dropped_users = FxHashMap::default();
        for (instance, count) in dropped.into_iter().flatten().chain(keep_ends(&mut users)) {
            *dropped_users.entry(instance).or_default() += count;
        }

        let logs = || nodes.iter().map(|&node| &node.local.log);
        let texts = logs().flat_map(|log| {
            log.rows::<Backtrace>()
                .filter_map(|row| Some((row.backtrace_id, log.strings.get(row.backtrace)?)))
        });
        let texts: FxHashMap<_, _> = texts.collect();
        let backtraces = (logs().flat_map(|log| log.rows::<EventWait>()))
            .filter_map(|row| Some(((row.fevent, row.wait_event), *texts.get(&row.backtrace_id)?)))
            .collect();
        let previous = logs().flat_map(|log| log.rows::<InstanceEvent>());
        let previous = previous.filter_map(|row| row.inst_uid.zip(row.previous)).collect();
        let (run, bounds) = (views.nodes, bounding_boxes(logs()));
        Self { run, users, dropped_users, holders, field_uses, backtraces, previous, bounds }
    }

    /// The first and last users of an instance, and how many it has in all.
    pub fn users(&self, instance: ItemId) -> (&[User], usize) {
        let users = with_key(&self.users, instance, |user| user.instance);
        (users, users.len() + self.dropped_users.get(&instance).unwrap_or(&0))
    }

    pub fn holders(&self, instance: ItemId) -> &[HolderChange<'a>] {
        with_key(&self.holders, instance, |&(instance, ..)| instance)
    }

    /// The fields that a task used, in order of their instances.
    pub fn field_uses(&self, task: ItemId) -> &[FieldUse] {
        let uses = self.run.node_of(task).map_or(&[][..], |at| &self.field_uses[at]);
        with_key(uses, task, |used| used.task)
    }

    /// Where in its code the task with this finish event waited for `event`.
    pub fn backtrace(&self, task: Option<EventId>, event: Option<EventId>) -> Option<&'a str> {
        self.backtraces.get(&(task, event)).copied()
    }

    /// The instance whose storage this one took over.
    pub fn previous(&self, uid: Option<EventId>) -> Option<EventId> {
        self.previous.get(&uid?).copied()
    }

    /// The bounding box of an index space: "0..99 × 0..9".
    pub fn bounds(&self, space: Option<SpaceId>) -> Option<String> {
        let sides: Vec<_> =
            self.bounds.get(&space?)?.iter().map(|(low, high)| format!("{low}..{high}")).collect();
        Some(if sides.is_empty() { "empty".into() } else { sides.join(" × ") })
    }
}

/// Instances, each with the number of its users that were dropped.
type Dropped = Vec<(ItemId, usize)>;

fn uses_logged_by(node: &LinkedNode) -> (Vec<User>, (Dropped, Vec<FieldUse>)) {
    let (mut users, mut field_uses) = (Vec::new(), Vec::new());
    node.each_use(|used| {
        let own = &node.instances.all[used.instance];
        let (instance, uid, access) = (own.id, own.uid(), used.access);
        let user = User { instance, start: used.span.start, item: used.item, access };
        // Each field repeats its user, and a copy has two. Skipping repeats here saves memory.
        users.extend((!users.iter().rev().take(2).any(|last| *last == user)).then_some(user));
        if used.by_task {
            let (task, points, field) = (used.item, used.points, used.field);
            field_uses.push(FieldUse { task, instance, uid, access, points, field });
        }
    });
    let dropped = keep_ends(&mut users);
    field_uses.sort_unstable();
    field_uses.dedup();
    field_uses.shrink_to_fit();
    (users, (dropped, field_uses))
}

/// Sorts `users`, and keeps only the first and last of each instance.
fn keep_ends(users: &mut Vec<User>) -> Dropped {
    users.par_sort_unstable();
    users.dedup();
    let (mut kept, mut dropped) = (Vec::new(), Vec::new());
    for users in users.chunk_by(|a, b| a.instance == b.instance) {
        let excess = users.len().saturating_sub(2 * USERS_AT_EACH_END);
        let (first, rest) = users.split_at(users.len().min(USERS_AT_EACH_END));
        kept.extend(first.iter().chain(&rest[excess..]));
        dropped.extend((excess > 0).then_some((users[0].instance, excess)));
    }
    *users = kept;
    dropped
}

/// Moves each log's uses to the node that ran the task, which is nearly always the same node. They
/// are the timeline's largest join, so each log's list is freed before the next is copied.
fn by_node_of_task(run: &AllNodes, logged: Vec<Vec<FieldUse>>) -> Vec<Vec<FieldUse>> {
    let mut by_node = vec![Vec::new(); logged.len()];
    for uses in logged {
        for uses in uses.chunk_by(|a, b| run.node_of(a.task) == run.node_of(b.task)) {
            if let Some(at) = run.node_of(uses[0].task) {
                by_node[at].reserve_exact(uses.len());
                by_node[at].extend_from_slice(uses);
            }
        }
    }
    by_node.par_iter_mut().for_each(|uses| uses.sort_by_key(|used| used.task));
    by_node
}
