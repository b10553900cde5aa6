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

int driver_relax_capture(void) {
    int mode = CAPTURE_MODE_RELAXED;
    return DRIVER(cuThreadExchangeStreamCaptureMode, &mode) == 0 ? mode : CAPTURE_MODE_RELAXED;
}

void driver_restore_capture(int mode) {
    if (mode != CAPTURE_MODE_RELAXED)
        DRIVER(cuThreadExchangeStreamCaptureMode, &mode);
}
