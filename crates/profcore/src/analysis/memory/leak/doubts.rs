//! What can speak against a sure leak, the strongest first.
//!
//! Each doubt has the gravest verdict and the highest confidence that it leaves, what it means, and
//! the advice if it decides that. `{line}` is the line that reads or trims the memory, and `{size}`
//! what a container holds at its bound.

use super::Verdict;
use crate::finding::Confidence;

macro_rules! doubts {
    ($($name:ident: $verdict:ident, $most:ident, $meaning:literal $(=> $advice:expr)?;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum Doubt { $($name,)* }

        impl Doubt {
            pub(super) fn limits(self) -> (Verdict, Confidence) {
                match self { $(Self::$name => (Verdict::$verdict, Confidence::$most),)* }
            }

            pub fn meaning_and_advice(self) -> (&'static str, Option<&'static str>) {
                match self { $(Self::$name => ($meaning, None $(.or(Some($advice)))?),)* }
            }
        }
    };
}

const RUN_LONGER: &str = "Run more iterations, and see whether it goes on.";
const KEEP_FEWER: &str = "If the loop may get longer, keep fewer of its results, reduce them as you go, or write them out.";

doubts! {
    Cache: Cache, High, "That is Legate's cache, and no leak: it keeps a dropped array until the same shape is wanted or the memory is full."
        => "Nothing needs doing; with fewer different shapes, Legate would reuse more.";
    InferredCache: Cache, Medium, "That is probably Legate's cache, which keeps a dropped array until the same shape is wanted or the memory is full. The profile shows how many arrays were dropped but not which, so it cannot rule out a leak."
        => "To be sure, check that no list or dict keeps an array from each step. `profview record` keeps the log in which Legate names each dropped array.";
    Bounded: Growth, Low, "That is no leak, but at its bound it will hold about {size}.";
    Limited: Growth, Low, "{line} should keep it in bounds, but has not stopped it yet."
        => "Check that it fits in memory at that bound, and that this line does enforce it.";
    PoolCache: Growth, Low, "That is no leak: CuPy's or PyTorch's pool keeps freed memory for reuse, and what it has in use does not grow."
        => "If another library needs the room, call CuPy's `free_all_blocks()` or `torch.cuda.empty_cache()`.";
    OtherJobs: Growth, Low, "None of the job's own processes grows there, so another job fills it."
        => "Look with `nvidia-smi` for what else runs on that GPU.";
    LegionsOwn: Growth, Low, "That may be only Legion's pools, whose pages count once they are used, and its profiler's records."
        => "To tell them apart, let the job finish its profile: run fewer iterations, or end a Legate program with `--duration`.";
    ShortLived: Growth, Low, "The process lives far shorter than others do, so it may only have been starting up." => RUN_LONGER;
    StartUp: Growth, Low, "The process may only have been loading its libraries or compiling." => RUN_LONGER;
    NewThreads: Growth, Low, "It keeps starting threads meanwhile, as a pool does until it is full."
        => "Check that the number of threads has a bound, and that each one ends or is used again.";
    FillsBlock: Growth, Low, "It only fills memory that it had allocated before, such as a large output array or an allocator's pool."
        => "Check that the whole block fits in memory. If the program has no such block, run more iterations, and see whether it goes on.";
    MappedFile: Growth, Low, "That is the pages of mapped files, which the kernel drops when memory is short." => "Nothing needs doing.";
    OneArray: History, Medium, "A larger one replaces it again and again."
        => "Allocate the whole array once and write into its slices, or keep only the part that you need.";
    InCall: History, Medium, "That function of a library collects them while it runs, probably as its result."
        => "If the call may get longer, ask it for fewer results, as `t_eval` does for `solve_ivp`, or split it into shorter calls.";
    ReadLater: History, Medium, "{line} reads it later, so it may be meant, as a history is." => KEEP_FEWER;
    ReadThroughNumpy: History, Medium, "The program later reads about as many arrays through NumPy, so it may be meant, as a history is." => KEEP_FEWER;
    UsedAgain: History, Medium, "The process later uses most of its older memory again, so it may be meant, as a history is." => KEEP_FEWER;
    Collected: History, Medium, "One expression collects them, so they are its loop's results." => KEEP_FEWER;
    DroppedLater: History, Medium, "It is dropped later, but a longer loop needs more memory." => KEEP_FEWER;
    MaybeCached: Growth, Low, "The log cannot tell whether the program holds it, or has dropped it and Legate keeps it for reuse."
        => "Check whether a list, dict, closure or object keeps what this line writes. A recording with Legate 25.03 or later names each drop.";
    LoopEnds: History, Medium, "Nothing reads it again, but it stops growing well before the run ends." => KEEP_FEWER;
    TooShort: Growth, Low, "It does not grow for long enough, or steadily enough, to call a leak." => RUN_LONGER;

    Trimmed: Leak, Low, "{line} takes items out, and may yet keep it in bounds.";
    GuessedLine: Leak, Low, "The line is where the program most likely was when they were made, and may be one next to it.";
    GuessedDrops: Leak, Low, "The profile shows how many arrays were dropped, but not which, so the line may be another of that loop. Legate's own log, which `profview record` keeps, would tell.";
    UnknownUses: Leak, Low, "The log lacks their uses, so it may be meant, as a history or a cache is.";
    AnyMpiCall: Leak, Low, "MPI takes in messages during any call, so the cause may be elsewhere."
        => "Look for messages that no rank receives, and for a rank that sends faster than the other receives.";
    InRuntime: Leak, Low, "A runtime or a compiler allocates it, and may free it later.";
    ManyThreads: Leak, Medium, "Threads start and do not end, and each keeps its variables."
        => "Find where the loop starts them. End each and join it, or start one pool before the loop.";
    GuessedVariable: Leak, Low, "The size of these objects is not recorded. They are named because their number grows, and no other variable does.";
    Unsized: Leak, Medium, "Their own size is not recorded, so that figure is what the memory gained with them.";
    NoReads: Leak, Medium, "No reads are known, so it may be meant, as a history or a cache is.";
    MapperMayKeep: Leak, Medium, "The log does not show whether the application or its mapper keeps them.";
    // These need no words: it has few rises or slows down, and a drop, a read or a step is inferred.
    Irregular: Leak, Medium, "";
    Inferred: Leak, Medium, "";
}
