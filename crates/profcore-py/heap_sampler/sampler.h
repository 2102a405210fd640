/* The library that `profview record --heap` preloads into each process of a job.
 *
 * It passes every call on to the job's own allocator, and notes the call stacks of a sample of the
 * blocks that are alive. They lie in shared memory, which the recorder reads from outside, so the
 * job stores no file, starts no thread and keeps no descriptor, and SIGKILL loses nothing.
 *
 * All of it runs inside `malloc`. It must not allocate, print, change `errno`, be a point of
 * cancellation, or hold its lock while it calls anything that may take another. */

#pragma once

#define _GNU_SOURCE
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define EXPORTED __attribute__((visibility("default")))
/* Any other model of thread-local storage may allocate on first use. */
#define PER_THREAD __thread __attribute__((tls_model("initial-exec")))
#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_ACQUIRE)
#define STORE(variable, value) __atomic_store_n(&(variable), (value), __ATOMIC_RELEASE)

enum { SLOTS = 1 << 14, NATIVE_FRAMES = 64, PYTHON_FRAMES = 32, NAME_BYTES = 1 << 20 };

/* The innermost frames first. Both lists end at their first 0. */
struct stack {
    uint64_t native[NATIVE_FRAMES];
    /* Where the function's names are in `names`, times 2^32, plus the line. */
    uint64_t python[PYTHON_FRAMES];
};

/* Where the process's Python keeps things. _profview_hook/heap_layout.py explains each field. */
struct python_layout {
    uint64_t hops, hop[2], code, caller, position, position_scale, code_bytes;
    uint64_t file, function, first_line, ascii_header, text_header;
};

/* The shared memory, which python/profview/record/heap/table.py reads. */
struct table {
    /* No slot from this one on has ever been used. */
    uint64_t used_slots;
    /* The recorder fills in `python`, and then sets this. */
    uint64_t has_python;
    struct python_layout python;
    /* The most older memory that was used again since the recorder set this to 0, and in what pages. */
    uint64_t reused, page_bytes;
    struct {
        /* A hash of the slot's stack. It is 0 while that is being written. */
        uint64_t stack_id;
        /* The block's own size, and the bytes that it stands for, which are 0 once it is freed. */
        uint64_t size, weight;
    } samples[SLOTS];
    struct stack stacks[SLOTS];
    unsigned char names[NAME_BYTES];
};

static inline uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15u;
    return hash ^ hash >> 29;
}

static inline uint64_t nanoseconds(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* A sample that has been taken out of the table. */
struct removed {
    uint64_t weight;
    /* How often the marks of pages had been cleared when it was allocated. */
    uint32_t clears;
    struct stack stack;
};

/* table.c */
void table_set_recorder(const char *socket_name);
struct table *table_open(void);
void table_leave_to_parent(void);
unsigned table_live_samples(void);
uint64_t table_live_bytes(void);
void table_add(const void *block, uint64_t size, uint64_t weight, const struct stack *stack);
bool table_remove(const void *block, struct removed *removed);

enum { BUCKET_BITS = 15 };
/* The first slot of the blocks whose addresses have this hash, plus 1. */
extern uint16_t table_buckets[1 << BUCKET_BITS] __attribute__((visibility("hidden")));

static inline uint16_t *table_bucket(const void *block) {
    return &table_buckets[(uintptr_t)block * 0x9E3779B97F4A7C15u >> (64 - BUCKET_BITS)];
}

/* page_use.c */
void page_use_start(void);
uint32_t page_use_clears(void);
void page_use_after_sample(void);
void page_use_before_free(const struct removed *block);

/* native_stack.c */
void native_stack_start(void);
bool native_stack(uint64_t frames[NATIVE_FRAMES], uintptr_t caller);

/* python_stack.c */
void python_stack_start(void);
void python_stack_leave_to_parent(void);
void python_stack(uint64_t frames[PYTHON_FRAMES], struct table *table);
