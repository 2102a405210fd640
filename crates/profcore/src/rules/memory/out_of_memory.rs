//! The rule's finding is up to four sentences, each from one function here, and one of advice.

use crate::Profile;
use crate::analysis::memory::out_of_memory::{
    Cause, Holder, Incident, PARAMETERS, Remedy, incidents, others_hold_most, parameters,
};
use crate::finding::Finding;
use crate::link::{Failure, Run};
use crate::model::{Bytes, MemKind, ReportedCause, Reporter, Side, Span, Sym, words};
use crate::rules::{Check, Highlight, Severity, rule};

rule! {
    /// The job's output, or RMM's log, reports an allocation that failed or a job that was killed
    /// for its memory.
    ///
    /// ## Why it matters
    /// The line that asked last is often not the one that filled the memory, and a larger memory
    /// does not fix a leak. The finding says which it is.
    ///
    /// ## Example
    /// ```python
    /// gaps = points[:, None] - sensors
    /// nearest = abs(gaps).min(axis=1)
    /// ```
    ///
    /// ## Fix
    /// ```python
    /// for start in range(0, len(points), 1000):
    ///     gaps = points[start : start + 1000, None] - sensors
    ///     nearest[start : start + 1000] = abs(gaps).min(axis=1)
    /// ```
    ///
    /// ## Causes
    /// - `capacity`: the free bytes are too few for the request, or the message says so.
    /// - `fragmentation`: they are enough, but the addresses show that no hole fits, or the
    ///   message says so. `run.plot.address_space()` draws the addresses.
    /// - `unknown`: it is neither, or the text cannot tell. The finding says why.
    ///
    /// ## Remedies
    /// The first of these that fits is the remedy, except that a full eager pool or copy buffer
    /// gets `enlarge_memory` whatever held the memory. The finding's `source` is the largest holder
    /// for `release`, and otherwise the line that asked.
    ///
    /// - `shrink_pool`: Realm's own pool does not fit the GPU or the host at start-up.
    /// - `shrink_request`: the request alone is larger than the memory.
    /// - `raise_bound`: a task's own pool was too small, in pieces, or not reserved.
    /// - `release`: the largest holder is a line with many arrays, and such lines hold about half
    ///   of the memory or more, and enough to make room. Or the report lists no lines, and samples,
    ///   RMM's log or Legate's log show a large leak, which the finding then describes.
    /// - `reorder`: enough is free, but no hole fits.
    /// - `enlarge_memory`: the listed holders fill the memory, a mapper or the killer ended the
    ///   job, samples show no leak, or the request is a large share of the capacity.
    /// - `rerun`: the text cannot tell, and the advice says what to pass or to record. This comes
    ///   before `reorder` if Legate's report is cut short or names no line for the arrays to
    ///   release, and before `enlarge_memory` if PyTorch held little of a full GPU.
    ///
    /// ## Limits
    /// A report shows one moment, so a list of arrays that the program needs gets `release` as a
    /// leak does. A profile of a shorter run tells them apart.
    ///
    /// A report that is printed twice counts once. The same failure on many GPUs or ranks is one
    /// finding, and a report that is cut short, or gives no sizes, joins a fuller one.
    code: "out_of_memory",
    title: "Out of memory",
    severity: Severity::Error,
    parameters: &[parameters],
    highlight: Highlight::INSTANCES,
    check: Check::Run(check),
}

fn check(profile: &Profile, _: &[Finding]) -> Vec<Finding> {
    incidents(profile).iter().map(|incident| finding(&profile.run, incident)).collect()
}

