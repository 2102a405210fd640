//! Who holds a memory's bytes.
//!
//! Legate gives one instance to store after store, so the line that created it says little. At any
//! moment an instance belongs to the operation that wrote it last, and before that to the one that
//! it was created for. Once the program has dropped its array, it belongs to the cache.

mod tables;

pub use tables::{PEAK_HOLDERS, holders, holders_over_time};

use std::borrow::Cow;
use std::num::NonZeroU64;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::arrays::Owner;
use crate::Profile;
use crate::model::{Bins, Bytes, InstanceIndex, List, MemoryIndex, Nanos, OpId, Span, Steps};
use crate::run::{Access, Instance};

const NO_REGION: &str = "(no region: futures, pools)";

const CACHE: &str = "(dropped: Legate's cache)";

/// What to group instances by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Name<'a> {
    Text(Cow<'a, str>),
    Size(Bytes),
    Stream(u64),
    Thread(NonZeroU64),
}

impl Name<'_> {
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
    profile: &'a Profile,
    by: By,
    next_moment: impl Fn(&Instance, Nanos) -> Option<Nanos>,
    mut visit: impl FnMut(&Instance, Span, Name<'a>, Bytes),
) {
    let run = &profile.run;
    let is_seen = |instance: &Instance| {
        let life = run.life(instance);
        next_moment(instance, life.start).is_some_and(|time| time < life.stop)
    };
    let kept = run
        .instances
        .all
        .map(|instance| run.window.keeps(instance.times.span) && is_seen(instance));
    let arrays = profile.arrays();
    let lifespans = profile.lifespans();
    let of_node = |node| {
        let mut uses = Vec::<(InstanceIndex, Nanos, Option<OpId>)>::new();
        run.each_use(node, |used| {
            let row = (used.instance, used.span.start, used.op);
            uses.extend(
                (kept[used.instance] && used.access != Access::Read && uses.last() != Some(&row))
                    .then_some(row),
            );
        });
        uses
    };
    let nodes = if matches!(by, By::Source | By::Task) { &run.nodes[..] } else { &[] };
    let mut uses: Vec<_> = nodes
        .par_iter()
        .filter(|node| arrays.of_node(node.id).is_none())
        .flat_map_iter(of_node)
        .collect();
    uses.par_sort_unstable();
    let mut uses = &uses[..];
    for (position, instance) in run.instances.all.entries().filter(|&(at, _)| kept[at]) {
        let own;
        (own, uses) = uses.split_at(uses.iter().take_while(|row| row.0 == position).count());
        let (life, size) = (run.life(instance), instance.size);
        let text = |text: Option<Cow<'a, str>>| Name::Text(text.unwrap_or("(unknown)".into()));

        let in_region = instance.legion().is_some_and(|own| own.has_region)
            || lifespans.of(run, instance).is_some_and(|uses| uses.by_task);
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
                text(run.layouts().region_names(instance.uid()).map(Cow::Owned)),
                size,
            ),
            (By::Field, _) => {
                let layouts = run.layouts();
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
                if let Some(owners) = arrays.owners(position).filter(|_| by != By::Created) {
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
                for &(_, time, op) in own {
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
pub type HolderChange<'a> = (InstanceIndex, Nanos, Cow<'a, str>);

/// The source lines that hold each of Legion's instances, by instance and then by time.
pub fn changes_of_holder(profile: &Profile) -> Vec<HolderChange<'_>> {
    let mut changes = Vec::<HolderChange>::new();
    let every = |instance: &Instance, from| instance.legion().map(|_| from);
    each_holding(profile, By::Source, every, |instance, span, name, _| {
        let at = profile.run.instances.position(instance);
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

/// The holders of each memory for which `moment` gives a time, the largest first.
pub fn holdings(
    profile: &Profile,
    by: By,
    moment: impl Fn(MemoryIndex) -> Option<Nanos>,
) -> Vec<Holding> {
    let run = &profile.run;
    let moments: List<MemoryIndex, _> = run.machine.memories.indexes().map(moment).collect();
    let when = |instance: &Instance| instance.memory.and_then(|at| Some((at, moments[at]?)));
    let next = |instance: &Instance, from| {
        when(instance).map(|(_, time)| time).filter(|&time| time >= from)
    };
    let mut found = FxHashMap::<_, (Nanos, u64, Bytes, Option<Bytes>)>::default();
    each_holding(profile, by, next, |instance, span, name, bytes| {
        let Some((memory, time)) = when(instance).filter(|&(_, time)| span.contains(time)) else {
            return;
        };
        let (_, instances, held, unused) =
            found.entry((memory, name)).or_insert((time, 0, Bytes::ZERO, None));
        (*instances, *held) = (*instances + 1, *held + bytes);
        if let Some(idle) = profile.idle(instance) {
            *unused.get_or_insert_default() +=
                if idle.contains(time) { bytes } else { Bytes::ZERO };
        }
    });
    let mut found: Vec<_> = found
        .into_iter()
        .map(|((memory, name), (time, instances, bytes, idle))| Holding {
            memory,
            time,
            holder: name.text(),
            instances,
            bytes,
            idle,
        })
        .collect();
    found.sort_by(|a, b| (a.memory, b.bytes, &a.holder).cmp(&(b.memory, a.bytes, &b.holder)));
    found
}

/// The `most` largest holders of a memory and then all others, each with its bytes at the fullest
/// moment of every bin. They add up to the bin's peak.
fn holdings_over_time(
    profile: &Profile,
    memory: MemoryIndex,
    by: By,
    bins: Bins,
    most: usize,
) -> Vec<(String, Vec<Bytes>)> {
    let live = &profile.occupancy()[memory].live;
    let moments: Vec<_> = bins.iter().map(|bin| live.peak_time_in(bin)).collect();
    let seen = |span: Span| {
        moments.partition_point(|&time| time < span.start)
            ..moments.partition_point(|&time| time < span.stop)
    };
    let next = |instance: &Instance, from| {
        let own = instance.memory == Some(memory);
        own.then(|| moments.get(moments.partition_point(|&time| time < from)).copied())?
    };
    let mut changes = FxHashMap::<_, Vec<_>>::default();
    each_holding(profile, by, next, |_, span, name, bytes| {
        let bins = seen(span);
        if !bins.is_empty() {
            let until = moments.get(bins.end).copied().unwrap_or(Nanos::MAX);
            changes
                .entry(name)
                .or_default()
                .extend([(moments[bins.start], bytes), (until, -bytes)]);
        }
    });
    let mut all: Vec<_> = changes
        .into_iter()
        .map(|(name, changes)| (name, Steps::from_changes(changes)))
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
    all.into_iter()
        .map(|(name, steps)| (name.text(), moments.iter().map(|&time| steps.at(time)).collect()))
        .collect()
}
