//! Works out what the program's own thread, the top-level task, did on one node: when it issued
//! each launch, through which API call, when it waited, and when it ran code of its own.
//!
//! A log has no record of own code. It is the time that is left between the thread's waits, its
//! launches and its calls to the runtime.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::exact_lines;
use super::work_span::is_launched;
use crate::link::{Call, LaunchIndex, LinkedNode, Program, Role, Wait, Work, WorkKind};
use crate::model::{ItemId, Nanos, Span, Sym, parameters};
use crate::storage::records::CallKind;

parameters! {
    /// A shorter pause may be the array library's overhead. It is not own code if it lies inside an
    /// API call, or if the log has no API calls to tell by.
    max_library_overhead: Nanos = Nanos::millis(2),
    /// A shorter pause between two API calls is the array library's too. Its wrappers run there, and
    /// so does the freeing of its arrays.
    max_between_calls: Nanos = Nanos(300_000),
}

/// A call of the array library by the program. The calls that it makes itself are part of it.
#[derive(Clone, Copy, Debug)]
pub struct ApiCall {
    /// The logged name: `cupynumeric.ndarray.copy`, to which 26.01 adds ` [mode: …] on app.py:7`.
    pub name: Sym,
    pub span: Span,
    /// Its first launch or, if it has none, the next one.
    pub launch: LaunchIndex,
}

impl ApiCall {
    /// The last word of its function's name: `copy`.
    pub fn function<'a>(&self, node: &'a LinkedNode) -> &'a str {
        api_function(&node.strings[self.name]).rsplit('.').next().unwrap_or_default()
    }
}

/// The function in the logged name of a call, as a recording spells it: `ndarray.copy`.
pub fn api_function(logged: &str) -> &str {
    let path = logged.split(' ').next().unwrap_or_default();
    path.strip_prefix("cupynumeric.").unwrap_or(path)
}

/// A span in which the program's thread ran Python: its own or, if `is_library`, cuPyNumeric's.
#[derive(Clone, Copy, Debug)]
pub struct OwnCode {
    pub span: Span,
    /// How much of it the node stood idle, unless it is warm-up. [`super::costs`] fills this in.
    pub idle: Nanos,
    /// The launch that it is counted with: that of the API call that it lies in, or else the one
    /// before it. It is the one after it if that takes in a NumPy array that the code has made.
    pub launch: LaunchIndex,
    /// The next launch.
    pub next: LaunchIndex,
    /// Whether it lies in the first call of some API function, which may load code.
    pub is_first_call: bool,
    /// Whether it lies in any API call.
    pub in_call: bool,
    /// Whether it is the array library's overhead, which counts as the runtime's time. Making or
    /// reading a NumPy array is the program's work, even inside a call.
    pub is_library: bool,
}

/// What the top-level task did. Every list is in order of time.
#[derive(Debug, Default)]
pub struct Thread {
    pub item: Option<ItemId>,
    /// For each launch, when it was issued.
    pub issued: Vec<Nanos>,
    pub calls: Vec<ApiCall>,
    /// For each launch, the position of the call that issued it.
    call_of: Vec<Option<u32>>,
    pub own_code: Vec<OwnCode>,
    /// Each wait, with the last launch before it.
    pub waits: Vec<(Span, LaunchIndex)>,
}

/// The task that runs a node's program or else, of those that nothing launched, the longest.
fn top_level<'a>(node: &'a LinkedNode, program: &Program) -> Option<Work<'a>> {
    let tasks = node.local.tasks().filter(|task| task.kind != WorkKind::ExternalThread);
    let roots = tasks.filter(|task| !is_launched(node, program, task));
    roots.max_by_key(|task| (task.op == program.main, task.times.span.map(Span::len)))
}

impl Thread {
    /// `first_work` has, for each launch, when the runtime first did anything for it.
    pub fn new(node: &LinkedNode, program: &Program, first_work: Vec<Nanos>) -> Self {
        let top = top_level(node, program).filter(|_| !program.launches.is_empty());
        let Some((top, stop)) = top.and_then(|top| Some((top, top.times.stop()?))) else {
            return Self { issued: program.issue_times(node, &[], first_work), ..Self::default() };
        };
        let mut calls = Vec::from_iter(node.local.calls_of(top.id).filter(|c| c.span.is_some()));
        calls.sort_by_key(|call| call.span.map(|span| (span.start, Reverse(span.stop))));
        let first_work = first_work.into_iter().map(|time| time.min(stop)).collect();
        let issued = program.issue_times(node, &calls, first_work);

        let mut thread = Self { item: Some(top.id), issued, ..Self::default() };
        thread.calls = thread.find_api_calls(node, &calls);
        thread.call_of = thread.issued.iter().map(|&time| thread.call_at(time)).collect();
        let with_launch = |wait: &Wait| Some((wait.span, thread.launch_before(wait.span.stop)?));
        thread.waits = top.waits.iter().filter_map(with_launch).collect();
        thread.own_code = thread.find_own_code(node, program, &top, &calls);
        thread
    }

