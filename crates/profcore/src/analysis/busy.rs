//! When each processor worked: the union of its running intervals, with waits left out.

use std::collections::BTreeMap;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Grouping, Profile};
use crate::link::{Node, Run, WorkKind};
use crate::model::{Bins, Nanos, NodeId, Span, Steps, merge_spans, ratio, saturate};

/// A GPU works on two sides at once; other processors have only the host's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    /// The thread that runs tasks.
    Host,
    /// The GPU's kernels.
    Device,
}

impl Side {
    /// The name used in tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Device => "device",
        }
    }
}

/// What one processor did during the window.
#[derive(Clone, Debug, Default)]
pub struct Busy {
    /// For each side, the sorted and disjoint intervals in which it worked.
    spans: [Vec<Span>; 2],
    /// How many application tasks it ran.
    pub tasks: u64,
    /// How many of the runtime's tasks it ran.
    pub meta_tasks: u64,
}

impl Busy {
    /// The sorted and disjoint intervals in which a side worked.
    pub fn spans(&self, side: Side) -> &[Span] {
        &self.spans[side as usize]
    }

    /// How long a side worked.
    pub fn total(&self, side: Side) -> Nanos {
        self.spans(side).iter().map(|span| span.len()).sum()
    }

    fn merge(&mut self) {
        for spans in &mut self.spans {
            merge_spans(spans);
            spans.shrink_to_fit();
        }
    }
}

fn of_node(run: &Run, node: &Node) -> Vec<(u32, Busy)> {
    let mut found = FxHashMap::<_, Busy>::default();
    let window = run.window;
    for work in node.work().filter(|work| window.keeps(work.extent())) {
        let busy = found.entry(work.processor).or_default();
        *(if work.kind.is_task() { &mut busy.tasks } else { &mut busy.meta_tasks }) += 1;
        if work.kind != WorkKind::ExternalThread {
            let [host, device] = &mut busy.spans;
            work.running().for_each(|span| host.push(span.clip(window.span)));
            device.extend(work.device.map(|span| span.clip(window.span)));
        }
    }
    found.values_mut().for_each(Busy::merge);
    let place = |(id, busy)| Some((run.machine.processor_position(id)?, busy));
    found.into_iter().filter_map(place).collect()
}

pub(super) fn measure(run: &Run) -> Vec<Busy> {
    let parts: Vec<_> = run.nodes.par_iter().flat_map_iter(|node| of_node(run, node)).collect();
    let mut all = vec![Busy::default(); run.machine.processors.len()];
    for (position, part) in parts {
        let busy = &mut all[position as usize];
        if busy.tasks + busy.meta_tasks == 0 {
            *busy = part;
            continue;
        }
        // A task is logged by the node that launched it, which is not always the one that ran it.
        (busy.tasks, busy.meta_tasks) =
            (busy.tasks + part.tasks, busy.meta_tasks + part.meta_tasks);
        busy.spans.iter_mut().zip(part.spans).for_each(|(spans, more)| spans.extend(more));
        busy.merge();
    }
    all
}

/// One side of some processors of one kind.
#[derive(Debug)]
pub struct ProcessorGroup<'a> {
    /// The node, unless the group spans the machine.
    pub node: Option<NodeId>,
    /// The processors' kind.
    pub kind: &'a str,
    /// Which side of them.
    pub side: Side,
    /// Their positions in the machine, idle ones included.
    pub members: Vec<usize>,
    profile: &'a Profile,
}

impl ProcessorGroup<'_> {
    fn busy(&self) -> impl Iterator<Item = &Busy> {
        self.members.iter().map(|&position| &self.profile.busy[position])
    }

    /// How many of them work at each moment.
    pub fn steps(&self) -> Steps {
        Steps::from_spans(self.busy().flat_map(|busy| busy.spans(self.side)).map(|&span| (span, 1)))
    }

    /// Their busy times, added up.
    pub fn total(&self) -> Nanos {
        saturate(self.busy().map(|busy| i128::from(busy.total(self.side))).sum::<i128>())
    }

    /// Each member's share of the window spent working.
    pub fn utilizations(&self) -> impl Iterator<Item = f64> {
        self.busy()
            .map(|busy| ratio(busy.total(self.side) as f64, self.profile.run.window.span.len()))
    }

    /// The mean share of them that works in each bin. Unlike [`Self::steps`], it needs no sort.
    pub fn bin_utilizations(&self, bins: Bins) -> Vec<f64> {
        let bins: Vec<_> = bins.iter().collect();
        let mut worked = vec![0i128; bins.len()];
        for busy in self.busy() {
            let mut first = 0;
            for span in busy.spans(self.side) {
                first += bins[first..].iter().take_while(|bin| bin.stop <= span.start).count();
                let touched = bins[first..].iter().take_while(|bin| bin.start < span.stop);
                for (bin, worked) in touched.zip(&mut worked[first..]) {
                    *worked += i128::from(span.clip(*bin).len());
                }
            }
        }
        let share = |(worked, bin): (i128, Span)| {
            ratio(worked as f64, bin.len()) / self.members.len() as f64
        };
        worked.into_iter().zip(bins).map(share).collect()
    }
}

/// The processors one by one, or by kind.
pub fn processor_groups(profile: &Profile, grouping: Grouping) -> Vec<ProcessorGroup<'_>> {
    let run = &profile.run;
    let mut groups = BTreeMap::<_, Vec<usize>>::new();
    for (position, processor) in run.machine.processors.iter().enumerate() {
        let each = (grouping == Grouping::Each).then_some(position);
        if !(processor.loaded || each.is_some() && profile.lists_processor(position)) {
            continue;
        }
        let node = (grouping != Grouping::Kind).then_some(processor.node);
        let has_device = profile.has_device(position);
        for side in [Side::Host, Side::Device].into_iter().take(1 + usize::from(has_device)) {
            groups
                .entry((each, node, &run.strings[processor.kind], side))
                .or_default()
                .push(position);
        }
    }
    let group =
        |((_, node, kind, side), members)| ProcessorGroup { node, kind, side, members, profile };
    groups.into_iter().map(group).collect()
}

impl Profile {
    /// Whether the tables list a processor: its node is loaded, or work on it is logged anyway.
    pub fn lists_processor(&self, position: usize) -> bool {
        let busy = &self.busy[position];
        self.run.machine.processors[position].loaded || busy.tasks + busy.meta_tasks > 0
    }

    /// Whether a processor has a device side.
    pub fn has_device(&self, position: usize) -> bool {
        self.run.machine.processors[position].is_gpu
            || !self.busy[position].spans(Side::Device).is_empty()
    }
}
