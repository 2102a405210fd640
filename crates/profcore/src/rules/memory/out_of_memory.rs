//! The rule's finding is a title and a few sentences, each from one function here, and then its advice.

use super::growth_findings::time_and_rate;
use super::out_of_memory_advice::{advice, is_legates};
use super::variable_findings;
use crate::Profile;
use crate::analysis::memory::out_of_memory::{
    Cause, Holder, Incident, PARAMETERS, Remedy, incidents, others_hold_most, parameters,
};
use crate::analysis::memory::variables::Holding;
use crate::finding::Finding;
use crate::link::{LineToChange, Run};
use crate::model::{Bytes, Ending, ReportedCause, Reporter, Side, Software, Span, Sym, words};
use crate::rules::{Check, Highlight, Severity, rule, terms};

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
    ///   message says so. `run.plot.address_space()` draws the addresses. A memory that is nearly
    ///   full, or at a cap on the process, gets `capacity`, and a nearly empty one `unknown`.
    /// - `unknown`: it is neither, or the text cannot tell. The finding says why.
    ///
    /// ## Remedies
    /// The first of these that fits is the remedy, except that a full eager pool or copy buffer
    /// gets `enlarge_memory` whatever held the memory. The finding's `source` is the largest holder
    /// for `release`, and otherwise the line that asked.
    ///
    /// - `shrink_pool`: Realm's own pool does not fit the GPU or the host at start-up, or the
    ///   network cannot register it.
    /// - `shrink_request`: the request alone is larger than the memory, or one line's buffers are
    ///   most of what XLA asked for.
    /// - `raise_bound`: a task's own pool was too small, in pieces, or not reserved.
    /// - `release`: the largest holder is a line with many arrays, and such lines hold about half
    ///   of the memory or more, and enough to make room. Or the report lists no lines, and samples,
    ///   RMM's log or Legate's log show a large leak, which the finding then describes. Or one
    ///   variable of a recorded program has grown to hold half of the memory, in many arrays.
    /// - `reorder`: enough is free, but no hole fits.
    /// - `enlarge_memory`: the listed holders fill the memory, a mapper or the killer ended the
    ///   job, samples show no leak, or the request is a large share of the capacity. So does a
    ///   process at its cap, and XLA, TensorFlow or AMReX, whose pools hide a leak from samples.
    /// - `rerun`: the text cannot tell, and the advice says what to pass or to record. This comes
    ///   before `reorder` if Legate's report is cut short or names no line for the arrays to
    ///   release, and before `enlarge_memory` if PyTorch or Julia held little of a full GPU. A
    ///   recording is never told to record again.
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
    let with_ending = |incident: &Incident| {
        let mut found = finding(&profile.run, incident);
        if profile.ending.ending == Ending::Finished {
            found.title += ", but went on";
            found.message += " The job went on, and finished.";
        }
        found
    };
    incidents(profile).iter().map(with_ending).collect()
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
    let line = incident.line_to_change(run.places());
    let source = incident.kept_line(run).map(str::to_owned).or(text(incident.blamed()));
    let stack = source.as_ref().and_then(|source| incident.stack_to(source, run));
    let is_in_legate = is_legates(run, failure) && failure.reporter.side() == Side::Legion;
    let (title, asked) =
        (title(run, incident), is_in_legate.then(|| asked(run, incident)).flatten());
    let opening = asked.as_ref().map(|_| format!("{title}. ")).unwrap_or_default();
    let is_about_holders = !matches!(incident.remedy, Remedy::ShrinkRequest | Remedy::ShrinkPool);
    let holding = Holding::at_failure(run, failure.reporter.side()).filter(|_| is_about_holders);
    let variables = holding.map(|it| variable_findings::at_failure(run, &it)).unwrap_or_default();
    let sentences = [
        asked.unwrap_or_else(|| request(run, incident)),
        cause(incident),
        held_by(run, incident),
        called_from(run, line),
        growth(run, incident),
        variables.clone(),
    ];
    let mut finding = Finding {
        memory: text(sampled.map(|memory| memory.id).or(failure.memory_id)),
        memory_name: text(Some(sampled.map_or(failure.memory_name, |memory| memory.name))),
        node: failure.node,
        count: incident.count,
        stack: stack.map(|stack| run.stack_names(stack)).unwrap_or_default(),
        source,
        bytes: held.map(|holder| holder.bytes).or(leak.map(|leak| leak.trend.bytes)),
        per_second: leak.and_then(|leak| leak.pace.per_second),
        per_step: leak.and_then(|leak| leak.pace.per_step),
        per_sample: leak.and_then(|leak| leak.pace.per_sample),
        steps: leak.filter(|_| failure.reporter != Reporter::RmmLog).map(|leak| leak.trend.rises),
        failure: Some(incident.index),
        cause: Some(diagnosis.cause.name()),
        remedy: Some(incident.remedy.name()),
        requested: failure.requested,
        largest_hole: diagnosis.largest_hole,
        outside: diagnosis.outside,
        span: Span::between(failure.time, failure.time),
        title,
        summary: Some(sentences.concat().trim_end().into()),
        message: opening + sentences.concat().trim_end(),
        advice: Some(advice(run, incident)),
        ..Finding::default()
    };
    if let Some(variable) = incident.variable(run) {
        let writer = finding.source.clone();
        variable_findings::blame(&mut finding, variable, writer.as_deref().as_slice(), run);
        if !variables.is_empty() {
            let asked = run
                .strings
                .get(incident.requester)
                .filter(|&it| Some(it) != finding.source.as_deref());
            let last = asked.map(|line| format!("{line} was only the last to ask."));
            finding.summary = Some((variables + &last.unwrap_or_default()).trim_end().into());
        }
        finding.advice = Some(variable_findings::remedy(variable));
    }
    finding
}

