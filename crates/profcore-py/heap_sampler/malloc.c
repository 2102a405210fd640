/* Stands in front of the allocator's functions, and chooses which blocks to sample.
 *
 * A call stack costs as much as 500 small allocations, so few blocks can have one. Each thread
 * counts down the bytes that it allocates, and samples the block in which the count runs out. That
 * block stands for all the bytes of the gap. A block as large as a gap always stands for itself.
 * The gap doubles with every 1,024 live samples, so the table never fills.
 *
 * A loop that makes large temporaries would still pay for a stack on each. So busy callers are
 * thinned: of a caller with 10 times its quota, 1 block in 10 is kept, with 10 times the weight.
 * Callers are told apart without a stack, by return address, stack pointer and size. A line that
 * leaks slowly beside a busy one therefore keeps all its samples. The quota falls while sampling
 * takes over 1% of a core. Every estimate stays unbiased. */

#include "sampler.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_GAP = 64 << 10, SAMPLES_PER_DOUBLING = 1024, CALLERS = 1024, MAX_QUOTA = 64 };
/* Quotas are for a period of about a quarter of a second. */
enum { PERIOD_BITS = 28, BUDGET_NS = (1 << PERIOD_BITS) / 100 };

static struct {
    void *(*malloc)(size_t), *(*calloc)(size_t, size_t), *(*realloc)(void *, size_t);
    void *(*aligned_alloc)(size_t, size_t), *(*memalign)(size_t, size_t), *(*valloc)(size_t);
    int (*posix_memalign)(void **, size_t, size_t);
    void (*free)(void *);
} next;

static PER_THREAD struct {
    /* The bytes until the next sample, and the longest that this gap could have been. */
    int64_t left, gap;
    uint64_t random;
    bool is_sampling, is_looking_up;
} thread;

static bool is_started;

/* Threads share these without a lock. A lost count changes a weight and its chance alike. */
static struct { uint32_t period, count, count_before; } callers[CALLERS];
static uint32_t budget_period, quota = MAX_QUOTA;
static uint64_t spent_ns;

static uint64_t random_below(uint64_t limit) {
    thread.random += 0x9E3779B97F4A7C15u;
    return mix(mix(thread.random, 0), 0) % limit;
}

/* The bytes that a block stands for, now that the count has run out in it. It may be none. */
static uint64_t weight_of(int64_t size) {
    if (!thread.gap) {
        thread.random = mix(nanoseconds(CLOCK_MONOTONIC), (uintptr_t)&thread);
        thread.gap = FIRST_GAP;
        thread.left = (int64_t)random_below(FIRST_GAP / 4 * 3) + 1 - size;
    }
    int64_t gap = (int64_t)FIRST_GAP << table_live_samples() / SAMPLES_PER_DOUBLING;
    if (size >= thread.gap && size >= gap) {
        thread.left += size;
        return (uint64_t)size;
    }
    uint64_t weight = 0;
    while (thread.left <= 0) {
        /* A gap of fixed length could fall on the same line in each turn of a loop. */
        weight += (uint64_t)gap / 4 * 3;
        thread.left += gap / 2 + (int64_t)random_below((uint64_t)gap / 2);
        thread.gap = gap;
    }
    return weight;
}

/* Of how many of this caller's samples one is kept. */
static uint32_t stride_of(uint64_t caller_id) {
    uint32_t period = (uint32_t)(nanoseconds(CLOCK_MONOTONIC_COARSE) >> PERIOD_BITS);
    uint32_t allowed = LOAD(quota);
    if (LOAD(budget_period) != period) {
        STORE(budget_period, period);
        uint64_t spent = __atomic_exchange_n(&spent_ns, 0, __ATOMIC_RELAXED);
        if (spent > BUDGET_NS && allowed > 1) STORE(quota, allowed / 2);
        if (spent < BUDGET_NS / 2 && allowed < MAX_QUOTA) STORE(quota, allowed * 2);
    }
    __auto_type caller = &callers[caller_id % CALLERS];
    uint32_t age = period - LOAD(caller->period), count = LOAD(caller->count);
    if (age) {
        STORE(caller->period, period);
        STORE(caller->count_before, age == 1 ? count : 0);
        count = 0;
    }
    STORE(caller->count, count + 1);
    uint32_t before = LOAD(caller->count_before);
    return 1 + (count > before ? count : before) / allowed;
}

static __attribute__((noinline)) void sample(void *block, size_t size, uintptr_t caller) {
    if (thread.is_sampling || !LOAD(is_started)) {
        thread.left += (int64_t)size;
        return;
    }
    thread.is_sampling = true;
    int error = errno;
    uint64_t weight = weight_of((int64_t)size), size_class = (uint64_t)__builtin_clzll(size | 1);
    uint32_t stride = stride_of(mix(mix(mix(0, caller), (uintptr_t)&error), size_class));
    if (weight && !random_below(stride)) {
        uint64_t began = nanoseconds(CLOCK_THREAD_CPUTIME_ID);
        struct table *table = table_open();
        struct stack stack = {{0}, {0}};
        if (table && native_stack(stack.native, caller)) {
            python_stack(stack.python, table);
            table_add(block, size, weight * stride, &stack);
        }
        __atomic_add_fetch(&spent_ns, nanoseconds(CLOCK_THREAD_CPUTIME_ID) - began, __ATOMIC_RELAXED);
        page_use_after_sample();
    }
    errno = error;
    thread.is_sampling = false;
}

