//! Counts the live bytes in each memory over time.
//!
//! An instance holds its bytes from `ready` until `destroy`, so one that waits for space holds
//! nothing. Changes in the same nanosecond are added up, so a free and an allocation at one moment
//! make no false peak. In a sampled memory, each sample holds until the next.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::Profile;
use crate::analysis::TableKind;
use crate::link::{CapacityModel, Memory, NodeContext, Run, Sample, TextSeries};
use crate::model::{
    Bytes, Code, Diagnostic, Error, List, MemoryIndex, Nanos, Span, Steps, Tally, words,
};
use crate::storage::Curve;
use crate::table::columns::LOWER_BOUND;
use crate::table::{Built, Table};

/// What one memory held during the window.
#[derive(Clone, Debug, Default)]
pub struct Occupancy {
    pub live: Curve,
    /// What its capacity model measures it against.
    pub capacity: Option<Bytes>,
    pub instances: u64,
    /// The positions of the nodes whose logs hold its instances, in order.
    pub(super) logged_by: Vec<usize>,
}

impl Occupancy {
    /// The peak over the capacity. It is never clamped.
    pub fn peak_utilization(&self) -> Option<f64> {
        self.capacity.map(|capacity| self.live.peak.share_of(capacity))
    }
}

/// A sampled memory ends one interval after its last sample, as a process does that has exited.
fn sampled(series: &TextSeries, window: Span) -> Steps {
    let known = series.samples.iter().filter_map(|sample| sample.time.zip(sample.bytes));
    let end = series.span.stop
        + (series.span.len() / (series.samples.len() as i64 - 1).max(1)).max(Nanos::TICK);
    let inside = known.chain([(end, Bytes::ZERO)]).filter(|&(time, _)| time <= window.stop);
    Steps::from_levels(inside.map(|(time, bytes)| (time.max(window.start), bytes)))
}

/// The occupancy of each of the machine's memories.
pub type Occupancies = List<MemoryIndex, Occupancy>;

/// Whether the tables list a memory: its node is loaded, or it held an instance all the same.
pub(super) fn is_listed(profile: &Profile, memory: MemoryIndex) -> bool {
    profile.run.machine.memories[memory].is_loaded() || profile.occupancy[memory].instances > 0
}

/// How many instances one log has in each memory, or in none, and their live bytes.
pub type NodeBytes = Vec<(Option<MemoryIndex>, u64, Curve)>;

/// The live bytes of one node's instances.
pub fn of_node(context: &NodeContext) -> Result<NodeBytes, Error> {
    let node = context.linked()?;
    // Logs are in the order of the frees, so apart from the allocations those sort at no cost.
    let mut changes = FxHashMap::<_, Vec<_>>::default();
    for is_free in [false, true] {
        for instance in node.instances() {
            let life = node.life(instance);
            let change =
                if is_free { (life.stop, -instance.size) } else { (life.start, instance.size) };
            changes.entry(instance.memory).or_default().push(change);
        }
    }
    let steps = |(memory, changes): (_, Vec<_>)| {
        let count = changes.len() as u64 / 2;
        Ok((memory, count, Curve::new(Steps::from_changes(changes), context.overflow())?))
    };
    changes.into_iter().map(steps).collect()
}

/// Adds up the nodes' live bytes. It also returns how many instances were alive in the window.
pub fn reduce(run: &Run, partials: Vec<NodeBytes>) -> Result<(Occupancies, u64), Error> {
    let mut memories = run.machine.memories.map(|_| (Occupancy::default(), Vec::new()));
    let (nodes, mut instances) = (partials.into_iter().zip((0..).map(Some)), 0);
    for (partial, node) in nodes.chain([(of_node(&run.text_context())?, None)]) {
        for (memory, count, steps) in partial {
            instances += count;
            if let Some((occupancy, parts)) = memory.map(|memory| &mut memories[memory]) {
                occupancy.instances += count;
                occupancy.logged_by.extend(node);
                parts.push(steps);
            }
        }
    }
    let measure = |((counts, parts), memory): (_, &Memory)| {
        let live = match memory.text().filter(|series| !series.samples.is_empty()) {
            Some(series) => sampled(series, run.window.span).into(),
            None => Curve::total(parts, &run.nodes.blobs)?,
        };
        let capacity = match memory.model {
            CapacityModel::Static => memory.declared,
            CapacityModel::Dynamic => Some(live.peak),
            CapacityModel::Unknown => None,
        };
        Ok(Occupancy { live, capacity, ..counts })
    };
    let each = memories.into_vec().into_par_iter().zip(&*run.machine.memories);
    Ok((each.map(measure).collect::<Result<Vec<_>, Error>>()?.into(), instances))
}

