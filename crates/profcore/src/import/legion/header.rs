//! The text header of a log, which declares the fields of every record.
//!
//! ```text
//! FileType: BinaryLegionProf v: 1012
//! legion-26.03.0                                   only when the version is not 1.0
//! OpDesc {id:5, kind:unsigned:4, name:string:-1}   one line for each record
//!                                                  an empty line ends the header
//! ```

use crate::import::file_type;
use crate::import::stream::buffer::Buffer;
use crate::storage::{ReadError, limits};

const MAGIC: &[u8] = b"FileType: BinaryLegionProf v: ";

#[derive(Debug, Default)]
pub struct Header {
    /// The format number, where line 1 gives it.
    pub format: Option<u32>,
    /// Line 2: whatever the builder of Legion called its version.
    pub build: Option<String>,
    pub declarations: Vec<Declaration>,
}

#[derive(Clone, Debug)]
pub struct Declaration {
    pub name: String,
    pub id: u32,
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    /// The C++ type's name. Only a few affect decoding.
    pub label: String,
    /// Bytes, or for a point bytes per coordinate; none for a string.
    pub width: Option<usize>,
}

impl Declaration {
    pub fn has(&self, field: &str) -> bool {
        self.position(field).is_some()
    }

    pub fn position(&self, field: &str) -> Option<usize> {
        self.fields.iter().position(|declared| declared.name == field)
    }
}

impl Header {
    pub fn find(&self, record: &str) -> Option<&Declaration> {
        self.declarations.iter().find(|declaration| declaration.name == record)
    }
}

/// Reads the header, and leaves `buffer` at the first record.
pub fn read(buffer: &mut Buffer) -> Result<Header, ReadError> {
    check_magic(buffer)?;
    let mut header = Header::default();
    let version = line(buffer)?.split_off(MAGIC.len());
    if version.ends_with('\r') {
        return Err(ReadError::BadHeader(
            "its line ends were changed, as by a text-mode copy".into(),
        ));
    }
    if version.trim() != "1.0" {
        header.format = version.trim().parse().ok();
        header.build = Some(line(buffer)?).filter(|build| !build.is_empty());
    }
    loop {
        match line(buffer)?.as_str() {
            "" => return Ok(header),
            text => header.declarations.push(declaration(text)?),
        }
    }
}

fn check_magic(buffer: &mut Buffer) -> Result<(), ReadError> {
    let head = buffer.bytes();
    let matching = head.iter().zip(MAGIC).take_while(|(a, b)| a == b).count();
    if matching == MAGIC.len() {
        return Ok(());
    }
    if matching == head.len() {
        let otherwise = if matching == 0 { ReadError::Empty } else { ReadError::CutHeader };
        return Err(buffer.source.take_damage().unwrap_or(otherwise));
    }
    if head[matching..].iter().any(|&byte| byte != 0) {
        return Err(ReadError::Foreign(file_type::looks_like(head).into()));
    }
    buffer.consume(matching);
    Err(match (matching, buffer.rest_is_zero()) {
        (0, true) => ReadError::Zeroed,
        (_, true) => ReadError::CutHeader,
        (_, false) => ReadError::Foreign(file_type::BINARY.into()),
    })
}

fn line(buffer: &mut Buffer) -> Result<String, ReadError> {
    loop {
        let end = memchr::memchr2(b'\n', 0, buffer.bytes());
        let length = end.unwrap_or(buffer.bytes().len());
        if buffer.offset() + length as u64 > limits::HEADER_BYTES as u64 {
            return Err(ReadError::limit("header", limits::HEADER_BYTES, "bytes"));
        }
        if let Some(end) = end {
            let whole = buffer.bytes()[end] == b'\n';
            let text = String::from_utf8_lossy(&buffer.bytes()[..end]).into_owned();
            buffer.consume(end + 1);
            return match whole {
                true => Ok(text),
                false if buffer.rest_is_zero() => Err(ReadError::CutHeader),
                false => Err(ReadError::BadHeader("it holds binary data".into())),
            };
        }
        if !buffer.refill() {
            return Err(ReadError::CutHeader);
        }
    }
}

fn declaration(text: &str) -> Result<Declaration, ReadError> {
    let malformed = || {
        let start: String = text.chars().take(60).collect();
        ReadError::BadHeader(format!("{start:?} declares no record"))
    };
    let (name, body) = text.split_once('{').ok_or_else(malformed)?;
    let mut parts = body.trim_end().strip_suffix('}').ok_or_else(malformed)?.split(',');
    let id = parts.next().and_then(|id| id.trim().strip_prefix("id:")?.trim().parse().ok());
    let mut fields = Vec::new();
    for part in parts {
        // The type lies between the first colon and the last; one build option leaves it out.
        let (rest, width) = part.trim().rsplit_once(':').ok_or_else(malformed)?;
        let (name, label) = rest.split_once(':').unwrap_or((rest, ""));
        let width = match width.trim().parse::<i128>().map_err(|_| malformed())? {
            -1 => None,
            ..0 => return Err(malformed()),
            width if width <= limits::FIELD_BYTES as i128 => Some(width as usize),
            _ => return Err(ReadError::limit("field", limits::FIELD_BYTES, "bytes")),
        };
        if fields.len() == limits::FIELDS {
            return Err(ReadError::limit("record", limits::FIELDS, "fields"));
        }
        fields.push(Field { name: name.into(), label: label.into(), width });
    }
    Ok(Declaration { name: name.trim().into(), id: id.ok_or_else(malformed)?, fields })
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::import::stream::gzip::Source;
    use crate::storage::LoadContext;

    /// Reads a header whose first line ends with the start of `rest`.
    pub fn parse(rest: &str) -> Result<Header, ReadError> {
        let (bytes, load) = ([MAGIC, rest.as_bytes()].concat(), LoadContext::default());
        read(&mut Buffer::new(&mut Source::new(&bytes[..], &load)))
    }

    #[test]
    fn only_a_numbered_format_has_a_line_for_the_build() {
        let new = parse("1012\nlegion-26.03.0\nOp {id:5}\n\n").unwrap();
        assert_eq!((new.format, new.build.as_deref()), (Some(1012), Some("legion-26.03.0")));
        let old = parse("1.0\nOp {id:5}\n\n").unwrap();
        assert_eq!((old.format, old.build.as_deref()), (None, None));
        assert_eq!([new, old].map(|header| header.find("Op").unwrap().id), [5, 5]);
    }

    #[test]
    fn a_type_may_hold_colons_or_be_missing() {
        let op = declaration("Op {id:5, a:Realm::Id:8, b:4, c:string:-1}").unwrap();
        let fields: Vec<_> = op.fields.iter().map(|f| (&*f.name, &*f.label, f.width)).collect();
        assert_eq!(
            fields,
            [("a", "Realm::Id", Some(8)), ("b", "", Some(4)), ("c", "string", None)]
        );
    }

    #[test]
    fn a_cut_header_is_told_from_a_damaged_one() {
        for cut in ["1.0\nOp {id", "1.0\nOp {id\0\0\0", "1.0\nOp {id:5}\n"] {
            assert_eq!(parse(cut).unwrap_err(), ReadError::CutHeader, "{cut:?}");
        }
        for bad in ["1.0\r\n\r\n", "1.0\nOp\0x\n\n", "1.0\nOp {5}\n\n", "1.0\nOp {id:5, a:-2}\n\n"]
        {
            assert!(matches!(parse(bad), Err(ReadError::BadHeader(_))), "{bad:?}");
        }
    }
}
