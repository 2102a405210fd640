//! Tells from a plain profile whether a node's threads had to wait for cores.
//!
//! A profile has wall times only, so a task that lost its core looks like a slow task. But when work
//! becomes ready for an idle processor, that processor's thread has to wake up. With a free core this
//! takes 5 to 40 µs, whatever the program does. Without one it often takes some milliseconds, until
//! the kernel next switches threads.
//!
//! A job's own threads can keep each other waiting too, and do so alike in each run. So the sign of a
//! busy host is delays at those wake-ups at which the fewest of the node's other processors ran.

use serde::{Deserialize, Serialize};

use super::idle::sample::{Sample, touches};
use crate::Profile;
use crate::analysis::TableKind;
use crate::link::{LinkedNode, MapTask, NodeContext, WorkKind};
use crate::model::{Error, Nanos, NodeId, Span};
use crate::table::{Built, Table};

/// So many wake-ups are enough for some to meet a busy core, if the host has one.
const MIN_SAMPLE: usize = 50;
/// No thread that finds a free core takes so long on average to wake up.
const MAX_FREE_DELAY: Nanos = Nanos(50_000);
/// Each time that the mean delay grows by this, other programs can take as long as the job itself.
/// The delay depends on the kernel's time slices, so this is the least that was measured.
const DELAY_PER_RIVAL: Nanos = Nanos(200_000);

pub const WAKE_UPS: TableKind = TableKind::whole(
    "wake_ups",
    "How long a node's idle processors took to start work that became ready, during the work or a sample of it.",
    table,
);

/// The wake-ups of one node.
#[derive(Serialize, Deserialize)]
pub struct WakeUps {
    node: NodeId,
    count: usize,
    mean: Nanos,
    /// The mean of those at which the fewest other processors ran.
    least_busy_mean: Nanos,
}

impl WakeUps {
    /// From the number of processors that ran at each wake-up, and its delay.
    fn new(node: NodeId, mut all: Vec<(usize, Nanos)>) -> Option<Self> {
        all.sort_unstable();
        let &(most_running, _) = all.get(MIN_SAMPLE - 1).or(all.last())?;
        let least_busy = &all[..all.partition_point(|it| it.0 <= most_running)];
        let mean =
            |some: &[(usize, Nanos)]| some.iter().map(|it| it.1).sum::<Nanos>() / some.len() as i64;
        Some(Self { node, count: all.len(), mean: mean(&all), least_busy_mean: mean(least_busy) })
    }

    fn max_slowdown(&self) -> f64 {
        match self.least_busy_mean > MAX_FREE_DELAY {
            true => 1.0 + self.mean.share_of(DELAY_PER_RIVAL),
            false => 1.0,
        }
    }
}

fn of_node(node: &LinkedNode, spans: &[Span]) -> Option<WakeUps> {
    let (mut runs, mut starts, mut stops) = (Vec::new(), Vec::new(), Vec::new());
    for work in node.local.work() {
        let ready_to_stop =
            Span::between(work.times.ready.or(work.times.start()), work.times.stop());
        if work.kind == WorkKind::ExternalThread
            || !ready_to_stop.is_some_and(|it| touches(spans, it))
        {
            continue;
        }
        if let (Some(processor), Some(ran)) = (work.processor, work.times.span) {
            runs.push((processor, ran, work.times.ready));
        }
        for running in work.running() {
            starts.push(running.start);
            stops.push(running.stop);
        }
    }
    runs.sort_unstable_by_key(|&(processor, ran, _)| (processor, ran.start));
    starts.sort_unstable();
    stops.sort_unstable();
    let until = |times: &[Nanos], time: Nanos| times.partition_point(|&it| it <= time);

    let mut all = Vec::new();
    for own in runs.chunk_by(|a, b| a.0 == b.0) {
        let mut idle_from = Nanos::MIN;
        for &(_, ran, ready) in own {
            if let Some(ready) = ready.filter(|&at| idle_from < at && touches(spans, Span::at(at)))
            {
                all.push((until(&starts, ready) - until(&stops, ready), ran.start - ready));
            }
            idle_from = idle_from.max(ran.stop);
        }
    }
    WakeUps::new(node.local.id, all)
}

/// Measures a node's wake-ups during some spans.
#[derive(Serialize, Deserialize)]
pub struct MeasureWakeUps(Vec<Span>);

impl MapTask for MeasureWakeUps {
    type Partial = Option<WakeUps>;

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        Ok(of_node(context.linked()?, &self.0))
    }
}

fn table(profile: &Profile) -> Built {
    let tasks = profile.loads.iter().filter_map(|load| load.span).reduce(Span::hull);
    let mut rows = Vec::new();
    let sample = |work| Sample::typical(&profile.run, work, profile.steps.as_ref()).spans;
    if let Some(spans) = profile.work_span.map(sample).or(tasks.map(|span| vec![span])) {
        profile.run.nodes.map_reduce(&MeasureWakeUps(spans), |_, row| rows.extend(row))?;
    }
    rows.sort_by_key(|row| row.node);
    Table::<&WakeUps>::new()
        .column("node", "The node", |row| row.node)
        .column("count", "How often work became ready for an idle processor", |row| row.count)
        .column("mean_ns", "The mean delay until it started", |row| row.mean)
        .column(
            "least_busy_mean_ns",
            "The same where the fewest of the node's processors ran. Over 50 µs, cores were lacking",
            |row| row.least_busy_mean,
        )
        .column(
            "max_slowdown",
            "About how many times as long that lack may have made the work take, at most",
            |row| row.max_slowdown(),
        )
        .build(&rows)
}
