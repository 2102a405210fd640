use crate::Profile;
use crate::finding::Finding;
use crate::rules::{Check, Highlight, Severity, rule};

rule! {
    /// Legion was a debug build, or ran with a checking mode on.
    ///
    /// ## Why it matters
    /// The runtime then checks every operation, which makes it slower. The profile shows overheads
    /// that a normal run does not have, so other findings about speed may mislead.
    ///
    /// ## Example
    /// ```sh
    /// LEGION_DEFAULT_ARGS="-lg:safe_mapper" python app.py
    /// ```
    ///
    /// ## Fix
    /// Use a release build of Legion, and leave out the flags that the finding names.
    ///
    /// ```sh
    /// python app.py
    /// ```
    code: "debug_build",
    title: "Debug build",
    severity: Severity::Performance,
    parameters: &[],
    highlight: Highlight::RUNTIME,
    check: Check::Run(|profile, _| Vec::from_iter(check(profile))),
}

fn check(profile: &Profile) -> Option<Finding> {
    let slowed = profile.run.log_metadata.iter().filter(|log| !log.slow_modes().is_empty());
    let first = slowed.clone().next()?;
    let modes = first.checking_modes.join(", ");
    let what = match first.is_debug_build {
        true if modes.is_empty() => "Legion was a debug build".into(),
        true => format!("Legion was a debug build, with {modes} on"),
        false => format!("Legion ran with {modes} on"),
    };
    Some(Finding {
        count: slowed.count() as u64,
        title: "Legion's own checks slow this run".into(),
        message: format!("{what}, which slows the runtime."),
        advice: Some("Judge speed from a release build without such modes.".into()),
        ..Finding::default()
    })
}
