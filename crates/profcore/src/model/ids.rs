//! Identifiers. Realm packs the owning node into each of its ids, and zero means "none".

use std::fmt;
use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};

/// A process (rank) of the run. Several can share a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(pub u32);

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A task, meta task, call, transfer or instance. A run's items count from 0.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct ItemId(pub u64);

impl ItemId {
    /// The id that comes `rows` later.
    #[inline]
    pub fn plus(self, rows: usize) -> Self {
        Self(self.0 + rows as u64)
    }

    /// How many rows after `first` it comes; none if it comes before.
    #[inline]
    pub fn after(self, first: Self) -> Option<usize> {
        self.0.checked_sub(first.0).map(|rows| rows as usize)
    }
}

impl fmt::Display for ItemId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $format:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
    NodeId(((bits >> shift) & 0xffff) as u32)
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
