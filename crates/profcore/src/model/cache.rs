//! Values that are computed when they are first needed, and then kept.
//!
//! No lock is held while a value is computed, because a rayon thread that waits for a lock can
//! deadlock its pool. So two threads may both compute a value, and the first to finish wins.

use std::any::{Any, TypeId};
use std::convert::Infallible;
use std::sync::OnceLock;

/// The value in `cell`, which `compute` makes if there is none yet.
#[inline]
pub fn try_init<T, E>(cell: &OnceLock<T>, compute: impl FnOnce() -> Result<T, E>) -> Result<&T, E> {
    match cell.get() {
        Some(value) => Ok(value),
        None => compute().map(|value| cell.get_or_init(|| value)),
    }
}

/// At most one value of each type, in a list that only grows.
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
    #[inline]
    pub fn try_get<T: Any + Send + Sync, E>(
        &self,
        compute: impl FnOnce() -> Result<T, E>,
    ) -> Result<&T, E> {
        let (mut cache, mut compute) = (self, Some(compute));
        loop {
            match cache.0.get() {
                Some(entry) if entry.kind != TypeId::of::<T>() => cache = &entry.rest,
                Some(entry) => match entry.value.downcast_ref() {
                    Some(value) => return Ok(value),
                    None => cache = &entry.rest,
                },
                None => {
                    if let Some(compute) = compute.take() {
                        cache.append(TypeId::of::<T>(), Box::new(compute()?));
                    }
                }
            }
        }
    }

    /// The same for a computation that cannot fail.
    #[inline]
    pub fn get<T: Any + Send + Sync>(&self, compute: impl FnOnce() -> T) -> &T {
        let Ok(value) = self.try_get(|| Ok::<_, Infallible>(compute()));
        value
    }

    #[cold]
    fn append(&self, kind: TypeId, value: Box<dyn Any + Send + Sync>) {
        let (mut cache, mut entry) = (self, Box::new(Entry { kind, value, rest: Self::default() }));
        while let Err(returned) = cache.0.set(entry) {
            match cache.0.get().filter(|known| known.kind != kind) {
                Some(other) => (cache, entry) = (&other.rest, returned),
                None => return,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_computed_once_and_may_need_another() {
        let cache = Cache::default();
        assert_eq!(*cache.get(|| u64::from(*cache.get(|| 2u8)) + 1), 3);
        assert_eq!((*cache.get(|| 0u64), *cache.get(|| 0u8)), (3, 2));
    }

    #[test]
    fn an_error_is_not_kept() {
        let cache = Cache::default();
        assert_eq!(cache.try_get::<u8, _>(|| Err("lost")), Err("lost"));
        assert_eq!(cache.try_get(|| Ok::<_, &str>(7u8)), Ok(&7));
    }
}
