//! Puts rows of the `growth` table into words, for the rules `leak`, `growth` and `cache`.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{growth, heap_findings, variable_findings};
use crate::Profile;
use crate::analysis::memory::leak::{Evidence, Full, Growth, NotLeakReason, Verdict};
use crate::finding::{Confidence, Finding};
use crate::link::Run;
use crate::model::words::{self, size};
use crate::model::{Bytes, Code, Nanos, Percent, Span, Steps, TextKind, parameters};
use crate::rules::terms;

parameters! {
    /// Growth in samples is said to be outside Legion if Legion's memories grow by less than this
    /// share of it meanwhile.
    max_share_in_legion: Percent = Percent(25),
}

/// One finding for each line among the `wanted` rows, and one for each such memory of a text log.
pub fn findings(profile: &Profile, wanted: impl Fn(&Growth) -> bool) -> Vec<Finding> {
    let (mut groups, mut positions) = (Vec::<Vec<&Growth>>::new(), FxHashMap::default());
    let has_other_finding = |row: &Growth| {
        row.is_of_its_processes || row.is_explained_by_lines() || row.evidence == Evidence::Heap
    };
    for row in profile.growth.iter().filter(|row| !has_other_finding(row) && wanted(row)) {
        let stands_alone = is_of_text_log(profile, row) && row.evidence != Evidence::LegateLog;
        // A variable is one finding, whatever lines and ranks it has arrays of.
        let key = match row.variable.map(|id| profile.run.variable(id)) {
            Some(it) => (None, it.function.as_ref(), Some((&it.name, it.memory))),
            None => (stands_alone.then_some(row.memory), row.source.as_ref(), None),
        };
        let position = *positions.entry(key).or_insert(groups.len());
        match groups.get_mut(position) {
            // The rows come gravest first, and a line is reported under its gravest verdict only.
            Some(group) if group[0].trend.verdict != row.trend.verdict => {}
            Some(group) => group.push(row),
            None => groups.push(vec![row]),
        }
    }
    let has_texts = groups.iter().any(|group| is_of_text_log(profile, group[0]));
    let legion = has_texts.then(|| Legion::of(profile)).flatten();
    groups.iter().filter_map(|group| finding(profile, group, legion.as_ref())).collect()
}

fn is_of_text_log(profile: &Profile, row: &Growth) -> bool {
    profile.run.machine.memories[row.memory].text().is_some()
}

fn kind(profile: &Profile, row: &Growth) -> Option<TextKind> {
    profile.run.machine.memories[row.memory].text()?.kind
}

fn memories(group: &[&Growth]) -> u64 {
    FxHashSet::from_iter(group.iter().map(|row| row.memory)).len() as u64
}

/// The finding on a group of rows, which describes the one that grows fastest.
fn finding(profile: &Profile, group: &[&Growth], legion: Option<&Legion>) -> Option<Finding> {
    let rate = |row: &Growth| row.per_second.unwrap_or(0.0);
    let row = group.iter().copied().rev().max_by(|a, b| rate(a).total_cmp(&rate(b)))?;
    let row = &variable_findings::joined(row, group);
    let (strings, memory) = (&profile.run.strings, &profile.run.machine.memories[row.memory]);
    let outside_legion = legion.filter(|_| memory.text().is_some()).map(|it| it.stays_level(row));
    let mut finding = Finding {
        memory: Some(strings[memory.id].into()),
        memory_name: Some(strings[memory.name].into()),
        node: memory.node(),
        count: memories(group),
        title: super::titles::of_growth(&profile.run, row),
        summary: summary(profile, row, group, outside_legion == Some(true)),
        message: message(profile, row, group, outside_legion == Some(true)),
        advice: variable_findings::advice(&profile.run, row).or_else(|| Some(advice(profile, row))),
        source: row.source.clone(),
        stack: row.stack.map(|stack| profile.run.stack_names(stack)).unwrap_or_default(),
        bytes: Some(row.trend.bytes),
        per_second: row.per_second,
        per_sample: row.per_sample,
        steps: Some(row.trend.steps),
        confidence: Some(row.confidence),
        per_step: row.per_step,
        until_full: row.full.map(|full| full.after),
        full_step: row.full.and_then(|full| full.step),
        outside_legion,
        span: Some(row.trend.span),
        ..Finding::default()
    };
    variable_findings::complete(&mut finding, profile, row, group);
    Some(finding)
}

