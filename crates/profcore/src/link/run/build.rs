//! The order in which a run's joins are made.

use std::sync::{Arc, OnceLock};

use super::input_set::Roster;
use super::{extent, file_checks, metadata, rewrite};
use crate::link::node::linked::Links;
use crate::link::node::program;
use crate::link::node_context::{Records, Slot};
use crate::link::text::legate_logs;
use crate::link::text::text_logs::{self, TextLogs};
use crate::link::{
    Clocks, Common, Failures, Head, Inputs, Instances, LineSamples, Machine, Names, NodeRun, Nodes,
    Options, Run,
};
use crate::model::{Code, Error, Memo, Nanos, Reporter, Side, Span, Strings};
use crate::storage::Control;

fn slots(heads: &[Head], records: Vec<Records>, control: &Control) -> Vec<Slot> {
    let slot = |(head, records): (&Head, Records)| {
        let has_room = matches!(records, Records::Kept(_)) && control.spill().is_none();
        let kept = has_room.then(OnceLock::new);
        Slot { node: head.node, records, mailbox: Arc::default(), kept }
    };
    heads.iter().zip(records).map(slot).collect()
}

/// Merges the heads of `inputs`, and has the nodes exchange what their logs refer to.
pub fn link(inputs: Inputs, options: &Options, control: &Control) -> Result<Run, Error> {
    control.check()?;
    let Inputs { all, post, cluster } = inputs;
    let (mut roster, mut records) = Roster::new(all, options, &post)?;
    let (members, first_allocation) = metadata::members(&roster.heads);
    let memo = Memo::default();
    if options.align_clocks {
        let common = Common { members: members.clone(), ..Common::default() };
        let slots = slots(&roster.heads, records, control);
        let nodes = Nodes::new(slots, common, post.clone(), cluster.clone());
        let clocks = Clocks::fit(&roster.heads, &nodes);
        records = rewrite::align(nodes, &mut roster.heads, &clocks, control)?;
        memo.get(|| clocks.applied());
    }
    let end = extent::end(&roster.heads);
    let mut diagnostics = file_checks::check(&roster, end, options);
    let Roster { files, heads, texts, nodes_expected } = roster;

    let mut strings = Strings::default();
    let (text_logs, found) = TextLogs::place(texts, &heads, end, options);
    diagnostics.extend(found);
    let (legate_logs, repeats) = legate_logs::collect(&text_logs, &heads, options, &mut strings);
    diagnostics.extend(repeats);
    let text_memories = |strings: &mut Strings| {
        let mut memories = text_logs.memories(options, strings);
        memories.extend(
            legate_logs.iter().filter(|log| log.stands_alone).map(|log| log.memory(strings)),
        );
        memories
    };
    let names = Names::new(&heads, text_logs.provenance_texts(&mut strings), &mut strings);
    let (machine, found) = Machine::new(&heads, text_memories, &mut strings);
    diagnostics.extend(found.into_iter().chain(text_logs::unmeasured(&machine, &strings)));
    let failures = Failures::new(&text_logs, &machine, &names, &mut strings);
    let is_explained = failures.all.iter().any(|failure| failure.reporter != Reporter::RmmLog);
    diagnostics.retain(|found| found.code != Code::JobDied || !is_explained);
    let line_samples = LineSamples::new(&text_logs, &heads, options, &names, &mut strings);
    let texts = machine.memories.iter().filter_map(|memory| Some(memory.text()?.span));
    let whole = texts.fold(Span::new(Nanos::ZERO, end), Span::hull);
    let window = extent::window(whole, options)?;
    control.check()?;

    let shows = |test: fn(Code) -> bool| diagnostics.iter().any(|found| test(found.code));
    let allocations = Instances::of_texts(&text_logs, &machine, first_allocation, whole.stop);
    let lost_every_node = heads.is_empty()
        && failures.all.iter().any(|failure| failure.reporter.side() == Side::Legion);
    let lacks_logs = lost_every_node || shows(file_checks::is_loss);
    let common = Common {
        members,
        first_allocation,
        nodes_expected,
        window,
        profiled: Span::new(Nanos::ZERO, end).clip(window.span),
        crashed: shows(file_checks::is_crash),
        is_legate: program::is_legate(&names, &strings),
        records_events: heads.iter().any(|head| head.file.count("EventMergerInfo").is_some()),
        has_discards: program::has_discards(&heads, &names, &strings),
        strings,
        names,
        machine,
        legate_logs,
        line_samples,
    };
    let nodes = Nodes::new(slots(&heads, records, control), common, post.clone(), cluster);
    nodes.lend::<Links>();
    control.check().and(post.check())?;
    Ok(Run {
        files,
        heads,
        texts: NodeRun::of_texts(allocations, nodes.common.clone(), post),
        nodes,
        failures,
        lacks_logs,
        diagnostics,
        budget: control.budget(),
        spill: control.spill().cloned(),
        memo,
    })
}
