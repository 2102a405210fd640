//! Rules about memory, the gravest first.

mod growth_findings;

super::rules! {
    out_of_memory,
    leak,
    growth,
    cache,
}
