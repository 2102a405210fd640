//! The warnings of Legion, Realm and cuPyNumeric that tell of lost time or of a likely hang.

use super::named;

named! {
    /// What a runtime warns of.
    WarningKind {
        /// Realm found no core of its own for a processor that runs tasks.
        NoCoreForProcessor = "no_core_for_processor",
        /// Those processors took every core, and left none for Realm's other threads.
        NoCoreForRuntime = "no_core_for_runtime",
        /// A trace cannot be replayed, because the task waits inside it.
        TraceBlocks = "trace_blocks",
        /// The same for another reason, which is the warning's detail.
        TraceUnreplayable = "trace_unreplayable",
        /// A task in a trace has an unbounded pool.
        TraceUnboundedPool = "trace_unbounded_pool",
        /// A trace is recorded again and again, because no recording fits the next turn.
        TraceRecordedAgain = "trace_recorded_again",
        /// A lock was not released, because the operation that held it failed.
        LockNotReleased = "lock_not_released",
        /// GPUs were asked for, and their driver did not start.
        NoGpus = "no_gpus",
        /// A NUMA domain has less memory than was asked for, so Realm takes none there.
        NoNumaMemory = "no_numa_memory",
        /// The top-level task of a job on several nodes runs on one.
        NotReplicated = "not_replicated",
        /// cuPyNumeric passes a call on to NumPy.
        NumPyFallback = "numpy_fallback",
        /// An FFT has a length with a large prime factor.
        SlowFft = "slow_fft",
        /// All points of an index launch write one region.
        SerialLaunch = "serial_launch",
        /// A task's pool has no bound.
        UnboundedPool = "unbounded_pool",
        /// Legion unmaps and maps a task's regions around a launch.
        Remapping = "remapping",
        /// A task that launches others waits for a future or a region.
        BlockingWait = "blocking_wait",
        /// A task uses a generic accessor.
        GenericAccessor = "generic_accessor",
        /// The threads of an OpenMP processor could not be bound to their cores.
        UnboundThreads = "unbound_threads",
        /// Legion takes a slow path, which it asks users to report.
        SlowPath = "slow_path",
    }
}
