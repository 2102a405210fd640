//! The `lines` table: what each source line cost, over all nodes.
//!
//! Each node turns its [`NodeCosts`] into a row for each line, and rows of one name are then
//! merged. A row keeps its cost in parts, by call stack and by cuPyNumeric function, from which
//! [`super::functions`] builds its tables. Where a recording's samples show that a stall or own code
//! was on another line, it goes there. Own code next to a launch with no line goes to the row of the
//! top-level task, since no other task ran it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::amounts::{Amounts, Whole};
use super::costs::{self, LaunchCost, Line, NodeCosts};
use super::periods::{ByPeriod, NodePeriods, Periods};
use super::work_span::WorkSpan;
use super::{exact_lines, steps, task_medians};
use crate::Profile;
use crate::analysis::TableKind;
use crate::legate::arrays::LaunchBytes;
use crate::link::{LaunchIndex, LinkedNode, Origin};
use crate::model::{Nanos, Span, StackIndex, Sym};
use crate::storage::records::KindTable;
use crate::table::{Built, Table};

pub const LINES: TableKind = TableKind::whole(
    "lines",
    "A source line or, where there are none, a task; the costliest first.",
    table,
);

/// What the program was doing on a line.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Doing<Name> {
    /// It called this function of cuPyNumeric.
    Function(Name),
    /// It launched this task or kind of operation, through no function that is known.
    Launch(Name),
    OwnCode,
}

/// What tells one part of a line's cost from the others.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Part<Name = String> {
    pub stack: Option<StackIndex>,
    pub scope: Option<Sym>,
    pub doing: Doing<Name>,
}

/// A row of the table, for one node or several. The columns below describe its fields.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LineCost {
    pub name: String,
    pub origin: Option<Origin>,
    pub parts: BTreeMap<Part, Amounts>,
    /// When in the run each part arose.
    pub periods: BTreeMap<Part, ByPeriod>,
    api_calls: usize,
    /// How often it called each API function, or else ran each task.
    functions: BTreeMap<String, u64>,
}

impl LineCost {
    pub fn total(&self) -> Amounts {
        self.parts.values().copied().sum()
    }

    /// Adds the same line on a later node. The counts are those of the node that has the most.
    fn merge(&mut self, mut other: Self) {
        let (ours, theirs) = (self.total(), other.total());
        if theirs.operations > ours.operations {
            std::mem::swap(&mut self.functions, &mut other.functions);
            self.api_calls = other.api_calls;
        }
        let fewer = if theirs.operations > ours.operations { &mut *self } else { &mut other };
        fewer.parts.values_mut().for_each(|part| part.operations = 0);
        let fewer = if theirs.stalls > ours.stalls { &mut *self } else { &mut other };
        fewer.parts.values_mut().for_each(|part| part.stalls = 0);
        for (part, amounts) in other.parts {
            *self.parts.entry(part).or_default() += amounts;
        }
        for (part, periods) in other.periods {
            self.periods.entry(part).or_default().merge(periods);
        }
    }
}

/// The runtime's time that a launch is allowed if its line has no warm launch to compare with.
const DEFAULT_RUNTIME: Nanos = Nanos::millis(1);

/// The runtime's time for the slowest warm launch of a line. What others took beyond it is warm-up.
/// A launch is cold if its tasks had warm-up, or if it was slow before any task finished.
fn warm_runtime(costs: &NodeCosts, line: &Line) -> Nanos {
    let first_done =
        costs.launches.iter().filter(|launch| launch.points > 0).find_map(|launch| launch.finished);
    let is_warm = |(index, launch): &(LaunchIndex, &LaunchCost)| {
        let issued = costs.thread.issued.get(index.0 as usize);
        let is_early = issued.is_some_and(|&time| Some(time) < first_done);
        let is_slow = launch.runtime >= costs::PARAMETERS.max_warm_start;
        launch.warm_up == Nanos::ZERO && !(is_early && is_slow)
    };
    let warm = costs.launches_of(line).filter(is_warm).map(|(_, launch)| launch.runtime);
    warm.max().unwrap_or(DEFAULT_RUNTIME)
}

