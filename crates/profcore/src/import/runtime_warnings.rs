//! The warnings in a job's output that tell of lost time or of a likely hang.
//!
//! A runtime may warn at every step and on every rank, so a file gives one record for each distinct
//! warning of a node, with a count. Only fixed words, the names of tasks and functions, and source
//! lines are kept. Warnings that say nothing of speed are left out, such as a missing CUDA driver
//! in a job that asked for no GPU, or the default mapper's banner.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::crash::as_printed;
use super::text::{Context, Line, Reader, realm_prefix};
use crate::model::WarningKind::{self, *};
use crate::storage::records::RuntimeWarning;

/// The words that each warning is known by.
const WORDINGS: &[(&str, WarningKind)] = &[
    ("') cannot be satisfied", NoCoreForRuntime),
    ("failed to memoize the trace more than", TraceUnreplayable),
    ("Detected unbounded pool in trace", TraceUnboundedPool),
    ("new replayable templates for trace", TraceRecordedAgain),
    ("deferred unlock skipped - POSSIBLE HANG", LockNotReleased),
    ("gpus requested, but cuInit", NoGpus),
    ("gpus requested, but hipInit", NoGpus),
    ("insufficient memory in NUMA node", NoNumaMemory),
    ("unable to locate a replicable task variant for the top-level", NotReplicated),
    ("is falling back to canonical", NumPyFallback),
    ("falls back to the Bluestein algorithm", SlowFft),
    ("with non-scalable projection region requirement", SerialLaunch),
    ("memory pools are very bad for performance", UnboundedPool),
    ("is unmapping and remapping physical regions", Remapping),
    ("violation of Legion's deferred execution model", BlockingWait),
    ("Generic accessors are very slow", GenericAccessor),
    ("failed setaffinity, which will lead to low performance", UnboundThreads),
    ("Internal runtime performance warning", SlowPath),
    ("Performing copy-across reduction hammer", SlowPath),
];

static FINDER: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
    let words = WORDINGS.iter().map(|row| row.0);
    AhoCorasick::builder().kind(Some(AhoCorasickKind::DFA)).build(words).ok()
});

/// A longer name is the text of two ranks that ran together.
const MAX_NAME: usize = 200;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Warning {
    kind: WarningKind,
    node: Option<u32>,
    /// The trace's number, the thread's name or the function.
    subject: String,
    task: String,
    /// The reason that it gives.
    detail: String,
    source: String,
}

#[derive(Default)]
pub struct RuntimeWarnings {
    counts: BTreeMap<Warning, u64>,
}

/// The name in `text` that follows `start`, up to the nearest of `ends`.
fn between<'a>(text: &'a str, start: &str, ends: &[&str]) -> Option<&'a str> {
    let rest = text.split_once(start)?.1;
    let end = ends.iter().filter_map(|end| rest.find(end)).min()?;
    Some(rest[..end].trim()).filter(|name| name.len() <= MAX_NAME)
}

/// The task that `message` names after the words `start`.
fn task<'a>(message: &'a str, start: &str) -> Option<&'a str> {
    let name = between(message, start, &["(UID", "(ID"])?;
    let name = name.trim_start_matches("Task ").trim_start_matches("task ");
    Some(name.rsplit(" task ").next().unwrap_or(name))
}

/// A warning of Realm's logger, which Legion writes through too.
fn logged(kind: WarningKind, text: &str, at: usize) -> Option<Warning> {
    // One rank's message can start in the middle of another's line.
    let mut logged = realm_prefix::first(text).filter(|first| first.start < at)?;
    while let Some(next) = realm_prefix::first(logged.message) {
        if text.len() - logged.message.len() + next.start > at {
            logged.message = &logged.message[..next.start];
            break;
        }
        logged = next;
    }
    let message = Some(logged.message).filter(|_| logged.level == 4)?;
    let (subject, detail) = match kind {
        NoCoreForRuntime => (Some(between(message, "reservation ('", &["')"])?), None),
        TraceUnreplayable => (
            between(message, "likely that trace ", &[" "]),
            between(message, "following reason: ", &["."]),
        ),
        TraceRecordedAgain => (between(message, "templates for trace ", &[" "]), None),
        _ => (None, None),
    };
    // These are the processors that ask for a core to themselves.
    let runs_tasks = |thread: &str| {
        ["CPU proc", "OMP", "NUMA", "proc set"].iter().any(|name| thread.starts_with(name))
    };
    let task = match kind {
        SerialLaunch => task(message, " issued "),
        TraceUnboundedPool => task(message, " requested to trace "),
        _ => task(message, " task "),
    };
    Some(Warning {
        kind: match kind {
            NoCoreForRuntime if subject.is_some_and(runs_tasks) => NoCoreForProcessor,
            TraceUnreplayable if detail == Some("blocking call") => TraceBlocks,
            other => other,
        },
        node: Some(logged.node),
        subject: subject.unwrap_or_default().into(),
        task: task.unwrap_or_default().into(),
        detail: detail.unwrap_or_default().into(),
        source: String::new(),
    })
}

/// A warning as Python prints it: `/app/a.py:7: RuntimeWarning: cuPyNumeric ...`.
fn from_python(kind: WarningKind, text: &str) -> Option<Warning> {
    let (before, message) = text.split_once(": RuntimeWarning: cu")?;
    // A launcher's label ends in one of these.
    let labels = [": ", ">:", "] "].map(|end| before.rfind(end).map_or(0, |at| at + end.len()));
    let source = &before[labels.into_iter().max().unwrap_or(0)..];
    let subject = match kind {
        NumPyFallback => between(message, "has not implemented ", &[" and is falling"]),
        _ => between(message, "an FFT over ", &[" whose length"]),
    };
    source.rsplit_once(':')?.1.parse::<u32>().ok()?;
    Some(Warning {
        kind,
        node: None,
        subject: subject?.into(),
        task: String::new(),
        detail: String::new(),
        source: source.into(),
    })
}

impl Reader for RuntimeWarnings {
    /// Takes no line, since another rank's error may be in the same one.
    fn offer(&mut self, Line { text, .. }: Line, _: &mut Context) -> bool {
        /// A line is searched from its start for each warning, so this keeps the time linear.
        const MAX_IN_LINE: usize = 16;
        let text = &*as_printed(text);
        for found in FINDER.iter().flat_map(|finder| finder.find_iter(text)).take(MAX_IN_LINE) {
            let warning = match WORDINGS[found.pattern().as_usize()].1 {
                kind @ (NumPyFallback | SlowFft) => from_python(kind, text),
                kind => logged(kind, text, found.start()),
            };
            if let Some(warning) = warning {
                *self.counts.entry(warning).or_default() += 1;
            }
        }
        false
    }

    fn finish(self: Box<Self>, context: &mut Context) {
        if !self.counts.is_empty() {
            context.found("runtime warnings");
        }
        let out = &mut context.out;
        for (Warning { kind, node, subject, task, detail, source }, count) in self.counts {
            let [kind, subject, task, detail, source] =
                [kind.name(), &subject, &task, &detail, &source].map(|text| out.intern(text));
            out.push(RuntimeWarning { kind, node, count, subject, task, detail, source });
            out.records += 1;
        }
    }
}
