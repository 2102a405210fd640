//! What each doubt about a leak means, and what to do about growing memory.

use super::variable_findings::{bytes_at_bound, remedy};
use crate::analysis::memory::leak::heap::{call, mpi_object};
use crate::analysis::memory::leak::{Doubt, Evidence, Growth, Verdict};
use crate::link::{HeapPlace, Run};
use crate::model::TextKind;

/// The sentence on a row's strongest doubt, and the advice if that doubt decides it.
pub fn explain(run: &Run, row: &Growth) -> (String, Option<&'static str>) {
    let (meaning, advice) = row.reason().map(Doubt::meaning_and_advice).unwrap_or_default();
    let variable = row.holder.variable.map(|id| run.variable(id));
    let trimmer = run.strings.get(variable.and_then(|it| Some(it.uses.trimmer?.source)));
    let line = if row.verdict == Verdict::History { row.holder.reader.as_deref() } else { trimmer };
    let size = variable.and_then(bytes_at_bound).unwrap_or_default().to_string();
    let meaning = meaning.replace("{size}", &size).replace("{line}", line.unwrap_or("The program"));
    let has_reads = !row.doubts.iter().any(|it| [Doubt::NoReads, Doubt::UnknownUses].contains(it));
    let is_unread = row.is_leak() && has_reads && !row.holder.is_view;
    let unread = if is_unread { " Nothing reads them again." } else { "" };
    (format!("{unread} {meaning}").trim_end().into(), advice)
}

pub fn advice(run: &Run, row: &Growth) -> String {
    let of_variable = || {
        let variable = run.variable(row.holder.variable?);
        let drops_data =
            variable.kept_through().is_none() && !["garbage", "class"].contains(&&*variable.kind);
        let may_be_needed = drops_data && row.doubts.contains(&Doubt::NoReads);
        let check = if may_be_needed { " First check that nothing needs it later." } else { "" };
        Some(remedy(variable) + check)
    };
    let known = explain(run, row).1.map(String::from).or_else(of_variable);
    let kind = run.machine.memories[row.memory].text().map(|series| series.kind);
    let is_process = matches!(kind, Some(Some(TextKind::Resident | TextKind::Virtual)));
    let has_heap = run.heaps.iter().any(|heap| heap.memory == row.memory);
    known.or_else(|| advice_for_heap(run, row)).unwrap_or_else(|| match row.evidence {
        _ if row.holder.is_view => "A slice keeps its whole array alive, so keep a `.copy()` of just the part that you need.".into(),
        Evidence::LegateLog if row.holder.source.is_none() && !run.is_recording => "Run it under `profview record`, which names the line even if the job is killed.".into(),
        Evidence::Arrays | Evidence::LegateLog => "Find the list, dict, closure or object that keeps these arrays, and keep only what you need.".into(),
        Evidence::AddressSpace => "Look for mappings that are not closed and threads that are not joined. `profview record --heap` names the line of a buffer that is not freed.".into(),
        Evidence::Processes => "Find where the loop starts them. End each and wait for it, or start one pool before the loop.".into(),
        _ if kind == Some(Some(TextKind::Shared)) => "Remove each block once it is used, with `unlink()`, `shm_unlink` or `shmctl`. Closing it frees nothing.".into(),
        _ if has_heap => "No line's `malloc` or `new` accounts for it. Look for `mmap`, threads that are not joined, Python's small objects, or a fragmented heap.".into(),
        _ if is_process => "Run it under `profview record --heap`, which can name the line of a `malloc` or `new` that is not freed.".into(),
        _ if kind.is_some() => "Find what the loop allocates and does not free.".into(),
        _ => format!("{}, or let the mapper collect their instances.", destroy_regions(run)),
    })
}

/// The advice to destroy regions, with the program's own word for that.
pub fn destroy_regions(run: &Run) -> String {
    let calls = ["`destroy_logical_region`", "`__delete`", "`destroy()`"];
    let call = run.plain_language().map(|it| it.choose(calls[0], calls[1], calls[2]));
    let with = call.map(|call| format!(" with {call}")).unwrap_or_default();
    format!("Destroy the regions that are no longer needed{with}")
}

/// Who asks for the blocks of a line of the heap, unless the line itself does.
pub fn allocator(run: &Run, row: &Growth) -> Option<String> {
    let (HeapPlace { function, file, library, call, .. }, _) = row.holder.heap?;
    match [function, file, call, library].map(|name| run.strings.get(name)) {
        [.., Some(call), _] if call.starts_with("MPI_") => Some(format!("`{call}`")),
        [Some(function), Some(file), ..] => Some(format!("`{function}` in {file}")),
        [_, None, Some(call), Some(_)] => Some(format!("`{call}`")),
        [_, file, _, library] => file.or(library).map(|name| format!("code in {name}")),
    }
}

/// The advice for a line of the heap, in the language of that line.
pub fn advice_for_heap(run: &Run, row: &Growth) -> Option<String> {
    let (place, blocks) = row.holder.heap?;
    let file = row.holder.source.as_deref().and_then(|it| it.rsplit_once(':')).map(|it| it.0);
    let ending = file.and_then(|file| file.rsplit_once('.')).map(|it| it.1.to_lowercase());
    let own = match (mpi_object(call(run, row)), ending.as_deref()) {
        (Some((_, "MPI_Wait")), Some("py")) => "Complete each request with `Wait()`.",
        (Some((_, "MPI_Wait")), _) => {
            "Complete each request with `MPI_Wait` or `MPI_Test`, or give it up with `MPI_Request_free`."
        }
        (Some((object, _)), Some("py")) => {
            &format!("Call `Free()` on each {object} once it is used, or make one before the loop.")
        }
        (Some((object, free)), _) => {
            &format!("Call `{free}` on each {object} once it is used, or make one before the loop.")
        }
        _ if place.file.is_some() => "Free what it allocates.",
        (_, None) => "Look for that library's objects which the loop makes and does not release.",
        (_, Some("py")) => {
            "Find the list, dict or object that keeps what this line makes. If none does, look for a callback that a library keeps, or for its objects that are not closed."
        }
        _ if place.library.is_some() => {
            "Release what this call makes, with the library's own function for that."
        }
        _ if blocks <= 2 => {
            "Clear the container in each step, or keep only the part that you need."
        }
        (_, Some("f" | "for" | "f90" | "f95" | "f03" | "f08")) => {
            "`deallocate` it once it is used, or allocate it once before the loop. An `allocatable` frees itself, and a `pointer` does not."
        }
        (_, Some("c")) => {
            "`free` each block once it is used, or allocate one before the loop and use it again."
        }
        _ => {
            "If a container keeps it, erase what you no longer need. Otherwise `delete` it, or hold it in a `std::unique_ptr`. To delete it through a base class, that needs a virtual destructor. Break a cycle of `shared_ptr` with a `weak_ptr`."
        }
    };
    let build = |file| format!(" To see the line, build {file} with `-g` and record again.");
    Some(format!("{own}{}", run.strings.get(place.file).map(build).unwrap_or_default()))
}
