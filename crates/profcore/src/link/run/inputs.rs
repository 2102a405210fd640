//! The first step: each file is read alone, and only its head need stay in memory.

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
use crate::storage::{BlobRef, BlobStore, FileReport, LoadContext, NodeLog, RecordFilter, parquet};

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
            Self::Node(head, _) => &head.file,
            Self::Other(log) => &log.file,
        }
    }
}

/// How to read a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReadOptions {
    /// What to keep of each file.
    pub wanted: RecordFilter,
    /// Shorter mapper and runtime calls are left out.
    pub shortest_call: Option<Nanos>,
    /// The bytes of records to keep in memory, if not all. Logs beyond those are parked on disk.
    pub kept_bytes: Option<u64>,
}

/// The head of `log` and the log again, if it is a node's.
fn with_head(
    mut log: NodeLog,
    reading: &ReadOptions,
    control: &LoadContext,
) -> (Option<LogMetadata>, NodeLog) {
    let Some(node) = log.file.node.filter(|_| log.file.records > 0 && !log.file.skipped) else {
        return (None, log);
    };
    if let Some(shortest) = reading.shortest_call {
        rewrite::drop_short_calls(&mut log, shortest, control);
    }
    let log = LegionLog { node, records: Arc::new(log) };
    let (head, mut log) = (LogMetadata::new(&log), Arc::unwrap_or_clone(log.records));
    log.forget_kind_names();
    (Some(head), log)
}

/// Reads a file on a worker.
#[derive(Serialize, Deserialize)]
pub struct ReadFile {
    /// The file's real path, since a worker has its own directory and its own `/dev/stdin`.
    path: Option<OsString>,
    /// The path as the user gave it, which reports use.
    name: String,
    columns: Vec<String>,
    reading: ReadOptions,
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
        let log = read_named(path, &self.name, &self.reading.wanted, &load, false);
        let result = match with_head(log, &self.reading, &load) {
            (Some(head), log) => FileResult::Node(Box::new(head), Records::spill(log, blobs)?),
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
}

/// Decides where each log stays.
struct Loader<'a> {
    reading: &'a ReadOptions,
    control: &'a LoadContext,
    blobs: &'a BlobStore,
    bytes: AtomicU64,
    vocabularies: Mutex<FxHashSet<Arc<ByteBuf>>>,
}

impl<'a> Loader<'a> {
    fn new(reading: &'a ReadOptions, control: &'a LoadContext, blobs: &'a BlobStore) -> Self {
        Self { reading, control, blobs, bytes: AtomicU64::new(0), vocabularies: Mutex::default() }
    }

    fn node(&self, mut head: LogMetadata, records: Records) -> Input {
        let mut known = self.vocabularies.lock().unwrap_or_else(PoisonError::into_inner);
        match known.get(&head.vocabulary) {
            Some(same) => head.vocabulary = same.clone(),
            None => drop(known.insert(head.vocabulary.clone())),
        }
        Input::Node(Box::new(head), records)
    }

    fn take(&self, log: NodeLog) -> Result<Input, Error> {
        let (head, log) = match with_head(log, self.reading, self.control) {
            (Some(head), log) => (head, log),
            (None, log) => return Ok(Input::Other(Box::new(log))),
        };
        let bytes = self.bytes.fetch_add(head.bytes, Relaxed) + head.bytes;
        let is_beyond = self.reading.kept_bytes.is_some_and(|most| bytes > most);
        // Pages that were spilled as they were read are on disk already.
        if is_beyond && self.control.spill().is_none() && self.blobs.use_disk() {
            self.control.release(head.bytes);
            Ok(self.node(head, Records::spill(log, self.blobs)?))
        } else {
            Ok(self.node(head, Records::InMemory(Arc::new(log))))
        }
    }
}

impl Inputs {
    /// Reads `paths` in parallel. Logs that there is no room for are parked in `scratch`.
    pub fn read(
        paths: &[PathBuf],
        reading: &ReadOptions,
        control: &LoadContext,
        scratch: PathBuf,
    ) -> Result<Self, Error> {
        let blobs = Arc::new(BlobStore::local(scratch));
        if control.spill().is_some() {
            // Where there is no room for the records, there is none for the mail either.
            blobs.use_disk();
        }
        let intake = Loader::new(reading, control, &blobs);
        let all = each_file(paths, |path, spare_core| {
            intake.take(read_path(path, &reading.wanted, control, spare_core))
        });
        Ok(Self { all: all.into_iter().collect::<Result<_, _>>()?, blobs, cluster: None })
    }

    /// Has `cluster` read `paths`, and park the nodes' logs in the `shared` folder.
    pub fn read_on(
        cluster: Arc<dyn Cluster>,
        paths: &[PathBuf],
        reading: &ReadOptions,
        control: &LoadContext,
        shared: PathBuf,
    ) -> Result<Self, Error> {
        let blobs = Arc::new(BlobStore::shared(shared));
        let reading = &ReadOptions { kept_bytes: Some(0), ..reading.clone() };
        let (intake, mut all) = (Loader::new(reading, control, &blobs), Vec::new());
        let job = |path: &PathBuf| ReadFile {
            path: path.canonicalize().ok().map(PathBuf::into_os_string),
            name: path.to_string_lossy().into(),
            columns: control.columns().to_vec(),
            reading: reading.clone(),
        };
        let jobs: Vec<_> = paths.iter().map(job).collect();
        let jobs: Vec<_> = jobs.iter().map(|job| (&[][..], job)).collect();
        let (metadata, workers) = (RunMetadata::default(), Some(cluster.clone()));
        Nodes::new(Vec::new(), metadata, blobs.clone(), workers, None)?.run_jobs(
            &jobs,
            |at, (result, bytes_read)| {
                control.advance(bytes_read);
                all.push(match result {
                    FileResult::Node(head, records) => intake.node(*head, records),
                    FileResult::Other(blob) => {
                        let log: NodeLog = blobs.get(&blob)?;
                        control.hold(log.heap_bytes());
                        Input::Other(Box::new(log))
                    }
                    FileResult::Unreachable => {
                        intake.take(read_path(&paths[at], &reading.wanted, control, false))?
                    }
                });
                Ok(())
            },
        )?;
        Ok(Self { all, blobs, cluster: Some(cluster) })
    }

    /// Logs that have been read already.
    pub fn of(
        logs: impl IntoIterator<Item = NodeLog>,
        reading: &ReadOptions,
    ) -> Result<Self, Error> {
        let (blobs, control) =
            (Arc::new(BlobStore::local(std::env::temp_dir())), LoadContext::default());
        let intake = Loader::new(reading, &control, &blobs);
        let all = logs.into_iter().map(|log| intake.take(log)).collect::<Result<_, _>>()?;
        Ok(Self { all, blobs, cluster: None })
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::Spill;

    #[test]
    fn a_load_that_spills_its_records_files_its_mail_too() {
        let folder = tempfile::tempdir().unwrap();
        let is_filed = |control: LoadContext| {
            let inputs =
                Inputs::read(&[], &ReadOptions::default(), &control, folder.path().into()).unwrap();
            // A filed letter is only the place of its bytes.
            postcard::to_stdvec(&inputs.blobs.put_bytes(vec![7; 999]).unwrap()).unwrap().len() < 999
        };
        assert!(is_filed(LoadContext::default().spilling(Spill::new(folder.path()).unwrap())));
        assert!(!is_filed(LoadContext::default()));
    }
}
