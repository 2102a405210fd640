//! The steps of linking, in order.

use std::sync::Arc;

use super::extent::Extent;
use super::input_set::InputSet;
use super::rewrite::Rewrite;
use super::{extent, file_checks, job_clock, rewrite};
use crate::link::map_reduce::shard::Shard;
use crate::link::node::linked::Links;
use crate::link::node::program;
use crate::link::text::text_logs::{self, TextLogs};
use crate::link::text::{core_samples, heap_samples, legate_logs, runtime_warnings, variables};
use crate::link::{
    Clocks, EndNotices, Failures, Inputs, Instances, LineSamples, LinkedNode, LogMetadata, Machine,
    Names, Nodes, Options, Run, RunMetadata, ThreadEvidence, remote,
};
use crate::model::{Cache, Code, Diagnostic, Error, Nanos, Side, Strings};
use crate::storage::LoadContext;

/// Joins the files in `inputs` into one run.
pub fn link(inputs: Inputs, options: &Options, load: &LoadContext) -> Result<Run, Error> {
    load.check()?;
    let Inputs { all, blobs, cluster, has_detail } = inputs;
    let new_nodes = |records, metadata| {
        Nodes::new(records, metadata, blobs.clone(), cluster.clone(), load.spill().cloned())
    };

    // 1. Choose one log for each node.
    let (mut inputs, mut records) = InputSet::new(all, options, &blobs)?;
    if let Some(renumbering) = inputs.renumbering.clone() {
        let nodes = new_nodes(records, RunMetadata::with_item_ids(&inputs.log_metadata))?;
        records =
            rewrite::all(nodes, &mut inputs.log_metadata, &Rewrite::Renumber(renumbering), load)?;
    }

    // 2. Count a recording's times from its job's start, and align the nodes' clocks on request.
    let delay = job_clock::delay(&inputs.log_metadata, &inputs.texts);
    if let Some(delay) = delay.filter(|_| !options.keeps_legions_zero) {
        let nodes = new_nodes(records, RunMetadata::with_item_ids(&inputs.log_metadata))?;
        records = rewrite::all(nodes, &mut inputs.log_metadata, &Rewrite::Delay(delay), load)?;
        inputs.log_metadata.iter_mut().for_each(|log| log.start = delay);
        inputs.texts.iter_mut().for_each(|log| job_clock::delay_text(log, delay, load));
    }
    let cache = Cache::default();
    if options.align_clocks {
        let nodes = new_nodes(records, RunMetadata::with_item_ids(&inputs.log_metadata))?;
        let clocks = Clocks::fit(&inputs.log_metadata, &nodes)?;
        records =
            rewrite::all(nodes, &mut inputs.log_metadata, &Rewrite::Align(clocks.clone()), load)?;
        cache.get(|| clocks.applied());
    }

    // 3. Check the files, and put the text logs on the time axis of Legion's.
    let end = extent::end(&inputs.log_metadata);
    let mut diagnostics = file_checks::check(&inputs, end, options);
    let InputSet { files, log_metadata, texts, nodes_expected, renumbering } = inputs;
    let texts = TextLogs::place(texts, &log_metadata, end, options, &mut diagnostics);

    // 4. Merge what the files say of the whole run.
    let mut metadata = merge_metadata(&log_metadata, &texts, end, options, &mut diagnostics)?;
    (metadata.nodes_expected, metadata.has_detail) = (nodes_expected, has_detail);
    metadata.nodes_per_runtime = if renumbering.is_some() { 1 } else { nodes_expected };
    load.check()?;

    // 5. Collect the text logs' allocations, and what they say of the job's end.
    let runtime_warnings = runtime_warnings::collect(&texts, &mut metadata);
    let process_cores = core_samples::collect(&texts, &log_metadata);
    let heaps = heap_samples::collect(&texts, &mut metadata);
    let variables = variables::collect(&texts, &log_metadata, &mut metadata);
    let allocations = Instances::of_texts(&texts, &metadata, end);
    let failures = Failures::new(&texts, &mut metadata);
    let end_notices = EndNotices::new(&texts, &mut metadata);
    let thread_evidence = ThreadEvidence::new(&texts, &log_metadata, &mut metadata);

    // 6. Get each node the rows of other logs that its records refer to.
    let nodes = new_nodes(records, metadata)?;
    remote::look_up::<Links>(&nodes)?;
    load.check()?;

    let texts = Arc::new(LinkedNode::of_texts(allocations, nodes.metadata.clone()));
    Ok(Run {
        lacks_logs: lacks_logs(&log_metadata, &failures, &diagnostics),
        text_shard: Shard::already_linked(texts.clone()),
        is_aligned: options.align_clocks,
        budget: load.budget(),
        files,
        runtime_warnings,
        process_cores,
        heaps,
        variables,
        log_metadata,
        texts,
        nodes,
        failures,
        end_notices,
        job: options.job.clone(),
        thread_evidence,
        diagnostics,
        cache,
    })
}

/// Merges the names and the machine of all logs. Legion's logs end at `end`.
fn merge_metadata(
    logs: &[LogMetadata],
    texts: &TextLogs,
    end: Nanos,
    options: &Options,
    diagnostics: &mut Vec<Diagnostic>,
) -> Result<RunMetadata, Error> {
    let mut strings = Strings::default();
    let legate_logs = legate_logs::collect(texts, logs, options, &mut strings, diagnostics);
    let names = Names::new(logs, texts.provenance_texts(&mut strings), &mut strings);
    let mut machine = Machine::new(logs, &mut strings, diagnostics);
    let sampled = texts.memories(options, &mut strings);
    let lone = legate_logs.iter().filter(|log| log.stands_alone);
    for memory in sampled.into_iter().chain(lone.map(|log| log.memory(&mut strings))) {
        machine.memories.push(memory);
    }
    diagnostics.extend(text_logs::unmeasured(&machine, &strings));
    let crashed = diagnostics.iter().any(|found| file_checks::is_crash(found.code));
    let Extent { profiled, wall, not_profiled } =
        Extent::new(logs, &machine, end, crashed, options);
    let window =
        extent::window(extent::span(&machine, end).hull(wall).hull(not_profiled), options)?;
    Ok(RunMetadata {
        window,
        profiled: profiled.clip(window.span),
        wall: wall.clip(window.span),
        not_profiled: not_profiled.clip(window.span),
        crashed,
        is_recording: machine.memories.iter().any(|one| one.text().is_some_and(|it| it.recorded)),
        is_legate: program::is_legate(&names, &strings),
        records_events: logs.iter().any(|log| log.file.count("EventMergerInfo").is_some()),
        has_discards: program::has_discards(logs, &names, &strings),
        line_samples: LineSamples::new(texts, logs, options, &names, &mut strings),
        strings,
        names,
        machine,
        legate_logs,
        ..RunMetadata::with_item_ids(logs)
    })
}

/// Whether a node's log is missing or cut short. An error from Legion shows that there were nodes,
/// even if none of them left a log.
fn lacks_logs(logs: &[LogMetadata], failures: &Failures, diagnostics: &[Diagnostic]) -> bool {
    let is_loss = |code| file_checks::is_crash(code) || code == Code::MissingNodes;
    diagnostics.iter().any(|found| is_loss(found.code))
        || logs.is_empty() && failures.all.iter().any(|one| one.reporter.side() == Side::Legion)
}