/// All of Legion's memories together, to compare samples with.
struct Legion {
    live: Steps,
    /// From its first allocation to the end of the profile.
    span: Span,
    /// Whether one of them has a finding of a leak or of growth.
    grows: bool,
}

impl Legion {
    /// None without a finished profile.
    fn of(profile: &Profile) -> Option<Self> {
        let run = &profile.run;
        if run.log_metadata.is_empty() || !profile.checks.complete {
            return None;
        }
        let own = run.machine.legion_memories().zip(profile.occupancy.iter());
        let live = Steps::sum(own.map(|(_, held)| &held.live));
        let start = live.points().first().map_or(run.profiled.start, |point| point.0);
        let mut rows = profile.growth.iter().filter(|row| !is_of_text_log(profile, row));
        let grows =
            rows.any(|row| row.trend.verdict == Verdict::Leak || growth::matters(profile, row));
        Some(Self { live, span: Span::new(start, run.profiled.stop), grows })
    }

    /// Whether they explain little of the growth in `row`.
    fn stays_level(&self, row: &Growth) -> bool {
        let during = row.trend.span.clip(self.span);
        let early = Span::new(self.span.start, during.start + during.len() / 2);
        let gain = self.live.bin(during).max - self.live.bin(early).max;
        !self.grows && gain < PARAMETERS.max_share_in_legion.of(row.trend.bytes)
    }
}

/// In how many steps a row grew, and how fast. Only text logs have a rate by the clock.
pub fn steps_and_rate(row: &Growth) -> String {
    let steps = words::number(row.trend.steps as u64);
    let (steps, each) = match row.last_step.map(|last| last + 1) {
        Some(all) if all > row.trend.steps => (
            format!("{steps} of the program's {}", words::number(all as u64)),
            " a step on average",
        ),
        _ => (steps, " a step"),
    };
    let rates = [(row.per_step, each), (row.per_second, "/s"), (row.per_sample, " a sample")];
    let rate = |(rate, unit): (Option<f64>, _)| Some(format!(", at {}{unit}", size(rate?.trunc())));
    let rate = rates.into_iter().find_map(rate).unwrap_or_default();
    match row.evidence {
        // Its steps are only those of the samples.
        Evidence::Variables => format!("in {}{rate}", row.trend.span.len()),
        _ => format!("in {steps} steps{rate}"),
    }
}

/// The message without the line, the rate and the time until full, which stand above it in a report.
fn summary(profile: &Profile, row: &Growth, group: &[&Growth], is_outside: bool) -> Option<String> {
    summary_of_samples(profile, row).or_else(|| {
        let text = sentences(profile, row, group, is_outside, false);
        let text = text.trim_end_matches(" Confidence is high.");
        let rest = row.source.as_ref().and_then(|line| text.strip_prefix(line));
        Some(rest.map_or(text.into(), |rest| format!("{}{rest}", pronoun(profile, row))))
    })
}

/// What a summary calls a row's source, which is a task where the logs have no lines.
fn pronoun(profile: &Profile, row: &Growth) -> &'static str {
    let (run, source) = (&profile.run, row.source.as_deref());
    let is_line = run.names.source_lines.keys().any(|&line| Some(&run.strings[line]) == source);
    if is_line { "This line" } else { "It" }
}