/// What a launch was made through. Its name is looked up only once for each part.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Through {
    /// The recorder named the function.
    Recorded(Sym),
    /// Legate logged the call under this name.
    Logged(Sym),
    /// Only the task, or else the kind of operation, is known.
    Launch(Option<u32>, Option<u32>),
}

/// The rows of one node, as they are added up.
struct Rows<'a> {
    node: &'a LinkedNode,
    costs: &'a NodeCosts,
    /// The launches of the steps that are judged, and when those ran.
    steps: Option<(Range<usize>, Span)>,
    periods: Option<NodePeriods<'a>>,
    rows: BTreeMap<Cow<'a, str>, LineCost>,
}

impl<'a> Rows<'a> {
    /// The row of the `exact` line if there is one, and else that of `line`.
    fn row(&mut self, line: &'a Line, exact: Option<Origin>) -> &mut LineCost {
        let name = exact.map_or(&*line.name, |origin| &self.node.strings[origin.source]);
        self.rows.entry(name.into()).or_insert_with(|| LineCost {
            name: name.into(),
            origin: exact.or(line.origin),
            ..LineCost::default()
        })
    }

    /// The row for the own code next to `line`, where no sample tells better.
    fn own_code_row(&mut self, line: &'a Line) -> &mut LineCost {
        let top_level = self.costs.thread.item.and_then(|id| self.node.work_with_id(id));
        match top_level.filter(|_| line.origin.is_none()) {
            Some(task) => {
                let name = self.node.op_name(task.op).unwrap_or_else(|| self.node.work_name(&task));
                let new =
                    |name: &Cow<str>| LineCost { name: name.to_string(), ..LineCost::default() };
                self.rows.entry(name).or_insert_with_key(new)
            }
            None => self.row(line, None),
        }
    }

    /// The stack of a launch. One with no line of its own has that of the launch before it.
    fn origin(&self, line: &Line, launch: LaunchIndex) -> Option<Origin> {
        let launches = self.costs.launches[..=launch.0 as usize].iter().rev();
        line.origin
            .and_then(|_| launches.take(64).find_map(|it| self.node.origin(it.op)).or(line.origin))
    }

    /// The part that a launch's time goes to.
    fn part(&self, line: &Line, index: LaunchIndex) -> Part<Through> {
        let (node, launch) = (self.node, &self.costs.launches[index.0 as usize]);
        let operation = node.operations.get(launch.op);
        let call = operation.and_then(|it| it.origin).map(|it| node.places().call(it));
        let recorded = call.and_then(|call| call.function).map(Through::Recorded);
        let logged = || Some(Through::Logged(self.costs.thread.call(index)?.name));
        let doing = recorded.or_else(logged).map(Doing::Function).unwrap_or_else(|| {
            Doing::Launch(Through::Launch(launch.task, operation.and_then(|it| it.kind)))
        });
        let stack = self.origin(line, index).map(|origin| origin.stack);
        Part { stack, scope: call.and_then(|call| call.scope), doing }
    }

