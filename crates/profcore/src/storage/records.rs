//! Every record that Legion has logged since 23.03, as the tables that we keep them in.
//!
//! Records of one family share a table, which keeps their order in the file. `a | b` is a field
//! that some release calls `b`. A field that a file lacks reads as none, or zero. The tables with
//! no record names at the end are filled from text logs.

pub use super::schema::{Coordinates, ParentRows, SpaceId};

use super::schema::{
    FieldSource, FieldSpec, FieldType, Group, Record, TableSpec, record_names, records, variants,
};
use super::{RawRow, Row};
use crate::model::{Bytes, EventId, MemId, Nanos, OpId, ProcId, Sym};

type Time = Option<Nanos>;
type Amount = Option<Bytes>;
type Text = Option<Sym>;
type Event = Option<EventId>;
type Mem = Option<MemId>;
type Op = Option<OpId>;
type Proc = Option<ProcId>;
type Space = Option<SpaceId>;

/// Gives records that are filled a field at a time a value to start from.
macro_rules! blank {
    ($($name:ident),*) => {$(
        impl $name {
            /// A row of which nothing is known yet.
            pub(crate) fn blank() -> Self {
                Self::from_columns(|column| SPECS[Self::KIND as usize].fields[column].absent)
            }
        }
    )*};
}
blank!(Failure, FailureReport, Block, TextMemory, Sample);

impl Failure {
    /// A failure reported at `line`, of which nothing else is known yet.
    pub(crate) fn at(line: u64) -> Self {
        Self { line, ..Self::blank() }
    }
}

/// Whether a field of a [`Group::Core`] table is kept only with [`Group::Detail`].
pub(crate) fn is_detail(table: &TableSpec, field: &str) -> bool {
    ["critical", "expr", "src_expr", "dst_expr", "src_fid", "dst_fid"].contains(&field)
        || (table.name, field) == ("MetaWait", "wait_event")
}

variants! {
    /// One of the runtime's number-to-name tables.
    KindTable {
        Meta = "MetaDesc",
        Operation = "OpDesc",
        MapperCall = "MapperCallDesc",
        RuntimeCall = "RuntimeCallDesc",
    }
    /// Where an application task ran.
    TaskRecord {
        Host = "TaskInfo",
        Gpu = "GPUTaskInfo",
        Implicit = "ImplicitTaskInfo",
    }
    /// Whose task a meta task is.
    MetaRecord {
        Runtime = "MetaInfo",
        Message = "MessageInfo",
        Profiler = "ProfTaskInfo",
    }
    /// Who was called: a mapper, the runtime, a range that the application named, or outside work
    /// that a task launched (PRealm), which may outlast the task.
    CallKind {
        Mapper = "MapperCallInfo",
        Runtime = "RuntimeCallInfo",
        Application = "ApplicationCallInfo",
        AsyncEffect = "AsyncEffectInfo",
    }
    /// What a transfer does.
    TransferKind {
        Copy = "CopyInfo",
        Fill = "FillInfo",
        Partition = "PartitionInfo",
    }
    /// What the transfer of a field does.
    FieldRecord {
        Copy = "CopyInstInfo",
        Fill = "FillInstInfo",
        Partition = "PartitionInstInfo",
    }
    /// What has the name.
    SpaceRecord {
        Space = "IndexSpaceDesc",
        Partition = "PartDesc",
    }
    /// What has the parent.
    ParentRecord {
        Subspace = "IndexSubSpaceDesc",
        Partition = "IndexPartitionDesc",
    }
    /// What a piece of an index space is.
    Shape {
        Point = "IndexSpacePointDesc",
        Rectangle = "IndexSpaceRectDesc",
        Empty = "IndexSpaceEmptyDesc",
    }
    /// How many of its preconditions an event waits for.
    MergeRecord {
        All = "EventMergerInfo",
        First = "CompletionQueueInfo",
    }
    /// What made an event fire.
    TriggerRecord {
        Trigger = "EventTriggerInfo",
        Poison = "EventPoisonInfo",
        Arrival = "BarrierArrivalInfo",
        Reservation = "ReservationAcquireInfo",
    }
    /// Where an instance got its storage.
    ReadyRecord {
        New = "InstanceReadyInfo",
        Redistricted = "InstanceRedistrictInfo",
    }
    /// What Legate's own log says of a field. On several nodes a drop is local at first, and the
    /// field is freed once they agree.
    FieldChange {
        Created = "created",
        Recycled = "recycled",
        Freed = "freed in-order",
        FreedLocally = "freed locally",
    }
    /// What a task asked for.
    TimedRecord {
        External = "ExternalEventInfo",
        MakeValid = "MakeValidInfo",
        FetchMetadata = "FetchMetadataInfo",
    }
}

