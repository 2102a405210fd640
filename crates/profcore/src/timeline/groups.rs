//! What a timeline draws: groups of rows, their bars, and strips of utilization or bytes.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::lanes::{Entry, stack};
use super::sections::{Place, Section, each_place};
use crate::memory::{Members, memory_groups};
use crate::model::words::kind_in_name;
use crate::model::{Bins, Bytes, ItemId, MemoryIndex, Nanos, ProcKind, Span, Steps, merge_spans};
use crate::run::{CapacityModel, Item, Processor};
use crate::time::{Activity, Side, Stretch, processor_groups};
use crate::{Grouping, Profile};

/// The height of a lane in pixels, and of the lanes of ever smaller instances.
const HEIGHTS: [u32; 4] = [16, 11, 7, 4];
/// How finely the whole machine's processors and channels are drawn.
const MACHINE_BINS: usize = 4096;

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
}

/// A value over time.
pub struct Strip {
    pub steps: Steps<i64>,
    /// `busy` (a count, out of `top`), `share` (of `top`), `bytes` or `rate`.
    pub unit: &'static str,
    pub top: i64,
    /// A static capacity.
    pub capacity: Option<Bytes>,
}

pub struct Row<'a> {
    pub name: Cow<'a, str>,
    /// Runs of lanes, each as their number and their height.
    pub lanes: Vec<(u32, u32)>,
    /// The position of its strip in its group.
    pub strip: Option<usize>,
}

/// A name, which decides a bar's colour, and a note.
pub type Label<'a> = (Cow<'a, str>, Cow<'a, str>);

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
    pub strips: Vec<Strip>,
    pub bars: Vec<Bar>,
    pub labels: Vec<Label<'a>>,
    known_labels: FxHashMap<Label<'a>, u32>,
    lanes: u32,
}

fn bytes(steps: &Steps, capacity: Option<Bytes>) -> Strip {
    Strip { top: steps.peak().0, steps: steps.bare(), unit: "bytes", capacity }
}

impl<'a> Group<'a> {
    fn new(name: String, family: Family) -> Self {
        let (rows, strips, bars, labels, known_labels, lanes) = Default::default();
        Self { name, family, rows, strips, bars, labels, known_labels, lanes }
    }

    fn label(&mut self, label: Label<'a>) -> u32 {
        self.known_labels.get(&label).copied().unwrap_or_else(|| {
            self.known_labels.insert(label.clone(), self.labels.len() as u32);
            self.labels.push(label);
            self.labels.len() as u32 - 1
        })
    }

    /// Adds the bars of `entries` on new lanes, and returns how many those are.
    fn add_lanes(
        &mut self,
        profile: &'a Profile,
        place: Place,
        entries: &mut [Entry],
        path: &FxHashSet<ItemId>,
    ) -> u32 {
        let lanes = stack(entries, |&Entry { span, id, .. }, lane| {
            let Some(item) = profile.run.item(id) else { return };
            let label = self.label(item_label(profile, &item));
            let bar = Bar {
                span,
                id,
                label,
                lane: self.lanes + lane,
                state: State::Running,
                on_path: path.contains(&id),
            };
            let waits = match item {
                Item::Work(work) if !matches!(place, Place::Processor(_, Side::Device)) => {
                    work.waits
                }
                _ => &[],
            };
            let parts = waits.iter().flat_map(|wait| {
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
                    from = until;
                }
            }
        });
        self.lanes += lanes;
        lanes
    }