    fn name(&self, through: Through) -> Cow<'a, str> {
        match through {
            Through::Recorded(name) => self.node.strings[name].into(),
            Through::Logged(name) => super::thread::api_function(&self.node.strings[name]).into(),
            Through::Launch(Some(task), _) => self.node.task_name(task, None),
            Through::Launch(None, Some(kind)) => self.node.kind_name(KindTable::Operation, kind),
            Through::Launch(None, None) => "(unknown)".into(),
        }
    }

    fn named(&self, Part { stack, scope, doing }: Part<Through>) -> Part {
        let doing = match doing {
            Doing::Function(through) => Doing::Function(self.name(through).into()),
            Doing::Launch(through) => Doing::Launch(self.name(through).into()),
            Doing::OwnCode => Doing::OwnCode,
        };
        Part { stack, scope, doing }
    }

    /// `time` as the cost of a launch.
    fn cost(&self, launch: LaunchIndex, time: Nanos) -> Amounts {
        let in_steps = self.steps.as_ref().is_some_and(|it| it.0.contains(&(launch.0 as usize)));
        let steps_cost = if in_steps { time } else { Nanos::ZERO };
        Amounts { cost: time, steps_cost, ..Amounts::default() }
    }

    fn is_in_window(&self, index: LaunchIndex, launch: &LaunchCost) -> bool {
        let issued = self.costs.thread.issued.get(index.0 as usize);
        launch.points + launch.copies > 0
            || issued.is_some_and(|&time| self.node.window.keeps(Some(Span::at(time))))
    }

    /// Notes when `amounts` arose: in the step of `launch`, or else in the `length` before `stop`.
    fn date(
        &self,
        to: &mut ByPeriod,
        launch: Option<LaunchIndex>,
        (length, stop): (Nanos, Nanos),
        amounts: Amounts,
    ) {
        if let Some(periods) = self.periods {
            periods.add(to, launch, Span::new(stop - length, stop), amounts);
        }
    }

    fn add_line(&mut self, line: &'a Line, bytes: &[LaunchBytes]) {
        let mut parts = FxHashMap::<_, (Amounts, ByPeriod)>::default();
        let mut add = |part, launch, time, amounts| {
            let (total, periods) = parts.entry(part).or_default();
            *total += amounts;
            self.date(periods, launch, time, amounts);
        };
        let warm_runtime = warm_runtime(self.costs, line);
        for (index, launch) in self.costs.launches_of(line) {
            let is_in_window = self.is_in_window(index, launch);
            let bytes = bytes.get(index.0 as usize).filter(|_| is_in_window);
            let runtime = launch.runtime.min(warm_runtime);
            let amounts = Amounts {
                operations: is_in_window.into(),
                tasks: launch.points.into(),
                task_time: launch.task_time,
                runtime,
                copies: launch.copies.into(),
                copy_bytes: launch.copy_bytes,
                copy_time: launch.copy_time,
                written: bytes.map(|bytes| bytes.written),
                held: bytes.map(|bytes| bytes.held),
                warm_up: launch.warm_up + launch.runtime - runtime,
                ..self.cost(index, launch.wall())
            };
            let issued = self.costs.thread.issued.get(index.0 as usize).copied();
            let length = launch.wall().max(launch.task_time / i64::from(launch.points.max(1)));
            let time = (length, launch.finished.or(issued).unwrap_or_default());
            add(self.part(line, index), Some(index), time, amounts);
        }
        for code in line.own_code.iter().filter(|code| code.is_library) {
            let (time, amounts) = ((code.idle, code.span.stop), self.cost(code.launch, code.idle));
            add(self.part(line, code.launch), Some(code.launch), time, amounts);
        }

        let readers = exact_lines::stacks_of_stalls(self.node, self.costs, line);
        let (mut stalled, mut stalled_periods) = (Amounts::default(), ByPeriod::default());
        for stall in &line.stalls {
            let (stalls, stall_idle) = (1, stall.idle);
            let amounts = Amounts { stalls, stall_idle, ..self.cost(stall.launch, stall.idle) };
            let time = (stall.idle, stall.wait.stop);
            if readers.is_empty() {
                add(self.part(line, stall.launch), Some(stall.launch), time, amounts);
            } else {
                stalled += amounts;
                self.date(&mut stalled_periods, Some(stall.launch), time, amounts);
            }
        }

        let sampled = exact_lines::stacks_of_own_code(self.node, line);
        let mut own = Amounts::default();
        for code in line.own_code.iter().filter(|code| !code.is_library) {
            // Code after the loop goes with the loop's last launch, and is no part of a step.
            let in_steps = self.steps.as_ref().map(|steps| code.span.clip(steps.1).len());
            let steps_cost = code.idle.min(in_steps.unwrap_or_default());
            let amounts =
                Amounts { cost: code.idle, steps_cost, own_code: code.idle, ..Amounts::default() };
            match sampled.is_empty() {
                true => {
                    let part = Part { doing: Doing::OwnCode, ..self.part(line, code.launch) };
                    add(part, None, (code.idle, code.span.stop), amounts)
                }
                false => own += amounts,
            }
        }

        let (api_calls, functions) = (line.calls.len(), self.count_functions(line, &parts));
        let parts: Vec<_> = parts.into_iter().map(|(part, it)| (self.named(part), it)).collect();
        let row = self.row(line, None);
        (row.api_calls, row.functions) = (api_calls, functions);
        for (part, (amounts, periods)) in parts {
            let is_own = part.doing == Doing::OwnCode;
            let row = if is_own { self.own_code_row(line) } else { self.row(line, None) };
            row.periods.entry(part.clone()).or_default().extend(periods);
            *row.parts.entry(part).or_default() += amounts;
        }
        self.share_out(line, stalled, &readers, true);
        self.share_periods(line, &stalled_periods, &readers, true);
        self.share_out(line, own, &sampled, false);
        if !sampled.is_empty() && self.periods.is_some() {
            self.date_sampled_code(line, &sampled);
        }
    }

    /// Notes when the own code next to `line` ran at each place. One step may run other code there
    /// than the rest do, so a pause that is long enough goes by its own samples alone.
    fn date_sampled_code(&mut self, line: &'a Line, sampled: &[(Origin, f64)]) {
        let (mut short, mut short_pauses) = (ByPeriod::default(), Vec::new());
        for code in line.own_code.iter().filter(|code| !code.is_library) {
            let amounts = Amounts { cost: code.idle, own_code: code.idle, ..Amounts::default() };
            let (time, pause) = ((code.idle, code.span.stop), exact_lines::pause(code));
            let places = exact_lines::stacks_of_pauses(self.node, pause.into_iter());
            if places.is_empty() {
                self.date(&mut short, None, time, amounts);
                short_pauses.extend(pause);
            } else {
                let mut long = ByPeriod::default();
                self.date(&mut long, None, time, amounts);
                self.share_periods(line, &long, &places, false);
            }
        }
        let places = exact_lines::stacks_of_pauses(self.node, short_pauses.into_iter());
        self.share_periods(line, &short, if places.is_empty() { sampled } else { &places }, false);
    }

    fn share_periods(
        &mut self,
        line: &'a Line,
        all: &ByPeriod,
        to: &[(Origin, f64)],
        in_call: bool,
    ) {
        for &(origin, share) in to {
            let part = self.sampled_part(origin, in_call);
            self.row(line, Some(origin)).periods.entry(part).or_default().extend(all.share(share));
        }
    }

    /// The part of a place that was sampled during a stall, which is `in_call`, or during own code.
    fn sampled_part(&self, origin: Origin, in_call: bool) -> Part {
        let function = self.node.strings.get(self.node.places().call(origin).function);
        let doing = match (in_call, function) {
            (true, Some(function)) => Doing::Function(function.into()),
            (true, None) => Doing::Launch("(waiting for a result)".into()),
            (false, _) => Doing::OwnCode,
        };
        Part { stack: Some(origin.stack), scope: None, doing }
    }

    /// Gives stalls or own code to the places that were sampled meanwhile, each with its share.
    fn share_out(&mut self, line: &'a Line, all: Amounts, to: &[(Origin, f64)], in_call: bool) {
        let (mut share, mut given) = (0.0, Amounts::default());
        for (at, &(origin, its_share)) in to.iter().enumerate() {
            // Rounding the running sum leaves no remainder.
            share = if at + 1 == to.len() { 1.0 } else { share + its_share };
            let time = |all: Nanos, given| Nanos((all.as_f64() * share).round() as i64) - given;
            let amounts = Amounts {
                cost: time(all.cost, given.cost),
                steps_cost: time(all.steps_cost, given.steps_cost),
                stall_idle: time(all.stall_idle, given.stall_idle),
                own_code: time(all.own_code, given.own_code),
                stalls: ((all.stalls as f64 * share).round() as usize).saturating_sub(given.stalls),
                ..Amounts::default()
            };
            given += amounts;
            let part = self.sampled_part(origin, in_call);
            *self.row(line, Some(origin)).parts.entry(part).or_default() += amounts;
        }
    }

    /// How often a line called each API function or, if no call is known, launched each task.
    fn count_functions(
        &self,
        line: &Line,
        parts: &FxHashMap<Part<Through>, (Amounts, ByPeriod)>,
    ) -> BTreeMap<String, u64> {
        let (thread, mut counts) = (&self.costs.thread, BTreeMap::new());
        for call in line.calls.iter().map(|&at| &thread.calls[at as usize]) {
            // A call that launches nothing has no line of its own, so it may be a neighbour's.
            if thread.call(call.launch).is_some_and(|issuer| issuer.span == call.span) {
                *counts.entry(call.function(self.node).to_owned()).or_default() += 1;
            }
        }
        for (part, (amounts, _)) in
            parts.iter().filter(|(_, (it, _))| line.calls.is_empty() && it.operations > 0)
        {
            let name = match part.doing {
                Doing::Function(Through::Recorded(name)) => {
                    self.node.strings[name].rsplit('.').next().unwrap_or_default().into()
                }
                Doing::Launch(task @ Through::Launch(Some(_), _)) => self.name(task),
                _ => continue,
            };
            *counts.entry(name.into_owned()).or_default() += amounts.operations as u64;
        }
        counts
    }
}

