//! Gets each node the few rows of other logs that its own refer to.
//!
//! Every id has a host: the node that made it or, if that is not loaded, a stand-in. A node gives
//! the host any rows that it has on the id, and asks it for the rest. The host replies with them
//! and with all that they lead to, and passes on what it does not host itself, as along a chain
//! of slices. So no row is assumed to be in its owner's log.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::marker::PhantomData;

use rustc_hash::{FxBuildHasher, FxHashSet};
use serde::{Deserialize, Serialize};

use super::{Inbox, MapTask, NodeContext, Nodes, RunMetadata, ShuffleMessage};
use crate::model::{EventId, NodeId, OpId, Strings, Sym};
use crate::storage::records::{Kind, SPECS, SpaceId};
use crate::storage::{BlobRef, BlobStore, FieldSource, NodeLog, RawRow, Record, Row};

/// A request that is passed on more often than this is going round a cycle.
const MOST_ROUNDS: usize = 64;

/// An id that rows are about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Key {
    Operation(OpId),
    Instance(EventId),
    Space(SpaceId),
    FieldSpace(u64),
    Tree(u32),
}

impl Key {
    /// Legion deals its numbered ids out to the nodes in turn.
    #[inline]
    fn owner(self, common: &RunMetadata) -> usize {
        let number = match self {
            Self::Instance(uid) => return common.owner(uid.node()),
            Self::Operation(id) => id.bits(),
            Self::Space(SpaceId(id)) | Self::FieldSpace(id) => id,
            Self::Tree(id) => id.into(),
        };
        common.owner(NodeId((number % u64::from(common.nodes_expected.max(1))) as u32))
    }
}

/// The id that a row is about, and then those that it leads to.
pub type Keys = [Option<Key>; 3];

/// Tables whose rows are lent together.
pub trait TableSet: 'static {
    /// The tables.
    const TABLES: &[Kind];

    /// The ids in one of their rows.
    fn keys(table: Kind, row: &RawRow) -> Keys;

    /// Visits the ids that the other tables of `log` refer to.
    fn mentions(log: &NodeLog, visit: impl FnMut(Option<Key>));
}

/// A row away from its log.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct RemoteRow {
    /// The position of its node, its table and its number there.
    place: (u32, u32, usize),
    /// Without the zeros at its end.
    values: Box<[u64]>,
    /// No table that is lent has more than one column of text.
    text: Option<Box<str>>,
}

impl RemoteRow {
    fn new(context: &NodeContext, table: Kind, row: usize, values: &RawRow) -> Self {
        let text = |at: usize| context.log().strings.get(Sym::from_bits(values[at]));
        Self {
            place: (context.position() as u32, table as u32, row),
            values: values[..values.iter().rposition(|&bits| bits != 0).map_or(0, |at| at + 1)]
                .into(),
            text: text_column(table as u32).and_then(text).map(Box::from),
        }
    }

    #[inline(always)]
    fn row<R: Row>(&self) -> R {
        R::from_columns(|column| self.values.get(column).copied().unwrap_or(0))
    }

    fn keys<T: TableSet>(&self) -> Keys {
        let table = T::TABLES.iter().find(|&&table| table as u32 == self.place.1);
        table.map(|&table| T::keys(table, &self.row())).unwrap_or_default()
    }
}

/// Some rows for a node to keep.
#[derive(Serialize, Deserialize)]
pub struct Rows<T>(Vec<RemoteRow>, PhantomData<fn() -> T>);

impl<T: TableSet> ShuffleMessage for Rows<T> {}

/// Each id that is asked for, with the position of the node that wants it.
type Requests = Vec<(usize, Key)>;

/// The letters of one round, each with its receiver.
#[derive(Default, Serialize, Deserialize)]
pub struct Sent {
    rows: Vec<(usize, BlobRef)>,
    requests: Vec<(usize, BlobRef)>,
}

#[derive(Default)]
struct Drafts {
    rows: BTreeMap<usize, Vec<RemoteRow>>,
    requests: BTreeMap<usize, Requests>,
}

impl Drafts {
    /// A letter of [`Rows`] is its list alone.
    fn send(self, blobs: &BlobStore) -> Sent {
        Sent {
            rows: self.rows.iter().map(|(&to, rows)| (to, blobs.send(rows))).collect(),
            requests: self.requests.iter().map(|(&to, asked)| (to, blobs.send(asked))).collect(),
        }
    }
}

