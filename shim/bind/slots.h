/* Swaps the slots through which an object reaches GPU functions. Needs the loader's lock. */
#pragma once

#include "shim/bind/module.h"

/* `deep_bound` objects prefer libc's dlopen and sigaction to the shim's, so those slots are swapped too. */
void slots_swap(struct module *module, bool deep_bound);

/*
 * Sends the object's calls of a function of another object to `hook`, having set `*real` to where they went. Fails if
 * it has no such slot, or if `*real` is already something else.
 */
bool slots_redirect(struct module *module, const char *name, void *hook, void **real);

/* The same for a virtual method that the object itself defines: its tables of methods get the hook. */
bool slots_redirect_method(struct module *module, const char *name, void *hook, void **real);
