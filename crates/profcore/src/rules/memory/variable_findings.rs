//! The words for memory that a recording has traced to a variable, or to a GPU's pool.

use crate::Profile;
use crate::analysis::memory::leak::variables::bytes_at_bound;
use crate::analysis::memory::leak::{Evidence, Growth, NotLeakReason, Verdict};
use crate::analysis::memory::variables::Holding;
use crate::finding::{Confidence, Finding};
use crate::link::{Kept, Run, Variable};
use crate::model::{Through, VariableMemory, words};
use crate::rules::terms;

/// "`frames`", or "`frames` in `main`".
fn quoted(variable: &Variable) -> String {
    match &variable.function {
        _ if variable.is_garbage() => "Garbage".into(),
        _ if variable.kind == "cache" => format!("The cache of `{}`", variable.name),
        Some(function) => format!("`{}` in `{function}`", variable.name),
        None => format!("`{}`", variable.name),
    }
}

/// What its memory is made of: "arrays", "tensors" or "objects".
fn things(variable: &Variable) -> &'static str {
    match variable.library.as_str() {
        "torch" => "tensors",
        "python" => "objects",
        _ => "arrays",
    }
}

/// The rows of one variable in the memory of `row`, as one.
pub fn joined(row: &Growth, group: &[&Growth]) -> Growth {
    let mut all = row.clone();
    let is_other = |it: &&&Growth| it.memory == row.memory && !std::ptr::eq(**it, row);
    for other in group.iter().filter(is_other) {
        let sum = |a: Option<f64>, b: Option<f64>| Some(a? + b.unwrap_or(0.0));
        all.trend.bytes += other.trend.bytes;
        (all.per_step, all.per_second) =
            (sum(all.per_step, other.per_step), sum(all.per_second, other.per_second));
    }
    all
}

/// The first clause of a message.
pub fn what_grows(run: &Run, row: &Growth) -> Option<String> {
    let (variable, bytes) = (run.variable(row.variable?), row.trend.bytes);
    let place = match row.evidence {
        Evidence::LegateLog => String::new(),
        _ if variable.memory == VariableMemory::Gpu => {
            format!(" on {}", terms::memory(run, row.memory))
        }
        _ => format!(" in {}", terms::memory(run, row.memory)),
    };
    let what = match variable.kept_through() {
        Some(Through::Graph) if variable.peak.bytes * 2 < bytes => "autograd graphs",
        _ if row.reason == Some(NotLeakReason::OneArray) || variable.kind == "array" => {
            return Some(format!("{} grows by {bytes}{place}", quoted(variable)));
        }
        _ => things(variable),
    };
    Some(format!("{} keeps {bytes} of {what}{place}", quoted(variable)))
}

/// The sentence on how a variable keeps its memory, if that is not plain.
fn how(variable: &Variable) -> &'static str {
    match variable.kept_through() {
        _ if variable.is_garbage() => {
            "No variable leads to them, and the garbage collector, which frees cycles, is off. "
        }
        Some(Through::View) => "It has slices, and each keeps its whole array alive. ",
        Some(Through::Closure) => "It has functions, and each keeps the variables that it uses. ",
        Some(Through::Traceback) => {
            "It has exceptions, and each keeps the variables of the calls that it left. "
        }
        Some(Through::Graph) => "Its tensors keep their autograd graphs. ",
        None if variable.kind == "chain" => "Each object there refers to the one before it. ",
        None => "",
    }
}

/// The sentences on how, and by which lines.
pub fn details(run: &Run, row: &Growth, group: &[&Growth]) -> String {
    let Some(variable) = row.variable.map(|id| run.variable(id)) else { return String::new() };
    let mut text = how(variable).to_owned();
    let fills = Vec::from_iter(variable.uses.fills.iter().map(|it| &run.strings[it.source]));
    match (&fills[..], variable.line()) {
        _ if variable.kind == "cache" => {}
        ([one], Some(line)) => match run.caller_name(line.stack) {
            Some(caller) => text += &format!("{one} fills it, when it is called from {caller}. "),
            None => text += &format!("{one} fills it. "),
        },
        ([], _) => {}
        _ => text += &format!("It is filled at {}. ", fills.join(" and ")),
    }
    let mut writers = writers(group);
    writers.retain(|line| !fills.contains(line));
    if !writers.is_empty() {
        let lines = words::some_of(writers.into_iter().map(String::from), 3, ", ");
        text += &format!("They are written at {lines}. ");
    }
    text
}

