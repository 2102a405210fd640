/* Keeps the live samples in memory that is shared with the recorder.
 *
 * The memory is made at the first sample, and its descriptor goes to the recorder's socket. Without
 * a recorder there are no samples. What leads from an address to its slot is private, so nothing
 * that the recorder does can mislead the job. */

#include "sampler.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

enum { MEMFD_CLOSE_ON_EXEC = 1, MAX_CHAIN = 16 };

uint16_t table_buckets[1 << BUCKET_BITS];
/* For each slot, its block and the next slot of its bucket or of the free ones, plus 1. */
static struct { const void *block; uint32_t clears; uint16_t next; } slots[SLOTS];
static uint16_t first_free, used_slots, live_slots;
static uint64_t live_bytes;
/* It is odd while a bucket changes. */
static uint64_t version;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct sockaddr_un recorder = {.sun_family = AF_UNIX};
static socklen_t recorder_bytes;
static struct table *table;
static pid_t owner;
static bool is_tried;

void table_set_recorder(const char *socket_name) {
    size_t length = strnlen(socket_name, sizeof recorder.sun_path - 1);
    memcpy(recorder.sun_path + 1, socket_name, length);
    recorder_bytes = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
    owner = getpid();
}

/* `syscall` is no point of cancellation, unlike `connect`, `sendmsg` and `close`. */
static bool send_to_recorder(int memory) {
    int channel = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (channel < 0) return false;
    union { struct cmsghdr header; char bytes[CMSG_SPACE(sizeof memory)]; } rights = {
        .header = {.cmsg_len = CMSG_LEN(sizeof memory), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&rights.header), &memory, sizeof memory);
    struct iovec text = {"h", 1};
    struct msghdr message = {
        .msg_iov = &text, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
    struct ucred peer;
    socklen_t peer_bytes = sizeof peer;
    bool is_sent = !syscall(SYS_connect, channel, &recorder, recorder_bytes)
        && !getsockopt(channel, SOL_SOCKET, SO_PEERCRED, &peer, &peer_bytes) && peer.uid == geteuid()
        && syscall(SYS_sendmsg, channel, &message, MSG_NOSIGNAL) == 1;
    syscall(SYS_close, channel);
    return is_sent;
}

static struct table *new_table(void) {
    /* Beyond `ulimit -f`, even a file in memory raises SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < sizeof *table) return NULL;
    int memory = (int)syscall(SYS_memfd_create, "profview-heap", MEMFD_CLOSE_ON_EXEC);
    if (memory < 0) return NULL;
    void *made = MAP_FAILED;
    if (!ftruncate(memory, sizeof *table))
        made = mmap(NULL, sizeof *table, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    if (made != MAP_FAILED && !send_to_recorder(memory)) {
        munmap(made, sizeof *table);
        made = MAP_FAILED;
    }
    syscall(SYS_close, memory);
    return made == MAP_FAILED ? NULL : made;
}

/* A child of `vfork` or `clone` runs no handlers, and must leave its parent's table alone. */
static bool is_owner(void) {
    return getpid() == owner;
}

struct table *table_open(void) {
    if (!is_owner()) return NULL;
    if (!LOAD(table) && !__atomic_exchange_n(&is_tried, true, __ATOMIC_ACQ_REL))
        STORE(table, new_table());
    return LOAD(table);
}

void table_leave_to_parent(void) {
    if (table) {
        munmap(table, sizeof *table);
        memset(table_buckets, 0, sizeof table_buckets);
    }
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    table = NULL;
    version = live_bytes = first_free = used_slots = live_slots = 0;
    is_tried = false;
    owner = getpid();
}

unsigned table_live_samples(void) {
    return LOAD(live_slots);
}

uint64_t table_live_bytes(void) {
    return LOAD(live_bytes);
}

static void begin_change(void) {
    pthread_mutex_lock(&lock);
    __atomic_add_fetch(&version, 1, __ATOMIC_ACQ_REL);
}

static void end_change(void) {
    __atomic_add_fetch(&version, 1, __ATOMIC_ACQ_REL);
    pthread_mutex_unlock(&lock);
}

static bool remove_locked(const void *block, struct removed *removed) {
    uint16_t *link = table_bucket(block);
    while (*link && slots[*link - 1].block != block) link = &slots[*link - 1].next;
    if (!*link) return false;
    uint16_t slot = (uint16_t)(*link - 1);
    uint64_t weight = table->samples[slot].weight;
    if (removed) *removed = (struct removed){weight, slots[slot].clears, table->stacks[slot]};
    STORE(live_bytes, live_bytes - weight);
    STORE(table->samples[slot].weight, 0);
    STORE(*link, slots[slot].next);
    STORE(slots[slot].next, first_free);
    first_free = (uint16_t)(slot + 1);
    STORE(live_slots, (uint16_t)(live_slots - 1));
    return true;
}

/* Most blocks only share a bucket with a sample, and threads must not queue to learn that. */
static bool is_surely_absent(const void *block) {
    uint64_t before = LOAD(version);
    uint16_t link = LOAD(*table_bucket(block));
    for (int step = 0; link && step < MAX_CHAIN && LOAD(slots[link - 1].block) != block; step++)
        link = LOAD(slots[link - 1].next);
    return !link && before % 2 == 0 && LOAD(version) == before;
}

bool table_remove(const void *block, struct removed *removed) {
    if (is_surely_absent(block) || !is_owner()) return false;
    begin_change();
    bool was_there = remove_locked(block, removed);
    end_change();
    return was_there;
}

static uint64_t id_of(const struct stack *stack) {
    uint64_t hash = 0;
    for (int at = 0; at < NATIVE_FRAMES; at++) hash = mix(hash, stack->native[at]);
    for (int at = 0; at < PYTHON_FRAMES; at++) hash = mix(hash, stack->python[at]);
    return hash | 1;
}

void table_add(const void *block, uint64_t size, uint64_t weight, const struct stack *stack) {
    uint64_t id = id_of(stack);
    begin_change();
    /* An earlier block at this address may have been freed in a way that bypasses `free`. */
    remove_locked(block, NULL);
    if (first_free || used_slots < SLOTS) {
        uint16_t slot = first_free ? (uint16_t)(first_free - 1) : used_slots++;
        if (first_free) first_free = slots[slot].next;
        STORE(table->samples[slot].stack_id, 0);
        __atomic_thread_fence(__ATOMIC_RELEASE);
        table->stacks[slot] = *stack;
        table->samples[slot].size = size;
        table->samples[slot].weight = weight;
        STORE(table->samples[slot].stack_id, id);
        STORE(table->used_slots, used_slots);
        slots[slot].clears = page_use_clears();
        STORE(live_bytes, live_bytes + weight);
        STORE(slots[slot].block, block);
        STORE(slots[slot].next, *table_bucket(block));
        STORE(*table_bucket(block), (uint16_t)(slot + 1));
        STORE(live_slots, (uint16_t)(live_slots + 1));
    }
    end_change();
}
