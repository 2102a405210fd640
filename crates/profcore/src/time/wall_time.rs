//! Where the wall time went, in parts that add up to the run.

use super::costs::Part;
use crate::Profile;
use crate::model::Nanos;
use crate::table::{Built, Table, TableKind};

pub const WALL_TIME: TableKind =
    TableKind::whole("wall_time", "A part of the run's wall time. They add up to it.", table);

impl Profile {
    /// How long a part lasted on the average node.
    pub(super) fn wall_time(&self, part: Part) -> Nanos {
        self.costs().iter().map(|costs| costs.wall[part]).sum::<Nanos>()
            / self.costs().len().max(1) as i64
    }
}

fn table(profile: &Profile) -> Built {
    let whole = profile.run.profiled.len();
    let mut rows = Part::ALL.map(|part| (part, profile.wall_time(part)));
    // Averaging rounds each part down.
    rows[Part::Runtime as usize].1 += whole - rows.iter().map(|row| row.1).sum();
    Table::<(Part, Nanos)>::new()
        .column("part", "`start_up` (with imports), `warm_up`, `tasks`, `copies`, `runtime`, `own_code` or `shutdown`; a moment goes to the first of these that was under way", |row| row.0.name())
        .column("duration_ns", "How long it lasted on the average node", |row| row.1)
        .column("share", "That over the run", |row| row.1.share_of(whole))
        .build(rows.into_iter().filter(|_| !profile.costs().is_empty()))
}
