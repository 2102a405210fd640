//! Stage 2: joins the records of all files into one [`Run`].
//!
//! Records refer to each other by id, often across logs. [`link`] first merges what each file says
//! of itself into the [`RunMetadata`]: names, processors, memories and clocks. It then gets each
//! node the few rows of other logs that its own records refer to. After that, a node's records can
//! be joined into a [`LinkedNode`] with no other log at hand, which is what a [`MapTask`] works on.

mod all_nodes;
mod event_index;
mod events;
mod map_reduce;
mod node;
mod remote;
mod run;
pub mod terms;
mod text;

use std::ops::Deref;
use std::sync::Arc;

pub use all_nodes::AllNodes;
pub(crate) use event_index::Slot;
pub(crate) use events::{Definition, Events, NotedEvents};
pub use map_reduce::context::NodeContext;
pub use map_reduce::executor::{Cluster, Request};
pub use map_reduce::shuffle::{Outbox, Shuffled};
pub use map_reduce::{Job, MapTask, Nodes, Registered};
pub(crate) use node::by_operation::ByOperation;
pub(crate) use node::calls::Call;
pub(crate) use node::children::Children;
pub(crate) use node::geometry::{BoundingBox, bounding_boxes};
pub(crate) use node::instances::{Allocator, End, Instance, Instances};
pub(crate) use node::item::Item;
pub(crate) use node::layouts::Layouts;
pub use node::linked::LinkedNode;
pub(crate) use node::log_metadata::LogMetadata;
pub(crate) use node::messages::Message;
pub(crate) use node::operations::{Operation, Operations};
pub(crate) use node::program::{Launch, LaunchIndex, Program, Role};
pub(crate) use node::transfers::{ChannelKey, ChannelKind, Field, Transfer};
pub(crate) use node::uses::{Access, Use};
pub(crate) use node::work::{Wait, Work, WorkKind};
pub(crate) use node::{LegionLog, LocalNode};
pub use run::build::link;
pub(crate) use run::clocks::{Clocks, NodeClock};
pub use run::inputs::{Inputs, ReadOptions};
pub use run::job_status::JobStatus;
pub use run::language::Language;
pub use run::line_to_change::LineToChange;
pub(crate) use run::machine::{
    CapacityModel, Machine, Memory, MemorySource, Processor, Sample, TextSeries,
};
pub(crate) use run::metadata::NodeRange;
pub use run::metadata::RunMetadata;
pub(crate) use run::names::Names;
pub use run::options::Options;
pub use run::places::{Frame, Level, Origin, Places, RecordedCall};
pub(crate) use run::record_checks::{Checks, NodeChecks, Skew};
pub(crate) use text::core_samples::{CoreInterval, ProcessCores};
pub(crate) use text::end_notices::{EndNotices, LastLine, Notice};
pub(crate) use text::failures::{Block, Failure, Failures};
pub(crate) use text::heap_samples::{HeapPlace, Held, ProcessHeap};
pub(crate) use text::legate_logs::{FieldId, LegateLog, LoggedArray, Release};
pub(crate) use text::line_samples::LineSamples;
pub(crate) use text::runtime_warnings::RuntimeWarning;
pub(crate) use text::threads::{LastStay, Look, Thread, ThreadEvidence};
pub(crate) use text::variables::{Kept, Moment, ProcessVariables, Variable};

use self::map_reduce::shard::Shard;
use crate::model::{Cache, Diagnostic, Error, Span, Window};
use crate::storage::FileReport;

/// The jobs that linking runs.
pub(crate) mod jobs {
    pub use super::events::SendDefinitions;
    pub use super::node::linked::Links;
    pub use super::remote::{LookupRequest, LookupResponse};
    pub use super::run::clocks::MinLatencies;
    pub use super::run::inputs::ReadFile;
    pub use super::run::rewrite::Rewrite;
}

/// What [`Run::share_layouts`] returns. A map task needs one to read the instances' layouts.
pub type SharedLayouts = Shuffled<remote::Rows<Layouts>>;

