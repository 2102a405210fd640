//! Writes a trace in Perfetto's protobuf format. docs/reference/export.md says what it holds.
//!
//! The trace has the timeline's rows as [`tracks`], its items as [`slices`], and arrows from causes
//! to effects as [`flows`]. Each section is a [`sequence`] of packets, made on a thread of its own.

mod flows;
mod messages;
mod sequence;
mod slices;
mod tracks;

use std::io::Write;

use rayon::prelude::*;

use self::flows::Flows;
use self::sequence::{Sequence, Track, opening};
use self::slices::Sources;
use super::all_views::AllViews;
use super::timeline::sections::{Section, sections};
use crate::Profile;
use crate::analysis::time::{Causes, critical_path};
use crate::model::Error;

/// Writes the run's window as a protobuf trace. Arrows between nodes, and the critical path, fit
/// the slices only if the run's clocks are aligned.
pub fn write_protobuf_trace(profile: &Profile, out: impl Write) -> Result<(), Error> {
    let sections: Vec<_> = sections(profile, Vec::new())?.into_iter().zip(1..).collect();
    AllViews::with(profile, |views| write(views, &sections, out))
}

fn write(views: &AllViews, sections: &[(Section, u32)], mut out: impl Write) -> Result<(), Error> {
    let causes = Causes::new(views.nodes)?;
    let path = critical_path(views.nodes, &causes)?;
    let flows = Flows::new(views.nodes, &causes, &path);
    drop(causes);
    let on_path = path.iter().map(|segment| segment.item).collect();
    let (sources, window) = (Sources { views, flows, on_path }, views.nodes.window.span);

    out.write_all(&opening()?)?;
    // A segment often starts when its item does. Perfetto then draws the arrow between them from
    // the one that it reads first, so the path comes before the sections.
    if !path.is_empty() {
        let mut sequence = Sequence::new(0, window)?;
        let track = sequence.track(Track::RUN, "Critical path")?;
        for (position, segment) in path.iter().enumerate() {
            sequence.nest(track, Vec::from_iter(sources.segment(position, segment)))?;
        }
        out.write_all(&sequence.finish()?)?;
    }
    for batch in sections.chunks(rayon::current_num_threads()) {
        let parts = batch.par_iter().map(|(section, position)| {
            let mut sequence = Sequence::new(*position, window)?;
            tracks::write_section(&sources, section, &mut sequence)?;
            Ok(sequence.finish()?)
        });
        for part in parts.collect::<Result<Vec<_>, Error>>()? {
            out.write_all(&part)?;
        }
    }
    Ok(out.flush()?)
}
