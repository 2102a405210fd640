//! Rules about memory, the gravest first.

mod growth_advice;
mod growth_findings;
mod out_of_memory_advice;
mod variable_findings;

super::rules! {
    out_of_memory,
    leak,
    growth,
    cache,
}
