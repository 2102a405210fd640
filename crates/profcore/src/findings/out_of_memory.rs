//! Findings about refused allocations.

use super::Finding;
use crate::analysis::{Cause, Profile, Refusal, block_holders, distinct_failures};
use crate::link::{Failure, Run};
use crate::model::words::{self, size};
use crate::model::{Bytes, MemKind, Span, Sym};

pub fn findings(profile: &Profile) -> Vec<Finding> {
    let run = &profile.run;
    let text = |sym: Option<Sym>| run.strings.get(sym).map(str::to_owned);
    let finding = |(at, count, blocks): (usize, u64, Vec<_>)| {
        let (failure, refusal) = (&run.failures[at], &profile.refusals[at]);
        let holders = block_holders(run, blocks);
        let sentences = [
            request(run, failure, count),
            cause(run, failure, refusal),
            held_by(run, failure, refusal, &holders),
            advice(failure, refusal),
        ];
        Finding {
            code: "out_of_memory",
            memory: text(failure.memory_id),
            memory_name: text(Some(failure.memory_name)),
            node: failure.node,
            count,
            source: text(holders.first().and_then(|holder| holder.0)),
            bytes: holders.first().map(|holder| holder.2),
            failure: Some(at),
            cause: Some(refusal.cause.name()),
            requested: failure.requested,
            largest_hole: refusal.largest_hole,
            outside: refusal.outside,
            span: Span::between(failure.time, failure.time),
            message: sentences.concat().trim_end().into(),
            ..Finding::default()
        }
    };
    distinct_failures(run, &profile.refusals).into_iter().map(finding).collect()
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
        failure.requested.map_or("a request".into(), size)
    )
}

fn cause(run: &Run, failure: &Failure, refusal: &Refusal) -> String {
    let held = failure.held.max((refusal.listed > 0).then_some(refusal.listed));
    let in_use = match (held, failure.capacity) {
        (Some(held), Some(capacity)) if held > capacity => {
            format!("it held {}, so the stated {} is too low", size(held), size(capacity))
        }
        (Some(held), Some(capacity)) => {
            format!("it held {} of its {}", size(held), size(capacity))
        }
        (Some(held), None) => format!("it held {}", size(held)),
        (None, capacity) => {
            capacity.map(|capacity| format!("it has {} in all", size(capacity))).unwrap_or_default()
        }
    };
    match refusal.cause {
        Cause::Capacity => format!("The cause is capacity: {in_use}. "),
        Cause::Fragmentation => format!(
            "The cause is fragmentation: {in_use}, but the largest hole between the pieces is {}, with {} more outside them. ",
            size(refusal.largest_hole.unwrap_or(0)),
            size(refusal.outside.unwrap_or(0)),
        ),
        Cause::Unknown(reason) => {
            let reason = run.strings.get(failure.reason).unwrap_or(reason);
            format!(
                "{}The cause is unknown: {reason}. ",
                held.map(|_| format!("I{}. ", &in_use[1..])).unwrap_or_default()
            )
        }
    }
}

fn held_by(
    run: &Run,
    failure: &Failure,
    refusal: &Refusal,
    holders: &[(Option<Sym>, u64, Bytes)],
) -> String {
    let Some(&(Some(holder), count, bytes)) = holders.first() else { return String::new() };
    let pieces = if failure.is_rmm {
        words::count(count, "allocation", "allocations")
    } else {
        words::count(count, "instance", "instances")
    };
    let partial = if failure.held.is_some_and(|held| held <= refusal.listed) {
        String::new()
    } else {
        format!(" (the text lists only {})", size(refusal.listed))
    };
    format!(
        "The largest holder is {}, with {} in {pieces}{partial}. ",
        &run.strings[holder],
        size(bytes)
    )
}

fn advice(failure: &Failure, refusal: &Refusal) -> String {
    let flag = match failure.kind.map(MemKind::name).as_deref() {
        Some("system") => "`--sysmem` (in Legion, `-ll:csize`)",
        Some("framebuffer") => "`--fbmem` (in Legion, `-ll:fsize`)",
        Some("zero_copy") => "`--zcmem` (in Legion, `-ll:zsize`)",
        Some("socket") => "`--numamem` (in Legion, `-ll:nsize`)",
        _ => "the limit",
    };
    match refusal.cause {
        Cause::Capacity => format!("Keep less alive, or raise {flag}."),
        Cause::Fragmentation => {
            format!("Allocate the large arrays first or reuse them, or raise {flag}.")
        }
        Cause::Unknown(_) => String::new(),
    }
}
