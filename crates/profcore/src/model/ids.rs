//! Identifiers. Realm packs the owning node into each of its ids, and zero means "none".

use std::fmt;
use std::num::NonZeroU64;

/// A process (rank) of the run. Several can share a host.
pub type NodeId = u32;

/// A task, meta task, call, transfer or instance. No two items of a run share an id.
pub type ItemId = u64;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $format:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(NonZeroU64);

        impl $name {
            /// The id with these bits. Legion writes "none" as all zeros or all ones.
            pub fn new(bits: u64) -> Option<Self> {
                NonZeroU64::new(bits).filter(|_| bits != u64::MAX).map(Self)
            }

            /// The id as logged.
            pub fn bits(self) -> u64 {
                self.0.get()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, $format, self.0)
            }
        }
    };
}

id!(
    /// A processor.
    ProcId, "{:#x}"
);
id!(
    /// A memory.
    MemId, "{:#x}"
);
id!(
    /// An event or a barrier generation. An instance is identified by an event made for it.
    EventId, "{:#x}"
);
id!(
    /// An operation, unique across the run.
    OpId, "{}"
);

fn node_at(bits: u64, shift: u32) -> NodeId {
    ((bits >> shift) & 0xffff) as NodeId
}

impl ProcId {
    /// The node that owns the processor.
    pub fn node(self) -> NodeId {
        node_at(self.bits(), 40)
    }
}

impl MemId {
    /// The node that owns the memory.
    pub fn node(self) -> NodeId {
        node_at(self.bits(), 40)
    }
}

impl EventId {
    /// Whether this is a generation of a barrier.
    pub fn is_barrier(self) -> bool {
        self.bits() >> 60 == 2
    }

    /// The node that made the event.
    pub fn node(self) -> NodeId {
        node_at(self.bits(), if self.is_barrier() { 44 } else { 47 })
    }
}
