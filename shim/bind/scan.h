/* Brings the shim up to date with the loader: new objects are noted and their slots swapped. */
#pragma once

#include "shim/bind/dl_error.h"
#include "shim/bind/module.h"

/* Called under the loader's lock, after a scan that found GPU libraries or lost any. */
extern void (*scan_on_libraries)(void);

/* For a caller that holds the loader's lock already, or runs before main. Returns the first new object. */
struct module *scan_while_locked(const struct request *request);

struct module *scan(struct thread *thread, const struct request *request);

/* Unless it is NULL, this sees each new object under the loader's lock, before its constructors run. */
extern void (*scan_on_object)(struct module *module);
