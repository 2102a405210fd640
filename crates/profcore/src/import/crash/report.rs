//! One report of a failed allocation, as its lines come in.

use rustc_hash::FxHashSet;

use super::message::Opening;
use super::template::Values;
use crate::import::text::RecordWriter;
use crate::import::text::command_line::process_name;
use crate::import::text::realm_prefix::Logged;
use crate::model::{Bytes, Percent, ReportedCause, Reporter, Side, Software, Sym};
use crate::storage::records::{Block, Failure, FailureReport};

pub struct Report {
    pub failure: Failure,
    pub reporter: Reporter,
    pub software: Software,
    pub cause: Option<ReportedCause>,
    /// Whether the last heading in a container's description was that of its limits.
    pub is_in_limits: bool,
    /// A cap on the process.
    limit: Option<Bytes>,
    details: FailureReport,
    holders: Vec<Block>,
    /// How many stores it has listed, and the line of the last.
    stores: (u32, Option<Sym>),
    /// An instance of several stores is listed under each.
    listed: FxHashSet<u64>,
    /// Whether the last instance had been listed before.
    is_repeat: bool,
}

/// A source line, unless `text` says that there is none.
pub fn provenance(text: Option<&str>, out: &mut RecordWriter) -> Option<Sym> {
    out.intern(text.filter(|text| !text.trim_start_matches('(').starts_with("unknown provenance"))?)
}

impl Report {
    /// A report of which only its `line`, and the logger's prefix there, are known.
    pub fn new(reporter: Reporter, line: u64, logged: Option<Logged>) -> Self {
        let node = logged.map(|logged| logged.node);
        Self {
            failure: Failure { time: logged.and_then(|logged| logged.time), ..Failure::at(line) },
            reporter,
            software: Software::Other,
            cause: None,
            is_in_limits: false,
            limit: None,
            details: FailureReport { node, ..FailureReport::blank() },
            holders: Vec::new(),
            stores: (0, None),
            listed: FxHashSet::default(),
            is_repeat: false,
        }
    }

    /// Takes what its opening message says.
    pub fn open(&mut self, opening: &Opening, out: &mut RecordWriter) {
        (self.cause, self.software) = (opening.cause, opening.software);
        if let (Some(path), Some(line)) = (opening.values.source, opening.values.line) {
            self.failure.source = out.intern(&format!("{path}:{line}"));
        }
        self.failure.mem_kind = opening.kind.filter(|_| self.reporter.side() == Side::Legion);
        // The kernel names a process, which may have set its name to its command line.
        let killed = opening.values.task.filter(|_| self.reporter == Reporter::Killer);
        self.failure.task = killed.and_then(|name| out.intern(&process_name(name)));
        self.add(&opening.values, out);
    }

    /// Takes the values that it does not have yet.
    pub fn add(&mut self, values: &Values, out: &mut RecordWriter) {
        let Self { failure, details, limit, .. } = self;
        let task = values.task.map(|task| task.strip_prefix("Task ").unwrap_or(task));
        let spare = values.spare.or(values.reserved.zip(values.held).map(|(all, used)| all - used));
        let spare = spare.map(|spare| spare.max(Bytes::ZERO));
        let unused = values.capacity.zip(values.used).map(|(all, used)| all - used);
        let free = values.free.map(|free| free + spare.unwrap_or_default()).or(unused);
        *limit = limit.or(values.limit);
        details.spare = details.spare.or(spare);
        failure.mem_id = failure.mem_id.or(values.memory);
        failure.requested = failure.requested.or(values.requested);
        failure.held = failure.held.or(values.held);
        failure.capacity = failure.capacity.or(values.capacity);
        failure.task = failure.task.or_else(|| out.intern(task?));
        failure.source = failure.source.or_else(|| provenance(values.source, out));
        details.free = details.free.or(free);
        details.op = details.op.or(values.op.and_then(crate::model::OpId::new));
        details.gpu = details.gpu.or(values.gpu.and_then(|gpu| gpu.try_into().ok()));
        details.host = details.host.or_else(|| out.intern(values.host?));
        details.flag = details.flag.or_else(|| out.intern(values.flag?));
    }

    /// The instances that follow are of a store that was allocated at `source`.
    pub fn list_store(&mut self, source: Option<Sym>) {
        self.stores = (self.stores.0.saturating_add(1), source);
    }

    pub fn list_instance(&mut self, values: &Values) {
        let instance = values.instance.unwrap_or_default();
        self.is_repeat = !self.listed.insert(instance);
        self.holders.extend((!self.is_repeat).then(|| Block {
            instance,
            address: values.address.unwrap_or_default(),
            size: values.size,
            source: self.stores.1,
            store: Some(self.stores.0),
            ..Block::blank()
        }));
    }

    /// The last instance was created for the line `source`.
    pub fn list_creator(&mut self, source: Option<Sym>) {
        if let Some(holder) = self.holders.last_mut().filter(|_| !self.is_repeat) {
            holder.created = holder.created.or(source);
        }
    }

    /// Makes the process's cap its capacity, if that is what it ran into.
    fn apply_limit(&mut self) -> Option<()> {
        /// The figures are rounded, and PyTorch asks the driver for more than the request.
        const TOLERANCE: Percent = Percent(2);
        let (Self { failure, details, .. }, limit) = (&*self, self.limit?);
        let wanted = failure.held? + details.spare.unwrap_or_default() + failure.requested?;
        if wanted >= limit - TOLERANCE.of(limit) && failure.capacity.is_none_or(|all| limit < all) {
            (self.failure.capacity, self.details.free) = (Some(limit), None);
            self.cause = Some(ReportedCause::Limit);
        }
        Some(())
    }

    pub fn write(mut self, out: &mut RecordWriter) {
        self.apply_limit();
        let software = out.intern(self.software.name());
        let failure = out.next_row::<Failure>();
        let reporter = out.intern(self.reporter.name());
        let stated = self.cause.and_then(|cause| out.intern(cause.name()));
        out.push(self.failure);
        out.push(FailureReport { failure, reporter, stated, software, ..self.details });
        for holder in self.holders {
            out.push(Block { first: failure, end: failure + 1, ..holder });
        }
    }
}
