/* Records the program's NVTX ranges by offering itself as NVTX's tool, unless another tool has that place. */
#include "common/gpu_library.h"
#include "shim/base/files.h"
#include "shim/base/pages.h"
#include "shim/bind/module.h"
#include "shim/bind/next.h"
#include "shim/process/trace.h"
#include "shim/record/thread.h"
#include "shim/search/elf_file.h"
#include "shim/startup.h"
#include "shim/store/file.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>
#include <wchar.h>

enum {
    LONGEST_TEXT = 256,
    DEEPEST_RANGE = 64,
    NO_DEPTH_TRACKING = -2, /* what push and pop return without a tool */
    CALLBACKS_TABLE = 1,
    MODULE_CORE = 1,
    MODULE_DOMAINS = 5,
    MESSAGE_WIDE = 2,
};

struct attributes {
    char unused[32];
    int32_t message_type;
    const void *message; /* a registered string's handle is its text */
};

struct message {
    const void *text;
    bool is_wide;
};

static struct span read_message(struct thread *thread, struct message message, char *buffer) {
    long length = message.is_wide ? 0 : peek_string(&thread->readable, buffer, message.text, LONGEST_TEXT);
    wchar_t wide;
    while (message.is_wide && length < LONGEST_TEXT &&
           peek(&thread->readable, &wide, (const wchar_t *)message.text + length, sizeof wide) && wide)
        buffer[length++] = (char)((uint32_t)wide < 0x80 ? wide : '?');
    return (struct span){buffer, length > 0 ? (size_t)length : 0};
}

/* NULL where nothing can be recorded. */
static struct thread *recording_thread(void) {
    struct thread *thread = trace_is_live() && file_exists() ? thread_get() : NULL;
    return thread && !thread->busy && !thread->ended ? thread : NULL;
}

/* What began in the trace also ends in it, so a pause holds back only beginnings. */
static bool record(enum event_tag tag, uint64_t id, struct message message) {
    struct thread *thread = recording_thread();
    if (!thread || (trace_header->paused && tag != EVENT_RANGE_POP && tag != EVENT_RANGE_END))
        return false;
    struct query query = thread_begin_query(thread);
    char buffer[LONGEST_TEXT];
    bool has_room = thread_make_room(thread, LONGEST_TEXT + VARINT_MAX);
    if (has_room)
        lane_event(thread->lane, tag, &id, id != 0, read_message(thread, message, buffer));
    thread_end_query(thread, query);
    return has_room;
}

static struct message message_of(const struct attributes *given) {
    struct attributes attributes;
    struct peek_cache *cache = thread_current ? &thread_current->readable : NULL;
    if (!peek(cache, &attributes, given, sizeof attributes) || !attributes.message_type)
        return (struct message){0};
    return (struct message){attributes.message, attributes.message_type == MESSAGE_WIDE};
}

static uint64_t mark(struct message message) {
    record(EVENT_MARK, 0, message);
    return 0;
}

static uint64_t start(struct message message) {
    static uint64_t count;
    uint64_t id = FETCH_ADD(count, 1) + 1;
    return record(EVENT_RANGE_START, id, message) ? id : 0;
}

static uint64_t push(struct message message) {
    struct thread *thread = recording_thread();
    if (thread && thread->range_depth++ < DEEPEST_RANGE)
        thread->recorded_ranges = thread->recorded_ranges << 1 | record(EVENT_RANGE_PUSH, 0, message);
    return (uint64_t)NO_DEPTH_TRACKING;
}

/* NVTX has each of those three with attributes, with narrow and wide text, and in a domain. */
#define FORMS(action)                                                                       \
    static uint64_t action##_attributes(const struct attributes *attributes) {              \
        return action(message_of(attributes));                                              \
    }                                                                                       \
    static uint64_t action##_narrow(const char *text) {                                     \
        return action((struct message){text, false});                                       \
    }                                                                                       \
    static uint64_t action##_wide(const wchar_t *text) {                                    \
        return action((struct message){text, true});                                        \
    }                                                                                       \
    static uint64_t action##_in_domain(void *domain, const struct attributes *attributes) { \
        (void)domain;                                                                       \
        return action(message_of(attributes));                                              \
    }

FORMS(mark)
FORMS(start)
FORMS(push)

static int pop(void) {
    struct thread *thread = recording_thread();
    if (thread && thread->range_depth && --thread->range_depth < DEEPEST_RANGE) {
        if (thread->recorded_ranges & 1)
            record(EVENT_RANGE_POP, 0, (struct message){0});
        thread->recorded_ranges >>= 1;
    }
    return NO_DEPTH_TRACKING;
}

