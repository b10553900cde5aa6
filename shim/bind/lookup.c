#include "shim/bind/lookup.h"

#include "shim/bind/next.h"

#include <dlfcn.h>

static const void *epilogue_of(struct module *module) {
    for (unsigned i = 0; i < module->segment_count && !LOAD(module->epilogue); i++) {
        const ElfW(Phdr) *segment = &module->segments[i];
        if (segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_X)) == (PF_R | PF_X))
            STORE(module->epilogue,
                  arch_find_epilogue((const void *)(module->dynamic.base + segment->p_vaddr), segment->p_filesz));
    }
    return module->epilogue;
}

void *lookup_as(struct module *caller, void *handle, const char *name, const char *version) {
    void *function = next_function(version ? NEXT_dlvsym : NEXT_dlsym);
    const void *epilogue = caller ? epilogue_of(caller) : NULL;
    if (epilogue)
        return arch_call_from(epilogue, function, handle, name, version);
    return version ? NEXT(dlvsym)(handle, name, version) : NEXT(dlsym)(handle, name);
}
