//! Samples of a host's memory: `ps`, `top`, `/proc/PID/status`, `free` and `mprof`.

pub mod free;
pub mod mprof;
pub mod proc_status;
pub mod ps;
pub mod ps_header;
mod ps_headerless;
