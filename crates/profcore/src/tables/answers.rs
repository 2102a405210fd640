//! Tables that answer questions about memory: who holds it, who needs it, what leaks, what failed.

use rayon::prelude::*;

use super::Built;
use super::builder::{Bits, Table};
use crate::Error;
use crate::analysis::{self, By, Growth, Holding, Needs, Profile, Refusal};
use crate::findings::Finding;
use crate::link::{Block, Failure, Node, Run, Sample, Use};
use crate::model::{Bins, Bytes, Nanos, Span, Sym, ratio};

const RATE: &str = "How fast it grows; null without a clock";
const SAMPLE_RATE: &str = "For a sampled memory, its growth from one sample to the next";
const UNTIL_FULL: &str = "How long after its last step a static memory would be full";
const FAILURE: &str = "The `id` in `failures`";
const HOLE: &str = "The largest hole between the live instances, where addresses are logged";
const OUTSIDE: &str = "The capacity that lies below the first of them and above the last";

impl<'a, R: 'a> Table<'a, R> {
    /// The memory that a row is about, given by its position in the machine.
    fn memory(self, run: &'a Run, position: fn(&R) -> usize) -> Self {
        let memory = move |row: &R| &run.machine.memories[position(row)];
        self.column("memory", "The memory's id", move |row| &run.strings[memory(row).id])
            .column("name", "Its name", move |row| &run.strings[memory(row).name])
            .column("node", "Its node", move |row| memory(row).node)
    }
}

/// The position of the memory with this id or name.
fn find_memory(run: &Run, wanted: &str) -> Result<usize, Error> {
    let memories = &run.machine.memories;
    let found = memories.iter().position(|memory| {
        [memory.id, memory.name].iter().any(|&text| run.strings[text].eq_ignore_ascii_case(wanted))
    });
    found.ok_or_else(|| {
        let names = memories.iter().map(|memory| format!("{:?}", &run.strings[memory.name]));
        Error::BadSelection(format!(
            "there is no memory {wanted:?}; give an id, or a name: {}",
            crate::model::words::some_of(names, 4, ", ")
        ))
    })
}

pub fn findings(profile: &Profile) -> Built {
    Table::<Finding>::new()
        .column("code", "What was found; the findings page lists the codes", |found| found.code)
        .column("memory", "The memory's id; of several, the one that grows fastest", |found| {
            found.memory.clone()
        })
        .column("memory_name", "Its name", |found| found.memory_name.clone())
        .column("node", "The node", |found| found.node)
        .column("count", "How many memories, refusals or nodes it stands for", |found| found.count)
        .column(
            "source",
            "The line or task to blame; when out of memory, the largest holder",
            |found| found.source.clone(),
        )
        .column("bytes", "What that leaked or held there", |found| found.bytes)
        .column("bytes_per_second", RATE, |found| found.per_second)
        .column("bytes_per_sample", SAMPLE_RATE, |found| found.per_sample)
        .column("steps", "The separate steps in which it grew", |found| found.steps)
        .column("confidence", "`high`, `medium` or `low`", |found| found.confidence)
        .column("time_to_full_ns", UNTIL_FULL, |found| found.until_full)
        .column(
            "outside_legion",
            "For a text log beside a profile, whether Legion's memories stay level",
            |found| found.outside_legion,
        )
        .column("failure", FAILURE, |found| found.failure)
        .column("cause", "`capacity`, `fragmentation` or `unknown`", |found| found.cause)
        .column("requested_bytes", "The size of the refused request", |found| found.requested)
        .column("largest_hole_bytes", HOLE, |found| found.largest_hole)
        .column("outside_bytes", OUTSIDE, |found| found.outside)
        .column("start_ns", "When it began", |found| Some(found.span?.start))
        .column("stop_ns", "When it ended", |found| Some(found.span?.stop))
        .column("message", "The finding in words", |found| found.message.clone())
        .build(crate::findings::findings(profile))
}

pub fn growth(profile: &Profile) -> Built {
    Table::<&Growth>::new()
        .memory(&profile.run, |row| row.memory)
        .column(
            "source",
            "The line of the last use, or else the task; null for a text log",
            |row| row.source.as_deref(),
        )
        .column("verdict", "`leak`, `history`, `growth`, `sawtooth`, `plateau` or `level`", |row| {
            row.trend.verdict.name()
        })
        .column("evidence", "`uses`, `allocations` (whose uses are unknown) or `samples`", |row| {
            row.evidence.name()
        })
        .column("confidence", "`high`, `medium` or `low`, for what grows", |row| {
            (row.trend.verdict <= analysis::Verdict::Growth).then_some(row.confidence)
        })
        .column("steps", "The separate steps in which it grew", |row| row.trend.steps)
        .column("bytes", "What those added", |row| row.trend.bytes)
        .column("bytes_per_second", RATE, |row| row.per_second)
        .column("bytes_per_sample", SAMPLE_RATE, |row| row.per_sample)
        .column("time_to_full_ns", UNTIL_FULL, |row| row.until_full)
        .column("start_ns", "The first step", |row| row.trend.span.start)
        .column("stop_ns", "The last step", |row| row.trend.span.stop)
        .build(&profile.growth)
}

