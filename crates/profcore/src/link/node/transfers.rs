//! Transfers are copies, fills and partitioning operations. This joins each to its fields, and
//! finds the channels that it ran on.
//!
//! Legion logs no channels, only two memories for each field. A channel here is such a pair with a
//! kind, so a copy whose fields have different memories runs on several.

use serde::{Deserialize, Serialize};

use super::children::{Children, find_parents};
use crate::link::LocalNode;
use crate::model::{Bytes, EventId, ItemId, MemId, NodeId, Times, named};
use crate::storage::NodeLog;
use crate::storage::records::{self, FieldRecord, TransferField, TransferKind};

impl From<FieldRecord> for TransferKind {
    fn from(record: FieldRecord) -> Self {
        match record {
            FieldRecord::Copy => Self::Copy,
            FieldRecord::Fill => Self::Fill,
            FieldRecord::Partition => Self::Partition,
        }
    }
}

named! {
    /// What a channel carries.
    ChannelKind {
        /// Direct copies from one memory to another.
        Copy = "copy",
        /// Fills of one memory.
        Fill = "fill",
        /// Copies into one memory, from wherever a pointer field says.
        Gather = "gather",
        /// Copies out of one memory, to wherever a pointer field says.
        Scatter = "scatter",
        /// Copies with pointers at both ends.
        GatherScatter = "gather_scatter",
        /// A node's partitioning operations.
        Partition = "partition",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ChannelKey {
    /// The node of its destination, or else of its source, or else the one that issued the work.
    pub node: NodeId,
    pub kind: ChannelKind,
    /// Where the data comes from, if that is one known memory.
    pub src: Option<MemId>,
    /// Where the data goes, if that is one known memory.
    pub dst: Option<MemId>,
}

impl ChannelKey {
    fn new(kind: ChannelKind, src: Option<MemId>, dst: Option<MemId>, issuer: NodeId) -> Self {
        let (src, dst) = match kind {
            ChannelKind::Copy => (src, dst),
            ChannelKind::Fill | ChannelKind::Gather => (None, dst),
            ChannelKind::Scatter => (src, None),
            ChannelKind::GatherScatter | ChannelKind::Partition => (None, None),
        };
        Self { node: dst.or(src).map_or(issuer, MemId::node), kind, src, dst }
    }

    /// Whether it is known to join two nodes.
    pub fn is_remote(&self) -> bool {
        self.src.zip(self.dst).is_some_and(|(src, dst)| src.node() != dst.node())
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub row: TransferField,
    pub channel: ChannelKey,
    /// Its share of the transfer's size. Legion logs only the total, so the fields that carry
    /// data share it equally.
    pub bytes: Bytes,
}

/// One copy, fill or partitioning operation.
#[derive(Clone, Copy, Debug)]
pub struct Transfer<'a> {
    pub id: ItemId,
    /// The node that issued it, which may own neither memory.
    pub node: &'a LocalNode,
    pub kind: TransferKind,
    /// The bytes of the whole operation.
    pub size: Bytes,
    /// Its times, in order.
    pub times: Times,
    pub row: records::Transfer,
    field_rows: &'a [u32],
}

/// A transfer's fields. Unlike `Iterator::map`, it is always inlined, so a loop loads only the columns
/// that it uses.
#[derive(Clone)]
pub struct FieldRows<'a>(&'a NodeLog, std::slice::Iter<'a, u32>);

impl Iterator for FieldRows<'_> {
    type Item = TransferField;

    #[inline(always)]
    fn next(&mut self) -> Option<TransferField> {
        Some(self.0.row(*self.1.next()? as usize))
    }
}

impl Transfer<'_> {
    /// Its fields as logged.
    #[inline(always)]
    pub fn field_rows(&self) -> FieldRows<'_> {
        FieldRows(&self.node.log, self.field_rows.iter())
    }

    /// The instances that it names, each with its memory.
    pub fn instances(&self) -> impl Iterator<Item = (EventId, Option<MemId>)> + '_ {
        let ends =
            self.field_rows().flat_map(|row| [(row.src_inst, row.src), (row.dst_inst, row.dst)]);
        ends.filter_map(|(uid, memory)| Some((uid?, memory)))
    }

    fn direct_channel(&self) -> ChannelKind {
        match self.kind {
            TransferKind::Copy => ChannelKind::Copy,
            TransferKind::Fill => ChannelKind::Fill,
            TransferKind::Partition => ChannelKind::Partition,
        }
    }

    /// Its fields, each with its channel. Their bytes add up to `size`.
    ///
    /// An `indirect` row describes a pointer field, and makes the direct rows after it part of a
    /// gather or a scatter.
    pub fn fields(&self) -> Vec<Field> {
        let direct = self.field_rows().filter(|row| !row.indirect).count() as i64;
        let (mut bytes_left, mut fields_left) = (self.size, direct.max(1));
        let (mut gathers, mut scatters, mut in_pointers) = (false, false, false);
        let mut fields = Vec::<Field>::with_capacity(self.field_rows.len());
        for row in self.field_rows() {
            if row.indirect {
                gathers = (gathers && in_pointers) || row.src.is_some();
                scatters = (scatters && in_pointers) || row.dst.is_some();
            }
            let kind = match (gathers, scatters) {
                (false, false) => self.direct_channel(),
                (true, false) => ChannelKind::Gather,
                (false, true) => ChannelKind::Scatter,
                (true, true) => ChannelKind::GatherScatter,
            };
            let channel = ChannelKey::new(kind, row.src, row.dst, self.node.id);
            let mut bytes = Bytes::ZERO;
            if !row.indirect || direct == 0 {
                bytes = bytes_left / fields_left;
                (bytes_left, fields_left) = (bytes_left - bytes, (fields_left - 1).max(1));
            }
            if !row.indirect {
                let pointers = fields.iter_mut().rev().take_while(|field| field.row.indirect);
                pointers.for_each(|pointer| pointer.channel = channel);
            }
            in_pointers = row.indirect;
            fields.push(Field { row, channel, bytes });
        }
        fields
    }

    /// The channels that it runs on, in order, each with its share of the bytes. There is at
    /// least one.
    #[inline(always)]
    pub fn channels(&self) -> impl Iterator<Item = (ChannelKey, Bytes)> + use<> {
        let mut ends = self.field_rows().map(|row| (row.src, row.dst, row.indirect));
        let (src, dst, indirect) = ends.next().unwrap_or_default();
        let only = (!indirect && ends.all(|other| other == (src, dst, false)))
            .then(|| (ChannelKey::new(self.direct_channel(), src, dst, self.node.id), self.size));
        only.into_iter().chain(if only.is_some() { Vec::new() } else { self.several_channels() })
    }

    /// Its channel, if it has only one.
    pub fn channel(&self) -> Option<ChannelKey> {
        let mut channels = self.channels();
        channels.next().filter(|_| channels.next().is_none()).map(|(key, _)| key)
    }

    #[cold]
    fn several_channels(&self) -> Vec<(ChannelKey, Bytes)> {
        let mut shares: Vec<_> =
            self.fields().iter().map(|field| (field.channel, field.bytes)).collect();
        shares.sort_by_key(|&(channel, _)| channel);
        shares.dedup_by(|next, kept| {
            kept.1 += if next.0 == kept.0 { next.1 } else { Bytes::ZERO };
            next.0 == kept.0
        });
        shares
    }
}

