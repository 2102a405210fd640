//! Compiles a header into a plan: for each record id, its length and where its fields go.

use std::borrow::Cow;

use super::header::{Declaration, Field, Header};
use crate::import::stream::buffer::Buffer;
use crate::storage::records::{Kind, SPECS, is_detail};
use crate::storage::{
    FieldSource, Group, RawRow, ReadError, RecordFilter, TableSpec, limits, record_name,
};

pub const ID_BYTES: usize = 4;

/// A record from its id on, and whatever follows it. No load from it needs a bounds check.
pub type Window = [u8; Buffer::SLACK];

/// How many bytes a field takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Length {
    Fixed(usize),
    /// Up to and including a NUL.
    Text,
    /// This many bytes for each of the file's dimensions.
    PerDimension(usize),
    /// `width` bytes for each unit of the value of an earlier field.
    Counted {
        by: usize,
        width: usize,
    },
    /// `width` bytes if an earlier field has the value `equals`, else none.
    Conditional {
        on: usize,
        equals: u64,
        width: usize,
    },
}

/// An integer field. It is loaded as 8 bytes, and the bits beyond its width are shifted out.
#[derive(Clone, Copy, Debug)]
pub struct Integer {
    pub field: usize,
    pub excess_bits: u32,
    pub signed: bool,
}

/// An integer field that one load from a [`Window`] and a mask take to its column.
#[derive(Clone, Copy, Debug)]
pub struct Move {
    pub column: u8,
    pub offset: u8,
    pub mask: u64,
}

/// A column's value when it is not simply an integer field.
#[derive(Clone, Copy, Debug)]
pub enum Derived {
    /// How many records this other table has had, which links a child to the parent before it.
    RowsOf(usize),
    Text {
        field: usize,
    },
    /// A text that every file of the run is likely to have.
    CommonText {
        field: usize,
    },
    /// A backtrace, which is kept only if it has a line of the program.
    OwnBacktrace {
        field: usize,
    },
    /// A point or a rectangle.
    Coordinates {
        field: usize,
        width: usize,
    },
    /// An integer that the record may leave out.
    Optional {
        integer: Integer,
        absent: u64,
    },
}

/// Where a kept record goes. Both lists pair a column with its value.
#[derive(Debug, Default)]
pub struct Destination {
    pub table: usize,
    /// The row before its fields are filled in.
    pub template: RawRow,
    pub integers: Vec<(usize, Integer)>,
    pub derived: Vec<(usize, Derived)>,
    /// The same as `integers`, if the table is [numeric](Plan::is_numeric).
    pub moves: Vec<Move>,
}

/// A record of constant length, which the decoder can step over without looking at its fields.
#[derive(Debug)]
pub struct FixedLayout {
    /// The length with the id.
    pub stride: usize,
    /// Where in a [`Window`] the timestamps are.
    pub times: Vec<u8>,
}

#[derive(Debug)]
pub struct RecordPlan {
    /// The declaration, corrected to what is really written.
    pub declaration: Declaration,
    pub lengths: Vec<Length>,
    /// The field offsets that every such record has: up to the first field whose length varies.
    leading: Vec<usize>,
    /// The name, which costs a file no memory if we know it.
    pub name: Cow<'static, str>,
    pub fixed_layout: Option<FixedLayout>,
    /// The timestamps on this node's clock.
    pub times: Vec<Integer>,
    pub destination: Option<Destination>,
}

pub struct Plan {
    pub records: Vec<RecordPlan>,
    /// For each table, whether its records hold only numbers, so that the
    /// [`packer`](super::packer) can fill it without the decoder.
    pub is_numeric: Vec<bool>,
    /// For each small id, its position in `records`.
    small_ids: Vec<u32>,
}

impl Plan {
    pub fn compile(header: Header, filter: &RecordFilter) -> Result<Self, ReadError> {
        let has_version = header.find("MachineDesc").is_some_and(|machine| machine.has("version"));
        let mut declarations = header.declarations;
        declarations.iter_mut().for_each(|declared| correct(declared, has_version));
        declarations.sort_by_key(|declaration| declaration.id);
        if let Some(pair) = declarations.windows(2).find(|pair| pair[0].id == pair[1].id) {
            return Err(ReadError::BadHeader(format!("it declares id {} twice", pair[0].id)));
        }
        let mut small_ids = vec![u32::MAX; 256];
        for (position, declaration) in declarations.iter().enumerate() {
            if let Some(slot) = small_ids.get_mut(declaration.id as usize) {
                *slot = position as u32;
            }
        }
        let mut records: Vec<_> = declarations.into_iter().map(RecordPlan::new).collect();
        for (table, spec) in SPECS.iter().enumerate().filter(|(_, spec)| filter.group(spec.group)) {
            route(&mut records, table, spec, filter.group(Group::Detail));
        }
        let is_numeric = plan_numeric_tables(&mut records);
        Ok(Self { records, is_numeric, small_ids })
    }

