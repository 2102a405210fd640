//! Makes a longer or wider run out of a real one: `stretch OUT REPEATS COPIES gzip|plain LOG...`.
//!
//! The run's records are repeated in time, and its nodes are copied side by side. Times and ids
//! are rewritten so that every repeat and every copy is a valid run of its own, and descriptors
//! are written once. It needs logs of format 1007 or later.
//!
//! With `SCATTER=1` in the environment only the copies are repeated, each at its own time but from
//! another copy of the machine, so that every node copies to many others.

use std::error::Error;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use bench_tools::log::{Field, Log};
use flate2::Compression;
use flate2::write::GzEncoder;
use rayon::prelude::*;

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

/// The records that describe something and do not happen. Every other kind is repeated.
const ONCE: &[&str] = &[
    "MapperName",
    "MapperCallDesc",
    "RuntimeCallDesc",
    "MetaDesc",
    "OpDesc",
    "ProcDesc",
    "MaxDimDesc",
    "RuntimeConfig",
    "MachineDesc",
    "CalibrationErr",
    "ZeroTime",
    "Provenance",
    "MemDesc",
    "ProcMDesc",
    "TaskKind",
    "TaskVariant",
    "BacktraceDesc",
];
/// The records of index spaces and regions, which only the first copy of the machine keeps.
const SHARED: &[&str] = &["IndexS", "IndexPartition", "Field", "PartDesc", "LogicalRegion"];
const EVENTS: &[&str] = &[
    "creator",
    "critical",
    "wait_event",
    "inst_uid",
    "src_inst",
    "dst_inst",
    "result",
    "precondition",
    "pre0",
    "pre1",
    "pre2",
    "pre3",
    "previous",
    "next",
    "external",
];
/// An event's index has 27 bits and a barrier's 24, of which real runs use few.
const INDEX_BITS: u32 = 24;
/// Below the index lies the generation, which counts how often Realm has used that event.
const GENERATION_BITS: u32 = 20;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Time,
    Event,
    Finish,
    Op,
    Hardware,
    Source,
    Instance,
    Node,
    Nodes,
    Drift,
    Other,
}

fn role(record: &str, field: &Field) -> Role {
    match (field.name.as_str(), field.label.as_str()) {
        (_, "timestamp_t") => Role::Time,
        ("src", _) if record == "CopyInstInfo" => Role::Source,
        (_, "ProcID" | "MemID") => Role::Hardware,
        (_, "InstID") => Role::Instance,
        ("op_id", _) => Role::Op,
        ("parent_id", _) if matches!(record, "OperationInstance" | "SliceOwner") => Role::Op,
        ("node_id", _) => Role::Node,
        ("num_nodes", _) => Role::Nodes,
        ("calibration_err", _) => Role::Drift,
        ("fevent", _) => Role::Finish,
        (name, _) if EVENTS.contains(&name) => Role::Event,
        _ => Role::Other,
    }
}

/// How far one repeat lies from the next.
#[derive(Default)]
struct Strides {
    time: u64,
    op: u64,
    event_index: u64,
    generation: u64,
}

impl Strides {
    /// What a repeat adds to an event's id. When the indexes run out, it takes later generations.
    fn event(&self, repeat: u64) -> u64 {
        let room = (1 << INDEX_BITS) / self.event_index;
        ((repeat % room * self.event_index) << GENERATION_BITS) + repeat / room * self.generation
    }
}

struct Plan {
    nodes: u64,
    repeats: u64,
    copies: u64,
    strides: Strides,
    scatters: bool,
}

impl Plan {
    fn rewrite(&self, role: Role, value: u64, repeat: u64, copy: u64, serial: u64) -> u64 {
        let first_node = copy * self.nodes;
        let repeat = if self.scatters && role != Role::Finish { 0 } else { repeat };
        match role {
            Role::Node => value + first_node,
            Role::Nodes => value * self.copies,
            Role::Drift if !self.scatters => value.wrapping_mul(self.repeats),
            _ if value == 0 || value == u64::MAX => value,
            Role::Time if (value as i64) > 0 => value + repeat * self.strides.time,
            Role::Event | Role::Finish => {
                value
                    + (first_node << if value >> 63 == 1 { 47 } else { 44 })
                    + self.strides.event(repeat)
            }
            // An operation's id, modulo the number of nodes, is the node that made it.
            Role::Op => {
                (value / self.nodes + repeat * self.strides.op) * self.nodes * self.copies
                    + value % self.nodes
                    + first_node
            }
            Role::Source if self.scatters => {
                value + (((copy + serial) % self.copies * self.nodes) << 40)
            }
            Role::Hardware | Role::Source => value + (first_node << 40),
            Role::Instance => value + (first_node << 46) + (first_node << 30),
            _ => value,
        }
    }

