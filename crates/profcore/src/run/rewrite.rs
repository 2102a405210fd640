//! Changes to the logs that the user asked for, made before anything is joined.

use rayon::prelude::*;

use super::{Clocks, Options};
use crate::model::{EventId, Nanos, Span};
use crate::node::LegionLog;
use crate::store::records::{Call, CallKind, SPECS};
use crate::store::{Control, NodeLog, Record, Row};

/// Applies `options` to `logs`, and returns the clocks if it aligned them.
pub fn apply(logs: &mut [LegionLog], options: &Options, control: &Control) -> Option<Clocks> {
    if let Some(shortest) = options.shortest_call {
        logs.par_iter_mut().for_each(|log| drop_short_calls(&mut log.records, shortest, control));
    }
    options.align_clocks.then(|| {
        let clocks = Clocks::fit(&logs.iter().collect::<Vec<_>>());
        logs.par_iter_mut().for_each(|log| align(log, &clocks, control));
        clocks.applied()
    })
}

fn drop_short_calls(log: &mut NodeLog, shortest: Nanos, control: &Control) {
    log.rewrite(Call::KIND as usize, control, |row| {
        let call = Call::from_columns(|column| row[column]);
        let is_short =
            Span::between(call.start, call.stop).is_some_and(|span| span.len() < shortest);
        !(is_short && matches!(call.record, CallKind::Mapper | CallKind::Runtime))
    });
}

fn align(log: &mut LegionLog, clocks: &Clocks, control: &Control) {
    let (node, log) = (log.node, &mut log.records);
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
