//! Live bytes in each memory. An instance holds its bytes from `ready` until `destroy`.

use rayon::prelude::*;

use crate::link::{CapacityModel, Node, Run};
use crate::model::{Bytes, Code, Diagnostic, Steps, Tally, ratio, words};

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

pub(super) fn measure(run: &Run) -> Vec<Occupancy> {
    let mut lives = vec![Vec::new(); run.machine.memories.len()];
    for instance in run.instances() {
        if let Some(memory) = instance.memory {
            let life = instance.times.span.unwrap_or_default().clip(run.window.span);
            lives[memory as usize].push((life, instance.size));
        }
    }
    let measure = |(lives, memory): (Vec<_>, &crate::link::Memory)| {
        let instances = lives.len() as u64;
        let live = Steps::from_spans(lives);
        let peak = live.peak();
        let capacity = match memory.model {
            CapacityModel::Static => memory.declared,
            CapacityModel::Dynamic => Some(peak),
            CapacityModel::Unknown => None,
        };
        Occupancy { live, peak, capacity, instances }
    };
    lives.into_par_iter().zip(&run.machine.memories).map(measure).collect()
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
