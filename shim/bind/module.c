#include "shim/bind/module.h"

#include "common/gpu_library.h"
#include "shim/base/files.h"
#include "shim/base/pages.h"
#include "shim/base/peek.h"
#include "shim/bind/next.h"

#include <dlfcn.h>
#include <sys/auxv.h>

enum {
    MAX_MODULES = 8192,
    LONGEST_BUILD_ID = 32
};

static struct module modules[MAX_MODULES], *first, *unused;
static unsigned module_count;
static bool started;
unsigned modules_loaded, modules_unloaded;

struct module *modules_first(void) {
    return first;
}

struct module *module_by_index(unsigned index) {
    return index < LOAD(module_count) ? &modules[index] : NULL;
}

static bool in_segment(const struct module *module, uintptr_t address) {
    for (unsigned i = 0; i < module->segment_count; i++) {
        const ElfW(Phdr) *segment = &module->segments[i];
        if (segment->p_type == PT_LOAD && address - (module->dynamic.base + segment->p_vaddr) < segment->p_memsz)
            return true;
    }
    return false;
}

/* The kernel leaves the gaps between the loader's own segments free, and a small library can come to lie in one. */
bool module_contains(const struct module *module, const void *address) {
    return (uintptr_t)address < LOAD(module->end) && (uintptr_t)address >= module->start &&
           (!module->at_startup || in_segment(module, (uintptr_t)address));
}

struct module *module_at(const void *address) {
    for (unsigned i = 0, count = LOAD(module_count); i < count; i++)
        if (module_contains(&modules[i], address))
            return &modules[i];
    return NULL;
}

struct module *module_named(const char *name) {
    for (unsigned i = 0, count = LOAD(module_count); i < count; i++) {
        struct module *module = &modules[i];
        if (LOAD(module->end) && (strcmp(module->soname, name) == 0 || strcmp(module->path, name) == 0))
            return module;
    }
    return NULL;
}

/* A handle is the object's link map. */
struct module *module_of_handle(const void *handle) {
    for (unsigned i = 0, count = LOAD(module_count); i < count; i++)
        if (modules[i].map == handle && LOAD(modules[i].end))
            return &modules[i];
    return NULL;
}

struct module *module_of_library(const struct library *library) {
    for (unsigned i = 0, count = LOAD(module_count); i < count; i++)
        if (LOAD(modules[i].end) && modules[i].library == library)
            return &modules[i];
    return NULL;
}

static bool take_segments(struct module *module, const void *start) {
    ElfW(Ehdr) header;
    if (!peek(NULL, &header, start, sizeof header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    const ElfW(Phdr) *segments = (const ElfW(Phdr) *)((const char *)start + header.e_phoff);
    if (!peek_is_readable(NULL, segments, header.e_phnum * sizeof *segments))
        return false;
    module->segments = segments;
    module->segment_count = header.e_phnum;
    for (unsigned i = 0; i < header.e_phnum; i++)
        if (segments[i].p_type == PT_DYNAMIC)
            return module->map->l_addr + segments[i].p_vaddr == (uintptr_t)module->map->l_ld;
    return false;
}

static int take_listed_segments(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size;
    struct module *module = context;
    if (object->dlpi_addr != module->map->l_addr || object->dlpi_name != module->map->l_name)
        return 0;
    module->segments = object->dlpi_phdr;
    module->segment_count = object->dlpi_phnum;
    return 1;
}

/* Almost every object starts with its header. Asking the loader takes a lock that a fork may have left held. */
static void find_segments(struct module *module) {
    if (take_segments(module, (const void *)module->map->l_addr))
        return;
    module->segment_count = 0;
    dl_iterate_phdr(take_listed_segments, module);
}

static void read_notes(struct module *module, const char *notes, size_t size, size_t alignment) {
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
        const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(notes + at);
        size_t content = (at + sizeof *note + note->n_namesz + alignment - 1) & -alignment;
        at = (content + note->n_descsz + alignment - 1) & -alignment;
        if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 && note->n_descsz <= LONGEST_BUILD_ID &&
            at <= size) {
            char buffer[2 * LONGEST_BUILD_ID + 1];
            struct text hex = text_in(buffer, sizeof buffer);
            text_add_hex(&hex, notes + content, note->n_descsz);
            module->build_id = arena_intern(span_of(buffer));
        }
        module->is_go |= at <= size && note->n_namesz >= sizeof "Go" && memcmp(note + 1, "Go", sizeof "Go") == 0;
    }
}

