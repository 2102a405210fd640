use super::growth_findings::{self, findings};
use super::heap_findings;
use crate::analysis::memory::leak::{
    self, Growth, heap, legate_log, processes, retained, text_logs, trend, variables,
};
use crate::rules::{Check, Highlight, Severity, rule};

rule! {
    /// What the program holds grows with its steps to the end of the work, and no later work needs
    /// it.
    ///
    /// ## Why it matters
    /// A longer run fills the memory and dies, often hours in. The finding gives the growth in each
    /// step, and for a memory of fixed size the step at which it is full.
    ///
    /// ## Example
    /// ```python
    /// for _ in range(20):
    ///     state = state * 0.99
    ///     history.append(state)
    /// ```
    ///
    /// ## Fix
    /// Keep only what you need. A recording of Python names the `variable` that keeps the arrays,
    /// and its `source` is the line that fills that.
    /// ```python
    /// for _ in range(20):
    ///     state = state * 0.99
    /// ```
    ///
    /// ## In a profile
    /// Arrays belong to the line that last wrote them, or to the task where there are no lines. An
    /// array is retained once it has outlived every array that its line dropped, so a queue or a
    /// bounded cache retains next to nothing. A line leaks if it retains more in step after step, and
    /// none of the reasons under `growth` applies. Arrays of which only a small slice is read later
    /// are a leak too. One line on many nodes is one finding, at the fastest rate.
    ///
    /// Confidence is high for steady growth through most of the steps, if the logs prove that the
    /// program holds the arrays. It is at most medium outside the steps, for plain Legion, for part
    /// of a run, and for Legate's own log alone. It is low if the drops fit other arrays as well,
    /// and for instances with no known use or of an incomplete run.
    ///
    /// ## In a job that was killed, has crashed or still runs
    /// The arrays come from Legate's own log, and belong to the line that first wrote them, which the
    /// unfinished profile tells. If that has no launches, the line is guessed from the samples of
    /// `profview record`, and confidence is low.
    ///
    /// ## In a recording of Python
    /// The arrays of a line belong to the variable that holds most of them, and one variable is one
    /// finding. Outside Legion, each variable's own size is judged as samples are, and so is what a
    /// GPU pool has in use. Confidence is high if no line of the program reads more of the variable
    /// than its length or one item, and low if a line takes items out.
    ///
    /// ## In samples and RMM's log
    /// These show no uses, so only the shape of the curve is judged, and confidence is never high.
    /// Idle time and the exit are cut off, and brief spikes are smoothed. After the first quarter,
    /// which may be warm-up, both the most held so far and the least held from then on must keep
    /// rising. Growth that slows steadily, and faster than a square root does, is a filling cache, and
    /// gets the verdict `plateau`. Confidence is low for few steps or a falling rate.
    ///
    /// For a recorded process, imports, first calls, mapped files, a block that it had allocated before
    /// and what Legion itself adds do not count. A recording also shows leaks of address space, of
    /// shared memory and of whole processes.
    ///
    /// ## In a recording with `--heap`
    /// Each line of the program's has its own curve, of the bytes that it got from `malloc` or `new`
    /// and has not freed, and that curve is judged in the same way. A container that doubles, a
    /// runtime, and code with no lines are blamed only for a leak of the whole process. A process has
    /// no finding of its own if its lines account for most of its growth.
    ///
    /// ## Limits
    /// - A profile covers only Legion's memories. Python's objects, MPI and other libraries show only
    ///   in samples.
    /// - Reads through NumPy are invisible, so a history that is kept on purpose can look like a leak.
    ///   So can inputs that are used once and kept, and a bounded queue that never fills.
    /// - On several ranks Legate logs drops late and in batches, so which array was dropped can be a
    ///   guess. Legate's own log settles that. Plain Legion, and Legate before 25.03, log no drops.
    /// - Legate's log has no reads. So without a finished profile, arrays that the program was going
    ///   to read, or a short list of the best results so far, can pass for a leak.
    /// - Legate's log has no size for an array that a task sizes, such as `a[mask]`. Without a
    ///   finished profile, a leak of such arrays shows only in the samples of the process.
    /// - In samples, a leak is missed if its rate falls as fast as a cache's. In a recording, it is
    ///   `growth` while it fills memory that its allocator had reserved.
    /// - In samples, these can pass for a leak: a cache that starts late or is far from full, a pool
    ///   that slowly fills a GPU, a long making of results, and noise that happens to rise. Outside a
    ///   recording on Linux, so can imports, a compiler, a mapped file and an array that fills slowly.
    code: "leak",
    title: "Leak",
    severity: Severity::Error,
    parameters: &[
        leak::parameters,
        retained::parameters,
        legate_log::parameters,
        trend::parameters,
        text_logs::parameters,
        processes::parameters,
        heap::parameters,
        variables::parameters,
        growth_findings::parameters,
    ],
    highlight: Highlight::INSTANCES,
    check: Check::Run(|profile, _| {
        let mut found = findings(profile, Growth::is_leak);
        for line in heap_findings::findings(profile).into_iter().rev() {
            found.insert(found.iter().take_while(|it| it.bytes > line.bytes).count(), line);
        }
        found
    }),
}
