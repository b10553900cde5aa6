/* Swaps the slots through which an object reaches GPU functions. Needs the loader's lock. */
#pragma once

#include "shim/bind/module.h"

/* `deep_bound` objects prefer libc's dlopen and sigaction to the shim's, so those slots are swapped too. */
void slots_swap(struct module *module, bool deep_bound);

/* Points every slot for an imported function somewhere else. For objects that only the shim uses. */
void slots_redirect(const struct link_map *map, const char *name, void *replacement);
