//! Findings about leaks, and about growth that may be one.

use rustc_hash::FxHashMap;

use crate::Profile;
use crate::analysis::memory::leak::{Evidence, Growth, NotLeakReason, Verdict};
use crate::finding::{Confidence, Finding};
use crate::link::CapacityModel;
use crate::model::words::{self, size};
use crate::model::{Bytes, Code, Nanos, Span, Steps, TextKind};

/// Whether a verdict belongs at the top of a report. Many healthy programs grow in a few steps or
/// keep what they read later, so those count only where they matter.
fn is_news(profile: &Profile, row: &Growth) -> bool {
    let (memory, held) =
        (&profile.run.machine.memories[row.memory], &profile.occupancy[row.memory]);
    let half_full = memory.model == CapacityModel::Static && held.peak_utilization() >= Some(0.5);
    let (bytes, own_peak) =
        (row.trend.bytes, profile.cached.held(row.memory, &profile.occupancy).peak());
    match (row.trend.verdict, row.excuse) {
        (Verdict::Leak, _) => true,
        (Verdict::History, Some(NotLeakReason::OneArray)) => bytes >= own_peak / 10,
        (Verdict::History, _) | (Verdict::Growth, Some(NotLeakReason::MaybeCached)) => {
            bytes >= own_peak / 4
        }
        // A finished profile judges Legion's memories itself.
        (_, Some(NotLeakReason::LegionsOwn)) => !profile.checks.complete && bytes >= held.peak / 4,
        (Verdict::Growth, _) => half_full && bytes >= held.peak / 4,
        (Verdict::Cache, _) => bytes >= held.peak / 2,
        _ => false,
    }
}

