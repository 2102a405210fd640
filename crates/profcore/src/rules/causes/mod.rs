//! The causes of lost time, in the order in which they claim it.
//!
//! Each is a rule that takes, from the time that is still unclaimed, what its fix would save. So a
//! moment has one cause, and this order settles which. A fix that removes a launch comes before one
//! that makes it cheaper, and a particular cause comes before a general one. What is left at the end
//! is the program's work: a line that is merely the busiest is no finding.
//!
//! A rule's `claim` takes the time of Legate's launches, and its `judge` takes the idle time of a
//! plain Legion program's processors.

pub(super) use too_small::numpy_advice;

super::rules! {
    // The program's own thread holds the machine up.
    host_work,
    data_movement,
    slow_mapper,
    // The launch need not be made at all.
    unused_result,
    repeated_work,
    growing_array,
    indirect_copies,
    blocking_read,
    // Its arrays are too small for what it costs to launch it.
    too_small,
    tiny_tasks,
    // It could do the same work in less time.
    serialized,
    imbalance,
    serial_task,
    slow_operation,
    temporaries,
    // The overhead that is left has no one line.
    runtime_bound,
}
