//! What the viewer's details panel shows of each item, in chunks of neighbouring ids.
//!
//! An item is a list of facts. One column holds their keys, with a 0 after each item, and each
//! key has a column for its values. The facts after one that opens a list belong to that entry.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io;

use rustc_hash::FxHashMap;
use serde_json::json;

use super::pack::{Column, blob};
use super::relations::Relations;
use super::rows::{RowId, each_row};
use super::tags::Tags;
use crate::export::all_views::AllViews;

use crate::analysis::memory::HolderChange;
use crate::analysis::time::{Causes, Reason};
use crate::link::{AllNodes, Instance, Item, LinkedNode, Transfer, Work};
use crate::model::{Collective, EventId, ItemId, Nanos, NodeId, words};
use crate::storage::records::SpaceId;

pub const CHUNK_ITEMS: u64 = 4096;
/// A transfer of more fields than this lists only the first.
const MAX_FIELDS: usize = 200;

/// An item that was ready sooner than this after its creation waited for nothing worth naming.
const SHORTEST_DEFERRAL: Nanos = Nanos(10_000);

macro_rules! keys {
    ($($key:ident $coding:literal)*) => {
        #[derive(Clone, Copy, PartialEq)]
        enum Key { $($key,)* }
        /// Each key's name, and how its values are stored: as a `number`, as a `step` from the
        /// last, or as a `text`, which is a `term` if search looks at it. A `list` is a step.
        pub const KEYS: &[(&str, &str)] = &[$((stringify!($key), $coding),)*];
    };
}

keys! {
    Kind "term" Name "term" Row "text" Node "number"
    Start "step" Duration "number" Delay "number" Deferral "number" Latency "number" Running "number"
    GpuStart "step" GpuDuration "number" Variant "text" Mapper "term"
    Op "step" Operation "term" Source "term" Provenance "text" Serves "text" ServedSource "text"
    Creator "step" Caller "step" Cause "step" Because "text" Lag "number"
    Size "number" Padding "number" Region "term" Fields "term" FieldSpace "term" IndexSpace "text"
    Layout "text" LastUse "step" LastSource "term" UserCount "number" Address "text" Unfreed "number"
    Previous "step" Reduction "number" Collective "text" Hops "number" From "step" To "step" Field "text" Access "text" Backtrace "text"
    Tag "term" Writer "term" WriterItem "step" Holder "text"
    Holders "list" Moves "list" Instances "list" Users "list" Waits "list"
}

/// What search counts apart, since a task's copies and instances go by its name.
pub const CATEGORIES: [&str; 5] = ["tasks", "transfers", "instances", "meta tasks", "calls"];
/// How many items of each of the [`CATEGORIES`] have a term.
pub type TermCounts = [u64; CATEGORIES.len()];

fn sort_of(item: &Item) -> usize {
    match item {
        Item::Work(work) if work.kind.is_task() => 0,
        Item::Transfer(_) => 1,
        Item::Instance(_) => 2,
        Item::Work(_) => 3,
        Item::Call(_) => 4,
    }
}

/// What the details are made from.
pub struct Sources<'a> {
    pub views: &'a AllViews<'a>,
    pub whole: &'a AllNodes<'a>,
    pub causes: &'a Causes<'a>,
    pub relations: &'a Relations<'a>,
    pub holders: &'a [HolderChange<'a>],
}

struct Chunk<'a> {
    /// The node of the current item.
    run: &'a LinkedNode,
    sources: &'a Sources<'a>,
    keys: Column,
    values: Vec<Column>,
    /// Each text's number, and how many items search finds by it.
    texts: FxHashMap<Cow<'a, str>, (u64, TermCounts)>,
    /// The terms of the current item.
    terms: Vec<u64>,
    /// Its position in [`CATEGORIES`].
    sort: usize,
    /// The chunks with an item that one of this chunk's waited for.
    awaited: BTreeSet<u64>,
    /// The texts that are not worth making twice.
    known: FxHashMap<Subject, Option<u64>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Subject {
    RowId(RowId),
    Space(SpaceId),
}

impl<'a> Chunk<'a> {
    #[inline]
    fn column(&mut self, key: Key) -> &mut Column {
        self.keys.push(key as u64 + 1);
        &mut self.values[key as usize]
    }

    #[inline]
    fn number(&mut self, key: Key, value: Option<impl Into<i64>>) {
        match (value.map(Into::into), KEYS[key as usize].1) {
            (Some(value), "number") => self.column(key).push_signed(value),
            (Some(value), _) => self.column(key).push_step(value),
            (None, _) => {}
        }
    }

    #[inline]
    fn link(&mut self, key: Key, id: Option<ItemId>) {
        self.number(key, id.map(|id| id.0 as i64));
    }

