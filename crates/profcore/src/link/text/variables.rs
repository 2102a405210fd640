//! Collects the recorder's samples of variables by process, on the run's time axis.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::text_logs::TextLogs;
use crate::link::{LogMetadata, Origin, RunMetadata};
use crate::model::{Bytes, MemoryIndex, Nanos, NodeId, Sym, Through, VariableMemory, VariableUse};
use crate::storage::NodeLog;
use crate::storage::records::{
    PoolSize, VariableLine, VariableSample, VariableSize, VariableWriter,
};

/// When a process's variables were sampled.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub time: Nanos,
    /// Whether the program had returned by then, so that its local variables were gone.
    pub is_exit: bool,
    /// False if the walk ran out of time, and so has missed some memory.
    pub is_whole: bool,
}

/// What a variable kept at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Kept {
    /// The position of that moment among those of its process.
    pub moment: usize,
    pub bytes: Bytes,
    pub arrays: u32,
    /// For a container, how many items it had, and the most that it can have.
    pub items: Option<u32>,
    pub bound: Option<u32>,
    /// How many of PyTorch's autograd graphs hung on it.
    pub graphs: u32,
    /// How many of its objects have memory of an unknown size, as those of compiled libraries do.
    pub unmeasured: u32,
}

/// The lines of the program that use a variable, as far as its source tells.
#[derive(Clone, Debug, Default)]
pub struct Uses {
    pub fills: Vec<Origin>,
    /// The one line that sets it, if none is known to fill it.
    pub maker: Option<Origin>,
    pub reader: Option<Origin>,
    pub trimmer: Option<Origin>,
    /// Whether that line keeps it to so many items.
    pub is_limited: bool,
    /// Whether it is sure that no line needs more than its size, or one item.
    pub is_unread: bool,
}

/// What one variable of one process keeps in one kind of memory.
#[derive(Debug)]
pub struct Variable {
    /// As the program spells it.
    pub name: String,
    /// The function in which it is local.
    pub function: Option<String>,
    pub memory: VariableMemory,
    /// Its sizes in order, which are never none. Only the largest variables are in each sample.
    pub sizes: Vec<Kept>,
    /// The last of the largest of those. The fields that follow are of that moment.
    pub peak: Kept,
    pub kind: String,
    pub library: String,
    pub through: Option<Through>,
    /// The lines that wrote its cuPyNumeric arrays, and their callers, with the bytes of each.
    pub writers: Vec<(Sym, Bytes)>,
    pub uses: Uses,
}

/// The pool in which CuPy or PyTorch keeps GPU memory.
#[derive(Debug, Default)]
pub struct Pool {
    pub used: Vec<(Nanos, Bytes)>,
    /// What it has taken from the GPU, and does not use.
    pub cached: Vec<(Nanos, Bytes)>,
}

/// One Python process.
#[derive(Debug)]
pub struct ProcessVariables {
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    /// Its node, if it wrote one of the profiles.
    pub node: Option<NodeId>,
    /// The samples of its resident memory.
    pub resident: Option<MemoryIndex>,
    pub moments: Vec<Moment>,
    pub variables: Vec<Variable>,
    /// By their libraries.
    pub pools: BTreeMap<String, Pool>,
}

/// The lines that the samples in `log` refer to.
pub(super) fn quoted_lines(log: &NodeLog) -> impl Iterator<Item = Option<Sym>> + '_ {
    let writers = log.rows::<VariableWriter>().map(|row| row.source);
    writers.chain(log.rows::<VariableLine>().map(|row| row.source))
}

fn origin(log: &NodeLog, text: Option<Sym>, run: &mut RunMetadata) -> Option<Origin> {
    run.names.origin_of_text(run.strings.intern(log.strings.get(text)?))
}

/// The uses of each variable, by the name of the hook's note on it.
fn uses<'a>(texts: &'a TextLogs, run: &mut RunMetadata) -> FxHashMap<&'a str, Uses> {
    let mut all = FxHashMap::<_, Uses>::default();
    for log in texts.0.iter().map(|text| &text.records) {
        for VariableLine { note, role, source } in log.rows() {
            let uses = all.entry(log.strings.get(note).unwrap_or_default()).or_default();
            let line = origin(log, source, run);
            match log.strings.get(role).and_then(VariableUse::named) {
                Some(VariableUse::Fill) => uses.fills.extend(line),
                Some(VariableUse::Make) => uses.maker = line,
                Some(VariableUse::Read) => uses.reader = line,
                Some(VariableUse::Trim) => uses.trimmer = line,
                Some(VariableUse::Bound) => (uses.trimmer, uses.is_limited) = (line, true),
                Some(VariableUse::Unread) => uses.is_unread = true,
                None => {}
            }
        }
    }
    all
}

