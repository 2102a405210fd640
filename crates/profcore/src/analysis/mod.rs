//! Stage 3: measurements of a linked run, and their tables.
//!
//! An analysis is a function of its inputs. Most come in two parts: one measures a single node, and
//! a `reduce` or a `new` combines the nodes' results. Each module declares its own tables.

pub mod ending;
pub mod hang;
pub mod memory;
mod node_view;
pub mod overview;
mod profile;
mod table_kind;
pub mod time;
pub(crate) mod warnings;

pub(crate) use node_view::{Exchanged, NodeView};
pub use profile::Profile;
pub use table_kind::TableKind;
pub(crate) use table_kind::{BuildPart, TableInputs};

/// How far to add up processors or memories.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    /// Not at all.
    Each,
    /// By kind within each node.
    Node,
    /// By kind across the machine.
    Kind,
}