/// What one node's lines cost. `bytes` has each launch's, or is empty if they are not known.
pub fn of_node(
    node: &LinkedNode,
    costs: &NodeCosts,
    bytes: &[LaunchBytes],
    work_span: Option<WorkSpan>,
    periods: &Periods,
) -> Vec<LineCost> {
    let steps = work_span.and_then(|work| {
        let judged = work.steps?;
        Some((steps::of(node)?.launches(judged.first..judged.first + judged.count), work.span))
    });
    let mut rows =
        Rows { node, costs, steps, periods: periods.on_node(node), rows: BTreeMap::new() };
    costs.lines.iter().for_each(|line| rows.add_line(line, bytes));
    rows.rows.into_values().collect()
}

/// The rows of the nodes so far, by name.
pub type Merged = BTreeMap<String, LineCost>;

/// Adds the rows of the next node.
pub fn merge(rows: &mut Merged, node: Vec<LineCost>) {
    for row in node {
        match rows.get_mut(&row.name) {
            Some(known) => known.merge(row),
            None => drop(rows.insert(row.name.clone(), row)),
        }
    }
}

/// The rows of all nodes, the costliest first.
pub fn in_order(rows: Merged) -> Vec<LineCost> {
    let has_run = |amounts: Amounts| amounts.operations > 0 || amounts.cost > Nanos::ZERO;
    let mut rows: Vec<_> = rows.into_values().filter(|row| has_run(row.total())).collect();
    rows.sort_by_cached_key(|row| -row.total().cost);
    rows
}