    /// The API call that issued a launch.
    pub fn call(&self, launch: LaunchIndex) -> Option<&ApiCall> {
        Some(&self.calls[(*self.call_of.get(launch.0 as usize)?)? as usize])
    }

    /// The first launch from `time` on, or else the last.
    pub fn launch_after(&self, time: Nanos) -> LaunchIndex {
        let at = self.issued.partition_point(|&issue| issue < time);
        LaunchIndex(at.min(self.issued.len().saturating_sub(1)) as u32)
    }

    /// The last launch up to and including `time`.
    fn launch_before(&self, time: Nanos) -> Option<LaunchIndex> {
        let at = self.issued.partition_point(|&issue| issue <= time).checked_sub(1)?;
        Some(LaunchIndex(at as u32))
    }

    /// The position of the API call that is under way at `time`.
    fn call_at(&self, time: Nanos) -> Option<u32> {
        let at = self.calls.partition_point(|call| call.span.start <= time).checked_sub(1)?;
        self.calls[at].span.contains(time).then_some(at as u32)
    }

    /// The outermost calls of the array library among the sorted `calls`.
    fn find_api_calls(&self, node: &LinkedNode, calls: &[Call]) -> Vec<ApiCall> {
        let mut outermost = Vec::<ApiCall>::new();
        for call in calls.iter().filter(|call| call.kind == CallKind::Application) {
            let Some((origin, span)) = node.names.origin(call.code).zip(call.span) else {
                continue;
            };
            let (name, text) = (origin.source, &node.strings[origin.source]);
            let is_api = text.starts_with("cupynumeric.") || text.starts_with("legate.");
            if is_api && outermost.last().is_none_or(|last| last.span.stop <= span.start) {
                outermost.push(ApiCall { name, span, launch: self.launch_after(span.start) });
            }
        }
        outermost
    }

    /// The gaps between the thread's waits and calls to the runtime, from its first launch on. They
    /// are also cut at each launch and at both ends of each API call.
    fn find_own_code(
        &self,
        node: &LinkedNode,
        program: &Program,
        top: &Work,
        calls: &[Call],
    ) -> Vec<OwnCode> {
        let api = &self.calls;
        let in_runtime = calls.iter().filter(|call| call.kind == CallKind::Runtime);
        let mut cuts: Vec<_> = in_runtime.filter_map(|call| call.span).collect();
        cuts.extend(top.waits.iter().map(|wait| wait.span));
        cuts.extend(api.iter().flat_map(|call| [call.span.start, call.span.stop]).map(Span::at));
        cuts.extend(self.issued.iter().copied().chain(top.times.stop()).map(Span::at));
        cuts.sort();
        let mut seen = FxHashSet::default();
        let is_first: Vec<_> = api.iter().map(|call| seen.insert(call.function(node))).collect();
        let (mut found, mut from) =
            (Vec::new(), self.issued.first().copied().unwrap_or(Nanos::MAX));
        for cut in cuts {
            let span = Span::new(from, cut.start);
            from = from.max(cut.stop);
            if span.is_empty() {
                continue;
            }
            let call = self.call_at(span.start).map(|at| at as usize);
            if span.len() < PARAMETERS.max_library_overhead && (call.is_some() || api.is_empty()) {
                continue;
            }
            let next = self.launch_after(span.stop);
            let last = self.launch_before(span.start).unwrap_or(LaunchIndex(0));
            let feeds_next = program.launch(next).role == Role::Attach
                && program.launch(last).role != Role::InlineMapping;
            let launch = call.map_or(if feeds_next { next } else { last }, |at| api[at].launch);
            let moves_data =
                matches!(program.launch(launch).role, Role::Attach | Role::InlineMapping);
            let in_library = call.is_some() || exact_lines::is_in_library(node, span);
            found.push(OwnCode {
                span,
                idle: Nanos::ZERO,
                launch,
                next,
                is_first_call: call.is_some_and(|at| is_first[at]),
                in_call: call.is_some(),
                is_library: span.len() < PARAMETERS.max_between_calls || in_library && !moves_data,
            });
        }
        found
    }
}
