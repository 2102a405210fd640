//! Works out what the program's own thread, the top-level task, did on one node: when it issued
//! each launch, through which API call, when it waited, and when it ran code of its own.
//!
//! A log has no record of own code. It is the time that is left between the thread's waits, its
//! launches and its calls to the runtime. An unfinished log lacks the task itself, and
//! [`super::lost_waits`] stands in for its waits.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::costs::LaunchCost;
use super::exact_lines;
use super::lost_waits::LostWaits;
use super::work_span::is_launched;
use crate::legate::names::is_scalar_read;
use crate::link::{Call, LaunchIndex, LinkedNode, Program, Role, Wait, Work, WorkKind};
use crate::model::{ItemId, Nanos, Percent, Span, Sym, parameters};
use crate::storage::records::CallKind;

parameters! {
    /// A shorter pause may be the array library's overhead. It is not own code if it lies inside an
    /// API call, or if the log has no API calls to tell by.
    max_library_overhead: Nanos = Nanos::millis(2),
    /// A shorter pause between two API calls is the array library's too. Its wrappers run there, and
    /// so does the freeing of its arrays.
    max_between_calls: Nanos = Nanos(300_000),
    /// An unfinished log's API calls are used if they reach this share of its launches. Legate 26.06
    /// holds them back from the first read through NumPy on.
    min_logged_calls: Percent = Percent(90),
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
    /// None if the log ends before the task does. The waits are then inferred.
    pub item: Option<ItemId>,
    /// In such a log, the launches before this one have the time of their call to the runtime.
    pub timed: LaunchIndex,
    /// For each launch, when it was issued.
    pub issued: Vec<Nanos>,
    pub calls: Vec<ApiCall>,
    /// For each launch, the position of the call that issued it.
    call_of: Vec<Option<u32>>,
    pub own_code: Vec<OwnCode>,
    /// Each wait, with the last launch before it.
    pub waits: Vec<(Span, LaunchIndex)>,
    /// When it read a scalar result, with the last launch before. Legate logs that from 26.01.
    pub scalar_reads: Vec<(Nanos, LaunchIndex)>,
}

/// The calls that have times, in order, and each before those that it makes.
fn in_order(mut calls: Vec<Call>) -> Vec<Call> {
    calls.retain(|call| call.span.is_some());
    calls.sort_by_key(|call| call.span.map(|span| (span.start, Reverse(span.stop))));
    calls
}

/// The task that runs a node's program or else, of those that nothing launched, the longest.
fn top_level<'a>(node: &'a LinkedNode, program: &Program) -> Option<Work<'a>> {
    let tasks = node.local.tasks().filter(|task| task.kind != WorkKind::ExternalThread);
    let roots = tasks.filter(|task| !is_launched(node, program, task));
    roots.max_by_key(|task| (task.op == program.main, task.times.span.map(Span::len)))
}

impl Thread {
    /// `first_work` has, for each launch, when the runtime first did anything for it.
    pub fn new(
        node: &LinkedNode,
        program: &Program,
        first_work: Vec<Nanos>,
        launches: &[LaunchCost],
    ) -> Self {
        let top = top_level(node, program).filter(|_| !program.launches.is_empty());
        // Where its operations are lost, any task looks like the top-level one.
        let is_lost = top.is_none_or(|top| top.op != program.main);
        if is_lost && node.local.log.is_cut_short() && !program.launches.is_empty() {
            return Self::of_unfinished_log(node, program, first_work, launches);
        }
        let Some((top, stop)) = top.and_then(|top| Some((top, top.times.stop()?))) else {
            let issued = program.issue_times(node, &[], first_work);
            return Self { issued, ..Self::default() };
        };
        let calls = in_order(node.local.calls_of(top.id).collect());
        let first_work = first_work.into_iter().map(|time| time.min(stop)).collect();
        let issued = program.issue_times(node, &calls, first_work);

        let mut thread = Self { item: Some(top.id), issued, ..Self::default() };
        thread.find_api_calls(node, &calls);
        let with_launch = |wait: &Wait| Some((wait.span, thread.launch_before(wait.span.stop)?));
        thread.waits = top.waits.iter().filter_map(with_launch).collect();
        thread.scalar_reads = thread.find_scalar_reads(node, &calls);
        let pauses = top.waits.iter().map(|wait| wait.span).chain([Span::at(stop)]);
        thread.own_code = thread.find_own_code(node, program, pauses.collect(), &calls);
        thread
    }

    /// The thread of a job that was killed, has crashed or still runs. Its calls may end before its
    /// launches do.
    fn of_unfinished_log(
        node: &LinkedNode,
        program: &Program,
        first_work: Vec<Nanos>,
        launches: &[LaunchCost],
    ) -> Self {
        let mut calls = in_order(node.local.calls_of_unlogged_task());
        let (timed, until) = program.end_of_calls(node, &calls);
        let end = node.local.log.latest.unwrap_or_default();
        let first_work = first_work.into_iter().map(|time| time.min(end)).collect();
        let issued = program.issue_times(node, &calls, first_work);
        if i64::from(timed.0) < PARAMETERS.min_logged_calls.of(program.end_of_work().0.into()) {
            calls.clear();
        }

        let mut thread = Self { timed, issued, ..Self::default() };
        thread.find_api_calls(node, &calls);
        let resumed = |gap: Span| {
            let next = thread.calls.partition_point(|call| call.span.start <= gap.start);
            thread.calls.get(next).map_or(gap.stop, |call| call.span.start.min(gap.stop))
        };
        let LostWaits { reads, mut possible } =
            LostWaits::new(node, program, launches, &thread.issued, resumed);
        // Without its calls, the library's work would pass for the program's own.
        possible.extend((!calls.is_empty()).then(|| Span::new(until, end)));
        thread.waits = reads;
        thread.own_code = thread.find_own_code(node, program, possible, &calls);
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
    pub fn call_at(&self, time: Nanos) -> Option<u32> {
        let at = self.calls.partition_point(|call| call.span.start <= time).checked_sub(1)?;
        self.calls[at].span.contains(time).then_some(at as u32)
    }

    fn find_scalar_reads(&self, node: &LinkedNode, calls: &[Call]) -> Vec<(Nanos, LaunchIndex)> {
        let mut known = FxHashMap::default();
        let is_read = |call: &&Call| {
            call.kind == CallKind::Runtime
                && *known.entry(call.code).or_insert_with(|| is_scalar_read(&node.call_name(call)))
        };
        let times = calls.iter().filter(is_read).filter_map(|call| Some(call.span?.start));
        times.filter_map(|time| Some((time, self.launch_before(time)?))).collect()
    }

    /// Finds the outermost calls of the array library among the sorted `calls`.
    fn find_api_calls(&mut self, node: &LinkedNode, calls: &[Call]) {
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
        self.calls = outermost;
        self.call_of = self.issued.iter().map(|&time| self.call_at(time)).collect();
    }

    /// The gaps between the thread's `waits` and calls to the runtime, from its first launch on. They
    /// are also cut at each launch and at both ends of each API call.
    fn find_own_code(
        &self,
        node: &LinkedNode,
        program: &Program,
        waits: Vec<Span>,
        calls: &[Call],
    ) -> Vec<OwnCode> {
        let api = &self.calls;
        let in_runtime = calls.iter().filter(|call| call.kind == CallKind::Runtime);
        let mut cuts: Vec<_> = in_runtime.filter_map(|call| call.span).collect();
        cuts.extend(waits);
        cuts.extend(api.iter().flat_map(|call| [call.span.start, call.span.stop]).map(Span::at));
        cuts.extend(self.issued.iter().copied().map(Span::at));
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
