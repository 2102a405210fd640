//! Diagnostics about records: references that lead nowhere, and times that contradict each other.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::link::{End, LinkedNode, LocalNode, Run};
use crate::model::{Bytes, Code, Diagnostic, EventId, Nanos, NodeId, Tally, words};
use crate::storage::records::{TransferKind, Usage};

/// No memory holds this much (64 PiB), so a larger size is garbage.
const IMPLAUSIBLE_BYTES: Bytes = Bytes(1 << 56);

/// How the times of the messages from one node to another compare.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Skew {
    /// The node that sent them.
    pub sender: NodeId,
    /// The node that received them.
    pub receiver: NodeId,
    /// How many there are.
    pub messages: u64,
    /// How many were received before they were sent, by the two nodes' clocks.
    pub early: u64,
    /// The shortest time from sending to receipt. It is negative if any were early.
    pub min_latency: Nanos,
}

/// What one node's records show.
#[derive(Default, Serialize, Deserialize)]
struct DiagnosticCounts {
    path: String,
    tallies: BTreeMap<Code, Tally>,
    /// How many of the unresolved copies are so only because a node is not loaded.
    copies_elsewhere: u64,
    skew: Vec<Skew>,
}

impl DiagnosticCounts {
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
    /// What was odd about them.
    pub diagnostics: Vec<Diagnostic>,
    /// For each pair of nodes, how their messages' times compare.
    pub skew: Vec<Skew>,
    /// The instances that were still alive when their log ended, each with the first node that
    /// mentions it.
    pub unfinished: Vec<(NodeId, EventId)>,
    /// False on evidence that records are missing.
    pub complete: bool,
}

/// What one node's records show.
#[derive(Serialize, Deserialize)]
pub struct NodeChecks {
    records: DiagnosticCounts,
    instances: DiagnosticCounts,
    unfinished: Vec<EventId>,
    /// The instances that its tasks use, and that have no timeline.
    unlogged: Vec<EventId>,
}

impl NodeChecks {
    /// Checks one node's records.
    pub fn new(run: &LinkedNode) -> Self {
        let mut records =
            DiagnosticCounts { path: run.local.path().into(), ..DiagnosticCounts::default() };
        check_work(run, &run.local, &mut records);
        check_transfers(run, &run.local, &mut records);
        let unlogged = check_usage(run, &run.local, &mut records);
        Self { records, instances: check_instances(run), unfinished: run.unfinished(), unlogged }
    }
}

impl Checks {
    /// Merges what each node found.
    pub fn new(run: &Run, nodes: Vec<NodeChecks>) -> Self {
        let (mut oddities, mut instances) =
            (DiagnosticCounts::default(), DiagnosticCounts::default());
        let (mut unfinished, mut seen) = (Vec::new(), FxHashSet::default());
        for (checked, head) in nodes.iter().zip(&run.log_metadata) {
            instances.path.clone_from(&head.file.path);
            for &uid in checked.unfinished.iter().filter(|&&uid| seen.insert(uid)) {
                instances.note(true, Code::LiveInstances, uid);
                unfinished.push((head.node, uid));
            }
        }
        for mut checked in nodes {
            for uid in checked.unlogged {
                checked.records.note(!seen.contains(&uid), Code::UnresolvedUse, uid);
            }
            oddities.merge(checked.records);
            instances.merge(checked.instances);
        }
        oddities.merge(instances);
        oddities.merge(check_instances(&run.texts));
        let complete = unfinished.is_empty() && !run.lacks_logs;
        oddities.skew.sort_by_key(|pair| (pair.sender, pair.receiver));
        let mut worst: Vec<_> = oddities.skew.iter().filter(|pair| pair.early > 0).collect();
        worst.sort_by_key(|pair| pair.min_latency);
        for pair in &worst {
            let example = format_args!("node {} to node {}", pair.sender, pair.receiver);
            let file =
                run.position(pair.receiver).map(|at| run.log_metadata[at].file.path.as_str());
            oddities
                .tallies
                .entry(Code::ClockSkew)
                .or_default()
                .add_many(pair.early, file, example);
        }
        let worst = worst.first().map_or(Nanos::ZERO, |pair| -pair.min_latency);
        let report = |(code, tally): (Code, Tally)| {
            tally.report(code, |count| {
                describe(complete, code, count, oddities.copies_elsewhere, worst)
            })
        };
        let diagnostics = oddities.tallies.into_iter().filter_map(report).collect();
        Self { diagnostics, skew: oddities.skew, unfinished, complete }
    }
}

