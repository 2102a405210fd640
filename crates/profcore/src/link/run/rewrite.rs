//! Changes the records before anything is joined: it drops short calls, moves times to a job's
//! clock or the nodes' common one, and renumbers the logs of separate runtimes.

use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::separate_runtimes::Renumbering;
use crate::link::map_reduce::shard::{Records, Shard};
use crate::link::{Clocks, LegionLog, LogMetadata, MapTask, NodeContext, Nodes};
use crate::model::{Error, EventId, Nanos, NodeId, Span};
use crate::storage::records::{Call, CallKind, SPECS, ZeroTime};
use crate::storage::{LoadContext, NodeLog, Record, Row};

/// A change to every node's log. As a task, it stores a spilled log again.
#[derive(Serialize, Deserialize)]
pub enum Rewrite {
    /// Puts every time on the common clock.
    Align(Clocks),
    /// Moves time 0 back by so much, which adds that to every time.
    Delay(Nanos),
    Renumber(Renumbering),
}

impl Rewrite {
    fn apply(&self, log: &mut LegionLog, load: &LoadContext) {
        match self {
            Self::Align(clocks) => move_times(log, |node, time| clocks.aligned(node, time), load),
            &Self::Delay(delay) => {
                move_times(log, |_, time| time + delay, load);
                Arc::make_mut(&mut log.records).rewrite(ZeroTime::KIND as usize, load, |row| {
                    let ZeroTime { zero_time } = ZeroTime::from_columns(|column| row[column]);
                    *row = ZeroTime { zero_time: zero_time - delay }.to_raw();
                    true
                });
            }
            Self::Renumber(renumbering) => renumbering.apply(log, load),
        }
    }
}

impl MapTask for Rewrite {
    type Partial = (LogMetadata, Records);
    const NEEDS_EVENTS: bool = true;

    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error> {
        let mut log = context.log()?.clone();
        self.apply(&mut log, &LoadContext::default());
        let metadata = LogMetadata::new(&log);
        Ok((metadata, Records::spill(Arc::unwrap_or_clone(log.records), context.blobs)?))
    }
}

/// The records of `nodes` after `task`. It brings their `metadata` up to date.
pub fn all(
    nodes: Nodes,
    metadata: &mut [LogMetadata],
    task: &Rewrite,
    load: &LoadContext,
) -> Result<Vec<Records>, Error> {
    let is_spilled = |&at: &usize| matches!(nodes.shards[at].records, Records::Spilled { .. });
    let spilled = Vec::from_iter((0..metadata.len()).filter(is_spilled));
    let mut done = vec![None; metadata.len()];
    let jobs: Vec<_> = spilled.chunks(1).map(|at| (at, task)).collect();
    nodes.run_jobs(&jobs, |number, aligned| {
        done[spilled[number]] = Some(aligned);
        Ok(())
    })?;
    // A log in memory is changed in place, which needs its shard to be dropped first.
    let in_place = |shard: Shard| {
        let records = shard.records.fetch(&nodes.blobs, true)?;
        let mut log = LegionLog { node: shard.node, records };
        drop(shard);
        task.apply(&mut log, load);
        Ok::<_, Error>((LogMetadata::new(&log), Records::InMemory(log.records)))
    };
    let finish = |((shard, done), old): ((Shard, Option<_>), &mut LogMetadata)| {
        let (new, records) = done.map_or_else(|| in_place(shard), Ok)?;
        *old = LogMetadata { vocabulary: old.vocabulary.clone(), start: old.start, ..new };
        Ok(records)
    };
    nodes.shards.into_par_iter().zip(done).zip(metadata).map(finish).collect()
}

pub fn drop_short_calls(log: &mut NodeLog, shortest: Nanos, load: &LoadContext) {
    log.rewrite(Call::KIND as usize, load, |row| {
        let call = Call::from_columns(|column| row[column]);
        let is_short =
            Span::between(call.start, call.stop).is_some_and(|span| span.len() < shortest);
        !(is_short && matches!(call.record, CallKind::Mapper | CallKind::Runtime))
    });
}

/// Changes every time to what `moved` gives for it and the node whose clock it is on. For a message's
/// `spawn` that is the sender.
fn move_times(log: &mut LegionLog, moved: impl Fn(NodeId, Nanos) -> Nanos, load: &LoadContext) {
    let (node, log) = (log.node, Arc::make_mut(&mut log.records));
    log.latest = log.latest.and_then(|time| Nanos::logged(moved(node, time).0));
    for (table, spec) in SPECS.iter().enumerate() {
        let named = |name| spec.fields.iter().position(|field| field.names[0] == name);
        let (spawn, creator) = (named("spawn"), named("creator"));
        let times: Vec<_> =
            (0..spec.fields.len()).filter(|&at| spec.fields[at].is_time()).collect();
        if times.is_empty() {
            continue;
        }
        log.rewrite(table, load, |row| {
            for &column in &times {
                let sender =
                    creator.filter(|_| Some(column) == spawn).and_then(|at| EventId::new(row[at]));
                if let Some(time) = Nanos::logged(row[column] as i64) {
                    row[column] = moved(sender.map_or(node, EventId::node), time).0 as u64;
                }
            }
            true
        });
    }
}
