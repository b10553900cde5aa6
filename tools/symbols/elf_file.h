/* An ELF file that a trace names. Only regular files are opened, and only on this machine. */
#pragma once

#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>

struct elf_file {
    Elf *elf;       /* NULL if it is not open */
    char *build_id; /* in hexadecimal, or NULL */
    uint64_t changed_realtime_ns;
};

bool elf_file_open(struct elf_file *file, const char *path);
void elf_file_close(struct elf_file *file);

/* Opens it only if it has this build id. */
bool elf_file_open_build(struct elf_file *file, const char *path, const char *build_id);

/* Looks for a separate debug file, by the build id and by the debug link of `binary`, which need not be open. */
bool elf_file_open_debug(struct elf_file *file, const char *build_id, const struct elf_file *binary, const char *path);

/* The function whose extent holds the address, or NULL. It lives as long as the file is open. */
const char *elf_file_function(const struct elf_file *file, uint64_t address);

char *build_id_text(const void *bytes, size_t size);
