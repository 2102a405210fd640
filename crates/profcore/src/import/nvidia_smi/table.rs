//! The boxed table that `nvidia-smi` prints by default: two lines for each GPU, and then one for
//! each process.

use super::row::{GpuNames, Row, Subject};
use crate::import::text::cells::{self, misfit};
use crate::import::text::{Context, Line, Reader, Sampler};
use crate::model::Bytes;

#[derive(Default)]
pub struct SmiTable {
    sampler: Sampler,
    names: GpuNames,
    /// The index, bus id and model on a GPU's first line, until its second gives the memory.
    gpu: Option<(u64, String, String)>,
    in_table: bool,
    /// Whether rows are of MIG devices, whose memory their GPU and processes already count.
    in_mig: bool,
}

fn size(cell: &str) -> Option<Bytes> {
    let count = ["MiB", "MB"].iter().find_map(|unit| cell.trim().strip_suffix(unit))?;
    cells::bytes(cells::integer(count.trim())?, 1 << 20)
}

/// The index, bus id and model in a GPU's first line: `0  NVIDIA A40  On` beside
/// `00000000:17:00.0 Off`.
fn gpu(left: &str, middle: &str) -> Option<(u64, String, String)> {
    let bus = middle.split_whitespace().next().filter(|bus| bus.matches(':').count() == 2)?;
    let words: Vec<_> = left.split_whitespace().collect();
    let [index, model @ .., _persistence] = &words[..] else { return None };
    Some((index.parse().ok()?, bus.into(), model.join(" ")))
}

/// A process's row: `0  N/A  N/A  791  C  python3  6664MiB`. Older drivers have no columns for
/// MIG, and the oldest none for the type, without which a row is only certain `in_table`.
fn process(text: &str, in_table: bool) -> Option<Row> {
    let words: Vec<_> = text.split_whitespace().collect();
    let is_type = |word: &&str| word.split('+').all(|part| ["C", "G", "M", "O"].contains(&part));
    let (before, after) = match words.iter().take(5).position(is_type) {
        Some(at) => (&words[..at], &words[at + 1..]),
        None => words.split_at_checked(2).filter(|_| in_table)?,
    };
    let ([index, .., pid], [name @ .., used]) = (before, after) else { return None };
    let bytes = if cells::is_missing(used) { None } else { Some(size(used)?) };
    let subject = Subject::Process { pid: Some(pid.parse().ok()?), name: Some(name.join(" ")) };
    Some(Row::of(index.parse::<u32>().ok()?.to_string(), subject, bytes))
}

impl Reader for SmiTable {
    fn offer(&mut self, line: Line, Context { last_date, out, .. }: &mut Context) -> bool {
        let Some(text) = line.text.strip_prefix('|') else { return false };
        let cells: Vec<_> = text.split('|').map(str::trim).collect();
        let row = match cells[..] {
            [title, ..] if title.starts_with("NVIDIA-SMI ") => {
                self.sampler.header(last_date.take());
                (self.in_table, self.in_mig, self.gpu) = (true, false, None);
                return true;
            }
            ["MIG devices:", ..] => {
                self.in_mig = true;
                return true;
            }
            [left, middle, _, ..] => {
                if let Some(gpu) = gpu(left, middle) {
                    self.gpu = Some(gpu);
                    self.in_mig = false;
                    return true;
                }
                let Some((index, bus, model)) = self.gpu.take() else {
                    if !self.in_mig && middle.contains("MiB /") {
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
                    out.skip(line, misfit(middle, "a size"));
                    return true;
                }
                let name = self.names.name(index.to_string(), &bus);
                let subject = Subject::Gpu { model: Some(model) };
                Row { total, capacity: total, ..Row::of(name, subject, bytes) }
            }
            [only, ""] => match process(only, self.in_table) {
                Some(row) => Row { gpu: row.gpu.as_ref().map(|at| self.names.latest(at)), ..row },
                None if only.ends_with("Not Supported") => return self.in_table,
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

    fn finish(self: Box<Self>, context: &mut Context) {
        self.sampler.finish("nvidia-smi", context)
    }
}

#[cfg(test)]
mod tests {
    use crate::import::text::testing::{memories, read, sizes, warnings};

    const GPU: &str = "| NVIDIA-SMI 340.29     Driver Version: 340.29         |\n\
        | GPU  Name        Persistence-M| Bus-Id        Disp.A | Volatile Uncorr. ECC |\n\
        | Fan  Temp  Perf  Pwr:Usage/Cap|         Memory-Usage | GPU-Util  Compute M. |\n\
        |   1  Tesla K40m          On   | 0000:42:00.0     Off |                    0 |\n\
        | N/A   37C    P8    59W / 235W |     54MiB / 11519MiB |      0%      Default |\n";

    #[test]
    fn processes_are_read_in_the_layout_of_each_driver() {
        for row in ["1 700 ./app", "1 700 C ./app", "1 N/A N/A 700 C+G ./app", "1 3 0 700 C app"] {
            let log = read(&format!("{GPU}| {row}   50MiB |\n"));
            let names =
                [("gpu:1", "GPU 1 (Tesla K40m)"), ("gpu:1:pid:700", "app (pid 700) on GPU 1")];
            assert_eq!(memories(&log), names, "{row}");
            assert_eq!((sizes(&log), warnings(&log)), (vec![54 << 20, 50 << 20], vec![]));
        }
    }

    #[test]
    fn mig_device_is_no_gpu() {
        let mig = "| MIG devices: |\n|  1  7  0  0 | 5MiB / 4864MiB | 14  0 | 1 0 0 0 0 |\n";
        let log = read(&format!("{GPU}{mig}|  1  Not Supported |\n"));
        assert_eq!((sizes(&log), warnings(&log)), (vec![54 << 20], vec![]));
    }

    #[test]
    fn second_host_with_the_same_index_stays_apart() {
        let log = read(&format!("{GPU}{}", GPU.replace(":42:", ":43:")));
        assert_eq!(memories(&log)[1].0, "gpu:0000:43:00.0");
    }
}
