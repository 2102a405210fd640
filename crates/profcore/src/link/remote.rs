//! Gets each node the few rows of other logs that its own records refer to.
//!
//! A copy may name an instance that another node logged, and a point task gets its source line
//! from a launch on another node. Sending every log to every node would not scale, and a row is not
//! always in the log of the node that made its id. So each id has an owner that collects the rows
//! about it: the node that made the id or, if that is not loaded, a node that stands in for it.
//!
//! In the first round ([`LookupRequest`]), a node sends each owner the rows that it has about that
//! owner's ids, and requests the ids that it refers to. In later rounds ([`LookupResponse`]), an
//! owner responds with those rows. If they refer to further ids, as a slice does to its parent, it
//! forwards the request to their owners.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::marker::PhantomData;

use rustc_hash::{FxBuildHasher, FxHashSet};
use serde::{Deserialize, Serialize};

use super::{MapTask, NodeContext, Nodes, Outbox, Registered, RunMetadata, Shuffled};
use crate::model::{
    Error, EventId, NodeId, OpId, Strings, Sym, partition_near, sort_nearly_sorted,
};
use crate::storage::records::{Kind, SPECS, SpaceId};
use crate::storage::{BlobRef, FieldSource, NodeLog, RawRow, Record, Row};

/// A request that is forwarded more often than this is going round a cycle.
const MAX_ROUNDS: usize = 64;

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
    /// The position of the id's owner. Legion gives out numbered ids to the nodes in turn.
    #[inline]
    pub fn owner(self, metadata: &RunMetadata) -> usize {
        let number = match self {
            Self::Instance(uid) => return metadata.owner(uid.node()),
            Self::Operation(id) => id.bits(),
            Self::Space(SpaceId(id)) | Self::FieldSpace(id) => id,
            Self::Tree(id) => id.into(),
        };
        metadata.owner(NodeId((number % u64::from(metadata.nodes_expected.max(1))) as u32))
    }
}

/// The id that a row is about, and then those that it refers to.
pub type Keys = [Option<Key>; 3];

/// Tables whose rows are looked up together.
pub trait TableSet: 'static {
    const TABLES: &[Kind];

    /// The ids in one of their rows.
    fn keys(table: Kind, row: &RawRow) -> Keys;

    /// Visits the ids that the other tables of `log` refer to.
    fn mentions(log: &NodeLog, run: &RunMetadata, visit: impl FnMut(Option<Key>));
}

/// Where a row was logged: the position of the node, the table, and the row's number in it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct RowId {
    position: u32,
    table: u32,
    row: u32,
}

impl RowId {
    fn new(position: usize, table: Kind, row: usize) -> Self {
        Self { position: position as u32, table: table as u32, row: row as u32 }
    }

    /// A number that sorts as its fields do.
    fn order(self) -> u64 {
        u64::from(self.position) << 40 | u64::from(self.table) << 32 | u64::from(self.row)
    }
}

/// One of some [`RemoteRows`], with where its columns start among their values.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct RemoteRow {
    id: RowId,
    start: u32,
}

/// Copies of rows, for a node other than the ones that logged them.
#[derive(Default, Serialize, Deserialize)]
pub struct RemoteRows {
    rows: Vec<RemoteRow>,
    values: Vec<u64>,
    strings: Strings,
}

/// Some rows of a table set, as a message.
#[derive(Serialize, Deserialize)]
pub struct Rows<T>(RemoteRows, PhantomData<fn() -> T>);

/// Each id that is requested, with the position of the node that wants it.
type Requests = Vec<(usize, Key)>;

/// What a node sends in one round: rows, and the blobs of its requests with their receivers.
type Sent<T> = (Outbox<Rows<T>>, Vec<(usize, BlobRef)>);

/// The same before it is sent, by the positions of the receivers.
#[derive(Default)]
struct Outgoing {
    rows: BTreeMap<usize, RemoteRows>,
    requests: BTreeMap<usize, Requests>,
}

impl Outgoing {
    fn send<T>(self, context: &NodeContext) -> Result<Sent<T>, Error> {
        let rows = self.rows.into_iter().map(|(to, rows)| (to, Rows(rows, PhantomData)));
        let requests = self.requests.iter().map(|(&to, ids)| Ok((to, context.blobs.put(ids)?)));
        Ok((context.send(rows)?, requests.collect::<Result<_, Error>>()?))
    }
}

fn raw_row(log: &NodeLog, table: Kind, row: usize) -> RawRow {
    log.tables[table as usize].row(row)
}

/// Visits each row of a table set, as its table, its number and its ids.
#[inline(always)]
fn each_keyed<T: TableSet>(log: &NodeLog, mut visit: impl FnMut(Kind, usize, Keys)) {
    for &table in T::TABLES {
        let rows = log.tables[table as usize].rows::<RawRow>().enumerate();
        rows.for_each(|(at, row)| visit(table, at, T::keys(table, &row)));
    }
}

