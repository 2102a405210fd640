//! The cost of the program's lines in each period of the run, for a page on which users choose steps.
//!
//! A page cannot read the logs again, and a figure for every line in each of a million steps would
//! not fit in it. So the run is cut into a few hundred periods, and the page adds up those that are
//! chosen. With a loop, the periods are the time before it, runs of consecutive steps, and the time
//! after it. The longest steps and the end of warm-up get edges of their own, so that they can be
//! chosen alone. Without a loop, the periods are equally long.
//!
//! A launch counts in the step that issued it. Any other cost is spread evenly over the time in
//! which it arose: 30 ms that end 10 ms into a period give that period 10 ms and the one before 20.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{AddAssign, Range};

use arrow_array::RecordBatch;
use serde::{Deserialize, Serialize};

use super::amounts::{Amounts, Whole};
use super::functions::{function_name, parts};
use super::lines::{Doing, LineCost, Part};
use super::steps::{self, NodeSteps, RunSteps};
use crate::Profile;
use crate::link::{Frame, LaunchIndex, LinkedNode, RunMetadata};
use crate::model::{Bins, Bytes, Error, Nanos, NodeId, Span};
use crate::table::Table;

/// The number of periods in a run with no loop, and about the most that a loop is cut into.
const PERIODS: usize = 120;
/// This many of the longest steps are periods by themselves.
const LONGEST_STEPS: usize = 8;
/// In a larger run, only evenly spaced nodes measure the periods.
const MAX_NODES: usize = 16;
/// The most figures of a part in a period that a page gets. The smaller ones are added together.
const MAX_CELLS: usize = 30_000;

/// How a run is cut into periods.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Periods {
    /// When each period began, and then when the last one ended.
    edges: Vec<Nanos>,
    /// The first step of each period but the first, which comes before the loop. Empty with no loop.
    first_steps: Vec<usize>,
    /// How many steps the whole log has.
    step_count: usize,
}

impl Periods {
    pub fn new(window: Span, steps: Option<&RunSteps>) -> Self {
        let Some(steps) = steps else {
            let stops = Bins::new(window, PERIODS).iter().map(|bin| bin.stop);
            let edges = std::iter::once(window.start).chain(stops).collect();
            return Self { edges, first_steps: Vec::new(), step_count: 0 };
        };
        let (all, steady) = (steps.in_window.clone(), steps.steady());
        let mut longest = Vec::from_iter(steady.clone());
        if longest.len() > LONGEST_STEPS {
            longest.select_nth_unstable_by_key(LONGEST_STEPS, |&at| (-steps.span(at).len(), at));
            longest.truncate(LONGEST_STEPS);
        }
        let mut firsts = BTreeSet::from([steady.start, all.end]);
        firsts.extend(all.clone().step_by(all.len().div_ceil(PERIODS).max(1)));
        firsts.extend(longest.into_iter().flat_map(|step| [step, step + 1]));
        let starts = firsts.iter().map(|&step| steps.span_of(step..step).clip(window).start);
        Self {
            edges: [window.start].into_iter().chain(starts).chain([window.stop]).collect(),
            first_steps: firsts.into_iter().collect(),
            step_count: steps.count(),
        }
    }

    fn count(&self) -> usize {
        self.edges.len() - 1
    }

    fn span(&self, period: usize) -> Span {
        Span::new(self.edges[period], self.edges[period + 1])
    }

    /// The steps of a period, if it is in the loop.
    fn steps(&self, period: usize) -> Option<Range<usize>> {
        Some(*self.first_steps.get(period.checked_sub(1)?)?..*self.first_steps.get(period)?)
    }

    /// The period of the moment just before `time`.
    fn ending_at(&self, time: Nanos) -> usize {
        self.edges[1..self.count()].partition_point(|&edge| edge < time)
    }

    /// The periods as one node sees them, if it is one of those that measure them.
    pub fn on_node<'a>(&'a self, node: &'a LinkedNode) -> Option<NodePeriods<'a>> {
        let steps = steps::of(node).filter(|steps| steps.count() == self.step_count);
        (self.count() > 0 && measures(node, node.local.id)).then(|| NodePeriods {
            all: self,
            steps,
            own_launches: node.program().launches.len(),
        })
    }
}

fn measures(run: &RunMetadata, node: NodeId) -> bool {
    run.owner(node).is_multiple_of(run.node_ranges.len().div_ceil(MAX_NODES).max(1))
}

/// The part of [`Amounts`] that a page shows.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Figures {
    cost: Nanos,
    own_code: Nanos,
    stall_idle: Nanos,
    warm_up: Nanos,
    operations: usize,
    written: Bytes,
    copied: Bytes,
    held: Bytes,
}

