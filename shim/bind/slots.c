#include "shim/bind/slots.h"

#include "common/api_rows.h"
#include "shim/base/guest.h"
#include "shim/base/pages.h"
#include "shim/bind/binding.h"
#include "shim/bind/lazy.h"
#include "shim/bind/next.h"

#include <sys/mman.h>

struct walk {
    struct module *module;
    bool deep_bound, unprotected;
};

typedef void slot_visitor(void *context, void **slot, const ElfW(Sym) * symbol, bool is_call);

static void visit_table(const struct dynamic *dynamic, const ElfW(Rela) * table, size_t first, size_t size,
                        slot_visitor *visit, void *context) {
    for (size_t i = first; table && i < size / sizeof *table; i++) {
        uint64_t type = ELF64_R_TYPE(table[i].r_info), symbol = ELF64_R_SYM(table[i].r_info);
        uintptr_t slot = dynamic->base + table[i].r_offset;
        bool is_pointer = type == ARCH_JUMP_SLOT || type == ARCH_GLOBAL_DATA || type == ARCH_ABSOLUTE;
        if (is_pointer && symbol && !table[i].r_addend && slot % sizeof(void *) == 0)
            visit(context, (void **)slot, &dynamic->symbols[symbol], type == ARCH_JUMP_SLOT);
    }
}

static void visit_slots(const struct dynamic *dynamic, slot_visitor *visit, void *context) {
    visit_table(dynamic, dynamic_pointer(dynamic, DT_RELA), dynamic_value(dynamic, DT_RELACOUNT),
                dynamic_value(dynamic, DT_RELASZ), visit, context);
    visit_table(dynamic, dynamic_pointer(dynamic, DT_JMPREL), 0, dynamic_value(dynamic, DT_PLTRELSZ), visit, context);
}

static bool protect_relro(const struct module *module, int protection) {
    return mprotect((void *)module->relro_start, module->relro_end - module->relro_start, protection) == 0;
}

static bool in_writable_segment(const struct module *module, uintptr_t address) {
    for (unsigned i = 0; i < module->segment_count; i++) {
        const ElfW(Phdr) *segment = &module->segments[i];
        if (segment->p_type == PT_LOAD && address - (module->dynamic.base + segment->p_vaddr) < segment->p_memsz)
            return segment->p_flags & PF_W;
    }
    return false;
}

static void store(struct walk *walk, void **slot, void *value) {
    const struct module *module = walk->module;
    uintptr_t address = (uintptr_t)slot;
    if (*slot == value || !in_writable_segment(module, address))
        return;
    if (address >= module->relro_start && address < module->relro_end && !walk->unprotected &&
        !(walk->unprotected = protect_relro(module, PROT_READ | PROT_WRITE)))
        return;
    STORE(*slot, value);
}

static void swap_libc_slot(struct walk *walk, void **slot, const char *name, bool unresolved) {
    enum next_function function = next_function_named(name);
    if (function == NEXT_COUNT || (*slot != next_function(function) && !unresolved))
        return;
    struct dynamic own = dynamic_of(next_own_object());
    store(walk, slot, dynamic_address(&own, span_of(name)));
}

static void swap_slot(void *context, void **slot, const ElfW(Sym) * symbol, bool is_call) {
    struct walk *walk = context;
    struct module *module = walk->module;
    /*
     * Pointers into the object itself are most of its slots, and matter only in a GPU library or while a call is
     * unresolved. The symbol is read last, since that is a cache miss.
     */
    if (!module->library && module_contains(module, *slot) && (!is_call || symbol->st_shndx != SHN_UNDEF))
        return;
    const char *name = module->dynamic.strings + symbol->st_name;
    bool unresolved =
        is_call && module_contains(module, *slot) && (uintptr_t)*slot != module->dynamic.base + symbol->st_value;
    if (!api_may_have(name)) {
        if (walk->deep_bound && symbol->st_shndx == SHN_UNDEF)
            swap_libc_slot(walk, slot, name, unresolved);
    } else if (unresolved) {
        store(walk, slot, lazy_slot_add(module, slot, symbol));
    } else {
        store(walk, slot, binding_wrap(span_of(name), *slot));
    }
}

void slots_swap(struct module *module, bool deep_bound) {
    struct walk walk = {module, deep_bound, false};
    visit_slots(&module->dynamic, swap_slot, &walk);
    if (walk.unprotected)
        protect_relro(module, PROT_READ);
}

struct redirection {
    struct walk walk;
    const char *name;
    void *hook, **real;
    bool is_done;
};

static void *first_definition(const char *name) {
    for (const struct module *module = modules_first(); module; module = module->next)
        if (dynamic_definition(&module->dynamic, span_of(name)))
            return dynamic_address(&module->dynamic, span_of(name));
    return NULL;
}

static void redirect_slot(void *context, void **slot, const ElfW(Sym) * symbol, bool is_call) {
    struct redirection *wanted = context;
    const struct module *module = wanted->walk.module;
    /* An undefined symbol has a value where a program's stub stands for the function everywhere. */
    if (symbol->st_shndx != SHN_UNDEF || symbol->st_value ||
        strcmp(module->dynamic.strings + symbol->st_name, wanted->name) != 0)
        return;
    void *real = is_call && module_contains(module, *slot) ? first_definition(wanted->name) : *slot;
    if (!real || real == wanted->hook || (*wanted->real && *wanted->real != real))
        return;
    STORE(*wanted->real, real);
    store(&wanted->walk, slot, wanted->hook);
    wanted->is_done |= *slot == wanted->hook;
}

static void redirect_method(void *context, void **slot, const ElfW(Sym) * symbol, bool is_call) {
    struct redirection *wanted = context;
    if (is_call || *slot != *wanted->real ||
        strcmp(wanted->walk.module->dynamic.strings + symbol->st_name, wanted->name) != 0)
        return;
    store(&wanted->walk, slot, wanted->hook);
    wanted->is_done |= *slot == wanted->hook;
}

bool slots_redirect_method(struct module *module, const char *name, void *hook, void **real) {
    struct redirection wanted = {{module, false, false}, name, hook, real, false};
    if (*real)
        return false;
    STORE(*real, dynamic_address(&module->dynamic, span_of(name)));
    if (*real)
        visit_slots(&module->dynamic, redirect_method, &wanted);
    if (wanted.walk.unprotected)
        protect_relro(module, PROT_READ);
    return wanted.is_done;
}

bool slots_redirect(struct module *module, const char *name, void *hook, void **real) {
    struct redirection wanted = {{module, false, false}, name, hook, real, false};
    visit_slots(&module->dynamic, redirect_slot, &wanted);
    if (wanted.walk.unprotected)
        protect_relro(module, PROT_READ);
    return wanted.is_done;
}
