//! Finds records that refer to something unlogged, and times that contradict each other.
//!
//! Each node checks its own records ([`NodeChecks`]) and counts what it finds, with a few examples.
//! [`Checks`] merges the counts into one diagnostic for each code. Records outside the window are
//! skipped.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::link::{End, LinkedNode, Role, Run};
use crate::model::{Bytes, Code, Diagnostic, EventId, Nanos, NodeId, Percent, Tally, words};
use crate::storage::records::{TransferKind, Usage};

/// No memory holds this much (64 PiB), so a larger size is garbage.
const IMPLAUSIBLE_BYTES: Bytes = Bytes(1 << 56);

/// An unfinished log may lack this share of its tasks or launches, such as the last few, and still
/// show the work as it was.
const MAX_MISSING_WORK: Percent = Percent(5);

/// How the times of the messages from one node to another compare.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Skew {
    pub sender: NodeId,
    pub receiver: NodeId,
    pub messages: u64,
    /// How many were received before they were sent, by the two nodes' clocks.
    pub early: u64,
    /// The shortest time from sending to receipt. It is negative if any were early.
    pub min_latency: Nanos,
}

/// How often each kind of problem was found. `path` is the log that is being checked.
#[derive(Default, Serialize, Deserialize)]
struct DiagnosticCounts {
    path: String,
    tallies: BTreeMap<Code, Tally>,
    /// How many of the unresolved copies are so only because a node is not loaded.
    copies_elsewhere: u64,
    skew: Vec<Skew>,
}

impl DiagnosticCounts {
    fn new(node: &LinkedNode) -> Self {
        Self { path: node.local.path().into(), ..Self::default() }
    }

    #[inline(always)]
    fn note(&mut self, found: bool, code: Code, example: impl Display) {
        if found {
            self.add(code, &example);
        }
    }

    #[cold]
    fn add(&mut self, code: Code, example: &dyn Display) {
        self.tallies.entry(code).or_default().add(Some(&self.path), example);
    }

    fn merge(&mut self, other: Self) {
        for (code, tally) in other.tallies {
            self.tallies.entry(code).or_default().merge(tally);
        }
        self.copies_elsewhere += other.copies_elsewhere;
        self.skew.extend(other.skew);
    }
}

/// What one pass over a run's records shows.
#[derive(Debug)]
pub struct Checks {
    pub diagnostics: Vec<Diagnostic>,
    /// For each pair of nodes, how their messages' times compare.
    pub skew: Vec<Skew>,
    /// The instances that were still alive when their log ended, each with the first node that
    /// mentions it.
    pub unfinished: Vec<(NodeId, EventId)>,
    /// False on evidence that records are missing.
    pub complete: bool,
    /// Whether every node's log has all the work up to its end, so that speed can be judged.
    pub has_all_work: bool,
}

/// What one node's records show.
#[derive(Serialize, Deserialize)]
pub struct NodeChecks {
    records: DiagnosticCounts,
    instances: DiagnosticCounts,
    unfinished: Vec<EventId>,
    /// The instances that its tasks use, and that have no timeline.
    unlogged: Vec<EventId>,
    /// Whether its log is unfinished, but has the work up to its end.
    is_cut_evenly: bool,
}

impl NodeChecks {
    pub fn new(node: &LinkedNode) -> Self {
        let mut records = DiagnosticCounts::new(node);
        check_work(node, &mut records);
        check_calls(node, &mut records);
        let unfinished = node.unfinished();
        check_transfers(node, &FxHashSet::from_iter(&unfinished), &mut records);
        let unlogged = check_usage(node, &mut records);
        let is_cut_evenly = node.local.log.is_cut_short() && has_work_to_its_end(node);
        Self { records, instances: check_instances(node), unfinished, unlogged, is_cut_evenly }
    }
}

