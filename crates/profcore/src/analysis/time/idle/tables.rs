//! The tables `idle` and `efficiency`, and the same of the sample that reports show.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::loads::Load;
use super::{Blame, Cause, Detail, Idle, KindIdle, Place};
use crate::Profile;
use crate::analysis::TableKind;
use crate::link::Run;
use crate::model::{Error, Nanos, ProcKind};
use crate::storage::records::KindTable;
use crate::table::{Built, Table};

pub const IDLE: TableKind = TableKind::whole(
    "idle",
    "A cause and a place of idle time, for a kind of processor, in the steps after warm-up or else in all the work.",
    |profile| idle(&profile.run, of_work(profile)?),
);
pub const EFFICIENCY: TableKind = TableKind::whole(
    "efficiency",
    "A kind of processor that ran tasks, in the same time as `idle`.",
    |profile| efficiency(of_work(profile)?),
);
pub const TASK_LOADS: TableKind = TableKind::whole(
    "task_loads",
    "A task that the program launched, in the same time as `idle`.",
    |profile| task_loads(&profile.run, of_work(profile)?),
);
pub const TYPICAL_IDLE: TableKind = TableKind::whole(
    "typical_idle",
    "As `idle`, in the sample that the findings judge. It is empty for most Legate runs.",
    |profile| idle(&profile.run, profile.idle.as_ref()),
)
.without_attribute();
pub const TYPICAL_EFFICIENCY: TableKind =
    TableKind::whole("typical_efficiency", "As `efficiency`, in that sample.", |profile| {
        efficiency(profile.idle.as_ref())
    })
    .without_attribute();

fn of_work(profile: &Profile) -> Result<Option<&Idle>, Error> {
    let explain = |work| profile.cache.try_get(|| Idle::of_work(&profile.run, work));
    profile.work_span.map(explain).transpose()
}

impl Blame {
    /// Its detail in words.
    fn describe<'a>(&self, run: &'a Run) -> Option<Cow<'a, str>> {
        Some(match self.detail {
            Detail::None => return None,
            Detail::Runtime(work) => work.name().into(),
            Detail::SlowCall(kind) => run.kind_name(KindTable::MapperCall, kind),
            Detail::NewInstance => "new instances".into(),
            Detail::AfterWait { is_own_code: true, .. } => "own code after it".into(),
            Detail::AfterWait { .. } => "the runtime after it".into(),
            Detail::Turns { other, .. } => {
                format!("turns with {}", run.task_name(other, None)).into()
            }
        })
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key<'a> {
    kind: ProcKind,
    cause: Cause,
    place: Place,
    detail: Option<Cow<'a, str>>,
}

fn idle(run: &Run, idle: Option<&Idle>) -> Built {
    let mut sums = BTreeMap::<_, Nanos>::new();
    for (&kind, of_kind) in idle.iter().flat_map(|idle| &idle.kinds) {
        for (blame, time) in &of_kind.idle {
            let key =
                Key { kind, cause: blame.cause, place: blame.place, detail: blame.describe(run) };
            *sums.entry(key).or_default() += time.all;
        }
    }
    let mut rows = Vec::from_iter(sums);
    rows.sort_by_key(|(key, time)| (key.kind, Reverse(*time)));
    let processors = |key: &Key| idle.map_or(1, |idle| idle.kinds[&key.kind].processors as i64);
    let whole = idle.map_or(Nanos::ZERO, |idle| idle.sample.time());
    let source = |key: &Key| Some(&run.strings[run.places().stacks[key.place.line?].source]);
    Table::<(Key, Nanos)>::new()
        .column("kind", "The kind of processor", |row| row.0.kind.name())
        .column("cause", "`own_code`, `wait`, `dependence_analysis`, `mapper`, `runtime`, `copy`, `network`, `imbalance`, `serialized`, `task`, `no_work` or `unknown`", |row| row.0.cause.name())
        .column("task", "The task that was waited for, or that the cause made late", |row| Some(run.task_name(row.0.place.task?, None)))
        .column("source", "That task's line, or the line of a wait", |row| source(&row.0))
        .column("detail", "What the runtime did, which mapper call was slow, or which task it took turns with", |row| row.0.detail.clone())
        .column("duration_ns", "The idle time, summed over the processors", |row| row.1)
        .column("share", "That over all of their time", |row| row.1.share_of(whole * processors(&row.0)))
        .build(rows)
}

fn task_loads(run: &Run, idle: Option<&Idle>) -> Built {
    let kind = |load: &Load| run.machine.processors[load.busiest.processor?].kind;
    let rows = idle.iter().flat_map(|idle| &idle.loads.tasks).filter(|row| row.1.processors > 0);
    Table::<(&u32, &Load)>::new()
        .column("task", "Its name", |row| run.task_name(*row.0, None))
        .column("kind", "The kind of the processor that ran it longest", |row| {
            Some(kind(row.1)?.name())
        })
        .column("processors", "How many processors ran it", |row| row.1.processors)
        .column("busy_ns", "How long they did, summed", |row| row.1.time)
        .column("max_busy_ns", "How long the busiest of them did", |row| row.1.busiest.time)
        .build(rows)
}

fn efficiency(idle: Option<&Idle>) -> Built {
    let whole = idle.map_or(Nanos::ZERO, |idle| idle.sample.time());
    let main = idle.and_then(|idle| Some(idle.main_kind()?.0));
    let mean = |kind: &KindIdle| kind.busy / kind.processors.max(1) as i64;
    let ideal = |kind: &KindIdle| whole - kind.busiest.transfer;
    let rows = idle.iter().flat_map(|idle| &idle.kinds).filter(|row| row.1.used > 0);
    Table::<(&ProcKind, &KindIdle)>::new()
        .column("kind", "The kind of processor", |row| row.0.name())
        .column("is_main", "Whether findings judge it: the GPUs, or else the busiest kind", |row| Some(*row.0) == main)
        .column("processors", "How many there are, without those that only run the top-level task", |row| row.1.processors)
        .column("duration_ns", "The time that is explained", |_| whole)
        .column("busy_ns", "How long they ran the application's tasks in it, summed", |row| row.1.busy)
        .column("efficiency", "The average one's busy share, which is the product of the next three", |row| mean(row.1).share_of(whole))
        .column("load_balance", "The average one's busy time over the busiest one's", |row| mean(row.1).share_of(row.1.busiest.busy))
        .column("serialization", "The busiest one's busy time over that and its waits for tasks and for the program", |row| row.1.busiest.busy.share_of(ideal(row.1)))
        .column("transfer", "The share of the time in which the busiest one did not wait for the runtime, the mapper, copies or the network", |row| ideal(row.1).share_of(whole))
        .build(rows)
}
