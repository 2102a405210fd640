//! Findings about failed allocations.

use super::{Cause, Diagnosis, block_holders, distinct_failures};
use crate::Profile;
use crate::finding::{Finding, FindingKind, Gravity};
use crate::model::words::{self};
use crate::model::{Bytes, FailureIndex, MemKind, Span, Sym};
use crate::run::{Failure, Reporter, Run};

pub const OUT_OF_MEMORY: FindingKind = FindingKind {
    code: "out_of_memory",
    title: "Out of memory",
    meaning: "The job's output, or RMM's log, reports an allocation that failed.",
    gravity: Gravity::Grave,
    find: findings,
};

fn findings(profile: &Profile) -> Vec<Finding> {
    let run = &profile.run;
    let text = |sym: Option<Sym>| run.strings.get(sym).map(str::to_owned);
    let finding = |(at, count, blocks): (FailureIndex, u64, Vec<_>)| {
        let (failure, diagnosis) = (&run.failures.all[at], &profile.diagnoses()[at]);
        let holders = block_holders(run, blocks);
        let sentences = [
            request(run, failure, count),
            cause(run, failure, diagnosis),
            held_by(run, failure, diagnosis, &holders),
            advice(failure, diagnosis),
        ];
        Finding {
            memory: text(failure.memory_id),
            memory_name: text(Some(failure.memory_name)),
            node: failure.node,
            count,
            source: text(holders.first().and_then(|holder| holder.0)),
            bytes: holders.first().map(|holder| holder.2),
            failure: Some(at),
            cause: Some(diagnosis.cause.name()),
            requested: failure.requested,
            largest_hole: diagnosis.largest_hole,
            outside: diagnosis.outside,
            span: Span::between(failure.time, failure.time),
            message: sentences.concat().trim_end().into(),
            ..Finding::default()
        }
    };
    distinct_failures(profile).into_iter().map(finding).collect()
}

fn request(run: &Run, failure: &Failure, count: u64) -> String {
    let asker = match (run.strings.get(failure.source), run.strings.get(failure.task)) {
        (Some(source), Some(task)) => format!(" for {source} ({task})"),
        (source, task) => source.or(task).map(|asker| format!(" for {asker}")).unwrap_or_default(),
    };
    let more = if count > 1 {
        format!(", the first of {} refusals", words::number(count))
    } else {
        String::new()
    };
    format!(
        "{} refused {}{asker}{more}. ",
        &run.strings[failure.memory_name],
        failure.requested.map_or("a request".into(), |bytes| bytes.to_string())
    )
}

fn cause(run: &Run, failure: &Failure, diagnosis: &Diagnosis) -> String {
    let held = failure.held.max((diagnosis.listed > Bytes::ZERO).then_some(diagnosis.listed));
    let in_use = match (held, failure.capacity) {
        (Some(held), Some(capacity)) if held > capacity => {
            format!("it held {}, so the stated {} is too low", held, capacity)
        }
        (Some(held), Some(capacity)) => {
            format!("it held {} of its {}", held, capacity)
        }
        (Some(held), None) => format!("it held {}", held),
        (None, capacity) => {
            capacity.map(|capacity| format!("it has {} in all", capacity)).unwrap_or_default()
        }
    };
    let unknown = |reason| {
        format!(
            "{}The cause is unknown: {reason}. ",
            held.map(|_| format!("I{}. ", &in_use[1..])).unwrap_or_default()
        )
    };
    match diagnosis.cause {
        Cause::Capacity => format!("The cause is capacity: {in_use}. "),
        Cause::Fragmentation => format!(
            "The cause is fragmentation: {in_use}, but the largest hole between the pieces is {}, with {} more outside them. ",
            diagnosis.largest_hole.unwrap_or_default(),
            diagnosis.outside.unwrap_or_default(),
        ),
        Cause::Stated(reason) => unknown(&run.strings[reason]),
        Cause::Unknown(reason) => unknown(reason),
    }
}

fn held_by(
    run: &Run,
    failure: &Failure,
    diagnosis: &Diagnosis,
    holders: &[(Option<Sym>, u64, Bytes)],
) -> String {
    let Some(&(Some(holder), count, bytes)) = holders.first() else { return String::new() };
    let pieces = if failure.reporter == Reporter::Rmm {
        words::count(count, "allocation", "allocations")
    } else {
        words::count(count, "instance", "instances")
    };
    let partial = if failure.held.is_some_and(|held| held <= diagnosis.listed) {
        String::new()
    } else {
        format!(" (the text lists only {})", diagnosis.listed)
    };
    format!("The largest holder is {}, with {} in {pieces}{partial}. ", &run.strings[holder], bytes)
}

fn advice(failure: &Failure, diagnosis: &Diagnosis) -> String {
    let flag = match failure.kind {
        Some(MemKind::SYSTEM) => "`--sysmem` (in Legion, `-ll:csize`)",
        Some(MemKind::FRAMEBUFFER) => "`--fbmem` (in Legion, `-ll:fsize`)",
        Some(MemKind::ZERO_COPY) => "`--zcmem` (in Legion, `-ll:zsize`)",
        Some(MemKind::SOCKET) => "`--numamem` (in Legion, `-ll:nsize`)",
        _ => "the limit",
    };
    match diagnosis.cause {
        Cause::Capacity => format!("Keep less alive, or raise {flag}."),
        Cause::Fragmentation => {
            format!("Allocate the large arrays first or reuse them, or raise {flag}.")
        }
        Cause::Stated(_) | Cause::Unknown(_) => String::new(),
    }
}