impl Checks {
    pub fn new(run: &Run, nodes: Vec<NodeChecks>) -> Self {
        let [mut counts, mut instances]: [DiagnosticCounts; 2] = Default::default();
        let (mut unfinished, mut seen) = (Vec::new(), FxHashSet::default());
        for (node, log) in nodes.iter().zip(&run.log_metadata) {
            instances.path.clone_from(&log.file.path);
            for &uid in node.unfinished.iter().filter(|&&uid| seen.insert(uid)) {
                instances.add(Code::LiveInstances, &uid);
                unfinished.push((log.node, uid));
            }
        }
        let are_cut_evenly = nodes.len() == run.nodes_expected as usize
            && !nodes.is_empty()
            && nodes.iter().all(|node| node.is_cut_evenly);
        for mut node in nodes {
            // An unfinished instance has no timeline either, and has been counted above.
            for uid in node.unlogged {
                node.records.note(!seen.contains(&uid), Code::UnresolvedUse, uid);
            }
            counts.merge(node.records);
            instances.merge(node.instances);
        }
        counts.merge(instances);
        counts.merge(check_instances(&run.texts));
        let worst_skew = count_early_messages(run, &mut counts);
        let DiagnosticCounts { tallies, copies_elsewhere, skew, .. } = counts;
        let complete = unfinished.is_empty() && !run.lacks_logs;
        let report = |(code, tally): (Code, Tally)| {
            tally.report(code, |n| describe(complete, code, n, copies_elsewhere, worst_skew))
        };
        let diagnostics = tallies.into_iter().filter_map(report).collect();
        Self { diagnostics, skew, unfinished, complete, has_all_work: complete || are_cut_evenly }
    }
}

/// Whether an unfinished log has nearly every task and every launch up to its last task.
///
/// Each of Legion's threads has a buffer of its own. If they are written only when memory is short,
/// the log holds one thread's tasks without another's, and the gaps would pass for idle time. That
/// shows as tasks whose launch is unknown, or as launches with no task where others like them ran.
fn has_work_to_its_end(node: &LinkedNode) -> bool {
    let program = node.program();
    let (mut has_run, mut unknown) = (vec![false; program.launches.len()], 0);
    for task in node.local.tasks() {
        match program.index_of(node, task.op) {
            Some(index) => has_run[index.0 as usize] = true,
            // Only another node's log has the launches that it sends here.
            None => unknown += usize::from(node.nodes_expected == 1),
        }
    }
    let Some(last) = has_run.iter().rposition(|&ran| ran) else { return false };
    let launches = || program.launches[..=last].iter().zip(&has_run);
    let tasks = || launches().filter(|(launch, _)| launch.role == Role::Task);
    let ran = tasks().filter(|(_, ran)| **ran);
    let ran_here: FxHashSet<_> = ran.map(|(launch, _)| (launch.source, launch.task)).collect();
    let ran_lines: FxHashSet<_> = ran_here.iter().map(|&(source, _)| source).collect();
    // A single task's name is logged only with its execution.
    let is_expected = |source, task: Option<u32>| match task {
        Some(_) => ran_here.contains(&(source, task)),
        None => node.nodes_expected == 1 && ran_lines.contains(&source),
    };
    let missing = tasks().filter(|(it, ran)| !**ran && is_expected(it.source, it.task)).count();
    let is_few = |count: usize, of: usize| count as i64 <= MAX_MISSING_WORK.of(of as i64).max(1);
    is_few(missing, tasks().count()) && is_few(unknown, node.local.task_count())
}

/// Counts the messages that seem to arrive before they were sent, and returns by how much at worst.
fn count_early_messages(run: &Run, counts: &mut DiagnosticCounts) -> Nanos {
    counts.skew.sort_by_key(|pair| (pair.sender, pair.receiver));
    let mut early: Vec<_> = counts.skew.iter().filter(|pair| pair.early > 0).collect();
    early.sort_by_key(|pair| pair.min_latency);
    for pair in &early {
        let example = format_args!("node {} to node {}", pair.sender, pair.receiver);
        let file = run.position(pair.receiver).map(|at| run.log_metadata[at].file.path.as_str());
        counts.tallies.entry(Code::ClockSkew).or_default().add_many(pair.early, file, example);
    }
    early.first().map_or(Nanos::ZERO, |pair| -pair.min_latency)
}