    /// The position in `records` of a record id.
    #[inline]
    pub fn position(&self, id: u32) -> Option<usize> {
        match self.small_ids.get(id as usize) {
            Some(&position) => (position != u32::MAX).then_some(position as usize),
            None => self.records.binary_search_by_key(&id, |plan| plan.declaration.id).ok(),
        }
    }
}

/// Says for each table whether it is numeric, and prepares the fast paths of its records.
fn plan_numeric_tables(records: &mut [RecordPlan]) -> Vec<bool> {
    let mut is_numeric = vec![true; SPECS.len()];
    for record in records.iter_mut() {
        let moves = record.moves();
        match (&mut record.destination, moves) {
            (Some(destination), Some(moves)) => destination.moves = moves,
            (Some(destination), None) => is_numeric[destination.table] = false,
            (None, _) => {}
        }
    }
    for record in records {
        if record.destination.as_ref().is_none_or(|to| is_numeric[to.table]) {
            record.fixed_layout = record.fixed_layout();
        }
    }
    is_numeric
}

/// Corrects the declarations that are known to differ from what their writer writes.
fn correct(record: &mut Declaration, machine_has_version: bool) {
    match record.name.as_str() {
        // PRealm, from 25.06.
        "SpawnInfo" => record.fields.retain(|field| field.name != "create"),
        // PRealm 26.03.
        "FillInfo" if !record.has("collective") => {
            if let Some(at) = record.position("fill_expr") {
                let name = "collective".into();
                record.fields.insert(at, Field { name, label: String::new(), width: Some(4) });
            }
        }
        // Legion's main branch in April 2025, before the version moved to line 1.
        "InstanceReadyInfo" | "InstanceRedistrictInfo" if machine_has_version => {
            record.fields.retain(|field| field.name != "fevent");
        }
        _ => {}
    }
}

/// How long a field is. The header says only a width, which for some types is that of one element.
fn length(record: &Declaration, index: usize) -> Length {
    /// The privilege with which a usage record carries its reduction operator.
    const REDUCE: u64 = 4;
    let (field, earlier) = (&record.fields[index], &record.fields[..index]);
    let Some(width) = field.width else { return Length::Text };
    let size = earlier.iter().rposition(|field| field.label == "uuid_size");
    let mode = earlier.iter().position(|field| field.name == "mode");
    match (field.label.as_str(), size, mode) {
        ("point", ..) => Length::PerDimension(width),
        ("array", ..) => Length::PerDimension(2 * width),
        ("uuid", Some(by), _) => Length::Counted { by, width },
        (.., Some(on)) if record.name == "PhysicalInstanceUsage" && field.name == "redop" => {
            Length::Conditional { on, equals: REDUCE, width }
        }
        _ => Length::Fixed(width),
    }
}

impl RecordPlan {
    fn new(declaration: Declaration) -> Self {
        let lengths: Vec<_> =
            (0..declaration.fields.len()).map(|index| length(&declaration, index)).collect();
        let mut plan = Self {
            leading: (0..=lengths.len()).map_while(|end| fixed_length(&lengths[..end])).collect(),
            name: record_name(&declaration.name),
            declaration,
            lengths,
            fixed_layout: None,
            times: Vec::new(),
            destination: None,
        };
        // `spawn` is on the sender's clock.
        let is_time = |field: &Field| field.label == "timestamp_t" && field.name != "spawn";
        let fields = plan.declaration.fields.iter().enumerate();
        let times = fields.filter(|(_, field)| is_time(field));
        plan.times = times.filter_map(|(index, _)| plan.integer(index, true)).collect();
        plan
    }

    /// Where an integer lies in a [`Window`], if it always lies there and has no sign to extend.
    fn window_offset(&self, integer: Integer) -> Option<u8> {
        let offset = u8::try_from(ID_BYTES + self.leading.get(integer.field)?).ok()?;
        (!integer.signed || integer.excess_bits == 0).then_some(offset)
    }

