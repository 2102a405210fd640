//! Works out where a Legate program's own Python was at each moment, and draws that as a group with
//! rows for its functions, its lines and its calls of the array library.
//!
//! No record says this. A launch tells the line at one moment exactly, but code that launches
//! nothing leaves no trace. A recording's samples see that code, but they are 5 ms apart, which can
//! be many steps. So the launches come first, and each gap between two is filled from the samples in
//! it. A gap with no sample gets the line that the analysis counts it with, marked as inferred.
//!
//! For example, line 5 launches at 0 ms and line 9 at 20 ms. If samples saw line 6 until 8 ms and
//! line 7 from 12 ms, those two lines meet at 10 ms. With no samples, all of it is "near line 5".

use rustc_hash::FxHashMap;

use super::groups::{Bar, Family, Group, HEIGHTS, Row, State};
use super::styles::Label;
use crate::analysis::time::costs;
use crate::analysis::time::thread::{Thread, api_function};
use crate::link::{LaunchIndex, LinkedNode, Role};
use crate::model::{ItemId, Nanos, Span, StackIndex};

/// A shorter pause before a launch is the array library preparing it.
const MAX_PREPARATION: Nanos = Nanos::millis(2);
/// A shorter gap that lies within a run of samples may hold none of them.
const SAMPLE_INTERVAL: Nanos = Nanos::millis(5);
/// A sample speaks for at most this long before and after it. Beyond that the rows stay empty.
const SAMPLE_REACH: Nanos = Nanos::millis(25);
/// Deeper functions are left out, so that a recursion does not multiply the bars.
const MAX_FUNCTIONS: usize = 16;

/// A span in which the program was on one line, under one stack.
#[derive(Clone, Copy)]
struct Stay {
    span: Span,
    stack: StackIndex,
    /// Whether the line is only that of a launch next to it.
    is_inferred: bool,
}

/// Collects the stays of one node, in order.
struct Stays<'a> {
    node: &'a LinkedNode,
    thread: &'a Thread,
    found: Vec<Stay>,
}

impl<'a> Stays<'a> {
    fn of(node: &'a LinkedNode, thread: &'a Thread) -> Vec<Stay> {
        let mut stays = Self { node, thread, found: Vec::new() };
        let (mut now, mut previous) = (node.window.span.start, None);
        for (index, &issued) in (0..).map(LaunchIndex).zip(&thread.issued) {
            // Legate puts a fill off, and issues it when the program is on some later line.
            let is_timely = node.program().launch(index).role != Role::Fill;
            let Some(stack) = stays.stack_of(index).filter(|_| is_timely) else { continue };
            let span = thread.call(index).map_or(Span::at(issued), |call| call.span);
            if span.stop > now {
                let start = span.start.max(now);
                stays.fill(Span::new(now, start), previous, Some(stack));
                now = span.stop.max(start + Nanos::TICK);
                stays.add(Span::new(start, now), stack, false);
            }
            previous = Some(stack);
        }
        stays.fill(Span::new(now, now.max(node.window.span.stop)), previous, None);
        stays.found
    }

    fn stack_of(&self, launch: LaunchIndex) -> Option<StackIndex> {
        Some(self.node.origin(Some(self.node.program().launch(launch).op))?.stack)
    }

    /// Adds the part of a stay that is in the window, and joins it to an equal one before it.
    fn add(&mut self, span: Span, stack: StackIndex, is_inferred: bool) {
        let span = span.clip(self.node.window.span);
        match self.found.last_mut() {
            _ if span.is_empty() => {}
            Some(last)
                if (last.span.stop, last.stack, last.is_inferred)
                    == (span.start, stack, is_inferred) =>
            {
                last.span.stop = span.stop
            }
            _ => self.found.push(Stay { span, stack, is_inferred }),
        }
    }

