//! Finds the trace's arrows, which Perfetto calls flows. One leads to each item from what let it
//! start, and one to the end of each wait from what ended it. Each goes from a tail to a head.
//!
//! What lets an item start is the event that it waited for. If that had fired before the item was
//! issued, it is the task that issued it. Where the log leaves this in doubt, there is no arrow.

use rayon::prelude::*;

use crate::analysis::time::{Causes, Reason, Segment};
use crate::export::with_key;
use crate::link::{AllNodes, Item, LocalNode};
use crate::model::{EventId, ItemId, Nanos, NodeId, Span};

/// The part of an item that an arrow is tied to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Anchor {
    /// Its slice on its main row.
    Main,
    /// The slice of its kernels.
    Device,
    /// The moment at which the wait at this position was over.
    Wake(usize),
    /// A moment inside it, and what it did then.
    Mark(Nanos, &'static str),
}

/// One end of an arrow.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct End {
    item: ItemId,
    pub anchor: Anchor,
    pub is_head: bool,
    pub flow: u64,
}

impl End {
    /// The head of the arrow from a segment of the critical path to its item.
    fn from_path(segment: &Segment, flow: u64) -> Self {
        Self { item: segment.item, anchor: Anchor::Main, is_head: true, flow }
    }
}

/// An anchor of an item, with the time at which the trace has it.
#[derive(Clone, Copy)]
struct Point {
    item: ItemId,
    anchor: Anchor,
    time: Nanos,
}

/// Every arrow's ends, by item. Flows count from 1, and the critical path's segments have the first.
pub struct Flows {
    ends: Vec<End>,
}

struct Finder<'a> {
    nodes: &'a AllNodes<'a>,
    causes: &'a Causes<'a>,
}

impl Finder<'_> {
    /// The part of `span` that is in the trace.
    fn shown(&self, span: Option<Span>) -> Option<Span> {
        let window = self.nodes.window;
        span.filter(|_| window.keeps(span)).map(|span| span.clip(window.span))
    }

    fn start(&self, item: ItemId, anchor: Anchor, span: Option<Span>) -> Option<Point> {
        Some(Point { item, anchor, time: self.shown(span)?.start })
    }

    /// Where an arrow leaves an item that finished.
    fn finish(&self, id: ItemId) -> Option<Point> {
        let item = self.nodes.item(id)?;
        match item {
            Item::Work(work) if work.device.is_some() && work.processor.is_some() => {
                self.start(id, Anchor::Device, work.device)
            }
            _ => self.start(id, Anchor::Main, item.times().span),
        }
    }

    /// Where an arrow to `head` leaves an item that did something at `time` on the common clock.
    /// Perfetto draws from a slice's end, so an item that goes on beyond `head` gets a mark.
    fn action(&self, id: ItemId, time: Nanos, name: &'static str, head: Point) -> Option<Point> {
        let item = self.nodes.item(id)?;
        let span = self.shown(item.times().span)?;
        if span.stop <= head.time {
            return Some(Point { item: id, anchor: Anchor::Main, time: span.start });
        }
        let time = self.causes.clocks.local(item.node()?, time);
        span.contains(time).then_some(Point { item: id, anchor: Anchor::Mark(time, name), time })
    }

    /// The tail of the arrow to `head`, which waited for `event` from `since` on the common clock.
    /// If that had fired by then, it is `otherwise`.
    fn cause(
        &self,
        event: Option<EventId>,
        since: Nanos,
        head: Point,
        otherwise: impl FnOnce() -> Option<Point>,
    ) -> Option<Point> {
        let Some(event) = event else { return otherwise() };
        let firing = self.causes.has_graph().then(|| self.causes.firing(event))??;
        match firing.reason {
            _ if firing.doubtful => None,
            _ if firing.time <= since => otherwise(),
            Reason::Finished(id) => self.finish(id),
            Reason::Triggered(task) => self.action(task?, firing.time, "trigger", head),
            Reason::Allocated(id, _) => self.action(id, firing.time, "allocated", head),
            Reason::Outside(time, task) => self.action(task?, time, "request", head),
        }
    }

    /// The arrow to an item's start.
    fn to_start(&self, node: NodeId, id: ItemId, item: &Item) -> Option<[Point; 2]> {
        let (clocks, times) = (self.causes.clocks, item.times());
        let head = self.start(id, Anchor::Main, times.span)?;
        let sent = if let Item::Work(work) = item { work.sender().zip(work.spawn) } else { None };
        let (issued, action) = match sent {
            Some((sender, spawn)) => (clocks.aligned(sender, spawn), "send"),
            None => (clocks.aligned(node, times.create?), "launch"),
        };
        let (creator, critical) = item.causes();
        let launch = || self.action(self.causes.events.item(creator)?, issued, action, head);
        Some([self.cause(critical, issued, head, launch)?, head])
    }

    fn of_node(&self, node: &LocalNode) -> Vec<[Point; 2]> {
        let mut arrows = Vec::new();
        for (id, item) in node.item_ids().filter_map(|id| Some((id, self.nodes.item(id)?))) {
            arrows.extend(self.to_start(node.id, id, &item));
            let Item::Work(work) = item else { continue };
            let Some(shown) = self.shown(work.times.span) else { continue };
            let host = Point { item: id, anchor: Anchor::Main, time: shown.start };
            let device = self.finish(id).filter(|point| point.anchor == Anchor::Device);
            arrows.extend(device.map(|device| [host, device]));
            for (at, wait) in work.waits.iter().enumerate() {
                let head = Point { item: id, anchor: Anchor::Wake(at), time: wait.ready };
                let since = self.causes.clocks.aligned(node.id, wait.span.start);
                let tail = self.cause(wait.event, since, head, || None);
                arrows.extend(tail.filter(|_| shown.contains(wait.ready)).map(|tail| [tail, head]));
            }
        }
        // Perfetto takes the earlier end for the tail, so clock skew could reverse an arrow.
        arrows.retain(|[tail, head]| tail.time < head.time);
        arrows
    }
}

impl Flows {
    /// Finds the arrows between items, and one from each segment of `path` that starts its item.
    pub fn new(nodes: &AllNodes, causes: &Causes, path: &[Segment]) -> Self {
        let finder = Finder { nodes, causes };
        let starts_item = |segment: &Segment| {
            let span = finder.shown(nodes.item(segment.item).and_then(|item| item.times().span));
            segment.phase().is_none() && span.is_some_and(|span| segment.span.contains(span.start))
        };
        let mut ends: Vec<_> = (path.iter().zip(1..))
            .filter(|(segment, _)| starts_item(segment))
            .map(|(segment, flow)| End::from_path(segment, flow))
            .collect();
        let arrows: Vec<_> =
            nodes.nodes().par_iter().map(|node| finder.of_node(&node.local)).collect();
        for ([tail, head], flow) in arrows.into_iter().flatten().zip(path.len() as u64 + 1..) {
            ends.push(End { item: tail.item, anchor: tail.anchor, is_head: false, flow });
            ends.push(End { item: head.item, anchor: head.anchor, is_head: true, flow });
        }
        ends.par_sort_unstable();
        Self { ends }
    }

    /// The ends at one item, in order of their anchors.
    pub fn at(&self, item: ItemId) -> &[End] {
        with_key(&self.ends, item, |end| end.item)
    }

    /// The arrow from the segment at `position` to its item, if it has one.
    pub fn of_segment(&self, position: usize, segment: &Segment) -> Option<u64> {
        let flow = position as u64 + 1;
        self.ends.binary_search(&End::from_path(segment, flow)).is_ok().then_some(flow)
    }
}
