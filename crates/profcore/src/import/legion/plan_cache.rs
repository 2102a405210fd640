//! The files of a run have the same header, so each thread keeps the plan of its last one.

use std::cell::Cell;
use std::rc::Rc;

use super::header;
use super::plan::Plan;
use crate::import::stream::buffer::Buffer;
use crate::storage::{Group, ReadError, RecordFilter};

/// What a header says, and how to decode what follows it.
pub struct Compiled {
    pub format: Option<u32>,
    pub build: Option<String>,
    pub plan: Result<Plan, ReadError>,
}

struct Cached {
    header: Vec<u8>,
    groups: Vec<Group>,
    compiled: Rc<Compiled>,
}

thread_local! {
    static LAST: Cell<Option<Cached>> = const { Cell::new(None) };
}

/// Reads the header, and leaves `buffer` at the first record.
pub fn compile(buffer: &mut Buffer, filter: &RecordFilter) -> Result<Rc<Compiled>, ReadError> {
    if let Some(cached) = LAST.take()
        && cached.groups == filter.groups
        && buffer.bytes().starts_with(&cached.header)
    {
        buffer.consume(cached.header.len());
        let compiled = cached.compiled.clone();
        LAST.set(Some(cached));
        return Ok(compiled);
    }
    let header = header::read(buffer)?;
    let (format, build) = (header.format, header.build.clone());
    let compiled = Rc::new(Compiled { format, build, plan: Plan::compile(header, filter) });
    LAST.set(buffer.consumed().map(|header| Cached {
        header: header.to_vec(),
        groups: filter.groups.clone(),
        compiled: compiled.clone(),
    }));
    Ok(compiled)
}
