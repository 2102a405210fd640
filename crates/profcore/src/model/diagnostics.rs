//! Warnings about the input. Each kind is one diagnostic with a count, however often it occurs.

use serde::{Deserialize, Serialize};

use super::named;
use std::fmt::Display;

named! {
    /// How much a diagnostic matters.
    Severity {
        /// Some result is partial or doubtful.
        Warning = "warning",
        /// The results hold.
        Info = "info",
    }
}

macro_rules! codes {
    ($($variant:ident $name:literal $severity:ident $advice:literal)*) => {
        named! {
            /// A kind of diagnostic. The names are stable, and the order is the order of a report.
            Code { $(#[doc = $advice] $variant = $name,)* }
        }

        impl Code {
            /// How much it matters.
            pub fn severity(self) -> Severity {
                match self { $(Self::$variant => Severity::$severity,)* }
            }

            /// What it does to the results, and what the user can do.
            pub fn advice(self) -> &'static str {
                match self { $(Self::$variant => $advice,)* }
            }
        }
    };
}

codes! {
    EvidenceLost "evidence_lost" Warning
    "The report rests on the rest of the recording."
    StartupOnly "startup_only" Warning
    "The figures have no tasks, copies or instances from there."
    UnfinishedRun "unfinished_run" Warning
    "The figures lack the top-level task and the last records."
    JobDied "job_died" Warning
    "The first finding says how the job ended."
    LiveInstances "live_instances" Warning
    "The peaks of Legion's memories lack those bytes."
    TruncatedFile "truncated_file" Warning
    "The figures lack what came after that."
    EmptyFile "empty_file" Warning
    "A compressed log stays empty when its process crashes or is killed, and that node is left out \
     of every figure. Look in the job's error output."
    ZeroedFile "zeroed_file" Warning
    "The node died before its file system wrote the data, and it is left out of every figure. \
     Look in the job's error output."
    UnreadableFile "unreadable_file" Warning
    "It is left out of every figure. Check the path and its permissions, or copy the file again."
    LimitExceeded "limit_exceeded" Warning
    "Real logs stay far below this limit, so the file is probably damaged, and nothing past that \
     point is in the figures. Copy the file again."
    MissingNodes "missing_nodes" Warning
    "The figures cover the loaded nodes alone, capacities and processor counts included. Pass \
     every node's log to see the whole run."
    UnknownNodes "unknown_nodes" Warning
    "The figures cover the other chosen nodes alone. Nodes count from 0; check `--nodes`."
    MisplacedIds "misplaced_ids" Warning
    "Processors and memories are told apart by their ids, so those of several nodes may count as \
     one, and their peaks and utilization are then wrong. Open one node's file at a time."
    StoredTrim "stored_trim" Warning
    "Figures, findings and gates cover that part alone. The folder holds every record: give those \
     flags yourself, with wider values to see more."
    MixedRuns "mixed_runs" Warning
    "If these files are from different runs, the joined figures are meaningless; hosts whose clocks \
     disagree change none. Check the files' dates."
    SeparateRuntimes "separate_runtimes" Info
    "Their times are put on one axis by the hosts' clocks. If they are unrelated runs that went on at \
     the same time, pass one at a time."
    ForeignFile "foreign_file" Warning
    "It changes no figure. Leave it out, or rerun with `-lg:prof 1 -lg:prof_logfile prof_%.gz` \
     for a binary profile."
    DuplicateFile "duplicate_file" Warning
    "The content is counted once. Narrow the list of files."
    OverCapacity "over_capacity" Warning
    "The true bytes are shown, never clamped. Attached buffers and views of futures count without \
     taking space, and Realm stamps a waiting allocation just before the free that it waits for; \
     look at the instances alive at the peak."
    UnresolvedCopy "unresolved_copy" Warning
    "They stay on their channels with all their bytes; only the link to the instance, and that \
     instance's share of its memory, is missing. `run.copy_fields` shows which end."
    UnresolvedFill "unresolved_fill" Warning
    "They stay on their channels with all their bytes; only the link to the instance is missing. \
     `run.fill_fields` shows which."
    UnresolvedUse "unresolved_use" Warning
    "The tasks are kept, but the size of those instances is in no figure. Pass every node's log \
     if some are left out."
    UndescribedMemory "undescribed_memory" Warning
    "Kind and capacity are unknown, so there are bytes but no utilization. Another node's log may \
     describe them."
    UndescribedProcessor "undescribed_processor" Warning
    "Their work is kept under the kind `unknown`. Another node's log may describe them."
    ConflictingDescription "conflicting_description" Warning
    "The larger capacity and kind number are used. Check that the files are from one run."
    DisorderedTimes "disordered_times" Warning
    "They are kept, with their times moved into order so that no duration is negative. Filter a \
     table on `repaired` to see them."
    StrayWait "stray_wait" Warning
    "Only the part inside the task counts as waiting. Filter `run.waits` on `repaired` to see them."
    CallAcrossWait "call_across_wait" Warning
    "They are kept, and the shared time counts as waiting. Filter `run.calls` on `repaired` to see \
     them."
    ImplausibleSize "implausible_size" Warning
    "The file is probably damaged. They are counted as logged, and sums stop at 2^63 - 1 bytes; \
     copy the file again."
    OrphanRecord "orphan_record" Warning
    "They stay in their tables without an owner, and count in no total. This is usual in the log \
     of a crashed run; otherwise copy the file again."
    SkippedLine "skipped_line" Warning
    "Such lines are in no figure, and every other line is. A spreadsheet may have rewritten the \
     values; pass the file as its tool wrote it."
    MissingFree "missing_free" Warning
    "The earlier allocation counts as freed at that moment. The log has lost rows, or several \
     processes wrote to it; give each its own file."
    AssumedColumns "assumed_columns" Warning
    "If that reading is wrong, so are the figures. `--columns` names the columns."
    UnalignedSamples "unaligned_samples" Warning
    "They start at time 0 instead, so their figures hold but their moments do not compare with \
     the other logs'. Pass `--timezone` if they were taken in another zone than this machine's."
    UnusedLegateLog "unused_legate_log" Warning
    "It is left out, and the verdicts rest on the other files. Pass one whole `legate_N.log` for each \
     node, from the same run as the profile."
    NoValues "no_values" Warning
    "Nothing is known of them, so a leak there would not show. Check that the tool may see their \
     memory use."
    PlainOutput "plain_output" Info
    "It changes no figure. If the job failed, read its last lines yourself."
    UnreadOutput "unread_output" Info
    "If that is this job's, pass its folder too, or an error in it will be missed."
    UnseenThreads "unseen_threads" Info
    "A hang may therefore have been missed."
    RepeatedUsage "repeated_usage" Info
    "Each counts once, and nothing needs doing. Legate 26.06 repeats them under \
     `-lg:prof_footprint`."
    UnmatchedFree "unmatched_free" Info
    "Logging began after those allocations, so live bytes leave them out. Start logging earlier to \
     see them."
    NoClock "no_clock" Info
    "Their times count samples, and their rates are per sample. Pass `--interval SECONDS`, or print \
     `date` in the loop."
    UnknownRecord "unknown_record" Info
    "They count in `records` and are otherwise skipped. A newer profview may use them."
    SkippedNodes "skipped_nodes" Info
    "The figures cover the chosen nodes alone. Drop the choice of nodes to see the whole run."
    SharedInstanceUid "shared_instance_uid" Info
    "Legion did this to futures in 2023. All are kept, and a copy links to the one that was alive \
     in its memory; join on `id`, not `uid`."
    GpuTimes "gpu_times" Info
    "A task that launched no kernel has no device interval, and a reversed one has length 0. Host \
     times are unaffected, and nothing needs doing."
    LateChild "late_child" Info
    "Both are kept as logged and no total changes. Read the creator of such an item with care."
    ClockSkew "clock_skew" Info
    "Each node has its own clock, and they drift apart. Figures of one node hold; to compare two \
     nodes' times, pass `--align-clocks`."
}

/// Something that is wrong or unusual in the input, with its evidence.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    /// What kind it is.
    pub code: Code,
    /// How often it occurs.
    pub count: u64,
    /// The first file that shows it.
    pub file: Option<String>,
    /// Where in that file's uncompressed bytes, for damage to the file itself.
    pub offset: Option<u64>,
    /// A few of the ids or files concerned.
    pub examples: Vec<String>,
    /// What was found, what it does to the results, and what the user can do.
    pub message: String,
}