pub fn findings(profile: &Profile, wanted: fn(Verdict) -> bool) -> Vec<Finding> {
    let run = &profile.run;
    let (mut groups, mut places) = (Vec::<Vec<&Growth>>::new(), FxHashMap::default());
    for row in profile
        .growth
        .iter()
        .filter(|row| row.trend.verdict <= Verdict::Cache && is_news(profile, row))
    {
        // One line is one finding, under its gravest verdict; the memories of text logs are never merged.
        let own = run.machine.memories[row.memory]
            .text()
            .filter(|_| row.evidence != Evidence::LegateLog)
            .map(|_| row.memory);
        let at = *places
            .entry((own, &row.source, row.trend.verdict == Verdict::Cache))
            .or_insert(groups.len());
        match groups.get_mut(at) {
            Some(group) => {
                group.extend((group[0].trend.verdict == row.trend.verdict).then_some(row))
            }
            None => groups.push(vec![row]),
        }
    }
    let has_texts = run.machine.memories.iter().any(|memory| memory.text().is_some());
    let legion =
        (!run.log_metadata.is_empty() && profile.checks.complete && has_texts).then(|| {
            let own = run.machine.legion_memories().zip(profile.occupancy.iter());
            Steps::sum(own.map(|(_, held)| &held.live))
        });
    let legion_grows = groups
        .iter()
        .filter(|group| group[0].trend.verdict < Verdict::Cache)
        .any(|group| run.machine.memories[group[0].memory].text().is_none());
    let finding = |group: &Vec<&Growth>| {
        let rate = |row: &Growth| row.per_second.unwrap_or(0.0);
        let row = group.iter().copied().rev().max_by(|a, b| rate(a).total_cmp(&rate(b)))?;
        let memory = &run.machine.memories[row.memory];
        let outside_legion = legion
            .as_ref()
            .filter(|_| memory.text().is_some())
            .map(|legion| !legion_grows && stays_level(legion, run.profiled, row));

        Some(Finding {
            memory: Some(run.strings[memory.id].into()),
            memory_name: Some(run.strings[memory.name].into()),
            node: memory.node(),
            count: group.len() as u64,
            message: message(profile, row, group, outside_legion),
            advice: Some(advice(profile, row)),
            source: row.source.clone(),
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

fn message(
    profile: &Profile,
    row: &Growth,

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
    let reader = row.reader.as_deref().filter(|&reader| Some(reader) != row.source.as_deref());
    let mut text = match (row.source.as_deref(), row.trend.verdict, row.evidence) {
        (_, Verdict::Cache, _) => {
            format!("{name} fills with {bytes} of arrays that the program has dropped")
        }
        (Some(source), ..) if row.excuse == Some(NotLeakReason::OneArray) => {
            format!("{source} grows one array by {bytes} in {name}")
        }
        (Some(source), Verdict::Leak, Evidence::Arrays) => format!(
            "{source} writes {bytes} of arrays in {name} that the program keeps and never reads again"
        ),
        (Some(source), Verdict::Leak, Evidence::Uses) => {
            format!("{source} leaves {bytes} in {name} that nothing uses again")
        }
        (Some(source), ..) => format!("{source} piles up {bytes} in {name}"),
        (None, _, Evidence::LegateLog) => format!(
            "The {name} grow by {bytes}{}",
            commonest_shape(profile, row).unwrap_or_default()
        ),
        (None, ..) => format!("{name} grows by {bytes}{what}"),
    };
    let to_end = if row.trend.verdict == Verdict::Leak { " to the end of the run" } else { "" };
    text += &format!(", in {steps} steps{to_end}{rate}. ");
    if let Some(reader) = reader.filter(|_| row.trend.verdict == Verdict::Leak) {
        text += &format!("{reader} reads each of them last. ");
    }
    // Every node's log tells of the same arrays.
    if group.len() > 1 && row.evidence != Evidence::LegateLog {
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
    text + &meaning(row)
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

/// What the verdict means, and how sure it is.
fn meaning(row: &Growth) -> String {
    let confidence = format!("Confidence is {}", row.confidence.name());
    match (row.excuse, row.evidence) {
        _ if row.trend.verdict == Verdict::Cache => "That is Legate's cache, and no leak: it keeps a dropped array until the same shape is wanted or the memory is full.".into(),
        (Some(NotLeakReason::ReadLater(_)), _) => {
            let reader = row.later_reader.as_deref().unwrap_or("The program");
            format!("{reader} reads it later, so it may be meant, as a history is.")
        }
        (Some(NotLeakReason::ReadOnHost), _) => "The program later reads about as many arrays through NumPy, so it may be meant, as a history is.".into(),
        (Some(NotLeakReason::DroppedLater), _) => "It is dropped later, but a longer loop needs more memory.".into(),
        (Some(NotLeakReason::LoopEnds), _) => "Nothing reads it again, but the loop ends well before the run does.".into(),
        (Some(NotLeakReason::OneArray), _) => "Each step copies it into a larger one.".into(),
        (Some(NotLeakReason::MaybeCached), _) => "The log cannot tell whether the program holds it, or has dropped it and Legate keeps it for reuse.".into(),
        (Some(NotLeakReason::FewSteps), _) => "That is too few steps to call a leak; a longer run would tell.".into(),
        (Some(NotLeakReason::LegionsOwn), _) => "That may be only Legion's pools, whose pages count once they are used, and its profiler's records.".into(),
        (Some(NotLeakReason::StartUp), _) => "The process may only have been loading its libraries.".into(),
        (Some(NotLeakReason::OtherJobs), _) => "None of the job's own processes grows there, so another job fills it.".into(),
        (Some(NotLeakReason::Brief), _) => "That takes too small a part of the run to call a leak.".into(),
        (None, Evidence::Arrays) if row.confidence == Confidence::Low => format!("{confidence}: the profile shows how many arrays were dropped, but not which, so the line may be another of that loop."),
        (None, Evidence::Arrays) => format!("{confidence}."),
        (None, Evidence::LegateLog) => format!("{confidence}. Legate's log has no source lines and no reads, so it may be meant, as a history is."),
        (None, Evidence::Uses) => format!("{confidence}: the log does not show whether the application or its mapper keeps them."),
        (None, _) => format!("{confidence}. The log shows no uses, so it may be meant, as a history or a cache is."),
    }
}

fn advice(profile: &Profile, row: &Growth) -> String {
    const RECORD: &str = "`--logging legate=debug --log-to-file`";
    match (row.excuse, row.evidence) {
        _ if row.trend.verdict == Verdict::Cache && profile.run.nodes_expected > 1 => "Nothing needs doing; on several ranks, Legate reuses an array only once all have dropped it.".into(),
        _ if row.trend.verdict == Verdict::Cache => "Nothing needs doing; with fewer different shapes, Legate would reuse more.".into(),
        (Some(NotLeakReason::OneArray), _) => "Allocate the whole array once and write into its slices, or keep only the part that you need.".into(),
        (Some(NotLeakReason::MaybeCached), Evidence::Uses | Evidence::Allocations) => "Profile it with Legate 25.03 or later, which logs each drop.".into(),
        (Some(NotLeakReason::MaybeCached), _) => format!("Run it with {RECORD}, and pass `legate_N.log` too."),
        (Some(NotLeakReason::LegionsOwn), _) => "Record a run that finishes, as with `--duration`, whose profile tells them apart.".into(),
        (Some(NotLeakReason::OtherJobs), _) => "Look with `nvidia-smi` for what else runs on that GPU.".into(),
        (Some(NotLeakReason::FewSteps | NotLeakReason::Brief | NotLeakReason::StartUp), _) => "Run more iterations, and see whether it goes on.".into(),
        (Some(_), _) => "If the loop may get longer, keep fewer of its results, reduce them as you go, or write them out.".into(),
        (None, Evidence::Arrays) if row.confidence == Confidence::Low => format!("Run it with {RECORD}, and pass `legate_N.log` too, for the exact line."),
        (None, Evidence::Arrays) => "Find the list, dict, closure or object that keeps what this line writes, and keep only what you need.".into(),
        (None, Evidence::LegateLog) => "Profile a run that is short enough to finish, which names the line.".into(),
        _ if profile.run.machine.memories[row.memory].text().is_some() => "Find what the loop allocates and does not free.".into(),
        _ => "Destroy the regions that are no longer needed, or let the mapper collect their instances.".into(),
    }
}
