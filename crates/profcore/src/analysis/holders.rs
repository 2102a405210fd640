//! Who holds a memory's bytes.
//!
//! Legate gives one instance to store after store, so the line that created it says little. At any
//! moment an instance belongs to the operation that used it last, and before its first use to the
//! one that it was created for.

use std::borrow::Cow;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::Profile;
use crate::link::Instance;
use crate::model::{Bins, Bytes, Nanos, OpId, Span, Steps, words};

const NO_REGION: &str = "(no region: futures, pools)";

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
    Thread(u64),
}

impl Name<'_> {
    fn text(self) -> String {
        match self {
            Self::Text(text) => text.into_owned(),
            Self::Size(bytes) => words::size(bytes),
            Self::Stream(stream) => format!("stream {stream:#x}"),
            Self::Thread(0) => "(unknown)".into(),
            Self::Thread(thread) => format!("thread {thread}"),
        }
    }
}

/// Visits each stretch in which some bytes of an instance that `keep` accepts have one holder.
fn each_tenure<'a>(
    profile: &'a Profile,
    by: By,
    keep: impl Fn(&Instance) -> bool + Sync,
    mut visit: impl FnMut(&Instance, Span, Name<'a>, Bytes),
) {
    let run = &profile.run;
    let kept: Vec<_> = run
        .instances
        .all
        .iter()
        .map(|instance| run.window.keeps(instance.times.span) && keep(instance))
        .collect();
    let of_node = |node| {
        let mut uses = Vec::<(usize, Nanos, Option<OpId>)>::new();
        run.each_use(node, |used| {
            let row = (used.instance, used.span.start, used.op);
            uses.extend((kept[used.instance] && uses.last() != Some(&row)).then_some(row));
        });
        uses
    };
    let nodes = if matches!(by, By::Source | By::Task) { &run.nodes[..] } else { &[] };
    let mut uses: Vec<_> = nodes.par_iter().flat_map_iter(of_node).collect();
    uses.par_sort_unstable();
    let mut uses = &uses[..];
    for (position, instance) in run.instances.all.iter().enumerate().filter(|&(at, _)| kept[at]) {
        let own;
        (own, uses) = uses.split_at(uses.iter().take_while(|row| row.0 == position).count());
        let (life, size) = (run.life(instance), instance.size);
        let text = |text: Option<Cow<'a, str>>| Name::Text(text.unwrap_or("(unknown)".into()));
        let tag = run.texts.tags.get(instance.tag as usize).filter(|_| instance.node.is_none());
        let in_region = instance.has_region
            || profile.lifespans.of(run, instance).is_some_and(|uses| uses.by_task);
        match (by, tag) {
            (By::Size, _) => visit(instance, life, Name::Size(size), size),
            (By::Thread, Some(&(_, thread))) => visit(instance, life, Name::Thread(thread), size),
            (_, Some(&(stream, _))) => visit(instance, life, Name::Stream(stream), size),
            (By::Stream | By::Thread, None) => visit(instance, life, text(None), size),
            _ if !in_region => visit(instance, life, Name::Text(NO_REGION.into()), size),
            (By::Region, _) => visit(
                instance,
                life,
                text(run.layouts().region_names(instance.uid).map(Cow::Owned)),
                size,
            ),
            (By::Field, _) => {
                let layouts = run.layouts();
                let fields = layouts.get(instance.uid).map_or(&[][..], |layout| &layout.fields);
                let region = layouts.region_names(instance.uid).unwrap_or_default();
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
                let (mut from, mut holder) = (life.start, name(instance.op));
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

/// What one holder has of one memory at one moment.
#[derive(Clone, Debug, Default)]
pub struct Holding {
    /// The memory's position in the machine.
    pub memory: usize,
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
pub fn holders(profile: &Profile, by: By, moment: impl Fn(usize) -> Option<Nanos>) -> Vec<Holding> {
    let run = &profile.run;
    let moments: Vec<_> = (0..run.machine.memories.len()).map(moment).collect();
    let when = |instance: &Instance| {
        instance.memory.and_then(|at| Some((at as usize, moments[at as usize]?)))
    };
    let alive = |instance: &Instance| {
        when(instance).is_some_and(|(_, time)| run.life(instance).contains(time))
    };
    let mut found = FxHashMap::<_, Holding>::default();
    each_tenure(profile, by, alive, |instance, span, name, bytes| {
        let Some((memory, time)) = when(instance).filter(|&(_, time)| span.contains(time)) else {
            return;
        };
        let holding =
            found.entry((memory, name)).or_insert(Holding { memory, time, ..Holding::default() });
        holding.instances += 1;
        holding.bytes = holding.bytes.saturating_add(bytes);
        if let Some(idle) = profile.idle(instance) {
            holding.idle = Some(holding.idle.unwrap_or(0).saturating_add(if idle.contains(time) {
                bytes
            } else {
                0
            }));
        }
    });
    let mut found: Vec<_> = found
        .into_iter()
        .map(|((_, name), holding)| Holding { holder: name.text(), ..holding })
        .collect();
    found.sort_by(|a, b| (a.memory, b.bytes, &a.holder).cmp(&(b.memory, a.bytes, &b.holder)));
    found
}

/// The `most` largest holders of a memory and then all others, each with its bytes at the fullest
/// moment of every bin. They add up to the bin's peak.
pub fn holders_over_time(
    profile: &Profile,
    memory: usize,
    by: By,
    bins: Bins,
    most: usize,
) -> Vec<(String, Vec<Bytes>)> {
    let live = &profile.occupancy[memory].live;
    let moments: Vec<_> = bins.iter().map(|bin| live.peak_time_in(bin)).collect();
    let seen = |span: Span| {
        moments.partition_point(|&time| time < span.start)
            ..moments.partition_point(|&time| time < span.stop)
    };
    let keep = |instance: &Instance| {
        instance.memory == Some(memory as u32) && !seen(profile.run.life(instance)).is_empty()
    };
    let mut changes = FxHashMap::<_, Vec<_>>::default();
    each_tenure(profile, by, keep, |_, span, name, bytes| {
        let bins = seen(span);
        if !bins.is_empty() {
            changes
                .entry(name)
                .or_default()
                .extend([(bins.start as i64, bytes), (bins.end as i64, -bytes)]);
        }
    });
    let mut all: Vec<_> = changes
        .into_iter()
        .map(|(name, changes)| (name, Steps::from_changes(changes)))
        .filter(|held| held.1.peak() > 0)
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
        .map(|(name, steps)| {
            (name.text(), (0..moments.len() as i64).map(|bin| steps.at(bin)).collect())
        })
        .collect()
}
