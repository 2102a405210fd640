//! Turns a section's items into what the viewer draws: groups of rows, with bars and counters.
//! The critical path and the totals of the whole machine become groups too.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::lanes::stack;
use super::rows::{Entry, RowId, processor_rank};
use super::sections::SectionRows;
use super::styles::Label;
use crate::analysis::memory::{Members, memory_groups};
use crate::analysis::time::channels::throughput;
use crate::analysis::time::{Activity, Segment, Side, bin_utilizations, processor_groups};
use crate::export::all_views::AllViews;
use crate::link::{CapacityModel, Processor, RunMetadata, Wait};
use crate::model::words::kind_in_name;
use crate::model::{Bins, Bytes, Error, ItemId, Nanos, ProcKind, Span, Steps, merge_spans};
use crate::{Grouping, Profile};

/// The height of a lane in pixels. Instances that are smaller than their memory's largest by each
/// of the [`SIZE_RATIOS`] get the next height, so that small ones do not fill the screen.
pub const HEIGHTS: [u32; 4] = [16, 11, 7, 4];
const SIZE_RATIOS: [i64; 3] = [2, 8, 64];
/// The number of bins in the counters of the whole machine's processors and channels.
pub const MACHINE_BINS: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Running,
    Ready,
    Waiting,
}

/// An item, or for a task that waits, one of the spans in which it runs, waits or is ready.
#[derive(Clone, Copy)]
pub struct Bar {
    pub span: Span,
    pub id: ItemId,
    /// The position of its label in its group.
    pub label: u32,
    /// Lanes are counted through all the rows of a group.
    pub lane: u32,
    pub state: State,
    pub on_path: bool,
    /// What the viewer's totals need. For a transfer, its bytes on this channel; for a call inside
    /// a task, its id less that task's; for a task, 1 on each bar but its first.
    pub amount: i64,
}

/// A value that changes over time, drawn as a curve.
pub struct Counter {
    pub steps: Steps<i64>,
    /// `busy` (a number of rows), `share` (thousandths of a row), `bytes` or `rate` (bytes a second).
    pub unit: &'static str,
    /// The value when all rows are busy, or else the peak.
    pub max: i64,
    /// A static memory's size, or a dynamic one's high-water mark.
    pub capacity: Option<Bytes>,
    pub model: Option<CapacityModel>,
}

impl Counter {
    fn new(steps: Steps<i64>, unit: &'static str, max: i64) -> Self {
        Self { steps, unit, max, capacity: None, model: None }
    }

    fn bytes(live: &Steps, model: CapacityModel, capacity: Option<Bytes>) -> Self {
        Self { capacity, model: Some(model), ..Self::new(live.bare(), "bytes", live.peak().0) }
    }
}

#[derive(Serialize)]
pub struct Row<'a> {
    pub name: Cow<'a, str>,
    /// Runs of lanes from top to bottom, each as a count and a height.
    pub lanes: Vec<(u32, u32)>,
    /// The position of a memory's own counter in its group.
    #[serde(rename = "strip")]
    pub counter: Option<usize>,
}

/// What a group's rows are. Processors, memories and channels come in this order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    #[default]
    Processor,
    Memory,
    Channel,
    Path,
    Python,
}

/// A section's processors or memories of one kind, its channels, its Python, or the critical path.
#[derive(Default)]
pub struct Group<'a> {
    pub name: String,
    pub family: Family,
    pub rows: Vec<Row<'a>>,
    /// The first counter is that of the whole group.
    pub counters: Vec<Counter>,
    pub bars: Vec<Bar>,
    pub labels: Vec<Label<'a>>,
    /// Whether its rows are processors that run the application's tasks.
    pub is_application: bool,
    label_positions: FxHashMap<Label<'a>, u32>,
    lane_count: u32,
}

impl<'a> Group<'a> {
    pub fn new(name: String, family: Family, counter: Option<Counter>) -> Self {
        Self { name, family, counters: Vec::from_iter(counter), ..Self::default() }
    }

    pub fn intern(&mut self, label: Label<'a>) -> u32 {
        *self.label_positions.entry(label).or_insert_with_key(|label| {
            self.labels.push(label.clone());
            self.labels.len() as u32 - 1
        })
    }

