//! When each processor worked: the union of its running intervals, with waits left out.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::Profile;
use crate::model::{List, Nanos, ProcessorIndex, Span, merge_spans};
use crate::node::{Node, WorkKind};
use crate::run::Run;
use crate::store::{PageWriter, Pages, Rows};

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
            spans
                .iter()
                .for_each(|span| writer.push_values([span.start.0 as u64, span.stop.0 as u64]));
            self.totals[side] = spans.iter().map(|span| span.len()).sum();
            self.spans[side] = writer.finish();
        }
    }
}

fn of_node(run: &Run, node: &Node) -> Vec<(Option<ProcessorIndex>, Busy)> {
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

/// What the machine's processors did.
#[derive(Debug)]
pub struct MachineBusy {
    /// For each of them.
    pub each: List<ProcessorIndex, Busy>,
    /// The counts of all work, on any processor.
    pub all: Busy,
}

fn measure(run: &Run) -> MachineBusy {
    let parts: Vec<_> = run.nodes.par_iter().flat_map_iter(|node| of_node(run, node)).collect();
    let (mut each, mut all) = (run.machine.processors.map(|_| Busy::default()), Busy::default());
    for (position, part) in parts {
        all.add_counts(&part);
        let Some(busy) = position.map(|position| &mut each[position]) else { continue };
        if busy.tasks + busy.meta_tasks == 0 {
            *busy = part;
            continue;
        }
        // A task is logged by the node that launched it, which is not always the one that ran it.
        busy.add_counts(&part);
        let both = |side| busy.spans(side).chain(part.spans(side)).collect();
        busy.set_spans(run, [both(Side::Host), both(Side::Device)]);
    }
    MachineBusy { each, all }
}

impl Profile {
    /// When each processor worked.
    pub fn busy(&self) -> &MachineBusy {
        self.figure(|profile| measure(&profile.run))
    }

    /// Whether the tables list a processor: its node is loaded, or work on it is logged anyway.
    pub fn lists_processor(&self, position: ProcessorIndex) -> bool {
        let busy = &self.busy().each[position];
        self.run.machine.processors[position].loaded || busy.tasks + busy.meta_tasks > 0
    }

    /// Whether a processor has a device side.
    pub fn has_device(&self, position: ProcessorIndex) -> bool {
        self.run.machine.processors[position].is_gpu()
            || self.busy().each[position].total(Side::Device) > Nanos::ZERO
    }
}
