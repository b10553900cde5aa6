/* Gives the nn.Module that a thread is running the name that named_modules() has for it. */
#pragma once

#include "shim/stacks/site.h"

struct running {
    uint32_t layer;     /* or 0 */
    const char *module; /* the object */
    bool is_lone;       /* it has neither parent nor child */
};

/* `methods` are the code objects of the two methods whose `self` counts. */
struct running modules_running(const struct caller *caller, const char *const methods[2]);

bool module_is_one(const struct interpreter *python, const char *local);
bool module_is_training(const struct interpreter *python, const char *module);

/* What is known of a module's address is then checked again, as it is twice a second anyway. */
void modules_may_have_changed(void);
void modules_after_fork(void);
