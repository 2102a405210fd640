//! Whether a GPU stood idle.

use crate::Profile;
use crate::finding::{Finding, FindingKind, Gravity};
use crate::model::words::{self, whole_percent};

pub const IDLE_GPU: FindingKind = FindingKind {
    code: "idle_gpu",
    title: "Idle GPU",
    meaning: "A GPU had kernels under way for less than a tenth of the working time.",
    gravity: Gravity::Costly,
    find: |profile| Vec::from_iter(idle_gpu(profile)),
};

fn idle_gpu(profile: &Profile) -> Option<Finding> {
    let (run, working) = (&profile.run, profile.working()?);
    let gpus: Vec<_> = run
        .machine
        .processors
        .iter()
        .zip(working.shares.iter())
        .filter(|(processor, _)| processor.is_gpu() && processor.loaded)
        .collect();
    let idle = gpus.iter().filter(|gpu| *gpu.1 < 0.1);
    let (idlest, share) = idle.clone().min_by(|a, b| a.1.total_cmp(b.1))?;
    let count = idle.count() as u64;
    Some(Finding {
        span: Some(working.span),
        node: Some(idlest.node),
        count,
        message: format!(
            "{} of {} had kernels under way for less than a tenth of the time that tasks ran; the idlest is {}, at {}. Check that the tasks have GPU variants, and enough work to be split.",
            words::number(count),
            words::count(gpus.len() as u64, "GPU", "GPUs"),
            &run.strings[idlest.name],
            whole_percent(**share),
        ),
        ..Finding::default()
    })
}
