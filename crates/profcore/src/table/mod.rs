//! What a table is: a declaration, and Arrow columns that each carry their meaning.
//!
//! Every consumer, from the terminal to the notebook, shows these, and the manual is written from
//! them.

mod builder;
pub(crate) mod columns;

use arrow_array::RecordBatch;
use rayon::prelude::*;

pub use builder::DOC;
pub(crate) use builder::{Bits, Table};

use crate::Profile;
use crate::link::{ChannelKey, LinkedNode};
use crate::model::Error;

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

/// Builds one node's rows, given the run's channels in order.
pub type BuildPart = fn(&LinkedNode, &[ChannelKey]) -> Built;

enum Build {
    AllNodes(fn(&Profile) -> Built),
    /// A part from each node, and one from the text logs.
    ByNode(BuildPart),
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
        Self::new(name, doc, Build::AllNodes(build))
    }

    /// A table whose rows each come from one node's log.
    pub(crate) const fn by_node(name: &'static str, doc: &'static str, build: BuildPart) -> Self {
        Self::new(name, doc, Build::ByNode(build))
    }

    pub(crate) const fn needing_events(self) -> Self {
        Self { needs_events: true, ..self }
    }

    pub(crate) const fn without_attribute(self) -> Self {
        Self { is_attribute: false, ..self }
    }

    /// What builds each node's rows, unless it is built in one piece.
    pub(crate) fn part(&self) -> Option<BuildPart> {
        if let Build::ByNode(build) = self.build { Some(build) } else { None }
    }

    /// The table, in one or more batches.
    pub(crate) fn build(
        &self,
        profile: &Profile,
        channels: impl FnOnce() -> Vec<ChannelKey>,
    ) -> Result<Vec<RecordBatch>, Error> {
        let (run, build) = match self.build {
            Build::AllNodes(build) => return Ok(vec![build(profile)?]),
            Build::ByNode(build) => (&profile.run, build),
        };
        run.lend_layouts();
        let channels = channels();
        let of_node = |at| build(run.nodes.context(at).run(), &channels);
        let mut parts: Vec<_> =
            (0..run.log_metadata.len()).into_par_iter().map(of_node).collect::<Result<_, _>>()?;
        parts.retain(|part| part.num_rows() > 0);
        let last = build(&run.texts, &channels)?;
        parts.extend((parts.is_empty() || last.num_rows() > 0).then_some(last));
        Ok(parts)
    }
}
