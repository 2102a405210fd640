//! Legion's numbered enumerations. A number that we have never seen survives, and prints as such.

use serde::{Deserialize, Serialize};
use std::borrow::Cow;

use super::named;

macro_rules! numbered {
    ($(#[$doc:meta])* $name:ident, [$($label:literal),* $(,)?]) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u32);

        impl $name {
            /// The name used in tables.
            pub fn name(self) -> Cow<'static, str> {
                match [$($label),*].get(self.0 as usize) {
                    Some(name) => Cow::Borrowed(*name),
                    None => Cow::Owned(format!("kind_{}", self.0)),
                }
            }
        }
    };
}

numbered!(
    /// The kind of a processor. Kind 0 is the processor that Legion invents for outside threads.
    ProcKind,
    ["external", "gpu", "cpu", "utility", "io", "group", "set", "openmp", "python"]
);

numbered!(
    /// The kind of a memory.
    MemKind,
    [
        "none", "global", "system", "registered", "socket", "zero_copy", "framebuffer", "disk",
        "hdf5", "file", "l3", "l2", "l1", "gpu_managed", "gpu_dynamic",
    ]
);

numbered!(
    /// The collective that a copy or fill is part of.
    Collective,
    [
        "none", "fill", "broadcast", "reduction", "butterfly_all_reduce", "hourglass_all_reduce",
        "point_to_point", "reduce_cast", "hammer_reduction",
    ]
);

numbered!(
    /// What a dependent partitioning operation computes.
    PartitionOp,
    [
        "union", "unions", "union_reduction", "intersection", "intersections",
        "intersection_reduction", "difference", "differences", "equal", "by_field", "image",
        "image_range", "preimage", "preimage_range", "association", "weights",
    ]
);

impl ProcKind {
    /// Legion's stand-in for threads outside it.
    pub const EXTERNAL: Self = Self(0);
    /// A GPU, which has a host side and a device side.
    pub const GPU: Self = Self(1);
    /// One core.
    pub const CPU: Self = Self(2);
    /// A core that runs the runtime's own tasks.
    pub const UTILITY: Self = Self(3);
    /// A pool of threads whose tasks may block, and so overlap.
    pub const IO: Self = Self(4);
    /// Several cores that run one task together.
    pub const OPENMP: Self = Self(7);
    /// A Python interpreter.
    pub const PYTHON: Self = Self(8);
}

impl MemKind {
    /// The host's memory.
    pub const SYSTEM: Self = Self(2);
    /// The memory of one NUMA domain.
    pub const SOCKET: Self = Self(4);
    /// Host memory that GPUs can reach.
    pub const ZERO_COPY: Self = Self(5);
    /// A GPU's own memory.
    pub const FRAMEBUFFER: Self = Self(6);
    /// GPU memory that is taken from the driver on demand; its declared capacity is only a limit.
    pub const GPU_DYNAMIC: Self = Self(14);
}

named! {
    /// The kind of a memory that only a text log describes.
    TextKind {
        /// What RMM has handed out on one device.
        Rmm = "rmm",
        /// All that is in use on one GPU.
        Gpu = "gpu",
        /// One process's part of that.
        GpuProcess = "gpu_process",
        /// A process's resident set.
        Resident = "resident",
        /// A process's address space.
        Virtual = "virtual",
        /// All that is in use on one host.
        Host = "host",
        /// The named shared memory that a recorded job has made on one host.
        Shared = "shared",
        /// All of a recorded job's memory on one host. No stored row has this kind.
        Job = "job",
        /// The arrays that a Legate program holds, by its own log. No stored row has this kind.
        Arrays = "arrays",
    }
}
