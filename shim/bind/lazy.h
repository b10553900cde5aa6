/* Slots that the loader would resolve at their first call. The shim does it then, as the loader would. */
#pragma once

#include "shim/bind/binding.h"
#include "shim/record/thread.h"

/* These three need the loader's lock. The first returns what to put in the slot. */
void *lazy_slot_add(struct module *module, void **slot, const ElfW(Sym) * symbol);
void lazy_slots_see(const struct module *first_new);
void lazy_slots_forget(const struct module *unloaded);

/* Stores the slot's final value, and returns it. */
void *lazy_slot_resolve(struct thread *thread, struct lazy_slot *lazy);

/* Where the call goes if the shim cannot resolve the slot just now. */
void *lazy_slot_original(const struct lazy_slot *lazy);
