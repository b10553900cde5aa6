#include "shim/bind/lazy.h"

#include "shim/base/pages.h"
#include "shim/bind/load_notes.h"
#include "shim/bind/lookup.h"
#include "shim/bind/next.h"

#include <dlfcn.h>
#include <errno.h>

struct lazy_slot {
    struct module *module; /* NULL while the entry is unused */
    void **slot;
    void *original;
    struct span name;
    const char *version;
    struct binding *binding;
    bool resolved;
    /* The answer, while only one object can give it and that one is sure to be in scope and to stay. */
    void *certain;
    unsigned providers;
    struct lazy_slot *next;
};

static struct lazy_slot *lazy_slots, *unused;

/* A definition with no version satisfies any. */
static bool provides(const struct module *module, const struct lazy_slot *lazy) {
    const ElfW(Sym) *symbol = dynamic_definition(&module->dynamic, lazy->name);
    const char *version = symbol && lazy->version ? dynamic_version(&module->dynamic, symbol) : NULL;
    return symbol && (!version || strcmp(version, lazy->version) == 0);
}

static void count_providers(struct lazy_slot *lazy, const struct module *module) {
    for (; module; module = module->next) {
        if (!provides(module, lazy))
            continue;
        bool stays =
            module->at_startup || module == lazy->module || dynamic_needs(&lazy->module->dynamic, module->soname);
        /* Of the objects that the program starts with, the first wins over all that come later. */
        if (lazy->providers && lazy->module->at_startup && lazy->certain)
            return;
        STORE(lazy->certain, !lazy->providers++ && stays ? dynamic_address(&module->dynamic, lazy->name) : NULL);
    }
}

void *lazy_slot_add(struct module *module, void **slot, const ElfW(Sym) * symbol) {
    struct span name = span_of(module->dynamic.strings + symbol->st_name);
    if (!binding_is_wanted(name))
        return *slot;
    struct lazy_slot *lazy = unused ? unused : arena_allocate(sizeof *lazy);
    struct binding *binding = !lazy ? NULL : lazy->binding ? lazy->binding : binding_take();
    if (!binding)
        return *slot;
    unused = lazy->next;
    *lazy = (struct lazy_slot){.module = module,
                               .slot = slot,
                               .original = *slot,
                               .name = name,
                               .version = dynamic_version(&module->dynamic, symbol),
                               .binding = binding,
                               .next = lazy_slots};
    lazy_slots = binding->lazy = lazy;
    count_providers(lazy, modules_first());
    return binding_thunk(binding);
}

void lazy_slots_see(const struct module *first_new) {
    for (struct lazy_slot *lazy = lazy_slots; lazy; lazy = lazy->next)
        if (!LOAD(lazy->resolved))
            count_providers(lazy, first_new);
}

void lazy_slots_forget(const struct module *unloaded) {
    for (struct lazy_slot **link = &lazy_slots, *lazy; (lazy = *link);) {
        if (lazy->module != unloaded) {
            link = &lazy->next;
            continue;
        }
        *link = lazy->next;
        lazy->module = NULL;
        lazy->next = unused;
        unused = lazy;
    }
}

void *lazy_slot_original(const struct lazy_slot *lazy) {
    return lazy->original;
}

/* dlvsym alone would pass over an interposer that has no versions, which the loader accepts. */
static void *ask_loader(const struct lazy_slot *lazy) {
    void *scope = RTLD_DEFAULT, *found = lookup_as(lazy->module, scope, lazy->name.text, NULL);
    /* A program that is not position-independent answers with its own PLT entry. */
    if (found && lazy->module == modules_first() && module_contains(lazy->module, found))
        found = lookup_as(lazy->module, scope = RTLD_NEXT, lazy->name.text, NULL);
    const struct module *provider = module_at(found);
    if (lazy->version && provider && dynamic_definition(&provider->dynamic, lazy->name) && !provides(provider, lazy))
        found = lookup_as(lazy->module, scope, lazy->name.text, lazy->version);
    return found;
}

void *lazy_slot_resolve(struct thread *thread, struct lazy_slot *lazy) {
    int saved_errno = errno;
    void *real = LOAD(lazy->certain);
    if (!real) {
        dl_error_collect(thread);
        real = ask_loader(lazy);
        dl_error_discard_own();
    }
    if (!real)
        load_note_unbound(thread, lazy->module, lazy->name);
    void *thunk = real ? binding_wrap(lazy->name, real) : NULL;
    /* Whatever is not a GPU library's is left to the loader, with its errors. */
    void *value = thunk != real ? thunk : lazy->original;
    STORE(*lazy->slot, value);
    STORE(lazy->resolved, true);
    errno = saved_errno;
    return value;
}
