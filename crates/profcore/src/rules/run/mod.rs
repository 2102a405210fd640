//! Rules about the speed of the whole run.

super::rules! {
    debug_build,
    straggler,
    warm_up,
    runtime_bound,
    idle_gpu,
}
