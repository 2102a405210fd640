//! The order in which a run's joins are made.

use rayon::prelude::*;

use super::roster::Roster;
use super::text_logs::{self, TextLogs};
use super::{
    Failures, Instances, LineSamples, Machine, Names, Operations, Options, Run, extent,
    file_checks, legate_logs, rewrite,
};
use crate::model::{Code, Error, Memo, Nanos, Reporter, Side, Span, Strings};
use crate::node::{self, Joins, Node};
use crate::store::{Control, NodeLog};

/// Joins `logs`, given in any order.
pub fn link(logs: Vec<NodeLog>, options: &Options, control: &Control) -> Result<Run, Error> {
    control.check()?;
    let mut roster = Roster::new(logs, options)?;
    let memo = Memo::default();
    if let Some(clocks) = rewrite::apply(&mut roster.logs, options, control) {
        memo.get(|| clocks);
    }
    let end = extent::end(&roster.logs);
    let mut diagnostics = file_checks::check(&roster, end, options);
    let Roster { files, logs, texts, nodes_expected } = roster;

    let (first_ids, first_instance) = node::first_ids(&logs);
    let mut strings = Strings::default();
    let (text_logs, found) = TextLogs::place(texts, &logs, end, options);
    diagnostics.extend(found);
    let (legate_logs, repeats) = legate_logs::collect(&text_logs, &logs, options, &mut strings);
    diagnostics.extend(repeats);
    let text_memories = |strings: &mut Strings| {
        let mut memories = text_logs.memories(options, strings);
        memories.extend(
            legate_logs.iter().filter(|log| log.stands_alone).map(|log| log.memory(strings)),
        );
        memories
    };
    let across_nodes = || {
        let names = Names::new(&logs, text_logs.provenance_texts(&mut strings), &mut strings);
        let machine = Machine::new(&logs, text_memories, &mut strings);
        (Operations::new(&logs, &first_ids, &names, &mut strings), names, machine)
    };
    let within_nodes = || logs.par_iter().map(|log| Joins::new(log)).collect::<Vec<_>>();
    let ((operations, names, (machine, found)), joins) = rayon::join(across_nodes, within_nodes);
    diagnostics.extend(found.into_iter().chain(text_logs::unmeasured(&machine, &strings)));
    let failures = Failures::new(&text_logs, &machine, &names, &mut strings);
    let is_explained = failures.all.iter().any(|failure| failure.reporter != Reporter::RmmLog);
    diagnostics.retain(|found| found.code != Code::JobDied || !is_explained);
    let line_samples = LineSamples::new(&text_logs, &logs, options, &names, &mut strings);
    let texts = machine.memories.iter().filter_map(|memory| Some(memory.text()?.span));
    let whole = texts.fold(Span::new(Nanos::ZERO, end), Span::hull);
    let window = extent::window(whole, options)?;
    control.check()?;

    let outside_threads = names.outside_threads(&strings);
    let nodes: Vec<_> = (logs.into_iter().zip(joins).zip(first_ids))
        .map(|((log, joins), first_id)| Node::new(log, joins, first_id, outside_threads.clone()))
        .collect();
    let shows = |test: fn(Code) -> bool| diagnostics.iter().any(|found| test(found.code));
    let instances = Instances::new(&nodes, &machine, first_instance, shows(file_checks::is_crash))
        .with_allocations(&text_logs, &machine, whole.stop);
    let lost_every_node = nodes.is_empty()
        && failures.all.iter().any(|failure| failure.reporter.side() == Side::Legion);
    let complete =
        instances.unfinished.is_empty() && !lost_every_node && !shows(file_checks::is_loss);
    control.check()?;
    Ok(Run {
        files,
        nodes,
        nodes_expected,
        window,
        profiled: Span::new(Nanos::ZERO, end).clip(window.span),
        strings,
        names,
        machine,
        operations,
        instances,
        failures,
        legate_logs,
        line_samples,
        complete,
        diagnostics,
        spill: control.spill().cloned(),
        memo,
    })
}
