//! A sound Legion log, whole in memory, as records whose bytes can be changed.

use std::io::{self, Read};
use std::path::Path;

/// A declared field.
pub struct Field {
    /// Its name.
    pub name: String,
    /// Its C++ type.
    pub label: String,
    /// Its bytes; none for a string.
    width: Option<usize>,
}

/// A log.
pub struct Log {
    bytes: Vec<u8>,
    header_length: usize,
    /// For each record id, its name and fields.
    kinds: Vec<(String, Vec<Field>)>,
}

fn declaration(line: &str) -> Option<(usize, String, Vec<Field>)> {
    let (name, rest) = line.strip_suffix('}')?.split_once(" {id:")?;
    let mut parts = rest.split(", ");
    let id = parts.next()?.parse().ok()?;
    let field = |part: &str| {
        let (rest, width) = part.rsplit_once(':')?;
        let (name, label) = rest.split_once(':')?;
        Some(Field { name: name.into(), label: label.into(), width: width.parse().ok() })
    };
    Some((id, name.into(), parts.map(field).collect::<Option<_>>()?))
}

impl Log {
    /// Reads a log, gzipped or not.
    pub fn read(path: &Path) -> io::Result<Self> {
        let mut bytes = std::fs::read(path)?;
        if bytes.starts_with(&[0x1f, 0x8b]) {
            flate2::read::MultiGzDecoder::new(&std::mem::take(&mut bytes)[..])
                .read_to_end(&mut bytes)?;
        }
        let header_length =
            bytes.windows(2).position(|pair| pair == b"\n\n").ok_or(io::ErrorKind::InvalidData)?
                + 2;
        let mut kinds = Vec::new();
        for (id, name, fields) in
            String::from_utf8_lossy(&bytes[..header_length]).lines().filter_map(declaration)
        {
            kinds.resize_with(kinds.len().max(id + 1), Default::default);
            kinds[id] = (name, fields);
        }
        Ok(Self { bytes, header_length, kinds })
    }

    /// The header's bytes.
    pub fn header(&self) -> &[u8] {
        &self.bytes[..self.header_length]
    }

    /// For each record id, what `describe` makes of its name and fields.
    pub fn by_kind<T>(&self, describe: impl Fn(&str, &[Field]) -> T) -> Vec<T> {
        self.kinds.iter().map(|(name, fields)| describe(name, fields)).collect()
    }

    /// The little-endian number in up to 8 bytes.
    pub fn number(bytes: &[u8]) -> u64 {
        bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    /// Visits each record's id and bytes, with where each field starts and the last one ends.
    pub fn each(
        &self,
        mut visit: impl FnMut(usize, &[u8], &[usize]) -> io::Result<()>,
    ) -> io::Result<()> {
        let (mut rest, mut offsets) = (&self.bytes[self.header_length..], Vec::new());
        let (mut dimensions, mut uuid_size, mut mode) = (0, 0, 0);
        while !rest.is_empty() {
            let (kind, mut at) = (Self::number(&rest[..4]) as usize, 4);
            offsets.clear();
            for field in &self.kinds[kind].1 {
                offsets.push(at);
                let length = match (field.width, field.label.as_str()) {
                    (None, _) => rest[at..].iter().take_while(|&&byte| byte != 0).count() + 1,
                    (Some(width), "point") => width * dimensions,
                    (Some(width), "array") => 2 * width * dimensions,
                    (Some(width), "uuid") => width * uuid_size,
                    _ if field.name == "redop" && mode != 4 => 0,
                    (Some(width), _) => width,
                };
                let value = || Self::number(&rest[at..at + length]) as usize;
                match field.name.as_str() {
                    "max_dim" => dimensions = value(),
                    "uuid_size" => uuid_size = value(),
                    "mode" => mode = value(),
                    _ => {}
                }
                at += length;
            }
            offsets.push(at);
            visit(kind, &rest[..at], &offsets)?;
            rest = &rest[at..];
        }
        Ok(())
    }
}
