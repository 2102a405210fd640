//! Runs the same computation on every node's log, and combines the results.
//!
//! A run can have thousands of nodes, whose logs do not fit in one machine's memory. So no analysis
//! sees more than one log at a time. It is written as a [`MapTask`], which turns a node's log into
//! a small partial result, and a function that reduces those. Where a node needs something from
//! another, one task sends it and a later task receives it; that is the [`shuffle`].
//!
//! The same tasks run on this machine's threads or on a [`Cluster`]; see [`executor`].

pub(super) mod context;
pub(super) mod executor;
pub(super) mod shard;
pub(super) mod shuffle;

use std::sync::{Arc, OnceLock};

use serde::Serialize;
use serde::de::DeserializeOwned;

use self::shard::{Records, Shard};
use super::{Cluster, NodeContext, NodeRange, RunMetadata};
use crate::model::Error;
use crate::storage::{BlobRef, BlobStore, Spill};

/// A computation on one node. Its fields are its inputs, and are sent to whoever runs it.
pub trait MapTask: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The result for one node. It should be small, however long the node's log is.
    type Partial: Serialize + DeserializeOwned + Send;

    /// Whether it needs the node's event graph, which is two thirds of a large log.
    const NEEDS_EVENTS: bool = false;

    /// Computes the result.
    fn map(&self, context: &NodeContext) -> Result<Self::Partial, Error>;
}

/// A computation on any number of nodes at once. Most are a [`MapTask`].
pub trait Job: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Its result.
    type Output: Serialize + DeserializeOwned + Send;

    /// Whether it needs the nodes' event graphs.
    const NEEDS_EVENTS: bool = false;

    /// Whether its result is so large that a thread should hold only one.
    const HAS_LARGE_OUTPUT: bool = false;

    /// Computes the result.
    fn run(&self, contexts: &[NodeContext], blobs: &BlobStore) -> Result<Self::Output, Error>;
}

impl<T: MapTask> Job for T {
    type Output = T::Partial;
    const NEEDS_EVENTS: bool = <T as MapTask>::NEEDS_EVENTS;

    fn run(&self, contexts: &[NodeContext], _: &BlobStore) -> Result<T::Partial, Error> {
        self.map(&contexts[0])
    }
}

/// A job that a cluster's workers can run. Only such a job can be started, here too, so a job
/// cannot work on a laptop and then fail on Dask.
#[diagnostic::on_unimplemented(message = "add `{Self}` to the list of jobs in worker.rs")]
pub trait Registered: Job {
    /// The name under which a worker finds it.
    const NAME: &str;
}

/// The loaded nodes of a run. A node's position is its index among them.
#[derive(Debug)]
pub struct Nodes {
    pub(super) shards: Vec<Shard>,
    pub(super) metadata: Arc<RunMetadata>,
    /// Where spilled logs and messages between nodes are kept.
    pub blobs: Arc<BlobStore>,
    /// The cluster, with `metadata` as a blob for its workers.
    cluster: Option<(Arc<dyn Cluster>, BlobRef)>,
    /// Where the pages of logs are that do not fit in memory even one log at a time.
    spill: Option<Arc<Spill>>,
}

impl Nodes {
    /// The nodes that `metadata` lists, each with its `records`.
    pub(super) fn new(
        records: Vec<Records>,
        metadata: RunMetadata,
        blobs: Arc<BlobStore>,
        cluster: Option<Arc<dyn Cluster>>,
        spill: Option<Arc<Spill>>,
    ) -> Result<Self, Error> {
        let shard = |(range, records): (&NodeRange, Records)| {
            let has_room = matches!(records, Records::InMemory(_)) && spill.is_none();
            let linked = has_room.then(OnceLock::new);
            Shard { node: range.id, records, inbox: Default::default(), linked }
        };
        let shards = metadata.node_ranges.iter().zip(records).map(shard).collect();
        let cluster = cluster.map(|to| blobs.put(&metadata).map(|blob| (to, blob))).transpose()?;
        Ok(Self { shards, metadata: Arc::new(metadata), blobs, cluster, spill })
    }

    /// The same nodes with changed metadata, unless something else still refers to that.
    pub(super) fn with_metadata(
        mut self,
        change: impl FnOnce(&mut RunMetadata),
    ) -> Result<Option<Self>, Error> {
        for linked in self.shards.iter_mut().filter_map(|shard| shard.linked.as_mut()) {
            linked.take();
        }
        let Some(metadata) = Arc::get_mut(&mut self.metadata) else { return Ok(None) };
        change(metadata);
        if let Some((_, blob)) = &mut self.cluster {
            *blob = self.blobs.put(&*metadata)?;
        }
        Ok(Some(self))
    }

    /// Runs `task` on every node, and returns the results in the order of the nodes.
    pub fn map<T: MapTask + Registered<Output = T::Partial>>(
        &self,
        task: &T,
    ) -> Result<Vec<T::Partial>, Error> {
        let mut partials = Vec::with_capacity(self.shards.len());
        self.map_reduce(task, |_, partial| partials.push(partial))?;
        Ok(partials)
    }

    /// Runs `task` on every node, and hands each position and result to `reduce`, in order.
    /// Unlike [`Self::map`], it never holds all the results.
    pub fn map_reduce<T: MapTask + Registered<Output = T::Partial>>(
        &self,
        task: &T,
        mut reduce: impl FnMut(usize, T::Partial),
    ) -> Result<(), Error> {
        let positions = Vec::from_iter(0..self.shards.len());
        let jobs: Vec<_> = positions.chunks(1).map(|position| (position, task)).collect();
        self.run_jobs(&jobs, |position, partial| {
            reduce(position, partial);
            Ok(())
        })
    }

    /// The same for some nodes, given by their positions, each with a task of its own.
    pub fn map_reduce_each<T: MapTask + Registered<Output = T::Partial>>(
        &self,
        tasks: impl IntoIterator<Item = (usize, T)>,
        mut reduce: impl FnMut(usize, T::Partial),
    ) -> Result<(), Error> {
        let tasks: Vec<_> = tasks.into_iter().map(|(position, task)| ([position], task)).collect();
        let jobs: Vec<_> = tasks.iter().map(|(position, task)| (&position[..], task)).collect();
        self.run_jobs(&jobs, |number, partial| {
            reduce(tasks[number].0[0], partial);
            Ok(())
        })
    }

    /// Calls `work` for every node in this process, for results that are too large to serialize.
    pub fn map_here<T: Send>(
        &self,
        work: impl Fn(&NodeContext) -> Result<T, Error> + Sync,
    ) -> Result<Vec<T>, Error> {
        let sizes = (0..self.shards.len()).map(|at| self.metadata.items_of(at)).collect();
        let results = executor::on_threads(sizes, &|at| work(&self.context(at)));
        self.check_spill().and(results)
    }

    pub(super) fn context(&self, position: usize) -> NodeContext<'_> {
        NodeContext::new(&self.shards[position], &self.metadata, &self.blobs)
    }

    /// Fails if a spilled page could not be read back. Reading a row is too frequent to return a
    /// `Result`, so whatever runs a task calls this before it lets the task's result out.
    pub(super) fn check_spill(&self) -> Result<(), Error> {
        Ok(self.spill.iter().try_for_each(|spill| spill.check())?)
    }
}