    fn add_row(&mut self, rows: &'a SectionRows, id: RowId, mut entries: Vec<Entry>) {
        let mut row = Row { name: id.name(rows.run), lanes: Vec::new(), counter: None };
        if let RowId::Memory(at) = id {
            let size = |entry: &Entry| rows.size(entry.id, id);
            let largest = entries.iter().map(size).max().unwrap_or_default();
            let class = |entry: &Entry| {
                SIZE_RATIOS.iter().filter(|&&ratio| size(entry) < largest / ratio).count()
            };
            entries.sort_by_key(class);
            for entries in entries.chunk_by_mut(|a, b| class(a) == class(b)) {
                let height = HEIGHTS[class(&entries[0])];
                row.lanes.push((self.add_lanes(rows, id, entries), height));
            }
            row.counter = Some(self.counters.len());
            let (live, capacity) = &rows.section.memories[&at];
            let model = rows.run.machine.memories[at].model;
            self.counters.push(Counter::bytes(live, model, *capacity));
        } else {
            row.lanes.push((self.add_lanes(rows, id, &mut entries), HEIGHTS[0]));
        }
        self.rows.push(row);
    }

    /// Adds the bars of `entries` on new lanes, and returns the number of those lanes.
    fn add_lanes(&mut self, rows: &'a SectionRows, row: RowId, entries: &mut [Entry]) -> u32 {
        let first_lane = self.lane_count;
        for (Entry { span, id, .. }, lane) in stack(entries) {
            let (lane, state) = (first_lane + lane, State::Running);
            self.lane_count = self.lane_count.max(lane + 1);
            let Some(style) = rows.style(id, row) else { continue };
            let (label, on_path, amount) = (self.intern(style.label), style.on_path, style.amount);
            self.add_bars(Bar { span, id, label, lane, state, on_path, amount }, &style.waits);
        }
        self.lane_count - first_lane
    }

    /// Adds `bar`, cut into the spans in which its item runs, waits and is ready.
    #[inline]
    fn add_bars(&mut self, mut bar: Bar, waits: &[Wait]) {
        use State::{Ready, Running, Waiting};
        let state_ends = waits.iter().flat_map(|wait| {
            [(wait.span.start, Running), (wait.ready, Waiting), (wait.span.stop, Ready)]
        });
        let mut from = bar.span.start;
        for (until, state) in state_ends.chain([(bar.span.stop, Running)]) {
            if until > from || bar.span.is_empty() {
                self.bars.push(Bar { span: Span::new(from, until), state, ..bar });
                (from, bar.amount) = (until, 1);
            }
        }
    }
}

/// The groups of one section. They are made one at a time, because their bars take much memory.
pub fn of_section<'a>(rows: &'a SectionRows) -> impl Iterator<Item = Group<'a>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (row, entries) in rows.entries() {
        groups.entry(group_of(rows.run, row)).or_default().push((row, entries));
    }
    groups.into_iter().map(move |((family, rank, name), mut members)| {
        members.sort_by_key(|&(row, _)| row);
        let mut group = Group::new(name, family, Some(group_counter(rows, &members)));
        group.is_application =
            family == Family::Processor && rank <= processor_rank(Some(ProcKind::PYTHON));
        // A list that grew step by step would leave as much memory in pieces as it takes.
        let entries = members.iter().flat_map(|(_, entries)| entries);
        group.bars.reserve_exact(entries.map(|entry| 1 + 3 * rows.wait_count(entry.id)).sum());
        members.into_iter().for_each(|(row, entries)| group.add_row(rows, row, entries));
        group
    })
}

/// The group that a row is in, as its family, its rank within that family, and its name.
fn group_of(run: &RunMetadata, row: RowId) -> (Family, usize, String) {
    match row {
        RowId::Processor(at, side) => {
            let Processor { kind, kind_name, .. } = run.machine.processors[at];
            let name = processor_group_name(kind, &run.strings[kind_name], side);
            (Family::Processor, processor_rank(kind), name)
        }
        RowId::Unplaced(_) => (Family::Processor, usize::MAX, "unplaced".into()),
        RowId::Memory(at) => {
            let memory = &run.machine.memories[at];
            let name = memory_group_name(&run.strings[memory.kind], memory.model);
            (Family::Memory, memory.model as usize, name)
        }
        RowId::Channel(_) => (Family::Channel, 0, "channels".into()),
    }
}

fn processor_group_name(kind: Option<ProcKind>, kind_name: &str, side: Side) -> String {
    let (name, has_sides) = (kind_in_name(kind_name), kind == Some(ProcKind::GPU));
    if has_sides || side == Side::Device { format!("{name} {}", side.name()) } else { name }
}

/// Static and dynamic memories never share a group, on a node or across the machine.
fn memory_group_name(kind: &str, model: CapacityModel) -> String {
    format!("{} memory, {}", kind_in_name(kind), model.name())
}