fn message(profile: &Profile, row: &Growth, group: &[&Growth], is_outside_legion: bool) -> String {
    sentences(profile, row, group, is_outside_legion, true)
}

fn sentences(
    profile: &Profile,
    row: &Growth,
    group: &[&Growth],
    is_outside_legion: bool,
    with_rates: bool,
) -> String {
    let (run, is_leak) = (&profile.run, row.trend.verdict == Verdict::Leak);
    let mut text = match row.trend.verdict {
        Verdict::Cache => format!("{}. ", what_grows(profile, row)),
        _ if !with_rates => format!("{}. ", what_grows(profile, row)),
        _ => format!("{}, {}. ", what_grows(profile, row), steps_and_rate(row)),
    };
    if row.variable.is_some() {
        text += &variable_findings::details(run, row, group);
    } else if let Some(helper) = row.helper {
        let helper = run.frame_name(&run.places().stacks[helper]);
        text += &format!("They are made at {helper}, whose other callers keep few or none. ");
    } else if let Some(caller) = row.stack.and_then(|stack| run.caller_name(stack)) {
        text += &format!("Most are made when it is called from {caller}. ");
    }
    match row.reader.as_ref().filter(|_| is_leak) {
        Some(reader) if row.is_view => {
            text += &format!("{reader} reads only a small part of each. ")
        }
        Some(reader) if row.reader != row.source && row.variable.is_none() => {
            text += &format!("{reader} reads each of them last. ")
        }
        _ => {}
    }
    // Every node's log from Legate tells of the same arrays.
    if memories(group) > 1 && row.evidence != Evidence::LegateLog {
        let count = words::number(memories(group));
        let total: Bytes = group.iter().map(|row| row.trend.bytes).sum();
        text +=
            &format!("That is the fastest of {count} memories, which hold {total} of it in all. ");
    }
    if let Some(Full { capacity, after, step, is_shared }) = row.full.filter(|_| with_rates) {
        let rate = if is_shared { "With the other lines that grow there," } else { "At that rate" };
        let step =
            step.map(|step| format!(" at step {},", words::number(step))).unwrap_or_default();
        text += &match after {
            Nanos::ZERO => format!("That fills its {capacity}. "),
            _ => format!("{rate} it fills all {capacity}{step} in another {after}. "),
        };
    }
    if let Some(cause) = summary_of_samples(profile, row).filter(|_| row.is_leak()) {
        return format!("{text}{cause} Confidence is {}.", row.confidence.name());
    } else if is_outside_legion && row.evidence != Evidence::Variables {
        let mut codes = run.diagnostics.iter().map(|found| found.code);
        text += if codes.any(|code| matches!(code, Code::UnalignedSamples | Code::NoClock)) {
            "Legion's own memories stay level, so if the samples are of this run,"
        } else {
            "Legion's own memories stay level meanwhile, so"
        };
        let own = run.plain_language().map(|it| {
            it.choose(
                "the program's own allocations",
                "the program's own allocations",
                "Python's objects",
            )
        });
        text += &format!(
            " the growth is outside Legion: look at MPI, other libraries and {}. ",
            own.unwrap_or("Python's objects")
        );
    }
    text + &variable_findings::meaning(run, row).unwrap_or_else(|| meaning(row))
}

/// The cause in short, where a recording's evidence on pages tells one.
fn summary_of_samples(profile: &Profile, row: &Growth) -> Option<String> {
    Some(match (row.reason, row.evidence) {
        (Some(NotLeakReason::FillsBlock | NotLeakReason::MappedFile), _) => meaning(row),
        (None, Evidence::AddressSpace) => "It never writes to that, so it takes no memory yet, but requests fail at `ulimit -v` or the kernel's limit on mappings.".into(),
        (None, Evidence::Processes) => format!("Processes start and do not end{}. A pool that is still starting looks the same.", commonest_program(profile, row)?),
        (None, _) if kind(profile, row)? == TextKind::Shared => "That is files in /dev/shm or System V segments, which stay even after their process ends.".into(),
        _ => return None,
    })
}

