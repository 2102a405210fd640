//! The boxed table that `nvidia-smi` prints by default.

use super::cells::{self, quoted};
use super::lines::Line;
use super::nvidia_smi::{GpuNames, Row, Subject};
use super::reader::{Context, Reader};
use super::sampler::Sampler;
use crate::model::Bytes;

#[derive(Default)]
pub struct SmiTable {
    sampler: Sampler,
    names: GpuNames,
    /// The index, bus id and model on a GPU's first line, until its second gives the memory.
    gpu: Option<(u64, String, String)>,
    in_table: bool,
}

fn size(cell: &str) -> Option<Bytes> {
    cells::bytes(cells::integer(cell.trim().strip_suffix("MiB")?.trim())?, 1 << 20)
}

/// `0  NVIDIA A40  On` beside `00000000:17:00.0 Off`.
fn gpu(left: &str, middle: &str) -> Option<(u64, String, String)> {
    let bus = middle.split_whitespace().next().filter(|bus| bus.matches(':').count() == 2)?;
    let words: Vec<_> = left.split_whitespace().collect();
    let [index, model @ .., _persistence] = &words[..] else { return None };
    Some((index.parse().ok()?, bus.into(), model.join(" ")))
}

/// `0  N/A  N/A  791  C  python3  6664MiB`. Older drivers have no columns for MIG.
fn process(text: &str) -> Option<Row> {
    let words: Vec<_> = text.split_whitespace().collect();
    let is_type = |word: &&str| word.split('+').all(|part| ["C", "G", "M", "O"].contains(&part));
    let (before, after) = words.split_at(words.iter().position(is_type)?);
    let ([index, .., pid], [_, name @ .., used]) = (before, after) else { return None };
    let bytes = if cells::is_missing(used) { None } else { Some(size(used)?) };
    let subject = Subject::Process { pid: Some(pid.parse().ok()?), name: Some(name.join(" ")) };
    Some(Row::of(index.parse::<u32>().ok()?.to_string(), subject, bytes))
}

impl Reader for SmiTable {
    fn name(&self) -> &'static str {
        "nvidia-smi"
    }

    fn offer(&mut self, line: Line, Context { last_date, out, .. }: &mut Context) -> bool {
        let Some(text) = line.text.strip_prefix('|') else { return false };
        let cells: Vec<_> = text.split('|').map(str::trim).collect();
        let row = match cells[..] {
            [title, ..] if title.starts_with("NVIDIA-SMI ") => {
                self.sampler.header(last_date.take());
                (self.in_table, self.gpu) = (true, None);
                return true;
            }
            [left, middle, _, ..] => {
                if let Some(gpu) = gpu(left, middle) {
                    self.gpu = Some(gpu);
                    return true;
                }
                let Some((index, bus, model)) = self.gpu.take() else {
                    if !self.in_table && middle.contains("MiB /") {
                        out.skip(
                            line,
                            "no line before it that names its GPU; keep the whole table",
                        );
                    }
                    return false;
                };
                let (used, total) = middle.split_once('/').unwrap_or_default();
                let (bytes, total) = (size(used), size(total));
                if bytes.is_none()
                    && !["N/A", "Not Supported"].iter().any(|&no| middle.contains(no))
                {
                    out.skip(line, format_args!("{} for a size", quoted(middle)));
                    return true;
                }
                let name = self.names.name(index.to_string(), &bus);
                let subject = Subject::Gpu { model: Some(model) };
                Row { total, capacity: total, ..Row::of(name, subject, bytes) }
            }
            [only, ""] => match process(only) {
                Some(row) => Row { gpu: row.gpu.as_ref().map(|at| self.names.latest(at)), ..row },
                None if self.in_table && only.starts_with(|c: char| c.is_ascii_digit()) => {
                    out.skip(line, "no process id, type and size");
                    return true;
                }
                None => return false,
            },
            _ if self.in_table && line.unterminated => {
                out.skip_cut(line);
                return true;
            }
            _ => return false,
        };
        out.records += 1;
        self.sampler.add(row.reading(1), last_date.take());
        true
    }

    fn finish(self: Box<Self>, context: &mut Context) -> bool {
        self.sampler.finish(context)
    }
}
