//! The table of threads.

use super::ThreadGroup;
use crate::Profile;
use crate::analysis::TableKind;
use crate::model::{Activity, Sym, words};
use crate::table::{Built, Table};

pub const THREADS: TableKind = TableKind::whole(
    "threads",
    "The threads that had the same stack at a recording's last look, the likeliest cause of a hang first.",
    threads,
);

fn threads(profile: &Profile) -> Built {
    let (strings, threads) = (&profile.run.strings, &profile.threads);
    let text = |text: Option<Sym>| text.map(|text| &strings[text]);
    let has_processes = threads.has_processes();
    Table::<&ThreadGroup>::new()
        .column("name", "Who they are, in words", |group| group.label(has_processes, strings))
        .column("ranks", "Their ranks, as in `0-2, 4`; null without a launcher", |group| {
            (!group.ranks.is_empty()).then(|| words::all_node_ranges(&group.ranks))
        })
        .column("processes", "How many processes they are in", |group| group.processes)
        .column("threads", "How many there are", |group| group.threads)
        .column("host", "The host of the first, for a debugger", |group| text(group.host))
        .column("pid", "The process of the first", |group| group.first.pid)
        .column("program", "That process's name", |group| text(group.first.program))
        .column(
            "is_own",
            "False for idle threads of libraries, and for shells and launchers",
            |group| group.is_telling(),
        )
        .column(
            "activity",
            "`working`, or [what they wait for](../hangs.md#what-a-thread-waits-for)",
            |group| group.first.activity.name(),
        )
        .column("doing", "The same in words", |group| group.doing())
        .column("call", "The library's function that they wait in", |group| text(group.first.call))
        .column("waited_ns", "At least how long all of them have made no progress", |group| {
            (!matches!(group.first.activity, Activity::Working | Activity::Launcher))
                .then_some(group.unchanged)
        })
        .column("cpu_share", "The share of a core that each uses, on average", |group| {
            group.cpu_share
        })
        .column("task", "The task that they run", |group| text(group.first.task))
        .column("function", "The innermost function of the program's own", |group| {
            text(group.first.function)
        })
        .column("source", "The innermost line of the program's own", |group| {
            text(group.origin().map(|origin| origin.source))
        })
        .column("provenance", "The same with its whole path", |group| {
            text(group.origin().map(|origin| origin.provenance))
        })
        .column("stack", "All frames, with those of libraries, outermost first", |group| {
            Vec::from_iter(text(group.first.stack).unwrap_or_default().lines().map(String::from))
        })
        .build(&threads.groups)
}
