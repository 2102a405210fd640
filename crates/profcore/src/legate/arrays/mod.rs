//! The program's arrays: who wrote each, who read it, and whether the program still holds it.
//!
//! An array is a field of a region tree, from its first write to its release. Legate hands one field
//! to array after array, and keeps its instances in between.

mod drops;
mod fates;
mod fields;
mod writes;

use rustc_hash::FxHashMap;

use serde::{Deserialize, Serialize};

use self::drops::Lag;
use self::fates::Fate;
use self::fields::{Field, Touch};
use crate::link::{FieldId, LaunchIndex, LinkedNode, LocalNode, Program, Role};
use crate::model::{Bytes, InstanceIndex, MemoryIndex, Nanos, OpId, Span, Steps};

/// What an array is at the end of the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    /// The program refers to it.
    Held,
    /// The program has dropped it. Legate keeps its instances until it needs the room.
    Cached,
    /// The log cannot tell.
    Unknown,
}

/// How a [`State`] is known, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Basis {
    /// The number of discards is known, but they fit other arrays as well.
    Guessed,
    /// By the places of the discards.
    Inferred,
    /// Legate made a new field like this one, which it does only if none is free.
    Proven,
    /// Legate's own log names it.
    Logged,
}

/// A launch that touched an array.
#[derive(Clone, Copy, Debug)]
pub struct AccessRef {
    pub launch: LaunchIndex,
    pub op: OpId,
    pub span: Span,
}

/// What one array has of one memory.
#[derive(Clone, Copy, Debug)]
pub struct MemoryPart {
    pub memory: MemoryIndex,
    pub instances: u64,
    pub bytes: Bytes,
}

/// One array, as one node saw it.
#[derive(Clone, Debug)]
pub struct Array {
    pub field: Option<FieldId>,
    /// How many arrays the field served before.
    pub generation: u32,
    /// The instances of its field at its last use.
    pub parts: Vec<MemoryPart>,
    pub first_write: AccessRef,
    pub last_write: AccessRef,
    pub last_read: Option<AccessRef>,
    /// False if an older log leaves open whether another launch wrote it last.
    pub sure_of_writer: bool,
    pub state: State,
    pub basis: Basis,
    /// The program held it at least up to here.
    pub held_until: LaunchIndex,
    /// When it was no longer held or in use, if it is cached.
    pub dropped: Option<Nanos>,
    /// If no later array took its field, the first write of that field.
    pub field_made: Option<AccessRef>,
}

/// Who has a field's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Owner {
    /// The array that this operation wrote last.
    Writer(OpId),
    /// Nobody: they are Legate's cache.
    Cache,
}

impl Owner {
    /// The operation, if it is one.
    pub fn writer(self) -> Option<OpId> {
        if let Self::Writer(op) = self { Some(op) } else { None }
    }
}

/// A field's instances, and each change of their owner.
type History = (Vec<InstanceIndex>, Vec<(Nanos, Owner)>);

/// What one launch did to the arrays' bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct LaunchBytes {
    /// What it wrote.
    pub written: Bytes,
    /// What it wrote last, and the program holds at the end.
    pub held: Bytes,
}

/// The arrays of one node.
#[derive(Debug)]
pub struct NodeArrays {
    /// For each launch.
    pub launch_bytes: Vec<LaunchBytes>,
    /// By field, and then in order.
    pub all: Vec<Array>,
    /// The place up to which every drop is known.
    pub settled: LaunchIndex,
    /// The file of Legate's own log, if that does not fit the profile.
    pub misfit: Option<String>,
    histories: Vec<History>,
    /// For each instance of a field, the position of that field.
    places: FxHashMap<InstanceIndex, u32>,
}

