//! How much of the run was first calls, and where they fell. No line is blamed for them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::costs::Part;
use super::working::WorkingTime;
use crate::finding::{Finding, FindingKind, Gravity};
use crate::link::{MapTask, NodeContext};
use crate::model::{Nanos, merge_spans, words};
use crate::{MapReduce, Profile};

pub const WARM_UP: FindingKind = FindingKind {
    code: "warm_up",
    title: "Warm-up",
    meaning: "Much of the work was the first calls of tasks, which load or compile their code.",
    gravity: Gravity::Costly,
    find: |profile| Vec::from_iter(profile.fold::<WarmUps>().clone()),
};

/// The warm-up of one node.
#[derive(Serialize, Deserialize)]
pub struct WarmUp {
    /// All of it, and the part in which some task had some.
    whole: Nanos,
    in_tasks: Nanos,
    /// Each task that had some, in words, the longest first.
    tasks: Vec<String>,
}

/// Asks a node for its warm-up in the working time.
#[derive(Serialize, Deserialize)]
pub struct WarmUps(Option<WorkingTime>);

impl MapTask for WarmUps {
    type Partial = Option<WarmUp>;

    fn map(&self, context: &NodeContext) -> Option<WarmUp> {
        let (run, working, costs) = (context.run(), self.0?, context.run().costs()?);
        let mut spans: Vec<_> =
            costs.warm_ups.iter().map(|cold| cold.2.clip(working.span)).collect();
        merge_spans(&mut spans);
        let cost = spans.iter().map(|span| span.len()).sum::<Nanos>();
        let mut longest = BTreeMap::<_, (Nanos, u32)>::new();
        for &(_, launch, span) in &costs.warm_ups {
            let known = longest.entry(costs.launches[launch as usize].task).or_default();
            *known = (*known).max((run.window.overlap(span), launch));
        }
        let mut longest: Vec<_> =
            longest.into_iter().filter_map(|(task, worst)| Some((task?, worst))).collect();
        longest.sort_by_key(|&(_, (time, _))| -time);
        let describe = |&(task, (time, launch)): &(u32, (Nanos, u32))| {
            let (name, line) = (run.task_name(task, None), costs.line(launch));
            let place = line.origin.map(|_| format!(" at {}", line.name)).unwrap_or_default();
            format!("{} ({time}{place})", name.rsplit("::").next().unwrap_or_default())
        };
        Some(WarmUp {
            whole: costs.wall[Part::WarmUp],
            in_tasks: cost,
            tasks: longest.iter().map(describe).collect(),
        })
    }
}

impl MapReduce for WarmUps {
    type Merged = Option<Finding>;

    fn new(profile: &Profile) -> Self {
        Self(profile.working())
    }

    fn merge(&self, _: &Profile, answers: Vec<Self::Partial>) -> Option<Finding> {
        finding(self.0?, answers.into_iter().flatten().max_by_key(|node| node.whole)?)
    }
}

fn finding(
    working: WorkingTime,
    WarmUp { whole, in_tasks: cost, tasks }: WarmUp,
) -> Option<Finding> {
    let outside = whole - cost;
    let more = match working.is_worth(outside) {
        true => format!(" First uses of Legate itself took {outside} more."),
        false => String::new(),
    };
    working.is_worth(cost).then(|| Finding {
        count: tasks.len() as u64,
        cost: Some(cost),
        span: Some(working.span),
        message: format!(
            "First calls took {cost} of the {} of work, to load or compile their code: {}.{more}",
            working.span.len(),
            words::some_of(tasks.into_iter(), 2, ", "),
        ),
        advice: Some("It is paid once a run, so judge speed from a longer run, or leave its start out with `--start-trim`.".into()),
        ..Finding::default()
    })
}