    #[inline]
    fn text(&mut self, key: Key, text: Option<impl Into<Cow<'a, str>>>) -> Option<u64> {
        let next = self.texts.len() as u64;
        let (number, finds) =
            self.texts.entry(text?.into()).or_insert((next, TermCounts::default()));
        let number = *number;
        if KEYS[key as usize].1 == "term" && !self.terms.contains(&number) {
            self.terms.push(number);
            finds[self.sort] += 1;
        }
        self.column(key).push(number);
        Some(number)
    }

    fn repeated_text(
        &mut self,
        key: Key,
        subject: Option<Subject>,
        make: impl FnOnce(&Self) -> Option<Cow<'a, str>>,
    ) {
        let Some(subject) = subject else { return };
        match self.known.get(&subject).copied() {
            Some(number) => number.into_iter().for_each(|number| self.column(key).push(number)),
            None => {
                let number = self.text(key, make(self));
                self.known.insert(subject, number);
            }
        }
    }

    /// Names what `event` waited for, if it fired after `since`, and how long before `ready`.
    fn cause(&mut self, event: Option<EventId>, node: NodeId, since: Nanos, ready: Nanos) {
        let causes = self.sources.causes;
        let Some(event) = event.filter(|_| causes.has_graph()) else { return };
        let Some(firing) = causes.firing(event) else {
            self.text(Key::Because, Some("unknown"));
            return;
        };
        if firing.time > since {
            let (because, item) = match firing.reason {
                Reason::Finished(id) => ("finished", Some(id)),
                Reason::Triggered(task) => ("triggered", task),
                Reason::Allocated(id, _) => ("allocated", Some(id)),
                Reason::Outside(_, task) => ("outside", task),
            };
            self.text(Key::Because, Some(because));
            self.link(Key::Cause, item);
            self.awaited.extend(item.map(|id| id.0 / CHUNK_ITEMS));
            self.number(
                Key::Lag,
                Some((causes.clocks.aligned(node, ready) - firing.time).max(Nanos::ZERO)),
            );
        }
    }

    fn item(&mut self, item: &Item) {
        let (run, causes, times) = (self.run, self.sources.causes, item.times());
        let is_task = matches!(item, Item::Work(work) if work.kind.is_task());
        self.sort = sort_of(item);
        self.text(Key::Kind, Some(item.kind()));
        self.text(Key::Tag, Tags::of(run).tag(run, item));
        self.text(Key::Name, Some(run.item_name(item)));
        let mut main = None;
        each_row(run, item, |place| main = main.or(Some(place)));
        if let Some(place) = main {
            self.repeated_text(Key::Row, Some(Subject::RowId(place)), |_| Some(place.name(run)));
            self.number(Key::Node, place.node(run).map(|node| node.0));
        }
        self.number(Key::Start, times.start());
        self.number(Key::Duration, times.span.map(|span| span.len()));
        self.number(Key::Delay, times.start().zip(times.ready).map(|(start, ready)| start - ready));
        self.number(
            Key::Deferral,
            times.ready.zip(times.create).map(|(ready, create)| ready - create),
        );
        self.number(Key::Op, item.op().map(|op| op.bits() as i64));
        if let Some(operation) = run.operations.get(item.op()) {
            // The runtime's work for an operation would drown that operation in a search.
            let (name, source) = if is_task || matches!(item, Item::Transfer(_) | Item::Instance(_))
            {
                (Key::Operation, Key::Source)
            } else {
                (Key::Serves, Key::ServedSource)
            };
            self.text(name, run.operation_name(operation));
            self.text(source, operation.origin.map(|origin| &run.strings[origin.source]));
            self.text(
                Key::Provenance,
                operation
                    .origin
                    .filter(|origin| origin.provenance != origin.source)
                    .map(|origin| &run.strings[origin.provenance]),
            );
        }
        let (creator, critical) = item.causes();
        let parent = || self.sources.whole.operation(run.operations.get(item.op())?.parent)?.item;

        self.link(
            Key::Creator,
            causes
                .events
                .item(creator)
                .or_else(|| parent().filter(|_| is_task && creator.is_none())),
        );
        if let Some(((node, create), ready)) = item.node().zip(times.create).zip(times.ready)
            && ready - create >= SHORTEST_DEFERRAL
        {
            self.cause(critical, node, causes.clocks.aligned(node, create), ready);
        }
        match item {
            Item::Work(work) => self.work(work),
            Item::Transfer(transfer) => self.transfer(transfer),
            Item::Instance(instance) => self.instance(instance),
            Item::Call(call) => {
                self.link(Key::Caller, call.caller);
                let processor = call.mapper.and_then(|mapper| run.machine.processor(mapper.1));
                let on = processor
                    .map(|processor| format!(" on {}", &run.strings[processor.name]))
                    .unwrap_or_default();
                self.text(Key::Mapper, run.mapper_name(call).map(|name| format!("{name}{on}")));
            }
        }
    }

