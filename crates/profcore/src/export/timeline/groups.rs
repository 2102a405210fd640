//! What a timeline draws: groups of rows, their bars, and strips of utilization or bytes.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::lanes::{Entry, stack};
use super::rows::RowId;
use super::sections::SectionRows;
use super::styles::{self, Class, Label};
use crate::analysis::memory::{Members, memory_groups};
use crate::analysis::time::channels::throughput;
use crate::analysis::time::{Activity, Segment, Side, bin_utilizations, processor_groups};
use crate::export::all_views::AllViews;
use crate::link::{CapacityModel, Processor};
use crate::model::words::kind_in_name;
use crate::model::{
    Bins, Bytes, Error, ItemId, MemoryIndex, Nanos, ProcKind, Span, Steps, merge_spans,
};
use crate::{Grouping, Profile};

/// The height of a lane in pixels, and of the lanes of ever smaller instances.
const HEIGHTS: [u32; 4] = [16, 11, 7, 4];
/// How finely the whole machine's processors and channels are drawn.
pub const MACHINE_BINS: usize = 4096;

/// What a bar's item is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    Ready,
    Waiting,
}

/// An item, or one stretch of a task that waits.
#[derive(Clone, Copy)]
pub struct Bar {
    pub span: Span,
    pub id: ItemId,
    pub label: u32,
    /// Counting through all the rows of its group.
    pub lane: u32,
    pub state: State,
    pub on_path: bool,
    /// What totals need. For a transfer, its bytes on this channel; for a call inside a task, its
    /// id less that task's; for a task, 1 on each bar but its first.
    pub amount: i64,
}

/// A value over time.
pub struct Counter {
    pub steps: Steps<i64>,
    /// `busy` (a count, out of `top`), `share` (of `top`), `bytes` or `rate`.
    pub unit: &'static str,
    pub top: i64,
    /// What bytes are measured against under `model`.
    pub capacity: Option<Bytes>,
    pub model: Option<CapacityModel>,
}

pub struct Row<'a> {
    pub name: Cow<'a, str>,
    /// Runs of lanes, each as their number and their height.
    pub lanes: Vec<(u32, u32)>,
    /// The position of its strip in its group.
    pub strip: Option<usize>,
}

/// What a group's rows are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    Processor,
    Memory,
    Channel,
    Path,
}

impl Family {
    pub fn name(self) -> &'static str {
        match self {
            Self::Processor => "processor",
            Self::Memory => "memory",
            Self::Channel => "channel",
            Self::Path => "path",
        }
    }
}

/// The rows of one kind.
pub struct Group<'a> {
    pub name: String,
    pub family: Family,
    pub rows: Vec<Row<'a>>,
    /// The first is the whole group's.
    pub strips: Vec<Counter>,
    pub bars: Vec<Bar>,
    pub labels: Vec<Label<'a>>,
    /// One for each label.
    pub classes: Vec<Class<'a>>,
    /// Whether its rows are processors that run the application's tasks.
    pub is_application: bool,
    known_labels: FxHashMap<(Label<'a>, Class<'a>), u32>,
    lanes: u32,
}

fn bytes(steps: &Steps, model: CapacityModel, capacity: Option<Bytes>) -> Counter {
    Counter {
        top: steps.peak().0,
        steps: steps.bare(),
        unit: "bytes",
        capacity,
        model: Some(model),
    }
}

fn plain(steps: Steps<i64>, unit: &'static str, top: i64) -> Counter {
    Counter { steps, unit, top, capacity: None, model: None }
}

/// Static and dynamic memories never share a group, on a node or across the machine.
fn memory_kind(kind: &str, model: CapacityModel) -> String {
    format!("{} memory, {}", kind_in_name(kind), model.name())
}

impl<'a> Group<'a> {
    fn new(name: String, family: Family) -> Self {
        let (rows, strips, bars, labels, classes, known_labels, lanes) = Default::default();
        let is_application = false;
        Self {
            name,
            family,
            rows,
            strips,
            bars,
            labels,
            classes,
            is_application,
            known_labels,
            lanes,
        }
    }

    fn label(&mut self, label: Label<'a>, class: Class<'a>) -> u32 {
        *self.known_labels.entry((label, class)).or_insert_with_key(|(label, class)| {
            self.labels.push(label.clone());
            self.classes.push(class.clone());
            self.labels.len() as u32 - 1
        })
    }

