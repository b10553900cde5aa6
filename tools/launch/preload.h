/* Arranges for the shim to be loaded into a command. */
#pragma once

#include <stdbool.h>

/* Adds the shim to LD_PRELOAD, after what is there. Exits if it cannot be found. */
void preload_shim(void);

/* Warns, and returns true, if the loader will ignore LD_PRELOAD for this program. */
bool preload_warn_if_ignored(const char *program);

/* The file that a shell would run for this name, or NULL. The caller frees it. */
char *find_program(const char *name);
