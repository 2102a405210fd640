//! What a table is: a declaration, and Arrow columns that each carry their meaning.
//!
//! Every consumer, from the terminal to the notebook, shows these, and the manual is written from
//! them.

mod builder;
pub(crate) mod columns;

use arrow_array::RecordBatch;

pub use builder::DOC;
pub(crate) use builder::{Bits, Table};

use crate::Profile;
use crate::model::Error;
use crate::node::Node;

/// A table, or why it could not be built.
pub type Built = Result<RecordBatch, Error>;

/// The declaration of a table that takes no arguments.
pub struct TableKind {
    /// Its name.
    pub name: &'static str,
    /// What one row is.
    pub doc: &'static str,
    /// Whether the run must have been read with its event graph.
    pub needs_events: bool,
    /// Whether Python's `Run` has it as an attribute.
    pub is_attribute: bool,
    build: Build,
}

enum Build {
    Whole(fn(&Profile) -> Built),
    /// From the logs of some nodes, so that a large table can be made in parts.
    ByNode(for<'a> fn(&'a Profile, &'a [Node]) -> Built),
}

impl TableKind {
    const fn new(name: &'static str, doc: &'static str, build: Build) -> Self {
        Self { name, doc, needs_events: false, is_attribute: true, build }
    }

    /// A table that is built in one piece.
    pub(crate) const fn whole(
        name: &'static str,
        doc: &'static str,
        build: fn(&Profile) -> Built,
    ) -> Self {
        Self::new(name, doc, Build::Whole(build))
    }

    /// A table whose rows each come from one node's log.
    pub(crate) const fn by_node(
        name: &'static str,
        doc: &'static str,
        build: for<'a> fn(&'a Profile, &'a [Node]) -> Built,
    ) -> Self {
        Self::new(name, doc, Build::ByNode(build))
    }

    pub(crate) const fn needing_events(self) -> Self {
        Self { needs_events: true, ..self }
    }

    pub(crate) const fn without_attribute(self) -> Self {
        Self { is_attribute: false, ..self }
    }

    fn of_nodes(&self, profile: &Profile, nodes: &[Node]) -> Built {
        match self.build {
            Build::Whole(build) => build(profile),
            Build::ByNode(build) => build(profile, nodes),
        }
    }

    /// The whole table.
    pub fn build(&self, profile: &Profile) -> Built {
        self.of_nodes(profile, &profile.run.nodes)
    }

    /// The table in one or more parts, none of which has the records of more than one node.
    pub fn parts<'a>(&'a self, profile: &'a Profile) -> impl Iterator<Item = Built> + 'a {
        let nodes = if let Build::ByNode(_) = self.build { &profile.run.nodes[..] } else { &[] };
        let parts = nodes.chunks(1).chain(nodes.is_empty().then_some(nodes));
        parts.map(|nodes| self.of_nodes(profile, nodes))
    }
}
