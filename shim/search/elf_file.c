#include "shim/search/elf_file.h"

#include "shim/arch/arch.h"
#include "shim/base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MOST_SEGMENTS = 64,
    MOST_ENTRIES = 1024,
    LONGEST_STRING = 4096,
    LARGEST_STRING_TABLE = 16 << 20,
};

static bool read_at(int file, uint64_t offset, void *bytes, size_t size) {
    return syscall(SYS_pread64, file, bytes, size, offset) == (long)size;
}

static enum elf_state read_header(int file, Elf64_Ehdr *header) {
    if (!read_at(file, 0, header, sizeof *header) || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return ELF_INVALID;
    return header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_machine == ARCH_ELF_MACHINE ? ELF_USABLE
                                                                                            : ELF_ARCHITECTURE;
}

enum elf_state elf_file_state(const char *path) {
    int file = file_open(path, O_RDONLY);
    struct stat status;
    if (file < 0 && errno == EACCES)
        return path_status(path, &status, AT_SYMLINK_NOFOLLOW) ? ELF_UNREADABLE : ELF_ABSENT;
    if (file < 0)
        return path_status(path, &status, AT_SYMLINK_NOFOLLOW) ? ELF_DANGLING : ELF_ABSENT;
    Elf64_Ehdr header;
    enum elf_state state = read_header(file, &header);
    file_close(file);
    return state;
}

/* The file offset of the segment of a type that holds an address; any address will do for PT_DYNAMIC. */
static uint64_t offset_in(int file, const Elf64_Ehdr *header, uint32_t type, uint64_t address) {
    Elf64_Phdr segment;
    for (size_t i = 0; i < header->e_phnum && i < MOST_SEGMENTS; i++) {
        if (!read_at(file, header->e_phoff + i * sizeof segment, &segment, sizeof segment) || segment.p_type != type)
            continue;
        if (type == PT_DYNAMIC)
            return segment.p_offset;
        if (address - segment.p_vaddr < segment.p_filesz)
            return segment.p_offset + (address - segment.p_vaddr);
    }
    return 0;
}

static bool next_entry(int file, uint64_t section, size_t *index, int64_t tag, uint64_t *value) {
    Elf64_Dyn entry;
    while (*index < MOST_ENTRIES && read_at(file, section + (*index)++ * sizeof entry, &entry, sizeof entry) &&
           entry.d_tag != DT_NULL)
        if (entry.d_tag == tag) {
            *value = entry.d_un.d_val;
            return true;
        }
    return false;
}

static void add_string(int file, uint64_t offset, struct text *strings) {
    if (strings->capacity - strings->length <= LONGEST_STRING + 1)
        return;
    char *place = strings->bytes + strings->length;
    long size = syscall(SYS_pread64, file, place, LONGEST_STRING, offset);
    if (size > 0 && memchr(place, '\0', (size_t)size))
        strings->length += strlen(place) + 1;
    strings->bytes[strings->length] = '\0';
}

/* The file offset of the dynamic strings, or 0. Sets that of the dynamic section. */
static uint64_t find_strings(int file, uint64_t *section) {
    Elf64_Ehdr header;
    uint64_t address;
    size_t index = 0;
    *section = file >= 0 && read_header(file, &header) == ELF_USABLE ? offset_in(file, &header, PT_DYNAMIC, 0) : 0;
    return *section && next_entry(file, *section, &index, DT_STRTAB, &address)
               ? offset_in(file, &header, PT_LOAD, address)
               : 0;
}

void elf_file_strings(const char *path, int64_t tag, struct text *strings) {
    int file = file_open(path, O_RDONLY);
    uint64_t section, table = find_strings(file, &section), string;
    for (size_t index = 0; table && next_entry(file, section, &index, tag, &string);)
        add_string(file, table + string, strings);
    file_close(file);
}

bool elf_file_has_soname(const char *path, const char *soname) {
    struct text found = text_open(PATH_CAPACITY);
    elf_file_strings(path, DT_SONAME, &found);
    bool has = strcmp(found.bytes, soname) == 0;
    text_close(&found);
    return has;
}

bool elf_file_names(const char *path, struct span name) {
    int file = file_open(path, O_RDONLY);
    uint64_t section, table = find_strings(file, &section), size = 0;
    size_t index = 0;
    bool found = false;
    if (table && next_entry(file, section, &index, DT_STRSZ, &size) && size < LARGEST_STRING_TABLE) {
        struct text strings = text_open(size + 1);
        if (strings.capacity > size && read_at(file, table, strings.bytes, size))
            for (struct span rest = {strings.bytes, size}; rest.length && !found;)
                found = span_equals(span_cut(&rest, '\0'), name);
        text_close(&strings);
    }
    file_close(file);
    return found;
}

static uint64_t find_variable(int file, const Elf64_Shdr *table, uint64_t strings, const char *name) {
    Elf64_Sym symbols[32];
    char found[64];
    size_t name_size = strlen(name) + 1;
    /* The local symbols come first. */
    for (uint64_t at = (uint64_t)table->sh_info * sizeof *symbols; at < table->sh_size; at += sizeof symbols) {
        size_t size = table->sh_size - at < sizeof symbols ? table->sh_size - at : sizeof symbols;
        if (name_size > sizeof found || !read_at(file, table->sh_offset + at, symbols, size))
            break;
        for (const Elf64_Sym *symbol = symbols; symbol < symbols + size / sizeof *symbols; symbol++)
            if (ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT && symbol->st_size == sizeof(void *) &&
                read_at(file, strings + symbol->st_name, found, name_size) && memcmp(found, name, name_size) == 0)
                return symbol->st_value;
    }
    return 0;
}

uint64_t elf_file_variable(const char *path, const char *name) {
    int file = file_open(path, O_RDONLY);
    Elf64_Ehdr header;
    Elf64_Shdr table, strings;
    uint64_t address = 0;
    size_t count = file >= 0 && read_header(file, &header) == ELF_USABLE ? header.e_shnum : 0;
    for (size_t i = 0; i < count && i < MOST_ENTRIES && !address; i++)
        if (read_at(file, header.e_shoff + i * sizeof table, &table, sizeof table) && table.sh_type == SHT_SYMTAB &&
            read_at(file, header.e_shoff + table.sh_link * sizeof strings, &strings, sizeof strings))
            address = find_variable(file, &table, strings.sh_offset, name);
    file_close(file);
    return address;
}