    /// Adds the bars of `entries` on new lanes, and returns how many those are.
    fn add_lanes(&mut self, sheet: &'a SectionRows, place: RowId, entries: &mut [Entry]) -> u32 {
        let lanes = stack(entries, |&Entry { span, id, .. }, lane| {
            let Some(look) = sheet.look(id, place) else { return };
            let mut bar = Bar {
                span,
                id,
                label: self.label(look.label, look.class),
                lane: self.lanes + lane,
                state: State::Running,
                on_path: look.on_path,
                amount: look.amount,
            };
            let parts = look.waits.iter().flat_map(|wait| {
                [
                    (wait.span.start, State::Running),
                    (wait.ready, State::Waiting),
                    (wait.span.stop, State::Ready),
                ]
            });
            let mut from = span.start;
            for (until, state) in parts.chain([(span.stop, State::Running)]) {
                if until > from || span.is_empty() {
                    self.bars.push(Bar { span: Span::new(from, until), state, ..bar });
                    (from, bar.amount) = (until, 1);
                }
            }
        });
        self.lanes += lanes;
        lanes
    }

    fn add_row(&mut self, sheet: &'a SectionRows, place: RowId, mut entries: Vec<Entry>) {
        let run = sheet.common;
        let mut row = Row { name: place.name(run), lanes: Vec::new(), strip: None };
        if let RowId::Memory(at) = place {
            let size = |entry: &Entry| sheet.size(entry.id, place);
            let largest = entries.iter().map(size).max().unwrap_or_default();
            let class = |entry: &Entry| {
                [2, 8, 64].iter().filter(|&&part| size(entry) < largest / part).count()
            };
            entries.sort_by_key(class);
            for entries in entries.chunk_by_mut(|a, b| class(a) == class(b)) {
                let height = HEIGHTS[class(&entries[0])];
                row.lanes.push((self.add_lanes(sheet, place, entries), height));
            }
            row.strip = Some(self.strips.len());
            let (live, capacity) = &sheet.section.memories[&at];
            self.strips.push(bytes(live, run.machine.memories[at].model, *capacity));
        } else {
            row.lanes.push((self.add_lanes(sheet, place, &mut entries), HEIGHTS[0]));
        }
        self.rows.push(row);
    }
}

fn processor_kind(kind: Option<ProcKind>, name: &str, side: Side) -> String {
    if kind == Some(ProcKind::GPU) || side == Side::Device {
        format!("{} {}", kind_in_name(name), side.name())
    } else {
        kind_in_name(name)
    }
}

/// The application's processors come first, and the runtime's after them.
fn rank(kind: Option<ProcKind>) -> usize {
    let order = [
        ProcKind::GPU,
        ProcKind::OPENMP,
        ProcKind::CPU,
        ProcKind::PYTHON,
        ProcKind::EXTERNAL,
        ProcKind::UTILITY,
    ];
    order.iter().position(|&known| Some(known) == kind).unwrap_or(9)
}

/// The live bytes of the memories that are like `one`. Those of its node that hold nothing have no
/// row, but count in the capacity, as they do in the tables.
fn memory_summary(sheet: &SectionRows, one: MemoryIndex) -> Counter {
    let memories = &sheet.common.machine.memories;
    let sort = |at: MemoryIndex| (memories[at].kind, memories[at].model);
    let alike = sheet.section.memories.iter().filter(|(at, _)| sort(**at) == sort(one));
    let live = Steps::sum(alike.clone().map(|(_, (live, _))| live));
    bytes(&live, memories[one].model, alike.map(|(_, (_, capacity))| *capacity).sum())
}

/// The strip of a group with these rows.
fn summary(sheet: &SectionRows, rows: &[(RowId, Vec<Entry>)]) -> Counter {
    if let Some(&(RowId::Memory(at), _)) = rows.first() {
        return memory_summary(sheet, at);
    }
    let busy = rows.iter().flat_map(|(place, entries)| match *place {
        RowId::Processor(at, side) => sheet.shifts.spans(at, side).collect(),
        _ => {
            let mut spans = entries.iter().map(|entry| entry.span).collect();
            merge_spans(&mut spans);
            spans
        }
    });
    plain(Steps::from_spans(busy.map(|span| (span, 1))), "busy", rows.len() as i64)
}

