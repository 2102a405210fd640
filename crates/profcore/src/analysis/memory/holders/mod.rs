//! Says who holds a memory's bytes, at one moment or over time.
//!
//! Legate gives one instance to array after array, so the line that created it says little. At any
//! moment an instance belongs to the operation that wrote it last, and before that to the one that
//! it was created for. Once the program has dropped its array, it belongs to the cache.

mod at_moment;
mod over_time;

pub use at_moment::{HoldersAt, PEAK_HOLDERS, holders};
pub use over_time::{HoldersOf, holders_over_time};

use std::borrow::Cow;
use std::mem::replace;
use std::num::NonZeroU64;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::uses::{RemoteUses, Uses, Write, each_write};
use crate::Profile;
use crate::legate::arrays::Owner;
use crate::link::{Instance, Layouts, NodeContext, Run, SharedLayouts, Shuffled};
use crate::model::{Bytes, Error, InstanceIndex, ItemId, List, MemoryIndex, Nanos, Span, words};

const NO_REGION: Name = Name::Text(Cow::Borrowed("(no region: futures, pools)"));
const CACHE: Name = Name::Text(Cow::Borrowed("(dropped: Legate's cache)"));
const UNKNOWN: Name = Name::Text(Cow::Borrowed("(unknown)"));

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

/// A holder's name, which is formatted only when it is shown.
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

/// The writes of the `wanted` instances by any node, by instance and then by time.
fn sorted_writes(uses: Uses, wanted: &List<InstanceIndex, bool>) -> Vec<(InstanceIndex, Write)> {
    let mut writes = Vec::new();
    each_write(uses.node, |at| wanted[at], |at, write| writes.push((at, write)));
    for (at, instance) in uses.node.instances.all.entries().filter(|&(at, _)| wanted[at]) {
        let remote = uses.remote(instance).into_iter().flat_map(|remote| &remote.writes);
        writes.extend(remote.map(|&write| (at, write)));
    }
    writes.sort();
    writes
}

/// Divides an instance's bytes equally among its fields.
fn each_field<'a>(layouts: &Layouts, instance: &Instance, mut visit: impl FnMut(Name<'a>, Bytes)) {
    let fields = layouts.get(instance.uid()).map_or(&[][..], |layout| &layout.fields);
    let region = layouts.region_names(instance.uid()).unwrap_or_default();
    let mut left = instance.size;
    for (at, field) in fields.iter().enumerate() {
        let name = layouts.field_name(Some(field.fspace_id), field.field_id);
        let share = left / (fields.len() - at) as i64;
        visit(Name::Text(format!("{region}: {name}").into()), share);
        left -= share;
    }
    if fields.is_empty() {
        visit(UNKNOWN, instance.size);
    }
}

/// Visits the spans in which some bytes of an instance have one holder. To save time it may skip
/// those with no moment of interest, of which `next_moment` gives the first from a time on.
fn each_holding<'a>(
    uses: Uses<'a>,
    layouts: &Layouts,
    by: By,
    next_moment: impl Fn(&Instance, Nanos) -> Option<Nanos>,
    mut visit: impl FnMut(&Instance, Span, Name<'a>, Bytes),
) {
    let node = uses.node;
    let mut wanted = node.instances.all.map(|_| false);
    for instance in node.instances() {
        let life = node.life(instance);
        wanted[node.instances.position(instance)] =
            next_moment(instance, life.start).is_some_and(|time| time < life.stop);
    }
    let needs_writes = matches!(by, By::Source | By::Task) && wanted.contains(&true);
    let all_writes = if needs_writes { sorted_writes(uses, &wanted) } else { Vec::new() };
    let mut by_instance = all_writes.chunk_by(|a, b| a.0 == b.0).peekable();
    let text = |text: Option<Cow<'a, str>>| text.map_or(UNKNOWN, Name::Text);
    let name = |op| text(if by == By::Task { node.op_name(op) } else { node.op_label(op) });
    for (position, instance) in node.instances.all.entries().filter(|&(at, _)| wanted[at]) {
        let writes = by_instance.next_if(|writes| writes[0].0 == position).unwrap_or_default();
        let (life, size) = (node.life(instance), instance.size);
        let mut hold = |span, holder| visit(instance, span, holder, size);
        let in_region = instance.legion().is_some_and(|legion| legion.has_region)
            || uses.lifespan(instance).is_some_and(|uses| uses.by_task);
        match (by, instance.rmm()) {
            (By::Size, _) => hold(life, Name::Size(size)),
            (By::Thread, Some(rmm)) => hold(life, rmm.thread.map_or(UNKNOWN, Name::Thread)),
            (_, Some(rmm)) => hold(life, Name::Stream(rmm.stream)),
            (By::Stream | By::Thread, None) => hold(life, UNKNOWN),
            _ if !in_region => hold(life, NO_REGION),
            (By::Region, _) => {
                hold(life, text(layouts.region_names(instance.uid()).map(Cow::Owned)))
            }
            (By::Field, _) => {
                each_field(layouts, instance, |name, bytes| visit(instance, life, name, bytes))
            }
            (By::Created, _) => hold(life, name(instance.op())),
            (By::Source | By::Task, _) => {
                let mut from = life.start;
                if let Some(owners) = uses.owners(instance) {
                    while let Some(now) = next_moment(instance, from).filter(|&at| at < life.stop) {
                        let next = owners.partition_point(|&(time, _)| time <= now).max(1);
                        from = owners.get(next).map_or(life.stop, |&(time, _)| time.min(life.stop));
                        match owners[next - 1] {
                            (_, Owner::Writer(op)) => hold(Span::new(now, from), name(Some(op))),
                            (_, Owner::Cache) => hold(Span::new(now, from), CACHE),
                        }
                    }
                    continue;
                }
                let mut holder = name(instance.op());
                for &(_, (time, op)) in writes {
                    let (next, until) = (name(op), time.clamp(from, life.stop));
                    if next != holder {
                        hold(
                            Span::new(replace(&mut from, until), until),
                            replace(&mut holder, next),
                        );
                    }
                }
                hold(Span::new(from, life.stop), holder);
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
        if let Name::Text(name) = name
            && !span.is_empty()
            && changes.last().is_none_or(|(id, _, holder)| *id != instance.id || *holder != name)
        {
            changes.push((instance.id, span.start, name));
        }
    });
    changes
}

/// How to group instances, with what a node needs for that.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Query {
    by: By,
    remote_uses: Shuffled<RemoteUses>,
    /// Only names of regions and fields need these, so other groupings do not wait for them.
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

/// The position of the memory with this id or name.
fn find_memory(run: &Run, wanted: &str) -> Result<MemoryIndex, Error> {
    let memories = &run.machine.memories;
    let found = memories.entries().find(|(_, memory)| {
        [memory.id, memory.name].iter().any(|&text| run.strings[text].eq_ignore_ascii_case(wanted))
    });
    found.map(|(at, _)| at).ok_or_else(|| {
        let names = memories.iter().map(|memory| format!("{:?}", &run.strings[memory.name]));
        Error::BadSelection(format!(
            "there is no memory {wanted:?}; give an id, or a name: {}",
            words::some_of(names, 4, ", ")
        ))
    })
}
