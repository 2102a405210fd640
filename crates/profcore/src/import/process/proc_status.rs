//! `/proc/PID/status`, whole or through `grep`. A key that comes up again starts the next sample.

use super::ps::{Process, ProcessNumbers};
use crate::import::text::cells::{self, misfit};
use crate::import::text::command_line::{self, process_name};
use crate::import::text::{Context, Line, Reader, Sampler, Timestamp, timestamps};
use crate::model::{Bytes, TextKind};

/// The lines that are read, in the kernel's order.
const KEYS: [&str; 4] = ["Name:", "Pid:", "VmSize:", "VmRSS:"];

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

impl ProcStatus {
    /// Notes the `value` of the key at `at`, and says whether it is a size.
    fn note(
        &mut self,
        at: usize,
        value: &str,
        pid: Option<u64>,
        line: Line,
        context: &mut Context,
    ) -> bool {
        let Context { last_date, out, .. } = context;
        let is_margin = |c: char| c.is_whitespace() || ",;\"".contains(c);
        let value = value.trim_matches(is_margin);
        let size = value.split_once("kB").map(|(count, _)| count.trim_matches(is_margin));
        let size = size.and_then(|count| cells::bytes(cells::integer(count)?, 1024));
        let is_size = KEYS[at].starts_with("Vm");
        if is_size && size.is_none() {
            out.skip(line, misfit(value, "a size"));
            return true;
        }
        let goes_on = |last: &Status| !last.seen[at] && (pid.is_none() || pid == last.pid);
        if last_date.is_some() || !self.all.last().is_some_and(goes_on) {
            self.all.push(Status { date: last_date.take(), pid, ..Status::default() });
        }
        let Some(status) = self.all.last_mut() else { return false };
        status.seen[at] = true;
        match KEYS[at] {
            "Name:" => status.name = Some(value.into()),
            "Pid:" => status.pid = value.parse().ok(),
            "VmSize:" => status.virtual_bytes = size,
            _ => status.resident = size,
        }
        out.records += u64::from(is_size);
        is_size
    }
}

impl Reader for ProcStatus {
    fn offer(&mut self, line: Line, context: &mut Context) -> bool {
        // Given several files, grep puts each one's path first.
        let path = line.text.strip_prefix("/proc/").and_then(|rest| rest.split_once("/status:"));
        let (pid, text) = path.map_or((None, line.text), |(pid, text)| (pid.parse().ok(), text));
        let text = text.trim_start_matches('"');
        if let Some(at) = KEYS[..2].iter().position(|key| text.starts_with(key)) {
            return self.note(at, &text[KEYS[at].len()..], pid, line, context);
        }
        // `echo $(date) $(grep Vm ...)` puts the time and all the sizes on one line.
        let Some((date, _)) = timestamps::labelled(text, "Vm") else { return false };
        // Where each line has its time, only a new one starts a sample.
        if date.is_some() && date != self.all.last().and_then(|last| last.date) {
            context.last_date = date;
        }
        let mut taken = false;
        for (at, key) in KEYS.iter().enumerate().skip(2) {
            if let Some((_, value)) = text.split_once(key) {
                taken |= self.note(at, value, pid, line, context);
            }
        }
        taken
    }

    fn finish(self: Box<Self>, context: &mut Context) {
        let has_resident = self.all.iter().any(|status| status.resident.is_some());
        let kind = if has_resident { TextKind::Resident } else { TextKind::Virtual };
        let has_rounds = self.all.iter().filter(|status| status.date.is_some()).count() > 1;
        let (mut sampler, mut numbers, mut waiting) =
            (Sampler::default(), ProcessNumbers::default(), None);
        for Status { date, name, pid, virtual_bytes, resident, .. } in self.all {
            waiting = date.or(waiting);
            if date.is_some() || !has_rounds {
                numbers.start_round();
            }
            if resident.or(virtual_bytes).is_some() {
                let bytes = if has_resident { resident } else { virtual_bytes };
                let command = name.unwrap_or(command_line::UNKNOWN.into());
                let program = process_name(&command);
                let process =
                    Process { pid, command, program, kind, timestamp: None, bytes, virtual_bytes };
                sampler.add(process.reading(&mut numbers), waiting.take());
            }
        }
        sampler.finish("proc status", context)
    }
}

#[cfg(test)]
mod tests {
    use crate::import::text::testing::{memories, read, sizes, times, warnings};
    use crate::import::text::timestamps::SECOND;

    #[test]
    fn whole_file_names_its_process() {
        let log =
            read("Name:\tapp\nPid:\t7\nPPid:\t1\nVmPeak:\t9 kB\nVmSize:\t8 kB\nVmRSS:\t5 kB\n");
        assert_eq!((memories(&log), sizes(&log)), (vec![("pid:7", "app (pid 7)")], vec![5 << 10]));
    }

    #[test]
    fn path_from_grep_tells_processes_apart() {
        let round = "/proc/7/status:VmRSS:\t1 kB\n/proc/8/status:VmRSS:\t2 kB\n";
        assert_eq!(sizes(&read(&round.repeat(2))), [1 << 10, 1 << 10, 2 << 10, 2 << 10]);
    }

    #[test]
    fn time_and_sizes_may_share_a_line() {
        let log = read("00:00:01 VmSize: 9 kB VmRSS: 1 kB\n00:00:04 VmSize: 9 kB VmRSS: 2 kB\n");
        assert_eq!((sizes(&log), times(&log)), (vec![1 << 10, 2 << 10], vec![SECOND, 4 * SECOND]));
    }

    #[test]
    fn size_that_lost_its_unit_is_cut_short() {
        let log = read("VmRSS: 1000 kB\nVmRSS: 10");
        assert_eq!(warnings(&log), [("skipped_line", "line 2 is cut short")]);
    }
}
