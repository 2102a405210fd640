//! The cost of the lines again, by whole statement, by function, by call stack and by cuPyNumeric
//! function. Each table adds up to the same total as `lines`.
//!
//! A recording names the function of each frame. A plain profile has only lines, and a log never has
//! statements, so Python reads those from the program's text and hands them over as an [`Outline`].

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::amounts::{Amounts, Whole};
use super::lines::{Doing, LineCost, Part};
use crate::Profile;
use crate::analysis::TableKind;
use crate::link::Frame;
use crate::model::Nanos;
use crate::table::{Built, Table};

pub const STATEMENTS: TableKind = TableKind::whole(
    "statements",
    "A whole statement, which may have several lines; the costliest first. Without the program's \
     text, it is a row of `lines`.",
    statements,
);
pub const FUNCTIONS: TableKind = TableKind::whole(
    "functions",
    "A function of the program's; the costliest first. The columns that begin with `total_` \
     include the functions that it calls, and the others have only its own lines.",
    functions,
);
pub const STACKS: TableKind = TableKind::whole(
    "stacks",
    "A line under one call stack; the costliest first. Only a recording has more than the line.",
    stacks,
);
pub const API_FUNCTIONS: TableKind = TableKind::whole(
    "api_functions",
    "A function of cuPyNumeric's that the program called; the costliest first.",
    api_functions,
);

/// Where a line is in the program's text.
#[derive(Clone, Debug)]
pub struct OutlinedLine {
    /// The function that it is in, as Python names it.
    pub function: String,
    /// The first line of its statement.
    pub first_line: u32,
    /// The last.
    pub last_line: u32,
}

/// The lines whose text is at hand, by the names that tables give them.
#[derive(Debug, Default)]
pub struct Outline(pub HashMap<String, OutlinedLine>);

/// Gives the tables of this module the program's text. Only a call before they are built counts.
pub fn set_outline(profile: &Profile, outline: Outline) {
    profile.cache.get(|| outline);
}

fn outlined<'a>(profile: &'a Profile, source: &str) -> Option<&'a OutlinedLine> {
    profile.cache.get(Outline::default).0.get(source)
}

/// Every part of every line.
pub fn parts(profile: &Profile) -> impl Iterator<Item = (&LineCost, &Part, Amounts)> {
    let lines = profile.lines.iter();
    lines.flat_map(|line| line.parts.iter().map(move |(part, &amounts)| (line, part, amounts)))
}

/// The amounts of some lines, together and apart.
#[derive(Default)]
struct Group<'a> {
    amounts: Amounts,
    costs: BTreeMap<&'a str, Nanos>,
}

impl<'a> Group<'a> {
    fn add(&mut self, name: &'a str, amounts: Amounts) {
        self.amounts += amounts;
        *self.costs.entry(name).or_default() += amounts.cost;
    }

    /// The names that were added, the costliest first.
    fn names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.costs.iter().collect();
        names.sort_by_key(|&(_, &cost)| -cost);
        names.into_iter().map(|(&name, _)| name.to_owned()).collect()
    }
}

fn costliest_first<K>(groups: BTreeMap<K, Group<'_>>) -> Vec<(K, Group<'_>)> {
    let mut rows = Vec::from_iter(groups);
    rows.sort_by_key(|(_, group)| -group.amounts.cost);
    rows
}