fn finding(run: &Run, incident: &Incident) -> Finding {
    let Incident { failure, diagnosis, .. } = incident;
    let text = |sym: Option<Sym>| run.strings.get(sym).map(str::to_owned);
    let leak = incident.leak();
    // Outside Legion, only the samples name the memory.
    let sampled = leak
        .map(|leak| &run.machine.memories[leak.memory])
        .filter(|_| failure.reporter.side() != Side::Legion);
    let held = incident.holders.iter().find(|holder| holder.name == incident.blamed());
    let sentences =
        [request(run, incident), cause(incident), held_by(run, incident), growth(run, incident)];
    Finding {
        memory: text(sampled.map(|memory| memory.id).or(failure.memory_id)),
        memory_name: text(Some(sampled.map_or(failure.memory_name, |memory| memory.name))),
        node: failure.node,
        count: incident.count,
        source: text(incident.blamed()),
        bytes: held.map(|holder| holder.bytes).or(leak.map(|leak| leak.trend.bytes)),
        per_second: leak.and_then(|leak| leak.per_second),
        per_sample: leak.and_then(|leak| leak.per_sample),
        steps: leak.filter(|_| failure.reporter != Reporter::RmmLog).map(|leak| leak.trend.steps),
        failure: Some(incident.index),
        cause: Some(diagnosis.cause.name()),
        remedy: Some(incident.remedy.name()),
        requested: failure.requested,
        largest_hole: diagnosis.largest_hole,
        outside: diagnosis.outside,
        span: Span::between(failure.time, failure.time),
        message: sentences.concat().trim_end().into(),
        advice: Some(advice(run, incident)),
        ..Finding::default()
    }
}

/// The sentence on what failed, and for whom.
fn request(run: &Run, incident: &Incident) -> String {
    let failure = incident.failure;
    let name = &run.strings[failure.memory_name];
    let size =
        |otherwise: &str| failure.requested.map_or(otherwise.into(), |bytes| bytes.to_string());
    let requester = match (run.strings.get(incident.requester), run.strings.get(failure.task)) {
        (Some(source), Some(task)) => format!(" for {source} ({task})"),
        (Some(one), None) | (None, Some(one)) => format!(" for {one}"),
        (None, None) => String::new(),
    };
    let more = match (incident.per_memory.len() as u64, incident.count) {
        (others @ 2.., _) => format!(", as did {}", words::count(others - 1, "other", "others")),
        (_, count @ 2..) => format!(", the first of {} refusals", words::number(count)),
        _ => String::new(),
    };
    let by = match failure.reporter {
        Reporter::LegateAbort => return "Legate gave up for lack of memory. ".into(),
        Reporter::Killer => {
            // A report that names no host is of one that another names.
            let is_alone = incident.per_memory.len() == 1;
            let named = incident.per_memory.iter().filter(|it| it.host.is_some() || is_alone);
            let hosts: Vec<_> = named.map(|it| run.strings[it.memory_name].to_owned()).collect();
            let victim = run.strings.get(failure.task).unwrap_or("The job");
            let held =
                failure.held.map(|held| format!(", when it held {held}")).unwrap_or_default();
            let hosts = words::some_of(hosts.into_iter(), 4, ", ");
            return format!("{victim} was killed for using too much memory on {hosts}{held}. ");
        }
        Reporter::Realm => {
            let place = if failure.kind.is_none() { "the GPU" } else { name };
            return format!(
                "Realm could not take {} from {place} at start-up, before the program ran. ",
                size("its pool")
            );
        }
        Reporter::CuPy => " to CuPy's pool",
        Reporter::PyTorch => " to PyTorch",
        Reporter::Rmm if failure.reported_cause == Some(ReportedCause::Limit) => {
            return format!("RMM refused {}{requester}{more}. ", size("a request"));
        }
        Reporter::Rmm => " to RMM",
        _ => "",
    };
    let name = name.strip_prefix("the ").map_or(name.into(), |rest| format!("The {rest}"));
    format!("{name} refused {}{by}{requester}{more}. ", size("a request"))
}

