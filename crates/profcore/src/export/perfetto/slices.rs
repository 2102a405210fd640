//! An item as a slice, with its name and arguments, and the calls, waits and marks inside it.

use std::borrow::Cow;
use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::flows::{Anchor, End, Flows};
use super::sequence::{Slice, Value};
use crate::Profile;
use crate::analysis::NodeView;
use crate::analysis::time::{Activity, Segment};
use crate::export::all_views::AllViews;
use crate::link::{AllNodes, Item, LinkedNode, Transfer, Work};
use crate::model::{ItemId, Nanos, Span};
use crate::storage::records::TransferKind;

/// An item on one of its rows.
#[derive(Clone, Copy)]
pub struct Entry {
    /// The part that is inside the window.
    pub span: Span,
    pub id: ItemId,
    /// Which of the item's arrows are tied to it; none on a transfer's further channels.
    pub anchor: Option<Anchor>,
}

/// What slices are made from.
pub struct Sources<'a> {
    pub profile: &'a Profile,
    pub run: &'a AllNodes<'a>,
    pub views: &'a AllViews<'a>,
    pub flows: Flows,
    pub on_path: FxHashSet<ItemId>,
}

impl<'a> Slice<'a> {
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
    let ends = &ends[ends.partition_point(|end| end.anchor < anchor)..];
    &ends[..ends.partition_point(|end| end.anchor == anchor)]
}

fn listed<T: Ord + ToString>(mut values: Vec<T>) -> Option<String> {
    values.sort_unstable();
    values.dedup();
    let texts: Vec<_> = values.iter().map(T::to_string).collect();
    (!texts.is_empty()).then(|| texts.join(", "))
}

impl<'a> Sources<'a> {
    /// Only a task goes by a task's name, so that a query for it counts nothing else.
    fn name(NodeView { node: run, uses, layouts }: NodeView<'a>, item: &Item) -> Cow<'a, str> {
        let purpose = match item {
            Item::Work(_) | Item::Call(_) => return run.item_name(item),
            Item::Transfer(transfer) if transfer.kind == TransferKind::Partition => {
                return run.item_name(item);
            }
            Item::Transfer(_) => run.op_label(item.op()),
            Item::Instance(instance) => (run.op_source(uses.last_writer(instance)))
                .map(Cow::Borrowed)
                .or_else(|| layouts.region_names(instance.uid()).map(Cow::Owned))
                .or_else(|| run.op_label(item.op())),
        };
        purpose
            .map_or(item.kind().into(), |purpose| format!("{} for {purpose}", item.kind()).into())
    }

    fn slice(&self, entry: &Entry, item: &Item, ends: &[End]) -> Slice<'a> {
        let view = self.views.of(entry.id);
        let NodeView { node: run, layouts, .. } = view;
        let category = if entry.anchor == Some(Anchor::Device) { "kernels" } else { item.kind() };
        let mut slice =
            Slice { span: entry.span, name: Self::name(view, item), category, ..Slice::default() };
        slice.number("id", entry.id.0 as i64);
        slice.text("source", run.op_source(item.op()));
        match item {
            Item::Work(work) if work.kind.is_task() => {
                slice.text("variant", run.variant_name(work.code, work.variant))
            }
            _ => slice.text("operation", run.op_name(item.op())),
        }
        match item {
            Item::Work(_) => {}
            Item::Call(call) => slice.text("mapper", run.mapper_name(call)),
            Item::Transfer(transfer) => Self::describe_transfer(run, transfer, &mut slice),
            Item::Instance(instance) => {
                slice.number("bytes", instance.size);
                slice.text("region", layouts.region_names(instance.uid()));
                slice.text("fields", layouts.field_names(instance.uid()));
                slice.flag("never_freed", !instance.is_freed());
            }
        }
        slice.flag("on_critical_path", self.on_path.contains(&entry.id));
        slice.tie(entry.anchor.map_or(&[], |anchor| tied_to(ends, anchor)));
        slice
    }

    fn describe_transfer(run: &LinkedNode, transfer: &Transfer, slice: &mut Slice<'a>) {
        if transfer.kind == TransferKind::Partition {
            return;
        }
        let id = |uid, memory| Some(run.end(uid, memory, transfer.times.start()).instance()?.id.0);
        let rows = transfer.field_rows();
        slice.number("bytes", transfer.size);
        let sources = rows.clone().filter_map(|row| id(row.src_inst, row.src));
        slice.text("from_instances", listed(sources.collect()));
        let targets = rows.filter_map(|row| id(row.dst_inst, row.dst));
        slice.text("to_instances", listed(targets.collect()));
    }

    /// The slice of `entry`, and those inside it, in the order that `Sequence::nest` takes.
    /// `calls` lie inside it, and none crosses the edge of another.
    pub fn family(&self, entry: &Entry, calls: &[Entry]) -> Vec<Slice<'a>> {
        let run = self.run;
        let Some(item) = run.item(entry.id) else { return Vec::new() };
        let ends = self.flows.at(entry.id);
        let mut slices = vec![self.slice(entry, &item, ends)];
        if entry.anchor != Some(Anchor::Whole) {
            return slices;
        }
        slices.extend((calls.iter()).filter_map(|call| {
            Some(self.slice(call, &run.item(call.id)?, self.flows.at(call.id)))
        }));
        if let Item::Work(work) = item {
            add_waits(&work, entry.span, calls, ends, &mut slices);
        }
        for ends in ends.chunk_by(|a, b| a.anchor == b.anchor) {
            if let Anchor::Mark(time, deed) = ends[0].anchor {
                slices.push(mark(time, deed, ends));
            }
        }
        slices.sort_by_key(|slice| (slice.span.start, Reverse(slice.span.stop)));
        slices
    }

    /// The slice of the stretch at `position` on the critical path.
    pub fn stretch(&self, position: usize, stretch: &Segment) -> Option<Slice<'a>> {
        let view = self.views.of(stretch.item);
        let item = view.node.item(stretch.item)?;
        let kind = stretch.activity.name();
        let name = match (stretch.phase(), stretch.activity) {
            (Some(phase), _) => phase.into(),
            (_, Activity::Copy) => Self::name(view, &item),
            _ => {
                let kind = kind.replace("_up", "-up").replace('_', " ");
                format!("{kind}: {}", Self::name(view, &item)).into()
            }
        };
        let mut slice =
            Slice { span: stretch.span, name, category: "critical_path", ..Slice::default() };
        slice.text("kind", Some(kind));
        slice.number("item", stretch.item.0 as i64);
        if let Some(node) = item.node() {
            slice.number("node", node.0);
        }
        let is_blamed = stretch.phase().is_none() && stretch.activity != Activity::WarmUp;
        slice.text(
            "source",
            view.node.op_source(stretch.launch.or(item.op())).filter(|_| is_blamed),
        );
        slice.flag("guess", stretch.guess);
        slice.tails.extend(self.flows.of_segment(position, stretch));
        Some(slice)
    }
}

fn mark<'a>(time: Nanos, name: &'static str, ends: &[End]) -> Slice<'a> {
    let (span, name) = (Span::at(time), name.into());
    let mut slice = Slice { span, is_instant: true, name, category: "mark", ..Slice::default() };
    slice.tie(ends);
    slice
}

/// Adds the waits of `work` inside `shown`. They are cut at the edges of its calls, and so nest.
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
                let mut slice =
                    Slice { span, name: name.into(), category: "wait", ..Slice::default() };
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