/// The number and the bytes of a field's instances over time, in each memory.
fn footprint(
    run: &LinkedNode,
    instances: &[InstanceIndex],
) -> Vec<(MemoryIndex, Steps<i64>, Steps)> {
    let life = |&at: &InstanceIndex| {
        let instance = &run.instances.all[at];
        Some((instance.memory?, instance.times.span?, instance.size))
    };
    let mut lives: Vec<_> = instances.iter().filter_map(life).collect();
    lives.sort_unstable();
    let of_memory = |lives: &[(MemoryIndex, Span, Bytes)]| {
        let count = Steps::from_spans(lives.iter().map(|life| (life.1, 1)));
        (lives[0].0, count, Steps::from_spans(lives.iter().map(|life| (life.1, life.2))))
    };
    lives.chunk_by(|a, b| a.0 == b.0).map(of_memory).collect()
}

/// For each place, a time by which the machine had come that far.
fn progress(program: &Program, fields: &[Field]) -> Vec<Nanos> {
    let mut times = vec![Nanos::MIN; program.launches.len() + 1];
    for touch in fields.iter().flat_map(|field| &field.touches) {
        // A fill is carried out long after its place.
        if program.launch(touch.tick).role != Role::Fill {
            let time = &mut times[touch.tick.next().0 as usize];
            *time = touch.span.start.max(*time);
        }
    }
    (1..times.len()).for_each(|at| times[at] = times[at].max(times[at - 1]));
    times
}

impl NodeArrays {
    fn new(run: &LinkedNode, node: &LocalNode, program: &Program) -> Self {
        let mut fields = fields::of_node(run, node, program);
        let given = run.legate_logs.iter().find(|log| log.node == node.id);
        let log = given.filter(|log| log.discards.len() == program.discards.len());
        log.into_iter().for_each(|log| fates::confirm_writes(program, &mut fields, log));
        let gaps = drops::gaps(&fields);
        let lag = (run.nodes_expected > 1).then(|| Lag::new(program, &fields));
        let logged = log.and_then(|log| fates::logged(program, &fields, &gaps, log, lag.as_ref()));
        let misfit = given.filter(|_| logged.is_none()).map(|log| log.path.clone());
        let settled = lag
            .as_ref()
            .filter(|_| logged.is_none())
            .map_or(program.end(), |lag| lag.settled(program.end()));
        let fates = logged
            .unwrap_or_else(|| fates::inferred(program, &gaps, &program.discards, lag.as_ref()));
        let ends: Vec<_> = gaps
            .iter()
            .zip(fates)
            .filter_map(|(gap, fate)| Some((gap.field, gap.touch, fate?)))
            .collect();
        let progress = progress(program, &fields);
        let mut arrays = Self {
            launch_bytes: vec![LaunchBytes::default(); program.launches.len()],
            all: Vec::new(),
            settled,
            misfit,
            histories: Vec::new(),
            places: FxHashMap::default(),
        };
        for (field, ends) in fields.into_iter().zip(ends.chunk_by(|a, b| a.0 == b.0)) {
            arrays.add_field(run, program, field, ends.iter().map(|end| (end.1, end.2)), &progress);
        }
        arrays
    }

