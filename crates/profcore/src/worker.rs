//! Where a cluster's worker comes in, and the list of every job that it can run.

use std::path::Path;

use crate::analysis::memory::{arrays, holders, instances, needs};
use crate::analysis::time::{
    channels, critical_path, idle, messages, processors, statistics, steps, wake_ups,
};
use crate::export::{self, timeline};
use crate::link::jobs::{self, Links};
use crate::link::{Layouts, Registered, Request};
use crate::model::Error;
use crate::pipeline;

/// Makes each job [`Registered`], and lets a worker find it by its name.
macro_rules! register {
    ($($job:ty,)+) => {
        $(impl Registered for $job {
            const NAME: &str = stringify!($job);
        })+

        fn dispatch(request: &Request) -> Option<Result<Vec<u8>, Error>> {
            match &*request.name {
                $(<$job>::NAME => Some(request.run::<$job>()),)+
                _ => None,
            }
        }
    };
}

register! {
    jobs::ReadFile,
    jobs::MinLatencies,
    jobs::Rewrite,
    jobs::LookupRequest<Links>,
    jobs::LookupResponse<Links>,
    jobs::LookupRequest<Layouts>,
    jobs::LookupResponse<Layouts>,
    jobs::SendDefinitions,
    steps::FindSteps,
    pipeline::FirstPass,
    pipeline::SecondPass,
    arrays::ArrayRows,
    holders::HoldersAt,
    holders::HoldersOf,
    instances::ContentsOf,
    needs::NeedsIn,
    channels::Throughput,
    critical_path::LastWork,
    critical_path::Describe,
    critical_path::Meanwhile,
    idle::ExplainIdle,
    idle::loads::MeasureLoads,
    messages::Received,
    messages::ReceivedIn,
    processors::BusySteps,
    processors::BusyBins,
    statistics::Statistics,
    wake_ups::MeasureWakeUps,
    export::Encode,
    timeline::SendRemoteItems,
    timeline::Tiles,
}

/// Runs a request that a [`Cluster`](crate::link::Cluster) was given, for the run whose blobs are in
/// `folder`.
pub fn work(folder: &Path, request: &[u8]) -> Result<Vec<u8>, Error> {
    let request = Request::decode(folder, request)?;
    dispatch(&request).unwrap_or_else(|| {
        let name = &request.name;
        Err(Error::Lost(format!("a worker has another version of profview, without {name}").into()))
    })
}
