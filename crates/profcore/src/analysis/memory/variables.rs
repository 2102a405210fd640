//! The variables that held a recorded program's memory at its peak, and at its end.

use serde::{Deserialize, Serialize};

use crate::Profile;
use crate::analysis::TableKind;
use crate::link::{Kept, Origin, ProcessVariables, Run, Variable};
use crate::model::{Bytes, Side, Through, VariableMemory};
use crate::table::{Built, Table};

/// One of the run's variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct VariableId {
    pub process: usize,
    pub position: usize,
}

impl Run {
    pub(crate) fn variable(&self, id: VariableId) -> &Variable {
        &self.variables[id.process].variables[id.position]
    }

    /// The variables of a process that keep one kind of `memory`.
    pub(crate) fn variables_of(
        &self,
        process: usize,
        memory: VariableMemory,
    ) -> impl Iterator<Item = (VariableId, &Variable)> + Clone {
        let all = self.variables[process].variables.iter().enumerate();
        let own = all.filter(move |(_, variable)| variable.memory == memory);
        own.map(move |(position, variable)| (VariableId { process, position }, variable))
    }
}

impl Variable {
    /// Whether a variable has this memory. Otherwise the walk found it among the newest objects.
    pub fn is_named(&self) -> bool {
        self.kind != "unknown"
    }

    pub fn is_garbage(&self) -> bool {
        self.kind == "garbage"
    }

    /// What lies between it and its memory. The size of a graph is not known, so only many tell.
    pub fn kept_through(&self) -> Option<Through> {
        let through = self.through.filter(|_| self.peak.bytes > Bytes::ZERO);
        if self.peak.graphs > 1 { Some(Through::Graph) } else { through }
    }

    /// The line to change. Of several that fill it, that is one that also makes its arrays.
    pub fn line(&self) -> Option<Origin> {
        let written =
            |line: &&Origin| self.writers.iter().find(|it| it.0 == line.source).map(|it| it.1);
        self.uses.fills.iter().rev().max_by_key(written).copied()
    }
}

/// What the variables of one process held in one kind of memory at one moment, the largest first.
pub struct Holding {
    pub total: Bytes,
    pub variables: Vec<(VariableId, Kept)>,
}

impl Holding {
    fn at(run: &Run, process: usize, memory: VariableMemory, moment: usize) -> Self {
        let kept = |(id, variable): (VariableId, &Variable)| {
            let at = variable.sizes.binary_search_by_key(&moment, |kept| kept.moment).ok()?;
            (variable.kind != "class").then_some((id, variable.sizes[at]))
        };
        let mut variables: Vec<_> = run.variables_of(process, memory).filter_map(kept).collect();
        variables.sort_by_key(|(_, kept)| -kept.bytes);
        Self { total: variables.iter().map(|it| it.1.bytes).sum(), variables }
    }

    /// When they held the most, within the part of the run that the user asked for.
    fn at_peak(run: &Run, process: usize, memory: VariableMemory) -> Option<Self> {
        let mut totals = vec![Bytes::ZERO; run.variables[process].moments.len()];
        for kept in run.variables_of(process, memory).flat_map(|(_, variable)| &variable.sizes) {
            totals[kept.moment] += kept.bytes;
        }
        let moment = shown(run, process).max_by_key(|&moment| totals[moment])?;
        Some(Self::at(run, process, memory, moment))
    }

    /// In the last sample before the program returned, raised its exception or was killed.
    fn at_end(run: &Run, process: usize, memory: VariableMemory) -> Option<Self> {
        let moments = &run.variables[process].moments;
        let moment = shown(run, process).max_by_key(|&moment| !moments[moment].is_exit)?;
        Some(Self::at(run, process, memory, moment))
    }

    /// When a memory on this `side` ran out, in the process that held the most there. A program
    /// may have caught the error and freed its memory, so that is at the peak.
    pub fn at_failure(run: &Run, side: Side) -> Option<Self> {
        let memory = match side {
            Side::Legion => VariableMemory::Legate,
            Side::Gpu => VariableMemory::Gpu,
            Side::Host => VariableMemory::Host,
        };
        let all = (0..run.variables.len()).filter_map(|at| Self::at_peak(run, at, memory));
        all.rev().max_by_key(|holding| holding.total)
    }
}

