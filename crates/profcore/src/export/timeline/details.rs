//! Says what the viewer's details panel shows of each item: its times, its source line, what it
//! waited for, and the data that it used. [`super::chunks`] stores that.

use std::borrow::Cow;
use std::ops::Range;

use super::chunks::{Chunk, Key, Subject};
use super::relations::{FieldUse, Relations};
use super::rows::{Internals, main_row};
use super::tags::Tags;
use crate::analysis::NodeView;
use crate::analysis::time::{Causes, Reason};
use crate::export::all_views::AllViews;
use crate::link::{Call, Instance, Item, LinkedNode, Transfer, Work};
use crate::model::{Collective, EventId, ItemId, Nanos, NodeId, Span, words};
use crate::storage::records::SpaceId;

/// A transfer of more fields than this lists only the first.
const MAX_FIELDS: usize = 200;
/// An item that was ready sooner than this after its creation waited for nothing worth naming.
const MIN_DEFERRAL: Nanos = Nanos(10_000);

/// What the details are made from.
pub struct Sources<'a> {
    pub views: &'a AllViews<'a>,
    pub causes: &'a Causes<'a>,
    pub relations: &'a Relations<'a>,
    pub internals: Internals,
}

impl<'a> Sources<'a> {
    /// The details of the items with these ids. One that is not drawn has none.
    pub fn chunk(&self, ids: Range<u64>) -> Chunk<'a> {
        let (mut chunk, mut node) = (Chunk::new(), self.views.nodes.of(ItemId(ids.start)));
        let mut tags = Tags::of(node);
        for id in ids.map(ItemId) {
            let item = node.item(id).or_else(|| {
                node = self.views.nodes.of(id);
                tags = Tags::of(node);
                node.item(id)
            });
            let Some(item) = item else { break };
            chunk.add(&item, |out| {
                if self.internals.keep(&item) && node.window.keeps(item.extent()) {
                    self.item(out, node, tags, &item);
                }
            });
        }
        chunk
    }

    fn item(&self, out: &mut Chunk<'a>, node: &'a LinkedNode, tags: &Tags, item: &Item) {
        out.text(Key::Kind, Some(item.kind()));
        out.text(Key::Tag, tags.tag(node, item));
        out.text(Key::Name, Some(node.item_name(item)));
        if let Some(row) = main_row(node, item) {
            out.text_of(Key::Row, Subject::Row(row), || Some(row.name(node)));
            out.number(Key::Node, row.node(node).map(|node| node.0));
        }
        let times = item.times();
        let between = |from: Option<Nanos>, to: Option<Nanos>| Some(to? - from?);
        out.number(Key::Start, times.start());
        out.number(Key::Duration, times.span.map(|span| span.len()));
        out.number(Key::Delay, between(times.ready, times.start()));
        out.number(Key::Deferral, between(times.create, times.ready));
        operation(out, node, item);

        let (creator, critical) = item.causes();
        let parent = || self.views.nodes.operation(node.operations.get(item.op())?.parent)?.item;
        let is_task = matches!(item, Item::Work(work) if work.kind.is_task());
        let parent = || parent().filter(|_| is_task && creator.is_none());
        out.link(Key::Creator, self.causes.events.item(creator).or_else(parent));
        if let (Some(clock), Some(start), Some(stop)) = (item.node(), times.create, times.ready)
            && stop - start >= MIN_DEFERRAL
        {
            self.cause(out, critical, clock, Span { start, stop });
        }
        match item {
            Item::Work(work) => self.work(out, node, work),
            Item::Transfer(transfer) => self.transfer(out, node, transfer),
            Item::Instance(instance) => self.instance(out, instance),
            Item::Call(own) => call(out, node, own),
        }
    }

    /// Adds what fired `event`, if it fired after the start of `wait`, and how long before the end.
    /// `wait` is on the clock of `node`.
    fn cause(&self, out: &mut Chunk<'a>, event: Option<EventId>, node: NodeId, wait: Span) {
        let Some(event) = event.filter(|_| self.causes.has_graph()) else { return };
        let Some(firing) = self.causes.firing(event) else {
            out.text(Key::Because, Some("unknown"));
            return;
        };
        let aligned = |time| self.causes.clocks.aligned(node, time);
        if firing.time > aligned(wait.start) {
            let (because, item) = match firing.reason {
                Reason::Finished(id) => ("finished", Some(id)),
                Reason::Triggered(task) => ("triggered", task),
                Reason::Allocated(id, _) => ("allocated", Some(id)),
                Reason::Outside(_, task) => ("outside", task),
            };
            out.text(Key::Because, Some(because));
            out.link(Key::Cause, item);
            out.number(Key::Lag, Some((aligned(wait.stop) - firing.time).max(Nanos::ZERO)));
        }
    }

    fn work(&self, out: &mut Chunk<'a>, node: &'a LinkedNode, work: &Work) {
        let clocks = self.causes.clocks;
        let sent = work.sender().filter(|&sender| clocks.knows(sender)).zip(work.spawn);
        if let (Some((sender, spawn)), Some(create)) = (sent, work.times.create) {
            let latency = clocks.aligned(work.node, create) - clocks.aligned(sender, spawn);
            out.number(Key::Latency, Some(latency));
        }
        let running = || work.running().map(|span| span.len()).sum::<Nanos>();
        out.number(Key::Running, (!work.waits.is_empty()).then(running));
        if work.kind.is_task() {
            out.text(Key::Variant, node.variant_name(work.code, work.variant));
            out.number(Key::GpuStart, work.device.map(|span| span.start));
            out.number(Key::GpuDuration, work.device.map(|span| span.len()));
            self.instances_used(out, work.id);
        }
        for wait in work.waits {
            out.number(Key::Waits, Some(wait.span.start));
            out.number(Key::Duration, Some(wait.span.len()));
            out.number(Key::Delay, Some(wait.span.stop - wait.ready));
            self.cause(out, wait.event, work.node, Span { stop: wait.ready, ..wait.span });
            out.text(Key::Backtrace, self.relations.backtrace(work.fevent, wait.event));
        }
    }

    /// Adds an entry for each instance that `task` used, and each way in which it used it.
    fn instances_used(&self, out: &mut Chunk<'a>, task: ItemId) {
        let way = |used: &FieldUse| (used.instance, used.access, used.points);
        for uses in self.relations.field_uses(task).chunk_by(|a, b| way(a) == way(b)) {
            let (first, layouts) = (&uses[0], self.views.nodes.layouts());
            let fields = uses.iter().map(|used| layouts.instance_field_name(first.uid, used.field));
            let access = first.access.name().replace('_', " and ");
            out.link(Key::Instances, Some(first.instance));
            out.text(Key::Access, Some(access + &self.extent_text(first)));
            out.text(Key::Field, Some(fields.collect::<Vec<_>>().join(", ")));
        }
    }

    /// How much of an instance was used, in words: ", partial (25.0%), dense".
    fn extent_text(&self, used: &FieldUse) -> String {
        let layouts = self.views.nodes.layouts();
        let all = layouts.get(used.uid).and_then(|layout| layouts.size(layout.spaces?.union_space));
        let Some((part, all)) = layouts.size(used.points).zip(all) else { return String::new() };
        let density = if part.is_sparse { "sparse" } else { "dense" };
        if part.sparse_size >= all.sparse_size {
            return format!(", total, {density}");
        }
        let share = part.sparse_size as f64 / all.sparse_size.max(1) as f64;
        format!(", partial ({:.1}%), {density}", 100.0 * share)
    }

    /// An index space in words: "0..99: 40 points, sparse (40.0% of its bounds)".
    fn space_text(&self, space: Option<SpaceId>) -> Option<Cow<'a, str>> {
        let size = self.views.nodes.layouts().size(space).map(|size| {
            let points = words::count(size.sparse_size, "point", "points");
            let share = 100.0 * size.sparse_size as f64 / size.dense_size.max(1) as f64;
            match size.is_sparse {
                true => format!("{points}, sparse ({share:.1}% of its bounds)"),
                false => format!("{points}, dense"),
            }
        });
        let parts = self.relations.bounds(space).into_iter().chain(size);
        parts.reduce(|bounds, size| format!("{bounds}: {size}")).map(Cow::Owned)
    }

    fn transfer(&self, out: &mut Chunk<'a>, node: &'a LinkedNode, transfer: &Transfer) {
        let row = &transfer.row;
        out.number(Key::Size, row.part_op.is_none().then_some(transfer.size));
        let collective = row.collective.filter(|&kind| kind != 0);
        out.text(Key::Collective, collective.map(|kind| Collective(kind).name()));
        out.number(Key::Reduction, row.reduction.filter(|&operator| operator != 0).map(i64::from));
        if let Some(space) = row.expr {
            out.text_of(Key::IndexSpace, Subject::Space(space), || self.space_text(row.expr));
        }
        for field in transfer.field_rows().take(MAX_FIELDS) {
            out.number(Key::Moves, Some(field.indirect));
            let ends = [
                (Key::From, field.src_inst, field.src, field.src_fid),
                (Key::To, field.dst_inst, field.dst, field.dst_fid),
            ];
            let mut names = Vec::with_capacity(2);
            for (key, uid, memory, field_id) in ends {
                let Some(memory) = memory else { continue };
                // An instance that is named but not logged is -1.
                let instance = |_| node.end(uid, Some(memory), transfer.times.start()).instance();
                out.number(key, uid.map(instance).map(|end| end.map_or(-1, |end| end.id.0 as i64)));
                names.push(self.views.nodes.layouts().instance_field_name(uid, field_id));
            }
            names.dedup();
            let name = if names.len() > 1 { Some(names.join(" → ").into()) } else { names.pop() };
            out.text(Key::Field, name);
            out.number(Key::Hops, field.num_hops.or(row.num_hops).map(i64::from));
        }
    }

    fn instance(&self, out: &mut Chunk<'a>, instance: &Instance) {
        let (relations, uid) = (self.relations, instance.uid());
        let (view, layouts) = (self.views.of(instance.id), self.views.nodes.layouts());
        out.number(Key::Size, Some(instance.size));
        out.link(Key::Previous, self.causes.events.item(relations.previous(uid)));
        out.number(Key::Unfreed, (!instance.is_freed()).then_some(1));
        if let Some(rmm) = instance.rmm() {
            let (stream, thread) = (rmm.stream, rmm.thread.map_or(0, |thread| thread.get()));
            out.text(Key::Address, Some(format!("{:#x}", instance.slot)));
            out.text(Key::Operation, Some(format!("stream {stream:#x}, thread {thread}")));
        }
        if let Some(layout) = layouts.get(uid) {
            let space = layout.spaces.and_then(|spaces| spaces.union_space);
            let space = space.or(layout.regions.first().and_then(|region| region.ispace_id));
            let field = layout.fields.first();
            out.text(Key::IndexSpace, self.space_text(space));
            out.text(Key::Region, layouts.region_names(uid));
            out.text(Key::Fields, layouts.field_names(uid));
            out.text(Key::FieldSpace, field.and_then(|it| layouts.field_space_name(it.fspace_id)));
            out.text(Key::Layout, layout.order());
            out.number(Key::Padding, view.layouts.padding(instance));
        }
        self.users(out, view, instance);
    }

    /// Adds who wrote an instance last, who used it, and who held it when.
    fn users(&self, out: &mut Chunk<'a>, view: NodeView<'a>, instance: &Instance) {
        let (node, writer) = (view.node, view.uses.last_writer(instance));
        out.text(Key::Writer, node.op_label(writer));
        out.link(Key::WriterItem, node.operations.get(writer).and_then(|operation| operation.item));
        if let Some(lifespan) = view.uses.lifespan(instance) {
            let ((last_use, last_user), (users, count)) =
                (lifespan.last, self.relations.users(instance.id));
            out.number(Key::LastUse, Some(last_use.stop));
            out.text(Key::LastSource, node.op_label(last_user));
            out.number(Key::UserCount, Some(count as i64));
            for user in users {
                out.link(Key::Users, Some(user.item));
                out.text(Key::Access, Some(user.access.name().replace('_', " and ")));
            }
        }
        for (_, time, holder) in self.relations.holders(instance.id) {
            out.number(Key::Holders, Some(*time));
            out.text(Key::Holder, Some(&**holder));
        }
    }
}

