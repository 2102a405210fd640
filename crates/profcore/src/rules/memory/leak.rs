use super::growth_findings::findings;
use crate::analysis::memory::leak::{self, Growth};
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
    /// ## How it is judged
    /// Whatever holds memory has a floor: what it holds from each moment on. For the arrays of a line,
    /// that is those which have outlived every array that the line dropped. A process, a GPU, a Python
    /// variable and, with `--heap`, a line's `malloc` and `new` each have one from their samples,
    /// without start-up and the exit. A floor that rises again and again to the end is a leak, unless
    /// a reason under `growth` applies. Single jumps do not count, and growth that slows faster than a
    /// square root does is a filling cache. Arrays of which only a slice is read later are a leak too.
    ///
    /// A variable or a line with a good share of its process's leak is blamed in the process's place.
    /// One variable or line on many ranks is one finding, at the fastest rate.
    ///
    /// Confidence is high if the growth is steady, and the profile or the program's source proves that
    /// nothing reads the memory again. Without one of those it is medium, and without both low. It is
    /// also low if the line or the variable is a guess, or if a line takes items out of the variable.
    ///
    /// ## Limits
    /// - A profile covers only Legion's memories, and shows no reads through NumPy. A history that is
    ///   kept on purpose can look like a leak there, and so can a bounded queue that never fills.
    /// - On several ranks Legate logs drops late and in batches, so which array was dropped can be a
    ///   guess. Legate's own log settles that. Plain Legion, and Legate before 25.03, log no drops.
    /// - Without a finished profile the arrays come from Legate's own log, which has no reads, and no
    ///   size for an array that a task sizes, such as `a[mask]`. A recording finds those by variable.
    /// - In samples, a leak is missed if it slows as a cache does or takes under 20% of the run. In a
    ///   recording, it is `growth` while it fills memory that its allocator had reserved.
    /// - In samples, these can pass for a leak: a cache that is far from full, a pool that slowly fills
    ///   a GPU, and results that pile up outside Python's variables and are used only at the end, as a
    ///   database or a C++ container does, unless `--heap` sees them read. Outside a recording on
    ///   Linux, so can imports, a compiler, a mapped file and an array that fills slowly.
    code: "leak",
    title: "Leak",
    severity: Severity::Error,
    parameters: leak::ALL_PARAMETERS,
    highlight: Highlight::INSTANCES,
    check: Check::Run(|profile, _| findings(profile, Growth::is_leak)),
}