    /// Fills the gap between the launches that have the stacks `previous` and `next`.
    fn fill(&mut self, gap: Span, previous: Option<StackIndex>, next: Option<StackIndex>) {
        if self.fill_from_samples(gap) {
            return;
        }
        let Some(previous) = previous else { return };
        let waited = waits_in(self.thread, gap).last().map_or(gap.start, |wait| wait.stop);
        self.add(Span::new(gap.start, waited), previous, true);

        let own_code = &self.thread.own_code;
        let own_code = own_code[own_code.partition_point(|code| code.span.stop <= waited)..].iter();
        let own_code = own_code.take_while(|code| code.span.start < gap.stop);
        // After the last launch, only the program's own code tells that it went on.
        let last = own_code.clone().last().map_or(waited, |code| code.span.stop);
        let rest = Span::new(waited, if next.is_some() { gap.stop } else { last });
        match next {
            Some(next) if rest.len() < MAX_PREPARATION => self.add(rest, next, false),
            _ => {
                let longest = own_code.max_by_key(|code| code.span.len());
                let counted = longest.and_then(|code| self.stack_of(code.launch));
                self.add(rest, counted.unwrap_or(previous), true);
            }
        }
    }

    /// Gives each moment of a gap to the nearest sample in it. Returns whether there is any.
    fn fill_from_samples(&mut self, gap: Span) -> bool {
        let visits = self.node.line_samples.of(self.node.local.id).touching(gap).iter();
        let seen = visits.filter_map(|visit| {
            let (whole, part) = (visit.span, visit.span.clip(gap));
            let has_end = gap.contains(whole.start) || gap.contains(whole.stop);
            (has_end || part.len() >= SAMPLE_INTERVAL).then_some((part, visit.origin.stack))
        });
        let (mut seen, mut from) = (seen.peekable(), gap.start);
        let has_samples = seen.peek().is_some();
        while let Some((span, stack)) = seen.next() {
            let middle = |&(next, _): &(Span, _)| span.stop + (next.start - span.stop) / 2;
            let until = seen.peek().map_or(gap.stop, middle).min(span.stop + SAMPLE_REACH);
            let start = from.max(span.start - SAMPLE_REACH);
            from = until.max(start);
            self.add(Span::new(start, from), stack, false);
        }
        has_samples
    }
}

/// The parts of the thread's waits that lie in `span`.
fn waits_in(thread: &Thread, span: Span) -> impl Iterator<Item = Span> {
    let waits = &thread.waits[thread.waits.partition_point(|(wait, _)| wait.stop <= span.start)..];
    let waits = waits.iter().take_while(move |(wait, _)| wait.start < span.stop);
    waits.map(move |(wait, _)| wait.clip(span))
}

/// The group of a node's Python, if the run is Legate's and its logs name any line.
pub fn group(node: &LinkedNode) -> Option<Group<'_>> {
    let thread = &costs::of(node).filter(|_| node.is_legate)?.thread;
    let stays = Stays::of(node, thread);
    let mut group = Group::new("python".into(), Family::Python, None);
    let mut rows = Rows { node, thread, group: &mut group, first_lane: 0 };
    rows.add_functions(&stays);
    rows.add_lines(&stays);
    rows.add_calls(&stays);
    (!stays.is_empty()).then_some(group)
}

/// Adds the rows to the group, from the top.
struct Rows<'a, 'g> {
    node: &'a LinkedNode,
    thread: &'a Thread,
    group: &'g mut Group<'a>,
    first_lane: u32,
}