impl From<Amounts> for Figures {
    fn from(amounts: Amounts) -> Self {
        let Amounts { cost, own_code, stall_idle, warm_up, operations, .. } = amounts;
        let [written, held] = [amounts.written, amounts.held].map(Option::unwrap_or_default);
        let copied = amounts.copy_bytes;
        Self { cost, own_code, stall_idle, warm_up, operations, written, copied, held }
    }
}

impl AddAssign for Figures {
    fn add_assign(&mut self, other: Self) {
        self.cost += other.cost;
        self.own_code += other.own_code;
        self.stall_idle += other.stall_idle;
        self.warm_up += other.warm_up;
        self.operations += other.operations;
        self.written += other.written;
        self.copied += other.copied;
        self.held += other.held;
    }
}

impl Figures {
    /// A share of the times, with no counts or bytes.
    fn times(self, share: f64) -> Self {
        let of = |time: Nanos| Nanos((time.as_f64() * share).round() as i64);
        let (cost, own_code, stall_idle) = (of(self.cost), of(self.own_code), of(self.stall_idle));
        Self { cost, own_code, stall_idle, ..Self::default() }
    }
}

/// The figures of one part of a line, in each period that has any.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ByPeriod(BTreeMap<usize, Figures>);

impl ByPeriod {
    fn add(&mut self, period: usize, figures: Figures) {
        *self.0.entry(period).or_default() += figures;
    }

    /// Adds more of the same node's.
    pub fn extend(&mut self, other: Self) {
        other.0.into_iter().for_each(|(period, figures)| self.add(period, figures));
    }

    /// Adds another node's. Every node runs the whole program, so launches do not add up.
    pub fn merge(&mut self, other: Self) {
        for (period, figures) in other.0 {
            let known = self.0.entry(period).or_default();
            let operations = known.operations.max(figures.operations);
            *known += figures;
            known.operations = operations;
        }
    }

    /// A share of its times.
    pub fn share(&self, share: f64) -> Self {
        Self(self.0.iter().map(|(&period, figures)| (period, figures.times(share))).collect())
    }
}

/// Tells in which period one node's costs count.
#[derive(Clone, Copy)]
pub struct NodePeriods<'a> {
    all: &'a Periods,
    /// The node's steps, if they are the run's.
    steps: Option<&'a NodeSteps>,
    /// How many launches the node issued itself. Later positions are those of other nodes.
    own_launches: usize,
}

impl NodePeriods<'_> {
    fn of_launch(self, launch: LaunchIndex) -> Option<usize> {
        let steps = self.steps.filter(|_| (launch.0 as usize) < self.own_launches)?;
        let begun = steps.starts.partition_point(|&start| start <= launch);
        Some(self.all.first_steps.partition_point(|&first| first < begun))
    }

    /// Counts `amounts` in the step of `launch` or, lacking either, over `span`.
    pub fn add(self, to: &mut ByPeriod, launch: Option<LaunchIndex>, span: Span, amounts: Amounts) {
        let mut rest = Figures::from(amounts);
        let last = launch.and_then(|launch| self.of_launch(launch)).unwrap_or_else(|| {
            let (all, last) = (rest, self.all.ending_at(span.stop));
            for period in self.all.ending_at(span.start)..last {
                let part = all.times(span.clip(self.all.span(period)).len().share_of(span.len()));
                rest.cost -= part.cost;
                rest.own_code -= part.own_code;
                rest.stall_idle -= part.stall_idle;
                to.add(period, part);
            }
            last
        });
        to.add(last, rest);
    }
}

/// Adds the columns of some nodes' figures: times on the average node, and bytes on all of them.
fn figure_columns<'a, R: 'a>(
    table: Table<'a, R>,
    of: fn(&R) -> Figures,
    measured: usize,
    nodes: usize,
) -> Table<'a, R> {
    let mean = move |time: Nanos| time.max(Nanos::ZERO) / measured.max(1) as i64;
    let all = move |bytes: Bytes| (bytes.as_f64() * nodes as f64 / measured.max(1) as f64) as i64;
    table
        .column("cost_ns", "As in `lines`", move |row| mean(of(row).cost))
        .column("own_ns", "As in `lines`", move |row| mean(of(row).own_code))
        .column("stall_ns", "As in `lines`", move |row| mean(of(row).stall_idle))
        .column("warm_up_ns", "As in `lines`, on the average node", move |row| {
            mean(of(row).warm_up)
        })
        .column("operations", "As in `lines`", move |row| of(row).operations)
        .column("written_bytes", "As in `lines`", move |row| all(of(row).written))
        .column("copy_bytes", "As in `lines`", move |row| all(of(row).copied))
        .column("held_bytes", "As in `lines`", move |row| all(of(row).held))
}

