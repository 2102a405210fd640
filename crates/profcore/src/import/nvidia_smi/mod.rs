//! The output of `nvidia-smi`: its CSV, its boxed table, and `dmon` and `pmon`.

pub mod csv;
mod headerless;
pub mod monitor;
pub mod row;
pub mod table;
