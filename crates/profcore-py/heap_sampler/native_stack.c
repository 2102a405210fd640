/* Takes the return addresses of the calling thread.
 *
 * The compiler's unwinder is linked in as a private copy. The shared one holds a lock while it calls
 * `malloc` for code that a JIT compiler has registered, and loading the system's ahead of the job's
 * own would break a job that brings a newer one. */

#include "sampler.h"

#include <pthread.h>
#include <sched.h>
#include <unwind.h>

/* The frames of this library, which come before the caller's. */
enum { OWN_FRAMES = 8, MAX_YIELDS = 10000 };

static int unwinding_threads, forking_threads;

struct walk {
    uint64_t *frames;
    int count, skipped;
};

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument) {
    struct walk *walk = argument;
    uintptr_t address = _Unwind_GetIP(context);
    if (!walk->count && address != walk->frames[0])
        return ++walk->skipped < OWN_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
    walk->frames[walk->count++] = address;
    return address && walk->count < NATIVE_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* False if another thread is about to fork. */
bool native_stack(uint64_t frames[NATIVE_FRAMES], uintptr_t caller) {
    __atomic_add_fetch(&unwinding_threads, 1, __ATOMIC_SEQ_CST);
    bool may_unwind = !__atomic_load_n(&forking_threads, __ATOMIC_SEQ_CST);
    if (may_unwind) {
        frames[0] = caller;
        _Unwind_Backtrace(add_frame, &(struct walk){frames, 0, 0});
    }
    __atomic_sub_fetch(&unwinding_threads, 1, __ATOMIC_SEQ_CST);
    return may_unwind;
}

/* Before glibc 2.35 the unwinder takes a lock of the loader's, which a child would find taken. */
static void before_fork(void) {
    __atomic_add_fetch(&forking_threads, 1, __ATOMIC_SEQ_CST);
    for (int turn = 0; turn < MAX_YIELDS && __atomic_load_n(&unwinding_threads, __ATOMIC_SEQ_CST); turn++)
        sched_yield();
}

static void after_fork_in_parent(void) {
    __atomic_sub_fetch(&forking_threads, 1, __ATOMIC_SEQ_CST);
}

static void after_fork_in_child(void) {
    unwinding_threads = forking_threads = 0;
}

void native_stack_start(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
