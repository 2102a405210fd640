use crate::Profile;
use crate::analysis::memory::out_of_memory::{
    Cause, Diagnosis, Incident, Remedy, incidents, is_crowded_out,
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
    ///   message says so.
    /// - `unknown`: the text cannot tell. The finding says why.
    ///
    /// ## Remedies
    /// The first of these that fits is the remedy.
    ///
    /// - `shrink_pool`: Realm's own pool does not fit the GPU or the host at start-up.
    /// - `shrink_request`: the request alone is larger than the memory.
    /// - `raise_bound`: a task's own pool was too small, in pieces, or not reserved.
    /// - `release`: lines with many arrays hold about half of the memory or more, or samples show
    ///   a leak. The finding's `source` is then the largest holder, and otherwise the line that
    ///   asked. A report shows one moment, so a list that the program needs gets this too.
    /// - `reorder`: enough is free, but no hole fits.
    /// - `enlarge_memory`: the program's arrays fill the memory, and nothing shows a leak.
    /// - `rerun`: the text cannot tell. The advice says what to pass or to record.
    code: "out_of_memory",
    title: "Out of memory",
    severity: Severity::Error,
    parameters: &[],
    highlight: Highlight::INSTANCES,
    check: Check::Run(check),
}

fn check(profile: &Profile, _: &[Finding]) -> Vec<Finding> {
    incidents(profile).iter().map(|incident| finding(profile, incident)).collect()
}

