/* Measures how much of its older memory a growing process uses again.
 *
 * A leak and a history both pile up, but only a history is read later. The processor marks each page
 * that is used. So while the heap grows, the marks are cleared now and then, and counted before they
 * are cleared again. Under a leak the count stays level, at what one step uses.
 *
 * Results are often read once, in the last moments before they are freed or the process exits. No
 * look from outside would catch that, so the marks are also counted at those two moments. */

#include "sampler.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The marks are cleared once the heap has grown so much, and the process is a quarter older. */
enum { MIN_GROWTH = 4 << 20, CLEAR_SHARE = 4 };
/* Frees start a count at most once in this share of its life, and all takes at most 1% of that. */
enum { COUNT_SHARE = 16, BUDGET_SHARE = 100 };
/* The kernel walks the pages of about so many bytes in a nanosecond. */
enum { WALKED_BYTES = 100, HUGE_PAGE = 2 << 20 };

static struct {
    uint64_t began_ns, spent_ns, clear_due_ns, count_due_ns;
    /* The sampled bytes and the resident size, when the marks were last cleared. */
    uint64_t live, resident;
    uint32_t clears;
    bool is_busy;
} state;

/* Reads or writes a file of /proc. `syscall` is no point of cancellation. */
static long transfer(const char *path, int mode, char *text, size_t size) {
    long file = syscall(SYS_openat, AT_FDCWD, path, mode | O_CLOEXEC);
    if (file < 0) return -1;
    long done = syscall(mode == O_RDONLY ? SYS_read : SYS_write, file, text, size);
    syscall(SYS_close, file);
    return done;
}

static uint64_t size_after(const char *text, const char *name) {
    const char *found = strstr(text, name);
    return found ? (uint64_t)strtol(found + strlen(name), NULL, 10) << 10 : 0;
}

/* Tells the recorder how much is marked, without what is new. Returns the resident size, or 0. */
static uint64_t count_marks(struct table *table) {
    char text[1536] = {0};
    transfer("/proc/self/smaps_rollup", O_RDONLY, text, sizeof text - 1);
    uint64_t resident = size_after(text, "\nRss:"), marked = size_after(text, "\nReferenced:");
    uint64_t added = resident > state.resident ? resident - state.resident : 0;
    if (state.clears && marked > added + LOAD(table->reused)) {
        bool is_huge = size_after(text, "\nAnonHugePages:") > resident / 4;
        STORE(table->page_bytes, is_huge ? HUGE_PAGE : (uint64_t)getpagesize());
        STORE(table->reused, marked - added);
    }
    return resident;
}

/* A forked child may have much memory, and no time to spend yet. Clears leave half for the counts. */
static bool can_afford(uint64_t age, bool clears) {
    char text[128] = {0};
    transfer("/proc/self/statm", O_RDONLY, text, sizeof text - 1);
    uint64_t resident = (size_after(text, " ") >> 10) * (uint64_t)getpagesize();
    return (state.spent_ns + resident / WALKED_BYTES * (1 + clears)) * (1 + clears) <= age / BUDGET_SHARE;
}

/* Counts the marks if it is `due`, and then may clear them. */
static void measure(uint64_t *due_ns, uint64_t share, bool clears) {
    uint64_t now = nanoseconds(CLOCK_MONOTONIC), age = now - state.began_ns;
    if (now < LOAD(*due_ns) || __atomic_exchange_n(&state.is_busy, true, __ATOMIC_ACQ_REL)) return;
    int error = errno;
    struct table *table = table_open();
    STORE(*due_ns, now + age / COUNT_SHARE);
    if (table && can_afford(age, clears)) {
        uint64_t began = nanoseconds(CLOCK_THREAD_CPUTIME_ID), resident = count_marks(table);
        /* "2" is for anonymous pages alone, so files stay in the kernel's cache as they would. */
        if (clears && resident && transfer("/proc/self/clear_refs", O_WRONLY, "2", 1) == 1) {
            state.resident = resident;
            STORE(state.live, table_live_bytes());
            STORE(state.clears, state.clears + 1);
        }
        state.spent_ns += nanoseconds(CLOCK_THREAD_CPUTIME_ID) - began;
        STORE(*due_ns, now + age / share);
    }
    errno = error;
    STORE(state.is_busy, false);
}

void page_use_start(void) {
    memset(&state, 0, sizeof state);
    state.began_ns = nanoseconds(CLOCK_MONOTONIC);
}

uint32_t page_use_clears(void) {
    return LOAD(state.clears);
}

void page_use_after_sample(void) {
    if (table_live_bytes() >= LOAD(state.live) + MIN_GROWTH)
        measure(&state.clear_due_ns, CLEAR_SHARE, true);
}

/* A step's temporaries outlive one clear at most. A history may also be one block. */
void page_use_before_free(const struct removed *block) {
    uint32_t clears = LOAD(state.clears);
    if (clears && (clears - block->clears >= 2 || block->weight > table_live_bytes()))
        measure(&state.count_due_ns, COUNT_SHARE, false);
}

/* To free a block marks a page too, so nothing is counted after most have been freed. */
static __attribute__((destructor)) void at_exit(void) {
    uint64_t due_ns = 0;
    if (LOAD(state.clears) && table_live_bytes() > LOAD(state.live) / 2) measure(&due_ns, 1, false);
}
