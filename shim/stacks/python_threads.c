#include "shim/stacks/python_threads.h"

#include "common/count.h"
#include "shim/base/files.h"
#include "shim/base/hash.h"
#include "shim/base/process_id.h"
#include "shim/stacks/attempt.h"
#include "shim/stacks/guard.h"
#include "shim/stacks/python_site.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    WORDS_WITH_THE_THREAD = 32, /* at the start of a state */
    FRAME_BYTES = 128,
    CODE_BYTES = 160,
    MOST_THREADS = 100000
};

/* A parent finds this at the same address in a child that it has forked. */
static struct first_thread {
    pthread_t handle;
    pid_t forked_as;
    const struct interpreter *python;
    const char *state;
} first;

void python_threads_start(void) {
    first.handle = pthread_self();
}

void python_threads_after_fork(void) {
    const struct interpreter *python = interpreter_found_at_startup();
    first = (struct first_thread){pthread_self(), process_id(), python, python ? interpreter_own_state(python) : NULL};
}

struct listing {
    const struct interpreter *python;
    struct python_thread *threads;
    unsigned count, capacity;
};

/* The id of a thread's clock is the complement of its own id, above three bits for the sort of clock. */
static uint32_t tid_of(pthread_t handle) {
    clockid_t clock;
    return handle && pthread_getcpuclockid(handle, &clock) == 0 ? (uint32_t)~clock >> 3 : 0;
}

/* Python's list starts with the newest. Where a state keeps its pthread_t shows in the oldest, whose own is known. */
static void list(void *argument) {
    struct listing *listing = argument;
    const struct interpreter *python = listing->python;
    unsigned total = 0, word = 0;
    const char *oldest = NULL;
    if (!python->is_initialised())
        return;
    for (const char *state = NULL; total < MOST_THREADS && (state = interpreter_next_state(python, state)); total++)
        oldest = state;
    while (oldest && word < WORDS_WITH_THE_THREAD && ((const pthread_t *)oldest)[word] != first.handle)
        word++;
    for (const char *state = NULL; total && (state = interpreter_next_state(python, state));)
        if (--total < listing->capacity)
            listing->threads[total].state = state;
    for (struct python_thread *thread = listing->threads; listing->count < listing->capacity && thread->state;
         thread++, listing->count++)
        thread->tid = word < WORDS_WITH_THE_THREAD ? tid_of(((const pthread_t *)thread->state)[word]) : 0;
}

unsigned python_threads_list(const struct interpreter *python, struct python_thread *threads, unsigned capacity) {
    struct listing listing = {python, threads, 0, capacity};
    memset(threads, 0, capacity * sizeof *threads);
    if (python->minor)
        guard_run(list, &listing, 0);
    return listing.count;
}

/* The end of it may lie beyond a mapping, and is then zeros. */
static bool read_memory(int memory, const void *address, void *to, size_t size) {
    memset(to, 0, size);
    return address && syscall(SYS_pread64, memory, to, size, address) > 0;
}

static const char *read_pointer(int memory, const char *object, size_t offset) {
    const char *pointer = NULL;
    if (object)
        read_memory(memory, object + offset, (void *)&pointer, sizeof pointer);
    return pointer;
}

READS_ANYTHING static uint64_t identity_of(const struct python_layout *at, const char *code) {
    const uint16_t offsets[] = {at->type, at->file, at->name, at->line_table};
    uint64_t identity = 0;
    for (size_t i = 0; i < COUNT_OF(offsets); i++)
        identity = hash_mix(identity, offsets[i] < CODE_BYTES ? *(const volatile uint64_t *)(code + offsets[i]) : 0);
    return identity;
}

static void walk_forked(int memory, const struct first_thread *child, struct forked_stack *stack) {
    const struct python_layout *at = &child->python->layout;
    _Alignas(8) char frame[FRAME_BYTES], code[CODE_BYTES];
    const char *next = read_pointer(
        memory, at->c_frame ? read_pointer(memory, child->state, at->c_frame) : child->state, at->current_frame);
    for (unsigned left = MOST_PYTHON_FRAMES; left && read_memory(memory, next, frame, sizeof frame); left--) {
        struct python_frame *place = &stack->frames[stack->count];
        if (python_read_copied_frame(child->python, frame, place) &&
            read_memory(memory, place->code, code, sizeof code))
            stack->identities[stack->count++] = identity_of(at, code);
        memcpy((void *)&next, frame + at->previous, sizeof next);
    }
}

/* Through /proc, which neither stops the child nor takes a system call that a sandbox may punish. */
bool forked_stack_read(uint32_t pid, struct forked_stack *stack) {
    char buffer[32];
    struct text path = text_in(buffer, sizeof buffer);
    text_format(&path, "/proc/%u/mem", pid);
    int memory = file_open(buffer, O_RDONLY);
    struct first_thread child;
    bool is_forked = read_memory(memory, &first, &child, sizeof child) && child.forked_as == (pid_t)pid;
    stack->count = 0;
    if (is_forked && child.state && child.python && child.python == interpreter_found_at_startup())
        walk_forked(memory, &child, stack);
    file_close(memory);
    return is_forked;
}

struct comparison {
    const struct interpreter *python;
    const char *code;
    uint64_t identity;
};

/* Code that this process has freed since the fork has names that lead to whatever strings came next. */
static void identify(void *argument) {
    struct comparison *own = argument;
    if (python_is_alive(own->python, own->code))
        own->identity = identity_of(&own->python->layout, own->code);
}

uint32_t forked_stack_site(struct forked_stack *stack) {
    const struct interpreter *python = interpreter_found_at_startup();
    unsigned kept = 0;
    for (unsigned i = 0; python && i < stack->count; i++) {
        struct comparison own = {python, stack->frames[i].code, 0};
        if (attempt(identify, &own) && own.identity == stack->identities[i])
            stack->frames[kept++] = stack->frames[i];
    }
    return kept ? python_site_of_frames(python, stack->frames, kept) : 0;
}