/// `text`, which is a `file:line`, with another line.
fn at_line(text: &str, line: u32) -> String {
    format!("{}:{line}", text.rsplit_once(':').map_or(text, |(file, _)| file))
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Statement {
    source: String,
    provenance: Option<String>,
    last_line: Option<u32>,
}

fn statements(profile: &Profile) -> Built {
    let mut groups = BTreeMap::<_, Group>::new();
    for line in &profile.lines {
        let outlined = outlined(profile, &line.name);
        let at_start = |text: &str| outlined.map_or(text.into(), |it| at_line(text, it.first_line));
        let statement = Statement {
            source: at_start(&line.name),
            provenance: line.origin.map(|it| at_start(&profile.run.strings[it.provenance])),
            last_line: outlined.map(|it| it.last_line),
        };
        groups.entry(statement).or_default().add(&line.name, line.total());
    }
    Table::<(Statement, Group)>::new()
        .column("source", "Its first line, or else the task or kind of operation", |row| {
            row.0.source.clone()
        })
        .column("provenance", "That line with its whole path; null for a task", |row| {
            row.0.provenance.clone()
        })
        .column(
            "last_line",
            "The number of its last line, if the program's text is at hand",
            |row| row.0.last_line,
        )
        .column("sources", "Its rows in `lines`, the costliest first", |row| row.1.names())
        .with(|table| Whole::of(profile).columns(table, |row| row.1.amounts))
        .build(costliest_first(groups))
}

/// The function that a frame is in, as it was recorded or else by the program's text.
pub fn function_name<'a>(profile: &'a Profile, frame: &Frame) -> Option<&'a str> {
    let strings = &profile.run.strings;
    let from_text = || Some(&*outlined(profile, &strings[frame.source])?.function);
    strings.get(frame.function).or_else(from_text)
}

/// A function of the program's. Launches with no line have neither a file nor a name.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Function<'a> {
    file: Option<&'a str>,
    name: Option<&'a str>,
}

impl<'a> Function<'a> {
    fn of(profile: &'a Profile, frame: &Frame) -> Self {
        let run = &profile.run;
        Self {
            file: run.names.source_lines.get(&frame.source).map(|(file, _)| &**file),
            name: function_name(profile, frame),
        }
    }
}

#[derive(Default)]
struct FunctionCost<'a> {
    /// Its own lines.
    own: Group<'a>,
    /// Those with the lines of the functions that it calls.
    total: Group<'a>,
    /// The lines that call it, each with the cost below that call.
    callers: Group<'a>,
}

fn functions(profile: &Profile) -> Built {
    let (run, whole) = (&profile.run, Whole::of(profile));
    let mut all = BTreeMap::<Function, FunctionCost>::new();
    for (line, part, amounts) in parts(profile) {
        let frames = part.stack.map(|stack| run.places().frames(stack)).unwrap_or_default();
        let innermost = frames.last().map(|frame| Function::of(profile, frame));
        all.entry(innermost.unwrap_or_default()).or_default().own.add(&line.name, amounts);
        // A recursive function is in a stack several times, and counts once.
        let mut seen = BTreeSet::new();
        for frame in &frames {
            let function = Function::of(profile, frame);
            if seen.insert(function) {
                let cost = all.entry(function).or_default();
                cost.total.add(&line.name, amounts);
                let caller = frame.caller.map(|caller| run.places().stacks[caller].source);
                caller.into_iter().for_each(|it| cost.callers.add(&run.strings[it], amounts));
            }
        }
    }
    let has_stacks = run.places().has_recorded_stacks();
    let total = move |row: &(Function, FunctionCost)| {
        has_stacks
            .then_some(if row.1.total.costs.is_empty() { &row.1.own } else { &row.1.total }.amounts)
    };
    let mut rows = Vec::from_iter(all);
    rows.sort_by_key(|row| (-total(row).unwrap_or_default().cost, -row.1.own.amounts.cost));
    Table::<(Function, FunctionCost)>::new()
        .column("function", "Its name, such as `Solver.step`, or `<module>` for the lines outside any. In a plain profile it is null without the program's text", |row| row.0.name)
        .column("file", "Its file; null for the launches that have no line", |row| row.0.file)
        .column("sources", "Its own rows in `lines`, the costliest first", |row| row.1.own.names())
        .column("callers", "The lines that call it, the costliest first; only in a recording", |row| row.1.callers.names())
        .column("total_cost_ns", "`cost_ns` with the functions that it calls; null in a plain profile, which has no call stacks", move |row| Some(whole.mean(total(row)?.cost)))
        .column("total_share", "The same of `share`", move |row| Some(whole.share(total(row)?)))
        .column("total_steps_cost_ns", "The same of `steps_cost_ns`", move |row| whole.steps_cost(total(row)?))
        .column("total_steps_share", "The same of `steps_share`", move |row| whole.steps_share(total(row)?))
        .column("total_operations", "The same of `operations`", move |row| Some(total(row)?.operations))
        .column("total_copy_bytes", "The same of `copy_bytes`", move |row| Some(total(row)?.copy_bytes))
        .column("total_written_bytes", "The same of `written_bytes`", move |row| total(row)?.written)
        .column("total_held_bytes", "The same of `held_bytes`", move |row| total(row)?.held)
        .column("total_lines", "How many rows of `lines` those come from", move |row| total(row).map(|_| row.1.total.costs.len().max(row.1.own.costs.len())))
        .with(|table| whole.columns(table, |row| row.1.own.amounts))
        .build(rows)
}