/// How full the memory was, as a clause.
fn fullness(Incident { failure, diagnosis, .. }: &Incident) -> Option<String> {
    let held = failure.held.max((diagnosis.listed > Bytes::ZERO).then_some(diagnosis.listed));
    let owner = if failure.reporter == Reporter::CuPy { "the pool" } else { "it" };
    Some(match (failure.free, held, failure.capacity) {
        (Some(free), Some(held), Some(capacity)) if others_hold_most(failure) => format!(
            "{free} of its {capacity} were free, but PyTorch's tensors held only {held}, so other processes or libraries held most"
        ),
        (Some(free), Some(_), Some(capacity)) if failure.reporter == Reporter::PyTorch => {
            format!("{free} of its {capacity} were free, counting PyTorch's cache")
        }
        (Some(free), _, Some(capacity)) => format!("{free} of its {capacity} were free"),
        (Some(free), ..) => format!("{free} were free"),
        (_, Some(held), Some(capacity)) if held > capacity => {
            format!("it held {held}, so the stated {capacity} is too low")
        }
        (_, Some(held), Some(capacity)) => format!("{owner} held {held} of its {capacity}"),
        (_, Some(held), None) => format!("{owner} held {held}"),
        (_, None, capacity) => format!("it has {} in all", capacity?),
    })
}

/// The sentence on why it failed.
fn cause(incident: &Incident) -> String {
    let Incident { failure, diagnosis, .. } = incident;
    let fullness = fullness(incident);
    let sentence = |text: &String| format!("{}{}. ", text[..1].to_uppercase(), &text[1..]);
    let known = fullness.as_ref().map(sentence).unwrap_or_default();
    match (diagnosis.cause, failure.capacity.or(incident.samples.capacity)) {
        _ if failure.reporter == Reporter::Killer => String::new(),
        _ if failure.reporter == Reporter::Realm => known,
        (_, Some(capacity)) if incident.remedy == Remedy::ShrinkRequest => {
            format!("That is more than all of its {capacity}. ")
        }
        (_, None) if incident.remedy == Remedy::ShrinkRequest => match failure.held {
            Some(held) => {
                format!("The pool held only {held}, so the request itself is too large. ")
            }
            None => "Hardly any machine has that much. ".into(),
        },
        (_, Some(capacity)) if failure.reported_cause == Some(ReportedCause::CopyBuffers) => {
            format!("A copy needed that in Realm's intermediate buffers, which have {capacity}. ")
        }
        (Cause::Capacity, _) => {
            let at_limit = failure.reported_cause == Some(ReportedCause::Limit);
            let plain = if at_limit { "the pool is at its limit" } else { "it was full" };
            let has_sizes =
                failure.held.or(failure.free).is_some() || diagnosis.listed > Bytes::ZERO;
            let fullness = fullness.as_deref().filter(|_| has_sizes).unwrap_or(plain);
            format!("The cause is capacity: {fullness}. ")
        }
        (Cause::Fragmentation, _) => {
            let holes = match diagnosis.largest_hole {
                Some(hole) => format!(
                    "the largest hole between the pieces is {hole}, with {} more outside them",
                    diagnosis.outside.unwrap_or_default()
                ),
                None => "not in one piece".into(),
            };
            let fullness = fullness.as_deref().unwrap_or("enough was free");
            format!("The cause is fragmentation: {fullness}, but {holes}. ")
        }
        (Cause::Reported(reason), _) => format!("{reason}. "),
        // The sentence on the leak gives the cause.
        _ if incident.leak().is_some() && failure.reporter != Reporter::RmmLog => known,
        (Cause::Unknown(reason), _) => format!("{known}The cause is unknown: {reason}. "),
    }
}

