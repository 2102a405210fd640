//! What cuPyNumeric's tasks and functions do, by their names. No other file lists any of them.

use crate::link::RunMetadata;

/// What a task does, as far as a rule or an analysis needs to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskKind {
    /// Its result is one value, so it writes no array.
    Scalar,
    /// It builds an index, applies a mask, or stands in for an indirect copy.
    Indexing,
    /// It applies a function to each element. A plain copy is such a task.
    Unary,
    /// It casts an array to another dtype.
    Cast,
}

/// What the task with this id does.
pub fn task_kind(run: &RunMetadata, task: u32) -> Option<TaskKind> {
    // The namespace was `cunumeric` before it was `cupynumeric`.
    Some(match run.task_name(task, None).rsplit("::").next()? {
        "ScalarUnaryRedTask" | "BinaryRedTask" | "DotTask" | "ReadTask" | "ExtractScalar" => {
            TaskKind::Scalar
        }
        "ZipTask"
        | "WrapTask"
        | "AdvancedIndexingTask"
        | "TakeTask"
        | "GatherTask"
        | "ScatterTask"
        | "ZipGatherTask"
        | "ZipScatterTask" => TaskKind::Indexing,
        "UnaryOpTask" => TaskKind::Unary,
        "ConvertTask" => TaskKind::Cast,
        _ => return None,
    })
}

/// Whether a function can copy its inputs into a larger array, or into a slice of one.
pub fn may_extend(function: &str) -> bool {
    const OTHERS: [&str; 6] = ["row_stack", "block", "insert", "resize", "__setitem__", "copyto"];
    JOINS.contains(&function) || OTHERS.contains(&function)
}

/// Whether a function writes into an array that the program already has.
pub fn writes_in_place(function: &str) -> bool {
    const OPERATORS: [&str; 14] = [
        "add", "sub", "mul", "truediv", "div", "floordiv", "mod", "pow", "matmul", "and", "or",
        "xor", "lshift", "rshift",
    ];
    const OTHERS: [&str; 6] = ["__setitem__", "copyto", "fill", "fill_diagonal", "put", "putmask"];
    let operator = function.strip_prefix("__i").and_then(|rest| rest.strip_suffix("__"));
    operator.is_some_and(|name| OPERATORS.contains(&name)) || OTHERS.contains(&function)
}

/// Whether a function's result has only values that its input had.
pub fn only_copies(function: &str) -> bool {
    const COPIES: [&str; 6] = ["copy", "__copy__", "__deepcopy__", "astype", "array", "asarray"];
    const LAYOUTS: [&str; 5] =
        ["ascontiguousarray", "asfortranarray", "reshape", "ravel", "flatten"];
    const REPEATS: [&str; 5] = ["tile", "repeat", "roll", "meshgrid", "broadcast_to"];
    [&JOINS[..], &COPIES, &LAYOUTS, &REPEATS].iter().any(|names| names.contains(&function))
}

const JOINS: [&str; 8] =
    ["concatenate", "append", "stack", "vstack", "hstack", "dstack", "column_stack", "pad"];
