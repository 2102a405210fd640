//! When each processor worked: the union of its running intervals, with waits left out.

use std::collections::BTreeMap;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Grouping, Profile};
use crate::link::{Node, Run, WorkKind};
use crate::model::{
    Bins, Nanos, NodeId, PageWriter, Pages, Rows, Span, Steps, merge_spans, ratio, saturate,
};

/// A GPU works on two sides at once; other processors have only the host's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
    spans: [Pages; 2],
    totals: [Nanos; 2],
    /// How many application tasks it ran.
    pub tasks: u64,
    /// How many of those ran on a GPU.
    pub gpu_tasks: u64,
    /// How many of the runtime's tasks it ran.
    pub meta_tasks: u64,
}

impl Busy {
    /// The sorted and disjoint intervals in which a side worked.
    pub fn spans(&self, side: Side) -> Rows<'_, Span> {
        self.spans[side as usize].rows()
    }

    /// How long a side worked.
    pub fn total(&self, side: Side) -> Nanos {
        self.totals[side as usize]
    }

    fn add_counts(&mut self, other: &Self) {
        self.tasks += other.tasks;
        self.gpu_tasks += other.gpu_tasks;
        self.meta_tasks += other.meta_tasks;
    }

    fn set_spans(&mut self, run: &Run, sides: [Vec<Span>; 2]) {
        for (side, mut spans) in sides.into_iter().enumerate() {
            merge_spans(&mut spans);
            let mut writer = PageWriter::new(2, run.spill.as_ref());
            spans.iter().for_each(|span| writer.push_values([span.start as u64, span.stop as u64]));
            self.totals[side] = spans.iter().map(|span| span.len()).sum();
            self.spans[side] = writer.finish();
        }
    }
}

fn of_node(run: &Run, node: &Node) -> Vec<(Option<u32>, Busy)> {
    let mut found = FxHashMap::<_, (Busy, [Vec<Span>; 2])>::default();
    let window = run.window;
    for row in 0..node.work_count() {
        let work = node.work_at(row);
        if !window.keeps(work.extent()) {
            continue;
        }
        let (busy, [host, device]) = found.entry(work.processor).or_default();
        *(if work.kind.is_task() { &mut busy.tasks } else { &mut busy.meta_tasks }) += 1;
        busy.gpu_tasks += u64::from(work.kind == WorkKind::GpuTask);
        if work.kind != WorkKind::ExternalThread {
            match work.waits {
                [] => host.extend(work.times.span.map(|span| span.clip(window.span))),
                _ => host.extend(work.running().map(|span| span.clip(window.span))),
            }
            device.extend(work.device.map(|span| span.clip(window.span)));
        }
    }
    let finish = |(id, (mut busy, sides)): (_, (Busy, _))| {
        busy.set_spans(run, sides);
        (run.machine.processor_position(id), busy)
    };
    found.into_par_iter().map(finish).collect()
}

/// What each of the machine's processors did, and the counts of all work.
pub(super) fn measure(run: &Run) -> (Vec<Busy>, Busy) {
    let parts: Vec<_> = run.nodes.par_iter().flat_map_iter(|node| of_node(run, node)).collect();
    let (mut each, mut all) =
        (vec![Busy::default(); run.machine.processors.len()], Busy::default());
    for (position, part) in parts {
        all.add_counts(&part);
        let Some(busy) = position.map(|position| &mut each[position as usize]) else { continue };
        if busy.tasks + busy.meta_tasks == 0 {
            *busy = part;
            continue;
        }
        // A task is logged by the node that launched it, which is not always the one that ran it.
        busy.add_counts(&part);
        let both = |side| busy.spans(side).chain(part.spans(side)).collect();
        busy.set_spans(run, [both(Side::Host), both(Side::Device)]);
    }
    (each, all)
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
        Steps::from_spans(self.busy().flat_map(|busy| busy.spans(self.side)).map(|span| (span, 1)))
    }

    /// Their busy times, added up.
    pub fn total(&self) -> Nanos {
        saturate(self.busy().map(|busy| i128::from(busy.total(self.side))).sum::<i128>())
    }

    /// Each member's share of the window spent working.
    pub fn utilizations(&self) -> impl Iterator<Item = f64> {
        self.busy().map(|busy| ratio(busy.total(self.side) as f64, self.profile.run.profiled.len()))
    }

    /// The mean share of them that works in each bin. Unlike [`Self::steps`], it needs no sort.
    pub fn bin_utilizations(&self, bins: Bins) -> Vec<f64> {
        let bins: Vec<_> = bins.iter().collect();
        let of_one = |&position: &usize| {
            let (mut worked, mut first) = (vec![0i128; bins.len()], 0);
            for span in self.profile.busy[position].spans(self.side) {
                first += bins[first..].iter().take_while(|bin| bin.stop <= span.start).count();
                let touched = bins[first..].iter().take_while(|bin| bin.start < span.stop);
                for (bin, worked) in touched.zip(&mut worked[first..]) {
                    *worked += i128::from(span.clip(*bin).len());
                }
            }
            worked
        };
        let add = |a: Vec<i128>, b: Vec<i128>| a.iter().zip(b).map(|(a, b)| a + b).collect();
        let worked = self.members.par_iter().map(of_one).reduce_with(add).unwrap_or_default();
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
        if processor.silent
            || !(processor.loaded || each.is_some() && profile.lists_processor(position))
        {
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
        self.run.machine.processors[position].is_gpu || self.busy[position].total(Side::Device) > 0
    }
}