    fn add_row(
        &mut self,
        profile: &'a Profile,
        place: Place,
        mut entries: Vec<Entry>,
        path: &FxHashSet<ItemId>,
    ) {
        let run = &profile.run;
        let mut row = Row { name: place.name(run), lanes: Vec::new(), strip: None };
        if let Place::Memory(at) = place {
            let size = |entry: &Entry| {
                run.instances.with_id(entry.id).map_or(Bytes::ZERO, |instance| instance.size)
            };
            let largest = entries.iter().map(size).max().unwrap_or_default();
            let class = |entry: &Entry| {
                [2, 8, 64].iter().filter(|&&part| size(entry) < largest / part).count()
            };
            entries.sort_by_key(class);
            for entries in entries.chunk_by_mut(|a, b| class(a) == class(b)) {
                let height = HEIGHTS[class(&entries[0])];
                row.lanes.push((self.add_lanes(profile, place, entries, path), height));
            }
            row.strip = Some(self.strips.len());
            self.strips.push(bytes(&profile.occupancy()[at].live, capacity(profile, at)));
        } else {
            row.lanes.push((self.add_lanes(profile, place, &mut entries, path), HEIGHTS[0]));
        }
        self.rows.push(row);
    }
}

fn item_label<'a>(profile: &'a Profile, item: &Item) -> Label<'a> {
    let run = &profile.run;
    match item {
        Item::Work(work) if work.kind.is_task() => {
            (run.work_name(work), run.op_source(work.op).unwrap_or("").into())
        }
        Item::Work(_) | Item::Call(_) => (run.item_name(item), "".into()),
        Item::Transfer(_) => {
            (run.op_label(item.op()).unwrap_or(item.kind().into()), item.kind().into())
        }
        Item::Instance(instance) => {
            let name = run
                .op_source(profile.last_writer(instance))
                .map(Cow::Borrowed)
                .or_else(|| run.layouts().region_names(instance.uid()).map(Cow::Owned));
            (
                name.or_else(|| run.op_label(instance.op())).unwrap_or(item.kind().into()),
                instance.size.to_string().into(),
            )
        }
    }
}

fn capacity(profile: &Profile, at: MemoryIndex) -> Option<Bytes> {
    profile.run.machine.memories[at].static_capacity()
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

/// The strip of a group with these rows.
fn summary(profile: &Profile, rows: &[(Place, Vec<Entry>)]) -> Strip {
    let memories =
        rows.iter().filter_map(|row| if let Place::Memory(at) = row.0 { Some(at) } else { None });
    if memories.clone().next().is_some() {
        let live = Steps::sum(memories.clone().map(|at| &profile.occupancy()[at].live));
        return bytes(&live, memories.map(|at| capacity(profile, at)).sum());
    }
    let busy = rows.iter().flat_map(|(place, entries)| match *place {
        Place::Processor(at, side) => profile.busy().each[at].spans(side).collect(),
        _ => {
            let mut spans = entries.iter().map(|entry| entry.span).collect();
            merge_spans(&mut spans);
            spans
        }
    });
    Strip {
        steps: Steps::from_spans(busy.map(|span| (span, 1))),
        unit: "busy",
        top: rows.len() as i64,
        capacity: None,
    }
}

/// The groups of one section, each made when it is asked for. `path` holds the items to mark.
pub fn of_section<'a>(
    profile: &'a Profile,
    section: &Section,
    path: &'a FxHashSet<ItemId>,
) -> impl Iterator<Item = Group<'a>> + use<'a> {
    let run = &profile.run;
    let mut rows: FxHashMap<_, Vec<Entry>> =
        section.fixed.iter().map(|&place| (place, Vec::new())).collect();
    for (id, item) in section.items().filter_map(|id| Some((id, run.item(id)?))) {
        each_place(run, &item, |place| {
            let (span, caller) = match (item, place) {
                (Item::Work(work), Place::Processor(_, Side::Device)) => (work.device, None),
                (Item::Call(call), _) => (call.span, call.caller),
                _ => (item.times().span, None),
            };
            if let Some(span) =
                span.filter(|_| run.window.keeps(span) && place.node(run) == section.id)
            {
                rows.entry(place).or_default().push(Entry { span, id, caller });
            }
        });
    }
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for (place, entries) in rows {
        let key = match place {
            Place::Processor(at, side) => {
                let Processor { kind, kind_name, .. } = run.machine.processors[at];
                (rank(kind), processor_kind(kind, &run.strings[kind_name], side), Family::Processor)
            }
            Place::Nowhere(_) => (10, "unplaced".into(), Family::Processor),
            Place::Memory(at) => (
                11,
                format!("{} memory", kind_in_name(&run.strings[run.machine.memories[at].kind])),
                Family::Memory,
            ),
            Place::Channel(_) => (12, "channels".into(), Family::Channel),
        };
        kinds.entry(key).or_default().push((place, entries));
    }
    kinds.into_iter().map(move |((_, name, family), mut rows)| {
        rows.sort_by_key(|row| row.0);
        let mut group = Group::new(name, family);
        group.strips.push(summary(profile, &rows));
        rows.into_iter().for_each(|(place, entries)| group.add_row(profile, place, entries, path));
        group.bars.shrink_to_fit();
        group
    })
}

