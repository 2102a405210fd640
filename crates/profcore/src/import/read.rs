//! Reads each input alone into a [`NodeLog`]: a Legion log, a text log or a stored one, told apart
//! by their content.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::legion::{decoder, interleaved, plan_cache};
use super::stream::buffer::{Buffer, Feed};
use super::stream::{gzip, read_ahead};
use super::text::compression_limit::LimitedText;
use super::{file_type, output_name, redact_stored, registry};
use crate::storage::records::MaxDim;
use crate::storage::{FileReport, LoadContext, NodeLog, ReadError, RecordFilter, Status, parquet};

/// Calls `job` for each file in parallel, with whether other cores are free to help with it, and
/// returns the results in the order given.
///
/// The largest go first, so that no core is left alone with one of them at the end.
pub(crate) fn each_file<T: Send>(
    paths: &[PathBuf],
    job: impl Fn(&Path, bool) -> T + Sync,
) -> Vec<T> {
    const WORTH_A_THREAD: u64 = 2 << 20;
    let size = |path: &PathBuf| path.metadata().map_or(0, |found| found.len());
    let mut order: Vec<_> = paths.par_iter().map(size).enumerate().collect();
    order.sort_by_key(|&(_, size)| std::cmp::Reverse(size));
    let (total, threads) =
        (order.iter().map(|file| file.1 as f64).sum::<f64>(), rayon::current_num_threads());
    // A file with well over one thread's share of the bytes is still being read when the rest are
    // done.
    let outlasts_others =
        |size| size > WORTH_A_THREAD && size as f64 * threads as f64 > 1.2 * total;
    let run = |(index, size): (usize, u64)| (index, job(&paths[index], outlasts_others(size)));
    let mut done: Vec<_> = order.into_iter().par_bridge().map(run).collect();
    done.sort_by_key(|&(index, _)| index);
    done.into_iter().map(|(_, result)| result).collect()
}

/// Reads one file. Whatever is wrong with it is recorded in the result. With `spare_core`, other
/// threads help.
pub fn read_path(
    path: &Path,
    filter: &RecordFilter,
    load: &LoadContext,
    spare_core: bool,
) -> NodeLog {
    read_named(path, &path.to_string_lossy(), filter, load, spare_core)
}

/// Reads the file at `path`, which reports call `name`. A stored log keeps the name that it has.
pub fn read_named(
    path: &Path,
    name: &str,
    filter: &RecordFilter,
    load: &LoadContext,
    spare_core: bool,
) -> NodeLog {
    if parquet::is_stored(path) {
        return read_stored(path, filter, load);
    }
    let mut source = match File::open(path) {
        Ok(file) => gzip::Source::new(file, load),
        Err(error) => {
            let mut log = NodeLog::new(name);
            log.file.fail(ReadError::Io(ReadError::describe(&error)), None);
            return log;
        }
    };
    // Inflating takes longer than all the rest and cannot be divided, so it gets a core to itself.
    let split = spare_core && !source.is_gzip();
    let consume = |feed: &mut dyn Feed| read_feed(name, feed, filter, load, split);
    let inflated_ahead =
        (spare_core && !split).then(|| read_ahead::read_ahead(&mut source, consume));
    let log = inflated_ahead.flatten().unwrap_or_else(|| consume(&mut source));
    read_repaired(path, &log, filter, load).unwrap_or(log)
}

/// Reads a log again with a repair, if its `first` reading stopped at [`interleaved`] records.
fn read_repaired(
    path: &Path,
    first: &NodeLog,
    filter: &RecordFilter,
    load: &LoadContext,
) -> Option<NodeLog> {
    let is_stray_id = matches!(first.file.problem, Some(ReadError::UndeclaredId(_)));
    // A pipe cannot be read again.
    let stopped = first.file.offset.filter(|_| is_stray_id && path.is_file())?;
    let open = || Some(gzip::Source::new(File::open(path).ok()?, load));
    let dimensions = first.rows::<MaxDim>().next().map(|row| row.max_dim as usize);
    let mut source = open()?;
    let mut buffer = Buffer::new(&mut source);
    let header = plan_cache::compile(&mut buffer, filter).ok()?;
    let repair = interleaved::find(header.plan.as_ref().ok()?, dimensions, &mut buffer, stopped)?;
    let mut source = open()?;
    let mut repaired = interleaved::Repaired::new(&mut source, repair);
    Some(read_feed(&first.file.path, &mut repaired, filter, load, false))
        .filter(|log| log.file.problem.is_none())
}

/// Reads a log, gzip or plain, from any stream. `name` stands for it in reports.
pub fn read(name: &str, input: impl Read, filter: &RecordFilter, load: &LoadContext) -> NodeLog {
    read_feed(name, &mut gzip::Source::new(input, load), filter, load, false)
}

/// Reads a Legion profile or else a text log. With `split`, other threads help to decode it.
fn read_feed(
    name: &str,
    feed: &mut dyn Feed,
    filter: &RecordFilter,
    load: &LoadContext,
    split: bool,
) -> NodeLog {
    let mut log = NodeLog::new(name);
    let mut buffer = Buffer::new(feed);
    match plan_cache::compile(&mut buffer, filter) {
        Ok(header) => decoder::records(&header, &mut buffer, filter, load, split, &mut log),
        Err(ReadError::Foreign(what)) if file_type::is_text(buffer.bytes()) => {
            let is_output =
                what == file_type::TEXT && output_name::may_be_output(name, buffer.bytes());
            match registry::read(name, LimitedText::new(&mut buffer), load) {
                Ok(Some(mut log)) => {
                    if let Some(damage) = buffer.source.take_damage() {
                        log.file.fail(damage, None);
                    }
                    return log;
                }
                Ok(None) if is_output => log.file.fail(ReadError::PlainOutput, None),
                Ok(None) => log.file.fail(ReadError::Foreign(what), None),
                Err(error) => log.file.fail(error, None),
            }
        }
        Err(error) => {
            let offset = (error.status() == Status::Truncated).then(|| buffer.end_offset());
            log.file.fail(error, offset);
        }
    }
    log
}

