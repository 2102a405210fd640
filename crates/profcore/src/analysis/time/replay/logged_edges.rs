//! Ties each piece to what the log says that it waited for: its creator, and an event.
//!
//! An event fires after its preconditions, and after the call that made it. Most events only pass
//! one other on, so an event gets a vertex only if it joins several points of the stretch.

use rustc_hash::FxHashMap;

use super::accounts::Doing;
use super::graph::{Builder, Piece, Point};
use super::pieces::Pieces;
use crate::link::{AllNodes, Definition, Events, Item};
use crate::model::{EventId, ItemId, Nanos, Span};
use crate::storage::records::{EventMerge, EventTrigger, InstanceEvent, MergeRecord, TimedEvent};

/// Where in the graph something happens.
#[derive(Clone, Copy, Default)]
struct Source {
    /// None if it happened before the stretch.
    point: Option<Point>,
    /// Whether it also needs something that no record defines.
    is_doubtful: bool,
}

impl Source {
    const UNLOGGED: Self = Self { point: None, is_doubtful: true };

    fn at(point: Option<Point>) -> Self {
        Self { point, is_doubtful: false }
    }
}

/// What the records of one event say.
#[derive(Default)]
struct Needs {
    preconditions: Vec<EventId>,
    /// Whether the first of those is enough.
    any_will_do: bool,
    /// Each task that made or triggered it, and when.
    calls: Vec<(Option<EventId>, Nanos)>,
    /// The item whose end it is.
    item: Option<ItemId>,
    /// For something that is no item, when it was asked for and when it was done.
    outside: Option<Span>,
    is_defined: bool,
}

struct Linker<'a> {
    nodes: &'a AllNodes<'a>,
    events: &'a Events<'a>,
    pieces: &'a Pieces,
    builder: &'a mut Builder,
    sources: FxHashMap<EventId, Source>,
}

/// Adds the edges, and returns where the precondition of each task fires.
pub fn add<'a>(
    nodes: &'a AllNodes,
    events: &'a Events<'a>,
    pieces: &Pieces,
    builder: &mut Builder,
) -> FxHashMap<ItemId, Point> {
    let mut preconditions = FxHashMap::default();
    let mut linker = Linker { nodes, events, pieces, builder, sources: FxHashMap::default() };
    for &(id, vertex) in &pieces.starts {
        let Some(item) = nodes.item(id) else { continue };
        let (creator, critical) = item.causes();
        let created =
            issue_time(nodes, &item).map_or(Source::UNLOGGED, |at| linker.call(creator, at));
        linker.connect(created, vertex);
        let awaited = critical.map(|event| linker.event(event)).unwrap_or_default();
        linker.connect(awaited, vertex);
        if matches!(item, Item::Work(work) if work.kind.is_task()) {
            preconditions.extend(awaited.point.map(|point| (id, point)));
        }
    }
    for &(vertex, event) in &pieces.waits {
        let awaited = event.map_or(Source::UNLOGGED, |event| linker.event(event));
        linker.connect(awaited, vertex);
    }
    preconditions
}

/// When an item's creator issued it, on the common clock. For a message, that is when it was sent.
fn issue_time(nodes: &AllNodes, item: &Item) -> Option<Nanos> {
    let sent = if let Item::Work(work) = item { work.sender().zip(work.spawn) } else { None };
    let times = item.times();
    let (node, time) = sent.or(item.node().zip(times.create.or(times.start())))?;
    Some(nodes.clocks.aligned(node, time))
}

