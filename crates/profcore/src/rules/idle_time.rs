//! The idle time that the rules about a plain Legion program claim, and how it becomes a finding.
//!
//! [`analysis::time::idle`](crate::analysis::time::idle) has given each idle moment a cause. The rules
//! in [`causes`](super::causes) take what their fix would save, in their order, so no moment is in two
//! findings. Times here are of the average processor, and so are wall time.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::Profile;
use crate::analysis::time::idle::loads::Load;
use crate::analysis::time::idle::{self, Blame, Cause, Idle, KindIdle, Place};
use crate::analysis::time::work_span;
use crate::finding::Finding;
use crate::link::Language;
use crate::model::{Nanos, Parameter, Percent, ProcKind, words};

/// The thresholds that every rule on idle time depends on.
pub fn idle_parameters() -> Vec<Parameter> {
    [idle::sample::parameters(), idle::items::parameters()].concat()
}

/// The unclaimed idle time of the main kind of processor, in the sample's usual steps. It
/// dereferences to all that is known of that sample.
pub struct IdleTime<'a> {
    pub profile: &'a Profile,
    idle: &'a Idle,
    pub kind: ProcKind,
    pub of_kind: &'a KindIdle,
    /// None for Legate, whose lines the other rules judge.
    pub language: Option<Language>,
    left: BTreeMap<Blame, Nanos>,
    /// The name of the cause that is being judged.
    pub cause: &'static str,
}

impl std::ops::Deref for IdleTime<'_> {
    type Target = Idle;

    fn deref(&self) -> &Idle {
        self.idle
    }
}

/// What a rule found at one place.
pub struct Loss {
    pub place: Place,
    /// What a fix would save in the sample.
    pub saving: Nanos,
    /// How often it happens in the run.
    pub count: u64,
    /// Whole sentences.
    pub message: String,
    pub advice: String,
}

impl<'a> IdleTime<'a> {
    pub fn new(profile: &'a Profile) -> Option<Self> {
        let idle = profile.idle.as_ref()?;
        let (kind, of_kind) = idle.main_kind()?;
        let used = of_kind.used.max(1) as i64;
        let left = of_kind.idle.iter().map(|(&blame, time)| (blame, time.usual / used)).collect();
        let language = profile.run.plain_language();
        Some(Self { profile, idle, kind, of_kind, language, left, cause: "" })
    }

    pub fn for_cause(&mut self, name: &'static str) -> &mut Self {
        self.cause = name;
        self
    }

