/* Swaps the slots through which an object reaches GPU functions. Needs the loader's lock. */
#pragma once

#include "shim/bind/module.h"

/* `deep_bound` objects prefer libc's dlopen and sigaction to the shim's, so those slots are swapped too. */
void slots_swap(struct module *module, bool deep_bound);
