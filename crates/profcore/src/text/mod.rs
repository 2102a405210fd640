//! Text logs: a job's error output, Legate's own log, RMM's allocation log, and samples from `nvidia-smi` or `ps`.
//!
//! Every line is offered to each reader in turn, so a file is recognized by its content and may
//! mix several kinds with other output. The readers only fill tables; no analysis lives here.
//! A new kind of text is a file that implements `Reader`, and a line in `readers`.

mod cells;
mod clock;
mod errors;
mod legate;
mod lines;
mod nvidia_smi;
mod ps;
mod reader;
mod rmm;
mod sampler;
#[cfg(test)]
mod testing;
mod writer;
mod zone;

use std::io::Read;

pub use clock::Clock;
pub use zone::Zone;

use self::reader::{Context, Reader};
use crate::model::TextKind;
use crate::store::{Control, NodeLog, Problem};

/// Every reader. A line that several would take goes to the first of them.
fn readers() -> Vec<Box<dyn Reader>> {
    vec![
        Box::<rmm::Rmm>::default(),
        Box::<legate::Legate>::default(),
        Box::<nvidia_smi::NvidiaSmi>::default(),
        Box::<ps::Ps>::default(),
        Box::<errors::Errors>::default(),
    ]
}

/// What a reader's `name` for a memory has in common with its name in another run of the program.
///
/// Stored logs keep only the whole name, so each reader takes its own names apart.
pub(crate) fn lasting_name(kind: Option<TextKind>, name: &str) -> String {
    match kind {
        Some(TextKind::Gpu) => nvidia_smi::without_model(name).into(),
        Some(TextKind::GpuProcess) => format!("{} on GPU", nvidia_smi::program(name)),
        Some(TextKind::Resident | TextKind::Virtual) => ps::command(name).into(),
        Some(TextKind::Rmm | TextKind::Arrays) | None => name.into(),
    }
}

/// The records in the text of the file at `path`, or none if no reader knows any of it.
pub(crate) fn read(
    path: &str,
    input: impl Read,
    control: &Control,
) -> Result<Option<NodeLog>, Problem> {
    let (mut readers, mut context) = (readers(), Context::new(path, control));
    let ended = lines::each(input, |line| {
        if !readers.iter_mut().any(|reader| reader.offer(line, &mut context)) {
            context.last_date = clock::date_line(line.text).or(context.last_date);
        }
        context.out.charge_budget()
    });
    if let Err(problem) = ended {
        context.out.discard();
        return Err(problem);
    }
    let mut found = Vec::new();
    for reader in readers {
        let name = reader.name();
        found.extend(reader.finish(&mut context).then_some(name));
    }
    if found.is_empty() {
        return context.out.first_skipped().map(Problem::BadText).map_or(Ok(None), Err);
    }
    Ok(Some(context.out.into_log(path, found.join(", "))))
}

#[cfg(test)]
mod tests {
    use super::testing::{self, memories};
    use super::*;
    use crate::store::records::{Allocation, TextMemory};

    #[test]
    fn text_that_no_reader_knows_gives_no_log() {
        assert!(matches!(read("job.out", &b"hello\n"[..], &Control::default()), Ok(None)));
    }

    #[test]
    fn text_with_only_bad_rows_names_the_first() {
        let problem = read("ps.txt", &b"PID RSS\n7 x\n8 y\n"[..], &Control::default()).err();
        assert_eq!(problem, Some(Problem::BadText("line 2 has \"x\" for a size".into())));
    }

    #[test]
    fn lasting_name_has_no_pid_and_no_model() {
        for (text, lasting) in [
            ("PID RSS CMD\n7 100 run in turn\n", "run in turn"),
            ("pid, process_name, used_gpu_memory [MiB]\n7, /bin/app, 1 MiB\n", "app on GPU"),
            ("index, name, memory.used [MiB]\n0, NVIDIA H100, 1 MiB\n", "GPU 0"),
        ] {
            let log = testing::read(text);
            let kind = TextKind::named(log.strings.get(log.row::<TextMemory>(0).kind).unwrap());
            let name = memories(&log)[0].1;
            assert_ne!(name, lasting);
            assert_eq!(lasting_name(kind, name), lasting);
        }
    }

    #[test]
    fn one_file_may_mix_kinds() {
        let log = testing::read("PID RSS\n7 100\n1,10:00:00.000001,allocate,0x10,8,0\n");
        assert_eq!(log.file.text.as_deref(), Some("rmm, ps"));
        let owner = log.row::<Allocation>(0).memory as usize;
        assert_eq!(memories(&log)[owner], ("rmm:0", "RMM"));
    }
}