static uintptr_t read_segments(struct module *module) {
    uintptr_t end = 0;
    module->start = UINTPTR_MAX;
    for (unsigned i = 0; i < module->segment_count; i++) {
        const ElfW(Phdr) *segment = &module->segments[i];
        uintptr_t address = module->map->l_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD) {
            module->start = address < module->start ? address : module->start;
            end = address + segment->p_memsz > end ? address + segment->p_memsz : end;
        } else if (segment->p_type == PT_GNU_RELRO) {
            module->relro_start = address & -page_size();
            module->relro_end = (address + segment->p_memsz) & -page_size();
        } else if (segment->p_type == PT_GNU_EH_FRAME) {
            module->unwind_index = (const void *)address;
        } else if (segment->p_type == PT_NOTE && peek_is_readable(NULL, (const void *)address, segment->p_memsz)) {
            read_notes(module, (const char *)address, segment->p_memsz, segment->p_align == 8 ? 8 : 4);
        }
    }
    return end;
}

static const char *absolute_path(const struct link_map *map) {
    if (map->l_name[0] == '/' || (map->l_name[0] && !strchr(map->l_name, '/')))
        return arena_intern(span_of(map->l_name));
    struct text path = text_open(PATH_CAPACITY);
    if (map->l_name[0])
        path_resolve(map->l_name, &path);
    else if (!getauxval(AT_BASE) || !link_read("/proc/self/exe", &path))
        path_resolve((const char *)getauxval(AT_EXECFN), &path); /* started through the loader */
    const char *kept = arena_intern(span_of(path.bytes));
    text_close(&path);
    return kept;
}

static struct module *describe(struct link_map *map) {
    struct module *module = unused ? unused : module_count < MAX_MODULES ? &modules[module_count] : NULL;
    if (!module)
        return NULL;
    bool reused = module == unused;
    unused = reused ? unused->next : NULL;
    *module = (struct module){.map = map, .dynamic = dynamic_of(map), .build_id = "", .is_new = true};
    module->at_startup = !started;
    module->path = absolute_path(map);
    const char *soname = dynamic_string(&module->dynamic, DT_SONAME);
    module->soname = soname ? arena_intern(span_of(soname)) : path_base(module->path);
    find_segments(module);
    STORE(module->end, read_segments(module));
    STORE(module_count, module_count + !reused);
    FETCH_ADD(modules_loaded, 1);
    return module;
}

static bool describes(const struct module *module, const struct link_map *map) {
    return module->map == map && module->dynamic.base == map->l_addr && module->dynamic.entries == map->l_ld;
}

/* The loader adds to the end of its list, so whatever is out of step with it has been unloaded. */
struct module *modules_update(void (*on_unload)(struct module *module)) {
    struct module **link = &first, *first_new = NULL;
    struct link_map *map = next_first_object();
    while (*link) {
        struct module *module = *link;
        module->is_new = false;
        if (map && describes(module, map)) {
            link = &module->next;
            map = map->l_next;
            continue;
        }
        on_unload(module);
        STORE(module->end, 0);
        FETCH_ADD(modules_unloaded, 1);
        *link = module->next;
        module->next = unused;
        unused = module;
    }
    for (; map && (*link = describe(map)); map = map->l_next) {
        first_new = first_new ? first_new : *link;
        link = &(*link)->next;
    }
    started = true;
    return first_new;
}
