//! The figures that a report gives on other lines than its first.
//!
//! LSF prints the peak ten lines after the kill, and XLA goes on to list its buffers. Such lines are
//! common in healthy output too, so one counts only shortly after a report of the same software.
//! The kernel and GASNet give their figures first, and those wait in [`Preceding`].

use super::message::Opening;
use super::report::Report;
use super::template::Values;
use crate::import::text::{RecordWriter, cells};
use crate::model::library::is_library;
use crate::model::{Bytes, ReportedCause, Reporter, Software};

/// Lines after a report's first in which its figures may come.
pub const FIGURE_LINES: u64 = 20;
/// The same for a stack or a list of buffers.
const LIST_LINES: u64 = 400;

/// What a line adds to a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Figure {
    /// The sizes in its holes.
    Sizes,
    /// The memory was the host's.
    OnHost,
    /// The heading of a container's limits, or else of its requests.
    Heading { is_limits: bool },
    /// The memory under that heading.
    UnderHeading,
    /// One of XLA's buffers.
    Buffer,
    /// The line that it is for.
    BufferSource,
    /// A call in Julia's stack, which has the innermost first.
    Frame,
    /// The limit of the cgroup in which the kernel is about to kill a process.
    CgroupLimit,
    /// Why the network could not register a range of addresses.
    Segment,
}

/// Figures that wait for their report.
#[derive(Default)]
pub struct Preceding {
    cgroup_limit: Option<Bytes>,
    segment: Option<Bytes>,
    /// Whether that segment was refused for another reason than its size.
    is_other_error: bool,
}

impl Preceding {
    /// Keeps the figure in the line `text`, if it is one that comes before its report.
    pub fn note(&mut self, figure: Figure, values: &Values, text: &str) {
        if figure == Figure::CgroupLimit {
            self.cgroup_limit = values.capacity;
        } else if figure == Figure::Segment {
            let length = values.end.zip(values.address).and_then(|(end, at)| end.checked_sub(at));
            self.segment = length.and_then(|length| cells::bytes(length, 1));
            self.is_other_error =
                !["Cannot allocate memory", "No space left"].iter().any(|why| text.contains(why));
        }
    }

    /// `opening` with the figures that came before it, unless those show that it is not about memory.
    pub fn complete<'a>(&mut self, mut opening: Opening<'a>) -> Option<Opening<'a>> {
        match (opening.software, opening.cause) {
            (Software::Gasnet, _) if self.is_other_error => return None,
            (Software::Gasnet, _) => opening.values.requested = self.segment,
            (Software::Kernel, Some(ReportedCause::Limit)) => {
                opening.values.capacity = opening.values.capacity.or(self.cgroup_limit.take());
            }
            _ => {}
        }
        Some(opening)
    }
}

/// Whether the file at `path`, without its `.jl`, is part of Julia or of an installed package.
fn is_julia_library(path: &str) -> bool {
    // Julia's own files are shown as `./array.jl`.
    path.starts_with("./")
        || ["/packages/", "/share/julia/", "/stdlib/"].iter().any(|part| path.contains(part))
}

/// Adds a figure from line number `at` to `report`, if it belongs there.
pub fn add(
    report: &mut Report,
    figure: Figure,
    values: &Values,
    at: u64,
    out: &mut RecordWriter,
) -> Option<()> {
    let is_list = matches!(figure, Figure::Buffer | Figure::BufferSource | Figure::Frame);
    if at - report.failure.line > if is_list { LIST_LINES } else { FIGURE_LINES } {
        return None;
    }
    match figure {
        Figure::Sizes => report.add(values, out),
        Figure::OnHost => report.reporter = Reporter::Host,
        Figure::Heading { is_limits } => report.is_in_limits = is_limits,
        Figure::UnderHeading if report.is_in_limits => report.add(values, out),
        Figure::Buffer => report.list_instance(&Values { instance: Some(at), ..*values }),
        Figure::BufferSource => {
            let path = values.source.filter(|path| !is_library(path))?;
            report.list_creator(out.intern(&format!("{path}:{}", values.line?)));
        }
        Figure::Frame => {
            // The name of a module may come before the path.
            let path = values.source?.rsplit(' ').next().filter(|path| !is_julia_library(path))?;
            let source = format!("{path}.jl:{}", values.line?);
            report.add(&Values { source: Some(&source), ..Values::default() }, out);
        }
        Figure::UnderHeading | Figure::CgroupLimit | Figure::Segment => return None,
    }
    Some(())
}
