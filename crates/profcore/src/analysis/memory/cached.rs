//! Tells the bytes that the program holds from those that Legate only keeps for reuse.
//!
//! Legate keeps a dropped array's instances until it needs the room, so a memory can look full
//! while the program holds little. Headroom and leaks are judged without those cached bytes.
//! Futures and pools belong to no array, and count as held.

use serde::{Deserialize, Serialize};

use super::Occupancies;
use crate::Profile;
use crate::legate::arrays::NodeArrays;
use crate::link::{NodeContext, Run};
use crate::model::{Bytes, Code, Diagnostic, Error, List, MemoryIndex, NodeId, Steps, Tally};
use crate::storage::Curve;

/// Legate's cache on one node whose arrays are known.
#[derive(Serialize, Deserialize)]
pub struct NodeCache {
    node: NodeId,
    bytes: Vec<(MemoryIndex, Curve)>,
    is_logged: bool,
    /// The file of Legate's own log, if that does not fit the profile.
    unused_log: Option<String>,
}

impl NodeCache {
    pub fn new(context: &NodeContext, arrays: &NodeArrays) -> Result<Self, Error> {
        let node = context.linked()?;
        let curve = |(memory, steps)| Ok((memory, Curve::new(steps, context.overflow())?));
        let bytes = arrays.cached(node).into_iter().map(curve).collect::<Result<_, Error>>()?;
        let (is_logged, unused_log) = (arrays.is_logged, arrays.unused_log.clone());
        Ok(Self { node: node.local.id, bytes, is_logged, unused_log })
    }
}

/// Legate's cache in every memory. It is empty in a run whose logs tell of no drops.
#[derive(Debug, Default)]
pub struct Cached {
    /// For each memory, the most bytes that belonged to no array of the program's.
    pub peaks: List<MemoryIndex, Bytes>,
    /// The live bytes less the cached ones, for the memories that have any.
    held: List<MemoryIndex, Option<Curve>>,
    /// The nodes whose arrays are known, in order, and whether Legate's own log names their drops.
    nodes: Vec<(NodeId, bool)>,
    unused_logs: Tally,
}

impl Cached {
    pub fn new(
        run: &Run,
        occupancy: &Occupancies,
        nodes: Vec<Option<NodeCache>>,
    ) -> Result<Self, Error> {
        let (mut all, mut parts) = (Self::default(), run.machine.memories.map(|_| Vec::new()));
        for NodeCache { node, bytes, is_logged, unused_log } in nodes.into_iter().flatten() {
            all.nodes.push((node, is_logged));
            bytes.into_iter().for_each(|(memory, steps)| parts[memory].push(steps));
            unused_log.inspect(|path| all.unused_logs.add(Some(path), path));
        }
        let blobs = &*run.nodes.blobs;
        for (parts, memory) in parts.into_vec().into_iter().zip(occupancy.iter()) {
            let cached = Curve::total(parts, blobs)?;
            let rest = || {
                let (live, cached) = (memory.live.whole(blobs)?, cached.whole(blobs)?);
                let freed = cached.changes().map(|(time, bytes)| (time, -bytes));
                let rest = Steps::from_changes(live.changes().chain(freed).collect());
                Curve::new(rest, memory.live.is_stored().then_some(blobs))
            };
            all.held.push(cached.peak_time.map(|_| rest()).transpose()?);
            all.peaks.push(cached.peak);
        }
        Ok(all)
    }

    /// A memory's live bytes without the cached ones.
    pub fn held<'a>(&'a self, memory: MemoryIndex, occupancy: &'a Occupancies) -> &'a Curve {
        self.held[memory].as_ref().unwrap_or(&occupancy[memory].live)
    }

    /// The same, but only if the logs tell which bytes are cached.
    pub fn known_held<'a>(
        &'a self,
        profile: &'a Profile,
        memory: MemoryIndex,
    ) -> Option<&'a Curve> {
        self.are_drops_logged(&profile.run, memory).map(|_| self.held(memory, &profile.occupancy))
    }

    /// Whether Legate's own log names a memory's dropped arrays, or none if no log tells of drops.
    pub fn are_drops_logged(&self, run: &Run, memory: MemoryIndex) -> Option<bool> {
        let node = run.machine.memories[memory].node()?;
        Some(self.nodes[self.nodes.binary_search_by_key(&node, |it| it.0).ok()?].1)
    }

    /// A warning about each of Legate's own logs that went unused, as its frees are not the profile's.
    pub fn unused_logs(&self) -> Option<Diagnostic> {
        let files = self.unused_logs.examples.join(", ");
        self.unused_logs.clone().report(Code::UnusedLegateLog, |_| {
            format!("The frees in {files} are not the profile's")
        })
    }
}
