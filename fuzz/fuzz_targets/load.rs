//! Takes bytes through the decoder, the link step, the analyses and every table.

#![no_main]

use profcore::link::Options;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // A second header starts a second file, so that joins across nodes are fuzzed too.
    let second = memchr::memmem::rfind(bytes, b"FileType:").unwrap_or(0);
    let (one, other) = bytes.split_at(second);
    let start = (bytes.len() % 4 == 0).then_some(profcore::model::Nanos::seconds(1));
    drop(profcore::exercise(
        &[one, other],
        &Options { start, align_clocks: bytes.len() % 3 == 0, ..Options::default() },
    ));
});
