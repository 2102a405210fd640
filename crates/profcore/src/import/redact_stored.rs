//! Takes the command lines out of a text log that an earlier release stored with them.
//!
//! Such a log has them in the names of processes, and in what it quotes of lines and cells. The
//! file that it was read from may be gone, so each of those texts is taken apart and put together
//! as its reader now writes it.

use rustc_hash::FxHashMap;

use super::text::cells;
use super::text::command_line::process_name;
use super::{crash, ending, nvidia_smi};
use crate::model::{Code, Reporter, Strings, TextKind};
use crate::storage::records::{Block, Failure, FailureReport, ParseWarning, TextMemory};
use crate::storage::{LoadContext, NodeLog, ReadError, Record};

/// Leaves `log` with the programs' names and none of their arguments.
pub fn remove_command_lines(log: &mut NodeLog, load: &LoadContext) {
    if let Some(ReadError::BadText(cause)) = &mut log.file.problem {
        *cause = without_cell(cause);
    }
    let mut counts = FxHashMap::default();
    change_rows(log, load, |memory: &mut TextMemory, strings| {
        if let Some((id, name)) = renamed(memory, strings, &mut counts) {
            (memory.id, memory.name) = (Some(strings.intern(&id)), Some(strings.intern(&name)));
        }
    });
    change_rows(log, load, |warning: &mut ParseWarning, strings| {
        let example = strings.get(warning.example).unwrap_or_default();
        let is_death = strings.get(warning.code) == Some(Code::JobDied.name());
        let example = if is_death { without_line(example) } else { without_cell(example) };
        warning.example = Some(strings.intern(&example));
    });
    let is_killer =
        |row: &FailureReport| log.strings.get(row.reporter) == Some(Reporter::Killer.name());
    let mut kills = vec![false; log.row_count::<Failure>()];
    for report in log.rows().filter(is_killer) {
        kills.get_mut(report.failure as usize).into_iter().for_each(|kill| *kill = true);
    }
    let mut kills = kills.into_iter();
    change_rows(log, load, |failure: &mut Failure, strings| {
        let is_kill = kills.next() == Some(true);
        if let Some(name) = strings.get(failure.task).filter(|_| is_kill).map(process_name) {
            failure.task = Some(strings.intern(&name));
        }
        failure.source.take_if(|source| crash::has_shell_notice(&strings[*source]));
    });
    change_rows(log, load, |block: &mut Block, strings| {
        block.created.take_if(|source| crash::has_shell_notice(&strings[*source]));
    });
}

/// Gives a subject and a GPU to the memories of a log stored before 0.2.0, which has only names.
pub fn add_subjects(log: &mut NodeLog, load: &LoadContext) {
    if log.rows::<TextMemory>().all(|memory| memory.subject.is_some()) {
        return;
    }
    change_rows(log, load, |memory: &mut TextMemory, strings| {
        let name = strings.get(memory.name).unwrap_or("unknown");
        let bare = name.split(" (").next().unwrap_or(name);
        let is_on_gpu = strings.get(memory.kind) == Some(TextKind::GpuProcess.name());
        let subject = if is_on_gpu { format!("{bare} on GPU") } else { bare.to_owned() };
        let on_gpu =
            strings.get(memory.id).filter(|_| is_on_gpu).and_then(|id| id.split_once(":pid:"));
        memory.gpu = on_gpu.map(|(gpu, _)| gpu.to_owned()).map(|gpu| strings.intern(&gpu));
        memory.subject = Some(strings.intern(&subject));
    });
}

fn change_rows<R: Record>(
    log: &mut NodeLog,
    load: &LoadContext,
    mut change: impl FnMut(&mut R, &mut Strings),
) {
    let mut strings = std::mem::take(&mut log.strings);
    log.rewrite(R::KIND as usize, load, |raw| {
        let mut row = R::from_columns(|column| raw[column]);
        change(&mut row, &mut strings);
        *raw = row.to_raw();
        true
    });
    log.strings = strings;
}

/// What comes before, inside and after the quotes of `text`.
fn split_at_quotes(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once('"')?;
    let (inside, after) = rest.rsplit_once('"')?;
    Some((before, inside, after))
}

/// `line 2 has "--key=x" for a size` without its cell.
fn without_cell(example: &str) -> String {
    split_at_quotes(example).map_or(example.into(), |(before, cell, after)| {
        format!("{before}{}{after}", cells::described(cell))
    })
}

/// `line 2 says "77 Killed     app --key=x"` as `line 2 tells of SIGKILL`.
fn without_line(example: &str) -> String {
    let (before, line, _) = split_at_quotes(example).unwrap_or_default();
    match ending::death_in(line) {
        Some(death) => format!("{}tells of {death}", before.trim_end_matches("says ")),
        None => format!("{before}that the job died"),
    }
}

/// The id and the name of a process or a GPU. `counts` counts the processes with no pid that
/// each rank has of each program.
fn renamed(
    memory: &TextMemory,
    strings: &Strings,
    counts: &mut FxHashMap<String, usize>,
) -> Option<(String, String)> {
    let (id, name) = (strings.get(memory.id)?, strings.get(memory.name)?);
    // A launcher's `rank 1: ` before the name is `rank:1:` before the id.
    let ranked = name.split_once(": ").and_then(|(rank, own)| {
        let in_id = format!("{}:", rank.replace(' ', ":"));
        let is_rank = !memory.recorded && !id.strip_prefix(&in_id)?.starts_with(' ');
        is_rank.then(|| (in_id, &name[..name.len() - own.len()], own))
    });
    let (rank_in_id, rank, own) = ranked.unwrap_or((String::new(), "", name));
    match (TextKind::named(strings.get(memory.kind)?)?, own.rsplit_once(" (pid ")) {
        (TextKind::Gpu, _) => {
            let (gpu, model) = own.strip_suffix(')')?.split_once(" (")?;
            Some((id.into(), format!("{rank}{gpu} ({})", nvidia_smi::row::model_name(model))))
        }
        (TextKind::Resident | TextKind::Virtual | TextKind::GpuProcess, Some((command, pid))) => {
            Some((id.into(), format!("{rank}{} (pid {pid}", process_name(command))))
        }
        (TextKind::Resident | TextKind::Virtual, None) => {
            let program = process_name(own);
            let stem = format!("{rank_in_id}{program}");
            let number = *counts.entry(stem.clone()).and_modify(|count| *count += 1).or_insert(1);
            let suffix = if number == 1 { String::new() } else { format!(" {number}") };
            Some((format!("{stem}:{number}"), format!("{rank}{program}{suffix}")))
        }
        _ => None,
    }
}
