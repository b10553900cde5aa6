/* What the folder of one framework defines. frameworks.def lists them. */
#pragma once

#include "shim/bind/module.h"
#include "shim/stacks/site.h"

struct framework {
    /* Sees each new object under the loader's lock, and hooks those that are its own. Returns whether it is one. */
    bool (*see_object)(struct module *module);

    /* Gives work and tensors their layer and phase. For a caller that is not its own, it returns the caller's site. */
    struct placing (*place)(const struct caller *caller);

    void (*after_fork)(void);

    /* A name that is looked up in one of its objects, or NULL, and what the program gets in place of that address. */
    const char *symbol;
    void *(*wrap_symbol)(void *real);
};

/* Says in the trace, once for each `told`, what a hook that has stayed off would have shown. */
void framework_note_off(bool *told, const char *framework, const char *lacks, const char *reason);
