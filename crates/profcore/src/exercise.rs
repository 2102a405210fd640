//! One call that takes arbitrary bytes through every stage, for fuzzing and property tests.

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};

use crate::analysis::{By, Grouping, Profile, Split};
use crate::read::{Group, Wanted};
use crate::{Control, Error, export, link, read, tables};

/// Reads `files` as one run and builds everything that can be built from it.
///
/// # Panics
///
/// If a table holds a NaN or a negative duration: that, like any panic here, is a bug.
pub fn exercise(files: &[&[u8]], options: &link::Options) -> Result<Profile, Error> {
    let control = Control::new(1 << 30);
    let wanted = Wanted { groups: vec![Group::Detail, Group::Events], nodes: None };
    let logs = files.iter().map(|&bytes| read::read("input", bytes, &wanted, &control));
    let profile = Profile::new(link::link(logs.collect(), options, &control)?);
    for entry in tables::TABLES {
        check(&tables::table(&profile, entry.name)?);
    }
    for (by, bins) in [(Grouping::Each, None), (Grouping::Node, Some(7)), (Grouping::Kind, Some(7))]
    {
        check(&tables::memory_utilization(&profile, by, bins, None)?);
        check(&tables::processor_utilization(&profile, by, bins, by != Grouping::Kind)?);
    }
    check(&tables::channel_throughput(&profile, 7)?);
    check(&tables::heat(&profile, 2, 7)?);
    tables::critical_path(&profile)?.iter().for_each(check);
    for (_, split) in Split::ALL {
        check(&tables::statistics_by(&profile, split)?);
    }
    export::write_trace(&profile, std::io::sink())?;
    export::timeline_scripts(&profile, &|_, _| Ok(()))?;
    for &bytes in files {
        read::dump(bytes.get(..1 << 16).unwrap_or(bytes), &control, &mut std::io::sink())?;
    }
    for (_, by) in By::ALL {
        check(&tables::holders(&profile, by, None, None)?);
        for memory in profile.run.machine.memories.iter().take(2) {
            check(&tables::holders_over_time(&profile, by, &profile.run.strings[memory.id], 7, 2)?);
        }
    }
    Ok(profile)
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