static void end(uint64_t id) {
    if (id)
        record(EVENT_RANGE_END, id, (struct message){0});
}

static void end_in_domain(void *domain, uint64_t id) {
    (void)domain;
    end(id);
}

/* NVTX never gives a string back, and some programs register a new one at every step. */
static const char *register_string(void *domain, const char *text) {
    enum {
        MOST_BYTES = 2 << 20,
        BYTES_TO_LIST_ONE = 96
    };
    static size_t used_bytes;
    (void)domain;
    char buffer[LONGEST_TEXT];
    struct thread *thread = thread_get();
    if (!thread)
        return NULL;
    struct span string = read_message(thread, (struct message){text, false}, buffer);
    if (!arena_interned(string) && FETCH_ADD(used_bytes, string.length + BYTES_TO_LIST_ONE) > MOST_BYTES)
        return "(too many registered names)";
    return arena_intern(string);
}

struct callbacks_table {
    size_t size;
    int (*get_slots)(int module, void ****slots, unsigned *count);
};

/* The functions are in the order of NVTX's callback ids, which start at 1. */
static void install(const struct callbacks_table *table, int module, void *const *functions, unsigned count) {
    void ***slots = NULL;
    unsigned slot_count = 0;
    if (table->get_slots(module, &slots, &slot_count))
        for (unsigned id = 1; id <= count && id < slot_count; id++)
            if (functions[id - 1] && slots[id])
                *slots[id] = functions[id - 1];
}

EXPORTED int InitializeInjectionNvtx2(const void *(*get_table)(uint32_t id)) {
    void *const core[] = {mark_attributes, mark_narrow, mark_wide, start_attributes,
                          start_narrow,    start_wide,  end,       push_attributes,
                          push_narrow,     push_wide,   pop};
    void *const domains[] = {
        mark_in_domain, start_in_domain, end_in_domain, push_in_domain, pop, [9] = register_string};
    const struct callbacks_table *table = get_table(CALLBACKS_TABLE);
    if (!table)
        return 0;
    install(table, MODULE_CORE, core, COUNT_OF(core));
    install(table, MODULE_DOMAINS, domains, COUNT_OF(domains));
    return 1;
}

/* A tool that is linked into the program sets this pointer. An executable seldom exports it. */
static bool has_linked_tool(const struct module *caller) {
    static const char name[] = "InitializeInjectionNvtx2_fnptr";
    for (const struct module *module = modules_first(); module; module = module->next) {
        void *const *pointer = dynamic_address(&module->dynamic, span_of(name));
        if (pointer && *pointer)
            return true;
    }
    uint64_t offset = caller == modules_first() ? elf_file_variable("/proc/self/exe", name) : 0;
    void *tool = NULL;
    return offset && peek(NULL, &tool, (const void *)(caller->dynamic.base + offset), sizeof tool) && tool;
}

/* NVTX hands itself to a tool in the driver when one of these files exists. */
static bool has_driver_tool(void) {
    const char *own_folder = geteuid() ? NEXT(getenv)("XDG_RUNTIME_DIR") : NULL;
    char buffer[512];
    struct text own_file = text_in(buffer, sizeof buffer);
    struct stat status;
    if (!geteuid())
        text_format(&own_file, "/run/nvidia/nvtx/user.0/nvtx-cuda.yaml");
    else if (own_folder)
        text_format(&own_file, "%s/nvidia/nvtx/nvtx-cuda.yaml", own_folder);
    return path_status("/run/nvidia/nvtx/nvtx-cuda.yaml", &status, 0) || path_status(own_file.bytes, &status, 0);
}

/*
 * Each copy of NVTX asks this variable for its tool at its first use. Answering here leaves the environment as it
 * is, for the program and for its children. The ranges of NVIDIA's own libraries would only repeat their calls.
 */
EXPORTED char *getenv(const char *name) {
    char *value = NEXT(getenv)(name);
    if (value || name[0] != 'N' || !shim_is_active || strcmp(name, "NVTX_INJECTION64_PATH") != 0)
        return value;
    const struct module *caller = module_at(__builtin_return_address(0)), *own = module_at(&shim_is_active);
    if (!caller || !own || (caller->library && !span_is(gpu_library_stem(caller->soname), "libnvToolsExt")))
        return NULL;
    int saved_errno = errno;
    bool is_taken = has_linked_tool(caller) || has_driver_tool();
    errno = saved_errno;
    return is_taken ? NULL : (char *)own->path;
}
