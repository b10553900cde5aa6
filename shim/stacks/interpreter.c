#include "shim/stacks/interpreter.h"

#include "common/count.h"
#include "shim/base/guest.h"
#include "shim/base/lock.h"
#include "shim/base/pages.h"
#include "shim/base/process_id.h"
#include "shim/bind/module.h"
#include "shim/stacks/guard.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    OLDEST_MINOR = 6,
    FIRST_MINOR_WITH_OFFSETS = 13,
    VERSION_WORD = 1,
    FREE_THREADED_WORD = 2,
    UTF8_FIELDS_SIZE = 16,
    MOST_THREADS = 100000
};

#define OBJECTS(ascii, other)                                                                  \
    .type = 8, .bytes_size = 16, .bytes_content = 32, .string_state = 32, .string_length = 16, \
    .ascii_content = (ascii), .other_content = (other), .kind_shift = 2
#define FRAME_OBJECTS .current_frame = 24, .previous = 24, .code = 32, OBJECTS(48, 72)

/* From each release's headers. A test holds them against the interpreters themselves. */
static const struct python_layout fixed[] = {
    {FRAME_OBJECTS, .position = 120, .file = 96, .name = 104, .first_line = 36, .line_table = 112},
    {FRAME_OBJECTS, .position = 104, .file = 96, .name = 104, .first_line = 36, .line_table = 112},
    {FRAME_OBJECTS, .position = 104, .file = 104, .name = 112, .first_line = 40, .line_table = 120, .locals = 360},
    {FRAME_OBJECTS, .position = 104, .file = 104, .name = 112, .first_line = 40, .line_table = 120, .locals = 360},
    {FRAME_OBJECTS, .position = 96, .file = 104, .name = 112, .first_line = 40, .line_table = 120, .locals = 352},
    {.c_frame = 56,
     .current_frame = 8,
     .previous = 48,
     .code = 32,
     .position = 56,
     .owner = 69,
     .file = 112,
     .name = 120,
     .first_line = 72,
     .line_table = 136,
     .instructions = 184,
     .locals = 72,
     OBJECTS(48, 72)},
    {.c_frame = 56,
     .current_frame = 0,
     .previous = 8,
     .code = 0,
     .position = 56,
     .owner = 70,
     .file = 112,
     .name = 120,
     .first_line = 68,
     .line_table = 136,
     .instructions = 192,
     .locals = 72,
     OBJECTS(40, 56)},
};

/* Later releases list their offsets at the start of _PyRuntime. These are the words of that list that have them. */
static const struct python_layout listed[] = {
    {0, 23, 29, 30, 31, 33, 0, 35, 36, 39, 38, 43, 0, 45, 65, 66, 68, 69, 70, 70, 0, 32},
    {0, 26, 32, 33, 34, 36, 38, 40, 41, 44, 43, 48, 49, 51, 75, 76, 78, 79, 80, 80, 0, 35},
    {0, 26, 40, 41, 42, 44, 46, 48, 49, 52, 51, 56, 57, 59, 87, 88, 90, 91, 92, 92, 0, 43},
};

/* The words with the collector's place in an interpreter's state, and with its flag's place in that. */
static const uint8_t listed_collector[COUNT_OF(listed)][2] = {{10, 72}, {11, 82}, {11, 95}};

static void *symbol_in(const struct module *module, const char *name) {
    return dynamic_address(&module->dynamic, span_of(name));
}

static bool read_listed_layout(struct interpreter *python, unsigned minor) {
    const uint64_t *list = symbol_in(python->module, "_PyRuntime");
    if (!list || memcmp(list, "xdebugpy", 8) != 0 || (list[VERSION_WORD] >> 16 & 0xff) != minor)
        return false;
    uint16_t fields[sizeof *listed / sizeof(uint16_t)];
    memcpy(fields, &listed[minor - FIRST_MINOR_WITH_OFFSETS], sizeof fields);
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        fields[i] = fields[i] ? (uint16_t)list[fields[i]] : 0;
    memcpy(&python->layout, fields, sizeof fields);
    const uint8_t *collector = listed_collector[minor - FIRST_MINOR_WITH_OFFSETS];
    python->collecting = (uint32_t)(list[collector[0]] + list[collector[1]]);
    python->layout.other_content += UTF8_FIELDS_SIZE;
    python->layout.kind_shift = list[FREE_THREADED_WORD] && minor > FIRST_MINOR_WITH_OFFSETS ? 8 : 2;
    return true;
}