records! {
    /// The file's node and the size of the run.
    Machine in Core = ["MachineDesc"] {
        node_id: u64, num_nodes: u64, version: Option<u32>, hostname: Text, host_id: u64,
        process_id: Option<u32>,
    }
    /// The number of coordinates that every point is padded to.
    MaxDim in Core = ["MaxDimDesc"] { max_dim: u64 }
    /// The node's time 0, in Unix nanoseconds.
    ZeroTime in Core = ["ZeroTime"] { zero_time: Nanos }
    /// How far the node's clock had run ahead at shutdown.
    Calibration in Core = ["CalibrationErr"] { calibration_err: Nanos }
    /// Modes of the runtime that distort timing.
    RuntimeConfig in Core = ["RuntimeConfig"] {
        debug: bool, spy: bool, gc: bool, inorder: bool, safe_mapper: bool, safe_runtime: bool,
        safe_ctrlrepl: bool, part_checks: bool, bounds_checks: bool, resilient: bool,
    }
    /// A processor.
    ProcDesc in Core = ["ProcDesc"] { proc_id: Proc, kind: u32 }
    /// A memory.
    MemDesc in Core = ["MemDesc"] { mem_id: Mem, kind: u32, capacity: Bytes }
    /// How well a processor reaches a memory.
    Affinity in Detail = ["ProcMDesc"] { proc_id: Proc, mem_id: Mem, bandwidth: u32, latency: u32 }

    /// The name of a numbered kind of meta task, operation or call.
    KindName in Core = KindTable {
        record: KindTable, kind: u32, message: bool, name: Text,
    }
    /// The name of a mapper.
    MapperName in Core = ["MapperName"] { mapper_id: u32, mapper_proc: Proc, name: Text }
    /// The name of a task.
    TaskKind in Core = ["TaskKind"] { task_id: u32, name: Text, overwrite: bool }
    /// The name of one implementation of a task.
    TaskVariant in Core = ["TaskVariant"] { task_id: u32, variant_id: u32, name: Text }
    /// The text of a provenance id.
    Provenance in Core = ["Provenance"] { provenance: u64, prov: Text }
    /// The text of a backtrace id. Without [`Group::Detail`], only one with a line of the program has it.
    Backtrace in Core = ["BacktraceDesc"] { backtrace_id: u64, backtrace: Text }

    /// An operation. Its provenance is text through 24.03, and an id later.
    Operation in Core = ["OperationInstance"] {
        op_id: Op, parent_id: Op, kind: u32, provenance: u64, provenance_text | provenance: Text,
    }
    /// The task that an index launch or a slice runs.
    MultiTask in Core = ["MultiTask"] { op_id: Op, task_id: u32 }
    /// The slice or launch that a point task or slice belongs to.
    SliceOwner in Core = ["SliceOwner"] { parent_id: Op, op_id: Op }

    /// One execution of an application task.
    Task in Core = TaskRecord {
        record: TaskRecord, op_id: Op, task_id: u32, variant_id: u32, proc_id: Proc,
        create: Time, ready: Time, start: Time, stop: Time, gpu_start: Time, gpu_stop: Time,
        creator | provenance: Event, critical: Event, fevent | finish_event: Event,
    }
    /// A task of the runtime itself, a message handler, or a task of the profiler.
    Meta in Core = MetaRecord {
        record: MetaRecord, op_id: Op, lg_id: Option<u32>, proc_id: Proc,
        spawn: Time, create: Time, ready: Time, start: Time, stop: Time,
        creator | provenance: Event, critical: Event, fevent | finish_event: Event,
        completion: bool,
    }
    /// A task's wait.
    TaskWait in Core after Task = ["TaskWaitInfo"] {
        after: ParentRows, op_id: Op, wait_start: Time, wait_ready: Time, wait_end: Time,
        wait_event: Event,
    }
    /// A meta task's wait.
    MetaWait in Core after Meta = ["MetaWaitInfo"] {
        after: ParentRows, op_id: Op, lg_id: Option<u32>,
        wait_start: Time, wait_ready: Time, wait_end: Time, wait_event: Event,
    }
    /// Where in its code a task waited for an event.
    EventWait in Core = ["EventWaitInfo"] {
        fevent: Event, wait_event: Event, provenance: u64, backtrace_id: u64,
    }
    /// An interval inside a task, whose finish event is `fevent`; or outside work that it launched.
    Call in Core = CallKind {
        record: CallKind, kind: u32, op_id: Op, mapper_id: Option<u32>, mapper_proc: Proc,
        provenance: u64, proc_id: Proc, start: Time, stop: Time, creator: Event, fevent: Event,
    }
    /// When a remote task was sent.
    Spawn in Detail = ["SpawnInfo"] { fevent: Event, spawn: Time }

    /// A copy, a fill or a partitioning operation.
    Transfer in Core = TransferKind {
        record: TransferKind, op_id: Op, size: Bytes, create: Time, ready: Time, start: Time, stop: Time,
        creator | provenance: Event, critical: Event, fevent: Event, collective: Option<u32>,
        reduction: Option<u32>, num_hops: Option<u32>, part_op: Option<u32>,
        expr | copy_expr | fill_expr: Space,
    }
    /// One field of a transfer.
    TransferField in Core after Transfer = FieldRecord {
        record: FieldRecord, after: ParentRows, fevent: Event, src: Mem, dst: Mem,
        src_fid | fid: u32, dst_fid | fid: u32, src_inst: Event, dst_inst: Event,
        src_expr: Space, dst_expr: Space, num_hops: Option<u32>, indirect: bool,
    }

    /// The life of an instance. It is logged only when the instance is destroyed.
    Timeline in Core = ["InstTimelineInfo"] {
        inst_uid: Event, inst_id: u64, mem_id: Mem, size: Bytes, op_id: Op,
        create: Time, ready: Time, destroy: Time, creator: Event,
    }
    /// A region that an instance holds.
    InstRegion in Core = ["PhysicalInstRegionDesc"] {
        inst_uid: Event, ispace_id: Space, fspace_id: u64, tree_id: u32,
    }
    /// A field that an instance holds.
    InstField in Core = ["PhysicalInstLayoutDesc"] {
        inst_uid: Event, field_id: u32, fspace_id: u64, has_align: bool, eqk: u32, align_desc: u32,
    }
    /// The dimension (`dim_kind`) at one position (`dim`) of an instance's layout.
    InstDimension in Core = ["PhysicalInstDimOrderDesc"] {
        inst_uid: Event, dim: u32, dim_kind: u32,
    }
    /// The points that an instance was made for, and the pieces allocated for them.
    InstSpaces in Core = ["PhysicalInstanceSpaces"] {
        inst_uid: Event, union_space: Space, piece_space: Space,
    }
    /// An operation mapped a field of an instance; with `mode`, a task accessed it.
    Usage in Core = ["PhysicalInstanceUsage"] {
        inst_uid: Event, fevent: Event, op_id: Op, start: Time, stop: Time, index_expr: Space,
        field | field_id: u32, index | index_id: Option<u32>, mode: Option<u32>,
        redop: Option<u32>,
    }

    /// The name of a field. Some releases log the length of the name as `size`.
    FieldName in Core = ["FieldDesc"] { unique_id: u64, field_id: u32, size: u64, name: Text }
    /// The name of a field space.
    FieldSpaceName in Core = ["FieldSpaceDesc"] { unique_id: u64, name: Text }
    /// The name of a region.
    RegionName in Core = ["LogicalRegionDesc"] {
        ispace_id: Space, fspace_id: u64, tree_id: u32, name: Text,
    }
    /// The name of an index space or a partition.
    SpaceName in Core = SpaceRecord {
        record: SpaceRecord, unique_id: Space, name: Text,
    }
    /// An index space's parent partition, or a partition's parent index space.
    SpaceParent in Core = ParentRecord {
        record: ParentRecord, parent_id: Space, unique_id: Space, disjoint: bool, point0: u64,
    }
    /// The volume of an index space's bounding box, and its number of points.
    SpaceSize in Core = ["IndexSpaceSizeDesc"] {
        unique_id: Space, dense_size: u64, sparse_size: u64, is_sparse: bool,
    }
    /// A point or rectangle of an index space, or a note that it is empty.
    Geometry in Detail = Shape {
        record: Shape, unique_id: Space, dim: u32, rem: Coordinates,
    }

    /// An event that fires after all of up to four others, or after the first of them.
    EventMerge in Events = MergeRecord {
        record: MergeRecord, result: Event, fevent: Event, performed: Time,
        pre0: Event, pre1: Event, pre2: Event, pre3: Event,
    }
    /// An event that fires after at most one other.
    EventTrigger in Events = TriggerRecord {
        record: TriggerRecord, result: Event, fevent: Event, precondition: Event, performed: Time,
    }
    /// The event that says an instance is ready, made anew or from another's storage.
    InstanceEvent in Events = ReadyRecord {
        record: ReadyRecord, result: Event, precondition: Event, inst_uid | next: Event,
        previous: Event, performed: Time,
    }
    /// An event that a task asked for, and that fired at a logged time.
    TimedEvent in Events = TimedRecord {
        record: TimedRecord, result | external: Event, fevent: Event, created: Time,
        triggered | trigger: Time, prov: u64,
    }

    /// A memory that a text log describes. `clock` is the number of a
    /// [`Clock`](crate::import::text::Clock). If it is `counted`, its times are the numbers of its
    /// samples, the first at `origin`. If it is `recorded`, it is known to be of the job that wrote
    /// the other logs. Its `subject` is the program or GPU with no pid, host or model, which
    /// `profview diff` matches between runs. A process on a GPU has that GPU's id in `gpu`.
    TextMemory in Core = [] {
        id: Text, name: Text, kind: Text, capacity: Amount, clock: u32, counted: bool, origin: Time,
        recorded: bool, subject: Text, gpu: Text, host: Text,
    }
    /// One measurement of the [`TextMemory`] in row `memory`.
    Sample in Core = [] {
        memory: u32, time: Time, bytes: Amount, virtual_bytes: Amount, code_bytes: Amount,
        data_bytes: Amount, file_bytes: Amount, shared_bytes: Amount, proportional_bytes: Amount,
        threads: Option<u32>,
    }
    /// One allocation that RMM logged. It has no `stop` if it was never freed.
    Allocation in Core = [] {
        memory: u32, address: u64, size: Amount, start: Time, stop: Time, stream: u64, thread: u64,
    }
    /// A failed allocation, in a [`TextMemory`] or else in one of Legion's. `low` and `high` bound
    /// every address that the memory is known to have handed out.
    Failure in Core = [] {
        memory: Option<u32>, mem_id: Mem, mem_kind: Option<u32>, line: u64, time: Time,
        requested: Amount, held: Amount, capacity: Amount, task: Text, source: Text, reason: Text,
        low: u64, high: u64,
    }
    /// What was in the way of the [`Failure`]s in rows `first..end`.
    Block in Core = [] {
        first: u32, end: u32, instance: u64, address: u64, size: Amount, source: Text,
        created: Text, stream: u64, store: Option<u32>,
    }
    /// Who printed the [`Failure`] in row `failure`, and what else that says.
    FailureReport in Core = [] {
        failure: u32, reporter: Text, stated: Text, node: Option<u32>, op: Op, host: Text,
        gpu: Option<u32>, flag: Text, free: Amount, spare: Amount, software: Text,
    }
    /// A [`WarningKind`](crate::model::WarningKind) that a node printed `count` times. Its `subject`
    /// is a trace's number, a thread or a function, and its `detail` the reason that it gives.
    RuntimeWarning in Core = [] {
        kind: Text, node: Option<u32>, count: u64, subject: Text, task: Text, detail: Text,
        source: Text,
    }
    /// A message about the end of a process or of the job, at this `line` of its file.
    ///
    /// `kind` and `author` are the names of a [`NoticeKind`](crate::model::NoticeKind) and an
    /// [`Author`](crate::model::Author), and `words` are the error's own. `stack` has the program's
    /// frames, as a recorded provenance does. Where they have no lines, `frame` is an address such
    /// as `app+0x11c5`, or else a function. `on_worker` says that the thread was one of Realm's. The job used
    /// `used_seconds` of its `limit_seconds`. `is_followed` says that the program printed something
    /// after it, and `output_until` is the file's last line that has the form of the one before.
    EndNotice in Core = [] {
        kind: Text, author: Text, words: Text, signal: Option<u32>, code: Option<u32>,
        rank: Option<u32>, host: Text, task: Text, stack: Text, frame: Text,
        on_worker: bool, used_seconds: Option<u32>, limit_seconds: Option<u32>, line: u64,
        is_followed: bool, output_until: u64,
    }
    /// Samples in a row that found a rank's program on one line. The times are Unix times.
    LineSample in Core = [] { first: Nanos, last: Nanos, rank: u32, source: Text }
    /// A recorder's last look at the job's threads, at the Unix time `time`. It has the `rank` of
    /// the recorder if each rank has one. The job was `age` old, and had made no progress for
    /// `quiet`; the `longest_pause` is the longest such time that it had come out of. `lacks` has
    /// the name of a [`StackLimit`](crate::model::StackLimit) on each line.
    ThreadLook in Core = [] {
        time: Nanos, ended: Time, host: Text, rank: Option<u32>, ranks: u32, has_all_ranks: bool,
        age: Nanos, quiet: Nanos, longest_pause: Nanos, lacks: Text,
    }
    /// A thread at the [`ThreadLook`] in row `look`, which has been `unchanged` for so long. `lines`
    /// has the program's own lines and `stack` all frames, one on a line, the outermost first.
    ThreadState in Core = [] {
        look: u32, pid: u32, thread: Option<u32>, program: Text, rank: Option<u32>, activity: Text,
        unchanged: Nanos, is_programs: bool, cpu_per_mille: Option<u32>, call: Text, task: Text,
        function: Text, lines: Text, stack: Text,
    }
    /// How long a process's threads `ran` and `waited` for a core between two Unix times, and how
    /// long its `cores` were `busy` or `stolen` by a hypervisor.
    CoreSample in Core = [] {
        first: Nanos, last: Nanos, host: Text, pid: u32, cores: Text, ran: Nanos, waited: Nanos,
        busy: Nanos, stolen: Nanos,
    }
    /// Where sampled blocks of the heap were allocated. [`HeapChange`]s refer to it by `place`.
    /// [`HeapPlace`](crate::link::HeapPlace) explains the rest.
    HeapPlace in Core = [] {
        place: u32, stack: Text, function: Text, file: Text, call: Text, library: Text,
        is_in_runtime: bool,
    }
    /// A look at the samples of a process's heap, at a Unix time. It may have counted how much older
    /// memory it has `reused`, in pages of the size `page`.
    HeapLook in Core = [] { host: Text, pid: u32, time: Nanos, reused: Amount, page: Amount }
    /// What a place holds from the [`HeapLook`] in row `look` on, and the standard `error` of that.
    HeapChange in Core = [] { look: u32, place: u32, bytes: Amount, blocks: u64, error: Amount }
    /// One walk through a Python process's variables, at a Unix time.
    VariableSample in Core = [] {
        time: Nanos, host: Text, pid: u32, rank: Option<u32>, is_exit: bool, is_whole: bool,
    }
    /// What a variable kept in one kind of `memory`, at the [`VariableSample`] in row `sample`.
    VariableSize in Core = [] {
        sample: u32, name: Text, function: Text, kind: Text, memory: Text, library: Text,
        bytes: Bytes, arrays: u32, items: Option<u32>, bound: Option<u32>, through: Text,
        graphs: u32, note: Text, unmeasured: Option<u32>,
    }
    /// The bytes of the [`VariableSize`] in row `size` that one line, or its callees, wrote.
    VariableWriter in Core = [] { size: u32, source: Text, bytes: Bytes }
    /// A library's GPU pool at the [`VariableSample`] in row `sample`.
    PoolSize in Core = [] { sample: u32, library: Text, used: Bytes, reserved: Bytes }
    /// A line that uses the variables that have this `note`.
    VariableLine in Core = [] { note: Text, role: Text, source: Text }
    /// A line of Legate's own log.
    FieldEvent in Core = FieldChange {
        record: FieldChange, node: u32, time: Time, tree: u32, field: u32, size: Amount, shape: Text,
    }
    /// A warning about a text log: the name of a diagnostic's code, and its first example.
    ParseWarning as "Remark" in Core = [] { code: Text, count: u64, example: Text }
}
