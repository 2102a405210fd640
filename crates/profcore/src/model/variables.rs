//! The words of a recording's samples of variables.

use super::named;

named! {
    /// Where the memory of a variable is.
    VariableMemory {
        /// In Legion's memories, on all ranks together.
        Legate = "legate",
        /// On the process's GPUs, outside Legion.
        Gpu = "gpu",
        /// In the process's own memory.
        Host = "host",
    }
}

named! {
    /// What lies between a variable and most of its arrays, if that is easily overlooked.
    Through {
        /// A slice, which keeps its whole array alive.
        View = "view",
        /// A function, which keeps the variables that it uses.
        Closure = "closure",
        /// An exception, which keeps the variables of all frames that it has passed.
        Traceback = "traceback",
        /// A tensor that keeps its autograd graph.
        Graph = "graph",
    }
}

named! {
    /// What a line of the program does with a variable.
    VariableUse {
        /// It adds to it.
        Fill = "fill",
        /// It is the one line that sets it, and none is known to add to it.
        Make = "make",
        /// It reads all of it.
        Read = "read",
        /// It takes items out.
        Trim = "trim",
        /// It takes items out or overwrites them, so that only so many are left.
        Bound = "bound",
        /// No line needs more of it than its size or one item.
        Unread = "unread",
    }
}
