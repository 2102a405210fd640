//! Collects the recorder's samples of cores by process, on the run's time axis.

use std::collections::BTreeMap;

use super::text_logs::TextLogs;
use crate::link::LogMetadata;
use crate::model::{Nanos, NodeId, Span};
use crate::storage::records;

/// Linux numbers no core higher.
const MAX_CORE: u32 = 8191;

/// What happened between two samples.
#[derive(Clone, Copy, Debug)]
pub struct CoreInterval {
    pub span: Span,
    /// How long the process's threads ran, added up.
    pub ran: Nanos,
    /// How long they were ready to run and had no core.
    pub waited: Nanos,
    /// How long its cores ran anything.
    pub busy: Nanos,
    /// How long a hypervisor gave its cores to another virtual machine.
    pub stolen: Nanos,
}

/// One process of the job, for as long as it was allowed on one set of cores.
#[derive(Debug)]
pub struct ProcessCores {
    pub host: String,
    /// Its node, if it wrote one of the profiles.
    pub node: Option<NodeId>,
    /// The numbers of those cores, in order.
    pub cores: Vec<u32>,
    pub intervals: Vec<CoreInterval>,
}

/// The cores in a list such as "0-3 8".
fn cores_in(list: &str) -> Option<Vec<u32>> {
    let mut cores = Vec::new();
    for range in list.split(' ') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (u32, u32) = (first.parse().ok()?, last.parse().ok()?);
        if last > MAX_CORE || first > last || cores.last() >= Some(&first) {
            return None;
        }
        cores.extend(first..=last);
    }
    Some(cores)
}

/// The processes that `texts` have samples of. Without a profile, their times are Unix times.
pub fn collect(texts: &TextLogs, logs: &[LogMetadata]) -> Vec<ProcessCores> {
    let zero = logs.iter().find_map(|log| log.zero_time).unwrap_or_default();
    let mut found = BTreeMap::<_, Vec<CoreInterval>>::new();
    for log in texts.0.iter().map(|text| &text.records) {
        for row in log.rows() {
            let records::CoreSample { first, last, host, pid, cores, ran, waited, busy, stolen } =
                row;
            let [host, cores] = [host, cores].map(|text| log.strings.get(text).unwrap_or_default());
            let span = Span::new(first - zero, last - zero);
            let interval = CoreInterval { span, ran, waited, busy, stolen };
            found.entry((host, pid, cores)).or_default().push(interval);
        }
    }
    // Legion logs the host's name without its domain in some releases.
    let short = |host: &str| host.split('.').next().unwrap_or_default().to_owned();
    let process = |log: &LogMetadata| Some(((short(log.host.as_ref()?), log.process?.1), log.node));
    let nodes = BTreeMap::from_iter(logs.iter().filter_map(process));
    let described = found.into_iter().filter_map(|((host, pid, cores), intervals)| {
        let node = nodes.get(&(short(host), pid)).copied();
        Some(ProcessCores { host: host.to_owned(), node, cores: cores_in(cores)?, intervals })
    });
    described.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_cores_is_in_order_and_bounded() {
        assert_eq!(cores_in("0-2 8"), Some(vec![0, 1, 2, 8]));
        for bad in ["", "3-1", "2 1", "0-4000000000", "a"] {
            assert_eq!(cores_in(bad), None, "{bad}");
        }
    }
}
