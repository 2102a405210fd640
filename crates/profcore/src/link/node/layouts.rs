//! Finds what each instance holds: its regions, its fields and the order of its dimensions.
//!
//! Legion logs those by number, and logs their names and sizes separately, often on another node.
//! The [`TableSet`] below says which rows to get from other logs.

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::link::Instance;
use crate::link::RunMetadata;
use crate::link::remote::{Key, Keys, LogView, TableSet};
use crate::model::{Bytes, EventId, Strings, Sym};
use crate::storage::records::{
    FieldName, FieldSpaceName, InstDimension, InstField, InstRegion, InstSpaces, Kind,
    ParentRecord, RegionName, SpaceId, SpaceParent, SpaceSize, Timeline, TransferField, Usage,
};
use crate::storage::{NodeLog, RawRow, Row};

/// What one instance holds. Futures, pools and scratch buffers have none.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub regions: Vec<InstRegion>,
    pub fields: Vec<InstField>,
    /// Its dimensions, fastest first, as (position, dimension).
    order: Vec<(u32, u32)>,
    /// The points that it was made for and those allocated, from format 1011 on.
    pub spaces: Option<InstSpaces>,
}

impl Layout {
    /// The order of its dimensions in words: "struct of arrays (y, x, field)".
    pub fn order(&self) -> Option<String> {
        const FIELD: u32 = 9;
        const NAMES: [&str; 10] = ["x", "y", "z", "w", "v", "u", "t", "s", "r", "field"];
        let style = match (self.order.first()?.1, self.order.last()?.1) {
            (_, FIELD) => "struct of arrays",
            (FIELD, _) => "array of structs",
            _ => "hybrid",
        };
        let name = |&(_, dimension): &(u32, u32)| match NAMES.get(dimension as usize) {
            Some(name) => Cow::Borrowed(*name),
            None => format!("tile {dimension}").into(),
        };
        Some(format!("{style} ({})", self.order.iter().map(name).collect::<Vec<_>>().join(", ")))
    }
}

/// The layouts of some instances, finished or not.
#[derive(Debug, Default)]
pub struct Layouts {
    by_uid: FxHashMap<EventId, Layout>,
    strings: Strings,
    regions: FxHashMap<(Option<SpaceId>, u32), Sym>,
    /// The name of each tree's root region.
    trees: FxHashMap<u32, Sym>,
    fields: FxHashMap<(u64, u32), Sym>,
    field_spaces: FxHashMap<u64, Sym>,
    sizes: FxHashMap<SpaceId, SpaceSize>,
}

impl TableSet for Layouts {
    const TABLES: &[Kind] = &[
        Kind::InstRegion,
        Kind::InstField,
        Kind::InstDimension,
        Kind::InstSpaces,
        Kind::FieldName,
        Kind::FieldSpaceName,
        Kind::RegionName,
        Kind::SpaceParent,
        Kind::SpaceSize,
    ];

    fn keys(table: Kind, row: &RawRow) -> Keys {
        let (column, space) = (|column| row[column], |id: Option<SpaceId>| id.map(Key::Space));
        let instance = |uid: Option<EventId>| uid.map(Key::Instance);
        let fields = |id| Some(Key::FieldSpace(id));
        match table {
            Kind::InstRegion => {
                let row = InstRegion::from_columns(column);
                [instance(row.inst_uid), Some(Key::Tree(row.tree_id)), None]
            }
            Kind::InstField => {
                let row = InstField::from_columns(column);
                [instance(row.inst_uid), fields(row.fspace_id), None]
            }
            Kind::InstSpaces => {
                let row = InstSpaces::from_columns(column);
                [instance(row.inst_uid), space(row.union_space), space(row.piece_space)]
            }
            Kind::RegionName => {
                let row = RegionName::from_columns(column);
                [Some(Key::Tree(row.tree_id)), space(row.ispace_id), None]
            }
            Kind::InstDimension => {
                [instance(InstDimension::from_columns(column).inst_uid), None, None]
            }
            Kind::FieldName => [fields(FieldName::from_columns(column).unique_id), None, None],
            Kind::FieldSpaceName => {
                [fields(FieldSpaceName::from_columns(column).unique_id), None, None]
            }
            Kind::SpaceParent => [space(SpaceParent::from_columns(column).unique_id), None, None],
            _ => [space(SpaceSize::from_columns(column).unique_id), None, None],
        }
    }

    fn mentions(log: &NodeLog, _: &RunMetadata, mut visit: impl FnMut(Option<Key>)) {
        (log.rows::<Timeline>().map(|row| row.inst_uid))
            .chain(log.rows::<Usage>().map(|row| row.inst_uid))
            .chain(log.rows::<TransferField>().map(|row| row.src_inst))
            .chain(log.rows::<TransferField>().map(|row| row.dst_inst))
            .for_each(|uid| visit(uid.map(Key::Instance)));
    }
}

