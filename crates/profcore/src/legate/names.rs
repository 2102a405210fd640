//! What cuPyNumeric's tasks and functions do, by their names. No other file lists any of them.

use crate::link::RunMetadata;

/// What a task does, as far as a rule or an analysis needs to know. A task of any of these kinds
/// has no effect but its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskKind {
    /// Its result is one value, so it writes no array.
    Scalar,
    /// It applies a function to each element. A plain copy is such a task.
    Unary,
    /// It applies a function to each pair of elements.
    Binary,
    /// It casts an array to another dtype.
    Cast,
    /// It makes a range of numbers.
    Range,
    /// It reduces an array along an axis.
    AxisReduction,
    /// Any other task that passes over its arrays once.
    Linear,
    /// It takes more than one pass, as a sort or a product of matrices does.
    Costly,
    /// It selects the elements that a mask marks, or their positions.
    Mask,
    /// It lists the positions that a mask marks.
    Nonzero,
    /// It joins index arrays into the positions that an indirect copy needs.
    Zip,
    /// It reads or writes through an index array itself, with no indirect copy.
    Gather,
}

impl TaskKind {
    /// Whether it is a part of advanced indexing.
    pub fn is_indexing(self) -> bool {
        matches!(self, Self::Mask | Self::Zip | Self::Gather)
    }

    /// Whether each element of its result needs only the same element of its inputs.
    pub fn is_elementwise(self) -> bool {
        matches!(self, Self::Unary | Self::Binary | Self::Cast)
    }
}

/// What the task with this id does. Random numbers, input and output, and the program's own tasks
/// have no kind.
pub fn task_kind(run: &RunMetadata, task: u32) -> Option<TaskKind> {
    let name = run.task_name(task, None);
    // The namespace was `cunumeric` before it was `cupynumeric`.
    let (namespace, name) = name.rsplit_once("::")?;
    if !matches!(namespace.split("::").next()?, "cupynumeric" | "cunumeric" | "legate") {
        return None;
    }
    Some(match name.strip_suffix("Task").unwrap_or(name) {
        "ScalarUnaryRed" | "BinaryRed" | "Dot" | "Read" | "ExtractScalar" => TaskKind::Scalar,
        "UnaryOp" => TaskKind::Unary,
        "BinaryOp" => TaskKind::Binary,
        "Convert" => TaskKind::Cast,
        "Arange" => TaskKind::Range,
        "UnaryRed" => TaskKind::AxisReduction,
        "Where" | "Putmask" | "Write" | "Fill" | "Eye" | "Diag" | "Trilu" | "Tile" | "Repeat"
        | "Flip" | "Pad" | "Transpose" | "Choose" | "Select" | "MGrid" | "MatVecMul"
        | "Bincount" | "ScanLocal" | "ScanGlobal" => TaskKind::Linear,
        "MatMul" | "Contract" | "Convolve" | "FFT" | "Sort" | "SearchSorted" | "Histogram"
        | "Solve" => TaskKind::Costly,
        "AdvancedIndexing" => TaskKind::Mask,
        "Nonzero" => TaskKind::Nonzero,
        "Zip" | "Wrap" => TaskKind::Zip,
        "Take" | "Gather" | "Scatter" | "ZipGather" | "ZipScatter" => TaskKind::Gather,
        _ => return None,
    })
}

/// What a function that the program calls does, as far as a rule needs to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionKind {
    /// An addition, a subtraction or a multiplication, which only the speed of memory limits.
    Plain,
    /// Any other operator, or its function.
    Operator,
    Power,
    /// A function such as `sin`, which takes many times as long as an addition.
    Transcendental,
    GetItem,
    SetItem,
    /// A sum or a mean.
    Sum,
    /// It gives a value or an array to Python.
    Read,
    Copy,
    Cast,
    /// It gives the same elements in another shape or order of memory.
    Reshape,
    /// It repeats an array, as broadcasting would without a copy.
    Repeat,
    Roll,
    /// It copies its inputs into a larger array.
    Join,
}

