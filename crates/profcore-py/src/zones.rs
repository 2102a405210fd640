//! Time zones, by the names that users give them.

use profcore::import::text::Zone;
use profcore::model::Nanos;
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::errors::to_python;

/// The zone called "Europe/Berlin", "UTC" or "+02:00". None is this machine's.
#[pyclass(frozen, module = "profview._core")]
pub struct TimeZone(pub Zone);

#[pymethods]
impl TimeZone {
    #[new]
    fn new(name: Option<&Bound<'_, PyString>>) -> PyResult<Self> {
        let Some(name) = name else { return Ok(Self(Zone::system())) };
        let Some(zone) = Zone::named(&name.to_string_lossy()) else {
            let message =
                format!("{} is not a time zone; write Europe/Berlin, UTC or +02:00", name.repr()?);
            return Err(to_python(profcore::model::Error::BadSelection(message)));
        };
        Ok(Self(zone))
    }

    /// How far the zone was ahead of UTC at a moment, or is now, as the name of a zone.
    fn offset_name(&self, unix_ns: Option<i64>) -> String {
        self.0.offset_name(unix_ns.map(Nanos))
    }
}
