//! The program's own thread on one node: when it issued each launch, through which API call, when
//! it waited, and when it ran code of its own.

use rustc_hash::{FxHashMap, FxHashSet};

use super::work_span::is_launched;
use crate::link::{Call, LaunchIndex, LinkedNode, LocalNode, Program, Role, Work, WorkKind};
use crate::model::{ItemId, Nanos, Span, Sym};
use crate::storage::records::CallKind;

/// A call of the array library by the program. The calls that it makes itself are part of it.
#[derive(Clone, Copy, Debug)]
pub struct ApiCall {
    /// Its whole name: `cupynumeric.ndarray.copy`, to which 26.01 adds ` [mode: …] on app.py:7`.
    pub name: Sym,
    pub span: Span,
    /// Its first launch or, if it has none, the next one.
    pub launch: LaunchIndex,
}

impl ApiCall {
    /// The last word of its function's name: `copy`.
    pub fn function<'a>(&self, run: &'a LinkedNode) -> &'a str {
        let path = run.strings[self.name].split(' ').next().unwrap_or_default();
        path.rsplit('.').next().unwrap_or_default()
    }
}

/// A stretch in which the program ran code of its own.
#[derive(Clone, Copy, Debug)]
pub struct OwnCode {
    pub span: Span,
    /// The launch that it is counted with: the one that fed it, or that it feeds.
    pub launch: LaunchIndex,
    /// The next launch.
    pub next: LaunchIndex,
    /// Whether it lies in the first call of some API function, which may load code.
    pub is_first_call: bool,
    /// Whether it lies in any API call.
    pub in_call: bool,
}

/// What the top-level task did.
#[derive(Debug, Default)]
pub struct Thread {
    /// The top-level task's id.
    pub item: Option<ItemId>,
    /// For each launch, when it was issued. These never decrease.
    pub issued: Vec<Nanos>,
    /// In order.
    pub calls: Vec<ApiCall>,
    /// For each launch, the position of the call that issued it.
    pub call_of: Vec<Option<u32>>,
    /// In order.
    pub own: Vec<OwnCode>,
    /// In order, each with the last launch before it.
    pub waits: Vec<(Span, LaunchIndex)>,
}

/// Less time than this between two calls to the runtime may be the array library's own.
const LONGEST_OVERHEAD: Nanos = Nanos::millis(2);

/// The role of the launch that a call to the runtime issues.
fn issues(call: &str) -> Option<Role> {
    Some(match call.strip_prefix("Runtime::")? {
        "execute_task" | "execute_index_space" => Role::Task,
        "issue_copy_operation" => Role::Copy,
        "fill_field" | "fill_fields" => Role::Fill,
        "attach_external_resource" | "attach_external_resources" => Role::Attach,
        "map_region" | "remap_region" => Role::InlineMapping,
        _ => return None,
    })
}

/// When each launch was issued. From 26.01 the k-th call of a role is the k-th launch with it. For
/// any other, the earliest work of the runtime on it or on a later one is the `latest` it can be.
fn issue_times(
    run: &LinkedNode,
    program: &Program,
    calls: &[Call],
    mut latest: Vec<Nanos>,
) -> Vec<Nanos> {
    let (mut roles, mut starts) = (FxHashMap::default(), FxHashMap::<Role, Vec<Nanos>>::default());
    for call in calls.iter().filter(|call| call.kind == CallKind::Runtime) {
        let role = *roles.entry(call.code).or_insert_with(|| issues(&run.call_name(call)));
        role.zip(call.span)
            .into_iter()
            .for_each(|(role, span)| starts.entry(role).or_default().push(span.start));
    }
    for (role, starts) in starts
        .into_iter()
        .filter(|(role, starts)| program.indexes_of(*role).count() == starts.len())
    {
        program
            .indexes_of(role)
            .zip(starts)
            .for_each(|(tick, start)| latest[tick.0 as usize] = start);
    }
    (1..latest.len()).rev().for_each(|at| latest[at - 1] = latest[at - 1].min(latest[at]));
    latest
}

/// The task that runs a node's program or else, of those that nothing launched, the longest.
fn top_level<'a>(run: &LinkedNode, node: &'a LocalNode, program: &Program) -> Option<Work<'a>> {
    let roots = node
        .tasks()
        .filter(|task| task.kind != WorkKind::ExternalThread && !is_launched(run, program, task));
    roots.max_by_key(|task| (task.op == program.main, task.times.span.map(Span::len)))
}

