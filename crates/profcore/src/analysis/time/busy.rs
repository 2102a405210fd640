//! When each processor worked: the union of its running intervals, with waits left out.
//!
//! A task is logged by the node that launched it, which is not always the one that ran it. So each
//! node sends its intervals to the node that owns the processor, which is nearly always itself. The
//! owner merges them, and the report keeps only their totals.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::work_span::WorkSpan;
use crate::link::{LinkedNode, NodeContext, Run, Shuffled, WorkKind};
use crate::model::{Error, LastKeyMap, List, Nanos, ProcessorIndex, Span, merge_spans, named};
use crate::storage::Pages;

named! {
    /// A GPU works on two sides at once; other processors have only the host's.
    Side {
        /// The thread that runs tasks.
        Host = "host",
        /// The GPU's kernels.
        Device = "device",
    }
}

/// What one processor did during the window.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Busy {
    totals: [Nanos; 2],
    in_work: [Nanos; 2],
    pub tasks: u64,
    /// How many of `tasks` ran on a GPU.
    pub gpu_tasks: u64,
    pub meta_tasks: u64,
}

impl Busy {
    pub fn total(&self, side: Side) -> Nanos {
        self.totals[side as usize]
    }

    /// The part of the total that lies in the [`WorkSpan`].
    pub fn in_work(&self, side: Side) -> Nanos {
        self.in_work[side as usize]
    }

    fn add_counts(&mut self, other: &Self) {
        self.tasks += other.tasks;
        self.gpu_tasks += other.gpu_tasks;
        self.meta_tasks += other.meta_tasks;
    }
}

/// The counts and each side's intervals, by processor. Work that names none is under `None`.
#[derive(Default, Serialize, Deserialize)]
pub struct BusyIntervals(BTreeMap<Option<ProcessorIndex>, (Busy, [Pages; 2])>);

fn packed(mut spans: Vec<Span>) -> Pages {
    merge_spans(&mut spans);
    Pages::of_spans(&spans)
}

impl BusyIntervals {
    /// The intervals in a node's log, by the position of the node that owns each processor.
    pub fn logged_by(node: &LinkedNode) -> BTreeMap<usize, Self> {
        let mut found = LastKeyMap::<_, (Busy, [Vec<Span>; 2])>::default();
        let window = node.window;
        node.local.each_work(
            #[inline(always)]
            |work| {
                if !window.keeps(work.extent()) {
                    return;
                }
                let (busy, [host, device]) = found.entry(work.processor, Default::default);
                *(if work.kind.is_task() { &mut busy.tasks } else { &mut busy.meta_tasks }) += 1;
                busy.gpu_tasks += u64::from(work.kind == WorkKind::GpuTask);
                if work.kind != WorkKind::ExternalThread {
                    match work.waits {
                        [] => host.extend(work.times.span.map(|span| span.clip(window.span))),
                        _ => host.extend(work.running().map(|span| span.clip(window.span))),
                    }
                    device.extend(work.device.map(|span| span.clip(window.span)));
                }
            },
        );
        let pack = |(id, (busy, sides)): (_, (Busy, [_; 2]))| (id, (busy, sides.map(packed)));
        let mut messages = BTreeMap::<_, Self>::new();
        for (id, intervals) in found.into_entries().into_par_iter().map(pack).collect::<Vec<_>>() {
            let owner = node.owner(id.map_or(node.local.id, |id| id.node()));
            let position = node.machine.processor_position(id);
            messages.entry(owner).or_default().0.insert(position, intervals);
        }
        messages
    }

    /// The intervals of a node's own processors, merged from all logs.
    pub fn owned_by(context: &NodeContext, sent: Shuffled<Self>) -> Result<Self, Error> {
        let messages = context.receive(sent).collect::<Result<Vec<_>, _>>()?;
        let mut all = Self::default();
        for (at, (counts, sides)) in messages.into_iter().flat_map(|message| message.0) {
            let (busy, known) = all.0.entry(at).or_default();
            busy.add_counts(&counts);
            for (known, new) in known.iter_mut().zip(sides) {
                let is_first = known.is_empty();
                *known =
                    if is_first { new } else { packed(known.rows().chain(new.rows()).collect()) };
            }
        }
        Ok(all)
    }

    /// The sorted and disjoint intervals in which one side of a processor worked.
    pub fn spans(&self, at: ProcessorIndex, side: Side) -> impl Iterator<Item = Span> + '_ {
        self.0.get(&Some(at)).into_iter().flat_map(move |(_, sides)| sides[side as usize].rows())
    }

    /// How long each processor worked, in all and in the work.
    pub fn totals(self, work_span: Option<WorkSpan>) -> NodeBusy {
        let work = work_span.map(|work_span| work_span.span).unwrap_or_default();
        let measure = |(at, (mut busy, sides)): (_, (Busy, [Pages; 2]))| {
            for (side, spans) in sides.iter().enumerate() {
                spans.rows().for_each(|span: Span| {
                    busy.totals[side] += span.len();
                    busy.in_work[side] += span.clip(work).len();
                });
            }
            (at, busy)
        };
        self.0.into_iter().map(measure).collect()
    }
}

/// What the machine's processors did.
#[derive(Debug)]
pub struct MachineBusy {
    pub each: List<ProcessorIndex, Busy>,
    /// The counts of all work, on any processor.
    pub all: Busy,
}

/// What each of one node's processors did.
pub type NodeBusy = Vec<(Option<ProcessorIndex>, Busy)>;

impl MachineBusy {
    pub fn new(run: &Run, nodes: Vec<NodeBusy>) -> Self {
        let mut each = run.machine.processors.map(|_| Busy::default());
        let mut all = Busy::default();
        for (position, busy) in nodes.into_iter().flatten() {
            all.add_counts(&busy);
            if let Some(position) = position {
                each[position] = busy;
            }
        }
        Self { each, all }
    }

    /// Whether the tables list a processor: its node is loaded, or work on it is logged anyway.
    pub fn is_listed(&self, run: &Run, at: ProcessorIndex) -> bool {
        run.machine.processors[at].loaded || self.each[at].tasks + self.each[at].meta_tasks > 0
    }

    /// Whether a processor has a device side.
    pub fn has_device(&self, run: &Run, at: ProcessorIndex) -> bool {
        run.machine.processors[at].is_gpu() || self.each[at].total(Side::Device) > Nanos::ZERO
    }
}
