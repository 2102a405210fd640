//! Runs jobs, on this machine's threads or on a cluster's workers.
//!
//! Jobs run in batches, so that only one batch's results exist at a time. For a cluster, a job is
//! serialized with references to its nodes' blobs, and a worker reads those from a shared folder.
//! A job changes nothing that exists, so a cluster may run it again if a worker dies.

use std::cmp::Reverse;
use std::fmt::Debug;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;

use super::shard::Shard;
use super::{Job, Nodes, Registered};
use crate::link::{NodeContext, RunMetadata};
use crate::model::Error;
use crate::storage::{BlobRef, BlobStore};

/// How many jobs a batch has for each of our threads, and on a cluster.
const BATCH_PER_THREAD: usize = 32;
const CLUSTER_BATCH: usize = 2048;
/// A longer result waits in the shared folder, so that the driver never holds a batch of those.
const MAX_SENT_BYTES: usize = 64 << 10;

/// Other machines, each of which hands the requests that it gets to [`crate::worker::work`].
pub trait Cluster: Debug + Send + Sync {
    /// The response to each request, in order; none if the cluster has been closed.
    fn work(&self, requests: Vec<Vec<u8>>) -> Result<Option<Vec<Vec<u8>>>, Error>;
}

/// What a worker is sent: the job's name, the job, the run's metadata and the nodes to run it on.
type Message<S> = (String, BlobRef, BlobRef, Vec<S>);

fn run_job<'a, J: Job>(
    job: &J,
    shards: impl Iterator<Item = &'a Shard>,
    metadata: &'a Arc<RunMetadata>,
    blobs: &'a BlobStore,
) -> Result<J::Output, Error> {
    let context = |shard| NodeContext::new(shard, metadata, blobs).with_events(J::NEEDS_EVENTS);
    job.run(&shards.map(context).collect::<Vec<_>>(), blobs)
}

impl Nodes {
    /// Runs each job on the nodes at its positions, and hands `reduce` the number of each job and
    /// its result, in order. It stops at the first error.
    pub fn run_jobs<J: Registered>(
        &self,
        jobs: &[(&[usize], &J)],
        mut reduce: impl FnMut(usize, J::Output) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let size = match (&self.cluster, J::HAS_LARGE_OUTPUT) {
            (Some(_), _) => CLUSTER_BATCH,
            (None, true) => rayon::current_num_threads(),
            (None, false) => BATCH_PER_THREAD * rayon::current_num_threads(),
        };
        for (batch, first) in jobs.chunks(size).zip((0..).step_by(size)) {
            if let Some(outputs) = self.on_cluster(batch)? {
                for (number, output) in (first..).zip(outputs) {
                    reduce(number, self.blobs.get(&output)?)?;
                }
                continue;
            }
            let size =
                |job: &(&[usize], _)| job.0.iter().map(|&at| self.metadata.items_of(at)).sum();
            let outputs = on_threads(batch.iter().map(size).collect(), &|number| {
                let (positions, job) = batch[number];
                let shards = positions.iter().map(|&at| &self.shards[at]);
                run_job(job, shards, &self.metadata, &self.blobs)
            })?;
            self.check_spill()?;
            (first..).zip(outputs).try_for_each(|(number, output)| reduce(number, output))?;
        }
        Ok(())
    }

    /// The results of `jobs` from the cluster; none if there is no cluster, or it has been closed.
    fn on_cluster<J: Registered>(
        &self,
        jobs: &[(&[usize], &J)],
    ) -> Result<Option<Vec<BlobRef>>, Error> {
        let Some((cluster, metadata)) = &self.cluster else { return Ok(None) };
        let mut requests = Vec::with_capacity(jobs.len());
        // A job that runs on many nodes is stored once.
        for same in jobs.chunk_by(|a, b| std::ptr::eq(a.1, b.1)) {
            let job = self.blobs.put(same[0].1)?;
            for (positions, _) in same {
                let shards = positions.iter().map(|&at| &self.shards[at]).collect();
                let message: Message<&Shard> =
                    (J::NAME.into(), job.clone(), metadata.clone(), shards);
                requests.push(self.blobs.encode(&message)?);
            }
        }
        self.blobs.publish();
        let decode =
            |all: Vec<Vec<u8>>| all.into_iter().map(|one| self.blobs.decode(&one)).collect();
        cluster.work(requests)?.map(decode).transpose()
    }
}

/// Calls `work` for each position in `sizes`, in parallel, and returns the results in order.
pub(super) fn on_threads<T: Send>(
    sizes: Vec<u64>,
    work: &(dyn Fn(usize) -> Result<T, Error> + Sync),
) -> Result<Vec<T>, Error> {
    let results: Vec<_> = sizes.iter().map(|_| Mutex::new(None)).collect();
    for_each(&sizes, &|number| {
        let result = work(number);
        *results[number].lock().unwrap_or_else(PoisonError::into_inner) = Some(result);
    });
    results.into_iter().filter_map(|cell| cell.into_inner().ok().flatten()).collect()
}

/// Runs one loop over the numbers on each thread. With a parallel iterator instead, a thread that
/// waits for part of its node's work would start another node, and memory would have no bound.
/// The largest go first, so that no thread is left alone with one of them at the end.
fn for_each(sizes: &[u64], work: &(dyn Fn(usize) + Sync)) {
    let (count, mut numbers) = (sizes.len(), Vec::from_iter(0..sizes.len()));
    numbers.sort_by_key(|&number| Reverse(sizes[number]));
    let numbers = Mutex::new(numbers.into_iter());
    let next = || numbers.lock().unwrap_or_else(PoisonError::into_inner).next();
    let loops = (0..count.min(rayon::current_num_threads())).into_par_iter().with_max_len(1);
    loops.for_each(|_| std::iter::from_fn(next).for_each(work));
}

/// A job that has arrived at a worker.
pub struct Request {
    /// The job's [`Registered::NAME`].
    pub name: String,
    job: BlobRef,
    metadata: Arc<RunMetadata>,
    shards: Vec<Shard>,
    blobs: BlobStore,
}

impl Request {
    /// Decodes a request about the run whose blobs are in `folder`.
    pub fn decode(folder: &Path, bytes: &[u8]) -> Result<Self, Error> {
        /// The metadata of the last request's run, which the next request most likely shares.
        static LAST: Mutex<Option<(Vec<u8>, Arc<RunMetadata>)>> = Mutex::new(None);
        let blobs = BlobStore::shared(folder.into());
        let (name, job, blob, shards): Message<Shard> = blobs.decode(bytes)?;
        let key = blobs.encode(&(folder.as_os_str(), &blob))?;
        let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
        let metadata = match last.take_if(|last| last.0 == key) {
            Some((_, metadata)) => metadata,
            None => Arc::new(blobs.get(&blob)?),
        };
        *last = Some((key, metadata.clone()));
        Ok(Self { name, job, metadata, shards, blobs })
    }

    /// Runs it as a job of type `J`, and returns the response.
    pub fn run<J: Job>(&self) -> Result<Vec<u8>, Error> {
        let job: J = self.blobs.get(&self.job)?;
        let output = run_job(&job, self.shards.iter(), &self.metadata, &self.blobs)?;
        let bytes = self.blobs.encode(&output)?;
        let is_long = bytes.len() > MAX_SENT_BYTES;
        let blob = if is_long { self.blobs.put_bytes(bytes)? } else { BlobRef::inline(bytes) };
        self.blobs.encode(&blob)
    }
}
