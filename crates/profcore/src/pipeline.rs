//! The whole pipeline, from files that have been read to findings.
//!
//! A node's log may have to be fetched from disk or opened on a worker, so the measurements that
//! every report needs are made in only two passes over the nodes. The first needs nothing but the
//! node. The second needs results of the first: the work, each memory's peak, and the
//! messages that the nodes sent each other. A few nodes then get a third, which explains idle time.

use serde::{Deserialize, Serialize};

use crate::Profile;
use crate::analysis::ending;
use crate::analysis::hang;
use crate::analysis::memory::cached::{Cached, NodeCache};
use crate::analysis::memory::leak::{self, Growth, LeakInputs, Peaks};
use crate::analysis::memory::logged_arrays;
use crate::analysis::memory::occupancy::{self, NodeBytes};
use crate::analysis::memory::out_of_memory;
use crate::analysis::memory::uses::{RemoteUses, Uses};
use crate::analysis::time::busy::{BusyIntervals, MachineBusy, NodeBusy};
use crate::analysis::time::channels::{Carried, Traffic};
use crate::analysis::time::idle::{Idle, loads::Loads, sample::Sample};
use crate::analysis::time::lines::{self, LineCost};
use crate::analysis::time::periods::Periods;
use crate::analysis::time::steps::slow::{self, LongSteps, SlowStep};
use crate::analysis::time::steps::{self, RunSteps, StepTimes};
use crate::analysis::time::tasks::{self, TaskTotal};
use crate::analysis::time::wall_time::NodeTime;
use crate::analysis::time::warm_up::WarmUp;
use crate::analysis::time::work_span::{TaskLoad, WorkSpan};
use crate::analysis::time::{cores, costs, task_medians};
use crate::finding::Finding;
use crate::legate::arrays;
use crate::link::{self, Checks, Inputs, MapTask, NodeChecks, NodeContext, Outbox, Shuffled};
use crate::model::{Cache, Ending, Error, in_parallel};
use crate::rules::edits::{Answer, Answers, Edit};
use crate::rules::{self, CauseCost};
use crate::storage::{BlobRef, LoadContext};

/// All that a report is made from.
pub struct Report {
    /// The run and its measurements.
    pub profile: Profile,
    /// What the rules found: the gravest first, and those with a cost last, the costliest first.
    pub findings: Vec<Finding>,
    causes: Vec<CauseCost>,
}

impl Report {
    /// Judges the run again with the help of its source. `ask` gets the lines for which a finding has
    /// an edit, each as its whole `path:line`, and answers for those whose source is at hand.
    pub fn read_source<E>(
        &mut self,
        ask: impl FnOnce(Vec<(Edit, &str)>) -> Result<Vec<Option<Answer>>, E>,
    ) -> Result<(), E> {
        let wanted = rules::wanted_edits(&self.causes);
        if !wanted.is_empty() {
            let strings = &self.profile.run.strings;
            let given = ask(wanted.iter().map(|&(edit, line)| (edit, &strings[line])).collect())?;
            let answers = wanted.into_iter().zip(given).filter_map(|(key, it)| Some((key, it?)));
            self.findings = rules::check(&self.profile, &self.causes, &answers.collect());
        }
        Ok(())
    }
}

