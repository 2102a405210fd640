//! Findings about leaks, and about growth that may be one.

use rustc_hash::FxHashMap;

use super::trend::Verdict;
use super::{Evidence, Growth};
use crate::Profile;
use crate::finding::{Finding, FindingKind, Gravity};
use crate::memory::holders::{By, holdings};
use crate::model::words::{self, size};
use crate::model::{Bytes, Code, Nanos, Span, Steps, TextKind};
use crate::run::CapacityModel;

pub const LEAK: FindingKind = FindingKind {
    code: "leak",
    title: "Leak",
    meaning: "Memory grows in many steps to the end of the work, and nothing uses it again.",
    gravity: Gravity::Grave,
    find: |profile| findings(profile, |verdict| verdict == Verdict::Leak),
};

pub const GROWTH: FindingKind = FindingKind {
    code: "growth",
    title: "Growth",
    meaning: "Memory grows, but in too few steps to judge, or it is read later.",
    gravity: Gravity::Hint,
    find: |profile| findings(profile, |verdict| verdict != Verdict::Leak),
};

/// Whether a verdict belongs at the top of a report. Many healthy programs grow in a few steps or
/// keep what they read later, so those count only where they matter.
fn is_news(profile: &Profile, row: &Growth) -> bool {
    let (memory, held) =
        (&profile.run.machine.memories[row.memory], &profile.occupancy()[row.memory]);
    let half_full = memory.model == CapacityModel::Static && held.peak_utilization() >= Some(0.5);
    match row.trend.verdict {
        Verdict::Leak => true,
        Verdict::History => row.trend.bytes >= held.peak / 2,
        Verdict::Growth => half_full && row.trend.bytes >= held.peak / 4,
        _ => false,
    }
}

fn findings(profile: &Profile, wanted: fn(Verdict) -> bool) -> Vec<Finding> {
    let run = &profile.run;
    let (mut groups, mut places) = (Vec::<Vec<&Growth>>::new(), FxHashMap::default());
    for row in profile.growth().iter().filter(|row| is_news(profile, row)) {
        // One line is one finding, under its gravest verdict; the memories of text logs are never merged.
        let own = run.machine.memories[row.memory].text().map(|_| row.memory);
        let at = *places.entry((own, &row.source)).or_insert(groups.len());
        match groups.get_mut(at) {
            Some(group) => {
                group.extend((group[0].trend.verdict == row.trend.verdict).then_some(row))
            }
            None => groups.push(vec![row]),
        }
    }
    let has_texts = run.machine.memories.iter().any(|memory| memory.text().is_some());
    let legion = (!run.nodes.is_empty() && run.complete && has_texts).then(|| {
        let own = run
            .machine
            .memories
            .iter()
            .zip(profile.occupancy().iter())
            .filter(|(memory, _)| memory.text().is_none());
        Steps::sum(own.map(|(_, held)| &held.live))
    });
    let legion_grows =
        groups.iter().any(|group| run.machine.memories[group[0].memory].text().is_none());
    let finding = |group: &Vec<&Growth>| {
        let rate = |row: &Growth| row.per_second.unwrap_or(0.0);
        let row = group.iter().copied().rev().max_by(|a, b| rate(a).total_cmp(&rate(b)))?;
        let memory = &run.machine.memories[row.memory];
        let outside_legion = legion
            .as_ref()
            .filter(|_| memory.text().is_some())
            .map(|legion| !legion_grows && stays_level(legion, run.profiled, row));
        let source = if row.trend.verdict == Verdict::History {
            maker(profile, row)
        } else {
            row.source.clone()
        };
        Some(Finding {
            memory: Some(run.strings[memory.id].into()),
            memory_name: Some(run.strings[memory.name].into()),
            node: memory.node(),
            count: group.len() as u64,
            message: message(profile, row, source.as_deref(), group, outside_legion),
            source,
            bytes: Some(row.trend.bytes),
            per_second: row.per_second,
            per_sample: row.per_sample,
            steps: Some(row.trend.steps),
            confidence: Some(row.confidence),
            until_full: row.until_full,
            outside_legion,
            span: Some(row.trend.span),
            ..Finding::default()
        })
    };
    groups.iter().filter(|group| wanted(group[0].trend.verdict)).filter_map(finding).collect()
}