impl<'a> Rows<'a, '_> {
    fn label(
        &mut self,
        name: &'a str,
        kind: &'a str,
        at: Option<StackIndex>,
        inferred: bool,
    ) -> u32 {
        let frame = at.map(|stack| self.node.places().stacks[stack]);
        self.group.intern(Label {
            name: name.into(),
            note: frame.map_or("", |frame| &self.node.strings[frame.source]).into(),
            kind: kind.into(),
            tag: inferred.then_some("inferred".into()),
            caller: frame.and_then(|frame| frame.caller),
        })
    }

    /// These bars are no items, so their ids mean nothing.
    fn add_bar(&mut self, span: Span, label: u32, lane: u32, state: State) {
        let (id, lane) = (ItemId(0), self.first_lane + lane);
        if !span.is_empty() {
            self.group.bars.push(Bar { span, id, label, lane, state, on_path: false, amount: 0 });
        }
    }

    /// Adds a bar that is pale while the program waits for the runtime.
    fn add_bar_with_waits(&mut self, span: Span, label: u32) {
        let mut from = span.start;
        for wait in waits_in(self.thread, span) {
            self.add_bar(Span::new(from, wait.start), label, 0, State::Running);
            self.add_bar(wait, label, 0, State::Waiting);
            from = wait.stop;
        }
        self.add_bar(Span::new(from, span.stop), label, 0, State::Running);
    }

    fn end_row(&mut self, name: &str, lanes: u32) {
        if lanes > 0 {
            let name = format!("node {} {name}", self.node.local.id).into();
            self.group.rows.push(Row { name, lanes: vec![(lanes, HEIGHTS[0])], counter: None });
            self.first_lane += lanes;
        }
    }

    /// The labels of the functions of a stack, the outermost first. Each notes the line that called it.
    fn function_labels(&mut self, stack: StackIndex) -> Vec<u32> {
        let node = self.node;
        let named = node.places().frames(stack).into_iter().filter_map(|frame| {
            let function = node.strings.get(frame.function).filter(|&name| name != "<module>")?;
            Some((function, frame.caller))
        });
        let named = named.take(MAX_FUNCTIONS);
        named.map(|(function, caller)| self.label(function, "function", caller, false)).collect()
    }

    /// Gives each depth of the stack a lane, in which a call is one bar however many lines it runs.
    fn add_functions(&mut self, stays: &[Stay]) {
        let (mut labels, mut lanes) = (FxHashMap::default(), Vec::<Vec<(Span, u32)>>::new());
        for &Stay { span, stack, .. } in stays {
            let labels: &Vec<_> =
                labels.entry(stack).or_insert_with(|| self.function_labels(stack));
            lanes.resize(lanes.len().max(labels.len()), Vec::new());
            for (lane, &label) in lanes.iter_mut().zip(labels) {
                match lane.last_mut() {
                    Some((last, same)) if (last.stop, *same) == (span.start, label) => {
                        last.stop = span.stop
                    }
                    _ => lane.push((span, label)),
                }
            }
        }
        for (lane, bars) in (0..).zip(&lanes) {
            bars.iter().for_each(|&(span, label)| self.add_bar(span, label, lane, State::Running));
        }
        self.end_row("functions", lanes.len() as u32);
    }

    fn add_lines(&mut self, stays: &[Stay]) {
        let node = self.node;
        for &Stay { span, stack, is_inferred } in stays {
            let source = &node.strings[node.places().stacks[stack].source];
            let label = self.label(source, "line", Some(stack), is_inferred);
            self.add_bar_with_waits(span, label);
        }
        self.end_row("lines", 1);
    }

    /// Each call notes the line that the program was on, where that is certain.
    fn add_calls(&mut self, stays: &[Stay]) {
        let (node, calls) = (self.node, &self.thread.calls);
        for call in calls {
            let after = stays.partition_point(|stay| stay.span.stop <= call.span.start);
            let stay = stays.get(after).filter(|it| it.span.contains(call.span.start));
            let stack = stay.filter(|stay| !stay.is_inferred).map(|stay| stay.stack);
            let label =
                self.label(api_function(&node.strings[call.name]), "array call", stack, false);
            self.add_bar_with_waits(call.span.clip(node.window.span), label);
        }
        self.end_row("array calls", u32::from(!calls.is_empty()));
    }
}
