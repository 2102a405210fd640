//! A node in brief, for its collapsed row and for the overview of the run.

use serde_json::{Value, json};

use super::groups::{Family, Group};
use crate::model::{Bins, Span, Steps};

const BINS: usize = 256;

/// What the groups of one node add up to.
pub struct Activity {
    span: Span,
    /// The rows of the application's processors, and how many of them are busy in each bin.
    rows: usize,
    busy: Vec<f64>,
    memories: Vec<Steps<i64>>,
}

impl Activity {
    pub fn new(span: Span) -> Self {
        Self { span, rows: 0, busy: Vec::new(), memories: Vec::new() }
    }

    pub fn add(&mut self, group: &Group) {
        let steps = &group.strips[0].steps;
        if group.family == Family::Memory {
            self.memories.push(steps.clone());
        } else if group.is_application {
            self.rows += group.rows.len();
            let bins: Vec<_> = Bins::new(self.span, BINS).iter().collect();
            self.busy.resize(bins.len(), 0.0);
            self.busy.iter_mut().zip(bins).for_each(|(busy, bin)| *busy += steps.bin(bin).mean);
        }
    }

    /// The busy share of those rows in all and, in thousandths, in each bin; and the most live bytes.
    pub fn finish(self) -> Value {
        let shares = || self.busy.iter().map(|busy| busy / self.rows as f64);
        json!({
            "busy": (self.rows > 0).then(|| shares().sum::<f64>() / self.busy.len() as f64),
            "bins": Value::from_iter(shares().map(|share| (1000.0 * share).ceil() as u32)),
            "peak": Steps::sum(&self.memories).peak(),
        })
    }
}
