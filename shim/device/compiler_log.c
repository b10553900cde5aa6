#include "shim/device/compiler_log.h"

#include "shim/base/map.h"
#include "shim/bind/library.h"
#include "shim/process/process.h"

enum {
    LONGEST_LOG = 16 << 20,
    LONGEST_JIT_LOG = 64 << 10,
    MOST_OPTIONS = 64,
    JIT_ERROR_LOG_BUFFER = 5,
};

/* The program's buffer for errors, by the linker's state. It has to outlive that. */
static struct map linker_buffers;

static void add_error_lines(struct text *reason, struct span log) {
    while (log.length) {
        struct span line = span_cut(&log, '\n');
        if (line.length && line.text[0] != ' ' && line.text[0] != '\t' &&
            globs_match("*error:*|*error #*|*error  *|*fatal *|ERROR*", '|', line)) {
            process_add_message(reason, line);
            text_add(reason, span_of("\n"));
        }
    }
}

static void take_from_library(const struct call *call, const char *size_getter, const char *getter,
                              struct text *reason) {
    int (*get_size)(void *, size_t *) = library_function(call->function->library, size_getter);
    int (*get)(void *, char *) = library_function(call->function->library, getter);
    size_t size = 0;
    if (!get_size || !get || !call_pointer(call, 0) || get_size(call_pointer(call, 0), &size) != 0 ||
        size > LONGEST_LOG)
        return;
    struct text log = text_open(size + 2);
    if (log.capacity && get(call_pointer(call, 0), log.bytes) == 0)
        add_error_lines(reason, span_of(log.bytes));
    text_close(&log);
}

static uint64_t argument_named(const struct call *call, const char *name, const char *other_name) {
    int index = signature_find(call->function->signature, name);
    if (index < 0)
        index = signature_find(call->function->signature, other_name);
    return index < 0 ? 0 : call_argument(call, index);
}

static const char *buffer_among_options(const struct call *call) {
    const int *options = (const int *)argument_named(call, "jitOptions", "options");
    const char *const *values = (const char *const *)argument_named(call, "jitOptionsValues", "optionValues");
    uint64_t count = argument_named(call, "numJitOptions", "numOptions");
    for (uint64_t i = 0; i < count && i < MOST_OPTIONS; i++) {
        int option;
        const char *buffer;
        if (peek(NULL, &option, options + i, sizeof option) && option == JIT_ERROR_LOG_BUFFER &&
            peek(NULL, (void *)&buffer, (const void *)(values + i), sizeof buffer))
            return buffer;
    }
    return NULL;
}

static void take_from_buffer(const struct call *call, struct text *reason) {
    const char *buffer = buffer_among_options(call);
    if (!buffer)
        buffer = (const char *)map_get(&linker_buffers, call_argument(call, 0));
    struct text log = buffer ? text_open(LONGEST_JIT_LOG) : (struct text){0};
    long length = log.capacity ? peek_string(NULL, log.bytes, buffer, log.capacity - 1) : 0;
    if (length > 0)
        add_error_lines(reason, (struct span){log.bytes, (size_t)length});
    text_close(&log);
}

void compiler_log_take(const struct call *call, struct text *reason) {
    enum family family = call->function->library->family;
    if (family == FAMILY_NVRTC && call_does(call, TRAIT_COMPILES))
        take_from_library(call, "nvrtcGetProgramLogSize", "nvrtcGetProgramLog", reason);
    else if (family == FAMILY_NVJITLINK && call_does(call, TRAIT_COMPILES))
        take_from_library(call, "nvJitLinkGetErrorLogSize", "nvJitLinkGetErrorLog", reason);
    else if (call_does(call, TRAIT_LOADS_CODE))
        take_from_buffer(call, reason);
}

static void remember_buffer(const struct call *call) {
    if (!call->result)
        map_put(&linker_buffers, call_number_at(call, call->function->parameter_count - 1),
                (uintptr_t)buffer_among_options(call));
}

const struct observer linker_observer = {.names = "cuLinkCreate*", .after = remember_buffer};
