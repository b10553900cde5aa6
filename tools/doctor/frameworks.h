/* The probes of probe.py, in the user's Python. */
#pragma once

#include "tools/doctor/probe.h"

/* The one that is named, or without a name the one on PATH. NULL if there is none. The caller frees it. */
char *python_find(const char *name);

/* With a NULL module, `version` is Python's and `works` lists the modules that can be probed, between spaces. */
struct probe framework_probe(const struct probe_place *place, const char *python, const char *module);