/// The first round: a node sends each owner the rows about its ids, and requests the rest.
#[derive(Serialize, Deserialize)]
pub struct LookupRequest<T>(PhantomData<fn() -> T>);

impl<T: TableSet> MapTask for LookupRequest<T> {
    type Partial = Sent<T>;

    fn map(&self, context: &NodeContext) -> Result<Sent<T>, Error> {
        let (log, me, metadata) = (context.log()?, context.position(), context.metadata);
        let (mut outgoing, mut wanted) = (Outgoing::default(), FxHashSet::default());
        // Neighbouring rows name the same few ids, so a small cache saves most of the insertions.
        let mut recent = [None; 256];
        let mut want = |key: Option<Key>| {
            let slot = key.map_or(0, |key| FxBuildHasher.hash_one(key) as u8);
            if std::mem::replace(&mut recent[usize::from(slot)], key) != key {
                wanted.extend(key.filter(|key| key.owner(metadata) != me));
            }
        };
        each_keyed::<T>(log, |table, row, keys| {
            keys.into_iter().for_each(&mut want);
            if let Some(owner) = keys[0].map(|key| key.owner(metadata)).filter(|&to| to != me) {
                let (id, values) = (RowId::new(me, table, row), raw_row(log, table, row));
                outgoing.rows.entry(owner).or_default().push(id, &values, &log.strings);
            }
        });
        T::mentions(log, metadata, want);
        // In order, the requests lead their owner through its log once.
        let mut wanted = Vec::from_iter(wanted);
        wanted.sort_unstable();
        for key in wanted.into_iter().rev() {
            outgoing.requests.entry(key.owner(metadata)).or_default().push((me, key));
        }
        outgoing.send(context)
    }
}

/// A later round: an owner responds to requests.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct LookupResponse<T> {
    requests: Vec<BlobRef>,
    /// The rows that owners were sent in the first round.
    collected: Shuffled<Rows<T>>,
    /// In its first response, an owner also requests the ids that those rows refer to.
    is_first: bool,
}

impl<T: TableSet> MapTask for LookupResponse<T> {
    type Partial = Sent<T>;

    fn map(&self, context: &NodeContext) -> Result<Sent<T>, Error> {
        let (log, me, metadata) = (context.log()?, context.position(), context.metadata);
        let remote = RemoteRows::new(context.receive(self.collected))?;
        let mut collected =
            Vec::from_iter(remote.rows.iter().map(|&row| (remote.keys::<T>(row), row)));
        collected.sort_unstable_by_key(|(keys, _)| keys[0]);
        let mut own = Vec::new();
        each_keyed::<T>(log, |table, row, keys| {
            own.extend(keys[0].map(|key| (key, table, row as u32)))
        });
        sort_nearly_sorted(&mut own, |row| row.0);

        let mut requests = Requests::new();
        for blob in &self.requests {
            requests.extend(context.blobs.get::<Requests>(blob)?);
        }
        if self.is_first {
            let referenced = collected.iter().flat_map(|(keys, _)| &keys[1..]).flatten();
            requests
                .extend(referenced.filter(|key| key.owner(metadata) != me).map(|&key| (me, key)));
        }

        let (mut outgoing, mut at) = (Outgoing::default(), 0);
        let mut seen = FxHashSet::with_capacity_and_hasher(requests.len(), FxBuildHasher);
        while let Some((requester, key)) = requests.pop() {
            let owner = key.owner(metadata);
            if owner == requester || !seen.insert((requester, key)) {
                continue;
            } else if owner != me {
                outgoing.requests.entry(owner).or_default().push((requester, key));
                continue;
            }
            // The response has the owner's own rows about the id, and those that it collected.
            let mut respond = |[_, referenced @ ..]: Keys, id, values: &[u64], strings| {
                requests.extend(referenced.into_iter().flatten().map(|key| (requester, key)));
                outgoing.rows.entry(requester).or_default().push(id, values, strings);
            };
            at = partition_near(&own, at, |row| row.0 < key);
            for &(_, table, row) in own[at..].iter().take_while(|row| row.0 == key) {
                let (id, values) =
                    (RowId::new(me, table, row as usize), raw_row(log, table, row as usize));
                respond(T::keys(table, &values), id, &values, &log.strings);
            }
            let others = collected[collected.partition_point(|row| row.0[0] < Some(key))..].iter();
            let others = others.take_while(|row| row.0[0] == Some(key));
            for &(keys, row) in others.filter(|(_, row)| row.id.position as usize != requester) {
                respond(keys, row.id, remote.values_from(row), &remote.strings);
            }
        }
        outgoing.send(context)
    }
}