/// Links, measures and judges the files that [`crate::import`] has read into `inputs`.
pub fn run(inputs: Inputs, options: &link::Options, load: &LoadContext) -> Result<Report, Error> {
    let mut run = link::link(inputs, options, load)?;
    if let Some((first, last)) = options.steps {
        let span = steps::span_of_chosen(&run, first, last)?;
        run = run.narrowed_to(span)?;
    }

    let mut first = FirstResults::default();
    run.nodes.map_reduce(&FirstPass, |_, node| first.push(node))?;
    let checks = Checks::new(&run, first.checks);
    let loads: Vec<_> = first.load.into_iter().flatten().collect();
    let steps = RunSteps::new(&Vec::from_iter(first.steps.into_iter().flatten()), run.window);
    let work_span = WorkSpan::new(&loads, steps.as_ref(), checks.has_all_work);
    let (occupancy, instance_count) = occupancy::reduce(&run, first.live_bytes)?;

    let cores = cores::groups(&run, work_span);
    let is_host_busy = cores.iter().any(|group| group.is_host_busy());

    let pass = SecondPass {
        work_span,
        long_steps: steps
            .as_ref()
            .map(|steps| LongSteps::new(steps, is_host_busy))
            .unwrap_or_default(),
        sample: work_span.map(|work| Sample::typical(&run, work, steps.as_ref())),
        periods: Periods::new(run.window.span, steps.as_ref()),
        cores: cores.clone(),
        peaks: occupancy.map(|memory| memory.live.peak),
        is_complete: checks.complete,
        busy_intervals: run.nodes.shuffle(&first.busy_intervals),
        carried: run.nodes.shuffle(&first.carried),
        remote_uses: run.nodes.shuffle(&first.remote_uses),
    };
    let (mut second, mut lines) = (SecondResults::default(), lines::Merged::new());
    let mut sampled = Loads::default();
    run.nodes.map_reduce(&pass, |_, (node, its_lines, its_loads)| {
        sampled.add(its_loads);
        second.push(node);
        lines::merge(&mut lines, its_lines);
    })?;
    let cached = Cached::new(&run, &occupancy, second.cached)?;
    let node_times: Vec<_> = second.time.into_iter().flatten().collect();
    let slow_steps = slow::reduce(second.slow_steps);
    let sample = pass.sample.map(|sample| sample.with_slow(steps.as_ref(), &slow_steps));
    let idle = sample.map(|sample| Idle::of_sample(&run, sample, sampled)).transpose()?;
    let threads = hang::find(&run);
    let ending = ending::judge(&run, &checks, threads.hang.is_some());
    let leak_inputs = LeakInputs {
        run: &run,
        occupancy: &occupancy,
        cached: &cached,
        node_times: &node_times,
        steps: steps.as_ref(),
        is_complete: checks.complete,
        has_ended: ending.ending == Ending::Finished,
    };
    let profile = Profile {
        ending,
        growth: leak::reduce(&leak_inputs, second.growth)?,
        diagnoses: out_of_memory::diagnose(&run),
        warm_up: WarmUp::mean(second.warm_up.into_iter().flatten().collect()),
        idle: idle.flatten(),
        slow_steps,
        busy: MachineBusy::new(&run, second.busy),
        traffic: Traffic::new(second.traffic),
        task_totals: tasks::reduce(second.task_totals),
        lines: lines::in_order(lines),
        task_times: second.task_times.into_iter().flatten().collect(),
        remote_uses: pass.remote_uses,
        busy_intervals: pass.busy_intervals,
        threads,
        cache: Cache::default(),
        run,
        checks,
        occupancy,
        instance_count,
        cached,
        loads,
        cores,
        steps,
        work_span,
        node_times,
    };

    let causes: Vec<_> = second.causes.into_iter().flatten().collect();
    let findings = rules::check(&profile, &causes, &Answers::new());
    Ok(Report { profile, findings, causes })
}

/// Declares what a pass gives for one node, and a struct with a list of each field for all nodes.
macro_rules! node_results {
    ($one:ident, $all:ident { $($field:ident: $type:ty,)+ }) => {
        #[derive(Serialize, Deserialize)]
        pub(crate) struct $one {
            $($field: $type,)+
        }

        #[derive(Default)]
        struct $all {
            $($field: Vec<$type>,)+
        }

        impl $all {
            fn push(&mut self, node: $one) {
                $(self.$field.push(node.$field);)+
            }
        }
    };
}

/// Measures what needs no other node, and sends others what this node's log says of them.
#[derive(Serialize, Deserialize)]
pub(crate) struct FirstPass;

node_results! {
    FirstResult, FirstResults {
        checks: NodeChecks,
        load: Option<TaskLoad>,
        steps: Option<StepTimes>,
        live_bytes: NodeBytes,
        busy_intervals: Outbox<BusyIntervals>,
        carried: Outbox<Carried>,
        remote_uses: Outbox<RemoteUses>,
    }
}

