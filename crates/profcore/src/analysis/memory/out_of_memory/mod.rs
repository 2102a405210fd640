//! Explains a job that ran out of memory.
//!
//! [`cause`] says why each allocation failed, and [`incidents()`] joins the failures that are one
//! event. For each of those, [`holders`] says who filled the memory, [`samples`] says what other
//! logs show of it, and [`remedy`] picks what to change. The rule `out_of_memory` puts that into
//! words.

mod cause;
mod holders;
mod incidents;
mod remedy;
mod samples;
mod tables;

pub use cause::{Cause, Diagnosis, diagnose};
pub use holders::Holder;
pub use incidents::{Incident, incidents};
pub use remedy::{Remedy, others_hold_most};
pub use tables::{FAILURE_BLOCKS, FAILURE_HOLDERS, FAILURES};

use crate::model::{Bytes, Percent, parameters};

parameters! {
    /// Alignment wastes some bytes, so a memory counts as full if the free bytes exceed the request
    /// by less than this share of its capacity.
    alignment: Percent = Percent(1),
    /// A memory with this share in use is simply full. Its last bytes are always in pieces, and
    /// joining them would put the failure off by a step at most.
    full_share: Percent = Percent(96),
    /// Holes are not what is wrong with a memory that has less than this share in use.
    nearly_empty_share: Percent = Percent(10),
    /// If XLA's buffers for one line are this share of the request, that line gets
    /// `shrink_request`.
    min_buffer_share: Percent = Percent(50),
    /// A request of this size is too large for any GPU and nearly any host. Outside Legion it gets
    /// `shrink_request` even if the capacity is unknown.
    huge_request: Bytes = Bytes::mib(1 << 20),
    /// CuPy gives no capacity, so there a request of this size or more gets `shrink_request` if the
    /// pool was nearly empty. A smaller one would fit on any GPU.
    min_cupy_request: Bytes = Bytes::mib(1024),
    /// CuPy's pool was nearly empty if it held less than this share of the request.
    max_cupy_pool: Percent = Percent(10),
    /// A line with this many arrays keeps them in some container. Fewer may be its operands.
    many_arrays: u64 = 5,
    /// Holders within this share of the largest count as equal, and the one with the most arrays
    /// comes first, since it is the likeliest to be growing.
    holder_tolerance: Percent = Percent(10),
    /// `release` helps only if lines with many arrays hold this share of the bytes in use. Unless
    /// the cause is `capacity`, they must hold this share of the capacity, where that is known.
    min_release_share: Percent = Percent(50),
    /// They may fall short by this share of the bytes in use, so that an even split still counts.
    release_tolerance: Percent = Percent(5),
    /// A second line with many arrays is named if it holds this share of the listed bytes, since
    /// the first may then be only a part of the problem.
    min_second_holder: Percent = Percent(20),
    /// A leak must be this share of the samples' peak to get `release`. A small leak beside a large
    /// working set is not why the job died.
    min_leak_share: Percent = Percent(25),
    /// A sampled GPU was full if its peak and the request come within this share of its capacity,
    /// since samples miss the last moment. A leak on a GPU with room is ignored if another was
    /// full.
    full_gpu_tolerance: Percent = Percent(5),
    /// Fewer samples could hide a leak, so they do not show that there was none.
    min_samples: usize = 12,
    /// If PyTorch's tensors or Julia's pool are less than this share of what the GPU had in use, the advice is to
    /// look for the other holder, since smaller batches would free little.
    min_pytorch_share: Percent = Percent(50),
    /// With no other evidence, a request of this share of the capacity gets `enlarge_memory`. A
    /// smaller one fails only in a memory that something unknown has filled.
    large_request: Percent = Percent(10),
    /// This size takes the place of that share where Legion's message gives no capacity.
    large_legion_request: Bytes = Bytes::mib(1),
}
