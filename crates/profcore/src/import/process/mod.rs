//! Samples of a host's memory: `ps`, `top`, `/proc/PID/status` and `free`.

pub mod free;
pub mod proc_status;
pub mod ps;
mod ps_header;
mod ps_headerless;