impl LocalNode {
    /// The transfers that it issued.
    #[inline]
    pub fn transfers(&self) -> impl Iterator<Item = Transfer<'_>> {
        (0..self.transfer_count()).map(
            #[inline(always)]
            |row| self.transfer_at(row),
        )
    }

    /// The transfer with id `first_transfer_id() + index`.
    #[inline(always)]
    pub fn transfer_at(&self, index: usize) -> Transfer<'_> {
        let row: records::Transfer = self.log.row(index);
        Transfer {
            id: self.first_transfer_id().plus(index),
            node: self,
            kind: row.record,
            size: row.size,
            times: Times::new(row.create, row.ready, row.start, row.stop),
            row,
            field_rows: self.fields.of(index),
        }
    }

    /// Its fields whose transfer was not logged, each with the kind of that transfer.
    pub fn orphan_fields(&self) -> impl Iterator<Item = (TransferKind, TransferField)> + '_ {
        let rows =
            self.fields.orphans().iter().map(|&row| self.log.row::<TransferField>(row as usize));
        rows.map(|row| (row.record.into(), row))
    }
}

/// Groups a log's field rows by their transfer.
pub(super) fn join_fields(log: &NodeLog) -> Children<u32> {
    let transfers = log.row_count::<records::Transfer>();
    let key = |row| {
        let transfer: records::Transfer = log.row(row);
        (transfer.record, transfer.fevent)
    };
    let fields =
        log.rows::<TransferField>().map(|field| (field.after, (field.record.into(), field.fevent)));
    Children::new(transfers, find_parents(transfers, key, fields).into_iter().zip(0..).collect())
}
