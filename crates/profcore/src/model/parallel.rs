//! Independent statements that may run on different threads.

/// Evaluates some `let` statements in parallel. None of them can use another's value.
macro_rules! in_parallel {
    ($(let $name:ident = $value:expr;)+) => {
        let in_parallel!(@names $($name)+) = in_parallel!(@join $($value;)+);
    };
    (@names $last:ident) => { $last };
    (@names $first:ident $($rest:ident)+) => { ($first, in_parallel!(@names $($rest)+)) };
    (@join $last:expr;) => { $last };
    (@join $first:expr; $($rest:expr;)+) => {
        rayon::join(|| $first, || in_parallel!(@join $($rest;)+))
    };
}

pub(crate) use in_parallel;
