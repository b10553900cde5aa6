/* The shim's own table of loaded objects. It changes only under the loader's lock, and is read without any. */
#pragma once

#include "shim/bind/dynamic.h"
#include "shim/record/function.h"

struct module {
    uintptr_t start, end; /* both 0 once it is unloaded */
    struct link_map *map;
    struct dynamic dynamic;
    const char *path, *soname;
    const char *build_id; /* hexadecimal; empty if it has none */
    uintptr_t relro_start, relro_end;
    const void *unwind_index;
    const void *epilogue; /* for arch_call_from */
    const ElfW(Phdr) * segments;
    unsigned segment_count;
    struct library *library; /* if it is a GPU library */
    bool at_startup, is_new, is_go;
    struct module *next; /* in the loader's order */
};

/* So far. What is worked out from the table holds while these stay the same. */
extern unsigned modules_loaded, modules_unloaded;

struct module *modules_first(void);

/* Every entry of the table in turn, unloaded ones too; NULL after the last. */
struct module *module_by_index(unsigned index);

struct module *module_at(const void *address);

/* By the name that dlopen would recognise it by. */
struct module *module_named(const char *name);

struct module *module_of_handle(const void *handle);
struct module *module_of_library(const struct library *library);

bool module_contains(const struct module *module, const void *address);

/* Needs the loader's lock. Marks the objects that have appeared as new, and returns the first of them. */
struct module *modules_update(void (*on_unload)(struct module *module));