/// Gets every node the rows of a table set that it needs.
pub fn look_up<T: TableSet>(nodes: &Nodes) -> Result<Shuffled<Rows<T>>, Error>
where
    LookupRequest<T>: Registered<Output = Sent<T>>,
    LookupResponse<T>: Registered<Output = Sent<T>>,
{
    let is_alone = nodes.shards.len() < 2;
    let first = if is_alone { Vec::new() } else { nodes.map(&LookupRequest::<T>(PhantomData))? };
    let (mut outboxes, mut requests): (Vec<_>, Vec<_>) = first.into_iter().unzip();
    let collected = nodes.shuffle(&outboxes);
    for round in 0..MAX_ROUNDS {
        let mut by_owner = BTreeMap::<_, Vec<_>>::new();
        for (owner, blob) in requests.drain(..).flatten() {
            by_owner.entry(owner).or_default().push(blob);
        }
        let is_first = round == 0;
        let task = |(owner, requests)| (owner, LookupResponse { requests, collected, is_first });
        nodes.map_reduce_each(by_owner.into_iter().map(task), |_, (rows, forwarded)| {
            outboxes.push(rows);
            requests.push(forwarded);
        })?;
    }
    Ok(nodes.shuffle(&outboxes))
}

/// What a node sees of one log: all of its own, or some rows of another's.
#[derive(Clone, Copy)]
pub struct LogView<'a> {
    /// The position of that log's node.
    pub position: usize,
    /// The texts of its rows.
    pub strings: &'a Strings,
    own: Option<&'a NodeLog>,
    remote: &'a [RemoteRow],
    remote_values: &'a [u64],
}

impl<'a> LogView<'a> {
    pub fn own(position: usize, log: &'a NodeLog) -> Self {
        Self { position, strings: &log.strings, own: Some(log), remote: &[], remote_values: &[] }
    }

    pub fn is_own(self) -> bool {
        self.own.is_some()
    }

    /// How many rows of a table it has.
    pub fn count<R: Record>(self) -> usize {
        self.own.map_or(0, NodeLog::row_count::<R>) + self.remote_of::<R>().len()
    }

    fn remote_of<R: Record>(self) -> &'a [RemoteRow] {
        let rows = &self.remote[self.remote.partition_point(|row| row.id.table < R::KIND as u32)..];
        &rows[..rows.partition_point(|row| row.id.table == R::KIND as u32)]
    }

    /// Visits the rows of a table, each with its number.
    #[inline(always)]
    pub fn each<R: Record>(self, mut visit: impl FnMut(usize, R)) {
        if let Some(log) = self.own {
            log.rows::<R>().enumerate().for_each(|(at, row)| visit(at, row));
        }
        for row in self.remote_of::<R>() {
            visit(row.id.row as usize, row_at(&self.remote_values[row.start as usize..]));
        }
    }
}

/// The row that `values` start with.
#[inline(always)]
fn row_at<R: Row>(values: &[u64]) -> R {
    R::from_columns(|column| values.get(column).copied().unwrap_or(0))
}

impl RemoteRows {
    /// The rows of all `messages`, each once, in the order in which they were logged.
    pub fn new<T>(messages: impl Iterator<Item = Result<Rows<T>, Error>>) -> Result<Self, Error> {
        let mut all = Self::default();
        for message in messages {
            let Rows(sent, _) = message?;
            all.rows.reserve(sent.rows.len());
            all.values.reserve(sent.values.len());
            sent.rows
                .iter()
                .for_each(|&row| all.push(row.id, sent.values_from(row), &sent.strings));
        }
        all.rows.sort_unstable_by_key(|row| row.id.order());
        all.rows.dedup_by_key(|row| row.id);
        Ok(all)
    }

    /// Adds the row that `values` start with, whose texts are in `strings`.
    fn push(&mut self, id: RowId, values: &[u64], strings: &Strings) {
        self.rows.push(RemoteRow { id, start: self.values.len() as u32 });
        let columns = SPECS[id.table as usize].fields.iter().zip(values);
        self.values.extend(columns.map(|(field, &bits)| {
            match Sym::from_bits(bits).filter(|_| field.source == FieldSource::Text) {
                Some(text) => self.strings.intern(&strings[text]).bits(),
                None => bits,
            }
        }));
    }

    fn values_from(&self, row: RemoteRow) -> &[u64] {
        &self.values[row.start as usize..]
    }

    fn keys<T: TableSet>(&self, row: RemoteRow) -> Keys {
        let table = T::TABLES.iter().find(|&&table| table as u32 == row.id.table);
        table.map(|&table| T::keys(table, &row_at(self.values_from(row)))).unwrap_or_default()
    }

    /// Those rows and the node's `own` log, in the order of the nodes.
    pub fn with_own<'a>(&'a self, own: LogView<'a>) -> Vec<LogView<'a>> {
        let view = |remote: &'a [RemoteRow]| LogView {
            position: remote[0].id.position as usize,
            strings: &self.strings,
            own: None,
            remote,
            remote_values: &self.values,
        };
        let mut all: Vec<_> =
            self.rows.chunk_by(|a, b| a.id.position == b.id.position).map(view).collect();
        all.insert(all.partition_point(|other| other.position < own.position), own);
        all
    }
}
