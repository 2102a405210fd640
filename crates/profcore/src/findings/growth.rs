//! Findings about leaks, and about growth that may be one.

use rustc_hash::FxHashMap;

use super::Finding;
use crate::analysis::{By, Evidence, Growth, Profile, Verdict, holders};
use crate::link::CapacityModel;
use crate::model::words::{self, size};
use crate::model::{Code, Span, Steps};

/// Whether a verdict belongs at the top of a report. Many healthy programs grow in a few steps or
/// keep what they read later, so those count only where they matter.
fn is_news(profile: &Profile, row: &Growth) -> bool {
    let (memory, held) =
        (&profile.run.machine.memories[row.memory], &profile.occupancy[row.memory]);
    let half_full = memory.model == CapacityModel::Static && held.peak_utilization() >= Some(0.5);
    match row.trend.verdict {
        Verdict::Leak => true,
        Verdict::History => row.trend.bytes >= held.peak / 2,
        Verdict::Growth => half_full && row.trend.bytes >= held.peak / 4,
        _ => false,
    }
}

pub fn findings(profile: &Profile) -> Vec<Finding> {
    let run = &profile.run;
    let (mut groups, mut places) = (Vec::<Vec<&Growth>>::new(), FxHashMap::default());
    for row in profile.growth.iter().filter(|row| is_news(profile, row)) {
        // One line is one finding, under its gravest verdict; watched memories are never merged.
        let own = run.machine.memories[row.memory].watch.as_ref().map(|_| row.memory);
        let at = *places.entry((own, &row.source)).or_insert(groups.len());
        match groups.get_mut(at) {
            Some(group) => {
                group.extend((group[0].trend.verdict == row.trend.verdict).then_some(row))
            }
            None => groups.push(vec![row]),
        }
    }
    let legion = (!run.nodes.is_empty() && run.complete && !run.texts.logs.is_empty()).then(|| {
        let own = run
            .machine
            .memories
            .iter()
            .zip(&profile.occupancy)
            .filter(|(memory, _)| memory.watch.is_none());
        Steps::sum(own.map(|(_, held)| &held.live))
    });
    let legion_grows =
        groups.iter().any(|group| run.machine.memories[group[0].memory].watch.is_none());
    let finding = |group: &Vec<&Growth>| {
        let rate = |row: &Growth| row.per_second.unwrap_or(0.0);
        let row = group.iter().copied().rev().max_by(|a, b| rate(a).total_cmp(&rate(b)))?;
        let memory = &run.machine.memories[row.memory];
        let outside_legion = legion
            .as_ref()
            .filter(|_| memory.watch.is_some())
            .map(|legion| !legion_grows && stays_level(legion, run.profiled, row));
        let source = if row.trend.verdict == Verdict::History {
            keeper(profile, row)
        } else {
            row.source.clone()
        };
        Some(Finding {
            code: if row.trend.verdict == Verdict::Leak { "leak" } else { "growth" },
            memory: Some(run.strings[memory.id].into()),
            memory_name: Some(run.strings[memory.name].into()),
            node: memory.node,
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
    groups.iter().filter_map(finding).collect()
}

/// Whether Legion's live bytes, once it has started up, explain little of a process's growth.
fn stays_level(legion: &Steps, profiled: Span, row: &Growth) -> bool {
    let started = legion.points().first().map_or(profiled.start, |point| point.0);
    let during = row.trend.span.clip(Span::new(started, profiled.stop));
    let (early, late) = (Span::new(started, during.start + during.len() / 2), during);
    legion.bin(late).max - legion.bin(early).max < row.trend.bytes / 4
}

/// A history's last use is the line that reads it; the line that made it holds it until then.
fn keeper(profile: &Profile, row: &Growth) -> Option<String> {
    let before_reading = row.trend.span.stop - 1;
    holders(profile, By::Source, |at| (at == row.memory).then_some(before_reading))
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
        (&run.strings[memory.name], size(row.trend.bytes), words::number(row.trend.steps as u64));
    let rate = match (row.per_second, row.per_sample) {
        (Some(rate), _) => format!(", at {}/s", size(rate as i64)),
        (None, rate) => {
            rate.map(|rate| format!(", at {} a sample", size(rate as i64))).unwrap_or_default()
        }
    };
    let what = if &run.strings[memory.kind] == "virtual" { " of virtual memory" } else { "" };
    let mut text = match (source, row.trend.verdict, row.evidence) {
        (Some(source), Verdict::Leak, Evidence::Uses) => {
            format!("{source} leaves {bytes} in {name} that nothing uses again")
        }
        (Some(source), ..) => format!("{source} piles up {bytes} in {name}"),
        (None, ..) => format!("{name} grows by {bytes}{what}"),
    };
    text += &format!(", in {steps} steps to the end of the run{rate}. ");
    if group.len() > 1 {
        let total = group.iter().fold(0i64, |sum, row| sum.saturating_add(row.trend.bytes));
        text += &format!(
            "That is the fastest of {} memories, which hold {} of it in all. ",
            words::number(group.len() as u64),
            size(total)
        );
    }
    match row.until_full.zip(memory.declared) {
        Some((0, capacity)) => text += &format!("That fills its {}. ", size(capacity)),
        Some((time, capacity)) => {
            text += &format!(
                "At that rate it fills all {} in another {}. ",
                size(capacity),
                words::duration(time)
            )
        }
        None => {}
    }
    if outside_legion == Some(true) {
        let is_placed = !profile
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
            row.confidence
        ),
        _ => format!(
            "Confidence is {}. The log shows no uses, so it may be meant, as a history or a cache is.",
            row.confidence
        ),
    }
}
