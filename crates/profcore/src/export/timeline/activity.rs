//! Sums up a node in a few numbers, so that the viewer can draw a folded node, and the map of all
//! nodes, without loading their tiles.

use serde_json::{Value, json};

use super::groups::{Counter, Family, Group};
use crate::model::{Bins, Span, Steps};

const BINS: usize = 256;

#[derive(Default)]
pub struct NodeActivity {
    /// How many rows the application's processors have, and how many of them are busy in each bin.
    rows: usize,
    busy: Vec<f64>,
    /// The live bytes of each group of memories.
    memories: Vec<Steps<i64>>,
}

impl NodeActivity {
    pub fn add(&mut self, group: &Group, span: Span) {
        let Some(Counter { steps, .. }) = group.counters.first() else { return };
        if group.family == Family::Memory {
            self.memories.push(steps.clone());
        } else if group.is_application {
            self.rows += group.rows.len();
            let bins: Vec<_> = Bins::new(span, BINS).iter().collect();
            self.busy.resize(bins.len(), 0.0);
            self.busy.iter_mut().zip(bins).for_each(|(busy, bin)| *busy += steps.bin(bin).mean);
        }
    }

    /// The busy share over the run, that share in thousandths for each bin, and the peak bytes.
    pub fn finish(self) -> Value {
        let shares = || self.busy.iter().map(|busy| busy / self.rows as f64);
        json!({
            "busy": (self.rows > 0).then(|| shares().sum::<f64>() / self.busy.len() as f64),
            "bins": Value::from_iter(shares().map(|share| (1000.0 * share).ceil() as u32)),
            "peak": Steps::sum(&self.memories).peak(),
        })
    }
}
