//! Keeps serialized values, called blobs, that one step of the work leaves for a later one.
//!
//! The later step may run in another process, and there may be more blobs than fit in memory. So
//! steps pass a small [`BlobRef`] around. The first few bytes stay in memory, and the rest go to a
//! scratch file. On a cluster, all go to a shared folder.

use std::fmt::Display;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::model::Error;

/// A shorter blob stays inside its reference, which is cheaper than a read from disk.
const MIN_BYTES_ON_DISK: usize = 256;
/// A run whose blobs take no more than this needs no scratch file.
const MAX_BYTES_IN_MEMORY: u64 = 2 << 20;

/// A blob's bytes, or where they are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlobRef(Location);

impl BlobRef {
    /// A blob that stays in memory.
    pub fn inline(mut bytes: Vec<u8>) -> Self {
        bytes.shrink_to_fit();
        Self(Location::Inline(Arc::new(bytes.into())))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Location {
    Inline(Arc<ByteBuf>),
    /// In the named file of the shared folder, or else in the scratch file.
    OnDisk {
        file: Option<Arc<str>>,
        offset: u64,
        length: usize,
    },
}

/// The file that new blobs are appended to.
#[derive(Debug)]
struct BlobFile {
    file: File,
    name: Option<Arc<str>>,
    end: AtomicU64,
}

/// Writes blobs, and reads them back.
#[derive(Debug)]
pub struct BlobStore {
    folder: PathBuf,
    is_shared: bool,
    /// The bytes of all blobs that were long enough for the disk.
    bytes: AtomicU64,
    file: Mutex<Option<Arc<BlobFile>>>,
}

impl BlobStore {
    /// Keeps blobs in memory while they are few, and then in a nameless file in `folder`.
    pub fn local(folder: PathBuf) -> Self {
        Self { folder, is_shared: false, bytes: AtomicU64::new(0), file: Mutex::default() }
    }

    /// Keeps blobs in `folder`, where other processes can read them.
    pub fn shared(folder: PathBuf) -> Self {
        Self { is_shared: true, ..Self::local(folder) }
    }

    /// Where its files are.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn file(&self, create: bool) -> io::Result<Option<Arc<BlobFile>>> {
        let mut current = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        if current.is_none() && create {
            let (file, name) = if self.is_shared {
                let (file, path) = tempfile::NamedTempFile::with_prefix_in("blobs-", &self.folder)?
                    .keep()
                    .map_err(|failed| failed.error)?;
                (file, path.file_name().map(|name| name.to_string_lossy().into()))
            } else {
                (tempfile::tempfile_in(&self.folder)?, None)
            };
            *current = Some(Arc::new(BlobFile { file, name, end: AtomicU64::new(0) }));
        }
        Ok(current.clone())
    }

    /// Writes blobs to disk from now on, and says whether it can.
    pub fn use_disk(&self) -> bool {
        self.file(true).is_ok()
    }

    /// Closes its shared file, since a network file system shows others only what was closed.
    pub fn publish(&self) {
        if self.is_shared {
            self.file.lock().unwrap_or_else(PoisonError::into_inner).take();
        }
    }

    fn append(&self, bytes: &[u8]) -> io::Result<Option<Location>> {
        let are_many = self.bytes.fetch_add(bytes.len() as u64, Relaxed) + bytes.len() as u64
            > MAX_BYTES_IN_MEMORY;
        let Some(to) = self.file(self.is_shared || are_many)? else { return Ok(None) };
        let offset = to.end.fetch_add(bytes.len() as u64, Relaxed);
        to.file.write_all_at(bytes, offset)?;
        Ok(Some(Location::OnDisk { file: to.name.clone(), offset, length: bytes.len() }))
    }

    /// Stores `bytes`. If a scratch file has no room for them, they stay in memory.
    pub fn put_bytes(&self, bytes: Vec<u8>) -> Result<BlobRef, Error> {
        let written = if bytes.len() < MIN_BYTES_ON_DISK { Ok(None) } else { self.append(&bytes) };
        match written {
            Ok(Some(location)) => Ok(BlobRef(location)),
            Err(cause) if self.is_shared => Err(self.error(cause)),
            _ => Ok(BlobRef::inline(bytes)),
        }
    }

    /// Stores `value`.
    pub fn put(&self, value: &impl Serialize) -> Result<BlobRef, Error> {
        self.put_bytes(self.encode(value)?)
    }

    /// The bytes of a blob.
    pub fn get_bytes(&self, BlobRef(location): &BlobRef) -> Result<Arc<ByteBuf>, Error> {
        let (name, offset, mut bytes) = match location {
            Location::Inline(bytes) => return Ok(bytes.clone()),
            Location::OnDisk { file, offset, length } => (file, *offset, vec![0; *length]),
        };
        let mut read = || match name {
            Some(name) => File::open(self.folder.join(&**name))?.read_exact_at(&mut bytes, offset),
            None => {
                let scratch = self.file(false)?.ok_or(io::ErrorKind::NotFound)?;
                scratch.file.read_exact_at(&mut bytes, offset)
            }
        };
        read().map_err(|cause| self.error(cause))?;
        Ok(Arc::new(bytes.into()))
    }

    /// The value in a blob.
    pub fn get<T: DeserializeOwned>(&self, blob: &BlobRef) -> Result<T, Error> {
        self.decode(&self.get_bytes(blob)?)
    }

    /// `value` in the encoding of blobs.
    pub fn encode(&self, value: &impl Serialize) -> Result<Vec<u8>, Error> {
        postcard::to_stdvec(value).map_err(|cause| self.error(cause))
    }

    /// The reverse of [`Self::encode`].
    pub fn decode<T: DeserializeOwned>(&self, bytes: &[u8]) -> Result<T, Error> {
        postcard::from_bytes(bytes).map_err(|cause| self.error(cause))
    }

    /// The error for a file in its folder that cannot be written or read.
    pub fn error(&self, cause: impl Display) -> Error {
        let text = format!("a working file in {} cannot be used: {cause}", self.folder.display());
        Error::Lost(Box::new(io::Error::other(text)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_process_reads_a_shared_blob_and_fails_on_a_lost_one() {
        let folder = tempfile::tempdir().unwrap();
        let [writer, reader] = [(); 2].map(|()| BlobStore::shared(folder.path().into()));
        let (short, long) = (writer.put(&7u64).unwrap(), writer.put(&vec![u64::MAX; 99]).unwrap());
        assert_eq!(reader.get::<Vec<u64>>(&long).unwrap(), [u64::MAX; 99]);
        drop(folder);
        assert_eq!(reader.get::<u64>(&short).unwrap(), 7);
        assert!(matches!(reader.get::<Vec<u64>>(&long), Err(Error::Lost(_))));
    }

    #[test]
    fn blobs_beyond_the_first_few_go_to_disk() {
        let blobs = BlobStore::local(std::env::temp_dir());
        let put = |_| blobs.put_bytes(vec![7; MAX_BYTES_IN_MEMORY as usize / 2]).unwrap();
        let all = [(); 3].map(put);
        assert_eq!(
            all.each_ref().map(|it| matches!(it.0, Location::Inline(_))),
            [true, true, false]
        );
        assert_eq!(blobs.get_bytes(&all[2]).unwrap(), blobs.get_bytes(&all[0]).unwrap());
    }

    #[test]
    fn a_blob_that_cannot_be_written_to_a_scratch_file_stays_in_memory() {
        let blobs = BlobStore::local("/no/such/folder".into());
        assert!(!blobs.use_disk());
        assert_eq!(blobs.get::<Vec<u8>>(&blobs.put(&vec![1u8; 999]).unwrap()).unwrap(), [1; 999]);
    }
}
