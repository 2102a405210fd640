//! How often and how long each task, runtime call and mapper call ran.
//!
//! An item's running time leaves out its waits and the calls inside it, so that no moment of a
//! processor counts twice. A task of 10 ms that waits for 3 ms and is in a mapper call for 2 ms has
//! a running time of 5 ms. Each node adds up its own items, and those totals are then merged.

use std::borrow::Cow;
use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::tasks::call_op;
use crate::Profile;
use crate::analysis::TableKind;
use crate::link::{Call, LinkedNode, MapTask, NodeContext, Wait, Work, WorkKind};
use crate::model::{Error, ItemId, Nanos, NodeId, OpId, ProcId, Span, saturate};
use crate::storage::records::CallKind;
use crate::table::{Built, Table};

/// How the rows of the table are grouped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "`Run.statistics_by` documents each")]
pub enum Split {
    Name,
    Source,
    Node,
    Mapper,
}

impl Split {
    /// Every split, with its name.
    pub const ALL: [(&str, Self); 4] = [
        ("name", Self::Name),
        ("source", Self::Source),
        ("node", Self::Node),
        ("mapper", Self::Mapper),
    ];
}

/// What a row of statistics is about.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Subject<'a> {
    category: Cow<'static, str>,
    name: Option<Cow<'a, str>>,
    variant: Option<Cow<'a, str>>,
    source: Option<Cow<'a, str>>,
    node: Option<NodeId>,
    mapper: Option<Cow<'a, str>>,
    mapper_processor: Option<ProcId>,
}

impl Subject<'_> {
    fn into_owned(self) -> Subject<'static> {
        let own = |text: Option<Cow<str>>| text.map(|text| text.into_owned().into());
        let Self { category, name, variant, source, node, mapper, mapper_processor } = self;
        let [name, variant, source, mapper] = [name, variant, source, mapper].map(own);
        Subject { category, name, variant, source, node, mapper, mapper_processor }
    }
}

/// The durations of some items.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Durations {
    count: u64,
    total: i128,
    running: i128,
    min: Nanos,
    max: Nanos,
    /// The sum of squared differences from the mean. Unlike a deviation, two of these can be merged.
    squares: f64,
}

impl Durations {
    fn one(duration: Nanos, running: Nanos) -> Self {
        Self {
            count: 1,
            total: duration.into(),
            running: running.max(Nanos::ZERO).into(),
            min: duration,
            max: duration,
            squares: 0.0,
        }
    }

    fn merge(&mut self, other: Self) {
        let (ours, theirs) = (self.count as f64, other.count as f64);
        self.squares +=
            other.squares + (self.mean() - other.mean()).powi(2) * ours * theirs / (ours + theirs);
        self.count += other.count;
        self.total += other.total;
        self.running += other.running;
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
    }

    fn mean(&self) -> f64 {
        saturate(self.total) as f64 / self.count as f64
    }

    /// The sample standard deviation, or 0 for one item.
    fn deviation(&self) -> f64 {
        (self.squares / (self.count - 1).max(1) as f64).sqrt()
    }
}

/// A task's merged waits, each with the total of those before it. That gives its waiting time in
/// any span by two binary searches.
struct WaitTotals(Vec<(Span, Nanos)>);

impl WaitTotals {
    /// `waits` are in order of their starts.
    fn new(waits: &[Wait]) -> Self {
        let mut spans = Vec::<(Span, Nanos)>::with_capacity(waits.len());
        for wait in waits {
            match spans.last_mut() {
                Some((last, _)) if wait.span.start <= last.stop => *last = last.hull(wait.span),
                Some(&mut (last, before)) => spans.push((wait.span, before + last.len())),
                None => spans.push((wait.span, Nanos::ZERO)),
            }
        }
        Self(spans)
    }

    fn until(&self, time: Nanos) -> Nanos {
        let begun = &self.0[..self.0.partition_point(|(span, _)| span.start < time)];
        begun
            .last()
            .map_or(Nanos::ZERO, |&(span, before)| before + (span.stop.min(time) - span.start))
    }

    fn during(&self, span: Span) -> Nanos {
        (self.until(span.stop) - self.until(span.start)).max(Nanos::ZERO)
    }
}

/// For each task or call, how long the calls directly inside it ran. A call's waits count too.
///
/// A log names only a call's task. So a task's calls are taken in order, with a stack of those that
/// are still open, and the top of the stack is the parent of the next.
fn nested_times(node: &LinkedNode) -> FxHashMap<ItemId, Nanos> {
    let inside = node.local.calls().filter(|call| call.kind != CallKind::AsyncEffect);
    let mut calls: Vec<_> =
        inside.filter_map(|call| Some((call.caller?, call.span?, call.id))).collect();
    calls.sort_unstable_by_key(|&(caller, span, id)| {
        (caller, span.start, Reverse(span.stop), Reverse(id))
    });
    let mut nested = FxHashMap::<_, Nanos>::default();
    for calls in calls.chunk_by(|a, b| a.0 == b.0) {
        let (caller, ..) = calls[0];
        let work = node.local.work_at((caller.0 - node.local.first_id.0) as usize);
        let (waits, mut open) = (WaitTotals::new(work.waits), Vec::<(Span, ItemId)>::new());
        for &(_, span, id) in calls {
            while open.pop_if(|(outer, _)| !outer.encloses(span)).is_some() {}
            let parent = open.last().map_or(work.id, |&(_, outer)| outer);
            let inside = span.clip(node.window.span);
            let waited = waits.during(inside);
            *nested.entry(parent).or_default() += inside.len() - waited;
            if waited > Nanos::ZERO {
                *nested.entry(id).or_default() += waited;
            }
            open.push((span, id));
        }
    }
    nested
}