/// The sentences on who held the memory.
fn held_by(run: &Run, incident: &Incident) -> String {
    let Incident { failure, diagnosis, holders, .. } = incident;
    let Some(first) = holders.first().filter(|_| incident.remedy != Remedy::ShrinkRequest) else {
        return String::new();
    };
    let (one, many) = match failure.reporter {
        Reporter::RmmLog => ("allocation", "allocations"),
        _ => ("instance", "instances"),
    };
    let amount = |it: &Holder| format!("{} in {}", it.bytes, words::count(it.instances, one, many));
    let Some(name) = run.strings.get(first.name) else {
        return format!("The text names no line for {}. ", amount(first));
    };
    let mut text = format!("The largest holder is {name}, with {}", amount(first));
    if failure.held.is_none_or(|held| held > diagnosis.listed) {
        text += &format!(" (the text lists only {})", diagnosis.listed);
    }
    let min_bytes = PARAMETERS.min_second_holder.of(diagnosis.listed);
    let mut others = holders[1..].iter().filter(|it| it.has_many_arrays() && it.bytes >= min_bytes);
    if let Some((other, name)) = others.find_map(|it| Some((it, run.strings.get(it.name)?))) {
        text += &format!(". {name} also holds {}", amount(other));
    }
    text + ". "
}

/// The sentences on whether other logs show a leak.
fn growth(run: &Run, incident: &Incident) -> String {
    let failure = incident.failure;
    let Some(leak) = incident.leak() else {
        let is_level = incident.samples.would_show_leak
            && incident.remedy == Remedy::EnlargeMemory
            && failure.reporter != Reporter::RmmLog;
        return if is_level { "The samples show no leak. ".into() } else { String::new() };
    };
    let rate = match (leak.per_second, leak.per_sample) {
        (Some(rate), _) => format!(", at {}/s", words::size(rate.trunc())),
        (None, Some(rate)) => format!(", at {} a sample", words::size(rate.trunc())),
        (None, None) => String::new(),
    };
    let name = &run.strings[run.machine.memories[leak.memory].name];
    let last = run.strings.get(incident.requester).filter(|_| incident.holders.is_empty());
    format!(
        "A leak filled it: {}{name} grew by {} in {} steps{rate}. {}",
        if failure.reporter.side() == Side::Legion { "the " } else { "" },
        leak.trend.bytes,
        words::number(leak.trend.steps as u64),
        last.map(|line| format!("{line} may only have been the last to ask. ")).unwrap_or_default(),
    )
}

/// Legate's flag and Realm's for the size of each kind of memory.
const FLAGS: [(MemKind, &str, &str); 5] = [
    (MemKind::SYSTEM, "--sysmem", "-ll:csize"),
    (MemKind::FRAMEBUFFER, "--fbmem", "-ll:fsize"),
    (MemKind::ZERO_COPY, "--zcmem", "-ll:zsize"),
    (MemKind::SOCKET, "--numamem", "-ll:nsize"),
    (MemKind(3), "--regmem", "-ll:rsize"),
];

/// What sets the size of the memory that ran out.
fn setting(run: &Run, failure: &Failure) -> String {
    let stated = run.strings.get(failure.flag);
    let flags = FLAGS
        .iter()
        .find(|&&(kind, _, realm)| stated.map_or(failure.kind == Some(kind), |flag| flag == realm));
    match (flags, stated, failure.reporter) {
        (Some((_, legate, realm)), ..) => format!("`{legate}` (in Legion, `{realm}`)"),
        (_, Some(flag), _) => format!("`{flag}`"),
        (.., Reporter::Realm) if failure.kind.is_none() => {
            "`--fbmem` (in Legion, `-ll:fsize`)".into()
        }
        (.., Reporter::Rmm | Reporter::RmmLog) => "the pool's limit".into(),
        (.., Reporter::Killer | Reporter::Host) => "the job's limit (in Slurm, `--mem`)".into(),
        _ if failure.reported_cause == Some(ReportedCause::Limit) => "the pool's limit".into(),
        _ => "the size of that memory".into(),
    }
}