fn finding(profile: &Profile, incident: &Incident) -> Finding {
    let run = &profile.run;
    let text = |sym: Option<Sym>| run.strings.get(sym).map(str::to_owned);
    let (failure, diagnosis) =
        (&run.failures.all[incident.lead], &profile.diagnoses[incident.lead]);
    let leak = incident.witness.leak.filter(|_| incident.remedy == Remedy::Release);
    // Outside Legion, only the samples name the memory.
    let sampled = leak
        .map(|leak| &run.machine.memories[leak.memory])
        .filter(|_| failure.reporter.side() != Side::Legion);
    let held = incident.holders.iter().find(|holder| holder.name == incident.blamed());
    let sentences = [
        request(run, failure, incident),
        cause(failure, diagnosis, incident),
        held_by(run, failure, diagnosis, incident),
        witnessed(profile, incident),
    ];
    Finding {
        memory: text(sampled.map(|memory| memory.id).or(failure.memory_id)),
        memory_name: text(Some(sampled.map_or(failure.memory_name, |memory| memory.name))),
        node: failure.node,
        count: incident.count,
        source: text(incident.blamed()),
        bytes: held.map(|holder| holder.bytes).or(leak.map(|leak| leak.bytes())),
        per_second: leak.and_then(|leak| leak.per_second),
        per_sample: leak.and_then(|leak| leak.per_sample),
        steps: leak.filter(|_| failure.reporter != Reporter::RmmLog).map(|leak| leak.steps()),
        failure: Some(incident.lead),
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

fn request(run: &Run, failure: &Failure, incident: &Incident) -> String {
    let name = &run.strings[failure.memory_name];
    let size =
        |otherwise: &str| failure.requested.map_or(otherwise.into(), |bytes| bytes.to_string());
    let asker = match (run.strings.get(incident.asker), run.strings.get(failure.task)) {
        (Some(source), Some(task)) => format!(" for {source} ({task})"),
        (source, task) => source.or(task).map(|asker| format!(" for {asker}")).unwrap_or_default(),
    };
    let more = match (incident.memories.len() as u64, incident.count) {
        (others @ 2.., _) => format!(", as did {}", words::count(others - 1, "other", "others")),
        (_, count @ 2..) => format!(", the first of {} refusals", words::number(count)),
        _ => String::new(),
    };
    let by = match failure.reporter {
        Reporter::LegateAbort => return "Legate gave up for lack of memory. ".into(),
        Reporter::Killer => {
            let hosts = incident.memories.iter().map(|&host| run.strings[host].to_owned());
            // A report that names no host is of one that another names.
            let hosts: Vec<_> =
                hosts.filter(|host| host != "the host" || incident.memories.len() == 1).collect();
            let victim = run.strings.get(failure.task).unwrap_or("The job");
            let held =
                failure.held.map(|held| format!(", when it held {held}")).unwrap_or_default();
            return format!(
                "{victim} was killed for using too much memory on {}{held}. ",
                words::some_of(hosts.into_iter(), 4, ", ")
            );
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
            return format!("RMM refused {}{asker}{more}. ", size("a request"));
        }
        Reporter::Rmm => " to RMM",
        _ => "",
    };
    let name = name.strip_prefix("the ").map_or(name.into(), |rest| format!("The {rest}"));
    format!("{name} refused {}{by}{asker}{more}. ", size("a request"))
}

/// How full the memory was, as a clause.
fn fullness(failure: &Failure, diagnosis: &Diagnosis) -> Option<String> {
    let held = failure.held.max((diagnosis.listed > Bytes::ZERO).then_some(diagnosis.listed));
    let owner = if failure.reporter == Reporter::CuPy { "the pool" } else { "it" };
    Some(match (failure.free, held, failure.capacity) {
        (Some(free), Some(held), Some(capacity)) if is_crowded_out(failure) => format!(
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

fn cause(failure: &Failure, diagnosis: &Diagnosis, incident: &Incident) -> String {
    let fullness = fullness(failure, diagnosis);
    let alone = |text: &String| format!("{}{}. ", text[..1].to_uppercase(), &text[1..]);
    match (diagnosis.cause, failure.capacity.or(incident.witness.capacity)) {
        _ if failure.reporter == Reporter::Killer => String::new(),
        _ if failure.reporter == Reporter::Realm => {
            fullness.as_ref().map(alone).unwrap_or_default()
        }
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
            let stated = if failure.reported_cause == Some(ReportedCause::Limit) {
                "the pool is at its limit"
            } else {
                "it was full"
            };
            let fullness = fullness.filter(|_| {
                failure.held.or(failure.free).is_some() || diagnosis.listed > Bytes::ZERO
            });
            format!("The cause is capacity: {}. ", fullness.as_deref().unwrap_or(stated))
        }
        (Cause::Fragmentation, _) => {
            let holes = match diagnosis.largest_hole {
                Some(hole) => format!(
                    "the largest hole between the pieces is {hole}, with {} more outside them",
                    diagnosis.outside.unwrap_or_default()
                ),
                None => "not in one piece".into(),
            };
            format!(
                "The cause is fragmentation: {}, but {holes}. ",
                fullness.as_deref().unwrap_or("enough was free")
            )
        }
        (Cause::Reported(reason), _) => format!("{reason}. "),
        (Cause::Unknown(reason), _) => {
            let known = fullness.as_ref().map(alone).unwrap_or_default();
            let is_told = failure.reporter != Reporter::RmmLog
                && incident.witness.leak.is_some()
                && incident.remedy == Remedy::Release;
            if is_told { known } else { format!("{known}The cause is unknown: {reason}. ") }
        }
    }
}

fn held_by(run: &Run, failure: &Failure, diagnosis: &Diagnosis, incident: &Incident) -> String {
    let Some(first) = incident.holders.first().filter(|_| incident.remedy != Remedy::ShrinkRequest)
    else {
        return String::new();
    };
    let (one, many) = match failure.reporter {
        Reporter::RmmLog => ("allocation", "allocations"),
        _ => ("instance", "instances"),
    };
    let pieces = words::count(first.instances, one, many);
    let Some(name) = run.strings.get(first.name) else {
        return format!("The text names no line for {} in {pieces}. ", first.bytes);
    };
    let is_whole = failure.held.is_some_and(|held| held <= diagnosis.listed);
    let partial = if is_whole {
        String::new()
    } else {
        format!(" (the text lists only {})", diagnosis.listed)
    };
    let mut text =
        format!("The largest holder is {name}, with {} in {pieces}{partial}. ", first.bytes);
    let mut piles = incident.holders[1..]
        .iter()
        .filter(|holder| holder.has_many() && holder.bytes >= diagnosis.listed / 5);
    if let Some((pile, name)) = piles.find_map(|pile| Some((pile, run.strings.get(pile.name)?))) {
        text += &format!(
            "{name} also holds {} in {}. ",
            pile.bytes,
            words::count(pile.instances, one, many)
        );
    }
    text
}

/// What the other logs add.
fn witnessed(profile: &Profile, incident: &Incident) -> String {
    let run = &profile.run;
    let failure = &run.failures.all[incident.lead];
    let Some(leak) = incident.witness.leak.filter(|_| incident.remedy == Remedy::Release) else {
        let is_level = incident.witness.was_watched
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
    let last = run.strings.get(incident.asker).filter(|_| incident.holders.is_empty());
    format!(
        "A leak filled it: {}{name} grew by {} in {} steps{rate}. {}",
        if failure.reporter.side() == Side::Legion { "the " } else { "" },
        leak.bytes(),
        words::number(leak.steps() as u64),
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

/// What sets the size of the memory that refused.
fn setting(run: &Run, failure: &Failure) -> String {
    let stated = run.strings.get(failure.flag);
    let flags =
        FLAGS.iter().find(|row| stated.map_or(failure.kind == Some(row.0), |flag| flag == row.2));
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

fn enlarge(run: &Run, failure: &Failure) -> String {
    let setting = setting(run, failure);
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

fn rerun(failure: &Failure, incident: &Incident) -> &'static str {
    let is_unnamed = incident.holders.first().is_some_and(|holder| holder.name.is_none());
    match failure.reporter {
        Reporter::PyTorch if is_crowded_out(failure) => {
            "Look with `nvidia-smi` for what else holds that GPU, such as another job, another rank or Legate's `--fbmem`, and run it again without that."
        }
        Reporter::LegateAbort => {
            "Pass the job's standard output too, where Legate prints what held the memory."
        }
        Reporter::Legate if is_unnamed => {
            "Run it again with `--provenance`, which names the line behind each array."
        }
        Reporter::Legate if incident.holders.is_empty() || failure.requested.is_none() => {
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
    let failure = &run.failures.all[incident.lead];
    let line = run.strings.get(incident.blamed()).filter(|_| failure.reporter != Reporter::RmmLog);
    let setting = setting(run, failure);
    match incident.remedy {
        Remedy::Release => match line.filter(|_| incident.witness.leak.is_none()) {
            Some(line) => format!("Find the list, dict, closure or object that keeps the arrays of {line}, and keep only what you need."),
            None if failure.reporter.side() == Side::Legion => "Profile a run that is short enough to finish, which names the line whose arrays pile up.".into(),
            None => "Find what the loop allocates and does not free; more memory would only delay the failure.".into(),
        },
        Remedy::ShrinkRequest => {
            let asker = match line {
                None if failure.reporter == Reporter::Legate => "the line that asks (`--provenance` names it)",
                line => line.unwrap_or("the code that asks"),
            };
            let spread = if failure.reporter.side() == Side::Legion { format!(", or raise {setting}") } else { String::new() };
            format!("Make {asker} work on smaller pieces{spread}.")
        }
        Remedy::EnlargeMemory => enlarge(run, failure),
        Remedy::ShrinkPool => match failure.free {
            Some(free) => format!("Lower {setting} below {} MiB, less some room for CUDA's own needs.", free.0 >> 20),
            None => format!("Lower {setting}, and check that no other process or rank takes the same memory."),
        },
        Remedy::RaiseBound => "Raise the bound that the task's variant or mapper gives for its pool (in Legate, `allocation_pool_size`).".into(),
        Remedy::Reorder if failure.reporter == Reporter::PyTorch => "Set `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`, or allocate the large tensors first.".into(),
        Remedy::Reorder => format!("Allocate the large arrays first or reuse them, or raise {setting}."),
        Remedy::Rerun => rerun(failure, incident).into(),
    }
}
