//! Gives each idle gap, in which no task or copy ran, to a part of the wall time and to a line.
//!
//! The part of a gap in which the program ran its own code goes to that code's line. The rest is
//! the runtime's. It goes to the line at which the program had just waited for a result, or else to
//! the launch that ran next. Take a gap of 10 ms after `if x.max() > 0` returns, with 6 ms of
//! Python in it: that line gets 6 ms of own code and a stall of 4 ms.
//!
//! Legate also loads code outside its tasks. So three things count as warm-up, which no line is
//! blamed for: the first call of each API function, a long gap before a task with warm-up, and the
//! import that the first read into Python causes.

use super::{NodeCosts, PARAMETERS, Part, Stall};
use crate::link::LaunchIndex;
use crate::model::{Nanos, Span};

impl NodeCosts {
    /// `gaps` are in order, each with the launch that ran next.
    pub(super) fn attribute_idle(&mut self, gaps: &[(Span, Option<u32>)], is_legate: bool) {
        // A wait for room in the runtime's window ends while earlier launches are still under way.
        let is_stall = |(wait, launch): &(Span, LaunchIndex)| {
            self.launches[launch.0 as usize].finished.is_none_or(|time| time <= wait.stop)
        };
        let stalls: Vec<_> = self.thread.waits.iter().copied().filter(is_stall).collect();
        let (mut next_code, mut ended) = (0, 0);
        for &(gap, next) in gaps {
            let idle = gap.len() - self.take_own_code(gap, &mut next_code);
            ended += stalls[ended..].iter().take_while(|(wait, _)| wait.stop <= gap.stop).count();
            let stall = stalls[..ended].last().filter(|(wait, _)| wait.stop >= gap.start);
            let next = next.map(|at| &mut self.launches[at as usize]);
            let is_cold = next.as_ref().is_some_and(|next| next.warm_up > Nanos::ZERO);
            if is_legate && is_cold && idle > PARAMETERS.max_warm_start {
                self.wall[Part::WarmUp] += idle;
                self.cold_starts.push(gap);
                continue;
            }
            self.wall[Part::Runtime] += idle;
            match (stall, next) {
                (Some(&(wait, launch)), Some(_)) => {
                    self.line_mut(launch.0).stalls.push(Stall { launch, wait, idle })
                }
                (None, Some(next)) => next.idle_before += idle,
                (_, None) => {}
            }
        }
        let first_read = stalls.first().map(|&(_, launch)| launch).filter(|_| is_legate);
        self.give_own_code_to_lines(first_read);
    }

    /// Accounts for the own code in `gap`, and returns its length. `next` is the position of the
    /// first own code that had not ended before the previous gap.
    fn take_own_code(&mut self, gap: Span, next: &mut usize) -> Nanos {
        let (all, mut total) = (&mut self.thread.own_code, Nanos::ZERO);
        *next += all[*next..].iter().take_while(|code| code.span.stop <= gap.start).count();
        for code in all[*next..].iter_mut().take_while(|code| code.span.start < gap.stop) {
            let idle = code.span.clip(gap).len();
            total += idle;
            *(if code.is_first_call { &mut self.wall[Part::WarmUp] } else { &mut code.idle }) +=
                idle;
        }
        total
    }

    fn give_own_code_to_lines(&mut self, first_read: Option<LaunchIndex>) {
        for at in 0..self.thread.own_code.len() {
            let code = self.thread.own_code[at];
            if Some(code.launch) == first_read && code.idle < self.longest_import {
                self.wall[Part::WarmUp] += code.idle;
            } else if code.idle > Nanos::ZERO {
                self.wall[if code.is_library { Part::Runtime } else { Part::OwnCode }] += code.idle;
                self.line_mut(code.launch.0).own_code.push(code);
            }
        }
    }
}