fn writers<'a>(group: &[&'a Growth]) -> Vec<&'a str> {
    let mut lines = Vec::new();
    for line in group.iter().filter_map(|row| row.source.as_deref()) {
        if !lines.contains(&line) {
            lines.push(line);
        }
    }
    lines
}

/// What the verdict means, where the variable tells more than the other evidence.
pub fn meaning(run: &Run, row: &Growth) -> Option<String> {
    let confidence = format!("Confidence is {}", row.confidence.name());
    let Some(variable) = row.variable.map(|id| run.variable(id)) else {
        return match (row.reason, row.evidence) {
            (Some(NotLeakReason::PoolCache), _) => Some("That is no leak: CuPy's or PyTorch's pool keeps freed memory for reuse, and what it has in use does not grow.".into()),
            (None, Evidence::Variables) => Some(format!("{confidence}. CuPy's or PyTorch's pool has that much more in use, but no variable of the program's leads to it, so a library keeps it.")),
            _ => None,
        };
    };
    Some(match (row.reason, variable.uses.trimmer) {
        (Some(NotLeakReason::Bounded), _) => format!(
            "That is no leak, but at its bound of {} items it will hold about {}.",
            words::number(variable.peak.bound?.into()),
            bytes_at_bound(variable.peak)?
        ),
        (Some(_), _) => return None,
        (None, Some(line)) => format!(
            "{confidence}: {} takes items out, and may yet keep it in bounds.",
            &run.strings[line.source]
        ),
        _ if variable.uses.is_unread => format!("The program never reads them. {confidence}."),
        _ if row.evidence == Evidence::Arrays && row.confidence == Confidence::Low => return None,
        _ if row.evidence == Evidence::Arrays && !row.is_view => {
            format!("No task reads them again. {confidence}.")
        }
        _ if row.evidence == Evidence::Arrays || !how(variable).is_empty() => {
            format!("{confidence}.")
        }
        _ => format!("{confidence}, since it may be meant, as a history or a cache is."),
    })
}

/// What to change so that a variable holds less.
pub fn remedy(variable: &Variable) -> String {
    let name = &variable.name;
    match (variable.kept_through(), variable.kind.as_str()) {
        (_, "garbage") => "Turn the collector on with `gc.enable()`, or call `gc.collect()` in the loop, or break the objects' cycles.".into(),
        (_, "cache") => format!("Give the cache of `{name}` a small `maxsize`, or remove it if its arguments never repeat."),
        _ if variable.peak.bound.is_some() => format!("Give `{name}` a lower `maxlen`, or keep smaller items in it."),
        (Some(Through::View), _) => {
            let copy = if variable.library == "torch" { "clone" } else { "copy" };
            format!("Put a `.{copy}()` of the slice in `{name}`, and not the slice itself.")
        }
        (Some(Through::Closure), _) => format!("Let the functions in `{name}` use only small values that are computed beforehand, and not the {}.", things(variable)),
        (Some(Through::Traceback), _) => format!("Put `str(error)` in `{name}`, and not the exception itself."),
        (Some(Through::Graph), _) => format!("Give `{name}` the `.item()` or `.detach()` of each tensor, or compute it under `torch.no_grad()`."),
        (_, "chain") => format!("Cut the chain at `{name}`: set that link to `None` once the step before is no longer needed."),
        (_, "array" | "object") => format!("Keep only the part of `{name}` that you need, or write the rest out."),
        (_, "dict") => format!("Delete the old entries of `{name}`, or store only the numbers that you need in it."),
        (_, "list" | "deque") if name.ends_with(']') || !variable.uses.fills.is_empty() && variable.peak.items.is_some() => {
            format!("Put only the numbers that you need in `{name}`, or keep just its last items, as `deque(maxlen=10)` does.")
        }
        _ => format!("Empty `{name}` now and then, or put only the numbers that you need in it."),
    }
}

