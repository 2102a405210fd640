//! A change to the program or the machine, and what it means for a replay.

use std::collections::BTreeMap;

use super::names::{self, NameKind, OWN_CODE};
use crate::Profile;
use crate::analysis::time::replay::{Account, Conditions, Doing, Graph};
use crate::link::{Run, terms};
use crate::model::{Nanos, named};

/// With no change given, this many of the longest tasks or lines are tried at twice the speed.
const PLACES_TRIED: usize = 5;
/// So are this many of the longest functions.
const FUNCTIONS_TRIED: usize = 2;

named! {
    /// What a replay can leave out.
    Without {
        /// The top-level task's waits for results.
        Waits = "waits",
        /// The time in mapper calls.
        Mapper = "mapper",
        /// The time in the runtime, in its mappers and in the calls that launch work.
        Runtime = "runtime",
    }
}

/// What is to be different. All of its parts are made together.
#[derive(Clone, Debug, Default)]
pub struct Change {
    /// Names as `what_if_names` has them, each with how many times as fast it runs.
    pub faster: Vec<(String, f64)>,
    /// What takes no time.
    pub without: Vec<Without>,
    /// How many times as many processors each node has for tasks.
    pub processors: Option<u32>,
}

impl Change {
    /// "flux 2x faster, no waits".
    pub(super) fn describe(&self, run: &Run) -> String {
        let faster = self.faster.iter().map(|(name, factor)| {
            let name = if name == OWN_CODE { terms::own_code(run) } else { name };
            match *factor {
                factor if factor < 1.0 => format!("{name} at {factor}x its speed"),
                factor => format!("{name} {factor}x faster"),
            }
        });
        let without = self.without.iter().map(|without| match without {
            Without::Waits => "no waits".into(),
            Without::Mapper => format!("no time in {}", terms::mapper(run)),
            Without::Runtime => format!("none of {}", terms::overhead(run)),
        });
        let processors = self.processors.map(|times| format!("{times}x the processors"));
        Vec::from_iter(faster.chain(without).chain(processors)).join(", ")
    }

    pub(super) fn flags(&self) -> Vec<String> {
        let faster = self
            .faster
            .iter()
            .map(|(name, factor)| ["--faster".into(), format!("{name}={factor}")]);
        let without =
            self.without.iter().map(|without| ["--without".into(), without.name().into()]);
        let processors = self.processors.map(|times| ["--processors".into(), format!("{times}x")]);
        faster.chain(without).chain(processors).flatten().collect()
    }

    pub(super) fn lacks(&self, what: Without) -> bool {
        self.without.contains(&what)
    }

    /// A name to be made faster under which nothing ran in the graph.
    pub(super) fn absent_name(&self, profile: &Profile, graph: &Graph) -> Option<&str> {
        let all = graph.accounts.iter().flat_map(|account| names::of_account(profile, account));
        let mut absent = Vec::from_iter(self.faster.iter().map(|(name, _)| &**name));
        all.for_each(|(_, name)| absent.retain(|&wanted| wanted != name));
        absent.first().copied()
    }

    /// What the durations of an account are multiplied by. Of several names, the narrowest counts.
    fn scale(&self, profile: &Profile, account: &Account) -> f64 {
        let factor_of = |name: &str| self.faster.iter().find(|it| it.0 == name).map(|it| it.1);
        let factor = names::of_account(profile, account).iter().find_map(|name| factor_of(&name.1));
        // Legate cuts its arrays into a piece for each processor.
        let is_split = profile.run.is_legate && account.is_per_processor;
        let pieces = f64::from(self.processors.filter(|_| is_split).unwrap_or(1));
        match account.doing {
            Doing::Task(..) | Doing::OwnCode => 1.0 / factor.unwrap_or(1.0) / pieces,
            Doing::Copy => 1.0,
            _ if self.lacks(Without::Runtime) => 0.0,
            Doing::Mapper if self.lacks(Without::Mapper) => 0.0,
            Doing::Mapper | Doing::Runtime | Doing::Launching => pieces,
        }
    }

    pub(super) fn conditions(&self, profile: &Profile, graph: &Graph) -> Conditions {
        Conditions {
            scales: graph.accounts.iter().map(|account| self.scale(profile, account)).collect(),
            has_latency: !self.lacks(Without::Runtime),
            has_waits: !self.lacks(Without::Waits),
            processors: self.processors.filter(|_| !profile.run.is_legate).unwrap_or(1),
        }
    }

    /// What a figure for this change takes for granted.
    pub(super) fn assumptions(&self, is_legate: bool) -> Vec<String> {
        let all = [
            (
                self.lacks(Without::Waits),
                "The program can go on without each result that it waits for, and what it \
                 computes itself takes as long as before.",
            ),
            (
                self.lacks(Without::Runtime),
                "Every program has some, so this is the most that tracing or fewer \
                 launches could save.",
            ),
            (
                self.processors.is_some() && !is_legate,
                "The program keeps its pieces, so more processors help only where tasks queue \
                 for one.",
            ),
            (
                self.processors.is_some() && is_legate,
                "Legate splits further each launch that fills the processors now, and its tasks \
                 speed up in proportion. Tasks that memory bandwidth limits gain less.",
            ),
        ];
        all.into_iter().filter(|it| it.0).map(|it| it.1.to_owned()).collect()
    }
}

/// Twice the speed for what ran longest, and each change that needs no name.
pub fn worth_trying(profile: &Profile, graph: &Graph) -> Vec<Change> {
    let mut times = vec![Nanos::ZERO; graph.accounts.len()];
    graph.durations().for_each(|(account, time)| times[account] += time);
    let (mut places, mut functions) = (BTreeMap::<_, Nanos>::new(), BTreeMap::<_, Nanos>::new());
    for (account, time) in graph.accounts.iter().zip(times) {
        let names = names::of_account(profile, account);
        let function = names.iter().find(|name| name.0 == NameKind::Function);
        for (totals, name) in [(&mut places, names.first()), (&mut functions, function)] {
            name.inspect(|name| *totals.entry(name.1.clone()).or_default() += time);
        }
    }
    // A function with one costly line would only repeat that line.
    functions.retain(|_, time| !places.values().any(|line| line == time));
    let longest = |totals: BTreeMap<String, Nanos>, count| {
        let mut totals = Vec::from_iter(totals);
        totals.sort_by_key(|&(_, time)| -time);
        totals.into_iter().take(count).map(|(name, _)| name)
    };
    let names = longest(places, PLACES_TRIED);
    let names = names.chain(longest(functions, FUNCTIONS_TRIED));
    let faster = names.map(|name| Change { faster: vec![(name, 2.0)], ..Change::default() });
    let without = Without::ALL.map(|it| Change { without: vec![it], ..Change::default() });
    faster.chain(without).chain([Change { processors: Some(2), ..Change::default() }]).collect()
}
