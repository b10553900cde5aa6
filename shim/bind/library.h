/* Notes the GPU libraries among the loaded objects. Needs the loader's lock. */
#pragma once

#include "shim/bind/module.h"

/* Sets `module->library`. `requested_by` may be NULL. */
void library_loaded(struct module *module, const char *requested_by);
void library_unloaded(const struct module *module);

/* A function of a loaded library, without the loader's help; NULL if it has none. */
void *library_function(const struct library *library, const char *name);
