use crate::Profile;
use crate::analysis::time::work_span;
use crate::finding::Finding;
use crate::model::statistics::{Middle, median};
use crate::model::{Nanos, NodeId, Percent, Span, parameters, words};
use crate::rules::causes::{imbalance, serial_task};
use crate::rules::{Check, Highlight, Severity, rule, terms};

rule! {
    /// One node ran tasks for much longer than the median node.
    ///
    /// ## Why it matters
    /// The other nodes wait for the slowest one. The cost is its lead over the average node.
    ///
    /// ## Example
    /// Here a task's work grows with each number, so the last node gets most of it.
    ///
    /// ```python
    /// numbers = np.arange(1, 24_001)
    /// count_divisors(cn.array(numbers), counts)
    /// ```
    ///
    /// ## Fix
    /// ```python
    /// numbers = np.random.default_rng(0).permutation(np.arange(1, 24_001))
    /// ```
    code: "straggler",
    title: "Straggler",
    severity: Severity::Performance,
    parameters: &[parameters, work_span::parameters],
    highlight: Highlight { one_node: true, ..Highlight::items(&["task", "gpu_task"]) },
    check: Check::Run(|profile, earlier| Vec::from_iter(check(profile, earlier))),
}

parameters! {
    /// A node lags if its tasks take this much longer than the median node's. Pieces of an array
    /// that differ a little in size stay below that.
    min_lag_of_median: Percent = Percent(50),
    /// The lag must also be this much of the work, or the other nodes hardly wait for it.
    min_lag_of_work: Percent = Percent(25),
    /// A shorter lag may be one node's warm-up.
    min_lag: Nanos = Nanos::millis(200),
}

/// How long one node ran tasks in the work.
struct Load {
    node: NodeId,
    time: Nanos,
}

fn check(profile: &Profile, earlier: &[Finding]) -> Option<Finding> {
    // In plain Legion these have counted the same wait, and they name its task.
    let is_explained =
        |found: &Finding| [imbalance::RULE.code, serial_task::RULE.code].contains(&found.code);
    if !profile.run.is_legate && earlier.iter().any(is_explained) {
        return None;
    }
    let nodes = profile.node_times.iter();
    let loads: Vec<_> =
        nodes.map(|one| Load { node: one.node, time: one.task_time_in_work }).collect();
    compare(&loads, profile.work_span?.span, terms::process(&profile.run))
}

fn compare(loads: &[Load], work: Span, noun: &str) -> Option<Finding> {
    let process = words::capitalized(noun);
    let mut times: Vec<_> = loads.iter().map(|load| load.time).collect();
    let median = median(&mut times, Middle::Lower)?;
    let min_lag = (PARAMETERS.min_lag)
        .max(PARAMETERS.min_lag_of_median.of(median))
        .max(PARAMETERS.min_lag_of_work.of(work.len()));
    let lagging = loads.iter().filter(|load| load.time - median >= min_lag);
    let worst = lagging.clone().max_by_key(|load| load.time)?;
    let nodes: Vec<NodeId> = lagging.map(|load| load.node).collect();
    let others = match nodes.len() {
        1 => String::new(),
        _ => format!(" {process}s {} all lag.", words::node_ranges(&nodes)),
    };
    let mean = times.into_iter().sum::<Nanos>() / loads.len() as i64;
    // Its tasks ran on several processors at once if they took longer than the work did.
    let processors = (worst.time.share_of(work.len()).ceil() as i64).max(1);
    Some(Finding {
        span: Some(work),
        node: Some(worst.node),
        count: nodes.len() as u64,
        cost: Some((worst.time - mean) / processors),
        advice: Some(
            "Spread the work evenly; `profview statistics --by node` shows which tasks differ."
                .into(),
        ),
        title: format!(
            "{process} {} has {} more work than the median one",
            worst.node,
            worst.time - median
        ),
        message: format!(
            "{process} {} ran tasks for {}, against {median} on the median {noun}.{others}",
            worst.node, worst.time,
        ),
        ..Finding::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lagging(seconds: &[i64]) -> Option<(Option<NodeId>, u64)> {
        let load = |(node, &time)| Load { node: NodeId(node), time: Nanos::seconds(time) };
        let loads: Vec<_> = (0..).zip(seconds).map(load).collect();
        compare(&loads, Span::new(Nanos::ZERO, Nanos::seconds(10)), "node")
            .map(|found| (found.node, found.count))
    }

    #[test]
    fn the_slowest_of_the_nodes_that_lag_is_named() {
        assert_eq!(lagging(&[4, 9, 4, 10, 4]), Some((Some(NodeId(3)), 2)));
    }

    #[test]
    fn a_lag_that_is_small_beside_the_run_is_none() {
        assert_eq!(lagging(&[1, 1, 3]), None);
        assert_eq!(lagging(&[8, 8, 10]), None);
    }
}
