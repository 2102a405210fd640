//! A Legion log's records as lines of JSON, in the file's order and under its header's names.

use std::io::{self, Read, Write};

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::header;
use super::plan::{Length, Plan, RecordPlan, excess_bits, read_integer};
use crate::import::stream::buffer::Buffer;
use crate::import::stream::gzip;
use crate::storage::{LoadContext, ReadError, RecordFilter, limits};

/// A JSON object whose keys keep their order.
struct Object<'a, V>(Vec<(&'a str, V)>);

impl<V: Serialize> Serialize for Object<'_, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

fn value(record: &RecordPlan, field: usize, bytes: &[u8], offsets: &[usize]) -> Value {
    let (declared, range) = (&record.declaration.fields[field], offsets[field]..offsets[field + 1]);
    let width = declared.width.unwrap_or(1).max(1);
    let is_signed = matches!(&*declared.label, "timestamp_t" | "long long" | "point" | "array");
    let number = |at| match read_integer(bytes, at, excess_bits(width), is_signed) {
        bits if is_signed => Value::from(bits as i64),
        bits if declared.label == "bool" => Value::from(bits != 0),
        bits => Value::from(bits),
    };
    match record.lengths[field] {
        Length::Text => String::from_utf8_lossy(&bytes[range.start..range.end - 1]).into(),
        Length::PerDimension(_) | Length::Counted { .. } => {
            range.step_by(width).map(number).collect()
        }
        _ if range.is_empty() => Value::Null,
        _ if range.len() > 8 => bytes[range].iter().copied().collect(),
        _ => number(range.start),
    }
}

/// Writes each record of `input` to `out`, and returns what ended the reading early, if anything.
pub fn dump(
    input: impl Read,
    load: &LoadContext,
    out: &mut impl Write,
) -> io::Result<Option<ReadError>> {
    let mut source = gzip::Source::new(input, load);
    let mut buffer = Buffer::new(&mut source);
    let plan = match header::read(&mut buffer)
        .and_then(|header| Plan::compile(header, &RecordFilter::default()))
    {
        Ok(plan) => plan,
        Err(error) => return Ok(Some(error)),
    };
    let (mut offsets, mut dimensions) = (Vec::new(), None);
    loop {
        while let Some((id, rest)) = buffer.bytes().split_first_chunk::<4>() {
            let (id, bytes) = (u32::from_le_bytes(*id), &buffer.padded()[id.len()..]);
            let Some(record) = plan.position(id).map(|at| &plan.records[at]) else {
                return Ok(Some(ReadError::UndeclaredId(id)));
            };
            let length = match record.measure(bytes, rest.len(), dimensions, &mut offsets) {
                Ok(Some(length)) => length,
                Ok(None) => break,
                Err(error) => return Ok(Some(error)),
            };
            let names = record.declaration.fields.iter().map(|field| field.name.as_str());
            let values = (0..).map(|at| value(record, at, bytes, &offsets));
            let fields = Object(names.zip(values).collect());
            if let Some((_, count)) = fields.0.iter().find(|field| field.0 == "max_dim") {
                dimensions = count
                    .as_u64()
                    .filter(|&count| count <= limits::DIMENSIONS)
                    .map(|count| count as usize);
            }
            serde_json::to_writer(&mut *out, &Object(vec![(&record.declaration.name, fields)]))?;
            out.write_all(b"\n")?;
            buffer.consume(4 + length);
        }
        if !buffer.refill() {
            let cut = (!buffer.bytes().is_empty()).then(|| ReadError::CutRecord("the last".into()));
            return Ok(buffer.source.take_damage().or(cut));
        }
    }
}