fn enlarge(failure: &Failure, setting: &str) -> String {
    match (failure.reported_cause, failure.reporter) {
        (Some(ReportedCause::EagerFull), _) => "Raise `-lg:eager_alloc_percentage` (in Legate, `--eager-alloc-percentage`), or the size of the memory.".into(),
        (Some(ReportedCause::CopyBuffers), _) => "Raise `-ll:ib_fsize`, `-ll:ib_zsize` or `-ll:ib_rsize`, whichever is set to that size.".into(),
        (Some(ReportedCause::EagerIncluded), _) => format!("Lower `--eager-alloc-percentage`, or raise {setting}."),
        (_, Reporter::Killer) => format!("Raise {setting}, or in a Legate job lower `--sysmem` (in Legion, `-ll:csize`), which counts towards it."),
        (Some(ReportedCause::Limit), _) | (_, Reporter::RmmLog) => format!("Raise {setting}, or keep less alive at once."),
        (_, reporter) if reporter.side() == Side::Gpu => "Work on smaller batches, or use a larger GPU or more of them.".into(),
        _ => format!("Raise {setting}, use more nodes, or keep less alive at once."),
    }
}

fn rerun(Incident { failure, holders, .. }: &Incident) -> &'static str {
    let is_unnamed = holders.first().is_some_and(|holder| holder.name.is_none());
    match failure.reporter {
        Reporter::PyTorch if others_hold_most(failure) => {
            "Look with `nvidia-smi` for what else holds that GPU, such as another job, another rank or Legate's `--fbmem`, and run it again without that."
        }
        Reporter::LegateAbort => {
            "Pass the job's standard output too, where Legate prints what held the memory."
        }
        Reporter::Legate if is_unnamed => {
            "Run it again with `--provenance`, which names the line behind each array."
        }
        Reporter::Legate if holders.is_empty() || failure.requested.is_none() => {
            "Pass the whole of the job's standard output."
        }
        Reporter::Legate | Reporter::Legion | Reporter::Mapper => {
            "Run it again under `profview record`, which keeps Legate's own log, or profile a run that finishes, to see what fills the memory."
        }
        Reporter::RmmLog if failure.capacity.is_none() => {
            "Pass the pool's limit with `--capacity`."
        }
        reporter if reporter.side() == Side::Gpu => {
            "Run it again under `profview record`, or beside `nvidia-smi -l 1`, and pass those samples too, which tell a leak from a working set that is too large."
        }
        _ => {
            "Run it again under `profview record`, or beside `top -b -d 1`, and pass those samples too, which tell a leak from a working set that is too large."
        }
    }
}

fn advice(run: &Run, incident: &Incident) -> String {
    let failure = incident.failure;
    let line = run.strings.get(incident.blamed()).filter(|_| failure.reporter != Reporter::RmmLog);
    let setting = setting(run, failure);
    match incident.remedy {
        Remedy::Release => match line.filter(|_| incident.samples.leak.is_none()) {
            Some(line) => format!("Find the list, dict, closure or object that keeps the arrays of {line}, and keep only what you need."),
            None if failure.reporter.side() == Side::Legion => "Profile a run that is short enough to finish, which names the line whose arrays pile up.".into(),
            None => "Find what the loop allocates and does not free; more memory would only delay the failure.".into(),
        },
        Remedy::ShrinkRequest => {
            let requester = match line {
                None if failure.reporter == Reporter::Legate => "the line that asks (`--provenance` names it)",
                line => line.unwrap_or("the code that asks"),
            };
            match failure.reporter.side() {
                Side::Legion => format!("Make {requester} work on smaller pieces, or raise {setting}."),
                _ => format!("Make {requester} work on smaller pieces."),
            }
        }
        Remedy::EnlargeMemory => enlarge(failure, &setting),
        Remedy::ShrinkPool => match failure.free {
            Some(free) => format!("Lower {setting} below {} MiB, less some room for CUDA's own needs.", free.0 >> 20),
            None => format!("Lower {setting}, and check that no other process or rank takes the same memory."),
        },
        Remedy::RaiseBound => "Raise the bound that the task's variant or mapper gives for its pool (in Legate, `allocation_pool_size`).".into(),
        Remedy::Reorder if failure.reporter == Reporter::PyTorch => "Set `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`, or allocate the large tensors first.".into(),
        Remedy::Reorder => format!("Allocate the large arrays first or reuse them, or raise {setting}."),
        Remedy::Rerun => rerun(incident).into(),
    }
}