fn describe(
    complete: bool,
    code: Code,
    count: u64,
    copies_elsewhere: u64,
    worst_skew: Nanos,
) -> String {
    const UNLOGGED: &str = "an instance that no loaded file logs";
    let (one, many, rest) = match code {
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
            ("copy names", "copies name", format!("{UNLOGGED} ({why})"))
        }
        Code::UnresolvedFill => ("fill names", "fills name", UNLOGGED.into()),
        Code::UnresolvedUse => (
            "instance that tasks use is",
            "instances that tasks use are",
            "logged in no loaded file".into(),
        ),
        Code::LiveInstances => {
            ("instance was", "instances were", "still alive when the log ended".into())
        }
        Code::DisorderedTimes => {
            ("item has", "items have", "times that are unset or out of order".into())
        }
        Code::StrayWait => ("wait is", "waits are", "out of order or outside the task".into()),
        Code::CallAcrossWait => {
            ("call begins or ends", "calls begin or end", "inside a wait".into())
        }
        Code::ImplausibleSize => {
            ("item claims", "items claim", format!("more than {IMPLAUSIBLE_BYTES}"))
        }
        Code::OrphanRecord => (
            "wait or field belongs",
            "waits or fields belong",
            "to no logged task or transfer".into(),
        ),
        Code::RepeatedUsage => {
            ("usage record repeats", "usage records repeat", "an earlier one".into())
        }
        Code::SharedInstanceUid => {
            ("instance shares", "instances share", "a uid with another".into())
        }
        Code::GpuTimes => {
            ("GPU task has", "GPU tasks have", "device times that are unset or reversed".into())
        }
        Code::LateChild => {
            ("task was", "tasks were", "created after the creating task had stopped".into())
        }
        _ => (
            "message seems",
            "messages seem",
            format!("to arrive before being sent, by up to {worst_skew}"),
        ),
    };
    format!("{} {rest}", words::count(count, one, many))
}

fn check_work(run: &LinkedNode, node: &LocalNode, oddities: &mut DiagnosticCounts) {
    let births =
        || node.tasks().filter_map(|task| Some((task.creator?, task.times.create?, task.id)));
    let mut last_births = FxHashMap::<EventId, Nanos>::default();
    for (creator, time, _) in births() {
        last_births.entry(creator).and_modify(|last| *last = time.max(*last)).or_insert(time);
    }
    // The creators that stopped before their last child was made, each with its row and its stop.
    let (mut gone, mut skew) = (FxHashMap::default(), FxHashMap::default());
    for row in 0..node.work_count() {
        let work = node.work_at(row);
        if !run.window.keeps(work.extent()) {
            continue;
        }
        oddities.note(work.times.repaired, Code::DisorderedTimes, work.id);
        oddities.note(work.odd_device, Code::GpuTimes, work.id);
        work.waits.iter().for_each(|wait| oddities.note(wait.repaired, Code::StrayWait, work.id));
        if let Some((event, last)) = work.fevent.and_then(|event| last_births.remove_entry(&event))
        {
            gone.extend(
                work.times.stop().filter(|&stop| stop < last).map(|stop| (event, (row, stop))),
            );
        }
        if let Some(message) =
            work.message().filter(|message| run.position(message.sender).is_some())
        {
            let sender = message.sender;
            let new =
                Skew { sender, receiver: node.id, messages: 0, early: 0, min_latency: Nanos::MAX };
            let pair = skew.entry(sender).or_insert(new);
            pair.messages += 1;
            pair.early += u64::from(message.is_early());
            pair.min_latency = pair.min_latency.min(message.latency());
        }
    }
    oddities.skew.extend(skew.into_values());
    let late = births().take_while(|_| !gone.is_empty()).filter_map(|(creator, time, child)| {
        gone.get(&creator).filter(|&&(_, stop)| stop < time).map(|&(row, _)| (row, child))
    });
    for (_, child) in BTreeSet::from_iter(late) {
        oddities.note(true, Code::LateChild, child);
    }
    for call in node.odd_calls().filter(|call| run.window.keeps(call.span)) {
        oddities.note(call.disordered, Code::DisorderedTimes, call.id);
        oddities.note(call.across_wait, Code::CallAcrossWait, call.id);
    }
    for wait in node.orphan_waits() {
        oddities.note(true, Code::OrphanRecord, format_args!("wait at {} ns", wait.span.start.0));
    }
}