/// Adds the operation that an item is, or serves.
fn operation<'a>(out: &mut Chunk<'a>, node: &'a LinkedNode, item: &Item) {
    out.number(Key::Op, item.op().map(|op| op.bits() as i64));
    let Some(operation) = node.operations.get(item.op()) else { return };
    // The runtime's work gets keys that search ignores, or it would outnumber the operation itself.
    let (name, source) = match item {
        Item::Work(work) if work.kind.is_task() => (Key::Operation, Key::Source),
        Item::Transfer(_) | Item::Instance(_) => (Key::Operation, Key::Source),
        Item::Work(_) | Item::Call(_) => (Key::Serves, Key::ServedSource),
    };
    out.text(name, node.operation_name(&operation));
    out.text(source, operation.origin.map(|origin| &node.strings[origin.source]));
    if let Some(origin) = operation.origin.filter(|_| matches!(source, Key::Source)) {
        let (places, stack) = (node.places(), origin.stack);
        out.number(Key::Stack, places.stacks[stack].function.map(|_| usize::from(stack) as i64));
        out.text(Key::ApiFunction, node.strings.get(places.call(origin).function));
        out.text(Key::Scope, node.strings.get(places.call(origin).scope));
    }
    let origin = operation.origin.filter(|origin| origin.provenance != origin.source);
    out.text(Key::Provenance, origin.map(|origin| &node.strings[origin.provenance]));
}

fn call(out: &mut Chunk, node: &LinkedNode, call: &Call) {
    out.link(Key::Caller, call.caller);
    let processor = call.mapper.and_then(|(_, processor)| node.machine.processor(processor));
    let on = processor.map_or(String::new(), |on| format!(" on {}", &node.strings[on.name]));
    out.text(Key::Mapper, node.mapper_name(call).map(|name| format!("{name}{on}")));
}
