//! What crosses nodes: the roster, names, the machine, operations, instances and clocks, and the
//! text logs beside them.
//!
//! Each file is read alone into [`Inputs`]. [`link`] merges their heads into what all nodes have
//! in [`RunMetadata`], and gets each node the rows of other logs that its own refer to. From then on a
//! [`Run`] holds no more than that: it puts a [`MapTask`] to each node, which answers as a
//! [`LinkedNode`], here or on a [`Cluster`].

mod all_nodes;
mod events;
mod map_reduce;
mod node;
mod node_context;
mod remote;
mod run;
mod text;

use std::ops::Deref;
use std::sync::Arc;

pub use all_nodes::AllNodes;
pub use events::{Definition, Events};
pub use map_reduce::{
    Cluster, InTurn, Job, JobKind, MapTask, Nodes, ShuffleStage, ShuffleWriter, work,
};
pub use node::by_operation::ByOperation;
pub use node::calls::Call;
pub use node::instances::{Allocator, End, Instance, Instances, LegionInstance, RmmAllocation};
pub use node::item::Item;
pub use node::layouts::{Layout, Layouts};
pub use node::linked::LinkedNode;
pub use node::log_metadata::LogMetadata;
pub use node::messages::Message;
pub use node::operations::{Operation, Operations};
pub use node::program::{Launch, LaunchIndex, Program, Role};
pub use node::transfers::{ChannelKey, ChannelKind, Field, Transfer};
pub use node::uses::{Access, Use};
pub use node::work::{Wait, Work, WorkKind};
pub use node::{LegionLog, Node};
pub use node_context::{NodeContext, ShuffleMessage};
pub use run::build::link;
pub use run::clocks::{Clocks, NodeClock};
pub use run::inputs::{Inputs, ReadOptions};
pub use run::machine::{
    CapacityModel, Machine, Memory, MemorySource, Processor, Sample, TextSeries,
};
pub use run::metadata::{NodeRange, RunMetadata};
pub use run::names::Names;
pub use run::options::Options;
pub use run::provenance::Origin;
pub use run::record_checks::{Check, Checks, Skew};
pub use text::failures::{Block, Failure, Failures};
pub use text::legate_logs::{FieldId, LegateLog, LoggedArray, Release};
pub use text::line_samples::LineSamples;

use self::node::linked::Links;
use self::node_context::Inbox;
use self::remote::{LookupRequest, LookupResponse};
use crate::model::{Cache, Diagnostic, Error};
use crate::storage::{FileReport, Spill};

/// The work that linking gives a cluster.
pub(crate) const JOBS: &[JobKind] = &[
    JobKind::of::<run::inputs::Open>(),
    JobKind::of::<run::clocks::LeastLatencies>(),
    JobKind::of::<run::rewrite::Align>(),
    JobKind::of::<LookupRequest<Links>>(),
    JobKind::of::<LookupResponse<Links>>(),
    JobKind::of::<LookupRequest<Layouts>>(),
    JobKind::of::<LookupResponse<Layouts>>(),
    JobKind::of::<ShuffleStage<events::Definitions>>(),
];

/// A linked run. In all else it is its [`RunMetadata`].
#[derive(Debug)]
pub struct Run {
    /// Every input, in the order of their nodes.
    pub files: Vec<FileReport>,
    /// The head of each loaded node's log, in order.
    pub log_metadata: Vec<LogMetadata>,
    /// Those nodes, to put questions to.
    pub nodes: Nodes,
    /// What the text logs hold of items: RMM's allocations.
    pub texts: LinkedNode,
    /// The failed allocations.
    pub failures: Failures,
    /// Whether a node's log is missing or cut short.
    pub lacks_logs: bool,
    /// What was odd about the files and the machine. [`Checks`] has what was odd about records.
    pub diagnostics: Vec<Diagnostic>,
    /// The bytes that records may take.
    budget: u64,
    /// Where the pages of logs are that are too large for memory even one at a time.
    spill: Option<Arc<Spill>>,
    /// What is done on first use.
    memo: Cache,
}

impl Deref for Run {
    type Target = RunMetadata;

    #[inline]
    fn deref(&self) -> &RunMetadata {
        &self.nodes.common
    }
}

impl Run {
    /// The bytes that its nodes' records take when all are in memory.
    pub fn record_bytes(&self) -> u64 {
        self.log_metadata.iter().map(|head| head.bytes).sum()
    }

    /// Fails if records or answers were lost, which makes every result void.
    pub fn check(&self) -> Result<(), Error> {
        self.spill.iter().try_for_each(|spill| spill.check())?;
        self.nodes.blobs.check()
    }

    /// How many items there are. Their ids count from 0.
    pub fn item_count(&self) -> u64 {
        self.first_allocation.0 + self.texts.instances.all.len() as u64
    }

    /// Gets each node what other logs say of its instances' regions and fields. Few questions
    /// need that, so it is not part of linking.
    pub fn lend_layouts(&self) {
        struct RemoteRow;
        self.memo.get(|| {
            self.nodes.lend::<Layouts>();
            RemoteRow
        });
    }

    /// The nodes' clocks.
    pub fn clocks(&self) -> &Clocks {
        self.memo.get(|| Clocks::fit(&self.log_metadata, &self.nodes))
    }
}
