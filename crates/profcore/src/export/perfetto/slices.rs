//! Turns an item into a slice with its name and arguments, and nests its calls, waits and marks
//! inside that. A mark is an instant from which an arrow leaves an item that goes on running.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::flows::{Anchor, End, Flows};
use super::sequence::{Slice, Value};
use crate::analysis::NodeView;
use crate::analysis::time::{Activity, Segment};
use crate::export::all_views::AllViews;
use crate::export::timeline::rows::{Entry, RowId, main_row};
use crate::export::timeline::styles::purpose;
use crate::export::with_key;
use crate::link::{Item, LinkedNode, Transfer, Work};
use crate::model::{ItemId, Nanos, Span};
use crate::storage::records::TransferKind;

/// What slices are made from.
pub struct Sources<'a> {
    pub views: &'a AllViews<'a>,
    pub flows: Flows,
    pub on_path: FxHashSet<ItemId>,
}

impl<'a> Slice<'a> {
    fn new(span: Span, name: Cow<'a, str>, category: &'static str) -> Self {
        Self { span, name, category, ..Self::default() }
    }

    fn text(&mut self, name: &'static str, text: Option<impl Into<Cow<'a, str>>>) {
        self.arguments.extend(text.map(|text| (name, Value::Text(text.into()))));
    }

    fn number(&mut self, name: &'static str, number: impl Into<i64>) {
        self.arguments.push((name, Value::Number(number.into())));
    }

    fn flag(&mut self, name: &'static str, is_set: bool) {
        self.arguments.extend(is_set.then_some((name, Value::Flag)));
    }

    fn tie(&mut self, ends: &[End]) {
        for end in ends {
            if end.is_head { &mut self.heads } else { &mut self.tails }.push(end.flow);
        }
    }
}

/// Those of an item's `ends` that are at `anchor`.
fn tied_to(ends: &[End], anchor: Anchor) -> &[End] {
    with_key(ends, anchor, |end| end.anchor)
}

impl<'a> Sources<'a> {
    /// The slice of `entry`, with the arrows that are tied to `anchor`.
    fn slice(&self, entry: &Entry, item: &Item, anchor: Option<Anchor>, ends: &[End]) -> Slice<'a> {
        let view @ NodeView { node, layouts, .. } = self.views.of(entry.id);
        let category = if anchor == Some(Anchor::Device) { "kernels" } else { item.kind() };
        let mut slice = Slice::new(entry.span, name(view, item), category);
        slice.number("id", entry.id.0 as i64);
        slice.text("source", node.op_source(item.op()));
        match item {
            Item::Work(work) if work.kind.is_task() => {
                slice.text("variant", node.variant_name(work.code, work.variant))
            }
            _ => slice.text("operation", node.op_name(item.op())),
        }
        match item {
            Item::Work(_) => {}
            Item::Call(call) => slice.text("mapper", node.mapper_name(call)),
            Item::Transfer(transfer) => describe_transfer(node, transfer, &mut slice),
            Item::Instance(instance) => {
                slice.number("bytes", instance.size);
                slice.text("region", layouts.region_names(instance.uid()));
                slice.text("fields", layouts.field_names(instance.uid()));
                slice.flag("never_freed", !instance.is_freed());
            }
        }
        slice.flag("on_critical_path", self.on_path.contains(&entry.id));
        slice.tie(anchor.map_or(&[], |anchor| tied_to(ends, anchor)));
        slice
    }

    /// The slice of `entry` on `row`, and those inside it, in the order that `Sequence::nest` takes.
    /// `calls` lie inside it, and none crosses the edge of another.
    pub fn nested_slices(&self, row: RowId, entry: &Entry, calls: &[Entry]) -> Vec<Slice<'a>> {
        let nodes = self.views.nodes;
        let Some(item) = nodes.item(entry.id) else { return Vec::new() };
        // A copy may be on several channels, but its arrows are tied only to the first.
        let anchor = match row {
            RowId::Channel(_) if main_row(nodes, &item) != Some(row) => None,
            _ => Some(if row.is_device() { Anchor::Device } else { Anchor::Main }),
        };
        let ends = self.flows.at(entry.id);
        let mut slices = vec![self.slice(entry, &item, anchor, ends)];
        if anchor != Some(Anchor::Main) {
            return slices;
        }
        slices.extend(calls.iter().filter_map(|call| {
            Some(self.slice(call, &nodes.item(call.id)?, anchor, self.flows.at(call.id)))
        }));
        if let Item::Work(work) = item {
            add_waits(&work, entry.span, calls, ends, &mut slices);
        }
        for ends in ends.chunk_by(|a, b| a.anchor == b.anchor) {
            if let Anchor::Mark(time, action) = ends[0].anchor {
                slices.push(mark(time, action, ends));
            }
        }
        slices.sort_by_key(|slice| (slice.span.start, Reverse(slice.span.stop)));
        slices
    }

    /// The slice of the segment at `position` on the critical path.
    pub fn segment(&self, position: usize, segment: &Segment) -> Option<Slice<'a>> {
        let view = self.views.of(segment.item);
        let item = view.node.item(segment.item)?;
        let kind = segment.activity.name();
        let title = match (segment.phase(), segment.activity) {
            (Some(phase), _) => phase.into(),
            (_, Activity::Copy) => name(view, &item),
            _ => {
                let kind = kind.replace("_up", "-up").replace('_', " ");
                format!("{kind}: {}", name(view, &item)).into()
            }
        };
        let mut slice = Slice::new(segment.span, title, "critical_path");
        slice.text("kind", Some(kind));
        slice.number("item", segment.item.0 as i64);
        if let Some(node) = item.node() {
            slice.number("node", node.0);
        }
        let is_blamed = segment.phase().is_none() && segment.activity != Activity::WarmUp;
        let source = view.node.op_source(segment.launch.or(item.op()));
        slice.text("source", source.filter(|_| is_blamed));
        slice.flag("guess", segment.guess);
        slice.tails.extend(self.flows.of_segment(position, segment));
        Some(slice)
    }
}

