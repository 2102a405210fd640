//! Packs data for the viewer. A page that is opened from a file may not fetch other files, but it
//! may load scripts. So data is deflated into blobs, and each script hands the viewer some blobs.

use std::io::{self, Write};

use base64::Engine;
use flate2::Compression;
use flate2::write::DeflateEncoder;
use serde_json::{Value, json};

/// Takes a script's name and its text.
pub type Out<'a> = &'a (dyn Fn(&str, Vec<u8>) -> io::Result<()> + Sync);

/// A script takes more blobs until it has this many bytes.
const FILE_BYTES: usize = 400 << 10;

/// A list of variable-length integers, each with seven bits to a byte and its low bits first.
#[derive(Clone, Default)]
pub struct Column {
    bytes: Vec<u8>,
    last: i64,
}

impl Column {
    #[inline]
    pub fn push(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.bytes.push(value as u8);
    }

    /// Adds a number with its sign in the lowest bit.
    #[inline]
    pub fn push_signed(&mut self, value: i64) {
        self.push((value << 1 ^ value >> 63) as u64);
    }

    /// Adds a number as its signed difference from the one before.
    #[inline]
    pub fn push_delta(&mut self, value: impl Into<i64>) {
        let value = value.into();
        let last = std::mem::replace(&mut self.last, value);
        self.push_signed(value.wrapping_sub(last));
    }
}

/// The line `[metadata, sizes of the columns]` and then the columns, deflated and in base64.
pub fn blob(metadata: &Value, columns: &[Column]) -> io::Result<String> {
    let sizes: Vec<_> = columns.iter().map(|column| column.bytes.len()).collect();
    let mut bytes = serde_json::to_vec(&(metadata, sizes))?;
    bytes.push(b'\n');
    columns.iter().for_each(|column| bytes.extend(&column.bytes));
    let mut encoder = DeflateEncoder::new(Vec::with_capacity(bytes.len() / 2), Compression::new(2));
    encoder.write_all(&bytes)?;
    Ok(base64::engine::general_purpose::STANDARD.encode(encoder.finish()?))
}

/// Writes the script `name`, which hands one or more `blobs` to the viewer. Base64 needs no escapes.
pub fn write_script(out: Out, name: &str, blobs: &[String]) -> io::Result<()> {
    out(
        name,
        format!("profviewData({},[\"{}\"]);\n", json!(name), blobs.join("\",\"")).into_bytes(),
    )
}

/// A series of script files, filled one after the other.
pub struct Packer<'a> {
    out: Out<'a>,
    prefix: String,
    files: usize,
    blobs: Vec<String>,
    bytes: usize,
}

impl<'a> Packer<'a> {
    pub fn new(out: Out<'a>, prefix: String) -> Self {
        Self { out, prefix, files: 0, blobs: Vec::new(), bytes: 0 }
    }

    fn name(&self) -> String {
        format!("{}-{}", self.prefix, self.files)
    }

    /// Adds a blob, and returns its address: a script's name and a position in it.
    pub fn add(&mut self, blob: String) -> io::Result<Value> {
        if self.bytes >= FILE_BYTES {
            self.flush()?;
        }
        self.bytes += blob.len();
        self.blobs.push(blob);
        Ok(json!([self.name(), self.blobs.len() - 1]))
    }

    /// Writes what has been added since the last file.
    pub fn flush(&mut self) -> io::Result<()> {
        if !self.blobs.is_empty() {
            write_script(self.out, &self.name(), &std::mem::take(&mut self.blobs))?;
            (self.files, self.bytes) = (self.files + 1, 0);
        }
        Ok(())
    }
}
