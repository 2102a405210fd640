//! What the findings about an ending share: who ended, where, and what else the job printed.

use crate::Profile;
use crate::analysis::ending::Doubt;
use crate::finding::{Confidence, Finding};
use crate::model::{NodeId, words};

/// The subject of a sentence: "The job", "Rank 3 on n7" or "Rank 3 and 2 others".
pub fn subject(profile: &Profile) -> String {
    let verdict = &profile.ending;
    let Some(cause) = &verdict.cause else { return "The job".into() };
    let host = cause.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
    // Realm calls the only process of a job node 0.
    let has_ranks = profile.run.nodes_expected > 1 || !host.is_empty() || verdict.ranks > 1;
    match (cause.rank.filter(|&rank| rank > 0 || has_ranks), verdict.ranks - 1) {
        (None, _) if host.is_empty() => "The job".into(),
        (None, _) => format!("A process{host}"),
        (Some(rank), 0) => format!("Rank {rank}{host}"),
        (Some(rank), more) => {
            format!("Rank {rank} and {}", words::count(more as u64, "other", "others"))
        }
    }
}

/// The line at which the job ended.
pub fn source(profile: &Profile) -> Option<&str> {
    Some(&profile.run.strings[profile.ending.place.as_ref()?.origin.source])
}

/// A sentence on the line that the last sample found, with a space before it.
pub fn last_seen(profile: &Profile) -> String {
    source(profile).map(|line| format!(" The program was at {line}.")).unwrap_or_default()
}

/// The same for a summary, which has that line above it.
pub fn last_seen_here(profile: &Profile) -> &'static str {
    source(profile).map_or("", |_| " The program was on this line.")
}

/// An error's own words, as the end of a sentence.
pub fn quoted(words: &str) -> String {
    format!("\"{}\".", words.trim_end_matches('.'))
}

/// A sentence on an error that came before the end, with a space before it.
pub fn other_error(profile: &Profile) -> String {
    let Some(error) = &profile.ending.other_error else { return String::new() };
    let who =
        error.rank.filter(|&rank| rank > 0).map_or("it".into(), |rank| format!("rank {rank}"));
    let at = error
        .origin
        .map(|origin| format!(", from {}", &profile.run.strings[origin.source]))
        .unwrap_or_default();
    format!(
        " The last error that {who} printed{at}: {}",
        quoted(error.words.as_deref().unwrap_or_default())
    )
}

/// What a rule says of an ending. Each field but the title is whole sentences.
pub struct Account {
    pub title: String,
    /// The message without what the title and the line say. It may be empty.
    pub summary: String,
    pub message: String,
    pub advice: String,
}

/// The finding with this account, and all that the verdict adds to it.
pub fn finding(profile: &Profile, Account { title, summary, message, advice }: Account) -> Finding {
    let verdict = &profile.ending;
    let doubt = match verdict.doubt {
        Some(Doubt::MayBeCaught) => {
            " No file gives the job's exit code, so the program may have caught it."
        }
        Some(Doubt::ExitedWithZero) => " The job's script went on, and exited with 0.",
        None => "",
    };
    let is_sure = verdict.doubt.is_none() && verdict.cause.is_some();
    Finding {
        node: verdict.cause.as_ref().and_then(|cause| cause.rank).map(NodeId),
        count: verdict.ranks as u64,
        source: source(profile).map(str::to_owned),
        stack: verdict
            .place
            .iter()
            .flat_map(|place| profile.run.stack_names(place.origin.stack))
            .collect(),
        task: verdict.cause.as_ref().and_then(|cause| cause.task.clone()),
        confidence: Some(if is_sure { Confidence::High } else { Confidence::Medium }),
        title,
        summary: Some(format!("{summary}{doubt}{}", other_error(profile)).trim_start().into()),
        message: format!("{message}{doubt}{}", other_error(profile)),
        advice: Some(advice),
        ..Finding::default()
    }
}
