/* Takes the Python frames of the calling thread, so that a leak in NumPy, mpi4py or an extension has
 * the line of the script that called it.
 *
 * The thread may not hold the GIL, and Python's own functions for frames allocate. So the frames are
 * only read, at offsets that the recorder has found out, and through the kernel, where a bad pointer
 * is an error and no crash. Each function's names are copied into the table once. */

#include "sampler.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { FRAME_BYTES = 128, MAX_CODE_BYTES = 256, MAX_TEXT_BYTES = 4096, CODES = 8192, MAX_PROBES = 16 };
/* Where an object has its type and its length, and a string the width of its characters. */
enum { TYPE = 8, LENGTH = 16, TEXT_STATE = 32 };
/* Python 3.14 keeps flags in the low bits of some pointers. */
#define POINTER_MASK (~(uint64_t)3)

static struct {
    int (*is_initialized)(void), (*line_at)(void *code, int offset);
    void *(*thread_state)(void), *code_type;
} python;

static struct { uint64_t id; uint32_t names; } codes[CODES];
static uint32_t used_name_bytes;

void python_stack_start(void) {
    python.is_initialized = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    if (!python.is_initialized) {
        dlerror();
        return;
    }
    python.line_at = dlsym(RTLD_DEFAULT, "PyCode_Addr2Line");
    python.thread_state = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    python.code_type = dlsym(RTLD_DEFAULT, "PyCode_Type");
}

void python_stack_leave_to_parent(void) {
    if (used_name_bytes) memset(codes, 0, sizeof codes);
    used_name_bytes = 0;
}

static bool copy(void *to, uint64_t from, size_t size) {
    struct iovec local = {to, size}, remote = {(void *)(uintptr_t)from, size};
    return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == (ssize_t)size;
}

static uint64_t word(const unsigned char *bytes, size_t size, uint64_t at) {
    uint64_t value = 0;
    if (at <= size - sizeof value) memcpy(&value, bytes + at, sizeof value);
    return value;
}

struct text {
    uint64_t characters;
    uint16_t bytes, width;
};

static bool find_text(struct text *text, uint64_t address, const struct python_layout *layout) {
    unsigned char head[TEXT_STATE + 1];
    if (!copy(head, address, sizeof head)) return false;
    uint64_t length = word(head, sizeof head, LENGTH), width = head[TEXT_STATE] >> 2 & 7;
    uint64_t header = head[TEXT_STATE] >> 6 & 1 ? layout->ascii_header : layout->text_header;
    *text = (struct text){address + header, (uint16_t)(length * width), (uint16_t)width};
    return length <= MAX_TEXT_BYTES / 4;
}

/* Writes the bytes and the width of the file's name and of the function's, and then both names.
 * The result is where, plus 1, or 0 if they cannot be kept. */
static uint32_t add_names(struct table *table, uint64_t file, uint64_t function) {
    struct text texts[2];
    if (LOAD(used_name_bytes) >= NAME_BYTES || !find_text(&texts[0], file, &table->python)
        || !find_text(&texts[1], function, &table->python))
        return 0;
    uint16_t head[] = {texts[0].bytes, texts[0].width, texts[1].bytes, texts[1].width};
    uint32_t size = (uint32_t)sizeof head + texts[0].bytes + texts[1].bytes;
    uint32_t start = __atomic_fetch_add(&used_name_bytes, size, __ATOMIC_RELAXED);
    if (start + size > NAME_BYTES) return 0;
    unsigned char *names = (unsigned char *)memcpy(table->names + start, head, sizeof head) + sizeof head;
    return copy(names, texts[0].characters, texts[0].bytes)
            && copy(names + texts[0].bytes, texts[1].characters, texts[1].bytes)
        ? start + 1 : 0;
}

/* An address is used again once its code is freed, so the code's parts are in its id. */
static uint32_t names_of(struct table *table, uint64_t address, const unsigned char *code) {
    uint64_t file = word(code, MAX_CODE_BYTES, table->python.file);
    uint64_t function = word(code, MAX_CODE_BYTES, table->python.function);
    uint32_t first_line = (uint32_t)word(code, MAX_CODE_BYTES, table->python.first_line);
    uint64_t id = mix(mix(mix(mix(0, address), file), function), first_line) | 1;
    for (unsigned probe = 0; probe < MAX_PROBES; probe++) {
        __auto_type entry = &codes[(id / 2 + probe) % CODES];
        uint64_t found = 0;
        if (__atomic_compare_exchange_n(&entry->id, &found, id, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
            STORE(entry->names, add_names(table, file, function));
        if (!found || found == id) return LOAD(entry->names);
    }
    return 0;
}

/* The offset in the bytecode. From Python 3.11 on, a frame has a pointer into its code object. */
static int offset_in_code(const unsigned char *frame, uint64_t address, const unsigned char *code,
                          const struct python_layout *layout) {
    uint64_t position = word(frame, FRAME_BYTES, layout->position);
    if (layout->position_scale) return (int32_t)position * (int)layout->position_scale;
    uint64_t offset = position - address - layout->code_bytes;
    return offset < 2 * word(code, MAX_CODE_BYTES, LENGTH) ? (int)offset : -1;
}

/* It stops at a frame that it cannot read, since that frame's caller is not the place. */
void python_stack(uint64_t frames[PYTHON_FRAMES], struct table *table) {
    if (!python.line_at || !python.thread_state || !LOAD(table->has_python) || !python.is_initialized())
        return;
    const struct python_layout *layout = &table->python;
    uint64_t next = (uintptr_t)python.thread_state();
    for (unsigned hop = 0; next && hop < layout->hops && hop < 2; hop++)
        if (!copy(&next, next + layout->hop[hop], sizeof next)) return;
    for (int count = 0, turn = 0; next && count < PYTHON_FRAMES && turn < 2 * PYTHON_FRAMES; turn++) {
        unsigned char frame[FRAME_BYTES], code[MAX_CODE_BYTES] = {0};
        if (!copy(frame, next, sizeof frame)) return;
        uint64_t address = word(frame, sizeof frame, layout->code) & POINTER_MASK;
        next = word(frame, sizeof frame, layout->caller);
        /* Where native code calls Python, there is a frame with no code. */
        if (layout->code_bytes > sizeof code || !copy(code, address, layout->code_bytes)
            || word(code, sizeof code, TYPE) != (uintptr_t)python.code_type)
            continue;
        uint64_t names = names_of(table, address, code);
        if (!names) return;
        int line = python.line_at((void *)(uintptr_t)address, offset_in_code(frame, address, code, layout));
        frames[count++] = names << 32 | (uint32_t)(line > 0 ? line : 0);
    }
}
