//! The titles of the findings about growing memory: what grows, how fast, and when it is full.

use crate::analysis::memory::leak::{Evidence, Growth, Verdict};
use crate::finding::Confidence;
use crate::link::Run;
use crate::model::{Nanos, TextKind, words};
use crate::rules::terms;

/// "Host memory grows 1.9 MiB a step, and will be full near step 240".
pub fn of_growth(run: &Run, row: &Growth) -> String {
    if row.trend.verdict == Verdict::Cache {
        let name = terms::memory(run, row.memory);
        let probably = if row.confidence < Confidence::High { "probably " } else { "" };
        return format!("Legate {probably}keeps {} of {name} for reuse", row.trend.bytes);
    }
    let rates = [(row.per_step, " a step"), (row.per_second, "/s"), (row.per_sample, " a sample")];
    let rate = |(rate, unit): (Option<f64>, _)| Some(words::size(rate?.trunc()) + unit);
    let rate = rates.into_iter().find_map(rate).unwrap_or(format!("by {}", row.trend.bytes));
    let full = match row.full.map(|full| (full.after, full.step)) {
        Some((Nanos::ZERO, _)) => ", and is full".into(),
        Some((_, Some(step))) => format!(", and will be full near step {}", words::number(step)),
        Some((after, None)) => format!(", and will be full in another {after}"),
        None => String::new(),
    };
    format!("{} grows {rate}{full}", subject(run, row))
}

fn subject(run: &Run, row: &Growth) -> String {
    let name = terms::memory(run, row.memory);
    let series = run.machine.memories[row.memory].text();
    let host = run.strings.get(series.and_then(|series| series.host));
    match series.map(|series| series.kind) {
        Some(Some(TextKind::Arrays)) => "The memory in arrays".into(),
        Some(Some(TextKind::Shared)) => name,
        Some(Some(TextKind::Job)) => format!("The job's memory on {}", host.unwrap_or("its host")),
        Some(_) if row.evidence == Evidence::AddressSpace => format!("The address space of {name}"),
        Some(Some(TextKind::Virtual)) => format!("The virtual memory of {name}"),
        Some(Some(TextKind::Gpu | TextKind::GpuProcess | TextKind::Rmm)) => "GPU memory".into(),
        Some(Some(TextKind::Host)) => "Host memory".into(),
        Some(_) => format!("The memory of {name}"),
        None => words::capitalized(&name),
    }
}
