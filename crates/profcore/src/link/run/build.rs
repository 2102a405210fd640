//! The order in which a run's joins are made.

use std::sync::{Arc, OnceLock};

use super::input_set::InputSet;
use super::{extent, file_checks, metadata, rewrite};
use crate::link::map_reduce::shard::{Records, Shard};
use crate::link::map_reduce::shuffle::Inbox;
use crate::link::node::linked::Links;
use crate::link::node::program;
use crate::link::text::legate_logs;
use crate::link::text::text_logs::{self, TextLogs};
use crate::link::{
    Clocks, Failures, Inputs, Instances, LineSamples, LinkedNode, LogMetadata, Machine, Names,
    Nodes, Options, Run, RunMetadata, remote,
};
use crate::model::{Cache, Code, Error, Nanos, Reporter, Side, Span, Strings};
use crate::storage::LoadContext;

fn shards(
    log_metadata: &[LogMetadata],
    records: Vec<Records>,
    control: &LoadContext,
) -> Vec<Shard> {
    let shard = |(head, records): (&LogMetadata, Records)| {
        let has_room = matches!(records, Records::InMemory(_)) && control.spill().is_none();
        Shard {
            node: head.node,
            records,
            inbox: Inbox::default(),
            linked: has_room.then(OnceLock::new),
        }
    };
    log_metadata.iter().zip(records).map(shard).collect()
}

/// Merges the log_metadata of `inputs`, and has the nodes exchange what their logs refer to.
pub fn link(inputs: Inputs, options: &Options, control: &LoadContext) -> Result<Run, Error> {
    control.check()?;
    let Inputs { all, blobs, cluster } = inputs;
    let (mut roster, mut records) = InputSet::new(all, options, &blobs)?;
    let (members, first_allocation) = metadata::members(&roster.log_metadata);
    let cache = Cache::default();
    if options.align_clocks {
        let common = RunMetadata { node_ranges: members.clone(), ..RunMetadata::default() };
        let shards = shards(&roster.log_metadata, records, control);
        let nodes =
            Nodes::new(shards, common, blobs.clone(), cluster.clone(), control.spill().cloned())?;
        let clocks = Clocks::fit(&roster.log_metadata, &nodes)?;
        records = rewrite::align(nodes, &mut roster.log_metadata, &clocks, control)?;
        cache.get(|| clocks.applied());
    }
    let end = extent::end(&roster.log_metadata);
    let mut diagnostics = file_checks::check(&roster, end, options);
    let InputSet { files, log_metadata, texts, nodes_expected } = roster;

    let mut strings = Strings::default();
    let (text_logs, found) = TextLogs::place(texts, &log_metadata, end, options);
    diagnostics.extend(found);
    let (legate_logs, repeats) =
        legate_logs::collect(&text_logs, &log_metadata, options, &mut strings);
    diagnostics.extend(repeats);
    let text_memories = |strings: &mut Strings| {
        let mut memories = text_logs.memories(options, strings);
        memories.extend(
            legate_logs.iter().filter(|log| log.stands_alone).map(|log| log.memory(strings)),
        );
        memories
    };
    let names = Names::new(&log_metadata, text_logs.provenance_texts(&mut strings), &mut strings);
    let (machine, found) = Machine::new(&log_metadata, text_memories, &mut strings);
    diagnostics.extend(found.into_iter().chain(text_logs::unmeasured(&machine, &strings)));
    let failures = Failures::new(&text_logs, &machine, &names, &mut strings);
    let is_explained = failures.all.iter().any(|failure| failure.reporter != Reporter::RmmLog);
    diagnostics.retain(|found| found.code != Code::JobDied || !is_explained);
    let line_samples = LineSamples::new(&text_logs, &log_metadata, options, &names, &mut strings);
    let texts = machine.memories.iter().filter_map(|memory| Some(memory.text()?.span));
    let whole = texts.fold(Span::new(Nanos::ZERO, end), Span::hull);
    let window = extent::window(whole, options)?;
    control.check()?;

    let shows = |test: fn(Code) -> bool| diagnostics.iter().any(|found| test(found.code));
    let allocations = Instances::of_texts(&text_logs, &machine, first_allocation, whole.stop);
    let lost_every_node = log_metadata.is_empty()
        && failures.all.iter().any(|failure| failure.reporter.side() == Side::Legion);
    let lacks_logs = lost_every_node || shows(file_checks::is_loss);
    let common = RunMetadata {
        node_ranges: members,
        first_allocation,
        nodes_expected,
        window,
        profiled: Span::new(Nanos::ZERO, end).clip(window.span),
        crashed: shows(file_checks::is_crash),
        is_legate: program::is_legate(&names, &strings),
        records_events: log_metadata
            .iter()
            .any(|head| head.file.count("EventMergerInfo").is_some()),
        has_discards: program::has_discards(&log_metadata, &names, &strings),
        strings,
        names,
        machine,
        legate_logs,
        line_samples,
    };
    let shards = shards(&log_metadata, records, control);
    let nodes = Nodes::new(shards, common, blobs, cluster, control.spill().cloned())?;
    remote::look_up::<Links>(&nodes)?;
    control.check()?;
    let texts = Arc::new(LinkedNode::of_texts(allocations, nodes.metadata.clone()));
    let text_shard = Shard {
        node: texts.local.id,
        records: Records::InMemory(texts.local.log.records.clone()),
        inbox: Inbox::default(),
        linked: Some(texts.clone().into()),
    };
    Ok(Run {
        files,
        log_metadata,
        texts,
        text_shard,
        nodes,
        failures,
        lacks_logs,
        diagnostics,
        budget: control.budget(),
        cache,
    })
}