/// A linked run. It dereferences to its [`RunMetadata`].
#[derive(Debug)]
pub struct Run {
    /// Every input, in the order of their nodes.
    pub files: Vec<FileReport>,
    /// What each loaded node's log says of itself, in order.
    pub log_metadata: Vec<LogMetadata>,
    /// Those nodes, to run map tasks on.
    pub nodes: Nodes,
    /// The allocations in text logs (RMM's), as the instances of a node that has no other records.
    pub texts: Arc<LinkedNode>,
    /// The failed allocations.
    pub failures: Failures,
    /// The warnings in the job's output that tell of lost time or of a likely hang.
    pub runtime_warnings: Vec<RuntimeWarning>,
    /// How each recorded process got on with its cores, in the order of their hosts.
    pub(crate) process_cores: Vec<ProcessCores>,
    /// What each line held of each process's heap, if that was recorded.
    pub(crate) heaps: Vec<ProcessHeap>,
    /// What the variables of each recorded Python process kept, in the order of their ranks.
    pub(crate) variables: Vec<ProcessVariables>,
    /// What the files say of the job's end.
    pub end_notices: EndNotices,
    /// What the recorder saw of the job, if the run is a recording.
    pub job: Option<JobStatus>,
    /// Where a recorded job's threads were at the end.
    pub(crate) thread_evidence: ThreadEvidence,
    /// Whether a node's log is missing or cut short.
    pub lacks_logs: bool,
    /// Problems with the files and the machine. `Checks` has the problems with records.
    pub diagnostics: Vec<Diagnostic>,
    /// The shard whose linked node is `texts`.
    text_shard: Shard,
    /// Whether all times have been moved to the common clock.
    is_aligned: bool,
    /// The bytes that records may take.
    budget: u64,
    cache: Cache,
}

impl Deref for Run {
    type Target = RunMetadata;

    #[inline]
    fn deref(&self) -> &RunMetadata {
        &self.nodes.metadata
    }
}

impl Run {
    /// The bytes that its nodes' records take when all are in memory.
    pub fn record_bytes(&self) -> u64 {
        self.log_metadata.iter().map(|log| log.bytes).sum()
    }

    /// How many tasks, calls, transfers and instances there are. Their ids count from 0.
    pub fn item_count(&self) -> u64 {
        self.first_allocation.0 + self.texts.instances.all.len() as u64
    }

    /// The same run with `span` for its window. Nothing may have been measured yet.
    pub fn narrowed_to(self, span: Span) -> Result<Self, Error> {
        let in_use = || Error::Lost("the run is in use, so its window cannot change".into());
        drop(self.text_shard);
        let allocations = Arc::into_inner(self.texts).ok_or_else(in_use)?.instances;
        let nodes = self.nodes.with_metadata(|metadata| {
            metadata.window = Window { span, trimmed: true };
            for part in [&mut metadata.profiled, &mut metadata.wall, &mut metadata.not_profiled] {
                *part = part.clip(span);
            }
        })?;
        let nodes = nodes.ok_or_else(in_use)?;
        let texts = Arc::new(LinkedNode::of_texts(allocations, nodes.metadata.clone()));
        Ok(Self { text_shard: Shard::already_linked(texts.clone()), texts, nodes, ..self })
    }

    /// [`Self::texts`] in the form that a map task takes.
    pub fn text_context(&self) -> NodeContext<'_> {
        NodeContext::new(&self.text_shard, &self.nodes.metadata, &self.nodes.blobs)
    }

    /// Gets each node what other logs say of its instances' regions and fields. The summary does
    /// not need that, so it is done on first use.
    pub fn share_layouts(&self) -> Result<SharedLayouts, Error> {
        self.cache.try_get(|| remote::look_up::<Layouts>(&self.nodes)).copied()
    }

    /// Clocks that need no pass over the logs, and do not depend on whether [`Self::clocks`] has run.
    pub(crate) fn rough_clocks(&self) -> Clocks {
        if self.is_aligned {
            Clocks::default()
        } else {
            Clocks::without_messages(&self.log_metadata)
        }
    }

    /// The nodes' clocks, which are fitted on first use.
    pub fn clocks(&self) -> Result<&Clocks, Error> {
        self.cache.try_get(|| Clocks::fit(&self.log_metadata, &self.nodes))
    }
}
