//! Changes to the logs that the user asked for, made before anything is joined.

use rayon::prelude::*;

use super::{Clocks, Options};
use crate::Control;
use crate::model::{EventId, Nanos, Row, Span, valid_time};
use crate::read::records::{Call, SPECS, Variant};
use crate::read::{NodeLog, Record};

/// Applies `options` to `logs`, and returns the clocks if it aligned them.
pub fn apply(logs: &mut [NodeLog], options: &Options, control: &Control) -> Option<Clocks> {
    if let Some(shortest) = options.shortest_call {
        logs.par_iter_mut().for_each(|log| drop_short_calls(log, shortest, control));
    }
    options.align_clocks.then(|| {
        let mut clocks = Clocks::fit(&logs.iter().collect::<Vec<_>>());
        logs.par_iter_mut().for_each(|log| align(log, &clocks, control));
        clocks.applied = true;
        clocks
    })
}

fn drop_short_calls(log: &mut NodeLog, shortest: Nanos, control: &Control) {
    log.rewrite(Call::KIND as usize, control, |row| {
        let call = Call::from_columns(|column| row[column]);
        let is_short =
            Span::between(call.start, call.stop).is_some_and(|span| span.len() < shortest);
        !(is_short && matches!(call.record, Variant(0 | 1)))
    });
}

fn align(log: &mut NodeLog, clocks: &Clocks, control: &Control) {
    let node = log.file.node.unwrap_or(0);
    log.latest = log.latest.and_then(|time| valid_time(clocks.aligned(node, time)));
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
                if let Some(time) = valid_time(row[column] as i64) {
                    row[column] = clocks.aligned(sender.map_or(node, EventId::node), time) as u64;
                }
            }
            true
        });
    }
}
