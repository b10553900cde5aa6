#include "shim/device/environment.h"

#include "shim/base/pages.h"
#include "shim/base/settings.h"
#include "shim/bind/next.h"
#include "shim/process/trace.h"

#include <errno.h>
#include <stdlib.h>

enum {
    MOST_CHANGES = 64
};

static const char watched[][24] = {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "CUDA_LAUNCH_BLOCKING"};
static const char *values[COUNT_OF(watched)];
static bool watching;
static unsigned changes;

static const char *value_now(size_t index) {
    const char *value = environment_get(watched[index]);
    return value ? arena_intern(span_of(value)) : NULL;
}

void environment_watch(void) {
    for (size_t i = 0; i < COUNT_OF(watched); i++)
        values[i] = value_now(i);
    STORE(watching, true);
}

static int after_change(int result) {
    int saved_errno = errno;
    for (size_t i = 0; LOAD(watching) && changes < MOST_CHANGES && i < COUNT_OF(watched); i++) {
        const char *value = value_now(i);
        if (value == values[i] || !trace_is_ours())
            continue;
        values[i] = value;
        changes++;
        struct note note = note_begin(NOTE(environment));
        note_text(&note, FIELD(environment, name), watched[i]);
        if (value)
            note_text(&note, FIELD(environment, value), value);
        trace_note(&note);
    }
    errno = saved_errno;
    return result;
}

EXPORTED int setenv(const char *name, const char *value, int replace) {
    return after_change(NEXT(setenv)(name, value, replace));
}

EXPORTED int putenv(char *entry) {
    return after_change(NEXT(putenv)(entry));
}

EXPORTED int unsetenv(const char *name) {
    return after_change(NEXT(unsetenv)(name));
}