    /// How the packer fills its row, unless the decoder must see the record.
    fn moves(&self) -> Option<Vec<Move>> {
        let Destination { table, integers, derived, .. } = self.destination.as_ref()?;
        let affects_decoding = [Kind::Machine as usize, Kind::MaxDim as usize].contains(table);
        let is_number =
            matches!(derived[..], [] | [(_, Derived::RowsOf(_) | Derived::Optional { .. })]);
        let to_move = |&(column, integer): &(usize, Integer)| {
            let mask = u64::MAX >> integer.excess_bits;
            Some(Move { column: column as u8, offset: self.window_offset(integer)?, mask })
        };
        (is_number && !affects_decoding).then(|| integers.iter().map(to_move).collect())?
    }

    fn fixed_layout(&self) -> Option<FixedLayout> {
        let times = self.times.iter().map(|&time| self.window_offset(time));
        let stride = ID_BYTES + self.leading.get(self.lengths.len())?;
        Some(FixedLayout { stride, times: times.collect::<Option<_>>()? })
    }

    /// Finds the offsets of a record's fields, and its length. It gives none if the record goes on
    /// beyond the `available` bytes.
    pub fn measure(
        &self,
        bytes: &[u8],
        available: usize,
        dimensions: Option<usize>,
        offsets: &mut Vec<usize>,
    ) -> Result<Option<usize>, ReadError> {
        offsets.clone_from(&self.leading);
        let mut at = offsets.pop().unwrap_or(0);
        if at > available {
            return Ok(None);
        }
        for length in &self.lengths[offsets.len()..] {
            offsets.push(at);
            let earlier = |field: usize| {
                read_integer(
                    bytes,
                    offsets[field],
                    excess_bits(offsets[field + 1] - offsets[field]),
                    false,
                )
            };
            at += match *length {
                Length::Fixed(width) => width,
                Length::PerDimension(width) => width * dimensions.ok_or(ReadError::EarlyPoint)?,
                Length::Conditional { on, equals, width } => {
                    width * usize::from(earlier(on) == equals)
                }
                Length::Counted { by, width } => match earlier(by).saturating_mul(width as u64) {
                    length if length <= limits::FIELD_BYTES as u64 => length as usize,
                    _ => return Err(ReadError::limit("field", limits::FIELD_BYTES, "bytes")),
                },
                Length::Text => {
                    let nul = memchr::memchr(0, &bytes[at..available]);
                    let length = nul.unwrap_or(available - at);
                    // Counting from the record's start also bounds a record of many strings.
                    if at + length > limits::STRING_BYTES {
                        return Err(ReadError::limit("string", limits::STRING_BYTES, "bytes"));
                    }
                    length + 1
                }
            };
            if at > available {
                return Ok(None);
            }
        }
        offsets.push(at);
        Ok(Some(at))
    }

    /// The field at `index` as an integer, if it is one.
    pub fn integer(&self, index: usize, signed: bool) -> Option<Integer> {
        let Length::Fixed(width @ 1..) = self.lengths[index] else { return None };
        Some(Integer { field: index, excess_bits: excess_bits(width), signed })
    }

    /// How to get a column's value from this record, if it has such a field.
    fn value(&self, names: &[&str], source: FieldSource, absent: u64) -> Option<Value> {
        let signed = source == FieldSource::Signed;
        let numeric = signed || source == FieldSource::Unsigned;
        let mut fields = names.iter().filter_map(|name| self.declaration.position(name));
        fields.find_map(|field| match self.lengths[field] {
            Length::Fixed(_) if numeric => self.integer(field, signed).map(Value::Integer),
            Length::Conditional { width: width @ 1.., .. } if numeric => {
                let integer = Integer { field, excess_bits: excess_bits(width), signed };
                Some(Value::Derived(Derived::Optional { integer, absent }))
            }
            Length::Text if source == FieldSource::Text => {
                Some(Value::Derived(Derived::Text { field }))
            }
            Length::PerDimension(_) if source == FieldSource::Coordinates => {
                let width = self.declaration.fields[field].width.filter(|&width| width > 0)?;
                Some(Value::Derived(Derived::Coordinates { field, width }))
            }
            _ => None,
        })
    }
}

enum Value {
    Integer(Integer),
    Derived(Derived),
}

