/* Source positions, from DWARF. */
#pragma once

#include "tools/base/alloc.h"
#include "tools/symbols/elf_file.h"

#include <elfutils/libdw.h>

/* One function that an address lies in. The texts may be NULL, and the line 0. */
struct source_place {
    char *function, *file;
    int line;
};

/* Innermost first: all but the last are inlined into the next. */
struct source_places {
    struct source_place *items;
    size_t count;
};

struct source {
    Dwarf *dwarf, *shared; /* the second is the part that dwz moved to a file of its own */
    struct elf_file shared_file;
};

/* Fails if the file has no debug information. The file stays open until source_close. */
bool source_open(struct source *source, const struct elf_file *file);
void source_close(struct source *source);

/* Adds nothing if the address is not covered. Names are as the compiler wrote them, mangled or not. */
void source_find(const struct source *source, uint64_t address, struct source_places *places);