/* Py_GetVersion writes to a buffer of its own, so the release is told by what it exports. */
static unsigned minor_of(const struct module *module) {
    static const char first_exported[][32] = {"PyOS_FSPath", "PyContext_New", "PyConfig_Clear", "PyFrame_GetBack",
                                              "PyGC_Enable"};
    const unsigned long *version = symbol_in(module, "Py_Version");
    if (version)
        return *version >> 24 == 3 ? *version >> 16 & 0xff : 0;
    unsigned count = 0;
    while (count < COUNT_OF(first_exported) && symbol_in(module, first_exported[count]))
        count++;
    return count ? OLDEST_MINOR + count - 1 : 0;
}

static const struct interpreter *describe(const struct module *module) {
    struct interpreter *python = arena_allocate(sizeof *python);
    if (!python)
        return NULL;
    *python = (struct interpreter){.code_type = symbol_in(module, "PyCode_Type"),
                                   .cell_type = symbol_in(module, "PyCell_Type"),
                                   .truth = symbol_in(module, "_Py_TrueStruct"),
                                   .runtime = symbol_in(module, "_PyRuntime"),
                                   .is_initialised = symbol_in(module, "Py_IsInitialized"),
                                   .own_state = symbol_in(module, "PyGILState_GetThisThreadState"),
                                   .module = module};
    unsigned minor = minor_of(module);
    /* A build that traces references has larger objects. */
    if (!python->code_type || !python->own_state || minor < OLDEST_MINOR || symbol_in(module, "_Py_PrintReferences"))
        return python;
    if (minor < FIRST_MINOR_WITH_OFFSETS)
        python->layout = fixed[minor - OLDEST_MINOR];
    else if (minor - FIRST_MINOR_WITH_OFFSETS >= COUNT_OF(listed) || !read_listed_layout(python, minor))
        return python;
    python->minor = minor;
    return python;
}

/* A program that is linked to a second copy has one that never starts. The first in the loader's order runs. */
static const struct interpreter *search(const struct interpreter *known) {
    for (unsigned i = 0; module_by_index(i); i++) {
        const struct module *module = module_by_index(i);
        void *is_initialised = LOAD(module->end) ? symbol_in(module, "Py_IsInitialized") : NULL;
        if (is_initialised)
            return known && known->module == module && (void *)known->is_initialised == is_initialised
                       ? known
                       : describe(module);
    }
    return NULL;
}

static const struct interpreter *permanent; /* loaded at the start, so it is never unloaded */
static const struct interpreter *found;
static unsigned found_at;

static void update(void *changes) {
    const struct interpreter *python = search(LOAD(found));
    STORE(found, python);
    if (python && python->module->at_startup)
        STORE(permanent, python);
    STORE(found_at, *(unsigned *)changes);
}

/* Another thread may unload a library that is being searched. The next call then tries again. */
RARELY_CALLED static const struct interpreter *find_again(unsigned changes) {
    int saved_errno = errno;
    guard_run(update, &changes, 0);
    errno = saved_errno;
    return LOAD(found_at) == changes ? LOAD(found) : NULL;
}

const struct interpreter *interpreter_find(void) {
    const struct interpreter *python = LOAD(permanent);
    if (python)
        return python;
    unsigned changes = LOAD(modules_loaded) + LOAD(modules_unloaded);
    return LIKELY(changes == LOAD(found_at)) ? LOAD(found) : find_again(changes);
}

const struct interpreter *interpreter_found_at_startup(void) {
    const struct interpreter *python = LOAD(permanent);
    return python && python->minor ? python : NULL;
}

RARELY_CALLED bool interpreter_is_ending_here(void) {
    return syscall(SYS_gettid) == process_id();
}

/* Of the oldest interpreter: that list starts with the newest too. */
const char *interpreter_next_state(const struct interpreter *python, const char *state) {
    void *(*first_interpreter)(void) = symbol_in(python->module, "PyInterpreterState_Head");
    void *(*next_interpreter)(void *) = symbol_in(python->module, "PyInterpreterState_Next");
    void *(*first_thread)(void *) = symbol_in(python->module, "PyInterpreterState_ThreadHead");
    void *(*next_thread)(void *) = symbol_in(python->module, "PyThreadState_Next");
    if (!python->minor || !first_interpreter || !next_interpreter || !first_thread || !next_thread ||
        !first_interpreter())
        return NULL;
    if (state)
        return next_thread((void *)state);
    void *interpreter = first_interpreter();
    while (next_interpreter(interpreter))
        interpreter = next_interpreter(interpreter);
    return first_thread(interpreter);
}

const char *interpreter_main_state(const struct interpreter *python) {
    const char *state = NULL, *next;
    for (int i = 0; i < MOST_THREADS && (next = interpreter_next_state(python, state)); i++)
        state = next;
    return state;
}
