//! Names what a file is, when it is not a binary Legion profile.

use memchr::memmem;

use super::text::lines;

pub const BINARY: &str = "binary data of another program";
pub const PROGRAM: &str = "a program or a core dump";
pub const TEXT: &str =
    "a text file with no error that profview knows and no table of memory use under a header";

/// What a file that starts with `head` looks like, as a noun phrase.
pub fn looks_like(head: &[u8]) -> &'static str {
    const MAGICS: [(&[u8], &str); 8] = [
        (b"\x28\xb5\x2f\xfd", "a zstd archive; unpack it first"),
        (b"\xfd7zXZ\0", "an xz archive; unpack it first"),
        (b"BZh", "a bzip2 archive; unpack it first"),
        (b"PK\x03\x04", "a zip archive; unpack it first"),
        (b"\x1f\x8b", "gzip inside gzip; unpack it once"),
        (b"\x7fELF", PROGRAM),
        (b"PAR1", "a Parquet file"),
        (b"<!doctype html", "a web page"),
    ];
    let holds = |needle: &[u8]| memmem::find(head, needle).is_some();
    if let Some((_, name)) = MAGICS.iter().find(|(magic, _)| head.starts_with(magic)) {
        name
    } else if head.get(257..262) == Some(b"ustar") {
        "a tar archive; unpack it first"
    } else if holds(b"{legion_prof}") {
        "a text-mode Legion profile (-lg:serializer ascii)"
    } else if holds(b"{legion_spy}") {
        "a Legion Spy log"
    } else if head.starts_with(b"Event Type,Device ID,Address") {
        "the CSV that RMM wrote before 0.15, which has other columns than its allocation log"
    } else if holds(b"----- RMM LOG") {
        "RMM's debug log; its allocation log comes from RMM_LOG_FILE or rmm.enable_logging()"
    } else if is_text(head) {
        TEXT
    } else {
        BINARY
    }
}

/// Whether a file that starts with `head` is worth reading as lines.
pub fn is_text(head: &[u8]) -> bool {
    let head = &head[..head.len().min(4096)];
    let odd = |byte: &&u8| **byte < 0x20 && !b"\t\n\r\x0c\x08\x1b\x07".contains(byte);
    let utf16 = head.starts_with(b"\xff\xfe") || head.starts_with(b"\xfe\xff");
    let is_mostly_text =
        |bytes: &[u8]| bytes.iter().filter(odd).count() * 50 <= bytes.len().max(100);
    utf16 || is_mostly_text(head) || {
        let rest = lines::between_holes(head).collect::<Vec<_>>().concat();
        rest.contains(&b'\n') && is_mostly_text(&rest)
    }
}