/// The first clause of a message.
fn what_grows(profile: &Profile, row: &Growth) -> String {
    if let Some(clause) = variable_findings::what_grows(&profile.run, row) {
        return clause;
    }
    let (name, bytes) = (terms::memory(&profile.run, row.memory), row.trend.bytes);
    match (row.source.as_deref(), row.trend.verdict, row.evidence) {
        (_, Verdict::Cache, _) => {
            let has = if is_guessed_cache(row) { "seems to have" } else { "has" };
            let name = words::capitalized(&name);
            format!("{name} fills with {bytes} of arrays that the program {has} dropped")
        }
        (Some(source), _, Evidence::LegateLog) if row.reason == Some(NotLeakReason::OneArray) => {
            format!("{source} grows one array by {bytes}")
        }
        (Some(source), ..) if row.reason == Some(NotLeakReason::OneArray) => {
            format!("{source} grows one array by {bytes} in {name}")
        }
        (Some(source), _, Evidence::LegateLog) => {
            format!("{source} makes {bytes} of arrays that the program keeps")
        }
        (Some(source), ..) if row.is_view => {
            format!("{source} writes {bytes} of arrays in {name} that the program keeps")
        }
        (Some(source), Verdict::Leak, Evidence::Arrays) => format!(
            "{source} writes {bytes} of arrays in {name} that the program keeps and never reads again"
        ),
        (Some(source), Verdict::Leak, Evidence::Uses) => {
            format!("{source} leaves {bytes} in {name} that nothing uses again")
        }
        (Some(source), ..) => format!("{source} piles up {bytes} in {name}"),
        (None, _, Evidence::LegateLog) => {
            format!(
                "The {name} grow by {bytes}{}",
                commonest_shape(profile, row).unwrap_or_default()
            )
        }
        (.., Evidence::AddressSpace) => format!("{name} grows by {bytes} of address space"),
        _ if kind(profile, row) == Some(TextKind::Virtual) => {
            format!("{name} grows by {bytes} of virtual memory")
        }
        _ => format!("{name} grows by {bytes}"),
    }
}

/// Which program most of the processes that pile up on a host run, as the end of a clause.
fn commonest_program(profile: &Profile, row: &Growth) -> Option<String> {
    let (memories, span) = (&profile.run.machine.memories, row.trend.span);
    let (host, mut counts) = (memories[row.memory].text()?.host, BTreeMap::<_, u64>::new());
    for series in memories.iter().filter_map(|memory| memory.text()) {
        let is_running = series.span.start <= span.stop && span.stop <= series.span.stop;
        if (series.host, series.kind) == (host, Some(TextKind::Resident)) && is_running {
            *counts.entry(&series.subject).or_default() += 1;
        }
    }
    let (program, count) = counts.into_iter().max_by_key(|&(_, count)| count)?;
    Some(format!(" ({} of {program} at once)", words::number(count)))
}

/// Which shape most of a lone log's held bytes have, as the end of a clause.
fn commonest_shape(profile: &Profile, row: &Growth) -> Option<String> {
    let (log, _) = profile.run.lone_legate_logs().find(|&(_, memory)| memory == row.memory)?;
    let mut shapes = FxHashMap::<_, Bytes>::default();
    for array in log
        .arrays
        .iter()
        .filter(|array| array.dropped.is_none() && array.made >= Some(row.trend.span.start))
    {
        *shapes.entry(array.shape).or_default() += array.size;
    }
    let (shape, _) = shapes.into_iter().find(|&(_, bytes)| bytes > row.trend.bytes / 2)?;
    Some(format!(", mostly of shape ({})", profile.run.strings.get(shape)?))
}

fn is_guessed_cache(row: &Growth) -> bool {
    row.trend.verdict == Verdict::Cache && row.confidence < Confidence::High
}