fn text_column(table: u32) -> Option<usize> {
    SPECS[table as usize].fields.iter().position(|field| field.source == FieldSource::Text)
}

/// Visits each of a topic's rows, as its table, its number and its ids.
#[inline(always)]
fn each_keyed<T: TableSet>(log: &NodeLog, mut visit: impl FnMut(Kind, usize, Keys)) {
    for &table in T::TABLES {
        let rows = log.tables[table as usize].rows::<RawRow>().enumerate();
        rows.for_each(|(at, row)| visit(table, at, T::keys(table, &row)));
    }
}

/// The first round: a node gives each host its rows, and asks for the others.
#[derive(Serialize, Deserialize)]
pub struct LookupRequest<T>(PhantomData<fn() -> T>);

impl<T: TableSet> MapTask for LookupRequest<T> {
    type Partial = Sent;

    fn map(&self, context: &NodeContext) -> Sent {
        let (me, mut drafts, mut wanted) =
            (context.position(), Drafts::default(), FxHashSet::default());
        // Neighbouring rows name the same few ids.
        let mut recent = [None; 256];
        let mut want = |key: Option<Key>| {
            let place = key.map_or(0, |key| FxBuildHasher.hash_one(key) as u8);
            if std::mem::replace(&mut recent[usize::from(place)], key) != key {
                wanted.extend(key.filter(|key| key.owner(context.common) != me));
            }
        };
        each_keyed::<T>(context.log(), |table, row, keys| {
            keys.into_iter().for_each(&mut want);
            if let Some(host) =
                keys[0].map(|key| key.owner(context.common)).filter(|&host| host != me)
            {
                let values = context.log().tables[table as usize].row(row);
                drafts
                    .rows
                    .entry(host)
                    .or_default()
                    .push(RemoteRow::new(context, table, row, &values));
            }
        });
        T::mentions(context.log(), want);
        for key in wanted {
            drafts.requests.entry(key.owner(context.common)).or_default().push((me, key));
        }
        drafts.send(context.blobs)
    }
}

/// A later round: a host replies to requests.
#[derive(Serialize, Deserialize)]
pub struct LookupResponse<T> {
    requests: Vec<BlobRef>,
    /// In its first, a host also wants what the rows that it was given lead to.
    is_first: bool,
    topic: PhantomData<fn() -> T>,
}

impl<T: TableSet> MapTask for LookupResponse<T> {
    type Partial = Sent;

    fn map(&self, context: &NodeContext) -> Sent {
        let me = context.position();
        let given = context.mail::<Rows<T>>().flat_map(|rows| rows.0);
        let mut given: Vec<_> = given.map(|row| (row.keys::<T>(), row)).collect();
        given.sort_unstable_by_key(|(keys, _)| keys[0]);
        let mut own = Vec::new();
        each_keyed::<T>(context.log(), |table, row, keys| {
            own.extend(keys[0].map(|key| (key, table, row as u32)))
        });
        own.sort_by_key(|row| row.0);
        let opened =
            self.requests.iter().filter_map(|letter| context.blobs.open::<Requests>(letter));
        let mut requests: Requests = opened.flatten().collect();
        let leads =
            given.iter().filter(|_| self.is_first).flat_map(|row| &row.0[1..]).flatten().copied();
        requests.extend(leads.filter(|key| key.owner(context.common) != me).map(|key| (me, key)));

        let (mut drafts, mut seen) = (Drafts::default(), FxHashSet::default());
        while let Some((asker, key)) = requests.pop() {
            let host = key.owner(context.common);
            if host == asker || !seen.insert((asker, key)) {
                continue;
            } else if host != me {
                drafts.requests.entry(host).or_default().push((asker, key));
                continue;
            }
            let own = own[own.partition_point(|row| row.0 < key)..].iter();
            let own = own.take_while(|row| row.0 == key).map(|&(_, table, row)| {
                let values = context.log().tables[table as usize].row(row as usize);
                (T::keys(table, &values), RemoteRow::new(context, table, row as usize, &values))
            });
            let given = given[given.partition_point(|row| row.0[0] < Some(key))..].iter();
            let given = given.take_while(|row| row.0[0] == Some(key));
            let given = given.filter(|(_, row)| row.place.0 as usize != asker);
            for ([_, leads @ ..], row) in own.chain(given.cloned()) {
                requests.extend(leads.into_iter().flatten().map(|lead| (asker, lead)));
                drafts.rows.entry(asker).or_default().push(row);
            }
        }
        drafts.send(context.blobs)
    }
}

