//! Whether the runtime's own checks slowed it.

use crate::Profile;
use crate::finding::{Finding, FindingKind, Gravity};

pub const DEBUG_BUILD: FindingKind = FindingKind {
    code: "debug_build",
    title: "Debug build",
    meaning: "Legion was a debug build, or ran with a checking mode on.",
    gravity: Gravity::Costly,
    find: |profile| Vec::from_iter(debug_build(profile)),
};

fn debug_build(profile: &Profile) -> Option<Finding> {
    let slowed: Vec<_> =
        profile.run.log_metadata.iter().filter(|node| !node.slow_modes().is_empty()).collect();
    let first = slowed.first()?;
    let checks = first.checking_modes.join(", ");
    let what = match first.is_debug_build {
        true if checks.is_empty() => "Legion was a debug build".into(),
        true => format!("Legion was a debug build, with {checks} on"),
        false => format!("Legion ran with {checks} on"),
    };
    Some(Finding {
        count: slowed.len() as u64,
        message: format!(
            "{what}, which slows the runtime. Judge speed from a release build without such modes."
        ),
        ..Finding::default()
    })
}
