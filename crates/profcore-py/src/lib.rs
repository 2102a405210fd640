//! Python bindings of `profcore`. They only translate: arguments in, Arrow tables out.

mod errors;
mod job;
mod logs;
mod profile;
mod table;
mod zones;

use pyo3::prelude::*;

#[pymodule]
mod _core {
    use profcore::model::Code;
    use profcore::tables::TABLES;
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::logs::{Logs, dump, read};
    #[pymodule_export]
    use crate::profile::Profile;
    #[pymodule_export]
    use crate::table::Table;
    #[pymodule_export]
    use crate::zones::TimeZone;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// The code of every finding.
    #[pyfunction]
    fn finding_codes() -> Vec<&'static str> {
        profcore::findings::CODES.to_vec()
    }

    /// The name of each table, and what one of its rows is.
    #[pyfunction]
    fn tables() -> Vec<(&'static str, &'static str)> {
        TABLES.iter().map(|entry| (entry.name, entry.doc)).collect()
    }

    /// The code, severity and advice of each diagnostic.
    #[pyfunction]
    fn diagnostic_codes() -> Vec<(&'static str, &'static str, &'static str)> {
        Code::ALL.iter().map(|code| (code.name(), code.severity().name(), code.advice())).collect()
    }
}
