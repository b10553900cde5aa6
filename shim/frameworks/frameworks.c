#include "shim/frameworks/frameworks.h"

#include "shim/base/settings.h"
#include "shim/bind/scan.h"
#include "shim/frameworks/compiled.h"
#include "shim/frameworks/exception.h"
#include "shim/frameworks/framework.h"
#include "shim/frameworks/tensors.h"

#define FRAMEWORK(name) extern const struct framework name##_framework;
#include "shim/frameworks/frameworks.def"
#undef FRAMEWORK

static const struct framework *const frameworks[] = {
#define FRAMEWORK(name) &name##_framework,
#include "shim/frameworks/frameworks.def"
#undef FRAMEWORK
};

static bool is_loaded[COUNT_OF(frameworks)];

static bool says_nothing(struct placing placing, const struct caller *caller) {
    return placing.site == caller->site && !placing.holder && !placing.is_backward && !placing.has_no_line;
}

/* The first that has something to say. Each sees all work, to know whether the GPU has any. */
static struct placing place(const struct caller *caller) {
    struct placing placing = {.site = caller->site};
    for (size_t i = 0; i < COUNT_OF(frameworks); i++)
        if (LOAD(is_loaded[i]) && frameworks[i]->place) {
            struct placing said = frameworks[i]->place(caller);
            placing = says_nothing(placing, caller) ? said : placing;
        }
    return placing;
}

static void see_object(struct module *module) {
    exception_see_object(module);
    for (size_t i = 0; i < COUNT_OF(frameworks); i++)
        if (frameworks[i]->see_object(module)) {
            STORE(is_loaded[i], true);
            STORE(site_placer, place);
        }
}

static const struct framework *owner_of_symbol(const char *name) {
    for (size_t i = 0; i < COUNT_OF(frameworks); i++)
        if (LOAD(is_loaded[i]) && frameworks[i]->symbol && strcmp(name, frameworks[i]->symbol) == 0)
            return frameworks[i];
    return NULL;
}

bool frameworks_want_symbol(const char *name) {
    return owner_of_symbol(name);
}

void *frameworks_wrap_symbol(const char *name, void *real) {
    const struct framework *owner = owner_of_symbol(name);
    return owner ? owner->wrap_symbol(real) : real;
}

void frameworks_start(void) {
    if (!settings.frameworks)
        return;
    scan_on_object = see_object;
    observer_add(&workspace_observer);
}

void frameworks_after_fork(void) {
    tensors_after_fork();
    compiled_after_fork();
    for (size_t i = 0; i < COUNT_OF(frameworks); i++)
        if (is_loaded[i])
            frameworks[i]->after_fork();
}