fn table(profile: &Profile) -> Built {
    type Row<'a> = (&'a LineCost, Amounts);
    let (run, whole) = (&profile.run, Whole::of(profile));
    let medians = task_medians::of(&profile.task_times, &run.nodes.blobs)?;
    let median = |(row, _): &Row| medians.get(&row.name).copied();
    let functions = |(row, _): &Row| {
        let mut names: Vec<_> = row.functions.iter().collect();
        names.sort_by_key(|&(_, &count)| std::cmp::Reverse(count));
        names.into_iter().map(|(name, _)| name.clone()).collect::<Vec<_>>()
    };
    Table::<Row>::new()
        .column("source", "The line, or else the task or kind of operation", |(row, _)| &*row.name)
        .column("provenance", "The line with its whole path; null for a task", |(row, _)| Some(&run.strings[row.origin?.provenance]))
        .with(|table| whole.cost_columns(table, |row| row.1))
        .column("api_calls", "Its calls of cuPyNumeric, on one node (from Legate 26.01)", |(row, _)| row.api_calls)
        .column("functions", "The functions that launched its work, or else the tasks that it ran; the commonest first", functions)
        .column("median_task_ns", "The median running time of its tasks, without warm-up", median)
        .with(|table| whole.detail_columns(table, |row| row.1))
        .build(profile.lines.iter().map(|row| (row, row.total())))
}
