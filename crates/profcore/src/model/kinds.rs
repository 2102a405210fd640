//! Legion's numbered enumerations. A number that we have never seen survives, and prints as such.

use std::borrow::Cow;

macro_rules! numbered {
    ($(#[$doc:meta])* $name:ident, [$($label:literal),* $(,)?]) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
    /// A GPU, which has a host side and a device side.
    pub const GPU: Self = Self(1);
}

impl MemKind {
    /// GPU memory that is taken from the driver on demand; its declared capacity is only a limit.
    pub const GPU_DYNAMIC: Self = Self(14);
}