static inline void *counted(void *block, size_t size, void *caller) {
    if (block && __builtin_expect((thread.left -= (int64_t)size) <= 0, 0))
        sample(block, size, (uintptr_t)caller);
    return block;
}

/* Whether the block was a sample. This comes before it is freed, while its address is still ours. */
static bool uncounted(void *block, struct removed *removed) {
    if (!block || thread.is_sampling) return false;
    thread.is_sampling = true;
    bool was_sampled = table_remove(block, removed);
    thread.is_sampling = false;
    return was_sampled;
}

/* Before glibc 2.34, `dlsym` itself calls `calloc`, and does without if that fails. */
static __attribute__((noinline)) bool look_up_next(void) {
    if (thread.is_looking_up) return false;
    thread.is_looking_up = true;
    next.malloc = dlsym(RTLD_NEXT, "malloc");
    next.calloc = dlsym(RTLD_NEXT, "calloc");
    next.realloc = dlsym(RTLD_NEXT, "realloc");
    next.aligned_alloc = dlsym(RTLD_NEXT, "aligned_alloc");
    next.memalign = dlsym(RTLD_NEXT, "memalign");
    next.valloc = dlsym(RTLD_NEXT, "valloc");
    next.posix_memalign = dlsym(RTLD_NEXT, "posix_memalign");
    STORE(next.free, dlsym(RTLD_NEXT, "free"));
    thread.is_looking_up = false;
    return true;
}

#define HAS_NEXT (__builtin_expect(LOAD(next.free) != NULL, 1) || look_up_next())
#define CALLER __builtin_return_address(0)

EXPORTED void *malloc(size_t size) {
    return HAS_NEXT ? counted(next.malloc(size), size, CALLER) : NULL;
}

EXPORTED void *calloc(size_t count, size_t size) {
    return HAS_NEXT ? counted(next.calloc(count, size), count * size, CALLER) : NULL;
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size) {
    return HAS_NEXT ? counted(next.aligned_alloc(alignment, size), size, CALLER) : NULL;
}

EXPORTED void *memalign(size_t alignment, size_t size) {
    return HAS_NEXT ? counted(next.memalign(alignment, size), size, CALLER) : NULL;
}

EXPORTED void *valloc(size_t size) {
    return HAS_NEXT ? counted(next.valloc(size), size, CALLER) : NULL;
}

EXPORTED int posix_memalign(void **block, size_t alignment, size_t size) {
    int error = HAS_NEXT ? next.posix_memalign(block, alignment, size) : ENOMEM;
    if (!error) counted(*block, size, CALLER);
    return error;
}

/* A large block that one line resizes again and again keeps its sample, and stands for itself. */
static __attribute__((noinline)) void *realloc_perhaps_sampled(void *old, size_t size, void *caller) {
    struct removed removed;
    bool stays = uncounted(old, &removed) && removed.stack.native[0] == (uintptr_t)caller;
    void *block = next.realloc(old, size);
    if (!block || !stays || size < FIRST_GAP) return counted(block, size, caller);
    thread.is_sampling = true;
    table_add(block, size, size, &removed.stack);
    page_use_after_sample();
    thread.is_sampling = false;
    return block;
}

EXPORTED void *realloc(void *old, size_t size) {
    if (!HAS_NEXT) return NULL;
    if (LOAD(*table_bucket(old))) return realloc_perhaps_sampled(old, size, CALLER);
    return counted(next.realloc(old, size), size, CALLER);
}

static __attribute__((noinline)) void before_perhaps_sampled_free(void *block) {
    struct removed removed;
    if (uncounted(block, &removed)) page_use_before_free(&removed);
}

EXPORTED void free(void *block) {
    if (__builtin_expect(LOAD(*table_bucket(block)), 0)) before_perhaps_sampled_free(block);
    if (HAS_NEXT) next.free(block);
}

/* AddressSanitizer would refuse to start after a preloaded library. */
EXPORTED const char *__asan_default_options(void) {
    return "verify_asan_link_order=0";
}

/* The blocks that a child inherits stay its parent's. */
static void start_in_child(void) {
    table_leave_to_parent();
    python_stack_leave_to_parent();
    page_use_start();
    thread.left = thread.gap = 0;
}

static __attribute__((constructor)) void start(void) {
    const char *socket_name = getenv("PROFVIEW_HEAP_SOCKET");
    if (!socket_name) return;
    int error = errno;
    table_set_recorder(socket_name);
    native_stack_start();
    python_stack_start();
    page_use_start();
    STORE(is_started, !pthread_atfork(NULL, NULL, start_in_child));
    errno = error;
}
