//! The wall time of each launch that no cause has claimed yet.
//!
//! A launch's time is in a few [`Charge`]s, and no moment of the node is in two. A cause takes the
//! time that its fix would save, and later causes see only the rest. So the costs of findings never
//! overlap, and no rule needs to know of another.

use super::NodeCosts;
use crate::link::{LaunchIndex, Origin};
use crate::model::{Nanos, named};

named! {
    /// A kind of time that a launch accounts for.
    Charge {
        /// Its tasks ran.
        Tasks = "tasks",
        /// Its copies and fills ran.
        Copies = "copies",
        /// Nothing ran, while the array library or the runtime prepared it.
        Overhead = "overhead",
        /// Nothing ran, because the program had waited for it and issued nothing meanwhile.
        Stall = "stall",
        /// Nothing ran but the program's own code next to it.
        OwnCode = "own_code",
    }
}

/// Time that a cause has taken from one launch.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub launch: LaunchIndex,
    /// The line to change, if it is not that of the launch.
    pub blamed: Option<Origin>,
    /// How long it lasted in this run.
    pub time: Nanos,
    /// What the fix would save in a run without the profiler.
    pub saving: Nanos,
}

impl Claim {
    /// The same with another line to change, if there is one.
    pub fn blaming(self, origin: Option<Origin>) -> Self {
        Self { blamed: origin.or(self.blamed), ..self }
    }

    /// The same for a fix that saves only a `share` of it, from 0 to 1.
    pub fn scaled(self, share: f64) -> Self {
        let scale = |time: Nanos| Nanos((time.as_f64() * share.clamp(0.0, 1.0)) as i64);
        Self { time: scale(self.time), saving: scale(self.saving), ..self }
    }
}

#[derive(Clone, Copy, Default)]
struct LaunchCharges {
    left: [Nanos; Charge::ALL.len()],
    /// Whether its tasks and copies are so short that they are mostly overhead themselves.
    is_small: bool,
}

pub struct Charges {
    launches: Vec<LaunchCharges>,
    /// How much of the overhead a run without the profiler would have, from 0 to 1.
    overhead_share: f64,
}

impl Charges {
    /// `is_tiny` says which launches have next to no work, however long a busy host made them take.
    pub fn new(
        costs: &NodeCosts,
        overhead_share: f64,
        is_tiny: impl Fn(LaunchIndex) -> bool,
    ) -> Self {
        let of_launch = |(at, launch): (u32, &super::LaunchCost)| {
            let mut left = [Nanos::ZERO; Charge::ALL.len()];
            left[Charge::Tasks as usize] = launch.busy - launch.copying;
            left[Charge::Copies as usize] = launch.copying;
            left[Charge::Overhead as usize] = launch.idle_before;
            let is_short = launch.is_shorter_than(super::PARAMETERS.launch_overhead);
            LaunchCharges { left, is_small: is_short || is_tiny(LaunchIndex(at)) }
        };
        let launches = (0..).zip(&costs.launches).map(of_launch).collect();
        let mut charges = Self { launches, overhead_share };
        for line in &costs.lines {
            for stall in &line.stalls {
                *charges.left_mut(stall.launch, Charge::Stall) += stall.idle;
            }
            for code in &line.own_code {
                let charge = if code.is_library { Charge::Overhead } else { Charge::OwnCode };
                *charges.left_mut(code.launch, charge) += code.idle;
            }
        }
        charges
    }

    /// Drops the array library's overhead that lies before `start` and is for one of the `later`
    /// launches. The program runs ahead, and issues many steps while the first is still warming up.
    pub fn drop_early_overhead(&mut self, costs: &NodeCosts, later: &[LaunchIndex], start: Nanos) {
        let all = costs.lines.iter().flat_map(|line| &line.own_code);
        for code in all.filter(|code| code.is_library && code.span.stop <= start) {
            if later.binary_search(&code.launch).is_ok() {
                *self.left_mut(code.launch, Charge::Overhead) -= code.idle;
            }
        }
    }

    fn left_mut(&mut self, launch: LaunchIndex, charge: Charge) -> &mut Nanos {
        &mut self.launches[launch.0 as usize].left[charge as usize]
    }

    /// How much of some charges of a launch is unclaimed.
    pub fn left(&self, launch: LaunchIndex, charges: &[Charge]) -> Nanos {
        charges.iter().map(|&charge| self.launches[launch.0 as usize].left[charge as usize]).sum()
    }

    /// What [`Self::take`] would give, without taking it.
    pub fn peek(&self, launch: LaunchIndex, charges: &[Charge]) -> Claim {
        let is_overhead = |charge: Charge| match charge {
            Charge::Tasks | Charge::Copies => self.launches[launch.0 as usize].is_small,
            Charge::Overhead | Charge::Stall => true,
            Charge::OwnCode => false,
        };
        let saving = |&charge: &Charge| match self.left(launch, &[charge]) {
            time if is_overhead(charge) => Nanos((time.as_f64() * self.overhead_share) as i64),
            time => time,
        };
        let (time, saving) = (self.left(launch, charges), charges.iter().map(saving).sum());
        Claim { launch, blamed: None, time, saving }
    }

    /// How much of the unclaimed time of some launches a run without the profiler would not have.
    pub fn inflation(&self, launches: impl Iterator<Item = LaunchIndex>) -> Nanos {
        let claims = launches.map(|launch| self.peek(launch, Charge::OF_LAUNCH));
        claims.map(|claim| claim.time - claim.saving).sum()
    }

    /// Claims all that is left of some charges of a launch.
    pub fn take(&mut self, launch: LaunchIndex, charges: &[Charge]) -> Claim {
        let claim = self.peek(launch, charges);
        charges.iter().for_each(|&charge| *self.left_mut(launch, charge) = Nanos::ZERO);
        claim
    }

    /// Claims at most `time` of one charge, for work that takes as long without the profiler.
    pub fn take_work(&mut self, launch: LaunchIndex, charge: Charge, time: Nanos) -> Claim {
        let left = self.left_mut(launch, charge);
        let time = time.min(*left).max(Nanos::ZERO);
        *left -= time;
        Claim { launch, blamed: None, time, saving: time }
    }
}

impl Charge {
    /// The time in which nothing ran, other than the program's own code.
    pub const IDLE: &[Self] = &[Self::Overhead, Self::Stall];
    /// All that goes away with the launch itself.
    pub const OF_LAUNCH: &[Self] = &[Self::Tasks, Self::Copies, Self::Overhead, Self::Stall];
}
