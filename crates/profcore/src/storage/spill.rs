//! A nameless file that holds pages which do not fit in memory, read back through a small cache.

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
pub(super) struct Place {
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

    pub(super) fn write(&self, page: &[u8]) -> Option<Place> {
        let offset = self.end.fetch_add(page.len() as u64, Relaxed);
        self.file.write_all_at(page, offset).ok()?;
        Some(Place { serial: SERIAL.fetch_add(1, Relaxed), offset, bytes: page.len() })
    }

    #[cold]
    pub(super) fn window(&self, place: Place, at: usize) -> [u8; WINDOW] {
        CACHE.with_borrow_mut(|cache| {
            let (serial, page) = &mut cache[place.serial as usize % CACHED_PAGES];
            if *serial != place.serial {
                page.resize(place.bytes, 0);
                let failed = self.file.read_exact_at(page, place.offset).is_err();
                self.failed.fetch_or(failed, Relaxed);
                *serial = place.serial;
            }
            page.get(at..).and_then(<[u8]>::first_chunk).copied().unwrap_or([0; WINDOW])
        })
    }
}