fn check_transfers(run: &LinkedNode, node: &LocalNode, oddities: &mut DiagnosticCounts) {
    for row in 0..node.transfer_count() {
        let transfer = node.transfer_at(row);
        if !run.window.keeps(transfer.times.span) {
            continue;
        }
        oddities.note(transfer.times.repaired, Code::DisorderedTimes, transfer.id);
        oddities.note(transfer.size > IMPLAUSIBLE_BYTES, Code::ImplausibleSize, transfer.id);
        let known = |uid: Option<EventId>| uid.is_none_or(|uid| run.instances.is_logged(uid));
        if transfer.field_rows().all(|row| known(row.src_inst) && known(row.dst_inst)) {
            continue;
        }
        let mut unresolved =
            transfer.instances().filter(|&(uid, _)| !run.instances.is_logged(uid)).peekable();
        let Some(&(uid, _)) = unresolved.peek() else { continue };
        let elsewhere = unresolved
            .all(|(uid, memory)| matches!(run.end(Some(uid), memory, None), End::NodeNotLoaded));
        oddities.note(transfer.kind == TransferKind::Copy, Code::UnresolvedCopy, uid);
        oddities.note(transfer.kind == TransferKind::Fill, Code::UnresolvedFill, uid);
        oddities.copies_elsewhere += u64::from(elsewhere && transfer.kind == TransferKind::Copy);
    }
    for (_, row) in node.orphan_fields() {
        let event = row.fevent.map_or(0, EventId::bits);
        oddities.note(true, Code::OrphanRecord, format_args!("field of {event:#x}"));
    }
}

/// Returns the instances that are used and not logged.
fn check_usage(
    run: &LinkedNode,
    node: &LocalNode,
    oddities: &mut DiagnosticCounts,
) -> Vec<EventId> {
    if node.log.repeated_usage > 0 {
        let tally = oddities.tallies.entry(Code::RepeatedUsage).or_default();
        tally.add_many(node.log.repeated_usage, Some(node.path()), node.path());
    }
    let mut seen = FxHashSet::default();
    let used = node.log.rows::<Usage>().filter_map(|usage| usage.inst_uid);
    used.filter(|&uid| !run.instances.is_logged(uid) && seen.insert(uid)).collect()
}

fn check_instances(run: &LinkedNode) -> DiagnosticCounts {
    let mut oddities =
        DiagnosticCounts { path: run.local.path().into(), ..DiagnosticCounts::default() };
    for instance in run.instances() {
        oddities.note(instance.times.repaired, Code::DisorderedTimes, instance.id);
        oddities.note(instance.size > IMPLAUSIBLE_BYTES, Code::ImplausibleSize, instance.id);
        let shared = instance.uid().filter(|&uid| run.instances.is_shared(uid));
        shared.inspect(|uid| oddities.note(true, Code::SharedInstanceUid, uid));
    }
    oddities
}
