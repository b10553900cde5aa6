#pragma once

#include <stdbool.h>

/* False until the shim has started, and for ever in a second copy of it. */
extern bool shim_is_active;

/* Forgets the parent's trace. Also for a fork that libc's handlers did not see. */
void shim_after_fork(void);