impl Layouts {
    /// The bytes of an instance that hold no point of its region. It needs format 1011.
    pub fn padding(&self, instance: &Instance) -> Option<Bytes> {
        let spaces = self.get(instance.uid())?.spaces?;
        let region = self.size(spaces.union_space)?;
        let allocated =
            self.size(spaces.piece_space).map_or(region.dense_size, |pieces| pieces.sparse_size);
        let unused = u128::from(allocated.saturating_sub(region.sparse_size));
        Some(Bytes((instance.size.0 as u128 * unused / u128::from(allocated.max(1))) as i64))
    }

    pub(crate) fn new(logs: &[LogView]) -> Self {
        let (mut layouts, mut subspaces) = (Self::default(), FxHashSet::default());
        for log in logs {
            log.each(|_, row: SpaceParent| {
                subspaces.extend((row.record == ParentRecord::Subspace).then_some(row.unique_id))
            });
        }
        for &log in logs {
            layouts.add_contents(log);
            layouts.add_names(log, &subspaces);
        }
        for layout in layouts.by_uid.values_mut() {
            layout.regions.sort_by_key(|region| (region.tree_id, region.ispace_id));
            layout.regions.dedup();
            layout.fields.sort_by_key(|field| field.field_id);
            layout.fields.dedup();
            layout.order.sort_unstable();
            layout.order.dedup();
        }
        layouts
    }

    fn change(&mut self, uid: Option<EventId>, change: impl FnOnce(&mut Layout)) {
        if let Some(uid) = uid {
            change(self.by_uid.entry(uid).or_default());
        }
    }

    fn add_contents(&mut self, log: LogView) {
        log.each(|_, row: InstRegion| self.change(row.inst_uid, |own| own.regions.push(row)));
        log.each(|_, row: InstField| self.change(row.inst_uid, |own| own.fields.push(row)));
        log.each(|_, row: InstDimension| {
            self.change(row.inst_uid, |own| own.order.push((row.dim, row.dim_kind)))
        });
        log.each(|_, row: InstSpaces| self.change(row.inst_uid, |own| own.spaces = Some(row)));
        log.each(|_, row: SpaceSize| self.sizes.extend(row.unique_id.map(|id| (id, row))));
    }

    fn add_names(&mut self, log: LogView, subspaces: &FxHashSet<Option<SpaceId>>) {
        let mut intern = |name| log.strings.get(name).map(|name| self.strings.intern(name));
        log.each(|_, row: RegionName| {
            let Some(name) = intern(row.name) else { return };
            self.regions.insert((row.ispace_id, row.tree_id), name);
            if !subspaces.contains(&row.ispace_id) {
                self.trees.insert(row.tree_id, name);
            }
        });
        log.each(|_, row: FieldName| {
            self.fields.extend(intern(row.name).map(|name| ((row.unique_id, row.field_id), name)))
        });
        log.each(|_, row: FieldSpaceName| {
            self.field_spaces.extend(intern(row.name).map(|name| (row.unique_id, name)))
        });
    }

    pub fn get(&self, uid: Option<EventId>) -> Option<&Layout> {
        self.by_uid.get(&uid?)
    }

    /// The volume of an index space or expression.
    pub fn size(&self, space: Option<SpaceId>) -> Option<&SpaceSize> {
        self.sizes.get(&space?)
    }

    pub fn field_space_name(&self, space: u64) -> Option<&str> {
        self.strings.get(self.field_spaces.get(&space).copied())
    }

    /// The name of a field in a field space, or its number.
    pub fn field_name(&self, space: Option<u64>, field: u32) -> Cow<'_, str> {
        let name = space.and_then(|space| self.fields.get(&(space, field)).copied());
        self.strings.get(name).map_or_else(|| format!("field {field}").into(), Cow::Borrowed)
    }

    /// The name of a field of the instance with this uid.
    pub fn instance_field_name(&self, uid: Option<EventId>, field: u32) -> Cow<'_, str> {
        let space = self.get(uid).and_then(|layout| layout.fields.first()).map(|row| row.fspace_id);
        self.field_name(space, field)
    }

    /// The names of an instance's regions: each one's own, else its tree's, else the tree's number.
    pub fn region_names(&self, uid: Option<EventId>) -> Option<String> {
        let name = |region: &InstRegion| {
            let own = self.regions.get(&(region.ispace_id, region.tree_id));
            let name = self.strings.get(own.or(self.trees.get(&region.tree_id)).copied());
            name.map_or_else(|| format!("region tree {}", region.tree_id).into(), Cow::Borrowed)
        };
        let mut names: Vec<_> = self.get(uid)?.regions.iter().map(name).collect();
        names.dedup();
        (!names.is_empty()).then(|| names.join(", "))
    }

    pub fn field_names(&self, uid: Option<EventId>) -> Option<String> {
        let fields = self.get(uid)?.fields.iter();
        let names: Vec<_> =
            fields.map(|row| self.field_name(Some(row.fspace_id), row.field_id)).collect();
        (!names.is_empty()).then(|| names.join(", "))
    }
}
