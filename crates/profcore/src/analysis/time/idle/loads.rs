//! How each task is spread over the processors of all nodes, and when it ran on any of them.
//!
//! A node's log does not say what another node was doing while it waited. These sums do, and they
//! are small enough to send to every node.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Place;
use super::sample::{Sample, touches};
use crate::analysis::time::work_span::is_launched;
use crate::link::{LinkedNode, MapTask, NodeContext};
use crate::model::{
    Error, Nanos, NodeId, Percent, ProcKind, ProcessorIndex, Span, merge_spans, parameters,
};

parameters! {
    /// A task is uneven if one processor runs it this much longer than the average one that runs it.
    /// A busy host makes a smaller difference by chance.
    min_excess: Percent = Percent(25),
    /// Each of its processors must also run it this often. A first run may be loading code.
    min_runs: u64 = 3,
    /// A task is serial if, while it runs, fewer than this many of its runs do on average.
    max_serial_width: f64 = 1.5,
}

/// One processor's runs of one task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Share {
    pub time: Nanos,
    pub runs: u64,
    pub processor: Option<ProcessorIndex>,
}

/// The runs of one task in the sample.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Load {
    /// That of its first run.
    pub place: Place,
    pub runs: u64,
    /// How many of them are points of index launches.
    pub points: u64,
    pub time: Nanos,
    /// How many processors ran it.
    pub processors: u64,
    /// The processor that ran it longest.
    pub busiest: Share,
    /// When it ran on any processor, in and around the sample, on the aligned clocks.
    pub spans: Vec<Span>,
    /// How long all of its runs in `spans` took.
    time_in_reach: Nanos,
}

impl Load {
    /// How long the average one of its processors ran it.
    pub fn mean(&self) -> Nanos {
        self.time / self.processors.max(1) as i64
    }

    /// How long its average run took.
    pub fn mean_run(&self) -> Nanos {
        self.time / self.runs.max(1) as i64
    }

    pub fn is_uneven(&self) -> bool {
        self.is_repeated()
            && self.busiest.time > self.mean() + PARAMETERS.min_excess.of(self.mean())
    }

    pub fn is_repeated(&self) -> bool {
        self.runs >= PARAMETERS.min_runs * self.processors
    }

    /// How many of its runs are under way on average, while any is.
    pub fn width(&self) -> f64 {
        self.time_in_reach.share_of(self.spans.iter().map(|span| span.len()).sum())
    }

    /// Whether several processors have a share in each of its launches, even if they seldom overlap.
    pub fn is_shared(&self, sample: &Sample) -> bool {
        let is_on_each =
            sample.steps.is_some_and(|steps| self.runs >= steps as u64 * self.processors);
        self.processors > 1 && (self.points > 0 || is_on_each || !self.is_serial())
    }

    pub fn is_serial(&self) -> bool {
        self.width() < PARAMETERS.max_serial_width
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Loads {
    /// By the task's id.
    pub tasks: BTreeMap<u32, Load>,
    /// For each kind of processor that ran tasks, how long the busiest one did, and its node.
    pub busiest: BTreeMap<ProcKind, (Nanos, NodeId)>,
}

impl Loads {
    pub fn of_node(node: &LinkedNode, sample: &Sample) -> Self {
        let (program, mut loads) = (node.program(), Self::default());
        let mut shares = FxHashMap::<_, Share>::default();
        let aligned = |time| sample.clocks.aligned(node.local.id, time);
        for task in node.local.tasks() {
            let Some(extent) = task.extent().filter(|&span| touches(&sample.reach, span)) else {
                continue;
            };
            if !is_launched(node, program, &task) {
                continue;
            }
            let place = Place { task: Some(task.code), ..Place::of(node, task.op) };
            let load = loads.tasks.entry(task.code).or_insert(Load { place, ..Load::default() });
            let share = shares.entry((task.code, task.processor)).or_default();
            for span in super::items::busy_spans(&task) {
                share.time += sample.overlap(span);
                load.time_in_reach += span.len();
                load.spans.push(Span::new(aligned(span.start), aligned(span.stop)));
            }
            if sample.overlap(extent) > extent.len() / 2 {
                let is_point = node.operations.get(task.op).is_some_and(|it| it.launch.is_some());
                load.points += u64::from(is_point);
                share.runs += 1;
            }
        }
        let mut busy = FxHashMap::<_, Nanos>::default();
        for ((task, id), share) in shares.into_iter().filter(|(_, it)| it.time > Nanos::ZERO) {
            let (load, processor) =
                (loads.tasks.entry(task).or_default(), node.machine.processor_position(id));
            load.runs += share.runs;
            load.time += share.time;
            load.processors += 1;
            load.busiest = load.busiest.max(Share { processor, ..share });
            *busy.entry(id).or_default() += share.time;
        }
        for (id, time) in busy {
            if let Some(kind) = node.machine.processor(id).and_then(|processor| processor.kind) {
                let busiest = loads.busiest.entry(kind).or_insert((time, node.local.id));
                busiest.0 = busiest.0.max(time);
            }
        }
        loads.tasks.values_mut().for_each(|load| merge_spans(&mut load.spans));
        loads
    }

    pub fn add(&mut self, other: Self) {
        for (task, new) in other.tasks {
            let load =
                self.tasks.entry(task).or_insert(Load { place: new.place, ..Load::default() });
            load.runs += new.runs;
            load.points += new.points;
            load.time += new.time;
            load.time_in_reach += new.time_in_reach;
            load.processors += new.processors;
            load.busiest = load.busiest.max(new.busiest);
            load.spans.extend(new.spans);
            merge_spans(&mut load.spans);
        }
        for (kind, new) in other.busiest {
            self.busiest.entry(kind).and_modify(|known| *known = new.max(*known)).or_insert(new);
        }
    }

    /// The task that ran last before `time` on any node, with that span of it.
    pub fn last_before(&self, time: Nanos) -> Option<(u32, Span)> {
        let last = |(&task, load): (&u32, &Load)| {
            let begun = load.spans.partition_point(|span| span.start < time);
            Some((task, *load.spans[..begun].last()?))
        };
        // Of several that still run, the one that ends first is the likeliest to be waited for.
        self.tasks.iter().filter_map(last).max_by_key(|(_, span)| (span.stop.min(time), -span.stop))
    }

    /// How long `task` ran in the sample's usual steps while no other task did.
    pub fn time_alone(&self, task: u32, sample: &Sample) -> Nanos {
        let time = |with_task: bool| {
            let loads = self.tasks.iter().filter(|&(&other, _)| with_task || other != task);
            let mut spans = loads.flat_map(|(_, load)| load.spans.iter().copied()).collect();
            merge_spans(&mut spans);
            spans.into_iter().map(|span| sample.usual_overlap(span)).sum::<Nanos>()
        };
        time(true) - time(false)
    }
}

/// Measures a node's loads in a sample.
#[derive(Serialize, Deserialize)]
pub struct MeasureLoads(pub Sample);

impl MapTask for MeasureLoads {
    type Partial = Loads;

    fn map(&self, context: &NodeContext) -> Result<Loads, Error> {
        Ok(Loads::of_node(context.linked()?, &self.0))
    }
}
