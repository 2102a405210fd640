//! Letters: values that one step of the work leaves for a later one, which may run in another
//! process. A small run keeps them in memory, a large one in a scratch file, and a cluster in a
//! folder that it shares.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::model::{Error, Loss};

/// A shorter letter is not worth a read.
const SHORTEST_FILED: usize = 256;

/// A value as bytes, or the place of those.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BlobRef(Place);

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Place {
    Here(Arc<ByteBuf>),
    /// In the named file of the shared folder, or else in the scratch file.
    Filed {
        file: Option<Arc<str>>,
        offset: u64,
        length: usize,
    },
}

#[derive(Debug)]
struct BlobFile {
    file: File,
    name: Option<Arc<str>>,
    end: AtomicU64,
}

/// Keeps letters. The first one that is lost makes every result void, which [`Self::check`] says.
#[derive(Debug)]
pub struct BlobStore {
    folder: PathBuf,
    is_shared: bool,
    drawer: Mutex<Option<Arc<BlobFile>>>,
    loss: OnceLock<Loss>,
}

impl BlobStore {
    /// Keeps letters in memory until [`Self::start_filing`], and then in a nameless file in `folder`.
    pub fn local(folder: PathBuf) -> Self {
        Self { folder, is_shared: false, drawer: Mutex::default(), loss: OnceLock::new() }
    }

    /// Files letters in `folder`, where other processes find them.
    pub fn shared(folder: PathBuf) -> Self {
        Self { is_shared: true, ..Self::local(folder) }
    }

    /// Where its files are.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn drawer(&self, create: bool) -> io::Result<Option<Arc<BlobFile>>> {
        let mut drawer = self.drawer.lock().unwrap_or_else(PoisonError::into_inner);
        if drawer.is_none() && create {
            let (file, name) = if self.is_shared {
                let (file, path) = tempfile::NamedTempFile::with_prefix_in("blobs-", &self.folder)?
                    .keep()
                    .map_err(|failed| failed.error)?;
                (file, path.file_name().map(|name| name.to_string_lossy().into()))
            } else {
                (tempfile::tempfile_in(&self.folder)?, None)
            };
            *drawer = Some(Arc::new(BlobFile { file, name, end: AtomicU64::new(0) }));
        }
        Ok(drawer.clone())
    }

    /// Files the letters from now on, and says whether it can.
    pub fn start_filing(&self) -> bool {
        self.drawer(true).is_ok()
    }

    /// Closes its shared file, since a network file system shows others only what was closed.
    pub fn publish(&self) {
        if self.is_shared {
            self.drawer.lock().unwrap_or_else(PoisonError::into_inner).take();
        }
    }

    fn file(&self, bytes: &[u8]) -> io::Result<Option<Place>> {
        let Some(drawer) = self.drawer(self.is_shared)? else { return Ok(None) };
        let offset = drawer.end.fetch_add(bytes.len() as u64, Relaxed);
        drawer.file.write_all_at(bytes, offset)?;
        Ok(Some(Place::Filed { file: drawer.name.clone(), offset, length: bytes.len() }))
    }

    /// A letter of these bytes. If a scratch file has no room for them, they stay in memory.
    pub fn send_bytes(&self, mut bytes: Vec<u8>) -> BlobRef {
        let filed = if bytes.len() < SHORTEST_FILED { Ok(None) } else { self.file(&bytes) };
        let filed = if self.is_shared { self.or_lose(filed) } else { filed.ok() };
        BlobRef(filed.flatten().unwrap_or_else(|| {
            bytes.shrink_to_fit();
            Place::Here(Arc::new(bytes.into()))
        }))
    }

    /// A letter of `value`.
    pub fn send(&self, value: &impl Serialize) -> BlobRef {
        self.send_bytes(self.or_lose(postcard::to_stdvec(value)).unwrap_or_default())
    }

    fn fetch(&self, BlobRef(place): &BlobRef) -> io::Result<Arc<ByteBuf>> {
        let (file, offset, mut bytes) = match place {
            Place::Here(bytes) => return Ok(bytes.clone()),
            Place::Filed { file, offset, length } => (file, *offset, vec![0; *length]),
        };
        match file {
            Some(name) => File::open(self.folder.join(&**name))?.read_exact_at(&mut bytes, offset),
            None => {
                let drawer = self.drawer(false)?.ok_or(io::ErrorKind::NotFound)?;
                drawer.file.read_exact_at(&mut bytes, offset)
            }
        }?;
        Ok(Arc::new(bytes.into()))
    }

    /// The bytes of a letter, unless it is lost.
    pub fn open_bytes(&self, letter: &BlobRef) -> Option<Arc<ByteBuf>> {
        self.or_lose(self.fetch(letter))
    }

    /// The value in a letter, unless it is lost.
    pub fn open<T: DeserializeOwned>(&self, letter: &BlobRef) -> Option<T> {
        self.or_lose(postcard::from_bytes(&self.open_bytes(letter)?))
    }

    /// The value, or else none, with the error noted as a loss.
    pub fn or_lose<T>(&self, result: Result<T, impl std::fmt::Display>) -> Option<T> {
        let lose = |error| self.lose(Loss::in_folder(&self.folder, &error));
        result.map_err(lose).ok()
    }

    /// Notes that some of the work is lost.
    pub fn lose(&self, loss: Loss) {
        self.loss.get_or_init(|| loss);
    }

    /// Fails if any of the work was lost.
    pub fn check(&self) -> Result<(), Error> {
        self.loss.get().map_or(Ok(()), |loss| Err(Error::Lost(loss.clone())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_process_opens_a_shared_letter_and_notes_a_lost_one() {
        let folder = tempfile::tempdir().unwrap();
        let [sender, receiver] = [(); 2].map(|()| BlobStore::shared(folder.path().into()));
        let (short, long) = (sender.send(&7u64), sender.send(&vec![u64::MAX; 99]));
        assert_eq!(receiver.open(&long), Some(vec![u64::MAX; 99]));
        assert!(receiver.check().is_ok());
        drop(folder);
        assert_eq!((receiver.open(&short), receiver.open::<Vec<u64>>(&long)), (Some(7u64), None));
        assert!(receiver.check().is_err());
    }

    #[test]
    fn a_letter_that_cannot_be_filed_stays_in_memory() {
        let blobs = BlobStore::local("/no/such/folder".into());
        assert!(!blobs.start_filing());
        assert_eq!(blobs.open(&blobs.send(&vec![1u8; 999])), Some(vec![1u8; 999]));
    }
}
