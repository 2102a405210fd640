//! A nameless file for the pages of tables that do not fit in memory.
//!
//! The [`BlobStore`](super::BlobStore) moves whole logs to disk, so each log must fit in memory
//! while it is read and used. This goes further: a page is written as soon as it is full, and is
//! read back alone through a small cache. That lets one log be larger than memory, and lets the
//! critical path follow events from node to node under a memory limit.
//!
//! A failed read cannot be returned from the middle of a row, so it is noted for [`Spill::check`].

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::packed::WINDOW;

/// How many pages each thread keeps: about 20 MB.
const CACHED_PAGES: usize = 1024;

/// Numbers the pages of every spill file, so that no cache can confuse two.
static SERIAL: AtomicU64 = AtomicU64::new(1);

thread_local! {
    static CACHE: RefCell<Vec<(u64, Vec<u8>)>> = RefCell::new(vec![(0, Vec::new()); CACHED_PAGES]);
}

/// Where a page lies in the file.
#[derive(Clone, Copy, Debug)]
pub(super) struct PageLocation {
    serial: u64,
    offset: u64,
    bytes: usize,
}

/// Scratch space on disk. It has no name, so it vanishes however the process ends.
#[derive(Debug)]
pub struct Spill {
    file: File,
    end: AtomicU64,
    failed: AtomicBool,
}

impl Spill {
    /// Scratch space in `folder`.
    pub fn new(folder: &Path) -> io::Result<Arc<Self>> {
        let file = tempfile::tempfile_in(folder)?;
        Ok(Arc::new(Self { file, end: AtomicU64::new(0), failed: AtomicBool::new(false) }))
    }

    /// Fails if a page could not be read back, which makes every result void.
    pub fn check(&self) -> io::Result<()> {
        match self.failed.load(Relaxed) {
            true => Err(io::Error::other("the temporary file of records cannot be read back")),
            false => Ok(()),
        }
    }

    /// Appends a page, unless the disk has no room.
    pub(super) fn write(&self, page: &[u8]) -> Option<PageLocation> {
        let offset = self.end.fetch_add(page.len() as u64, Relaxed);
        self.file.write_all_at(page, offset).ok()?;
        Some(PageLocation { serial: SERIAL.fetch_add(1, Relaxed), offset, bytes: page.len() })
    }

    /// The bytes of a page from `at` on.
    #[cold]
    pub(super) fn window(&self, location: PageLocation, at: usize) -> [u8; WINDOW] {
        self.read(location, |page| page.get(at..)?.first_chunk().copied()).unwrap_or([0; WINDOW])
    }

    /// All bytes of a page.
    #[cold]
    pub(super) fn page(&self, location: PageLocation) -> Vec<u8> {
        self.read(location, <[u8]>::to_vec)
    }

    fn read<T>(&self, location: PageLocation, take: impl FnOnce(&[u8]) -> T) -> T {
        CACHE.with_borrow_mut(|cache| {
            let (serial, page) = &mut cache[location.serial as usize % CACHED_PAGES];
            if *serial != location.serial {
                page.resize(location.bytes, 0);
                let failed = self.file.read_exact_at(page, location.offset).is_err();
                self.failed.fetch_or(failed, Relaxed);
                *serial = location.serial;
            }
            take(page)
        })
    }
}
