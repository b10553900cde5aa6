/* JAX: the compiled function that each piece of work belongs to, its compilations, and the pool. */
#include "shim/base/map.h"
#include "shim/base/pages.h"
#include "shim/frameworks/compiled.h"
#include "shim/frameworks/framework.h"
#include "shim/frameworks/jax/pjrt.h"
#include "shim/frameworks/jax/pool.h"
#include "shim/process/trace.h"
#include "shim/stacks/variants.h"
#include "shim/store/file.h"

#include <errno.h>

enum {
    MOST_SHAPE_WORDS = 1 << 14,
    LONGEST_NAME = 128,
    GRAIN = 256, /* of the allocator */
    FUNCTION_BITS = 24,
};

/* By their addresses: the grains that each needs above its function's number, and how long it took to compile. */
static struct map executables, compile_times;

static const void *(*real_get_api)(void);
static uint32_t awaited_site; /* of the latest function to start, while its caller waits for XLA's threads */

static bool is_recording(void) {
    return trace_is_live() && file_exists() && !trace_header->paused;
}

static uint32_t function_of(struct span name, uint32_t site) {
    size_t prefix = span_starts(name, "jit_") ? strlen("jit_") : 0;
    name = (struct span){name.text + prefix, name.length - prefix};
    name.length = name.length < LONGEST_NAME ? name.length : LONGEST_NAME;
    return compiled_function(name, site);
}

/* It needs its temporary values, and those of its results that take no argument's place. */
static uint64_t describe(void *executable, uint32_t site) {
    struct pjrt_question answer;
    void *program = pjrt_ask(PJRT_PROGRAM_OF, executable, &answer) ? answer.handle : NULL;
    uint64_t function = 0, bytes = 0;
    if (program && pjrt_ask(PJRT_PROGRAM_NAME, program, &answer))
        function = function_of((struct span){answer.list.items, answer.list.count}, site);
    if (program && pjrt_ask(PJRT_PROGRAM_MEMORY, program, &answer))
        bytes = (uint64_t)(answer.program.temporary + answer.program.outputs - answer.program.aliased);
    if (program)
        pjrt_ask(PJRT_DESTROY_PROGRAM, program, &answer);
    return (bytes + GRAIN - 1) / GRAIN << FUNCTION_BITS | function;
}

static void note_compilation(const struct pjrt_execute *call, uint32_t site) {
    struct shapes shapes = {pages_map(MOST_SHAPE_WORDS * sizeof *shapes.words), 0, 0};
    struct pjrt_question answer;
    shapes.capacity = shapes.words ? MOST_SHAPE_WORDS : 0;
    for (size_t i = 0; call->device_count && i < call->argument_count; i++)
        if (pjrt_ask(PJRT_DIMENSIONS, call->arguments[0][i], &answer))
            shapes_add(&shapes, answer.list.items, answer.list.count);
    compiled_note(site, map_get(&compile_times, (uintptr_t)call->executable), &shapes);
    pages_unmap(shapes.words, MOST_SHAPE_WORDS * sizeof *shapes.words);
}

static void look_at_pools(const struct pjrt_execute *call, uint32_t site, uint64_t bytes) {
    struct pjrt_question answer;
    if (call->device)
        xla_pool_look(call->device, site, bytes);
    else if (pjrt_ask(PJRT_DEVICES_OF, call->executable, &answer))
        for (size_t i = 0; i < answer.list.count; i++)
            xla_pool_look(((void *const *)answer.list.items)[i], site, bytes);
}

/* The caller's site, with the function as its layer. */
static uint32_t begin_run(struct thread *thread, const struct pjrt_execute *call) {
    struct query query = thread_begin_query(thread);
    uint32_t site = site_of_waiting_caller(thread);
    uint64_t known = map_get(&executables, (uintptr_t)call->executable);
    bool is_new = !known;
    if (is_new)
        map_remember(&executables, (uintptr_t)call->executable, known = describe(call->executable, site));
    site = site ? variant_site(site, known & ((1 << FUNCTION_BITS) - 1), PHASE_NONE) : 0;
    if (is_new && site)
        note_compilation(call, site);
    look_at_pools(call, site, (known >> FUNCTION_BITS) * GRAIN);
    thread_end_query(thread, query);
    return site;
}

static void *on_execute(void *arguments) {
    const struct pjrt_execute *call = arguments;
    struct thread *thread = thread_current;
    if (!thread || thread->busy || !thread->lane || call->head.size < sizeof *call || !is_recording())
        return pjrt_forward(PJRT_EXECUTE, arguments);
    uint32_t outer = thread->function_site, site = thread->function_site = begin_run(thread, call);
    STORE(awaited_site, site);
    void *error = pjrt_forward(PJRT_EXECUTE, arguments);
    __atomic_compare_exchange_n(&awaited_site, &site, outer, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
    thread->function_site = outer;
    return error;
}

static void *on_compile(void *arguments) {
    const struct pjrt_compile *call = arguments;
    uint64_t since_ns = clock_monotonic_ns();
    void *error = pjrt_forward(PJRT_COMPILE, arguments);
    int saved_errno = errno;
    if (!error && call->head.size >= sizeof *call)
        map_remember(&compile_times, (uintptr_t)call->executable, clock_monotonic_ns() - since_ns);
    errno = saved_errno;
    return error;
}

/* The next one may get its address. */
static void *on_destroy(void *arguments) {
    uintptr_t executable = (uintptr_t)((const struct pjrt_question *)arguments)->object;
    int saved_errno = errno;
    map_remember(&executables, executable, 0);
    map_remember(&compile_times, executable, 0);
    errno = saved_errno;
    return pjrt_forward(PJRT_DESTROY_EXECUTABLE, arguments);
}

static const void *get_api(void) {
    static struct lock lock;
    static pjrt_call **copy;
    static bool told;
    const void *table = real_get_api();
    int saved_errno = errno;
    lock_take(&lock);
    if (!copy && table && (copy = pjrt_copy_table(table))) {
        copy[PJRT_EXECUTE] = on_execute;
        copy[PJRT_COMPILE] = on_compile;
        copy[PJRT_DESTROY_EXECUTABLE] = on_destroy;
    }
    lock_release(&lock);
    errno = saved_errno;
    if (!copy)
        framework_note_off(&told, "JAX", "layers", "its plugin has an unknown interface");
    return copy ? (const void *)copy : table;
}

static bool see_object(struct module *module) {
    void *found = globs_match("*/xla_cuda_plugin.so", ' ', span_of(module->path))
                      ? dynamic_address(&module->dynamic, span_of("GetPjrtApi"))
                      : NULL;
    if (found && !real_get_api)
        STORE(real_get_api, found);
    return found;
}

static void *wrap_symbol(void *real) {
    return real == (void *)LOAD(real_get_api) ? (void *)get_api : real;
}

static struct placing place(const struct caller *caller) {
    const struct thread *thread = thread_current;
    uint32_t site = !caller->site ? LOAD(awaited_site) : thread ? thread->function_site : 0;
    return (struct placing){.site = site ? site : caller->site};
}

static void after_fork(void) {
    map_clear(&executables);
    awaited_site = 0;
    xla_pool_after_fork();
}

const struct framework jax_framework = {see_object, place, after_fork, "GetPjrtApi", wrap_symbol};