/// Only a task goes by a task's name, so that a query for that name counts nothing else.
fn name<'a>(view: NodeView<'a>, item: &Item) -> Cow<'a, str> {
    match item {
        Item::Work(_) | Item::Call(_) => view.node.item_name(item),
        Item::Transfer(it) if it.kind == TransferKind::Partition => view.node.item_name(item),
        _ => purpose(view, item)
            .map_or(item.kind().into(), |purpose| format!("{} for {purpose}", item.kind()).into()),
    }
}

fn describe_transfer(node: &LinkedNode, transfer: &Transfer, slice: &mut Slice) {
    if transfer.kind == TransferKind::Partition {
        return;
    }
    slice.number("bytes", transfer.size);
    let id = |uid, memory| Some(node.end(uid, memory, transfer.times.start()).instance()?.id.0);
    let sources = transfer.field_rows().filter_map(|row| id(row.src_inst, row.src)).collect();
    let targets = transfer.field_rows().filter_map(|row| id(row.dst_inst, row.dst)).collect();
    for (name, ids) in [("from_instances", sources), ("to_instances", targets)] {
        let ids: Vec<_> = BTreeSet::iter(&ids).map(u64::to_string).collect();
        slice.text(name, (!ids.is_empty()).then(|| ids.join(", ")));
    }
}

fn mark<'a>(time: Nanos, name: &'static str, ends: &[End]) -> Slice<'a> {
    let mut slice = Slice { is_instant: true, ..Slice::new(Span::at(time), name.into(), "mark") };
    slice.tie(ends);
    slice
}

/// Adds the waits of `work` inside `shown`. Slices must nest, so the waits are cut at the edges of
/// its calls: a wait over 0..9 with a call over 4..12 becomes 0..4, and 4..9 inside the call.
fn add_waits(work: &Work, shown: Span, calls: &[Entry], ends: &[End], slices: &mut Vec<Slice>) {
    let mut edges: Vec<_> =
        calls.iter().flat_map(|call| [call.span.start, call.span.stop]).collect();
    edges.sort_unstable();
    let mut from = shown.start;
    for (at, wait) in work.waits.iter().enumerate() {
        let mut wake = tied_to(ends, Anchor::Wake(at));
        from = from.max(wait.span.start);
        for (name, until) in [("waiting", wait.ready), ("ready", wait.span.stop)] {
            let until = until.min(shown.stop);
            while from < until {
                let edge = edges.get(edges.partition_point(|&edge| edge <= from));
                let span = Span::new(from, edge.map_or(until, |&edge| edge.min(until)));
                let mut slice = Slice::new(span, name.into(), "wait");
                if from == wait.ready {
                    slice.tie(std::mem::take(&mut wake));
                }
                slices.push(slice);
                from = span.stop;
            }
        }
        slices.extend((!wake.is_empty()).then(|| mark(wait.ready, "ready", wake)));
    }
}