/// Reports the static memories that held more than they can. That happens because pinned buffers
/// and views of futures count without taking space.
pub fn over_capacity(profile: &Profile) -> Option<Diagnostic> {
    let (run, mut tally, mut excesses) = (&profile.run, Tally::default(), Vec::new());
    for (memory, held) in run.machine.memories.iter().zip(profile.occupancy.iter()) {
        let Some(capacity) = held.capacity.filter(|&capacity| held.live.peak > capacity) else {
            continue;
        };
        let (id, name) = (&run.strings[memory.id], &run.strings[memory.name]);
        let log = memory.node().and_then(|node| run.position(node)).map(|at| &run.log_metadata[at]);
        tally.add(log.map(|log| &*log.file.path), id);
        excesses.push(format!("{name} ({id}) by {} over {capacity}", held.live.peak - capacity));
    }
    let excesses = words::some_of(excesses.into_iter(), 3, "; ");
    tally.report(Code::OverCapacity, |_| format!("Live bytes exceed the capacity of {excesses}"))
}

pub const MEMORIES: TableKind = TableKind::whole("memories", "A memory.", memories);

fn memories(profile: &Profile) -> Built {
    let run = &profile.run;
    let all = run.machine.memories.entries().filter(|&(at, _)| is_listed(profile, at));
    let row = |(at, memory): (MemoryIndex, _)| {
        let covered = Memory::text(memory).map_or(run.profiled, |it| it.span.clip(run.window.span));
        let held = &profile.occupancy[at];
        Ok((memory, held, held.live.bins([covered], &run.nodes.blobs)?[0].mean))
    };
    Table::<(&Memory, &Occupancy, f64)>::new()
        .column("id", "Its id", |(memory, ..)| &run.strings[memory.id])
        .column("name", "Its node, kind and number within those", |(memory, ..)| {
            &run.strings[memory.name]
        })
        .column("node", "The node that owns it", |(memory, ..)| memory.node())
        .column(
            "kind",
            "`system`, `framebuffer`, `zero_copy`, `gpu_dynamic` and so on, or `unknown`; from \
             text logs `rmm`, `gpu`, `gpu_process`, `host`, `resident`, `virtual`, `shared`, `job` or \
             `arrays`",
            |(memory, ..)| &run.strings[memory.kind],
        )
        .column("capacity_model", "`static`, `dynamic` or `unknown`", |(memory, ..)| {
            memory.model.name()
        })
        .column(
            "capacity_bytes",
            "The declared capacity if static, its own peak if dynamic",
            |(_, held, _)| held.capacity,
        )
        .column(
            "declared_capacity_bytes",
            "The capacity or limit that the log declares",
            |(memory, ..)| memory.declared,
        )
        .column("instances", "How many instances it held", |(_, held, _)| held.instances)
        .column("samples", "How often it was sampled", |(memory, ..)| {
            memory.text().map_or(0, |series| series.samples.len())
        })
        .column("peak_bytes", "The most live bytes at one moment", |(memory, held, _)| {
            memory.is_measured().then_some(held.live.peak)
        })
        .column("peak_ns", "When that was first reached", |(_, held, _)| held.live.peak_time)
        .column(
            "peak_utilization",
            "The peak over the capacity; never clamped",
            |(memory, held, _)| held.peak_utilization().filter(|_| memory.is_measured()),
        )
        .column(
            "mean_bytes",
            "Live bytes, averaged over the time that its log covers",
            |&(memory, _, mean)| memory.is_measured().then_some(mean),
        )
        .column("peak_is_lower_bound", LOWER_BOUND, |_| !profile.checks.complete)
        .column(
            "is_plain_sum",
            "Whether it is a job's total that counts a shared page once for each process",
            |(memory, ..)| memory.is_plain_sum(),
        )
        .build(all.map(row).collect::<Result<Vec<_>, Error>>()?)
}

pub const SAMPLES: TableKind =
    TableKind::whole("samples", "A measurement from `nvidia-smi`, `ps` or the like.", samples);

fn samples(Profile { run, .. }: &Profile) -> Built {
    let texts =
        run.machine.memories.entries().filter_map(|(at, memory)| Some((at, memory.text()?)));
    let rows = texts.flat_map(|(at, series)| {
        series.samples.iter().map(move |sample| (at, series.clocked, sample))
    });
    let inside = |time: Nanos| run.window.span.start <= time && time <= run.window.span.stop;
    Table::<(MemoryIndex, bool, &Sample)>::new()
        .memory(run, |&(memory, ..)| memory)
        .column("time_ns", "When it was taken; null without a clock", |&(_, has_clock, sample)| {
            sample.time.filter(|_| has_clock)
        })
        .column("bytes", "The live bytes; null if the tool did not know", |(.., it)| it.bytes)
        .column("virtual_bytes", "A process's address space (VSZ)", |(.., it)| it.virtual_bytes)
        .build(rows.filter(|(.., sample)| sample.time.is_none_or(inside)))
}
