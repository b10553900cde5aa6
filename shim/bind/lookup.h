#pragma once

#include "shim/bind/module.h"

/* dlsym, or dlvsym with a version, as if `caller` had called it: in its scope, and with its dependencies. */
void *lookup_as(struct module *caller, void *handle, const char *name, const char *version);
