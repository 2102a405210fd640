//! Takes arbitrary bytes through every stage, so that fuzzing and property tests reach all the code.

#[cfg(test)]
mod damage;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};

use crate::analysis::memory::{self, By};
use crate::analysis::overview;
use crate::analysis::time::{self, Split};
use crate::export::{self, timeline};
use crate::import::{legion, read};
use crate::link::{self, Inputs, ReadOptions};
use crate::model::Error;
use crate::storage::{Group, LoadContext, RecordFilter};
use crate::{Grouping, Report, catalog, pipeline};

/// Reads `files` as one run and builds everything that can be built from it.
///
/// # Panics
///
/// If a table holds a NaN or a negative duration: that, like any panic here, is a bug.
pub fn exercise(files: &[&[u8]], options: &link::Options) -> Result<Report, Error> {
    let load = LoadContext::new(1 << 30);
    let filter = RecordFilter { groups: vec![Group::Detail, Group::Events], nodes: None };
    let logs = files.iter().map(|&bytes| read::read("input", bytes, &filter, &load));
    let report = pipeline::run(Inputs::of(logs, &ReadOptions::default())?, options, &load)?;
    let profile = &report.profile;
    for table in catalog::tables() {
        catalog::table(&report, table.name)?.iter().for_each(check);
    }
    for (by, bins) in [(Grouping::Each, None), (Grouping::Node, Some(7)), (Grouping::Kind, Some(7))]
    {
        check(&memory::memory_utilization(profile, by, bins, None)?);
        check(&time::processor_utilization(profile, by, bins, by != Grouping::Kind)?);
    }
    check(&time::channel_throughput(profile, 7)?);
    time::costs_by_period(profile)?.iter().for_each(check);
    check(&time::what_if(profile, None)?);
    check(&time::what_if_names(profile)?);
    check(&overview::heat(profile, 2, 7)?);

    for (_, split) in Split::ALL {
        check(&time::statistics_by(profile, split)?);
    }
    export::write_trace(profile, std::io::sink())?;
    export::write_protobuf_trace(profile, std::io::sink())?;
    timeline::timeline_scripts(profile, timeline::Internals::Shown, &|_, _| Ok(()))?;
    for &bytes in files {
        legion::dump(bytes.get(..1 << 16).unwrap_or(bytes), &load, &mut std::io::sink())?;
    }
    for (_, by) in By::ALL {
        check(&memory::holders(profile, by, None, None)?);
        for memory in profile.run.machine.memories.iter().take(2) {
            check(&memory::holders_over_time(profile, by, &profile.run.strings[memory.id], 7, 2)?);
        }
    }
    Ok(report)
}

fn check(table: &RecordBatch) {
    const DURATIONS: [&str; 5] = ["duration_ns", "running_ns", "busy_ns", "wait_ns", "idle_ns"];
    for (field, column) in table.schema_ref().fields().iter().zip(table.columns()) {
        let name = field.name();
        if let Some(values) = column.as_primitive_opt::<Float64Type>() {
            assert!(values.iter().flatten().all(f64::is_finite), "{name} is not finite");
        }
        if let Some(values) = column.as_primitive_opt::<Int64Type>()
            && DURATIONS.iter().any(|ending| name.ends_with(ending))
        {
            assert!(values.iter().flatten().all(|value| value >= 0), "{name} is negative");
        }
    }
}
