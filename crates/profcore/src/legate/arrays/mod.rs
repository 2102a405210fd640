//! The program's arrays: who wrote each, who read it, and whether the program still holds it.
//!
//! A profile knows only instances. Legate keeps those after the program drops an array, and hands
//! their field to the next array, so instances show neither a leak nor its line. Here an array is a
//! field of a region tree, from its first write to its release. Slices share the field, and so are
//! one array. [`fields`] lists the accesses to each field, [`writes`] decides which of them wrote,
//! [`drops`] and [`ends`] find where each array ended, and this file cuts the accesses at those
//! ends.

mod drops;
mod ends;
mod fields;
mod writes;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use self::drops::{DeadInterval, Lag};
use self::ends::ArrayEnd;
use self::fields::{Field, FieldAccess};
use crate::link::{FieldId, LaunchIndex, LinkedNode, Program, Role};
use crate::model::{Bytes, InstanceIndex, MemoryIndex, Nanos, OpId, Percent, Span, Steps, named};

named! {
    /// What an array is at the end of the work.
    State {
        /// The program refers to it.
        Held = "held",
        /// The program has dropped it. Legate keeps its instances until it needs the room.
        Cached = "cached",
        Unknown = "unknown",
    }
}

named! {
    /// How a [`State`] is known, from worst to best.
    Basis {
        /// The number of discards is known, but they fit other arrays as well.
        Guessed = "guessed",
        /// The positions of the discards in the program point to it.
        Inferred = "inferred",
        /// Legate made a new field like this one, which it does only if none is free.
        Proven = "proven",
        /// Legate's own log names it.
        Logged = "logged",
    }
}

/// A launch that read or wrote an array.
#[derive(Clone, Copy)]
pub struct AccessRef {
    pub launch: LaunchIndex,
    pub op: OpId,
    pub span: Span,
}

/// What one array has of one memory.
pub struct MemoryPart {
    pub memory: MemoryIndex,
    pub instances: u64,
    pub bytes: Bytes,
}

/// One array, as one node saw it.
pub struct Array {
    pub field: Option<FieldId>,
    /// How many arrays the field served before.
    pub generation: u32,
    /// The instances of its field at its last use, or at the end of the work if it is held then.
    pub parts: Vec<MemoryPart>,
    pub element_size: Option<u64>,
    /// Every launch that read or wrote it, in order.
    pub accesses: Box<[FieldAccess]>,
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
    /// Whether no later array took its field.
    pub is_last_of_field: bool,
}

/// Reads of no more than this share of an array are of a small view, and do not need the rest.
const SMALL_VIEW: Percent = Percent(10);

impl Array {
    /// The last launch from which on the program still reads more than a small view of it.
    pub fn needed_until(&self) -> Option<LaunchIndex> {
        let mut unread = SMALL_VIEW.of(self.accesses.iter().map(|access| access.touched).max()?);
        let mut reads = self.accesses.iter().filter(|access| !access.writes);
        let last = reads.rfind(|read| {
            unread -= read.touched;
            unread <= Bytes::ZERO
        });
        last.map(|read| read.launch)
    }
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
    pub fn writer(self) -> Option<OpId> {
        if let Self::Writer(op) = self { Some(op) } else { None }
    }
}

/// A field's instances, and each change of their owner in order of time.
struct FieldHistory {
    instances: Vec<InstanceIndex>,
    owners: Vec<(Nanos, Owner)>,
}

/// What one launch did to the arrays' bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct LaunchBytes {
    pub written: Bytes,
    /// What it wrote last, and the program holds at the end.
    pub held: Bytes,
}

/// The arrays of one node.
#[derive(Default)]
pub struct NodeArrays {
    pub launch_bytes: Vec<LaunchBytes>,
    /// By field, and then in order.
    pub all: Vec<Array>,
    /// The launch up to which every drop is known.
    pub settled: LaunchIndex,
    /// Whether Legate's own log names the dropped arrays. Otherwise they are inferred.
    pub is_logged: bool,
    /// The file of Legate's own log, if that does not fit the profile.
    pub unused_log: Option<String>,
    histories: Vec<FieldHistory>,
    /// For each instance of a field, the position of that field's history.
    history_of: FxHashMap<InstanceIndex, u32>,
}

