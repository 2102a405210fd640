//! A real log, cut or changed anywhere, gives a report or a clear error. The seeds are fixed.

use std::io::Read;
use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::exercise;
use crate::link::Options;
use crate::model::{Error, Nanos};

/// Each sample as stored (gzip), then inflated.
static LOGS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let samples = [
        "legion2309-ring-4n/legate_1.prof",
        "legion2406-ring-2n/prof_0.gz",
        "legion2603-allreduce-gpu-2n/prof_0.gz",
        "legate2606-mixed-1n/legate_0.prof",
    ];
    let both = |sample| {
        let path = format!("{}/../../sample_logs/{sample}", env!("CARGO_MANIFEST_DIR"));
        let (packed, mut plain) = (std::fs::read(path).unwrap(), Vec::new());
        flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut plain).unwrap();
        [packed, plain]
    };
    samples.into_iter().flat_map(both).collect()
});

/// The number of records read.
fn records(bytes: &[u8], options: &Options) -> u64 {
    match exercise(&[bytes], options) {
        Ok(profile) => profile.profile.run.files[0].records,
        Err(Error::NothingReadable(reasons)) => {
            assert!(reasons[0].len() > "input ".len());
            0
        }
        Err(Error::BadSelection(_)) if options.start.is_some() => 0,
        Err(other) => panic!("{other}"),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_longer_cut_never_has_fewer_records(log: Index, a: Index, b: Index) {
        let log = log.get(&LOGS);
        let (a, b) = (a.index(log.len() + 1), b.index(log.len() + 1));
        let count = |length| records(&log[..length], &Options::default());
        prop_assert!(count(a.min(b)) <= count(a.max(b)));
    }

    #[test]
    fn changed_bytes_give_a_report_or_an_error(
        log: Index,
        changes in prop::collection::vec((any::<Index>(), 1..9usize, prop_oneof![Just(0), Just(255), any::<u8>()]), 1..30),
        start in prop::option::of(0..2_000_000_000i64),
    ) {
        let mut log = log.get(&LOGS).clone();
        for (at, length, byte) in changes {
            let at = at.index(log.len());
            log.iter_mut().skip(at).take(length).for_each(|old| *old = byte);
        }
        records(&log, &Options { start: start.map(Nanos), ..Options::default() });
    }
}

/// The samples that are text.
static TEXTS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let samples = [
        "rmm/rmm-fragment.dev0.csv",
        "nvidia-smi/leak.csv",
        "ps/three-ranks.txt",
        "legate2606-fragmented-1n/stderr.txt",
    ];
    samples
        .map(|sample| {
            std::fs::read(format!("{}/../../sample_logs/{sample}", env!("CARGO_MANIFEST_DIR")))
                .unwrap()
        })
        .into()
});

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_text_with_changed_characters_keeps_its_other_lines(
        text: Index,
        changes in prop::collection::vec((any::<Index>(), "[0-9,:;x \n-]{0,20}"), 1..6),
    ) {
        let mut text = text.get(&TEXTS).clone();
        for (at, characters) in changes {
            let at = text.len() / 2 + at.index(text.len() / 2);
            text.splice(at..=at, characters.bytes());
        }
        prop_assert!(records(&text, &Options::default()) > 10);
    }
}