    /// All that is known of the sample, for as long as the profile lives.
    pub fn idle(&self) -> &'a Idle {
        self.idle
    }

    /// How long the sample's usual steps took.
    pub fn time(&self) -> Nanos {
        self.sample.usual_overlap(self.sample.work.span)
    }

    pub fn is_share(&self, time: Nanos, share: Percent) -> bool {
        time > Nanos::ZERO && time >= share.of(self.time())
    }

    /// How long the average processor ran tasks in the sample.
    pub fn busy(&self) -> Nanos {
        self.of_kind.busy / self.of_kind.used.max(1) as i64
    }

    /// A sum over the nodes that were looked at, for all nodes.
    pub fn on_all_nodes(&self, sum: f64) -> f64 {
        sum * self.profile.loads.len() as f64 / self.facts.nodes.max(1) as f64
    }

    /// How many processors of the kind could run tasks, on all nodes.
    pub fn processors(&self) -> u64 {
        self.on_all_nodes(self.of_kind.processors as f64).round() as u64
    }

    /// "8 CPUs".
    pub fn count_processors(&self, count: u64) -> String {
        let kind = match self.kind {
            ProcKind::CPU | ProcKind::GPU => words::kind_label(&self.kind.name()),
            _ => format!("{} processor", words::kind_label(&self.kind.name())),
        };
        words::count(count, &kind, &format!("{kind}s"))
    }

    /// A sum over the sample's usual steps, for all the usual steps of the run, with those of warm-up.
    pub fn in_run(&self, sum: f64) -> f64 {
        match self.sample.steps.zip(self.profile.steps.as_ref()) {
            Some((sampled, all)) => {
                let usual = all.in_window.len().saturating_sub(self.profile.slow_steps.len());
                sum * usual as f64 / sampled.saturating_sub(self.sample.slow_steps).max(1) as f64
            }
            None => sum * self.sample.work.span.len().share_of(self.time()),
        }
    }

    /// A sum over the sample as "SUM in each step", or else as its total in the work.
    pub fn in_each_step(&self, sum: f64, show: impl Fn(f64) -> String) -> String {
        match self.sample.steps {
            Some(steps) => format!("{} in each step", show(sum / steps.max(1) as f64)),
            None => format!("{} in all", show(self.in_run(sum))),
        }
    }

    pub fn load(&self, place: Place) -> Option<&'a Load> {
        self.idle.loads.tasks.get(&place.task?)
    }

    pub fn task_name(&self, task: u32) -> Cow<'a, str> {
        self.profile.run.task_name(task, None)
    }

    pub fn source(&self, place: Place) -> Option<&'a str> {
        let run = &self.profile.run;
        Some(&run.strings[run.places().stacks[place.line?].source])
    }

    /// "`flux`", or "`flux` at stencil.cc:134".
    pub fn name(&self, place: Place) -> String {
        let task = place.task.map(|task| format!("`{}`", self.task_name(task)));
        match (task, self.source(place)) {
            (Some(task), Some(line)) => format!("{task} at {line}"),
            (task, line) => task.or(line.map(String::from)).unwrap_or("an operation".into()),
        }
    }

    /// What is left of the `wanted` blames.
    pub fn parts(&self, wanted: impl Fn(&Blame) -> bool) -> impl Iterator<Item = (Blame, Nanos)> {
        self.left
            .iter()
            .filter(move |(blame, _)| wanted(blame))
            .map(|(&blame, &time)| (blame, time))
    }

    pub fn left(&self, wanted: impl Fn(&Blame) -> bool) -> Nanos {
        self.parts(wanted).map(|(_, time)| time).sum()
    }

    /// Whether an earlier rule has claimed time for this `cause` at `task`.
    pub fn is_claimed(&self, cause: Cause, task: u32) -> bool {
        let used = self.of_kind.used.max(1) as i64;
        let mut parts = self.parts(|it| it.cause == cause && it.place.task == Some(task));
        parts.any(|(blame, left)| left < self.of_kind.idle[&blame].usual / used)
    }

    /// The same for each `key`, with its costliest blame. The costliest key comes first.
    pub fn left_by<K: Ord>(&self, key: impl Fn(&Blame) -> Option<K>) -> Vec<(Blame, Nanos)> {
        let mut parts = Vec::from_iter(self.parts(|blame| key(blame).is_some()));
        parts.sort_by_key(|&(_, time)| Reverse(time));
        let mut sums = BTreeMap::new();
        for (blame, time) in parts {
            sums.entry(key(&blame)).or_insert((blame, Nanos::ZERO)).1 += time;
        }
        let mut sums = Vec::from_iter(sums.into_values());
        sums.sort_by_key(|&(_, time)| Reverse(time));
        sums
    }

    /// Takes up to `most` from the `wanted` blames, in proportion, and returns how much that was.
    pub fn claim(&mut self, most: Nanos, wanted: impl Fn(&Blame) -> bool) -> Nanos {
        let left = self.left(&wanted);
        let taken = most.clamp(Nanos::ZERO, left);
        for (_, time) in self.left.iter_mut().filter(|(blame, _)| wanted(blame)) {
            *time -= Nanos((time.as_f64() * taken.share_of(left)) as i64);
        }
        taken
    }

    /// One finding of a rule's `losses`, if together they are worth one. It describes the costliest.
    pub fn finding(&self, mut losses: Vec<Loss>) -> Option<Finding> {
        let saving: Nanos = losses.iter().map(|loss| loss.saving).sum();
        losses.retain(|loss| self.is_share(loss.saving, Percent(1)));
        losses.sort_by_key(|loss| Reverse(loss.saving));
        let is_significant = self.is_share(saving, work_span::PARAMETERS.min_cost);
        let (main, others) = losses.split_first().filter(|_| is_significant)?;
        let also = match words::some_of(others.iter().map(|loss| self.name(loss.place)), 2, ", ") {
            names if names.is_empty() => names,
            names => format!(" Less is lost in the same way at {names}."),
        };
        let cost = Nanos(self.in_run(saving.as_f64()) as i64);
        let share = words::whole_percent(saving.share_of(self.time()));
        let whole = if self.sample.steps.is_some() { "steps' time" } else { "work" };
        let mut sources = Vec::from_iter(losses.iter().filter_map(|it| self.source(it.place)));
        sources.dedup();
        Some(Finding {
            task: main.place.task.map(|task| self.task_name(task).into()),
            source: self.source(main.place).map(String::from),
            sources: sources.into_iter().map(String::from).collect(),
            stack: main.place.line.map(|it| self.profile.run.stack_names(it)).unwrap_or_default(),
            count: losses.iter().map(|loss| loss.count).sum(),
            cost: Some(cost),
            span: Some(self.sample.work.span),
            title: format!("{} takes {share} of the {whole}; a fix saves about {cost}", self.cause),
            summary: Some(format!("{}{also}", main.message)),
            message: format!(
                "{}{also} That takes {share} of the {whole}, and a fix would save about {cost}.",
                main.message
            ),
            advice: Some(main.advice.clone()),
            ..Finding::default()
        })
    }
}