/// The groups of one section, each made when it is asked for.
pub fn of_section<'a>(sheet: &'a SectionRows) -> impl Iterator<Item = Group<'a>> {
    let (run, mut kinds) = (sheet.common, BTreeMap::<_, Vec<_>>::new());
    for (place, entries) in sheet.rows() {
        let key = match place {
            RowId::Processor(at, side) => {
                let Processor { kind, kind_name, .. } = run.machine.processors[at];
                (rank(kind), processor_kind(kind, &run.strings[kind_name], side), Family::Processor)
            }
            RowId::Unplaced(_) => (10, "unplaced".into(), Family::Processor),
            RowId::Memory(at) => {
                let memory = &run.machine.memories[at];
                let rank = 11 + memory.model as usize;
                (rank, memory_kind(&run.strings[memory.kind], memory.model), Family::Memory)
            }
            RowId::Channel(_) => (14, "channels".into(), Family::Channel),
        };
        kinds.entry(key).or_default().push((place, entries));
    }
    kinds.into_iter().map(move |((order, name, family), mut rows)| {
        rows.sort_by_key(|row| row.0);
        let mut group = Group::new(name, family);
        group.is_application = order <= rank(Some(ProcKind::PYTHON));
        group.strips.push(summary(sheet, &rows));
        rows.into_iter().for_each(|(place, entries)| group.add_row(sheet, place, entries));
        group.bars.shrink_to_fit();
        group
    })
}

/// The critical path as a group, with one lane for each thing that it does.
pub fn of_path<'a>(views: &AllViews<'a>, path: &[Segment]) -> Group<'a> {
    let run = views.nodes;
    let mut group = Group::new("critical path".into(), Family::Path);
    let mut activities: Vec<Activity> = path.iter().map(|stretch| stretch.activity).collect();
    activities.sort_unstable();
    activities.dedup();
    for (lane, &activity) in (0..).zip(&activities) {
        group.rows.push(Row {
            name: activity.name().replace('_', " ").into(),
            lanes: vec![(1, HEIGHTS[0])],
            strip: None,
        });
        for stretch in path.iter().filter(|stretch| stretch.activity == activity) {
            let Some(item) = run.item(stretch.item) else { continue };
            let at = |time| item.node().map_or(time, |node| run.clocks.local(node, time));
            let label = group.label(
                stretch.phase().map_or_else(
                    || styles::label(views.of(stretch.item), &item),
                    |phase| (phase.into(), "".into()),
                ),
                (item.kind().into(), None),
            );
            let state = if activity <= Activity::Runtime { State::Running } else { State::Ready };
            group.bars.push(Bar {
                span: Span::new(at(stretch.span.start), at(stretch.span.stop)),
                id: stretch.item,
                label,
                lane,
                state,
                on_path: true,
                amount: 0,
            });
        }
    }
    group
}

/// Each kind across the machine, as a strip with no rows.
pub fn of_machine(profile: &Profile) -> Result<Vec<Group<'_>>, Error> {
    /// What one busy processor counts for.
    const ONE_BUSY: usize = 1000;
    let bins = Bins::new(profile.run.window.span, MACHINE_BINS);
    let binned = |values: Vec<f64>| {
        Steps::from_levels(
            bins.iter().zip(values).map(|(bin, value)| (bin.start, value.round() as i64)),
        )
    };
    let only = |name, family, strip| Group { strips: vec![strip], ..Group::new(name, family) };
    let mut processors = processor_groups(profile, Grouping::Kind);
    processors.sort_by_key(|group| (rank(group.kind), std::cmp::Reverse(group.side)));
    processors.retain(|group| group.total() > Nanos::ZERO);
    let mut groups = Vec::new();
    for (group, shares) in processors.iter().zip(bin_utilizations(profile, &processors, bins)?) {
        let top = ONE_BUSY * group.members.len();
        let shares = shares.into_iter();
        let strip =
            plain(binned(shares.map(|share| share * top as f64).collect()), "share", top as i64);
        groups.push(only(
            processor_kind(group.kind, group.kind_name, group.side),
            Family::Processor,
            strip,
        ));
    }
    for group in memory_groups(profile, Grouping::Kind) {
        if let Members::Model(model) = group.covers
            && group.live.peak() > Bytes::ZERO
        {
            let strip = bytes(&group.live, model, group.capacity);
            groups.push(only(memory_kind(group.kind, model), Family::Memory, strip));
        }
    }
    let moved = throughput(&profile.run, bins)?;
    let rates = bins.iter().enumerate().map(|(at, bin)| {
        (moved.iter().map(|route| route[at]).sum::<f64>() * 1e9 / bin.len().as_f64()).min(1e18)
    });
    let steps: Steps<i64> = binned(rates.collect());
    let top = steps.peak();
    groups.extend(
        (top > 0).then(|| only("channels".into(), Family::Channel, plain(steps, "rate", top))),
    );
    Ok(groups)
}