impl MapTask for FirstPass {
    type Partial = FirstResult;

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let node = context.linked()?;
        // Several of the threads below need this, and each would compute it for itself.
        node.program();
        in_parallel! {
            let checks = NodeChecks::new(node);
            let busy_intervals = context.send(BusyIntervals::logged_by(node));
            let carried = context.send(Carried::logged_by(node));
            let load = TaskLoad::new(node);
            let steps = StepTimes::new(node);
            let remote_uses = context.send(RemoteUses::of(node));
            let live_bytes = occupancy::of_node(context);
        }
        Ok(FirstResult {
            checks,
            load,
            steps,
            live_bytes: live_bytes?,
            busy_intervals: busy_intervals?,
            carried: carried?,
            remote_uses: remote_uses?,
        })
    }
}

/// Measures the rest, and finds the causes of lost time, which needs each launch.
#[derive(Serialize, Deserialize)]
pub(crate) struct SecondPass {
    work_span: Option<WorkSpan>,
    sample: Option<Sample>,
    long_steps: LongSteps,
    periods: Periods,
    cores: Vec<cores::CoreGroup>,
    peaks: Peaks,
    is_complete: bool,
    busy_intervals: Shuffled<BusyIntervals>,
    carried: Shuffled<Carried>,
    remote_uses: Shuffled<RemoteUses>,
}

node_results! {
    SecondResult, SecondResults {
        busy: NodeBusy,
        traffic: Traffic,
        task_totals: Vec<TaskTotal>,
        cached: Option<NodeCache>,
        growth: Vec<Growth>,
        time: Option<NodeTime>,
        warm_up: Option<WarmUp>,
        slow_steps: Vec<SlowStep>,
        task_times: Option<BlobRef>,
        causes: Vec<CauseCost>,
    }
}

impl MapTask for SecondPass {
    /// The lines and the loads take the most room, so they are merged as they arrive.
    type Partial = (SecondResult, Vec<LineCost>, Loads);

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let (node, uses) = (context.linked()?, Uses::new(context, self.remote_uses)?);
        node.program();
        in_parallel! {
            let costs = costs::of(node);
            let growth = leak::of_node(uses, &self.peaks, self.is_complete);
            let busy = BusyIntervals::owned_by(context, self.busy_intervals)
                .map(|intervals| intervals.totals(self.work_span));
            let traffic = Traffic::owned_by(context, self.carried);
            let task_totals = tasks::totals_of(node);
            let loads = self.sample.as_ref().map(|sample| Loads::of_node(node, sample));
        }
        let arrays = arrays::of(node);
        let logged = || logged_arrays::of(node).map(|logged| &logged.launch_bytes[..]);
        let bytes = arrays.map(|arrays| &arrays.launch_bytes[..]).or_else(logged);
        in_parallel! {
            let cached = arrays.map(|arrays| NodeCache::new(context, arrays));
            let time = costs.map(|costs| NodeTime::new(node, costs, self.work_span));
            let warm_up = costs.map(|costs| WarmUp::new(node, costs));
            let slow_steps = costs.map(|costs| self.long_steps.explain(node, costs));
            let lines = costs.map(|costs| {
                lines::of_node(node, costs, bytes.unwrap_or_default(), self.work_span, &self.periods)
            });
            let causes = (costs.filter(|_| self.is_complete || self.work_span.is_some()))
                .map(|costs| rules::attribute(node, costs, self.work_span, &self.cores));
        }
        let result = SecondResult {
            busy: busy?,
            traffic: traffic?,
            task_totals,
            cached: cached.transpose()?,
            growth,
            time,
            warm_up,
            slow_steps: slow_steps.unwrap_or_default(),
            task_times: costs.map(|costs| task_medians::store(costs, context.blobs)).transpose()?,
            causes: causes.unwrap_or_default(),
        };
        Ok((result, lines.unwrap_or_default(), loads.unwrap_or_default()))
    }
}
