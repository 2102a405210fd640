//! Puts rows of the `growth` table into words, for the rules `leak`, `growth` and `cache`.
//!
//! Whatever the evidence, a message says who keeps how much and how fast, by which lines, when the
//! memory will be full, and what speaks against a leak. The summary leaves out what the title has.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::growth_advice::{advice, allocator, explain};
use super::variable_findings::{self, how, quoted, things};
use crate::Profile;
use crate::analysis::memory::leak::{Doubt, Evidence, Full, Growth, Pace, Verdict};
use crate::finding::{Confidence, Finding};
use crate::link::Run;
use crate::model::{Bytes, Nanos, TextKind, words};
use crate::rules::terms;

/// One finding for each variable, line or else memory among the `wanted` rows.
pub fn findings(profile: &Profile, wanted: impl Fn(&Growth) -> bool) -> Vec<Finding> {
    let (run, mut groups, mut positions) = (&profile.run, Vec::new(), FxHashMap::default());
    for row in profile.growth.iter().filter(|row| !row.is_of_its_processes && wanted(row)) {
        let line = row.holder.part_of.as_ref().or(row.holder.source.as_ref());
        let is_sampled = run.machine.memories[row.memory].text().is_some();
        let key = match (row.holder.variable.map(|id| run.variable(id)), row.evidence) {
            (Some(variable), _) => (None, None, Some(quoted(variable))),
            (_, Evidence::Heap) if line.is_none() => (None, None, allocator(run, row)),
            (_, Evidence::Heap | Evidence::LegateLog) => (None, line, None),
            _ => (is_sampled.then_some(row.memory), line, None),
        };
        let position = *positions.entry(key).or_insert(groups.len());
        groups.resize(positions.len(), Vec::<&Growth>::new());
        // The rows come gravest first, and a line is reported under its gravest verdict only.
        if groups[position].first().is_none_or(|first| first.verdict == row.verdict) {
            groups[position].push(row);
        }
    }
    groups.iter().filter_map(|group| finding(profile, group)).collect()
}

/// The finding on a group of rows. It describes them together in the memory that grows fastest.
fn finding(profile: &Profile, group: &[&Growth]) -> Option<Finding> {
    let (run, mut memories) = (&profile.run, BTreeMap::<_, Growth>::new());
    let mut group = group.to_vec();
    group.sort_by_key(|row| row.holder.part_of.is_some());
    for &row in &group {
        memories.entry(row.memory).and_modify(|sum| sum.add(row)).or_insert(row.clone());
    }
    let rate = |row: &Growth| row.pace.per_second.unwrap_or(0.0);
    let row = memories.values().rev().max_by(|a, b| rate(a).total_cmp(&rate(b)))?;
    let (memory, holder, pace) = (&run.machine.memories[row.memory], &row.holder, row.pace);
    let mut lines = Vec::new();
    for line in [row].iter().chain(&group).filter_map(|row| row.holder.source.as_deref()) {
        lines.extend(Some(line).filter(|line| !lines.contains(line)));
    }

    let outside_legion = is_outside_legion(profile, row);
    let variable = holder.variable.map(|id| run.variable(id));
    let mut cause = variable.map_or(cause(run, row), |it| how(it).into());
    if outside_legion == Some(true) && row.evidence == Evidence::Samples {
        cause += " Legion's own memories stay level, so if the samples are of this run, the growth is outside Legion: look at MPI, other libraries and what the program allocates itself.";
    }
    let doubt = explain(run, row).0;
    // Every node's log from Legate tells of the same arrays.
    let others = (memories.len() > 1 && row.evidence != Evidence::LegateLog).then(|| {
        let total: Bytes = group.iter().map(|row| row.trend.bytes).sum();
        let count = words::number(memories.len() as u64);
        format!(" That is the fastest of {count} memories, which hold {total} of it in all.")
    });
    let confidence = row.is_leak().then(|| format!(" Confidence is {}.", row.confidence().name()));
    let details =
        [lines_behind(run, row, &lines), others.unwrap_or_default(), when_full(pace)].concat();
    let (subject, confidence) = (holder.source.as_deref(), confidence.unwrap_or_default());
    let is_line = holder.stack.is_some() || row.evidence == Evidence::LegateLog;
    let pronoun = subject.and(Some(if is_line { "This line" } else { "It" }));
    let (long, short) = (what_grows(run, row, subject), what_grows(run, row, pronoun));
    let speed = if row.grows() { format!(", {}", time_and_rate(row)) } else { String::new() };
    let mut finding = Finding {
        memory: Some(run.strings[memory.id].into()),
        memory_name: Some(run.strings[memory.name].into()),
        node: memory.node(),
        count: memories.len() as u64,
        title: title(run, row),
        summary: Some(format!("{short}.{cause}{doubt}")),
        message: format!("{long}{speed}.{cause}{details}{doubt}{confidence}"),
        advice: Some(advice(run, row)),
        source: holder.source.clone(),
        sources: lines.iter().map(|&line| line.into()).collect(),
        stack: holder.stack.map(|stack| run.stack_names(stack)).unwrap_or_default(),
        bytes: Some(row.trend.bytes),
        per_second: pace.per_second,
        per_sample: pace.per_sample,
        per_step: pace.per_step,
        steps: Some(row.trend.rises),
        confidence: Some(row.confidence()),
        until_full: pace.full.map(|full| full.after),
        full_step: pace.full.and_then(|full| full.step),
        outside_legion,
        span: Some(row.trend.span),
        ..Finding::default()
    };
    variable.inspect(|variable| variable_findings::blame(&mut finding, variable, &lines, run));
    Some(finding)
}