    /// Adds a field's arrays, each given by its last touch and its fate.
    fn add_field(
        &mut self,
        run: &LinkedNode,
        program: &Program,
        field: Field,
        ends: impl Iterator<Item = (usize, Fate)>,
        progress: &[Nanos],
    ) {
        let (footprint, mut history, mut first) = (footprint(run, &field.instances), Vec::new(), 0);
        let visit = |touch: &Touch| AccessRef {
            launch: touch.tick,
            op: program.launch(touch.tick).op,
            span: touch.span,
        };
        let mut note = |time: Nanos, owner| {
            let latest = history.last().map_or(time, |&(latest, _)| time.max(latest));
            history.push((latest, owner));
        };
        for (generation, (last, fate)) in (0..).zip(ends) {
            let (touches, next) = (&field.touches[first..=last], field.touches.get(last + 1));
            first = last + 1;
            let written = touches.iter().rposition(|touch| touch.writes).unwrap_or(0);
            let used_until = touches.iter().map(|touch| touch.span.stop).max().unwrap_or_default();
            let dropped = (fate.state == State::Cached).then(|| {
                let dropped =
                    used_until.max(progress[fate.held_until.min(program.end()).0 as usize]);
                next.map_or(dropped, |next| dropped.min(next.span.start))
            });
            for touch in touches.iter().filter(|touch| touch.writes) {
                note(touch.span.start, Owner::Writer(visit(touch).op));
                self.launch_bytes[touch.tick.0 as usize].written += touch.bytes;
            }
            dropped.into_iter().for_each(|time| note(time, Owner::Cache));
            let moment = touches[touches.len() - 1].span;
            let moment = moment.start.max(moment.stop - Nanos::TICK);
            let parts = footprint.iter().map(|(memory, count, bytes)| MemoryPart {
                memory: *memory,
                instances: count.at(moment) as u64,
                bytes: bytes.at(moment),
            });
            if fate.state == State::Held {
                self.launch_bytes[touches[written].tick.0 as usize].held +=
                    parts.clone().map(|part| part.bytes).sum();
            }
            self.all.push(Array {
                field: field.id,
                generation,
                parts: parts.filter(|part| part.instances > 0).collect(),
                first_write: visit(&touches[0]),
                last_write: visit(&touches[written]),
                last_read: touches.iter().rfind(|touch| !touch.writes).map(visit),
                sure_of_writer: touches[written..].iter().all(|touch| touch.sure),
                state: fate.state,
                basis: fate.basis,
                held_until: fate.held_until,
                dropped,
                field_made: next.is_none().then(|| visit(&field.touches[0])),
            });
        }
        self.places.extend(field.instances.iter().map(|&at| (at, self.histories.len() as u32)));
        self.histories.push((field.instances, history));
    }

    /// Each change in who owns an instance, in order of time, if it is of one of the arrays.
    pub fn owners(&self, instance: InstanceIndex) -> Option<&[(Nanos, Owner)]> {
        Some(&self.histories[*self.places.get(&instance)? as usize].1)
    }

    /// The cached bytes in each memory that has any.
    pub fn cached(&self, run: &LinkedNode) -> Vec<(MemoryIndex, Steps)> {
        let mut changes = FxHashMap::<_, Vec<_>>::default();
        for (instances, history) in &self.histories {
            let stops = history.iter().skip(1).map(|change| change.0).chain([run.window.span.stop]);
            let idle = history.iter().zip(stops).filter(|(change, _)| change.1 == Owner::Cache);
            let idle: Vec<_> = idle
                .map(|(change, stop)| Span::new(change.0, stop).clip(run.window.span))
                .collect();
            for (memory, _, bytes) in footprint(run, if idle.is_empty() { &[] } else { instances })
            {
                for (span, bytes) in idle.iter().flat_map(|&span| bytes.segments(span)) {
                    changes
                        .entry(memory)
                        .or_default()
                        .extend([(span.start, bytes), (span.stop, -bytes)]);
                }
            }
        }
        changes
            .into_iter()
            .map(|(memory, changes)| (memory, Steps::from_changes(changes)))
            .collect()
    }
}

/// Whether a node's log tells when arrays were dropped.
pub fn are_known(node: &LinkedNode) -> bool {
    // Legate has discarded since about when Legion began to log its event graph.
    let tells_of_drops = node.is_legate && (node.records_events || node.has_discards);
    // An unfinished log lacks the instances that were alive, and an uneven part of the discards.
    tells_of_drops && node.local.log.calibration_error().is_some()
}

/// A node's arrays, if they [are known](are_known).
#[inline]
pub fn of(node: &LinkedNode) -> Option<&NodeArrays> {
    let new = || are_known(node).then(|| NodeArrays::new(node, &node.local, node.program()));
    node.cache.get(new).as_ref()
}
