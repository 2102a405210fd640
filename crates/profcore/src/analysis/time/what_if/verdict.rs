//! Decides whether a replay deserves a figure, and says why where it does not.
//!
//! Tasks, mapper calls and the program's own code take about as long in a rerun as they did. The
//! runtime's short steps and the wake-ups between them do not: they batch when the runtime falls
//! behind, and vary with the load on the host. So a figure that mostly consists of those is withheld.

use std::collections::BTreeMap;

use super::change::{Change, Without};
use super::names;
use super::sample::Sample;
use crate::Profile;
use crate::analysis::time::replay::{self, Conditions, Doing, Graph, Replayed, simulate};
use crate::link::{AllNodes, terms};
use crate::model::{Error, Nanos, Percent, words};

/// There is no figure if the unchanged replay misses the log by more. A change that moves the
/// time by less needs no further checks, since "about the same" is then right either way.
const MAX_ERROR: Percent = Percent(10);
/// There is no figure if the runtime's steps and wake-ups are more of the predicted time.
const MAX_RUNTIME_SHARE: Percent = Percent(50);
/// With shorter tasks on average, the time that is left without the runtime is not predicted.
const MIN_TASK_TIME: Nanos = Nanos::millis(1);

/// Why these logs cannot be replayed at all.
pub fn missing_records(profile: &Profile) -> Option<String> {
    let run = &profile.run;
    let (loaded, expected) = (run.node_ranges.len(), run.nodes_expected as usize);
    Some(if loaded == 0 {
        "A replay needs Legion's profile, and these logs have none.".into()
    } else if !run.records_events {
        "These logs have no event graph. Legion logs it from format 1007 (release 24.09) on.".into()
    } else if loaded < expected {
        format!(
            "A replay needs the log of every {}, since each waits for the others. Only {loaded} \
             of {expected} were read.",
            terms::process(run)
        )
    } else if !profile.checks.complete {
        "The logs are cut short, so the event graph has holes. Profile a run that finishes.".into()
    } else if !run.log_metadata.iter().any(|log| log.has_graph) {
        "The event graph was not logged. Run again without -lg:prof_no_critical_paths.".into()
    } else {
        return None;
    })
}

/// What a change would do.
#[derive(Default)]
pub struct Prediction {
    pub change: Option<Change>,
    /// The time after it over the time before.
    pub ratio: Option<f64>,
    /// What would then be most of the critical path, with its share.
    pub limit: Option<(String, f64)>,
    pub assumes: Vec<String>,
    /// Why there is no ratio.
    pub reason: Option<String>,
}

impl Prediction {
    pub fn refused(change: Option<Change>, reason: String) -> Self {
        Self { change, reason: Some(reason), ..Self::default() }
    }
}

/// A graph with the time that it takes as it was logged.
pub struct Unchanged {
    pub sample: Sample,
    pub graph: Graph,
    time: Nanos,
}

const CYCLE: &str = "The event graph has a cycle: some work waits for its own result. A log is \
                     damaged, or the logs' clocks disagree by more than their messages show.";

impl Unchanged {
    /// The replay of a sample, or why it has none.
    pub fn new(profile: &Profile, sample: Sample) -> Result<Result<Self, String>, Error> {
        let graph = AllNodes::with_all(&profile.run, |nodes| replay::graph(nodes, sample.stretch))?;
        Ok(match simulate(&graph, &Conditions::as_logged(&graph)) {
            None => Err(CYCLE.into()),
            Some(_) if graph.logged_time() <= Nanos::ZERO => {
                Err("No task finishes in the chosen time, so there is nothing to replay.".into())
            }
            Some(Replayed { time, .. }) => Ok(Self { sample, graph, time }),
        })
    }

    /// How much longer than the log it takes, as a share.
    pub fn error(&self) -> f64 {
        self.time.share_of(self.graph.logged_time()) - 1.0
    }

