//! Changes to the logs that the user asked for, made before anything is joined.

use std::sync::Arc;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::link::node_context::{Records, Shard};
use crate::link::{Clocks, LegionLog, LogMetadata, MapTask, NodeContext, Nodes};
use crate::model::{Error, EventId, Nanos, Span};
use crate::storage::records::{Call, CallKind, SPECS};
use crate::storage::{LoadContext, NodeLog, Record, Row};

/// Has a node park its log again, with every time on the common clock.
#[derive(Serialize, Deserialize)]
pub struct Align(Clocks);

impl MapTask for Align {
    type Partial = (LogMetadata, Records);
    const NEEDS_EVENTS: bool = true;

    fn map(&self, context: &NodeContext) -> Self::Partial {
        let mut log = context.log().clone();
        move_times(&mut log, &self.0, &LoadContext::default());
        (LogMetadata::new(&log), Records::park(Arc::unwrap_or_clone(log.records), context.blobs))
    }
}

/// The records of `nodes` on the common clock. It brings their `heads` up to date.
pub fn align(
    nodes: Nodes,
    heads: &mut [LogMetadata],
    clocks: &Clocks,
    control: &LoadContext,
) -> Result<Vec<Records>, Error> {
    let parked =
        (0..heads.len()).filter(|&at| matches!(nodes.slots[at].records, Records::Parked { .. }));
    let (positions, question) = (Vec::from_iter(parked), Align(clocks.clone()));
    let mut done: Vec<_> = heads.iter().map(|_| None).collect();
    let jobs: Vec<_> = positions.chunks(1).map(|at| (at, &question)).collect();
    nodes.each(&jobs, |job, answer| done[positions[job]] = Some(answer));
    nodes.blobs.check()?;
    let finish = |((slot, done), head): ((Shard, Option<_>), &mut LogMetadata)| {
        let (new, records) = done.unwrap_or_else(|| {
            let mut log =
                LegionLog { node: slot.node, records: slot.records.fetch(&nodes.blobs, true) };
            drop(slot);
            move_times(&mut log, clocks, control);
            (LogMetadata::new(&log), Records::Kept(log.records))
        });
        *head = LogMetadata { vocabulary: head.vocabulary.clone(), ..new };
        records
    };
    Ok(nodes.slots.into_par_iter().zip(done).zip(heads).map(finish).collect())
}

pub fn drop_short_calls(log: &mut NodeLog, shortest: Nanos, control: &LoadContext) {
    log.rewrite(Call::KIND as usize, control, |row| {
        let call = Call::from_columns(|column| row[column]);
        let is_short =
            Span::between(call.start, call.stop).is_some_and(|span| span.len() < shortest);
        !(is_short && matches!(call.record, CallKind::Mapper | CallKind::Runtime))
    });
}

fn move_times(log: &mut LegionLog, clocks: &Clocks, control: &LoadContext) {
    let (node, log) = (log.node, Arc::make_mut(&mut log.records));
    log.latest = log.latest.and_then(|time| Nanos::logged(clocks.aligned(node, time).0));
    for (table, spec) in SPECS.iter().enumerate() {
        let named = |name| spec.fields.iter().position(|field| field.names[0] == name);
        let (spawn, creator) = (named("spawn"), named("creator"));
        let times: Vec<_> =
            (0..spec.fields.len()).filter(|&at| spec.fields[at].is_time()).collect();
        if times.is_empty() {
            continue;
        }
        log.rewrite(table, control, |row| {
            for &column in &times {
                let sender =
                    creator.filter(|_| Some(column) == spawn).and_then(|at| EventId::new(row[at]));
                if let Some(time) = Nanos::logged(row[column] as i64) {
                    row[column] = clocks.aligned(sender.map_or(node, EventId::node), time).0 as u64;
                }
            }
            true
        });
    }
}