/// The number and the bytes of some instances over time, in each memory.
fn footprint(node: &LinkedNode, of: &[InstanceIndex]) -> Vec<(MemoryIndex, Steps<i64>, Steps)> {
    let instances = of.iter().map(|&at| &node.instances.all[at]);
    let mut lives: Vec<_> =
        instances.filter_map(|it| Some((it.memory?, it.times.span?, it.size))).collect();
    lives.sort_unstable();
    let of_memory = |lives: &[(MemoryIndex, Span, Bytes)]| {
        let count = Steps::from_spans(lives.iter().map(|&(_, life, _)| (life, 1)));
        (lives[0].0, count, Steps::from_spans(lives.iter().map(|&(_, life, size)| (life, size))))
    };
    lives.chunk_by(|a, b| a.0 == b.0).map(of_memory).collect()
}

/// For each position in the program, a time by which the launches before it had started.
fn start_times(program: &Program, fields: &[Field]) -> Vec<Nanos> {
    let mut times = vec![Nanos::MIN; program.launches.len() + 1];
    for access in fields.iter().flat_map(|field| &field.accesses) {
        // A fill is carried out long after the program issues it.
        if program.launch(access.launch).role != Role::Fill {
            let time = &mut times[access.launch.next().0 as usize];
            *time = access.span.start.max(*time);
        }
    }
    (1..times.len()).for_each(|at| times[at] = times[at].max(times[at - 1]));
    times
}

impl NodeArrays {
    fn new(node: &LinkedNode) -> Self {
        let (program, mut fields) = (node.program(), fields::of_node(node));
        let given = node.legate_logs.iter().find(|log| log.node == node.local.id);
        let log = given.filter(|log| log.discards.len() == program.discards.len());
        log.inspect(|log| ends::confirm_writes(program, &mut fields, log));
        let intervals = drops::dead_intervals(program, &fields);
        let lag = (node.nodes_per_runtime > 1).then(|| Lag::new(program, &fields));
        let (lag, end) = (lag.as_ref(), program.end());
        let logged = log.and_then(|log| ends::logged(program, &fields, &intervals, log, lag));
        let mut arrays = Self {
            launch_bytes: vec![LaunchBytes::default(); program.launches.len()],
            settled: lag.filter(|_| logged.is_none()).map_or(end, |lag| lag.settled(end)),
            is_logged: logged.is_some(),
            unused_log: given.filter(|_| logged.is_none()).map(|log| log.path.clone()),
            ..Self::default()
        };
        let ends =
            logged.unwrap_or_else(|| ends::inferred(program, &intervals, &program.discards, lag));
        let ends: Vec<_> =
            intervals.iter().zip(ends).filter_map(|(at, end)| Some((at, end?))).collect();
        let start_times = start_times(program, &fields);
        let by_field = ends.chunk_by(|(a, _), (b, _)| a.field == b.field);
        for (field, ends) in fields.into_iter().zip(by_field) {
            arrays.add_field(node, program, field, ends, &start_times);
        }
        arrays
    }

