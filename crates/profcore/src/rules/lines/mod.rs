//! Rules about one source line. Each says what is wrong with the line, and how much wall time a fix
//! would save. A line that is merely the busiest is no finding.

super::rules! {
    host_work,
    indirect_copies,
    growing_array,
    blocking_read,
    tiny_tasks,
    temporaries,
    serial_task,
}