/// The counter of a whole group: its live bytes, or how many of its rows are busy.
fn group_counter(rows: &SectionRows, members: &[(RowId, Vec<Entry>)]) -> Counter {
    if let Some(&(RowId::Memory(first), _)) = members.first() {
        // A memory that holds nothing has no row, but its capacity counts, as in the tables.
        let memories = &rows.run.machine.memories;
        let (kind, model) = (memories[first].kind, memories[first].model);
        let alike = (rows.section.memories.iter())
            .filter(|&(&at, _)| memories[at].kind == kind && memories[at].model == model);
        let live = Steps::sum(alike.clone().map(|(_, (live, _))| live));
        return Counter::bytes(&live, model, alike.map(|(_, (_, capacity))| *capacity).sum());
    }
    let busy = members.iter().flat_map(|(row, entries)| match *row {
        RowId::Processor(at, side) => rows.busy.spans(at, side).collect(),
        _ => {
            let mut spans = entries.iter().map(|entry| entry.span).collect();
            merge_spans(&mut spans);
            spans
        }
    });
    Counter::new(Steps::from_spans(busy.map(|span| (span, 1))), "busy", members.len() as i64)
}

/// The critical path as a group, with a row for each activity on it.
pub fn of_path<'a>(views: &AllViews<'a>, path: &[Segment]) -> Group<'a> {
    let mut group = Group::new("critical path".into(), Family::Path, None);
    let mut activities: Vec<Activity> = path.iter().map(|segment| segment.activity).collect();
    activities.sort_unstable();
    activities.dedup();
    for (lane, activity) in (0..).zip(activities) {
        let name = activity.name().replace('_', " ").into();
        group.rows.push(Row { name, lanes: vec![(1, HEIGHTS[0])], counter: None });
        let state = if activity <= Activity::Runtime { State::Running } else { State::Ready };
        for segment in path.iter().filter(|segment| segment.activity == activity) {
            let id = segment.item;
            let Some(item) = views.nodes.item(id) else { continue };
            let mut label = Label::new(views.of(id), &item, None);
            if let Some(phase) = segment.phase() {
                (label.name, label.note) = (phase.into(), "".into());
            }
            // A segment is on the common clock, but its bar must line up with its item's.
            let local = |time| item.node().map_or(time, |at| views.nodes.clocks.local(at, time));
            let span = Span::new(local(segment.span.start), local(segment.span.stop));
            let label = group.intern(label);
            group.bars.push(Bar { span, id, label, lane, state, on_path: true, amount: 0 });
        }
    }
    group
}

/// For each kind of processor and memory, and for the channels, a group with no rows whose counter
/// covers the whole machine.
pub fn of_machine(profile: &Profile) -> Result<Vec<Group<'_>>, Error> {
    let bins = Bins::new(profile.run.window.span, MACHINE_BINS);
    let binned = |values: Vec<f64>| {
        let levels = bins.iter().zip(values).map(|(bin, value)| (bin.start, value.round() as i64));
        Steps::<i64>::from_levels(levels)
    };
    let mut groups = Vec::new();
    let mut add = |name, family, counter| groups.push(Group::new(name, family, Some(counter)));

    let mut processors = processor_groups(profile, Grouping::Kind);
    processors.sort_by_key(|group| (processor_rank(group.kind), Reverse(group.side)));
    processors.retain(|group| group.total() > Nanos::ZERO);
    for (group, shares) in processors.iter().zip(bin_utilizations(profile, &processors, bins)?) {
        let max = 1000 * group.members.len() as i64;
        let steps = binned(shares.into_iter().map(|share| share * max as f64).collect());
        let name = processor_group_name(group.kind, group.kind_name, group.side);
        add(name, Family::Processor, Counter::new(steps, "share", max));
    }
    for group in memory_groups(profile, Grouping::Kind)? {
        if let Members::Model(model) = group.covers
            && group.live.peak > Bytes::ZERO
        {
            let counter = Counter::bytes(
                &*group.live.whole(&profile.run.nodes.blobs)?,
                model,
                group.capacity,
            );
            add(memory_group_name(group.kind, model), Family::Memory, counter);
        }
    }
    let moved = throughput(&profile.run, bins)?;
    let rates = bins.iter().enumerate().map(|(at, bin)| {
        (moved.iter().map(|route| route[at]).sum::<f64>() * 1e9 / bin.len().as_f64()).min(1e18)
    });
    let steps = binned(rates.collect());
    if let max @ 1.. = steps.peak() {
        add("channels".into(), Family::Channel, Counter::new(steps, "rate", max));
    }
    Ok(groups)
}