/// For samples beside a finished profile, whether Legion's memories explain little of their growth.
fn is_outside_legion(profile: &Profile, row: &Growth) -> Option<bool> {
    let is_legions = |row: &Growth| profile.run.machine.memories[row.memory].text().is_none();
    let has_profile = !profile.run.log_metadata.is_empty() && profile.checks.complete;
    let growing = profile.growth.iter().take_while(|it| it.verdict <= Verdict::Cache);
    let inside = || growing.filter(|it| is_legions(it)).map(|it| it.trend.bytes).sum::<Bytes>();
    let is_outside = || inside() < row.trend.bytes / 4 && !row.doubts.contains(&Doubt::InRuntime);
    (has_profile && !is_legions(row)).then(is_outside)
}

/// "Host memory grows 1.9 MiB a step, and will be full near step 240".
fn title(run: &Run, row: &Growth) -> String {
    let (name, bytes) = (terms::memory(run, row.memory), row.trend.bytes);
    if row.verdict == Verdict::Cache {
        let probably = if row.confidence() < Confidence::High { "probably " } else { "" };
        return format!("Legate {probably}keeps {bytes} of {name} for reuse");
    }
    let series = run.machine.memories[row.memory].text();
    let host = run.strings.get(series.and_then(|series| series.host)).unwrap_or("its host");
    let subject = match series.map(|series| series.kind) {
        Some(Some(TextKind::Arrays)) => "The memory in arrays".into(),
        Some(Some(TextKind::Job)) => format!("The job's memory on {host}"),
        Some(_) if row.evidence == Evidence::AddressSpace => format!("The address space of {name}"),
        Some(Some(TextKind::Virtual)) => format!("The virtual memory of {name}"),
        Some(Some(TextKind::Gpu | TextKind::GpuProcess | TextKind::Rmm)) => "GPU memory".into(),
        Some(Some(TextKind::Host)) => "Host memory".into(),
        None | Some(Some(TextKind::Shared)) => words::capitalized(&name),
        Some(_) => format!("The memory of {name}"),
    };
    let full = match row.pace.full.map(|full| (full.after, full.step)) {
        Some((Nanos::ZERO, _)) => ", and is full".into(),
        Some((_, Some(step))) => format!(", and will be full near step {}", words::number(step)),
        Some((after, None)) => format!(", and will be full in another {after}"),
        None => String::new(),
    };
    format!("{subject} grows {}{full}", rate(row.pace).unwrap_or(format!("by {bytes}")))
}

/// "2 MiB a step", "10 MiB/s" or "5 MiB a sample".
fn rate(pace: Pace) -> Option<String> {
    let rates =
        [(pace.per_step, " a step"), (pace.per_second, "/s"), (pace.per_sample, " a sample")];
    rates.into_iter().find_map(|(rate, unit)| Some(words::size(rate?.trunc()) + unit))
}

/// For how long a row grew, and how fast. Only arrays tell the program's steps.
pub fn time_and_rate(Growth { trend, pace, .. }: &Growth) -> String {
    let rises = words::number(trend.rises as u64);
    let rate = rate(*pace).map(|rate| format!(", at {rate}")).unwrap_or_default();
    let all = pace.last_step.map(|last| last as u64 + 1).filter(|&all| all > trend.rises as u64);
    match (pace.per_step, all.map(words::number)) {
        (None, _) if pace.per_second.is_some() => format!("in {}{rate}", trend.span.len()),
        (None, _) => format!("in {rises} rises{rate}"),
        (_, None) => format!("in {rises} steps{rate}"),
        (_, Some(all)) => format!("in {rises} of the program's {all} steps{rate} on average"),
    }
}

