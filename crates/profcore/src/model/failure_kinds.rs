//! Who reports that memory ran out, and what the report itself says of the cause.

use super::named;

named! {
    /// Who reports a failure.
    Reporter {
        /// Legate's mapper from 24.11, which goes on to list what holds the memory.
        Legate = "legate",
        /// Legate's message on standard error as it aborts, which has no sizes.
        LegateAbort = "legate_abort",
        /// A mapper that lists nothing: the default one, FlexFlow's, or Legate's until 24.06.
        Mapper = "mapper",
        /// Legion itself, of a task's pool, a buffer or a future.
        Legion = "legion",
        /// Realm, as it takes its pools at start-up.
        Realm = "realm",
        /// CUDA or HIP, or one of their libraries.
        Cuda = "cuda",
        /// CuPy's pool.
        CuPy = "cupy",
        /// PyTorch's allocator.
        PyTorch = "pytorch",
        /// An exception of RMM's, or its debug log.
        Rmm = "rmm",
        /// RMM's allocation log. The program may go on.
        RmmLog = "rmm_log",
        /// Python, NumPy, C++, Fortran or a library, when the host gives no more.
        Host = "host",
        /// The kernel or the batch system, which killed the job.
        Killer = "killer",
    }
}

named! {
    /// What a report says of its cause.
    ReportedCause {
        /// The memory has too few free bytes.
        Full = "full",
        /// It has enough, but not in one piece.
        Fragmented = "fragmented",
        /// The task's own pool has too few.
        BoundTooLow = "bound_too_low",
        /// That pool has enough, but not in one piece.
        PoolFragmented = "pool_fragmented",
        /// The task reserved no pool in that memory.
        NoPool = "no_pool",
        /// Legion's eager pool, a fixed share of the memory until 25.01, is full.
        EagerFull = "eager_full",
        /// The capacity that it gives includes the eager pool, which arrays cannot use.
        EagerIncluded = "eager_included",
        /// A limit was reached: one that the program set on its own pool, or the job's.
        Limit = "limit",
        /// The job's limit on virtual memory or swap was reached.
        VirtualLimit = "virtual_limit",
        /// A copy needs more than Realm's intermediate buffers have.
        CopyBuffers = "copy_buffers",
    }
}

/// Where memory ran out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// In one of Legion's memories.
    Legion,
    /// On a GPU, outside those.
    Gpu,
    /// On the host, outside those.
    Host,
}

impl Reporter {
    /// Where the memory that it reports on lies.
    pub fn side(self) -> Side {
        match self {
            Self::Legate | Self::LegateAbort | Self::Mapper | Self::Legion | Self::Realm => {
                Side::Legion
            }
            Self::Cuda | Self::CuPy | Self::PyTorch | Self::Rmm | Self::RmmLog => Side::Gpu,
            Self::Host | Self::Killer => Side::Host,
        }
    }
}

named! {
    /// Whose wording a report is in, where that decides the figures or the advice.
    #[allow(missing_docs, reason = "each is its name")]
    Software {
        Other = "other",
        DefaultMapper = "default_mapper",
        Gasnet = "gasnet",
        Julia = "julia",
        Amrex = "amrex",
        Xla = "xla",
        TensorFlow = "tensorflow",
        Kokkos = "kokkos",
        Petsc = "petsc",
        Fortran = "fortran",
        Kernel = "kernel",
        Slurm = "slurm",
        Pbs = "pbs",
        Lsf = "lsf",
        Flux = "flux",
        Kubernetes = "kubernetes",
        Docker = "docker",
    }
}

impl Software {
    /// Whether it takes most of a GPU as it starts, so that samples of the GPU show no leak in it.
    pub fn reserves_gpu(self) -> bool {
        matches!(self, Self::Amrex | Self::Xla | Self::TensorFlow)
    }
}