impl Nodes {
    /// Gets every node the rows of a topic that it needs.
    pub(crate) fn lend<T: TableSet>(&self) {
        if self.slots.len() < 2 {
            return;
        }
        let (mut rows, mut requests) = (Vec::new(), BTreeMap::<usize, Vec<BlobRef>>::new());
        for sent in self.map(&LookupRequest::<T>(PhantomData)) {
            sent.requests
                .into_iter()
                .for_each(|(to, ask)| requests.entry(to).or_default().push(ask));
            rows.push(sent.rows);
        }
        self.deliver::<Rows<T>>(rows.clone());
        for round in 0..MOST_ROUNDS {
            let reply = |(host, requests)| {
                (host, LookupResponse::<T> { requests, is_first: round == 0, topic: PhantomData })
            };
            self.map_each(std::mem::take(&mut requests).into_iter().map(reply), |host, sent| {
                for (to, ask) in sent.requests {
                    requests.entry(to).or_default().push(ask);
                }
                rows[host].extend(sent.rows);
            });
        }
        self.deliver::<Rows<T>>(rows);
    }
}

/// The rows of a topic that a node was lent.
#[derive(Default)]
pub struct RemoteRows {
    rows: Vec<RemoteRow>,
    strings: Strings,
}

/// What a node sees of one log: all of its own, or some rows of another's.
#[derive(Clone, Copy)]
pub struct LogView<'a> {
    /// The position of that log's node.
    pub position: usize,
    /// The texts of its rows.
    pub strings: &'a Strings,
    own: Option<&'a NodeLog>,
    lent: &'a [RemoteRow],
}

impl<'a> LogView<'a> {
    pub fn whole(position: usize, log: &'a NodeLog) -> Self {
        Self { position, strings: &log.strings, own: Some(log), lent: &[] }
    }

    /// Whether it is a whole log.
    pub fn is_whole(self) -> bool {
        self.own.is_some()
    }

    /// How many rows of a table it has.
    pub fn count<R: Record>(self) -> usize {
        self.own.map_or(0, NodeLog::row_count::<R>) + self.lent_of::<R>().len()
    }

    fn lent_of<R: Record>(self) -> &'a [RemoteRow] {
        let rows = &self.lent[self.lent.partition_point(|row| row.place.1 < R::KIND as u32)..];
        &rows[..rows.partition_point(|row| row.place.1 == R::KIND as u32)]
    }

    /// Visits the rows of a table, each with its number.
    #[inline(always)]
    pub fn each<R: Record>(self, mut visit: impl FnMut(usize, R)) {
        if let Some(log) = self.own {
            log.rows::<R>().enumerate().for_each(|(at, row)| visit(at, row));
        }
        for row in self.lent_of::<R>() {
            visit(row.place.2, row.row());
        }
    }
}

impl RemoteRows {
    pub fn new<T: TableSet>(inbox: &Inbox, blobs: &BlobStore) -> Self {
        let mut rows: Vec<_> = inbox.open::<Rows<T>>(blobs).flat_map(|rows| rows.0).collect();
        rows.sort_unstable_by_key(|row| row.place);
        rows.dedup_by_key(|row| row.place);
        let mut strings = Strings::default();
        for row in &mut rows {
            if let Some(text) = row.text.take()
                && let Some(bits) = text_column(row.place.1).and_then(|at| row.values.get_mut(at))
            {
                *bits = strings.intern(&text).bits();
            }
        }
        Self { rows, strings }
    }

    /// Those rows and the node's `own` log, in the order of the nodes.
    pub fn beside<'a>(&'a self, own: LogView<'a>) -> Vec<LogView<'a>> {
        let excerpt = |lent: &'a [RemoteRow]| LogView {
            position: lent[0].place.0 as usize,
            strings: &self.strings,
            own: None,
            lent,
        };
        let mut all: Vec<_> =
            self.rows.chunk_by(|a, b| a.place.0 == b.place.0).map(excerpt).collect();
        all.insert(all.partition_point(|other| other.position < own.position), own);
        all
    }
}
