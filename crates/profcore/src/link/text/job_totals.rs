//! Adds up a recorded job's memory on each host, with shared pages counted once.
//!
//! Four workers that were forked from a parent with a table of 400 MiB each have a resident size of
//! 400 MiB, so the plain sum is 5 times the truth. The proportional size, 80 MiB for each, adds up.
//! It is measured only now and then. In between, a process is taken to share as many bytes as it
//! last did, and a new one to share all. Named shared memory that no process maps is added.

use std::collections::BTreeMap;

use crate::link::{CapacityModel, Memory, MemorySource, Options, Sample, TextSeries};
use crate::model::{Bytes, Nanos, Span, Steps, Strings, Sym, TextKind};

/// What a total is called if the samples do not tell which pages are shared.
const PLAIN_SUM: &str = "Sum of resident sizes";

impl Memory {
    /// Whether it is a total that counts a shared page once for each process.
    pub fn is_plain_sum(&self) -> bool {
        self.text().is_some_and(|it| it.kind == Some(TextKind::Job) && it.subject == PLAIN_SUM)
    }
}

/// A total for each host on which `memories` has more than one process, or one and shared memory.
pub fn of(memories: &[Memory], options: &Options, strings: &mut Strings) -> Vec<Memory> {
    let mut hosts = BTreeMap::<Sym, Vec<_>>::new();
    for series in memories.iter().filter_map(Memory::text) {
        if let (Some(host), Some(TextKind::Resident | TextKind::Shared)) =
            (series.host, series.kind)
        {
            hosts.entry(host).or_default().push(series);
        }
    }
    let several = hosts.into_iter().filter(|(_, parts)| parts.len() > 1);
    several.map(|(host, parts)| total(host, &parts, options.capacity, strings)).collect()
}

fn total(host: Sym, parts: &[&TextSeries], limit: Option<Bytes>, strings: &mut Strings) -> Memory {
    let of_kind = |kind| parts.iter().copied().filter(move |series| series.kind == Some(kind));
    let processes = || of_kind(TextKind::Resident);
    let samples = || processes().flat_map(|series| &series.samples);
    let knows_sharing = samples().any(|sample| sample.proportional_bytes.is_some());
    let own = Steps::total(processes().map(|series| share(series, knows_sharing)).collect());
    let mapped = Steps::total(processes().map(|it| levels(it, |at| at.shared_bytes)).collect());
    // Shared memory is sampled at a pace of its own, and outlives its last sample.
    let named = of_kind(TextKind::Shared).flat_map(|series| &series.samples);
    let named = Steps::from_levels(named.filter_map(|at| at.time.zip(at.bytes)));

    let mut times: Vec<_> = samples().filter_map(|sample| sample.time).collect();
    times.sort_unstable();
    times.dedup();
    let sample = |&time: &Nanos| Sample {
        time: Some(time),
        bytes: Some(own.at(time) + (named.at(time) - mapped.at(time)).max(Bytes::ZERO)),
        ..Sample::default()
    };
    let subject = if knows_sharing { "Job's total" } else { PLAIN_SUM };
    let [id, name] =
        [format!("{}:job", &strings[host]), format!("{subject} on {}", &strings[host])];
    Memory {
        id: strings.intern(&id),
        name: strings.intern(&name),
        kind: strings.intern(TextKind::Job.name()),
        model: match limit > Some(Bytes::ZERO) {
            true => CapacityModel::Static,
            false => CapacityModel::Dynamic,
        },
        declared: limit,
        source: MemorySource::Text(TextSeries {
            kind: Some(TextKind::Job),
            subject: subject.into(),
            gpu: None,
            host: Some(host),
            span: Span::between(times.first().copied(), times.last().copied()).unwrap_or_default(),
            clocked: true,
            recorded: true,
            samples: times.iter().map(sample).collect(),
        }),
    }
}

/// A process's part of the total. Unless the recording `knows_sharing`, that is all of its size.
fn share(process: &TextSeries, knows_sharing: bool) -> Steps {
    let mut of_others = (!knows_sharing).then_some(Bytes::ZERO);
    levels(process, |sample| {
        let resident = sample.bytes?;
        of_others = sample.proportional_bytes.map(|own| resident - own).or(of_others);
        Some((resident - of_others?).max(Bytes::ZERO))
    })
}

/// One `size` of a process, from its first sample to its last.
fn levels(process: &TextSeries, mut size: impl FnMut(&Sample) -> Option<Bytes>) -> Steps {
    let known = process.samples.iter().filter_map(|sample| sample.time.zip(size(sample)));
    Steps::from_levels(known.chain([(process.span.stop + Nanos::TICK, Bytes::ZERO)]))
}
