#include "tools/symbols/elf_file.h"

#include "tools/base/alloc.h"
#include "tools/base/text.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>
#include <unistd.h>

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

char *build_id_text(const void *bytes, size_t size) {
    struct text text = {0};
    for (size_t i = 0; i < size; i++)
        text_format(&text, "%02x", ((const uint8_t *)bytes)[i]);
    return text_take(&text);
}

/* Opening a FIFO blocks, and opening a device can act on it. The files of /proc that block have no size. */
static bool is_ordinary(const struct stat *status) {
    return S_ISREG(status->st_mode) && status->st_size >= (off_t)sizeof(Elf32_Ehdr);
}

bool elf_file_open(struct elf_file *file, const char *path) {
    struct stat status;
    *file = (struct elf_file){0};
    if (stat(path, &status) != 0 || !is_ordinary(&status))
        return false;
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    elf_version(EV_CURRENT);
    if (fstat(descriptor, &status) == 0 && is_ordinary(&status))
        file->elf = elf_begin(descriptor, ELF_C_READ_MMAP, NULL);
    if (elf_kind(file->elf) != ELF_K_ELF || elf_cntl(file->elf, ELF_C_FDREAD) != 0)
        elf_file_close(file);
    close(descriptor);
    if (!file->elf)
        return false;
    const void *bytes;
    ssize_t size = dwelf_elf_gnu_build_id(file->elf, &bytes);
    file->build_id = size > 0 ? build_id_text(bytes, (size_t)size) : NULL;
    file->changed_realtime_ns = (uint64_t)status.st_ctim.tv_sec * 1000000000 + (uint64_t)status.st_ctim.tv_nsec;
    return true;
}

void elf_file_close(struct elf_file *file) {
    elf_end(file->elf);
    free(file->build_id);
    *file = (struct elf_file){0};
}

bool elf_file_open_build(struct elf_file *file, const char *path, const char *build_id) {
    if (elf_file_open(file, path) && (!file->build_id || strcmp(file->build_id, build_id) != 0))
        elf_file_close(file);
    return file->elf != NULL;
}

static bool try_path(struct elf_file *file, const char *build_id, char *path) {
    elf_file_open_build(file, path, build_id);
    free(path);
    return file->elf != NULL;
}

bool elf_file_open_debug(struct elf_file *file, const char *build_id, const struct elf_file *binary, const char *path) {
    if (strlen(build_id) < 4 || build_id[strspn(build_id, "0123456789abcdef")])
        return false;
    if (try_path(file, build_id, string_format(SYSTEM_DEBUG_FOLDER "/.build-id/%.2s/%s.debug", build_id, build_id + 2)))
        return true;
    GElf_Word checksum;
    const char *link = binary->elf ? dwelf_elf_gnu_debuglink(binary->elf, &checksum) : NULL;
    const char *slash = strrchr(path, '/');
    int folder = slash ? (int)(slash + 1 - path) : 0;
    return link && (try_path(file, build_id, string_format("%.*s%s", folder, path, link)) ||
                    try_path(file, build_id, string_format("%.*s.debug/%s", folder, path, link)) ||
                    try_path(file, build_id, string_format(SYSTEM_DEBUG_FOLDER "%.*s%s", folder, path, link)));
}

/* Of several names for one function, the one that a programmer would have written. */
static bool is_plainer(const char *name, const char *other) {
    size_t underscores = strspn(name, "_"), others = strspn(other, "_");
    return underscores != others ? underscores < others : strlen(name) < strlen(other);
}

const char *elf_file_function(const struct elf_file *file, uint64_t address) {
    uint64_t start = 0;
    const char *best = NULL;
    GElf_Shdr header;
    GElf_Sym symbol;
    for (Elf_Scn *section = NULL; file->elf && (section = elf_nextscn(file->elf, section));) {
        if (!gelf_getshdr(section, &header) || (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
            int type = GELF_ST_TYPE(symbol.st_info);
            if (address - symbol.st_value >= symbol.st_size || symbol.st_shndx == SHN_UNDEF ||
                (type != STT_FUNC && type != STT_GNU_IFUNC))
                continue;
            const char *name = elf_strptr(file->elf, header.sh_link, symbol.st_name);
            if (name && *name &&
                (!best || symbol.st_value > start || (symbol.st_value == start && is_plainer(name, best)))) {
                best = name;
                start = symbol.st_value;
            }
        }
    }
    return best;
}
