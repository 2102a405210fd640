//! `/proc/PID/status`, whole or through `grep`.

use rustc_hash::FxHashMap;

use super::cells::{self, quoted};
use super::clock::Timestamp;
use super::lines::Line;
use super::ps::Process;
use super::reader::{Context, Reader};
use super::sampler::Sampler;
use crate::model::{Bytes, TextKind};

/// The lines that are read, in the kernel's order.
const KEYS: [&str; 4] = ["Name", "Pid", "VmSize", "VmRSS"];

/// One printing of one process's file.
#[derive(Default)]
struct Status {
    date: Option<Timestamp>,
    name: Option<String>,
    pid: Option<u64>,
    virtual_bytes: Option<Bytes>,
    resident: Option<Bytes>,
    seen: [bool; KEYS.len()],
}

#[derive(Default)]
pub struct ProcStatus {
    all: Vec<Status>,
}

impl Reader for ProcStatus {
    fn name(&self) -> &'static str {
        "proc status"
    }

    fn offer(&mut self, line: Line, Context { last_date, out, .. }: &mut Context) -> bool {
        // Given several files, grep puts each one's path first.
        let path = line.text.strip_prefix("/proc/").and_then(|rest| rest.split_once("/status:"));
        let (pid, text) = path.map_or((None, line.text), |(pid, text)| (pid.parse().ok(), text));
        let found = KEYS
            .iter()
            .enumerate()
            .find_map(|(at, key)| Some((at, text.strip_prefix(key)?.strip_prefix(':')?.trim())));
        let Some((at, value)) = found else { return false };
        let size = value.strip_suffix("kB").and_then(|count| cells::integer(count.trim()));
        let size = size.and_then(|count| cells::bytes(count, 1024));
        let is_size = KEYS[at].starts_with("Vm");
        if is_size && size.is_none() {
            out.skip(line, format_args!("{} for a size", quoted(value)));
            return true;
        }
        let goes_on = |last: &Status| !last.seen[at] && (pid.is_none() || pid == last.pid);
        if last_date.is_some() || !self.all.last().is_some_and(goes_on) {
            self.all.push(Status { date: last_date.take(), pid, ..Status::default() });
        }
        let Some(status) = self.all.last_mut() else { return false };
        status.seen[at] = true;
        match KEYS[at] {
            "Name" => status.name = Some(value.into()),
            "Pid" => status.pid = value.parse().ok(),
            "VmSize" => status.virtual_bytes = size,
            _ => status.resident = size,
        }
        out.records += u64::from(is_size);
        is_size
    }

    fn finish(self: Box<Self>, context: &mut Context) -> bool {
        let has_resident = self.all.iter().any(|status| status.resident.is_some());
        let kind = if has_resident { TextKind::Resident } else { TextKind::Virtual };
        let has_rounds = self.all.iter().filter(|status| status.date.is_some()).count() > 1;
        let (mut sampler, mut places, mut waiting) =
            (Sampler::default(), FxHashMap::default(), None);
        for Status { date, name, pid, virtual_bytes, resident, .. } in self.all {
            waiting = date.or(waiting);
            if date.is_some() || !has_rounds {
                places.clear();
            }
            if resident.or(virtual_bytes).is_some() {
                let bytes = if has_resident { resident } else { virtual_bytes };
                let command = name.unwrap_or("process".into());
                let process = Process { pid, command, kind, timestamp: None, bytes, virtual_bytes };
                sampler.add(process.reading(&mut places), waiting.take());
            }
        }
        sampler.finish(context)
    }
}
