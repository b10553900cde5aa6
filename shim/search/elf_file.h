/* Reads what the loader needs of an ELF file on disk. The file may be anything, so every read is checked. */
#pragma once

#include "shim/base/text.h"

enum elf_state {
    ELF_USABLE,
    ELF_ABSENT,
    ELF_DANGLING,
    ELF_UNREADABLE,
    ELF_ARCHITECTURE,
    ELF_INVALID
};

enum elf_state elf_file_state(const char *path);

/* Adds the string of each dynamic entry with this tag, and its terminator. */
void elf_file_strings(const char *path, int64_t tag, struct text *strings);
bool elf_file_has_soname(const char *path, const char *soname);

/* Whether its table of dynamic strings has the name. Among releases of one library, that means that it defines it. */
bool elf_file_names(const char *path, struct span name);

/* The address in the file of a global pointer variable, from the full symbol table. 0 if it has none of that name. */
uint64_t elf_file_variable(const char *path, const char *name);
