//! Text logs: a job's error output, RMM's allocation log, and samples from `nvidia-smi` or `ps`.
//!
//! Every line is offered to each reader in turn, so a file is recognized by its content and may
//! mix several kinds with other output. The readers only fill tables; no analysis lives here.

mod cells;
mod clock;
mod errors;
mod lines;
mod ps;
mod rmm;
mod sampler;
mod sheet;
mod smi;

pub use clock::Clock;

use self::sheet::Sheet;
use super::buffer::{Buffer, Rest};
use super::{NodeLog, Problem};
use crate::Control;

/// Reads what is left in `buffer`. If no reader wants any of it, the file is foreign, and
/// `looks_like` says what it seems to be.
pub(super) fn read(buffer: &mut Buffer, looks_like: String, control: &Control, log: &mut NodeLog) {
    let mut sheet = Sheet::new(control);
    let (mut rmm, mut smi, mut ps, mut errors) =
        (rmm::Rmm::default(), smi::Smi::default(), ps::Ps::default(), errors::Errors::default());
    let mut date = None;
    let ended = lines::each(Rest(buffer), |line| {
        let sheet = &mut sheet;
        let taken = rmm.take(line, sheet)
            || smi.take(line, &mut date, sheet)
            || ps.take(line, &mut date, sheet)
            || errors.take(line, sheet);
        if !taken {
            date = clock::date_line(line.text).or(date);
        }
        sheet.account()
    });
    let stem =
        std::path::Path::new(&log.file.path).file_name().unwrap_or_default().to_string_lossy();
    let stem = stem.trim_end_matches(".gz");
    let stem = stem.strip_suffix(".csv").unwrap_or(stem);
    let found = [
        (rmm.finish(stem, &mut sheet), "rmm"),
        (smi.finish(date, &mut sheet), "nvidia-smi"),
        (ps.finish(date, &mut sheet), "ps"),
        (errors.finish(&mut sheet), "error output"),
    ];
    let kinds: Vec<_> = found.iter().filter(|kind| kind.0).map(|kind| kind.1).collect();
    let damage = buffer.source.take_damage();
    if let Err(problem) = ended {
        sheet.discard();
        log.file.fail(problem, None);
    } else if kinds.is_empty() {
        let problem = sheet.first_skipped().map(Problem::BadText);
        log.file.fail(problem.unwrap_or(Problem::Foreign(looks_like)), None);
    } else {
        log.file.text = Some(kinds.join(", "));
        sheet.finish(log);
        damage.into_iter().for_each(|problem| log.file.fail(problem, None));
    }
}