/// The first sentence of a diagnostic.
fn describe(
    complete: bool,
    code: Code,
    count: u64,
    copies_elsewhere: u64,
    worst_skew: Nanos,
) -> String {
    const UNLOGGED: &str = "an instance that no loaded file logs";
    let say = |one, many, rest: &str| format!("{} {rest}", words::count(count, one, many));
    match code {
        Code::UnresolvedCopy => {
            let elsewhere = words::number(copies_elsewhere);
            let usually = match complete {
                true => "usually a future's buffer, which some Legion releases do not profile",
                false => "the logs are incomplete",
            };
            let why = match copies_elsewhere {
                0 => usually.to_owned(),
                all if all == count => "its node is not loaded".to_owned(),
                _ => format!("for {elsewhere} its node is not loaded; otherwise {usually}"),
            };
            say("copy names", "copies name", &format!("{UNLOGGED} ({why})"))
        }
        Code::UnresolvedFill => say("fill names", "fills name", UNLOGGED),
        Code::UnresolvedUse => say(
            "instance that tasks use is",
            "instances that tasks use are",
            "logged in no loaded file",
        ),
        Code::LiveInstances => {
            say("instance was", "instances were", "still alive when the log ended")
        }
        Code::DisorderedTimes => {
            say("item has", "items have", "times that are unset or out of order")
        }
        Code::StrayWait => say("wait is", "waits are", "out of order or outside the task"),
        Code::CallAcrossWait => say("call begins or ends", "calls begin or end", "inside a wait"),
        Code::ImplausibleSize => {
            say("item claims", "items claim", &format!("more than {IMPLAUSIBLE_BYTES}"))
        }
        Code::OrphanRecord => {
            say("wait or field belongs", "waits or fields belong", "to no logged task or transfer")
        }
        Code::RepeatedUsage => {
            say("usage record repeats", "usage records repeat", "an earlier one")
        }
        Code::SharedInstanceUid => say("instance shares", "instances share", "a uid with another"),
        Code::GpuTimes => {
            say("GPU task has", "GPU tasks have", "device times that are unset or reversed")
        }
        Code::LateChild => {
            say("task was", "tasks were", "created after the creating task had stopped")
        }
        _ => {
            let rest = format!("to arrive before being sent, by up to {worst_skew}");
            say("message seems", "messages seem", &rest)
        }
    }
}

/// Checks the times of tasks, of their waits and of messages, and that no task was created after
/// its creator had stopped. There can be millions of rows, so one loop does it all.
fn check_work(node: &LinkedNode, counts: &mut DiagnosticCounts) {
    let local = &node.local;
    let creations =
        || local.tasks().filter_map(|task| Some((task.creator?, task.times.create?, task.id)));
    let mut last_creation = FxHashMap::<EventId, Nanos>::default();
    for (creator, time, _) in creations() {
        last_creation.entry(creator).and_modify(|last| *last = time.max(*last)).or_insert(time);
    }
    // The creators that stopped before their last child was made, each with its id and its stop.
    let (mut stopped, mut skew) = (FxHashMap::default(), FxHashMap::default());
    let window = node.window;
    local.each_work(
        #[inline(always)]
        |work| {
            if !window.keeps(work.extent()) {
                return;
            }
            counts.note(work.times.repaired, Code::DisorderedTimes, work.id);
            counts.note(work.bad_device_times, Code::GpuTimes, work.id);
            work.waits.iter().for_each(|wait| counts.note(wait.repaired, Code::StrayWait, work.id));
            if let Some((event, last)) =
                work.fevent.and_then(|own| last_creation.remove_entry(&own))
                && let Some(stop) = work.times.stop().filter(|&stop| stop < last)
            {
                stopped.insert(event, (work.id, stop));
            }
            if let Some(message) =
                work.message().filter(|sent| node.position(sent.sender).is_some())
            {
                let (sender, receiver) = (message.sender, local.id);
                let new = Skew { sender, receiver, messages: 0, early: 0, min_latency: Nanos::MAX };
                let pair = skew.entry(sender).or_insert(new);
                pair.messages += 1;
                pair.early += u64::from(message.is_early());
                pair.min_latency = pair.min_latency.min(message.latency());
            }
        },
    );
    counts.skew.extend(skew.into_values());
    let late = creations().take_while(|_| !stopped.is_empty()).filter_map(|(creator, time, id)| {
        stopped.get(&creator).filter(|&&(_, stop)| stop < time).map(|&(parent, _)| (parent, id))
    });
    for (_, child) in BTreeSet::from_iter(late) {
        counts.add(Code::LateChild, &child);
    }
    for wait in local.orphan_waits() {
        counts.add(Code::OrphanRecord, &format_args!("wait at {} ns", wait.span.start.0));
    }
}