/// What the verdict means, and how sure it is.
fn meaning(row: &Growth) -> String {
    let confidence = format!("Confidence is {}", row.confidence.name());
    match (row.reason, row.evidence) {
        _ if is_guessed_cache(row) => "That is probably Legate's cache, which keeps a dropped array until the same shape is wanted or the memory is full. The profile shows how many arrays were dropped but not which, so it cannot rule out a leak.".into(),
        _ if row.trend.verdict == Verdict::Cache => "That is Legate's cache, and no leak: it keeps a dropped array until the same shape is wanted or the memory is full.".into(),
        (Some(NotLeakReason::ReadLater), _) => format!("{} reads it later, so it may be meant, as a history is.", row.reader.as_deref().unwrap_or("The program")),
        (Some(NotLeakReason::ReadThroughNumpy), _) => "The program later reads about as many arrays through NumPy, so it may be meant, as a history is.".into(),
        (Some(NotLeakReason::DroppedLater), _) => "It is dropped later, but a longer loop needs more memory.".into(),
        (Some(NotLeakReason::LoopEnds), _) => "Nothing reads it again, but it stops growing well before the run ends.".into(),
        (Some(NotLeakReason::OneArray), _) => "Each step copies it into a larger one.".into(),
        (Some(NotLeakReason::MaybeCached), _) => "The log cannot tell whether the program holds it, or has dropped it and Legate keeps it for reuse.".into(),
        (Some(NotLeakReason::FewSteps), _) => "That is too few steps to call a leak; a longer run would tell.".into(),
        (Some(NotLeakReason::LegionsOwn), _) => "That may be only Legion's pools, whose pages count once they are used, and its profiler's records.".into(),
        (Some(NotLeakReason::StartUp), _) => "The process may only have been loading its libraries or compiling.".into(),
        (Some(NotLeakReason::FillsBlock), _) => "It only fills memory that it had allocated before, such as a large output array or an allocator's pool.".into(),
        (Some(NotLeakReason::MappedFile), _) => "That is the pages of mapped files, which the kernel drops when memory is short.".into(),
        (Some(NotLeakReason::ShortLived), _) => "The process exits long before the others do, so it may only have been starting up.".into(),
        (Some(NotLeakReason::OtherJobs), _) => "None of the job's own processes grows there, so another job fills it.".into(),
        (Some(NotLeakReason::Bounded | NotLeakReason::PoolCache), _) => "That is no leak.".into(),
        (Some(NotLeakReason::Brief), _) => "That takes too small a part of the run to call a leak.".into(),
        (None, Evidence::Arrays) if row.confidence == Confidence::Low => format!("{confidence}: the profile shows how many arrays were dropped, but not which, so the line may be another of that loop."),
        (None, Evidence::Arrays) => format!("{confidence}."),
        (None, Evidence::LegateLog) if row.confidence == Confidence::Low && row.source.is_some() => format!("{confidence}: the line is where the program most likely was when they were made, and may be one next to it."),
        (None, Evidence::LegateLog) if row.source.is_some() => format!("{confidence}. An unfinished profile shows no reads, so it may be meant, as a history is."),
        (None, Evidence::LegateLog) => format!("{confidence}. Legate's log has no source lines and no reads, so it may be meant, as a history is."),
        (None, Evidence::Uses) => format!("{confidence}: the log does not show whether the application or its mapper keeps them."),
        (None, _) => format!("{confidence}. The log shows no uses, so it may be meant, as a history or a cache is."),
    }
}