    fn write(&self, log: &Log, copy: u64, mut out: impl Write) -> Outcome<()> {
        let roles = log.by_kind(|name, fields| {
            fields.iter().map(|field| role(name, field)).collect::<Vec<_>>()
        });
        let shared = log.by_kind(|name, _| SHARED.iter().any(|start| name.starts_with(start)));
        let once = log
            .by_kind(|name, _| ONCE.contains(&name) || self.scatters && !name.starts_with("Copy"));
        out.write_all(log.header())?;
        let (mut bytes, mut serial) = (Vec::new(), 0);
        for repeat in 0..self.repeats {
            log.each(|kind, record, offsets| {
                if repeat > 0 && (once[kind] || shared[kind]) || copy > 0 && shared[kind] {
                    return Ok(());
                }
                bytes.clear();
                bytes.extend(record);
                for (&role, range) in roles[kind]
                    .iter()
                    .zip(offsets.windows(2))
                    .filter(|(role, _)| **role != Role::Other)
                {
                    serial += u64::from(role == Role::Source);
                    let field = &mut bytes[range[0]..range[1]];
                    let value = self.rewrite(role, Log::number(field), repeat, copy, serial);
                    field.copy_from_slice(&value.to_le_bytes()[..field.len()]);
                }
                out.write_all(&bytes)
            })?;
        }
        Ok(out.flush()?)
    }
}

fn strides(logs: &[Log]) -> Outcome<Strides> {
    let mut most = Strides::default();
    for log in logs {
        let roles = log.by_kind(|name, fields| {
            fields.iter().map(|field| role(name, field)).collect::<Vec<_>>()
        });
        log.each(|kind, record, offsets| {
            for (role, range) in
                roles[kind].iter().zip(offsets.windows(2)).filter(|(role, _)| **role != Role::Other)
            {
                match (role, Log::number(&record[range[0]..range[1]])) {
                    (_, u64::MAX) => {}
                    (Role::Time, time) if (time as i64) > 0 => most.time = most.time.max(time + 1),
                    (Role::Op, op) => most.op = most.op.max(op / logs.len() as u64 + 1),
                    (Role::Event | Role::Finish, event) => {
                        let index = (event >> GENERATION_BITS) % (1 << INDEX_BITS);
                        most.event_index = most.event_index.max(index + 1);
                        most.generation = most.generation.max(event % (1 << GENERATION_BITS) + 2);
                    }
                    _ => {}
                }
            }
            Ok(())
        })?;
    }
    Ok(most)
}

fn main() -> Outcome<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [out, repeats, copies, packing, paths @ ..] = &arguments[..] else {
        return Err(
            "usage: stretch OUT REPEATS COPIES gzip|plain LOG..., with the logs in order of node"
                .into(),
        );
    };
    let logs =
        paths.par_iter().map(|path| Log::read(path.as_ref())).collect::<Result<Vec<_>, _>>()?;
    let plan = Plan {
        nodes: logs.len() as u64,
        repeats: repeats.parse()?,
        copies: copies.parse()?,
        strides: strides(&logs)?,
        scatters: std::env::var_os("SCATTER").is_some(),
    };
    let rounds = plan.repeats.div_ceil((1 << INDEX_BITS) / plan.strides.event_index);
    if rounds > 1 && rounds * plan.strides.generation > 1 << GENERATION_BITS {
        return Err("the events' ids do not have room for so many repeats".into());
    }
    std::fs::create_dir_all(out)?;
    (0..plan.nodes * plan.copies).into_par_iter().try_for_each(|node| {
        let (log, copy) = (&logs[(node % plan.nodes) as usize], node / plan.nodes);
        let create =
            |suffix| File::create_new(Path::new(out).join(format!("prof_{node}.{suffix}")));
        match packing.as_str() {
            "gzip" => plan.write(
                log,
                copy,
                BufWriter::new(GzEncoder::new(create("gz")?, Compression::default())),
            ),
            _ => plan.write(log, copy, BufWriter::new(create("prof")?)),
        }
    })
}
