//! Puts the leaks that `profview record --heap` found into words.

use super::titles;
use crate::Profile;
use crate::analysis::memory::leak::heap::HeapVerdict;
use crate::analysis::memory::leak::{Evidence, Growth};
use crate::finding::{Confidence, Finding};
use crate::link::{HeapPlace, Run};
use crate::model::{Bytes, TextKind, words};
use crate::rules::terms;
use crate::storage::FileReport;

/// For the start of an MPI function's name, what it makes and the function that frees that.
const MPI_OBJECTS: &[(&[&str], &str, &str)] = &[
    (&["Type_"], "datatype", "MPI_Type_free"),
    (&["Group_", "Comm_group"], "group", "MPI_Group_free"),
    (&["Comm_", "Cart_", "Graph_", "Dist_graph_", "Intercomm_"], "communicator", "MPI_Comm_free"),
    (&["Win_create", "Win_allocate"], "window", "MPI_Win_free"),
    (&["File_open"], "file", "MPI_File_close"),
    (&["Info_"], "info object", "MPI_Info_free"),
    (&["Op_create"], "operation", "MPI_Op_free"),
    (&["Alloc_mem"], "block", "MPI_Free_mem"),
];

/// One line's leak in one process.
struct Leak<'a> {
    run: &'a Run,
    row: &'a Growth,
    place: HeapPlace,
    blocks: i64,
    parts: &'a [String],
}

/// One finding for each line, which describes the process in which that grows fastest.
pub fn findings(profile: &Profile) -> Vec<Finding> {
    let (run, mut groups) = (&profile.run, Vec::<Vec<Leak>>::new());
    for row in &profile.growth {
        let Some(HeapVerdict::Line { place, blocks, ref parts }) = row.heap else { continue };
        let leak = Leak { run, row, place, blocks, parts };
        match groups.iter_mut().find(|group| group[0].is_on_line_of(&leak)) {
            Some(group) => group.push(leak),
            None => groups.push(vec![leak]),
        }
    }
    groups.iter().filter_map(|group| finding(group)).collect()
}

fn finding(group: &[Leak]) -> Option<Finding> {
    let rate = |leak: &Leak| leak.row.per_second.unwrap_or(0.0);
    let leak = group.iter().rev().max_by(|a, b| rate(a).total_cmp(&rate(b)))?;
    let Leak { run, row, .. } = *leak;
    let memory = &run.machine.memories[row.memory];
    let mut processes: Vec<_> = group.iter().map(|leak| leak.row.memory).collect();
    processes.sort_unstable();
    processes.dedup();
    let others = (processes.len() > 1).then(|| {
        let total: Bytes = group.iter().map(|leak| leak.row.trend.bytes).sum();
        let count = words::number(processes.len() as u64);
        format!(" That is the fastest of {count} processes, which hold {total} of it in all.")
    });
    let (confidence, doubt) = leak.confidence();
    Some(Finding {
        memory: Some(run.strings[memory.id].into()),
        memory_name: Some(run.strings[memory.name].into()),
        count: processes.len() as u64,
        title: titles::of_growth(run, row),
        summary: Some(leak.summary()),
        message: format!(
            "{}{} Confidence is {}: {doubt}.",
            leak.message(),
            others.unwrap_or_default(),
            confidence.name()
        ),
        advice: Some(leak.advice()),
        source: row.source.clone(),
        sources: row.source.iter().chain(leak.parts).cloned().collect(),
        stack: row.stack.map(|stack| run.stack_names(stack)).unwrap_or_default(),
        bytes: Some(row.trend.bytes),
        per_second: row.per_second,
        per_sample: row.per_sample,
        steps: Some(row.trend.steps),
        confidence: Some(confidence),
        until_full: row.full.map(|full| full.after),
        outside_legion: (!run.log_metadata.is_empty()).then_some(!leak.place.is_in_runtime),
        span: Some(row.trend.span),
        ..Finding::default()
    })
}