fn advice(profile: &Profile, row: &Growth) -> String {
    const RECORD: &str = "`--logging legate=debug --log-to-file`";
    if let Some(advice) = heap_findings::advice_without_line(&profile.run, row) {
        return advice.into();
    }
    match (row.reason, row.evidence) {
        _ if is_guessed_cache(row) && !profile.run.is_recording => "To be sure, run it under `profview record`, which keeps the log in which Legate names each dropped array.".into(),
        _ if is_guessed_cache(row) => "To be sure, check that no list or dict keeps an array from each step.".into(),
        _ if row.is_view => "A slice keeps its whole array alive, so keep a `.copy()` of just the part that you need.".into(),
        _ if row.trend.verdict == Verdict::Cache => "Nothing needs doing; with fewer different shapes, Legate would reuse more.".into(),
        (Some(NotLeakReason::OneArray), _) => "Allocate the whole array once and write into its slices, or keep only the part that you need.".into(),
        (Some(NotLeakReason::MaybeCached), _) if profile.run.is_recording || profile.run.crashed => "Check whether a list, dict, closure or object keeps what this line writes.".into(),
        (Some(NotLeakReason::MaybeCached), Evidence::Uses | Evidence::Allocations) => "Profile it with Legate 25.03 or later, which logs each drop.".into(),
        (Some(NotLeakReason::MaybeCached), _) => format!("Run it with {RECORD}, and pass `legate_N.log` too."),
        // Only a Legate program in Python finishes its profile on a signal.
        (Some(NotLeakReason::LegionsOwn), _) if profile.run.is_legate => "To tell them apart, end the job with `--duration`, which finishes its profile.".into(),
        (Some(NotLeakReason::LegionsOwn), _) => "To tell them apart, run fewer iterations, so that the job finishes its profile.".into(),
        (Some(NotLeakReason::FillsBlock), _) => "Check that the whole block fits in memory. If the program has no such block, run more iterations, and see whether it goes on.".into(),
        (Some(NotLeakReason::MappedFile), _) => "Nothing needs doing.".into(),
        (None, Evidence::AddressSpace) => "Look for mappings that are not closed and threads that are not joined. `profview record --heap` names the line of a buffer that is not freed.".into(),
        (None, Evidence::Processes) => "Find where the loop starts them. End each and wait for it, or start one pool before the loop.".into(),
        (None, _) if kind(profile, row) == Some(TextKind::Shared) => "Remove each block once it is used, with `unlink()`, `shm_unlink` or `shmctl`. Closing it frees nothing.".into(),
        (Some(NotLeakReason::OtherJobs), _) => "Look with `nvidia-smi` for what else runs on that GPU.".into(),
        (Some(NotLeakReason::FewSteps | NotLeakReason::Brief | NotLeakReason::StartUp), _) => "Run more iterations, and see whether it goes on.".into(),
        (Some(_), _) => "If the loop may get longer, keep fewer of its results, reduce them as you go, or write them out.".into(),
        (None, Evidence::Arrays) if row.confidence == Confidence::Low && !profile.run.is_recording => format!("Run it with {RECORD}, and pass `legate_N.log` too, for the exact line."),
        (None, Evidence::Arrays | Evidence::LegateLog) if row.source.is_some() => "Find the list, dict, closure or object that keeps what this line writes, and keep only what you need.".into(),
        (None, Evidence::LegateLog) if !profile.run.is_recording => "Run it under `profview record`, which names the line even if the job is killed.".into(),
        (None, Evidence::Arrays | Evidence::LegateLog) => "Find the list, dict, closure or object that keeps such arrays, and keep only what you need.".into(),
        _ if profile.run.machine.memories[row.memory].text().is_some() => "Find what the loop allocates and does not free.".into(),
        _ => format!("{}, or let the mapper collect their instances.", destroy_regions(&profile.run)),
    }
}

/// The advice to destroy regions, with the program's own word for that.
pub fn destroy_regions(run: &Run) -> String {
    let call = run
        .plain_language()
        .map(|it| it.choose("`destroy_logical_region`", "`__delete`", "`destroy()`"));
    let with = call.map(|call| format!(" with {call}")).unwrap_or_default();
    format!("Destroy the regions that are no longer needed{with}")
}
