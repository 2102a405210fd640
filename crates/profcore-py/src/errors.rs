//! Turns the core's errors into the package's exceptions.

use profcore::model::Error;
use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError};
use pyo3::{PyErr, import_exception};

import_exception!(profview.errors, MixedRunsError);
import_exception!(profview.errors, NothingReadableError);
import_exception!(profview.errors, OutputError);
import_exception!(profview.errors, TooLargeError);
import_exception!(profview.errors, UsageError);

pub fn to_python(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::NothingReadable(_) => NothingReadableError::new_err(message),
        Error::MixedRuns { .. } => MixedRunsError::new_err(message),
        Error::BadSelection(_) => UsageError::new_err(message),
        Error::TooLarge(_) | Error::PathTooLarge => TooLargeError::new_err(message),
        Error::Cancelled => PyKeyboardInterrupt::new_err(message),
        Error::Lost(cause) => {
            cause.downcast().map_or(OutputError::new_err(message), |error| *error)
        }
        Error::Io(error) => error.into(),
        Error::Arrow(_) => PyRuntimeError::new_err(message),
    }
}
