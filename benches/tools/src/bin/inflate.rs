//! Decompresses files in parallel and throws the bytes away: the least that any reader must do.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;
use rayon::prelude::*;

fn drain(mut input: impl Read) -> io::Result<u64> {
    let (mut buffer, mut total) = (vec![0; 256 << 10], 0);
    loop {
        match input.read(&mut buffer)? {
            0 => return Ok(total),
            count => total += count as u64,
        }
    }
}

fn inflate(path: &String) -> io::Result<u64> {
    let mut file = BufReader::with_capacity(64 << 10, File::open(path)?);
    match file.fill_buf()? {
        [0x1f, 0x8b, ..] => drain(MultiGzDecoder::new(file)),
        _ => drain(file),
    }
}

fn main() -> io::Result<()> {
    let paths: Vec<_> = std::env::args().skip(1).collect();
    println!("{}", paths.par_iter().with_max_len(1).map(inflate).sum::<io::Result<u64>>()?);
    Ok(())
}
