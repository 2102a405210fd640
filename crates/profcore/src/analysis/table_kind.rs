//! The declaration of a table: its name, what a row is, and how it is built.

use arrow_array::RecordBatch;

use super::{Exchanged, Profile};
use crate::finding::Finding;
use crate::link::{ChannelKey, NodeContext};
use crate::model::Error;
use crate::table::Built;
use serde::{Deserialize, Serialize};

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

/// What a node needs of the whole run to build its rows.
#[derive(Serialize, Deserialize)]
pub struct TableInputs {
    /// The run's channels in order. A channel's id is its position.
    pub channels: Vec<ChannelKey>,
    pub exchanged: Exchanged,
}

impl TableInputs {
    pub fn new(profile: &Profile) -> Result<Self, Error> {
        let channels = profile.traffic.channels.iter().map(|channel| channel.key).collect();
        Ok(Self { channels, exchanged: profile.exchanged()? })
    }
}

/// Builds one node's rows.
pub type BuildPart = fn(&NodeContext, &TableInputs) -> Built;

enum Build {
    AllNodes(fn(&Profile) -> Built),
    /// A part from each node, and one from the text logs.
    ByNode(BuildPart),
    Findings(fn(&[Finding]) -> Built),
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

    /// A table of what the rules found.
    pub(crate) const fn of_findings(
        name: &'static str,
        doc: &'static str,
        build: fn(&[Finding]) -> Built,
    ) -> Self {
        Self::new(name, doc, Build::Findings(build))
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
        findings: &[Finding],
    ) -> Result<Vec<RecordBatch>, Error> {
        let (run, build) = match self.build {
            Build::AllNodes(build) => return Ok(vec![build(profile)?]),
            Build::Findings(build) => return Ok(vec![build(findings)?]),
            Build::ByNode(build) => (&profile.run, build),
        };
        let inputs = TableInputs::new(profile)?;
        let mut parts = run.nodes.map_here(|context| build(context, &inputs))?;
        parts.retain(|part| part.num_rows() > 0);
        let last = build(&run.text_context(), &inputs)?;
        parts.extend((parts.is_empty() || last.num_rows() > 0).then_some(last));
        Ok(parts)
    }
}