/// "Ran out of GPU memory (8 GiB, set by `--fbmem`)".
fn title(run: &Run, Incident { failure, remedy, .. }: &Incident) -> String {
    let is_legate = is_legates(run, failure);
    let is_plain = run.plain_language().is_some() || failure.software == Software::DefaultMapper;
    let memory = match (failure.reporter.side(), failure.kind) {
        (Side::Gpu, _) => "GPU memory".into(),
        (Side::Host, _) => "host memory".into(),
        (Side::Legion, Some(kind)) if !is_plain => terms::memory_kind(&kind.name()),
        (Side::Legion, Some(kind)) => format!("{} memory", words::kind_in_name(&kind.name())),
        (Side::Legion, None) => "memory".into(),
    };
    if failure.reporter == Reporter::Realm || *remedy == Remedy::ShrinkPool {
        return format!("Could not reserve {memory} at start-up");
    }
    if *remedy == Remedy::RaiseBound {
        return "A task ran out of its own memory pool".into();
    }
    // The size of a limit or of a pool inside the memory is left to the message, which says what it is.
    let is_whole = matches!(
        failure.reported_cause,
        None | Some(ReportedCause::Full | ReportedCause::Fragmented)
    ) && failure.reporter.side() != Side::Host;
    let flags = terms::SIZE_FLAGS.iter().find(|row| Some(row.0) == failure.kind);
    let flag = flags.and_then(|&(_, legate, realm)| match run.plain_language() {
        _ if is_legate => Some(legate),
        language => language.and(Some(realm)),
    });
    let set_by = flag.map(|flag| format!(", set by `{flag}`")).unwrap_or_default();
    match failure
        .capacity
        .filter(|&bytes| is_whole && bytes > Bytes::ZERO && failure.held <= Some(bytes))
    {
        Some(capacity) => format!("Ran out of {memory} ({capacity}{set_by})"),
        None => format!("Ran out of {memory}"),
    }
}