    fn work(&mut self, work: &Work) {
        let (run, Sources { causes, relations, .. }) = (self.run, self.sources);
        let at = |time| causes.clocks.aligned(work.node, time);
        let sent = work.sender().filter(|&sender| causes.clocks.knows(sender)).zip(work.spawn);
        self.number(
            Key::Latency,
            sent.zip(work.times.create)
                .map(|((sender, spawn), create)| at(create) - causes.clocks.aligned(sender, spawn)),
        );
        self.number(
            Key::Running,
            (!work.waits.is_empty()).then(|| work.running().map(|span| span.len()).sum::<Nanos>()),
        );
        if work.kind.is_task() {
            self.text(Key::Variant, run.variant_name(work.code, work.variant));
            self.number(Key::GpuStart, work.device.map(|span| span.start));
            self.number(Key::GpuDuration, work.device.map(|span| span.len()));
            for touches in relations.touches(work.id).chunk_by(|a, b| {
                (a.instance, a.access, a.points) == (b.instance, b.access, b.points)
            }) {
                let instance = &touches[0];
                let fields: Vec<_> = touches
                    .iter()
                    .map(|touch| {
                        self.sources.whole.layouts().instance_field_name(instance.uid, touch.field)
                    })
                    .collect();
                self.link(Key::Instances, Some(instance.instance));
                self.text(
                    Key::Access,
                    Some(
                        touches[0].access.name().replace('_', " and ")
                            + &self.extent(instance.uid, touches[0].points),
                    ),
                );
                self.text(Key::Field, Some(fields.join(", ")));
            }
        }
        for wait in work.waits {
            self.number(Key::Waits, Some(wait.span.start));
            self.number(Key::Duration, Some(wait.span.len()));
            self.number(Key::Delay, Some(wait.span.stop - wait.ready));
            self.cause(wait.event, work.node, at(wait.span.start), wait.ready);
            self.text(Key::Backtrace, relations.backtrace(work.fevent, wait.event));
        }
    }

    /// An index space in words: "0..99: 40 points, sparse (40.0% of its bounds)".
    fn space(&self, space: Option<SpaceId>) -> Option<String> {
        let size = self.sources.whole.layouts().size(space).map(|size| {
            let share = 100.0 * size.sparse_size as f64 / size.dense_size.max(1) as f64;
            let density = if size.is_sparse {
                format!("sparse ({share:.1}% of its bounds)")
            } else {
                "dense".into()
            };
            format!("{}, {density}", words::count(size.sparse_size, "point", "points"))
        });
        self.sources
            .relations
            .bounds(space)
            .into_iter()
            .chain(size)
            .reduce(|bounds, size| format!("{bounds}: {size}"))
    }

    /// How much of an instance some points are: ", partial (25%), dense".
    fn extent(&self, uid: Option<EventId>, points: Option<SpaceId>) -> String {
        let layouts = self.sources.whole.layouts();
        let whole = layouts.get(uid).and_then(|layout| layouts.size(layout.spaces?.union_space));
        let Some((part, whole)) = layouts.size(points).zip(whole) else { return String::new() };
        let share = part.sparse_size as f64 / whole.sparse_size.max(1) as f64;
        let amount = if part.sparse_size >= whole.sparse_size {
            "total".into()
        } else {
            format!("partial ({:.1}%)", 100.0 * share)
        };
        format!(", {amount}, {}", if part.is_sparse { "sparse" } else { "dense" })
    }

    fn transfer(&mut self, transfer: &Transfer) {
        let run = self.run;
        self.number(Key::Size, transfer.row.part_op.is_none().then_some(transfer.size));
        self.text(
            Key::Collective,
            transfer.row.collective.filter(|&kind| kind != 0).map(|kind| Collective(kind).name()),
        );
        self.number(
            Key::Reduction,
            transfer.row.reduction.filter(|&operator| operator != 0).map(i64::from),
        );
        self.repeated_text(Key::IndexSpace, transfer.row.expr.map(Subject::Space), |chunk| {
            chunk.space(transfer.row.expr).map(Cow::Owned)
        });
        for row in transfer.field_rows().take(MAX_FIELDS) {
            self.number(Key::Moves, Some(row.indirect));
            let ends = [
                (Key::From, row.src_inst, row.src, row.src_fid),
                (Key::To, row.dst_inst, row.dst, row.dst_fid),
            ];
            let mut names = Vec::with_capacity(2);
            for (key, uid, memory, field) in ends.into_iter().filter(|end| end.2.is_some()) {
                // An instance that is named but not logged is -1.
                self.number(
                    key,
                    uid.map(|_| {
                        run.end(uid, memory, transfer.times.start())
                            .instance()
                            .map_or(-1, |instance| instance.id.0 as i64)
                    }),
                );
                names.push(self.sources.whole.layouts().instance_field_name(uid, field));
            }
            names.dedup();
            self.text(
                Key::Field,
                if names.len() > 1 { Some(names.join(" → ").into()) } else { names.pop() },
            );
            self.number(Key::Hops, row.num_hops.or(transfer.row.num_hops).map(i64::from));
        }
    }

