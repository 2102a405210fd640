//! Cuts tasks, meta tasks and copies into pieces.
//!
//! Work is cut at each wait, since its processor is free meanwhile, and wherever its account
//! changes: around a mapper call and, in the top-level task, between the program's own code and its
//! calls. A GPU task has one more piece, on the device.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::accounts::{Account, Doing};
use super::graph::{Builder, Piece, Point, Resource};
use crate::analysis::time::thread::{OwnCode, Thread};
use crate::analysis::time::{costs, work_span};
use crate::link::{AllNodes, Call, Clocks, LinkedNode, Work, WorkKind};
use crate::model::{EventId, ItemId, Nanos, OpId, ProcId, ProcKind, Span};
use crate::storage::records::{CallKind, TransferKind};

struct ItemPieces {
    /// Its vertices in order of time, without the one on a device.
    vertices: Range<u32>,
    finish: Point,
}

/// The pieces of all that ran in the stretch.
#[derive(Default)]
pub struct Pieces {
    items: FxHashMap<ItemId, ItemPieces>,
    /// The first vertex of each item that started in the stretch.
    pub starts: Vec<(ItemId, u32)>,
    /// Each vertex that follows a wait, with the event that ended the wait.
    pub waits: Vec<(u32, Option<EventId>)>,
    /// The end of each of the program's tasks and copies, with its logged time.
    pub results: Vec<(Point, Nanos)>,
    /// How many tasks those are, and how long they ran.
    pub tasks: i64,
    pub task_time: Nanos,
}

impl Pieces {
    /// Where an item had got to at a logged time; none if that was before the stretch.
    pub fn at(&self, builder: &Builder, item: ItemId, time: Nanos) -> Option<Point> {
        let Range { start, end } =
            self.items.get(&item).filter(|_| time > builder.stretch.start)?.vertices;
        let own = &builder.vertices()[start as usize..end as usize];
        let at = own.partition_point(|vertex| vertex.start <= time).saturating_sub(1);
        let vertex = own.get(at)?;
        let offset = (Span::new(vertex.start, time).len().0 as f32).min(vertex.duration);
        Some(Point { vertex: start + at as u32, offset })
    }

    /// The end of an item; none if it did not run in the stretch.
    pub fn finish(&self, item: ItemId) -> Option<Point> {
        Some(self.items.get(&item)?.finish)
    }

    /// The first vertex of an item.
    pub fn first(&self, item: ItemId) -> Option<u32> {
        Some(self.items.get(&item)?.vertices.start)
    }
}

pub fn cut(nodes: &AllNodes, builder: &mut Builder) -> Pieces {
    let mut pieces = Pieces::default();
    for node in nodes.nodes() {
        let clocks = nodes.clocks;
        let Span { start, stop } = builder.stretch.span();
        let local = |time| clocks.local(node.local.id, time);
        let window = Span::new(local(start), local(stop));
        let mut cutter = Cutter { node, clocks, window, builder, pieces: &mut pieces };
        cutter.all_work();
        cutter.transfers();
    }
    pieces
}

/// Spans of one task that have another account than the rest. They are in order and disjoint.
type Layer = Vec<(Span, Account)>;

/// The account at `time` and until when it holds. An earlier layer hides a later one.
fn account_at(layers: &[Layer], time: Nanos, otherwise: Account) -> (Account, Nanos) {
    let mut until = Nanos::MAX;
    for layer in layers {
        match layer.get(layer.partition_point(|(span, _)| span.stop <= time)) {
            Some(&(span, account)) if span.start <= time => return (account, until.min(span.stop)),
            Some((span, _)) => until = until.min(span.start),
            None => {}
        }
    }
    (otherwise, until)
}

struct Cutter<'a> {
    node: &'a LinkedNode,
    clocks: &'a Clocks,
    /// The stretch on the node's own clock.
    window: Span,
    builder: &'a mut Builder,
    pieces: &'a mut Pieces,
}