    /// Why it is too far from the log to predict from.
    pub fn misses(&self) -> Option<String> {
        (self.error().abs() > MAX_ERROR.fraction()).then(|| {
            let cause = match self.error() < 0.0 {
                true => "The run waited for something that Legion does not log, such as another \
                         thread of the program's, or MPI",
                false => "The log's order of events contradicts its times",
            };
            format!(
                "Replayed with no change, {} of the run takes {}, which is off by more than {}. {cause}.",
                self.graph.logged_time(),
                self.time,
                MAX_ERROR,
            )
        })
    }

    pub fn predict(&self, profile: &Profile, change: &Change) -> Prediction {
        match self.replay(profile, change) {
            Ok(replayed) => Prediction {
                change: Some(change.clone()),
                ratio: Some(replayed.time.share_of(self.time)),
                limit: self.limit(profile, &replayed),
                assumes: change.assumptions(profile.run.is_legate),
                reason: None,
            },
            Err(reason) => Prediction::refused(Some(change.clone()), reason),
        }
    }

    fn replay(&self, profile: &Profile, change: &Change) -> Result<Replayed, String> {
        if let Some(reason) = self.misses().or_else(|| self.cannot_express(profile, change)) {
            return Err(reason);
        }
        let replayed =
            simulate(&self.graph, &change.conditions(profile, &self.graph)).ok_or(CYCLE)?;
        let is_large = replayed.time.distance(self.time) > MAX_ERROR.of(self.time);
        match self.predicts_badly(profile, change, &replayed).filter(|_| is_large) {
            Some(reason) => Err(reason),
            None => Ok(replayed),
        }
    }

    /// Why the graph has nothing that the change could act on.
    fn cannot_express(&self, profile: &Profile, change: &Change) -> Option<String> {
        if let Some(name) = change.absent_name(profile, &self.graph) {
            let part = if self.sample.steps.is_some() { "steps" } else { "work" };
            return Some(format!(
                "Nothing of {name} ran in the measured {part}, so making it faster \
                 changes nothing there."
            ));
        }
        let is_split =
            |it: &replay::Account| it.is_per_processor && matches!(it.doing, Doing::Task(..));
        let needs_split = profile.run.is_legate && change.processors.is_some();
        (needs_split && !self.graph.accounts.iter().any(is_split)).then(|| {
            "Legate split no launch over several processors here, so the log does not show which \
             launches it could split. Profile a run on two or more, with arrays that fill them."
                .into()
        })
    }

    fn predicts_badly(
        &self,
        profile: &Profile,
        change: &Change,
        replayed: &Replayed,
    ) -> Option<String> {
        let accounts = self.graph.accounts.iter().zip(&replayed.by_account);
        let in_runtime = accounts.filter(|it| it.0.doing == Doing::Runtime).map(|it| *it.1);
        let share = (replayed.latency + in_runtime.sum()).share_of(replayed.time);
        let overhead = terms::overhead(&profile.run);
        if share > MAX_RUNTIME_SHARE.fraction() {
            return Some(format!(
                "{overhead} would then be {} of the time, and that varies too much from run to run \
                 to predict. Larger tasks or a trace would make it less.",
                words::whole_percent(share)
            ));
        }
        let mean = self.graph.mean_task_time;
        (change.lacks(Without::Runtime) && mean < MIN_TASK_TIME).then(|| {
            format!(
                "The tasks take {mean} on average. {overhead} is much of such a run, and a replay \
                 cannot tell how much of it a trace or larger tasks would leave."
            )
        })
    }

    /// What most of the critical path of a replay is, with its share.
    fn limit(&self, profile: &Profile, replayed: &Replayed) -> Option<(String, f64)> {
        let runtime = names::describe(profile, &Doing::Runtime.into());
        let mut totals = BTreeMap::from([(runtime, replayed.latency)]);
        for (account, &time) in self.graph.accounts.iter().zip(&replayed.by_account) {
            *totals.entry(names::describe(profile, account)).or_default() += time;
        }
        let (name, time) = totals.into_iter().max_by_key(|&(_, time)| time)?;
        Some((name, time.share_of(replayed.time)))
    }
}