pub fn needs(profile: &Profile) -> Built {
    let held = |row: &(usize, Needs)| &profile.occupancy[row.0];
    Table::<(usize, Needs)>::new()
        .memory(&profile.run, |row| row.0)
        .column("peak_bytes", "The most bytes allocated at one moment", |row| held(row).peak)
        .column("needed_peak_bytes", "The most bytes still to be used at one moment: an estimate of the smallest capacity that would have done", |row| row.1.needed.peak())
        .column("idle_at_peak_bytes", "The bytes at the peak that nothing uses again", |row| Some(held(row).peak - row.1.needed.at(held(row).live.peak_time()?)))
        .column("idle_byte_seconds", "Bytes times the time that they were held after their last use", |row| row.1.idle_byte_seconds)
        .column("allocation_wait_ns", "How long its instances waited for space, added up", |row| row.1.wait)
        .column("longest_wait_ns", "The longest such wait", |row| row.1.longest_wait)
        .column("padding_bytes", "The most padding at one moment (from format 1011)", |row| row.1.knows_padding.then(|| row.1.padding.peak()))
        .build(analysis::needs(profile, |_| true))
}

/// Who holds `memory`, or each memory, at `time` or at its own peak.
pub fn holders(profile: &Profile, by: By, memory: Option<&str>, time: Option<Nanos>) -> Built {
    if time.is_some_and(|time| {
        !(profile.run.window.span.start..=profile.run.window.span.stop).contains(&time)
    }) {
        let [start, stop] = [profile.run.window.span.start, profile.run.window.span.stop]
            .map(crate::model::words::duration);
        return Err(Error::BadSelection(format!(
            "that moment is outside the run, which goes from {start} to {stop}"
        )));
    }
    let only = memory.map(|memory| find_memory(&profile.run, memory)).transpose()?;
    let moment = |at: usize| {
        only.is_none_or(|only| only == at)
            .then(|| time.or(profile.occupancy[at].live.peak_time()))?
    };
    Table::<Holding>::new()
        .memory(&profile.run, |row| row.memory)
        .column("time_ns", "The moment", |row| row.time)
        .column("holder", "The source line (or else the task), or whatever you grouped by", |row| {
            row.holder.clone()
        })
        .column("instances", "How many instances it has", |row| row.instances)
        .column("bytes", "Their bytes", |row| row.bytes)
        .column("share", "Those over the memory's live bytes", |row| {
            ratio(row.bytes as f64, profile.occupancy[row.memory].live.at(row.time))
        })
        .column("idle_bytes", "The part that nothing uses again; null if no use is known", |row| {
            row.idle
        })
        .build(analysis::holders(profile, by, moment))
}

pub fn peak_holders(profile: &Profile) -> Built {
    holders(profile, By::Source, None, None)
}

/// The `most` largest holders of `memory` and the rest, at the fullest moment of each of `bins` bins.
pub fn holders_over_time(
    profile: &Profile,
    by: By,
    memory: &str,
    bins: usize,
    most: usize,
) -> Built {
    let (memory, bins) =
        (find_memory(&profile.run, memory)?, Bins::new(profile.run.window.span, bins));
    let held = analysis::holders_over_time(profile, memory, by, bins, most);
    let needs = analysis::needs(profile, |at| at == memory).pop();
    let needed: Vec<_> =
        bins.iter().map(|bin| Some(needs.as_ref()?.1.needed.bin(bin).max)).collect();
    let rows = held.iter().flat_map(|(holder, bytes)| {
        bins.iter()
            .zip(bytes)
            .zip(&needed)
            .map(move |((bin, &bytes), &needed)| (holder.as_str(), bin, bytes, needed))
    });
    Table::<(&str, Span, Bytes, Option<Bytes>)>::new()
        .column("holder", "The holder, or all the smaller ones together", |row| row.0)
        .column("start_ns", "The start of the bin", |row| row.1.start)
        .column("stop_ns", "Its end", |row| row.1.stop)
        .column("bytes", "What it holds at the bin's fullest moment", |row| row.2)
        .column(
            "needed_bytes",
            "The most bytes, of all holders, that are still to be used",
            |row| row.3,
        )
        .build(rows)
}

pub fn uses(Profile { run, .. }: &Profile, nodes: &[Node]) -> Built {
    let of_node = |node| {
        let mut uses = Vec::new();
        run.each_use(node, |used| uses.extend(run.window.keeps(Some(used.span)).then_some(used)));
        let key = |used: &Use| (used.item, used.instance, used.access, used.span);
        uses.dedup_by_key(|used| key(used));
        uses.sort_by_key(key);
        uses.dedup_by_key(|used| key(used));
        uses
    };
    let uses: Vec<_> = nodes.par_iter().map(of_node).collect();
    Table::<Use>::new()
        .column("instance", "The instance's `id`", |used| run.instances.all[used.instance].id)
        .column("item", "The `id` of the task, copy, fill or partitioning operation", |used| {
            used.item
        })
        .column(
            "access",
            "`read`, `write`, `read_write` or `reduce`; for a task before format 1011, `mapped`",
            |used| used.access.name(),
        )
        .operation(run, |used| used.op)
        .span(run, |used| Some(used.span))
        .build(uses.into_iter().flatten())
}