impl Thread {
    /// `first_work` has, for each launch, when the runtime first did anything for it.
    pub fn new(
        run: &LinkedNode,
        node: &LocalNode,
        program: &Program,
        first_work: Vec<Nanos>,
    ) -> Self {
        let top = top_level(run, node, program).filter(|_| !program.launches.is_empty());
        let Some((top, life)) = top.and_then(|top| Some((top, top.times.span?))) else {
            return Self {
                issued: issue_times(run, program, &[], first_work),
                call_of: vec![None; program.launches.len()],
                ..Self::default()
            };
        };
        let mut calls: Vec<_> = node.calls_of(top.id).filter(|call| call.span.is_some()).collect();
        calls.sort_by_key(|call| call.span.map(|span| (span.start, std::cmp::Reverse(span.stop))));
        let latest = first_work.into_iter().map(|time| time.min(life.stop)).collect();
        let issued = issue_times(run, program, &calls, latest);
        let api = api_calls(run, &calls, &issued);
        let inside = |time: &Nanos| {
            let at = api.partition_point(|call| call.span.start <= *time).checked_sub(1)?;
            api[at].span.contains(*time).then_some(at as u32)
        };
        let before = |time| {
            Some(LaunchIndex(
                (issued.partition_point(|&issue| issue <= time) as u32).checked_sub(1)?,
            ))
        };
        Self {
            item: Some(top.id),
            call_of: issued.iter().map(inside).collect(),
            waits: top
                .waits
                .iter()
                .filter_map(|wait| Some((wait.span, before(wait.span.stop)?)))
                .collect(),
            own: own_code(run, program, &top, &calls, &api, &issued),
            calls: api,
            issued,
        }
    }

    /// The API call that issued a launch.
    pub fn call(&self, tick: LaunchIndex) -> Option<&ApiCall> {
        Some(&self.calls[(*self.call_of.get(tick.0 as usize)?)? as usize])
    }

    /// The first launch from `time` on, or else the last.
    pub fn launch_after(&self, time: Nanos) -> LaunchIndex {
        launch_after(&self.issued, time)
    }
}

fn launch_after(issued: &[Nanos], time: Nanos) -> LaunchIndex {
    LaunchIndex(
        issued.partition_point(|&issue| issue < time).min(issued.len().saturating_sub(1)) as u32
    )
}

fn api_calls(run: &LinkedNode, calls: &[Call], issued: &[Nanos]) -> Vec<ApiCall> {
    let mut outermost = Vec::<ApiCall>::new();
    for call in calls.iter().filter(|call| call.kind == CallKind::Application) {
        let Some((origin, span)) = run.names.origin(call.code).zip(call.span) else { continue };
        let is_of_library = ["cupynumeric.", "legate."]
            .iter()
            .any(|library| run.strings[origin.source].starts_with(library));
        if is_of_library && outermost.last().is_none_or(|last| last.span.stop <= span.start) {
            outermost.push(ApiCall {
                name: origin.source,
                span,
                launch: launch_after(issued, span.start),
            });
        }
    }
    outermost
}

/// The stretches between the thread's waits, launches and calls that are not the library's overhead.
fn own_code(
    run: &LinkedNode,
    program: &Program,
    top: &Work,
    calls: &[Call],
    api: &[ApiCall],
    issued: &[Nanos],
) -> Vec<OwnCode> {
    let in_runtime =
        calls.iter().filter(|call| call.kind == CallKind::Runtime).filter_map(|call| call.span);
    let edges = api
        .iter()
        .flat_map(|call| [call.span.start, call.span.stop])
        .chain(issued.iter().copied())
        .chain(top.times.stop());
    let mut marks: Vec<_> = in_runtime
        .chain(top.waits.iter().map(|wait| wait.span))
        .chain(edges.map(Span::at))
        .collect();
    marks.sort();
    let mut seen = FxHashSet::default();
    let is_first: Vec<_> = api.iter().map(|call| seen.insert(call.function(run))).collect();
    let (mut own, mut from) = (Vec::new(), issued.first().copied().unwrap_or(Nanos::MAX));
    for mark in marks {
        let span = Span::new(from, mark.start);
        from = from.max(mark.stop);
        if span.is_empty() {
            continue;
        }
        let call = api
            .partition_point(|call| call.span.start <= span.start)
            .checked_sub(1)
            .filter(|&at| api[at].span.encloses(span));
        if span.len() < LONGEST_OVERHEAD && (call.is_some() || api.is_empty()) {
            continue;
        }
        let next = launch_after(issued, span.stop);
        let last = LaunchIndex(
            issued.partition_point(|&issue| issue <= span.start).saturating_sub(1) as u32,
        );
        let feeds_next = program.launch(next).role == Role::Attach
            && program.launch(last).role != Role::InlineMapping;
        let launch = call.map_or(if feeds_next { next } else { last }, |at| api[at].launch);
        own.push(OwnCode {
            span,
            launch,
            next,
            is_first_call: call.is_some_and(|at| is_first[at]),
            in_call: call.is_some(),
        });
    }
    own
}