/// The sentences on a job that was killed, with the killer's own figures.
fn kill(run: &Run, incident: &Incident) -> String {
    let failure = incident.failure;
    let hosts = incident.per_memory.iter().filter_map(|it| run.strings.get(it.host));
    let hosts = words::some_of(hosts.map(str::to_owned), 4, ", ");
    let place = if hosts.is_empty() { hosts } else { format!(" on {hosts}") };
    let victim = run.strings.get(failure.task).unwrap_or("The job");
    // LSF's figures are of resident memory, even when its limit on swap was reached.
    let is_virtual = failure.reported_cause == Some(ReportedCause::VirtualLimit);
    let has_figures = !(is_virtual && failure.software == Software::Lsf);
    let what = if is_virtual { "virtual memory" } else { "memory" };
    // A batch system's peak is that of its last sample, which may be well before the kill.
    let is_sampled = failure.task.is_none() && failure.held < failure.capacity;
    let held = match failure.held.filter(|_| has_figures) {
        Some(held) if is_sampled => format!(". Its largest measured use was {held}"),
        Some(held) => format!(", when it held {held}"),
        None => String::new(),
    };
    let is_request =
        failure.software == Software::Lsf || failure.reported_cause == Some(ReportedCause::Full);
    let limit = match failure.capacity.filter(|&bytes| has_figures && bytes > Bytes::ZERO) {
        Some(bytes) if is_request => format!("It had asked for {bytes}. "),
        Some(bytes) => format!("The limit was {bytes}. "),
        None => String::new(),
    };
    format!("{victim} was killed for using too much {what}{place}{held}. {limit}")
}

/// The sentence on the caller of the line that is blamed, if a recording has it.
fn called_from(run: &Run, blamed: Option<LineToChange>) -> String {
    let Some(LineToChange { line, launched_at }) = blamed else { return String::new() };
    let (source, inner) = (&run.strings[line.source], &run.strings[launched_at.source]);
    match run.caller_name(line.stack) {
        _ if line != launched_at => {
            format!("Nearly all that {inner} holds was made for {source}. ")
        }
        Some(caller) => format!("{source} was called from {caller}. "),
        None => String::new(),
    }
}

/// The sentence on what a Legate program asked for, which follows the title. It has none of Legion's terms.
fn asked(run: &Run, incident: &Incident) -> Option<String> {
    let failure = incident.failure;
    if !matches!(failure.reporter, Reporter::Legate | Reporter::Legion | Reporter::Mapper)
        || failure.is_bare_assertion()
        || failure.software == Software::Gasnet
    {
        return None;
    }
    let task = run.strings.get(failure.task).map(|task| format!("The task {task}"));
    let who = run.strings.get(incident.requester).map(String::from).or(task);
    let size = failure.requested.map_or("more".into(), |bytes| bytes.to_string());
    let rank = failure.node.filter(|node| node.0 > 0 || run.nodes_expected > 1);
    let rank = rank.map(|node| format!(" on rank {node}")).unwrap_or_default();
    let more = match (incident.per_memory.len() as u64, incident.count) {
        (all @ 2.., _) => {
            format!(", and {} ran out too", words::count(all - 1, "other memory", "other memories"))
        }
        (_, count @ 2..) => format!(", the first of {} refusals", words::number(count)),
        _ => String::new(),
    };
    Some(format!("{} asked for {size}{rank}{more}. ", who.as_deref().unwrap_or("The program")))
}