/// The positions of a process's moments that lie in the window.
fn shown(run: &Run, process: usize) -> impl Iterator<Item = usize> {
    let moments = run.variables[process].moments.iter().enumerate();
    let shown = moments.filter(|(_, it)| !run.window.trimmed || run.window.span.contains(it.time));
    shown.map(|(position, _)| position)
}

pub const VARIABLES: TableKind = TableKind::whole(
    "variables",
    "What the largest variables of a recorded Python process kept alive, at its peak and at its end.",
    table,
);

struct Row<'a> {
    moment: &'static str,
    process: &'a ProcessVariables,
    variable: &'a Variable,
    kept: Kept,
    total: Bytes,
}

fn table(profile: &Profile) -> Built {
    let (run, mut rows) = (&profile.run, Vec::new());
    type Find = fn(&Run, usize, VariableMemory) -> Option<Holding>;
    for (moment, find) in [("peak", Holding::at_peak as Find), ("end", Holding::at_end)] {
        for memory in VariableMemory::ALL {
            for holding in (0..run.variables.len()).filter_map(|at| find(run, at, memory)) {
                let row = |&(id, kept): &(VariableId, Kept)| {
                    let (process, variable) = (&run.variables[id.process], run.variable(id));
                    Row { moment, process, variable, kept, total: holding.total }
                };
                rows.extend(holding.variables.iter().map(row));
            }
        }
    }
    let name = |row: &Row| match row.process.resident {
        Some(memory) => run.strings[run.machine.memories[memory].name].to_owned(),
        None => format!("pid {} on {}", row.process.pid, row.process.host),
    };
    Table::<&Row>::new()
        .column("moment", "`peak`, when this memory's variables held the most, or `end`: the last sample before the program returned, failed or was killed", |row| row.moment)
        .column("time_ns", "When that was", |row| row.process.moments[row.kept.moment].time)
        .column("process", "The process, in words", |row| name(row))
        .column("host", "Its host", |row| row.process.host.as_str())
        .column("pid", "Its id", |row| row.process.pid)
        .column("rank", "Its rank; null without a launcher", |row| row.process.rank)
        .column("memory", "`legate` (whole arrays, on all ranks together), `gpu` or `host`", |row| row.variable.memory.name())
        .column("variable", "As the program spells it, with `[...]` for any item. `(garbage)` and `(no variable)` are arrays that no variable leads to", |row| row.variable.name.as_str())
        .column("function", "The function in which it is local; null for a global", |row| row.variable.function.as_deref())
        .column("kind", "`list`, `tuple`, `dict`, `deque`, `set`, `frozenset`, `cache`, `call` (of a library), `chain`, `array`, `object`, `garbage` or `unknown`", |row| row.variable.kind.as_str())
        .column("library", "What most of it is: `cupynumeric`, `numpy`, `cupy`, `torch`, or `python` for other objects", |row| row.variable.library.as_str())
        .column("bytes", "What it kept alive. A view counts its whole array, and a shared array counts once", |row| row.kept.bytes)
        .column("share", "Its share of this moment's rows", |row| row.kept.bytes.share_of(row.total.max(Bytes(1))))
        .column("arrays", "How many arrays that is", |row| row.kept.arrays)
        .column("items", "The length of a container", |row| row.kept.items)
        .column("bound", "The `maxlen` of a deque, or the `maxsize` of a cache", |row| row.kept.bound)
        .column("through", "`view`, `closure`, `traceback` or `graph`, if that is how it keeps most of them", |row| row.variable.kept_through().map(Through::name))
        .column("source", "The line that fills it", |row| row.variable.line().map(|line| &run.strings[line.source]))
        .column("is_whole", "False if the sample ran out of time, and so lacks some memory", |row| row.process.moments[row.kept.moment].is_whole)
        .build(&rows)
}