fn stacks(profile: &Profile) -> Built {
    let run = &profile.run;
    let mut groups = BTreeMap::<_, Group>::new();
    for (line, part, amounts) in parts(profile) {
        // Stacks are compared by their text, whose order does not depend on that of the logs.
        let frames = part.stack.map(|stack| run.places().frames(stack)).unwrap_or_default();
        let texts = |text: fn(&Frame) -> _| {
            frames.iter().map(|frame| run.strings[text(frame)].to_owned()).collect::<Vec<_>>()
        };
        let stack = Stack {
            source: &line.name,
            names: frames.iter().map(|frame| run.frame_name(frame)).collect(),
            sources: texts(|frame| frame.source),
            provenances: texts(|frame| frame.provenance),
            scope: run.strings.get(part.scope),
        };
        groups.entry(stack).or_default().amounts += amounts;
    }
    Table::<(Stack, Group)>::new()
        .column("source", "The innermost line, or else the task or kind of operation", |row| {
            row.0.source
        })
        .column(
            "stack",
            "The program's frames, the outermost first, such as `ops.py:6 in laplace`",
            |row| row.0.names.clone(),
        )
        .column("sources", "Only the line of each frame", |row| row.0.sources.clone())
        .column("provenances", "Those lines with their whole paths", |row| {
            row.0.provenances.clone()
        })
        .column("scope", "The name that the program gave with `Scope(provenance=...)`", |row| {
            row.0.scope
        })
        .with(|table| Whole::of(profile).columns(table, |row| row.1.amounts))
        .build(costliest_first(groups))
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Stack<'a> {
    source: &'a str,
    names: Vec<String>,
    sources: Vec<String>,
    provenances: Vec<String>,
    scope: Option<&'a str>,
}

fn api_functions(profile: &Profile) -> Built {
    let mut groups = BTreeMap::<_, Group>::new();
    for (line, part, amounts) in parts(profile) {
        groups.entry(&part.doing).or_default().add(&line.name, amounts);
    }
    Table::<(&Doing<String>, Group)>::new()
        .column("name", "The function, such as `sum` or `ndarray.__add__`. A plain profile names those from Legate 26.01 on; work that came through no known function goes by its task", |row| match row.0 {
            Doing::Function(name) | Doing::Launch(name) => name.clone(),
            Doing::OwnCode => "(your own code)".into(),
        })
        .column("kind", "`function`, `task` (or another kind of operation) or `own_code`", |row| match row.0 {
            Doing::Function(_) => "function",
            Doing::Launch(_) => "task",
            Doing::OwnCode => "own_code",
        })
        .column("sources", "The lines that use it, the costliest first", |row| row.1.names())
        .with(|table| Whole::of(profile).columns(table, |row| row.1.amounts))
        .build(costliest_first(groups))
}
