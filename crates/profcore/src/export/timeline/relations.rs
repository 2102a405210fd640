//! The joins that only an item's details need: uses in both directions, backtraces and bounds.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::link::{Access, AllNodes, LinkedNode, RunMetadata};
use crate::model::{EventId, ItemId, Nanos};
use crate::storage::records::{Backtrace, EventWait, Geometry, InstanceEvent, Shape, SpaceId};

/// An instance lists its first and its last users, this many of each.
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
    users: Vec<User>,
    user_counts: FxHashMap<ItemId, usize>,
    run: &'a RunMetadata,
    /// For each node, those of its tasks.
    touches: Vec<Vec<FieldUse>>,
    waits: FxHashMap<(Option<EventId>, Option<EventId>), &'a str>,
    /// For an instance that was made from another's storage, that other.
    previous: FxHashMap<EventId, EventId>,
    /// The lower and upper bounds of each index space.
    bounds: FxHashMap<SpaceId, Vec<(i64, i64)>>,
}

/// Sorts `users`, and keeps each instance's first and last. Returns how many were dropped of each.
fn thin(users: &mut Vec<User>) -> Vec<(ItemId, usize)> {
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

/// Moves what each log gave to the node that ran the task, which is nearly always the same one.
/// They are a site's largest join, so only one log's are ever there twice.
fn by_holder(run: &AllNodes, logged: Vec<Vec<FieldUse>>) -> Vec<Vec<FieldUse>> {
    let mut held = vec![Vec::new(); logged.len()];
    for touches in logged {
        for touches in touches.chunk_by(|a, b| run.node_of(a.task) == run.node_of(b.task)) {
            if let Some(at) = run.node_of(touches[0].task) {
                held[at].reserve_exact(touches.len());
                held[at].extend_from_slice(touches);
            }
        }
    }
    held.par_iter_mut().for_each(|touches| touches.sort_by_key(|touch| touch.task));
    held
}

fn bounds(run: &AllNodes) -> FxHashMap<SpaceId, Vec<(i64, i64)>> {
    let mut bounds = FxHashMap::<_, Vec<(i64, i64)>>::default();
    for log in run.nodes().into_iter().map(|node| &node.local.log) {
        for (row, space) in log.rows::<Geometry>().filter_map(|row| Some((row, row.unique_id?))) {
            let values = log.coordinates(row.rem);
            let upper =
                &values[if row.record == Shape::Rectangle { values.len() / 2 } else { 0 }..];
            let own =
                values.iter().zip(upper).take(row.dim as usize).map(|(&low, &high)| (low, high));
            let known = bounds.entry(space).or_insert_with(|| own.clone().collect());
            known
                .iter_mut()
                .zip(own)
                .for_each(|(known, own)| *known = (known.0.min(own.0), known.1.max(own.1)));
        }
    }
    bounds
}

impl<'a> Relations<'a> {
    pub fn new(run: &'a AllNodes) -> Self {
        let of_node = |node: &LinkedNode| {
            let (mut users, mut touches) = (Vec::new(), Vec::new());
            node.each_use(|used| {
                let own = &node.instances.all[used.instance];
                let (instance, access) = (own.id, used.access);
                let user = User { instance, start: used.span.start, item: used.item, access };
                users.extend(
                    (!users.iter().rev().take(2).any(|last| *last == user)).then_some(user),
                );
                touches.extend(used.by_task.then_some(FieldUse {
                    task: used.item,
                    instance,
                    uid: own.uid(),
                    access,
                    points: used.points,
                    field: used.field,
                }));
            });
            let dropped = thin(&mut users);
            touches.sort_unstable();
            touches.dedup();
            touches.shrink_to_fit();
            (users, (dropped, touches))
        };
        let (users, (dropped, touches)): (Vec<_>, (Vec<_>, Vec<_>)) =
            run.nodes().into_par_iter().map(of_node).unzip();
        let (mut users, touches) = (users.concat(), by_holder(run, touches));
        let mut user_counts = FxHashMap::default();
        for (instance, count) in dropped.into_iter().flatten().chain(thin(&mut users)) {
            *user_counts.entry(instance).or_default() += count;
        }

        let logs = || run.nodes().into_iter().map(|node| &node.local.log);
        let texts = logs().flat_map(|log| {
            log.rows::<Backtrace>()
                .filter_map(|row| Some((row.backtrace_id, log.strings.get(row.backtrace)?)))
        });
        let texts: FxHashMap<_, _> = texts.collect();
        let waits = logs().flat_map(|log| log.rows::<EventWait>());
        let waits = waits
            .filter_map(|row| Some(((row.fevent, row.wait_event), *texts.get(&row.backtrace_id)?)))
            .collect();
        let previous = logs()
            .flat_map(|log| log.rows::<InstanceEvent>())
            .filter_map(|row| row.inst_uid.zip(row.previous))
            .collect();
        Self { run, previous, users, user_counts, touches, waits, bounds: bounds(run) }
    }

    /// The first and last users of an instance, and how many it has in all.
    pub fn users(&self, instance: ItemId) -> (&[User], usize) {
        let users = &self.users[self.users.partition_point(|user| user.instance < instance)..];
        let users = &users[..users.partition_point(|user| user.instance == instance)];
        (users, users.len() + self.user_counts.get(&instance).unwrap_or(&0))
    }

    /// The fields that a task used, by instance.
    pub fn touches(&self, task: ItemId) -> &[FieldUse] {
        let touches = self.run.node_of(task).map_or(&[][..], |at| &self.touches[at]);
        let touches = &touches[touches.partition_point(|touch| touch.task < task)..];
        &touches[..touches.partition_point(|touch| touch.task == task)]
    }

    /// Where in its code the task with this finish event waited for `event`.
    pub fn backtrace(&self, task: Option<EventId>, event: Option<EventId>) -> Option<&'a str> {
        self.waits.get(&(task, event)).copied()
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