/// Counts occurrences on the way to a [`Diagnostic`], and keeps the first few as examples.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub count: u64,
    pub file: Option<String>,
    pub offset: Option<u64>,
    pub examples: Vec<String>,
}

impl Tally {
    const EXAMPLES: usize = 3;

    pub fn add(&mut self, file: Option<&str>, example: impl Display) {
        self.add_many(1, file, example);
    }

    pub fn add_many(&mut self, count: u64, file: Option<&str>, example: impl Display) {
        if self.count == 0 {
            self.file = file.map(str::to_owned);
        }
        self.count += count;
        if self.examples.len() < Self::EXAMPLES {
            self.example(example.to_string());
        }
    }

    fn example(&mut self, example: String) {
        if self.examples.len() < Self::EXAMPLES && !self.examples.contains(&example) {
            self.examples.push(example);
        }
    }

    pub fn merge(&mut self, other: Self) {
        if self.count == 0 {
            (self.file, self.offset) = (other.file, other.offset);
        }
        self.count += other.count;
        other.examples.into_iter().for_each(|example| self.example(example));
    }

    /// The diagnostic, if anything was counted. `found` turns the count into its first sentence.
    pub fn report(self, code: Code, found: impl FnOnce(u64) -> String) -> Option<Diagnostic> {
        let Self { count, file, offset, examples } = self;
        (count > 0).then(|| {
            let message = format!("{}. {}", found(count), code.advice());
            Diagnostic { code, count, file, offset, examples, message }
        })
    }
}
