//! Figures that are computed when they are first asked for, and then kept.

use std::any::{Any, TypeId};
use std::sync::OnceLock;

/// At most one value of each type.
#[derive(Debug, Default)]
pub struct Cache(OnceLock<Box<Entry>>);

#[derive(Debug)]
struct Entry {
    kind: TypeId,
    value: Box<dyn Any + Send + Sync>,
    rest: Cache,
}

impl Cache {
    /// The value of type `T`, which `compute` makes if there is none yet.
    ///
    /// No lock is held meanwhile, since a rayon worker that waits for one can deadlock its pool.
    /// So two threads may both compute, and the first to finish wins.
    #[inline]
    pub fn get<T: Any + Send + Sync>(&self, compute: impl FnOnce() -> T) -> &T {
        let mut compute = Some(compute);
        let mut memo = self;
        loop {
            match memo.0.get() {
                Some(entry) if entry.kind != TypeId::of::<T>() => memo = &entry.rest,
                Some(entry) => match entry.value.downcast_ref() {
                    Some(value) => return value,
                    None => memo = &entry.rest,
                },
                None => {
                    let value = compute.take().map(|compute| Box::new(compute()));
                    value.into_iter().for_each(|value| memo.append(TypeId::of::<T>(), value));
                }
            }
        }
    }

    #[cold]
    fn append(&self, kind: TypeId, value: Box<dyn Any + Send + Sync>) {
        let (mut memo, mut entry) = (self, Box::new(Entry { kind, value, rest: Self::default() }));
        while let Err(refused) = memo.0.set(entry) {
            match memo.0.get().filter(|known| known.kind != kind) {
                Some(other) => (memo, entry) = (&other.rest, refused),
                None => return,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_is_computed_once_and_may_need_another() {
        let memo = Cache::default();
        assert_eq!(*memo.get(|| u64::from(*memo.get(|| 2u8)) + 1), 3);
        assert_eq!((*memo.get(|| 0u64), *memo.get(|| 0u8)), (3, 2));
    }
}