/// The first clause of a message, in which the row's source is called `line`.
fn what_grows(run: &Run, row: &Growth, line: Option<&str>) -> String {
    let (name, bytes) = (terms::memory(run, row.memory), row.trend.bytes);
    let variable = row.holder.variable.map(|id| run.variable(id));
    let kind = run.machine.memories[row.memory].text().and_then(|series| series.kind);
    let place = if kind == Some(TextKind::Arrays) { String::new() } else { format!(" in {name}") };
    let subject = variable.map(quoted).or(line.map(String::from));
    match (subject, variable, row.evidence) {
        _ if row.verdict == Verdict::Cache => {
            format!("{} fills with {bytes} of dropped arrays", words::capitalized(&name))
        }
        (Some(it), ..) if row.reason() == Some(Doubt::OneArray) => {
            format!("{it} grows one array by {bytes}{place}")
        }
        (Some(it), Some(held), _) => format!("{it} keeps {bytes} of {}{place}", things(held)),
        (Some(it), _, Evidence::Arrays | Evidence::LegateLog) => {
            format!("{it} writes {bytes} of arrays{place} that the program keeps")
        }
        (Some(it), ..) => format!("{it} piles up {bytes}{place}"),
        (.., Evidence::LegateLog) => format!("The {name} grow by {bytes}"),
        (.., Evidence::AddressSpace) => format!("{name} grows by {bytes} of address space"),
        _ if kind == Some(TextKind::Virtual) => {
            format!("{name} grows by {bytes} of virtual memory")
        }
        _ => format!("{name} grows by {bytes}"),
    }
}

/// What the memory is made of, where the evidence tells that and no variable does.
fn cause(run: &Run, row: &Growth) -> String {
    let series = run.machine.memories[row.memory].text();
    match (row.evidence, row.holder.heap) {
        (_, Some((_, blocks))) => {
            let who = allocator(run, row).map_or("It".into(), |who| words::capitalized(&who));
            let blocks = match blocks {
                ..=2 => "one block that is replaced by ever larger ones".into(),
                count => format!("about {} blocks", words::whole(words::rough(count as f64))),
            };
            format!(" {who} has allocated that and not freed it, in {blocks}.")
        }
        (Evidence::AddressSpace, _) => " It never writes to that, so it takes no memory yet, but requests fail at `ulimit -v` or the kernel's limit on mappings.".into(),
        (Evidence::Variables, _) => " CuPy's or PyTorch's pool has that much more in use, but no variable of the program's leads to it, so a library keeps it.".into(),
        (Evidence::Processes, _) => {
            let mut counts = BTreeMap::<_, u64>::new();
            for it in run.machine.memories.iter().filter_map(|memory| memory.text()) {
                let is_there = (Some(it.host), it.kind) == (series.map(|it| it.host), Some(TextKind::Resident));
                let is_running = (it.span.start..=it.span.stop).contains(&row.trend.span.stop);
                *counts.entry(it.subject.as_str()).or_default() += u64::from(is_there && is_running);
            }
            let (program, count) = counts.into_iter().max_by_key(|it| it.1).unwrap_or_default();
            format!(" Processes start and do not end ({count} of {program} at once). A pool that is still starting looks the same.")
        }
        _ if series.is_some_and(|it| it.kind == Some(TextKind::Shared)) => " That is files in /dev/shm or System V segments, which stay even after their process ends.".into(),
        _ => String::new(),
    }
}

/// The sentences on the other lines that have a part in it. The `lines` make the memory.
fn lines_behind(run: &Run, row: &Growth, lines: &[&str]) -> String {
    let (holder, mut text) = (&row.holder, String::new());
    let variable = holder.variable.map(|id| run.variable(id));
    let fills = variable.iter().flat_map(|it| &it.uses.fills).map(|it| &run.strings[it.source]);
    let fills: Vec<_> = fills.collect();
    if !fills.is_empty() {
        let is_class = variable.is_some_and(|it| it.kind == "class");
        let verb = if is_class { "They come from" } else { "It is filled at" };
        text += &format!(" {verb} {}.", fills.join(" and "));
    }
    let others = lines.iter().skip(variable.is_none().into()).filter(|it| !fills.contains(it));
    let others = words::some_of(others.map(|&line| line.into()), 3, ", ");
    if !others.is_empty() {
        let partly = if variable.is_some() { "" } else { "partly " };
        text += &format!(" That memory is {partly}made at {others}.");
    }
    let stack = variable.and_then(|it| it.line()).map(|line| line.stack).or(holder.stack);
    if let Some(helper) = holder.helper.filter(|_| variable.is_none()) {
        let helper = run.frame_name(&run.places().stacks[helper]);
        text += &format!(" It is made at {helper}, whose other callers keep little or none.");
    } else if let Some(caller) = stack.and_then(|stack| run.caller_name(stack)) {
        text += &format!(" Most comes from the call at {caller}.");
    }
    let tells = holder.is_view || holder.reader != holder.source && variable.is_none();
    if let Some(reader) = holder.reader.as_ref().filter(|_| row.is_leak() && tells) {
        let what = if holder.is_view { "only a small part of each" } else { "each of them last" };
        text += &format!(" {reader} reads {what}.");
    }
    text
}

fn when_full(pace: Pace) -> String {
    let Some(Full { capacity, after, step, is_shared }) = pace.full else { return String::new() };
    let rate = if is_shared { "With the other lines that grow there," } else { "At that rate" };
    let step = step.map(|step| format!(" at step {},", words::number(step))).unwrap_or_default();
    match after {
        Nanos::ZERO => format!(" That fills its {capacity}."),
        _ => format!(" {rate} it fills all {capacity}{step} in another {after}."),
    }
}