/// The variables in the file of one process, which has so many `moments`.
fn variables(
    log: &NodeLog,
    moments: usize,
    uses: &FxHashMap<&str, Uses>,
    run: &mut RunMetadata,
) -> Vec<Variable> {
    let mut series = FxHashMap::<_, (Vec<Kept>, usize, VariableSize, Option<Sym>)>::default();
    for (at, row) in log.rows::<VariableSize>().enumerate() {
        let VariableSize { bytes, arrays, items, bound, graphs, .. } = row;
        let (moment, unmeasured) = (row.sample as usize, row.unmeasured.unwrap_or(0));
        let kept = Kept { moment, bytes, arrays, items, bound, graphs, unmeasured };
        let key = (row.name, row.function, row.memory);
        let (sizes, peak_at, peak, note) = series.entry(key).or_insert((Vec::new(), at, row, None));
        // Of two paths with one name, the larger comes first.
        if kept.moment < moments && sizes.last().is_none_or(|last| last.moment < kept.moment) {
            sizes.push(kept);
            *note = row.note.or(*note);
            if (row.bytes, row.graphs, row.unmeasured) >= (peak.bytes, peak.graphs, peak.unmeasured)
            {
                (*peak_at, *peak) = (at, row);
            }
        }
    }
    let mut writers: FxHashMap<_, Vec<_>> = series.values().map(|it| (it.1, Vec::new())).collect();
    for row in log.rows::<VariableWriter>() {
        if let Some(lines) = writers.get_mut(&(row.size as usize)) {
            lines.extend(origin(log, row.source, run).map(|line| (line.source, row.bytes)));
        }
    }
    let text = |text| log.strings.get(text);
    let variable = |(sizes, at, row, note): (Vec<Kept>, usize, VariableSize, _)| {
        Some(Variable {
            name: text(row.name)?.into(),
            function: text(row.function).map(String::from),
            memory: VariableMemory::named(text(row.memory)?)?,
            peak: *sizes.iter().find(|kept| kept.moment == row.sample as usize)?,
            sizes,
            kind: text(row.kind)?.into(),
            library: text(row.library)?.into(),
            through: text(row.through).and_then(Through::named),
            writers: writers.remove(&at).unwrap_or_default(),
            uses: text(note).and_then(|note| uses.get(note)).cloned().unwrap_or_default(),
        })
    };
    let mut all: Vec<_> = series.into_values().filter_map(variable).collect();
    all.sort_by(|a, b| (&a.name, &a.function, a.memory).cmp(&(&b.name, &b.function, b.memory)));
    all
}

/// The processes that have samples of their memory or a profile. Any other is of another start.
pub fn collect(
    texts: &TextLogs,
    logs: &[LogMetadata],
    run: &mut RunMetadata,
) -> Vec<ProcessVariables> {
    let has_samples = |log: &&NodeLog| log.row_count::<VariableSample>() > 0;
    let mut files = texts.0.iter().map(|text| &text.records).filter(has_samples).peekable();
    if files.peek().is_none() {
        return Vec::new();
    }
    let uses = uses(texts, run);
    // Legion logs the host's name without its domain in some releases.
    let short = |host: &str| host.split('.').next().unwrap_or_default().to_owned();
    let process = |log: &LogMetadata| Some(((short(log.host.as_ref()?), log.process?.1), log.node));
    let nodes = FxHashMap::from_iter(logs.iter().filter_map(process));
    let machine = &run.machine;
    let sampled = texts.0.iter().flat_map(|log| (0..).map_while(|row| log.memory(row, machine)));
    let sampled: FxHashMap<_, _> = sampled.map(|it| (machine.memories[it.0].id, it)).collect();
    let zero = logs.iter().find_map(|log| log.zero_time);

    let mut all = Vec::new();
    for log in files {
        let VariableSample { host, pid, rank, .. } = log.row(0);
        let host = log.strings.get(host).unwrap_or_default();
        let node = nodes.get(&(short(host), pid)).copied();
        let resident = sampled.get(&run.strings.intern(&format!("{host}:pid:{pid}")));
        let time = |time: Nanos| match resident {
            Some((_, placement)) => placement.time(Some(time)),
            None => node.and(Some(time - zero?)),
        };
        let mut latest = Nanos::MIN;
        let moment = |row: VariableSample| {
            // The system's clock may have been set back.
            latest = latest.max(time(row.time)?);
            Some(Moment { time: latest, is_exit: row.is_exit, is_whole: row.is_whole })
        };
        let Some(moments) = log.rows().map(moment).collect::<Option<Vec<_>>>() else { continue };
        let mut pools = BTreeMap::<_, Pool>::new();
        for PoolSize { sample, library, used, reserved } in log.rows() {
            if let Some(moment) = moments.get(sample as usize).filter(|it| !it.is_exit) {
                let pool = pools.entry(log.strings.get(library).unwrap_or_default().into());
                let pool = pool.or_default();
                pool.used.push((moment.time, used));
                pool.cached.push((moment.time, (reserved - used).max(Bytes::ZERO)));
            }
        }
        all.push(ProcessVariables {
            variables: variables(log, moments.len(), &uses, run),
            host: host.into(),
            resident: resident.map(|it| it.0),
            pid,
            rank,
            node,
            moments,
            pools,
        });
    }
    all.sort_by(|a, b| (a.rank, &a.host, a.pid).cmp(&(b.rank, &b.host, b.pid)));
    all
}