type Totals<'a> = FxHashMap<Subject<'a>, Durations>;

fn of_node<'a>(node: &'a LinkedNode, split: Split) -> Totals<'a> {
    let (window, nested, mut totals) = (node.window, nested_times(node), Totals::default());
    let mut add = |subject: Subject<'a>, op: Option<OpId>, span: Span, running: Nanos| {
        let subject = match split {
            Split::Source => Subject {
                category: subject.category,
                source: node.op_source(op).map(Cow::Borrowed),
                ..Subject::default()
            },
            Split::Node => Subject { node: Some(node.local.id), ..subject },
            _ => subject,
        };
        let one = Durations::one(window.overlap(span), running);
        totals.entry(subject).and_modify(|known| known.merge(one)).or_insert(one);
    };
    let without_nested = |id, time: Nanos| time - nested.get(&id).copied().unwrap_or_default();
    for work in node.local.work().filter(|work| work.kind != WorkKind::ExternalThread) {
        if let Some(span) = work.times.span.filter(|&span| window.keeps(Some(span))) {
            let category = if work.kind.is_task() { "task" } else { "runtime" };
            let running = without_nested(work.id, work.running_time(window));
            add(work_subject(node, &work, category), work.op, span, running);
        }
        if let Some(span) = work.device.filter(|&span| window.keeps(Some(span))) {
            add(work_subject(node, &work, "gpu"), work.op, span, window.overlap(span));
        }
    }
    for call in node.local.calls().filter(|call| window.keeps(call.span)) {
        let Some(span) = call.span else { continue };
        let caller = call.caller.filter(|_| call.kind != CallKind::AsyncEffect);
        let op = if split == Split::Source { call_op(node, &call) } else { call.op };
        let op = op.or_else(|| node.work_with_id(caller?)?.op);
        let running = without_nested(call.id, window.overlap(span));
        add(call_subject(node, &call, split), op, span, running);
    }
    totals
}

fn work_subject<'a>(node: &'a LinkedNode, work: &Work, category: &'static str) -> Subject<'a> {
    let variant = work.kind.is_task().then(|| node.variant_name(work.code, work.variant));
    Subject {
        category: category.into(),
        name: Some(node.work_name(work)),
        variant: variant.flatten().map(Cow::Borrowed),
        ..Subject::default()
    }
}

fn call_subject<'a>(node: &'a LinkedNode, call: &Call, split: Split) -> Subject<'a> {
    let kind = if call.kind == CallKind::AsyncEffect { CallKind::Application } else { call.kind };
    let processor = call.mapper.and_then(|(_, processor)| processor);
    Subject {
        category: kind.name().into(),
        name: Some(node.call_name(call)),
        // The default mapper has its processor in its name.
        mapper: node.mapper_name(call).map(|name| match name {
            Cow::Borrowed(name) => name.split(" on Processor ").next().unwrap_or(name).into(),
            name => name,
        }),
        mapper_processor: processor.filter(|_| split == Split::Mapper),
        ..Subject::default()
    }
}

/// Adds up a node's durations for each subject.
#[derive(Serialize, Deserialize)]
pub struct Statistics(Split);

impl MapTask for Statistics {
    type Partial = Vec<(Subject<'static>, Durations)>;

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let totals = of_node(context.linked()?, self.0).into_iter();
        Ok(totals.map(|(subject, durations)| (subject.into_owned(), durations)).collect())
    }
}

/// The durations of tasks and calls, grouped by `split`, the longest running first.
pub fn statistics_by(profile: &Profile, split: Split) -> Built {
    let mut totals = Totals::default();
    profile.run.nodes.map_reduce(&Statistics(split), |_, parts| {
        for (subject, part) in parts {
            totals.entry(subject).and_modify(|known| known.merge(part)).or_insert(part);
        }
    })?;
    let mut totals: Vec<_> = totals.into_iter().collect();
    totals.sort_by(|a, b| b.1.running.cmp(&a.1.running).then_with(|| a.0.cmp(&b.0)));
    Table::<(Subject, Durations)>::new()
        .column("category", "`task` (on its host), `gpu` (a task's kernels), `runtime`, `mapper` or `application` (a range)", |row| row.0.category.clone())
        .column("name", "The task or call; null by source", |row| row.0.name.clone())
        .column("variant", "A task's implementation", |row| row.0.variant.clone())
        .column("mapper", "The mapper that was called", |row| row.0.mapper.clone())
        .with(|table| match split {
            Split::Name => table,
            Split::Source => table.column("source", "The source line", |row| row.0.source.clone()),
            Split::Node => table.column("node", "The node", |row| row.0.node),
            Split::Mapper => table.column("mapper_processor", "The mapper's processor", |row| row.0.mapper_processor.map(|id| id.to_string())),
        })
        .column("count", "How often it ran", |row| row.1.count)
        .column("total_ns", "Its durations, added up", |row| saturate(row.1.total))
        .column("running_ns", "The same without waits and nested calls", |row| saturate(row.1.running))
        .column("mean_ns", "The mean duration", |row| row.1.mean())
        .column("deviation_ns", "Their sample standard deviation", |row| row.1.deviation())
        .column("min_ns", "The shortest", |row| row.1.min)
        .column("max_ns", "The longest", |row| row.1.max)
        .build(totals)
}

pub const STATISTICS: TableKind = TableKind::whole(
    "statistics",
    "A task, runtime call, mapper call or range, with its durations.",
    |profile| statistics_by(profile, Split::Name),
);
