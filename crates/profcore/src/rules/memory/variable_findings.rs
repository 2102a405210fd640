//! The words for memory that a recording has traced to a variable.

use crate::analysis::memory::variables::Holding;
use crate::finding::Finding;
use crate::link::{Kept, Run, Variable};
use crate::model::{Bytes, Through, VariableMemory, words};

/// "`frames`", or "`frames` in `main`".
pub fn quoted(variable: &Variable) -> String {
    match &variable.function {
        _ if variable.is_garbage() => "Garbage".into(),
        _ if variable.kind == "cache" => format!("The cache of `{}`", variable.name),
        _ if variable.kind == "class" => {
            format!("The class `{}`", variable.name.trim_end_matches("()"))
        }
        Some(function) => format!("`{}` in `{function}`", variable.name),
        None => format!("`{}`", variable.name),
    }
}

/// What its memory is made of: "arrays", "tensors" or "objects", say.
pub fn things(variable: &Variable) -> &'static str {
    match variable.library.as_str() {
        _ if variable.kept_through() == Some(Through::Graph) => "tensors and graphs",
        _ if variable.kind == "class" => "its objects",
        "torch" => "tensors",
        "python" => "objects",
        _ => "arrays",
    }
}

/// The sentence on how a variable keeps its memory, if that is not plain.
pub fn how(variable: &Variable) -> &'static str {
    match variable.kept_through() {
        _ if variable.is_garbage() => {
            " No variable leads to them, and the garbage collector, which frees cycles, is off."
        }
        Some(Through::View) => " It has slices, and each keeps its whole array alive.",
        Some(Through::Closure) => " It has functions, and each keeps the variables that it uses.",
        Some(Through::Traceback) => {
            " It has exceptions, and each keeps the variables of the calls that it left."
        }
        Some(Through::Graph) => " Its tensors keep their autograd graphs.",
        None if variable.kind == "chain" => " Each object there refers to the one before it.",
        None if variable.kind == "class" => " No variable leads to them.",
        None => "",
    }
}

/// What it will hold at its bound.
pub fn bytes_at_bound(variable: &Variable) -> Option<Bytes> {
    let Kept { bytes, items, bound, .. } = variable.peak;
    Some(Bytes((bytes.as_f64() * f64::from(bound?) / f64::from(items?.max(1))).min(1e18) as i64))
}

/// What to change so that a variable holds less.
pub fn remedy(variable: &Variable) -> String {
    let name = &variable.name;
    match (variable.kept_through(), variable.kind.as_str()) {
        (_, "garbage") => "Turn the collector on with `gc.enable()`, or call `gc.collect()` in the loop, or break the objects' cycles.".into(),
        (_, "class") => "Look for a library that keeps them or their methods, as `atexit.register` does, and for cycles of references among them.".into(),
        (_, "figures") => "Call `plt.close(fig)` once a figure is saved or shown.".into(),
        (_, "cache") => format!("Give the cache of `{name}` a small `maxsize`, or remove it if its arguments never repeat."),
        _ if variable.peak.bound.is_some() => format!("Give `{name}` a lower bound, or keep smaller items in it."),
        (Some(Through::View), _) => {
            let copy = if variable.library == "torch" { "clone" } else { "copy" };
            format!("Put a `.{copy}()` of the slice in `{name}`, and not the slice itself.")
        }
        (Some(Through::Closure), _) => format!("Take the functions out of `{name}` once they are done, or let them use only small values and not the {}.", things(variable)),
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
        "{} held {}{count}{}{}.{} ",
        name(variable),
        first.bytes,
        if whole { " on all ranks" } else { "" },
        String::from_iter(others),
        how(variable),
    )
}
