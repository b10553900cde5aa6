#include "shim/device/driver.h"

#include "shim/bind/module.h"
#include "shim/process/process.h"

struct driver driver;
static const struct library *chosen;

static const struct module *find_module(void) {
    const struct module *module = chosen ? module_of_library(chosen) : NULL;
    for (unsigned i = 0; !module && module_by_index(i); i++) {
        const struct module *candidate = module_by_index(i);
        if (candidate->end && candidate->library && candidate->library->family == FAMILY_DRIVER)
            module = candidate;
    }
    return module;
}

void driver_find_functions(void) {
    const struct module *module = find_module();
#define FIND(name, ...) driver.name = module ? dynamic_address(&module->dynamic, span_of(#name)) : NULL;
    FOR_EACH_DRIVER_FUNCTION(FIND)
}

void driver_choose(const struct library *library) {
    if (EXCHANGE(chosen, library) != library)
        driver_find_functions();
}

bool driver_is_usable(void) {
    return LOAD(process_facts.initialised) && !process_facts.parent_initialised;
}

/* With a position of our own, which takes nothing from the program's. */
static uint64_t log_position_plus_one;

/* A forked child must not touch its parent's driver. */
static bool has_log(void) {
    return driver.cuLogsCurrent && driver.cuLogsDumpToMemory && !process_facts.parent_initialised;
}

void driver_skip_log(void) {
    unsigned position = 0;
    if (has_log() && driver.cuLogsCurrent(&position, 0) == 0)
        STORE(log_position_plus_one, position + 1ULL);
}

void driver_read_log(struct text *text) {
    enum {
        LOG_SIZE = 25600
    };
    uint64_t known = LOAD(log_position_plus_one);
    unsigned position = (unsigned)(known - 1);
    size_t size = LOG_SIZE;
    struct text log = has_log() ? text_open(LOG_SIZE + 1) : (struct text){0};
    if (log.capacity && driver.cuLogsDumpToMemory(known ? &position : NULL, log.bytes, &size, 0) == 0) {
        struct span rest = {log.bytes, strnlen(log.bytes, size < LOG_SIZE ? size : LOG_SIZE)};
        while (rest.length >= text->capacity && memchr(rest.text, '\n', rest.length - 1))
            span_cut(&rest, '\n');
        text_add(text, rest);
    }
    text_close(&log);
}

void *driver_current_context(void) {
    void *context = NULL;
    return driver_is_usable() && DRIVER(cuCtxGetCurrent, &context) == 0 ? context : NULL;
}

int driver_current_device(void) {
    int device = -1;
    return driver_current_context() && DRIVER(cuCtxGetDevice, &device) == 0 ? device : -1;
}

int driver_device_of_context(void *context) {
    int device = -1;
    if (driver_is_usable() && DRIVER(cuCtxPushCurrent_v2, context) == 0) {
        DRIVER(cuCtxGetDevice, &device);
        DRIVER(cuCtxPopCurrent_v2, &context);
    }
    return device;
}

int driver_relax_capture(void) {
    int mode = CAPTURE_MODE_RELAXED;
    return DRIVER(cuThreadExchangeStreamCaptureMode, &mode) == 0 ? mode : CAPTURE_MODE_RELAXED;
}

void driver_restore_capture(int mode) {
    if (mode != CAPTURE_MODE_RELAXED)
        DRIVER(cuThreadExchangeStreamCaptureMode, &mode);
}