    /// Cuts a field's accesses into one array for each of `ends`.
    fn add_field(
        &mut self,
        node: &LinkedNode,
        program: &Program,
        field: Field,
        ends: &[(&DeadInterval, ArrayEnd)],
        start_times: &[Nanos],
    ) {
        let (footprint, mut owners, mut first) = (footprint(node, &field.instances), Vec::new(), 0);
        let to_ref = |&FieldAccess { launch, span, .. }: &FieldAccess| AccessRef {
            launch,
            op: program.launch(launch).op,
            span,
        };
        // Tasks can start out of order, but owners change in the program's order.
        let mut set_owner = |time: Nanos, owner| {
            let latest = owners.last().map_or(time, |&(latest, _)| time.max(latest));
            owners.push((latest, owner));
        };
        for (generation, &(interval, ArrayEnd { state, held_until, basis })) in (0..).zip(ends) {
            let accesses = &field.accesses[first..=interval.access];
            first = interval.access + 1;
            let next = field.accesses.get(first);
            let last_write = accesses.iter().rposition(|access| access.writes).unwrap_or(0);
            let dropped = (state == State::Cached).then(|| {
                let used_until = accesses.iter().map(|it| it.span.stop).max().unwrap_or_default();
                let dropped = used_until.max(start_times[held_until.min(program.end()).0 as usize]);
                next.map_or(dropped, |next| dropped.min(next.span.start))
            });
            for write in accesses.iter().filter(|access| access.writes) {
                set_owner(write.span.start, Owner::Writer(to_ref(write).op));
                self.launch_bytes[write.launch.0 as usize].written += write.bytes;
            }
            dropped.inspect(|&time| set_owner(time, Owner::Cache));
            let last_use = field.accesses[interval.access].span;
            let mut moment = last_use.start.max(last_use.stop - Nanos::TICK);
            if state == State::Held {
                // Legion may have freed a spare copy since, and given its bytes to another array.
                moment = moment.max(start_times[start_times.len() - 1]);
            }
            let parts = footprint.iter().map(|(memory, count, bytes)| MemoryPart {
                memory: *memory,
                instances: count.at(moment) as u64,
                bytes: bytes.at(moment),
            });
            if state == State::Held {
                self.launch_bytes[accesses[last_write].launch.0 as usize].held +=
                    parts.clone().map(|part| part.bytes).sum();
            }
            self.all.push(Array {
                field: field.id,
                generation,
                parts: parts.filter(|part| part.instances > 0).collect(),
                element_size: field.element_size,
                accesses: accesses.into(),
                first_write: to_ref(&accesses[0]),
                last_write: to_ref(&accesses[last_write]),
                last_read: accesses.iter().rfind(|access| !access.writes).map(to_ref),
                sure_of_writer: accesses[last_write..].iter().all(|access| access.is_sure),
                state,
                basis,
                held_until,
                dropped,
                is_last_of_field: next.is_none(),
            });
        }
        self.history_of.extend(field.instances.iter().map(|&at| (at, self.histories.len() as u32)));
        self.histories.push(FieldHistory { instances: field.instances, owners });
    }

    /// Each change in who owns an instance, in order of time, if it is of one of the arrays.
    pub fn owners(&self, instance: InstanceIndex) -> Option<&[(Nanos, Owner)]> {
        Some(&self.histories[*self.history_of.get(&instance)? as usize].owners)
    }

    /// The cached bytes in each memory that has any.
    pub fn cached(&self, node: &LinkedNode) -> Vec<(MemoryIndex, Steps)> {
        let (mut changes, window) = (FxHashMap::<_, Vec<_>>::default(), node.window.span);
        for FieldHistory { instances, owners } in &self.histories {
            let stops = owners.iter().skip(1).map(|&(time, _)| time).chain([window.stop]);
            let cached = owners.iter().zip(stops).filter(|((_, owner), _)| *owner == Owner::Cache);
            let spans: Vec<_> =
                cached.map(|(&(start, _), stop)| Span::new(start, stop).clip(window)).collect();
            for (memory, _, bytes) in
                footprint(node, if spans.is_empty() { &[] } else { instances })
            {
                for (span, bytes) in spans.iter().flat_map(|&span| bytes.segments(span)) {
                    let both = [(span.start, bytes), (span.stop, -bytes)];
                    changes.entry(memory).or_default().extend(both);
                }
            }
        }
        changes.into_iter().map(|(memory, all)| (memory, Steps::from_changes(all))).collect()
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
    node.cache.get(|| are_known(node).then(|| NodeArrays::new(node))).as_ref()
}
