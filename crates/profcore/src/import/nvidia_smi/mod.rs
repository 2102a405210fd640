//! The output of `nvidia-smi`: its CSV and its boxed table. [`super::table`] reads `dmon` and `pmon`.

pub mod csv;
mod headerless;
pub mod row;
pub mod table;
