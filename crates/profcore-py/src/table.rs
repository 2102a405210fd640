//! Hands a table to Python: to polars as an Arrow stream without a copy, or else as plain lists.

use std::collections::HashMap;

use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::types::{Float64Type, Int64Type, UInt64Type};
use arrow_array::{Array, RecordBatch, RecordBatchIterator};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use profcore::table::DOC;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyList, PyString};

/// An Arrow table, in one or more batches.
#[pyclass(frozen, module = "profview._core")]
pub struct Table(pub Vec<RecordBatch>);

impl From<RecordBatch> for Table {
    fn from(batch: RecordBatch) -> Self {
        Self(vec![batch])
    }
}

fn value<'py>(py: Python<'py>, array: &dyn Array, row: usize) -> PyResult<Bound<'py, PyAny>> {
    match array.data_type() {
        _ if array.is_null(row) => py.None().into_bound_py_any(py),
        DataType::Int64 => array.as_primitive::<Int64Type>().value(row).into_bound_py_any(py),
        DataType::UInt64 => array.as_primitive::<UInt64Type>().value(row).into_bound_py_any(py),
        DataType::Float64 => array.as_primitive::<Float64Type>().value(row).into_bound_py_any(py),
        DataType::Boolean => array.as_boolean().value(row).into_bound_py_any(py),
        DataType::Utf8View => array.as_string_view().value(row).into_bound_py_any(py),
        _ => {
            let texts = array.as_list::<i32>().value(row);
            texts.as_string::<i32>().iter().collect::<Vec<_>>().into_bound_py_any(py)
        }
    }
}

/// A cell as a number to sort by. A null or a text is the smallest.
fn sort_key(array: &dyn Array, row: usize) -> f64 {
    match array.data_type() {
        _ if array.is_null(row) => f64::MIN,
        DataType::Int64 => array.as_primitive::<Int64Type>().value(row) as f64,
        DataType::Float64 => array.as_primitive::<Float64Type>().value(row),
        _ => f64::MIN,
    }
}

impl Table {
    fn schema(&self) -> SchemaRef {
        self.0.first().map_or_else(|| Schema::empty().into(), RecordBatch::schema)
    }

    fn position(&self, name: &str) -> PyResult<usize> {
        self.schema().index_of(name).map_err(|_| PyKeyError::new_err(name.to_owned()))
    }

    /// Each row, as its batch and its number there.
    fn all_rows(&self) -> impl Iterator<Item = (&RecordBatch, usize)> {
        self.0.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| (batch, row)))
    }
}

#[pymethods]
impl Table {
    fn __len__(&self) -> usize {
        self.0.iter().map(RecordBatch::num_rows).sum()
    }

    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The protocol lets a producer ignore the request.
        drop(requested_schema);
        let batches = RecordBatchIterator::new(self.0.clone().into_iter().map(Ok), self.schema());
        let stream = FFI_ArrowArrayStream::new(Box::new(batches));
        PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
    }

    /// Each column's name and meaning.
    fn docs(&self) -> Vec<(String, String)> {
        let doc = |field: &Field| field.metadata().get(DOC).cloned().unwrap_or_default();
        self.schema().fields().iter().map(|field| (field.name().clone(), doc(field))).collect()
    }

    /// One column as a list.
    fn column<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyList>> {
        let at = self.position(name)?;
        let values = self.all_rows().map(|(batch, row)| value(py, batch.column(at), row));
        PyList::new(py, values.collect::<PyResult<Vec<_>>>()?)
    }

    /// The rows as dicts: all of them, or the `limit` that are `largest` in some numeric column.
    /// With `having`, only those count that have these texts in these columns.
    #[pyo3(signature = (*, largest=None, limit=None, having=HashMap::new()))]
    fn rows<'py>(
        &self,
        py: Python<'py>,
        largest: Option<&str>,
        limit: Option<usize>,
        having: HashMap<String, String>,
    ) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let mut rows: Vec<_> = self.all_rows().collect();
        for (name, wanted) in having {
            let at = self.position(&name)?;
            rows.retain(|&(batch, row)| {
                let texts = batch.column(at).as_string_view_opt();
                texts.is_some_and(|texts| texts.is_valid(row) && texts.value(row) == wanted)
            });
        }
        if let Some(at) = largest.map(|name| self.position(name)).transpose()? {
            let size = |&(batch, row): &(&RecordBatch, usize)| sort_key(batch.column(at), row);
            rows.sort_by(|a, b| size(b).total_cmp(&size(a)));
        }
        let schema = self.schema();
        let names = Vec::from_iter(schema.fields().iter().map(|it| PyString::new(py, it.name())));
        let dict = |(batch, row): (&RecordBatch, usize)| {
            let dict = PyDict::new(py);
            for (name, array) in names.iter().zip(batch.columns()) {
                dict.set_item(name, value(py, array.as_ref(), row)?)?;
            }
            Ok(dict)
        };
        rows.into_iter().take(limit.unwrap_or(usize::MAX)).map(dict).collect()
    }
}
