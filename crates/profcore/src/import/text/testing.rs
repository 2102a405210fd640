//! Reads a text for a test, and shows its records as plain values.

use crate::model::Nanos;
use crate::storage::records::{ParseWarning, Sample, TextMemory};
use crate::storage::{LoadContext, NodeLog};

pub fn read(text: &str) -> NodeLog {
    read_as("", text).unwrap()
}

/// Reads `text` as with `--columns`, and gives the refusal if there is one.
pub fn read_as(columns: &str, text: &str) -> Result<NodeLog, String> {
    let names: Vec<_> = columns.split_terminator(',').map(String::from).collect();
    let load = LoadContext::default().with_columns(&names);
    let read = crate::import::registry::read("test.txt", text.as_bytes(), &load);
    read.map(Option::unwrap).map_err(|error| error.to_string())
}

/// Each memory's id and name.
pub fn memories(log: &NodeLog) -> Vec<(&str, &str)> {
    let text = |handle| log.strings.get(handle).unwrap();
    log.rows::<TextMemory>().map(|row| (text(row.id), text(row.name))).collect()
}

/// The bytes in each sample, memory by memory.
pub fn sizes(log: &NodeLog) -> Vec<i64> {
    log.rows::<Sample>().map(|row| row.bytes.unwrap().0).collect()
}

/// The time of each sample, memory by memory.
pub fn times(log: &NodeLog) -> Vec<Nanos> {
    log.rows::<Sample>().map(|row| row.time.unwrap()).collect()
}

/// Each warning's code and example.
pub fn warnings(log: &NodeLog) -> Vec<(&str, &str)> {
    let text = |handle| log.strings.get(handle).unwrap();
    log.rows::<ParseWarning>().map(|row| (text(row.code), text(row.example))).collect()
}
