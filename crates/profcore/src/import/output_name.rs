//! Tells by its name whether a file may be what a job printed.
//!
//! A folder also holds programs, inputs and results, which a report leaves out without a word. A
//! job's output must be named even if nothing in it was understood, or the user would take the
//! report's silence for an all-clear.

use std::fs;
use std::path::{Path, PathBuf};

/// The parts of a name, between dots, that batch systems, launchers and people use.
const PARTS: &[&str] =
    &["out", "err", "log", "txt", "stdout", "stderr", "output", "error", "errors", "ou", "er"];
/// The starts of the names that look like those, and are known to be something else.
const OTHERS: &[&str] =
    &["readme", "license", "notice", "makefile", "dockerfile", "cmakelists", "requirements"];

fn lower_case_name(path: &str) -> String {
    Path::new(path).file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// Whether `part` is one of [`PARTS`], or has a job's number as in PBS's `job.o123`.
fn marks_output(part: &str) -> bool {
    let number = part.strip_prefix(['o', 'e']).unwrap_or_default();
    PARTS.contains(&part) || number.starts_with(|first: char| first.is_ascii_digit())
}

/// Whether the name says that the file is output, as `slurm-7.out` and `run.err.3` do.
pub fn is_named_as_output(path: &str) -> bool {
    let name = lower_case_name(path);
    let is_number = |part: &&str| part.bytes().all(|byte| byte.is_ascii_digit());
    name.rsplit('.').find(|part| !is_number(part)).is_some_and(marks_output)
        && !OTHERS.iter().any(|start| name.starts_with(start))
}

/// Whether the name says that the file is a job's standard output or error, as `slurm-7.out` and
/// `stdout.txt` do. People also call their samples `gpu.log` or `ps.txt`, so those do not.
pub fn is_standard_stream(path: &str) -> bool {
    let name = lower_case_name(path);
    let is_stream = |part: &str| marks_output(part) && !["log", "txt"].contains(&part);
    name.starts_with("stdout")
        || name.starts_with("stderr")
        || name.split('.').skip(1).any(is_stream)
}

/// Whether a text that starts with `head` may be output. It may be if it has no extension, too.
pub fn may_be_output(path: &str, head: &[u8]) -> bool {
    let name = lower_case_name(path);
    let stem = name.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.');
    let is_bare = !stem.contains('.') && !OTHERS.iter().any(|start| name.starts_with(start));
    // A profile in text mode, or a damaged one, has more to be said about it.
    !head.starts_with(b"#!") && (is_named_as_output(path) || is_bare && !name.contains("prof"))
}

/// The standard streams in the subfolders of `folder`, as Open MPI's `1/rank.0/stdout`.
///
/// It may be a whole project, so only its first entries are looked at. A folder that profview has
/// made is of another run.
pub fn in_subfolders(folder: &Path) -> Vec<PathBuf> {
    const LEVELS: usize = 4;
    const MOST_ENTRIES: usize = 2000;
    let (mut folders, mut found, mut room) = (vec![folder.to_owned()], Vec::new(), MOST_ENTRIES);
    for level in 0..LEVELS {
        let entries = std::mem::take(&mut folders).into_iter().flat_map(fs::read_dir).flatten();
        for entry in entries.flatten().take(if level > 0 { room } else { usize::MAX }) {
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            room -= usize::from(level > 0);
            if entry.file_type().is_ok_and(|it| it.is_dir()) {
                let is_other = name.starts_with('.') || path.join("profview.json").exists();
                folders.extend((!is_other).then_some(path));
            } else if level > 0 && name != "a.out" && is_standard_stream(&name) {
                found.extend(path.metadata().is_ok_and(|it| it.len() > 0).then_some(path));
            }
        }
    }
    found.sort();
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outputs_are_told_from_programs_and_inputs() {
        for name in ["a/slurm-7.out", "job.o123", "job.e123-4", "7.pbs.OU", "run.err.3", "a.b/7"] {
            assert!(may_be_output(name, b"step 1"), "{name}");
        }
        for name in ["heat.py", "out.csv", "mesh.obj", "README", "CMakeLists.txt", "prof_0"] {
            assert!(!may_be_output(name, b"step 1"), "{name}");
        }
        assert!(!may_be_output("submit", b"#!/bin/sh"));
    }
}
