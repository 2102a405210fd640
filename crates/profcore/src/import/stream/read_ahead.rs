//! Inflates on one thread while another decodes, for when there are more cores than files.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use super::buffer::{BUFFER_BYTES, Feed};
use crate::storage::ReadError;

const CHUNKS: usize = 4;

#[derive(Default)]
struct Chunk {
    bytes: Vec<u8>,
    bytes_in: u64,
    damage: Option<ReadError>,
}

/// The reading end. Chunks go round between the two threads, so nothing more is allocated.
struct ReadAhead {
    full: Receiver<Chunk>,
    empty: Sender<Vec<u8>>,
    chunk: Chunk,
    taken: usize,
}

impl Feed for ReadAhead {
    fn read(&mut self, out: &mut [u8]) -> usize {
        if self.taken == self.chunk.bytes.len() {
            let Ok(next) = self.full.recv() else { return 0 };
            drop(self.empty.send(std::mem::replace(&mut self.chunk, next).bytes));
            self.taken = 0;
        }
        let count = out.len().min(self.chunk.bytes.len() - self.taken);
        out[..count].copy_from_slice(&self.chunk.bytes[self.taken..][..count]);
        self.taken += count;
        count
    }

    fn bytes_in(&self) -> u64 {
        self.chunk.bytes_in
    }

    fn take_damage(&mut self) -> Option<ReadError> {
        self.chunk.damage.take()
    }
}

/// Gives `consume` the bytes of `source`, which another thread reads a little ahead of it.
/// It returns none if no thread can be started.
pub fn read_ahead<T>(
    source: &mut (impl Feed + Send),
    consume: impl FnOnce(&mut dyn Feed) -> T,
) -> Option<T> {
    let ((filled, full), (empty, emptied)) = (channel(), channel::<Vec<u8>>());
    (0..CHUNKS).for_each(|_| drop(empty.send(Vec::new())));
    let produce = move || {
        for mut bytes in emptied {
            bytes.resize(BUFFER_BYTES, 0);
            let count = source.read(&mut bytes);
            bytes.truncate(count);
            let damage = if count == 0 { source.take_damage() } else { None };
            if filled.send(Chunk { bytes, bytes_in: source.bytes_in(), damage }).is_err()
                || count == 0
            {
                break;
            }
        }
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, produce).ok()?;
        Some(consume(&mut ReadAhead { full, empty, chunk: Chunk::default(), taken: 0 }))
    })
}
