//! Legate's own debug log, which says when it hands each field to an array and takes it back.
//!
//! `--logging legate=debug --log-to-file` writes lines like these, after the prefix of Realm's
//! logger:
//!
//! ```text
//! Field 10000 created on region LogicalRegion(1,IndexSpace(9,7),FieldSpace(1)) for shape Shape [4] field size 8
//! Field 10000 on region (is=(id=5, tree_id=1), fs=(id=6), root=7) freed in-order
//! ```

use super::text::realm_prefix::{self, Logged};
use super::text::{Context, Line, Reader, RecordWriter, cells};
use crate::storage::records::{FieldChange, FieldEvent};

const MARK: &str = "{legate}: Field ";

#[derive(Default)]
pub struct LegateLog {
    found: bool,
}

/// The number that `text` starts with.
fn leading_number(text: &str) -> Option<u32> {
    text[..text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len())].parse().ok()
}

/// The event in `line`, where `text` is what follows the word "Field".
fn event(line: &str, text: &str, out: &mut RecordWriter) -> Option<FieldEvent> {
    let (Logged { node, time, .. }, field) = (realm_prefix::first(line)?, leading_number(text)?);
    let tree = leading_number(text.split_once("root=").or(text.split_once("LogicalRegion("))?.1)?;
    let freed = |record| FieldEvent { record, node, time, tree, field, size: None, shape: None };
    if text.ends_with(" freed in-order") {
        return Some(freed(FieldChange::Freed));
    } else if text.ends_with(" freed locally") {
        return Some(freed(FieldChange::FreedLocally));
    }
    let (change, rest) = text.split_once(" for shape ")?;
    let (shape, element) = rest.rsplit_once(" field size ")?;
    let record =
        if change.ends_with(" recycled") { FieldChange::Recycled } else { FieldChange::Created };
    // A shape that a task has yet to decide has no extents.
    let extents = shape.split_once('[').and_then(|(_, rest)| rest.strip_suffix(']'));
    let volume = extents.and_then(|extents| {
        let mut lengths = extents.split(',').map(str::trim).filter(|length| !length.is_empty());
        lengths.try_fold(1u64, |volume, length| volume.checked_mul(length.parse().ok()?))
    });
    let element = element.parse().ok()?;
    let size = volume.and_then(|volume| cells::bytes(volume, element));
    Some(FieldEvent { size, shape: out.intern(extents.unwrap_or_default()), ..freed(record) })
}

impl Reader for LegateLog {
    fn offer(&mut self, line: Line, Context { out, .. }: &mut Context) -> bool {
        // `contains` is quick, where `split_once` first builds a searcher.
        let marked = line.text.contains(MARK).then(|| line.text.split_once(MARK));
        let Some((_, text)) = marked.flatten() else { return false };
        // A last line that ends in a number may have lost digits of it.
        let is_whole = !(line.unterminated && text.ends_with(|c: char| c.is_ascii_digit()));
        match event(line.text, text.trim_end(), out).filter(|_| is_whole) {
            Some(event) => {
                out.push(event);
                (out.records, self.found) = (out.records + 1, true);
            }
            None => out.skip(line, "words about a field that are not Legate's"),
        }
        true
    }

    fn finish(self: Box<Self>, context: &mut Context) {
        if self.found {
            context.found("legate log");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::import::text::testing::{read, warnings};
    use crate::model::{Bytes, Nanos};

    #[test]
    fn both_spellings_of_a_region_give_its_tree() {
        let log = read(
            "[1 - 7f] 2.5 {1}{legate}: Field 10001 created on region LogicalRegion(3,IndexSpace(9,7),FieldSpace(1)) for shape Shape [10, 4] field size 8\n\
             [1,1]<stdout>:[1 - 7f] 2.75 {1}{legate}: Field 10001 on region (is=(id=5, tree_id=1), fs=(id=6), root=3) freed locally\n",
        );
        let rows: Vec<_> = log
            .rows::<FieldEvent>()
            .map(|row| (row.record, row.node, row.time, row.tree, row.field, row.size))
            .collect();
        assert_eq!(
            rows,
            [
                (FieldChange::Created, 1, Some(Nanos::millis(2500)), 3, 10001, Some(Bytes(320))),
                (FieldChange::FreedLocally, 1, Some(Nanos::millis(2750)), 3, 10001, None),
            ]
        );
    }

    #[test]
    fn a_cut_last_line_is_skipped() {
        let line = "[0 - 7f] 1.0 {1}{legate}: Field 1 on region root=3) recycled for shape Shape [4] field size 1";
        let log = read(&format!("{line}6\n{line}"));
        assert_eq!(
            log.rows::<FieldEvent>().map(|row| row.size).collect::<Vec<_>>(),
            [Some(Bytes(64))]
        );
        assert_eq!(warnings(&log), [("skipped_line", "line 2 is cut short")]);
    }
}
