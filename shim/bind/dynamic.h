/* Reads the dynamic section of an object that is loaded. */
#pragma once

#include "common/span.h"

#include <link.h>

struct dynamic {
    uintptr_t base;
    const ElfW(Dyn) * entries;
    const ElfW(Sym) * symbols;
    const char *strings;
    const uint32_t *gnu_hash, *sysv_hash;
    const uint16_t *versions;
};

struct dynamic dynamic_of(const struct link_map *map);

/* 0 if there is no such entry. */
uint64_t dynamic_value(const struct dynamic *dynamic, int64_t tag);
const void *dynamic_pointer(const struct dynamic *dynamic, int64_t tag);
const char *dynamic_string(const struct dynamic *dynamic, int64_t tag);
bool dynamic_needs(const struct dynamic *dynamic, const char *soname);

/* The object's own definition of a name, in its default version if it has several; NULL if there is none. */
const ElfW(Sym) * dynamic_definition(const struct dynamic *dynamic, struct span name);
void *dynamic_address(const struct dynamic *dynamic, struct span name);

/* The version that a symbol is defined with or asked for; NULL if it has none. */
const char *dynamic_version(const struct dynamic *dynamic, const ElfW(Sym) * symbol);
