//! Who holds a memory's bytes.
//!
//! Legate gives one instance to store after store, so the line that created it says little. At any
//! moment an instance belongs to the operation that wrote it last, and before that to the one that
//! it was created for. Once the program has dropped its array, it belongs to the cache.

mod tables;

pub use tables::{PEAK_HOLDERS, holders, holders_over_time};

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::occupancy::loggers;
use super::uses::{RemoteUses, Uses, each_write};
use crate::Profile;
use crate::legate::arrays::Owner;
use crate::link::{Instance, Layouts, MapTask, NodeContext, SharedLayouts, Shuffled};
use crate::model::{Bins, Bytes, Error, ItemId, MemoryIndex, Nanos, Span, Steps};

const NO_REGION: &str = "(no region: futures, pools)";

const CACHE: &str = "(dropped: Legate's cache)";

/// What to group instances by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "`Run.holders` documents each")]
pub enum By {
    Source,
    Created,
    Task,
    Region,
    Field,
    Size,
    Stream,
    Thread,
}

impl By {
    /// Every grouping, with its name.
    pub const ALL: [(&str, Self); 8] = [
        ("source", Self::Source),
        ("created", Self::Created),
        ("task", Self::Task),
        ("region", Self::Region),
        ("field", Self::Field),
        ("size", Self::Size),
        ("stream", Self::Stream),
        ("thread", Self::Thread),
    ];
}

/// A holder's name, kept cheap until it is shown.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Name<'a> {
    Text(Cow<'a, str>),
    Size(Bytes),
    Stream(u64),
    Thread(NonZeroU64),
}

impl Name<'_> {
    fn into_owned(self) -> Name<'static> {
        match self {
            Self::Text(text) => Name::Text(text.into_owned().into()),
            Self::Size(bytes) => Name::Size(bytes),
            Self::Stream(stream) => Name::Stream(stream),
            Self::Thread(thread) => Name::Thread(thread),
        }
    }

    fn text(self) -> String {
        match self {
            Self::Text(text) => text.into_owned(),
            Self::Size(bytes) => bytes.to_string(),
            Self::Stream(stream) => format!("stream {stream:#x}"),

            Self::Thread(thread) => format!("thread {thread}"),
        }
    }
}

/// Visits the stretches in which some bytes of an instance have one holder. It may skip those with
/// no moment of interest, of which `next_moment` gives the first from a time on.
fn each_holding<'a>(
    uses: Uses<'a>,
    layouts: &Layouts,
    by: By,
    next_moment: impl Fn(&Instance, Nanos) -> Option<Nanos>,
    mut visit: impl FnMut(&Instance, Span, Name<'a>, Bytes),
) {
    let run = uses.node;
    let is_seen = |instance: &Instance| {
        let life = run.life(instance);
        next_moment(instance, life.start).is_some_and(|time| time < life.stop)
    };
    let mut kept = run.instances.all.map(|_| false);
    for instance in run.instances() {
        kept[run.instances.position(instance)] = is_seen(instance);
    }
    let mut writes = Vec::new();
    if matches!(by, By::Source | By::Task) && kept.contains(&true) {
        each_write(run, |at| kept[at], |at, write| writes.push((at, write)));
        for (at, instance) in run.instances.all.entries().filter(|&(at, _)| kept[at]) {
            let remote = uses.remote(instance).into_iter().flat_map(|remote| &remote.writes);
            writes.extend(remote.map(|&write| (at, write)));
        }
    }
    writes.sort();
    let mut writes = &writes[..];
    for (position, instance) in run.instances.all.entries().filter(|&(at, _)| kept[at]) {
        let own;
        (own, writes) = writes.split_at(writes.iter().take_while(|row| row.0 == position).count());
        let (life, size) = (run.life(instance), instance.size);
        let text = |text: Option<Cow<'a, str>>| Name::Text(text.unwrap_or("(unknown)".into()));

        let in_region = instance.legion().is_some_and(|own| own.has_region)
            || uses.lifespan(instance).is_some_and(|uses| uses.by_task);
        match (by, instance.rmm()) {
            (By::Size, _) => visit(instance, life, Name::Size(size), size),
            (By::Thread, Some(own)) => {
                visit(instance, life, own.thread.map_or_else(|| text(None), Name::Thread), size)
            }
            (_, Some(own)) => visit(instance, life, Name::Stream(own.stream), size),
            (By::Stream | By::Thread, None) => visit(instance, life, text(None), size),
            _ if !in_region => visit(instance, life, Name::Text(NO_REGION.into()), size),
            (By::Region, _) => visit(
                instance,
                life,
                text(layouts.region_names(instance.uid()).map(Cow::Owned)),
                size,
            ),
            (By::Field, _) => {
                let fields = layouts.get(instance.uid()).map_or(&[][..], |layout| &layout.fields);
                let region = layouts.region_names(instance.uid()).unwrap_or_default();
                let mut left = size;
                for (at, field) in fields.iter().enumerate() {
                    let (name, share) = (
                        layouts.field_name(Some(field.fspace_id), field.field_id),
                        left / (fields.len() - at) as i64,
                    );
                    visit(instance, life, Name::Text(format!("{region}: {name}").into()), share);
                    left -= share;
                }
                if fields.is_empty() {
                    visit(instance, life, text(None), size);
                }
            }
            _ => {
                let name =
                    |op| text(if by == By::Task { run.op_name(op) } else { run.op_label(op) });
                if let Some(owners) = uses.owners(instance).filter(|_| by != By::Created) {
                    let mut from = life.start;
                    while let Some(now) = next_moment(instance, from).filter(|&now| now < life.stop)
                    {
                        let next = owners.partition_point(|change| change.0 <= now).max(1);
                        from = owners.get(next).map_or(life.stop, |change| change.0.min(life.stop));
                        let holder = match owners[next - 1].1 {
                            Owner::Writer(op) => name(Some(op)),
                            Owner::Cache => Name::Text(CACHE.into()),
                        };
                        visit(instance, Span::new(now, from), holder, size);
                    }
                    continue;
                }
                let (mut from, mut holder) = (life.start, name(instance.op()));
                for &(_, (time, op)) in own {
                    let (next, until) = (name(op), time.clamp(from, life.stop));
                    if next != holder {
                        visit(
                            instance,
                            Span::new(std::mem::replace(&mut from, until), until),
                            std::mem::replace(&mut holder, next),
                            size,
                        );
                    }
                }
                visit(instance, Span::new(from, life.stop), holder, size);
            }
        }
    }
}