/// Whether Legion's live bytes, once it has started up, explain little of a process's growth.
fn stays_level(legion: &Steps, profiled: Span, row: &Growth) -> bool {
    let started = legion.points().first().map_or(profiled.start, |point| point.0);
    let during = row.trend.span.clip(Span::new(started, profiled.stop));
    let (early, late) = (Span::new(started, during.start + during.len() / 2), during);
    legion.bin(late).max - legion.bin(early).max < row.trend.bytes / 4
}

/// A history's last use is the line that reads it; the line that made it holds it until then.
fn maker(profile: &Profile, row: &Growth) -> Option<String> {
    let before_reading = row.trend.span.stop - Nanos::TICK;
    holdings(profile, By::Source, |at| (at == row.memory).then_some(before_reading))
        .into_iter()
        .next()
        .map(|held| held.holder)
}

fn message(
    profile: &Profile,
    row: &Growth,
    source: Option<&str>,
    group: &[&Growth],
    outside_legion: Option<bool>,
) -> String {
    let run = &profile.run;
    let memory = &run.machine.memories[row.memory];
    let (name, bytes, steps) =
        (&run.strings[memory.name], row.trend.bytes, words::number(row.trend.steps as u64));
    let rate = match (row.per_second, row.per_sample) {
        (Some(rate), _) => format!(", at {}/s", size(rate.trunc())),
        (None, rate) => {
            rate.map(|rate| format!(", at {} a sample", size(rate.trunc()))).unwrap_or_default()
        }
    };
    let what = if memory.text().is_some_and(|series| series.kind == Some(TextKind::Virtual)) {
        " of virtual memory"
    } else {
        ""
    };
    let mut text = match (source, row.trend.verdict, row.evidence) {
        (Some(source), Verdict::Leak, Evidence::Uses) => {
            format!("{source} leaves {bytes} in {name} that nothing uses again")
        }
        (Some(source), ..) => format!("{source} piles up {bytes} in {name}"),
        (None, ..) => format!("{name} grows by {bytes}{what}"),
    };
    text += &format!(", in {steps} steps to the end of the run{rate}. ");
    if group.len() > 1 {
        let total = group.iter().map(|row| row.trend.bytes).sum::<Bytes>();
        text += &format!(
            "That is the fastest of {} memories, which hold {} of it in all. ",
            words::number(group.len() as u64),
            total
        );
    }
    match row.until_full.zip(memory.declared) {
        Some((Nanos::ZERO, capacity)) => text += &format!("That fills its {}. ", capacity),
        Some((time, capacity)) => {
            text += &format!("At that rate it fills all {} in another {}. ", capacity, time)
        }
        None => {}
    }
    if outside_legion == Some(true) {
        let is_placed = !run
            .diagnostics
            .iter()
            .any(|found| matches!(found.code, Code::UnalignedSamples | Code::NoClock));
        text += if is_placed {
            "Legion's own memories stay level meanwhile, so"
        } else {
            "Legion's own memories stay level, so if the samples are of this run,"
        };
        text +=
            " the growth is outside Legion: look at MPI, other libraries and Python's objects. ";
    }
    text + &match (row.trend.verdict, row.evidence) {
        (Verdict::History, _) => format!(
            "{} reads it later, so it may be meant, as a history is.",
            row.source.as_deref().unwrap_or("The program")
        ),
        (Verdict::Growth, _) => {
            "That is too few steps to call a leak; a longer run would tell.".into()
        }
        _ if row.varied => "Confidence is low: their sizes keep changing, and Legate keeps a freed array until one of the same shape is wanted or the memory is full. Use fewer shapes, and see whether it stops.".into(),
(_, Evidence::Uses) => format!(
            "Confidence is {}. Unless it is meant, as a history is, drop the references to the arrays that it writes.",
            row.confidence.name()),
        _ => format!(
            "Confidence is {}. The log shows no uses, so it may be meant, as a history or a cache is.",
            row.confidence.name()),
    }
}