pub fn samples(Profile { run, .. }: &Profile) -> Built {
    let watches = run
        .machine
        .memories
        .iter()
        .enumerate()
        .filter_map(|(at, memory)| Some((at, memory.watch.as_ref()?)));
    let rows = watches.flat_map(|(at, watch)| {
        watch.samples.iter().map(move |sample| (at, watch.clocked, sample))
    });
    let inside = |time: Nanos| run.window.span.start <= time && time <= run.window.span.stop;
    Table::<(usize, bool, &Sample)>::new()
        .memory(run, |row| row.0)
        .column("time_ns", "When it was taken; null without a clock", |row| {
            row.2.time.filter(|_| row.1)
        })
        .column("bytes", "The live bytes; null if the tool did not know", |row| row.2.bytes)
        .column("virtual_bytes", "A process's address space (VSZ)", |row| row.2.virtual_bytes)
        .build(rows.filter(|row| row.2.time.is_none_or(inside)))
}

pub fn failures(profile: &Profile) -> Built {
    let run = &profile.run;
    let text = |sym: Option<Sym>| run.strings.get(sym);
    Table::<(usize, (&Failure, &Refusal))>::new()
        .column("id", "Its number", |row| row.0)
        .column("memory", "The memory's id", |(_, (failure, _))| text(failure.memory_id))
        .column("name", "Its name", |(_, (failure, _))| &run.strings[failure.memory_name])
        .column("node", "Its node", |(_, (failure, _))| failure.node)
        .column("time_ns", "When it happened", |(_, (failure, _))| failure.time)
        .column("task", "The task that asked", |(_, (failure, _))| text(failure.task))
        .column("source", "Its source line", |(_, (failure, _))| text(failure.source))
        .column("requested_bytes", "What it asked for", |(_, (failure, _))| failure.requested)
        .column("held_bytes", "What was in use", |(_, (failure, _))| failure.held)
        .column(
            "listed_bytes",
            "The part of that whose instances are listed",
            |(_, (_, refusal))| refusal.listed,
        )
        .column("capacity_bytes", "The memory's capacity", |(_, (failure, _))| failure.capacity)
        .column("largest_hole_bytes", HOLE, |(_, (_, refusal))| refusal.largest_hole)
        .column("outside_bytes", OUTSIDE, |(_, (_, refusal))| refusal.outside)
        .column("cause", "`capacity`, `fragmentation` or `unknown`", |(_, (_, refusal))| {
            refusal.cause.name()
        })
        .column("file", "The file that reports it", |(_, (failure, _))| &run.strings[failure.file])
        .column("line", "The line at which the report starts", |(_, (failure, _))| failure.line)
        .build(run.failures.iter().zip(&profile.refusals).enumerate())
}

pub fn failure_holders(profile: &Profile) -> Built {
    let run = &profile.run;
    let distinct = analysis::distinct_failures(run, &profile.refusals).into_iter();
    let rows = distinct.flat_map(|(at, _, blocks)| {
        analysis::block_holders(run, blocks).into_iter().map(move |holder| (at, holder))
    });
    Table::<(usize, (Option<Sym>, u64, Bytes))>::new()
        .column("failure", FAILURE, |row| row.0)
        .column("holder", "The line that allocated the store, or RMM's stream", |row| {
            run.strings.get(row.1.0)
        })
        .column(
            "instances",
            "How many instances it has; one that is listed twice counts once",
            |row| row.1.1,
        )
        .column("bytes", "Their bytes", |row| row.1.2)
        .column("share", "Those over all listed bytes", |row| {
            ratio(row.1.2 as f64, profile.refusals[row.0].listed)
        })
        .build(rows)
}

fn blocks_of(profile: &Profile) -> impl Iterator<Item = (usize, &Block)> {
    analysis::distinct_failures(&profile.run, &profile.refusals).into_iter().flat_map(
        |(at, _, mut blocks)| {
            blocks.sort_by_key(|block| block.address);
            blocks.into_iter().map(move |block| (at, block))
        },
    )
}

pub fn failure_blocks(profile: &Profile) -> Built {
    let run = &profile.run;
    Table::<(usize, &Block)>::new()
        .column("failure", FAILURE, |row| row.0)
        .column("realm_id", "Realm's id for the instance", |row| row.1.instance.map(Bits))
        .column("address", "Where it starts (from Legate 26.01)", |row| row.1.address)
        .column("size_bytes", "Its size", |row| row.1.size)
        .column("holder", "The line that allocated its store, or RMM's stream", |row| {
            run.strings.get(row.1.holder.or(row.1.created))
        })
        .column("created_for", "The line that it was created for", |row| {
            run.strings.get(row.1.created)
        })
        .build(blocks_of(profile))
}
