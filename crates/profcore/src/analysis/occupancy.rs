//! Live bytes in each memory. An instance holds its bytes from `ready` until `destroy`, and a
//! sample holds until the next.

use rayon::prelude::*;

use crate::link::{CapacityModel, Instance, Node, Run, Watch};
use crate::model::{Bytes, Code, Diagnostic, Span, Steps, Tally, ratio, words};

/// What one memory held during the window.
#[derive(Clone, Debug, Default)]
pub struct Occupancy {
    /// Its live bytes, exactly.
    pub live: Steps,
    /// The most that it held.
    pub peak: Bytes,
    /// What its capacity model measures it against.
    pub capacity: Option<Bytes>,
    /// How many instances it held.
    pub instances: u64,
}

impl Occupancy {
    /// The peak over the capacity. It is never clamped.
    pub fn peak_utilization(&self) -> Option<f64> {
        self.capacity.map(|capacity| ratio(self.peak as f64, capacity))
    }
}

impl Run {
    /// The part of an instance's life that the window covers. One that is never freed is still alive
    /// at the window's last moment.
    pub fn life(&self, instance: &Instance) -> Span {
        let Span { start, stop } = self.window.span;
        instance
            .times
            .span
            .unwrap_or_default()
            .clip(Span::new(start, stop + i64::from(!instance.freed)))
    }
}

/// A sampled memory ends one interval after its last sample, as a process does that has exited.
fn sampled(watch: &Watch, window: Span) -> Steps {
    let known = watch.samples.iter().filter_map(|sample| sample.time.zip(sample.bytes));
    let end = watch.span.stop + (watch.span.len() / (watch.samples.len() as i64 - 1).max(1)).max(1);
    let inside = known.chain([(end, 0)]).filter(|&(time, _)| time <= window.stop);
    Steps::from_levels(inside.map(|(time, bytes)| (time.max(window.start), bytes)))
}

pub(super) fn measure(run: &Run) -> Vec<Occupancy> {
    // Logs are in the order of the frees, so apart from the allocations those sort at no cost.
    let mut changes = vec![Vec::new(); run.machine.memories.len()];
    for is_free in [false, true] {
        for (instance, memory) in
            run.instances().filter_map(|instance| Some((instance, instance.memory?)))
        {
            let life = run.life(instance);
            changes[memory as usize].push(if is_free {
                (life.stop, -instance.size)
            } else {
                (life.start, instance.size)
            });
        }
    }
    let measure = |(changes, memory): (Vec<_>, &crate::link::Memory)| {
        let instances = changes.len() as u64 / 2;
        let live = match memory.watch.as_ref().filter(|watch| !watch.samples.is_empty()) {
            Some(watch) => sampled(watch, run.window.span),
            None => Steps::from_changes(changes),
        };
        let peak = live.peak();
        let capacity = match memory.model {
            CapacityModel::Static => memory.declared,
            CapacityModel::Dynamic => Some(peak),
            CapacityModel::Unknown => None,
        };
        Occupancy { live, peak, capacity, instances }
    };
    changes.into_par_iter().zip(&run.machine.memories).map(measure).collect()
}

pub(super) fn over_capacity(run: &Run, occupancy: &[Occupancy]) -> Option<Diagnostic> {
    let mut tally = Tally::default();
    let mut excesses = Vec::new();
    for (memory, held) in run.machine.memories.iter().zip(occupancy) {
        let Some(capacity) = held.capacity.filter(|&capacity| held.peak > capacity) else {
            continue;
        };
        let (id, name) = (&run.strings[memory.id], &run.strings[memory.name]);
        tally.add(memory.node.and_then(|node| run.node(node)).map(Node::path), id);
        let (excess, capacity) = (words::size(held.peak - capacity), words::size(capacity));
        excesses.push(format!("{name} ({id}) by {excess} over {capacity}"));
    }
    let excesses = words::some_of(excesses.into_iter(), 3, "; ");
    tally.report(Code::OverCapacity, |_| format!("Live bytes exceed the capacity of {excesses}"))
}
