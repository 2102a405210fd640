//! How often and how long each task, runtime call and mapper call ran.

use std::borrow::Cow;
use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::tasks::with_op;
use crate::Profile;
use crate::analysis::TableKind;
use crate::link::{Call, LinkedNode, LocalNode, MapTask, NodeContext, RunMetadata, Wait, WorkKind};
use crate::model::{Error, ItemId, Nanos, NodeId, OpId, ProcId, Span, saturate};
use crate::storage::records::CallKind;
use crate::table::{Built, Table};

/// What tells the rows of one name apart.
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
#[allow(missing_docs, reason = "the `statistics` table documents each")]
pub struct Subject<'a> {
    pub category: Cow<'static, str>,
    pub name: Option<Cow<'a, str>>,
    pub variant: Option<Cow<'a, str>>,
    pub source: Option<Cow<'a, str>>,
    pub node: Option<NodeId>,
    pub mapper: Option<Cow<'a, str>>,
    pub mapper_processor: Option<ProcId>,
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
#[allow(missing_docs, reason = "the `statistics` table documents each")]
pub struct Durations {
    pub count: u64,
    pub total: i128,
    pub running: i128,
    pub least: Nanos,
    pub most: Nanos,
    /// The sum of squared differences from the mean.
    spread: f64,
}

impl Durations {
    fn one(duration: Nanos, running: Nanos) -> Self {
        Self {
            count: 1,
            total: duration.into(),
            running: running.max(Nanos::ZERO).into(),
            least: duration,
            most: duration,
            spread: 0.0,
        }
    }

    fn merge(&mut self, other: Self) {
        let (ours, theirs) = (self.count as f64, other.count as f64);
        self.spread +=
            other.spread + (self.mean() - other.mean()).powi(2) * ours * theirs / (ours + theirs);
        self.count += other.count;
        self.total += other.total;
        self.running += other.running;
        (self.least, self.most) = (self.least.min(other.least), self.most.max(other.most));
    }

    /// The mean duration.
    pub fn mean(&self) -> f64 {
        saturate(self.total) as f64 / self.count as f64
    }

    /// The sample standard deviation, or 0 for one item.
    pub fn deviation(&self) -> f64 {
        (self.spread / (self.count - 1).max(1) as f64).sqrt()
    }
}

/// A task's waits without overlap, each with how long the task had waited before it.
struct Waited(Vec<(Span, Nanos)>);

