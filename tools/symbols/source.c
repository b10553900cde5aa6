#include "tools/symbols/source.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <string.h>

enum {
    DEEPEST_SCOPE = 256
};

struct scopes {
    Dwarf_Die functions[DEEPEST_SCOPE];
    size_t count;
};

/* libdw would open the shared part itself, whatever kind of file it is. */
static bool attach_shared_part(struct source *source) {
    const char *path;
    const void *bytes;
    ssize_t size = dwelf_dwarf_gnu_debugaltlink(source->dwarf, &path, &bytes);
    if (size <= 0)
        return size == 0;
    char *build_id = build_id_text(bytes, (size_t)size);
    if (elf_file_open_build(&source->shared_file, path, build_id) ||
        elf_file_open_debug(&source->shared_file, build_id, &(struct elf_file){0}, path))
        source->shared = dwarf_begin_elf(source->shared_file.elf, DWARF_C_READ, NULL);
    free(build_id);
    if (source->shared)
        dwarf_setalt(source->dwarf, source->shared);
    return source->shared != NULL;
}

bool source_open(struct source *source, const struct elf_file *file) {
    *source = (struct source){.dwarf = file->elf ? dwarf_begin_elf(file->elf, DWARF_C_READ, NULL) : NULL};
    if (source->dwarf && !attach_shared_part(source))
        source_close(source);
    return source->dwarf != NULL;
}

void source_close(struct source *source) {
    dwarf_end(source->dwarf);
    dwarf_end(source->shared);
    elf_file_close(&source->shared_file);
    *source = (struct source){0};
}

/* Clang writes no table of address ranges, so the units may have to be asked one by one. */
static bool find_unit(Dwarf *dwarf, uint64_t address, Dwarf_Die *unit) {
    if (dwarf_addrdie(dwarf, address, unit) && dwarf_haspc(unit, address) > 0)
        return true;
    size_t header;
    for (Dwarf_Off at = 0, next; dwarf_nextcu(dwarf, at, &next, &header, NULL, NULL, NULL) == 0; at = next)
        if (dwarf_offdie(dwarf, at + header, unit) && dwarf_haspc(unit, address) > 0)
            return true;
    return false;
}

/* A function's code can be described inside a namespace, a class or another function that does not hold the address. */
static bool descend(Dwarf_Die *parent, uint64_t address, struct scopes *scopes, unsigned depth) {
    Dwarf_Die child;
    if (depth == DEEPEST_SCOPE || dwarf_child(parent, &child) != 0)
        return false;
    do {
        int tag = dwarf_tag(&child);
        bool holds = (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) && dwarf_haspc(&child, address) > 0;
        if (holds)
            scopes->functions[scopes->count++] = child;
        bool may_hold = holds || tag != DW_TAG_inlined_subroutine;
        if ((may_hold && descend(&child, address, scopes, depth + 1)) || holds)
            return true;
    } while (dwarf_siblingof(&child, &child) == 0);
    return false;
}

static const char *text_attribute(Dwarf_Die *entry, unsigned name) {
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

static Dwarf_Word number_attribute(Dwarf_Die *entry, unsigned name, Dwarf_Word absent) {
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr(entry, name, &attribute), &value) == 0 ? value : absent;
}

/* The linkage name of a C function is an internal alias, such as __GI_abort. */
static char *function_name(Dwarf_Die *function) {
    const char *name = text_attribute(function, DW_AT_linkage_name);
    if (!name || strncmp(name, "_Z", 2) != 0)
        name = text_attribute(function, DW_AT_name);
    return name ? string_copy(name) : NULL;
}

static char *file_path(Dwarf_Die *unit, const char *file) {
    const char *folder = text_attribute(unit, DW_AT_comp_dir);
    if (!file)
        return NULL;
    return *file != '/' && folder && *folder == '/' ? string_format("%s/%s", folder, file) : string_copy(file);
}

void source_find(const struct source *source, uint64_t address, struct source_places *places) {
    Dwarf_Die unit;
    Dwarf_Files *files = NULL;
    if (!source->dwarf || !find_unit(source->dwarf, address, &unit))
        return;
    struct scopes scopes = {.count = 0};
    descend(&unit, address, &scopes, 0);
    dwarf_getsrcfiles(&unit, &files, NULL);
    Dwarf_Line *row = dwarf_getsrc_die(&unit, address);
    const char *file = row ? dwarf_linesrc(row, NULL, NULL) : NULL;
    int line = 0;
    dwarf_lineno(row, &line);
    if (!scopes.count)
        *VECTOR_PUSH(*places) = (struct source_place){NULL, file_path(&unit, file), line};
    while (scopes.count) {
        Dwarf_Die *function = &scopes.functions[--scopes.count];
        *VECTOR_PUSH(*places) = (struct source_place){function_name(function), file_path(&unit, file), line};
        file = dwarf_filesrc(files, number_attribute(function, DW_AT_call_file, SIZE_MAX), NULL, NULL);
        line = (int)number_attribute(function, DW_AT_call_line, 0);
    }
}