impl Cutter<'_> {
    fn touches(&self, span: Option<Span>) -> bool {
        span.is_some_and(|span| span.stop > self.window.start && span.start <= self.window.stop)
    }

    fn aligned(&self, time: Nanos) -> Nanos {
        self.clocks.aligned(self.node.local.id, time)
    }

    fn add(&mut self, piece: Piece) -> u32 {
        let span = Span::new(self.aligned(piece.span.start), self.aligned(piece.span.stop));
        self.builder.piece(Piece { span, ready: self.aligned(piece.ready), ..piece })
    }

    /// The index launch that an operation is a point or a slice of.
    fn launch_of(&self, op: Option<OpId>) -> Option<OpId> {
        self.node.operations.get(op)?.launch
    }

    fn for_point(&self, doing: Doing, op: Option<OpId>) -> Account {
        Account { is_per_processor: self.launch_of(op).is_some(), ..doing.into() }
    }

    /// The calls of one kind that lie in the stretch, by their caller.
    fn layers(
        &self,
        kind: CallKind,
        doing: Doing,
        wanted: impl Fn(ItemId) -> bool,
    ) -> FxHashMap<ItemId, Layer> {
        let mut layers = FxHashMap::<_, Layer>::default();
        let is_wanted = |call: &Call| call.kind == kind && self.touches(call.span);
        for call in self.node.local.calls().filter(is_wanted) {
            if let Some((caller, span)) = call.caller.filter(|&it| wanted(it)).zip(call.span) {
                layers.entry(caller).or_default().push((span, self.for_point(doing, call.op)));
            }
        }
        for layer in layers.values_mut() {
            layer.sort_by_key(|(span, _)| (span.start, -span.stop));
            layer.dedup_by(|inner, outer| inner.0.start < outer.0.stop);
        }
        layers
    }

    /// The account of the top-level task, and the spans in which it has another.
    fn of_program(&self, thread: &Thread) -> (Account, Layer) {
        if !self.node.is_legate {
            let is_program = |caller| Some(caller) == thread.item;
            let calls = self.layers(CallKind::Runtime, Doing::Launching, is_program);
            return (Doing::OwnCode.into(), calls.into_values().next().unwrap_or_default());
        }
        let is_own = |code: &&OwnCode| !code.is_library && self.touches(Some(code.span));
        let spans = thread.own_code.iter().filter(is_own).map(|code| code.span);
        (Doing::Launching.into(), spans.flat_map(|span| self.sampled_lines(span)).collect())
    }

    /// Splits a span of the program's own code midway between the samples of different lines.
    fn sampled_lines(&self, span: Span) -> Layer {
        let visits = self.node.line_samples.of(self.node.local.id).touching(span);
        let (mut layer, mut from) = (Layer::new(), span.start);
        for (at, visit) in visits.iter().enumerate() {
            let between = |next: Span| visit.span.stop + (next.start - visit.span.stop) / 2;
            let stop = visits.get(at + 1).map_or(span.stop, |next| between(next.span));
            let part = Span::new(from, stop).clip(span);
            layer
                .push((part, Account { stack: Some(visit.origin.stack), ..Doing::OwnCode.into() }));
            from = part.stop;
        }
        layer.extend(visits.is_empty().then_some((span, Doing::OwnCode.into())));
        layer
    }

    /// Whether each index launch has a point for every processor of its kind on this node.
    fn full_launches(&self) -> FxHashMap<OpId, bool> {
        let node = self.node;
        let mut points = FxHashMap::<OpId, (usize, Option<ProcKind>)>::default();
        for task in node.local.tasks() {
            if let Some(launch) = self.launch_of(task.op) {
                let kind = node.machine.processor(task.processor).and_then(|it| it.kind);
                points.entry(launch).or_insert((0, kind)).0 += 1;
            }
        }
        let mut processors = FxHashMap::<_, usize>::default();
        let own = node.machine.processors.iter().filter(|it| it.node == node.local.id);
        own.for_each(|processor| *processors.entry(processor.kind).or_default() += 1);
        let is_full = |(points, kind)| processors.get(&kind).is_some_and(|&all| points >= all);
        points.into_iter().map(|(launch, points)| (launch, is_full(points))).collect()
    }

    fn all_work(&mut self) {
        let (node, full_launches) = (self.node, self.full_launches());
        let thread = costs::of(node).map(|costs| &costs.thread);
        let mut mapper_calls = self.layers(CallKind::Mapper, Doing::Mapper, |_| true);
        for work in node.local.work() {
            if work.kind == WorkKind::ExternalThread || !self.touches(work.extent()) {
                continue;
            }
            let mut layers = Vec::from_iter(mapper_calls.remove(&work.id));
            let program = thread.filter(|thread| thread.item == Some(work.id));
            let is_launched = work_span::is_launched(node, node.program(), &work);
            let account = match program {
                Some(thread) => {
                    let (account, layer) = self.of_program(thread);
                    layers.push(layer);
                    account
                }
                None if work.kind.is_task() => Account {
                    doing: Doing::Task(work.code, work.variant),
                    stack: node.origin(work.op).map(|origin| origin.stack),
                    is_per_processor: self.launch_of(work.op).is_some_and(|it| full_launches[&it]),
                },
                None => self.for_point(Doing::Runtime, work.op),
            };
            let finish = self.work(&work, account, &layers, program.is_some());
            if let Some((finish, span)) = finish.zip(work.extent()).filter(|_| is_launched) {
                self.pieces.results.push((finish, self.aligned(span.stop)));
                self.pieces.tasks += 1;
                self.pieces.task_time += work_span::task_time(&work, node.window);
            }
        }
    }

    fn resource(&self, work: &Work) -> Option<(Resource, ProcId)> {
        let id = work.processor.filter(|_| work.kind != WorkKind::ImplicitTask)?;
        match self.node.machine.processor(Some(id))?.kind {
            Some(ProcKind::UTILITY) => Some((Resource::Utility(id.node()), id)),
            Some(ProcKind::EXTERNAL | ProcKind::IO) => None,
            kind => Some((Resource::Processor(id, kind), id)),
        }
    }

    /// Adds the pieces of one task or meta task, and returns its end.
    fn work(
        &mut self,
        work: &Work,
        account: Account,
        layers: &[Layer],
        is_program: bool,
    ) -> Option<Point> {
        let (whole, resource) = (work.times.span?, self.resource(work));
        let first = self.builder.vertices().len() as u32;
        let (mut from, mut ready) = (whole.start, work.times.ready.unwrap_or(whole.start));
        let (mut awaited, mut previous) = (None, None);
        for wait in work.waits.iter().map(Some).chain([None]) {
            let pause = wait.map_or(Span::at(whole.stop), |wait| wait.span);
            let running = Span::new(from, pause.start);
            from = from.max(self.window.start.min(running.stop));
            while running.stop > self.window.start && from <= self.window.stop {
                let (account, until) = account_at(layers, from, account);
                let span = Span::new(from, until.min(running.stop));
                let follows_wait = is_program && awaited.is_some();
                let vertex = self.add(Piece { span, ready, account, resource, follows_wait });
                if let Some(previous) = previous.replace(vertex) {
                    self.builder.edge(self.builder.end(previous), vertex);
                }
                self.pieces.waits.extend(awaited.take().map(|event| (vertex, event)));
                (from, ready) = (span.stop, span.stop);
                if from >= running.stop {
                    break;
                }
            }
            from = running.stop.max(pause.stop);
            (ready, awaited) = wait.map_or((ready, None), |wait| (wait.ready, Some(wait.event)));
        }
        let vertices = first..self.builder.vertices().len() as u32;
        let mut ends = Vec::from_iter(previous.map(|last| self.builder.end(last)));
        if whole.start > self.window.start && previous.is_some() {
            self.pieces.starts.push((work.id, first));
        }
        if let Some((span, id)) = work.device.filter(|_| !work.bad_device_times).zip(work.processor)
        {
            let resource = Some((Resource::Device(id), id));
            let piece = Piece { span, ready: whole.start, account, resource, follows_wait: false };
            let device = self.add(piece);
            if previous.is_some() {
                self.builder.edge(Point { vertex: first, offset: 0.0 }, device);
            }
            ends.push(self.builder.end(device));
        }
        let finish = if ends.len() > 1 { self.builder.join(&ends) } else { *ends.first()? };
        self.pieces.items.insert(work.id, ItemPieces { vertices, finish });
        Some(finish)
    }

    /// A transfer keeps its time from ready to done, so a queue on its channel stays as it was.
    fn transfers(&mut self) {
        for transfer in self.node.local.transfers() {
            let times = transfer.times;
            let span =
                times.span.map(|span| Span::new(times.ready.unwrap_or(span.start), span.stop));
            let Some(span) = span.filter(|_| self.touches(span)) else { continue };
            let is_copy = transfer.kind != TransferKind::Partition;
            let account = if is_copy { Doing::Copy } else { Doing::Runtime }.into();
            let piece =
                Piece { span, ready: span.start, account, resource: None, follows_wait: false };
            let vertex = self.add(piece);
            let (vertices, finish) = (vertex..vertex + 1, self.builder.end(vertex));
            self.pieces.items.insert(transfer.id, ItemPieces { vertices, finish });
            if span.start > self.window.start {
                self.pieces.starts.push((transfer.id, vertex));
            }
            if is_copy {
                self.pieces.results.push((finish, self.aligned(span.stop)));
            }
        }
    }
}