/// The integer at `offset`, with the bits beyond its width shifted out.
#[inline(always)]
pub fn read_integer(bytes: &[u8], offset: usize, excess_bits: u32, signed: bool) -> u64 {
    let word = bytes.get(offset..).and_then(<[u8]>::first_chunk).copied().unwrap_or_default();
    let shifted = u64::from_le_bytes(word) << excess_bits;
    if signed { (shifted as i64 >> excess_bits) as u64 } else { shifted >> excess_bits }
}

/// The 8 bytes at `offset`.
#[inline(always)]
pub fn word(window: &Window, offset: u8) -> u64 {
    u64::from_le_bytes(window[offset.into()..].first_chunk().copied().unwrap_or_default())
}

/// The bits of an 8-byte load that lie beyond a field of this width.
pub fn excess_bits(width: usize) -> u32 {
    64 - 8 * width.clamp(1, 8) as u32
}

fn fixed_length(lengths: &[Length]) -> Option<usize> {
    lengths.iter().map(|length| if let Length::Fixed(n) = length { Some(n) } else { None }).sum()
}

/// Gives each record that belongs in `table` its [`Destination`].
fn route(records: &mut [RecordPlan], table: usize, spec: &TableSpec, detail: bool) {
    for plan in records {
        let name = &plan.declaration.name;
        let Some(variant) = spec.records.iter().position(|known| known == name) else { continue };
        let mut destination = Destination { table, ..Destination::default() };
        for (column, field) in spec.fields.iter().enumerate() {
            destination.template[column] = field.absent;
            let value = match field.source {
                FieldSource::Variant => {
                    destination.template[column] = variant as u64;
                    None
                }
                FieldSource::ParentRows => {
                    spec.parent.map(|parent| Value::Derived(Derived::RowsOf(parent as usize)))
                }
                _ if !detail && is_detail(spec, field.names[0]) => None,
                source => plan.value(field.names, source, field.absent),
            };
            match value {
                Some(Value::Integer(integer)) => destination.integers.push((column, integer)),
                Some(Value::Derived(Derived::Text { field }))
                    if table == Kind::KindName as usize =>
                {
                    destination.derived.push((column, Derived::CommonText { field }));
                }
                Some(Value::Derived(Derived::Text { field }))
                    if table == Kind::Backtrace as usize && !detail =>
                {
                    destination.derived.push((column, Derived::OwnBacktrace { field }));
                }
                Some(Value::Derived(derived)) => destination.derived.push((column, derived)),
                None => {}
            }
        }

        plan.destination = Some(destination);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::import::legion::header::tests::parse;

    fn compile(declarations: &str) -> Result<Plan, ReadError> {
        Plan::compile(parse(&format!("1.0\n{declarations}\n\n"))?, &RecordFilter::default())
    }

    /// The length of the record that is declared, if `bytes` hold all of it.
    fn measure(
        declaration: &str,
        bytes: &[u8],
        dimensions: Option<usize>,
    ) -> Result<Option<usize>, ReadError> {
        let padded = [bytes, &[0; 8]].concat();
        compile(declaration)?.records[0].measure(&padded, bytes.len(), dimensions, &mut Vec::new())
    }

    #[test]
    fn any_id_is_found_but_none_may_repeat() {
        let plan = compile("A {id:9000}\nB {id:3}").unwrap();
        assert_eq!([3, 9000, 4, 9001].map(|id| plan.position(id)), [Some(0), Some(1), None, None]);
        assert!(matches!(compile("A {id:3}\nB {id:3}"), Err(ReadError::BadHeader(_))));
    }

    #[test]
    fn a_string_ends_with_its_nul() {
        let named = "A {id:1, name:string:-1, kind:unsigned:1}";
        assert_eq!(measure(named, b"ab\0xyz", None), Ok(Some(4)));
        assert_eq!(measure(named, b"ab", None), Ok(None));
    }

    #[test]
    fn a_point_needs_the_number_of_dimensions() {
        let point = "A {id:1, at:point:8}";
        assert_eq!(measure(point, &[0; 32], Some(3)), Ok(Some(24)));
        assert_eq!(measure(point, &[0; 32], None), Err(ReadError::EarlyPoint));
    }

    #[test]
    fn only_a_reduction_carries_its_operator() {
        let usage = "PhysicalInstanceUsage {id:1, mode:unsigned:1, redop:unsigned:4}";
        assert_eq!(measure(usage, &[4, 0, 0, 0, 0], None), Ok(Some(5)));
        assert_eq!(measure(usage, &[1, 0, 0, 0, 0], None), Ok(Some(1)));
    }
}