/// The figures of a part in a period. The part is none for the sum of those that were left out.
type Cell = (Option<usize>, usize, Figures);

/// The `MAX_CELLS` costliest cells, and the sum of the others in each period.
fn bounded(mut cells: Vec<Cell>) -> Vec<Cell> {
    if cells.len() > MAX_CELLS {
        cells.sort_by_key(|&(.., figures)| -figures.cost);
        let mut others = ByPeriod::default();
        cells.drain(MAX_CELLS..).for_each(|(_, period, figures)| others.add(period, figures));
        cells.extend(others.0.into_iter().map(|(period, figures)| (None, period, figures)));
    }
    cells
}

/// Three tables: the periods, the parts of all lines with their figures in the whole run, and the
/// figures of each part in each period.
pub fn costs_by_period(profile: &Profile) -> Result<[RecordBatch; 3], Error> {
    let (run, whole) = (&profile.run, Whole::of(profile));
    let periods = Periods::new(run.window.span, profile.steps.as_ref());
    let nodes = profile.loads.len();
    let measured = profile.loads.iter().filter(|load| measures(run, load.node)).count();
    let period_table = Table::<usize>::new()
        .column("start_ns", "When it began", |&at| periods.span(at).start)
        .column("stop_ns", "When it ended", |&at| periods.span(at).stop)
        .column("step", "Its first step; null outside a loop", |&at| Some(periods.steps(at)?.start))
        .column("steps", "How many steps it has", |&at| periods.steps(at).unwrap_or_default().len())
        .column("nodes", "On how many nodes its costs were measured", |_| measured)
        .build(0..periods.count())?;

    type Row<'a> = (&'a LineCost, &'a Part, Amounts);
    let parts: Vec<Row> = parts(profile).collect();
    let frames = |(_, part, _): &Row, text: &dyn Fn(&Frame) -> String| -> Vec<String> {
        part.stack
            .iter()
            .flat_map(|&stack| run.places().frames(stack))
            .map(|it| text(&it))
            .collect()
    };
    let part_table = Table::<Row>::new()
        .column("source", "Its row in `lines`", |(line, ..)| &*line.name)
        .column("sources", "The lines of its call stack, the outermost first", |row| {
            frames(row, &|frame| run.strings[frame.source].into())
        })
        .column("functions", "The function of each, or an empty text", |row| {
            frames(row, &|frame| function_name(profile, frame).unwrap_or_default().into())
        })
        .column("operation", "What the line called; null for its own code", |(_, part, _)| {
            match &part.doing {
                Doing::Function(name) | Doing::Launch(name) => Some(&**name),
                Doing::OwnCode => None,
            }
        })
        .column("steps_cost_ns", "As in `lines`", |row| whole.steps_cost(row.2))
        .with(|table| figure_columns(table, |row| row.2.into(), nodes, nodes))
        .build(parts.iter().copied())?;

    let mut cells = Vec::new();
    for (at, (line, part, _)) in parts.iter().enumerate() {
        let own = line.periods.get(part).into_iter().flat_map(|by_period| &by_period.0);
        cells.extend(own.map(|(&period, &figures)| (Some(at), period, figures)));
    }
    let cell_table = Table::<Cell>::new()
        .column("part", "Its row among the parts; null for all the smallest", |cell| cell.0)
        .column("period", "Its row among the periods", |cell| cell.1)
        .with(|table| figure_columns(table, |cell| cell.2, measured, nodes))
        .build(bounded(cells))?;
    Ok([period_table, part_table, cell_table])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cost_with_no_step_is_spread_over_its_time_and_counted_at_its_end() {
        let all = Periods::new(Span::new(Nanos(0), Nanos(100 * PERIODS as i64)), None);
        let periods = NodePeriods { all: &all, steps: None, own_launches: 1 };
        let (mut found, span) = (ByPeriod::default(), Span::new(Nanos(150), Nanos(350)));
        let amounts = Amounts { cost: Nanos(101), operations: 1, ..Amounts::default() };
        periods.add(&mut found, Some(LaunchIndex(0)), span, amounts);
        let found = found.0.iter().map(|(&at, figures)| (at, figures.cost.0, figures.operations));
        assert_eq!(Vec::from_iter(found), [(1, 25, 0), (2, 51, 0), (3, 25, 1)]);
    }

    #[test]
    fn the_smallest_cells_are_added_up_in_their_periods() {
        let cell =
            |at| (Some(at), at % 2, Figures { cost: Nanos(at as i64), ..Figures::default() });
        let cells = bounded((0..MAX_CELLS + 4).map(cell).collect());
        let others = cells[MAX_CELLS..].iter().map(|&(part, at, it)| (part, at, it.cost.0));
        assert_eq!(Vec::from_iter(others), [(None, 0, 2), (None, 1, 4)]);
    }
}
