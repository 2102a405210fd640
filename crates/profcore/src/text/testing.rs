//! Reads a text for a test, and shows its records as plain values.

use crate::Control;
use crate::model::{Bytes, Nanos};
use crate::read::NodeLog;
use crate::read::records::{Remark, Sample, TextMemory};

pub fn read(text: &str) -> NodeLog {
    super::read("test.txt", text.as_bytes(), &Control::default()).unwrap().unwrap()
}

/// Each memory's id and name.
pub fn memories(log: &NodeLog) -> Vec<(&str, &str)> {
    let text = |handle| log.strings.get(handle).unwrap();
    log.rows::<TextMemory>().map(|row| (text(row.id), text(row.name))).collect()
}

/// The bytes in each sample, memory by memory.
pub fn sizes(log: &NodeLog) -> Vec<Bytes> {
    log.rows::<Sample>().map(|row| row.bytes.unwrap()).collect()
}

/// The time of each sample, memory by memory.
pub fn times(log: &NodeLog) -> Vec<Nanos> {
    log.rows::<Sample>().map(|row| row.time.unwrap()).collect()
}

/// Each remark's code and example.
pub fn remarks(log: &NodeLog) -> Vec<(&str, &str)> {
    let text = |handle| log.strings.get(handle).unwrap();
    log.rows::<Remark>().map(|row| (text(row.code), text(row.example))).collect()
}