impl FunctionKind {
    pub fn is_arithmetic(self) -> bool {
        matches!(self, Self::Plain | Self::Operator | Self::Power)
    }
}

/// What a function does, by the last word of its name.
pub fn function_kind(name: &str) -> Option<FunctionKind> {
    Some(match name.trim_matches('_') {
        "add" | "radd" | "iadd" | "sub" | "rsub" | "isub" | "subtract" | "mul" | "rmul"
        | "imul" | "multiply" => FunctionKind::Plain,
        "truediv" | "rtruediv" | "itruediv" | "divide" | "true_divide" | "maximum" | "minimum" => {
            FunctionKind::Operator
        }
        "pow" | "ipow" | "rpow" | "power" | "float_power" => FunctionKind::Power,
        "sin" | "cos" | "tan" | "arcsin" | "arccos" | "arctan" | "arctan2" | "sinh" | "cosh"
        | "tanh" | "exp" | "expm1" | "exp2" | "log" | "log1p" | "log2" | "log10" | "hypot"
        | "mod" | "remainder" | "floordiv" | "floor_divide" => FunctionKind::Transcendental,
        "getitem" => FunctionKind::GetItem,
        "setitem" | "copyto" => FunctionKind::SetItem,
        "sum" | "mean" => FunctionKind::Sum,
        "item" | "tolist" | "tobytes" | "str" | "repr" | "format" | "bool" | "float" | "int"
        | "index" | "complex" | "contains" => FunctionKind::Read,
        "copy" | "deepcopy" | "array" => FunctionKind::Copy,
        "astype" => FunctionKind::Cast,
        "reshape" | "ravel" | "flatten" => FunctionKind::Reshape,
        "tile" | "repeat" | "meshgrid" => FunctionKind::Repeat,
        "roll" => FunctionKind::Roll,
        "concatenate" | "append" | "stack" | "vstack" | "hstack" | "dstack" | "column_stack"
        | "row_stack" | "pad" | "block" | "insert" | "resize" => FunctionKind::Join,
        _ => return None,
    })
}

/// A function as a program writes it: `*` for `__rmul__`, and `float` for `__float__`.
pub fn as_written(function: &str) -> &str {
    let Some(method) = function.strip_prefix("__").and_then(|it| it.strip_suffix("__")) else {
        return function;
    };
    match method {
        "add" | "radd" => "+",
        "sub" | "rsub" | "neg" => "-",
        "mul" | "rmul" => "*",
        "truediv" | "rtruediv" => "/",
        "floordiv" | "rfloordiv" => "//",
        "mod" | "rmod" => "%",
        "pow" | "rpow" => "**",
        "matmul" | "rmatmul" => "@",
        "and" | "rand" => "&",
        "or" | "ror" => "|",
        "xor" | "rxor" => "^",
        "invert" => "~",
        "iadd" => "+=",
        "isub" => "-=",
        "imul" => "*=",
        "itruediv" => "/=",
        "ipow" => "**=",
        "eq" => "==",
        "ne" => "!=",
        "lt" => "<",
        "le" => "<=",
        "gt" => ">",
        "ge" => ">=",
        "getitem" => "a[i]",
        "setitem" => "a[i] = x",
        "abs" | "bool" | "complex" | "float" | "int" | "str" | "copy" => method,
        _ => function,
    }
}

/// Whether the program's thread makes this call of the runtime when it reads a scalar result.
/// Legate asks which memory to map the value into, even if it does not have to wait for it.
pub fn is_scalar_read(runtime_call: &str) -> bool {
    runtime_call == "Runtime::get_executing_processor"
}

/// Whether a function can copy its inputs into a larger array, or into a slice of one.
pub fn may_extend(function: &str) -> bool {
    matches!(function_kind(function), Some(FunctionKind::Join | FunctionKind::SetItem))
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