impl Leak<'_> {
    fn is_on_line_of(&self, other: &Self) -> bool {
        let name = |leak: &Self| (leak.place.function, leak.place.file.or(leak.place.library));
        self.row.source == other.row.source
            && (self.row.source.is_some() || name(self) == name(other))
    }

    /// The MPI function that was called, without its `MPI_`.
    fn mpi_call(&self) -> Option<&str> {
        self.run.strings.get(self.place.call)?.strip_prefix("MPI_")
    }

    /// What that function makes, and the function that frees it.
    fn mpi_object(&self) -> Option<(&'static str, &'static str)> {
        let call = self.mpi_call()?;
        let mut known = MPI_OBJECTS.iter();
        match known.find(|it| it.0.iter().any(|start| call.starts_with(start))) {
            Some(&(_, object, free)) => Some((object, free)),
            None if call.ends_with("_init") => Some(("request", "MPI_Request_free")),
            None => {
                (call.starts_with('I') && !call.starts_with("Init") && !call.ends_with("probe"))
                    .then_some(("request", "MPI_Wait"))
            }
        }
    }

    /// MPI takes in other ranks' messages during any call, so this call may have no part in the leak.
    fn is_in_any_mpi_call(&self) -> bool {
        self.mpi_call().is_some() && self.mpi_object().is_none()
    }

    fn confidence(&self) -> (Confidence, &'static str) {
        if self.is_in_any_mpi_call() {
            (
                Confidence::Low,
                "MPI takes in messages during any call, so the cause may be elsewhere",
            )
        } else if self.place.is_in_runtime {
            (Confidence::Low, "a runtime or a compiler allocates it, and may free it later")
        } else if self.row.confidence == Confidence::Low {
            (Confidence::Low, "it grows in few steps, and a longer run would tell more")
        } else {
            let doubt = "the samples show no reads, so it may be meant, as a history or a cache is";
            (self.row.confidence, doubt)
        }
    }

    /// The code that has no lines, where the innermost of the program's is that.
    fn code_without_lines(&self) -> Option<String> {
        let strings = &self.run.strings;
        match (strings.get(self.place.function), strings.get(self.place.file)) {
            (Some(function), Some(file)) => Some(format!("`{function}` in {file}")),
            (_, file) => file.map(str::to_owned),
        }
    }

    /// The start of a sentence on who asks for the blocks.
    fn allocator(&self) -> String {
        let strings = &self.run.strings;
        let helper = self.row.helper.map(|it| self.run.frame_name(&self.run.places().stacks[it]));
        let call = strings.get(self.place.call).filter(|_| self.place.library.is_some());
        let call = call.map(|call| format!("`{call}`"));
        let library = strings.get(self.place.library).map(str::to_owned);
        match self.mpi_call() {
            Some(call) => format!("`MPI_{call}`"),
            None => (helper.or_else(|| self.code_without_lines()).or(call).or(library)).unwrap_or(
                if self.row.source.is_some() { "This line" } else { "The process" }.into(),
            ),
        }
    }

    fn blocks(&self) -> String {
        match self.blocks {
            ..=1 => "one block that is replaced by ever larger ones".into(),
            count => format!("about {} blocks", words::whole(words::rough(count as f64))),
        }
    }

    fn summary(&self) -> String {
        let (who, bytes) = (self.allocator(), self.row.trend.bytes);
        match self.mpi_object() {
            Some((object, _)) => {
                format!("{who} makes {object}s that are not freed, and hold {bytes}.")
            }
            None => format!("{who} has allocated {bytes} and not freed it, in {}.", self.blocks()),
        }
    }

    fn message(&self) -> String {
        let Self { run, row, .. } = *self;
        let rate = row.per_second.map(|rate| format!(", at {}/s", words::size(rate.trunc())));
        let (name, rate) = (terms::memory(run, row.memory), rate.unwrap_or_default());
        let mut text = match &row.source {
            Some(source) => format!("{source} makes {name} grow{rate}. {}", self.summary()),
            None => format!("The heap of {name} grows{rate}. {}", self.summary()),
        };
        if !self.parts.is_empty() {
            let parts = words::some_of(self.parts.iter().cloned(), 3, ", ");
            text += &format!(" Part of that is allocated at {parts}.");
        }
        if row.helper.is_some() {
            text += " Other callers free what they get there.";
        } else if let Some(caller) = row.stack.and_then(|stack| run.caller_name(stack)) {
            text += &format!(" Most is allocated when it is called from {caller}.");
        }
        text
    }

    fn advice(&self) -> String {
        let file = self.row.source.as_deref().and_then(|it| it.rsplit_once(':')).map(|it| it.0);
        let ending = file.and_then(|file| file.rsplit_once('.')).map(|it| it.1.to_lowercase());
        let (call, ending) = (self.run.strings.get(self.place.call), ending.as_deref());
        let is_python = ending == Some("py");
        let own = match (self.mpi_object(), ending) {
            (Some(("request", "MPI_Wait")), _) if is_python => "Complete each request with `Wait()`.".into(),
            (Some(("request", "MPI_Wait")), _) => "Complete each request with `MPI_Wait` or `MPI_Test`, or give it up with `MPI_Request_free`.".into(),
            (Some((object, _)), _) if is_python => format!("Call `Free()` on each {object} once it is used, or make one before the loop."),
            (Some((object, free)), _) => format!("Call `{free}` on each {object} once it is used, or make one before the loop."),
            _ if self.is_in_any_mpi_call() => "Look for messages that no rank receives, and for a rank that sends faster than the other receives.".into(),
            _ if self.place.file.is_some() => "Free what it allocates.".into(),
            (_, None) => "Look for that library's objects which the loop makes and does not release.".into(),
            _ if is_python => "Find the list, dict or object that keeps what this line makes. If none does, the library that it calls leaks.".into(),
            _ if self.place.library.is_some() => "Release what this call makes, with the library's own function for that.".into(),
            _ if self.blocks <= 1 => "Clear the container in each step, or keep only the part that you need.".into(),
            (_, Some("f" | "for" | "f90" | "f95" | "f03" | "f08")) => "`deallocate` it once it is used, or allocate it once before the loop. An `allocatable` frees itself, and a `pointer` does not.".into(),
            _ if call.is_some_and(|call| call.starts_with("operator new")) || ending != Some("c") => "If a container keeps it, erase what you no longer need. Otherwise `delete` it, or hold it in a `std::unique_ptr`.".into(),
            _ => "`free` each block once it is used, or allocate one before the loop and use it again.".to_owned(),
        };
        match self.run.strings.get(self.place.file) {
            Some(file) => {
                format!("{own} To see the line, build {file} with `-g` and record again.")
            }
            None => own,
        }
    }
}

/// The advice for a `row` that is of a line of the heap.
pub fn advice_for_line(run: &Run, row: &Growth) -> Option<String> {
    let Some(HeapVerdict::Line { place, blocks, ref parts }) = row.heap else { return None };
    Some(Leak { run, row, place, blocks, parts }.advice())
}

/// The advice for the leak of a whole process, which has no line.
pub fn advice_without_line(run: &Run, row: &Growth) -> Option<&'static str> {
    let kind = run.machine.memories[row.memory].text()?.kind?;
    let is_of_process = [TextKind::Resident, TextKind::Virtual].contains(&kind);
    let is_of_heap = |file: &FileReport| file.text.as_deref() == Some("recorded heap");
    let is_sampled = row.evidence == Evidence::Samples || row.heap.is_some();
    (is_of_process && is_sampled && row.is_leak()).then_some(match &row.heap {
        Some(_) => "No line's `malloc` or `new` accounts for it. Look for `mmap`, threads that are not joined, Python's small objects, or a fragmented heap.",
        None if !run.files.iter().any(is_of_heap) => "Run it under `profview record --heap`, which names the line that allocates the memory.",
        None => "Find what the loop allocates and does not free. `--heap` has no samples of this process, which may be static or have its own `malloc`.",
    })
}