/// An instance, and who holds it from a moment on.
pub type HolderChange<'a> = (ItemId, Nanos, Cow<'a, str>);

/// The source lines that hold each of a node's instances, by instance and then by time.
pub fn changes_of_holder(uses: Uses<'_>) -> Vec<HolderChange<'_>> {
    let mut changes = Vec::<HolderChange>::new();
    let every = |instance: &Instance, from| instance.legion().map(|_| from);
    each_holding(uses, &Layouts::default(), By::Source, every, |instance, span, name, _| {
        let at = instance.id;
        if let Name::Text(name) = name
            && !span.is_empty()
            && changes.last().is_none_or(|last| last.0 != at || last.2 != name)
        {
            changes.push((at, span.start, name));
        }
    });
    changes
}

/// What one holder has of one memory at one moment.
#[derive(Clone, Debug)]
pub struct Holding {
    /// The memory's position in the machine.
    pub memory: MemoryIndex,
    /// The moment.
    pub time: Nanos,
    /// The holder.
    pub holder: String,
    /// How many instances it has.
    pub instances: u64,
    /// Their bytes.
    pub bytes: Bytes,
    /// Of those, the bytes that nothing uses again. It is none if no instance has a known use.
    pub idle: Option<Bytes>,
}

/// How to group instances, with what a node needs for that.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Query {
    by: By,
    remote_uses: Shuffled<RemoteUses>,
    /// Only names of regions and fields need these, and the summary does not wait for them.
    layouts: Option<SharedLayouts>,
}

impl Query {
    fn new(profile: &Profile, by: By) -> Result<Self, Error> {
        let layouts = matches!(by, By::Region | By::Field).then(|| profile.run.share_layouts());
        Ok(Self { by, remote_uses: profile.remote_uses, layouts: layouts.transpose()? })
    }

    fn inputs<'a>(self, context: &'a NodeContext) -> Result<(Uses<'a>, &'a Layouts), Error> {
        static NONE: LazyLock<Layouts> = LazyLock::new(Layouts::default);
        let layouts = self.layouts.map_or(Ok(&*NONE), |shared| context.layouts(shared))?;
        Ok((Uses::new(context, self.remote_uses)?, layouts))
    }
}

/// How many instances a holder has, their bytes, and the part of those that is idle.
type Share = (u64, Bytes, Option<Bytes>);

/// Asks a node who holds its instances, in some memories at one moment each.
#[derive(Serialize, Deserialize)]
pub struct HoldersAt(Query, FxHashMap<MemoryIndex, Nanos>);