impl Waited {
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

/// For each task or call, how long the calls directly inside it ran, and for a call also how long
/// it waited.
fn nested(run: &RunMetadata, node: &LocalNode) -> FxHashMap<ItemId, Nanos> {
    let inside = node.calls().filter(|call| call.kind != CallKind::AsyncEffect);
    let mut calls: Vec<_> =
        inside.filter_map(|call| Some((call.caller?, call.span?, call.id))).collect();
    calls.sort_unstable_by_key(|&(caller, span, id)| {
        (caller, span.start, Reverse(span.stop), Reverse(id))
    });
    let mut nested = FxHashMap::<_, Nanos>::default();
    for calls in calls.chunk_by(|a, b| a.0 == b.0) {
        let (work, mut open) =
            (node.work_at((calls[0].0.0 - node.first_id.0) as usize), Vec::<(Span, ItemId)>::new());
        let waits = Waited::new(work.waits);
        for &(_, span, id) in calls {
            while open.pop_if(|outer| !outer.0.encloses(span)).is_some() {}
            let inside = span.clip(run.window.span);
            let waited = waits.during(inside);
            *nested.entry(open.last().map_or(work.id, |outer| outer.1)).or_default() +=
                inside.len() - waited;
            if waited > Nanos::ZERO {
                *nested.entry(id).or_default() += waited;
            }
            open.push((span, id));
        }
    }
    nested
}

type Totals<'a> = FxHashMap<Subject<'a>, Durations>;

fn of_node<'a>(run: &'a LinkedNode, split: Split) -> Totals<'a> {
    let node = &run.local;
    let (window, nested) = (run.window, nested(run, node));
    let mut totals = Totals::default();
    let mut add = |subject: Subject<'a>, op: Option<OpId>, span: Span, running: Nanos| {
        let subject = match split {
            Split::Source => Subject {
                category: subject.category,
                source: run.op_source(op).map(Cow::Borrowed),
                ..Subject::default()
            },
            Split::Node => Subject { node: Some(node.id), ..subject },
            _ => subject,
        };
        let one = Durations::one(window.overlap(span), running);
        totals.entry(subject).and_modify(|known| known.merge(one)).or_insert(one);
    };
    let own = |id, running: Nanos| running - nested.get(&id).copied().unwrap_or_default();
    for work in node.work().filter(|work| work.kind != WorkKind::ExternalThread) {
        let subject = |category: &'static str| Subject {
            category: category.into(),
            name: Some(run.work_name(&work)),
            variant: work
                .kind
                .is_task()
                .then(|| run.variant_name(work.code, work.variant))
                .flatten()
                .map(Cow::Borrowed),
            ..Subject::default()
        };
        if let Some(span) = work.times.span.filter(|&span| window.keeps(Some(span))) {
            let running = own(work.id, work.running_time(window));
            add(
                subject(if work.kind.is_task() { "task" } else { "runtime" }),
                work.op,
                span,
                running,
            );
        }
        if let Some(span) = work.device.filter(|&span| window.keeps(Some(span))) {
            add(subject("gpu"), work.op, span, window.overlap(span));
        }
    }
    for (call, span) in node
        .calls()
        .filter(|call| window.keeps(call.span))
        .filter_map(|call| Some((call, call.span?)))
    {
        let caller = call
            .caller
            .filter(|_| call.kind != CallKind::AsyncEffect)
            .and_then(|id| run.work_with_id(id));
        add(
            call_subject(run, &call, split),
            (if split == Split::Source { with_op(run, call) } else { call })
                .op
                .or(caller.and_then(|work| work.op)),
            span,
            own(call.id, window.overlap(span)),
        );
    }
    totals
}

fn call_subject<'a>(run: &'a RunMetadata, call: &Call, split: Split) -> Subject<'a> {
    Subject {
        category: if call.kind == CallKind::AsyncEffect { "application" } else { call.kind.name() }
            .into(),
        name: Some(run.call_name(call)),
        // The default mapper has its processor in its name.
        mapper: run.mapper_name(call).map(|name| match name {
            Cow::Borrowed(name) => name.split(" on Processor ").next().unwrap_or(name).into(),
            name => name,
        }),
        mapper_processor: call
            .mapper
            .filter(|_| split == Split::Mapper)
            .and_then(|mapper| mapper.1),
        ..Subject::default()
    }
}

/// Asks a node for the durations of each subject.
#[derive(Serialize, Deserialize)]
pub struct Statistics(Split);

impl MapTask for Statistics {
    type Partial = Vec<(Subject<'static>, Durations)>;

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let totals = of_node(context.linked()?, self.0).into_iter();
        Ok(totals.map(|(subject, durations)| (subject.into_owned(), durations)).collect())
    }
}

/// Every subject with its durations, the longest running first.
pub fn statistics(
    profile: &Profile,
    split: Split,
) -> Result<Vec<(Subject<'static>, Durations)>, Error> {
    let mut totals = Totals::default();
    profile.run.nodes.map_reduce(&Statistics(split), |_, parts| {
        for (subject, part) in parts {
            totals.entry(subject).and_modify(|known| known.merge(part)).or_insert(part);
        }
    })?;
    let mut totals: Vec<_> = totals.into_iter().collect();
    totals.sort_by(|a, b| (b.1.running, &a.0).cmp(&(a.1.running, &b.0)));
    Ok(totals)
}

/// The durations of tasks and calls, with their rows told apart by `split`.
pub fn statistics_by(profile: &Profile, split: Split) -> Built {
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
        .column("min_ns", "The shortest", |row| row.1.least)
        .column("max_ns", "The longest", |row| row.1.most)
        .build(statistics(profile, split)?)
}

pub const STATISTICS: TableKind = TableKind::whole(
    "statistics",
    "A task, runtime call, mapper call or range, with its durations.",
    |profile| statistics_by(profile, Split::Name),
);