impl Linker<'_> {
    fn connect(&mut self, source: Source, vertex: u32) {
        if let Some(point) = source.point {
            self.builder.edge(point, vertex);
        }
        if source.is_doubtful {
            self.builder.unlogged_input(vertex);
        }
    }

    /// Where the task whose finish event is `caller` had got to at `time`.
    fn call(&self, caller: Option<EventId>, time: Nanos) -> Source {
        if time <= self.builder.stretch.start {
            return Source::default();
        }
        let point = self.events.item(caller).and_then(|it| self.pieces.at(self.builder, it, time));
        Source { point, is_doubtful: point.is_none() }
    }

    /// Where `root` fires. It goes depth first without recursion, since chains of events are long.
    /// An event counts as unlogged while it is open, so a cycle of events in a damaged log ends.
    fn event(&mut self, root: EventId) -> Source {
        let mut stack = vec![(root, None)];
        while let Some((event, needs)) = stack.pop() {
            match needs {
                Some(needs) => {
                    let source = self.resolve(&needs);
                    self.sources.insert(event, source);
                }
                None if self.sources.contains_key(&event) => {}
                None => {
                    self.sources.insert(event, Source::UNLOGGED);
                    let needs = self.needs(event);
                    let before = Vec::from_iter(needs.preconditions.iter().map(|&it| (it, None)));
                    stack.push((event, Some(needs)));
                    stack.extend(before);
                }
            }
        }
        self.sources[&root]
    }

    fn needs(&self, event: EventId) -> Needs {
        let mut needs = Needs::default();
        for definition in self.events.of(event) {
            needs.is_defined |= self.read(definition, &mut needs).is_some();
        }
        // A trigger from another node is logged again when it arrives, and every rank repeats a
        // barrier's last arrival on its own clock. The later copies would wait for their own effects.
        needs.calls.sort_unstable();
        needs.calls.dedup_by_key(|call| call.0);
        if !event.is_barrier() {
            needs.calls = Vec::from_iter(needs.calls.iter().copied().min_by_key(|call| call.1));
        }
        // A barrier's generations fire in order.
        let is_in_stretch = needs.calls.iter().any(|call| call.1 > self.builder.stretch.start);
        let previous =
            EventId::new(event.bits() - 1).filter(|_| event.is_barrier() && is_in_stretch);
        needs.preconditions.extend(previous.filter(|&it| self.events.of(it).next().is_some()));
        needs
    }

    /// Adds what one record says to `needs`.
    fn read(&self, definition: Definition, needs: &mut Needs) -> Option<()> {
        let log = |at| self.nodes.log(at);
        let aligned =
            |at, time: Option<Nanos>| Some(self.nodes.clocks.aligned(log(at)?.node, time?));
        match definition {
            Definition::Item(id) => needs.item = Some(id),
            Definition::Merge(at, row) => {
                let merge: EventMerge = log(at)?.row(row);
                let merged = [merge.pre0, merge.pre1, merge.pre2, merge.pre3];
                needs.preconditions.extend(merged.into_iter().flatten());
                needs.any_will_do |= merge.record == MergeRecord::First;
                needs.calls.push((merge.fevent, aligned(at, merge.performed)?));
            }
            Definition::Trigger(at, row) => {
                let trigger: EventTrigger = log(at)?.row(row);
                needs.preconditions.extend(trigger.precondition);
                needs.calls.push((trigger.fevent, aligned(at, trigger.performed)?));
            }
            Definition::Instance(at, row) => {
                let ready: InstanceEvent = log(at)?.row(row);
                needs.preconditions.extend(ready.precondition);
                let instance = self.events.item(ready.inst_uid).and_then(|id| self.nodes.item(id));
                let creator = instance.and_then(|instance| instance.causes().0);
                needs.calls.push((creator, aligned(at, ready.performed)?));
            }
            Definition::Timed(at, row) => {
                let timed: TimedEvent = log(at)?.row(row);
                let span = Span::between(aligned(at, timed.created), aligned(at, timed.triggered))?;
                needs.calls.push((timed.fevent, span.start));
                needs.outside = Some(span);
            }
        }
        Some(())
    }

    /// Where an event fires, given where its preconditions do.
    fn resolve(&mut self, needs: &Needs) -> Source {
        if let Some(item) = needs.item {
            return Source::at(self.pieces.finish(item));
        }
        let mut inputs =
            Vec::from_iter(needs.preconditions.iter().map(|event| self.sources[event]));
        if needs.any_will_do {
            let time =
                |input: &Source| (input.is_doubtful, input.point.map(|it| self.builder.time(it)));
            inputs = Vec::from_iter(inputs.iter().copied().min_by_key(time));
        }
        inputs.extend(needs.calls.iter().map(|&(caller, time)| self.call(caller, time)));
        let is_doubtful = !needs.is_defined || inputs.iter().any(|input| input.is_doubtful);

        // Of several points in one vertex, only the last matters.
        let mut points = Vec::from_iter(inputs.iter().filter_map(|input| input.point));
        points.sort_unstable_by(|a, b| a.vertex.cmp(&b.vertex).then(b.offset.total_cmp(&a.offset)));
        points.dedup_by_key(|point| point.vertex);
        let point = match needs.outside.filter(|span| span.stop > self.builder.stretch.start) {
            Some(span) => {
                let (ready, account) = (span.start, Doing::Runtime.into());
                let piece = Piece { span, ready, account, resource: None, follows_wait: false };
                let vertex = self.builder.piece(piece);
                points.iter().for_each(|&point| self.builder.edge(point, vertex));
                Some(self.builder.end(vertex))
            }
            None if points.len() > 1 => Some(self.builder.join(&points)),
            None => points.first().copied(),
        };
        Source { point, is_doubtful }
    }
}
