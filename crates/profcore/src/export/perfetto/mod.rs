//! A trace in Perfetto's own format. docs/reference/export.md says what it holds.

mod flows;
mod messages;
mod sequence;
mod slices;
mod tracks;

use std::io::{self, Write};

use rayon::prelude::*;

use self::flows::Flows;
use self::sequence::{Sequence, Track, opening};
use self::slices::Sources;
use super::all_views::AllViews;
use super::timeline::sections::{Section, sections};
use crate::Profile;
use crate::analysis::time::{Causes, Segment, critical_path};
use crate::model::Error;

fn path_sequence(sources: &Sources, path: &[Segment]) -> io::Result<Vec<u8>> {
    let mut out = Sequence::new(0, sources.profile.run.window.span)?;
    let track = out.track(Track::RUN, "Critical path")?;
    for (position, stretch) in path.iter().enumerate() {
        out.nest(track, Vec::from_iter(sources.stretch(position, stretch)))?;
    }
    out.finish()
}

/// Writes the run's window as a protobuf trace. Arrows between nodes, and the critical path, fit
/// the slices only if the run's clocks are aligned.
pub fn write_protobuf_trace(profile: &Profile, out: impl Write) -> Result<(), Error> {
    let sections: Vec<_> = sections(profile, &[])?.into_iter().zip(1..).collect();
    AllViews::with(profile, |views| write(profile, views, &sections, out))
}

fn write(
    profile: &Profile,
    views: &AllViews,
    sections: &[(Section, usize)],
    mut out: impl Write,
) -> Result<(), Error> {
    let run = views.nodes;
    let (path, flows) = {
        let causes = Causes::new(run)?;
        let path = critical_path(run, &causes)?;
        let flows = Flows::new(run, &causes, &path);
        (path, flows)
    };
    let on_path = path.iter().map(|stretch| stretch.item).collect();
    let sources = Sources { profile, run, views, flows, on_path };

    out.write_all(&opening("Run")?)?;
    // A stretch often starts with its item, and of two ends at one time the first is the tail.
    if !path.is_empty() {
        out.write_all(&path_sequence(&sources, &path)?)?;
    }

    for batch in sections.chunks(rayon::current_num_threads()) {
        let parts = batch.par_iter().map(|(section, position)| {
            let mut sequence = Sequence::new(*position, run.window.span)?;
            tracks::write_section(&sources, section, &mut sequence)?;
            Ok(sequence.finish()?)
        });
        for part in parts.collect::<Result<Vec<_>, Error>>()? {
            out.write_all(&part)?;
        }
    }
    Ok(out.flush()?)
}