/// The critical path as a group, with one lane for each thing that it does.
pub fn of_path<'a>(profile: &'a Profile, path: &[Stretch]) -> Group<'a> {
    let (run, mut group) = (&profile.run, Group::new("critical path".into(), Family::Path));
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
            let at = |time| item.node().map_or(time, |node| run.clocks().local(node, time));
            let label = group.label(
                stretch
                    .phase()
                    .map_or_else(|| item_label(profile, &item), |phase| (phase.into(), "".into())),
            );
            let state = if activity <= Activity::Runtime { State::Running } else { State::Ready };
            group.bars.push(Bar {
                span: Span::new(at(stretch.span.start), at(stretch.span.stop)),
                id: stretch.item,
                label,
                lane,
                state,
                on_path: true,
            });
        }
    }
    group
}

/// Each kind across the machine, as a strip with no rows.
pub fn of_machine(profile: &Profile) -> Vec<Group<'_>> {
    const WHOLE: f64 = 1000.0;
    let bins = Bins::new(profile.run.window.span, MACHINE_BINS);
    let binned = |values: Vec<f64>| {
        Steps::from_levels(
            bins.iter().zip(values).map(|(bin, value)| (bin.start, value.round() as i64)),
        )
    };
    let only = |name, family, strip| Group { strips: vec![strip], ..Group::new(name, family) };
    let mut processors = processor_groups(profile, Grouping::Kind);
    processors.sort_by_key(|group| (rank(group.kind), std::cmp::Reverse(group.side)));
    let mut groups = Vec::new();
    for group in processors.iter().filter(|group| group.total() > Nanos::ZERO) {
        let steps =
            binned(group.bin_utilizations(bins).into_iter().map(|share| share * WHOLE).collect());
        let strip = Strip { steps, unit: "share", top: WHOLE as i64, capacity: None };
        groups.push(only(
            processor_kind(group.kind, group.kind_name, group.side),
            Family::Processor,
            strip,
        ));
    }
    for group in memory_groups(profile, Grouping::Kind)
        .into_iter()
        .filter(|group| group.covers != Members::Combined && group.live.peak() > Bytes::ZERO)
    {
        let is_static = group.covers == Members::Model(CapacityModel::Static);
        let name = format!(
            "{} memory{}",
            kind_in_name(group.kind),
            if is_static { String::new() } else { format!(", {}", group.covers.name()) }
        );
        groups.push(only(
            name,
            Family::Memory,
            bytes(&group.live, group.capacity.filter(|_| is_static)),
        ));
    }
    let moved = profile.traffic().throughput(bins);
    let rates = bins.iter().enumerate().map(|(at, bin)| {
        (moved.iter().map(|route| route[at]).sum::<f64>() * 1e9 / bin.len().as_f64()).min(1e18)
    });
    let steps: Steps<i64> = binned(rates.collect());
    let strip = Strip { top: steps.peak(), steps, unit: "rate", capacity: None };
    groups.extend((strip.top > 0).then(|| only("channels".into(), Family::Channel, strip)));
    groups
}
