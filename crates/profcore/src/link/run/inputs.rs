//! Reads a run's files, on this machine's threads or on a cluster, and decides where each log
//! stays.
//!
//! The logs of a large run do not fit in memory together. So each is summarized in a
//! [`LogMetadata`] as soon as it has been read. Once [`ReadOptions::kept_bytes`] of records are in
//! memory, further logs are spilled to a scratch file, from which tasks fetch them. If that file
//! cannot be written, the records stay in memory.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::rewrite;
use crate::import::read::{each_file, read_named, read_path};
use crate::link::map_reduce::shard::Records;
use crate::link::{Cluster, Job, LegionLog, LogMetadata, NodeContext, Nodes, RunMetadata};
use crate::model::{Error, Nanos};
use crate::storage::{
    BlobRef, BlobStore, FileReport, Group, LoadContext, NodeLog, RecordFilter, parquet,
};

/// A file that has been read.
#[derive(Debug)]
pub(crate) enum Input {
    /// A node's log.
    Node(Box<LogMetadata>, Records),
    /// A text log, or a file that gave no records.
    Other(Box<NodeLog>),
}

impl Input {
    pub fn file(&self) -> &FileReport {
        match self {
            Self::Node(metadata, _) => &metadata.file,
            Self::Other(log) => &log.file,
        }
    }
}

/// How to read a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReadOptions {
    /// What to keep of each file.
    pub filter: RecordFilter,
    /// Shorter mapper and runtime calls are left out.
    pub shortest_call: Option<Nanos>,
    /// The bytes of records to keep in memory, if not all. Logs beyond those are spilled.
    pub kept_bytes: Option<u64>,
}

/// If `log` is a node's, this drops the calls that are too short and returns its metadata too.
fn summarize(
    mut log: NodeLog,
    options: &ReadOptions,
    load: &LoadContext,
) -> (Option<LogMetadata>, NodeLog) {
    let Some(node) = log.file.node.filter(|_| log.file.records > 0 && !log.file.skipped) else {
        return (None, log);
    };
    if let Some(shortest) = options.shortest_call {
        rewrite::drop_short_calls(&mut log, shortest, load);
    }
    let log = LegionLog { node, records: Arc::new(log) };
    let (metadata, mut log) = (LogMetadata::new(&log), Arc::unwrap_or_clone(log.records));
    log.forget_kind_names();
    (Some(metadata), log)
}

/// Reads a file on a worker.
#[derive(Serialize, Deserialize)]
pub struct ReadFile {
    /// The file's real path, since a worker has its own directory and its own `/dev/stdin`.
    path: Option<OsString>,
    /// The path as the user gave it, which reports use.
    name: String,
    columns: Vec<String>,
    options: ReadOptions,
}

/// What a worker made of a file.
#[derive(Serialize, Deserialize)]
pub enum FileResult {
    /// A node's log.
    Node(Box<LogMetadata>, Records),
    /// The [`NodeLog`] of any other file.
    Other(BlobRef),
    /// A pipe, or a file that the worker cannot see. The driver reads it.
    Unreachable,
}

impl Job for ReadFile {
    /// The result, and how many bytes were read.
    type Output = (FileResult, u64);

    fn run(&self, _: &[NodeContext], blobs: &BlobStore) -> Result<Self::Output, Error> {
        let path = self.path.as_deref().map(Path::new);
        let Some(path) = path.filter(|path| path.is_file() || parquet::is_stored(path)) else {
            return Ok((FileResult::Unreachable, 0));
        };
        let load = LoadContext::default().with_columns(&self.columns);
        let log = read_named(path, &self.name, &self.options.filter, &load, false);
        let result = match summarize(log, &self.options, &load) {
            (Some(metadata), log) => {
                FileResult::Node(Box::new(metadata), Records::spill(log, blobs)?)
            }
            (None, log) => FileResult::Other(blobs.put(&log)?),
        };
        Ok((result, load.bytes_read()))
    }
}

/// The files of a run, read but not yet linked.
#[derive(Debug)]
pub struct Inputs {
    pub(crate) all: Vec<Input>,
    pub(crate) blobs: Arc<BlobStore>,
    pub(crate) cluster: Option<Arc<dyn Cluster>>,
    pub(crate) has_detail: bool,
}

/// Decides where each log stays.
struct Loader<'a> {
    options: &'a ReadOptions,
    load: &'a LoadContext,
    blobs: &'a BlobStore,
    bytes: AtomicU64,
    vocabularies: Mutex<FxHashSet<Arc<ByteBuf>>>,
}

impl<'a> Loader<'a> {
    fn new(options: &'a ReadOptions, load: &'a LoadContext, blobs: &'a BlobStore) -> Self {
        Self { options, load, blobs, bytes: AtomicU64::new(0), vocabularies: Mutex::default() }
    }