/// Whether `file` seems to be a job's output, of which nothing could be used.
pub fn is_unused_output(file: &FileReport) -> bool {
    match &file.problem {
        Some(ReadError::PlainOutput) => true,
        Some(ReadError::Foreign(what)) if what == file_type::PROGRAM => false,
        Some(ReadError::Foreign(what)) if what == file_type::TEXT => false,
        Some(ReadError::Foreign(_) | ReadError::Zeroed) => {
            output_name::is_named_as_output(&file.path)
        }
        _ => false,
    }
}

/// Reads a stored log. One that an earlier release made of a text log may hold command lines.
fn read_stored(folder: &Path, filter: &RecordFilter, load: &LoadContext) -> NodeLog {
    let (mut log, may_hold_command_lines) = parquet::read(folder, filter, load);
    if may_hold_command_lines {
        redact_stored::remove_command_lines(&mut log, load);
    }
    redact_stored::add_subjects(&mut log, load);
    log
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::sync::LazyLock;

    use flate2::Compression;
    use flate2::read::GzDecoder;
    use flate2::write::GzEncoder;
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::storage::Group;
    use crate::storage::records::KindName;

    fn sample(name: &str) -> Vec<u8> {
        let path = format!("{}/../../sample_logs/{name}", env!("CARGO_MANIFEST_DIR"));
        let mut plain = Vec::new();
        GzDecoder::new(File::open(path).unwrap()).read_to_end(&mut plain).unwrap();
        plain
    }

    /// Real logs, with their records repeated until they fill several batches.
    static LONG: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
        ["legion2309-ring-4n/legate_1.prof", "legate2606-mixed-1n/legate_0.prof"].map(|name| {
            let log = sample(name);
            let records = &log[memchr::memmem::find(&log, b"\n\n").unwrap() + 2..];
            [&log[..], &records.repeat((3 << 20) / records.len())].concat()
        })
    });

    /// Reads `bytes` on one thread and on several, and returns what both give.
    fn read_both_ways(bytes: &[u8], groups: Vec<Group>, threads: usize) -> NodeLog {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let filter = RecordFilter { groups, nodes: None };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let [alone, split] = [false, true].map(|help| {
            pool.install(|| read_path(file.path(), &filter, &LoadContext::default(), help))
        });
        assert_eq!(format!("{:?}", alone.file), format!("{:?}", split.file));
        assert_eq!(alone.repeated_usage, split.repeated_usage);
        assert!(alone.same_content(&split) && alone.coordinates == split.coordinates);
        split
    }

    #[test]
    fn a_long_log_is_the_same_on_any_number_of_threads() {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(&LONG[1]).unwrap();
        let gzip = gzip.finish().unwrap();
        for (bytes, threads) in [(&LONG[1], 1), (&LONG[1], 16), (&gzip, 2)] {
            let log = read_both_ways(bytes, vec![Group::Detail, Group::Events], threads);
            assert!(log.file.problem.is_none() && log.repeated_usage > 0);
        }
        let cut = read_both_ways(&gzip[..gzip.len() / 2], Vec::new(), 2);
        assert_eq!(cut.file.problem, Some(ReadError::GzipCut));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 48,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn so_is_a_damaged_one(log: Index, at: Index, on_edge: bool, damage in 0..4, all: bool) {
            let mut log = log.get(&*LONG).clone();
            let at = at.index(log.len() - 200);
            let at = if on_edge { (at >> 18 << 18).saturating_sub(at % 200) } else { at };
            match damage {
                0 => log.truncate(at),
                1 => log[at..].fill(0),
                2 => log[at..][..200].fill(0),
                _ => log[at..][..200].fill(0xee),
            }
            let groups = if all { vec![Group::Detail, Group::Events] } else { Vec::new() };
            read_both_ways(&log, groups, 3);
        }
    }

    #[test]
    fn what_a_thread_keeps_of_one_file_does_not_show_in_the_next() {
        let files = ["legion2603-ring-4n/prof_0.gz", "legion2406-ring-2n/prof_0.gz"].map(sample);
        let mut renamed = files[0].clone();
        let at = memchr::memmem::find(&renamed, b"Deferred Top Finish").unwrap();
        renamed[at] = b'M';
        let read_with = |bytes: &[u8], groups: &[Group]| {
            let filter = RecordFilter { groups: groups.to_vec(), nodes: None };
            read("log", bytes, &filter, &LoadContext::default())
        };
        let name = |log: &NodeLog| {
            let mut names = log.rows::<KindName>().filter_map(|row| log.strings.get(row.name));
            names.find(|name| name.ends_with("Top Finish")).unwrap().as_ptr()
        };
        let events = &[Group::Events][..];
        let turns = [
            (&files[0], &[][..]),
            (&files[0], &[]),
            (&renamed, &[]),
            (&renamed, events),
            (&files[1], events),
        ];
        let logs = turns.map(|(bytes, groups)| read_with(bytes, groups));
        for ((bytes, groups), log) in turns.into_iter().zip(&logs) {
            let fresh = std::thread::scope(|scope| scope.spawn(|| read_with(bytes, groups)).join());
            assert!(fresh.unwrap().same_content(log));
        }
        assert_eq!(name(&logs[0]), name(&logs[1]), "the same names are kept once");
    }
}