/// The advice, where the variable makes it more exact.
pub fn advice(run: &Run, row: &Growth) -> Option<String> {
    let Some(variable) = row.variable.map(|id| run.variable(id)) else {
        return (row.reason == Some(NotLeakReason::PoolCache)).then(|| "If another library needs the room, call CuPy's `free_all_blocks()` or `torch.cuda.empty_cache()`.".into());
    };
    let name = &variable.name;
    Some(match row.reason {
        None | Some(NotLeakReason::Bounded) => remedy(variable),
        Some(NotLeakReason::OneArray) => format!(
            "Allocate all of `{name}` once and write into its slices, or keep only the part that you need."
        ),
        _ if row.trend.verdict == Verdict::History => format!(
            "If the loop may get longer, keep fewer results in `{name}`, reduce them as you go, or write them out."
        ),
        _ => return None,
    })
}

/// Points a finding at its variable, and at the line that fills that. `others` are its other lines.
pub fn blame(finding: &mut Finding, variable: &Variable, others: &[&str], run: &Run) {
    finding.variable = Some(variable.name.clone());
    let Some(line) = variable.line() else { return };
    let source = &run.strings[line.source];
    // A launch's own stack is exact, where the source can only tell a function's one caller.
    let is_on_line = |frame: &String| frame.split(" in ").next() == Some(source);
    match finding.stack.iter().position(is_on_line) {
        Some(at) => finding.stack.truncate(at + 1),
        None => finding.stack = run.stack_names(line.stack),
    }
    let fills = variable.uses.fills.iter().map(|line| &run.strings[line.source]);
    finding.sources.clear();
    for line in [source].into_iter().chain(fills).chain(others.iter().copied()) {
        if !finding.sources.iter().any(|known| known == line) {
            finding.sources.push(line.into());
        }
    }
    finding.source = Some(source.into());
}

/// Completes the finding on a `group` of rows, of which it describes `row`.
pub fn complete(finding: &mut Finding, profile: &Profile, row: &Growth, group: &[&Growth]) {
    let run = &profile.run;
    let Some(variable) = row.variable.map(|id| run.variable(id)) else {
        finding.summary = meaning(run, row).or(finding.summary.take());
        return;
    };
    blame(finding, variable, &writers(group), run);
    let held = Kept { bytes: row.trend.bytes, ..variable.peak };
    let amount = match variable.kept_through() {
        Some(Through::Graph) => format!("{} keeps {}", quoted(variable), held.bytes),
        _ if held.arrays <= 1 && variable.library != "python" => {
            format!("{} has grown by {}", quoted(variable), held.bytes)
        }
        _ => format!("{} keeps {} of {}", quoted(variable), held.bytes, things(variable)),
    };
    let reason = match (row.reason, how(variable), variable.uses.trimmer) {
        (Some(NotLeakReason::ReadLater), ..) => {
            format!(", which {} reads later.", row.reader.as_deref().unwrap_or("the program"))
        }
        (Some(NotLeakReason::Bounded), ..) => {
            format!(". {}", meaning(run, row).unwrap_or_default())
        }
        (Some(_), ..) => return,
        (None, _, Some(line)) => format!(", though {} takes some out.", &run.strings[line.source]),
        (None, "", _)
            if row.confidence == Confidence::High
                || row.evidence == Evidence::Arrays && variable.uses.reader.is_none() =>
        {
            " that are never read again.".into()
        }
        (None, "", _) => ". That may be meant, as a history is.".into(),
        (None, how, _) => format!(". {}", how.trim_end()),
    };
    finding.summary = Some(amount + &reason);
}

/// The sentence on the largest variables when a job ran out of memory.
pub fn at_failure(run: &Run, holding: &Holding) -> String {
    let mut large = holding.variables.iter().filter(|it| it.1.bytes * 10 >= holding.total).take(3);
    let Some(&(id, first)) = large.next() else { return String::new() };
    let variable = run.variable(id);
    let name = |variable: &Variable| match variable.is_named() {
        true => quoted(variable),
        false => "Arrays outside any variable".into(),
    };
    let count = match first.arrays {
        count @ 2.. => format!(" in {} {}", words::number(count.into()), things(variable)),
        _ => String::new(),
    };
    let whole = variable.memory == VariableMemory::Legate && run.nodes_expected > 1;
    let others = large.map(|&(id, kept)| {
        let name = name(run.variable(id));
        format!(", {}{} {}", name[..1].to_lowercase(), &name[1..], kept.bytes)
    });
    format!(
        "{} held {}{count}{}{}. {}",
        name(variable),
        first.bytes,
        if whole { " on all ranks" } else { "" },
        String::from_iter(others),
        how(variable),
    )
}