fn check_calls(node: &LinkedNode, counts: &mut DiagnosticCounts) {
    for call in node.local.mistimed_calls().filter(|call| node.window.keeps(call.span)) {
        counts.note(call.disordered, Code::DisorderedTimes, call.id);
        counts.note(call.across_wait, Code::CallAcrossWait, call.id);
    }
}

/// The `unfinished` instances have a diagnostic of their own.
fn check_transfers(
    node: &LinkedNode,
    unfinished: &FxHashSet<&EventId>,
    counts: &mut DiagnosticCounts,
) {
    for row in 0..node.local.transfer_count() {
        let transfer = node.local.transfer_at(row);
        if !node.window.keeps(transfer.times.span) {
            continue;
        }
        counts.note(transfer.times.repaired, Code::DisorderedTimes, transfer.id);
        counts.note(transfer.size > IMPLAUSIBLE_BYTES, Code::ImplausibleSize, transfer.id);
        let known = |uid: Option<EventId>| {
            uid.is_none_or(|uid| node.instances.is_logged(uid) || unfinished.contains(&uid))
        };
        if transfer.field_rows().all(|row| known(row.src_inst) && known(row.dst_inst)) {
            continue;
        }
        let mut unresolved = transfer.instances().filter(|&(uid, _)| !known(Some(uid))).peekable();
        let Some(&(uid, _)) = unresolved.peek() else { continue };
        let elsewhere = unresolved
            .all(|(uid, memory)| matches!(node.end(Some(uid), memory, None), End::NodeNotLoaded));
        counts.note(transfer.kind == TransferKind::Copy, Code::UnresolvedCopy, uid);
        counts.note(transfer.kind == TransferKind::Fill, Code::UnresolvedFill, uid);
        counts.copies_elsewhere += u64::from(elsewhere && transfer.kind == TransferKind::Copy);
    }
    for (_, row) in node.local.orphan_fields() {
        let event = row.fevent.map_or(0, EventId::bits);
        counts.add(Code::OrphanRecord, &format_args!("field of {event:#x}"));
    }
}

/// Counts repeated usage records, and returns the instances that are used but not logged.
fn check_usage(node: &LinkedNode, counts: &mut DiagnosticCounts) -> Vec<EventId> {
    let (log, path, mut seen) = (&node.local.log, node.local.path(), FxHashSet::default());
    // The recorder's own flags cause the repeats, so they are no news.
    if log.repeated_usage > 0 && !node.is_recording {
        let tally = counts.tallies.entry(Code::RepeatedUsage).or_default();
        tally.add_many(log.repeated_usage, Some(path), path);
    }
    let used = log.rows::<Usage>().filter_map(|usage| usage.inst_uid);
    used.filter(|&uid| !node.instances.is_logged(uid) && seen.insert(uid)).collect()
}

fn check_instances(node: &LinkedNode) -> DiagnosticCounts {
    let mut counts = DiagnosticCounts::new(node);
    for instance in node.instances() {
        counts.note(instance.times.repaired, Code::DisorderedTimes, instance.id);
        counts.note(instance.size > IMPLAUSIBLE_BYTES, Code::ImplausibleSize, instance.id);
        let shared = instance.uid().filter(|&uid| node.instances.is_shared(uid));
        shared.inspect(|uid| counts.add(Code::SharedInstanceUid, uid));
    }
    counts
}