    /// Keeps a node's log. Nodes that log the same names share one copy of them.
    fn node(&self, mut metadata: LogMetadata, records: Records) -> Input {
        let mut known = self.vocabularies.lock().unwrap_or_else(PoisonError::into_inner);
        match known.get(&metadata.vocabulary) {
            Some(same) => metadata.vocabulary = same.clone(),
            None => drop(known.insert(metadata.vocabulary.clone())),
        }
        Input::Node(Box::new(metadata), records)
    }

    fn add(&self, log: NodeLog) -> Result<Input, Error> {
        let (metadata, log) = match summarize(log, self.options, self.load) {
            (Some(metadata), log) => (metadata, log),
            (None, log) => return Ok(Input::Other(Box::new(log))),
        };
        let bytes = self.bytes.fetch_add(metadata.bytes, Relaxed) + metadata.bytes;
        let is_beyond = self.options.kept_bytes.is_some_and(|max| bytes > max);
        // Pages that were spilled as they were read are on disk already.
        if is_beyond && self.load.spill().is_none() && self.blobs.use_disk() {
            self.load.release(metadata.bytes);
            Ok(self.node(metadata, Records::spill(log, self.blobs)?))
        } else {
            Ok(self.node(metadata, Records::InMemory(Arc::new(log))))
        }
    }
}

impl Inputs {
    /// Reads `paths` in parallel. Logs that there is no room for are spilled to `scratch`.
    pub fn read(
        paths: &[PathBuf],
        options: &ReadOptions,
        load: &LoadContext,
        scratch: PathBuf,
    ) -> Result<Self, Error> {
        let blobs = Arc::new(BlobStore::local(scratch));
        let loader = Loader::new(options, load, &blobs);
        let all = each_file(paths, |path, spare_core| {
            loader.add(read_path(path, &options.filter, load, spare_core))
        });
        let all = all.into_iter().collect::<Result<_, _>>()?;
        Ok(Self { all, blobs, cluster: None, has_detail: options.filter.group(Group::Detail) })
    }

    /// Has `cluster` read `paths`, and spill the nodes' logs to the `shared` folder.
    pub fn read_on(
        cluster: Arc<dyn Cluster>,
        paths: &[PathBuf],
        options: &ReadOptions,
        load: &LoadContext,
        shared: PathBuf,
    ) -> Result<Self, Error> {
        let blobs = Arc::new(BlobStore::shared(shared));
        let options = &ReadOptions { kept_bytes: Some(0), ..options.clone() };
        let (loader, mut all) = (Loader::new(options, load, &blobs), Vec::new());
        let job = |path: &PathBuf| ReadFile {
            path: path.canonicalize().ok().map(PathBuf::into_os_string),
            name: path.to_string_lossy().into(),
            columns: load.columns().to_vec(),
            options: options.clone(),
        };
        let jobs: Vec<_> = paths.iter().map(job).collect();
        let jobs: Vec<_> = jobs.iter().map(|job| (&[][..], job)).collect();
        // No node is known yet, so these jobs run on an empty set of them.
        let (metadata, workers) = (RunMetadata::default(), Some(cluster.clone()));
        let nodes = Nodes::new(Vec::new(), metadata, blobs.clone(), workers, None)?;
        nodes.run_jobs(&jobs, |at, (result, bytes_read)| {
            load.advance(bytes_read);
            all.push(match result {
                FileResult::Node(metadata, records) => loader.node(*metadata, records),
                FileResult::Other(blob) => {
                    let log: NodeLog = blobs.get(&blob)?;
                    load.hold(log.heap_bytes());
                    Input::Other(Box::new(log))
                }
                FileResult::Unreachable => {
                    loader.add(read_path(&paths[at], &options.filter, load, false))?
                }
            });
            Ok(())
        })?;
        Ok(Self {
            all,
            blobs,
            cluster: Some(cluster),
            has_detail: options.filter.group(Group::Detail),
        })
    }

    /// Logs that have been read already.
    pub fn of(
        logs: impl IntoIterator<Item = NodeLog>,
        options: &ReadOptions,
    ) -> Result<Self, Error> {
        let blobs = Arc::new(BlobStore::local(std::env::temp_dir()));
        let load = LoadContext::default();
        let loader = Loader::new(options, &load, &blobs);
        let all = logs.into_iter().map(|log| loader.add(log)).collect::<Result<_, _>>()?;
        Ok(Self { all, blobs, cluster: None, has_detail: true })
    }

    /// What is known of each file, in the order given.
    pub fn files(&self) -> impl Iterator<Item = &FileReport> {
        self.all.iter().map(Input::file)
    }

    /// Forgets the files that are not marked true.
    pub fn keep(&mut self, marks: impl IntoIterator<Item = bool>) {
        let mut marks = marks.into_iter();
        self.all.retain(|_| marks.next().unwrap_or(true));
    }
}