/// The sentence on what failed, and for whom, outside Legate.
fn request(run: &Run, incident: &Incident) -> String {
    let failure = incident.failure;
    let name = &run.strings[failure.memory_name];
    let size =
        |otherwise: &str| failure.requested.map_or(otherwise.into(), |bytes| bytes.to_string());
    let requester = match (run.strings.get(incident.requester), run.strings.get(failure.task)) {
        (_, Some(label)) if failure.software == Software::Kokkos => {
            format!(" for Kokkos's view \"{label}\"")
        }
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
        Reporter::Killer => return kill(run, incident),
        _ if failure.is_bare_assertion() => {
            return "Legion's default mapper found no room for an instance, and aborted. ".into();
        }
        _ if failure.software == Software::Gasnet => {
            let pool = failure.requested.map(|bytes| format!(" of {bytes}")).unwrap_or_default();
            return format!(
                "The network could not register (pin) Realm's pool{pool} at start-up, before the program ran. "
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
            return format!("RMM refused {}{requester}{more}. ", size("a request"));
        }
        Reporter::Rmm => " to RMM",
        _ if failure.software == Software::Xla => " to XLA",
        _ if failure.software == Software::Amrex => " to AMReX",
        _ if failure.software == Software::Petsc => " to PETSc",
        _ => "",
    };
    let name = name.strip_prefix("the ").map_or(name.into(), |rest| format!("The {rest}"));
    format!("{name} refused {}{by}{requester}{more}. ", size("a request"))
}

/// How full the memory was, as a clause.
fn fullness(Incident { failure, diagnosis, .. }: &Incident) -> Option<String> {
    let is_listed = diagnosis.listed > Bytes::ZERO && failure.software != Software::Xla;
    let held = failure.held.max(is_listed.then_some(diagnosis.listed));
    let owner = match failure.reporter {
        Reporter::CuPy => "the pool",
        Reporter::Host => "the process",
        _ => "it",
    };
    let own =
        if failure.software == Software::Julia { "Julia's pool" } else { "PyTorch's tensors" };
    Some(match (failure.free, held, failure.capacity) {
        (_, Some(held), Some(cap)) if failure.is_capped() => {
            format!("the process is capped at {cap}, of which {own} held {held}")
        }
        (Some(free), Some(held), Some(capacity)) if others_hold_most(failure) => format!(
            "{free} of its {capacity} were free, but {own} held only {held}, so other processes or libraries held most"
        ),
        (Some(free), Some(_), Some(capacity)) if failure.reporter == Reporter::PyTorch => {
            format!("{free} of its {capacity} were free, counting PyTorch's cache")
        }
        (Some(free), _, Some(capacity)) => format!("{free} of its {capacity} were free"),
        (Some(free), ..) => format!("{free} were free"),
        (_, Some(held), Some(capacity)) if held > capacity => {
            format!("it held {held}, so the stated {capacity} is too low")
        }
        (_, Some(held), Some(capacity)) if failure.reporter == Reporter::Legate => {
            format!("{held} of the {capacity} were in use")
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
    let sentence = |text: &String| format!("{}. ", words::capitalized(text));
    let known = fullness.as_ref().map(sentence).unwrap_or_default();
    match (diagnosis.cause, failure.capacity.or(incident.samples.capacity)) {
        _ if failure.reporter == Reporter::Killer => String::new(),
        _ if failure.reporter == Reporter::Realm => known,
        (Cause::Reported(reason), _) if failure.software == Software::Xla => format!("{reason}. "),
        (_, Some(cap)) if incident.remedy == Remedy::ShrinkRequest && failure.is_capped() => {
            format!("That is more than the {cap} that the process is capped at. ")
        }
        (_, Some(capacity)) if incident.remedy == Remedy::ShrinkRequest => {
            format!("That is more than all {capacity} of that memory. ")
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
            format!("There was no room: {fullness}. ")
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
    if let Some(first) = holders.first().filter(|_| failure.software == Software::Xla) {
        return match run.strings.get(first.name) {
            Some(line) => format!("The largest are those of {line}, with {}. ", first.bytes),
            None => format!("The largest, with {}, name no line of yours. ", first.bytes),
        };
    }
    let Some(first) = holders.first().filter(|_| incident.remedy != Remedy::ShrinkRequest) else {
        return String::new();
    };
    let (one, many) = match failure.reporter {
        Reporter::RmmLog => ("allocation", "allocations"),
        Reporter::Legate => ("array", "arrays"),
        _ => ("instance", "instances"),
    };
    let count =
        |it: &Holder| if failure.reporter == Reporter::Legate { it.arrays } else { it.instances };
    let amount = |it: &Holder| format!("{} in {}", it.bytes, words::count(count(it), one, many));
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
            && failure.reporter != Reporter::RmmLog
            && !failure.software.reserves_gpu();
        return if is_level { "The samples show no leak. ".into() } else { String::new() };
    };
    let name = terms::memory(run, leak.memory);
    let lacks_article = failure.reporter.side() == Side::Legion && !name.starts_with("the ");
    let last = run.strings.get(incident.requester).filter(|_| incident.holders.is_empty());
    format!(
        "A leak filled it: {}{name} grew by {} {}. {}",
        if lacks_article { "the " } else { "" },
        leak.trend.bytes,
        time_and_rate(leak),
        last.map(|line| format!("{line} may only have been the last to ask. ")).unwrap_or_default(),
    )
}
