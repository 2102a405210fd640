//! Collects what `profview record --heap` found, by process and place, on the run's time axis.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::text_logs::TextLogs;
use crate::link::RunMetadata;
use crate::model::{Bytes, MemoryIndex, Nanos, StackIndex, Steps, Sym};
use crate::storage::NodeLog;
use crate::storage::records::{self, HeapChange, HeapLook, TextMemory};

/// Where blocks were allocated. Of an unknown place, all is none.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct HeapPlace {
    /// The program's own lines.
    pub stack: Option<StackIndex>,
    /// The program's innermost native function and the file that it is in, if that has no lines.
    pub function: Option<Sym>,
    pub file: Option<Sym>,
    /// The library's function that the program called.
    pub call: Option<Sym>,
    /// The innermost library that is not the language's own.
    pub library: Option<Sym>,
    /// Whether Legion, Legate, a compiler or an import asked for the blocks.
    pub is_in_runtime: bool,
}

/// Estimates of what a place has allocated and not freed.
#[derive(Debug)]
pub struct Held {
    pub place: HeapPlace,
    pub bytes: Steps,
    pub blocks: Steps<i64>,
    /// The standard error of `bytes`.
    pub error: Steps,
}

/// The heap of one process.
#[derive(Debug)]
pub struct ProcessHeap {
    /// The memory that has the process's resident size.
    pub memory: MemoryIndex,
    /// When it was looked at, in order. The last look may be after its end.
    pub looks: Vec<Nanos>,
    pub places: Vec<Held>,
    pub reuses: Vec<Reuse>,
}

/// How much of its older memory a process has used again, since the count before.
#[derive(Clone, Copy, Debug)]
pub struct Reuse {
    pub time: Nanos,
    pub bytes: Bytes,
    /// One use counts for a whole page of this size.
    pub page: Bytes,
}

/// The processes whose resident size was sampled too, in the order of their memories.
pub fn collect(texts: &TextLogs, run: &mut RunMetadata) -> Vec<ProcessHeap> {
    let logs = || texts.0.iter().map(|text| &text.records);
    if logs().all(|log| log.row_count::<HeapLook>() == 0) {
        return Vec::new();
    }
    let mut memories = FxHashMap::default();
    for text in &texts.0 {
        for (row, at) in text.records.rows::<TextMemory>().zip(0..).filter(|it| it.0.recorded) {
            memories.extend(text.records.strings.get(row.id).zip(text.memory(at, &run.machine)));
        }
    }
    let mut all = Vec::new();
    for log in logs() {
        let places = places(log, run);
        let (mut looks, mut processes) =
            (Vec::new(), BTreeMap::<_, (Vec<_>, BTreeMap<_, _>, Vec<_>)>::new());
        for HeapLook { host, pid, time, reused, page } in log.rows() {
            let id = format!("{}:pid:{pid}", log.strings.get(host).unwrap_or_default());
            let found = memories.get(id.as_str());
            let look = found.and_then(|&(memory, clock)| Some((memory, clock.time(Some(time))?)));
            if let Some((memory, time)) = look {
                let (looks, _, reuses) = processes.entry(memory).or_default();
                looks.push(time);
                reuses.extend(reused.zip(page).map(|(bytes, page)| Reuse { time, bytes, page }));
            }
            looks.push(look);
        }
        for change in log.rows::<HeapChange>() {
            if let Some(&Some((memory, time))) = looks.get(change.look as usize) {
                let changes = &mut processes.entry(memory).or_default().1;
                changes.entry(change.place).or_insert_with(Vec::new).push((time, change));
            }
        }
        for (memory, (mut looks, changes, reuses)) in processes {
            let place = |number| places.get(&number).copied().unwrap_or_default();
            let places =
                changes.into_iter().map(|(number, its)| held(place(number), its)).collect();
            looks.sort_unstable();
            all.push(ProcessHeap { memory, looks, places, reuses });
        }
    }
    all.sort_by_key(|process| process.memory);
    all
}

fn places(log: &NodeLog, run: &mut RunMetadata) -> FxHashMap<u32, HeapPlace> {
    let place = |row: records::HeapPlace| {
        let [stack, function, file, call, library] =
            [row.stack, row.function, row.file, row.call, row.library]
                .map(|text| log.strings.get(text).map(|text| run.strings.intern(text)));
        let stack = stack.and_then(|text| run.names.origin_of_text(text)).map(|it| it.stack);
        let is_in_runtime = row.is_in_runtime;
        (row.place, HeapPlace { stack, function, file, call, library, is_in_runtime })
    };
    log.rows().map(place).collect()
}

fn held(place: HeapPlace, mut changes: Vec<(Nanos, HeapChange)>) -> Held {
    // The host's clock may have been set back.
    changes.sort_by_key(|change| change.0);
    let sizes = |size: fn(&HeapChange) -> Option<Bytes>| {
        let known = |row| size(row).unwrap_or_default().max(Bytes::ZERO);
        Steps::from_levels(changes.iter().map(|(time, row)| (*time, known(row))))
    };
    let blocks = sizes(|row| Some(Bytes::logged(row.blocks))).bare();
    Held { place, bytes: sizes(|row| row.bytes), blocks, error: sizes(|row| row.error) }
}