impl MapTask for HoldersAt {
    type Partial = Vec<((MemoryIndex, Name<'static>), Share)>;

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let (uses, layouts) = self.0.inputs(context)?;
        let when =
            |instance: &Instance| instance.memory.and_then(|at| Some((at, *self.1.get(&at)?)));
        let next = |instance: &Instance, from| {
            when(instance).map(|(_, time)| time).filter(|&time| time >= from)
        };
        let mut found = FxHashMap::<_, Share>::default();
        each_holding(uses, layouts, self.0.by, next, |instance, span, name, bytes| {
            let Some((memory, time)) = when(instance).filter(|&(_, time)| span.contains(time))
            else {
                return;
            };
            let idle = uses
                .idle(instance)
                .map(|idle| if idle.contains(time) { bytes } else { Bytes::ZERO });
            add(found.entry((memory, name)).or_default(), (1, bytes, idle));
        });
        let owned = |((memory, name), share): ((_, Name), _)| ((memory, name.into_owned()), share);
        Ok(found.into_iter().map(owned).collect())
    }
}

fn add(share: &mut Share, (instances, bytes, idle): Share) {
    *share = (
        share.0 + instances,
        share.1 + bytes,
        share.2.into_iter().chain(idle).reduce(|a, b| a + b),
    );
}

/// The holders of each memory for which `moment` gives a time, the largest first.
pub fn holdings(
    profile: &Profile,
    by: By,
    moment: impl Fn(MemoryIndex) -> Option<Nanos>,
) -> Result<Vec<Holding>, Error> {
    let query = Query::new(profile, by)?;
    let memories = profile.run.machine.memories.indexes();
    let all = HoldersAt(query, memories.filter_map(|at| Some((at, moment(at)?))).collect());
    let mut tasks = BTreeMap::new();
    for (&memory, &time) in &all.1 {
        for &at in &profile.occupancy[memory].loggers {
            tasks
                .entry(at)
                .or_insert(HoldersAt(query, FxHashMap::default()))
                .1
                .insert(memory, time);
        }
    }
    let mut found = FxHashMap::<_, Share>::default();
    let mut take = |shares: Vec<_>| {
        shares.into_iter().for_each(|(key, share)| add(found.entry(key).or_default(), share))
    };
    profile.run.nodes.map_reduce_each(tasks, |_, shares| take(shares))?;
    take(all.map(&profile.run.text_context())?);
    let mut found: Vec<_> = found
        .into_iter()
        .map(|((memory, name), (instances, bytes, idle)): ((_, Name), _)| Holding {
            memory,
            time: all.1[&memory],
            holder: name.text(),
            instances,
            bytes,
            idle,
        })
        .collect();
    found.sort_by(|a, b| (a.memory, b.bytes, &a.holder).cmp(&(b.memory, a.bytes, &b.holder)));
    Ok(found)
}

/// Asks a node who holds its instances in one memory, at each of some moments in order.
#[derive(Clone, Serialize, Deserialize)]
pub struct HoldersOf(Query, MemoryIndex, Vec<Nanos>);

impl MapTask for HoldersOf {
    type Partial = Vec<(Name<'static>, Steps)>;

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let Self(query, memory, moments) = self;
        let (uses, layouts) = query.inputs(context)?;
        let before = |time| moments.partition_point(|&moment| moment < time);
        let next = |instance: &Instance, from| {
            (instance.memory == Some(*memory)).then(|| moments.get(before(from)).copied())?
        };
        let mut changes = FxHashMap::<_, Vec<_>>::default();
        each_holding(uses, layouts, query.by, next, |_, span, name, bytes| {
            let bins = before(span.start)..before(span.stop);
            if !bins.is_empty() {
                let until = moments.get(bins.end).copied().unwrap_or(Nanos::MAX);
                changes
                    .entry(name)
                    .or_default()
                    .extend([(moments[bins.start], bytes), (until, -bytes)]);
            }
        });
        let steps = |(name, changes): (Name, _)| (name.into_owned(), Steps::from_changes(changes));
        Ok(changes.into_iter().map(steps).collect())
    }
}

/// The `most` largest holders of a memory and then all others, each with its bytes at the fullest
/// moment of every bin. They add up to the bin's peak.
fn holdings_over_time(
    profile: &Profile,
    memory: MemoryIndex,
    by: By,
    bins: Bins,
    most: usize,
) -> Result<Vec<(String, Vec<Bytes>)>, Error> {
    let live = &profile.occupancy[memory].live;
    let moments: Vec<_> = bins.iter().map(|bin| live.peak_time_in(bin)).collect();
    let (task, mut parts) = (
        HoldersOf(Query::new(profile, by)?, memory, moments.clone()),
        FxHashMap::<_, Vec<_>>::default(),
    );
    let mut take = |held: Vec<_>| {
        held.into_iter().for_each(|(name, steps)| parts.entry(name).or_default().push(steps))
    };
    let tasks =
        loggers(&profile.occupancy, |at| at == memory).into_iter().map(|at| (at, task.clone()));
    profile.run.nodes.map_reduce_each(tasks, |_, held| take(held))?;
    take(task.map(&profile.run.text_context())?);
    let mut all: Vec<(Name, Steps)> = parts
        .into_iter()
        .map(|(name, parts)| (name, Steps::total(parts)))
        .filter(|held| held.1.peak() > Bytes::ZERO)
        .collect();
    all.sort_by_cached_key(|(name, steps)| (-steps.peak(), name.clone()));
    let others = all.split_off(if all.len() > most + 1 { most } else { all.len() });
    all.extend((!others.is_empty()).then(|| {
        (
            Name::Text(format!("({} others)", others.len()).into()),
            Steps::sum(others.iter().map(|held| &held.1)),
        )
    }));
    Ok(all
        .into_iter()
        .map(|(name, steps)| (name.text(), moments.iter().map(|&time| steps.at(time)).collect()))
        .collect())
}