    fn instance(&mut self, instance: &Instance) {
        let (run, Sources { relations, holders, .. }) = (self.run, self.sources);
        let view = self.sources.views.of(instance.id);
        let layouts = self.sources.whole.layouts();
        self.number(Key::Size, Some(instance.size));
        self.link(
            Key::Previous,
            self.sources.causes.events.item(relations.previous(instance.uid())),
        );
        self.number(Key::Unfreed, (!instance.is_freed()).then_some(1));
        if let Some(own) = instance.rmm() {
            let (stream, thread) = (own.stream, own.thread.map_or(0, |thread| thread.get()));
            self.text(Key::Address, Some(format!("{:#x}", instance.slot)));
            self.text(Key::Operation, Some(format!("stream {stream:#x}, thread {thread}")));
        }
        if let Some(layout) = layouts.get(instance.uid()) {
            let space = layout
                .spaces
                .and_then(|spaces| spaces.union_space)
                .or(layout.regions.first().and_then(|region| region.ispace_id));
            self.text(Key::IndexSpace, self.space(space));
            self.text(Key::Region, layouts.region_names(instance.uid()));
            self.text(Key::Fields, layouts.field_names(instance.uid()));
            self.text(
                Key::FieldSpace,
                layout.fields.first().and_then(|field| layouts.field_space_name(field.fspace_id)),
            );
            self.text(Key::Layout, layout.order());
            self.number(Key::Padding, view.layouts.padding(instance));
        }
        let id = instance.id;
        let writer = view.uses.last_writer(instance);
        self.text(Key::Writer, run.op_label(writer));
        self.link(Key::WriterItem, run.operations.get(writer).and_then(|operation| operation.item));
        if let Some(uses) = view.uses.lifespan(instance) {
            let (users, count) = relations.users(id);
            self.number(Key::LastUse, Some(uses.last.0.stop));
            self.text(Key::LastSource, run.op_label(uses.last.1));
            self.number(Key::UserCount, Some(count as i64));
            for user in users {
                self.link(Key::Users, Some(user.item));
                self.text(Key::Access, Some(user.access.name().replace('_', " and ")));
            }
        }
        let holders = &holders[holders.partition_point(|change| change.0 < id)..];
        for (_, time, holder) in holders.iter().take_while(|change| change.0 == id) {
            self.number(Key::Holders, Some(*time));
            self.text(Key::Holder, Some(&**holder));
        }
    }
}

/// What leads to a chunk.
pub struct Index {
    /// Its terms, each with the items that search finds by it.
    pub terms: Vec<(String, TermCounts)>,
    /// The chunks with an item that one of its own waited for.
    pub awaited: BTreeSet<u64>,
}

/// The blob of chunk `number`. An item outside the window has no facts.
pub fn chunk(sources: &Sources, number: u64) -> io::Result<(String, Index)> {
    let run = sources.whole;
    let (keys, texts, terms, sort, awaited, known) = Default::default();
    let mut chunk = Chunk {
        run: &run.run.texts,
        sources,
        keys,
        values: vec![Column::default(); KEYS.len()],
        texts,
        terms,
        sort,
        awaited,
        known,
    };
    for id in (number * CHUNK_ITEMS..(number + 1) * CHUNK_ITEMS).map(ItemId) {
        chunk.run = run.of(id);
        let Some(item) = chunk.run.item(id) else { break };
        if run.window.keeps(item.extent()) {
            chunk.item(&item);
        }
        chunk.terms.clear();
        chunk.keys.push(0);
    }
    let mut texts: Vec<_> = chunk.texts.into_iter().collect();
    texts.sort_unstable_by_key(|(_, (number, _))| *number);
    chunk.values.push(chunk.keys);
    let blob = blob(&json!(texts.iter().map(|text| &text.0).collect::<Vec<_>>()), &chunk.values)?;
    let terms = texts.into_iter().filter(|text| text.1.1 != TermCounts::default());
    let terms = terms.map(|(text, (_, finds))| (text.into_owned(), finds)).collect();
    Ok((blob, Index { terms, awaited: chunk.awaited }))
}
