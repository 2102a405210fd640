//! The list of text formats, and the loop that offers each line of a file to their readers.
//!
//! Every line is offered to each reader in turn, so a file is recognized by its content and may
//! mix several formats with other output. A new format is a file that implements [`Reader`], and
//! a line in [`readers`] or [`samplers`].

use std::io::Read;

use super::text::{Context, Reader, lines, rank_prefixes};
use super::{
    cores, crash, ending, heap, legate_log, nvidia_smi, process, recording, rmm, rocm_smi,
    runtime_warnings, table, threads, variables,
};
use crate::storage::{LoadContext, NodeLog, ReadError};

/// The readers of a whole file. A line that several would take goes to the first of them.
fn readers() -> Vec<Box<dyn Reader>> {
    vec![
        Box::<recording::Recording>::default(),
        Box::<threads::Threads>::default(),
        Box::<heap::Heap>::default(),
        Box::<variables::Variables>::default(),
        Box::<cores::Cores>::default(),
        Box::<rmm::Rmm>::default(),
        Box::<legate_log::LegateLog>::default(),
        Box::new(rank_prefixes::Ranks::new(samplers)),
        Box::<runtime_warnings::RuntimeWarnings>::default(),
        Box::<ending::Endings>::default(),
        // It is last because it looks for its patterns anywhere in a line, even in a row of `ps`.
        Box::<crash::Crash>::default(),
    ]
}

/// The readers of samples, which each rank has for itself.
fn samplers(Context { columns, .. }: &Context) -> Vec<Box<dyn Reader>> {
    vec![
        Box::<nvidia_smi::table::SmiTable>::default(),
        Box::<process::proc_status::ProcStatus>::default(),
        Box::new(process::free::Free::new(columns)),
        // Rows under a header of its own must not be taken for a GPU's rows with no header.
        Box::new(table::Table::new(columns)),
        Box::new(nvidia_smi::csv::NvidiaSmi::new(columns)),
        Box::<process::mprof::Mprof>::default(),
        Box::<rocm_smi::RocmSmi>::default(),
        Box::new(process::ps::Ps::new(columns)),
    ]
}

/// The records in the text of the file at `path`, or none if no reader knows any of it.
pub(crate) fn read(
    path: &str,
    input: impl Read,
    load: &LoadContext,
) -> Result<Option<NodeLog>, ReadError> {
    let (mut readers, mut context) = (readers(), Context::new(path, load));
    let ending = lines::each(input, |line| {
        let _taken = readers.iter_mut().any(|reader| reader.offer(line, &mut context));
        context.out.charge_budget();
    });
    if let Err(error) = ending {
        context.out.discard();
        return Err(error
            .downcast()
            .unwrap_or_else(|other| ReadError::Io(ReadError::describe(&other))));
    }
    readers.into_iter().for_each(|reader| reader.finish(&mut context));
    if let Some(cause) = context.rejection {
        context.out.discard();
        return Err(ReadError::BadText(cause));
    } else if context.formats.is_empty() {
        let cause = context.out.first_skipped().or(context.hint);
        return cause.map(ReadError::BadText).map_or(Ok(None), Err);
    } else if let Some(cause) = context.out.first_skipped().filter(|_| context.out.records == 0) {
        // A log with no records is left out, and its warnings would be too.
        return Err(ReadError::BadText(cause));
    }
    Ok(Some(context.out.into_log(path, context.formats.join(", "))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::import::text::testing::{self, memories};
    use crate::storage::records::{Allocation, TextMemory};

    #[test]
    fn text_that_no_reader_knows_gives_no_log() {
        assert!(matches!(read("job.out", &b"hello\n"[..], &LoadContext::default()), Ok(None)));
    }

    #[test]
    fn text_with_only_bad_rows_names_the_first() {
        let error = read("ps.txt", &b"PID RSS\n7 x\n8 y\n"[..], &LoadContext::default()).err();
        assert_eq!(error, Some(ReadError::BadText("line 2 has something else for a size".into())));
    }

    #[test]
    fn the_subject_has_no_pid_and_no_model() {
        for (text, subject) in [
            ("PID RSS CMD\n7 100 python app.py\n", "python app.py"),
            ("pid, process_name, used_gpu_memory [MiB]\n7, /bin/app, 1 MiB\n", "app on GPU"),
            ("index, name, memory.used [MiB]\n0, NVIDIA H100, 1 MiB\n", "GPU 0"),
        ] {
            let log = testing::read(text);
            assert_eq!(log.strings.get(log.row::<TextMemory>(0).subject), Some(subject));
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
