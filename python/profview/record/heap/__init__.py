"""`profview record --heap`: which lines hold the memory that the job gets from `malloc`.

A library in `crates/profcore-py/heap_sampler` is preloaded into each of the job's processes. It
keeps a sample of the live blocks, with their call stacks, in memory that it shares with a helper.
The helper adds the samples up by place, and does all the writing and all the naming of lines.
"""

EVIDENCE, LIBRARY = "samples of the heap", "profview-heap.so"
