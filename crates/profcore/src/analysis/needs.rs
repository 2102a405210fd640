//! Bytes that are needed against bytes that are only held.

use rayon::prelude::*;

use super::Profile;
use crate::link::Instance;
use crate::model::{Bytes, Nanos, Span, Steps};

/// How much of one memory's contents was of use.
#[derive(Debug, Default)]
pub struct Needs {
    /// The live bytes that some later work uses, or may use.
    pub needed: Steps,
    /// Each instance's size times the time from its last use to its destruction.
    pub idle_byte_seconds: f64,
    /// The bytes of padding that are live at each moment.
    pub padding: Steps,
    /// Whether any instance says how much of it is padding.
    pub knows_padding: bool,
    /// How long its instances waited for space, added up.
    pub wait: Nanos,
    /// The longest such wait.
    pub longest_wait: Nanos,
}

impl Profile {
    /// The part of an instance's life, inside the window, that follows its last use.
    pub fn idle(&self, instance: &Instance) -> Option<Span> {
        let life = self.run.life(instance);
        Some(Span::new(self.lifespans.of(&self.run, instance)?.last.0.stop, life.stop).clip(life))
    }

    /// The bytes of an instance that hold no point of its region. Format 1011 first tells.
    pub fn padding(&self, instance: &Instance) -> Option<Bytes> {
        let layouts = self.run.layouts();
        let spaces = layouts.get(instance.uid)?.spaces?;
        let wanted = layouts.size(spaces.union_space)?;
        let allocated =
            layouts.size(spaces.piece_space).map_or(wanted.dense_size, |pieces| pieces.sparse_size);
        let unused = u128::from(allocated.saturating_sub(wanted.sparse_size));
        Some((instance.size as u128 * unused / u128::from(allocated.max(1))) as Bytes)
    }
}

/// The needs of each of the machine's memories that `wanted` accepts.
pub fn needs(profile: &Profile, wanted: impl Fn(usize) -> bool) -> Vec<(usize, Needs)> {
    let run = &profile.run;
    let mut members = vec![Vec::new(); run.machine.memories.len()];
    for instance in run.instances().filter(|instance| instance.node.is_some()) {
        instance.memory.into_iter().for_each(|memory| members[memory as usize].push(instance));
    }
    let members: Vec<_> = members
        .into_iter()
        .enumerate()
        .filter(|(at, members)| !members.is_empty() && wanted(*at))
        .collect();
    run.layouts();
    let measure = |members: Vec<&Instance>| {
        let (mut needs, mut needed, mut padded) = (Needs::default(), Vec::new(), Vec::new());
        for instance in members {
            let (life, idle) = (run.life(instance), profile.idle(instance));
            needed.push((
                Span::new(life.start, idle.map_or(life.stop, |idle| idle.start)),
                instance.size,
            ));
            padded.extend(profile.padding(instance).map(|bytes| (life, bytes)));
            needs.idle_byte_seconds +=
                instance.size as f64 * idle.map_or(0, Span::len) as f64 / 1e9;
            let wait = Span::between(instance.times.create, instance.times.start())
                .map_or(0, |wait| run.window.overlap(wait));
            (needs.wait, needs.longest_wait) =
                (needs.wait.saturating_add(wait), needs.longest_wait.max(wait));
        }
        Needs {
            knows_padding: !padded.is_empty(),
            needed: Steps::from_spans(needed),
            padding: Steps::from_spans(padded),
            ..needs
        }
    };
    members.into_par_iter().map(|(at, members)| (at, measure(members))).collect()
}
