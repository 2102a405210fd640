//! Folds the threads that have the same stack into one group, and puts the likeliest cause first.
//!
//! When one rank is stuck, all the others soon wait for it in the same collective. So the group
//! with the fewest processes comes first. Among equals, a thread that waits for others comes after
//! one that does not: a stuck task before the line that waits for its result, and a worker before
//! the `join`.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::Located;
use crate::link::{Origin, Thread};
use crate::model::{Activity, Nanos, NodeId, Strings, Sym, words};

/// Threads that do the same at the same place.
#[derive(Debug)]
pub struct ThreadGroup {
    /// The one of the lowest rank.
    pub first: Thread,
    /// Its host.
    pub host: Option<Sym>,
    /// Their ranks, in order.
    pub ranks: Vec<NodeId>,
    /// How many processes they are in.
    pub processes: usize,
    /// How many there are.
    pub threads: usize,
    /// The shortest time for which one of them has made no progress.
    pub unchanged: Nanos,
    /// The mean share of a core that they use.
    pub cpu_share: Option<f64>,
}

impl ThreadGroup {
    fn new(mut threads: Vec<Located>) -> Option<Self> {
        threads.sort_by_key(|(_, thread)| (thread.rank, thread.pid));
        let all = || threads.iter().map(|(_, thread)| thread);
        let ranks: BTreeSet<_> = all().filter_map(|thread| thread.rank).map(NodeId).collect();
        let processes: BTreeSet<_> =
            threads.iter().map(|(host, thread)| (host, thread.rank, thread.pid)).collect();
        let shares: Vec<_> = all().filter_map(|thread| thread.cpu_share).collect();
        let (host, first) = threads.first()?.clone();
        Some(Self {
            first,
            host,
            ranks: ranks.into_iter().collect(),
            processes: processes.len(),
            threads: threads.len(),
            unchanged: all().map(|thread| thread.unchanged).min()?,
            cpu_share: (!shares.is_empty())
                .then(|| shares.iter().sum::<f64>() / shares.len() as f64),
        })
    }

    /// The innermost line of the program's own.
    pub fn origin(&self) -> Option<Origin> {
        self.first.lines.last().copied()
    }

    /// Whether it tells where the program is, as a shell that waits for its command does not.
    pub fn is_telling(&self) -> bool {
        let Thread { activity, is_programs, task, function, lines, .. } = &self.first;
        let has_place = task.or(*function).is_some() || !lines.is_empty();
        let is_event = matches!(activity, Activity::Ended | Activity::Suspended);
        (*is_programs || task.is_some())
            && *activity != Activity::Launcher
            && (has_place || is_event)
    }

    /// Whether a Python program has run to its end, and waits as it shuts down.
    pub fn is_exiting(&self, strings: &Strings) -> bool {
        strings.get(self.first.function) == Some("Py_FinalizeEx")
    }

    /// Who they are: "rank 3", "ranks 0-2, 4", "2 threads of rank 3", "the main thread".
    pub fn label(&self, has_processes: bool, strings: &Strings) -> String {
        let program = self.first.program.map_or("a process", |name| &strings[name]);
        let owner = match (self.ranks.len(), self.processes, self.first.pid) {
            (0, 1, Some(pid)) if has_processes => Some(format!("{program} (pid {pid})")),
            (0, 1, _) => None,
            (0, count, _) => {
                Some(format!("{} processes of {program}", words::number(count as u64)))
            }
            (1, ..) => Some(format!("rank {}", words::node_ranges(&self.ranks))),
            _ => Some(format!("ranks {}", words::node_ranges(&self.ranks))),
        };
        let threads = match (self.first.task, self.threads) {
            (Some(task), _) => format!("task {}", &strings[task]),
            _ if self.first.is_main => return owner.unwrap_or("the main thread".into()),
            (_, 1) => "a thread".into(),
            (_, count) => format!("{} threads", words::number(count as u64)),
        };
        owner.map_or(threads.clone(), |owner| format!("{threads} of {owner}"))
    }

    /// What they do, to follow the label: "wait for other ranks".
    pub fn doing(&self) -> &'static str {
        let is_plural = self.first.task.is_none() && self.threads > 1;
        self.first.activity.phrase()[usize::from(is_plural)]
    }

    /// The lower, the likelier it is a cause and no consequence.
    fn dependence(&self, strings: &Strings) -> u8 {
        let call = self.first.call.map_or("", |call| &strings[call]);
        let awaits_workers = call.contains("join")
            || ["pool.", "_base.", "subprocess.", "threading._shutdown"]
                .iter()
                .any(|it| call.starts_with(it));
        match self.first.activity {
            Activity::Working | Activity::Ended | Activity::Suspended => 0,
            _ if self.is_exiting(strings) => 6,
            Activity::Legion | Activity::Mpi | Activity::Child => {
                4 + u8::from(self.first.task.is_none())
            }
            _ if self.first.task.is_some() => 1,
            _ if awaits_workers => 6,
            Activity::Polling | Activity::Event if !self.first.is_main => 3,
            _ => 2,
        }
    }
}

/// The groups of `threads`, in that order.
pub fn fold(threads: Vec<Located>, strings: &Strings) -> Vec<ThreadGroup> {
    let (mut positions, mut groups) = (FxHashMap::default(), Vec::<Vec<Located>>::new());
    for located in threads {
        let Thread { activity, is_main, is_programs, program, task, stack, ref lines, .. } =
            located.1;
        let lines: Vec<_> = lines.iter().map(|origin| origin.source).collect();
        let program = program.filter(|_| activity != Activity::Ended);
        let key = (activity, is_main, is_programs, program, task, stack, lines);
        let position = *positions.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(position + 1), Vec::new);
        groups[position].push(located);
    }
    let mut groups: Vec<_> = groups.into_iter().filter_map(ThreadGroup::new).collect();
    groups.sort_by_key(|group| {
        let (first, dependence) = (&group.first, group.dependence(strings));
        // Several workers with one stack are no less odd than the one parent that waits for them.
        let owners = group.ranks.len().max(1);
        (!group.is_telling(), !first.is_programs, dependence > 0, owners, dependence, first.rank)
    });
    groups
}
