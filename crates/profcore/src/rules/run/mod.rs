//! Rules about the speed of the whole run.

super::rules! {
    debug_build,
    shared_cores,
    trace_not_replayed,
    runtime_warning,
    straggler,
    slow_steps,
    warm_up,
    idle_gpu,
}
